/* The two stacks on which calls save their registers, in the heap: one of scalars and places to return to,
 * and one of tensors and lists. Both tiers lay them out alike, so native code can take over at any depth.
 *
 * Pushing checks nothing. Instead, each entry of a function leaves room for the most that any call saves. */
#ifndef BW_VM_STACKS_H
#define BW_VM_STACKS_H

#include "core/value.h"

/* Zeroed, it is empty. */
typedef struct bw_stack {
    char *base, *top;
    char *limit; /* while the top is below this, there is room for a call */
} bw_stack;

typedef struct bw_stacks {
    bw_stack scalars, values;
} bw_stacks;

/* Makes room for more than `bytes`. */
bw_status bw_stack_reserve(bw_stack *stack, size_t bytes, bw_error *err);

/* Releases all that a failed run left on them. */
void bw_stacks_free(bw_stacks *stacks);

static inline void bw_push_word(char **top, uint64_t word) {
    *(uint64_t *)*top = word;
    *top += sizeof word;
}

static inline uint64_t bw_pop_word(char **top) {
    *top -= sizeof(uint64_t);
    return *(uint64_t *)*top;
}

/* It follows a size and a stride for each axis. */
typedef struct bw_saved_value {
    bw_list *list;
    bw_buffer *buffer;
    char *data;
    bw_dtype dtype;
    int rank;
} bw_saved_value;

/* In these three, `rank` is negative for a list. Native code passes it as a constant. */
static inline size_t bw_saved_value_bytes(int rank) {
    return sizeof(bw_saved_value) + (rank < 0 ? 0 : (size_t)rank * 2 * sizeof(int64_t));
}

static inline void bw_push_value(bw_stack *stack, bw_value *value, int rank) {
    bw_tensor *tensor = &value->tensor;
    int64_t *axes = (int64_t *)stack->top;
    for (int axis = 0; axis < rank; axis++) {
        *axes++ = tensor->shape[axis];
        *axes++ = tensor->strides[axis];
    }
    *(bw_saved_value *)axes = rank < 0
                                  ? (bw_saved_value){.list = value->list, .rank = rank}
                                  : (bw_saved_value){NULL, tensor->buffer, tensor->data, tensor->dtype, rank};
    stack->top += bw_saved_value_bytes(rank);
    bw_value_init(value);
}

static inline void bw_pop_value(bw_stack *stack, bw_value *value, int rank) {
    const bw_saved_value *saved = (const bw_saved_value *)stack->top - 1;
    stack->top -= bw_saved_value_bytes(rank);
    bw_tensor *tensor = &value->tensor;
    value->list = saved->list;
    tensor->buffer = saved->buffer;
    if (rank < 0) return;
    tensor->data = saved->data;
    tensor->dtype = saved->dtype;
    tensor->rank = rank;
    const int64_t *axes = (const int64_t *)stack->top;
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = *axes++;
        tensor->strides[axis] = *axes++;
    }
}

#endif
