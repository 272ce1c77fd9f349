/* What the graph's values are in a nest, and the memory that they lie in. */
#include "ir/structure.h"
#include "loops/lowering/lowering.h"
#include "ops/index_items.h"

enum { LARGEST_ON_STACK = 4096, MOST_ON_STACK = 32 * 1024, DEEPEST_SIZE = 6, DEEPEST_FORMULA = 48 };

bw_array *bw_new_array(bw_lowering *self, bw_array model) {
    bw_array *array = bw_nest_alloc(self->b, 1, sizeof *array);
    *array = model;
    array->last_element = NULL;
    for (int i = 0; i < 3 && array->operands[i] != NULL; i++) {
        if (array->operands[i]->depth >= array->depth) array->depth = array->operands[i]->depth + 1;
    }
    if (array->sizes_agree == NULL) array->sizes_agree = bw_make_truth(self->b, true);
    return array;
}

static bw_array *whole_view(bw_lowering *self, bw_memory *memory) {
    bw_array view = {memory->dtype, {.rank = memory->rank}, .first = {.memory = memory}};
    for (int axis = 0; axis < memory->rank; axis++) {
        view.shape.sizes[axis] = memory->sizes[axis];
        view.first.indices[axis] = bw_make_integer(self->b, 0);
        view.directions[axis] = (bw_direction){axis, 1};
    }
    return bw_new_array(self, view);
}

static bw_memory *new_memory(bw_lowering *self, bw_dtype dtype, int rank) {
    bw_memory *memory = bw_nest_alloc(self->b, 1, sizeof *memory);
    *memory = (bw_memory){self->b->nest->memory_count++, dtype, rank, .unit_axis = -1, .copied_at = -1};
    return memory;
}

/* Gives the number of bytes. */
static bw_stmt *set_dense_strides(bw_lowering *self, bw_memory *memory) {
    bw_stmt *bytes = bw_make_integer(self->b, bw_dtype_size(memory->dtype));
    for (int axis = memory->rank - 1; axis >= 0; axis--) {
        memory->strides[axis] = bytes;
        bytes = BW_MAP(self->b, multiply, bytes, memory->sizes[axis]);
    }
    return bytes;
}

bw_array *bw_new_scratch(bw_lowering *self, bw_dtype dtype, const bw_shape *shape) {
    bw_memory *memory = new_memory(self, dtype, shape->rank);
    memcpy(memory->sizes, shape->sizes, sizeof memory->sizes);
    bw_stmt *bytes = set_dense_strides(self, memory);
    const double most_bytes = bw_most_elements(shape) * (double)bw_dtype_size(dtype);
    /* A row that repeats one narrow element can be so long that this product wraps. */
    for (int axis = 0; most_bytes > 0x1p63 && axis < shape->rank; axis++) {
        bw_stmt *longest = bw_make_integer(self->b, INT64_MAX / bw_dtype_size(dtype));
        bytes = BW_MAP(self->b, where, BW_MAP(self->b, less, longest, shape->sizes[axis]),
                       bw_make_integer(self->b, INT64_MAX), bytes);
    }
    if (most_bytes <= LARGEST_ON_STACK && (double)self->stack_bytes + most_bytes <= MOST_ON_STACK)
        memory->stack_bytes = most_bytes > 0 ? (int64_t)most_bytes : bw_dtype_size(dtype);
    self->stack_bytes += memory->stack_bytes;
    memory->declaration =
        bw_make(self->b, (bw_stmt){BW_STMT_SCRATCH, .args = &bytes, .arg_count = memory->stack_bytes == 0,
                                   .memory = memory, .node = self->node});
    return whole_view(self, memory);
}

/* ---- What comes from outside ---- */

/* Follows the ops that give their own input back, and views too if asked. */
static const bw_ssa *origin_of(const bw_lowering *self, const bw_ssa *value, bool through_views) {
    for (const bw_node *node; (node = bw_producer(value)) != NULL; value = node->inputs[0]) {
        const bool is_view = node->op == &bw_op_index || node->op == &bw_op_transpose;
        const bool is_shared_store = node->op == &bw_op_store && bw_is_surely_shared(self, value);
        if (node->op != &bw_op_load && !is_shared_store && !(through_views && is_view)) break;
    }
    return value;
}

static int unit_axis_of_index(const bw_node *index, int unit_axis) {
    int from = 0, to = 0;
    for (int i = 0; i < index->attr_count; i++) {
        const int64_t item = index->attrs[i];
        if (item != BW_ITEM_NEW_AXIS && from++ == unit_axis)
            return item == BW_ITEM_INTEGER || (item >= BW_ITEM_SLICE && (item & BW_SLICE_STEP) != 0) ? -1
                                                                                                     : to;
        to += item != BW_ITEM_INTEGER;
    }
    return to + unit_axis - from;
}

