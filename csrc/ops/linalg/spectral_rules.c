/* The gradients of `eigh`, `eig` and `svd`. Their vectors turn at a rate of one over the gap between two
 * values. At a tie a smooth function of them has a limit of 0 / 0 there, which no adjoint reveals, so that
 * gives NaN. Complex formulas are simplest for the conjugates of the vectors, so those are what the rules
 * work with. */
#include <math.h>

#include "ops/registry.h"
#include "ops/rules.h"

/* As a fraction of the largest value, the gap that LAPACK's rounding can open between equal ones. */
#define ROUNDING_GAP 1e-14

static int row_axis(const bw_vjp *vjp) {
    return bw_input_type(vjp, 0)->rank - 2;
}

static bw_ssa *product(bw_vjp *vjp, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(vjp, "matmul", a, b);
}

static bw_ssa *as_row(bw_vjp *vjp, bw_ssa *vector) {
    return bw_new_axis(vjp, vector, row_axis(vjp));
}

/* The matrices of `op(v[j], v[i])`. */
static bw_ssa *pairwise(bw_vjp *vjp, const char *op, bw_ssa *row) {
    return BW_EMIT(vjp, op, row, bw_swap_last_axes(vjp, row));
}

static bw_ssa *is_within(bw_vjp *vjp, bw_ssa *x, double fraction, bw_ssa *scale) {
    bw_ssa *limit = BW_EMIT(vjp, "multiply", scale, bw_part_number(vjp, fraction));
    return BW_EMIT(vjp, "less_equal", BW_EMIT(vjp, "absolute", x), limit);
}

static bw_ssa *is_nonzero(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "not_equal", x, bw_part_number(vjp, 0));
}

/* NumPy factorises float32 in float64, but the adjoints have been through float32. */
double bw_blur(const bw_vjp *vjp) {
    const bw_ssa *a = vjp->node->inputs[0];
    if (bw_is_made_by(a, &bw_op_watch)) a = a->node->inputs[0];
    if (bw_is_made_by(a, &bw_op_cast)) a = a->node->inputs[0];
    const double blur = bw_dtype_part(a->type->dtype) == BW_FLOAT32 ? 3e-5 : 1e-10;
    return vjp->is_differentiated ? sqrt(blur) : blur; /* the next derivative divides once more */
}

/* Whether an adjoint is that of parts that were read by index, so that its zeros mean "not used". */
static bool is_of_parts(const bw_ssa *g, int depth) {
    if (g == NULL || bw_is_made_by(g, &bw_op_update) || bw_is_made_by(g, &bw_op_scatter)) return true;
    if (depth == 0) return false;
    if (bw_is_made_by(g, &bw_op_add))
        return is_of_parts(g->node->inputs[0], depth - 1) && is_of_parts(g->node->inputs[1], depth - 1);
    const bool is_renamed =
        bw_is_made_by(g, &bw_op_cast) || bw_is_made_by(g, &bw_op_transpose) || bw_is_made_by(g, &bw_op_fit);
    return is_renamed && is_of_parts(g->node->inputs[0], depth - 1);
}

/* The values of a factorisation, and how the result depends on each one's vectors. All are rows. */
typedef struct spectrum {
    bw_ssa *values, *largest;
    bw_ssa *weights; /* the size of the vectors' adjoints */
    bw_ssa *is_used;
} spectrum;

/* The largest magnitude along an axis, which may be empty. */
static bw_ssa *largest_along(bw_vjp *vjp, bw_ssa *x, int axis) {
    bw_ssa *sizes = BW_EMIT(vjp, "absolute", x);
    bw_ssa *zero = BW_EMIT(vjp, "chain", bw_sum_along(vjp, sizes, axis), bw_part_number(vjp, 0));
    sizes = bw_emit(vjp, "concatenate", BW_VALUES(zero, sizes), BW_ATTRS(axis));
    return bw_emit(vjp, "reduce_max", BW_VALUES(sizes), BW_ATTRS(true, axis));
}

static spectrum spectrum_of(bw_vjp *vjp, bw_ssa *values) {
    bw_ssa *row = as_row(vjp, values);
    return (spectrum){.values = row, .largest = largest_along(vjp, row, row_axis(vjp) + 1)};
}

static bw_ssa *column_weights(bw_vjp *vjp, bw_ssa *g) {
    return largest_along(vjp, g, row_axis(vjp));
}

