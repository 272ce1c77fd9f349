/* Reference-counted lists of tensors that have one dtype and rank. Items are stored packed, so a
 * scalar takes eight bytes, or sixteen. Positions must be in range: Python's rules belong to the ops. */
#ifndef BW_CORE_LIST_H
#define BW_CORE_LIST_H

#include "core/tensor.h"

typedef struct bw_list {
    atomic_size_t references;
    bw_dtype dtype;
    int rank;
    int64_t length;
    int64_t first; /* the free slots before the items */
    int64_t capacity;
    char *items;
} bw_list;

bw_status bw_list_new(bw_dtype dtype, int rank, bw_list **out, bw_error *err);
void bw_list_retain(bw_list *list);
void bw_list_release(bw_list *list); /* takes NULL */

/* Fills a new list of rank 0 with the elements of a vector. */
bw_status bw_list_fill(bw_list *list, const bw_tensor *vector, bw_error *err);

/* Borrows an item, until the list next changes. Use bw_tensor_view to keep it. */
void bw_list_borrow(const bw_list *list, int64_t position, bw_tensor *item);

/* If others hold `*list` too, trades this reference for a shallow copy. On failure it is kept. */
bw_status bw_list_make_unique(bw_list **list, bw_error *err);

/* These need a unique list. They take their own reference to `item`, which may be owned or come
 * from bw_list_borrow of another list. Either end changes in amortised constant time. */
bw_status bw_list_insert(bw_list *list, int64_t position, const bw_tensor *item, bw_error *err);
void bw_list_set(bw_list *list, int64_t position, const bw_tensor *item);
void bw_list_delete(bw_list *list, int64_t position);

/* ---- The layout of the items. These take the list's rank, which native code knows as a constant. ---- */

/* An item of rank 0 is instead the words of a bw_scalar that its dtype needs. */
typedef struct bw_packed_tensor {
    bw_buffer *buffer;
    char *data;
    struct {
        int64_t size, stride;
    } axes[];
} bw_packed_tensor;

static inline size_t bw_list_item_bytes(bw_dtype dtype, int rank) {
    if (rank == 0) return (size_t)bw_dtype_words(dtype) * sizeof(uint64_t);
    return sizeof(bw_packed_tensor) + (size_t)rank * 2 * sizeof(int64_t);
}

static inline void *bw_list_slot(const bw_list *list, int64_t position, int rank) {
    return list->items + (size_t)(list->first + position) * bw_list_item_bytes(list->dtype, rank);
}

/* The same for rank 0, if the dtype is a constant too. */
static inline void *bw_list_scalar_slot(const bw_list *list, int64_t position, bw_dtype dtype) {
    return list->items + (size_t)(list->first + position) * bw_list_item_bytes(dtype, 0);
}

/* For ranks above 0. The first takes a reference, and the second borrows. */
static inline void bw_list_pack(bw_list *list, int64_t position, const bw_tensor *item, int rank) {
    bw_packed_tensor *packed = bw_list_slot(list, position, rank);
    bw_buffer_retain(item->buffer);
    packed->buffer = item->buffer;
    packed->data = item->data;
    for (int axis = 0; axis < rank; axis++) {
        packed->axes[axis].size = item->shape[axis];
        packed->axes[axis].stride = item->strides[axis];
    }
}

static inline void bw_list_unpack(const bw_list *list, int64_t position, bw_tensor *item, int rank) {
    const bw_packed_tensor *packed = bw_list_slot(list, position, rank);
    item->buffer = packed->buffer;
    item->data = packed->data;
    item->dtype = list->dtype;
    item->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        item->shape[axis] = packed->axes[axis].size;
        item->strides[axis] = packed->axes[axis].stride;
    }
}

/* Whether keeping this item would keep a far larger buffer alive, which could otherwise be reused. */
static inline bool bw_is_small_view(const bw_tensor *item, int rank) {
    enum { SMALL_BUFFER_BYTES = 256 };
    if (rank == 0 || item->buffer->flags != 0 || item->buffer->capacity <= SMALL_BUFFER_BYTES) return false;
    size_t bytes = (size_t)bw_dtype_size(item->dtype);
    for (int axis = 0; axis < rank; axis++)
        bytes *= (size_t)item->shape[axis];
    return bytes < item->buffer->capacity / 4;
}

#endif
