#include "loops/lowering/uses.h"

#include "fuse/group.h"
#include "ir/structure.h"
#include "ops/indexing/index.h"
#include "ops/registry.h"

enum { MOST_NODES = 3000, DEEPEST_SCOPE = 24 };

typedef struct bw_scope {
    const struct bw_scope *parent;
    const bw_node *owner;
    int depth;
} bw_scope;

typedef struct bw_use {
    const bw_node *user;
    bw_point point;
    struct bw_use *next;
} bw_use;

typedef struct finder {
    bw_nest_builder *b;
    bw_uses *uses;
    bw_point point;
} finder;

bw_entry *bw_entry_of(const bw_uses *uses, const void *key) {
    size_t at = (size_t)(((uint64_t)(uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & uses->mask;
    while (uses->table[at].key != NULL && uses->table[at].key != key)
        at = (at + 1) & uses->mask;
    return &uses->table[at];
}

static bw_entry *enter_value(finder *self, const bw_node *node, const bw_ssa *value) {
    if (value->type->is_list) bw_give_up_for(self->b, (bw_cause){BW_REASON_list, node, value});
    if (value->type->rank > BW_NEST_RANK) bw_give_up_for(self->b, (bw_cause){BW_REASON_op, node, value});
    bw_entry *entry = bw_entry_of(self->uses, value);
    if (entry->key == NULL && value->type->rank > 0) {
        entry->next_array = self->uses->arrays;
        self->uses->arrays = entry;
    }
    entry->key = value;
    return entry;
}

static void note_uses(finder *self, const bw_node *user, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        bw_entry *entry = enter_value(self, user, values[i]);
        if (user->op == &bw_op_dim) continue; /* sizes are known without the elements */
        bw_use *use = bw_nest_alloc(self->b, 1, sizeof *use);
        *use = (bw_use){user, self->point, entry->uses};
        entry->uses = use;
    }
}

static void note_definitions(finder *self, const bw_node *node, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        enter_value(self, node, values[i])->point = self->point;
}

static bool note_nodes(finder *self, const bw_region *region);

static bool note_region(finder *self, const bw_node *owner, const bw_region *region) {
    const bw_scope *outer = self->point.scope;
    bw_scope *scope = bw_nest_alloc(self->b, 1, sizeof *scope);
    *scope = (bw_scope){outer, owner, outer == NULL ? 0 : outer->depth + 1};
    if (scope->depth == DEEPEST_SCOPE) bw_give_up_for(self->b, (bw_cause){.reason = BW_REASON_long_body});
    self->point = (bw_point){self->point.position + 1, self->point.barriers + 1, scope};
    note_definitions(self, owner, region->parameters.items, region->parameters.count);
    const bool has_stores = note_nodes(self, region);
    self->point.position++;
    note_uses(self, owner, region->yields.items, region->yields.count);
    self->point = (bw_point){self->point.position + 1, self->point.barriers + 1, outer};
    return has_stores;
}

/* These give whether they have met a store. */
static bool note_node(finder *self, const bw_node *node) {
    /* Other nodes with members add up their terms in orders of their own. */
    if (node->members != NULL && node->op != &bw_op_fused)
        bw_give_up_for(self->b, (bw_cause){BW_REASON_op, .node = node});
    if (node->members != NULL) return note_nodes(self, node->members);
    self->point.position++;
    bw_entry *entry = bw_entry_of(self->uses, node);
    *entry = (bw_entry){node, self->point, .has_stores = bw_op_is_store(node->op)};
    if (self->point.scope != NULL) note_uses(self, node, node->inputs, node->input_count);
    for (int i = 0; i < node->region_count; i++)
        entry->has_stores |= note_region(self, node, node->regions[i]);
    self->point.barriers += bw_op_is_slice_update(node->op);
    if (self->point.scope != NULL) note_definitions(self, node, node->results, node->result_count);
    return entry->has_stores;
}

static bool note_nodes(finder *self, const bw_region *region) {
    bool has_stores = false;
    for (const bw_node *node = region->first; node != NULL; node = node->next)
        has_stores |= note_node(self, node);
    return has_stores;
}

typedef struct tally {
    size_t nodes, keys;
} tally;

static bool count_keys(void *context, const bw_node *node) {
    tally *sum = context;
    sum->keys += 1 + (size_t)node->input_count + (size_t)node->result_count;
    for (int i = 0; i < node->region_count; i++)
        sum->keys += (size_t)node->regions[i]->parameters.count + (size_t)node->regions[i]->yields.count;
    return ++sum->nodes < MOST_NODES && sum->keys < 16 * MOST_NODES;
}

void bw_find_uses(bw_nest_builder *b, const bw_node *loop, bw_uses *uses) {
    tally sum = {0};
    if (!count_keys(&sum, loop) || !bw_region_visit(loop->regions[0], count_keys, &sum))
        bw_give_up_for(b, (bw_cause){.reason = BW_REASON_long_body});
    size_t capacity = 16;
    while (capacity <= sum.keys)
        capacity *= 2;
    *uses = (bw_uses){bw_nest_alloc(b, (int)capacity, sizeof *uses->table), .mask = capacity - 1};
    note_node(&(finder){b, uses, {0}}, loop);
}

static bool encloses(const bw_scope *outer, const bw_scope *scope) {
    while (scope != NULL && scope != outer)
        scope = scope->parent;
    return scope != NULL;
}

static bool are_opposite_sides(const bw_scope *a, const bw_scope *b) {
    for (; a != NULL; a = a->parent) {
        for (const bw_scope *other = b; other != NULL; other = other->parent) {
            if (other != a && other->owner == a->owner) return true;
        }
    }
    return false;
}

bool bw_is_used_after(const bw_entry *value, bw_point point) {
    const bw_scope *home = value->point.scope, *repeated = NULL;
    if (value->point.position >= point.position || (home != NULL && !encloses(home, point.scope)))
        return false;
    for (const bw_scope *scope = point.scope; scope != home; scope = scope->parent) {
        if (scope->owner->op == &bw_op_while) repeated = scope;
    }
    for (const bw_use *use = value->uses; use != NULL; use = use->next) {
        if (repeated != NULL && encloses(repeated, use->point.scope)) return true;
        if (use->point.position > point.position && !are_opposite_sides(use->point.scope, point.scope))
            return true;
    }
    return false;
}

int bw_use_count(const bw_entry *value) {
    int count = 0;
    for (const bw_use *use = value->uses; use != NULL; use = use->next)
        count++;
    return count;
}

bool bw_is_used_at_once(const bw_entry *value) {
    for (const bw_use *use = value->uses; use != NULL; use = use->next) {
        if (use->user != value->uses->user || use->point.barriers != value->point.barriers) return false;
    }
    return true;
}

const bw_node *bw_producer(const bw_ssa *value) {
    const bw_node *node = value->node;
    if (node == NULL || node->members == NULL) return node;
    node = node->members->first;
    while (node->results[0] != value)
        node = node->next;
    return node;
}

/* The value from before `region`, or the parameter, of which this one is a later state. NULL if there is
 * none. */
static const bw_ssa *first_state(const bw_ssa *value, const bw_region *region, bool *is_updated) {
    while (value != NULL && value->node != NULL && value->node->region == region) {
        const bw_node *node = bw_producer(value);
        const int position = value->position;
        if (node->op == &bw_op_cond) {
            const bw_region *const *sides = (const bw_region *const *)node->regions;
            value = first_state(sides[0]->yields.items[position], sides[0], is_updated);
            if (value != first_state(sides[1]->yields.items[position], sides[1], is_updated)) return NULL;
        } else if (node->op == &bw_op_while) {
            value = bw_is_carried_in_place(node, position, is_updated) ? node->inputs[position + 1] : NULL;
        } else {
            *is_updated |= node->op == &bw_op_update;
            value = node->op == &bw_op_load || bw_op_is_slice_update(node->op) ? node->inputs[0] : NULL;
        }
    }
    return value;
}

bool bw_is_carried_in_place(const bw_node *loop, int position, bool *is_updated) {
    const bw_region *body = loop->regions[0];
    return first_state(body->yields.items[position + 1], body, is_updated) ==
           body->parameters.items[position];
}

enum { MOST_SOURCES = 64 };

typedef struct sources {
    const bw_ssa *seen[MOST_SOURCES];
    int count;
} sources;

static bool may_be_strided(sources *self, const bw_ssa *value) {
    for (int i = 0; i < self->count; i++) {
        if (self->seen[i] == value) return false;
    }
    if (self->count == MOST_SOURCES) return true;
    self->seen[self->count++] = value;
    if (value->contents != NULL) return !bw_tensor_is_contiguous(&value->contents->tensor);
    const bw_node *node = value->node != NULL ? bw_producer(value) : value->region->owner;
    if (node == NULL) return false;
    const int position = value->position;
    if (node->op == &bw_op_while)
        return may_be_strided(self, node->inputs[position + 1]) ||
               may_be_strided(self, node->regions[0]->yields.items[position + 1]);
    if (node->op == &bw_op_cond)
        return may_be_strided(self, node->regions[0]->yields.items[position]) ||
               may_be_strided(self, node->regions[1]->yields.items[position]);
    if (node->op == &bw_op_load || node->op == &bw_op_snapshot || node->op == &bw_op_reshape ||
        node->op == &bw_op_update)
        return node->inputs[0]->type->rank > 0 && may_be_strided(self, node->inputs[0]);
    return (node->op->traits & BW_TRAIT_VIEW) != 0;
}

bool bw_may_be_strided(const bw_ssa *value) {
    return may_be_strided(&(sources){0}, value);
}
