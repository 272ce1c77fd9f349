/* Defines the table that BW_LOOPS names, for the including file's ISA. */

#include "kernels/loops/loops.h"
#include "kernels/math/row_math.h"
#include "kernels/math/scalar_math.h"

// NOLINTBEGIN(readability-duplicate-include)
#define BW_SUFFIX f32
#include "kernels/math/shuffles.inc"

#include "kernels/loops/pack_crossed.inc"
#undef BW_SUFFIX
#define BW_SUFFIX f64
#include "kernels/math/shuffles.inc"

#include "kernels/loops/pack_crossed.inc"
#undef BW_SUFFIX
// NOLINTEND(readability-duplicate-include)

#include "kernels/loops/narrow_masks.inc"

#define BW_TEMPLATE "kernels/loops/divisor_loops.inc"
#include "kernels/math/each_dtype.inc"

/* By arity: a loop's input pointers, and the arguments of a scalar or a vector function. */
#define INPUTS_1(type) const type *a = in[0]
#define INPUTS_2(type) const type *a = in[0], *b = in[1]
#define INPUTS_3(type)                                                                                       \
    const bw_element_b8 *test = in[0];                                                                       \
    const type *a = in[1], *b = in[2]
#define ARGUMENTS_1 a[i]
#define ARGUMENTS_2 a[i], b[i]
#define ARGUMENTS_3 test[i], a[i], b[i]
#define VECTORS_1(load, ...) load(a + __VA_ARGS__)
#define VECTORS_2(load, ...) load(a + __VA_ARGS__), load(b + __VA_ARGS__)

/* In the L1 cache, a loop of one vector for each turn is bound by its jumps, and takes twice as long. So the
 * commonest loops begin with turns of `stride` elements, which the compiler unrolls; for others that is 0. */