/* The axis whose elements are adjacent if those of the graph's inputs are along their last, or -1. */
static int likely_unit_axis(const bw_lowering *self, const bw_ssa *value, int depth) {
    value = origin_of(self, value, false);
    for (int axis = value->type->rank - 1; value->contents != NULL; axis--) {
        const bw_tensor *constant = &value->contents->tensor;
        if (axis < 0 || constant->strides[axis] == bw_dtype_size(constant->dtype)) return axis;
    }
    const bw_node *node = bw_producer(value);
    if (node == NULL || (node->op->traits & BW_TRAIT_VIEW) == 0 || node->op == &bw_op_reshape)
        return value->type->rank - 1;
    const bool is_known = node->op == &bw_op_index || node->op == &bw_op_transpose;
    const int before =
        is_known && depth < DEEPEST_SIZE ? likely_unit_axis(self, node->inputs[0], depth + 1) : -1;
    if (before < 0) return -1;
    if (node->op == &bw_op_index) return unit_axis_of_index(node, before);
    int axis = 0;
    while (node->attrs[axis] != before)
        axis++;
    return axis;
}

/* The size of an array at hand that is known to be this one, or NULL. */
static bw_stmt *size_with_symbol(const bw_loop_nest *nest, int64_t symbol) {
    for (int i = 0; bw_size_is_symbol(symbol) && i < nest->array_count; i++) {
        const bw_memory *memory = nest->arrays[i];
        /* The sizes of a carried array may stand for those of one turn. */
        if (memory->source->region == nest->loop->regions[0]) continue;
        for (int axis = 0; axis < memory->rank; axis++) {
            if (memory->source->type->shape[axis] == symbol) return memory->sizes[axis];
        }
    }
    return NULL;
}

static void describe_layout(bw_lowering *self, bw_memory *memory) {
    bw_nest_builder *b = self->b;
    for (int axis = 0; axis < memory->rank; axis++) {
        const int64_t size = memory->source->type->shape[axis];
        bw_stmt *known =
            bw_size_is_constant(size) ? bw_make_integer(b, size) : size_with_symbol(b->nest, size);
        memory->sizes[axis] =
            known != NULL ? known
                          : bw_make(b, (bw_stmt){BW_STMT_SIZE, BW_INT64, .variant = axis, .memory = memory});
        memory->strides[axis] =
            axis == memory->unit_axis
                ? bw_make_integer(b, bw_dtype_size(memory->dtype))
                : bw_make(b, (bw_stmt){BW_STMT_STRIDE, BW_INT64, .variant = axis, .memory = memory});
    }
    if (memory->must_be_dense) set_dense_strides(self, memory);
}

bw_array *bw_given_array(bw_lowering *self, const bw_ssa *value, bool owns, bool must_be_dense) {
    bw_loop_nest *nest = self->b->nest;
    const bool is_carried = value->region == nest->loop->regions[0];
    const bw_ssa *initial = is_carried ? nest->loop->inputs[value->position + 1] : value;
    for (int i = 0; !is_carried && i < nest->array_count; i++) {
        if (origin_of(self, nest->arrays[i]->source, false) == origin_of(self, value, false))
            return whole_view(self, nest->arrays[i]);
    }
    if (nest->array_count == BW_NEST_ARRAYS)
        bw_give_up_for(self->b, (bw_cause){.reason = BW_REASON_long_body});
    bw_memory *memory = new_memory(self, value->type->dtype, value->type->rank);
    memory->source = memory->holds = value;
    memory->base = origin_of(self, initial, true);
    memory->position = nest->array_count;
    memory->may_be_shared = !owns && bw_may_be_shared(self, value);
    memory->is_owned = owns;
    memory->must_be_dense = must_be_dense;
    if (nest->is_regular && !must_be_dense) memory->unit_axis = likely_unit_axis(self, initial, 0);
    describe_layout(self, memory);
    nest->arrays[nest->array_count++] = memory;
    return whole_view(self, memory);
}

void bw_bind_captured_arrays(bw_lowering *self) {
    for (bw_entry *entry = self->uses.arrays; entry != NULL; entry = entry->next_array) {
        if (entry->point.scope == NULL) entry->array = bw_given_array(self, entry->key, false, false);
    }
}

/* An int64 from outside in terms of the arrays' sizes, or NULL. A loop's bounds are then known to fit them.
 */
