#include "loops/runtime.h"

#include <sched.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "ir/structure.h"
#include "kernels/linalg/gemm.h"
#include "kernels/loops/reduce.h"
#include "loops/nest.h"
#include "ops/indexing/index.h"
#include "ops/registry.h"

enum {
    TASKS_PER_THREAD = 8,
    TURNS_TOGETHER = 32, /* so that tasks of cheap turns hold whole vectors and whole cache lines */
};

#define CHEAPEST_TASK 4000.0 /* cycles */
#define CYCLES_PER_SAVED_BYTE 0.5

/* The host's exceptions can be raised only on the thread that called, so a task notes its failure. */
typedef struct bw_task_failure {
    bool is_noted;
    bw_failure kind;
    int node, count;
    bw_scalar operands[BW_MOST_OPERANDS];
} bw_task_failure;

static const bw_node *node_of(const bw_nest_run *run, int node) {
    return run->nodes[run->node_ids[node]];
}

/* ---- Ops and their errors ---- */

/* An array whose elements do not matter. */
static const bw_scalar *make_stand_in(bw_dtype dtype, int rank, const bw_scalar sizes[], bw_buffer *nothing,
                                      bw_value *out) {
    static const bw_scalar zero = {0};
    *out = (bw_value){.tensor = {nothing, (char *)&zero, .dtype = dtype, .rank = rank}};
    for (int axis = 0; axis < rank; axis++)
        out->tensor.shape[axis] = sizes[axis].i64;
    return sizes + rank;
}

static const bw_scalar *make_scalar(bw_dtype dtype, const bw_scalar operands[], bw_value *out) {
    const bw_dtype part = bw_dtype_part(dtype);
    bw_scalar value = bw_scalar_load(part, operands++);
    if (part != dtype) bw_element_copy(part, (char *)&value + bw_dtype_size(part), operands++);
    out->list = NULL;
    bw_tensor_set_scalar(&out->tensor, dtype, value);
    return operands;
}

static bw_status run_node(const bw_nest_run *run, const bw_node *node, const bw_scalar operands[],
                          bw_scalar *result) {
    bw_buffer nothing = {.references = 1, .flags = BW_BUFFER_CONSTANT};
    bw_value values[BW_MOST_OPERANDS], out, *in[BW_MOST_OPERANDS];
    const int first = node->op == &bw_op_check;
    for (int i = first; i < node->input_count; i++) {
        const bw_type *type = node->inputs[i]->type;
        in[i] = &values[i];
        operands = type->rank == 0 ? make_scalar(type->dtype, operands, in[i])
                                   : make_stand_in(type->dtype, type->rank, operands, &nothing, in[i]);
    }
    bw_value_init(&out);
    const bw_call call = {.op = first ? &bw_op_raise : node->op,
                          .in = in + first,
                          .out = (bw_value *[]){&out},
                          .in_count = node->input_count - first,
                          .out_count = node->result_count,
                          .attrs = node->attrs,
                          .attr_count = node->attr_count,
                          .out_types = node->result_types,
                          .detail = node->detail,
                          .host = run->host,
                          .err = run->err};
    const bw_status status = call.op->run(&call);
    if (status == BW_OK && result != NULL) *result = bw_scalar_load(out.tensor.dtype, &out.tensor.scalar);
    bw_value_release(&out);
    return status;
}

static bw_status apply(bw_nest_run *run, int number, const bw_scalar operands[], bw_scalar *result) {
    const bw_node *node = node_of(run, number);
    bw_status status;
    if (node->op->run_on_scalars != NULL) {
        uint64_t words[BW_MOST_SCALARS];
        for (int i = 0; i < node->input_count; i++)
            words[i] = operands[i].u64;
        status = node->op->run_on_scalars(run->host, node->attrs, words, &result->u64, run->err);
    } else {
        status = run_node(run, node, operands, result);
    }
    if (status != BW_OK) run->err->site = node->site;
    return status;
}

static bw_status fail_assignment(const bw_scalar operands[], bw_error *err) {
    int64_t shapes[2][BW_NEST_RANK];
    int ranks[2];
    for (int i = 0; i < 2; i++) {
        ranks[i] = (int)(operands++)->i64;
        for (int axis = 0; axis < ranks[i]; axis++)
            shapes[i][axis] = (operands++)->i64;
    }
    return bw_fail_assignment(ranks[1], shapes[1], ranks[0], shapes[0], err);
}

