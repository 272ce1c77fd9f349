#include "fuse/steps.h"

#include "fuse/block_code.h"
#include "fuse/members.h"
#include "fuse/roles.h"
#include "kernels/loops/map.h"

typedef struct writer {
    bw_group *group;
    bw_group_step steps[BW_GROUP_STEPS];
    bw_group_operand outputs[BW_GROUP_OPERANDS]; /* numbered from zero until the inputs are all known */
    int output_count;
    int loads[BW_GROUP_OPERANDS]; /* the step of each input */

    /* By member. */
    bw_ssa *values[BW_MAX_MEMBERS];
    int value_steps[BW_MAX_MEMBERS];
    int spreads[BW_MAX_MEMBERS]; /* zero until one is needed */
    int value_count;
} writer;

static int add_step(writer *self, bw_group_step step) {
    self->steps[self->group->step_count] = step;
    return self->group->step_count++;
}

static bw_group_operand describe_operand(const bw_group *group, const bw_type *type, int position,
                                         int first_axis) {
    const uint32_t axes = bw_long_axes_from(type, first_axis);
    return (bw_group_operand){.dtype = type->dtype,
                              .position = position,
                              .axes = axes,
                              .first_axis = first_axis,
                              .per_row = (axes >> group->inner_axis & 1) == 0};
}

/* `user_rank` tells which axes the value lines up with: a row's value may have dropped the inner one. */
static int load(writer *self, const bw_ssa *value, int user_rank, bool per_row) {
    bw_group *group = self->group;
    const int position = bw_position_in(group->node->inputs, group->node->input_count, value);
    const int first_axis = user_rank - value->type->rank;
    for (int i = 0; i < group->input_count; i++) {
        if (group->operands[i].position == position && group->operands[i].first_axis == first_axis &&
            self->steps[self->loads[i]].per_row == per_row)
            return self->loads[i];
    }
    const int operand = group->input_count++;
    group->operands[operand] = describe_operand(group, value->type, position, first_axis);
    const bw_group_step step = {BW_GROUP_LOAD, value->type->dtype, per_row, .operand = operand};
    self->loads[operand] = add_step(self, step);
    return self->loads[operand];
}

static int step_for(writer *self, const bw_ssa *value, int user_rank, bool per_row) {
    const int member = bw_position_in(self->values, self->value_count, value);
    if (member < 0) return load(self, value, user_rank, per_row);
    const int step = self->value_steps[member];
    if (self->steps[step].per_row == per_row) return step;
    if (self->spreads[member] == 0) {
        const bw_group_step spread = {BW_GROUP_SPREAD, value->type->dtype, .argument_count = 1,
                                      .arguments = {step}};
        self->spreads[member] = add_step(self, spread);
    }
    return self->spreads[member];
}

static int add_map(writer *self, const bw_node *member) {
    bw_group *group = self->group;
    const bw_type *type = member->results[0]->type;
    bw_group_step step = {.dtype = type->dtype, .argument_count = member->input_count};
    step.per_row = (bw_long_axes(type) >> group->inner_axis & 1) == 0;
    for (int i = 0; i < member->input_count; i++)
        step.arguments[i] = step_for(self, member->inputs[i], type->rank, step.per_row);

    const bool is_cast = member->op->variant == BW_SCALAR_OP_COUNT;
    step.action = is_cast ? BW_GROUP_CAST : BW_GROUP_MAP;
    step.variant = is_cast ? 0 : member->op->variant;
    const bw_dtype from = member->inputs[member->input_count - 1]->type->dtype;
    if (!step.per_row) group->cost += is_cast ? 1 : BW_CHUNK_PLAIN / bw_chunk_of(step.variant, from);
    return add_step(self, step);
}

static int add_reduction(writer *self, const bw_node *member) {
    const bw_ssa *in = member->inputs[0];
    const int argument = step_for(self, in, in->type->rank, false);
    self->group->cost++;
    return add_step(self, (bw_group_step){BW_GROUP_REDUCE, in->type->dtype, true, member->op->variant,
                                          .argument_count = 1, .arguments = {argument}});
}

static void add_store(writer *self, int step, bw_group_operand operand) {
    operand.step = step;
    self->outputs[self->output_count] = operand;
    add_step(self,
             (bw_group_step){BW_GROUP_STORE, operand.dtype, self->steps[step].per_row,
                             .operand = self->output_count++, .argument_count = 1, .arguments = {step}});
}

