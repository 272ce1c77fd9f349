#include "core/list.h"

#include <string.h>

#include "core/alloc.h"

/* An item of rank 0 is a bw_scalar instead. */
typedef struct packed_tensor {
    bw_buffer *buffer;
    char *data;
    struct {
        int64_t size, stride;
    } axes[];
} packed_tensor;

static size_t item_bytes(const bw_list *list) {
    if (list->rank == 0) return sizeof(bw_scalar);
    return sizeof(packed_tensor) + (size_t)list->rank * 2 * sizeof(int64_t);
}

static void *item_at(const bw_list *list, int64_t position) {
    return list->items + (size_t)position * item_bytes(list);
}

static bw_buffer *buffer_at(const bw_list *list, int64_t position) {
    return list->rank == 0 ? NULL : ((packed_tensor *)item_at(list, position))->buffer;
}

static void pack(bw_list *list, int64_t position, const bw_tensor *item) {
    if (list->rank == 0) {
        *(bw_scalar *)item_at(list, position) = bw_scalar_load(item->dtype, item->data);
        return;
    }
    packed_tensor *packed = item_at(list, position);
    bw_buffer_retain(item->buffer);
    packed->buffer = item->buffer;
    packed->data = item->data;
    for (int axis = 0; axis < list->rank; axis++) {
        packed->axes[axis].size = item->shape[axis];
        packed->axes[axis].stride = item->strides[axis];
    }
}

void bw_list_borrow(const bw_list *list, int64_t position, bw_tensor *item) {
    if (list->rank == 0) {
        bw_tensor_set_scalar(item, list->dtype, *(const bw_scalar *)item_at(list, position));
        return;
    }
    const packed_tensor *packed = item_at(list, position);
    item->buffer = packed->buffer;
    item->data = packed->data;
    item->dtype = list->dtype;
    item->rank = list->rank;
    for (int axis = 0; axis < list->rank; axis++) {
        item->shape[axis] = packed->axes[axis].size;
        item->strides[axis] = packed->axes[axis].stride;
    }
}

bw_status bw_list_new(bw_dtype dtype, int rank, bw_list **out, bw_error *err) {
    bw_list *list = bw_calloc(1, sizeof *list);
    if (list == NULL) return bw_out_of_memory(err);
    atomic_init(&list->references, 1);
    list->dtype = dtype;
    list->rank = rank;
    *out = list;
    return BW_OK;
}

void bw_list_retain(bw_list *list) {
    atomic_fetch_add_explicit(&list->references, 1, memory_order_relaxed);
}

void bw_list_release(bw_list *list) {
    if (list == NULL || atomic_fetch_sub_explicit(&list->references, 1, memory_order_acq_rel) > 1) return;
    for (int64_t i = 0; list->rank > 0 && i < list->length; i++)
        bw_buffer_release(buffer_at(list, i));
    bw_free(list->items);
    bw_free(list);
}

static bw_status reserve(bw_list *list, int64_t length, bw_error *err) {
    if (length <= list->capacity) return BW_OK;
    int64_t capacity = length < 4 ? 8 : 2 * length;
    char *items = bw_realloc(list->items, (size_t)capacity, item_bytes(list));
    if (items == NULL) return bw_out_of_memory(err);
    list->items = items;
    list->capacity = capacity;
    return BW_OK;
}

bw_status bw_list_make_unique(bw_list **list, bw_error *err) {
    bw_list *original = *list;
    if (atomic_load_explicit(&original->references, memory_order_acquire) == 1) return BW_OK;
    bw_list *copy = NULL;
    BW_TRY(bw_list_new(original->dtype, original->rank, &copy, err));
    bw_status status = reserve(copy, original->length, err);
    if (status != BW_OK) {
        bw_list_release(copy);
        return status;
    }
    copy->length = original->length;
    if (copy->length > 0) memcpy(copy->items, original->items, (size_t)copy->length * item_bytes(copy));
    for (int64_t i = 0; copy->rank > 0 && i < copy->length; i++)
        bw_buffer_retain(buffer_at(copy, i));
    bw_list_release(original);
    *list = copy;
    return BW_OK;
}

bw_status bw_list_insert(bw_list *list, int64_t position, const bw_tensor *item, bw_error *err) {
    BW_TRY(reserve(list, list->length + 1, err));
    size_t after = (size_t)(list->length - position);
    if (after > 0) memmove(item_at(list, position + 1), item_at(list, position), after * item_bytes(list));
    pack(list, position, item);
    list->length++;
    return BW_OK;
}

void bw_list_set(bw_list *list, int64_t position, const bw_tensor *item) {
    bw_buffer *replaced = buffer_at(list, position);
    pack(list, position, item);
    bw_buffer_release(replaced);
}

void bw_list_delete(bw_list *list, int64_t position) {
    bw_buffer_release(buffer_at(list, position));
    list->length--;
    size_t after = (size_t)(list->length - position);
    memmove(item_at(list, position), item_at(list, position + 1), after * item_bytes(list));
}
