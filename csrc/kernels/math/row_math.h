/* Reductions of one contiguous row of floats, in an order that depends on its length and the ISA alone. */
#ifndef BW_KERNELS_MATH_ROW_MATH_H
#define BW_KERNELS_MATH_ROW_MATH_H

#include "kernels/math/scalar_math.h"

/* A sum adds this many elements in vector lanes, and joins such leaves as a binary tree whose left branches
 * hold a power of two. Cutting it into pieces of a larger power of two thus changes no bit. */
enum { BW_SUM_LEAF = 512 };

/* A shorter leaf is added from left to right, which is quicker and gives NumPy's bits. */
enum { BW_SHORTEST_VECTOR_SUM = 8 };

/* What a sum adds for an element x, given a centre c. */
typedef enum bw_term {
    BW_TERM_ITSELF,      /* x */
    BW_TERM_SQUARE,      /* (x - c)^2 */
    BW_TERM_EXPONENTIAL, /* exp(x - c) */
} bw_term;

/* Any and all are the largest and the smallest byte, which vectorise. */
BW_INLINE bool bw_row_truth(const bw_element_b8 *row, int64_t count, bool is_any) {
    uint8_t total = !is_any;
    for (int64_t i = 0; i < count; i++)
        total = is_any ? bw_maximum_u8(total, row[i]) : bw_minimum_u8(total, row[i]);
    return total != 0;
}

/* NumPy rounds a float16 total at the end of a row, but at each step down a column. */
BW_INLINE bw_element_f16 bw_row_total_f16(bw_element_f16 first, const bw_element_f16 *row, int64_t count,
                                          bool is_sum) {
    double total = bw_half_to_float(first);
    for (int64_t i = 0; i < count; i++)
        total = is_sum ? total + bw_half_to_float(row[i]) : total * bw_half_to_float(row[i]);
    return bw_half_from_double(total);
}

#define BW_SUFFIX f32
#include "kernels/math/row_math.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "kernels/math/row_math.inc"
#undef BW_SUFFIX

#define BW_TEMPLATE "kernels/math/complex_vectors.inc"
#include "kernels/math/each_dtype.inc"

#endif
