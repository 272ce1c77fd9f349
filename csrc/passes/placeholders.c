#include "passes/placeholders.h"

#include "ir/functions.h"

typedef struct search {
    bool *is_unsized;
    bool has_changed;
} search;

static void mark(search *self, const bw_ssa *value) {
    if (self->is_unsized[value->id] || bw_type_count(value->type) >= 0) return;
    self->is_unsized[value->id] = true;
    self->has_changed = true;
}

static void pass_on(search *self, const bw_ssa *from, const bw_ssa *to) {
    if (self->is_unsized[from->id]) mark(self, to);
}

static void follow_entry(search *self, const bw_node *node) {
    const bw_region *body = bw_function_entered_by(node)->regions[0];
    for (int i = 0; i < node->input_count; i++)
        pass_on(self, node->inputs[i], body->parameters.items[i]);
    for (int i = 0; i < node->result_count; i++)
        pass_on(self, body->yields.items[i], node->results[i]);
}

static void follow_node(search *self, const bw_node *node) {
    if (bw_enters_function(node)) {
        follow_entry(self, node);
        return;
    }
    for (int i = 0; i < node->result_count; i++) {
        const bw_ssa *result = node->results[i];
        if (node->op == &bw_op_cond) {
            pass_on(self, node->regions[0]->yields.items[i], result);
            pass_on(self, node->regions[1]->yields.items[i], result);
        } else if (node->op == &bw_op_while) {
            pass_on(self, node->inputs[1 + i], result);
            pass_on(self, node->regions[0]->yields.items[1 + i], result);
            pass_on(self, result, node->regions[0]->parameters.items[i]);
        } else {
            for (int input = 0; input < node->input_count; input++)
                pass_on(self, node->inputs[input], result);
        }
    }
}

/* A node is followed on both sides of its regions, so that only a loop's way back needs another round. */
static void follow_region(search *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        follow_node(self, node);
        for (int i = 0; i < node->region_count; i++) {
            follow_region(self, node->regions[i]);
            follow_node(self, node);
        }
    }
}

void bw_find_unsized_values(const bw_graph *graph, bool is_unsized[]) {
    search self = {.is_unsized = is_unsized};
    for (int i = 0; i < graph->constants.count; i++) {
        const bw_ssa *value = graph->constants.items[i];
        if (value->node->op == &bw_op_placeholder) mark(&self, value);
    }
    while (self.has_changed) {
        self.has_changed = false;
        follow_region(&self, &graph->body);
    }
}
