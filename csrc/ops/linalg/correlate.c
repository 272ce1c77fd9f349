/* correlate: any stretch of the correlation of two vectors. */
#include "core/strided.h"
#include "kernels/filters/correlation.h"
#include "kernels/loops/map.h"
#include "ops/layout.h"
#include "ops/vjp.h"

enum { SIGNAL, TAPS, START, COUNT };

static bw_status infer_correlate(bw_infer *infer) {
    const bw_type *signal = infer->in[SIGNAL], *taps = infer->in[TAPS];
    if (signal->rank != 1 || !bw_types_alike(signal, taps))
        return bw_infer_misuse(infer, "two vectors of one dtype");
    if (bw_infer_widens(infer)) return BW_OK;
    if (!bw_can_correlate(signal->dtype)) return bw_infer_misuse(infer, "floats, int32 or int64");
    BW_TRY(bw_infer_expect_integer(infer, START));
    *infer->out = *signal;
    BW_TRY(bw_infer_size(infer, COUNT, &infer->out->shape[0]));
    return bw_check_total_size(infer->out, infer->err);
}

static bw_status make_dense(const bw_tensor *vector, bool reverses, bw_tensor *out, bw_error *err) {
    bw_tensor view = *vector;
    if (reverses && view.shape[0] > 1) {
        view.data += (view.shape[0] - 1) * view.strides[0];
        view.strides[0] = -view.strides[0];
    }
    return bw_is_dense(&view) ? bw_tensor_view(&view, out, err) : bw_map_copy(&view, out, err);
}

static bw_status run_correlate(const bw_call *call) {
    const bw_tensor *first = bw_in(call, SIGNAL), *second = bw_in(call, TAPS);
    bw_tensor *out = bw_out(call, 0);
    const int64_t count = bw_in_integer(call, COUNT);
    BW_TRY(bw_tensor_new(first->dtype, 1, &count, out, call->err));

    /* The two may change places, if both are reversed. */
    const bool swaps = first->shape[0] < second->shape[0];
    bw_tensor signal, taps = {0};
    BW_TRY(make_dense(swaps ? second : first, swaps, &signal, call->err));
    const bw_status status = make_dense(swaps ? first : second, swaps, &taps, call->err);
    if (status == BW_OK) {
        /* From further out the two never meet either. */
        const int64_t earliest = -count - second->shape[0], given = bw_in_integer(call, START);
        const int64_t start = given < earliest ? earliest : bw_lesser(given, first->shape[0]);
        bw_correlate(out->dtype, &(bw_correlation){
                                     .signal = signal.data,
                                     .taps = taps.data,
                                     .out = out->data,
                                     .length = signal.shape[0],
                                     .tap_count = taps.shape[0],
                                     .start = swaps ? start + signal.shape[0] - taps.shape[0] : start,
                                     .count = count,
                                 });
    }
    bw_tensor_release(&signal);
    bw_tensor_release(&taps);
    return status;
}

static void vjp_correlate(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0], *start = bw_saved_input(vjp, START);
    bw_ssa *tap_count = bw_saved_size(vjp, bw_input_type(vjp, TAPS)->shape[0]);
    if (bw_wants(vjp, SIGNAL)) {
        bw_ssa *mirrored =
            BW_EMIT(vjp, "subtract", bw_integer(vjp, 1), BW_EMIT(vjp, "add", start, tap_count));
        bw_ssa *length = bw_saved_size(vjp, bw_input_type(vjp, SIGNAL)->shape[0]);
        bw_ssa *reversed = bw_flip(vjp, bw_saved_input(vjp, TAPS), 0);
        bw_give(vjp, SIGNAL, BW_EMIT(vjp, "correlate", g, reversed, mirrored, length));
    }
    if (bw_wants(vjp, TAPS))
        bw_give(vjp, TAPS, BW_EMIT(vjp, "correlate", bw_saved_input(vjp, SIGNAL), g, start, tap_count));
}

BW_OP(correlate, .inputs = {4, 4}, .results = 1, .traits = BW_TRAIT_BILINEAR, .infer = infer_correlate,
      .run = run_correlate, .vjp = vjp_correlate);
