/* Reductions and small products. Floats must be combined in the VM's order: where that is one after another
 * they are loops, where it depends on the length alone they are calls of its kernels, and where it depends on
 * strides the nest is given up. */
#include "ops/reductions/reductions.h"
#include "kernels/linalg/gemm.h"
#include "kernels/linalg/gemm_complex.h"
#include "kernels/loops/reduce.h"
#include "kernels/math/row_math.h"
#include "loops/lowering/lowering.h"

typedef struct reduction {
    bw_lowering *lowering;
    const bw_node *node;
    bw_array *operands[2], *result;
    uint32_t axes;  /* that are reduced */
    bw_shape terms; /* their sizes */
    bw_stmt *const *result_indices;
    bw_stmt *total, *best; /* variables */
    bw_stmt *(*make_result)(struct reduction *self);
} reduction;

/* Formulas are computed here without regard to stretching. */
static bw_array *operand_of(bw_lowering *self, const bw_ssa *value) {
    bw_array *array = bw_array_of(self, value);
    return bw_equals(array->sizes_agree, 1) ? array : bw_copy_of(self, array);
}

static void store_result(void *context, bw_stmt *const indices[]) {
    reduction *self = context;
    self->result_indices = indices;
    bw_stmt *value = self->make_result(self);
    const bw_access element = bw_access_to(self->lowering, self->result, indices);
    bw_make_store(self->lowering->b, &element, value);
}

static void bind_results(reduction *self, const bw_shape *shape) {
    const bw_ssa *value = self->node->results[0];
    if (shape->rank == 0) {
        bw_bind_scalar(self->lowering, value, self->make_result(self));
        return;
    }
    self->result = bw_new_scratch(self->lowering, value->type->dtype, shape);
    self->result->is_dense = true;
    bw_for_each_index(self->lowering, shape, store_result, self);
    bw_bind(self->lowering, value, self->result);
}

static bw_stmt *fold(reduction *self, bw_stmt *first, bw_index_visitor add_term) {
    bw_nest_builder *b = self->lowering->b;
    self->total = bw_make_variable(b, first->dtype);
    bw_make_set(b, self->total, first);
    bw_for_each_index(self->lowering, &self->terms, add_term, self);
    return bw_make_get(b, self->total);
}

/* Describes a vector to a kernel: its offset and its step, and all its elements as one access. */
static bw_access describe_vector(bw_lowering *self, const bw_array *view, bw_stmt *args[2]) {
    bw_nest_builder *b = self->b;
    const bw_direction along = view->directions[0];
    args[0] = bw_make_offset(b, &view->first);
    args[1] = along.axis < 0 ? bw_make_integer(b, 0)
                             : BW_MAP(b, multiply, view->first.memory->strides[along.axis],
                                      bw_make_integer(b, along.step));
    bw_stmt *any = bw_make_unlisted(
        b, (bw_stmt){BW_STMT_COUNTER, BW_INT64, BW_ARGS(bw_make_integer(b, 0), view->shape.sizes[0])});
    return bw_access_to(self, view, &any);
}

/* ---- Reductions ---- */

static bool keeps_axes(const reduction *self) {
    return self->node->results[0]->type->rank == self->operands[0]->shape.rank;
}

static void join_indices(const reduction *self, bw_stmt *const of_term[], bw_stmt *indices[]) {
    for (int axis = 0, kept = 0; axis < self->operands[0]->shape.rank; axis++) {
        const bool is_reduced = (self->axes >> axis & 1) != 0;
        indices[axis] = is_reduced ? *of_term++ : self->result_indices[kept];
        kept += !is_reduced || keeps_axes(self);
    }
}

static bw_stmt *term_at(const reduction *self, bw_stmt *const of_term[]) {
    bw_stmt *indices[BW_NEST_RANK];
    join_indices(self, of_term, indices);
    return bw_element_of(self->lowering, self->operands[0], indices);
}

static bw_stmt *first_term(const reduction *self) {
    bw_stmt *zeros[BW_NEST_RANK];
    for (int axis = 0; axis < BW_NEST_RANK; axis++)
        zeros[axis] = bw_make_integer(self->lowering->b, 0);
    return term_at(self, zeros);
}

static bw_combiner combiner_of(const reduction *self) {
    return (bw_combiner)self->node->op->variant;
}

