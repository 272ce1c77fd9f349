/* Brings forward values to the reverse code. A value of the range's own region is simply visible. One from a
 * side becomes a result of its `cond`. One from a loop's body is taped, unless it is cheap to compute again
 * from values that take no more room. */
#include "ir/structure.h"
#include "ops/registry.h"
#include "transforms/autodiff/threading.h"
#include "transforms/trips.h"

/* Recomputing recurses once for each op in a chain. */
enum { MAX_HEIGHT = 32, MAX_RECOMPUTED_INPUTS = 2 + 3 * BW_MAX_RANK, FEW_ELEMENTS = 16 };

/* Guesses for what only a run knows. They err towards taping an element, rather than its array. */
#define UNKNOWN_SIZE 1e4
#define UNKNOWN_TRIPS 8.0

/* ---- Rating ---- */

static bool can_repeat(bw_sweep *sweep, const bw_node *node) {
    if (node->op->infer == NULL || bw_op_has_effect(node->op) || (node->op->traits & BW_TRAIT_LISTS) != 0)
        return false;
    if (node->op == &bw_op_impure_ufunc || node->result_count != 1 || node->results[0]->type->is_list)
        return false;
    if (bw_inspects_layout(node) || (node->op == &bw_op_pin && bw_is_inspected(sweep, node->results[0])))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (bw_is_volatile(sweep, node->inputs[i])) return false;
    return !bw_is_volatile(sweep, node->results[0]) && node->input_count <= MAX_RECOMPUTED_INPUTS;
}

static double bytes_of(const bw_type *type) {
    double bytes = (double)bw_dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++)
        bytes *= bw_size_is_constant(type->shape[axis]) ? (double)type->shape[axis] : UNKNOWN_SIZE;
    return bytes;
}

static bool is_small(const bw_ssa *value) {
    const int64_t count = bw_type_count(value->type);
    return count >= 0 && count <= FEW_ELEMENTS;
}

static bool is_on_scalars(const bw_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->type->rank > 0) return false;
    return node->results[0]->type->rank == 0;
}

/* Each of these gives the same bits however it is fused, so a test that is made again has the same outcome.
 */
static bool is_cheap(const bw_node *node) {
    const bw_op *op = node->op;
    if ((op->traits & (BW_TRAIT_VIEW | BW_TRAIT_MARKER | BW_TRAIT_LOAD)) != 0) return true;
    if (op == &bw_op_reduce_sum || op == &bw_op_matmul)
        return node->inputs[0]->type->rank == 1 && is_small(node->inputs[0]) &&
               node->results[0]->type->rank == 0;
    if (op == &bw_op_dim || op == &bw_op_copy || op == &bw_op_gather || op == &bw_op_full ||
        op == &bw_op_iota || op == &bw_op_cast || op == &bw_op_divide || op == &bw_op_py_divide ||
        op == &bw_op_sqrt)
        return true;
    if ((op->traits & BW_TRAIT_ELEMENTWISE) == 0)
        return is_on_scalars(node) && op != &bw_op_ufunc &&
               !bw_dtype_is_inexact(node->results[0]->type->dtype);
    return (op->traits & (BW_TRAIT_PIECEWISE_LINEAR | BW_TRAIT_BILINEAR)) != 0;
}

/* A tape would cost it on the trips that skip its side, or would be a list. */
static bool is_dearer_to_tape(const bw_node *node, const bw_node *loop) {
    const bool is_map = (node->op->traits & BW_TRAIT_ELEMENTWISE) != 0 || is_on_scalars(node);
    return is_map && is_small(node->results[0]) && node->region != loop->regions[0];
}

static const bw_rating *rate(bw_sweep *sweep, const bw_ssa *value, int depth);

/* Adds what an input takes on each trip of `loop`. One tape of an outer value serves many of those, and as a
 * rule several reads in each. */
static void add_input(bw_sweep *sweep, bw_rating *sum, const bw_ssa *input, const bw_node *loop, int depth) {
    const bw_rating *own = rate(sweep, input, depth + 1);
    double bytes = own->bytes;
    for (; bytes > 0 && loop->region->depth >= input->region->depth; loop = bw_loop_around(loop->region)) {
        const int64_t trips = bw_counting_of(loop).trips;
        bytes /= trips >= 0 ? 1.5 * (double)trips : UNKNOWN_TRIPS;
    }
    sum->bytes += bytes;
    if (own->level > sum->level) sum->level = own->level;
    if (own->height >= sum->height) sum->height = own->height + 1;
}

static bool is_repeated_input(const bw_node *node, int input) {
    for (int i = 0; i < input; i++)
        if (node->inputs[i] == node->inputs[input]) return true;
    return false;
}

