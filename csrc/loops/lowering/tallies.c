#include "loops/lowering/tallies.h"

#include "ir/structure.h"
#include "ops/registry.h"

enum { LARGEST_STEP = 16 };

typedef struct search {
    const bw_uses *uses;
    const bw_ssa *carried;
    bw_tally *tally;
    int other_uses; /* of the states, less those by which one leads to another */
    bool has_large_steps;
} search;

static bool is_small(const bw_ssa *amount) {
    const bw_tensor *constant = bw_ssa_constant(amount);
    if (constant != NULL)
        return constant->scalar.i64 >= -LARGEST_STEP && constant->scalar.i64 <= LARGEST_STEP;
    return bw_is_made_by(amount, &bw_op_cast) && amount->node->inputs[0]->type->dtype == BW_BOOL;
}

static bool add_state(search *self, const bw_ssa *value);

static bool add_source(search *self, const bw_ssa *value) {
    self->other_uses--;
    return add_state(self, value);
}

/* Whether the value is the carried one plus something, on every path. */
static bool add_state(search *self, const bw_ssa *value) {
    bw_tally *tally = self->tally;
    for (int i = 0; i < tally->count; i++) {
        if (tally->states[i] == value) return true;
    }
    const bw_entry *entry = bw_entry_of(self->uses, value);
    if (entry->point.scope == NULL || tally->count == BW_MOST_TALLY_STATES) return false;
    tally->states[tally->count++] = value;
    self->other_uses += bw_use_count(entry);
    if (value->node == NULL && value->region == self->carried->region) return value == self->carried;

    const bw_node *node = value->node != NULL ? value->node : value->region->owner;
    const int position = value->position;
    if (value->node == NULL)
        return add_source(self, node->inputs[position + 1]) &&
               add_source(self, node->regions[0]->yields.items[position + 1]);
    if (node->op == &bw_op_while) return add_state(self, node->regions[0]->parameters.items[position]);
    if (node->op == &bw_op_cond)
        return add_source(self, node->regions[0]->yields.items[position]) &&
               add_source(self, node->regions[1]->yields.items[position]);
    const bool is_checked = node->op == &bw_op_py_add || node->op == &bw_op_py_subtract;
    tally->is_checked |= is_checked;
    if (!is_checked && node->op != &bw_op_add && node->op != &bw_op_subtract) return false;
    self->has_large_steps |= !is_small(node->inputs[1]);
    return add_source(self, node->inputs[0]);
}

bool bw_find_tally(const bw_uses *uses, const bw_node *loop, int position, bw_tally *tally) {
    const bw_region *body = loop->regions[0];
    search self = {uses, body->parameters.items[position], .tally = tally};
    tally->count = 0;
    tally->is_checked = false;
    return bw_type_is_scalar_of(self.carried->type, BW_INT64) &&
           add_source(&self, body->yields.items[position + 1]) && self.other_uses == 0 &&
           !(tally->is_checked && self.has_large_steps);
}