#define STRIDING_LOOP(loop, function, arity, type, result_type, stride)                                      \
    static void loop(void *out, const void *const in[], int64_t count) {                                     \
        INPUTS_##arity(type);                                                                                \
        result_type *results = out;                                                                          \
        int64_t done = 0;                                                                                    \
        while ((stride) > 0 && done + (stride) <= count) {                                                   \
            done += (stride);                                                                                \
            NO_OVERLAP                                                                                       \
            for (int64_t k = -(stride); k < 0; k++) {                                                        \
                const int64_t i = done + k;                                                                  \
                results[i] = function(ARGUMENTS_##arity);                                                    \
            }                                                                                                \
        }                                                                                                    \
        INDEPENDENT                                                                                          \
        for (int64_t i = done; i < count; i++)                                                               \
            results[i] = function(ARGUMENTS_##arity);                                                        \
    }
#define SCALAR_LOOP(...) STRIDING_LOOP(__VA_ARGS__, 0)
#define STRIDE_OF(dtype, type)                                                                               \
    ((dtype) == BW_FLOAT32 || (dtype) == BW_FLOAT64 ? 4 * BW_VECTOR_BYTES / (int)sizeof(type) : 0)

/* With AVX2, gcc narrows the results of wide tests at half the speed of narrow_masks. */
#if BW_VECTOR_BYTES == 32
#define TESTING_LOOP(loop, function, arity, type, result_type, stride)                                       \
    static void loop(void *out, const void *const in[], int64_t count) {                                     \
        INPUTS_##arity(type);                                                                                \
        result_type *results = out;                                                                          \
        int64_t done = 0;                                                                                    \
        for (; sizeof(type) >= 4 && done + MASKS <= count; done += MASKS) {                                  \
            __typeof__(__builtin_choose_expr(sizeof(type) == 8, INT64_C(0), 0)) masks[MASKS];                \
            for (int64_t k = 0; k < MASKS; k++) {                                                            \
                const int64_t i = done + k;                                                                  \
                masks[k] = function(ARGUMENTS_##arity) ? -1 : 0;                                             \
            }                                                                                                \
            narrow_masks(results + done, masks, sizeof *masks);                                              \
        }                                                                                                    \
        INDEPENDENT                                                                                          \
        for (int64_t i = done; i < count; i++)                                                               \
            results[i] = function(ARGUMENTS_##arity);                                                        \
    }
#else
#define TESTING_LOOP STRIDING_LOOP
#endif

#define RESULT_SAME(suffix) bw_element_##suffix
#define RESULT_BOOL(suffix) bw_element_b8
#define RESULT_PART(suffix) __typeof__(__real__(bw_element_##suffix){0})
#define RESULT_PAIR(suffix) __typeof__(bw_complex_##suffix(0, 0))

/* A loop that first offers its work to a function that has quicker ways for some. */
#define LOOP_UNLESS(shortcut, suffix, name, arity, result)                                                   \
    SCALAR_LOOP(each_##name##_##suffix, bw_##name##_##suffix, arity, bw_element_##suffix,                    \
                RESULT_##result(suffix))                                                                     \
    static void name##_##suffix(void *out, const void *const in[], int64_t count) {                          \
        if (!shortcut##_##suffix(BW_SCALAR_##name, out, in, count)) each_##name##_##suffix(out, in, count);  \
    }

/* By kind: the loop of one op for one dtype. */
#define LOOP_SERIAL(suffix, dtype, ...) LOOP_UNLESS(divide_by_reciprocal, suffix, __VA_ARGS__)
#define LOOP_PLAIN(suffix, dtype, name, arity, result)                                                       \
    PLAIN_##result(name##_##suffix, bw_##name##_##suffix, arity, bw_element_##suffix,                        \
                   RESULT_##result(suffix), STRIDE_OF(dtype, bw_element_##suffix))
#define PLAIN_BOOL TESTING_LOOP
#define PLAIN_SAME STRIDING_LOOP
#define PLAIN_PART STRIDING_LOOP
#define PLAIN_PAIR STRIDING_LOOP
#define LOOP_VECTOR(suffix, dtype, name, arity, result)                                                      \
    static void name##_##suffix(void *out, const void *const in[], int64_t count) {                          \
        INPUTS_##arity(bw_element_##suffix);                                                                 \
        bw_element_##suffix *results = out;                                                                  \
        int64_t i = 0;                                                                                       \
        for (; i + BW_LANES_##suffix <= count; i += BW_LANES_##suffix)                                       \
            bw_vstore_##suffix(results + i, bw_v##name##_##suffix(VECTORS_##arity(bw_vload_##suffix, i)));   \
        if (i == count) return;                                                                              \
        const bw_v##suffix tail =                                                                            \
            bw_v##name##_##suffix(VECTORS_##arity(bw_vload_tail_##suffix, i, count - i));                    \
        bw_vstore_tail_##suffix(results + i, tail, count - i);                                               \
    }

#define LOOPS_PLAIN(dtypes, ...) BW_EACH_##dtypes(LOOP_PLAIN, __VA_ARGS__)
#define LOOPS_VECTOR(dtypes, ...) BW_EACH_##dtypes(LOOP_VECTOR, __VA_ARGS__)
#define LOOPS_SERIAL(dtypes, ...) BW_EACH_##dtypes(LOOP_SERIAL, __VA_ARGS__)
#define LOOPS_MIXED(dtypes, ...) LOOPS_SERIAL(INTEGERS, __VA_ARGS__) LOOPS_VECTOR(FLOATS, __VA_ARGS__)
#define OP_LOOPS(name, arity, dtypes, result, kind, ...) LOOPS_##kind(dtypes, name, arity, result)
BW_SCALAR_OPS(OP_LOOPS)

#define BW_TEMPLATE "kernels/loops/complex_loops.inc"
#include "kernels/math/each_dtype.inc" // NOLINT(readability-duplicate-include)

/* By the table's column: the complex dtypes of an op. */
#define EACH_COMPLEX_PLAIN BW_EACH_COMPLEX
#define EACH_COMPLEX_VECTOR BW_EACH_COMPLEX
#define EACH_COMPLEX_SERIAL BW_EACH_COMPLEX
#define EACH_COMPLEX_NO BW_EACH_NONE
#define LOOP_COMPLEX(suffix, dtype, ...) LOOP_UNLESS(by_parts, suffix, __VA_ARGS__)
#define COMPLEX_LOOPS(name, arity, dtypes, result, kind, complex_kind, ...)                                  \
    EACH_COMPLEX_##complex_kind(LOOP_COMPLEX, name, arity, result)
BW_SCALAR_OPS(COMPLEX_LOOPS)

/* The combiners, and the ops that cannot go by way of float32. */
#define HALF_OPS(X) X(add, 2) X(multiply, 2) X(maximum, 2) X(minimum, 2) X(nextafter, 2) X(where, 3)
#define HALF_LOOP(name, arity) LOOP_PLAIN(f16, BW_FLOAT16, name, arity, SAME)
HALF_OPS(HALF_LOOP)

#define BW_TEMPLATE "kernels/loops/dtype_loops.inc"
#include "kernels/math/each_dtype.inc" // NOLINT(readability-duplicate-include)

#define ENTRY(suffix, dtype, name) [dtype] = &name##_##suffix,
#define MAP_ENTRY(suffix, dtype, name) [BW_SCALAR_##name] ENTRY(suffix, dtype, name)
#define OP_ENTRIES(name, arity, dtypes, result, kind, complex_kind, ...)                                     \
    BW_EACH_##dtypes(MAP_ENTRY, name) EACH_COMPLEX_##complex_kind(MAP_ENTRY, name)
#define HALF_ENTRY(name, arity) MAP_ENTRY(f16, BW_FLOAT16, name)
const bw_loops BW_LOOPS = {.map = {BW_SCALAR_OPS(OP_ENTRIES) HALF_OPS(HALF_ENTRY)},
                           .of = {BW_EACH_DTYPE(ENTRY, loops)}};
