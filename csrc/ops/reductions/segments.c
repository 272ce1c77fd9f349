/* reduce_segments: `ufunc.reduceat` along the first axis. */
#include <inttypes.h>
#include <math.h>

#include "core/interrupts.h"
#include "kernels/loops/indexed.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"
#include "ops/layout.h"
#include "ops/vjp.h"

enum { ELEMENTS, STARTS };
enum { FEW_ROWS = 32 }; /* may be added one after another, with no loss of accuracy */

static bw_status infer_segments(bw_infer *infer) {
    const bw_type *starts = infer->in[STARTS];
    if (infer->in[ELEMENTS]->rank == 0 || starts->rank != 1 || starts->dtype != BW_INT64)
        return bw_infer_misuse(infer, "an array and an int64 vector");
    const int64_t combiner = infer->attrs[0];
    if (combiner != 1 + BW_SUM && combiner != 1 + BW_MAXIMUM && combiner != 1 + BW_MINIMUM)
        return bw_infer_misuse(infer, "a sum, a maximum or a minimum");
    if (bw_infer_widens(infer)) return BW_OK;
    bw_infer_may_raise(infer, BW_INDEX_ERROR);
    *infer->out = *infer->in[ELEMENTS];
    infer->out->shape[0] = starts->shape[0];
    return bw_check_total_size(infer->out, infer->err);
}

/* Each start is checked as it is read, since another thread may write to them. */
static bw_status read_start(const bw_call *call, int64_t segment, int64_t *start) {
    static const char *const names[] = {[BW_SUM] = "add", [BW_MAXIMUM] = "maximum", [BW_MINIMUM] = "minimum"};
    const bw_tensor *starts = bw_in(call, STARTS);
    const int64_t size = bw_in(call, ELEMENTS)->shape[0];
    *start =
        segment < starts->shape[0] ? *(const int64_t *)(starts->data + segment * starts->strides[0]) : size;
    if (segment == starts->shape[0] || (*start >= 0 && *start < size)) return BW_OK;
    return bw_fail(call->err, BW_INDEX_ERROR,
                   "index %" PRId64 " out-of-bounds in %s.reduceat [0, %" PRId64 ")", *start,
                   names[call->attrs[0] - 1], size);
}

/* `x` is contiguous. */
static bw_status reduce_each(const bw_call *call, const bw_tensor *x, const bw_tensor *out) {
    const bw_combiner combiner = (bw_combiner)(call->attrs[0] - 1);
    const bw_combiner_loops *loops = &bw_current_loops()->of[x->dtype]->combine[combiner];
    const int64_t width = bw_tensor_count(out) / out->shape[0], row_bytes = width * bw_dtype_size(x->dtype);
    bw_tensor segment;
    bw_tensor_borrow(x, &segment);
    int64_t start = 0, next = 0, unwatched = 0;
    BW_TRY(read_start(call, 0, &start));
    for (int64_t i = 0; i < out->shape[0]; i++, start = next) {
        BW_TRY(read_start(call, i + 1, &next));
        const int64_t rows = next > start ? next - start : 1;
        char *first = x->data + start * row_bytes, *totals = out->data + i * row_bytes;
        if (rows > (width == 1 ? BW_CHUNK_PLAIN : FEW_ROWS)) {
            segment.data = first;
            segment.shape[0] = rows;
            BW_TRY(bw_reduce(combiner, &segment, 1, totals, call->err));
        } else if (width == 1) {
            bw_element_copy(x->dtype, totals, first);
            if (rows > 1) loops->along(totals, &(bw_tile){first + row_bytes, rows - 1, 1, 0});
        } else {
            memcpy(totals, first, (size_t)row_bytes);
            loops->across(totals, &(bw_tile){first + row_bytes, width, rows - 1, row_bytes});
        }
        unwatched += rows * width;
        if (unwatched < BW_CHUNK_PLAIN) continue;
        if (bw_is_interrupted()) break;
        unwatched = 0;
    }
    return BW_OK;
}

