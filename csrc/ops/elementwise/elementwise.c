/* The element-wise ops: one for each row of the table in kernels/math/scalar_ops.h, and `cast`. */
#include "core/strided.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"
#include "ops/layout.h"
#include "ops/results.h"
#include "ops/rules.h"

static bw_dtype result_dtype(bw_scalar_op op, bw_dtype dtype) {
    enum { GIVES_SAME, GIVES_BOOL, GIVES_PART, GIVES_PAIR };
#define RESULT(name, arity, dtypes, result, ...) GIVES_##result,
    static const uint8_t results[BW_SCALAR_OP_COUNT] = {BW_SCALAR_OPS(RESULT)};
    if (results[op] == GIVES_BOOL) return BW_BOOL;
    if (results[op] == GIVES_PAIR) return bw_dtype_promote(dtype, BW_COMPLEX64);
    return results[op] == GIVES_PART ? bw_dtype_part(dtype) : dtype;
}

static bool is_signed_power(const bw_op *op, bw_dtype dtype) {
    return op->variant == BW_SCALAR_power && bw_dtype_is_signed(dtype);
}

static bw_status find_negative(const bw_tensor *integers, bool *found, bw_error *err) {
    *found = false;
    if (bw_tensor_count(integers) == 0) return BW_OK;
    bw_scalar least;
    int64_t widened = 0;
    BW_TRY(bw_reduce(BW_MINIMUM, integers, UINT32_MAX, &least, err));
    bw_current_loops()->of[integers->dtype]->cast_to[BW_INT64](&widened, (const void *[]){&least}, 1);
    *found = widened < 0;
    return BW_OK;
}

static bw_status fail_negative_power(bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "Integers to negative integer powers are not allowed.");
}

static bw_status infer_exponents(bw_infer *infer) {
    const bw_tensor *exponents = bw_infer_constant(infer, 1);
    bool may_be_negative = true;
    if (exponents != NULL) {
        BW_TRY(find_negative(exponents, &may_be_negative, infer->err));
        if (may_be_negative && bw_type_count(infer->out) > 0) return fail_negative_power(infer->err);
    }
    if (may_be_negative) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return BW_OK;
}

static bw_status infer_scalar_op(bw_infer *infer) {
    const bw_op *op = infer->op;
    const bw_dtype dtype = infer->in[infer->in_count - 1]->dtype;
    for (int i = 0; i < infer->in_count; i++) {
        const bw_dtype expected = op->variant == BW_SCALAR_where && i == 0 ? BW_BOOL : dtype;
        if (infer->in[i]->dtype != expected)
            return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: input %d must be %s, not %s", op->name, i,
                           bw_dtype_name(expected), bw_dtype_name(infer->in[i]->dtype));
    }
    const bw_loop *loops = bw_current_loops()->map[op->variant];
    if (loops[bw_dtype_compute(dtype)] == NULL)
        return bw_fail(infer->err, BW_TYPE_ERROR, "%s does not take %s", op->name, bw_dtype_name(dtype));
    if (loops[dtype] == NULL && bw_infer_widens(infer)) return BW_OK;
    BW_TRY(bw_infer_broadcast(infer, 0, infer->in_count, infer->out));
    infer->out->dtype = result_dtype(op->variant, dtype);
    return is_signed_power(op, dtype) ? infer_exponents(infer) : BW_OK;
}

static void run_on_scalars(const bw_call *call, bw_loop loop, bw_dtype dtype) {
    const void *operands[BW_MAP_INPUTS];
    for (int i = 0; i < call->in_count; i++)
        operands[i] = bw_in(call, i)->data;
    bw_tensor *out = bw_out(call, 0);
    bw_tensor_set_scalar(out, dtype, (bw_scalar){0});
    loop(out->data, operands, 1);
}

/* The input that has the result's shape, if the others are scalars or have it too. */
static const bw_tensor *common_shape(const bw_tensor *const in[], int count) {
    const bw_tensor *shaped = in[0];
    for (int i = 1; i < count; i++) {
        if (shaped->rank == 0)
            shaped = in[i];
        else if (in[i]->rank != 0 && !bw_has_shape(in[i], shaped->rank, shaped->shape))
            return NULL;
    }
    return shaped;
}

