#include "kernels/loops/float_tests.h"

#include <float.h>
#include <math.h>

#include "core/strided.h"
#include "kernels/loops/map.h"

enum { BLOCK = 64 }; /* elements that are tested together, without a branch */

/* Inlined with a constant `step`, the loops are vectorised. */
static inline bool is_block_within(const char *data, int64_t step, int64_t length, bool is_narrow,
                                   double limit) {
    int64_t wide_failures = 0;
    int32_t narrow_failures = 0;
    const float narrow_limit = limit > FLT_MAX ? FLT_MAX : (float)limit;
    for (int64_t i = 0; is_narrow && i < length; i++)
        narrow_failures |= !(fabsf(*(const float *)(data + i * step)) <= narrow_limit);
    for (int64_t i = 0; !is_narrow && i < length; i++)
        wide_failures |= !(fabs(*(const double *)(data + i * step)) <= limit);
    return narrow_failures + wide_failures == 0;
}

static bool is_dense_within(const bw_tensor *x, double limit) {
    const int64_t count = bw_tensor_count(x), size = bw_dtype_size(x->dtype);
    for (int64_t start = 0; start < count; start += BLOCK) {
        const char *block = x->data + start * size;
        const int64_t length = bw_lesser(BLOCK, count - start);
        const bool passes = x->dtype == BW_FLOAT32
                                ? is_block_within(block, sizeof(float), length, true, limit)
                                : is_block_within(block, sizeof(double), length, false, limit);
        if (!passes) return false;
    }
    return true;
}

/* Whether no magnitude is above `limit`, or NaN. */
static bool is_within(const bw_tensor *x, double limit) {
    if (bw_is_dense(x)) return is_dense_within(x, limit);
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &x, 1); more; more = bw_walk_next(&walk))
        if (!is_block_within(walk.data[0], walk.step[0], walk.length, x->dtype == BW_FLOAT32, limit))
            return false;
    return true;
}

bool bw_all_zero(const bw_tensor *x) {
    return is_within(x, 0);
}

bool bw_all_finite(const bw_tensor *x) {
    return is_within(x, DBL_MAX);
}
