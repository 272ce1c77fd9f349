/* The common cases that both tiers handle without calling an op. */
#ifndef BW_VM_DIRECT_H
#define BW_VM_DIRECT_H

#include "core/tensor.h"

static inline bool bw_is_power_of_two(int64_t positive) {
    return (positive & (positive - 1)) == 0;
}

/* These two take a positive divisor. */
static inline int64_t bw_floored_quotient(int64_t a, int64_t b) {
    return bw_is_power_of_two(b) ? a >> __builtin_ctzll((uint64_t)b) : a / b - (a % b < 0);
}

static inline int64_t bw_floored_remainder(int64_t a, int64_t b) {
    if (bw_is_power_of_two(b)) return a & (b - 1);
    return a % b < 0 ? a % b + b : a % b;
}

/* Gives hypot(x, y) but for its last bits, unless those could decide how it compares with `limit`, or a
 * square has left the range of floats in a way that matters. The C library takes several times as long. */
static inline bool bw_try_rough_length(double x, double y, double limit, double *length) {
    *length = __builtin_sqrt(x * x + y * y);
    return *length < 1e150 && limit > 1e-140 && __builtin_fabs(*length - limit) > 0x1p-48 * limit;
}

/* Whether an `update`, or else a `store`, can write to the tensor and need tell nobody. `rank` is the
 * tensor's own: native code passes it as a constant. */
static inline bool bw_writes_in_place(const bw_tensor *tensor, int rank, bool is_store, bool is_last_use) {
    for (int axis = 0; axis < rank; axis++) {
        if (tensor->strides[axis] == 0) return false;
    }
    if (is_last_use && bw_buffer_is_unique(tensor->buffer)) return true;
    return is_store && (tensor->buffer->flags & ~BW_BUFFER_FOREIGN) == BW_BUFFER_SHARED;
}

#endif
