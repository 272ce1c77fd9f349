#include "ir/verify.h"

#include "core/alloc.h"
#include "ir/functions.h"

typedef struct verifier {
    bool *in_scope; /* by value */
    bw_error *err;
} verifier;

static bw_status reject(const verifier *self, const bw_node *node, const char *problem) {
    return bw_fail(self->err, BW_INTERNAL_ERROR, "invalid graph: %s %s",
                   node == NULL ? "the result" : node->op->name, problem);
}

static void set_in_scope(const verifier *self, bw_ssa *const values[], int count, bool in_scope) {
    for (int i = 0; i < count; i++)
        self->in_scope[values[i]->id] = in_scope;
}

static bw_status verify_uses(const verifier *self, const bw_node *user, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        if (!self->in_scope[values[i]->id])
            return reject(self, user, "uses a value that is not defined there");
    }
    return BW_OK;
}

static bool match_results(const bw_node *node, bw_ssa *const values[], int count) {
    if (count != node->result_count) return false;
    for (int i = 0; i < count; i++) {
        if (!bw_types_alike(values[i]->type, node->results[i]->type)) return false;
    }
    return true;
}

static bool starts_with_test(bw_ssa *const values[], int count) {
    return count > 0 && bw_type_is_scalar_of(values[0]->type, BW_BOOL);
}

static bool is_sound_cond(const bw_node *node) {
    if (node->region_count != 2 || node->input_count != 1 || !starts_with_test(node->inputs, 1)) return false;
    for (int i = 0; i < 2; i++) {
        const bw_region *side = node->regions[i];
        if (side->parameters.count > 0 || !match_results(node, side->yields.items, side->yields.count))
            return false;
    }
    return true;
}

static bool is_sound_loop(const bw_node *node) {
    if (node->region_count != 1) return false;
    const bw_region *body = node->regions[0];
    return starts_with_test(node->inputs, node->input_count) &&
           starts_with_test(body->yields.items, body->yields.count) &&
           match_results(node, node->inputs + 1, node->input_count - 1) &&
           match_results(node, body->parameters.items, body->parameters.count) &&
           match_results(node, body->yields.items + 1, body->yields.count - 1);
}

static bool is_sound_entry(const bw_node *node) {
    if (node->region_count != (node->op == &bw_op_function)) return false;
    const bw_node *function = bw_function_entered_by(node);
    if (function == NULL) return false;
    const bw_region *body = function->regions[0];
    if (node->input_count != body->parameters.count) return false;
    for (int i = 0; i < node->input_count; i++) {
        if (!bw_types_alike(node->inputs[i]->type, body->parameters.items[i]->type)) return false;
    }
    return match_results(node, body->yields.items, body->yields.count);
}

static bool is_sound(const bw_node *node) {
    if (bw_enters_function(node)) return is_sound_entry(node);
    if (node->op == &bw_op_cond) return is_sound_cond(node);
    if (node->op == &bw_op_while) return is_sound_loop(node);
    if (node->op == &bw_op_check) return starts_with_test(node->inputs, node->input_count);
    return node->op->run != NULL && node->region_count == 0;
}

static bool is_in_place(const bw_node *node, const bw_region *region) {
    if (node->region != region || node->removed) return false;
    for (int i = 0; i < node->result_count; i++) {
        if (node->results[i]->region != region || node->results[i]->position != i) return false;
    }
    for (int i = 0; i < node->region_count; i++) {
        if (node->regions[i]->parent != region || node->regions[i]->owner != node) return false;
    }
    return true;
}

static bw_status verify_region(const verifier *self, const bw_region *region) {
    set_in_scope(self, region->parameters.items, region->parameters.count, true);
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        if (!is_in_place(node, region)) return reject(self, node, "is wrongly linked");
        if (!is_sound(node)) return reject(self, node, "has the wrong inputs, regions or results");
        BW_TRY(verify_uses(self, node, node->inputs, node->input_count));
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(verify_region(self, node->regions[i]));
        set_in_scope(self, node->results, node->result_count, true);
    }
    BW_TRY(verify_uses(self, region->owner, region->yields.items, region->yields.count));
    for (const bw_node *node = region->first; node != NULL; node = node->next)
        set_in_scope(self, node->results, node->result_count, false);
    set_in_scope(self, region->parameters.items, region->parameters.count, false);
    return BW_OK;
}

bw_status bw_graph_verify(const bw_graph *graph, bw_error *err) {
    verifier self = {bw_calloc((size_t)graph->ssa_count, sizeof(bool)), err};
    if (self.in_scope == NULL) return bw_out_of_memory(err);
    set_in_scope(&self, graph->constants.items, graph->constants.count, true);
    bw_status status = verify_region(&self, &graph->body);
    bw_free(self.in_scope);
    return status;
}
