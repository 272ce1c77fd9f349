/* The `fused` op: finds memory for a group's outputs and runs its plan. */
#include "fuse/block_code.h"
#include "fuse/columns.h"
#include "fuse/interpreter.h"
#include "fuse/slices.h"
#include "kernels/loops/reduce.h"
#include "ops/results.h"

enum {
    LONGEST_WHOLE_ROW = 1 << 16, /* longer rows outgrow the caches, and lone ops share each among threads */
    SHORT_ROW = 16,
    MANY_REPEATS = 4,
    FEW_ELEMENTS = 1 << 14,
};

typedef struct run {
    const bw_call *call;
    const bw_group *group;
    const bw_tensor *inputs[BW_GROUP_OPERANDS];
    bw_plan plan;
} run;

/* An input that an output has taken is no longer unique, so no other output takes it. */
static inline bw_status make_output(const run *self, const bw_group_operand *output, const int64_t domain[]) {
    const bw_call *call = self->call;
    bw_tensor *out = bw_out(call, output->position);
    for (uint32_t left = output->donors; left != 0; left &= left - 1) {
        const int i = __builtin_ctz(left), position = self->group->operands[i].position;
        const bw_tensor *input = self->inputs[i];
        if (bw_is_last_use(call, position) && bw_buffer_is_unique(input->buffer) && bw_is_dense(input)) {
            bw_tensor_share(input, out); /* the input's own reference ends with the call */
            return BW_OK;
        }
    }
    const int rank = call->out_types[output->position].rank;
    int64_t shape[BW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = (output->axes >> axis & 1) != 0 ? domain[axis] : 1;
    return bw_tensor_new(output->dtype, rank, shape, out, call->err);
}

static bw_status make_outputs(run *self) {
    const bw_group *group = self->group;
    for (int i = group->input_count; i < group->operand_count - (bw_group_sink(group) != NULL); i++) {
        BW_TRY(make_output(self, &group->operands[i], self->plan.shape));
        bw_plan_bind(&self->plan, i, bw_out(self->call, group->operands[i].position));
    }
    return BW_OK;
}

/* The number of elements, if they are one short row in every operand that is no scalar. Else 0. */
static int64_t short_row_length(const run *self) {
    const bw_group *group = self->group;
    const bw_tensor *model = self->inputs[group->flat_input];
    const int64_t length = bw_tensor_count(model);
    if (length > group->code->longest_short_row) return 0;
    for (int i = 0; i < group->input_count; i++) {
        const bw_tensor *input = self->inputs[i];
        if (group->operands[i].axes != 0 &&
            !(bw_has_shape(input, model->rank, model->shape) && bw_is_dense(input)))
            return 0;
    }
    return length;
}

/* A plan would take longer to make than such a row takes to run. */
static bw_status run_short_row(const run *self, int64_t length) {
    const bw_group *group = self->group;
    char *data[BW_GROUP_OPERANDS];
    for (int i = 0; i < group->input_count; i++)
        data[i] = self->inputs[i]->data;
    for (int i = group->input_count; i < group->operand_count; i++) {
        BW_TRY(make_output(self, &group->operands[i], self->inputs[group->flat_input]->shape));
        data[i] = bw_out(self->call, group->operands[i].position)->data;
    }
    bw_run_short_row(group, data, length);
    return BW_OK;
}

static bw_status outcome(const run *self) {
    return atomic_load(&self->plan.ran_out_of_memory) ? bw_out_of_memory(self->call->err) : BW_OK;
}

/* Gives each piece its own partial results, and combines them afterwards. */
static bw_status run_with_partials(run *self) {
    const bw_group *group = self->group;
    bw_plan *plan = &self->plan;
    const int64_t pieces = bw_plan_pieces(plan), bytes_each = pieces * (int64_t)sizeof(bw_scalar);
    int64_t count = 0;
    for (int i = group->input_count; i < group->operand_count; i++)
        count += group->operands[i].is_partial;
    bw_buffer *memory = NULL;
    if (__builtin_mul_overflow(count, bytes_each, &count)) return bw_out_of_memory(self->call->err);
    BW_TRY(bw_buffer_new((size_t)count, &memory, self->call->err));
    for (int i = group->input_count; i < group->operand_count; i++) {
        if (!group->operands[i].is_partial) continue;
        count -= bytes_each;
        plan->data[i] = memory->data + count;
    }
    bw_plan_run(plan);

    bw_status status = outcome(self);
    for (int i = group->input_count; i < group->operand_count && status == BW_OK; i++) {
        const bw_group_operand *output = &group->operands[i];
        if (!output->is_partial) continue;
        const bw_combiner combiner = (bw_combiner)group->steps[output->step].variant;
        const bool sums_a_vector = combiner == BW_SUM && bw_dtype_is_float(output->dtype) && plan->rows == 1;
        if (sums_a_vector) bw_join_sums(output->dtype, plan->data[i], pieces);
        const bw_tensor partials = {.data = plan->data[i],
                                    .dtype = output->dtype,
                                    .rank = 1,
                                    .shape = {sums_a_vector ? 1 : pieces},
                                    .strides = {bw_dtype_size(output->dtype)}};
        status =
            bw_reduce(combiner, &partials, 1, bw_out(self->call, output->position)->data, self->call->err);
    }
    bw_buffer_release(memory);
    return status;
}

static bw_status run_steps(run *self) {
    BW_TRY(make_outputs(self));
    if (self->group->reduction != NULL) {
        BW_TRY(bw_reduce_columns(self->call, &self->plan));
        return outcome(self);
    }
    bw_plan_arrange(&self->plan, 0);
    if (self->group->has_partials && bw_plan_pieces(&self->plan) > 1) return run_with_partials(self);
    bw_plan_run(&self->plan);
    return outcome(self);
}

static bw_status run_into_slice(run *self) {
    bw_slice_write write;
    bw_status status = bw_slice_write_start(&write, self->call, &self->plan, self->inputs);
    if (status == BW_OK) status = run_steps(self);
    if (status == BW_OK) status = bw_slice_write_finish(&write, self->call);
    bw_slice_write_release(&write);
    return status;
}

/* A lone reduction chooses its own order of axes, and always finds long runs of elements that way. */
static bool reduces_better_alone(const run *self) {
    const bw_group *group = self->group;
    const bw_plan *plan = &self->plan;
    const int64_t length = plan->shape[group->inner_axis];
    if (group->needs_whole_rows && length > LONGEST_WHOLE_ROW) return true;
    for (const bw_group_step *step = group->steps; step < group->steps + group->step_count; step++) {
        const bw_group_step *source = &group->steps[step->arguments[0]];
        if (step->action == BW_GROUP_REDUCE && source->action == BW_GROUP_LOAD &&
            plan->strides[group->inner_axis][source->operand] != bw_dtype_size(source->dtype))
            return true;
    }
    for (int i = 0; !group->needs_whole_rows && length < SHORT_ROW && i < group->input_count; i++) {
        const bw_tensor *input = self->inputs[i];
        if (group->operands[i].axes != 0 && (bw_tensor_count(input) < plan->count || !bw_is_dense(input)))
            return true;
    }
    return false;
}

/* A bit for each input that is one strided row, repeated in many, as `points[:, 0]` is in a table of
 * distances. With a copy of it, the group's kernel can run. */
static uint32_t strided_repeats(const run *self) {
    const bw_group *group = self->group;
    const int inner = group->inner_axis;
    uint32_t found = 0;
    for (int i = 0; self->plan.count >= MANY_REPEATS * self->plan.shape[inner] && i < group->input_count;
         i++) {
        const bw_group_operand *input = &group->operands[i];
        if (input->axes == 1U << inner && self->plan.strides[inner][i] != bw_dtype_size(input->dtype))
            found |= 1U << i;
    }
    return found;
}

static bw_status run_fused(const bw_call *call) {
    const bw_group *group = call->detail;
    run self;
    self.call = call;
    self.group = group;
    for (int i = 0; i < group->input_count; i++)
        self.inputs[i] = bw_in(call, group->operands[i].position);
    const int64_t length = group->flat_input < 0 ? 0 : short_row_length(&self);
    if (length > 0) return run_short_row(&self, length);
    const bool reduces = group->needs_whole_rows || group->has_partials;
    if (!bw_plan_start(&self.plan, group, self.inputs) ||
        (reduces && self.plan.count > FEW_ELEMENTS && reduces_better_alone(&self)))
        return bw_run_members(call, group->node);
    bw_status status = bw_plan_copy_inputs(&self.plan, self.inputs, strided_repeats(&self), call->err);
    if (status == BW_OK) status = group->update != NULL ? run_into_slice(&self) : run_steps(&self);
    bw_plan_release(&self.plan);
    return status;
}

const bw_op bw_op_fused = {.name = "fused", .run = run_fused};