static bw_status run_loop(const bw_call *call, bw_loop loop, int64_t chunk) {
    const bw_dtype dtype = call->out_types[0].dtype;
    if (call->out_types[0].rank == 0) {
        run_on_scalars(call, loop, dtype);
        return BW_OK;
    }
    const bw_tensor *in[BW_MAP_INPUTS] = {bw_in(call, 0)};
    for (int i = 1; i < call->in_count; i++)
        in[i] = bw_in(call, i);

    bw_tensor broadcast;
    const bw_tensor *like = common_shape(in, call->in_count);
    if (like == NULL) {
        BW_TRY(bw_broadcast_shapes(in, call->in_count, &broadcast.rank, broadcast.shape, call->err));
        like = &broadcast;
    }
    BW_TRY(bw_result_over_input(call, in, call->in_count, dtype, like->rank, like->shape));
    bw_map(loop, chunk, bw_out(call, 0), in, call->in_count);
    return BW_OK;
}

static bw_status check_exponents(const bw_call *call) {
    const bw_tensor *in[] = {bw_in(call, 0), bw_in(call, 1)};
    bool is_negative = false;
    BW_TRY(find_negative(in[1], &is_negative, call->err));
    if (!is_negative) return BW_OK;
    bw_tensor broadcast; /* NumPy reports shapes that do not fit first */
    BW_TRY(bw_broadcast_shapes(in, 2, &broadcast.rank, broadcast.shape, call->err));
    return bw_tensor_count(in[0]) > 0 ? fail_negative_power(call->err) : BW_OK;
}

static bw_status run_scalar_op(const bw_call *call) {
    const bw_op *op = call->op;
    const bw_dtype dtype = bw_in(call, call->in_count - 1)->dtype;
    if (is_signed_power(op, dtype)) BW_TRY(check_exponents(call));
    return run_loop(call, bw_current_loops()->map[op->variant][dtype], bw_chunk_of(op->variant, dtype));
}

static bw_status infer_cast(bw_infer *infer) {
    *infer->out = *infer->in[0];
    BW_TRY(bw_infer_dtype_attr(infer, 0, &infer->out->dtype));
    /* An array is copied even so, since it may be shared. */
    if (bw_type_is_scalar_of(infer->in[0], infer->out->dtype)) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_cast(const bw_call *call) {
    const bw_dtype_loops *loops = bw_current_loops()->of[bw_in(call, 0)->dtype];
    return run_loop(call, loops->cast_to[call->out_types[0].dtype], BW_CHUNK_PLAIN);
}

static void vjp_cast(bw_vjp *vjp) {
    bw_give(vjp, 0,
            bw_emit(vjp, "cast", BW_VALUES(vjp->adjoints[0]), BW_ATTRS(bw_input_type(vjp, 0)->dtype)));
}

/* The last column of the table. */
enum {
    NONE = 0,
    LINEAR = BW_TRAIT_PIECEWISE_LINEAR,
    BILINEAR = BW_TRAIT_BILINEAR,
    HOMOGENEOUS = BW_TRAIT_HOMOGENEOUS,
    POWER = BW_TRAIT_POWER,
    ROOT = BW_TRAIT_ROOT,
    CORNER = BW_TRAIT_CORNER,
    STEEP = BW_TRAIT_STEEP,
    STATIONARY = BW_TRAIT_STATIONARY,
};

#define DESCRIPTOR(op, arity, dtypes, result, kind, complex_kind, curve)                                     \
    BW_OP(op, .inputs = {arity, arity}, .results = 1, .traits = BW_TRAIT_ELEMENTWISE | (curve),              \
          .variant = BW_SCALAR_##op, .infer = infer_scalar_op, .run = run_scalar_op,                         \
          .vjp = bw_vjp_scalar_op);

BW_SCALAR_OPS(DESCRIPTOR)

/* Its variant is no row of the table. */
BW_OP(cast, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_ELEMENTWISE | BW_TRAIT_REARRANGES | BW_TRAIT_PIECEWISE_LINEAR,
      .variant = BW_SCALAR_OP_COUNT, .infer = infer_cast, .run = run_cast, .vjp = vjp_cast);
