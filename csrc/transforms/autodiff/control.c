/* Reverses `cond` and `while`. The adjoints of the outer values that a region uses are *totals*: they pass
 * through the reverse op as results or carried values, so that the rules inside can add to them in place. */
#include "ir/functions.h"
#include "transforms/autodiff/sweep.h"
#include "transforms/trips.h"

typedef struct collector {
    bw_sweep *sweep;
    const bw_node *control;
    bw_ssa_array *values;
} collector;

static void collect_values(const collector *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        const bw_facts *own = bw_facts_of(self->sweep, values[i]);
        if (!own->is_active || own->shadow_kind != BW_NO_SHADOW) continue;
        bw_ssa *home = bw_home_of(self->sweep, values[i]);
        bw_facts *facts = bw_facts_of(self->sweep, home);
        if (home->region->depth > self->control->region->depth || facts->taker == self->control) continue;
        facts->taker = self->control;
        bw_sweep_push(self->sweep, self->values, home);
        for (int kind = 0; kind < BW_SHADOW_COUNT; kind++)
            if (facts->shadows[kind] != NULL) bw_sweep_push(self->sweep, self->values, facts->shadows[kind]);
    }
}

static bool collect_node(void *context, const bw_node *node) {
    const collector *self = context;
    bool is_active = false;
    for (int i = 0; i < node->result_count; i++)
        is_active = is_active || bw_facts_of(self->sweep, node->results[i])->is_active;
    for (int i = 0; i < node->region_count; i++)
        collect_values(self, node->regions[i]->yields.items, node->regions[i]->yields.count);
    if ((is_active || node->region_count > 0) && node != self->control)
        collect_values(self, node->inputs, node->input_count);
    if (is_active && bw_is_call(node) &&
        bw_function_entered_by(node)->region->depth < self->control->region->depth) {
        const bw_ssa_array *totals = bw_totals_of_call(self->sweep, node);
        collect_values(self, totals->items, totals->count);
    }
    return true;
}

void bw_collect_totals(bw_sweep *sweep, const bw_node *control, bw_ssa_array *values) {
    collector self = {sweep, control, values};
    collect_node(&self, control);
    for (int i = 0; i < control->region_count; i++)
        bw_region_visit(control->regions[i], collect_node, &self);
}

/* Builds one reverse side, and leaves the totals as they were. `after` gets what the side makes of them. */
static bw_region *reverse_side(bw_sweep *sweep, const bw_region *side, const bw_ssa_array *totals,
                               bw_ssa *after[]) {
    const bw_node *cond = side->owner;
    bw_ssa **before = bw_sweep_alloc(sweep, totals->count, sizeof *before);
    bw_region *region = bw_enter_new_region(&sweep->vjp);
    if (region == NULL) return NULL;
    for (int i = 0; i < totals->count; i++)
        before[i] = bw_facts_of(sweep, totals->items[i])->adjoint;
    for (int i = 0; i < cond->result_count && bw_is_going(sweep); i++) {
        bw_ssa *adjoint = bw_facts_of(sweep, cond->results[i])->adjoint;
        if (adjoint != NULL) bw_accumulate(sweep, side->yields.items[i], adjoint);
        bw_pass_shadows(sweep, cond->results[i], side->yields.items[i]);
    }
    bw_sweep_region(sweep, side);
    for (int i = 0; i < totals->count; i++) {
        after[i] = bw_adjoint_or_zeros(sweep, totals->items[i]);
        bw_facts_of(sweep, totals->items[i])->adjoint = before[i];
    }
    return bw_leave(&sweep->vjp) ? region : NULL;
}

void bw_reverse_cond(bw_sweep *sweep, bw_node *cond) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa_array totals = {0};
    bw_collect_totals(sweep, cond, &totals);
    const int count = totals.count;
    bw_ssa **if_true = bw_sweep_alloc(sweep, count, sizeof *if_true);
    bw_ssa **if_false = bw_sweep_alloc(sweep, count, sizeof *if_false);
    bw_ssa **results = bw_sweep_alloc(sweep, count, sizeof *results);
    bw_ssa *test = bw_fetch(sweep, cond->inputs[0]);
    bw_region *true_side = reverse_side(sweep, cond->regions[0], &totals, if_true);
    bw_region *false_side = reverse_side(sweep, cond->regions[1], &totals, if_false);
    if (!BW_ATTEMPT(sweep, bw_build_cond(vjp->builder, test, true_side, if_true, false_side, if_false, count,
                                         results, vjp->err)))
        return;
    for (int i = 0; i < count; i++)
        bw_facts_of(sweep, totals.items[i])->adjoint = bw_conform(sweep, results[i], totals.items[i]->type);
}

