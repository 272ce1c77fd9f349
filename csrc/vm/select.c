#include "vm/select.h"

#include "ir/structure.h"
#include "ops/registry.h"
#include "passes/coalescing.h"

/* The opcodes of an op on scalars, by their dtype. Zero, which is RETURN, means none. */
typedef struct scalar_rule {
    const bw_op *op;
    bw_opcode for_bool, for_int64, for_float32, for_float64;
    bool swaps_inputs;
} scalar_rule;

static const scalar_rule scalar_rules[] = {
    {&bw_op_add, BW_OR, BW_ADD_I64, BW_ADD_F32, BW_ADD_F64, false},
    {&bw_op_subtract, 0, BW_SUBTRACT_I64, BW_SUBTRACT_F32, BW_SUBTRACT_F64, false},
    {&bw_op_multiply, BW_AND, BW_MULTIPLY_I64, BW_MULTIPLY_F32, BW_MULTIPLY_F64, false},
    {&bw_op_divide, 0, 0, BW_DIVIDE_F32, BW_DIVIDE_F64, false},
    {&bw_op_floor_divide, 0, BW_FLOOR_DIVIDE_I64, 0, 0, false},
    {&bw_op_remainder, 0, BW_REMAINDER_I64, 0, 0, false},
    {&bw_op_negative, 0, 0, 0, BW_NEGATIVE_F64, false},
    {&bw_op_absolute, 0, BW_ABSOLUTE_I64, 0, BW_ABSOLUTE_F64, false},
    {&bw_op_sqrt, 0, 0, 0, BW_SQRT_F64, false},
    {&bw_op_maximum, BW_OR, BW_MAXIMUM_I64, 0, BW_MAXIMUM_F64, false},
    {&bw_op_minimum, BW_AND, BW_MINIMUM_I64, 0, BW_MINIMUM_F64, false},
    {&bw_op_bitwise_and, BW_AND, BW_AND, 0, 0, false},
    {&bw_op_bitwise_or, BW_OR, BW_OR, 0, 0, false},
    {&bw_op_bitwise_xor, BW_XOR, BW_XOR, 0, 0, false},
    {&bw_op_invert, BW_NOT, 0, 0, 0, false},
    {&bw_op_left_shift, 0, BW_LEFT_SHIFT_I64, 0, 0, false},
    {&bw_op_right_shift, 0, BW_RIGHT_SHIFT_I64, 0, 0, false},
    {&bw_op_equal, 0, BW_EQUAL_I64, 0, BW_EQUAL_F64, false},
    {&bw_op_not_equal, BW_XOR, BW_NOT_EQUAL_I64, 0, BW_NOT_EQUAL_F64, false},
    {&bw_op_less, 0, BW_LESS_I64, BW_LESS_F32, BW_LESS_F64, false},
    {&bw_op_less_equal, 0, BW_LESS_EQUAL_I64, BW_LESS_EQUAL_F32, BW_LESS_EQUAL_F64, false},
    {&bw_op_greater, 0, BW_LESS_I64, BW_LESS_F32, BW_LESS_F64, true},
    {&bw_op_greater_equal, 0, BW_LESS_EQUAL_I64, BW_LESS_EQUAL_F32, BW_LESS_EQUAL_F64, true},
    {&bw_op_where, BW_SELECT, 0, 0, 0, false},
    {&bw_op_py_add, 0, BW_CHECKED_ADD, 0, 0, false},
    {&bw_op_py_subtract, 0, BW_CHECKED_SUBTRACT, 0, 0, false},
    {&bw_op_py_multiply, 0, BW_CHECKED_MULTIPLY, 0, 0, false},
    {&bw_op_py_divide, 0, 0, 0, BW_CHECKED_DIVIDE_F64, false},
    {&bw_op_py_floor_divide, 0, BW_FLOOR_DIVIDE_I64, 0, 0, false},
    {&bw_op_py_remainder, 0, BW_REMAINDER_I64, 0, 0, false},
    {&bw_op_py_right_shift, 0, BW_RIGHT_SHIFT_I64, 0, 0, false},
    {&bw_op_py_absolute, 0, BW_ABSOLUTE_I64, 0, 0, false},
};

static const struct {
    bw_dtype from, to;
    bw_opcode opcode;
} cast_rules[] = {
    {BW_BOOL, BW_INT64, BW_BOOL_TO_I64},     {BW_INT32, BW_INT64, BW_I32_TO_I64},
    {BW_INT64, BW_FLOAT64, BW_I64_TO_F64},   {BW_FLOAT32, BW_FLOAT64, BW_F32_TO_F64},
    {BW_FLOAT64, BW_FLOAT32, BW_F64_TO_F32}, {BW_FLOAT64, BW_COMPLEX128, BW_F64_TO_C128},
};

static const struct {
    const bw_op *op;
    bw_opcode opcode;
} complex128_rules[] = {
    {&bw_op_add, BW_ADD_C128},
    {&bw_op_subtract, BW_SUBTRACT_C128},
    {&bw_op_py_multiply, BW_PLAIN_MULTIPLY_C128},
    {&bw_op_py_divide, BW_CHECKED_DIVIDE_C128},
    {&bw_op_py_power, BW_CHECKED_POWER_C128},
    {&bw_op_real, BW_REAL_C128},
    {&bw_op_imag, BW_IMAG_C128},
    {&bw_op_complex, BW_COMPLEX_F64},
};

