/* Jumps and loops. Where it is cheap, a `cond` does without a branch. */
#include "codegen/emitter.h"

/* Doing this much in vain costs less than a mispredicted branch. */
enum { MAX_SPECULATED = 10 };

/* A chain of `and` and `or` saves a branch for each link. It may read arrays that are small enough to be
 * cached. */
enum { MAX_SPECULATED_IN_CHAIN = 20, MAX_SPECULATED_ELEMENTS = 4096 };

/* The test under which a forward jump is taken. */
static bw_phrase jump_test(const bw_instruction *at) {
    switch (at->opcode) {
    case BW_JUMP_IF:
        return bw_say("s%d", at->a);
    case BW_JUMP_UNLESS:
        return bw_say("!s%d", at->a);
    case BW_JUMP_IF_EQUAL:
        return bw_say("s%d == s%d", at->a, at->b);
    case BW_JUMP_IF_NOT_EQUAL:
        return bw_say("s%d != s%d", at->a, at->b);
    case BW_JUMP_IF_LESS:
        return bw_say("s%d < s%d", at->a, at->b);
    case BW_JUMP_IF_LESS_EQUAL:
        return bw_say("s%d <= s%d", at->a, at->b);
    default:
        return bw_say("true");
    }
}

static bool reads_small_array(const bw_instruction *at) {
    if (at->opcode != BW_GET_ELEMENT) return false;
    const bw_type *type = bw_operand_type(at->step, 0);
    const int64_t count = bw_type_count(type);
    return !bw_dtype_is_inexact(type->dtype) && count > 0 && count <= MAX_SPECULATED_ELEMENTS;
}

static int32_t end_of_cheap_cond(const bw_emitter *self, int32_t branch);

static bool can_speculate(const bw_emitter *self, int32_t begin, int32_t end, bool is_chain) {
    for (int32_t i = begin; i < end;) {
        const bw_instruction *at = &self->program->code[i];
        if (bw_is_forward_jump(at->opcode)) {
            i = is_chain ? end_of_cheap_cond(self, i) : -1;
            if (i < 0 || i > end) return false;
            continue;
        }
        if (at->opcode == BW_COPY_SCALAR) {
            if (bw_dtype_is_inexact(self->program->scalar_dtypes[at->d])) return false;
        } else if (at->step == NULL || !(bw_is_cheap(at->step) || (is_chain && reads_small_array(at)))) {
            return false;
        }
        i++;
    }
    return true;
}

/* Whether all that a side does is to give a constant bool, as where `and` or `or` stops early. */
static bool is_short_circuit(const bw_program *program, int32_t begin, int32_t end) {
    const bw_instruction *at = &program->code[begin];
    return end == begin + 1 && at->opcode == BW_COPY_SCALAR && at->a < program->scalar_constant_count &&
           program->scalar_dtypes[at->a] == BW_BOOL;
}

/* Where a `cond` with two cheap sides ends, or -1 if the jump starts no such `cond`. */
static int32_t end_of_cheap_cond(const bw_emitter *self, int32_t branch) {
    const bw_instruction *code = self->program->code;
    const int32_t first = branch + 1, second = code[branch].d;
    if (code[branch].opcode == BW_JUMP || second <= first || code[second - 1].opcode != BW_JUMP) return -1;
    const int32_t end = code[second - 1].d;
    const bool is_chain =
        is_short_circuit(self->program, first, second - 1) || is_short_circuit(self->program, second, end);
    if (end - first > (is_chain ? MAX_SPECULATED_IN_CHAIN : MAX_SPECULATED) + 1) return -1;
    return can_speculate(self, first, second - 1, is_chain) && can_speculate(self, second, end, is_chain)
               ? end
               : -1;
}

static void put_both_sides(bw_emitter *self, int32_t branch, int32_t end);

static void put_speculated(bw_emitter *self, int32_t begin, int32_t end) {
    for (int32_t i = begin, next; i < end; i = next) {
        const bw_instruction *at = &self->program->code[i];
        next = bw_is_forward_jump(at->opcode) ? end_of_cheap_cond(self, i) : i + 1;
        bw_put(self, "{\n");
        if (bw_is_forward_jump(at->opcode))
            put_both_sides(self, i, next);
        else if (at->opcode == BW_COPY_SCALAR)
            bw_put(self, "s%d = s%d;\n", at->d, at->a);
        else if (!bw_fast_path_for_scalars(self, at->step))
            bw_fast_path_for_access(self, at->step);
        bw_put(self, "}\n");
    }
}

