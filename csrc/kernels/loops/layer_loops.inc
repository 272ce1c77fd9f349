/* The bw_row_loops of one float dtype. */

static void BW_TYPED(softmax)(void *out, const void *in, int64_t count, const bw_row_parameters *parameters) {
    (void)parameters;
    BW_T *results = out;
    const BW_T largest = BW_TYPED(bw_row_extreme)(in, count, true);
    const BW_T factor = 1 / BW_TYPED(bw_row_sum_of)(BW_TERM_EXPONENTIAL, in, count, largest, results);
    for (int64_t i = 0; i < count; i++)
        results[i] *= factor;
}

static void BW_TYPED(log_softmax)(void *out, const void *in, int64_t count,
                                  const bw_row_parameters *parameters) {
    (void)parameters;
    const BW_T *row = in;
    BW_T *results = out;
    const BW_T largest = BW_TYPED(bw_row_extreme)(row, count, true);
    const BW_T log_sum =
        BW_TYPED(bw_log)(BW_TYPED(bw_row_sum_of)(BW_TERM_EXPONENTIAL, row, count, largest, NULL));
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        results[i] = (row[i] - largest) - log_sum;
}

/* The variance takes a pass of its own, since the mean of squares cancels when the mean is large. */
static void BW_TYPED(layer_norm)(void *out, const void *in, int64_t count,
                                 const bw_row_parameters *parameters) {
    const BW_T *row = in, *scale = parameters->scale, *shift = parameters->shift;
    BW_T *results = out;
    const BW_T mean = BW_TYPED(bw_row_sum)(row, count) / (BW_T)count;
    const BW_T variance = BW_TYPED(bw_row_sum_of)(BW_TERM_SQUARE, row, count, mean, NULL) / (BW_T)count;
    const BW_T factor = 1 / BW_TYPED(bw_sqrt)(variance + (BW_T)parameters->epsilon);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        results[i] = BW_TYPED(bw_fma)((row[i] - mean) * factor, scale[i], shift[i]);
}
