/* sort, argsort, top_k and searchsorted. */
#include <inttypes.h>
#include <math.h>

#include "core/alloc.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "kernels/loops/indexed.h"
#include "kernels/loops/reduce.h"
#include "kernels/sort/search.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/results.h"
#include "ops/rules.h"

enum { GIVES_VALUES = 1, GIVES_POSITIONS = 2 };
enum { ELEMENTS_PER_TASK = 1 << 13 };

/* Orders each row of `x`, and keeps its first `wanted`. Either output may be NULL. */
typedef struct sort_job {
    const bw_tensor *x;
    int64_t wanted;
    bool descending;
    char *values;
    int64_t *positions;
    int64_t rows_per_task;
    int64_t entries_per_task;
    bw_sort_entry *entries;
} sort_job;

static bw_sequence row_of(const bw_tensor *x, int64_t row) {
    int last = x->rank - 1;
    const char *data = x->data;
    for (int axis = last - 1; axis >= 0; axis--) {
        data += row % x->shape[axis] * x->strides[axis];
        row /= x->shape[axis];
    }
    return (bw_sequence){.dtype = x->dtype, .data = data, .step = x->strides[last], .length = x->shape[last]};
}

/* Writes `count` of a row's sorted entries, from `first` on, to the outputs at `offset`. */
static void write_sorted(const sort_job *job, bw_sequence elements, bw_sort_entry *entries, int64_t first,
                         int64_t count, int64_t offset) {
    /* The second half of the entries is free again. */
    int64_t *positions =
        job->positions != NULL ? job->positions + offset : (int64_t *)(entries + job->wanted);
    for (int64_t i = 0; i < count; i++)
        positions[i] = entries[first + i].position;
    if (job->values == NULL) return;
    int64_t size = bw_dtype_size(elements.dtype);
    bw_gather_rows(&(bw_indexed_rows){
        .dtype = elements.dtype,
        .count = count,
        .length = 1,
        .positions = positions,
        .scale = elements.step,
        .table = (char *)elements.data,
        .packed = job->values + offset * size,
        .pitch = size,
    });
}

static void sort_rows(void *context, int64_t begin, int64_t end) {
    const sort_job *job = context;
    bw_sort_entry *entries = job->entries + begin / job->rows_per_task * job->entries_per_task;
    int64_t unwatched = 0;
    for (int64_t row = begin; row < end; row++) {
        bw_sequence elements = row_of(job->x, row);
        if (!bw_sort_positions(elements, job->wanted, job->descending, entries)) return;
        for (int64_t first = 0; first < job->wanted; first += ELEMENTS_PER_TASK) {
            int64_t count = job->wanted - first < ELEMENTS_PER_TASK ? job->wanted - first : ELEMENTS_PER_TASK;
            write_sorted(job, elements, entries, first, count, row * job->wanted + first);
            unwatched += elements.length;
            if (unwatched < ELEMENTS_PER_TASK) continue;
            if (bw_is_interrupted()) return;
            unwatched = 0;
        }
    }
}

/* Each task has scratch memory of its own, so there are no more tasks than threads. */
static int64_t rows_per_task(int64_t rows, int64_t length) {
    return rows * length < ELEMENTS_PER_TASK ? rows : (rows - 1) / bw_thread_count() + 1;
}

/* The op's variant says which outputs it has. */
static bw_status order_rows(const bw_call *call, int64_t wanted, bool descending) {
    const bw_tensor *x = bw_in(call, 0);
    sort_job job = {.x = x, .wanted = wanted, .descending = descending};
    bw_tensor kept;
    bw_tensor_borrow(x, &kept);
    kept.shape[x->rank - 1] = wanted;
    if ((call->op->variant & GIVES_VALUES) != 0) {
        BW_TRY(bw_tensor_new(x->dtype, x->rank, kept.shape, bw_out(call, 0), call->err));
        job.values = bw_out(call, 0)->data;
    }
    if ((call->op->variant & GIVES_POSITIONS) != 0) {
        bw_tensor *positions = bw_out(call, call->out_count - 1);
        BW_TRY(bw_tensor_new(BW_INT64, x->rank, kept.shape, positions, call->err));
        job.positions = (int64_t *)positions->data;
    }
    if (bw_tensor_count(&kept) == 0) return BW_OK;

    int64_t length = x->shape[x->rank - 1];
    int64_t rows = bw_tensor_count(x) / length;
    job.rows_per_task = rows_per_task(rows, length);
    int64_t task_count = (rows - 1) / job.rows_per_task + 1;
    int64_t capacity = bw_sort_capacity(length, wanted);
    size_t bytes;
    if (__builtin_mul_overflow(task_count * capacity, 2 * sizeof(bw_sort_entry), &bytes))
        return bw_out_of_memory(call->err);
    bw_buffer *scratch;
    BW_TRY(bw_buffer_new(bytes, &scratch, call->err));
    job.entries_per_task = 2 * capacity;
    job.entries = (bw_sort_entry *)scratch->data;
    bw_parallel_for(rows, job.rows_per_task, sort_rows, &job);
    bw_buffer_release(scratch);
    return BW_OK;
}

