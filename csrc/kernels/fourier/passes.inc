/* Defines the table that BW_FFT_KERNELS names, for the including file's ISA. The passes are Stockham's, which
 * need no reordering. A backward transform is the forward one between two conjugations. */
#include "core/clearing.h"
#include "core/interrupts.h"
#include "kernels/fourier/plans.h"
#include "kernels/math/row_math.h"

#define BW_SUFFIX f64
#include "kernels/math/shuffles.inc"
#undef BW_SUFFIX

enum { LANES = BW_LANES_f64, PAIRS = BW_LANES_c128, LONG_PASS = 1 << 16 };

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
BW_INLINE bw_vc128 scaled(bw_vc128 z, double scale, double sign) {
    return bw_vfma_f64(z, bw_vsplat_c128(__builtin_complex(scale, scale * sign)), (bw_vf64){0});
}

BW_INLINE bw_vc128 conjugated_by(bw_vc128 z, double sign) {
    return bw_vflip_c128(z, __builtin_complex(0.0, __builtin_copysign(0.0, sign)));
}

/* Reads up to `count` complex numbers, as many as a vector holds. The other lanes are zero. */
BW_INLINE bw_vc128 load(const double *from, int64_t count) {
    if (count <= 0) return (bw_vc128){0};
    return count >= PAIRS ? bw_vload_f64(from) : bw_vload_tail_f64(from, 2 * (size_t)count);
}

BW_INLINE void store(double *to, bw_vc128 z, int64_t count) {
    if (count >= PAIRS)
        bw_vstore_f64(to, z);
    else if (count > 0)
        bw_vstore_tail_f64(to, z, 2 * (size_t)count);
}

/* The even lanes of both vectors in turn, or the odd ones. This parts pairs, and joins them again. */
BW_INLINE bw_vf64 alternate(bw_vf64 a, bw_vf64 b, uint64_t odd) {
    const bw_vbits_f64 lanes = lane_numbers_f64();
    return shuffle_f64(a, b, lanes + (lanes & 1) * (LANES - 1) + odd);
}

BW_INLINE points load_points(const double *from, int64_t count, double sign) {
    const bw_vc128 low = load(from, count), high = load(from + LANES, count - PAIRS);
    return (points){alternate(low, high, 0), alternate(low, high, 1) * sign};
}

