/* A loop over the columns of a large array, `x[..., k]`, finds each element in another cache line and page.
 * This pass gives the loop the same array with contiguous columns: `transpose(contiguous(transpose(x)))`. No
 * op in the loop changes, so neither do its errors.
 *
 * A *web* is such an array, its *root*, with the values that writes to its columns and loops make of it. Any
 * other use of one of those gets it in C order again. One walk weighs the webs, and a second one rewrites. */
#include "core/alloc.h"
#include "ir/structure.h"
#include "ops/index_items.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"
#include "passes/sharing.h"

enum {
    FEWEST_BYTES = 2 << 20,
    MOST_ELEMENTS = 1 << 24, /* it bounds the memory that the program did not ask for */
    SHORTEST_COLUMN = 512,
    LONG_COLUMN = 4096, /* its cache lines do not last until the next column is read */
    SHORTEST_ROW = 16,
};

typedef struct value_facts {
    bw_ssa *root;   /* of its web, or NULL */
    bw_ssa *turned; /* a root with contiguous columns, or any other value in C order, once that is made */
    bool escapes;   /* something may keep it or write through it, if it is a view */
    bool is_restored;
    /* Of a root. */
    bool is_spoilt;
    int copies;
    double turns, accesses; /* how often it is made, and how often a column is read or written */
} value_facts;

typedef struct planner {
    bw_graph *graph;
    value_facts *values; /* by id, as is the next */
    bool *is_shared;
    bool changes_memory, observes_layout, rewrites;
    bw_error *err;
} planner;

static value_facts *facts_of(const planner *self, const bw_ssa *value) {
    return &self->values[value->id];
}

static int64_t width_of(const bw_type *type) {
    return type->shape[type->rank - 1];
}

static bool is_large(const bw_type *type) {
    if (type->is_list || type->rank < 2) return false;
    const int64_t count = bw_type_count(type);
    return count >= FEWEST_BYTES / bw_dtype_size(type->dtype) && count <= MOST_ELEMENTS &&
           width_of(type) >= SHORTEST_ROW && count / width_of(type) >= SHORTEST_COLUMN;
}

/* A copy of shared memory is right for as long as a `load` is. */
static void consider_root(const planner *self, bw_ssa *value, double turns) {
    value_facts *facts = facts_of(self, value);
    if (self->rewrites || facts->root != NULL || !is_large(value->type)) return;
    if (self->is_shared[value->id] && self->changes_memory && !bw_is_made_by(value, &bw_op_load)) return;
    facts->root = value;
    facts->turns = turns;
    facts->copies = !bw_is_made_by(value, &bw_op_full);
}

static bool pays(const planner *self, const bw_ssa *root) {
    const value_facts *web = facts_of(self, root);
    const int64_t width = width_of(root->type);
    const double passes = web->accesses / web->turns / (double)width;
    const double passes_for_a_copy = bw_type_count(root->type) / width >= LONG_COLUMN ? 0.75 : 1.5;
    return !web->is_spoilt && passes > 0.5 && passes >= web->copies * passes_for_a_copy;
}

/* Adds a node after `*last`, or if that is NULL first in the region, and moves `*last` on to it. */
static bw_status append(const planner *self, bw_region *region, bw_node **last, const bw_node_parts *parts,
                        int32_t site) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(self->graph, parts, &node, self->err));
    node->site = site;
    bw_node_insert(region, *last, node);
    *last = node;
    return BW_OK;
}

