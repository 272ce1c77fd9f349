/* Fast paths for ops whose operands are all scalars. */
#include "codegen/emitter.h"
#include "ir/structure.h"

static bool is_integer_op(const bw_step *step) {
    return (step->call.op->traits & BW_TRAIT_CHECKED) != 0 && step->operands[0].dtype == BW_INT64;
}

static bool is_elementwise(const bw_step *step) {
    return (step->call.op->traits & BW_TRAIT_ELEMENTWISE) != 0;
}

static bool has_only_scalars(const bw_step *step) {
    for (int i = 0; i < step->call.in_count + step->call.out_count; i++) {
        if (!step->operands[i].is_scalar) return false;
    }
    return step->call.in_count > 0 && step->call.out_count == 1;
}

static void put_attempt(bw_emitter *self, const bw_step *step, const char *function) {
    const int count = step->call.in_count;
    bw_require(self, "bw_try_%s(%s%s%s, &%s)", function, bw_operand_name(step, 0).text, count > 1 ? ", " : "",
               count > 1 ? bw_operand_name(step, 1).text : "", bw_operand_name(step, count).text);
}

static void put_cast(bw_emitter *self, const bw_step *step) {
    bw_put(self, "%s = bw_cast_to_%s_%s(%s);\n", bw_operand_name(step, 1).text,
           bw_suffix(step->operands[1].dtype), bw_suffix(step->operands[0].dtype),
           bw_operand_name(step, 0).text);
}

/* For a cast between integers that must keep the value. */
static void put_exact_cast(bw_emitter *self, const bw_step *step) {
    put_cast(self, step);
    const bw_phrase from = bw_operand_name(step, 0), to = bw_operand_name(step, 1);
    bw_require(self, "%s == %s && (%s < 0) == (%s < 0)", from.text, to.text, from.text, to.text);
}

static void put_elementwise(bw_emitter *self, const bw_step *step) {
    const int count = step->call.in_count;
    const bw_scalar_op op = (bw_scalar_op)step->call.op->variant;
    const bw_dtype dtype = step->operands[count - 1].dtype;
    bw_phrase arguments[3];
    for (int i = 0; i < count; i++)
        arguments[i] = bw_operand_name(step, i);
    if (op == BW_SCALAR_power && bw_dtype_is_signed(dtype)) bw_require(self, "%s >= 0", arguments[1].text);
    bw_put(self, "%s = ", bw_operand_name(step, count).text);
    bw_put_scalar_op(self->out, op, dtype, arguments, count);
    bw_put(self, ";\n");
}

/* NumPy's and Python's integer divisions agree for a positive divisor. */
static bool is_integer_division(const bw_step *step) {
    return step->operands[0].dtype == BW_INT64 &&
           (bw_step_is(step, &bw_op_floor_divide) || bw_step_is(step, &bw_op_remainder));
}

static bool fast_path_for_python_complex(bw_emitter *self, const bw_step *step) {
    const bw_phrase a = bw_operand_name(step, 0), result = bw_operand_name(step, step->call.in_count);
    if (bw_step_is(step, &bw_op_py_multiply))
        bw_put(self, "%s = bw_plain_multiply_%s(%s, %s);\n", result.text, bw_suffix(step->operands[0].dtype),
               a.text, bw_operand_name(step, 1).text);
    else if (bw_step_is(step, &bw_op_py_absolute))
        bw_require(self, "bw_try_complex_absolute(BW_OPAQUE(%s), &%s)", a.text, result.text);
    else if (bw_step_is(step, &bw_op_py_divide))
        put_attempt(self, step, "complex_divide");
    else if (bw_step_is(step, &bw_op_py_power))
        put_attempt(self, step, "complex_power");
    else
        return false;
    return true;
}

