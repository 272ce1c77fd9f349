/* Defines the table that BW_FFT_KERNELS names, for the including file's ISA. The passes are Stockham's, which
 * need no reordering. A backward transform is the forward one between two conjugations. */
#include <string.h>

#include "core/interrupts.h"
#include "kernels/fourier/plans.h"
#include "kernels/math/simd.h"

#define BW_SUFFIX f64
#include "kernels/math/shuffles.inc"
#undef BW_SUFFIX

enum { LANES = BW_LANES_f64, LONG_PASS = 1 << 16 };

/* A complex number in each lane. */
typedef struct points {
    bw_vf64 re, im;
} points;

BW_INLINE points sum(points a, points b) {
    return (points){a.re + b.re, a.im + b.im};
}

BW_INLINE points difference(points a, points b) {
    return (points){a.re - b.re, a.im - b.im};
}

/* a + ib and a - ib */
BW_INLINE points plus_i(points a, points b) {
    return (points){a.re - b.im, a.im + b.re};
}

BW_INLINE points minus_i(points a, points b) {
    return (points){a.re + b.im, a.im - b.re};
}

BW_INLINE points product(points a, points b) {
    return (points){bw_vfma_f64(a.re, b.re, -(a.im * b.im)), bw_vfma_f64(a.re, b.im, a.im * b.re)};
}

BW_INLINE points plus_multiple(points total, points a, double factor) {
    const bw_vf64 factors = bw_vsplat_f64(factor);
    return (points){bw_vfma_f64(a.re, factors, total.re), bw_vfma_f64(a.im, factors, total.im)};
}

/* A negative `sign` conjugates. Adding zero turns minus zero, whose angle would be -π, into plus zero. */
BW_INLINE points scaled(points a, double scale, double sign) {
    const bw_vf64 zero = {0};
    return (points){bw_vfma_f64(a.re, bw_vsplat_f64(scale), zero),
                    bw_vfma_f64(a.im, bw_vsplat_f64(scale * sign), zero)};
}

BW_INLINE points conjugated_by(points a, double sign) {
    return (points){a.re, a.im * sign};
}

/* Reads `count` pairs. The other lanes are zero. */
BW_INLINE points load(const double *from, int64_t count) {
    const int64_t doubles = 2 * count;
    const bw_vf64 low = doubles >= LANES ? bw_vload_f64(from) : bw_vload_tail_f64(from, (size_t)doubles);
    bw_vf64 high = {0};
    if (count == LANES)
        high = bw_vload_f64(from + LANES);
    else if (doubles > LANES)
        high = bw_vload_tail_f64(from + LANES, (size_t)(doubles - LANES));
    const bw_vbits_f64 evens = 2 * lane_numbers_f64();
    return (points){shuffle_f64(low, high, evens), shuffle_f64(low, high, evens + 1)};
}

BW_INLINE void store(double *to, points z, int64_t count) {
    const bw_vbits_f64 lanes = lane_numbers_f64(), sources = lanes / 2 + (lanes & 1) * LANES;
    const bw_vf64 halves[] = {shuffle_f64(z.re, z.im, sources), shuffle_f64(z.re, z.im, sources + LANES / 2)};
    if (count == LANES) {
        bw_vstore_f64(to, halves[0]);
        bw_vstore_f64(to + LANES, halves[1]);
        return;
    }
    BW_UNROLL
    for (int i = 0; i < 2 * LANES; i++)
        if (i < 2 * count) to[i] = halves[i / LANES][i % LANES];
}

/* Of the first `count` lanes. */
BW_INLINE points reversed(points z, int64_t count) {
    const bw_vbits_f64 sources = ((uint64_t)count - 1 - lane_numbers_f64()) % LANES;
    return (points){shuffle_f64(z.re, z.re, sources), shuffle_f64(z.im, z.im, sources)};
}

/* ---- Butterflies: each transforms `radix` values in place ---- */

BW_INLINE void odd_butterfly(points x[], int radix, const double *roots) {
    points sums[BW_FFT_LARGEST_RADIX / 2 + 1], differences[BW_FFT_LARGEST_RADIX / 2 + 1];
    const points first = x[0];
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = sum(x[j], x[radix - j]);
        differences[j] = difference(x[j], x[radix - j]);
        x[0] = sum(x[0], sums[j]);
    }
    for (int k = 1; k <= radix / 2; k++) {
        points even = first, odd = {{0}, {0}};
        for (ptrdiff_t j = 1, turn = k; j <= radix / 2; j++, turn += turn + k < radix ? k : k - radix) {
            even = plus_multiple(even, sums[j], roots[2 * turn]);
            odd = plus_multiple(odd, differences[j], roots[2 * turn + 1]);
        }
        x[k] = plus_i(even, odd);
        x[radix - k] = minus_i(even, odd);
    }
}