/* A vector may have a zero adjoint only because its value scales it by zero, as in `(v * log(w)) @ v.T`. */
static void note_use(bw_vjp *vjp, spectrum *self, bw_ssa *weights, bw_ssa *of_values, bool is_read_in_parts) {
    self->weights = weights;
    self->is_used = is_nonzero(vjp, weights);
    if (of_values != NULL && !is_read_in_parts)
        self->is_used = BW_EMIT(vjp, "bitwise_or", self->is_used, is_nonzero(vjp, as_row(vjp, of_values)));
}

/* `pull / gaps`, when no adjoint tells what the vectors are used for: NaN wherever a gap is narrow. */
static bw_ssa *turn_blindly(bw_vjp *vjp, const spectrum *self, bw_ssa *pull, bw_ssa *gaps) {
    bw_ssa *slopes = BW_EMIT(vjp, "where", is_within(vjp, gaps, bw_blur(vjp), self->largest),
                             bw_number(vjp, gaps->type->dtype, NAN), BW_EMIT(vjp, "reciprocal", gaps));
    return BW_EMIT(vjp, "chain", pull, slopes);
}

/* `pull / gaps`. Where rounding decides that, it is NaN, unless neither vector is used. */
static bw_ssa *turn(bw_vjp *vjp, const spectrum *self, bw_ssa *pull, bw_ssa *gaps) {
    if (vjp->is_transposed) return turn_blindly(vjp, self, pull, gaps);
    bw_ssa *noise =
        BW_EMIT(vjp, "multiply", pairwise(vjp, "add", self->weights), bw_part_number(vjp, bw_blur(vjp)));
    bw_ssa *is_tied = is_within(vjp, gaps, ROUNDING_GAP, self->largest);
    bw_ssa *is_unsure = BW_EMIT(vjp, "bitwise_or", is_tied, is_within(vjp, pull, 1, noise));
    bw_ssa *rate = BW_EMIT(vjp, "divide", pull, gaps);
    bw_ssa *fastest = BW_EMIT(vjp, "where", is_unsure, bw_part_number(vjp, 0), rate);
    fastest = largest_along(vjp, largest_along(vjp, fastest, row_axis(vjp)), row_axis(vjp) + 1);
    /* Noise counts only if a narrow gap lifts it to the size of the rates that are sure. */
    bw_ssa *is_blurred = BW_EMIT(vjp, "bitwise_and", is_within(vjp, gaps, bw_blur(vjp), self->largest),
                                 is_within(vjp, BW_EMIT(vjp, "multiply", fastest, gaps), 1, noise));
    bw_ssa *is_unknown = BW_EMIT(vjp, "bitwise_or", is_tied, is_blurred);
    bw_ssa *matters = pairwise(vjp, "bitwise_or", self->is_used);
    bw_ssa *limit = BW_EMIT(vjp, "where", matters, bw_part_number(vjp, NAN), bw_part_number(vjp, 0));
    return BW_EMIT(vjp, "where", is_unknown, limit, rate);
}

static bw_ssa *off_diagonal(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "where", bw_triangle(vjp, "equal", x), bw_part_number(vjp, 0), x);
}

/* How fast two vectors turn into each other. */
static bw_ssa *turn_by_gaps(bw_vjp *vjp, const spectrum *self, bw_ssa *pull) {
    return off_diagonal(vjp, turn(vjp, self, pull, pairwise(vjp, "subtract", self->values)));
}

/* The diagonal of vectorsᴴ g, as a row. Its imaginary part is what the vectors' phases do to the loss. */
static bw_ssa *along_vectors(bw_vjp *vjp, bw_ssa *vectors, bw_ssa *g) {
    return bw_sum_along(vjp, BW_EMIT(vjp, "chain", g, bw_conjugated(vjp, vectors)), row_axis(vjp));
}

/* LAPACK picks each vector's phase so that one element, its anchor, is real. This moves the `torque` on the
 * phases to the anchors. Where one is too small for that, only a loss that ignores the phase has a gradient.
 */