static void combine_term(void *context, bw_stmt *const indices[]) {
    const reduction *self = context;
    bw_nest_builder *b = self->lowering->b;
    bw_stmt *term = term_at(self, indices);
    bw_make_set(b, self->total,
                bw_make_map(b, bw_combiner_op(combiner_of(self)),
                            (bw_stmt *[]){bw_make_get(b, self->total), term}, 2));
}

static bw_stmt *reduce_in_turn(reduction *self) {
    const bw_combiner combiner = combiner_of(self);
    const bool has_identity = combiner == BW_SUM || combiner == BW_PRODUCT;
    bw_stmt *first = has_identity
                         ? bw_make_number(self->lowering->b, self->operands[0]->dtype, combiner == BW_PRODUCT)
                         : first_term(self);
    return fold(self, first, combine_term);
}

static bw_stmt *term_of_formula(bw_lowering *lowering, const bw_array *array, bw_stmt *const indices[]) {
    (void)lowering;
    return term_at(array->context, indices);
}

/* The terms of one total, as a view of one axis. */
static bw_array terms_as_vector(reduction *self) {
    bw_lowering *lowering = self->lowering;
    const bw_array *x = self->operands[0];
    if (x->formula == NULL && x->shape.rank == 1) return *x;
    const bw_array terms = {x->dtype, self->terms, .formula = term_of_formula, .context = self};
    bw_array vector = *bw_copy_of(lowering, bw_new_array(lowering, terms));
    /* The copy is dense, and this turn's own, so its last axis may run on through all of it. */
    for (int axis = 1; axis < self->terms.rank; axis++)
        vector.shape.sizes[0] = BW_MAP(lowering->b, multiply, vector.shape.sizes[0], self->terms.sizes[axis]);
    vector.directions[0] = vector.directions[self->terms.rank - 1];
    vector.shape.rank = 1;
    return vector;
}

static bw_stmt *reduce_by_kernel(reduction *self) {
    const bw_array vector = terms_as_vector(self);
    bw_stmt *args[3] = {vector.shape.sizes[0]};
    bw_access access = describe_vector(self->lowering, &vector, args + 1);
    return bw_make(self->lowering->b,
                   (bw_stmt){BW_STMT_REDUCE, vector.dtype, .variant = (int)combiner_of(self), .args = args,
                             .arg_count = 3, .accesses = &access, .access_count = 1});
}

static int long_axis_count(const bw_type *type) {
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        count += type->shape[axis] != 1;
    return count;
}

/* Whether the VM gives each total the bits that bw_reduce gives for its terms as one vector. */
static bool is_like_a_vector(const reduction *self) {
    const bw_array *x = self->operands[0];
    const bool is_fused = self->node->region->owner != NULL && self->node->region->owner->members != NULL;
    const bool is_short = bw_most_elements(&self->terms) <= BW_SUM_LEAF;
    /* The sign of a zero extreme depends on how a long vector is cut. */
    if (is_fused && !is_short && combiner_of(self) != BW_SUM) return false;
    if (x->shape.rank == 1) return true;
    if (self->terms.rank < x->shape.rank)
        return x->is_dense && is_short && self->axes == 1U << (x->shape.rank - 1);
    return is_short && (!is_fused || long_axis_count(self->node->inputs[0]->type) <= 1);
}

static void choose_float_order(reduction *self) {
    const bw_combiner combiner = combiner_of(self);
    const bool is_fused = self->node->region->owner != NULL && self->node->region->owner->members != NULL;
    const bool is_row = self->axes == 1U << (self->operands[0]->shape.rank - 1);
    const bool is_in_turn = combiner == BW_PRODUCT ||
                            (combiner == BW_SUM && bw_most_elements(&self->terms) < BW_SHORTEST_VECTOR_SUM);
    if (!bw_dtype_is_float(self->operands[0]->dtype)) bw_give_up(self->lowering->b);
    if (is_in_turn && self->terms.rank == 1 && (is_row || !is_fused)) return;
    if (combiner == BW_PRODUCT || !is_like_a_vector(self)) bw_give_up(self->lowering->b);
    if (!is_in_turn) self->make_result = reduce_by_kernel;
}

