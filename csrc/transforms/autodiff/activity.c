/* Finds the values that lie between a source and an output: forwards for the first, then backwards for the
 * second, each until nothing changes. The sweep does not follow data through stores, so a read of memory that
 * has been mixed with varied data is varied, and asks for a mirror if it turns out to be active. */
#include "ir/functions.h"
#include "transforms/autodiff/mirrors.h"

typedef struct walker {
    bw_sweep *sweep;
    bool changed;
    int time;       /* counts the nodes of one walk */
    int loop_start; /* the time of the outermost loop around this point, or zero */
} walker;

static bool is_varied(const walker *self, const bw_ssa *value) {
    return bw_facts_of(self->sweep, value)->is_varied;
}

static void vary_if(walker *self, const bw_ssa *value, bool varies) {
    if (!varies || !bw_dtype_is_inexact(value->type->dtype) || is_varied(self, value)) return;
    bw_facts_of(self->sweep, value)->is_varied = true;
    bw_memory *memory = bw_memory_of(self->sweep, value);
    if (memory != NULL) memory->holds_varied = true;
    self->changed = true;
}

static bool is_mixed(const walker *self, const bw_ssa *value) {
    const bw_memory *memory = bw_memory_of(self->sweep, value);
    return memory != NULL && memory->mixed_after != 0 && memory->mixed_after < self->time &&
           bw_facts_of(self->sweep, value)->is_followed;
}

static void note_store(walker *self, const bw_node *store) {
    bw_memory *memory = bw_memory_of(self->sweep, store->inputs[0]);
    const bw_ssa *value = store->inputs[1];
    if (memory == NULL || !(memory->holds_varied || is_varied(self, value) || is_mixed(self, value))) return;
    const int time = self->loop_start != 0 ? self->loop_start : self->time;
    if (memory->mixed_after != 0 && memory->mixed_after <= time) return;
    memory->mixed_after = time;
    memory->store = store;
    self->changed = true;
}

static void vary_op(walker *self, const bw_node *node) {
    if (bw_is_store(node)) note_store(self, node);
    if (node->op->vjp == bw_vjp_constant) return;
    bool varies = false, reads_mixed = false;
    for (int i = 0; i < node->input_count; i++) {
        varies = varies || is_varied(self, node->inputs[i]);
        reads_mixed = reads_mixed || (is_mixed(self, node->inputs[i]) && bw_reads_input(node, i));
    }
    for (int i = 0; i < node->result_count; i++) {
        bw_facts *facts = bw_facts_of(self->sweep, node->results[i]);
        facts->reads_mixed_memory = reads_mixed && (!bw_makes_pointer(node) || !bw_passes_memory_on(node));
        vary_if(self, node->results[i], varies || facts->is_source || facts->reads_mixed_memory);
    }
}

static void vary_nodes(walker *self, const bw_node *first, const bw_node *last);

static void vary_loop(walker *self, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    const int outer_start = self->loop_start;
    if (outer_start == 0) self->loop_start = self->time;
    for (int i = 0; i < loop->result_count; i++)
        vary_if(self, body->parameters.items[i], is_varied(self, loop->inputs[i + 1]));
    vary_nodes(self, body->first, body->last);
    for (int i = 0; i < loop->result_count; i++) {
        vary_if(self, body->parameters.items[i], is_varied(self, body->yields.items[i + 1]));
        vary_if(self, loop->results[i], is_varied(self, body->parameters.items[i]));
    }
    self->loop_start = outer_start;
}

static void vary_cond(walker *self, const bw_node *cond) {
    for (int side = 0; side < 2; side++) {
        vary_nodes(self, cond->regions[side]->first, cond->regions[side]->last);
        for (int i = 0; i < cond->result_count; i++)
            vary_if(self, cond->results[i], is_varied(self, cond->regions[side]->yields.items[i]));
    }
}

static void vary_entry(walker *self, const bw_node *node) {
    const bw_node *function = bw_function_entered_by(node);
    const bw_region *body = function->regions[0];
    const int outer_start = self->loop_start;
    if (outer_start == 0) self->loop_start = self->time;
    for (int i = 0; i < node->input_count; i++)
        vary_if(self, body->parameters.items[i], is_varied(self, node->inputs[i]));
    if (node == function) vary_nodes(self, body->first, body->last);
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, node->results[i], is_varied(self, body->yields.items[i]));
    self->loop_start = outer_start;
}

