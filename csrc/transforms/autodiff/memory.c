/* Sorts the range's arrays into sets that may be one piece of shared memory, and finds which sets are
 * written. Arrays from outside the range start in sets of their own, and a run checks that the written ones
 * are apart. */
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/autodiff/flows.h"

typedef struct finder {
    bw_sweep *sweep;
    bw_ssa_array roots;   /* the arrays from outside */
    bw_ssa_array targets; /* of the stores */
    bool has_changed;
} finder;

static bool has_memory(const bw_ssa *value) {
    return value->type->rank > 0 && value->contents == NULL;
}

bool bw_is_store(const bw_node *node) {
    return bw_op_changes_memory(node->op) && node->op != &bw_op_callback && !bw_is_call(node);
}

bool bw_is_recall(const bw_node *node) {
    return node->op == &bw_op_surrogate && node->attr_count > 0;
}

bool bw_inspects_layout(const bw_node *node) {
    const bw_op *op = node->op;
    return op == &bw_op_stride || op == &bw_op_is_writeable || op == &bw_op_may_overlap ||
           op == &bw_op_is_c_ordered || op == &bw_op_any_same_array || op == &bw_op_address;
}

bool bw_reads_input(const bw_node *node, int input) {
    if (bw_only_measures(node) || bw_inspects_layout(node) || node->op == &bw_op_require_apart ||
        node->op == &bw_op_stop_gradient)
        return false;
    return node->region_count == 0 && !bw_is_call(node) && (input > 0 || !bw_op_is_store(node->op));
}

bool bw_is_outside(bw_sweep *sweep, const bw_ssa *value) {
    const bw_facts *facts = bw_facts_of(sweep, value);
    return !facts->is_in_range || facts->is_before_start;
}

void bw_ask_for_mirror(bw_sweep *sweep, bw_memory *memory) {
    if (memory->wants_mirror) return;
    memory->wants_mirror = true;
    memory->next_wanting = sweep->wanting_mirror;
    sweep->wanting_mirror = memory;
}

/* Whether a result may be the memory of an input, which is then not read here. */
bool bw_passes_memory_on(const bw_node *node) {
    if (node->result_count == 0 || bw_type_is_scalar(node->results[0]->type)) return node->rule != NULL;
    const unsigned traits = node->op->traits;
    if (node->op == &bw_op_surrogate || node->op == &bw_op_length) return bw_is_recall(node);
    if (node->op == &bw_op_list_of) return true;
    if ((traits & BW_TRAIT_LISTS) != 0) return node->results[0]->type->is_list || node->op == &bw_op_list_get;
    if (node->op->vjp == bw_vjp_alias && (traits & BW_TRAIT_SNAPSHOT) == 0) return node->op != &bw_op_copy;
    return (traits & (BW_TRAIT_VIEW | BW_TRAIT_MARKER)) != 0 || bw_is_store(node);
}

static bw_memory *representative(bw_memory *memory) {
    while (memory != NULL && memory->parent != NULL) {
        if (memory->parent->parent != NULL) memory->parent = memory->parent->parent;
        memory = memory->parent;
    }
    return memory;
}

bw_memory *bw_memory_of(bw_sweep *sweep, const bw_ssa *value) {
    bw_memory *memory = representative(bw_facts_of(sweep, value)->memory);
    return memory != NULL && memory->is_shared ? memory : NULL;
}

bool bw_is_volatile(bw_sweep *sweep, const bw_ssa *value) {
    const bw_memory *memory = bw_memory_of(sweep, value);
    return memory != NULL && (memory->store != NULL || sweep->request->any_memory_changes);
}

bool bw_is_inspected(bw_sweep *sweep, const bw_ssa *value) {
    const bw_memory *memory = bw_memory_of(sweep, value);
    return memory != NULL && memory->is_inspected;
}

static bw_memory *own_set(finder *self, const bw_ssa *value) {
    bw_facts *facts = bw_facts_of(self->sweep, value);
    if (facts->memory == NULL) facts->memory = bw_sweep_alloc(self->sweep, 1, sizeof *facts->memory);
    return representative(facts->memory);
}

