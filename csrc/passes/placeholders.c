#include "passes/placeholders.h"

#include "ir/structure.h"
#include "passes/propagation.h"

static bool has_run_time_size(const bw_node *unused, const bw_ssa *value) {
    (void)unused;
    return bw_type_count(value->type) < 0;
}

void bw_find_unsized_values(const bw_graph *graph, bool is_unsized[]) {
    bool has_any = false;
    for (int i = 0; i < graph->constants.count; i++) {
        const bw_ssa *value = graph->constants.items[i];
        is_unsized[value->id] =
            value->node->op == &bw_op_placeholder && has_run_time_size(value->node, value);
        has_any |= is_unsized[value->id];
    }
    if (has_any) bw_propagate_marks(graph, has_run_time_size, is_unsized);
}
