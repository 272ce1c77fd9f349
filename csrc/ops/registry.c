#include "ops/registry.h"

#include <string.h>

/* Each file of ops defines a bw_<name>_ops. */
// clang-format off
#define FAMILIES(X)  \
    X(linalg)        \
    X(matmul)        \
    X(surrogate)     \
    X(python_number) \
    X(size)          \
    X(elementwise)   \
    X(reduction)     \
    X(normalize)     \
    X(concatenate)   \
    X(creation)      \
    X(gather)        \
    X(index)         \
    X(list)          \
    X(ordering)      \
    X(position)      \
    X(reshape)       \
    X(shared_memory) \
    X(update)        \
    X(view)          \
    X(random)        \
    X(adjoint)       \
    X(list_adjoint)
// clang-format on

#define DECLARE(name) extern const bw_op_family bw_##name##_ops;
FAMILIES(DECLARE)

#define ADDRESS(name) &bw_##name##_ops,
static const bw_op_family *const families[] = {FAMILIES(ADDRESS)};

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
