/* Each op of scalar_ops.h on single elements, with NumPy's results: bw_add_i32, bw_exp_f64 and so on. Casts
 * are bw_cast_to_<suffix>_<suffix of the input>. None has undefined behaviour for any input. A bool
 * result is 0 or 1.
 *
 * Like the headers that it includes, it calls nothing else of the engine, so generated code can use it. */
#ifndef BW_KERNELS_MATH_SCALAR_MATH_H
#define BW_KERNELS_MATH_SCALAR_MATH_H

#include "core/half.h"
#include "kernels/math/scalar_ops.h"
#include "kernels/math/vector_math.h"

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

/* gcc 12 fuses the products in a * b - c and d * e + f if the two lie side by side, whatever -ffp-contract
 * says. The barrier makes the parts unlike. */
#if __has_builtin(__builtin_assoc_barrier)
#define BW_UNFUSED(value) __builtin_assoc_barrier(value)
#else
#define BW_UNFUSED(value) (value)
#endif

BW_INLINE bw_element_c64 bw_complex_f32(float re, float im) {
    return __builtin_complex(re, BW_UNFUSED(im));
}

BW_INLINE bw_element_c128 bw_complex_f64(double re, double im) {
    return __builtin_complex(re, BW_UNFUSED(im));
}

#define BW_TEMPLATE "kernels/math/scalar_math.inc"
#include "kernels/math/each_dtype.inc"

#endif
