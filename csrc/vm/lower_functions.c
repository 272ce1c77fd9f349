/* Lowers functions, and the calls by which they recur. A call saves the caller's live registers on stacks. */
#include "ir/functions.h"
#include "passes/saved_values.h"
#include "vm/lowering.h"
#include "vm/stacks.h"

#define WORK_PER_ENTRY 64

/* Parameters and results have registers of their own, through which every call passes its values. A result
 * shares that of the parameter that it continues, so the state of a recursion stays where it is. */
void bw_lower_function(lowering *self, const bw_node *function, const bw_node_liveness *life) {
    const bw_region *body = function->regions[0];
    for (int i = 0; i < function->result_count; i++) {
        if (life->continued[i] < 0) continue;
        const bw_ssa *parameter = body->parameters.items[life->continued[i]];
        self->places[parameter->id] = (place){register_of(self, function->results[i]), true};
    }
    for (int i = 0; i < function->input_count; i++) {
        const bw_ssa *parameter = body->parameters.items[i];
        if (register_of(self, parameter) == BW_NO_REGISTER)
            self->places[parameter->id] = (place){new_register(self, parameter->type), true};
        emit_transfer(self, register_of(self, parameter), function->inputs[i], life->input_is_last[i]);
    }
    open_loop open = {.body = body, .changes_memory = true, .has_calls = true, .outer = self->loop};
    open.entry = (bw_instruction){.opcode = BW_ENTER,
                                  .d = self->length + 2,
                                  .a = function->site,
                                  .b = WORK_PER_ENTRY,
                                  .c = self->loop == NULL};
    emit(self, open.entry);
    const int to_end = emit(self, (bw_instruction){.opcode = BW_JUMP});
    emit_releases(self, &life->regions[0].unused, NULL);
    self->loop = &open;
    bw_lower_nodes(self, body);
    self->loop = open.outer;
    for (int i = 0; i < function->result_count; i++)
        emit_transfer(self, register_of(self, function->results[i]), body->yields.items[i],
                      life->regions[0].yield_is_last[i]);
    emit(self, (bw_instruction){.opcode = BW_LEAVE, .d = open.entry.d});
    land_here(self, to_end);
    free_yielded(self, body, &life->regions[0]);
    self->work += TINY_WORK;
}

/* Whether the argument's register may be saved, or taken by another argument, before its turn comes. */
static bool must_step_aside(const lowering *self, const bw_node *call, const bw_region *body, int position) {
    const bw_ssa *value = call->inputs[position];
    const bool is_scalar = bw_type_is_scalar(value->type);
    if (value->contents != NULL) return false;
    if (!is_scalar && !self->liveness.nodes[call->id].input_is_last[position]) return true;
    for (int i = 0; i < body->parameters.count; i++) {
        const bw_ssa *other = body->parameters.items[i];
        const bool is_in_same_set = bw_type_is_scalar(other->type) == is_scalar;
        if (i != position && is_in_same_set && register_of(self, other) == register_of(self, value))
            return true;
    }
    return false;
}

static int registers_in(const bw_ssa *value) {
    return bw_type_is_scalar(value->type) ? bw_dtype_words(value->type->dtype) : 1;
}

static void emit_pushes(lowering *self, const bw_ssa_array *saved) {
    size_t scalar_bytes = sizeof(bw_register), value_bytes = 0; /* the place to return to counts too */
    for (int i = 0; i < saved->count; i++) {
        const bw_ssa *value = saved->items[i];
        const bool is_scalar = bw_type_is_scalar(value->type);
        for (int word = 0; word < registers_in(value); word++)
            emit(self, (bw_instruction){.opcode = is_scalar ? BW_PUSH_SCALAR : BW_PUSH_VALUE,
                                        .a = register_of(self, value) + word,
                                        .rank = rank_of(value)});
        if (is_scalar)
            scalar_bytes += (size_t)registers_in(value) * sizeof(bw_register);
        else
            value_bytes += bw_saved_value_bytes(rank_of(value));
    }
    bw_program *program = self->program;
    if (scalar_bytes > program->most_saved_scalar_bytes) program->most_saved_scalar_bytes = scalar_bytes;
    if (value_bytes > program->most_saved_value_bytes) program->most_saved_value_bytes = value_bytes;
}

static void emit_pops(lowering *self, const bw_ssa_array *saved) {
    for (int i = saved->count - 1; i >= 0; i--) {
        const bw_ssa *value = saved->items[i];
        const bw_opcode opcode = bw_type_is_scalar(value->type) ? BW_POP_SCALAR : BW_POP_VALUE;
        for (int word = registers_in(value) - 1; word >= 0; word--)
            emit(self, (bw_instruction){
                           .opcode = opcode, .d = register_of(self, value) + word, .rank = rank_of(value)});
    }
}

void bw_lower_call(lowering *self, const bw_node *call, const bw_node_liveness *life) {
    const bw_node *function = bw_function_entered_by(call);
    const bw_region *body = function->regions[0];
    bw_ssa_array saved = {0};
    int32_t *aside = bw_arena_alloc(&self->liveness.arena, (size_t)call->input_count, sizeof *aside);
    if (aside == NULL || !bw_find_saved_values(call, self->marks, &self->liveness.arena, &saved)) {
        self->failed = true;
        return;
    }
    for (int i = 0; i < call->input_count; i++) {
        const bw_ssa *value = call->inputs[i];
        aside[i] = must_step_aside(self, call, body, i) ? new_register(self, value->type) : BW_NO_REGISTER;
        if (aside[i] != BW_NO_REGISTER) emit_transfer(self, aside[i], value, life->input_is_last[i]);
    }
    emit_pushes(self, &saved);
    for (int i = 0; i < call->input_count; i++) {
        const bw_ssa *value = call->inputs[i];
        const int32_t to = register_of(self, body->parameters.items[i]);
        if (aside[i] == BW_NO_REGISTER) {
            emit_transfer(self, to, value, life->input_is_last[i]);
            continue;
        }
        emit_move(self, to, aside[i], value);
        if (!bw_type_is_scalar(value->type)) self->free_registers[self->free_count++] = aside[i];
    }
    const open_loop *open = self->loop;
    while (open->body != body)
        open = open->outer;
    bw_instruction entry = open->entry;
    entry.a = call->site;
    emit(self, entry);
    for (int i = 0; i < call->result_count; i++)
        emit_move(self, register_of(self, call->results[i]), register_of(self, function->results[i]),
                  call->results[i]);
    emit_pops(self, &saved);
}