BW_INLINE void butterfly(points x[], int radix, const double *roots) {
    if (radix == 2) {
        const points first = x[0];
        x[0] = sum(first, x[1]);
        x[1] = difference(first, x[1]);
    } else if (radix == 4) {
        const points a = sum(x[0], x[2]), b = difference(x[0], x[2]);
        const points c = sum(x[1], x[3]), d = difference(x[1], x[3]);
        x[0] = sum(a, c);
        x[1] = minus_i(b, d);
        x[2] = difference(a, c);
        x[3] = plus_i(b, d);
    } else {
        odd_butterfly(x, radix, roots);
    }
}

/* ---- Passes ---- */

/* Splits `stride` interleaved transforms of `groups * radix` points into `radix` times as many. */
BW_INLINE void pass_of_radix(int radix, const points *restrict in, points *restrict out, int64_t groups,
                             int64_t stride, const double *roots, points x[]) {
    const int64_t distance = groups * stride;
    const double *twiddles = roots + 2 * (ptrdiff_t)radix;
    for (int64_t group = 0; group < groups; group++, twiddles += 2 * (ptrdiff_t)(radix - 1)) {
        for (int64_t i = 0; i < stride; i++) {
            for (int k = 0; k < radix; k++)
                x[k] = in[group * stride + i + k * distance];
            butterfly(x, radix, roots);
            points *to = out + group * radix * stride + i;
            to[0] = x[0];
            for (ptrdiff_t k = 1; k < radix; k++) {
                const points twiddle = {bw_vsplat_f64(twiddles[2 * k - 2]),
                                        bw_vsplat_f64(twiddles[2 * k - 1])};
                to[k * stride] = group == 0 ? x[k] : product(x[k], twiddle);
            }
        }
    }
}

#define PASS_CASE(radix)                                                                                     \
    case radix: {                                                                                            \
        points x[radix];                                                                                     \
        pass_of_radix(radix, in, out, groups, stride, roots, x);                                             \
        break;                                                                                               \
    }

static void run_pass(int radix, const points *in, points *out, int64_t groups, int64_t stride,
                     const double *roots) {
    points any[BW_FFT_LARGEST_RADIX];
    switch (radix) {
        PASS_CASE(2)
        PASS_CASE(3)
        PASS_CASE(4)
        PASS_CASE(5)
    default:
        any[0] = in[0];
        pass_of_radix(radix | 1, in, out, groups, stride, roots, any);
    }
}

/* Joins the lanes of a few vectors, which gives that many outputs in each of `width` parts. */
BW_INLINE void join_block(int width, const points *in, const double *twiddles, double *out, int64_t part,
                          int64_t count, double scale, double sign) {
    static const double thirds[] = {1, 0, -0.5, -0.866025403784438646764};
    bw_vf64 re[LANES], im[LANES];
    for (int i = 0; i < LANES; i++) {
        re[i] = in[i].re;
        im[i] = in[i].im;
    }
    transpose_f64(re);
    transpose_f64(im);
    points x[4] = {{re[0], im[0]}};
    for (int i = 1; i < width; i++, twiddles += 2 * (ptrdiff_t)LANES)
        x[i] =
            product((points){re[i], im[i]}, (points){bw_vload_f64(twiddles), bw_vload_f64(twiddles + LANES)});
    butterfly(x, width, thirds);
    for (int64_t i = 0; i < width; i++)
        store(out + 2 * i * part, scaled(x[i], scale, sign), count);
}