static bool writes(const bw_instruction code[], int32_t begin, int32_t end, int32_t index) {
    for (int32_t i = begin; i < end; i++) {
        if (!bw_is_forward_jump(code[i].opcode) && code[i].d == index) return true;
    }
    return false;
}

/* Whether the instruction is the first side's last to write one of the results. */
static bool gives_result(const bw_instruction code[], int32_t position, int32_t second, int32_t end) {
    const int32_t index = code[position].d;
    return !bw_is_forward_jump(code[position].opcode) && !writes(code, position + 1, second, index) &&
           writes(code, second, end, index);
}

/* Computes both sides and picks, unless either escapes. That is safe since a side writes only registers that
 * held nothing, and both write the results. */
static void put_both_sides(bw_emitter *self, int32_t branch, int32_t end) {
    const bw_instruction *code = self->program->code;
    const int32_t first = branch + 1, second = code[branch].d;
    bw_put(self, "{\n");
    put_speculated(self, first, second - 1);
    for (int32_t i = first; i < second - 1; i++) {
        if (gives_result(code, i, second, end))
            bw_put(self, "const uint64_t first_%d = s%d;\n", i, code[i].d);
    }
    put_speculated(self, second, end);
    for (int32_t i = first; i < second - 1; i++) {
        if (gives_result(code, i, second, end))
            bw_put(self, "s%d = bw_choose(%s, s%d, first_%d);\n", code[i].d, jump_test(&code[branch]).text,
                   code[i].d, i);
    }
    bw_put(self, "}\n");
}

/* Whether an earlier jump has had this one's test, or its opposite. The processor then predicts it well. */
static bool repeats_test(const bw_instruction *jump, int32_t position) {
    int32_t test = jump->a;
    for (int32_t back = 1; jump->opcode == BW_JUMP_UNLESS && back <= position; back++) {
        const bw_instruction *at = jump - back;
        if (at->opcode == BW_NOT && at->d == test) test = at->a;
        if (at->opcode == BW_JUMP_UNLESS && at->a == test) return true;
    }
    return false;
}

/* If one side of the `cond` that the jump starts does nothing, and the other only appends to a list, gives
 * that instruction. */
static const bw_instruction *only_append(const bw_instruction *jump, int32_t position) {
    const int32_t past_first_side = jump->d - 1 - position;
    if (jump->opcode == BW_JUMP || past_first_side < 1 || past_first_side > 2) return NULL;
    const bw_instruction *skip = jump + past_first_side, *append = jump + 3 - past_first_side;
    if (skip->opcode != BW_JUMP || skip->d != position + 3) return NULL;
    return append->opcode == BW_APPEND && append->d == append->a ? append : NULL;
}

void bw_put_jump(bw_emitter *self, const bw_instruction *jump) {
    const int32_t end = end_of_cheap_cond(self, self->position);
    const bw_instruction *append = only_append(jump, self->position);
    self->escape = bw_say("branch_%d", self->position);
    if (end >= 0) {
        put_both_sides(self, self->position, end);
        bw_put(self, "goto at_%d;\n%s:\n", end, self->escape.text);
    } else if (append != NULL && !repeats_test(jump, self->position)) {
        bw_put_append_if(self, append, bw_say("%s(%s)", append == jump + 1 ? "!" : "", jump_test(jump).text));
        bw_put(self, "goto at_%d;\n%s:\n", self->position + 3, self->escape.text);
    }
    bw_put(self, "if (%s) goto at_%d;\n", jump_test(jump).text, jump->d);
}

void bw_put_work(bw_emitter *self, int32_t work) {
    bw_put(self, "if (BW_RARELY((work_left -= %d) < 0)) {\n", work);
    bw_put(self, "work_left = BW_WORK_BETWEEN_POLLS;\nBW_TRY(engine.poll(frame));\n}\n");
}

void bw_put_repeat(bw_emitter *self, const bw_instruction *repeat) {
    bw_put_work(self, repeat->b);
    bw_put(self, "if (s%d) goto at_%d;\n", repeat->a, repeat->d);
}
