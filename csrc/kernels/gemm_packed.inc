/* Tiles of a product whose right operand is packed, for one float dtype. They give the bits of
 * gemm_tiles.inc.
 *
 * A weight comes from memory once, and several tiles use each panel of it. So the tiles take equal parts in
 * fetching the next panel, at a steady pace, which hides the wait behind their arithmetic. */

/* Every stride is a constant here, which leaves the loop little to do but multiply. */
BW_INLINE void BW_TYPED(paced_tile)(strip *at, int rows, pacer *pace) {
    BW_V sums[BW_TILE_ROWS][BW_TILE_VECTORS] = {0};
    strip cursor = {.left = {at->left.data, BW_PANEL_DEPTH * ELEMENT_BYTES, ELEMENT_BYTES},
                    .panel = at->panel,
                    .panel_step = PANEL_ROW_BYTES};
    const char *const end = at->panel + at->depth * PANEL_ROW_BYTES;
    const int64_t step = pace->step;
    uintptr_t next = pace->next;
    BW_TYPED(prefetch_tile)(at, rows);
    for (int64_t turns = at->depth / PACE_PERIOD; turns > 0; turns--, next += step) {
        /* Memory serves two streams faster than one. */
        __builtin_prefetch((const void *)next, 0, 2);
        __builtin_prefetch((const void *)(next + PANEL_BYTES / 2), 0, 2);
        BW_UNROLL
        for (int k = 0; k < PACE_PERIOD; k++)
            BW_TYPED(tile_step)(sums, rows, false, &cursor);
    }
    BW_NO_UNROLL
    while (cursor.panel < end)
        BW_TYPED(tile_step)(sums, rows, false, &cursor);
    pace->next = next;
    BW_TYPED(put_tile)(at, sums, rows);
}

static __attribute__((noinline)) void BW_TYPED(paced_tile_of_rows)(strip *at, int64_t rows, pacer *pace) {
    switch (rows) {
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

/* The panel that follows the one at row `k` and `column`, or that very one if it is the block's last. */
static const char *BW_TYPED(panel_after)(const bw_gemm *gemm, bw_gemm_block block, int64_t k,
                                         int64_t column) {
    if (column + PANEL_COLUMNS < block.column + block.columns) {
        column += PANEL_COLUMNS;
    } else if (k + BW_PANEL_DEPTH < gemm->depth) {
        column = block.column;
        k += BW_PANEL_DEPTH;
    }
    return gemm->packed_right + bw_panel_offset(gemm, PANEL_COLUMNS, k, column) * ELEMENT_BYTES;
}

/* One slice of a block of at least two tiles, whose left operand has been copied to `left`. */
static void BW_TYPED(paced_slice)(const bw_gemm *gemm, bw_gemm_block block, int64_t k, bw_matrix left,
                                  strip *at) {
    const int64_t tiles = bw_gemm_parts(block.rows, BW_TILE_ROWS);
    pacer pace = {.step = bw_gemm_parts(PACE_PERIOD * PANEL_ROW_BYTES / 2, tiles)};
    for (int64_t j = 0; j < block.columns; j += PANEL_COLUMNS) {
        const int64_t column = block.column + j;
        BW_TYPED(start_strip)(gemm, block, j, left, at);
        at->panel = gemm->packed_right + bw_panel_offset(gemm, PANEL_COLUMNS, k, column) * ELEMENT_BYTES;
        pace.next = (uintptr_t)BW_TYPED(panel_after)(gemm, block, k, column);
        for (int64_t rows = block.rows; rows > 0; rows -= tile_height(rows))
            BW_TYPED(paced_tile_of_rows)(at, tile_height(rows), &pace);
    }
}
