/* The transforms of F(4x4, 3x3) in float32, a vector of channels at a time. Each is one of a line, applied to
 * the columns and then to the rows.
 *
 * The positions are the points 0, NEAR, -NEAR, FAR, -FAR and infinity. These lose fewer digits than the usual
 * 1 and 2, and their powers are exact. */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR_SQUARED (NEAR * NEAR)
#define FAR_SQUARED (FAR * FAR)

enum { KERNEL_SIDE = 3 };

BW_INLINE bw_vf32 add_times(bw_vf32 base, float factor, bw_vf32 x) {
    return bw_vfma_f32(bw_vsplat_f32(factor), x, base);
}

/* The taps' polynomial at each point, over the product of the point's distances from the others. */
BW_INLINE void kernel_line(const bw_vf32 in[KERNEL_SIDE], bw_vf32 out[BW_WINOGRAD_IN]) {
    const float near_scale = 1 / (2 * NEAR_SQUARED * (NEAR_SQUARED - FAR_SQUARED));
    const float far_scale = 1 / (2 * FAR_SQUARED * (FAR_SQUARED - NEAR_SQUARED));
    const bw_vf32 near = add_times(in[0], NEAR_SQUARED, in[2]), far = add_times(in[0], FAR_SQUARED, in[2]);
    out[0] = in[0] * (1 / (NEAR_SQUARED * FAR_SQUARED));
    out[1] = add_times(near, NEAR, in[1]) * near_scale;
    out[2] = add_times(near, -NEAR, in[1]) * near_scale;
    out[3] = add_times(far, FAR, in[1]) * far_scale;
    out[4] = add_times(far, -FAR, in[1]) * far_scale;
    out[5] = in[2];
}

/* Each point's weights are the coefficients of the polynomial whose roots are the other points. */
BW_INLINE void input_line(const bw_vf32 in[BW_WINOGRAD_IN], bw_vf32 out[BW_WINOGRAD_IN]) {
    const bw_vf32 near_even = add_times(in[4], -FAR_SQUARED, in[2]),
                  near_odd = add_times(in[3], -FAR_SQUARED, in[1]);
    const bw_vf32 far_even = add_times(in[4], -NEAR_SQUARED, in[2]),
                  far_odd = add_times(in[3], -NEAR_SQUARED, in[1]);
    const float sum = NEAR_SQUARED + FAR_SQUARED, product = NEAR_SQUARED * FAR_SQUARED;
    out[0] = add_times(add_times(in[4], -sum, in[2]), product, in[0]);
    out[1] = add_times(near_even, NEAR, near_odd);
    out[2] = add_times(near_even, -NEAR, near_odd);
    out[3] = add_times(far_even, FAR, far_odd);
    out[4] = add_times(far_even, -FAR, far_odd);
    out[5] = add_times(add_times(in[5], -sum, in[3]), product, in[1]);
}

/* Pixel `k` weighs each point by its `k`th power. */
BW_INLINE void sum_line(const bw_vf32 in[BW_WINOGRAD_IN], bw_vf32 out[BW_WINOGRAD_OUT]) {
    const bw_vf32 near_even = in[1] + in[2], near_odd = in[1] - in[2];
    const bw_vf32 far_even = in[3] + in[4], far_odd = in[3] - in[4];
    out[0] = in[0] + near_even + far_even;
    out[1] = add_times(near_odd * NEAR, FAR, far_odd);
    out[2] = add_times(near_even * NEAR_SQUARED, FAR_SQUARED, far_even);
    out[3] = add_times(add_times(in[5], NEAR_SQUARED * NEAR, near_odd), FAR_SQUARED * FAR, far_odd);
}

/* Gives the address of the next row of positions. */
BW_INLINE char *put_line(char *position, int64_t step, const bw_vf32 line[BW_WINOGRAD_IN]) {
    BW_UNROLL
    for (int j = 0; j < BW_WINOGRAD_IN; j++, position += step)
        bw_vstore_f32((float *)position, line[j]);
    return position;
}

