/* Reductions over any axes of a tensor of any layout. The thread count changes no bit of the result. */
#ifndef BW_KERNELS_LOOPS_REDUCE_H
#define BW_KERNELS_LOOPS_REDUCE_H

#include "core/tensor.h"
#include "kernels/loops/loops.h"

/* Whether terms must be taken one after another. Regrouping an inexact product could turn an overflow or an
 * underflow into NaN, and NumPy's float16 sum down a column stops growing where its terms are rounded away.
 */
static inline bool bw_keeps_order(bw_combiner combiner, bw_dtype dtype) {
    return combiner == BW_PRODUCT ? bw_dtype_is_inexact(dtype) : combiner == BW_SUM && dtype == BW_FLOAT16;
}

/* Fills `out`, in C order, with one element for each index of the axes whose bit in `axes` is clear. For a
 * maximum or a minimum, no reduced axis may be empty. Only memory can run out. */
bw_status bw_reduce(bw_combiner combiner, const bw_tensor *in, uint32_t axes, void *out, bw_error *err);

/* Adds up the sums of a vector's pieces into the first, so that the total has the bits of one that is not
 * cut. The pieces are a power of two long, and at least BW_SUM_LEAF. */
void bw_join_sums(bw_dtype dtype, char *sums, int64_t count);

/* Reduces each row of a tile into its own element of `totals`, on this thread. */
void bw_reduce_rows(bw_combiner combiner, bw_dtype dtype, const bw_tile *rows, void *totals);

enum { BW_WIDEST_ACROSS = 2048 }; /* bytes */

/* Reduces each column of a dense tile, in any order, on this thread. It sets its element of `totals` if
 * `starts`, and else combines with it. */
void bw_reduce_across(bw_combiner combiner, bw_dtype dtype, const bw_tile *tile, void *totals, bool starts);

#endif
