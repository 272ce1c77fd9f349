#include "kernels/fourier/plans.h"

#include <math.h>
#include <string.h>

#include "core/clearing.h"
#include "core/interrupts.h"
#include "core/isa.h"

extern const bw_fft_kernels bw_fft_kernels_baseline, bw_fft_kernels_avx2;

/* Wider vectors would idle on all lengths that eight does not divide, so AVX-512 has no kernels of its own.
 */
const bw_fft_kernels *bw_current_fft_kernels(void) {
#if defined(__x86_64__)
    if (bw_isa_current() != BW_ISA_BASELINE) return &bw_fft_kernels_avx2;
#endif
    return &bw_fft_kernels_baseline;
}

/* ---- Choosing ---- */

/* Returns the rough cost, which is infinite if a factor is too large. */
static double choose_passes(int64_t length, bw_fft_passes *passes) {
    const int lanes = bw_current_fft_kernels()->lanes;
    int width = lanes;
    while (length % width != 0)
        width /= 2;
    /* Not for an even length, whose middle term must stay exactly real for real data. */
    if (width == 1 && lanes > 3 && length % 3 == 0) width = 3;
    *passes = (bw_fft_passes){.length = length, .width = width};
    int64_t rest = length / width;
    double cost = 2;
    for (int tried = 1; tried <= BW_FFT_LARGEST_RADIX && rest > 1; tried++) {
        const int radix = tried == 1 ? 4 : tried;
        for (; rest % radix == 0; rest /= radix) {
            passes->radices[passes->count++] = radix;
            cost += radix % 2 == 0 ? 1 : 0.3 * radix;
        }
    }
    return rest == 1 ? cost * (double)length / width : INFINITY;
}

/* The least multiple of four from `least` on that has no prime factor above five. */
static int64_t smooth_length(int64_t least) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 4; fives < best; fives *= 5) {
        for (int64_t threes = fives; threes < best; threes *= 3) {
            int64_t length = threes;
            while (length < least)
                length *= 2;
            if (length < best) best = length;
        }
    }
    return best;
}

static void choose(bw_fft_plan *plan) {
    bw_fft_passes convolution;
    const double direct = choose_passes(plan->points, &plan->passes);
    if (direct > 2.5 * choose_passes(smooth_length(2 * plan->points - 1), &convolution))
        plan->passes = convolution;
}

/* ---- Roots of unity ---- */

/* An angle of the first octant is a coarse one and a fine one, so few sines need computing. */
typedef struct circle {
    int64_t steps;
    int shift;
    double *coarse, *fine; /* pairs; the cosines of fine angles are less one */
} circle;

static bool begin_circle(circle *self, int64_t steps) {
    *self = (circle){.steps = steps};
    while (steps >> (2 * self->shift) != 0)
        self->shift++;
    const int64_t count = INT64_C(1) << self->shift;
    self->coarse = bw_malloc((size_t)count, 4 * sizeof(double));
    if (self->coarse == NULL) return false;
    self->fine = self->coarse + 2 * count;
    const long double unit = 0.785398163397448309615660845819875721L / (long double)steps;
    for (int64_t i = 0; i < count; i++) {
        const double coarse = (double)(unit * (long double)(i * count)),
                     fine = (double)(unit * (long double)i);
        const double half_sine = sin(fine / 2);
        self->coarse[2 * i] = cos(coarse);
        self->coarse[2 * i + 1] = sin(coarse);
        self->fine[2 * i] = -2 * half_sine * half_sine;
        self->fine[2 * i + 1] = sin(fine);
    }
    return true;
}

/* exp(-2πi k / steps), for k below `steps`. It has the circle's symmetries exactly. */
static void put_root(const circle *self, int64_t k, double *re, double *im) {
    int64_t angle = 8 * k;
    const bool is_below = angle > 4 * self->steps;
    if (is_below) angle = 8 * self->steps - angle;
    const bool is_left = angle > 2 * self->steps;
    if (is_left) angle = 4 * self->steps - angle;
    const bool is_steep = angle > self->steps;
    if (is_steep) angle = 2 * self->steps - angle;
    const double *a = self->coarse + 2 * (angle >> self->shift);
    const double *b = self->fine + 2 * (angle & ((INT64_C(1) << self->shift) - 1));
    const bool is_diagonal = angle == self->steps;
    const double cosine = is_diagonal ? M_SQRT1_2 : a[0] + (a[0] * b[0] - a[1] * b[1]);
    const double sine = is_diagonal ? M_SQRT1_2 : a[1] + (a[1] * b[0] + a[0] * b[1]);
    *re = (is_steep ? sine : cosine) * (is_left ? -1 : 1);
    *im = (is_steep ? cosine : sine) * (is_below ? 1 : -1);
}

