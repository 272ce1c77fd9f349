/* One row times the copy of an invariant matrix (kernels/linalg/invariant.h), for one float dtype. */

static void BW_TYPED(pack_strip)(const bw_gemm *gemm, bw_gemm_block strip, char *strips) {
    BW_TYPED(copy_matrix)((BW_T *)strips + strip.column * gemm->depth,
                          bw_gemm_parts(strip.columns, BW_LANES) * BW_LANES,
                          bw_matrix_from(gemm->right, 0, strip.column), gemm->depth, strip.columns);
}

static void BW_TYPED(multiply_invariant_strip)(const bw_gemm *gemm, bw_gemm_block strip, const char *strips) {
    const bw_matrix right = {strips + strip.column * gemm->depth * ELEMENT_BYTES,
                             bw_gemm_parts(strip.columns, BW_LANES) * BW_VECTOR_BYTES, ELEMENT_BYTES};
    for (int64_t k = 0; k < gemm->depth; k += BW_PANEL_DEPTH)
        BW_TYPED(combine_any_strip)((BW_T *)gemm->out + strip.column, bw_matrix_from(gemm->left, 0, k),
                                    bw_matrix_from(right, k, 0), bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k),
                                    strip.columns, k > 0);
}

/* A symmetric matrix is its own transpose, so this is the same matrix, with contiguous rows. */
static bw_matrix BW_TYPED(with_contiguous_rows)(bw_matrix matrix) {
    return matrix.column_step == ELEMENT_BYTES ? matrix : bw_matrix_transposed(matrix);
}

/* Zero if a square has the bits of its mirror image. */
BW_INLINE square_bits BW_TYPED(asymmetry)(bw_matrix matrix, int64_t i, int64_t j) {
    BW_TYPED(square_row) below[SQUARE_SIDE], above;
    square_bits differences = {0};
    BW_UNROLL
    for (int n = 0; n < SQUARE_SIDE; n++)
        memcpy(&below[n], matrix.data + (j + n) * matrix.row_step + i * ELEMENT_BYTES, sizeof above);
    BW_TYPED(transpose_square)(below);
    BW_UNROLL
    for (int n = 0; n < SQUARE_SIDE; n++) {
        memcpy(&above, matrix.data + (i + n) * matrix.row_step + j * ELEMENT_BYTES, sizeof above);
        differences |= (square_bits)above ^ (square_bits)below[n];
    }
    return differences;
}

/* Goes along a cache line's worth of rows at once, so that each line of their mirror image is read once. */
static bool BW_TYPED(is_symmetric)(const bw_gemm *gemm, int64_t begin, int64_t end) {
    const bw_matrix matrix = BW_TYPED(with_contiguous_rows)(gemm->right);
    const int64_t last = gemm->depth - SQUARE_SIDE, together = CACHE_LINE / ELEMENT_BYTES;
    for (int64_t row = begin; row < end; row += together) {
        square_bits differences = {0};
        for (int64_t column = row; column < gemm->depth; column += SQUARE_SIDE) {
            BW_UNROLL
            for (int64_t i = row; i < row + together; i += SQUARE_SIDE)
                differences |= BW_TYPED(asymmetry)(matrix, bw_gemm_min(i, last), bw_gemm_min(column, last));
            for (int n = 0; n < SQUARE_SIDE; n++)
                __builtin_prefetch(matrix.data + bw_gemm_min(column + n + 16, last) * matrix.row_step +
                                   (row + together - 1) * ELEMENT_BYTES);
        }
        if ((differences[0] | differences[1]) != 0) return false;
    }
    return true;
}

/* A triangle is made of *bands* of as many rows as a vector has lanes. A band runs from its square on the
 * diagonal, which is whole, to the right edge. It is stored a few rows at a time, with their vectors
 * interleaved, and padded with zeros. A zero of padding meets only padding, or goes into a sum that is not
 * used, so an infinity in the vector makes no NaN that the matrix would not. */
#define ROWS_TOGETHER (BW_LANES < 4 ? BW_LANES : 4)

