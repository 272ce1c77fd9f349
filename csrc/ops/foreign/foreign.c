/* `ufunc` and `impure_ufunc`: broadcast some tensors, and run another library's loop over them. */
#include "ops/foreign/foreign.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/vjp.h"

enum {
    MOST_LOOPS = 1 << 16,
    SHORTEST_BLOCK = 64, /* whole vectors, so that no element's bits depend on the blocks */
    LONGEST_BLOCK = 1 << 13,
    SLOW_BLOCK_NS = 5000000,
};

/* ---- The table ---- */

static const bw_foreign_loop *loops[MOST_LOOPS];
static _Atomic int64_t loop_count;

bw_status bw_foreign_loop_add(const bw_foreign_loop *loop, int64_t *number, bw_error *err) {
    *number = atomic_load(&loop_count);
    if (*number == MOST_LOOPS)
        return bw_fail(err, BW_REFUSAL, "a process can trace at most %d loops of ufuncs", MOST_LOOPS);
    loops[*number] = loop;
    atomic_store(&loop_count, *number + 1);
    return BW_OK;
}

static const bw_foreign_loop *find_loop(int64_t number) {
    return number >= 0 && number < atomic_load(&loop_count) ? loops[number] : NULL;
}

bool bw_foreign_loop_is_elementwise(int64_t number) {
    const bw_foreign_loop *loop = find_loop(number);
    return loop != NULL && loop->core_axis_count == 0;
}

static int count_results(const int64_t attrs[]) {
    const bw_foreign_loop *loop = find_loop(attrs[0]);
    return loop == NULL ? 1 : loop->out_count;
}

static int dimension_of(const bw_foreign_loop *loop, int operand, int core_axis) {
    return loop->core_dimensions[loop->core_starts[operand] + core_axis];
}

/* ---- Inference ---- */

static bw_status check_types(const bw_infer *infer, const bw_foreign_loop *loop) {
    if (infer->in_count != loop->in_count && infer->in_count != loop->in_count + loop->out_count)
        return bw_infer_misuse(infer, "the loop's inputs, and none or all of its outputs");
    for (int i = 0; i < infer->in_count; i++) {
        if (infer->in[i]->dtype != loop->dtypes[i] || infer->in[i]->rank < loop->core_ranks[i])
            return bw_infer_misuse(infer, "the loop's dtypes and core axes");
    }
    return BW_OK;
}

static bw_status infer_outer_shape(bw_infer *infer, const bw_foreign_loop *loop, bw_type *outer) {
    bw_type types[BW_LOOP_OPERANDS];
    const bw_type *pointers[BW_LOOP_OPERANDS];
    for (int i = 0; i < infer->in_count; i++) {
        types[i] = *infer->in[i];
        types[i].rank -= loop->core_ranks[i];
        pointers[i] = &types[i];
    }
    const bw_type *const *whole = infer->in;
    infer->in = pointers;
    const bw_status status = bw_infer_broadcast(infer, 0, infer->in_count, outer);
    infer->in = whole;
    return status;
}

/* A mismatch is left to the run, which has the sizes for the message. */
static bw_status infer_dimensions(bw_infer *infer, const bw_foreign_loop *loop, int64_t sizes[]) {
    bool is_known[BW_LOOP_CORE_AXES] = {0};
    for (int dimension = 0; dimension < loop->dimension_count; dimension++) {
        sizes[dimension] = loop->fixed_sizes[dimension];
        is_known[dimension] = sizes[dimension] >= 0;
    }
    for (int i = 0; i < infer->in_count; i++) {
        const int64_t *core = infer->in[i]->shape + infer->in[i]->rank - loop->core_ranks[i];
        for (int axis = 0; axis < loop->core_ranks[i]; axis++) {
            const int dimension = dimension_of(loop, i, axis);
            if (!is_known[dimension])
                sizes[dimension] = core[axis];
            else if (!bw_sizes_proven_equal(sizes[dimension], core[axis]))
                bw_infer_may_raise(infer, BW_VALUE_ERROR);
            is_known[dimension] = true;
        }
    }
    for (int dimension = 0; dimension < loop->dimension_count; dimension++) {
        if (!is_known[dimension]) return bw_infer_misuse(infer, "outputs, for the sizes that no input has");
    }
    return BW_OK;
}

static bool is_impure(const bw_op *op) {
    return (op->traits & BW_TRAIT_DISTINCT) != 0;
}

