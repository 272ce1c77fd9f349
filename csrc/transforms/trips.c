#include "transforms/trips.h"

#include "ir/structure.h"
#include "ops/registry.h"

bool bw_steps_down(const bw_node *step) {
    return step->op == &bw_op_subtract || step->op == &bw_op_py_subtract;
}

const bw_node *bw_step_of(const bw_ssa *carried) {
    const bw_region *body = carried->region;
    if (carried->node != NULL || body->owner->op != &bw_op_while ||
        !bw_type_is_scalar_of(carried->type, BW_INT64))
        return NULL;
    const bw_node *step = body->yields.items[carried->position + 1]->node;
    if (step == NULL || !(step->op == &bw_op_add || step->op == &bw_op_py_add || bw_steps_down(step)))
        return NULL;
    return step->inputs[0] == carried && step->inputs[1]->region->depth < body->depth ? step : NULL;
}

/* If the test is that one value is below another, gives the two. */
static bool is_ordering(const bw_ssa *test, bw_ssa **lesser, bw_ssa **greater) {
    if (!bw_is_made_by(test, &bw_op_less) && !bw_is_made_by(test, &bw_op_greater)) return false;
    const int side = test->node->op == &bw_op_greater;
    *lesser = test->node->inputs[side];
    *greater = test->node->inputs[!side];
    return true;
}

static bool is_known(const bw_ssa *integer, int64_t *value) {
    const bw_tensor *constant = bw_ssa_constant(integer);
    if (constant != NULL) *value = constant->scalar.i64;
    return constant != NULL;
}

bw_counting bw_counting_of(const bw_node *loop) {
    const bw_counting none = {.trips = -1};
    const bw_region *body = loop->regions[0];
    bw_ssa *next = NULL, *bound = NULL, *lesser = NULL, *greater = NULL;
    if (loop->op != &bw_op_while || !is_ordering(body->yields.items[0], &next, &bound) ||
        next->node == NULL || next->node->input_count != 2 || bound->region->depth >= body->depth)
        return none;
    bw_ssa *counter = next->node->inputs[0];
    int64_t step = 0, first = 0, last = 0, trips = -1;
    if (counter->region != body || bw_step_of(counter) != next->node || bw_steps_down(next->node) ||
        !is_known(next->node->inputs[1], &step) || step != 1)
        return none;
    bw_ssa *start = loop->inputs[counter->position + 1];
    const bw_tensor *first_test = bw_ssa_constant(loop->inputs[0]);
    if (first_test != NULL && first_test->scalar.boolean && is_known(start, &first) && is_known(bound, &last))
        return first < last && !__builtin_sub_overflow(last, first, &trips)
                   ? (bw_counting){counter, start, bound, trips}
                   : none;
    const bool starts_alike =
        is_ordering(loop->inputs[0], &lesser, &greater) && lesser == start && greater == bound;
    return starts_alike ? (bw_counting){counter, start, bound, -1} : none;
}