static void BW_TYPED(pack_bands)(const bw_gemm *gemm, int64_t begin, int64_t end, char *triangle) {
    const bw_matrix matrix = BW_TYPED(with_contiguous_rows)(gemm->right);
    const int64_t side = gemm->depth;
    BW_V *to = (BW_V *)triangle + bw_triangle_offset(bw_gemm_parts(side, BW_LANES), begin) * BW_LANES;
    for (int64_t i = begin * BW_LANES; i < end * BW_LANES; i += ROWS_TOGETHER) {
        for (int64_t j = i - i % BW_LANES; j < side; j += BW_LANES) {
            const size_t lanes = bw_gemm_min(BW_LANES, side - j);
            BW_UNROLL
            for (int n = 0; n < ROWS_TOGETHER; n++, to++) {
                *to = (BW_V){0};
                if (i + n < side)
                    *to = BW_TYPED(bw_vload_tail)((const BW_T *)bw_matrix_from(matrix, i + n, j).data, lanes);
            }
        }
    }
}

static void BW_TYPED(pad_row)(char *padded, bw_matrix row, int64_t length) {
    ((BW_V *)padded)[(length - 1) / BW_LANES] = (BW_V){0};
    BW_TYPED(copy_matrix)((BW_T *)padded, 0, row, 1, length);
}

/* Reads a vector of each of a few rows once, for the rows' own sums and for the columns'. */
BW_INLINE void BW_TYPED(add_both_ways)(const BW_V *terms, BW_V factors, const BW_V weights[], BW_V row_sums[],
                                       BW_V *column_sums) {
    BW_V sums = *column_sums;
    BW_UNROLL
    for (int n = 0; n < ROWS_TOGETHER; n++) {
        BW_V term = terms[n];
        BW_KEEP_IN_REGISTER(term);
        row_sums[n] = BW_TYPED(bw_vfma)(term, factors, row_sums[n]);
        sums = BW_TYPED(bw_vfma)(term, weights[n], sums);
    }
    *column_sums = sums;
}

static void BW_TYPED(multiply_bands)(const char *triangle, int64_t vectors, int64_t begin, int64_t end,
                                     const char *padded_row, char *padded_sums) {
    const BW_V *from = (const BW_V *)triangle + bw_triangle_offset(vectors, begin) * BW_LANES;
    const BW_V *x = (const BW_V *)padded_row;
    BW_V *sums = (BW_V *)padded_sums;
    memset(sums + begin, 0, (size_t)(vectors - begin) * sizeof *sums);
    for (int64_t i = begin * BW_LANES; i < end * BW_LANES; i += ROWS_TOGETHER) {
        const int64_t band = i / BW_LANES;
        BW_V weights[ROWS_TOGETHER], even[ROWS_TOGETHER], odd[ROWS_TOGETHER];
        BW_UNROLL
        for (int n = 0; n < ROWS_TOGETHER; n++) {
            weights[n] = BW_TYPED(bw_vsplat)(((const BW_T *)padded_row)[i + n]);
            even[n] = *from++ * x[band];
            odd[n] = (BW_V){0};
        }
        int64_t j = band + 1;
        for (; j + 2 <= vectors; j += 2, from += 2 * ROWS_TOGETHER) {
            BW_TYPED(add_both_ways)(from, x[j], weights, odd, &sums[j]);
            BW_TYPED(add_both_ways)(from + ROWS_TOGETHER, x[j + 1], weights, even, &sums[j + 1]);
        }
        if (j < vectors) {
            BW_TYPED(add_both_ways)(from, x[j], weights, odd, &sums[j]);
            from += ROWS_TOGETHER;
        }
        BW_UNROLL
        for (int n = 0; n < ROWS_TOGETHER; n++)
            ((BW_T *)padded_sums)[i + n] += BW_TYPED(bw_vsum)(even[n] + odd[n]);
    }
}

#undef ROWS_TOGETHER

static void BW_TYPED(add_vectors)(char *sums, const char *terms, int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; j++)
        ((BW_V *)sums)[j] += ((const BW_V *)terms)[j];
}