static bw_ssa *with_anchored_phases(bw_vjp *vjp, const spectrum *self, bw_ssa *g, bw_ssa *anchors,
                                    bw_ssa *torque) {
    bw_ssa *zero = bw_part_number(vjp, 0), *squares = BW_EMIT(vjp, "multiply", anchors, anchors);
    squares = bw_sum_along(vjp, squares, row_axis(vjp));
    bw_ssa *is_firm = BW_EMIT(vjp, "greater", squares, bw_part_number(vjp, bw_blur(vjp)));
    bw_ssa *moved = BW_EMIT(vjp, "multiply", anchors, BW_EMIT(vjp, "divide", torque, squares));
    if (vjp->is_transposed) {
        bw_ssa *slopes = BW_EMIT(vjp, "where", is_firm, BW_EMIT(vjp, "divide", anchors, squares),
                                 bw_part_number(vjp, NAN));
        return BW_EMIT(vjp, "subtract", g, bw_times_i(vjp, BW_EMIT(vjp, "chain", torque, slopes)));
    }
    bw_ssa *is_noise = is_within(vjp, torque, bw_blur(vjp), self->weights);
    bw_ssa *if_loose = BW_EMIT(vjp, "where", is_noise, zero, bw_part_number(vjp, NAN));
    return BW_EMIT(vjp, "subtract", g, bw_times_i(vjp, BW_EMIT(vjp, "where", is_firm, moved, if_loose)));
}

/* The real parts of one row, and zeros in the others. */
static bw_ssa *anchors_in_row(bw_vjp *vjp, bw_ssa *vectors, bw_ssa *row) {
    bw_ssa *rows = bw_new_axis(vjp, BW_EMIT(vjp, "iota", bw_size_of(vjp, vectors, row_axis(vjp))), 1);
    return BW_EMIT(vjp, "where", BW_EMIT(vjp, "equal", rows, row), BW_EMIT(vjp, "real", vectors),
                   bw_part_number(vjp, 0));
}

/* A real matrix may have complex eigenvalues. */
static void give_matrix(bw_vjp *vjp, bw_ssa *share) {
    const bool is_real = !bw_is_complex(vjp->node->inputs[0]);
    bw_give(vjp, 0, is_real && bw_is_complex(share) ? BW_EMIT(vjp, "real", share) : share);
}

/* A curved function of tied values has a second derivative that their adjoints need not reveal. */
static void give_bend(bw_vjp *vjp, int result, bool ties_with_zero) {
    bw_ssa *bend = bw_bend_of(vjp, result);
    if (bend == NULL) return;
    const spectrum self = spectrum_of(vjp, bw_saved_result(vjp, result));
    bw_ssa *gaps = pairwise(vjp, "subtract", self.values);
    bw_ssa *on_diagonal = ties_with_zero ? self.values : bw_part_number(vjp, NAN);
    gaps = BW_EMIT(vjp, "where", bw_triangle(vjp, "equal", gaps), on_diagonal, gaps);
    bw_ssa *is_tied = is_within(vjp, gaps, ROUNDING_GAP, self.largest);
    bw_ssa *doubt = BW_EMIT(vjp, "where", is_tied, as_row(vjp, bend), bw_part_number(vjp, 0));
    bw_ssa *a = bw_saved_input(vjp, 0);
    const bw_sizes sizes = bw_sizes_of(vjp, a);
    /* It comes before and after the sum, so that a direction cannot cancel first in either mode. */
    doubt = bw_matrix_sums(vjp, doubt);
    bw_ssa *changes = BW_EMIT(vjp, "chain", doubt, bw_displacement(vjp, a));
    give_matrix(vjp, BW_EMIT(vjp, "chain", doubt, bw_fit(vjp, bw_matrix_sums(vjp, changes), &sizes)));
}

static bw_ssa *skew_part(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *difference = BW_EMIT(vjp, "subtract", x, bw_conjugate_transpose(vjp, x));
    return BW_EMIT(vjp, "multiply", difference, bw_part_number(vjp, 0.5));
}

/* U diag(g) Vᴴ */
static bw_ssa *share_of_values(bw_vjp *vjp, bw_ssa *u, bw_ssa *g, bw_ssa *vh) {
    return product(vjp, BW_EMIT(vjp, "chain", u, as_row(vjp, g)), vh);
}

static void give_lower_triangle(bw_vjp *vjp, bw_ssa *share) {
    bw_give(vjp, 0, bw_fold_into_lower(vjp, share));
}