/* A reverse loop carries a count of its trips, the adjoints of the forward loop's active carried values,
 * and then the totals. `forward` says whose adjoint each one is, with NULL for the count. */
typedef struct carried_set {
    bw_ssa_array forward, initial;
    int first_total;
} carried_set;

void bw_accumulate_like(bw_sweep *sweep, const bw_ssa *model, bw_ssa *value, bw_ssa *share) {
    const bw_shadow kind = bw_facts_of(sweep, model)->shadow_kind;
    if (kind != BW_NO_SHADOW) value = bw_shadow_of(sweep, value, kind);
    if (value != NULL) bw_accumulate(sweep, value, share);
}

bw_ssa *bw_adjoint_like(bw_sweep *sweep, const bw_ssa *model, bw_ssa *value) {
    const bw_shadow kind = bw_facts_of(sweep, model)->shadow_kind;
    bw_ssa *holder = kind == BW_NO_SHADOW ? value : bw_shadow_of(sweep, value, kind);
    return holder != NULL ? bw_adjoint_or_zeros(sweep, holder) : bw_zeros(&sweep->vjp, value->type);
}

static carried_set gather_carried(bw_sweep *sweep, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    carried_set set = {0};
    bw_sweep_push(sweep, &set.forward, NULL);
    bw_sweep_push(sweep, &set.initial, bw_integer(&sweep->vjp, 0));
    for (int i = 0; i < loop->result_count && bw_is_going(sweep); i++) {
        bw_ssa *carried = body->parameters.items[i];
        for (bw_shadow kind = 0; kind < BW_SHADOW_COUNT && bw_facts_of(sweep, carried)->is_active; kind++) {
            bw_ssa *model = kind == BW_NO_SHADOW ? carried : bw_shadow_of(sweep, carried, kind);
            if (model == NULL) continue;
            bw_sweep_push(sweep, &set.forward, model);
            bw_sweep_push(sweep, &set.initial, bw_adjoint_like(sweep, model, loop->results[i]));
        }
    }
    set.first_total = set.forward.count;
    bw_collect_totals(sweep, loop, &set.forward);
    for (int i = set.first_total; i < set.forward.count; i++)
        bw_sweep_push(sweep, &set.initial, bw_adjoint_or_zeros(sweep, set.forward.items[i]));
    return set;
}

/* Whether a forward value has the same sizes on every trip. Its adjoint then has too. */
static bool keeps_sizes(const bw_sweep *sweep, const bw_ssa *value, const bw_region *body) {
    if (value == NULL) return true;
    for (int axis = 0; axis < value->type->rank && !value->type->is_list; axis++) {
        const int64_t size = value->type->shape[axis];
        if (bw_size_is_symbol(size) &&
            bw_symbol_source(sweep->vjp.builder->graph, size)->origin->region == body)
            return false;
    }
    return !value->type->is_list;
}

static bw_ssa *carry(bw_sweep *sweep, const bw_ssa *initial, bool has_same_sizes) {
    bw_type type = *initial->type;
    for (int axis = 0; axis < type.rank && !has_same_sizes; axis++)
        if (type.is_list || !bw_size_is_constant(type.shape[axis])) type.shape[axis] = BW_ANY_SIZE;
    bw_ssa *carried = NULL;
    return BW_ATTEMPT(sweep, bw_build_carried(sweep->vjp.builder, &type, &carried, sweep->vjp.err))
               ? carried
               : sweep->vjp.stand_in;
}

/* It counts upwards, as the loops of a nest do. */
static void reverse_body(bw_sweep *sweep, bw_open_loop *open, const carried_set *set, bw_ssa *last_turn,
                         bw_ssa *following[]) {
    bw_vjp *vjp = &sweep->vjp;
    const int count = set->forward.count;
    for (int i = 0; i < count; i++)
        following[i] =
            carry(sweep, set->initial.items[i], keeps_sizes(sweep, set->forward.items[i], open->body));
    open->turn = BW_EMIT(vjp, "subtract", last_turn, following[0]);
    sweep->loop = open;
    for (int i = set->first_total; i < count; i++) {
        const bw_ssa *total = set->forward.items[i];
        bw_facts_of(sweep, total)->adjoint = bw_conform(sweep, following[i], total->type);
    }
    for (int i = 1; i < set->first_total; i++)
        bw_accumulate_like(sweep, set->forward.items[i],
                           open->body->yields.items[set->forward.items[i]->position + 1], following[i]);
    bw_sweep_region(sweep, open->body);
    for (int i = 1; i < count; i++) {
        bw_ssa *carried = following[i];
        following[i] = bw_adjoint_or_zeros(sweep, set->forward.items[i]);
        if (!keeps_sizes(sweep, set->forward.items[i], open->body)) continue;
        const bw_sizes sizes = bw_sizes_of(vjp, carried);
        following[i] = bw_fit(vjp, following[i], &sizes);
    }
    following[0] = BW_EMIT(vjp, "add", following[0], bw_integer(vjp, 1));
    sweep->loop = open->outer;
}