static bw_status infer_ufunc(bw_infer *infer) {
    const bw_foreign_loop *loop = find_loop(infer->attrs[0]);
    if (loop == NULL) return bw_infer_misuse(infer, "the number of a loop");
    BW_TRY(check_types(infer, loop));
    bw_type outer = {0};
    int64_t sizes[BW_LOOP_CORE_AXES];
    BW_TRY(infer_outer_shape(infer, loop, &outer));
    BW_TRY(infer_dimensions(infer, loop, sizes));
    for (int result = 0; result < loop->out_count; result++) {
        const int operand = loop->in_count + result;
        bw_type *type = &infer->out[result];
        BW_TRY(bw_check_rank(outer.rank + loop->core_ranks[operand], infer->err));
        *type = outer;
        type->dtype = loop->dtypes[operand];
        for (int axis = 0; axis < loop->core_ranks[operand]; axis++)
            type->shape[type->rank++] = sizes[dimension_of(loop, operand, axis)];
        if (operand < infer->in_count && !bw_shapes_proven_equal(infer->in[operand], type))
            bw_infer_may_raise(infer, BW_VALUE_ERROR);
        BW_TRY(bw_check_total_size(type, infer->err));
    }
    if (is_impure(infer->op)) bw_infer_may_raise(infer, BW_HOST_EXCEPTION);
    return BW_OK;
}

/* ---- Running ---- */

/* One run of an op. */
typedef struct sweep {
    const bw_call *call;
    const bw_foreign_loop *loop;
    int count; /* of operands */
    const bw_tensor *operands[BW_LOOP_OPERANDS];
    int rank; /* of the axes that broadcast */
    int64_t shape[BW_MAX_RANK];
    int64_t sizes[1 + BW_LOOP_CORE_AXES]; /* these two are the loop's arguments */
    int64_t steps[BW_LOOP_OPERANDS + BW_LOOP_CORE_AXES];
} sweep;

static bw_status run_loop(const sweep *self, char *data[]) {
    const bw_call *call = self->call;
    const bool is_folding = call->host == NULL;
    if (self->loop->run(self->loop, data, self->sizes, self->steps, !is_folding)) return BW_OK;
    return bw_fail(call->err, is_folding ? BW_REFUSAL : BW_HOST_EXCEPTION, "`%s` raised an exception",
                   self->loop->name);
}

static bw_status run_on_scalars(sweep *self) {
    const bw_foreign_loop *loop = self->loop;
    char *data[BW_LOOP_OPERANDS];
    for (int i = 0; i < self->count; i++) {
        if (i >= loop->in_count)
            bw_tensor_set_scalar(bw_out(self->call, i - loop->in_count), loop->dtypes[i], (bw_scalar){0});
        data[i] = self->operands[i]->data;
        self->steps[i] = 0;
    }
    self->sizes[0] = 1;
    return run_loop(self, data);
}

static bw_label name_shape(const void *call, int input) {
    const bw_tensor *tensor = bw_in(call, input);
    return bw_shape_text(tensor->rank, tensor->shape);
}

static bw_status find_outer_shape(sweep *self) {
    const bw_call *call = self->call;
    self->rank = call->out_types[0].rank - self->loop->core_ranks[self->loop->in_count];
    for (int axis = 0; axis < self->rank; axis++) {
        self->shape[axis] = 1;
        for (int i = 0; i < call->in_count; i++) {
            const int own_axis = axis - self->rank + bw_in(call, i)->rank - self->loop->core_ranks[i];
            const int64_t size = own_axis < 0 ? 1 : bw_in(call, i)->shape[own_axis];
            if (size == 1) continue;
            if (self->shape[axis] != 1 && self->shape[axis] != size)
                return bw_fail_to_broadcast(call, call->in_count, name_shape, call->err);
            self->shape[axis] = size;
        }
    }
    return BW_OK;
}

static bw_status find_dimensions(sweep *self) {
    const bw_foreign_loop *loop = self->loop;
    int64_t *sizes = self->sizes + 1;
    for (int dimension = 0; dimension < loop->dimension_count; dimension++)
        sizes[dimension] = loop->fixed_sizes[dimension];
    for (int i = 0; i < self->call->in_count; i++) {
        const bw_tensor *tensor = bw_in(self->call, i);
        for (int axis = 0; axis < loop->core_ranks[i]; axis++) {
            const int64_t size = tensor->shape[tensor->rank - loop->core_ranks[i] + axis];
            int64_t *expected = &sizes[dimension_of(loop, i, axis)];
            if (*expected >= 0 && *expected != size)
                return bw_fail(
                    self->call->err, BW_VALUE_ERROR,
                    "%s: operand %d has a mismatch in its core dimension %d (size %lld is different "
                    "from %lld)",
                    loop->name, i, axis, (long long)size, (long long)*expected);
            *expected = size;
        }
    }
    return BW_OK;
}

