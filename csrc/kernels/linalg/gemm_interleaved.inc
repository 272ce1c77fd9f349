/* Tiles that read an interleaved copy of a block of the left operand, for one float dtype. They give the bits
 * of gemm_tiles.inc. The copy is in the order in which they read it: slice by slice, then tile by tile, then
 * a few steps of the depth from each row in turn.
 *
 * The right operand comes from memory once, and several tiles use each panel of it. So the tiles take equal
 * parts in fetching the next panel, at an even pace, which hides the wait behind their arithmetic. */

#define INTERLEAVE_BYTES (INTERLEAVE_STEPS * ELEMENT_BYTES)

/* Rows may share a cache set, so this takes a line of each at once. It also fetches the next tile's rows,
 * which another core may have written. */
static void BW_TYPED(interleave_slice)(char *to, bw_matrix from, int64_t rows, int64_t depth) {
    int64_t k = 0;
    const int64_t line_steps = CACHE_LINE / ELEMENT_BYTES;
    for (; from.column_step == ELEMENT_BYTES && k + line_steps <= depth; k += line_steps) {
        for (int64_t i = 0; i < rows; i++) {
            const char *line = bw_matrix_from(from, i, k).data;
            __builtin_prefetch((const void *)((uintptr_t)line + (uintptr_t)(rows * from.row_step)), 0, 2);
            BW_UNROLL
            for (int64_t step = 0; step < line_steps; step += INTERLEAVE_STEPS)
                memcpy(to + (k + step) * rows * ELEMENT_BYTES + i * INTERLEAVE_BYTES,
                       line + step * ELEMENT_BYTES, INTERLEAVE_BYTES);
        }
    }
    for (; k < depth; k++) {
        BW_T *column = (BW_T *)to + k / INTERLEAVE_STEPS * rows * INTERLEAVE_STEPS + k % INTERLEAVE_STEPS;
        for (int64_t i = 0; i < rows; i++)
            column[i * INTERLEAVE_STEPS] = *(const BW_T *)bw_matrix_from(from, i, k).data;
    }
}

static void BW_TYPED(interleave)(const bw_gemm *gemm, bw_gemm_block block, char *interleaved) {
    const tiling tiles = tiling_of(block.rows);
    for (int64_t tile = 0, row = 0; tile < tiles.count; tile++) {
        const int64_t rows = tiles.height + (tile < tiles.taller);
        for (int64_t k = 0; k < gemm->depth; k += BW_PANEL_DEPTH)
            BW_TYPED(interleave_slice)(interleaved + (k * block.rows + row * BW_PANEL_DEPTH) * ELEMENT_BYTES,
                                       bw_matrix_from(gemm->left, block.row + row, k), rows,
                                       bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k));
        row += rows;
    }
}

BW_INLINE void BW_TYPED(finish_slice)(strip *at, BW_V sums[][BW_TILE_VECTORS], int rows,
                                      partial_sums *partial) {
    BW_V(*kept)[BW_TILE_VECTORS] = (void *)partial->next;
    const bool is_first = partial->is_first, is_last = partial->is_last;
    partial->next += rows * PANEL_ROW_BYTES;
    BW_UNROLL
    for (int i = 0; i < rows; i++) {
        BW_UNROLL
        for (int v = 0; v < BW_TILE_VECTORS; v++) {
            if (!is_first) sums[i][v] += kept[i][v];
            if (!is_last) kept[i][v] = sums[i][v];
        }
    }
    if (is_last)
        BW_TYPED(put_tile)(at, sums, rows);
    else
        at->left.data += rows * at->left.row_step;
}

/* Every stride is a constant here, which leaves the loop little to do but multiply. */
BW_INLINE void BW_TYPED(paced_tile)(strip *at, int rows, pacer *pace, partial_sums *partial) {
    BW_V sums[INTERLEAVED_ROWS][BW_TILE_VECTORS] = {0};
    strip cursor = {.left = {at->left.data, INTERLEAVE_BYTES, ELEMENT_BYTES},
                    .panel = at->panel,
                    .panel_step = PANEL_ROW_BYTES};
    const char *const end = at->panel + at->depth * PANEL_ROW_BYTES;
    pacer ahead = *pace;
    if (partial->is_last) BW_TYPED(prefetch_tile)(at, rows);
    for (int64_t turns = at->depth / INTERLEAVE_STEPS; turns > 0; turns--) {
        keep_pace(&ahead);
        BW_UNROLL
        for (int k = 0; k < INTERLEAVE_STEPS; k++)
            BW_TYPED(tile_step)(sums, rows, false, &cursor);
        cursor.left.data += (rows - 1) * INTERLEAVE_BYTES;
    }
    BW_NO_UNROLL
    while (cursor.panel < end)
        BW_TYPED(tile_step)(sums, rows, false, &cursor);
    pace->next = ahead.next;
    BW_TYPED(finish_slice)(at, sums, rows, partial);
}

static __attribute__((noinline)) void BW_TYPED(paced_tile_of_rows)(strip *at, int64_t rows, pacer *pace,
                                                                   partial_sums *partial) {
    switch (rows) {
    case 1:
        BW_TYPED(paced_tile)(at, 1, pace, partial);
        break;
    case 2:
        BW_TYPED(paced_tile)(at, 2, pace, partial);
        break;
    case 3:
        BW_TYPED(paced_tile)(at, 3, pace, partial);
        break;
    case 4:
        BW_TYPED(paced_tile)(at, 4, pace, partial);
        break;
    case 5:
        BW_TYPED(paced_tile)(at, 5, pace, partial);
        break;
#if BW_VECTOR_BYTES == 64
    case 6:
        BW_TYPED(paced_tile)(at, 6, pace, partial);
        break;
    case 7:
        BW_TYPED(paced_tile)(at, 7, pace, partial);
        break;
#endif
    default:
        BW_TYPED(paced_tile)(at, INTERLEAVED_ROWS, pace, partial);
        break;
    }
}

static void BW_TYPED(interleaved_tiles)(const bw_gemm *gemm, bw_gemm_block block, const char *interleaved) {
    _Alignas(CACHE_LINE) char kept[BW_BLOCK_ROWS * PANEL_ROW_BYTES];
    const tiling tiles = tiling_of(block.rows);
    const int64_t end = block.column + block.columns;
    pacer pace = pace_for(tiles.count);
    strip at = {.out_step = gemm->columns * ELEMENT_BYTES};
    for (int64_t j = block.column; j < end; j += PANEL_COLUMNS) {
        at.columns = bw_gemm_min(PANEL_COLUMNS, end - j);
        at.left = (bw_matrix){interleaved, BW_PANEL_DEPTH * ELEMENT_BYTES, 0};
        for (int64_t k = 0; k < gemm->depth; k += BW_PANEL_DEPTH) {
            at.depth = bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k);
            partial_sums partial = {kept, k == 0, k + at.depth == gemm->depth};
            at.out = gemm->out + block.row * at.out_step + j * ELEMENT_BYTES;
            at.panel = gemm->packed_right + bw_panel_offset(gemm, PANEL_COLUMNS, k, j) * ELEMENT_BYTES;
            pace.next = (uintptr_t)at.panel + (pace.step == 0 ? 0 : PANEL_BYTES);
            pace.spread = (at.depth * PANEL_ROW_BYTES) >> __builtin_ctzll(pace.streams);
            for (int64_t tile = 0; tile < tiles.count; tile++)
                BW_TYPED(paced_tile_of_rows)(&at, tiles.height + (tile < tiles.taller), &pace, &partial);
        }
    }
}

#undef INTERLEAVE_BYTES