/* All the rows that a reverse loop had for one factor of a product. Products often share their adjoint. */
static bw_ssa *recorded_rows(bw_sweep *sweep, const bw_product *product, bw_ssa *factor) {
    bw_vjp *vjp = &sweep->vjp;
    bw_facts *facts = bw_facts_of(sweep, factor);
    if (facts->rows_of == product->region) return facts->rows;
    bw_ssa *tape = bw_tape(sweep, factor, product->region, product->region->last, vjp->builder->region);
    bw_ssa *rows = bw_emit(vjp, "list_stack", BW_VALUES(tape), BW_ATTRS(true));
    if (factor->type->rank == 2)
        rows = BW_EMIT(vjp, "reshape", rows, bw_integer(vjp, -1), bw_integer(vjp, factor->type->shape[1]));
    facts->rows_of = product->region;
    facts->rows = rows;
    return rows;
}

void bw_finish_products(bw_sweep *sweep, const bw_product *product) {
    for (; product != NULL && bw_is_going(sweep); product = product->next) {
        bw_ssa *left = bw_swap_last_axes(&sweep->vjp, recorded_rows(sweep, product, product->left));
        bw_ssa *right = recorded_rows(sweep, product, product->right);
        bw_accumulate(sweep, product->target, BW_EMIT(&sweep->vjp, "matmul", left, right));
    }
}

/* How many trips a loop made, or less than one if it made none. */
static bw_ssa *trips_of(bw_sweep *sweep, bw_node *loop) {
    bw_vjp *vjp = &sweep->vjp;
    const bw_counting counting = bw_counting_of(loop);
    if (counting.counter == NULL)
        return bw_fetch_exactly(sweep, bw_count_runs(sweep, loop->regions[0], loop->region));
    bw_ssa *start = bw_fetch_exactly(sweep, counting.start), *bound = bw_fetch_exactly(sweep, counting.bound);
    const bw_tensor *known = bw_ssa_constant(start);
    return known != NULL && known->scalar.i64 == 0 ? bound : BW_EMIT(vjp, "subtract", bound, start);
}

void bw_reverse_loop(bw_sweep *sweep, bw_node *loop) {
    bw_vjp *vjp = &sweep->vjp;
    bw_open_loop open = {sweep->loop, loop->regions[0], .run = bw_replayed(sweep, loop->results[0])->node};
    bw_ssa *trips = trips_of(sweep, open.run), *first_test = BW_EMIT(vjp, "less", bw_integer(vjp, 0), trips);
    bw_ssa *last_turn = BW_EMIT(vjp, "subtract", trips, bw_integer(vjp, 1));
    const carried_set set = gather_carried(sweep, loop);
    const int count = set.forward.count;
    bw_ssa **following = bw_sweep_alloc(sweep, count, sizeof *following);
    bw_ssa **results = bw_sweep_alloc(sweep, count, sizeof *results);
    bw_region *body = open.reverse = bw_enter_new_region(&sweep->vjp);
    if (body == NULL) return;
    reverse_body(sweep, &open, &set, last_turn, following);
    vjp->builder->site = loop->site;
    bw_ssa *next_test = BW_EMIT(vjp, "less", following[0], trips);
    if (!bw_leave(&sweep->vjp) ||
        !BW_ATTEMPT(sweep, bw_build_loop(vjp->builder, body, first_test, set.initial.items, next_test,
                                         following, count, results, vjp->err)))
        return;
    for (int i = set.first_total; i < count; i++) {
        const bw_ssa *total = set.forward.items[i];
        bw_facts_of(sweep, total)->adjoint = bw_conform(sweep, results[i], total->type);
    }
    for (int i = 1; i < set.first_total; i++)
        bw_accumulate_like(sweep, set.forward.items[i], loop->inputs[set.forward.items[i]->position + 1],
                           results[i]);
    vjp->builder->site = loop->site;
    bw_finish_products(sweep, open.products);
}
