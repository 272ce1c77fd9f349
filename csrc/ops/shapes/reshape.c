/* reshape and contiguous. As in NumPy, any negative size stands for the one that is left to work out. */
#include <inttypes.h>
#include <stdio.h>

#include "core/strided.h"
#include "ir/graph.h"
#include "kernels/loops/map.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/vjp.h"

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* NumPy leaves a leading unknown size out of this message, and spells any other "newaxis". */
static bw_status fail_reshape(int64_t count, int rank, const int64_t shape[], bw_error *err) {
    char sizes[BW_MAX_RANK * sizeof "9223372036854775807,"] = "";
    int length = 0;
    for (int axis = 0; axis < rank; axis++) {
        const char *separator = length > 0 ? "," : "";
        size_t room = sizeof sizes - (size_t)length;
        if (shape[axis] >= 0)
            length += snprintf(sizes + length, room, "%s%" PRId64, separator, shape[axis]);
        else if (axis > 0)
            length += snprintf(sizes + length, room, ",newaxis");
    }
    return bw_fail(err, BW_VALUE_ERROR, "cannot reshape array of size %" PRId64 " into shape (%s%s)", count,
                   sizes, rank == 1 ? "," : "");
}

static bw_status fail_two_unknowns(bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "can only specify one unknown dimension");
}

/* Checks that `shape` holds `count` elements, and fills in its unknown size. */
static bw_status resolve_shape(bw_dtype dtype, int64_t count, int rank, int64_t shape[], bw_error *err) {
    int unknown = -1;
    int64_t known = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) {
            if (unknown >= 0) return fail_two_unknowns(err);
            unknown = axis;
        } else if (__builtin_mul_overflow(known, shape[axis], &known)) {
            return fail_reshape(count, rank, shape, err);
        }
    }
    bool fits = unknown < 0 ? known == count : known != 0 && count % known == 0;
    if (!fits) return fail_reshape(count, rank, shape, err);
    if (unknown >= 0) shape[unknown] = count / known;
    int64_t bytes;
    return count == 0 ? bw_shape_bytes(dtype, rank, shape, &bytes, err) : BW_OK;
}

/* A static number of elements: a constant times some symbols. */
typedef struct monomial {
    int64_t factor;
    int symbol_count;
    int64_t symbols[BW_MAX_RANK];
} monomial;

/* The product of the sizes other than BW_ANY_SIZE. */
static monomial monomial_of(const bw_type *type) {
    monomial product = {.factor = 1};
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = type->shape[axis];
        if (bw_size_is_constant(size)) product.factor = saturating_product(product.factor, size);
        if (bw_size_is_symbol(size)) product.symbols[product.symbol_count++] = size;
    }
    if (product.factor == 0) product.symbol_count = 0;
    return product;
}

static void cancel_symbols(monomial *a, monomial *b) {
    for (int i = a->symbol_count - 1; i >= 0; i--) {
        for (int j = 0; j < b->symbol_count; j++) {
            if (a->symbols[i] != b->symbols[j]) continue;
            a->symbols[i] = a->symbols[--a->symbol_count];
            b->symbols[j] = b->symbols[--b->symbol_count];
            break;
        }
    }
}

/* The size that makes `known` as many elements as `total` in every run that succeeds. */
static int64_t missing_size(monomial total, monomial known) {
    if (known.factor == 0 || total.factor == INT64_MAX) return BW_ANY_SIZE;
    if (total.factor == 0) return 0;
    cancel_symbols(&total, &known);
    if (known.symbol_count > 0 || total.factor % known.factor != 0) return BW_ANY_SIZE;
    if (total.symbol_count == 0) return total.factor / known.factor;
    return total.symbol_count == 1 && total.factor == known.factor ? total.symbols[0] : BW_ANY_SIZE;
}

static bool proven_as_many(monomial a, monomial b) {
    cancel_symbols(&a, &b);
    return a.factor == b.factor && a.factor != INT64_MAX && a.symbol_count == 0 && b.symbol_count == 0;
}

/* A run-time integer that is one of the array's own sizes cannot be negative. */
static bool is_nonnegative(const bw_infer *infer, int input) {
    int64_t symbol = infer->inputs[input]->symbol;
    for (int axis = 0; axis < infer->in[0]->rank; axis++)
        if (bw_size_is_symbol(symbol) && infer->in[0]->shape[axis] == symbol) return true;
    return bw_infer_is_nonnegative(infer, input);
}

