#include "passes/propagation.h"

#include "ir/functions.h"

typedef struct search {
    bw_inherits inherits;
    bool *marks;
    bool has_changed;
} search;

static void pass_on(search *self, const bw_node *node, bw_ssa *from, const bw_ssa *to) {
    if (!self->marks[bw_ssa_resolve(from)->id] || self->marks[to->id] || !self->inherits(node, to)) return;
    self->marks[to->id] = true;
    self->has_changed = true;
}

static void follow_entry(search *self, const bw_node *node) {
    const bw_region *body = bw_function_entered_by(node)->regions[0];
    for (int i = 0; i < node->input_count; i++)
        pass_on(self, node, node->inputs[i], body->parameters.items[i]);
    for (int i = 0; i < node->result_count; i++)
        pass_on(self, node, body->yields.items[i], node->results[i]);
}

static void follow_node(search *self, const bw_node *node) {
    if (bw_enters_function(node)) {
        follow_entry(self, node);
        return;
    }
    for (int i = 0; i < node->result_count; i++) {
        bw_ssa *result = node->results[i];
        if (node->op == &bw_op_cond) {
            pass_on(self, node, node->regions[0]->yields.items[i], result);
            pass_on(self, node, node->regions[1]->yields.items[i], result);
        } else if (node->op == &bw_op_while) {
            pass_on(self, node, node->inputs[1 + i], result);
            pass_on(self, node, node->regions[0]->yields.items[1 + i], result);
            pass_on(self, node, result, node->regions[0]->parameters.items[i]);
        } else {
            for (int input = 0; input < node->input_count; input++)
                pass_on(self, node, node->inputs[input], result);
        }
    }
}

/* A node is followed on both sides of its regions, so that only a loop's way back needs another round. */
static void follow_region(search *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        if (node->members != NULL) {
            follow_region(self, node->members);
            continue;
        }
        follow_node(self, node);
        for (int i = 0; i < node->region_count; i++) {
            follow_region(self, node->regions[i]);
            follow_node(self, node);
        }
    }
}

void bw_propagate_marks(const bw_graph *graph, bw_inherits inherits, bool marks[]) {
    search self = {.inherits = inherits, .has_changed = true};
    self.marks = marks;
    while (self.has_changed) {
        self.has_changed = false;
        follow_region(&self, &graph->body);
    }
}