static void transform_kernel(const char *taps, int64_t tap_bytes, char *positions, int64_t step) {
    for (int64_t offset = 0; offset < tap_bytes; offset += BW_VECTOR_BYTES) {
        bw_vf32 columns[KERNEL_SIDE][BW_WINOGRAD_IN], in[KERNEL_SIDE], out[BW_WINOGRAD_IN];
        for (int j = 0; j < KERNEL_SIDE; j++) {
            for (int i = 0; i < KERNEL_SIDE; i++)
                in[i] = bw_vload_f32((const float *)(taps + (i * KERNEL_SIDE + j) * tap_bytes + offset));
            kernel_line(in, columns[j]);
        }
        char *position = positions + offset;
        for (int i = 0; i < BW_WINOGRAD_IN; i++) {
            kernel_line((bw_vf32[]){columns[0][i], columns[1][i], columns[2][i]}, out);
            position = put_line(position, step, out);
        }
    }
}

BW_INLINE void transform_input_lanes(char *const pixels[], int64_t channel, int64_t count, char *position,
                                     int64_t step) {
    bw_vf32 columns[BW_WINOGRAD_IN][BW_WINOGRAD_IN], in[BW_WINOGRAD_IN], out[BW_WINOGRAD_IN];
    BW_NO_UNROLL
    for (int j = 0; j < BW_WINOGRAD_IN; j++) {
        BW_UNROLL
        for (int i = 0; i < BW_WINOGRAD_IN; i++)
            in[i] = load_some_f32((const float *)pixels[i * BW_WINOGRAD_IN + j] + channel, count);
        input_line(in, columns[j]);
    }
    BW_NO_UNROLL
    for (int i = 0; i < BW_WINOGRAD_IN; i++) {
        BW_UNROLL
        for (int j = 0; j < BW_WINOGRAD_IN; j++)
            in[j] = columns[j][i];
        input_line(in, out);
        position = put_line(position, step, out);
    }
}

static void transform_input(char *const pixels[], int64_t channels, char *positions, int64_t step) {
    int64_t channel = 0;
    for (; channel + BW_LANES_f32 <= channels; channel += BW_LANES_f32, positions += BW_VECTOR_BYTES)
        transform_input_lanes(pixels, channel, BW_LANES_f32, positions, step);
    if (channel < channels) transform_input_lanes(pixels, channel, channels - channel, positions, step);
}

/* Gives the total of the pixels. */
BW_INLINE bw_vf32 transform_sum_lanes(const char *position, int64_t step, int64_t channel, int64_t count,
                                      char *const pixels[]) {
    bw_vf32 rows[BW_WINOGRAD_IN][BW_WINOGRAD_OUT], in[BW_WINOGRAD_IN], out[BW_WINOGRAD_OUT], total = {0};
    BW_NO_UNROLL
    for (int i = 0; i < BW_WINOGRAD_IN; i++) {
        BW_UNROLL
        for (int j = 0; j < BW_WINOGRAD_IN; j++, position += step)
            in[j] = bw_vload_f32((const float *)position);
        sum_line(in, rows[i]);
    }
    BW_NO_UNROLL
    for (int j = 0; j < BW_WINOGRAD_OUT; j++) {
        BW_UNROLL
        for (int i = 0; i < BW_WINOGRAD_IN; i++)
            in[i] = rows[i][j];
        sum_line(in, out);
        total += (out[0] + out[1]) + (out[2] + out[3]);
        BW_UNROLL
        for (int i = 0; i < BW_WINOGRAD_OUT; i++)
            store_some_f32((float *)pixels[i * BW_WINOGRAD_OUT + j] + channel, out[i], count);
    }
    return total;
}

static bool transform_sums(const char *positions, int64_t step, int64_t channels, char *const pixels[]) {
    bw_vf32 total = {0};
    int64_t channel = 0;
    for (; channel + BW_LANES_f32 <= channels; channel += BW_LANES_f32, positions += BW_VECTOR_BYTES)
        total += transform_sum_lanes(positions, step, channel, BW_LANES_f32, pixels);
    if (channel < channels)
        total += transform_sum_lanes(positions, step, channel, channels - channel, pixels);
    return !bw_vany_f32((bw_vbits_f32)(total * 0 != 0));
}

#undef NEAR
#undef FAR
#undef NEAR_SQUARED
#undef FAR_SQUARED