static void put_rough_length(bw_emitter *self, const bw_instruction *at) {
    const bw_phrase parts = at->step->call.in_count == 1 ? bw_say("__real__ s%d, __imag__ s%d", at->a, at->a)
                                                         : bw_say("s%d, s%d", at->a, at->b);
    bw_require(self, "bw_try_rough_length(%s, s%d, &s%d)", parts.text, at->c, at->d);
}

/* It never escapes, since the op may have had its effect before it fails. */
static void put_unboxed_call(bw_emitter *self, const bw_step *step) {
    bw_put(self, "const bw_step *step = frame->program->code[%d].step;\n", self->position);
    bw_put(self, "uint64_t in[%d] = {0}, out;\n", step->call.in_count + 1);
    for (int i = 0; i < step->call.in_count; i++)
        bw_put(self, "memcpy(&in[%d], &%s, %" PRId64 ");\n", i, bw_operand_name(step, i).text,
               bw_dtype_size(step->operands[i].dtype));
    bw_put(self, "const bw_status status = "
                 "step->call.op->run_on_scalars(frame->host, step->call.attrs, in, &out, frame->err);\n"
                 "if (BW_RARELY(status != BW_OK)) return frame->err->site = step->node->site, status;\n");
    const bw_phrase result = bw_operand_name(step, step->call.in_count);
    bw_put(self, "memcpy(&%s, &out, sizeof %s);\n", result.text, result.text);
}

bool bw_fast_path_for_scalars(bw_emitter *self, const bw_step *step) {
    if (step->call.op->run_on_scalars != NULL) {
        put_unboxed_call(self, step);
        return true;
    }
    if (bw_step_is(step, &bw_op_calls_left)) {
        bw_put(self, "%s = frame->host->calls_left(frame->host->context);\n", bw_operand_name(step, 0).text);
        return true;
    }
    if (!has_only_scalars(step)) return false;
    const bool takes_reals = bw_dtype_is_float(step->operands[0].dtype);
    const bw_instruction *at = &self->program->code[self->position];
    if (at->opcode == BW_ROUGH_LENGTH && at->step == step)
        put_rough_length(self, at);
    else if (bw_step_is(step, &bw_op_cast))
        put_cast(self, step);
    else if (is_integer_division(step))
        put_attempt(self, step, bw_say("py_%s", step->call.op->name).text);
    else if (is_elementwise(step))
        put_elementwise(self, step);
    else if (bw_dtype_is_complex(step->operands[0].dtype))
        return fast_path_for_python_complex(self, step);
    else if (is_integer_op(step) && self->is_counter[step->operands[step->call.in_count].index])
        bw_put(self, "%s = %s %c %s;\n", bw_operand_name(step, 2).text, bw_operand_name(step, 0).text,
               bw_step_is(step, &bw_op_py_add) ? '+' : '-', bw_operand_name(step, 1).text);
    else if (is_integer_op(step))
        put_attempt(self, step, step->call.op->name);
    else if (bw_step_is(step, &bw_op_py_divide))
        put_attempt(self, step, takes_reals ? "divide_reals" : "divide_integers");
    else if (bw_step_is(step, &bw_op_py_int) && takes_reals)
        put_attempt(self, step, "truncate");
    else if (bw_step_is(step, &bw_op_py_int) || bw_step_is(step, &bw_op_narrow))
        put_exact_cast(self, step);
    else
        return false;
    return true;
}

bool bw_is_cheap(const bw_step *step) {
    if (!has_only_scalars(step)) return false;
    for (int i = 0; i <= step->call.in_count; i++) {
        if (bw_dtype_is_inexact(step->operands[i].dtype)) return false;
    }
    if (is_integer_division(step) || bw_step_is(step, &bw_op_py_floor_divide) ||
        bw_step_is(step, &bw_op_py_remainder))
        return step->operands[1].constant != NULL;
    if (is_integer_op(step) || bw_step_is(step, &bw_op_cast)) return true;
    return is_elementwise(step) && bw_loop_kind_of(step->call.op->variant, BW_INT64) == BW_LOOP_PLAIN;
}
