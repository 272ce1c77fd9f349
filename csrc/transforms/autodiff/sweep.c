/* Walks the range backwards, calls the rules and adds up what they give. */
#include "transforms/autodiff/sweep.h"

#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/autodiff/checkpoints.h"
#include "transforms/autodiff/elements.h"

/* Up to this many rows, a product in a loop costs less to record than to add to its total. */
enum { FEW_ROWS = 32 };

void *bw_sweep_alloc(bw_sweep *sweep, int count, size_t size) {
    void *items = bw_arena_alloc(&sweep->arena, (size_t)count, size);
    if (items == NULL && bw_is_going(sweep)) sweep->vjp.status = bw_out_of_memory(sweep->vjp.err);
    return bw_is_going(sweep) ? items : NULL;
}

void bw_sweep_push(bw_sweep *sweep, bw_ssa_array *array, bw_ssa *value) {
    if (bw_is_going(sweep) && !bw_ssa_array_add(&sweep->arena, array, value))
        sweep->vjp.status = bw_out_of_memory(sweep->vjp.err);
}

bw_facts *bw_facts_of(bw_sweep *sweep, const bw_ssa *value) {
    if (value->id >= sweep->fact_count) {
        const int count = 2 * sweep->vjp.builder->graph->ssa_count;
        bw_facts **larger = bw_sweep_alloc(sweep, count, sizeof *larger);
        if (larger == NULL) return &sweep->spare;
        for (int id = 0; id < sweep->fact_count; id++)
            larger[id] = sweep->facts[id];
        sweep->facts = larger;
        sweep->fact_count = count;
    }
    bw_facts **facts = &sweep->facts[value->id];
    if (*facts == NULL) *facts = bw_sweep_alloc(sweep, 1, sizeof **facts);
    return *facts != NULL ? *facts : &sweep->spare;
}

void bw_sweep_refuse(bw_sweep *sweep, const bw_node *node, const char *problem) {
    if (!bw_is_going(sweep)) return;
    sweep->vjp.builder->site = node->site;
    sweep->vjp.status = bw_fail(sweep->vjp.err, BW_REFUSAL, "%s", problem);
}

bool bw_visit_nodes(const bw_node *first, const bw_node *last,
                    bool (*visit)(void *context, const bw_node *node), void *context) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        if (!visit(context, node)) return false;
        for (int i = 0; i < node->region_count; i++)
            if (!bw_region_visit(node->regions[i], visit, context)) return false;
    }
    return true;
}

bool bw_visit_whole_range(const bw_sweep *sweep, bool (*visit)(void *context, const bw_node *node),
                          void *context) {
    return bw_visit_nodes(sweep->first, sweep->last, visit, context);
}

/* The value that this one is another name for, or NULL. */
static bw_ssa *renamed(const bw_ssa *value) {
    const bw_node *node = value->node;
    if (node == NULL) return NULL;
    if (bw_is_recall(node)) return node->inputs[1];
    if (node->op != &bw_op_cond) return node->op->vjp == bw_vjp_alias ? node->inputs[0] : NULL;
    bw_ssa *if_true = node->regions[0]->yields.items[value->position];
    const bool is_same = if_true == node->regions[1]->yields.items[value->position];
    return is_same && bw_type_is_scalar(value->type) ? if_true : NULL;
}

bw_ssa *bw_home_of(bw_sweep *sweep, bw_ssa *value) {
    while (renamed(value) != NULL && !bw_facts_of(sweep, value)->is_source)
        value = renamed(value);
    return value;
}

bw_ssa *bw_conform(bw_sweep *sweep, bw_ssa *x, const bw_type *type) {
    if (type->is_list) return x;
    const bw_sizes sizes = bw_saved_sizes(&sweep->vjp, type);
    return bw_fit(&sweep->vjp, x, &sizes);
}

void bw_accumulate(bw_sweep *sweep, bw_ssa *value, bw_ssa *share) {
    if (!bw_facts_of(sweep, value)->is_active) return;
    value = bw_home_of(sweep, value);
    bw_facts *facts = bw_facts_of(sweep, value);
    share = bw_conform(sweep, share, value->type);
    if (facts->adjoint != NULL)
        share = BW_EMIT(&sweep->vjp, value->type->is_list ? "list_add" : "add", facts->adjoint, share);
    facts->adjoint = share;
}

