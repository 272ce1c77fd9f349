/* A *heap* is the mirror of last resort: one vector, in which `address` gives each buffer a place as the run
 * meets it. A read gathers from it and a store scatters, by the strides of the array itself. It holds
 * complex numbers as pairs of parts, since views may take them apart. */
#include "kernels/loops/indexed.h"
#include "ops/registry.h"
#include "transforms/autodiff/mirrors.h"

enum { HEAP, TABLE };
enum { NEW_TABLE, POSITION, ADDED }; /* the results of `address` */

static bw_vjp *vjp_of(const bw_mirror *self) {
    return &self->thread.sweep->vjp;
}

static bw_ssa *zero_of(const bw_mirror *self) {
    bw_vjp *vjp = vjp_of(self);
    return bw_emit(vjp, "cast", BW_VALUES(bw_integer(vjp, 0)), BW_ATTRS(self->thread.types[HEAP].dtype));
}

void bw_start_heap(bw_mirror *mirror) {
    bw_thread *thread = &mirror->thread;
    bw_vjp *vjp = vjp_of(mirror);
    thread->count = 2;
    thread->types[HEAP] =
        (bw_type){bw_dtype_part(mirror->memory->store->inputs[0]->type->dtype), 1, .shape = {BW_ANY_SIZE}};
    thread->types[TABLE] = (bw_type){BW_INT64, 1, .shape = {BW_ANY_SIZE}};
    thread->values[HEAP] = BW_EMIT(vjp, "full", zero_of(mirror), bw_integer(vjp, 0));
    thread->values[TABLE] = BW_EMIT(vjp, "full", bw_integer(vjp, 0), bw_integer(vjp, 2));
}

static bw_ssa *locate(bw_mirror *self, bw_ssa *pointer, bool may_be_new) {
    bw_sweep *sweep = self->thread.sweep;
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa **values = self->thread.values, *found[BW_MAX_RESULTS];
    if (bw_dtype_part(pointer->type->dtype) != self->thread.types[HEAP].dtype)
        bw_sweep_refuse(
            sweep, self->memory->store,
            "the gradient passes through this write to an array that is also viewed as another dtype");
    if (!BW_ATTEMPT(sweep, bw_build_op(vjp->builder, &bw_op_address, BW_VALUES(values[TABLE], pointer), NULL,
                                       0, found, vjp->err)))
        return vjp->stand_in;
    if (may_be_new) {
        bw_ssa *room = BW_EMIT(vjp, "full", zero_of(self), found[ADDED]);
        values[HEAP] = bw_emit(vjp, "concatenate", BW_VALUES(values[HEAP], room), BW_ATTRS(0));
        values[TABLE] = found[NEW_TABLE];
    }
    return found[POSITION];
}

/* Adds to some positions the distances that these indices go along one axis of the array. */
static bw_ssa *advance(bw_vjp *vjp, bw_ssa *positions, bw_ssa *pointer, int axis, bw_ssa *indices) {
    bw_ssa *bytes = bw_emit(vjp, "stride", BW_VALUES(pointer), BW_ATTRS(axis));
    const int64_t size = bw_dtype_size(bw_dtype_part(pointer->type->dtype));
    bw_ssa *step = BW_EMIT(vjp, "floor_divide", bytes, bw_integer(vjp, size));
    return BW_EMIT(vjp, "add", positions, BW_EMIT(vjp, "multiply", indices, step));
}

/* The positions of `pointer[indices]`, for some arrays of indices, or none. */
static bw_ssa *positions_of(bw_mirror *self, bw_ssa *pointer, bw_ssa *start, bw_ssa *const indices[],
                            int count) {
    bw_vjp *vjp = vjp_of(self);
    bw_ssa *positions = start;
    for (int axis = 0; axis < count; axis++) {
        bw_ssa *from_start = BW_EMIT(vjp, "remainder", indices[axis], bw_size_of(vjp, pointer, axis));
        positions = advance(vjp, positions, pointer, axis, from_start);
    }
    for (int axis = count; axis < pointer->type->rank && vjp->status == BW_OK; axis++) {
        if (positions->type->rank > 0) positions = bw_new_axis(vjp, positions, positions->type->rank);
        positions =
            advance(vjp, positions, pointer, axis, BW_EMIT(vjp, "iota", bw_size_of(vjp, pointer, axis)));
    }
    return positions;
}

static bw_ssa *imaginary_positions(const bw_mirror *self, bw_ssa *positions) {
    return BW_EMIT(vjp_of(self), "add", positions, bw_integer(vjp_of(self), 1));
}

static bw_ssa *read_parts(const bw_mirror *self, bw_ssa *positions) {
    return bw_emit(vjp_of(self), positions->type->rank == 0 ? "index" : "gather",
                   BW_VALUES(self->thread.values[HEAP], positions), BW_ATTRS(0));
}

static bw_ssa *read_at(const bw_mirror *self, const bw_ssa *pointer, bw_ssa *positions) {
    bw_ssa *real = read_parts(self, positions);
    if (!bw_dtype_is_complex(pointer->type->dtype)) return real;
    return BW_EMIT(vjp_of(self), "complex", real, read_parts(self, imaginary_positions(self, positions)));
}

static bw_ssa *scattered(const bw_mirror *self, bw_ssa *heap, bw_scatter_mode mode, bw_ssa *value,
                         bw_ssa *positions) {
    bw_vjp *vjp = vjp_of(self);
    if (bw_dtype_is_complex(value->type->dtype)) {
        heap = scattered(self, heap, mode, BW_EMIT(vjp, "real", value), positions);
        positions = imaginary_positions(self, positions);
        value = BW_EMIT(vjp, "imag", value);
    }
    return bw_emit(vjp, "scatter", BW_VALUES(heap, value, positions), BW_ATTRS(mode, 0));
}