/* For when a size on either side is known only at run time. */
static bw_status infer_symbolic_reshape(bw_infer *infer) {
    bw_type *out = infer->out;
    int negative_count = 0; /* sizes that are left to work out */
    int doubtful_count = 0; /* sizes that may be */
    int unknown = 0;
    for (int axis = 0; axis < out->rank; axis++) {
        if (is_nonnegative(infer, axis + 1)) {
            BW_TRY(bw_infer_size(infer, axis + 1, &out->shape[axis]));
            continue;
        }
        if (bw_infer_constant(infer, axis + 1) != NULL)
            negative_count++;
        else
            doubtful_count++;
        out->shape[axis] = BW_ANY_SIZE;
        unknown = axis;
    }
    if (negative_count > 1) return fail_two_unknowns(infer->err);

    monomial total = monomial_of(infer->in[0]);
    monomial known = monomial_of(out);
    bool is_proven = negative_count + doubtful_count == 0 && proven_as_many(total, known);
    /* A symbol may be zero. Then -1 is an error, but any other size fits. */
    if (negative_count + doubtful_count == 1 && (negative_count == 1 || known.symbol_count == 0))
        out->shape[unknown] = missing_size(total, known);
    if (negative_count == 1 && doubtful_count == 0)
        is_proven = known.symbol_count == 0 && known.factor != 0 && total.factor % known.factor == 0;
    if (!is_proven) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return bw_check_total_size(out, infer->err);
}

static bw_status infer_reshape(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    bw_type *out = infer->out;
    BW_TRY(bw_check_rank(infer->in_count - 1, infer->err));
    out->dtype = x->dtype;
    out->rank = infer->in_count - 1;
    int64_t count = bw_type_count(x);
    bool is_static = count >= 0;
    for (int axis = 0; axis < out->rank; axis++) {
        BW_TRY(bw_infer_expect_integer(infer, axis + 1));
        const bw_tensor *size = bw_infer_constant(infer, axis + 1);
        if (size != NULL) out->shape[axis] = size->scalar.i64;
        is_static = is_static && size != NULL;
    }
    BW_TRY(is_static ? resolve_shape(x->dtype, count, out->rank, out->shape, infer->err)
                     : infer_symbolic_reshape(infer));
    if (infer->raises == 0 && bw_shapes_proven_equal(x, out)) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_reshape(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    int64_t shape[BW_MAX_RANK];
    int rank = bw_read_shape_inputs(call, 1, shape);
    BW_TRY(resolve_shape(x->dtype, bw_tensor_count(x), rank, shape, call->err));
    /* Inference cancels symbols to get constants, and a placeholder's sizes are not its symbols. */
    const int64_t *inferred = call->out_types->shape;
    for (int axis = 0; axis < rank; axis++) {
        if (!bw_sizes_proven_different(inferred[axis], shape[axis])) continue;
        shape[axis] = inferred[axis];
        return fail_reshape(bw_tensor_count(x), rank, shape, call->err);
    }
    bw_tensor view;
    if (bw_reshape_view(x, rank, shape, &view)) return bw_give_view(call, &view);

    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(x->dtype, rank, shape, out, call->err));
    bw_reshape_view(out, x->rank, x->shape, &view);
    bw_copy_elements(&view, x);
    return BW_OK;
}

static bw_status run_contiguous(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    return bw_tensor_is_contiguous(x) ? bw_run_identity(call) : bw_map_copy(x, bw_out(call, 0), call->err);
}

static void vjp_reshape(bw_vjp *vjp) {
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, 0));
    bw_give(vjp, 0, bw_emit_sized(vjp, "reshape", vjp->adjoints[0], &sizes));
}

BW_OP(contiguous, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_VIEW, .infer = bw_infer_same_type,
      .run = run_contiguous, .vjp = bw_vjp_alias, .batch = &bw_batch_rows);

BW_OP(reshape, .inputs = {1, BW_VARIADIC}, .results = 1, .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES,
      .infer = infer_reshape, .run = run_reshape, .vjp = vjp_reshape, .batch = &bw_batch_reshape);