bw_ssa *bw_adjoint_or_zeros(bw_sweep *sweep, bw_ssa *value) {
    bw_ssa *adjoint = bw_facts_of(sweep, value)->adjoint;
    return adjoint != NULL ? adjoint : bw_zeros(&sweep->vjp, value->type);
}

bw_ssa *bw_map_list(bw_sweep *sweep, bw_ssa *list, bw_ssa *(*change)(void *context, bw_ssa *item),
                    void *context) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa *length = BW_EMIT(vjp, "list_length", list), *initial[2] = {bw_integer(vjp, 0)};
    bw_ssa *first_test = BW_EMIT(vjp, "less", initial[0], length), *carried[2], *results[2];
    if (!BW_ATTEMPT(sweep, bw_build_empty_list(vjp->builder, list->type, &initial[1], vjp->err))) return list;
    bw_region *body = bw_enter_new_region(vjp);
    for (int i = 0; i < 2; i++)
        if (!BW_ATTEMPT(sweep, bw_build_carried(vjp->builder, initial[i]->type, &carried[i], vjp->err)))
            return list;
    bw_ssa *item = change(context, BW_EMIT(vjp, "list_get", list, carried[0]));
    carried[1] = BW_EMIT(vjp, "list_append", carried[1], item);
    carried[0] = BW_EMIT(vjp, "add", carried[0], bw_integer(vjp, 1));
    bw_ssa *next_test = BW_EMIT(vjp, "less", carried[0], length);
    return bw_leave(vjp) && BW_ATTEMPT(sweep, bw_build_loop(vjp->builder, body, first_test, initial,
                                                            next_test, carried, 2, results, vjp->err))
               ? results[1]
               : list;
}

/* What the running rule's share for an input goes to. NULL if that is a shadow which the input lacks. */
static bw_ssa *receiver(bw_sweep *sweep, int input) {
    bw_ssa *value = sweep->vjp.node->inputs[input];
    return sweep->shadow == BW_NO_SHADOW ? value : bw_shadow_of(sweep, value, sweep->shadow);
}

bool bw_wants(bw_vjp *vjp, int input) {
    const bw_ssa *value = receiver(bw_sweep_of(vjp), input);
    return value != NULL && bw_facts_of(bw_sweep_of(vjp), value)->is_active;
}

void bw_give(bw_vjp *vjp, int input, bw_ssa *share) {
    if (bw_wants(vjp, input)) bw_accumulate(bw_sweep_of(vjp), receiver(bw_sweep_of(vjp), input), share);
}

/* Only then is the total of the op's input sure to pass through the reverse region. */
static bool is_made_here_by(const bw_sweep *sweep, const bw_ssa *value, const bw_op *op) {
    return value->region == sweep->vjp.node->region && bw_is_made_by(value, op);
}

/* A transposed or reshaped array borrows the total of its base, so that a loop has no second one to fill. */
static bw_ssa *take_total(bw_sweep *sweep, bw_ssa *value, int depth) {
    value = bw_home_of(sweep, value);
    bw_facts *facts = bw_facts_of(sweep, value);
    bw_ssa *total = facts->adjoint;
    facts->adjoint = NULL;
    if (total != NULL || depth == 0) return total;
    const bool is_transposed = is_made_here_by(sweep, value, &bw_op_transpose);
    if (!is_transposed && !is_made_here_by(sweep, value, &bw_op_reshape)) return NULL;
    const bw_node *node = value->node;
    total = take_total(sweep, node->inputs[0], depth - 1);
    if (total == NULL) return NULL;
    if (is_transposed)
        return bw_emit(&sweep->vjp, "transpose", BW_VALUES(total), node->attrs, node->attr_count);
    const bw_sizes sizes = bw_saved_sizes(&sweep->vjp, value->type);
    return bw_fit(&sweep->vjp, bw_emit_sized(&sweep->vjp, "reshape", total, &sizes), &sizes);
}

bw_ssa *bw_take_total(bw_vjp *vjp, int input) {
    bw_ssa *value = receiver(bw_sweep_of(vjp), input);
    return value == NULL ? NULL : take_total(bw_sweep_of(vjp), value, 3);
}

static bool is_worth_recording(const bw_ssa *factor) {
    const bw_type *type = factor->type;
    return bw_type_count(type) > 0 && (type->rank == 1 || type->shape[0] <= FEW_ROWS);
}

