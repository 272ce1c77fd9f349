/* Functions and calls. They stay jumps within the one C function, so no depth overflows the thread's stack.
 * The top of the stack of scalars is the local `top`. */
#include "codegen/emitter.h"

void bw_put_calls_opening(bw_emitter *self) {
    bw_put(self, "char *top = frame->stacks.scalars.top;\n");
    for (const bw_instruction *at = self->program->code; at->opcode != BW_RETURN; at++) {
        /* The first entry of each function is followed by the jump past its body. */
        const bool is_first = at->opcode == BW_ENTER && at->d == at - self->program->code + 2;
        if (is_first && at->c) bw_put(self, "if (BW_RARELY(start == %d)) goto at_%d;\n", at->d, at->d);
    }
}

static void put_enter(bw_emitter *self, const bw_instruction *at) {
    bw_put(self, "if (BW_RARELY((uintptr_t)top >= (uintptr_t)frame->stacks.scalars.limit");
    if (self->program->most_saved_value_bytes > 0)
        bw_put(self, " || frame->stacks.values.top >= frame->stacks.values.limit");
    bw_put(self, ")) {\nframe->stacks.scalars.top = top;\nBW_TRY(engine.reserve(frame, %d));\n", at->a);
    bw_put(self, "top = frame->stacks.scalars.top;\n}\n");
    bw_put(self, "bw_push_word(&top, %d);\n", self->position + 1);
    bw_put_work(self, at->b);
    bw_put(self, "goto at_%d;\nback_%d:;\n", at->d, self->position + 1);
}

static void put_leave(bw_emitter *self, const bw_instruction *leave) {
    const bw_instruction *code = self->program->code;
    const int32_t first = leave->d - 1;
    bw_put(self, "{\nconst int64_t place = bw_pop_word(&top);\n");
    for (int32_t i = leave->d; i < self->position; i++) {
        if (code[i].opcode == BW_ENTER && code[i].d == leave->d)
            bw_put(self, "if (place == %d) goto back_%d;\n", i + 1, i + 1);
    }
    bw_put(self, "goto back_%d;\n}\n", first);
}

/* What stands for one register. Those of a pair are the parts of one local. */
static bw_phrase name_word(const bw_emitter *self, int32_t index, const char **member) {
    const uint8_t *dtypes = self->program->scalar_dtypes;
    const bool is_second = index > 0 && bw_dtype_words(dtypes[index - 1]) > 1;
    const bool is_first = bw_dtype_words(dtypes[index]) > 1;
    *member = bw_scalar_member(is_first || is_second ? BW_FLOAT64 : dtypes[index]);
    if (is_second) return bw_say("__imag__ s%d", index - 1);
    return bw_say("%ss%d", is_first ? "__real__ " : "", index);
}

static void put_push(bw_emitter *self, int32_t index) {
    const char *member;
    const bw_phrase word = name_word(self, index, &member);
    bw_put(self, "bw_push_word(&top, (bw_scalar){.%s = %s}.u64);\n", member, word.text);
}

static void put_pop(bw_emitter *self, int32_t index) {
    const char *member;
    const bw_phrase word = name_word(self, index, &member);
    bw_put(self, "%s = (bw_scalar){.u64 = bw_pop_word(&top)}.%s;\n", word.text, member);
}

void bw_put_call_instruction(bw_emitter *self, const bw_instruction *at) {
    if (at->opcode == BW_ENTER)
        put_enter(self, at);
    else if (at->opcode == BW_LEAVE)
        put_leave(self, at);
    else if (at->opcode == BW_PUSH_SCALAR)
        put_push(self, at->a);
    else if (at->opcode == BW_POP_SCALAR)
        put_pop(self, at->d);
    else if (at->opcode == BW_PUSH_VALUE)
        bw_put(self, "bw_push_value(&frame->stacks.values, &V[%d], %d);\n", at->a, at->rank);
    else
        bw_put(self, "bw_pop_value(&frame->stacks.values, &V[%d], %d);\n", at->d, at->rank);
}
