/* Ops that make a new array element by element. */
#include "loops/lowering/lowering.h"

/* Broadcasts `other` into `shape`. Gives whether that works, and adds to `*agree` whether nothing is
 * stretched that was not known to be. */
static bw_stmt *broadcast(bw_lowering *self, bw_shape *shape, const bw_shape *other, bw_stmt **agree) {
    bw_nest_builder *b = self->b;
    bw_stmt *one = bw_make_integer(b, 1), *works = bw_make_truth(b, true);
    for (int axis = 0; axis < other->rank; axis++) {
        bw_stmt **size = &shape->sizes[axis + shape->rank - other->rank], *added = other->sizes[axis];
        if (bw_equals(*size, 1)) *size = added;
        if (bw_equals(added, 1)) continue;
        bw_stmt *are_equal = bw_sizes_equal(self, *size, added), *is_one = bw_sizes_equal(self, *size, one);
        if (bw_equals(are_equal, 1)) continue;
        bw_stmt *stretches = BW_MAP(b, bitwise_or, is_one, bw_sizes_equal(self, added, one));
        works = BW_MAP(b, bitwise_and, works, BW_MAP(b, bitwise_or, are_equal, stretches));
        *agree = BW_MAP(b, bitwise_and, *agree, are_equal);
        *size = bw_is_constant(added) ? added : BW_MAP(b, where, is_one, added, *size);
    }
    return works;
}

static bw_array start_formula(bw_lowering *self, const bw_node *node) {
    const bw_type *type = node->results[0]->type;
    bw_array result = {type->dtype, {.rank = type->rank}, .node = node, .is_dense = true};
    result.sizes_agree = bw_make_truth(self->b, true);
    for (int axis = 0; axis < type->rank; axis++)
        result.shape.sizes[axis] = bw_make_integer(self->b, 1);
    return result;
}

static bw_stmt *map_element(bw_lowering *self, const bw_array *array, bw_stmt *const indices[]) {
    bw_stmt *inputs[3];
    for (int i = 0; i < array->node->input_count; i++)
        inputs[i] = bw_broadcast_element(self, array->operands[i], &array->shape, indices);
    return bw_lower_map(self, array->node, inputs);
}

static bw_stmt *same_element(bw_lowering *self, const bw_array *array, bw_stmt *const indices[]) {
    return bw_element_of(self, array->operands[0], indices);
}

static bw_stmt *own_index(bw_lowering *self, const bw_array *array, bw_stmt *const indices[]) {
    (void)self, (void)array;
    return indices[0];
}

static bw_array *lower_elementwise(bw_lowering *self, const bw_node *node) {
    bw_array result = start_formula(self, node);
    /* Its error depends on the elements. */
    if (node->op == &bw_op_power && bw_dtype_is_signed(result.dtype) && node->raises != 0)
        bw_give_up(self->b);
    bw_stmt *works = bw_make_truth(self->b, true);
    for (int i = 0; i < node->input_count; i++) {
        bw_array *operand = result.operands[i] = bw_array_of(self, node->inputs[i]);
        result.sizes_agree = BW_MAP(self->b, bitwise_and, result.sizes_agree, operand->sizes_agree);
        works = BW_MAP(self->b, bitwise_and, works,
                       broadcast(self, &result.shape, &operand->shape, &result.sizes_agree));
    }
    bw_check_op(self, works);
    result.formula = map_element;
    return bw_new_array(self, result);
}

static bw_array *lower_copy(bw_lowering *self, const bw_node *node) {
    bw_array result = start_formula(self, node), *x = bw_array_of(self, node->inputs[0]);
    result.shape = x->shape;
    result.sizes_agree = x->sizes_agree;
    result.operands[0] = x;
    result.formula = same_element;
    result.is_dense = node->op == &bw_op_copy;
    return bw_new_array(self, result);
}