/* No position comes twice, so the gradient need not look for the last write to each. */
static bw_ssa *written_at(const bw_mirror *self, bw_ssa *heap, bw_ssa *value, bw_ssa *positions) {
    bw_vjp *vjp = vjp_of(self);
    if (bw_dtype_is_complex(value->type->dtype)) {
        heap = written_at(self, heap, BW_EMIT(vjp, "real", value), positions);
        positions = imaginary_positions(self, positions);
        value = BW_EMIT(vjp, "imag", value);
    }
    if (positions->type->rank == 0)
        return bw_emit(vjp, "update", BW_VALUES(heap, value, positions), BW_ATTRS(BW_ITEM_INTEGER));
    heap = scattered(self, heap, BW_SCATTER_REPLACE, zero_of(self), positions);
    return scattered(self, heap, BW_SCATTER_ADD, value, positions);
}

void bw_add_to_heap(bw_mirror *mirror, bw_ssa *array, bw_ssa *contents) {
    bw_ssa *positions = positions_of(mirror, array, locate(mirror, array, true), NULL, 0);
    bw_ssa **heap = &mirror->thread.values[HEAP];
    const bool may_repeat = bw_memory_of(mirror->thread.sweep, contents) != NULL;
    *heap = may_repeat ? scattered(mirror, *heap, BW_SCATTER_REPLACE, contents, positions)
                       : written_at(mirror, *heap, contents, positions);
}

void bw_add_copy_to_heap(bw_mirror *mirror, bw_ssa *array, const bw_node *view) {
    bw_vjp *vjp = vjp_of(mirror);
    bw_ssa *start = locate(mirror, array, true),
           *is_view = BW_EMIT(vjp, "may_overlap", array, view->inputs[0]);
    bw_region *if_view = bw_enter_new_region(vjp);
    bw_leave(vjp);
    bw_region *if_copy = bw_enter_new_region(vjp);
    const bw_sizes sizes = bw_sizes_of(vjp, array);
    bw_ssa *contents = bw_emit_sized(vjp, "reshape", bw_read_heap(mirror, view->inputs[0]), &sizes);
    bw_ssa **heap = &mirror->thread.values[HEAP];
    bw_ssa *filled = written_at(mirror, *heap, contents, positions_of(mirror, array, start, NULL, 0));
    bw_leave(vjp);
    *heap = bw_either(vjp, is_view, if_view, *heap, if_copy, filled);
}

bw_ssa *bw_read_heap(bw_mirror *mirror, bw_ssa *pointer) {
    return read_at(mirror, pointer, positions_of(mirror, pointer, locate(mirror, pointer, false), NULL, 0));
}

/* The positions that an op names by the items of an index, whose operands are its inputs from `first` on. */
static bw_ssa *positions_of_items(bw_mirror *self, const bw_node *node, int first) {
    bw_vjp *vjp = vjp_of(self);
    bw_ssa *inputs[1 + 3 * BW_MAX_RANK] = {node->inputs[0]};
    int64_t items[2 * BW_MAX_RANK + 1];
    int rank = node->inputs[0]->type->rank, count = node->attr_count;
    for (int i = first; i < node->input_count; i++)
        inputs[1 + i - first] = node->inputs[i];
    for (int i = 0; i < count; i++) {
        items[i] = node->attrs[i];
        rank += (items[i] == BW_ITEM_NEW_AXIS) - (items[i] == BW_ITEM_INTEGER);
    }
    if (rank == 0) items[count++] = BW_ITEM_NEW_AXIS; /* a scalar has no address */
    bw_ssa *part = bw_emit(vjp, "index", inputs, 1 + node->input_count - first, items, count);
    bw_ssa *start = locate(self, part, false);
    return rank == 0 ? start : positions_of(self, part, start, NULL, 0);
}

bw_ssa *bw_select_from_heap(bw_mirror *mirror, const bw_node *node) {
    if (node->op == &bw_op_index)
        return read_at(mirror, node->inputs[0], positions_of_items(mirror, node, 1));
    bw_ssa *start = locate(mirror, node->inputs[0], false);
    return read_at(mirror, node->inputs[0],
                   positions_of(mirror, node->inputs[0], start, node->inputs + 1, node->input_count - 1));
}

void bw_store_in_heap(bw_mirror *mirror, const bw_node *store) {
    bw_vjp *vjp = vjp_of(mirror);
    bw_ssa *target = store->inputs[0], *value = store->inputs[1], **heap = &mirror->thread.values[HEAP];
    if (store->op == &bw_op_store_scatter) {
        bw_ssa *start = locate(mirror, target, false);
        bw_ssa *positions = positions_of(mirror, target, start, store->inputs + 2, store->input_count - 2);
        *heap = scattered(mirror, *heap, (bw_scatter_mode)store->attrs[0], value, positions);
        return;
    }
    bw_ssa *positions = positions_of_items(mirror, store, 2);
    const int surplus = value->type->rank - positions->type->rank;
    for (int axis = 0; axis < surplus; axis++) /* an assignment drops such axes, which have size one */
        value = bw_emit(vjp, "index", BW_VALUES(value, bw_integer(vjp, 0)), BW_ATTRS(BW_ITEM_INTEGER));
    *heap = written_at(mirror, *heap, value, positions);
}
