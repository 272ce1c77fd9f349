#include "core/list.h"

#include <string.h>

enum { MIN_CAPACITY = 8, OWN_WORDS = 24 };

/* The pool saves a long list its page faults, and a short one takes a single block of it. */
typedef struct stored_list {
    bw_list list;
    bw_buffer *block;   /* that this lies in */
    bw_buffer *storage; /* NULL while the items are in `own_items` */
    uint64_t own_items[OWN_WORDS];
} stored_list;

static size_t item_bytes(const bw_list *list) {
    return bw_list_item_bytes(list->dtype, list->rank);
}

static void *item_at(const bw_list *list, int64_t position) {
    return bw_list_slot(list, position, list->rank);
}

static bw_buffer *buffer_at(const bw_list *list, int64_t position) {
    return list->rank == 0 ? NULL : ((bw_packed_tensor *)item_at(list, position))->buffer;
}

static void pack(bw_list *list, int64_t position, const bw_tensor *item) {
    if (list->rank > 0) {
        bw_list_pack(list, position, item, list->rank);
        return;
    }
    const bw_scalar scalar = bw_scalar_load(item->dtype, item->data);
    uint64_t *words = item_at(list, position);
    words[0] = scalar.words[0];
    if (bw_dtype_words(item->dtype) > 1) words[1] = scalar.words[1];
}

void bw_list_borrow(const bw_list *list, int64_t position, bw_tensor *item) {
    if (list->rank == 0)
        bw_tensor_set_scalar(item, list->dtype, bw_scalar_load(list->dtype, item_at(list, position)));
    else
        bw_list_unpack(list, position, item, list->rank);
}

bw_status bw_list_new(bw_dtype dtype, int rank, bw_list **out, bw_error *err) {
    bw_buffer *block;
    BW_TRY(bw_buffer_new(sizeof(stored_list), &block, err));
    stored_list *made = (stored_list *)block->data;
    made->block = block;
    made->storage = NULL;
    made->list =
        (bw_list){.dtype = dtype,
                  .rank = rank,
                  .capacity = (uint32_t)sizeof made->own_items / (uint32_t)bw_list_item_bytes(dtype, rank),
                  .items = (char *)made->own_items};
    atomic_init(&made->list.references, 1);
    *out = &made->list;
    return BW_OK;
}

void bw_list_retain(bw_list *list) {
    atomic_fetch_add_explicit(&list->references, 1, memory_order_relaxed);
}

void bw_list_release(bw_list *list) {
    if (list == NULL) return;
    if (atomic_load_explicit(&list->references, memory_order_acquire) > 1 &&
        atomic_fetch_sub_explicit(&list->references, 1, memory_order_acq_rel) > 1)
        return;
    for (int64_t i = 0; list->rank > 0 && i < list->length; i++)
        bw_buffer_release(buffer_at(list, i));
    const stored_list *stored = (stored_list *)list;
    bw_buffer_release(stored->storage);
    bw_buffer_release(stored->block);
}

/* Gives `list` new storage that holds the items of `source`, with as many slots free, `first` of them in
 * front. It counts no references, so `source` may be `list`. */
static bw_status refill(bw_list *list, const bw_list *source, int64_t first, bw_error *err) {
    int64_t capacity = 2 * source->length + MIN_CAPACITY;
    size_t bytes = item_bytes(list);
    bw_buffer *storage;
    BW_TRY(bw_buffer_new((size_t)capacity * bytes, &storage, err));
    char *items = storage->data;
    if (source->length > 0)
        memcpy(items + (size_t)first * bytes, item_at(source, 0), (size_t)source->length * bytes);
    stored_list *stored = (stored_list *)list;
    bw_buffer_release(stored->storage);
    stored->storage = storage;
    list->items = items;
    list->length = source->length;
    list->first = first;
    list->capacity = capacity;
    return BW_OK;
}

bw_status bw_list_fill(bw_list *list, const bw_tensor *vector, bw_error *err) {
    const int64_t count = vector->shape[0];
    if (count > list->capacity) {
        size_t bytes; /* a broadcast vector may be of any length */
        if (__builtin_mul_overflow((size_t)count, item_bytes(list), &bytes)) return bw_out_of_memory(err);
        bw_buffer *storage;
        BW_TRY(bw_buffer_new(bytes, &storage, err));
        ((stored_list *)list)->storage = storage;
        list->items = storage->data;
        list->capacity = count;
    }
    list->length = count;
    const int64_t stride = vector->strides[0];
    if (count > 0 && stride == (int64_t)item_bytes(list) && stride == bw_dtype_size(list->dtype)) {
        memcpy(list->items, vector->data, (size_t)(count * stride));
        return BW_OK;
    }
    bw_tensor element = {.dtype = list->dtype};
    for (int64_t i = 0; i < count; i++) {
        element.data = vector->data + i * stride;
        pack(list, i, &element);
    }
    return BW_OK;
}

static void move_items(bw_list *list, int64_t to, int64_t from, int64_t count) {
    if (count > 0) memmove(item_at(list, to), item_at(list, from), (size_t)count * item_bytes(list));
}

bw_status bw_list_make_unique(bw_list **list, bw_error *err) {
    bw_list *original = *list;
    if (atomic_load_explicit(&original->references, memory_order_acquire) == 1) return BW_OK;
    bw_list *copy = NULL;
    BW_TRY(bw_list_new(original->dtype, original->rank, &copy, err));
    if (original->length < copy->capacity) {
        copy->length = original->length;
        memcpy(copy->items, item_at(original, 0), (size_t)copy->length * item_bytes(copy));
    } else if (refill(copy, original, 0, err) != BW_OK) {
        bw_list_release(copy);
        return BW_MEMORY_ERROR;
    }
    for (int64_t i = 0; copy->rank > 0 && i < copy->length; i++)
        bw_buffer_retain(buffer_at(copy, i));
    bw_list_release(original);
    *list = copy;
    return BW_OK;
}

/* Inserting and deleting move whichever side of the position is shorter. */
bw_status bw_list_insert(bw_list *list, int64_t position, const bw_tensor *item, bw_error *err) {
    int64_t after = list->length - position;
    if (position < after) {
        if (list->first == 0) BW_TRY(refill(list, list, (list->length + MIN_CAPACITY) / 2, err));
        list->first--;
        move_items(list, 0, 1, position);
    } else {
        if (list->first + list->length == list->capacity) BW_TRY(refill(list, list, 0, err));
        move_items(list, position + 1, position, after);
    }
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
    int64_t after = list->length - position;
    if (position < after) {
        move_items(list, 1, 0, position);
        list->first++;
    } else {
        move_items(list, position, position + 1, after);
    }
}
