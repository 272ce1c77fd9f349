/* Matrix times matrix, in register tiles, for one float dtype.
 *
 * Each element is the sum of its slices' sums, each taken in order. So the bits do not depend on how the
 * result is divided, nor on which operands were copied or packed. */

/* Needs at least one whole square. The last ones overlap their neighbours. */
static void BW_TYPED(copy_by_squares)(BW_T *to, int64_t stride, bw_matrix from, int64_t rows,
                                      int64_t columns) {
    for (int64_t column = 0; column < columns; column += SQUARE_SIDE) {
        const int64_t j = bw_gemm_min(column, columns - SQUARE_SIDE);
        for (int64_t row = 0; row < rows; row += SQUARE_SIDE) {
            const int64_t i = bw_gemm_min(row, rows - SQUARE_SIDE);
            BW_TYPED(square_row) square[SQUARE_SIDE];
            BW_UNROLL
            for (int n = 0; n < SQUARE_SIDE; n++)
                memcpy(&square[n], from.data + (j + n) * from.column_step + i * ELEMENT_BYTES,
                       sizeof *square);
            BW_TYPED(transpose_square)(square);
            BW_UNROLL
            for (int n = 0; n < SQUARE_SIDE; n++)
                memcpy(to + (i + n) * stride + j, &square[n], sizeof *square);
        }
    }
}

/* Copies into rows that are `stride` elements apart, a whole number of vectors. Their padding may be zeroed.
 */
static void BW_TYPED(copy_matrix)(BW_T *to, int64_t stride, bw_matrix from, int64_t rows, int64_t columns) {
    if (from.column_step == ELEMENT_BYTES) {
        for (int64_t i = 0; i < rows; i++, to += stride) {
            const BW_T *row = (const BW_T *)(from.data + i * from.row_step);
            int64_t j = 0;
            for (; j + BW_LANES <= columns; j += BW_LANES)
                BW_TYPED(bw_vstore)(to + j, BW_TYPED(bw_vload)(row + j));
            if (j < columns) BW_TYPED(bw_vstore)(to + j, BW_TYPED(bw_vload_tail)(row + j, columns - j));
        }
    } else if (from.row_step == ELEMENT_BYTES && rows >= SQUARE_SIDE && columns >= SQUARE_SIDE) {
        BW_TYPED(copy_by_squares)(to, stride, from, rows, columns);
    } else {
        for (int64_t i = 0; i < rows; i++) {
            for (int64_t j = 0; j < columns; j++)
                to[i * stride + j] = *(const BW_T *)bw_matrix_from(from, i, j).data;
        }
    }
}

static void BW_TYPED(pack_panel)(char *panel, bw_matrix matrix, int64_t depth, int64_t columns) {
    if (columns < PANEL_COLUMNS) memset(panel, 0, (size_t)depth * PANEL_ROW_BYTES);
    BW_TYPED(copy_matrix)((BW_T *)panel, PANEL_COLUMNS, matrix, depth, columns);
}

static void BW_TYPED(unpack_panel)(const char *panel, bw_matrix matrix, int64_t depth, int64_t columns) {
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t j = 0; j < columns; j++)
            *(BW_T *)bw_matrix_from(matrix, k, j).data = ((const BW_T *)panel)[k * PANEL_COLUMNS + j];
    }
}

/* Kept out of line, or each size of tile would hold a dozen copies of the partial store. */
static __attribute__((noinline)) void BW_TYPED(put_narrow_tile)(const strip *at, const BW_V *sums, int rows) {
    for (int i = 0; i < rows; i++) {
        BW_T *out = (BW_T *)(at->out + i * at->out_step);
        for (int64_t j = 0; j < PANEL_COLUMNS; j += BW_LANES, sums++) {
            if (j < at->columns) BW_TYPED(put_lanes)(out + j, *sums, at->columns - j, at->adds);
        }
    }
}

/* Adds the outer product of a column of the left operand and a row of the panel. */
BW_INLINE void BW_TYPED(tile_step)(BW_V sums[][BW_TILE_VECTORS], int rows, bool packs, strip *at) {
    BW_V right[BW_TILE_VECTORS];
    BW_UNROLL
    for (int v = 0; v < BW_TILE_VECTORS; v++) {
        right[v] = BW_TYPED(bw_vload)((const BW_T *)at->panel + v * BW_LANES);
        if (packs) BW_TYPED(bw_vstore)((BW_T *)at->panel_copy + v * BW_LANES, right[v]);
    }
    BW_UNROLL
    for (int i = 0; i < rows; i++) {
        BW_V left = BW_TYPED(bw_vsplat)(*(const BW_T *)(at->left.data + i * at->left.row_step));
        BW_UNROLL
        for (int v = 0; v < BW_TILE_VECTORS; v++)
            sums[i][v] = BW_TYPED(bw_vaccumulate)(left, right[v], sums[i][v]);
    }
    at->left.data += at->left.column_step;
    at->panel += at->panel_step;
    if (packs) at->panel_copy += PANEL_ROW_BYTES;
}