static bw_opcode opcode_for_dtype(const scalar_rule *rule, bw_dtype dtype) {
    if (dtype == BW_BOOL) return rule->for_bool;
    if (dtype == BW_INT64) return rule->for_int64;
    if (dtype == BW_FLOAT32) return rule->for_float32;
    return dtype == BW_FLOAT64 ? rule->for_float64 : 0;
}

static void swap_sources(bw_instruction *instruction) {
    int32_t first = instruction->a;
    instruction->a = instruction->b;
    instruction->b = first;
}

static void select_scalar(const bw_node *node, bw_instruction *instruction) {
    bw_dtype dtype = node->inputs[0]->type->dtype;
    for (size_t i = 0; i < sizeof cast_rules / sizeof cast_rules[0]; i++) {
        if (cast_rules[i].from == dtype && cast_rules[i].to == node->results[0]->type->dtype &&
            node->op == &bw_op_cast)
            instruction->opcode = cast_rules[i].opcode;
    }
    if (dtype == BW_COMPLEX128 || node->results[0]->type->dtype == BW_COMPLEX128) {
        for (size_t i = 0; i < sizeof complex128_rules / sizeof complex128_rules[0]; i++) {
            if (node->op == complex128_rules[i].op) instruction->opcode = complex128_rules[i].opcode;
        }
        return;
    }
    for (size_t i = 0; i < sizeof scalar_rules / sizeof scalar_rules[0]; i++) {
        bw_opcode opcode = opcode_for_dtype(&scalar_rules[i], dtype);
        if (opcode == 0 || node->op != scalar_rules[i].op) continue;
        instruction->opcode = opcode;
        if (scalar_rules[i].swaps_inputs) swap_sources(instruction);
        return;
    }
}

static void select_on_list(const bw_node *node, const bw_step *step, bw_instruction *instruction) {
    const bw_type *item = node->inputs[0]->type;
    if (node->op == &bw_op_list_length) instruction->opcode = BW_LENGTH;
    if (item->rank > 0 || bw_dtype_size(item->dtype) > (int64_t)sizeof(uint64_t)) return;
    if (node->op == &bw_op_list_get) instruction->opcode = BW_GET_ITEM;
    if (!bw_is_last_use(&step->call, 0)) return;
    if (node->op == &bw_op_list_set || node->op == &bw_op_list_put) instruction->opcode = BW_SET_ITEM;
    if (node->op == &bw_op_list_append || node->op == &bw_op_list_record) instruction->opcode = BW_APPEND;
    if (node->op == &bw_op_list_delete) instruction->opcode = BW_DELETE_END;
    if (node->op == &bw_op_list_resize) instruction->opcode = BW_KEEP_LENGTH;
}

/* For a node whose first input is a tensor in a register, and whose others are scalars. */
static void select_access(const bw_node *node, bw_instruction *instruction) {
    if (node->op == &bw_op_dim) {
        instruction->opcode = BW_DIM;
        instruction->b = (int32_t)node->attrs[0];
    } else if (node->op == &bw_op_index && bw_names_one_element(node)) {
        instruction->opcode = BW_GET_ELEMENT;
    } else if (node->op == &bw_op_pool_field) {
        instruction->opcode = BW_POOL_FIELD;
        instruction->c = (int32_t)node->attrs[0];
    } else if (node->op == &bw_op_row_slot) {
        instruction->opcode = BW_ROW_SLOT;
    }
}

bw_instruction bw_select_instruction(const bw_node *node, const bw_step *step) {
    bw_instruction instruction = {.opcode = BW_CALL, .step = step};
    const bw_operand *in = step->operands;
    int count = step->call.in_count;
    if (step->call.op->run_on_scalars != NULL)
        return (bw_instruction){.opcode = BW_CALL_UNBOXED, .d = in[count].index, .step = step};
    if (count == 0 || step->call.out_count != 1) return instruction;
    for (int i = 1; i < count; i++) {
        if (!in[i].is_scalar) return instruction;
    }
    const bw_operand *out = &step->operands[count];
    instruction.d = out->index;
    instruction.a = in[0].index;
    if (count > 1) instruction.b = in[1].index;
    if (count > 2) instruction.c = in[2].index;
    if (in[0].is_scalar && out->is_scalar)
        select_scalar(node, &instruction);
    else if (node->inputs[0]->type->is_list && in[0].constant == NULL)
        select_on_list(node, step, &instruction);
    else if (!in[0].is_scalar && in[0].constant == NULL)
        select_access(node, &instruction);
    return instruction;
}

bool bw_fuse_jump_unless(bw_instruction *comparison) {
    switch (comparison->opcode) {
    case BW_EQUAL_I64:
        comparison->opcode = BW_JUMP_IF_NOT_EQUAL;
        return true;
    case BW_NOT_EQUAL_I64:
        comparison->opcode = BW_JUMP_IF_EQUAL;
        return true;
    case BW_LESS_I64:
        comparison->opcode = BW_JUMP_IF_LESS_EQUAL;
        swap_sources(comparison);
        return true;
    case BW_LESS_EQUAL_I64:
        comparison->opcode = BW_JUMP_IF_LESS;
        swap_sources(comparison);
        return true;
    default:
        return false;
    }
}