BW_INLINE void run_passes_of_width(int width, const bw_fft_passes *passes, const double *in, double *out,
                                   double sign, double scale, double *scratch) {
    const int64_t length = passes->length / width, padded = (length + LANES - 1) / LANES * LANES;
    points *current = (points *)scratch, *spare = current + padded;
    for (int64_t i = 0; i < length; i++)
        current[i] = conjugated_by(load(in + 2 * i * width, width), sign);

    const double *roots = passes->twiddles;
    int64_t groups = length, stride = 1;
    for (int pass = 0; pass < passes->count; pass++) {
        if (length > LONG_PASS && bw_is_interrupted()) return;
        const int radix = passes->radices[pass];
        groups = radix == 4 ? groups / 4 : groups / radix;
        run_pass(radix, current, spare, groups, stride, roots);
        roots += 2 * (radix + groups * (radix - 1));
        stride *= radix;
        points *done = spare;
        spare = current;
        current = done;
    }

    const int64_t step = 2 * (int64_t)(width - 1);
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        join_block(width, current + i, passes->joining + i * step, out + 2 * i, length, LANES, scale, sign);
    if (i == length) return;
    for (int64_t idle = length; idle < padded; idle++)
        current[idle] = current[i];
    join_block(width, current + i, passes->joining + i * step, out + 2 * i, length, length - i, scale, sign);
}

static void run_passes(const bw_fft_passes *passes, const double *in, double *out, bool backward,
                       double scale, double *scratch) {
    const double sign = backward ? -1 : 1;
    if (passes->width == LANES)
        run_passes_of_width(LANES, passes, in, out, sign, scale, scratch);
    else if (LANES > 3 && passes->width == 3)
        run_passes_of_width(3, passes, in, out, sign, scale, scratch);
    else if (LANES > 2 && passes->width == 2)
        run_passes_of_width(2, passes, in, out, sign, scale, scratch);
    else
        run_passes_of_width(1, passes, in, out, sign, scale, scratch);
}

/* ---- Lengths with a large factor ---- */

/* Each sign conjugates if it is negative. */
static void multiply(const double *in, double in_sign, const double *factors, double *out, double out_sign,
                     double scale, int64_t length) {
    for (int64_t i = 0; i < length; i += LANES) {
        const int64_t count = length - i < LANES ? length - i : LANES;
        const points x = conjugated_by(load(in + 2 * i, count), in_sign);
        store(out + 2 * i, scaled(product(x, load(factors + 2 * i, count)), scale, out_sign), count);
    }
}

static void convolve(const bw_fft_plan *plan, const double *in, double *out, bool backward, double scale,
                     double *scratch) {
    const int64_t count = plan->points, length = plan->passes.length;
    bool is_real = true;
    for (int64_t i = 0; is_real && i < count; i++)
        is_real = in[2 * i + 1] == 0;
    const double sign = backward ? -1 : 1;
    double *signal = scratch + plan->scratch - 2 * length;
    multiply(in, sign, plan->chirp, signal, 1, 1, count);
    memset(signal + 2 * count, 0, 2 * (size_t)(length - count) * sizeof *signal);
    run_passes(&plan->passes, signal, signal, false, 1, scratch);
    multiply(signal, 1, plan->filter, signal, 1, 1, length);
    run_passes(&plan->passes, signal, signal, true, 1, scratch);
    multiply(signal, 1, plan->chirp, out, sign, scale, count);
    /* These terms of real data are real, and the sign of some noise would decide their angles. */
    if (is_real) out[1] = out[count % 2 == 0 ? count + 1 : 1] = 0;
}

/* ---- Real data ---- */

/* Terms k and `points - k` depend on the same two. */
BW_INLINE void unpack_block(const bw_fft_plan *plan, const double *in, double *out, int64_t k, int64_t count,
                            double sign, double scale) {
    const int64_t mirrored = plan->points - k - (count - 1);
    const points a = load(in + 2 * k, count), b = reversed(load(in + 2 * mirrored, count), count);
    const points factor = conjugated_by(load(plan->unpacking + 2 * k, count), sign);
    const points shift = product((points){a.re - b.re, a.im + b.im}, factor);
    store(out + 2 * k, scaled((points){shift.re + b.re, shift.im - b.im}, scale, 1), count);
    store(out + 2 * mirrored, reversed(scaled(difference(a, shift), scale, -1), count), count);
}

static void unpack(const bw_fft_plan *plan, const double *in, double *out, bool backward, double scale) {
    const double sign = backward ? -1 : 1;
    const int64_t end = plan->points / 2 + 1;
    int64_t k = 1;
    for (; k + LANES <= end; k += LANES)
        unpack_block(plan, in, out, k, LANES, sign, scale);
    if (k < end) unpack_block(plan, in, out, k, end - k, sign, scale);
}

const bw_fft_kernels BW_FFT_KERNELS = {LANES, run_passes, convolve, unpack};