/* Asks for the memory that the tile will write. */
BW_INLINE void BW_TYPED(prefetch_tile)(const strip *at, int rows) {
    for (int i = 0; i < rows; i++)
        __builtin_prefetch(at->out + i * at->out_step + at->columns * ELEMENT_BYTES - 1);
}

/* Writes a tile's sums, and moves the strip on to the rows below. */
BW_INLINE void BW_TYPED(put_tile)(strip *at, BW_V sums[][BW_TILE_VECTORS], int rows) {
    const bool is_whole = at->columns == PANEL_COLUMNS, adds = at->adds;
    char *out = at->out;
    const int64_t out_step = at->out_step;
    BW_V narrow[INTERLEAVED_ROWS * BW_TILE_VECTORS];
    BW_UNROLL
    for (int i = 0; i < rows; i++, out += out_step) {
        BW_UNROLL
        for (int v = 0; v < BW_TILE_VECTORS; v++) {
            if (is_whole)
                BW_TYPED(put_lanes)((BW_T *)out + v * BW_LANES, sums[i][v], BW_LANES, adds);
            else
                narrow[i * BW_TILE_VECTORS + v] = sums[i][v];
        }
    }
    if (!is_whole) BW_TYPED(put_narrow_tile)(at, narrow, rows);
    at->left.data += rows * at->left.row_step;
    at->out = out;
}

/* `rows` and `packs` are constants wherever this is inlined, so that the sums live in registers. */
BW_INLINE void BW_TYPED(tile)(strip *at, int rows, bool packs) {
    BW_V sums[BW_TILE_ROWS][BW_TILE_VECTORS] = {0};
    strip cursor = {
        .left = at->left, .panel = at->panel, .panel_step = at->panel_step, .panel_copy = at->panel_copy};
    int64_t depth = at->depth;
    BW_TYPED(prefetch_tile)(at, rows);
    for (; depth >= PREFETCH_PERIOD; depth -= PREFETCH_PERIOD) {
        if (at->ahead.left > 0) prefetch_turn(&at->ahead);
#pragma GCC unroll 2
        for (int k = 0; k < PREFETCH_PERIOD; k++)
            BW_TYPED(tile_step)(sums, rows, packs, &cursor);
    }
#pragma GCC unroll 1
    for (; depth > 0; depth--)
        BW_TYPED(tile_step)(sums, rows, packs, &cursor);
    BW_TYPED(put_tile)(at, sums, rows);
}

/* Out of line, so that its loops have all the registers to themselves. */
static __attribute__((noinline)) void BW_TYPED(tile_of_rows)(strip *at, int64_t rows) {
    switch (rows) {
    case 1:
        BW_TYPED(tile)(at, 1, false);
        break;
    case 2:
        BW_TYPED(tile)(at, 2, false);
        break;
    case 3:
        BW_TYPED(tile)(at, 3, false);
        break;
    case 4:
        BW_TYPED(tile)(at, 4, false);
        break;
    case 5:
        BW_TYPED(tile)(at, 5, false);
        break;
    default:
        BW_TYPED(tile)(at, BW_TILE_ROWS, false);
        break;
    }
}

/* For a strip that one vector spans. Taller tiles keep as many sums under way. */
static __attribute__((noinline)) void BW_TYPED(slim_tile)(strip *at) {
    BW_V sums[SLIM_ROWS] = {0};
    bw_matrix left = at->left;
    const char *panel = at->panel;
    BW_NO_UNROLL
    for (int64_t k = 0; k < at->depth; k++, left.data += left.column_step, panel += at->panel_step) {
        const BW_V right = BW_TYPED(bw_vload)((const BW_T *)panel);
        BW_UNROLL
        for (int i = 0; i < SLIM_ROWS; i++) {
            const BW_V factor = BW_TYPED(bw_vsplat)(*(const BW_T *)(left.data + i * left.row_step));
            sums[i] = BW_TYPED(bw_vaccumulate)(factor, right, sums[i]);
        }
    }
    const strip done = *at;
    BW_UNROLL
    for (int i = 0; i < SLIM_ROWS; i++)
        BW_TYPED(put_lanes)((BW_T *)(done.out + i * done.out_step), sums[i], done.columns, done.adds);
    at->left.data += SLIM_ROWS * done.left.row_step;
    at->out += SLIM_ROWS * done.out_step;
}

static __attribute__((noinline)) void BW_TYPED(packing_tile)(strip *at) {
    BW_TYPED(tile)(at, BW_TILE_ROWS, true);
    at->panel = at->panel_copy;
    at->panel_step = PANEL_ROW_BYTES;
}

