/* Reverses a `function` with another one, which has a call for each of its calls. The forward runs of the
 * body are numbered as they return, and a reverse run is told which one it undoes. It also takes the adjoints
 * of the results, and gives those of the parameters. The totals pass in and out. */
#include "ir/functions.h"
#include "transforms/autodiff/threading.h"

typedef struct bw_reverse_signature {
    bw_ssa_array results, parameters, totals; /* forward values and shadows, whose adjoints pass */
    int count_position;                       /* of the forward result that counts the runs so far */
    bw_type *types;                           /* of the reverse results */
} signature;

static void add_active(bw_sweep *sweep, bw_ssa_array *array, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        const bw_facts *facts = bw_facts_of(sweep, values[i]);
        if (!facts->is_active) continue;
        bw_sweep_push(sweep, array, values[i]);
        for (bw_shadow kind = 0; kind < BW_SHADOW_COUNT; kind++)
            if (facts->shadows[kind] != NULL) bw_sweep_push(sweep, array, facts->shadows[kind]);
    }
}

static bw_type adjoint_type(const bw_ssa *value) {
    bw_type type = bw_forget_symbols(value->type, NULL);
    for (int axis = 0; type.is_list && axis < type.rank; axis++)
        type.shape[axis] = BW_ANY_SIZE;
    return type;
}

static bw_ssa *returned(const signature *self, int position) {
    const int count = self->parameters.count;
    return position < count ? self->parameters.items[position] : self->totals.items[position - count];
}

/* What the reverse of a `function` or a `call` takes and gives. */
static bw_invocation invocation_for(bw_sweep *sweep, const signature *self, const bw_node *entry) {
    bw_ssa_array given = {0};
    const bw_node *run = bw_replayed(sweep, entry->results[0])->node;
    bw_ssa *runs = bw_fetch_exactly(sweep, run->results[self->count_position]);
    bw_sweep_push(sweep, &given, BW_EMIT(&sweep->vjp, "subtract", runs, bw_integer(&sweep->vjp, 1)));
    for (int i = 0; i < self->results.count; i++) {
        const bw_ssa *model = self->results.items[i];
        bw_sweep_push(sweep, &given, bw_adjoint_like(sweep, model, entry->results[model->position]));
    }
    for (int i = 0; i < self->totals.count; i++)
        bw_sweep_push(sweep, &given, bw_adjoint_or_zeros(sweep, self->totals.items[i]));
    return (bw_invocation){given.items, given.count, self->types,
                           self->parameters.count + self->totals.count};
}

static void set_totals(bw_sweep *sweep, const signature *self, bw_ssa *const adjoints[]) {
    for (int i = 0; i < self->totals.count; i++) {
        const bw_ssa *total = self->totals.items[i];
        bw_facts_of(sweep, total)->adjoint = bw_conform(sweep, adjoints[i], total->type);
    }
}

static void take_results(bw_sweep *sweep, const signature *self, const bw_node *entry,
                         bw_ssa *const results[]) {
    set_totals(sweep, self, results + self->parameters.count);
    for (int i = 0; i < self->parameters.count; i++) {
        const bw_ssa *model = self->parameters.items[i];
        bw_accumulate_like(sweep, model, entry->inputs[model->position], results[i]);
    }
}

static bw_ssa *add_parameter(bw_sweep *sweep, const bw_ssa *like) {
    const bw_type type = adjoint_type(like);
    bw_ssa *parameter = NULL;
    return BW_ATTEMPT(sweep, bw_build_carried(sweep->vjp.builder, &type, &parameter, sweep->vjp.err))
               ? parameter
               : sweep->vjp.stand_in;
}

/* Returns what it yields. */
static bw_ssa **reverse_body(bw_sweep *sweep, bw_open_loop *open) {
    const signature *self = open->signature;
    const int taken = self->results.count + self->totals.count;
    const int given = self->parameters.count + self->totals.count;
    bw_ssa **adjoints = bw_sweep_alloc(sweep, taken + given, sizeof *adjoints);
    if (adjoints == NULL) return NULL;
    open->turn = add_parameter(sweep, bw_integer(&sweep->vjp, 0));
    for (int i = 0; i < taken; i++)
        adjoints[i] =
            add_parameter(sweep, i < self->results.count ? self->results.items[i]
                                                         : self->totals.items[i - self->results.count]);
    sweep->loop = open;
    set_totals(sweep, self, adjoints + self->results.count);
    for (int i = 0; i < self->results.count; i++) {
        const bw_ssa *model = self->results.items[i];
        bw_accumulate_like(sweep, model, open->body->yields.items[model->position], adjoints[i]);
    }
    bw_sweep_region(sweep, open->body);
    for (int i = 0; i < given; i++)
        adjoints[taken + i] = bw_adjoint_or_zeros(sweep, returned(self, i));
    sweep->loop = open->outer;
    return adjoints + taken;
}

void bw_reverse_function(bw_sweep *sweep, bw_node *function) {
    bw_vjp *vjp = &sweep->vjp;
    bw_region *body = function->regions[0];
    signature self = {0};
    add_active(sweep, &self.results, function->results, function->result_count);
    add_active(sweep, &self.parameters, body->parameters.items, body->parameters.count);
    bw_collect_totals(sweep, function, &self.totals);
    const int count = self.parameters.count + self.totals.count;
    self.types = bw_sweep_alloc(sweep, count, sizeof *self.types);
    bw_ssa **results = bw_sweep_alloc(sweep, count, sizeof *results);
    if (!bw_is_going(sweep)) return;
    for (int i = 0; i < count; i++)
        self.types[i] = adjoint_type(returned(&self, i));
    bw_open_loop open = {sweep->loop, body, bw_replayed(sweep, function->results[0])->node,
                         .signature = &self};
    self.count_position =
        bw_count_runs(sweep, open.run->regions[0], bw_open_around(open.run->region))->position;
    if (!bw_is_going(sweep)) return;
    const bw_invocation given = invocation_for(sweep, &self, function);
    open.reverse = bw_enter_new_region(vjp);
    bw_ssa **yields = reverse_body(sweep, &open);
    if (!bw_leave(vjp) ||
        !BW_ATTEMPT(sweep, bw_build_function(vjp->builder, open.reverse, yields, &given, results, vjp->err)))
        return;
    take_results(sweep, &self, function, results);
    vjp->builder->site = function->site;
    bw_finish_products(sweep, open.products);
}

/* The function that is being reversed for a call, and how many others lie between. */
static const signature *signature_for(const bw_sweep *sweep, const bw_node *call, int64_t *level) {
    const bw_region *body = bw_function_entered_by(call)->regions[0];
    const bw_open_loop *open = sweep->loop;
    for (*level = 0; open->body != body; open = open->outer)
        *level += open->signature != NULL;
    return open->signature;
}

const bw_ssa_array *bw_totals_of_call(const bw_sweep *sweep, const bw_node *call) {
    return &signature_for(sweep, call, &(int64_t){0})->totals;
}

void bw_reverse_call(bw_sweep *sweep, bw_node *call) {
    int64_t level = 0;
    const signature *self = signature_for(sweep, call, &level);
    const bw_invocation given = invocation_for(sweep, self, call);
    bw_ssa **results = bw_sweep_alloc(sweep, given.result_count, sizeof *results);
    if (BW_ATTEMPT(sweep, bw_build_call(sweep->vjp.builder, level, false, &given, results, sweep->vjp.err)))
        take_results(sweep, self, call, results);
}
