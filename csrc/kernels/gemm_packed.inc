/* Tiles of a product whose right operand is packed, for one float dtype. They give the bits of
 * gemm_tiles.inc.
 *
 * A weight comes from memory once, and several tiles use each panel of it. So the tiles take equal parts in
 * fetching the next panel, at a steady pace, which hides the wait behind their arithmetic. */

#define WEAVE_BYTES (BW_WEAVE_STEPS * ELEMENT_BYTES)

static void BW_TYPED(weave_slice)(char *to, bw_matrix from, int64_t rows, int64_t depth) {
    int64_t k = 0;
    for (; from.column_step == ELEMENT_BYTES && k + BW_WEAVE_STEPS <= depth; k += BW_WEAVE_STEPS) {
        for (int64_t i = 0; i < rows; i++)
            memcpy(to + k * rows * ELEMENT_BYTES + i * WEAVE_BYTES,
                   from.data + i * from.row_step + k * ELEMENT_BYTES, WEAVE_BYTES);
    }
    for (; k < depth; k++) {
        BW_T *column = (BW_T *)to + k / BW_WEAVE_STEPS * rows * BW_WEAVE_STEPS + k % BW_WEAVE_STEPS;
        for (int64_t i = 0; i < rows; i++)
            column[i * BW_WEAVE_STEPS] = *(const BW_T *)bw_matrix_from(from, i, k).data;
    }
}

static void BW_TYPED(weave_tile)(const bw_gemm *gemm, const bw_woven_left *left, int64_t tile) {
    const int64_t first = rows_above(left, tile), rows = rows_above(left, tile + 1) - first;
    for (int64_t k = 0; k < left->depth; k += BW_PANEL_DEPTH)
        BW_TYPED(weave_slice)(left->data + (k * left->rows + first * BW_PANEL_DEPTH) * ELEMENT_BYTES,
                              bw_matrix_from(gemm->left, left->row + first, left->k + k), rows,
                              bw_gemm_min(BW_PANEL_DEPTH, left->depth - k));
}

/* Every stride is a constant here, which leaves the loop little to do but multiply. */
BW_INLINE void BW_TYPED(paced_tile)(strip *at, int rows, pacer *pace) {
    BW_V sums[BW_TILE_ROWS][BW_TILE_VECTORS] = {0};
    strip cursor = {.left = {at->left.data, WEAVE_BYTES, ELEMENT_BYTES},
                    .panel = at->panel,
                    .panel_step = PANEL_ROW_BYTES};
    const char *const end = at->panel + at->depth * PANEL_ROW_BYTES;
    pacer ahead = *pace;
    BW_TYPED(prefetch_tile)(at, rows);
    for (int64_t turns = at->depth / BW_WEAVE_STEPS; turns > 0; turns--) {
        keep_pace(&ahead);
        BW_UNROLL
        for (int k = 0; k < BW_WEAVE_STEPS; k++)
            BW_TYPED(tile_step)(sums, rows, false, &cursor);
        cursor.left.data += (rows - 1) * WEAVE_BYTES;
    }
    BW_NO_UNROLL
    while (cursor.panel < end)
        BW_TYPED(tile_step)(sums, rows, false, &cursor);
    pace->next = ahead.next;
    BW_TYPED(put_tile)(at, sums, rows);
}

static __attribute__((noinline)) void BW_TYPED(paced_tile_of_rows)(strip *at, int64_t rows, pacer *pace) {
    switch (rows) {
    case 1:
        BW_TYPED(paced_tile)(at, 1, pace);
        break;
    case 2:
        BW_TYPED(paced_tile)(at, 2, pace);
        break;
    case 3:
        BW_TYPED(paced_tile)(at, 3, pace);
        break;
    case 4:
        BW_TYPED(paced_tile)(at, 4, pace);
        break;
    case 5:
        BW_TYPED(paced_tile)(at, 5, pace);
        break;
    default:
        BW_TYPED(paced_tile)(at, BW_TILE_ROWS, pace);
        break;
    }
}

static void BW_TYPED(woven_tiles)(const bw_gemm *gemm, const bw_woven_left *left, int64_t column,
                                  int64_t columns) {
    const int64_t height = left->rows / left->tiles, taller_tiles = left->rows % left->tiles;
    pacer pace = pace_for(left->tiles);
    strip at = {.out_step = gemm->columns * ELEMENT_BYTES};
    for (int64_t j = column; j < column + columns; j += PANEL_COLUMNS) {
        at.columns = bw_gemm_min(PANEL_COLUMNS, column + columns - j);
        at.left = (bw_matrix){left->data, BW_PANEL_DEPTH * ELEMENT_BYTES, 0};
        for (int64_t k = left->k; k < left->k + left->depth; k += BW_PANEL_DEPTH) {
            at.depth = bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k);
            at.adds = k > 0;
            at.panel = gemm->packed_right + bw_panel_offset(gemm, PANEL_COLUMNS, k, j) * ELEMENT_BYTES;
            at.out = gemm->out + left->row * at.out_step + j * ELEMENT_BYTES;
            pace.next = (uintptr_t)at.panel + PANEL_BYTES;
            pace.spread = (at.depth * PANEL_ROW_BYTES) >> __builtin_ctzll(pace.streams);
            for (int64_t tile = 0; tile < left->tiles; tile++)
                BW_TYPED(paced_tile_of_rows)(&at, height + (tile < taller_tiles), &pace);
        }
    }
}

#undef WEAVE_BYTES
