#include "ops/registry.h"

#include <string.h>

extern const bw_op_family bw_linalg_ops;
extern const bw_op_family bw_matmul_ops;
extern const bw_op_family bw_python_number_ops;
extern const bw_op_family bw_size_ops;
extern const bw_op_family bw_elementwise_ops;
extern const bw_op_family bw_reduction_ops;
extern const bw_op_family bw_normalize_ops;
extern const bw_op_family bw_concatenate_ops;
extern const bw_op_family bw_creation_ops;
extern const bw_op_family bw_gather_ops;
extern const bw_op_family bw_index_ops;
extern const bw_op_family bw_list_ops;
extern const bw_op_family bw_ordering_ops;
extern const bw_op_family bw_position_ops;
extern const bw_op_family bw_random_ops;
extern const bw_op_family bw_reshape_ops;
extern const bw_op_family bw_shared_memory_ops;
extern const bw_op_family bw_update_ops;
extern const bw_op_family bw_view_ops;
extern const bw_op_family bw_adjoint_ops;
extern const bw_op_family bw_list_adjoint_ops;

static const bw_op_family *const families[] = {
    &bw_linalg_ops,        &bw_matmul_ops,    &bw_python_number_ops, &bw_size_ops,     &bw_elementwise_ops,
    &bw_reduction_ops,     &bw_normalize_ops, &bw_concatenate_ops,   &bw_creation_ops, &bw_gather_ops,
    &bw_index_ops,         &bw_list_ops,      &bw_ordering_ops,      &bw_position_ops, &bw_reshape_ops,
    &bw_shared_memory_ops, &bw_update_ops,    &bw_view_ops,          &bw_random_ops,   &bw_adjoint_ops,
    &bw_list_adjoint_ops,
};

const bw_op *bw_op_at(int position) {
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++) {
        if (position < families[i]->count) return &families[i]->ops[position];
        position -= families[i]->count;
    }
    return NULL;
}

const bw_op *bw_op_find(const char *name) {
    for (int position = 0;; position++) {
        const bw_op *op = bw_op_at(position);
        if (op == NULL || strcmp(op->name, name) == 0) return op;
    }
}
