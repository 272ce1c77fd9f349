/* Where a loop gives an array a second name, a nest copies it. Only the caller could tell, and only if the
 * graph returns both names, so such a loop is no nest. */
#include "ir/functions.h"
#include "ir/structure.h"
#include "loops/lowering/lowering.h"

enum { NONE, SEVERAL, FIRST_RESULT };

/* How the search came to a value. */
typedef struct route {
    int result;           /* of the graph, counted from FIRST_RESULT */
    const bw_ssa *copied; /* the loop's result that it has gone back through, if a nest would copy that */
} route;

typedef struct search {
    bw_nest_builder *b;
    const bw_node *loop;
    route *routes; /* by id */
    const bw_ssa **pending;
    int pending_count;
    int *results; /* by carried position: the one that it becomes, at the end or some turns later */
} search;

static int either(int first, int second) {
    return first == NONE || first == second ? second : SEVERAL;
}

static void reach(search *self, const bw_ssa *value, route by) {
    route *known = &self->routes[value->id];
    if (value->type->rank == 0) return;
    by.result = either(known->result, by.result);
    const bool is_first_visit = known->copied != by.copied;
    const bool are_both_copied = known->copied != NULL && by.copied != NULL;
    if (is_first_visit && known->result != NONE && (are_both_copied || by.result == SEVERAL)) {
        const bw_ssa *copied = by.copied != NULL ? by.copied : known->copied;
        bw_give_up_for(self->b, (bw_cause){BW_REASON_unknown_array, .value = copied});
    }
    if (by.result == known->result && (!is_first_visit || by.copied == NULL)) return;
    *known = by;
    self->pending[self->pending_count++] = value;
}

/* Reaches the values whose memory this one may be. */
static void reach_sources(search *self, const bw_ssa *value) {
    const route by = self->routes[value->id];
    const bool is_parameter = value->node == NULL;
    const bw_node *node = is_parameter ? value->region->owner : bw_producer(value);
    const int position = value->position;
    if (node == NULL || value->contents != NULL) return;
    if (node == self->loop) {
        self->results[position] = either(self->results[position], by.result);
        if (is_parameter) reach(self, node->inputs[position + 1], by);
    } else if (node->op == &bw_op_while) {
        reach(self, node->inputs[position + 1], by);
        reach(self, node->regions[0]->yields.items[position + 1], by);
    } else if (node->op == &bw_op_cond) {
        reach(self, node->regions[0]->yields.items[position], by);
        reach(self, node->regions[1]->yields.items[position], by);
    } else if (bw_enters_function(node)) {
        const bw_region *body = bw_function_entered_by(node)->regions[0];
        reach(self, is_parameter ? node->inputs[position] : body->yields.items[position], by);
    } else if (node->op == &bw_op_load || (node->op->traits & BW_TRAIT_VIEW) != 0) {
        reach(self, node->inputs[0], by);
    }
}

static void reach_all(search *self, const bw_ssa *first, route by) {
    reach(self, first, by);
    while (self->pending_count > 0)
        reach_sources(self, self->pending[--self->pending_count]);
}

static int array_count(bw_ssa *const values[], int count) {
    int arrays = 0;
    for (int i = 0; i < count; i++)
        arrays += values[i]->type->rank > 0;
    return arrays;
}

void bw_require_results_apart(bw_nest_builder *b, const bw_node *loop) {
    const bw_region *top = loop->region;
    while (top->parent != NULL)
        top = top->parent;
    if (array_count(top->yields.items, top->yields.count) < 2 ||
        array_count(loop->results, loop->result_count) == 0)
        return;
    const int value_count = b->nest->setting.value_count;
    search self = {.b = b, .loop = loop};
    self.routes = bw_nest_alloc(b, value_count, sizeof *self.routes);
    self.pending = bw_nest_alloc(b, value_count, 2 * sizeof *self.pending); /* once more for SEVERAL */
    self.results = bw_nest_alloc(b, loop->result_count, sizeof *self.results);
    for (int i = 0; i < top->yields.count; i++)
        reach_all(&self, top->yields.items[i], (route){FIRST_RESULT + i, NULL});
    bool *is_done = bw_nest_alloc(b, loop->result_count, sizeof *is_done);
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (int i = 0; i < loop->result_count; i++) {
            if (self.results[i] == NONE || is_done[i]) continue;
            is_done[i] = has_more = true;
            bool is_updated = false;
            const bw_ssa *copied = bw_is_carried_in_place(loop, i, &is_updated) ? NULL : loop->results[i];
            reach_all(&self, loop->regions[0]->yields.items[i + 1], (route){self.results[i], copied});
        }
    }
}
