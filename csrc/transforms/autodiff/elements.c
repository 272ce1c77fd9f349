/* Finds an element of a view in the array that it is a view of. Its adjoint then goes straight there, and
 * costs the same however large the view is. */
#include "transforms/autodiff/elements.h"

#include "ir/builder_internal.h"
#include "ir/structure.h"
#include "ops/registry.h"
#include "transforms/autodiff/threading.h"

static bw_ssa *from_start(bw_vjp *vjp, bw_ssa *index, bw_ssa *size) {
    const bw_tensor *known = bw_ssa_constant(index);
    if (known != NULL) return known->scalar.i64 < 0 ? BW_EMIT(vjp, "add", index, size) : index;
    bw_ssa *is_negative = BW_EMIT(vjp, "less", index, bw_integer(vjp, 0));
    return BW_EMIT(vjp, "where", is_negative, BW_EMIT(vjp, "add", index, size), index);
}

/* The slice has an element, so its start needs only to be kept inside the axis. */
static bw_ssa *position_in_slice(bw_vjp *vjp, bw_ssa *const parts[3], bw_ssa *size, bw_ssa *position) {
    bw_ssa *zero = bw_integer(vjp, 0), *last = BW_EMIT(vjp, "subtract", size, bw_integer(vjp, 1));
    bw_ssa *start = parts[0], *step = parts[2];
    if (start != NULL)
        start = BW_EMIT(vjp, "minimum", BW_EMIT(vjp, "maximum", from_start(vjp, start, size), zero), last);
    else if (step != NULL)
        start = BW_EMIT(vjp, "where", BW_EMIT(vjp, "less", step, zero), last, zero);
    if (step != NULL) position = BW_EMIT(vjp, "multiply", position, step);
    return start == NULL ? position : BW_EMIT(vjp, "add", position, start);
}

static bw_ssa *position_along(bw_vjp *vjp, const bw_node *view, const bw_element *element, int axis) {
    return from_start(vjp, element->indices[axis], bw_size_of(vjp, view->results[0], axis));
}

static void through_index(bw_vjp *vjp, const bw_node *view, const bw_element *element, bw_element *base) {
    int axis = 0, input = 1;
    for (int i = 0; i < view->attr_count; i++) {
        const int64_t item = view->attrs[i];
        if (item == BW_ITEM_INTEGER) base->indices[base->rank++] = view->inputs[input++];
        if (item == BW_ITEM_WHOLE_AXIS) base->indices[base->rank++] = element->indices[axis];
        if (item >= BW_ITEM_SLICE) {
            bw_ssa *parts[3] = {NULL}, *size = bw_size_of(vjp, view->inputs[0], base->rank);
            for (int part = 0; part < 3; part++)
                if ((item >> part & 1) != 0) parts[part] = view->inputs[input++];
            base->indices[base->rank++] =
                position_in_slice(vjp, parts, size, position_along(vjp, view, element, axis));
        }
        axis += item != BW_ITEM_INTEGER;
    }
    while (axis < element->rank)
        base->indices[base->rank++] = element->indices[axis++];
}

static void through_reshape(bw_vjp *vjp, const bw_node *view, const bw_element *element, bw_element *base) {
    bw_ssa *flat = position_along(vjp, view, element, 0);
    for (int axis = 1; axis < element->rank; axis++) {
        flat = BW_EMIT(vjp, "multiply", flat, bw_size_of(vjp, view->results[0], axis));
        flat = BW_EMIT(vjp, "add", flat, position_along(vjp, view, element, axis));
    }
    base->rank = view->inputs[0]->type->rank;
    for (int axis = base->rank - 1; axis > 0; axis--) {
        bw_ssa *size = bw_size_of(vjp, view->inputs[0], axis);
        base->indices[axis] = BW_EMIT(vjp, "remainder", flat, size);
        flat = BW_EMIT(vjp, "floor_divide", flat, size);
    }
    base->indices[0] = flat;
}

bool bw_is_plain_view(const bw_node *node) {
    const bw_op *op = node->op;
    return (op == &bw_op_index || op == &bw_op_transpose || op == &bw_op_reshape) &&
           node->inputs[0]->type->rank > 0 && node->results[0]->type->rank > 0;
}

bw_element bw_element_named_by(const bw_node *node) {
    bw_element element = {.rank = node->attr_count};
    for (int axis = 0; axis < element.rank; axis++)
        element.indices[axis] = node->inputs[node->input_count - element.rank + axis];
    return element;
}