static void vary_nodes(walker *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        self->time++;
        if (node->op == &bw_op_while)
            vary_loop(self, node);
        else if (node->op == &bw_op_cond)
            vary_cond(self, node);
        else if (bw_enters_function(node))
            vary_entry(self, node);
        else
            vary_op(self, node);
    }
}

static bool is_active(const walker *self, const bw_ssa *value) {
    return bw_facts_of(self->sweep, value)->is_active;
}

static void activate_if(walker *self, const bw_ssa *value, bool is_needed) {
    if (!is_needed || !is_varied(self, value) || is_active(self, value)) return;
    bw_facts_of(self->sweep, value)->is_active = true;
    self->changed = true;
}

static void ask_for_mirrors(bw_sweep *sweep, const bw_node *reader) {
    for (int i = 0; i < reader->input_count; i++) {
        bw_memory *memory = bw_memory_of(sweep, reader->inputs[i]);
        if (memory != NULL && memory->mixed_after != 0 &&
            bw_facts_of(sweep, reader->inputs[i])->is_followed && bw_reads_input(reader, i))
            bw_ask_for_mirror(sweep, memory);
    }
}

static void activate_op(walker *self, const bw_node *node) {
    bw_sweep *sweep = self->sweep;
    bool is_needed = false;
    for (int i = 0; i < node->result_count; i++) {
        const bw_facts *facts = bw_facts_of(sweep, node->results[i]);
        is_needed = is_needed || (facts->is_active && !facts->is_source);
        if (facts->is_active && facts->reads_mixed_memory) ask_for_mirrors(sweep, node);
    }
    if (!is_needed || !bw_is_going(sweep)) return;
    if (node->rule != NULL) {
        bw_require_closed(sweep, node);
    } else if (node->op->vjp == NULL) {
        sweep->vjp.builder->site = node->site;
        bw_vjp_refuse(&sweep->vjp, node->op->name);
    }
    for (int i = node->rule != NULL ? node->result_count : 0; i < node->input_count; i++)
        activate_if(self, node->inputs[i], true);
}

static void activate_nodes(walker *self, const bw_node *first, const bw_node *last);

static void activate_loop(walker *self, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        activate_if(self, body->parameters.items[i], is_active(self, loop->results[i]));
        activate_if(self, body->yields.items[i + 1], is_active(self, body->parameters.items[i]));
    }
    activate_nodes(self, body->first, body->last);
    for (int i = 0; i < loop->result_count; i++)
        activate_if(self, loop->inputs[i + 1], is_active(self, body->parameters.items[i]));
}

static void activate_cond(walker *self, const bw_node *cond) {
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < cond->result_count; i++)
            activate_if(self, cond->regions[side]->yields.items[i], is_active(self, cond->results[i]));
        activate_nodes(self, cond->regions[side]->first, cond->regions[side]->last);
    }
}

/* A result that any call needs is active in the function. */
static void activate_entry(walker *self, const bw_node *node) {
    const bw_node *function = bw_function_entered_by(node);
    const bw_region *body = function->regions[0];
    for (int i = 0; i < node->result_count; i++) {
        activate_if(self, function->results[i], is_active(self, node->results[i]));
        activate_if(self, body->yields.items[i], is_active(self, node->results[i]));
    }
    if (node == function) activate_nodes(self, body->first, body->last);
    for (int i = 0; i < node->input_count; i++)
        activate_if(self, node->inputs[i], is_active(self, body->parameters.items[i]));
}

static void activate_nodes(walker *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = last; node != NULL; node = node == first ? NULL : node->previous) {
        if (node->op == &bw_op_while)
            activate_loop(self, node);
        else if (node->op == &bw_op_cond)
            activate_cond(self, node);
        else if (bw_enters_function(node))
            activate_entry(self, node);
        else
            activate_op(self, node);
    }
}

void bw_find_activity(bw_sweep *sweep) {
    walker self = {.sweep = sweep};
    if (!bw_is_going(sweep)) return;
    do {
        self = (walker){.sweep = sweep};
        vary_nodes(&self, sweep->first, sweep->last);
    } while (self.changed && bw_is_going(sweep));
    for (int i = 0; i < sweep->request->output_count; i++)
        activate_if(&self, sweep->request->outputs[i], true);
    while (self.changed && bw_is_going(sweep)) {
        self.changed = false;
        activate_nodes(&self, sweep->first, sweep->last);
    }
}