/* V (diag(g of the values) + skew(Vᴴ (g of the vectors)) / gaps) Vᴴ */
void bw_vjp_eigh(bw_vjp *vjp) {
    bw_ssa *saved = bw_saved_result(vjp, 1);
    bw_ssa *vectors = bw_conjugated(vjp, saved), *inverse = bw_swap_last_axes(vjp, saved);
    bw_ssa *of_values = vjp->adjoints[0], *g = vjp->adjoints[1];
    if (of_values != NULL) give_lower_triangle(vjp, share_of_values(vjp, vectors, of_values, inverse));
    give_bend(vjp, 0, false);
    if (g == NULL) return;
    spectrum self = spectrum_of(vjp, bw_saved_result(vjp, 0));
    note_use(vjp, &self, column_weights(vjp, g), of_values, is_of_parts(g, 8));
    if (bw_is_complex(vectors)) { /* the reduction to a real matrix leaves the row alone where it starts */
        const bool is_mirrored = vjp->node->attr_count > 0 && vjp->node->attrs[0] != 0;
        bw_ssa *last = BW_EMIT(vjp, "subtract", bw_size_of(vjp, vectors, row_axis(vjp)), bw_integer(vjp, 1));
        bw_ssa *anchors = anchors_in_row(vjp, vectors, is_mirrored ? last : bw_integer(vjp, 0));
        g = with_anchored_phases(vjp, &self, g, anchors,
                                 BW_EMIT(vjp, "imag", along_vectors(vjp, vectors, g)));
    }
    bw_ssa *rates = turn_by_gaps(vjp, &self, skew_part(vjp, product(vjp, inverse, g)));
    give_lower_triangle(vjp, product(vjp, product(vjp, vectors, rates), inverse));
}

void bw_vjp_eigenvalues(bw_vjp *vjp) {
    bw_ssa *values = BW_EMIT(vjp, "eigh", bw_saved_input(vjp, 0));
    if (vjp->status != BW_OK) return;
    bw_ssa *vectors = values->node->results[1], *inverse = bw_swap_last_axes(vjp, vectors);
    give_lower_triangle(vjp, share_of_values(vjp, bw_conjugated(vjp, vectors), vjp->adjoints[0], inverse));
    give_bend(vjp, 0, false);
}

/* V⁻ᵀ. It is NaN if the vectors are dependent, as those of a defective matrix are. */
static bw_ssa *dual_vectors(bw_vjp *vjp, bw_ssa *vectors) {
    const int rows = row_axis(vjp);
    bw_ssa *sign = BW_EMIT(vjp, "slogdet", bw_swap_last_axes(vjp, vectors));
    bw_ssa *is_singular = bw_new_axis(vjp, as_row(vjp, BW_EMIT(vjp, "equal", sign, bw_real(vjp, 0))), rows);
    const bw_sizes sizes = bw_sizes_of(vjp, vectors);
    bw_ssa *identity = bw_fit(vjp, bw_as_real(vjp, bw_triangle(vjp, "equal", vectors)), &sizes);
    bw_ssa *regular = BW_EMIT(vjp, "where", is_singular, identity, vectors);
    bw_ssa *duals = BW_EMIT(vjp, "solve", bw_swap_last_axes(vjp, regular), identity);
    bw_ssa *condition = largest_along(vjp, largest_along(vjp, duals, rows), rows + 1);
    bw_ssa *is_lost = BW_EMIT(vjp, "greater", condition, bw_part_number(vjp, 1 / bw_blur(vjp)));
    is_lost = BW_EMIT(vjp, "bitwise_or", is_lost, is_singular);
    return BW_EMIT(vjp, "multiply", duals,
                   BW_EMIT(vjp, "where", is_lost, bw_real(vjp, NAN), bw_real(vjp, 1)));
}

/* The vectors of `eig` have length one, and their largest elements are real. */
static bw_ssa *with_normalised_vectors(bw_vjp *vjp, const spectrum *self, bw_ssa *vectors, bw_ssa *g) {
    bw_ssa *zero = bw_part_number(vjp, 0), *along = along_vectors(vjp, vectors, g);
    bw_ssa *is_real = BW_EMIT(vjp, "equal", BW_EMIT(vjp, "imag", vectors), zero);
    bw_ssa *reals = BW_EMIT(vjp, "where", is_real, BW_EMIT(vjp, "real", vectors), zero);
    bw_ssa *is_anchor = BW_EMIT(vjp, "equal", BW_EMIT(vjp, "absolute", reals), column_weights(vjp, reals));
    g = BW_EMIT(vjp, "subtract", g, BW_EMIT(vjp, "multiply", vectors, BW_EMIT(vjp, "real", along)));
    return with_anchored_phases(vjp, self, g, BW_EMIT(vjp, "where", is_anchor, reals, zero),
                                BW_EMIT(vjp, "imag", along));
}

