/* Reference-counted lists of tensors that have one dtype and rank. Items are stored packed, so a
 * scalar takes eight bytes. Positions must be in range: Python's rules belong to the ops. */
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

/* Borrows an item, until the list next changes. Use bw_tensor_view to keep it. */
void bw_list_borrow(const bw_list *list, int64_t position, bw_tensor *item);

/* If others hold `*list` too, trades this reference for a shallow copy. On failure it is kept. */
bw_status bw_list_make_unique(bw_list **list, bw_error *err);

/* These need a unique list. They take their own reference to `item`, which may be owned or come
 * from bw_list_borrow of another list. Either end changes in amortised constant time. */
bw_status bw_list_insert(bw_list *list, int64_t position, const bw_tensor *item, bw_error *err);
void bw_list_set(bw_list *list, int64_t position, const bw_tensor *item);
void bw_list_delete(bw_list *list, int64_t position);

#endif