static void compare_term(void *context, bw_stmt *const indices[]) {
    const reduction *self = context;
    bw_nest_builder *b = self->lowering->b;
    bw_stmt *term = term_at(self, indices), *best = bw_make_get(b, self->best);
    bw_stmt *beats =
        combiner_of(self) == BW_MAXIMUM ? BW_MAP(b, less, best, term) : BW_MAP(b, less, term, best);
    if (bw_dtype_is_float(term->dtype))
        beats = BW_MAP(b, bitwise_or, beats,
                       BW_MAP(b, bitwise_and, BW_MAP(b, isnan, term), BW_MAP(b, equal, best, best)));
    bw_make_set(b, self->best, BW_MAP(b, where, beats, term, best));
    bw_make_set(b, self->total, BW_MAP(b, where, beats, indices[0], bw_make_get(b, self->total)));
}

static bw_stmt *locate(reduction *self) {
    bw_nest_builder *b = self->lowering->b;
    self->best = bw_make_variable(b, self->operands[0]->dtype);
    bw_make_set(b, self->best, first_term(self));
    return fold(self, bw_make_integer(b, 0), compare_term);
}

static void lower_reduce(bw_lowering *lowering, const bw_node *node) {
    bw_nest_builder *b = lowering->b;
    const bool locates = !bw_op_is_reduction(node->op);
    reduction self = {lowering,
                      node,
                      {operand_of(lowering, node->inputs[0])},
                      .make_result = locates ? locate : reduce_in_turn};
    self.axes = locates ? 1U << node->attrs[0] : bw_reduced_axes(node->attrs, node->attr_count);
    const bw_array *x = self.operands[0];
    if (self.axes == 0 || (bw_dtype_is_inexact(x->dtype) && !bw_dtype_is_float(x->dtype))) bw_give_up(b);
    bw_shape shape = {0};
    bw_stmt *has_terms = bw_make_truth(b, true);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bw_stmt *size = x->shape.sizes[axis];
        if ((self.axes >> axis & 1) == 0) {
            shape.sizes[shape.rank++] = size;
            continue;
        }
        self.terms.sizes[self.terms.rank++] = size;
        if (keeps_axes(&self)) shape.sizes[shape.rank++] = bw_make_integer(b, 1);
        has_terms = BW_MAP(b, bitwise_and, has_terms, BW_MAP(b, less, bw_make_integer(b, 0), size));
    }
    if (combiner_of(&self) == BW_MAXIMUM || combiner_of(&self) == BW_MINIMUM)
        bw_check_op(lowering, has_terms);
    if (!locates && bw_dtype_is_float(x->dtype)) choose_float_order(&self);
    bind_results(&self, &shape);
}

/* ---- Products ---- */

static void add_product(void *context, bw_stmt *const indices[]) {
    const reduction *self = context;
    bw_nest_builder *b = self->lowering->b;
    bw_array *left = self->operands[0], *right = self->operands[1];
    const bool has_rows = left->shape.rank == 2, has_columns = right->shape.rank == 2;
    bw_stmt *in_left[] = {has_rows ? self->result_indices[0] : indices[0], indices[0]};
    bw_stmt *in_right[] = {indices[0], has_columns ? self->result_indices[has_rows] : NULL};
    bw_stmt *x = bw_element_of(self->lowering, left, in_left),
            *y = bw_element_of(self->lowering, right, in_right);
    bw_stmt *total = bw_make_get(b, self->total);
    if (bw_dtype_is_float(x->dtype))
        total = bw_make_fma(b, x, y, total);
    else if (bw_dtype_is_complex(x->dtype))
        total = BW_MAP(
            b, add, total,
            bw_make_plain_product(b, bw_make_cast(b, BW_COMPLEX128, x), bw_make_cast(b, BW_COMPLEX128, y)));
    else
        total = BW_MAP(b, add, total, BW_MAP(b, multiply, x, y));
    bw_make_set(b, self->total, total);
}

static bw_stmt *multiply_in_turn(reduction *self) {
    bw_nest_builder *b = self->lowering->b;
    const bw_dtype dtype = self->operands[0]->dtype;
    bw_stmt *zero = bw_make_number(b, bw_dtype_is_complex(dtype) ? BW_COMPLEX128 : dtype, 0);
    return bw_make_cast(b, dtype, fold(self, zero, add_product));
}

