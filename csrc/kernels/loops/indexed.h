/* Loops that read or write memory at listed positions. */
#ifndef BW_KERNELS_LOOPS_INDEXED_H
#define BW_KERNELS_LOOPS_INDEXED_H

#include "core/dtype.h"

/* How a scatter merges a new element into an old one; numbered as in docs/internals/ops.md. */
typedef enum bw_scatter_mode {
    BW_SCATTER_REPLACE,
    BW_SCATTER_ADD,
    BW_SCATTER_MULTIPLY,
    BW_SCATTER_MAXIMUM,
    BW_SCATTER_MINIMUM,
    BW_SCATTER_MODES,
} bw_scatter_mode;

/* Pairs of rows: the ith starts at `table + positions[i] * scale` on one side, and at `packed + i * pitch`
 * on the other. The sides do not overlap. Steps are the bytes between the elements of a row. */
typedef struct bw_indexed_rows {
    bw_dtype dtype;
    int64_t count;
    int64_t length;
    const int64_t *positions;
    int64_t scale;
    char *table;
    int64_t table_step;
    char *packed;
    int64_t pitch;
    int64_t packed_step;
} bw_indexed_rows;

/* From the table to the packed side. */
void bw_gather_rows(const bw_indexed_rows *rows);

/* From the packed side into the table, in order. */
void bw_scatter_rows(const bw_indexed_rows *rows, bw_scatter_mode mode);

/* Whether every index is in [0, size). */
bool bw_indices_below(const int64_t *indices, int64_t count, int64_t size);

/* For contiguous elements. The second writes the positions of the first `wanted` that are not zero. */
int64_t bw_count_nonzero(bw_dtype dtype, const char *elements, int64_t count);
void bw_find_nonzero(bw_dtype dtype, const char *elements, int64_t count, int64_t *positions, int64_t wanted);

#endif
