/* Fast paths for the direct opcodes on lists of scalars, and for reading a pool. */
#include "codegen/emitter.h"

/* Declares `word`, which holds a scalar operand as a list does. */
static void put_word(bw_emitter *self, const bw_step *step, int operand) {
    bw_put(self, "uint64_t word = 0;\nmemcpy(&word, &%s, %" PRId64 ");\n",
           bw_operand_name(step, operand).text, bw_dtype_size(bw_operand_type(step, operand)->dtype));
}

static bool fast_path_for_pool(bw_emitter *self, const bw_step *step) {
    if (bw_step_is(step, &bw_op_pool_field)) {
        bw_put(self, "%s = bw_pool_field(%s, %s, %" PRId64 ");\n", bw_operand_name(step, 2).text,
               bw_operand_name(step, 0).text, bw_operand_name(step, 1).text, step->call.attrs[0]);
        return true;
    }
    if (!bw_step_is(step, &bw_op_row_slot)) return false;
    bw_put(self, "%s = bw_row_slot(%s, %s, %s);\n", bw_operand_name(step, 3).text,
           bw_operand_name(step, 0).text, bw_operand_name(step, 1).text, bw_operand_name(step, 2).text);
    return true;
}

bool bw_fast_path_for_containers(bw_emitter *self, const bw_step *step) {
    const bw_instruction *at = &self->program->code[self->position];
    switch (at->opcode) {
    case BW_LENGTH:
        bw_put(self, "s%d = V[%d].list->length;\n", at->d, at->a);
        return true;
    case BW_GET_ITEM:
        bw_put(self, "const uint64_t *word = bw_word_at(V[%d].list, s%d);\n", at->a, at->b);
        bw_require(self, "word != NULL");
        bw_put(self, "memcpy(&s%d, word, sizeof s%d);\n", at->d, at->d);
        return true;
    case BW_SET_ITEM:
        put_word(self, step, 2);
        bw_require(self, "bw_try_set(&V[%d], s%d, word, %d, &V[%d])", at->a, at->b,
                   bw_step_is(step, &bw_op_list_put), at->d);
        return true;
    case BW_APPEND:
        put_word(self, step, 1);
        bw_require(self, "bw_try_append(&V[%d], word, &V[%d])", at->a, at->d);
        return true;
    case BW_DELETE_END:
        bw_require(self, "bw_try_delete(&V[%d], s%d, &V[%d])", at->a, at->b, at->d);
        return true;
    default:
        return fast_path_for_pool(self, step);
    }
}
