/* Packs transposed tiles, with the vectors of one float dtype. */

/* Packs a tile whose columns are contiguous, in squares, and is false if none fits. The last squares overlap
 * those before them. It only moves bits, so it serves every dtype of this size. */
static bool BW_TYPED(pack_crossed)(void *out, const bw_tile *tile, int64_t step) {
    const char *data = tile->data;
    const int64_t length = tile->length, rows = tile->rows;
    if (length < BW_LANES || rows < BW_LANES) return false;
    for (int64_t left = 0; left < length; left += BW_LANES) {
        const int64_t column = left < length - BW_LANES ? left : length - BW_LANES;
        for (int64_t top = 0; top < rows; top += BW_LANES) {
            const int64_t row = top < rows - BW_LANES ? top : rows - BW_LANES;
            BW_V v[BW_LANES];
            UNROLL_FULLY
            for (int i = 0; i < BW_LANES; i++)
                v[i] = BW_TYPED(bw_vload)((const BW_T *)(data + (column + i) * step) + row);
            BW_TYPED(transpose)(v);
            UNROLL_FULLY
            for (int i = 0; i < BW_LANES; i++)
                BW_TYPED(bw_vstore)((BW_T *)out + (row + i) * length + column, v[i]);
        }
    }
    return true;
}
