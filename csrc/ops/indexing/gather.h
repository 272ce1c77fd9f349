/* Indexing with integer arrays, for `gather` and the scatters. The arrays are the op's inputs from `first`
 * on, and its last attributes are their axis numbers. */
#ifndef BW_OPS_INDEXING_GATHER_H
#define BW_OPS_INDEXING_GATHER_H

#include "ir/op.h"
#include "kernels/loops/indexed.h"

enum { BW_SELECTION_INLINE = 64 };

/* The items that the arrays pick from a tensor: the ith is `positions[i] * scale` bytes into it. */
typedef struct bw_selection {
    int rank; /* of `x[arrays]`, whose first `index_rank` axes are the arrays' */
    int index_rank;
    int64_t shape[BW_MAX_RANK];
    int64_t count;
    const int64_t *positions;
    int64_t scale;
    bw_buffer *scratch; /* the caller's to release, once bw_selection_start has succeeded */
    int64_t inline_positions[BW_SELECTION_INLINE];
} bw_selection;

/* The type of `x[arrays]`, for the op's first input. */
bw_status bw_infer_selection(bw_infer *infer, int first, bw_type *out);

/* These are two steps because NumPy checks a value's shape between them. The first finds the shape. The
 * second checks every index and finds the positions in `x`, which stay valid while `x` is written. */
bw_status bw_selection_start(const bw_call *call, int first, const bw_tensor *x, bw_selection *selection);
bw_status bw_selection_locate(const bw_call *call, int first, const bw_tensor *x, bw_selection *selection);

/* Merges `packed`, which has the shape (count, *item) and does not overlap `x`, into the items. */
void bw_selection_write(const bw_selection *selection, const bw_tensor *x, const bw_tensor *packed,
                        bw_scatter_mode mode);

/* Borrows a tensor of the selection's shape as (count, *item), or returns false if that takes a copy. */
bool bw_selection_pack(const bw_selection *selection, const bw_tensor *tensor, bw_tensor *packed);

#endif
