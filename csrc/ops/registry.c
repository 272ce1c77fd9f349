#include "ops/registry.h"

#include <string.h>

#include "ir/structure.h"

#define ADDRESS(op) &bw_op_##op,
#define SCALAR_ADDRESS(op, ...) ADDRESS(op)
const bw_op *const bw_all_ops[] = {&bw_op_dim, &bw_op_calls_left,
                                   BW_SCALAR_OPS(SCALAR_ADDRESS) BW_OPS(ADDRESS) NULL};

const bw_op *bw_op_find(const char *name) {
    const bw_op *const *op = bw_all_ops;
    while (*op != NULL && strcmp((*op)->name, name) != 0)
        op++;
    return *op;
}
