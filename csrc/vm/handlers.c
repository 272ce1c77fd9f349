#include "vm/handlers.h"

#include "vm/direct.h"

static const struct {
    uint16_t first, second, both;
} pairs[] = {
    {BW_MASK, BW_JUMP_IF_EQUAL, BW_MASK_THEN_JUMP_IF_EQUAL},
    {BW_MASK, BW_JUMP_IF_NOT_EQUAL, BW_MASK_THEN_JUMP_IF_NOT_EQUAL},
    {BW_AND, BW_JUMP_IF_EQUAL, BW_AND_THEN_JUMP_IF_EQUAL},
    {BW_AND, BW_JUMP_IF_NOT_EQUAL, BW_AND_THEN_JUMP_IF_NOT_EQUAL},
    {BW_LESS_F64, BW_JUMP_UNLESS, BW_LESS_F64_THEN_JUMP_UNLESS},
    {BW_COPY_SCALAR, BW_CARRY, BW_CARRY},
    {BW_NOT_EQUAL_I64, BW_CARRY, BW_NOT_EQUAL_I64_THEN_CARRY},
    {BW_LESS_I64, BW_CARRY, BW_LESS_I64_THEN_CARRY},
    {BW_LESS_EQUAL_I64, BW_CARRY, BW_LESS_EQUAL_I64_THEN_CARRY},
    {BW_CHECKED_MULTIPLY, BW_CHECKED_ADD, BW_CHECKED_MULTIPLY_THEN_CHECKED_ADD},
    {BW_MULTIPLY_I64, BW_ADD_I64, BW_MULTIPLY_I64_THEN_ADD_I64},
    {BW_MULTIPLY_F64, BW_ADD_F64, BW_MULTIPLY_F64_THEN_ADD_F64},
};

static void choose_alone(const bw_program *program, bw_instruction *at) {
    at->handler = bw_is_repeat(at->opcode) ? BW_CARRY : (uint16_t)at->opcode;
    const bool divides = at->opcode == BW_FLOOR_DIVIDE_I64 || at->opcode == BW_REMAINDER_I64;
    if (!divides || at->b >= program->scalar_constant_count) return;
    const int64_t divisor = program->scalar_constants[at->b].i64;
    if (divisor <= 0 || !bw_is_power_of_two(divisor)) return;
    at->handler = at->opcode == BW_REMAINDER_I64 ? BW_MASK : BW_SHIFT;
    at->c = __builtin_ctzll((uint64_t)divisor);
}

static uint16_t handler_before(uint16_t first, uint16_t second) {
    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++) {
        if (pairs[i].first == first && pairs[i].second == second) return pairs[i].both;
    }
    return first;
}

void bw_choose_handlers(bw_program *program) {
    uint16_t following = BW_RETURN;
    for (int i = program->length - 1; i >= 0; i--) {
        bw_instruction *at = &program->code[i];
        choose_alone(program, at);
        following = at->handler = handler_before(at->handler, following);
    }
}