static const bw_rating *rate(bw_sweep *sweep, const bw_ssa *value, int depth) {
    bw_rating *rating = &bw_facts_of(sweep, value)->rating;
    const bw_node *loop = rating->is_known ? NULL : bw_loop_around(value->region), *node = value->node;
    rating->is_known = true;
    if (loop == NULL) return rating;
    rating->level = loop->regions[0]->depth;
    rating->bytes = bytes_of(value->type);
    const bw_node *step = bw_step_of(value);
    if (depth == MAX_HEIGHT || (step == NULL && (node == NULL || !can_repeat(sweep, node)))) return rating;

    bw_rating repeated = {.is_known = true, .height = 1, .level = step != NULL ? rating->level : 0};
    if (step != NULL) {
        add_input(sweep, &repeated, loop->inputs[value->position + 1], loop, depth);
        add_input(sweep, &repeated, step->inputs[1], loop, depth);
    }
    for (int i = 0; step == NULL && i < node->input_count; i++)
        if (!is_repeated_input(node, i)) add_input(sweep, &repeated, node->inputs[i], loop, depth);
    const bool is_worthwhile = step != NULL || repeated.level < rating->level || is_cheap(node) ||
                               (repeated.bytes < 1 && is_dearer_to_tape(node, loop));
    if (is_worthwhile && repeated.height <= MAX_HEIGHT && repeated.bytes <= 1.1 * rating->bytes)
        *rating = repeated;
    return rating;
}

/* Saving a decoded array, or a view of one, would keep it whole in memory. */
static bool is_read_from_codes(bw_sweep *sweep, const bw_ssa *value) {
    for (int height = 0; height < MAX_HEIGHT; height++, value = value->node->inputs[0]) {
        const bw_node *node = value->node;
        if (node == NULL || (node->op != &bw_op_decode && (node->op->traits & BW_TRAIT_VIEW) == 0)) break;
        if (!can_repeat(sweep, node)) break;
        if (node->op == &bw_op_decode) return true;
    }
    return false;
}

static bool is_recomputed(bw_sweep *sweep, const bw_ssa *value) {
    return rate(sweep, value, 0)->height > 0 || is_read_from_codes(sweep, value);
}

/* ---- Fetching ---- */

