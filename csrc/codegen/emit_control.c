/* Jumps and loops. Where it is cheap, they do without branches and tests. */
#include "codegen/emitter.h"
#include "codegen/sprints.h"

/* Doing this much in vain costs less than a mispredicted branch. */
enum { MAX_SPECULATED = 10 };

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

static bool can_speculate(const bw_emitter *self, int32_t begin, int32_t end) {
    for (const bw_instruction *at = &self->program->code[begin]; at < &self->program->code[end]; at++) {
        if (at->opcode == BW_COPY_SCALAR) {
            if (bw_dtype_is_float(self->program->scalar_dtypes[at->d])) return false;
        } else if (bw_is_forward_jump(at->opcode) || at->step == NULL || !bw_is_cheap(at->step)) {
            return false;
        }
    }
    return true;
}

static void put_speculated(bw_emitter *self, int32_t begin, int32_t end) {
    for (const bw_instruction *at = &self->program->code[begin]; at < &self->program->code[end]; at++) {
        if (at->opcode == BW_COPY_SCALAR)
            bw_put(self, "s%d = s%d;\n", at->d, at->a);
        else
            bw_shortcut_scalars(self, at->step);
    }
}

/* A test of bits, as in `n % 2 == 0`, is one instruction if the compiler finds it whole, next to its use. So
 * the first half is done again there, from an input that the compiler takes to be new. */
static void put_bit_test_again(bw_emitter *self, const bw_instruction *branch) {
    if (branch->step == NULL || branch == self->program->code) return;
    const bw_instruction *before = branch - 1;
    if (before->opcode != BW_REMAINDER_I64 && before->opcode != BW_AND) return;
    const bw_step *step = before->step;
    if (step->node != branch->step->node->previous || step->operands[1].constant == NULL) return;
    bw_put(self, "BW_PIN(s%d);\n", before->a);
    bw_shortcut_scalars(self, step);
}

/* Where a `cond` with two cheap sides ends, or -1 if the jump starts no such `cond`. */
static int32_t end_of_cheap_cond(const bw_emitter *self, int32_t branch) {
    const bw_instruction *code = self->program->code;
    const int32_t first = branch + 1, second = code[branch].d;
    if (code[branch].opcode == BW_JUMP || second <= first || code[second - 1].opcode != BW_JUMP) return -1;
    const int32_t end = code[second - 1].d;
    if (end - first > MAX_SPECULATED + 1) return -1;
    return can_speculate(self, first, second - 1) && can_speculate(self, second, end) ? end : -1;
}

/* Computes both sides and picks, unless either escapes. That is safe since a side writes only registers that
 * held nothing, and both write the results. */
static void put_both_sides(bw_emitter *self, int32_t branch, int32_t end) {
    const bw_instruction *code = self->program->code;
    const int32_t first = branch + 1, second = code[branch].d;
    bw_put(self, "{\n");
    put_speculated(self, first, second - 1);
    for (int32_t i = first; i < second - 1; i++)
        bw_put(self, "const uint64_t first_%d = s%d;\n", i, code[i].d);
    put_speculated(self, second, end);
    put_bit_test_again(self, &code[branch]);
    for (int32_t i = first; i < second - 1; i++) {
        for (int32_t j = second; j < end; j++) {
            if (code[i].d == code[j].d)
                bw_put(self, "s%d = bw_choose(%s, s%d, first_%d);\n", code[i].d,
                       jump_test(&code[branch]).text, code[i].d, i);
        }
    }
    bw_put(self, "}\n");
}

void bw_put_jump(bw_emitter *self, const bw_instruction *jump) {
    const int32_t end = end_of_cheap_cond(self, self->position);
    if (end >= 0) {
        self->escape = bw_say("branch_%d", self->position);
        put_both_sides(self, self->position, end);
        bw_put(self, "goto at_%d;\n%s:\n", end, self->escape.text);
    }
    bw_put(self, "if (%s) goto at_%d;\n", jump_test(jump).text, jump->d);
}

static void put_poll(bw_emitter *self, int32_t work) {
    bw_put(self, "if (BW_RARELY((work_left -= %d) < 0)) {\n", work);
    bw_put(self, "work_left = BW_WORK_BETWEEN_POLLS;\nBW_TRY(engine.poll(frame));\n}\n");
}

void bw_put_repeat(bw_emitter *self, const bw_instruction *repeat) {
    put_poll(self, repeat->b);
    bw_put(self, "if (s%d) goto at_%d;\nafter_%d:;\n", repeat->a, repeat->d, self->position);
}

/* The end of a loop that starts here and holds only cheap steps and cheap `cond`s, or -1. */
static int32_t end_of_cheap_loop(const bw_emitter *self) {
    const bw_instruction *code = self->program->code;
    int32_t at = self->position;
    while (at >= 0 && !bw_is_repeat(code[at].opcode)) {
        if (bw_is_forward_jump(code[at].opcode))
            at = end_of_cheap_cond(self, at);
        else
            at = can_speculate(self, at, at + 1) ? at + 1 : -1;
    }
    return at >= 0 && code[at].d == self->position ? at : -1;
}

void bw_put_sprint(bw_emitter *self) {
    const bw_instruction *code = self->program->code;
    const int32_t top = self->position, end = end_of_cheap_loop(self);
    bw_sprint sprint;
    if (end < 0 || !bw_plan_sprint(self->program, top, end, &sprint)) return;
    bw_put(self, "while (BW_USUALLY(true");
    for (int i = 0; i < sprint.input_count; i++)
        bw_put(self, " && bw_fits_bits(s%d, %d)", sprint.inputs[i], BW_SPRINT_INPUT_BITS);
    bw_put(self, ")) {\nBW_UNROLL for (int turn = 0; turn < %d; turn++) {\n", BW_SPRINT_TURNS);
    self->escape = bw_say("never_%d", top);
    for (int32_t at = top; at < end;) {
        const int32_t next = bw_is_forward_jump(code[at].opcode) ? end_of_cheap_cond(self, at) : at + 1;
        if (bw_is_forward_jump(code[at].opcode))
            put_both_sides(self, at, next);
        else
            put_speculated(self, at, next);
        at = next;
    }
    bw_put(self, "if (BW_RARELY(!s%d)) goto after_%d;\n}\n", code[end].a, end);
    put_poll(self, BW_SPRINT_TURNS * code[end].b);
    bw_put(self, "}\nif (0) {\n%s: __builtin_unreachable();\n}\n", self->escape.text);
}