/* ---- Filling the tables ---- */

static int64_t vector_count(const bw_fft_passes *passes) {
    const int lanes = bw_current_fft_kernels()->lanes;
    return (passes->length / passes->width + lanes - 1) / lanes;
}

static bool fill_passes(const bw_fft_passes *passes, double *twiddles, double *joining) {
    circle roots;
    if (!begin_circle(&roots, passes->length)) return false;
    int64_t stride = passes->width;
    for (int pass = 0; pass < passes->count; pass++) {
        const int radix = passes->radices[pass];
        for (int k = 0; k < radix; k++, twiddles += 2)
            put_root(&roots, passes->length / radix * k, twiddles, twiddles + 1);
        const int64_t butterflies = passes->length / stride / radix;
        for (int64_t butterfly = 0; butterfly < butterflies && !bw_is_interrupted_at(butterfly); butterfly++)
            for (int k = 1; k < radix; k++, twiddles += 2)
                put_root(&roots, butterfly * k * stride, twiddles, twiddles + 1);
        stride *= radix;
    }
    const int lanes = bw_current_fft_kernels()->lanes;
    const int64_t outputs = passes->length / passes->width;
    for (int64_t first = 0; first < outputs && !bw_is_interrupted_at(first + lanes - 1); first += lanes) {
        for (int source = 1; source < passes->width; source++, joining += 2 * (int64_t)lanes) {
            for (int k = 0; k < lanes; k++) {
                double *re = joining + bw_fft_lane_of(k, lanes);
                put_root(&roots, first + k < outputs ? (first + k) * source : 0, re, re + lanes);
            }
        }
    }
    bw_free(roots.coarse);
    return true;
}

static bool fill_unpacking(int64_t points, double *unpacking) {
    circle roots;
    if (!begin_circle(&roots, 2 * points)) return false;
    for (int64_t k = 0; k <= points / 2 && !bw_is_interrupted_at(k); k++) {
        double re = 0, im = 0;
        put_root(&roots, k, &re, &im);
        unpacking[2 * k] = (1 + im) / 2;
        unpacking[2 * k + 1] = -re / 2;
    }
    bw_free(roots.coarse);
    return true;
}

/* The chirp is exp(-iπk² / points). The filter is the spectrum of its conjugate, wrapped around. */
static bool fill_convolution(const bw_fft_plan *plan, double *chirp, double *filter) {
    const int64_t points = plan->points, length = plan->passes.length;
    circle roots = {0};
    double *scratch = bw_malloc_aligned((size_t)plan->scratch * sizeof *scratch);
    const bool has_memory = scratch != NULL && begin_circle(&roots, 2 * points);
    if (has_memory) {
        bw_clear_watched(filter, 2 * (size_t)length * sizeof *filter);
        for (int64_t k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), k++) {
            if (bw_is_interrupted_at(k)) break;
            put_root(&roots, square, chirp + 2 * k, chirp + 2 * k + 1);
            const int64_t mirrored = k == 0 ? 0 : length - k;
            filter[2 * k] = filter[2 * mirrored] = chirp[2 * k];
            filter[2 * k + 1] = filter[2 * mirrored + 1] = -chirp[2 * k + 1];
        }
        bw_current_fft_kernels()->run_passes(&plan->passes, filter, filter, false, 1 / (double)length,
                                             scratch);
    }
    bw_free(roots.coarse);
    bw_free(scratch);
    return has_memory;
}

