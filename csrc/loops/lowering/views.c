/* Ops that name elements, and those that write to them. A view costs nothing but its checks. */
#include "ir/structure.h"
#include "loops/lowering/lowering.h"
#include "ops/indexing/index.h"

enum { LARGEST_STEP = 1 << 20 };

/* A view of the same first element, that has no axes yet. */
static bw_array start_view(const bw_array *x) {
    return (bw_array){x->dtype, .first = x->first};
}

static void add_axis(bw_lowering *self, bw_array *view, bw_stmt *size, bw_direction direction) {
    if (view->shape.rank == BW_NEST_RANK) bw_give_up(self->b);
    view->shape.sizes[view->shape.rank] = size;
    view->directions[view->shape.rank++] = direction;
}

static void add_new_axis(bw_lowering *self, bw_array *view, bw_stmt *size) {
    add_axis(self, view, size, (bw_direction){-1, 0});
}

static void advance(bw_nest_builder *b, bw_array *view, bw_direction along, bw_stmt *position) {
    if (along.axis < 0) return;
    bw_stmt **index = &view->first.indices[along.axis];
    *index = BW_MAP(b, add, *index, BW_MAP(b, multiply, position, bw_make_integer(b, along.step)));
}

/* A slice's bound as a position from `lowest` to `lowest + size`. */
static bw_stmt *clamped(bw_nest_builder *b, bw_stmt *bound, bw_stmt *size, bw_stmt *lowest) {
    bw_stmt *is_negative = BW_MAP(b, less, bound, bw_make_integer(b, 0));
    bw_stmt *from_end = BW_MAP(b, maximum, BW_MAP(b, add, bound, size), lowest);
    bw_stmt *highest = BW_MAP(b, add, size, lowest), *from_start = BW_MAP(b, minimum, bound, highest);
    bw_stmt *position = BW_MAP(b, where, is_negative, from_end, from_start);
    /* These change no value, but they let its range be known. */
    if (position == from_end || position == from_start) return position;
    return BW_MAP(b, maximum, BW_MAP(b, minimum, position, highest), lowest);
}

/* `*input` moves past the item's operands. */
static void add_slice(bw_lowering *self, bw_array *view, int64_t item, int *input, bw_stmt *size,
                      bw_direction along) {
    bw_nest_builder *b = self->b;
    bw_stmt *parts[] = {NULL, NULL, bw_make_integer(b, 1)};
    for (int part = 0; part < 3; part++) {
        if ((item >> part & 1) != 0) parts[part] = bw_scalar_of(self, self->node->inputs[(*input)++]);
    }
    const int64_t step = parts[2]->low;
    if (!bw_is_constant(parts[2]) || step == 0 || step < -LARGEST_STEP || step > LARGEST_STEP ||
        along.step < -LARGEST_STEP || along.step > LARGEST_STEP)
        bw_give_up(b);
    bw_stmt *zero = bw_make_integer(b, 0), *lowest = bw_make_integer(b, step > 0 ? 0 : -1);
    bw_stmt *highest = BW_MAP(b, add, size, lowest);
    bw_stmt *start = parts[0] != NULL ? clamped(b, parts[0], size, lowest) : step > 0 ? lowest : highest;
    bw_stmt *stop = parts[1] != NULL ? clamped(b, parts[1], size, lowest) : step > 0 ? highest : lowest;
    bw_stmt *span = bw_make_exact(b, BW_SCALAR_subtract, step > 0 ? stop : start, step > 0 ? start : stop);
    bw_stmt *length = BW_MAP(b, maximum, span, zero);
    const int64_t stride = step > 0 ? step : -step;
    if (stride > 1)
        length = BW_MAP(b, add,
                        BW_MAP(b, floor_divide, BW_MAP(b, add, length, bw_make_integer(b, -1)),
                               bw_make_integer(b, stride)),
                        bw_make_integer(b, 1));
    advance(b, view, along, start);
    add_axis(self, view, length, (bw_direction){along.axis, along.step * step});
}

/* `x[items]`, whose operands are the inputs of the node at hand from `input` on. */
static bw_array *select_items(bw_lowering *self, const bw_array *x, int input) {
    const bw_node *node = self->node;
    bw_array view = start_view(x);
    for (int i = 0, axis = 0; i < node->attr_count || axis < x->shape.rank; i++) {
        const int64_t item = i < node->attr_count ? node->attrs[i] : BW_ITEM_WHOLE_AXIS;
        if (item == BW_ITEM_NEW_AXIS) {
            add_new_axis(self, &view, bw_make_integer(self->b, 1));
            continue;
        }
        bw_stmt *size = x->shape.sizes[axis];
        const bw_direction along = x->directions[axis];
        if (item == BW_ITEM_INTEGER)
            advance(self->b, &view, along,
                    bw_make_position(self->b, bw_scalar_of(self, node->inputs[input++]), size, node, axis));
        else if (item == BW_ITEM_WHOLE_AXIS)
            add_axis(self, &view, size, along);
        else
            add_slice(self, &view, item, &input, size, along);
        axis++;
    }
    return bw_new_array(self, view);
}

static bw_array *transposed(bw_lowering *self, const bw_array *x) {
    bw_array view = start_view(x);
    for (int i = 0; i < x->shape.rank; i++)
        add_axis(self, &view, x->shape.sizes[self->node->attrs[i]], x->directions[self->node->attrs[i]]);
    return bw_new_array(self, view);
}