BW_INLINE void store_points(double *to, points z, int64_t count, double scale, double sign) {
    store(to, scaled(alternate(z.re, z.im, 0), scale, sign), count);
    store(to + LANES, scaled(alternate(z.re, z.im, 1), scale, sign), count - PAIRS);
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

/* The butterflies of some groups, for some of the interleaved transforms. */
typedef struct pass_part {
    int64_t first_group, end_group, first, end;
} pass_part;

/* Splits `stride` interleaved transforms of `groups * radix` points into `radix` times as many. */
BW_INLINE void pass_of_radix(int radix, const points *restrict in, points *restrict out, int64_t groups,
                             int64_t stride, const double *roots, pass_part part, points x[]) {
    const int64_t distance = groups * stride;
    const double *twiddles = roots + 2 * (radix + part.first_group * (radix - 1));
    for (int64_t group = part.first_group; group < part.end_group;
         group++, twiddles += 2 * (ptrdiff_t)(radix - 1)) {
        for (int64_t i = part.first; i < part.end; i++) {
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
        pass_of_radix(radix, in, out, groups, stride, roots, *part, x);                                      \
        break;                                                                                               \
    }

static void run_pass(int radix, const points *in, points *out, int64_t groups, int64_t stride,
                     const double *roots, const pass_part *part) {
    points any[BW_FFT_LARGEST_RADIX];
    switch (radix) {
        PASS_CASE(2)
        PASS_CASE(3)
        PASS_CASE(4)
        PASS_CASE(5)
    default:
        any[0] = in[0];
        pass_of_radix(radix | 1, in, out, groups, stride, roots, *part, any);
    }
}

static void run_long_pass(int radix, const points *in, points *out, int64_t groups, int64_t stride,
                          const double *roots) {
    const int64_t butterflies = LONG_PASS / radix, groups_at_once = butterflies / stride + 1;
    pass_part part;
    for (part.first_group = 0; part.first_group < groups; part.first_group = part.end_group) {
        part.end_group =
            groups - part.first_group < groups_at_once ? groups : part.first_group + groups_at_once;
        for (part.first = 0; part.first < stride; part.first = part.end) {
            if (bw_is_interrupted()) return;
            part.end = stride - part.first < butterflies ? stride : part.first + butterflies;
            run_pass(radix, in, out, groups, stride, roots, &part);
        }
    }
}

/* Joins the lanes of a few vectors, which gives that many outputs in each of `width` parts. */
BW_INLINE void join_block(int width, const points *in, const double *twiddles, double *out, int64_t part,
                          int64_t count, double scale, double sign) {
    static const double thirds[] = {1, 0, -0.5, -0.866025403784438646764};
    bw_vf64 re[LANES], im[LANES];
    for (int i = 0; i < LANES; i++) {
        re[bw_fft_lane_of(i, LANES)] = in[i].re;
        im[bw_fft_lane_of(i, LANES)] = in[i].im;
    }
    transpose_f64(re);
    transpose_f64(im);
    points x[4] = {{re[0], im[0]}};
    for (int i = 1; i < width; i++, twiddles += 2 * (ptrdiff_t)LANES) {
        const int lane = bw_fft_lane_of(i, LANES);
        const points twiddle = {bw_vload_f64(twiddles), bw_vload_f64(twiddles + LANES)};
        x[i] = product((points){re[lane], im[lane]}, twiddle);
    }
    butterfly(x, width, thirds);
    for (int64_t i = 0; i < width; i++)
        store_points(out + 2 * i * part, x[i], count, scale, sign);
}

BW_INLINE void run_passes_of_width(int width, const bw_fft_passes *passes, const double *in, double *out,
                                   double sign, double scale, double *scratch) {
    const int64_t length = passes->length / width, padded = (length + LANES - 1) / LANES * LANES;
    points *current = (points *)scratch, *spare = current + padded;
    for (int64_t i = 0; i < length; i++) {
        if (bw_is_interrupted_at(i)) return;
        current[i] = load_points(in + 2 * i * width, width, sign);
    }

    const double *roots = passes->twiddles;
    int64_t groups = length, stride = 1;
    for (int pass = 0; pass < passes->count; pass++) {
        const int radix = passes->radices[pass];
        groups = radix == 4 ? groups / 4 : groups / radix;
        if (length > LONG_PASS)
            run_long_pass(radix, current, spare, groups, stride, roots);
        else
            run_pass(radix, current, spare, groups, stride, roots, &(pass_part){0, groups, 0, stride});
        roots += 2 * (radix + groups * (radix - 1));
        stride *= radix;
        points *done = spare;
        spare = current;
        current = done;
    }

    const int64_t step = 2 * (int64_t)(width - 1);
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        if (bw_is_interrupted_at(i + LANES - 1)) return;
        join_block(width, current + i, passes->joining + i * step, out + 2 * i, length, LANES, scale, sign);
    }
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
    for (int64_t i = 0; i < length && !bw_is_interrupted_at(i + PAIRS - 1); i += PAIRS) {
        const bw_vc128 x = conjugated_by(load(in + 2 * i, length - i), in_sign);
        const bw_vc128 y = bw_vmultiply_c128(load(factors + 2 * i, length - i), x);
        store(out + 2 * i, scaled(y, scale, out_sign), length - i);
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
    bw_clear_watched(signal + 2 * count, 2 * (size_t)(length - count) * sizeof *signal);
    run_passes(&plan->passes, signal, signal, false, 1, scratch);
    multiply(signal, 1, plan->filter, signal, 1, 1, length);
    run_passes(&plan->passes, signal, signal, true, 1, scratch);
    multiply(signal, 1, plan->chirp, out, sign, scale, count);
    /* These terms of real data are real, and the sign of some noise would decide their angles. */
    if (is_real) out[1] = out[count % 2 == 0 ? count + 1 : 1] = 0;
}

/* ---- Real data ---- */

BW_INLINE bw_vc128 reversed(bw_vc128 z, int64_t count) {
    return count == 1 ? z : shuffle_f64(z, z, lane_numbers_f64() ^ (LANES - 2));
}

/* Terms k and `length - k` depend on the same two. `count` is one, or all that a vector holds. */
BW_INLINE void unpack_block(const double *factors, int64_t length, const double *in, double *out, int64_t k,
                            int64_t count, double sign, double scale) {
    const int64_t mirrored = length - k - (count - 1);
    const bw_vc128 a = load(in + 2 * k, count);
    const bw_vc128 b = bw_vconjugate_c128(reversed(load(in + 2 * mirrored, count), count));
    const bw_vc128 shift = bw_vmultiply_c128(conjugated_by(load(factors + 2 * k, count), sign), a - b);
    store(out + 2 * k, scaled(b + shift, scale, 1), count);
    store(out + 2 * mirrored, reversed(scaled(a - shift, scale, -1), count), count);
}

static void unpack(const bw_fft_plan *plan, const double *in, double *out, bool backward, double scale) {
    const double sign = backward ? -1 : 1, *factors = plan->unpacking;
    const int64_t length = plan->points, end = length / 2 + 1;
    int64_t k = 1;
    for (; k + PAIRS <= end; k += PAIRS) {
        if (bw_is_interrupted_at(k + PAIRS - 2)) return;
        unpack_block(factors, length, in, out, k, PAIRS, sign, scale);
    }
    for (; k < end; k++)
        unpack_block(factors, length, in, out, k, 1, sign, scale);
}

const bw_fft_kernels BW_FFT_KERNELS = {LANES, run_passes, convolve, unpack};
