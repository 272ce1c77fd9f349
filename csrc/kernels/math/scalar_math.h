/* Each op of scalar_ops.h on single elements, with NumPy's results: bw_add_i32, bw_exp_f64 and so on. Casts
 * are bw_cast_to_<suffix>_<suffix of the input>. None has undefined behaviour for any input.
 *
 * Like the headers that it includes, it needs nothing else of the engine, so generated code can use it. */
#ifndef BW_KERNELS_MATH_SCALAR_MATH_H
#define BW_KERNELS_MATH_SCALAR_MATH_H

#include "kernels/math/scalar_ops.h"
#include "kernels/math/vector_math.h"

typedef uint8_t bw_element_b8; /* a bool: any byte but zero is true, and results are 0 or 1 */
typedef int8_t bw_element_i8;
typedef int16_t bw_element_i16;
typedef int32_t bw_element_i32;
typedef int64_t bw_element_i64;
typedef uint8_t bw_element_u8;
typedef uint16_t bw_element_u16;
typedef uint32_t bw_element_u32;
typedef uint64_t bw_element_u64;

/* Lets a loop vectorise although its output may be its input. gcc would also unroll the remainder in full,
 * which takes long to compile. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define NO_OVERLAP _Pragma("clang loop vectorize(assume_safety)")
#define INDEPENDENT NO_OVERLAP
#else
#define NO_OVERLAP _Pragma("GCC ivdep")
#define INDEPENDENT NO_OVERLAP BW_NO_UNROLL
#endif

/* For the templates: each defines one function of `a`, or of `a` and `b`. */
#define BW_FUNCTION(type, name, parameters, value)                                                           \
    BW_INLINE type BW_TYPED(bw_##name) parameters {                                                          \
        return (type)(value);                                                                                \
    }
#define BW_UNARY(name, value) BW_FUNCTION(BW_T, name, (BW_T a), value)
#define BW_BINARY(name, value) BW_FUNCTION(BW_T, name, (BW_T a, BW_T b), value)
#define BW_TEST(name, value) BW_FUNCTION(bw_element_b8, name, (BW_T a __attribute__((unused))), value)
#define BW_COMPARISON(name, value) BW_FUNCTION(bw_element_b8, name, (BW_T a, BW_T b), value)
#define BW_CAST(suffix, dtype, value) BW_FUNCTION(bw_element_##suffix, cast_to_##suffix, (BW_T a), value)

#define BW_TEMPLATE "kernels/math/scalar_math.inc"
#include "kernels/math/each_dtype.inc"

#endif
