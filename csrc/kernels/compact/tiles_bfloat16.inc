/* Tiles of bfloat16, which become float32 as they are loaded. */

/* The rows of a word take turns at this many sets of sums, to hide the latency of a multiply-add. */
enum { WAYS = (int)VECTORS < BW_VECTOR_SUMS ? 2 : 1 };

static void decode_bfloat16(const bw_compact *matrix, int64_t row, int64_t column, bw_decoded_tile out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    const char *line = whole_tile(BW_ENCODING_BFLOAT16, matrix, row, column, spare);
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += 2, line += LINE_BYTES) {
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        BW_UNROLL
        for (int64_t v = 0; v < VECTORS; v++) {
            const words pairs = load_words(line, v);
            bw_vstore_f32(out[i] + v * LANES, widen_half(pairs, false));
            bw_vstore_f32(out[i + 1] + v * LANES, widen_half(pairs, true));
        }
    }
}

BW_INLINE void combine_bfloat16_tile(const char *line, const float *x, bw_vf32 totals[VECTORS]) {
    bw_vf32 sums[WAYS][VECTORS] = {0};
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += 2, line += LINE_BYTES) {
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        const bw_vf32 first = bw_vsplat_f32(x[i]), second = bw_vsplat_f32(x[i + 1]);
        BW_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const words pairs = load_words(line, v);
            sums[0][v] = bw_vaccumulate_f32(first, widen_half(pairs, false), sums[0][v]);
            sums[WAYS - 1][v] = bw_vaccumulate_f32(second, widen_half(pairs, true), sums[WAYS - 1][v]);
        }
    }
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++)
        totals[v] += WAYS == 1 ? sums[0][v] : sums[0][v] + sums[WAYS - 1][v];
}

static void combine_bfloat16(const bw_compact *matrix, bw_gemm_block part, const bw_factors *x, float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    bw_vf32 totals[VECTORS] = {0};
    for (int64_t i = 0; i < part.rows; i += SIDE) {
        const char *tile = whole_tile(BW_ENCODING_BFLOAT16, matrix, part.row + i, part.column, spare);
        combine_bfloat16_tile(tile, x[i / SIDE].floats, totals);
    }
    memcpy(out, totals, (size_t)part.columns * sizeof *out);
}

/* Adds to the lanes of each row's sum, and prefetches the tile at `next`. */
BW_INLINE void dot_bfloat16_tile(const char *line, uintptr_t next, const float *x, bw_vf32 sums[SIDE]) {
    bw_vf32 factors[VECTORS];
    BW_UNROLL
    for (int64_t v = 0; v < VECTORS; v++)
        factors[v] = bw_vload_f32(x + v * LANES);
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += 2, line += LINE_BYTES, next += LINE_BYTES) {
        prefetch_line(next);
        bw_vf32 first = sums[i], second = sums[i + 1];
        BW_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const words pairs = load_words(line, v);
            first = bw_vaccumulate_f32(factors[v], widen_half(pairs, false), first);
            second = bw_vaccumulate_f32(factors[v], widen_half(pairs, true), second);
        }
        sums[i] = first;
        sums[i + 1] = second;
    }
}

static void dot_bfloat16(const bw_compact *matrix, bw_gemm_block part, const bw_factors *x, float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    bw_vf32 sums[BW_MOST_DOTTED_ROWS];
    memset(sums, 0, (size_t)(bw_gemm_parts(part.rows, SIDE) * SIDE) * sizeof *sums);
    for (int64_t j = 0; j < part.columns; j += SIDE) {
        for (int64_t i = 0; i < part.rows; i += SIDE) {
            const char *tile = whole_tile(BW_ENCODING_BFLOAT16, matrix, part.row + i, part.column + j, spare);
            const uintptr_t next = (uintptr_t)tile + bytes_onward(BW_ENCODING_BFLOAT16, matrix, part, i);
            dot_bfloat16_tile(tile, next, x[j / SIDE].floats, sums + i);
        }
    }
    for (int64_t i = 0; i < part.rows; i++)
        out[i] = bw_vsum_f32(sums[i]);
}