static bw_status run_segments(const bw_call *call) {
    const bw_tensor *given = bw_in(call, ELEMENTS);
    bw_tensor *out = bw_out(call, 0);
    bw_tensor x;
    bw_tensor_borrow(given, &x);
    x.shape[0] = bw_in(call, STARTS)->shape[0];
    BW_TRY(bw_tensor_new(x.dtype, x.rank, x.shape, out, call->err));
    if (out->shape[0] == 0) return BW_OK;
    BW_TRY(bw_is_dense(given) ? bw_tensor_view(given, &x, call->err) : bw_map_copy(given, &x, call->err));
    const bw_status status = reduce_each(call, &x, out);
    bw_tensor_release(&x);
    return status;
}

static bw_ssa *rows_at(bw_vjp *vjp, bw_ssa *x, bw_ssa *positions) {
    return bw_emit(vjp, "gather", BW_VALUES(x, positions), BW_ATTRS(0));
}

static bw_ssa *totals_at(bw_vjp *vjp, const bw_type *type, bw_ssa *rows, bw_ssa *positions) {
    return bw_emit(vjp, "scatter", BW_VALUES(bw_zeros(vjp, type), rows, positions),
                   BW_ATTRS(BW_SCATTER_ADD, 0));
}

/* Lists the rows of all segments one after another. As in a reduction, ties share evenly, and NaN is passed
 * to all. */
static void vjp_segments(bw_vjp *vjp) {
    const bw_type *type = bw_input_type(vjp, ELEMENTS);
    bw_ssa *starts = bw_saved_input(vjp, STARTS), *one = bw_integer(vjp, 1);
    bw_ssa *end = BW_EMIT(vjp, "full", bw_saved_size(vjp, type->shape[0]), one);
    bw_ssa *borders = bw_emit(vjp, "concatenate", BW_VALUES(starts, end), BW_ATTRS(0));
    bw_ssa *stops = bw_slice_along(vjp, borders, 0, one, bw_size_of(vjp, borders, 0));
    bw_ssa *lengths = BW_EMIT(vjp, "maximum", BW_EMIT(vjp, "subtract", stops, starts), one);
    bw_ssa *owners = BW_EMIT(vjp, "repeat_indices", lengths);
    bw_ssa *listed = bw_emit(vjp, "accumulate", BW_VALUES(lengths), BW_ATTRS(0, 1 + BW_SUM));
    bw_ssa *shifts = BW_EMIT(vjp, "subtract", BW_EMIT(vjp, "add", starts, lengths), listed);
    bw_ssa *positions =
        BW_EMIT(vjp, "add", BW_EMIT(vjp, "iota", bw_size_of(vjp, owners, 0)), rows_at(vjp, shifts, owners));
    bw_ssa *share = rows_at(vjp, vjp->adjoints[0], owners);
    if (vjp->node->attrs[0] != 1 + BW_SUM) {
        bw_ssa *extreme = rows_at(vjp, bw_saved_result(vjp, 0), owners);
        bw_ssa *wins = BW_EMIT(vjp, "equal", rows_at(vjp, bw_saved_input(vjp, ELEMENTS), positions), extreme);
        bw_ssa *ties = totals_at(vjp, bw_result_type(vjp, 0), bw_as_real(vjp, wins), owners);
        bw_ssa *others =
            BW_EMIT(vjp, "where", BW_EMIT(vjp, "isnan", extreme), bw_real(vjp, NAN), bw_real(vjp, 0));
        share = BW_EMIT(vjp, "where", wins, BW_EMIT(vjp, "divide", share, rows_at(vjp, ties, owners)),
                        BW_EMIT(vjp, "chain", share, others));
    }
    bw_give(vjp, ELEMENTS, totals_at(vjp, type, share, positions));
}

BW_OP(reduce_segments, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .infer = infer_segments,
      .run = run_segments, .vjp = vjp_segments);
