#include "passes/lengths.h"

#include "ops/registry.h"

const bw_ssa *bw_limit_of_length(const bw_node *node) {
    const bw_node *next = node->next;
    if (next == NULL || (node->op != &bw_op_hypot && node->op != &bw_op_py_absolute)) return NULL;
    const bw_ssa *length = node->results[0];
    const bool orders = next->op == &bw_op_less || next->op == &bw_op_less_equal ||
                        next->op == &bw_op_greater || next->op == &bw_op_greater_equal;
    if (!orders || !bw_type_is_scalar_of(length->type, BW_FLOAT64) || next->results[0]->type->rank > 0)
        return NULL;
    if (next->inputs[0] == length) return next->inputs[1];
    return next->inputs[1] == length ? next->inputs[0] : NULL;
}