static bw_stmt *dot_by_kernel(reduction *self) {
    bw_stmt *args[5] = {self->terms.sizes[0]};
    bw_access accesses[2];
    for (int i = 0; i < 2; i++)
        accesses[i] =
            describe_vector(self->lowering, bw_as_view(self->lowering, self->operands[i]), args + 1 + 2 * i);
    return bw_make(self->lowering->b, (bw_stmt){BW_STMT_DOT, self->operands[0]->dtype, .args = args,
                                                .arg_count = 5, .accesses = accesses, .access_count = 2});
}

static bw_stmt *dot_of_floats(reduction *self) {
    bw_nest_builder *b = self->lowering->b;
    bw_stmt *length = self->terms.sizes[0], *longest = bw_make_integer(b, BW_GEMM_TINY_TERMS);
    bw_stmt *is_tiny = BW_MAP(b, less_equal, length, longest);
    if (bw_is_constant(is_tiny)) return bw_equals(is_tiny, 1) ? multiply_in_turn(self) : dot_by_kernel(self);
    bw_stmt *result = bw_make_variable(b, self->operands[0]->dtype);
    bw_stmt *bounded = BW_MAP(b, minimum, length, longest);
    const bw_branch branch = bw_start_branch(b, is_tiny);
    for (int side = 0; side < 2; side++) {
        self->terms.sizes[0] = side == 0 ? bounded : length;
        bw_enter_side(b, &branch, side == 0);
        bw_make_set(b, result, side == 0 ? multiply_in_turn(self) : dot_by_kernel(self));
        bw_leave_side(b, &branch);
    }
    bw_finish_branch(b, &branch);
    return bw_make_get(b, result);
}

/* Whether the VM adds the terms of each element one after another. */
static bool is_tiny_product(const reduction *self, const bw_shape *shape) {
    const bw_dtype dtype = self->operands[0]->dtype;
    const double depth = bw_most_elements(&self->terms), terms = depth * bw_most_elements(shape);
    if (bw_dtype_is_complex(dtype)) return terms <= BW_COMPLEX_TINY_TERMS;
    if (!bw_dtype_is_float(dtype))
        return dtype != BW_FLOAT16 && (shape->rank == 0 || terms <= BW_COMPLEX_TINY_TERMS);
    bool is_small_tile = shape->rank == 2 && depth <= BW_GEMM_TINY_SIDE;
    for (int axis = 0; axis < shape->rank; axis++)
        is_small_tile &= shape->sizes[axis]->low > 1 && shape->sizes[axis]->high <= BW_GEMM_TINY_SIDE;
    return terms <= BW_GEMM_TINY_TERMS || is_small_tile;
}

static void lower_product(bw_lowering *lowering, const bw_node *node) {
    reduction self = {lowering, node, .make_result = multiply_in_turn};
    for (int i = 0; i < 2; i++) {
        self.operands[i] = operand_of(lowering, node->inputs[i]);
        if (self.operands[i]->shape.rank > 2) bw_give_up(lowering->b);
    }
    const bw_shape *left = &self.operands[0]->shape, *right = &self.operands[1]->shape;
    bw_stmt *depth = left->sizes[left->rank - 1];
    bw_check_op(lowering, bw_sizes_equal(lowering, depth, right->sizes[0]));
    self.terms = (bw_shape){1, {right->sizes[0]->high < depth->high ? right->sizes[0] : depth}};
    bw_shape shape = {0};
    if (left->rank == 2) shape.sizes[shape.rank++] = left->sizes[0];
    if (right->rank == 2) shape.sizes[shape.rank++] = right->sizes[1];
    if (shape.rank == 0 && bw_dtype_is_float(self.operands[0]->dtype))
        self.make_result = dot_of_floats;
    else if (!is_tiny_product(&self, &shape))
        bw_give_up(lowering->b);
    /* Each element of a matrix is read several times. */
    for (int i = 0; shape.rank > 0 && i < 2; i++)
        self.operands[i] = bw_as_view(lowering, self.operands[i]);
    bind_results(&self, &shape);
}

bool bw_lower_reduction(bw_lowering *self, const bw_node *node) {
    const bool reduces =
        bw_op_is_reduction(node->op) || node->op == &bw_op_argmax || node->op == &bw_op_argmin;
    if (reduces) lower_reduce(self, node);
    if (node->op == &bw_op_matmul) lower_product(self, node);
    return reduces || node->op == &bw_op_matmul;
}