/* An uninitialised tensor whose axes lie in memory in the same order. */
static bw_status new_in_order_of(const bw_tensor *model, bw_tensor *out, bw_error *err) {
    BW_TRY(bw_tensor_new(model->dtype, model->rank, model->shape, out, err));
    for (int axis = 0; axis < model->rank; axis++) {
        out->strides[axis] = bw_dtype_size(model->dtype);
        for (int other = 0; other < model->rank; other++) {
            const int64_t gap = llabs(model->strides[axis]) - llabs(model->strides[other]);
            const bool is_inside = gap > 0 || (gap == 0 && other > axis);
            if (is_inside && model->shape[other] > 0) out->strides[axis] *= model->shape[other];
        }
    }
    return BW_OK;
}

static bw_status make_output(const sweep *self, int result) {
    const bw_call *call = self->call;
    const bw_foreign_loop *loop = self->loop;
    const int operand = loop->in_count + result;
    int rank = self->rank;
    int64_t shape[BW_MAX_RANK];
    memcpy(shape, self->shape, (size_t)rank * sizeof *shape);
    for (int axis = 0; axis < loop->core_ranks[operand]; axis++)
        shape[rank++] = self->sizes[1 + dimension_of(loop, operand, axis)];
    if (operand >= call->in_count)
        return bw_tensor_new(loop->dtypes[operand], rank, shape, bw_out(call, result), call->err);

    const bw_tensor *given = bw_in(call, operand);
    if (!bw_has_shape(given, rank, shape))
        return bw_fail(call->err, BW_VALUE_ERROR,
                       "non-broadcastable output operand with shape %s doesn't match the broadcast shape %s",
                       bw_shape_text(given->rank, given->shape).text, bw_shape_text(rank, shape).text);
    if (bw_can_reuse(call, operand)) {
        bw_take(call, operand, call->out[result]);
        return BW_OK;
    }
    if (is_impure(call->op)) return bw_tensor_copy(given, bw_out(call, result), call->err);
    return new_in_order_of(given, bw_out(call, result), call->err);
}

static int64_t outer_stride(const sweep *self, int operand, int axis) {
    const bw_tensor *tensor = self->operands[operand];
    const int own_axis = axis - self->rank + tensor->rank - self->loop->core_ranks[operand];
    return own_axis < 0 || tensor->shape[own_axis] == 1 ? 0 : tensor->strides[own_axis];
}

static bool continues_row(const sweep *self, int axis, int64_t length) {
    for (int i = 0; i < self->count; i++) {
        if (outer_stride(self, i, axis) != length * self->steps[i]) return false;
    }
    return true;
}

/* Sets the steps of the longest row that the last axes make in all operands. Returns how many axes are left.
 */
static int find_row(sweep *self, int64_t *length) {
    *length = 1;
    for (int i = 0; i < self->count; i++)
        self->steps[i] = 0;
    int axis = self->rank - 1;
    for (; axis >= 0; axis--) {
        if (self->shape[axis] == 1) continue;
        if (*length > 1 && !continues_row(self, axis, *length)) break;
        for (int i = 0; *length == 1 && i < self->count; i++)
            self->steps[i] = outer_stride(self, i, axis);
        *length *= self->shape[axis];
    }
    return axis + 1;
}

static void find_core_steps(sweep *self) {
    const bw_foreign_loop *loop = self->loop;
    for (int i = 0; i < self->count; i++) {
        const bw_tensor *tensor = self->operands[i];
        for (int axis = 0; axis < loop->core_ranks[i]; axis++)
            self->steps[self->count + loop->core_starts[i] + axis] =
                tensor->strides[tensor->rank - loop->core_ranks[i] + axis];
    }
}

/* Moves `rows` on in C order, and says whether there was another. */
static bool next_row(const sweep *self, int rank, int64_t position[], char *rows[]) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        const bool wraps = ++position[axis] == self->shape[axis];
        const int64_t steps = wraps ? 1 - self->shape[axis] : 1;
        for (int i = 0; i < self->count; i++)
            rows[i] += steps * outer_stride(self, i, axis);
        if (!wraps) return true;
        position[axis] = 0;
    }
    return false;
}

static bool has_elements_to_write(const sweep *self) {
    for (int i = self->loop->in_count; i < self->count; i++) {
        if (bw_tensor_count(self->operands[i]) > 0) return true;
    }
    return false;
}

/* An element may take nanoseconds or milliseconds, so blocks grow only while they prove quick. */
typedef struct pace {
    int64_t shortest, block, unwatched, since_ns;
} pace;

static bool is_interrupted_after(pace *self, int64_t elements) {
    self->unwatched += elements;
    if (self->unwatched < self->block) return false;
    const int64_t now_ns = bw_coarse_now_nanoseconds();
    if (now_ns - self->since_ns > SLOW_BLOCK_NS)
        self->block = self->block > self->shortest ? self->block / 2 : self->block;
    else if (self->block < LONGEST_BLOCK)
        self->block *= 2;
    self->since_ns = now_ns;
    self->unwatched = 0;
    return bw_is_interrupted();
}