static bw_status infer_sort(bw_infer *infer) {
    if (infer->in[0]->rank == 0)
        return bw_fail(infer->err, BW_VALUE_ERROR, "axis -1 is out of bounds for array of dimension 0");
    *infer->out = *infer->in[0];
    if (infer->op->variant == GIVES_POSITIONS) infer->out->dtype = BW_INT64;
    const bool has_ranks = infer->op->variant == GIVES_VALUES && infer->in_count > 1;
    if (has_ranks && (infer->in[1]->dtype != BW_INT64 || infer->in[1]->rank != 1))
        return bw_infer_misuse(infer, "an int64 vector of ranks");
    return BW_OK;
}

static bw_status sort_by_positions(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    return order_rows(call, x->shape[x->rank - 1], false);
}

/* Sorts contiguous rows of floats, which needs no positions. */
typedef struct float_job {
    const char *in;
    const bw_tensor *out;
    int64_t length;
    int64_t rows_per_task;
    int64_t bytes_per_task;
    char *scratch;
    const bw_ranks *wanted;
} float_job;

static void sort_float_rows(void *context, int64_t begin, int64_t end) {
    const float_job *job = context;
    const bw_float_sort sort = bw_float_sort_of(job->out->dtype);
    const int64_t row_bytes = job->length * bw_dtype_size(job->out->dtype);
    char *scratch = job->scratch + begin / job->rows_per_task * job->bytes_per_task;
    int64_t unwatched = 0;
    for (int64_t row = begin; row < end; row++) {
        sort(job->out->data + row * row_bytes, job->in + row * row_bytes, job->length, scratch, job->wanted);
        unwatched += job->length;
        if (unwatched < ELEMENTS_PER_TASK) continue;
        if (bw_is_interrupted()) return;
        unwatched = 0;
    }
}

/* NULL if all ranks are wanted, or so many that the whole row is best sorted. */
static const bw_ranks *read_ranks(const bw_call *call, bw_ranks *ranks) {
    if (call->in_count == 1 || bw_in(call, 1)->shape[0] > BW_MOST_RANKS) return NULL;
    const bw_tensor *given = bw_in(call, 1);
    ranks->count = (int)given->shape[0];
    bw_copy_row((char *)ranks->items, sizeof(int64_t), given->data, given->strides[0], ranks->count,
                sizeof(int64_t));
    return ranks;
}

static bw_status sort_floats(const bw_call *call, const char *in, const bw_tensor *out) {
    bw_ranks ranks;
    float_job job = {
        .in = in, .out = out, .length = out->shape[out->rank - 1], .wanted = read_ranks(call, &ranks)};
    const int64_t rows = bw_tensor_count(out) / job.length;
    job.rows_per_task = rows_per_task(rows, job.length);
    job.bytes_per_task = bw_sort_scratch_bytes(job.length, bw_dtype_size(out->dtype));
    const int64_t task_count = (rows - 1) / job.rows_per_task + 1;
    bw_buffer *scratch;
    BW_TRY(bw_buffer_new((size_t)(task_count * job.bytes_per_task), &scratch, call->err));
    job.scratch = scratch->data;
    bw_parallel_for(rows, job.rows_per_task, sort_float_rows, &job);
    bw_buffer_release(scratch);
    return BW_OK;
}

static bw_status largest_magnitude(const bw_tensor *x, double *magnitude, bw_error *err) {
    *magnitude = 0;
    for (bw_combiner combiner = BW_MAXIMUM; combiner <= BW_MINIMUM; combiner++) {
        bw_scalar extreme = {0};
        double rounded = 0;
        BW_TRY(bw_reduce(combiner, x, UINT32_MAX, &extreme, err));
        bw_current_loops()->of[x->dtype]->cast_to[BW_FLOAT64](&rounded, (const void *[]){&extreme}, 1);
        *magnitude = fmax(*magnitude, fabs(rounded));
    }
    return BW_OK;
}

static void cast_into(const bw_tensor *out, const bw_tensor *in) {
    bw_map(bw_current_loops()->of[in->dtype]->cast_to[out->dtype], BW_CHUNK_PLAIN, out, &in, 1);
}

/* Other real dtypes are sorted as the narrowest floats that hold them exactly, if any do. */
static bw_status sort_as_floats(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    double magnitude = 0;
    if (x->dtype != BW_FLOAT16) BW_TRY(largest_magnitude(x, &magnitude, call->err));
    if (magnitude >= 0x1p53) return sort_by_positions(call);
    BW_TRY(bw_tensor_new(x->dtype, x->rank, x->shape, bw_out(call, 0), call->err));
    bw_tensor floats;
    BW_TRY(
        bw_tensor_new(magnitude < 0x1p24 ? BW_FLOAT32 : BW_FLOAT64, x->rank, x->shape, &floats, call->err));
    cast_into(&floats, x);
    const bw_status status = sort_floats(call, floats.data, &floats);
    if (status == BW_OK) cast_into(bw_out(call, 0), &floats);
    bw_tensor_release(&floats);
    return status;
}