/* The array from outside the range that this one is a view of, or NULL if it cannot be shared. */
static bw_ssa *root_of(bw_ssa *value) {
    for (; has_memory(value); value = value->node->inputs[0]) {
        const bw_node *node = value->node;
        if (node == NULL || node->op == &bw_op_parameter || node->region_count > 0 || node->rule != NULL)
            return value;
        if (!bw_passes_memory_on(node)) return bw_is_call(node) ? value : NULL;
        if ((node->op->traits & (BW_TRAIT_LISTS | BW_TRAIT_COLLECTS)) != 0 || node->op == &bw_op_pin)
            return value;
    }
    return NULL;
}

bool bw_may_be_shared(bw_ssa *value) {
    return root_of(value) != NULL;
}

static bw_memory *set_of_use(finder *self, bw_ssa *value) {
    bw_facts *facts = bw_facts_of(self->sweep, value);
    bw_ssa *root = facts->is_in_range || facts->memory != NULL ? NULL : root_of(value);
    if (root != NULL) {
        if (bw_facts_of(self->sweep, root)->memory == NULL) bw_sweep_push(self->sweep, &self->roots, root);
        facts->memory = own_set(self, root);
        facts->is_followed = bw_facts_of(self->sweep, root)->is_followed = true;
        if (facts->memory != NULL) facts->memory->is_shared = true;
    }
    return representative(facts->memory);
}

static void may_be(finder *self, const bw_ssa *value, bw_ssa *source) {
    bw_memory *from = set_of_use(self, source);
    if (from == NULL || !has_memory(value)) return;
    bw_facts *facts = bw_facts_of(self->sweep, value);
    const bool is_followed =
        bw_facts_of(self->sweep, source)->is_followed && !bw_is_made_by(value, &bw_op_stop_gradient);
    self->has_changed =
        self->has_changed ||
        (value->node == NULL && (facts->memory == NULL || (is_followed && !facts->is_followed)));
    facts->is_followed = facts->is_followed || is_followed;
    bw_memory *to = own_set(self, value);
    if (to == NULL || to == from) return;
    from->is_shared = from->is_shared || to->is_shared;
    to->parent = from;
}

static void visit_nodes(finder *self, const bw_node *first, const bw_node *last);

static void visit_loop(finder *self, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        bw_ssa *carried = body->parameters.items[i];
        bw_facts_of(self->sweep, carried)->is_in_range = true;
        may_be(self, carried, loop->inputs[i + 1]);
    }
    visit_nodes(self, body->first, body->last);
    for (int i = 0; i < loop->result_count; i++) {
        may_be(self, body->parameters.items[i], body->yields.items[i + 1]);
        may_be(self, loop->results[i], body->parameters.items[i]);
    }
}

static void visit_cond(finder *self, const bw_node *cond) {
    for (int side = 0; side < 2; side++) {
        visit_nodes(self, cond->regions[side]->first, cond->regions[side]->last);
        for (int i = 0; i < cond->result_count; i++)
            may_be(self, cond->results[i], cond->regions[side]->yields.items[i]);
    }
}

/* The results of all calls are the function's. */
static void visit_entry(finder *self, const bw_node *node) {
    const bw_node *function = bw_function_entered_by(node);
    if (function == NULL || function->region->depth < self->sweep->top->depth) {
        bw_sweep_refuse(self->sweep, node,
                        "gradients do not pass through a call of the function that takes them");
        return;
    }
    const bw_region *body = function->regions[0];
    for (int i = 0; i < node->input_count; i++) {
        bw_facts_of(self->sweep, body->parameters.items[i])->is_in_range = true;
        may_be(self, body->parameters.items[i], node->inputs[i]);
    }
    if (node == function) visit_nodes(self, body->first, body->last);
    for (int i = 0; i < node->result_count; i++) {
        const bw_facts *facts = bw_facts_of(self->sweep, node->results[i]), known = *facts;
        may_be(self, node->results[i], node == function ? body->yields.items[i] : function->results[i]);
        self->has_changed = self->has_changed || (known.memory == NULL) != (facts->memory == NULL) ||
                            known.is_followed != facts->is_followed;
    }
}