static bw_status turn(const planner *self, bw_ssa *value, int32_t site) {
    const bw_type *type = value->type;
    const int rank = type->rank;
    bw_region *region = value->region;
    bw_node *last = value->node == NULL || value->node->op == &bw_op_parameter ? NULL : value->node;
    if (facts_of(self, value)->root != value) {
        BW_TRY(append(self, region, &last, &(bw_node_parts){&bw_op_contiguous, &value, 1, NULL, 0, type, 1},
                      site));
        facts_of(self, value)->turned = last->results[0];
        return BW_OK;
    }
    bw_type by_columns = *type;
    int64_t forth[BW_MAX_RANK], back[BW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        forth[axis] = (axis + rank - 1) % rank;
        back[axis] = (axis + 1) % rank;
        by_columns.shape[axis] = type->shape[forth[axis]];
    }
    bw_node_parts parts = {&bw_op_transpose, &value, 1, forth, rank, &by_columns, 1};
    bw_ssa *fill[1 + BW_MAX_RANK];
    if (bw_is_made_by(value, &bw_op_full)) {
        fill[0] = value->node->inputs[0];
        for (int axis = 0; axis < rank; axis++)
            fill[1 + axis] = value->node->inputs[1 + forth[axis]];
        parts = (bw_node_parts){&bw_op_full, fill, 1 + rank, NULL, 0, &by_columns, 1};
    } else {
        BW_TRY(append(self, region, &last, &parts, site));
        parts = (bw_node_parts){&bw_op_contiguous, last->results, 1, NULL, 0, &by_columns, 1};
    }
    BW_TRY(append(self, region, &last, &parts, site));
    parts = (bw_node_parts){&bw_op_transpose, last->results, 1, back, rank, type, 1};
    BW_TRY(append(self, region, &last, &parts, site));
    facts_of(self, value)->turned = last->results[0];
    return BW_OK;
}

/* A use either `stays` in the web, or needs C order. */
static bw_status visit_use(const planner *self, bw_ssa **use, bool stays, int32_t site) {
    bw_ssa *value = *use;
    value_facts *facts = facts_of(self, value);
    if (facts->root == NULL || stays != (facts->root == value)) return BW_OK;
    if (self->rewrites) {
        if (!pays(self, facts->root)) return BW_OK;
        if (facts->turned == NULL) BW_TRY(turn(self, value, site));
        *use = facts->turned;
    } else if (!stays) {
        value_facts *web = facts_of(self, facts->root);
        web->is_spoilt |= value->region != facts->root->region;
        web->copies += !facts->is_restored;
        facts->is_restored = true;
    }
    return BW_OK;
}

/* Whether the node reads or writes most of one column of its first input. */
static bool takes_column(const planner *self, const bw_node *node) {
    const bool reads = node->op == &bw_op_index;
    const bw_ssa *root = facts_of(self, node->inputs[0])->root;
    if (root == NULL || (!reads && node->op != &bw_op_update) || node->attr_count != root->type->rank)
        return false;
    for (int i = 0; i < node->attr_count; i++) {
        const bool takes_several = node->attrs[i] >= BW_ITEM_WHOLE_AXIS;
        if (i == node->attr_count - 1 ? node->attrs[i] != BW_ITEM_INTEGER : !takes_several) return false;
    }
    /* A view that is kept must be one of the array itself, which the caller may get too. */
    if (reads ? facts_of(self, node->results[0])->escapes : self->is_shared[root->id]) return false;
    const bw_type *part = reads ? node->results[0]->type : node->inputs[1]->type;
    const bool is_whole = node->input_count == (reads ? 2 : 3);
    return is_whole || bw_type_count(part) > bw_type_count(root->type) / width_of(root->type) / 2;
}

static bw_status visit_region(const planner *self, bw_region *region, double turns);

static bw_status visit_loop(const planner *self, bw_node *loop, double turns) {
    bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        bw_ssa *root = facts_of(self, loop->inputs[1 + i])->root;
        if (root == NULL || self->is_shared[root->id]) continue;
        facts_of(self, body->parameters.items[i])->root = facts_of(self, loop->results[i])->root = root;
        BW_TRY(visit_use(self, &loop->inputs[1 + i], true, loop->site));
    }
    const bw_ssa *end = bw_trip_count(loop);
    const int64_t trips = end == NULL ? 1 : bw_integer_of(end, 1);
    BW_TRY(visit_region(self, body, turns * (double)(trips > 1 ? trips : 1)));
    for (int i = 0; i < loop->result_count; i++) {
        const bw_ssa *root = facts_of(self, body->parameters.items[i])->root;
        const bool stays = root != NULL && facts_of(self, body->yields.items[1 + i])->root == root;
        if (root != NULL && !stays) facts_of(self, root)->is_spoilt = true;
        BW_TRY(visit_use(self, &body->yields.items[1 + i], stays, loop->site));
    }
    return BW_OK;
}