static bw_status raise_failure(const bw_nest_run *run, bw_failure kind, const bw_node *node,
                               const bw_scalar operands[]) {
    switch (kind) {
    case BW_FAILS_BY_OP:
        return run_node(run, node, operands, NULL);
    case BW_FAILS_INDEX:
        return bw_fail_out_of_bounds(operands[0].i64, operands[1].i64, operands[2].i64, run->err);
    case BW_FAILS_ASSIGNMENT:
        return fail_assignment(operands, run->err);
    default:
        return bw_check_destination(run->arrays[operands[0].i64], run->err);
    }
}

static bw_status fail(bw_nest_run *run, bw_failure kind, int number, const bw_scalar operands[], int count) {
    if (run->failure != NULL) {
        *run->failure = (bw_task_failure){true, kind, number, count, .operands = {{{0}}}};
        for (int i = 0; i < count; i++)
            run->failure->operands[i] = operands[i];
        return BW_HOST_EXCEPTION;
    }
    const bw_node *node = node_of(run, number);
    bw_status status = raise_failure(run, kind, node, operands);
    if (status == BW_OK)
        status = bw_fail(run->err, BW_INTERNAL_ERROR, "%s failed only in a compiled loop", node->op->name);
    run->err->site = node->site;
    return status;
}

/* ---- Vectors and memory ---- */

static bw_status reduce(bw_nest_run *run, int combiner, bw_dtype dtype, int64_t length, bw_strided_run vector,
                        bw_scalar *result) {
    bw_tensor tensor; /* field by field, since zeroing it would take longer than a short sum */
    tensor.buffer = NULL;
    tensor.data = (char *)vector.data;
    tensor.dtype = dtype;
    tensor.rank = 1;
    tensor.shape[0] = length;
    tensor.strides[0] = vector.step;
    return bw_reduce((bw_combiner)combiner, &tensor, 1, result, run->err);
}

static double dot(bw_dtype dtype, int64_t length, bw_strided_run left, bw_strided_run right) {
    return bw_gemm_dot(dtype, length, (bw_matrix){left.data, 0, left.step},
                       (bw_matrix){right.data, right.step, 0});
}

static bw_status grow(bw_nest_run *run, int node, bw_buffer **buffer, int64_t bytes) {
    bw_buffer_release(*buffer);
    *buffer = NULL;
    const bw_status status = bw_buffer_new((size_t)bytes, buffer, run->err);
    if (status != BW_OK) run->err->site = node_of(run, node)->site;
    return status;
}

static bw_status own(bw_tensor *tensor, bool must_be_dense, bw_error *err) {
    if (bw_tensor_is_unique(tensor) && (!must_be_dense || bw_tensor_is_contiguous(tensor))) return BW_OK;
    bw_tensor copy;
    BW_TRY(bw_tensor_copy(tensor, &copy, err));
    bw_tensor_release(tensor);
    bw_tensor_move(&copy, tensor);
    return BW_OK;
}

/* ---- Threads ---- */

typedef struct shared_run {
    const bw_nest_run *run;
    const bw_shared_loop *loop;
    _Atomic int64_t failed_at; /* the first turn of the earliest task that has failed */
    atomic_flag is_noting;     /* guards the rest */
    bw_status status;
    bw_error err;
    bw_task_failure failure;
} shared_run;

typedef struct task {
    shared_run *shared;
    int64_t begin;
    bw_watch *watch;
} task;

/* Turns that come after a failure would never have run, and need not end. */
static bw_status poll_task(void *context) {
    const task *self = context;
    if (atomic_load(&self->shared->failed_at) < self->begin) return BW_INTERRUPT;
    bw_watch_set(self->watch);
    const bool is_interrupted = bw_is_interrupted();
    bw_watch_set(NULL);
    return is_interrupted ? BW_INTERRUPT : BW_OK;
}

static void run_task(void *context, int64_t begin, int64_t end) {
    shared_run *shared = context;
    const bw_shared_loop *loop = shared->loop;
    if (atomic_load(&shared->failed_at) < begin) return;
    bw_error err;
    bw_task_failure failure;
    failure.is_noted = false;
    bw_nest_run run = *shared->run;
    run.poll = poll_task;
    task self = {shared, begin, bw_watch_current()};
    run.context = &self;
    run.err = &err;
    run.failure = &failure;
    /* Only polls heed the watch. A kernel that gave up would leave a wrong sum for the turn to store. */
    bw_watch_set(NULL);
    const bw_status status = loop->task(&run, loop->captured, loop->begin + begin, loop->begin + end);
    bw_watch_set(self.watch);
    if (status == BW_OK || status == BW_INTERRUPT) return;
    while (atomic_flag_test_and_set(&shared->is_noting))
        sched_yield();
    if (begin < atomic_load(&shared->failed_at)) {
        atomic_store(&shared->failed_at, begin);
        shared->status = status;
        shared->failure.is_noted = false;
        if (failure.is_noted)
            shared->failure = failure;
        else
            shared->err = err;
    }
    atomic_flag_clear(&shared->is_noting);
}