/* `full` and `iota`. */
static bw_array *lower_creation(bw_lowering *self, const bw_node *node) {
    /* The op itself tells how a larger one fails. */
    const int64_t longest = INT64_C(1) << 56;
    bw_nest_builder *b = self->b;
    bw_array result = start_formula(self, node);
    const bool is_full = node->op == &bw_op_full;
    bw_stmt *zero = bw_make_integer(b, 0), *is_possible = bw_make_truth(b, true);
    for (int axis = 0; axis < result.shape.rank; axis++) {
        bw_stmt *size = bw_scalar_of(self, node->inputs[axis + is_full]);
        if (is_full) is_possible = BW_MAP(b, bitwise_and, is_possible, BW_MAP(b, less_equal, zero, size));
        is_possible =
            BW_MAP(b, bitwise_and, is_possible, BW_MAP(b, less_equal, size, bw_make_integer(b, longest)));
        result.shape.sizes[axis] = BW_MAP(b, maximum, size, zero);
    }
    bw_check_op(self, is_possible);
    result.operands[0] = bw_array_of(self, node->inputs[0]);
    result.formula = is_full ? same_element : own_index;
    bw_array *array = bw_new_array(self, result);
    /* One that memory cannot hold must fail as it does on the VM. */
    return bw_most_elements(&result.shape) > (double)INT32_MAX ? bw_copy_of(self, array) : array;
}

static bw_stmt *gathered_element(bw_lowering *self, const bw_array *array, bw_stmt *const indices[]) {
    bw_array *x = array->operands[0], *positions = array->operands[1];
    bw_stmt *own[BW_NEST_RANK];
    own[0] = bw_make_position(self->b, bw_element_of(self, positions, indices), x->shape.sizes[0],
                              array->node, (int)array->node->attrs[0]);
    for (int axis = 1; axis < x->shape.rank; axis++)
        own[axis] = indices[positions->shape.rank + axis - 1];
    return bw_element_of(self, x, own);
}

/* By one array. It is made at once, since any element may fail. */
static bw_array *lower_gather(bw_lowering *self, const bw_node *node) {
    if (node->input_count != 2) bw_give_up(self->b);
    bw_array result = start_formula(self, node);
    const bw_array *x = result.operands[0] = bw_as_view(self, bw_array_of(self, node->inputs[0]));
    const bw_array *positions = result.operands[1] = bw_array_of(self, node->inputs[1]);
    memcpy(result.shape.sizes, positions->shape.sizes, (size_t)positions->shape.rank * sizeof(bw_stmt *));
    for (int axis = 1; axis < x->shape.rank; axis++) {
        /* The indices are checked even if the rows are empty. */
        if (x->shape.sizes[axis]->low <= 0) bw_give_up(self->b);
        result.shape.sizes[positions->shape.rank + axis - 1] = x->shape.sizes[axis];
    }
    result.sizes_agree = positions->sizes_agree;
    result.formula = gathered_element;
    return bw_copy_of(self, bw_new_array(self, result));
}

static bw_array *lower_concatenate(bw_lowering *self, const bw_node *node) {
    bw_nest_builder *b = self->b;
    const int axis = (int)node->attrs[0];
    bw_shape shape = bw_array_of(self, node->inputs[0])->shape;
    for (int i = 1; i < node->input_count; i++)
        shape.sizes[axis] =
            BW_MAP(b, add, shape.sizes[axis], bw_array_of(self, node->inputs[i])->shape.sizes[axis]);
    if (node->raises != 0 || bw_constant_count(&shape) < 0) bw_give_up(b);
    bw_array *result = bw_new_scratch(self, node->results[0]->type->dtype, &shape);
    bw_array part = *result;
    for (int i = 0; i < node->input_count; i++) {
        bw_array *value = bw_array_of(self, node->inputs[i]);
        part.shape.sizes[axis] = value->shape.sizes[axis];
        bw_assign(self, &part, value);
        part.first.indices[axis] = BW_MAP(b, add, part.first.indices[axis], part.shape.sizes[axis]);
    }
    return result;
}

bool bw_lower_formula(bw_lowering *self, const bw_node *node) {
    const bw_op *op = node->op;
    bw_array *result = NULL;
    if ((op->traits & BW_TRAIT_ELEMENTWISE) != 0) result = lower_elementwise(self, node);
    if (op == &bw_op_copy || op == &bw_op_snapshot) result = lower_copy(self, node);
    if (op == &bw_op_full || op == &bw_op_iota) result = lower_creation(self, node);
    if (op == &bw_op_gather) result = lower_gather(self, node);
    if (op == &bw_op_concatenate) result = lower_concatenate(self, node);
    if (result != NULL) bw_bind(self, node->results[0], result);
    return result != NULL;
}
