#include "codegen/counters.h"

static bool is_constant_within(const bw_program *program, int32_t index, int64_t limit) {
    if (index >= program->scalar_constant_count) return false;
    const int64_t value = program->scalar_constants[index].i64;
    return value >= -limit && value <= limit;
}

static bool counts(const bw_program *program, const bw_instruction *at, const bool is_counter[]) {
    const bool adds =
        at->opcode == BW_ADD_I64 || at->opcode == BW_CHECKED_ADD || at->opcode == BW_CHECKED_SUBTRACT;
    return adds && is_counter[at->a] && is_constant_within(program, at->b, 1);
}

static bool rule_out(const bw_operand *operand, bool is_counter[]) {
    if (!operand->is_scalar || operand->index == BW_NO_REGISTER || !is_counter[operand->index]) return false;
    is_counter[operand->index] = false;
    return true;
}

/* Returns whether any flag changed. */
static bool rule_out_results(const bw_program *program, const bw_instruction *at, bool is_counter[]) {
    if (at->opcode == BW_COPY_SCALAR)
        return !is_counter[at->a] && rule_out(&(bw_operand){.index = at->d, .is_scalar = true}, is_counter);
    if (at->step == NULL || counts(program, at, is_counter)) return false;
    bool has_changed = false;
    for (int i = 0; i < at->step->call.out_count; i++)
        has_changed |= rule_out(&at->step->operands[at->step->call.in_count + i], is_counter);
    return has_changed;
}

void bw_find_counters(const bw_program *program, bool is_counter[]) {
    for (int32_t i = 0; i < program->scalar_count; i++)
        is_counter[i] = i >= program->scalar_constant_count || is_constant_within(program, i, INT32_MAX);
    for (int i = 0; i < program->graph->body.parameters.count; i++)
        rule_out(&program->inputs[i], is_counter);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const bw_instruction *at = program->code; at < program->code + program->length; at++)
            has_changed |= rule_out_results(program, at, is_counter);
    }
}
