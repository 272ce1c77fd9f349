#include "ops/registry.h"

#include <string.h>

extern const bw_op_family bw_size_ops;

static const bw_op_family *const families[] = {
    &bw_size_ops,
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