static bw_ssa *recompute(bw_sweep *sweep, const bw_ssa *value) {
    bw_vjp *vjp = &sweep->vjp;
    const bw_node *node = value->node;
    if (node == NULL) {
        const bw_node *step = bw_step_of(value);
        bw_ssa *start = bw_fetch_exactly(sweep, value->region->owner->inputs[value->position + 1]);
        bw_ssa *stride = bw_fetch_exactly(sweep, step->inputs[1]);
        bw_ssa *distance = BW_EMIT(vjp, "multiply", bw_undoing(sweep, value->region)->turn, stride);
        return BW_EMIT(vjp, bw_steps_down(step) ? "subtract" : "add", start, distance);
    }
    bw_ssa *inputs[MAX_RECOMPUTED_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = bw_fetch_exactly(sweep, node->inputs[i]);
    return bw_emit(vjp, node->op->name, inputs, node->input_count, node->attrs, node->attr_count);
}

static bw_ssa *exact_size(bw_sweep *sweep, int64_t size) {
    bw_vjp *vjp = &sweep->vjp;
    if (!bw_size_is_symbol(size)) return bw_integer(vjp, size);
    const bw_symbol source = *bw_symbol_source(vjp->builder->graph, size);
    bw_ssa *origin = source.origin;
    if (source.axis < 0) return bw_fetch_exactly(sweep, origin);
    const bw_rating *rating = rate(sweep, origin, 0);
    const bool is_free_view =
        rating->height > 0 && rating->bytes < 1 && (origin->node->op->traits & BW_TRAIT_VIEW) != 0;
    if (bw_ssa_is_visible(origin) || is_free_view)
        return bw_size_of(vjp, bw_fetch_exactly(sweep, origin), source.axis);
    bw_facts *facts = bw_facts_of(sweep, origin);
    if (facts->sizes == NULL) facts->sizes = bw_sweep_alloc(sweep, origin->type->rank, sizeof *facts->sizes);
    if (!bw_is_going(sweep)) return vjp->stand_in;
    if (facts->sizes[source.axis] == NULL) {
        const bw_type integer = bw_scalar_type(BW_INT64);
        const bw_node_parts parts = {&bw_op_dim, &origin, 1, BW_ATTRS(source.axis), &integer, 1};
        facts->sizes[source.axis] = bw_insert(sweep, origin->region, origin->node, &parts);
    }
    return bw_fetch_exactly(sweep, facts->sizes[source.axis]);
}

static bool encloses(const bw_region *outer, const bw_region *region) {
    while (region->depth > outer->depth)
        region = region->parent;
    return region == outer;
}

/* The outermost of the reverse loops at hand whose trips all want the same value, or NULL. */
static const bw_open_loop *loop_without(const bw_sweep *sweep, const bw_ssa *value) {
    const bw_region *top = bw_open_around(value->region);
    const bw_open_loop *found = NULL;
    for (const bw_open_loop *loop = sweep->loop; loop != NULL; loop = loop->outer) {
        if (loop->reverse->depth <= top->depth || encloses(loop->run->regions[0], value->region)) break;
        found = loop;
    }
    return found;
}

static void fetch_here(bw_sweep *sweep, bw_ssa *value, bw_facts *facts) {
    const int64_t mark = bw_builder_mark(sweep->vjp.builder);
    facts->fetched = is_recomputed(sweep, value) ? recompute(sweep, value) : bw_read_saved(sweep, value);
    if (!value->type->is_list) {
        bw_sizes sizes = {.rank = value->type->rank};
        for (int axis = 0; axis < sizes.rank; axis++)
            sizes.items[axis] = exact_size(sweep, value->type->shape[axis]);
        facts->fetched = bw_fit(&sweep->vjp, facts->fetched, &sizes);
    }
    bw_mark_as_safe(sweep, mark);
}

bw_ssa *bw_fetch_exactly(bw_sweep *sweep, bw_ssa *value) {
    if (bw_ssa_is_visible(value) || !bw_is_going(sweep)) return value;
    bw_facts *facts = bw_facts_of(sweep, value);
    if (facts->fetched != NULL && bw_ssa_is_visible(facts->fetched)) return facts->fetched;
    bw_open_loop *innermost = sweep->loop;
    const bw_open_loop *left = loop_without(sweep, value);
    bw_region *inner = bw_step_out(sweep, left != NULL ? left->reverse->parent : sweep->vjp.builder->region);
    if (left != NULL) sweep->loop = left->outer;
    fetch_here(sweep, value, facts);
    sweep->loop = innermost;
    bw_step_back(sweep, inner);
    return facts->fetched;
}

bw_ssa *bw_replayed(bw_sweep *sweep, bw_ssa *value) {
    while (bw_facts_of(sweep, value)->replay != NULL)
        value = bw_facts_of(sweep, value)->replay;
    return value;
}

bw_ssa *bw_fetch(bw_sweep *sweep, bw_ssa *value) {
    bw_ssa *replayed = bw_replayed(sweep, value), *fetched = bw_fetch_exactly(sweep, replayed);
    return replayed == value ? fetched : bw_conform(sweep, fetched, value->type);
}

/* ---- For the rules ---- */

bw_ssa *bw_saved_size(bw_vjp *vjp, int64_t size) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    if (!bw_size_is_symbol(size)) return bw_integer(vjp, size);
    const bw_symbol source = *bw_symbol_source(vjp->builder->graph, size);
    bw_ssa *origin = bw_replayed(sweep, source.origin);
    if (source.axis < 0) return bw_fetch_exactly(sweep, origin);
    return exact_size(sweep, origin == source.origin ? size : origin->type->shape[source.axis]);
}

/* A list never changes, so it can be measured as soon as it is made. */
static bw_ssa *measure_replayed_list(bw_sweep *sweep, const bw_node_parts *parts) {
    bw_ssa *list = bw_replayed(sweep, parts->inputs[0]);
    if (bw_ssa_is_visible(list))
        return bw_emit(&sweep->vjp, parts->op->name, &list, 1, parts->attrs, parts->attr_count);
    bw_node_parts measure = *parts;
    measure.inputs = &list;
    return bw_fetch_exactly(sweep, bw_insert(sweep, list->region, list->node, &measure));
}

/* Applies an op just before the node of the rule, once. */
bw_ssa *bw_saved_measure(bw_vjp *vjp, const bw_node_parts *parts) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    if (sweep->replay_depth > 0) return measure_replayed_list(sweep, parts);
    bw_facts *facts = bw_facts_of(sweep, parts->inputs[0]);
    if (facts->measured_for != vjp->node || facts->measure->node->op != parts->op) {
        facts->measure = bw_insert(sweep, vjp->node->region, vjp->node->previous, parts);
        facts->measured_for = vjp->node;
    }
    return bw_fetch(sweep, facts->measure);
}

bw_ssa *bw_saved_input(bw_vjp *vjp, int input) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    bw_ssa *value = vjp->node->inputs[input];
    if (sweep->replay_depth > 0 || !bw_is_volatile(sweep, value)) return bw_fetch(sweep, value);
    const bw_node_parts parts = {&bw_op_snapshot, &value, 1, NULL, 0, value->type, 1};
    return bw_saved_measure(vjp, &parts);
}

bw_ssa *bw_saved_result(bw_vjp *vjp, int result) {
    return bw_fetch(bw_sweep_of(vjp), vjp->node->results[result]);
}
