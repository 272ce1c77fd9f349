/* What ops take and give at run time: an owned tensor, or one reference to a list. */
#ifndef BW_CORE_VALUE_H
#define BW_CORE_VALUE_H

#include "core/list.h"
#include "core/tensor.h"

typedef struct bw_value {
    bw_list *list;    /* NULL in a tensor */
    bw_tensor tensor; /* in a list, only its NULL `buffer` means anything */
} bw_value;

/* Makes raw memory a value that holds nothing, and so is safe to release. */
static inline void bw_value_init(bw_value *value) {
    value->list = NULL;
    value->tensor.buffer = NULL;
}

/* Leaves it holding nothing. */
static inline void bw_value_release(bw_value *value) {
    bw_tensor_release(&value->tensor);
    if (value->list == NULL) return;
    bw_list_release(value->list);
    value->list = NULL;
}

/* In these two, `out` may be raw memory. */
static inline void bw_value_move(bw_value *from, bw_value *out) {
    out->list = from->list;
    out->tensor.buffer = NULL;
    if (from->list == NULL) bw_tensor_move(&from->tensor, &out->tensor);
    from->list = NULL;
}

static inline void bw_value_share(const bw_value *value, bw_value *out) {
    out->list = value->list;
    out->tensor.buffer = NULL;
    if (value->list == NULL)
        bw_tensor_share(&value->tensor, &out->tensor);
    else
        bw_list_retain(value->list);
}

#endif