static bool must_stop(void *context) {
    const bw_nest_run *run = context;
    return run->poll(run->context) != BW_OK;
}

static int64_t turns_per_task(const bw_shared_loop *loop, int64_t count) {
    int64_t turns = (count - 1) / (bw_thread_count() * TASKS_PER_THREAD) + 1;
    const double fewest = CHEAPEST_TASK / loop->turn_cost;
    if ((double)turns < fewest) turns = (int64_t)fewest + 1;
    return turns > TURNS_TOGETHER ? (turns / TURNS_TOGETHER + 1) * TURNS_TOGETHER : turns;
}

/* False if it was interrupted. */
static bool run_on_threads(bw_nest_run *run, shared_run *shared, int64_t count) {
    bw_watch watch = {.must_stop = must_stop, .context = run};
    bw_watch_set(&watch);
    bw_parallel_for(count, turns_per_task(shared->loop, count), run_task, shared);
    bw_watch_set(NULL);
    return !atomic_load(&watch.has_stopped);
}

/* Saves nothing and gives false if that would cost more than threads gain, or if memory runs out. */
static bool save_arrays(const bw_nest_run *run, uint64_t arrays, double cost, bw_tensor saved[]) {
    for (uint64_t left = arrays; left != 0; left &= left - 1) {
        const bw_tensor *array = run->arrays[__builtin_ctzll(left)];
        cost -= CYCLES_PER_SAVED_BYTE * (double)bw_tensor_count(array) * (double)bw_dtype_size(array->dtype);
    }
    bw_error unused;
    int count = 0;
    for (uint64_t left = arrays; left != 0 && cost > 0; left &= left - 1, count++) {
        if (bw_tensor_copy(run->arrays[__builtin_ctzll(left)], &saved[count], &unused) == BW_OK) continue;
        while (count > 0)
            bw_tensor_release(&saved[--count]);
        return false;
    }
    return cost > 0;
}

static bw_status share(bw_nest_run *run, const bw_shared_loop *loop) {
    int64_t count;
    bw_tensor saved[BW_MOST_SAVED_ARRAYS];
    if (__builtin_sub_overflow(loop->end, loop->begin, &count) || count < 2 || count > INT64_MAX / 2 ||
        bw_thread_count() == 1 || !save_arrays(run, loop->saved, (double)count * loop->turn_cost, saved))
        return loop->task(run, loop->captured, loop->begin, loop->end);

    bw_note_loop_event(&run->loop_events[node_of(run, loop->node)->id], BW_LOOP_WAS_SHARED);
    shared_run shared;
    shared.run = run;
    shared.loop = loop;
    shared.status = BW_OK;
    atomic_init(&shared.failed_at, INT64_MAX);
    atomic_flag_clear(&shared.is_noting);
    const bool has_ended = run_on_threads(run, &shared, count);
    const bool undoes = has_ended && shared.status != BW_OK && loop->saved != 0;
    bw_tensor *copy = saved;
    for (uint64_t left = loop->saved; left != 0; left &= left - 1, copy++) {
        if (undoes) bw_copy_elements(run->arrays[__builtin_ctzll(left)], copy);
        bw_tensor_release(copy);
    }
    if (!has_ended) return bw_fail(run->err, BW_INTERRUPT, "interrupted");
    /* Memory might not run out again, and tallies would then count some turns twice. */
    if (undoes && shared.status != BW_MEMORY_ERROR)
        return loop->task(run, loop->captured, loop->begin, loop->end);
    if (shared.status == BW_OK) return BW_OK;
    const bw_task_failure *failure = &shared.failure;
    if (failure->is_noted) return fail(run, failure->kind, failure->node, failure->operands, failure->count);
    *run->err = shared.err;
    return shared.status;
}

const bw_nest_services bw_services_for_nests = {fail, apply, reduce, dot,
                                                grow, share, own,    bw_buffer_changed};
