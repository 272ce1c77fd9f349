#include "fuse/slices.h"

#include <stdlib.h>
#include <string.h>

#include "ops/indexing/index.h"
#include "ops/results.h"

enum { TARGET, VALUE, FIRST_OPERAND };
enum { SMALL_SHARE = 4, COST_OF_A_COPY = 128 /* elements */ };

/* Whether each axis steps over all that the finer ones span, so that no element appears twice. */
static bool is_nested(const bw_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = llabs(tensor->strides[axis]);
        int64_t span = bw_dtype_size(tensor->dtype);
        for (int finer = 0; finer < tensor->rank; finer++) {
            if (finer != axis && llabs(tensor->strides[finer]) <= stride)
                span += llabs(tensor->strides[finer]) * (tensor->shape[finer] - 1);
        }
        if (tensor->shape[axis] > 1 && stride < span) return false;
    }
    return true;
}

static bool may_write_target(const bw_slice_write *write, const bw_call *call) {
    const bw_tensor *target = bw_in(&write->call, TARGET);
    const bw_buffer *buffer = target->buffer;
    if (!is_nested(target)) return false;
    if (bw_op_is_store(write->call.op) && bw_tensor_is_shared(target))
        return (buffer->flags & BW_BUFFER_READ_ONLY) == 0;
    /* Views of it that end in this group do not count as other owners. */
    size_t ending = 0;
    for (int i = 0; i < call->in_count; i++)
        ending += bw_in(call, i)->buffer == buffer && bw_is_last_use(call, i);
    return buffer->flags == 0 && bw_is_last_use(&write->call, TARGET) &&
           atomic_load(&buffer->references) == ending;
}

/* Whether no step could read an element of the slice from this input after its new value is written. */
static bool is_read_first(const bw_plan *plan, int operand, const bw_tensor *tensor, const bw_tensor *part) {
    const bw_group *group = plan->group;
    const bw_group_operand *input = &group->operands[operand],
                           *slice = &group->operands[group->operand_count - 1];
    if (tensor->rank == 0 || !bw_tensor_may_overlap(tensor, part)) return true;
    if (tensor->data != part->data || input->dtype != slice->dtype || input->step > slice->step) return false;
    for (int axis = 0; axis < part->rank; axis++) {
        if (part->shape[axis] > 1 && plan->strides[axis][operand] != part->strides[axis]) return false;
    }
    return true;
}

/* Sets a bit for each input that is not. False if those are too large to be worth copying. */
static bool find_late_reads(const bw_plan *plan, const bw_tensor *const inputs[], const bw_tensor *part,
                            uint32_t *late) {
    int64_t room = plan->count / SMALL_SHARE;
    for (int i = 0; i < plan->group->input_count && room >= 0; i++) {
        if (is_read_first(plan, i, inputs[i], part)) continue;
        *late |= 1U << i;
        room -= bw_tensor_count(inputs[i]) + COST_OF_A_COPY;
    }
    return room >= 0;
}

/* A stencil covers most of its target, whose border is then less to copy than the slice. */
static bool is_most_of(const bw_tensor *target, const bw_tensor *part) {
    for (int axis = 0; axis < part->rank; axis++) {
        if (part->strides[axis] < 0) return false;
    }
    return part->strides[part->rank - 1] == bw_dtype_size(part->dtype) && part->shape[part->rank - 1] > 1 &&
           bw_is_dense(target) && bw_tensor_count(part) > bw_tensor_count(target) / 2;
}

/* Copies all of a contiguous target but the slice. */
static void copy_around(const bw_tensor *to, const bw_tensor *target, const bw_tensor *part) {
    const int64_t size = bw_dtype_size(target->dtype);
    int64_t done = 0;
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &part, 1); more; more = bw_walk_next(&walk)) {
        const int64_t start = walk.data[0] - target->data;
        memcpy(to->data + done, target->data + done, (size_t)(start - done));
        done = start + walk.length * size;
    }
    memcpy(to->data + done, target->data + done, (size_t)(bw_tensor_count(target) * size - done));
}

bw_status bw_slice_write_start(bw_slice_write *write, const bw_call *call, bw_plan *plan,
                               const bw_tensor *const inputs[]) {
    const bw_group *group = plan->group;
    const bw_ssa *result = group->update->results[0];
    const int rank = group->domain.rank;
    bw_value_init(&write->value);
    bw_value_init(&write->unused_result);
    write->out = result->node == group->node ? call->out[result->position] : &write->unused_result;
    write->call = bw_member_call(call, group->node, group->update, write->in, &write->out);
    write->in[VALUE] = &write->value;

    const bw_tensor *target = bw_in(&write->call, TARGET);
    bw_tensor part;
    const bool fits = target->rank > 0 &&
                      bw_index_view(&write->call, target, FIRST_OPERAND, &part) == BW_OK &&
                      bw_has_shape(&part, rank, plan->shape);
    const bool writes_through = bw_op_is_store(write->call.op) && bw_tensor_is_shared(target);
    uint32_t late = 0;
    if (fits && may_write_target(write, call) && find_late_reads(plan, inputs, &part, &late)) {
        write->way = BW_WRITE_IN_PLACE;
        BW_TRY(bw_plan_copy_inputs(plan, inputs, late, call->err));
    } else if (fits && !writes_through && is_most_of(target, &part)) {
        write->way = BW_WRITE_TO_COPY;
        bw_tensor *copy = &write->out->tensor;
        BW_TRY(bw_tensor_new(target->dtype, target->rank, target->shape, copy, call->err));
        copy_around(copy, target, &part);
        part.data = copy->data + (part.data - target->data);
    } else {
        write->way = BW_WRITE_LATER;
        BW_TRY(bw_tensor_new(target->dtype, rank, plan->shape, &write->value.tensor, call->err));
        bw_tensor_borrow(&write->value.tensor, &part);
    }
    bw_plan_bind(plan, group->operand_count - 1, &part);
    return BW_OK;
}

bw_status bw_slice_write_finish(bw_slice_write *write, const bw_call *call) {
    if (write->way == BW_WRITE_IN_PLACE) {
        bw_take(&write->call, TARGET, write->out);
        bw_buffer *buffer = write->out->tensor.buffer;
        if ((buffer->flags & BW_BUFFER_VARIABLE) != 0) bw_buffer_changed(buffer);
    }
    if (write->way != BW_WRITE_LATER) return BW_OK;
    /* A view of the target that lived on would make the update copy it. */
    for (int i = 0; i < call->in_count; i++) {
        if (bw_is_last_use(call, i) && call->in[i] != write->in[TARGET]) bw_value_release(call->in[i]);
    }
    const bw_group *group = call->detail;
    return bw_run_member(group->update, &write->call);
}

void bw_slice_write_release(bw_slice_write *write) {
    bw_value_release(&write->value);
    bw_value_release(&write->unused_result);
}
