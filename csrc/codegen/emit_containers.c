/* Fast paths for lists whose items are scalars of one word, and the mirrors that they work on. */
#include "codegen/emitter.h"

static void put_mirror(bw_emitter *self, int32_t index) {
    if (self->has_list_mirror[index]) bw_put(self, "list%d = bw_mirror_list(V[%d].list);\n", index, index);
}

static bool uses_mirror(bw_opcode opcode) {
    return opcode == BW_GET_ITEM || opcode == BW_SET_ITEM || opcode == BW_APPEND || opcode == BW_DELETE_END ||
           opcode == BW_KEEP_LENGTH;
}

void bw_declare_list_mirrors(bw_emitter *self) {
    const bw_program *program = self->program;
    for (const bw_instruction *at = program->code; at < program->code + program->length; at++) {
        if (!uses_mirror(at->opcode) || self->has_list_mirror[at->a]) continue;
        self->has_list_mirror[at->a] = true;
        bw_put(self, "bw_list_mirror ");
        put_mirror(self, at->a);
    }
}

/* A list with one reference gains another, or changes, only through the register that holds it. */
void bw_refresh_list_mirrors(bw_emitter *self, const bw_instruction *at) {
    if (at->step == NULL) {
        if (at->rank != BW_LIST_RANK || at->opcode == BW_PUSH_VALUE) return;
        if (at->opcode == BW_SHARE) put_mirror(self, at->a);
        put_mirror(self, at->d);
        return;
    }
    const bw_call *call = &at->step->call;
    for (int i = 0; i < call->in_count + call->out_count; i++) {
        const bw_operand *operand = &at->step->operands[i];
        const bool lives_on = i >= call->in_count || !bw_is_last_use(call, i);
        if (lives_on && operand->constant == NULL && bw_operand_type(at->step, i)->is_list)
            put_mirror(self, operand->index);
    }
}

/* Declares `word`, which holds a scalar operand as a list does. */
static void put_word(bw_emitter *self, const bw_step *step, int operand) {
    bw_put(self, "uint64_t word = 0;\nmemcpy(&word, &%s, %" PRId64 ");\n",
           bw_operand_name(step, operand).text, bw_dtype_size(bw_operand_type(step, operand)->dtype));
}

static void put_edit(bw_emitter *self, const bw_instruction *at) {
    const bw_step *step = at->step;
    if (at->opcode == BW_APPEND || at->opcode == BW_SET_ITEM) put_word(self, step, step->call.in_count - 1);
    if (at->opcode == BW_KEEP_LENGTH)
        bw_require(self, "list%d.length == (uint64_t)s%d", at->a, at->b);
    else if (at->opcode == BW_DELETE_END)
        bw_require(self, "bw_mirror_delete(&list%d, V[%d].list, s%d)", at->a, at->a, at->b);
    else if (at->opcode == BW_APPEND)
        bw_require(self, "bw_mirror_append(&list%d, V[%d].list, word, true)", at->a, at->a);
    else if (bw_step_is(step, &bw_op_list_put))
        bw_require(self, "bw_mirror_put(&list%d, V[%d].list, s%d, word)", at->a, at->a, at->b);
    else
        bw_require(self, "bw_mirror_set(&list%d, s%d, word)", at->a, at->b);
    if (at->d == at->a) return;
    bw_put(self, "bw_move_list(&V[%d], &V[%d]);\n", at->a, at->d);
    put_mirror(self, at->d);
}

void bw_put_append_if(bw_emitter *self, const bw_instruction *at, bw_phrase test) {
    bw_put(self, "{\n");
    put_word(self, at->step, 1);
    bw_require(self, "bw_mirror_append(&list%d, V[%d].list, word, %s)", at->a, at->a, test.text);
    bw_put(self, "}\n");
}

/* For a deque's `appendleft`. */
static bool fast_path_for_insert(bw_emitter *self, const bw_step *step) {
    const bw_operand *position = &step->operands[1], *item = &step->operands[2];
    if (!step->edits_in_place || !item->is_scalar || bw_dtype_words(item->dtype) > 1) return false;
    if (position->constant == NULL || position->constant->tensor.scalar.i64 != 0) return false;
    put_word(self, step, 2);
    bw_require(self, "bw_try_prepend(V[%d].list, word)", step->operands[0].index);
    return true;
}

bool bw_fast_path_for_containers(bw_emitter *self, const bw_step *step) {
    const bw_instruction *at = &self->program->code[self->position];
    if (at->opcode == BW_LENGTH) {
        bw_put(self, self->has_list_mirror[at->a] ? "s%d = list%d.length;\n" : "s%d = V[%d].list->length;\n",
               at->d, at->a);
    } else if (at->opcode == BW_GET_ITEM) {
        bw_put(self, "uint64_t index = s%d;\n", at->b);
        bw_require(self, "bw_mirror_has(&list%d, &index)", at->a);
        bw_put(self, "memcpy(&s%d, list%d.items + index, sizeof s%d);\n", at->d, at->a, at->d);
    } else if (uses_mirror(at->opcode)) {
        put_edit(self, at);
    } else {
        return bw_step_is(step, &bw_op_list_insert) && fast_path_for_insert(self, step);
    }
    return true;
}