/* V⁻ᵀ (diag(g of the values) + Vᵀ (g of the vectors) / gaps) Vᵀ */
void bw_vjp_eig(bw_vjp *vjp) {
    if (vjp->node->attrs[0] == 0) bw_vjp_refuse(vjp, "eig without vectors");
    bw_ssa *vectors = bw_saved_result(vjp, 1), *rows = bw_swap_last_axes(vjp, vectors);
    bw_ssa *of_values = vjp->adjoints[0], *g = vjp->adjoints[1], *duals = dual_vectors(vjp, vectors);
    if (of_values != NULL) give_matrix(vjp, share_of_values(vjp, duals, of_values, rows));
    give_bend(vjp, 0, false);
    if (g == NULL) return;
    spectrum self = spectrum_of(vjp, bw_saved_result(vjp, 0));
    note_use(vjp, &self, column_weights(vjp, g), of_values, is_of_parts(g, 8));
    bw_ssa *pull = product(vjp, rows, with_normalised_vectors(vjp, &self, bw_conjugated(vjp, vectors), g));
    bw_ssa *share = product(vjp, product(vjp, duals, turn_by_gaps(vjp, &self, pull)), rows);
    give_matrix(vjp, BW_EMIT(vjp, "mute", share, g));
}

static void give_singular_values(bw_vjp *vjp, int result) {
    bw_ssa *u = bw_emit(vjp, "svd", BW_VALUES(bw_saved_input(vjp, 0)), BW_ATTRS(false));
    if (vjp->status != BW_OK) return;
    bw_ssa *vh = bw_conjugated(vjp, u->node->results[2]);
    bw_give(vjp, 0, share_of_values(vjp, bw_conjugated(vjp, u), vjp->adjoints[result], vh));
    give_bend(vjp, result, !bw_type_is_square(bw_input_type(vjp, 0)));
}

void bw_vjp_singular_values(bw_vjp *vjp) {
    give_singular_values(vjp, 0);
}

/* The left or the right singular vectors, as columns. */
typedef struct side {
    bw_ssa *vectors, *g;
    bw_ssa *within; /* vectorsᴴ g, once `g` is final */
} side;

static side side_of(bw_vjp *vjp, int result) {
    side self = {bw_conjugated(vjp, bw_saved_result(vjp, result)), vjp->adjoints[result], NULL};
    if (self.g == NULL) self.g = bw_zeros(vjp, bw_result_type(vjp, result));
    if (result == 2)
        self = (side){bw_swap_last_axes(vjp, bw_saved_result(vjp, 2)), bw_conjugate_transpose(vjp, self.g),
                      NULL};
    return self;
}

/* A left and a right vector share a phase. Unless the matrix is wide, the right one starts with a real. */
static void anchor_phases(bw_vjp *vjp, const spectrum *self, const side *u, side *v) {
    bw_ssa *is_wide = BW_EMIT(vjp, "greater", bw_size_of(vjp, v->vectors, row_axis(vjp)),
                              bw_size_of(vjp, u->vectors, row_axis(vjp)));
    bw_ssa *row = BW_EMIT(vjp, "where", is_wide, bw_integer(vjp, -1), bw_integer(vjp, 0));
    bw_ssa *along =
        BW_EMIT(vjp, "add", along_vectors(vjp, u->vectors, u->g), along_vectors(vjp, v->vectors, v->g));
    v->g = with_anchored_phases(vjp, self, v->g, anchors_in_row(vjp, v->vectors, row),
                                BW_EMIT(vjp, "imag", along));
}

/* The vectors of the longer side also turn out of their span, at a rate of one over their value. */
static bw_ssa *turn_outwards(bw_vjp *vjp, const spectrum *self, const side *own, const side *other) {
    bw_ssa *beyond = BW_EMIT(vjp, "subtract", own->g, product(vjp, own->vectors, own->within));
    bw_ssa *limit = BW_EMIT(vjp, "where", self->is_used, bw_part_number(vjp, NAN), bw_part_number(vjp, 0));
    bw_ssa *rates = BW_EMIT(vjp, "where", is_within(vjp, self->values, ROUNDING_GAP, self->largest), limit,
                            BW_EMIT(vjp, "divide", beyond, self->values));
    if (vjp->is_transposed) rates = turn_blindly(vjp, self, beyond, self->values);
    bw_ssa *is_longer = BW_EMIT(vjp, "greater", bw_size_of(vjp, own->vectors, row_axis(vjp)),
                                bw_size_of(vjp, other->vectors, row_axis(vjp)));
    rates = BW_EMIT(vjp, "where", is_longer, rates, bw_part_number(vjp, 0));
    return product(vjp, rates, bw_conjugate_transpose(vjp, other->vectors));
}