static bw_status run_sort(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    if (bw_tensor_count(x) == 0 || bw_dtype_is_complex(x->dtype)) return sort_by_positions(call);
    if (!bw_dtype_is_float(x->dtype)) return sort_as_floats(call);
    const char *elements;
    BW_TRY(bw_result_like_input(call, &elements));
    return sort_floats(call, elements, bw_out(call, 0));
}

static bw_status check_k(int64_t k, int64_t length, bw_error *err) {
    if (k < 0) return bw_fail(err, BW_VALUE_ERROR, "top_k: k must not be negative, but is %" PRId64, k);
    if (k <= length) return BW_OK;
    return bw_fail(err, BW_VALUE_ERROR, "top_k: k is %" PRId64 ", but the last axis has size %" PRId64, k,
                   length);
}

static bw_status infer_top_k(bw_infer *infer) {
    if (bw_dtype_is_complex(infer->in[0]->dtype))
        return bw_fail(infer->err, BW_TYPE_ERROR, "top_k does not take %s",
                       bw_dtype_name(infer->in[0]->dtype));
    BW_TRY(infer_sort(infer));
    BW_TRY(bw_infer_expect_integer(infer, 1));
    int64_t *kept = &infer->out->shape[infer->out->rank - 1];
    int64_t length = *kept;
    const bw_tensor *k = bw_infer_constant(infer, 1);
    if (k != NULL)
        BW_TRY(check_k(k->scalar.i64, bw_size_is_constant(length) ? length : INT64_MAX, infer->err));
    BW_TRY(bw_infer_size(infer, 1, kept));
    bool is_proven = *kept == 0 || *kept == length || (k != NULL && bw_size_is_constant(length));
    if (!is_proven) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    infer->out[1] = infer->out[0];
    infer->out[1].dtype = BW_INT64;
    return BW_OK;
}

static bw_status run_top_k(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    BW_TRY(check_k(bw_in_integer(call, 1), x->shape[x->rank - 1], call->err));
    return order_rows(call, bw_in_integer(call, 1), true);
}

static bw_status infer_searchsorted(bw_infer *infer) {
    const bw_type *sorted = infer->in[0];
    if (sorted->dtype != infer->in[1]->dtype) return bw_infer_misuse(infer, "inputs of one dtype");
    if (sorted->rank != 1)
        return bw_fail(infer->err, BW_VALUE_ERROR, "object %s for desired array",
                       sorted->rank == 0 ? "of too small depth" : "too deep");
    *infer->out = *infer->in[1];
    infer->out->dtype = BW_INT64;
    return BW_OK;
}

typedef struct search_job {
    bw_search search;
    bw_sequence values;
    bool right;
    int64_t *counts;
} search_job;

static void search_values(void *context, int64_t begin, int64_t end) {
    const search_job *job = context;
    bw_search_run(&job->search, bw_subsequence(job->values, begin, end - begin), job->right,
                  job->counts + begin);
}

static bw_status run_searchsorted(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 1);
    BW_TRY(bw_tensor_new(BW_INT64, x->rank, x->shape, bw_out(call, 0), call->err));
    search_job job;
    job.right = call->attrs[0] != 0;
    job.counts = (int64_t *)bw_out(call, 0)->data;
    BW_TRY(bw_search_start(&job.search, row_of(bw_in(call, 0), 0), bw_tensor_count(x), call->err));
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &x, 1); more && !bw_is_interrupted(); more = bw_walk_next(&walk)) {
        job.values = (bw_sequence){x->dtype, walk.data[0], walk.step[0], walk.length};
        bw_parallel_for(walk.length, ELEMENTS_PER_TASK, search_values, &job);
        job.counts += walk.length;
    }
    bw_search_end(&job.search);
    return BW_OK;
}

static bw_batch_plan plan_search(const bw_node *node, const bool varies[]) {
    (void)node;
    return varies[0] ? BW_ITEM_BY_ITEM : BW_BATCHES;
}

static void emit_search(bw_batch *batch) {
    bw_batch_again(batch, batch->node->attrs, 1);
}

static const bw_batch_rule batch_search = {plan_search, emit_search};

BW_OP(sort, .inputs = {1, 2}, .results = 1, .traits = BW_TRAIT_MOVES_ELEMENTS, .variant = GIVES_VALUES,
      .infer = infer_sort, .run = run_sort, .vjp = bw_vjp_ordering, .batch = &bw_batch_rows);

BW_OP(argsort, .inputs = {1, 1}, .results = 1, .variant = GIVES_POSITIONS, .infer = infer_sort,
      .run = sort_by_positions, .batch = &bw_batch_rows);

BW_OP(top_k, .inputs = {2, 2}, .results = 2, .traits = BW_TRAIT_MOVES_ELEMENTS,
      .variant = GIVES_VALUES | GIVES_POSITIONS, .infer = infer_top_k, .run = run_top_k,
      .vjp = bw_vjp_ordering, .batch = &bw_batch_rows);

BW_OP(searchsorted, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .infer = infer_searchsorted,
      .run = run_searchsorted, .batch = &batch_search);