static bw_status make_plan(int64_t points, bool is_packed, bw_buffer **out, bw_error *err) {
    if (points > INT64_C(1) << 48) return bw_out_of_memory(err);
    bw_fft_plan plan = {.points = points, .is_packed = is_packed};
    choose(&plan);
    const bw_fft_passes *passes = &plan.passes;
    const bool convolves = passes->length != points;
    const int64_t lanes = bw_current_fft_kernels()->lanes, vectors = vector_count(passes);
    plan.scratch = 4 * vectors * lanes * lanes + (convolves ? 2 * passes->length : 0);

    enum { TWIDDLES, JOINING, UNPACKING, CHIRP, FILTER, TABLES };
    int64_t sizes[TABLES] = {passes->length / passes->width, vectors * lanes * (passes->width - 1),
                             is_packed ? points / 2 + 1 : 0, convolves ? points : 0,
                             convolves ? passes->length : 0};
    for (int pass = 0; pass < passes->count; pass++)
        sizes[TWIDDLES] += passes->radices[pass];
    size_t offsets[TABLES + 1] = {sizeof plan};
    for (int i = 0; i < TABLES; i++) {
        offsets[i] = (offsets[i] + BW_ALIGNMENT - 1) / BW_ALIGNMENT * BW_ALIGNMENT;
        offsets[i + 1] = offsets[i] + 2 * (size_t)sizes[i] * sizeof(double);
    }
    bw_buffer *buffer = NULL;
    BW_TRY(bw_buffer_new(offsets[TABLES], &buffer, err));
    double *tables[TABLES];
    for (int i = 0; i < TABLES; i++)
        tables[i] = (double *)(buffer->data + offsets[i]);
    plan.passes.twiddles = tables[TWIDDLES];
    plan.passes.joining = tables[JOINING];
    plan.unpacking = tables[UNPACKING];
    plan.chirp = convolves ? tables[CHIRP] : NULL;
    plan.filter = tables[FILTER];
    memcpy(buffer->data, &plan, sizeof plan);
    if (!fill_passes(passes, tables[TWIDDLES], tables[JOINING]) ||
        (is_packed && !fill_unpacking(points, tables[UNPACKING])) ||
        (convolves && !fill_convolution(&plan, tables[CHIRP], tables[FILTER]))) {
        bw_buffer_release(buffer);
        return bw_out_of_memory(err);
    }
    *out = buffer;
    return BW_OK;
}

/* ---- Keeping ---- */

enum { MOST_KEPT = 16, MOST_KEPT_BYTES = 1 << 27, LOCK_ATTEMPTS = 1000 };

static bw_buffer *kept[MOST_KEPT]; /* the latest first */
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

/* Gives up in the end, since the holder may have been left behind by a fork. Plans are then made afresh. */
static bool try_to_lock(void) {
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++)
        if (!atomic_flag_test_and_set_explicit(&is_locked, memory_order_acquire)) return true;
    return false;
}

static void unlock(void) {
    atomic_flag_clear_explicit(&is_locked, memory_order_release);
}

static void put_first(bw_buffer *buffer, int vacated) {
    for (int i = vacated; i > 0; i--)
        kept[i] = kept[i - 1];
    kept[0] = buffer;
}

static bw_buffer *recall(int64_t points, bool is_packed) {
    if (!try_to_lock()) return NULL;
    bw_buffer *found = NULL;
    for (int i = 0; i < MOST_KEPT && kept[i] != NULL && found == NULL; i++) {
        const bw_fft_plan *plan = (const bw_fft_plan *)kept[i]->data;
        if (plan->points != points || plan->is_packed != is_packed) continue;
        found = kept[i];
        bw_buffer_retain(found);
        put_first(found, i);
    }
    unlock();
    return found;
}

static void keep(bw_buffer *buffer) {
    if (buffer->capacity > MOST_KEPT_BYTES || !try_to_lock()) return;
    bw_buffer *dropped[MOST_KEPT] = {kept[MOST_KEPT - 1]};
    bw_buffer_retain(buffer);
    put_first(buffer, MOST_KEPT - 1);
    size_t bytes = buffer->capacity;
    for (int i = 1; i < MOST_KEPT && kept[i] != NULL; i++) {
        bytes += kept[i]->capacity;
        if (bytes <= MOST_KEPT_BYTES) continue;
        dropped[i] = kept[i];
        kept[i] = NULL;
    }
    unlock();
    for (int i = 0; i < MOST_KEPT; i++)
        bw_buffer_release(dropped[i]);
}

bw_status bw_fft_plan_for(int64_t points, bool is_packed, bw_buffer **out, bw_error *err) {
    *out = recall(points, is_packed);
    if (*out != NULL) return BW_OK;
    BW_TRY(make_plan(points, is_packed, out, err));
    if (!bw_is_interrupted()) keep(*out); /* or its tables may be unfinished */
    return BW_OK;
}