/* Computes a strip from the panel at row `k` and `column` of the right operand. */
BW_INLINE void BW_TYPED(multiply_strip)(const bw_gemm *gemm, strip *at, int64_t rows, int64_t k,
                                        int64_t column) {
    at->panel_step = PANEL_ROW_BYTES;
    bw_matrix right = bw_matrix_from(gemm->right, k, column);
    if (gemm->packed_right != NULL) {
        at->panel = gemm->packed_right + bw_panel_offset(gemm, PANEL_COLUMNS, k, column) * ELEMENT_BYTES;
    } else if (right.column_step != ELEMENT_BYTES || at->columns < PANEL_COLUMNS) {
        BW_TYPED(pack_panel)(at->panel_copy, right, at->depth, at->columns);
        at->panel = at->panel_copy;
    } else {
        at->panel = right.data;
        at->panel_step = right.row_step;
        if (rows > BW_TILE_ROWS && at->depth * llabs(right.row_step) > L1_BYTES) {
            BW_TYPED(packing_tile)(at);
            rows -= BW_TILE_ROWS;
        }
    }
    for (; at->columns <= BW_LANES && rows >= SLIM_ROWS; rows -= SLIM_ROWS)
        BW_TYPED(slim_tile)(at);
    for (; rows > 0; rows -= tile_height(rows))
        BW_TYPED(tile_of_rows)(at, tile_height(rows));
}

/* Puts `at` at the top of the strip that is `j` columns into the block. */
BW_INLINE void BW_TYPED(start_strip)(const bw_gemm *gemm, bw_gemm_block block, int64_t j, bw_matrix left,
                                     strip *at) {
    at->left = left;
    at->out = gemm->out + block.row * at->out_step + (block.column + j) * ELEMENT_BYTES;
    at->columns = bw_gemm_min(PANEL_COLUMNS, block.columns - j);
}

/* Plans to fetch, in `turns` turns, what a plain right operand has of a rectangle. */
static prefetcher BW_TYPED(prefetch_right)(const bw_gemm *gemm, bw_gemm_block part, int64_t turns) {
    const int64_t depth = bw_gemm_min(part.rows, gemm->depth - part.row);
    const int64_t columns = bw_gemm_min(part.columns, gemm->columns - part.column);
    if (depth <= 0 || columns <= 0 || turns == 0) return (prefetcher){0};
    const bw_matrix first = bw_matrix_from(gemm->right, part.row, part.column);
    if (first.column_step == ELEMENT_BYTES)
        return prefetch_runs(first.data, depth, columns * ELEMENT_BYTES, first.row_step, turns);
    if (first.row_step == ELEMENT_BYTES)
        return prefetch_runs(first.data, columns, depth * ELEMENT_BYTES, first.column_step, turns);
    return (prefetcher){0};
}

/* The group of panels that follows the one at row `k` and `column`. */
static bw_gemm_block BW_TYPED(next_group)(bw_gemm_block block, int64_t k, int64_t column) {
    const int64_t group_columns = GROUP_ROW_BYTES / ELEMENT_BYTES, end = block.column + block.columns;
    column += group_columns;
    if (column >= end) {
        column = block.column;
        k += BW_PANEL_DEPTH;
    }
    return (bw_gemm_block){k, BW_PANEL_DEPTH, column, bw_gemm_min(group_columns, end - column)};
}

static void BW_TYPED(tiles)(const bw_gemm *gemm, bw_gemm_block block) {
    _Alignas(CACHE_LINE) char panel_copy[PANEL_BYTES];
    const bool prefetches =
        gemm->packed_right == NULL && gemm->depth * gemm->columns * ELEMENT_BYTES > BW_CACHED_BYTES;
    const int64_t tiles_per_group =
        bw_gemm_parts(block.rows, BW_TILE_ROWS) * (GROUP_ROW_BYTES / PANEL_ROW_BYTES);
    strip at; /* field by field, since zeroing it would slow the smallest products */
    at.panel_copy = panel_copy;
    at.out_step = gemm->columns * ELEMENT_BYTES;
    at.ahead.left = 0;

    for (int64_t k = 0; k < gemm->depth && (k == 0 || !bw_is_interrupted()); k += BW_PANEL_DEPTH) {
        at.depth = bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k);
        at.adds = k > 0;
        const bw_matrix left = bw_matrix_from(gemm->left, block.row, k);
        for (int64_t j = 0; j < block.columns; j += PANEL_COLUMNS) {
            const int64_t column = block.column + j;
            if (prefetches && j * ELEMENT_BYTES % GROUP_ROW_BYTES == 0) {
                int64_t turns = tiles_per_group * (at.depth / PREFETCH_PERIOD);
                at.ahead = BW_TYPED(prefetch_right)(gemm, BW_TYPED(next_group)(block, k, column), turns);
            }
            BW_TYPED(start_strip)(gemm, block, j, left, &at);
            BW_TYPED(multiply_strip)(gemm, &at, block.rows, k, column);
        }
    }
}
