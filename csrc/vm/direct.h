/* The common cases that both tiers handle without calling an op. */
#ifndef BW_VM_DIRECT_H
#define BW_VM_DIRECT_H

#include "core/value.h"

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

/* ---- Lists of scalars that take one word ---- */

/* NULL if there is no such item. */
static inline uint64_t *bw_word_at(const bw_list *list, int64_t index) {
    if (index < 0) index += list->length;
    return (uint64_t)index < (uint64_t)list->length ? (uint64_t *)list->items + list->first + index : NULL;
}

static inline bool bw_is_unique_list(const bw_list *list) {
    return atomic_load_explicit(&list->references, memory_order_acquire) == 1;
}

static inline bool bw_move_list(bw_value *from, bw_value *to) {
    bw_list *list = from->list;
    from->list = NULL;
    to->list = list;
    return true;
}

/* Each of these changes the list and moves it to `to`, or gives false and does nothing. */
static inline bool bw_try_append(bw_value *from, uint64_t word, bw_value *to) {
    bw_list *list = from->list;
    if (!bw_is_unique_list(list) || list->first + list->length == list->capacity) return false;
    ((uint64_t *)list->items)[list->first + list->length++] = word;
    return bw_move_list(from, to);
}

static inline bool bw_try_set(bw_value *from, int64_t index, uint64_t word, bool may_append, bw_value *to) {
    uint64_t *item = bw_word_at(from->list, index);
    if (item == NULL) return may_append && index == from->list->length && bw_try_append(from, word, to);
    if (!bw_is_unique_list(from->list)) return false;
    *item = word;
    return bw_move_list(from, to);
}

static inline bool bw_try_delete(bw_value *from, int64_t index, bw_value *to) {
    bw_list *list = from->list;
    const bool is_end = index == 0 || index == -1 || index == list->length - 1;
    if (!is_end || list->length == 0 || !bw_is_unique_list(list)) return false;
    list->length--;
    list->first += index == 0;
    return bw_move_list(from, to);
}

#endif