/* For an op that is proven to add or drop only axes of size one, or to stretch those. */
static bw_array *with_constant_shape(bw_lowering *self, const bw_array *x, bool stretches) {
    const bw_type *type = self->node->results[0]->type;
    if (self->node->raises != 0 || bw_type_count(type) <= 0 || bw_constant_count(&x->shape) <= 0)
        bw_give_up(self->b);
    bw_array view = start_view(x);
    int axis = stretches ? x->shape.rank - type->rank : 0;
    for (int i = 0; i < type->rank; i++, axis += stretches) {
        while (!stretches && axis < x->shape.rank && bw_equals(x->shape.sizes[axis], 1))
            axis++;
        bw_stmt *size = bw_make_integer(self->b, type->shape[i]);
        if (axis >= 0 && axis < x->shape.rank && x->shape.sizes[axis] == size) {
            add_axis(self, &view, size, x->directions[axis]);
            axis += !stretches;
        } else if (stretches || type->shape[i] == 1) {
            add_new_axis(self, &view, size);
        } else {
            bw_give_up(self->b);
        }
    }
    return bw_new_array(self, view);
}

/* ---- Writes ---- */

static void check_assignment(bw_lowering *self, const bw_shape *part, const bw_shape *value) {
    bw_nest_builder *b = self->b;
    bw_stmt *fits = bw_make_truth(b, true), *operands[2 * BW_NEST_RANK + 2];
    for (int axis = 0; axis < value->rank; axis++) {
        const int outer = axis + part->rank - value->rank;
        bw_stmt *size = value->sizes[axis], *fits_here = bw_sizes_equal(self, size, bw_make_integer(b, 1));
        if (outer >= 0)
            fits_here = BW_MAP(b, bitwise_or, bw_sizes_equal(self, size, part->sizes[outer]), fits_here);
        fits = BW_MAP(b, bitwise_and, fits, fits_here);
    }
    int count = 0;
    for (const bw_shape *shape = part; count <= part->rank + 1; shape = value) {
        operands[count++] = bw_make_integer(b, shape->rank);
        for (int axis = 0; axis < shape->rank; axis++)
            operands[count++] = shape->sizes[axis];
    }
    bw_make_check(b, fits, BW_FAILS_ASSIGNMENT, self->node, operands, count);
}

/* As bw_tensor_repeats_elements has it. */
static bw_stmt *repeats_elements(bw_nest_builder *b, const bw_array *view) {
    bw_stmt *zero = bw_make_integer(b, 0), *one = bw_make_integer(b, 1);
    bw_stmt *repeats = bw_make_truth(b, false), *has_elements = bw_make_truth(b, true);
    for (int axis = 0; axis < view->shape.rank; axis++) {
        bw_stmt *size = view->shape.sizes[axis];
        bw_stmt *stands_still =
            BW_MAP(b, equal, view->first.memory->strides[view->directions[axis].axis], zero);
        repeats =
            BW_MAP(b, bitwise_or, repeats, BW_MAP(b, bitwise_and, stands_still, BW_MAP(b, less, one, size)));
        has_elements = BW_MAP(b, bitwise_and, has_elements, BW_MAP(b, less, zero, size));
    }
    return BW_MAP(b, bitwise_and, repeats, has_elements);
}

static bw_array *open_shared_target(bw_lowering *self, const bw_ssa *value) {
    bw_nest_builder *b = self->b;
    bw_array *target = bw_array_of(self, value);
    bw_memory *memory = target->first.memory;
    if (memory == NULL || !memory->may_be_shared || !bw_is_surely_shared(self, value))
        bw_give_up_for(b, (bw_cause){BW_REASON_unknown_array, .value = value});
    for (int axis = 0; axis < target->shape.rank; axis++) {
        if (target->directions[axis].axis < 0) bw_give_up(b);
    }
    memory->is_written = true;
    if (b->nest->is_regular) return target;
    /* One row of an array whose rows repeat can be written, so the test is of the target's own axes. */
    bw_stmt *is_writable = bw_make_merged(b, (bw_stmt){BW_STMT_WRITABLE, BW_BOOL, .memory = memory});
    is_writable = BW_MAP(b, bitwise_and, is_writable, BW_MAP(b, invert, repeats_elements(b, target)));
    bw_make_check(b, is_writable, BW_FAILS_DESTINATION, self->node,
                  (bw_stmt *[]){bw_make_integer(b, memory->position)}, 1);
    return target;
}

static void lower_write(bw_lowering *self, const bw_node *node) {
    const bool is_store = bw_op_is_store(node->op);
    bw_array *target =
        is_store ? open_shared_target(self, node->inputs[0]) : bw_array_of(self, node->inputs[0]);
    if (!is_store && !bw_may_overwrite(self, target)) target = bw_copy_of(self, target);
    bw_array *value = bw_array_of(self, node->inputs[1]);
    const bw_array *part = select_items(self, target, 2);
    check_assignment(self, &part->shape, &value->shape);
    bw_assign(self, part, value);
    self->stores += is_store;
    bw_bind(self, node->results[0], target);
}

bool bw_lower_view(bw_lowering *self, const bw_node *node) {
    const bw_op *op = node->op;
    if (bw_op_is_slice_update(op)) {
        lower_write(self, node);
        return true;
    }
    if (op == &bw_op_dim) {
        const bw_array *x = bw_entry_of(&self->uses, node->inputs[0])->array;
        bw_bind_scalar(self, node->results[0], x->shape.sizes[node->attrs[0]]);
        return true;
    }
    const bool has_new_shape = op == &bw_op_reshape || op == &bw_op_broadcast;
    if (op != &bw_op_load && op != &bw_op_index && op != &bw_op_transpose && !has_new_shape) return false;
    bw_array *x = bw_as_view(self, bw_array_of(self, node->inputs[0]));
    if (op == &bw_op_index) x = select_items(self, x, 1);
    if (op == &bw_op_transpose) x = transposed(self, x);
    if (has_new_shape) x = with_constant_shape(self, x, op == &bw_op_broadcast);
    bw_bind(self, node->results[0], x);
    return true;
}