static bw_stmt *by_sizes(bw_lowering *self, const bw_ssa *value, int depth) {
    if (value->contents != NULL) return bw_make_constant(self->b, BW_INT64, value->contents->tensor.scalar);
    const bw_node *node = value->node;
    if (node == NULL || depth == DEEPEST_SIZE) return NULL;
    if (node->op == &bw_op_dim)
        return size_with_symbol(self->b->nest, node->inputs[0]->type->shape[node->attrs[0]]);
    if (node->op != &bw_op_py_add && node->op != &bw_op_py_subtract && node->op != &bw_op_maximum)
        return NULL;
    bw_stmt *x = by_sizes(self, node->inputs[0], depth + 1), *y = by_sizes(self, node->inputs[1], depth + 1);
    if (x == NULL || y == NULL) return NULL;
    if (node->op == &bw_op_maximum) return BW_MAP(self->b, maximum, x, y);
    return bw_make_exact(self->b, node->op == &bw_op_py_add ? BW_SCALAR_add : BW_SCALAR_subtract, x, y);
}

static bw_stmt *captured_scalar(bw_lowering *self, const bw_ssa *value) {
    const bw_dtype dtype = value->type->dtype;
    if (value->contents != NULL) return bw_make_constant(self->b, dtype, value->contents->tensor.scalar);
    /* It is kept for the whole nest, so it must not lean on what holds at this point. */
    const bw_fact *facts = self->b->facts;
    self->b->facts = NULL;
    bw_stmt *scalar = dtype == BW_INT64 ? by_sizes(self, value, 0) : NULL;
    self->b->facts = facts;
    return scalar != NULL ? scalar : bw_make_input(self->b, value);
}

/* ---- Values ---- */

bw_array *bw_array_of(bw_lowering *self, const bw_ssa *value) {
    bw_entry *entry = bw_entry_of(&self->uses, value);
    if (entry->array == NULL) bw_bind_scalar(self, value, captured_scalar(self, value));
    const bw_memory *memory = entry->array->first.memory;
    /* A store may have changed what this is a copy of. */
    if (memory != NULL && memory->copied_at >= 0 && memory->copied_at != self->stores)
        bw_give_up_for(self->b, (bw_cause){BW_REASON_unknown_array, .value = value});
    return entry->array;
}

bw_stmt *bw_scalar_of(bw_lowering *self, const bw_ssa *value) {
    return bw_array_of(self, value)->scalar;
}

void bw_bind(bw_lowering *self, const bw_ssa *value, bw_array *array) {
    bw_entry *entry = bw_entry_of(&self->uses, value);
    if (array->shape.rank == 0 && array->scalar == NULL) {
        bw_bind_scalar(self, value, bw_element_of(self, array, NULL));
        return;
    }
    entry->array = array->formula == NULL || (bw_is_used_at_once(entry) && array->depth < DEEPEST_FORMULA)
                       ? array
                       : bw_copy_of(self, array);
    bw_memory *memory = entry->array->first.memory;
    if (memory != NULL && memory->holds == NULL) memory->holds = value;
}

void bw_bind_scalar(bw_lowering *self, const bw_ssa *value, bw_stmt *scalar) {
    bw_entry_of(&self->uses, value)->array = bw_new_array(self, (bw_array){scalar->dtype, .scalar = scalar});
}

bool bw_may_overwrite(const bw_lowering *self, const bw_array *view) {
    const bw_memory *memory = view->first.memory;
    if (memory == NULL || (memory->source != NULL && !memory->is_owned)) return false;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->directions[axis].axis < 0 && !bw_equals(view->shape.sizes[axis], 1)) return false;
    }
    const bw_point point = bw_entry_of(&self->uses, self->node)->point;
    for (const bw_entry *entry = self->uses.arrays; entry != NULL; entry = entry->next_array) {
        if (entry->array != NULL && entry->array->first.memory == memory && bw_is_used_after(entry, point))
            return false;
    }
    return true;
}

int bw_list_operands(bw_lowering *self, bw_stmt *operands[BW_MOST_OPERANDS]) {
    const bw_node *node = self->node;
    int count = 0;
    for (int i = node->op == &bw_op_check; i < node->input_count; i++) {
        const bw_array *input = bw_array_of(self, node->inputs[i]);
        if (count + input->shape.rank + 2 > BW_MOST_OPERANDS) bw_give_up(self->b);
        for (int axis = 0; axis < input->shape.rank; axis++)
            operands[count++] = input->shape.sizes[axis];
        if (input->scalar == NULL) continue;
        const bool is_complex = bw_dtype_is_complex(input->dtype);
        operands[count++] = is_complex ? BW_MAP(self->b, real, input->scalar) : input->scalar;
        if (is_complex) operands[count++] = BW_MAP(self->b, imag, input->scalar);
    }
    return count;
}

void bw_check_op(bw_lowering *self, bw_stmt *test) {
    if (bw_equals(test, 1)) return;
    bw_stmt *operands[BW_MOST_OPERANDS];
    const int count = bw_list_operands(self, operands);
    bw_make_check(self->b, test, BW_FAILS_BY_OP, self->node, operands, count);
}