void bw_give_product(bw_vjp *vjp, int input, bw_ssa *left, bw_ssa *right) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    bw_ssa *target = bw_home_of(sweep, vjp->node->inputs[input]);
    if (is_made_here_by(sweep, target, &bw_op_transpose)) {
        target = bw_home_of(sweep, target->node->inputs[0]);
        bw_ssa *swapped = left;
        left = right;
        right = swapped;
    }
    const bool outlives_loop = sweep->loop != NULL && target->region->depth < sweep->loop->body->depth;
    if (outlives_loop && is_worth_recording(left) && is_worth_recording(right)) {
        bw_product *product = bw_sweep_alloc(sweep, 1, sizeof *product);
        if (product == NULL) return;
        *product = (bw_product){sweep->loop->products, target, left, right, vjp->builder->region};
        sweep->loop->products = product;
    } else if (left->type->rank == 1) {
        bw_accumulate(sweep, target, BW_EMIT(vjp, "chain", bw_new_axis(vjp, left, 1), right));
    } else {
        bw_accumulate(sweep, target, BW_EMIT(vjp, "matmul", bw_swap_last_axes(vjp, left), right));
    }
}

static void reverse_node(bw_sweep *sweep, bw_node *node) {
    bool is_reached = false;
    for (int i = 0; i < node->result_count; i++) {
        const bw_facts *facts = bw_facts_of(sweep, node->results[i]);
        if (i < BW_MAX_RESULTS) sweep->vjp.adjoints[i] = facts->adjoint;
        is_reached = is_reached || (facts->adjoint != NULL && !facts->is_source);
    }
    if (!bw_is_going(sweep)) return;
    sweep->vjp.node = node;
    sweep->vjp.builder->site = node->site;
    if (bw_reverse_shadows(sweep, node) || !is_reached) return;
    if (node->region_count > 0 || bw_is_call(node)) sweep->vjp.follows_control = true;
    if (node->op == &bw_op_cond)
        bw_reverse_cond(sweep, node);
    else if (node->op == &bw_op_while)
        bw_reverse_loop(sweep, node);
    else if (node->op == &bw_op_function)
        bw_reverse_function(sweep, node);
    else if (bw_is_call(node))
        bw_reverse_call(sweep, node);
    else if (node->rule != NULL)
        bw_reverse_custom(sweep, node);
    else
        node->op->vjp(&sweep->vjp);
}

static void reverse_segment(bw_sweep *sweep, bw_node *start, bw_node *end);

/* From `last` back to just after `stop`. */
static void reverse_nodes(bw_sweep *sweep, bw_node *last, const bw_node *stop) {
    for (bw_node *node = last; node != stop && bw_is_going(sweep); node = node->previous) {
        bw_node *start = bw_segment_start(sweep, node);
        if (start != NULL)
            reverse_segment(sweep, start, node);
        else
            reverse_node(sweep, node);
        if (start != NULL) node = start;
    }
}

static void reverse_segment(bw_sweep *sweep, bw_node *start, bw_node *end) {
    const bw_ssa_array replayed = bw_replay_segment(sweep, start, end);
    sweep->replay_depth++;
    reverse_nodes(sweep, end->previous, start);
    sweep->replay_depth--;
    for (int i = 0; i < replayed.count; i++)
        bw_facts_of(sweep, replayed.items[i])->replay = NULL;
}

void bw_sweep_region(bw_sweep *sweep, const bw_region *region) {
    const bool is_top = region == sweep->top;
    reverse_nodes(sweep, is_top ? sweep->last : region->last, is_top ? sweep->first : NULL);
}

static bw_status check_request(const bw_gradient_request *request, bw_error *err) {
    BW_TRY(bw_expect_visible(request->sources, request->source_count, err));
    for (int i = 0; i < request->source_count; i++) {
        const bw_ssa *source = request->sources[i], *first = request->sources[0];
        if (!bw_is_made_by(source, &bw_op_watch) || source->id < first->id ||
            source->region != first->region || !bw_dtype_is_inexact(source->type->dtype))
            return bw_fail(err, BW_INTERNAL_ERROR,
                           "gradients: the sources must be watched floats of one region");
    }
    for (int i = 0; i < request->output_count; i++) {
        bw_ssa *pair[] = {request->outputs[i], request->adjoints[i]};
        if (pair[0] == NULL || pair[1] == NULL || !bw_types_alike(pair[0]->type, pair[1]->type) ||
            pair[0]->region->depth > request->sources[0]->region->depth)
            return bw_fail(err, BW_INTERNAL_ERROR,
                           "gradients: an output does not fit its adjoint or the sources");
        BW_TRY(bw_expect_visible(pair, 2, err));
    }
    return BW_OK;
}