bw_element bw_element_in_base(bw_vjp *vjp, const bw_node *view, const bw_element *element) {
    bw_element base = {0};
    if (view->op == &bw_op_index) {
        through_index(vjp, view, element, &base);
    } else if (view->op == &bw_op_reshape) {
        through_reshape(vjp, view, element, &base);
    } else {
        base.rank = element->rank;
        for (int axis = 0; axis < base.rank; axis++)
            base.indices[view->attrs[axis]] = element->indices[axis];
    }
    return base;
}

bw_ssa *bw_emit_at(bw_vjp *vjp, bw_ssa *array, bw_ssa *written, const bw_element *element) {
    static const int64_t integers[BW_MAX_RANK] = {BW_ITEM_INTEGER};
    if (element->rank == 0 && written == NULL) return array;
    bw_ssa *inputs[2 + BW_MAX_RANK] = {array, written};
    int count = written == NULL ? 1 : 2;
    for (int axis = 0; axis < element->rank; axis++)
        inputs[count++] = element->indices[axis];
    return bw_emit(vjp, written == NULL ? "index" : "update", inputs, count, integers, element->rank);
}

bw_ssa *bw_repeat_node(bw_sweep *sweep, const bw_node *node) {
    const bw_type type = bw_forget_symbols(node->results[0]->type, sweep->vjp.builder->graph);
    bw_node_parts parts = bw_parts_of(node);
    parts.result_types = &type;
    bw_ssa *result = NULL;
    return BW_ATTEMPT(sweep,
                      bw_append_node(sweep->vjp.builder, &parts, node->raises, &result, sweep->vjp.err))
               ? result
               : sweep->vjp.stand_in;
}

static const int64_t is_same_value = true;

bw_ssa *bw_recall(bw_sweep *sweep, bw_ssa *read, bw_ssa *mirrored) {
    const bw_node_parts parts = {
        &bw_op_surrogate, BW_VALUES(read, mirrored), &is_same_value, 1, read->type, 1};
    bw_ssa *result = NULL;
    return BW_ATTEMPT(sweep, bw_append_node(sweep->vjp.builder, &parts, 0, &result, sweep->vjp.err))
               ? result
               : sweep->vjp.stand_in;
}

void bw_turn_into_recall(bw_node *node, bw_ssa *read, bw_ssa *mirrored) {
    node->op = &bw_op_surrogate;
    node->inputs[0] = read;
    node->inputs[1] = mirrored;
    node->input_count = 2;
    node->attrs = &is_same_value;
    node->attr_count = 1;
    node->raises = 0;
}

/* ---- Values, as in `table[i][j]` ---- */

static bool is_in_loop(const bw_sweep *sweep, const bw_region *region) {
    for (; region->depth > sweep->top->depth; region = region->parent)
        if (region->owner->op != &bw_op_cond) return true;
    return false;
}

/* Its adjoint would be made anew, and added to that of its base, on each trip. */
static bool is_costly_view(bw_sweep *sweep, const bw_ssa *value) {
    enum { FEW_ELEMENTS = 4 };
    const int64_t count = bw_type_count(value->type);
    return value->node != NULL && bw_is_plain_view(value->node) && (count < 0 || count > FEW_ELEMENTS) &&
           is_in_loop(sweep, value->region);
}

static bool reads_through_view(bw_sweep *sweep, const bw_node *node) {
    return node->op == &bw_op_index && bw_selects_element(node) &&
           bw_facts_of(sweep, node->results[0])->is_active && is_costly_view(sweep, node->inputs[0]);
}

static void read_directly(bw_thread *thread, bw_node *node) {
    bw_sweep *sweep = thread->sweep;
    if (!reads_through_view(sweep, node)) return;
    bw_ssa *array = node->inputs[0];
    bw_element element = bw_element_named_by(node);
    node->inputs[0] = BW_EMIT(&sweep->vjp, "stop_gradient", array);
    bw_ssa *read = bw_repeat_node(sweep, node);
    const int64_t mark = bw_builder_mark(sweep->vjp.builder);
    for (; is_costly_view(sweep, array); array = array->node->inputs[0])
        element = bw_element_in_base(&sweep->vjp, array->node, &element);
    bw_turn_into_recall(node, read, bw_emit_at(&sweep->vjp, array, NULL, &element));
    bw_mark_as_safe(sweep, mark);
}

static bool reads_no_view(void *sweep, const bw_node *node) {
    return !reads_through_view(sweep, node);
}

bool bw_read_elements_directly(bw_sweep *sweep) {
    if (bw_visit_whole_range(sweep, reads_no_view, sweep)) return false;
    bw_run_thread(&(bw_thread){sweep, .before = read_directly}, sweep->first, sweep->last);
    return true;
}
