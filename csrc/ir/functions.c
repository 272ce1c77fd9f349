#include "ir/functions.h"

bw_node *bw_function_entered_by(const bw_node *node) {
    if (node->op == &bw_op_function) return node->regions[0]->owner;
    int64_t skipped = 0;
    for (bw_node *outer = node->region->owner; outer != NULL; outer = outer->region->owner) {
        if (outer->op == &bw_op_function && skipped++ == node->attrs[0]) return outer;
    }
    return NULL;
}

static bool visit_calls(const bw_region *region, int level, bool (*visit)(void *, bw_node *), void *context) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        if (bw_is_call(node) && node->attrs[0] == level && !visit(context, node)) return false;
        for (int i = 0; i < node->region_count; i++) {
            if (!visit_calls(node->regions[i], level + (node->op == &bw_op_function), visit, context))
                return false;
        }
    }
    return true;
}

bool bw_visit_calls(const bw_region *body, bool (*visit)(void *context, bw_node *call), void *context) {
    return visit_calls(body, 0, visit, context);
}

static bool is_no_call(void *unused, const bw_node *node) {
    (void)unused;
    return !bw_is_call(node);
}

bool bw_region_has_calls(const bw_region *region) {
    return !bw_region_visit(region, is_no_call, NULL);
}
