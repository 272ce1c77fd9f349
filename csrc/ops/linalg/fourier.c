/* fft: the discrete Fourier transform along one axis, of complex or of real data. */
#include <inttypes.h>

#include "kernels/fourier/fft.h"
#include "ops/batch.h"
#include "ops/layout.h"

enum { DATA, LENGTH, SCALE };
enum { KIND, AXIS };

static bw_dtype result_dtype(bw_dtype dtype, int64_t kind) {
    return kind == BW_FFT_TO_REAL ? bw_dtype_part(dtype) : bw_dtype_promote(dtype, BW_COMPLEX64);
}

static bw_status infer_fft(bw_infer *infer) {
    const bw_type *x = infer->in[DATA];
    const int64_t kind = infer->attrs[KIND], axis = infer->attrs[AXIS];
    if (kind < 0 || kind > BW_FFT_TO_REAL || axis < 0 || axis >= x->rank ||
        !bw_dtype_is_float(bw_dtype_part(x->dtype)) ||
        bw_dtype_is_complex(x->dtype) == (kind == BW_FFT_FROM_REAL) ||
        !bw_type_is_scalar_of(infer->in[SCALE], BW_FLOAT64))
        return bw_infer_misuse(infer, "a kind, data of that kind with its axis, and a float64 scale");
    int64_t length = 0;
    BW_TRY(bw_infer_size(infer, LENGTH, &length));
    if (length < 1) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *infer->out = *x;
    infer->out->dtype = result_dtype(x->dtype, kind);
    if (kind == BW_FFT_FROM_REAL) length = bw_size_is_constant(length) ? length / 2 + 1 : BW_ANY_SIZE;
    infer->out->shape[axis] = length;
    return bw_check_total_size(infer->out, infer->err);
}

static bw_status run_fft(const bw_call *call) {
    const bw_tensor *x = bw_in(call, DATA);
    const bw_fft fft = {(bw_fft_kind)call->attrs[KIND], (int)call->attrs[AXIS], bw_in_integer(call, LENGTH),
                        bw_in(call, SCALE)->scalar.f64};
    if (fft.length < 1)
        return bw_fail(call->err, BW_VALUE_ERROR,
                       "Invalid number of FFT data points (%" PRId64 ") specified.", fft.length);
    int64_t shape[BW_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = x->shape[axis];
    shape[fft.axis] = fft.kind == BW_FFT_FROM_REAL ? fft.length / 2 + 1 : fft.length;
    BW_TRY(bw_tensor_new(call->out_types[0].dtype, x->rank, shape, bw_out(call, 0), call->err));
    return bw_fft_run(&fft, x, bw_out(call, 0), call->err);
}

/* Conjugates the spectrum of real data, and scales the terms that also stand for their mirror images. */
static bw_ssa *weighted(bw_vjp *vjp, bw_ssa *spectrum, bw_ssa *length, double weight) {
    const int axis = (int)vjp->node->attrs[AXIS];
    bw_ssa *terms = BW_EMIT(vjp, "iota", bw_size_of(vjp, spectrum, axis));
    bw_ssa *is_alone = BW_EMIT(vjp, "bitwise_or", BW_EMIT(vjp, "equal", terms, bw_integer(vjp, 0)),
                               BW_EMIT(vjp, "equal", BW_EMIT(vjp, "add", terms, terms), length));
    const bw_dtype dtype = spectrum->type->dtype;
    bw_ssa *weights =
        BW_EMIT(vjp, "where", is_alone, bw_number(vjp, dtype, 1), bw_number(vjp, dtype, weight));
    for (int later = axis + 1; later < spectrum->type->rank; later++)
        weights = bw_new_axis(vjp, weights, 1);
    return BW_EMIT(vjp, "multiply", bw_conjugated(vjp, spectrum), weights);
}

/* Undoes the cutting or the padding of the data. */
static bw_ssa *resized(bw_vjp *vjp, bw_ssa *share) {
    const int axis = (int)vjp->node->attrs[AXIS];
    if (vjp->status != BW_OK || bw_shapes_proven_equal(share->type, bw_input_type(vjp, DATA))) return share;
    bw_ssa *size = bw_saved_size(vjp, bw_input_type(vjp, DATA)->shape[axis]);
    share = bw_slice_along(vjp, share, axis, bw_integer(vjp, 0), size);
    bw_sizes missing = bw_sizes_of(vjp, share);
    missing.items[axis] = BW_EMIT(vjp, "subtract", size, missing.items[axis]);
    bw_ssa *zeros = bw_emit_sized(vjp, "full", bw_number(vjp, share->type->dtype, 0), &missing);
    return bw_emit(vjp, "concatenate", BW_VALUES(share, zeros), BW_ATTRS(axis));
}

/* A complex transform is its own transpose. */
static void vjp_fft(bw_vjp *vjp) {
    if (bw_wants(vjp, SCALE)) bw_vjp_refuse(vjp, "the scale of an fft");
    const int64_t kind = vjp->node->attrs[KIND];
    const int64_t transposed = kind == BW_FFT_FROM_REAL ? BW_FFT_TO_REAL
                               : kind == BW_FFT_TO_REAL ? BW_FFT_FROM_REAL
                                                        : kind;
    bw_ssa *g = vjp->adjoints[0], *length = bw_saved_input(vjp, LENGTH);
    if (kind == BW_FFT_FROM_REAL) g = weighted(vjp, g, length, 0.5);
    g = bw_emit(vjp, "fft", BW_VALUES(g, length, bw_saved_input(vjp, SCALE)),
                BW_ATTRS(transposed, vjp->node->attrs[AXIS]));
    if (kind == BW_FFT_TO_REAL) g = weighted(vjp, g, length, 2);
    bw_give(vjp, DATA, resized(vjp, g));
}

static void emit_batched(bw_batch *batch) {
    bw_batch_again_shifted(batch, AXIS);
}

static const bw_batch_rule batch_fft = {bw_plan_first_input, emit_batched};

BW_OP(fft, .inputs = {3, 3}, .attrs = {2, 2}, .results = 1, .infer = infer_fft, .run = run_fft,
      .vjp = vjp_fft, .batch = &batch_fft);