/* On this thread alone: a loop leaves its exception with the thread that runs it. */
static bw_status run_rows(sweep *self) {
    if (!has_elements_to_write(self)) return BW_OK;
    int64_t length = 0, position[BW_MAX_RANK] = {0};
    const int rank = find_row(self, &length);
    find_core_steps(self);
    char *rows[BW_LOOP_OPERANDS], *data[BW_LOOP_OPERANDS];
    for (int i = 0; i < self->count; i++)
        rows[i] = self->operands[i]->data;
    const int64_t shortest = self->loop->core_axis_count > 0 ? 1 : SHORTEST_BLOCK;
    pace speed = {shortest, shortest, 0, bw_coarse_now_nanoseconds()};
    do {
        for (int64_t start = 0; start < length; start += self->sizes[0]) {
            self->sizes[0] = length - start < speed.block ? length - start : speed.block;
            for (int i = 0; i < self->count; i++)
                data[i] = rows[i] + start * self->steps[i];
            BW_TRY(run_loop(self, data));
            if (is_interrupted_after(&speed, self->sizes[0])) return BW_OK;
        }
    } while (next_row(self, rank, position, rows));
    return BW_OK;
}

/* A gufunc that nothing is known of gets pointers to its inputs, and may write through them. */
static bw_status run_on_copies(sweep *self) {
    const int count = self->loop->in_count;
    bw_error *err = self->call->err;
    bw_tensor copies[BW_LOOP_OPERANDS];
    bw_status status = BW_OK;
    int made = 0;
    while (made < count && (status = bw_tensor_copy(self->operands[made], &copies[made], err)) == BW_OK) {
        self->operands[made] = &copies[made];
        made++;
    }
    if (status == BW_OK) status = run_rows(self);
    for (int i = 0; i < made; i++) {
        bw_tensor before = {0};
        if (status == BW_OK) status = bw_tensor_contiguous(bw_in(self->call, i), &before, err);
        const size_t bytes = (size_t)(bw_tensor_count(&copies[i]) * bw_dtype_size(copies[i].dtype));
        if (status == BW_OK && bytes > 0 && memcmp(before.data, copies[i].data, bytes) != 0)
            status = bw_fail(err, BW_REFUSAL, "`%s` wrote to one of its inputs, which a graph cannot follow.",
                             self->loop->name);
        bw_tensor_release(&before);
        bw_tensor_release(&copies[i]);
        self->operands[i] = bw_in(self->call, i);
    }
    return status;
}

static bw_status run_ufunc(const bw_call *call) {
    sweep self;
    const bw_foreign_loop *loop = loops[call->attrs[0]];
    self.call = call;
    self.loop = loop;
    self.count = loop->in_count + loop->out_count;
    for (int i = 0; i < self.count; i++)
        self.operands[i] = i < loop->in_count ? bw_in(call, i) : bw_out(call, i - loop->in_count);
    const bool has_cores = loop->core_axis_count > 0;
    if (!has_cores && call->in_count == loop->in_count && call->out_types[0].rank == 0)
        return run_on_scalars(&self);
    BW_TRY(find_outer_shape(&self));
    BW_TRY(find_dimensions(&self));
    for (int result = 0; result < loop->out_count; result++)
        BW_TRY(make_output(&self, result));
    return has_cores && is_impure(call->op) ? run_on_copies(&self) : run_rows(&self);
}

static void refuse_by_name(bw_vjp *vjp) {
    bw_vjp_refuse(vjp, loops[vjp->node->attrs[0]]->name);
}

static void emit_ufunc(bw_batch *batch) {
    const bw_node *node = batch->node;
    const bw_foreign_loop *loop = find_loop(node->attrs[0]);
    const int outer_rank = node->results[0]->type->rank - loop->core_ranks[loop->in_count];
    for (int i = 0; i < node->input_count; i++) {
        if (batch->varies[i] || i >= loop->in_count)
            batch->inputs[i] =
                bw_align(batch->code, bw_varying_input(batch, i), outer_rank + loop->core_ranks[i]);
    }
    bw_batch_again(batch, node->attrs, node->attr_count);
}

static const bw_batch_rule batch_ufunc = {NULL, emit_ufunc};

BW_OP(ufunc, .inputs = {1, BW_LOOP_OPERANDS}, .attrs = {1, 1}, .count_results = count_results,
      .infer = infer_ufunc, .run = run_ufunc, .vjp = refuse_by_name, .batch = &batch_ufunc);

BW_OP(impure_ufunc, .inputs = {1, BW_LOOP_OPERANDS}, .attrs = {1, 1}, .count_results = count_results,
      .traits = BW_TRAIT_DISTINCT, .infer = infer_ufunc, .run = run_ufunc, .vjp = refuse_by_name);
