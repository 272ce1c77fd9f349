#include "kernels/filters/correlation.h"

#include "core/isa.h"
#include "core/threads.h"
#include "kernels/loops/map.h"

enum { TERMS_PER_TASK = 1 << 18 };

extern const bw_correlation_kernel bw_correlations_baseline[], bw_correlations_avx2[],
    bw_correlations_avx512[];

static const bw_correlation_kernel *kernel_of(bw_dtype dtype) {
    return &BW_FOR_ISA(bw_correlations)[dtype];
}

bool bw_can_correlate(bw_dtype dtype) {
    return kernel_of(dtype)->run != NULL;
}

typedef struct zone {
    const bw_correlation_kernel *kernel;
    bw_correlation part;
} zone;

static void run_zone(void *context, int64_t begin, int64_t end) {
    const zone *self = context;
    self->kernel->run(&self->part, begin, end);
}

static int64_t clamped(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : bw_lesser(value, high);
}

void bw_correlate(bw_dtype dtype, const bw_correlation *whole) {
    /* The outputs that meet every tap are a zone of their own, so that a flat signal gives a flat result. */
    const int64_t first_full = clamped(-whole->start, 0, whole->count);
    const int64_t last_start = whole->length - whole->tap_count - whole->start;
    const int64_t borders[] = {0, first_full, clamped(last_start + 1, first_full, whole->count),
                               whole->count};
    zone self = {kernel_of(dtype), *whole};
    const int64_t tile = self.kernel->tile, terms_each = bw_lesser(whole->length, whole->tap_count) + 4;
    const int64_t chunk = tile * bw_items_per_chunk(TERMS_PER_TASK / tile, terms_each);
    for (int i = 0; i < 3; i++) {
        self.part.start = whole->start + borders[i];
        self.part.count = borders[i + 1] - borders[i];
        self.part.out = (char *)whole->out + borders[i] * bw_dtype_size(dtype);
        if (self.part.count > 0) bw_parallel_for(self.part.count, chunk, run_zone, &self);
    }
}