static bw_status visit_yields(const planner *self, bw_region *region, int32_t site) {
    for (int i = 0; i < region->yields.count; i++)
        BW_TRY(visit_use(self, &region->yields.items[i], false, site));
    return BW_OK;
}

static bw_status visit_node(const planner *self, bw_node *node, double turns) {
    const bool is_column = node->input_count > 0 && takes_column(self, node);
    if (is_column && !self->rewrites) {
        bw_ssa *root = facts_of(self, node->inputs[0])->root;
        if (node->inputs[node->input_count - 1]->region == node->region && node->region != root->region)
            facts_of(self, root)->accesses += turns;
        if (node->op == &bw_op_update) facts_of(self, node->results[0])->root = root;
    }
    for (int i = 0; i < node->input_count && node->op != &bw_op_dim; i++)
        BW_TRY(visit_use(self, &node->inputs[i], is_column && i == 0, node->site));
    for (int i = 0; i < node->region_count; i++) {
        BW_TRY(visit_region(self, node->regions[i], turns / 4)); /* it may seldom run */
        BW_TRY(visit_yields(self, node->regions[i], node->site));
    }
    return BW_OK;
}

static bw_status visit_region(const planner *self, bw_region *region, double turns) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        BW_TRY(node->op == &bw_op_while ? visit_loop(self, node, turns) : visit_node(self, node, turns));
        for (int i = 0; i < node->result_count; i++)
            consider_root(self, node->results[i], turns);
    }
    return BW_OK;
}

static void let_escape(const planner *self, const bw_ssa_array *values) {
    for (int i = 0; i < values->count; i++)
        facts_of(self, values->items[i])->escapes = true;
}

static bool survey_node(void *context, const bw_node *node) {
    planner *self = context;
    const bw_op *op = node->op;
    self->observes_layout |= op == &bw_op_stride || op == &bw_op_is_c_ordered || op == &bw_op_as_strided ||
                             op == &bw_op_reinterpret || op == &bw_op_ufunc || op == &bw_op_impure_ufunc;
    const bool only_reads = bw_is_elementwise(node) || bw_op_is_reduction(op) || op == &bw_op_matmul;
    for (int i = 0; i < node->input_count; i++)
        facts_of(self, node->inputs[i])->escapes |= !only_reads && !(op == &bw_op_update && i == 1);
    for (int i = 0; i < node->region_count; i++)
        let_escape(self, &node->regions[i]->yields);
    return true;
}

static bw_status lay_out(planner *self) {
    bw_region *body = &self->graph->body;
    bw_region_visit(body, survey_node, self);
    if (self->observes_layout) return BW_OK;
    let_escape(self, &body->yields);
    bw_find_shared_values(self->graph, self->is_shared);
    self->changes_memory = bw_region_changes_memory(body);
    for (int i = 0; i < body->parameters.count; i++)
        consider_root(self, body->parameters.items[i], 1);
    for (int walk = 0; walk < 2; walk++) {
        self->rewrites = walk == 1;
        BW_TRY(visit_region(self, body, 1));
        BW_TRY(visit_yields(self, body, body->last->site));
    }
    return BW_OK;
}

static bool takes_no_large_part(void *unused, const bw_node *node) {
    (void)unused;
    const bool indexes = node->op == &bw_op_index || node->op == &bw_op_update;
    return !indexes || node->region->parent == NULL || !is_large(node->inputs[0]->type);
}

bw_status bw_lay_out_columns(bw_graph *graph, bw_error *err) {
    if (bw_region_visit(&graph->body, takes_no_large_part, NULL)) return BW_OK;
    const int count_before = graph->node_count;
    planner self = {.graph = graph,
                    .values = bw_calloc((size_t)graph->ssa_count, sizeof(value_facts)),
                    .is_shared = bw_calloc((size_t)graph->ssa_count, sizeof(bool)),
                    .err = err};
    const bw_status status =
        self.values != NULL && self.is_shared != NULL ? lay_out(&self) : bw_out_of_memory(err);
    bw_free(self.values);
    bw_free(self.is_shared);
    return status != BW_OK || graph->node_count == count_before ? status : bw_remove_dead_code(graph, err);
}