/* Forgets what was known of the range, which may have been edited, and returns its arrays from outside. */
static bw_ssa_array analyse(bw_sweep *sweep) {
    const bw_gradient_request *request = sweep->request;
    for (int id = 0; id < sweep->fact_count; id++)
        if (sweep->facts[id] != NULL) *sweep->facts[id] = (bw_facts){0};
    for (int i = 0; i < request->source_count; i++)
        bw_facts_of(sweep, request->sources[i])->is_source = true;
    sweep->last = sweep->top->last;
    sweep->wanting_mirror = NULL;
    const bw_ssa_array roots = bw_find_memory(sweep);
    bw_find_activity(sweep);
    if (bw_is_going(sweep)) bw_mirror_segments(sweep);
    return roots;
}

static bool count_store(void *count, const bw_node *node) {
    *(int *)count += bw_is_store(node);
    return true;
}

/* A mirror shows what else is active, which may be a read of other memory. */
static void mirror_memory(bw_sweep *sweep) {
    bw_ssa_array roots = analyse(sweep);
    const bool is_mirrored = sweep->wanting_mirror != NULL;
    int rounds_left = 1; /* each set has a store, and needs one mirror */
    if (is_mirrored) bw_visit_whole_range(sweep, count_store, &rounds_left);
    while (sweep->wanting_mirror != NULL && bw_is_going(sweep)) {
        bool has_pinned = false;
        for (const bw_memory *memory = sweep->wanting_mirror; memory != NULL; memory = memory->next_wanting)
            has_pinned = bw_pin_for_mirror(sweep, memory) || has_pinned;
        if (!has_pinned && rounds_left-- == 0)
            bw_sweep_refuse(sweep, sweep->wanting_mirror->store,
                            "the gradient passes through this write, and cannot be followed");
        for (const bw_memory *memory = sweep->wanting_mirror; memory != NULL && !has_pinned;
             memory = memory->next_wanting)
            bw_add_mirror(sweep, memory);
        if (bw_is_going(sweep)) roots = analyse(sweep);
    }
    bw_require_apart(sweep, &roots, is_mirrored);
}

static void run_sweep(bw_sweep *sweep, bw_ssa *results[]) {
    const bw_gradient_request *request = sweep->request;
    bw_expose_corners(sweep);
    mirror_memory(sweep);
    if (!bw_is_going(sweep)) return;
    const bool has_split = bw_split_loops(sweep);
    if ((bw_read_elements_directly(sweep) || has_split) && bw_is_going(sweep)) analyse(sweep);
    if (!bw_is_going(sweep)) return;
    bw_find_corners(sweep);
    bw_find_kinks(sweep);
    for (int i = 0; i < request->output_count; i++)
        bw_accumulate(sweep, request->outputs[i], request->adjoints[i]);
    bw_sweep_region(sweep, sweep->top);
    for (int i = 0; i < request->source_count; i++)
        results[i] = bw_adjoint_or_zeros(sweep, request->sources[i]);
}

bw_status bw_build_gradients(bw_builder *builder, const bw_gradient_request *request, bw_ssa *results[],
                             bw_error *err) {
    if (request->source_count == 0) return BW_OK;
    BW_TRY(check_request(request, err));
    bw_ssa *source = request->sources[0];
    bw_sweep sweep = {
        .vjp = {.builder = builder,
                .err = err,
                .is_differentiated = request->is_differentiated,
                .stand_in = source,
                .node = source->node},
        .request = request,
        .top = source->region,
        .first = source->node,
        .last = source->region->last,
        .start = request->sources[request->source_count - 1]->node,
    };
    const bw_region *region = builder->region;
    const int32_t site = builder->site;
    run_sweep(&sweep, results);
    bw_arena_free(&sweep.arena);
    while (builder->region != region)
        bw_builder_leave(builder, err);
    if (bw_is_going(&sweep)) builder->site = site;
    return sweep.vjp.status;
}
