/* histogram: counts or weighs values by bin, a block at a time, with totals of its own for each part. */
#include <math.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/loops/map.h"
#include "kernels/sort/search.h"
#include "ops/layout.h"
#include "ops/vjp.h"

enum { VALUES, EDGES, WEIGHTS };
enum {
    BLOCK = 1024,
    MOST_PARTS = 16,
    SHORTEST_PART = 1 << 14,
    VALUES_PER_SLOT = 8, /* in a part, at least, so that its totals cost little */
};

static bw_status fail_weights(bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "weights should have the same shape as a.");
}

static bw_status infer_histogram(bw_infer *infer) {
    const bw_type *x = infer->in[VALUES], *edges = infer->in[EDGES];
    if (x->rank != 1 || !bw_dtype_is_float(x->dtype) || !bw_types_alike(x, edges))
        return bw_infer_misuse(infer, "two vectors of float32, or of float64");
    const bool weighs = infer->in_count > WEIGHTS;
    if (weighs && (infer->in[WEIGHTS]->rank != 1 || infer->in[WEIGHTS]->dtype != BW_FLOAT64))
        return bw_infer_misuse(infer, "a float64 vector of weights");
    if (weighs && !bw_infer_may_equal(infer, x->shape[0], infer->in[WEIGHTS]->shape[0]))
        return fail_weights(infer->err);
    const int64_t count = edges->shape[0];
    const int64_t bins = bw_size_is_constant(count) ? count - (count > 0) : BW_ANY_SIZE;
    *infer->out = (bw_type){.dtype = weighs ? BW_FLOAT64 : BW_INT64, .rank = 1, .shape = {bins}};
    return BW_OK;
}

/* A value's slot is the number of edges that it passes, so the first and the last collect what is outside. */
typedef struct job {
    bw_search search;
    bw_sequence values, weights;
    int64_t part_length, slots;
    char *totals; /* for each part */
} job;

static void add_block(const job *self, int64_t first, int64_t count, void *totals) {
    const bw_sequence values = bw_subsequence(self->values, first, count);
    int64_t slots[BLOCK];
    bw_search_run(&self->search, values, true, slots);
    const int64_t beyond = self->slots - 1;
    const double last_edge = bw_real_at(self->search.sorted, beyond - 1);
    const bool weighs = self->weights.data != NULL;
    const char *weight = weighs ? self->weights.data + first * self->weights.step : NULL;
    const int64_t step = self->weights.step;
    for (int64_t i = 0; i < count; i++) {
        int64_t slot = slots[i];
        if (__builtin_expect(slot == beyond, 0)) /* the last bin is closed */
            slot -= bw_real_at(values, i) == last_edge || isnan(last_edge);
        if (weighs)
            ((double *)totals)[slot] += *(const double *)(weight + i * step);
        else
            ((int64_t *)totals)[slot]++;
    }
}

static void add_part(void *context, int64_t begin, int64_t end) {
    const job *self = context;
    const size_t bytes = (size_t)self->slots * sizeof(double);
    char *totals = self->totals + (size_t)(begin / self->part_length) * bytes;
    memset(totals, 0, bytes);
    for (int64_t first = begin; first < end; first += BLOCK) {
        if ((first - begin) % BW_CHUNK_PLAIN == 0 && bw_is_interrupted()) return;
        add_block(self, first, bw_lesser(BLOCK, end - first), totals);
    }
}

static bw_status add_parts(job *self, const bw_tensor *out, bw_error *err) {
    const int64_t count = self->values.length, size = sizeof(double);
    int64_t parts = MOST_PARTS;
    while (parts > 1 && (count / parts < SHORTEST_PART || count / parts / VALUES_PER_SLOT < self->slots))
        parts /= 2;
    self->part_length = (count - 1) / parts + 1;
    bw_tensor totals;
    BW_TRY(bw_tensor_new(out->dtype, 2, (int64_t[]){parts, self->slots}, &totals, err));
    self->totals = totals.data;
    bw_parallel_for(count, self->part_length, add_part, self);
    const bw_loop add = bw_current_loops()->map[BW_SCALAR_add][out->dtype];
    for (int64_t part = 0; part < parts; part++)
        add(out->data, (const void *[]){out->data, totals.data + (part * self->slots + 1) * size},
            out->shape[0]);
    bw_tensor_release(&totals);
    return BW_OK;
}

static bw_sequence sequence_of(const bw_tensor *vector) {
    return (bw_sequence){vector->dtype, vector->data, vector->strides[0], vector->shape[0]};
}

static bw_status run_histogram(const bw_call *call) {
    const bw_sequence edges = sequence_of(bw_in(call, EDGES));
    job self = {.values = sequence_of(bw_in(call, VALUES))};
    if (call->in_count > WEIGHTS) {
        self.weights = sequence_of(bw_in(call, WEIGHTS));
        if (self.weights.length != self.values.length) return fail_weights(call->err);
    }
    bw_tensor *out = bw_out(call, 0);
    const int64_t bins = edges.length - (edges.length > 0);
    BW_TRY(bw_tensor_new(call->out_types[0].dtype, 1, &bins, out, call->err));
    memset(out->data, 0, (size_t)bins * sizeof(double));
    if (bins == 0 || self.values.length == 0) return BW_OK;
    self.slots = bins + 2;
    BW_TRY(bw_search_start(&self.search, edges, self.values.length, call->err));
    const bw_status status = add_parts(&self, out, call->err);
    bw_search_end(&self.search);
    return status;
}

/* Each weight gets its bin's adjoint. The values and the edges get nothing. */
static void vjp_histogram(bw_vjp *vjp) {
    if (vjp->node->input_count <= WEIGHTS || !bw_wants(vjp, WEIGHTS)) return;
    bw_ssa *x = bw_saved_input(vjp, VALUES), *edges = bw_saved_input(vjp, EDGES);
    bw_ssa *last = bw_emit(vjp, "gather", BW_VALUES(edges, bw_integer(vjp, -1)), BW_ATTRS(0));
    bw_ssa *is_last = bw_emit(vjp, "cast", BW_VALUES(BW_EMIT(vjp, "equal", x, last)), BW_ATTRS(BW_INT64));
    bw_ssa *passed = bw_emit(vjp, "searchsorted", BW_VALUES(edges, x), BW_ATTRS(true));
    bw_ssa *zero = BW_EMIT(vjp, "full", bw_real(vjp, 0), bw_integer(vjp, 1));
    bw_ssa *by_slot = bw_emit(vjp, "concatenate", BW_VALUES(zero, vjp->adjoints[0], zero), BW_ATTRS(0));
    bw_ssa *slots = BW_EMIT(vjp, "subtract", passed, is_last);
    bw_give(vjp, WEIGHTS, bw_emit(vjp, "gather", BW_VALUES(by_slot, slots), BW_ATTRS(0)));
}

BW_OP(histogram, .inputs = {2, 3}, .results = 1, .infer = infer_histogram, .run = run_histogram,
      .vjp = vjp_histogram);