static int add_value(writer *self, const bw_node *member, bw_role role) {
    bw_group *group = self->group;
    group->needs_whole_rows |= role == BW_ROLE_REDUCE_ROWS;
    if (role == BW_ROLE_MAP) return add_map(self, member);
    if (role == BW_ROLE_NEW_AXIS) return step_for(self, member->inputs[0], 0, true);
    return add_reduction(self, member);
}

static void add_member(writer *self, const bw_node *member) {
    bw_group *group = self->group;
    bw_ssa *value = member->results[0];
    const bw_role role = bw_role_of(member);
    const int step = add_value(self, member, role);
    self->values[self->value_count] = value;
    self->value_steps[self->value_count++] = step;

    if (value->node == group->node) {
        bw_group_operand output = describe_operand(group, value->type, value->position, 0);
        output.is_partial = role == BW_ROLE_REDUCE_ALL;
        group->has_partials |= output.is_partial;
        add_store(self, step, output);
    }
    const bw_node *sink = bw_group_sink(group);
    if (sink != NULL && sink->inputs[sink == group->update ? 1 : 0] == value)
        add_store(self, step, describe_operand(group, value->type, -1, 0));
}

/* Puts the outputs after the inputs, and the sink's operand last. */
static void number_outputs(writer *self) {
    bw_group *group = self->group;
    int next = group->input_count;
    group->operand_count = group->input_count + self->output_count;
    for (bw_group_step *step = self->steps; step < self->steps + group->step_count; step++) {
        if (step->action != BW_GROUP_STORE) continue;
        const bw_group_operand *output = &self->outputs[step->operand];
        step->operand = output->position < 0 ? group->operand_count - 1 : next++;
        group->operands[step->operand] = *output;
    }
}

static void note_last_reads(writer *self) {
    for (int i = 0; i < self->group->step_count; i++) {
        for (int k = 0; k < self->steps[i].argument_count; k++) {
            const bw_group_step *argument = &self->steps[self->steps[i].arguments[k]];
            if (argument->action == BW_GROUP_LOAD) self->group->operands[argument->operand].step = i;
        }
    }
}

static bool has_domain_shape(const bw_group *group, const bw_group_operand *operand) {
    return operand->first_axis == 0 && operand->axes == bw_long_axes(&group->domain);
}

static bool may_be_overwritten(const bw_group *group, int input) {
    const int position = group->operands[input].position;
    /* An update needs its target at the end. */
    const bool is_target = group->update != NULL && group->update->inputs[0] == group->node->inputs[position];
    return !is_target && has_domain_shape(group, &group->operands[input]);
}

static void find_donors(bw_group *group) {
    for (int i = 0; i < group->input_count; i++) {
        const bw_group_operand *input = &group->operands[i];
        if (!may_be_overwritten(group, i)) continue;
        for (int k = group->input_count; k < group->operand_count; k++) {
            bw_group_operand *output = &group->operands[k];
            if (output->dtype == input->dtype && output->axes == input->axes && input->step <= output->step)
                output->donors |= 1U << i;
        }
    }
}

static int find_flat_input(const bw_group *group) {
    if (group->needs_whole_rows || bw_group_sink(group) != NULL) return -1;
    int found = -1;
    for (int i = 0; i < group->input_count; i++) {
        if (has_domain_shape(group, &group->operands[i]))
            found = i;
        else if (group->operands[i].axes != 0)
            return -1;
    }
    return found;
}

bw_status bw_describe_group(bw_graph *graph, bw_node *node, const bw_type *domain, bw_error *err) {
    bw_group *group = bw_arena_alloc(&graph->arena, 1, sizeof *group);
    if (group == NULL) return bw_out_of_memory(err);
    group->node = node;
    group->domain = *domain;
    group->inner_axis = bw_inner_axis(domain);
    group->cost = 1;
    for (const bw_node *member = node->members->first; member != NULL; member = member->next) {
        const bw_role role = bw_role_of(member);
        if (role == BW_ROLE_UPDATE) group->update = member;
        if (role == BW_ROLE_REDUCE_COLUMNS) group->reduction = member;
    }

    writer self = {.group = group};
    for (const bw_node *member = node->members->first; member != bw_group_sink(group); member = member->next)
        add_member(&self, member);
    number_outputs(&self);
    note_last_reads(&self);
    find_donors(group);
    group->flat_input = find_flat_input(group);
    const size_t count = (size_t)group->step_count;
    group->steps = bw_arena_copy(&graph->arena, self.steps, count, count, sizeof *group->steps);
    if (group->steps == NULL) return bw_out_of_memory(err);
    node->detail = group;
    return bw_write_block_code(&graph->arena, group, err);
}
