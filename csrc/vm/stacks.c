#include "vm/stacks.h"

#include "core/alloc.h"

enum { FIRST_BYTES = 1024 };

bw_status bw_stack_reserve(bw_stack *stack, size_t bytes, bw_error *err) {
    if (stack->base != NULL && stack->top < stack->limit) return BW_OK;
    const size_t used = stack->base == NULL ? 0 : (size_t)(stack->top - stack->base);
    const size_t limit = 2 * used + FIRST_BYTES;
    char *base = bw_realloc(stack->base, limit + bytes, 1);
    if (base == NULL) return bw_out_of_memory(err);
    *stack = (bw_stack){base, base + used, base + limit};
    return BW_OK;
}

void bw_stacks_free(bw_stacks *stacks) {
    bw_stack *values = &stacks->values;
    while (values->top != values->base) {
        bw_value value;
        bw_pop_value(values, &value, ((const bw_saved_value *)values->top - 1)->rank);
        bw_value_release(&value);
    }
    bw_free(values->base);
    bw_free(stacks->scalars.base);
}