static void visit_op(finder *self, const bw_node *node) {
    for (int i = 0; i < node->input_count; i++)
        set_of_use(self, node->inputs[i]);
    if (!bw_passes_memory_on(node)) return;
    for (int i = 0; i < node->result_count; i++)
        may_be(self, node->results[i], node->inputs[i]);
    for (int i = 1; node->results[0]->type->is_list && i < node->input_count; i++)
        may_be(self, node->results[0], node->inputs[i]);
    if (bw_is_store(node)) bw_sweep_push(self->sweep, &self->targets, node->results[0]);
    if (node->op != &bw_op_pin) return;
    bw_memory *pinned = own_set(self, node->results[0]);
    if (pinned != NULL) pinned->is_shared = true;
    bw_facts_of(self->sweep, node->results[0])->is_followed = true;
}

static void visit_nodes(finder *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        for (int i = 0; i < node->result_count; i++)
            bw_facts_of(self->sweep, node->results[i])->is_in_range = true;
        if (node->op == &bw_op_while)
            visit_loop(self, node);
        else if (node->op == &bw_op_cond)
            visit_cond(self, node);
        else if (bw_enters_function(node))
            visit_entry(self, node);
        else
            visit_op(self, node);
    }
}

/* A mirror also relies on the roots of its own set being apart. */
static void require_apart(bw_sweep *sweep, const bw_ssa_array *roots, bw_ssa *written, bool is_mirrored) {
    const bw_memory *memory = bw_memory_of(sweep, written);
    if (memory == NULL || memory->store == NULL) return;
    bw_ssa_array inputs = {0};
    bw_sweep_push(sweep, &inputs, written);
    for (int i = 0; i < roots->count; i++)
        if (roots->items[i] != written && (is_mirrored || bw_memory_of(sweep, roots->items[i]) != memory))
            bw_sweep_push(sweep, &inputs, roots->items[i]);
    sweep->vjp.builder->site = memory->store->site;
    if (inputs.count > 1) bw_emit(&sweep->vjp, "require_apart", inputs.items, inputs.count, NULL, 0);
}

void bw_require_apart(bw_sweep *sweep, const bw_ssa_array *roots, bool is_mirrored) {
    for (int i = 0; i < roots->count; i++)
        require_apart(sweep, roots, roots->items[i], is_mirrored);
}

static bool note_inspection(void *sweep, const bw_node *node) {
    for (int i = 0; i < node->input_count && bw_inspects_layout(node); i++) {
        bw_memory *memory = bw_memory_of(sweep, node->inputs[i]);
        if (memory != NULL) memory->is_inspected = true;
    }
    return true;
}

bw_ssa_array bw_find_memory(bw_sweep *sweep) {
    finder self = {.sweep = sweep, .has_changed = true};
    while (self.has_changed && bw_is_going(sweep)) {
        self.has_changed = false;
        self.targets.count = 0;
        visit_nodes(&self, sweep->first, sweep->last);
    }
    for (const bw_node *node = sweep->first; node != NULL; node = node == sweep->start ? NULL : node->next)
        for (int i = 0; i < node->result_count; i++)
            bw_facts_of(sweep, node->results[i])->is_before_start = true;
    for (int i = 0; i < self.targets.count; i++) {
        bw_memory *memory = bw_memory_of(sweep, self.targets.items[i]);
        if (memory != NULL) memory->store = self.targets.items[i]->node;
    }
    for (int i = 0; i < self.roots.count && bw_is_going(sweep); i++)
        bw_memory_of(sweep, self.roots.items[i])->has_root = true;
    bw_visit_whole_range(sweep, note_inspection, sweep);
    return self.roots;
}