/* What is behind the ops that change no element. */
static const bw_ssa *unwrapped(const bw_ssa *value) {
    while (bw_is_made_by(value, &bw_op_cast) || bw_is_made_by(value, &bw_op_mute) ||
           bw_is_made_by(value, &bw_op_fit) || (value->node != NULL && value->node->op->vjp == bw_vjp_alias))
        value = value->node->inputs[0];
    return value;
}

static bool is_transpose_of(const bw_ssa *value, const bw_ssa *matrices) {
    value = unwrapped(value);
    if (!bw_is_made_by(value, &bw_op_transpose)) return false;
    const int rank = value->type->rank;
    for (int axis = 0; axis < rank; axis++)
        if (value->node->attrs[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis)) return false;
    return unwrapped(value->node->inputs[0]) == unwrapped(matrices);
}

/* Whether the adjoints are G V and Uᵀ G, so that only the polar factor U Vᵀ is used. */
static bool is_polar_factor(bw_vjp *vjp) {
    if (vjp->adjoints[0] == NULL || vjp->adjoints[2] == NULL) return false;
    const bw_ssa *of_u = unwrapped(vjp->adjoints[0]), *of_vh = unwrapped(vjp->adjoints[2]);
    return bw_is_made_by(of_u, &bw_op_matmul) && bw_is_made_by(of_vh, &bw_op_matmul) &&
           unwrapped(of_u->node->inputs[0]) == unwrapped(of_vh->node->inputs[1]) &&
           is_transpose_of(of_u->node->inputs[1], bw_saved_result(vjp, 2)) &&
           is_transpose_of(of_vh->node->inputs[0], bw_saved_result(vjp, 0));
}

/* The two sides turn together by the difference of two values, and against each other by their sum. */
void bw_vjp_svd(bw_vjp *vjp) {
    if (vjp->adjoints[1] != NULL) give_singular_values(vjp, 1);
    if (vjp->adjoints[0] == NULL && vjp->adjoints[2] == NULL) return;
    if (vjp->node->attrs[0] != 0 && !bw_type_is_square(bw_input_type(vjp, 0)))
        bw_vjp_refuse(vjp, "svd with full_matrices=True");
    side u = side_of(vjp, 0), v = side_of(vjp, 2);
    spectrum self = spectrum_of(vjp, bw_saved_result(vjp, 1));
    note_use(vjp, &self, BW_EMIT(vjp, "add", column_weights(vjp, u.g), column_weights(vjp, v.g)),
             vjp->adjoints[1], is_of_parts(vjp->adjoints[0], 8) && is_of_parts(vjp->adjoints[2], 8));
    if (bw_is_complex(u.vectors)) anchor_phases(vjp, &self, &u, &v);
    u.within = product(vjp, bw_conjugate_transpose(vjp, u.vectors), u.g);
    v.within = product(vjp, bw_conjugate_transpose(vjp, v.vectors), v.g);
    bw_ssa *rates = turn(vjp, &self, skew_part(vjp, BW_EMIT(vjp, "subtract", u.within, v.within)),
                         pairwise(vjp, "add", self.values));
    if (!bw_is_complex(rates)) rates = off_diagonal(vjp, rates); /* which turns their phases apart */
    if (!is_polar_factor(vjp)) { /* which stays as it is when both turn together */
        bw_ssa *pull = skew_part(vjp, BW_EMIT(vjp, "add", u.within, v.within));
        rates = BW_EMIT(vjp, "add", rates, turn_by_gaps(vjp, &self, pull));
    }
    bw_ssa *turned = product(vjp, u.vectors, rates);
    bw_give(vjp, 0, product(vjp, turned, bw_conjugate_transpose(vjp, v.vectors)));
    if (!bw_type_is_square(u.vectors->type)) bw_give(vjp, 0, turn_outwards(vjp, &self, &u, &v));
    if (!bw_type_is_square(v.vectors->type))
        bw_give(vjp, 0, bw_conjugate_transpose(vjp, turn_outwards(vjp, &self, &v, &u)));
}
