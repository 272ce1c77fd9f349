#include "fuse/masks.h"

#include "core/interrupts.h"
#include "core/threads.h"
#include "fuse/mask_uses.h"
#include "fuse/members.h"
#include "kernels/loops/indexed.h"
#include "kernels/loops/map.h"
#include "kernels/loops/masked.h"
#include "ops/layout.h"

enum {
    MOST_PARTS = 256,
    LEAST_PART = 1 << 15, /* elements of the mask, which are worth handing to a thread */
    MASK = 0,             /* the first member's input is the node's first */
};

/* The mask is cut into parts, which threads count and then move. */
typedef struct selection {
    bw_masked_items whole;
    int64_t part_length;
    int64_t starts[MOST_PARTS + 1]; /* of each part among the selected items */
    bool unpacks;
} selection;

static void count_part(void *context, int64_t begin, int64_t end) {
    selection *self = context;
    self->starts[begin / self->part_length + 1] =
        bw_count_nonzero(BW_BOOL, self->whole.mask + begin, end - begin);
}

static bw_status count_selected(selection *self, const bw_tensor *mask, bw_error *err) {
    const int64_t count = bw_tensor_count(mask);
    self->whole.mask = mask->data;
    self->whole.count = count;
    self->part_length = (count / MOST_PARTS / LEAST_PART + 1) * LEAST_PART;
    bw_parallel_for(count, self->part_length, count_part, self);
    if (count > self->part_length && bw_is_interrupted()) return bw_fail(err, BW_INTERRUPT, "interrupted");
    int64_t part = 0;
    for (self->starts[0] = 0; part * self->part_length < count; part++)
        self->starts[part + 1] += self->starts[part];
    self->whole.selected = self->starts[part];
    return BW_OK;
}

static void move_part(void *context, int64_t begin, int64_t end) {
    const selection *self = context;
    const int64_t *start = &self->starts[begin / self->part_length];
    bw_masked_items part = self->whole;
    part.mask += begin;
    part.items += begin * part.step;
    part.packed += start[0] * part.size;
    part.count = end - begin;
    part.selected = start[1] - start[0];
    bw_move_masked(&part, self->unpacks);
}

static void move_selected(selection *self, const bw_tensor *packed, bool unpacks) {
    self->whole.packed = packed->data;
    self->unpacks = unpacks;
    bw_parallel_for(self->whole.count, self->part_length, move_part, self);
}

/* False unless `x` has a contiguous item for each element of the mask, at even distances. */
static bool find_items(selection *self, const bw_tensor *x, const bw_tensor *mask) {
    for (int axis = 0; axis < mask->rank; axis++) {
        if (x->shape[axis] != mask->shape[axis]) return false;
    }
    if (bw_tensor_count(x) == 0) return false;
    const int64_t size = bw_dtype_size(x->dtype), length = bw_tensor_count(x) / bw_tensor_count(mask);
    bw_tensor rows;
    if (!bw_reshape_view(x, 2, (int64_t[]){bw_tensor_count(mask), length}, &rows)) return false;
    self->whole.items = rows.data;
    self->whole.size = length * size;
    self->whole.step = rows.strides[0];
    return length == 1 || rows.strides[1] == size;
}

/* Gives the rank. */
static int packed_shape(const selection *self, const bw_tensor *x, const bw_tensor *mask, int64_t shape[]) {
    shape[0] = self->whole.selected;
    for (int axis = mask->rank; axis < x->rank; axis++)
        shape[1 + axis - mask->rank] = x->shape[axis];
    return 1 + x->rank - mask->rank;
}

static bw_status run_count(const bw_call *call) {
    if (!bw_is_dense(bw_in(call, MASK))) return bw_run_members(call, call->detail);
    selection self;
    BW_TRY(count_selected(&self, bw_in(call, MASK), call->err));
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64, (bw_scalar){.i64 = self.whole.selected});
    return BW_OK;
}

static bw_status run_read(const bw_call *call) {
    const bw_node *node = call->detail;
    const bw_tensor *mask = bw_in(call, MASK),
                    *x = bw_outer_input(call, node, node->members->last->inputs[0]);
    selection self;
    /* A Variable may be packed. */
    if (!bw_is_dense(mask) || (x->buffer->flags & BW_BUFFER_VARIABLE) != 0 || !find_items(&self, x, mask))
        return bw_run_members(call, node);
    BW_TRY(count_selected(&self, mask, call->err));
    int64_t shape[BW_MAX_RANK];
    const int rank = packed_shape(&self, x, mask, shape);
    BW_TRY(bw_tensor_new(x->dtype, rank, shape, bw_out(call, 0), call->err));
    move_selected(&self, bw_out(call, 0), false);
    return BW_OK;
}

static bool may_write_in_place(const bw_call *scatter) {
    const bw_tensor *target = bw_in(scatter, 0);
    if (!bw_is_dense(target)) return false;
    if (!bw_op_is_store(scatter->op) || !bw_tensor_is_shared(target)) return bw_can_reuse(scatter, 0);
    return (target->buffer->flags & ~(uint32_t)(BW_BUFFER_SHARED | BW_BUFFER_FOREIGN)) == 0;
}

static bw_status run_write(const bw_call *call) {
    const bw_node *node = call->detail;
    bw_value *in[BW_MAX_MEMBER_INPUTS];
    const bw_call scatter = bw_member_call(call, node, node->members->last, in, call->out);
    const bw_tensor *mask = bw_in(call, MASK), *target = bw_in(&scatter, 0), *values = bw_in(&scatter, 1);
    selection self;
    if (!bw_is_dense(mask) || !bw_is_dense(values) || !may_write_in_place(&scatter) ||
        bw_tensor_may_overlap(target, mask) || bw_tensor_may_overlap(target, values) ||
        !find_items(&self, target, mask))
        return bw_run_members(call, node);
    BW_TRY(count_selected(&self, mask, call->err));
    int64_t shape[BW_MAX_RANK];
    const int rank = packed_shape(&self, target, mask, shape);
    if (!bw_has_shape(values, rank, shape)) return bw_run_members(call, node);
    move_selected(&self, values, true);
    if (call->out_count > 0) bw_take(&scatter, 0, call->out[0]);
    return BW_OK;
}

static const bw_op count_op = {.name = "masked", .run = run_count};
static const bw_op read_op = {.name = "masked", .run = run_read};
static const bw_op write_op = {.name = "masked", .run = run_write};

bw_status bw_fuse_mask(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err) {
    bw_node *nonzero = bw_mask_positions_of(node);
    if (nonzero == NULL) return BW_OK;
    const int first = bw_first_index_input(node), rows = first == 0 ? 0 : node->input_count - first;
    const bool is_unused = use_counts[node->results[0]->id] == 0;
    if (use_counts[nonzero->results[0]->id] != (first == 0 ? 1 : rows) || (is_unused && first < 2))
        return BW_OK;
    bw_node *members[BW_MAX_RANK + 2] = {nonzero};
    for (int row = 0; row < rows; row++) {
        const bw_ssa *index = node->inputs[first + row];
        if (index->node != members[row]->next || use_counts[index->id] != 1) return BW_OK;
        members[1 + row] = index->node;
    }
    if (members[rows]->next != node) return BW_OK;
    members[rows + 1] = node;
    static const bw_op *const ops[] = {&count_op, &read_op, &write_op};
    bw_node *enclosure = NULL;
    BW_TRY(bw_enclose(graph, ops[first], members, rows + 2, use_counts, &enclosure, err));
    enclosure->detail = enclosure;
    return BW_OK;
}
