/* Fast paths for what a gradient's loops do on every trip: append to a list, read an item, and `mute`. */
#include "codegen/emitter.h"

/* The most elements that a fast path tests. */
#define SHORT_TEST 1024

static bool fast_path_for_append(bw_emitter *self, const bw_step *step) {
    if (!bw_is_last_use(&step->call, 0)) return false;
    const bw_type *type = bw_operand_type(step, 1);
    const bw_phrase item = bw_operand_name(step, 1);
    bw_put(self, "bw_list *list = V[%d].list;\n", step->operands[0].index);
    bw_require(self, "bw_can_append(list)");
    if (type->rank == 0) {
        bw_put(self, "*(bw_element_%s *)bw_append_scalar(list, %d) = %s;\n", bw_suffix(type->dtype),
               type->dtype, item.text);
    } else {
        if (bw_step_is(step, &bw_op_list_record))
            bw_require(self, "!bw_is_small_view(%s, %d)", item.text, type->rank);
        bw_put(self, "bw_list_pack(list, list->length++, %s, %d);\n", item.text, type->rank);
    }
    bw_put(self, "V[%d].list = NULL;\nV[%d].list = list;\n", step->operands[0].index,
           step->operands[2].index);
    return true;
}

static bool fast_path_for_get(bw_emitter *self, const bw_step *step) {
    const bw_type *type = bw_operand_type(step, 2);
    const bw_phrase position = bw_operand_name(step, 1), out = bw_operand_name(step, 2);
    bw_put(self, "const bw_list *list = V[%d].list;\n", step->operands[0].index);
    bw_require(self, "(uint64_t)%s < (uint64_t)list->length", position.text);
    if (type->rank == 0) {
        bw_put(self, "%s = *(bw_element_%s *)bw_list_scalar_slot(list, %s, %d);\n", out.text,
               bw_suffix(type->dtype), position.text, type->dtype);
    } else {
        bw_put(self, "bw_list_unpack(list, %s, %s, %d);\n", position.text, out.text, type->rank);
        bw_put(self, "bw_buffer_retain(%s->buffer);\n", out.text);
    }
    return true;
}

/* What is finite passes, whatever the adjoint is. */
static bool fast_path_for_mute(bw_emitter *self, const bw_step *step) {
    const bw_type *type = bw_operand_type(step, 0);
    const int64_t count = bw_type_count(type);
    if (type->rank == 0 || count <= 0 || count > SHORT_TEST) return false;
    const bw_phrase x = bw_operand_name(step, 0);
    const char *suffix = bw_suffix(type->dtype);
    bw_require_dense(self, step, 0);
    bw_put(self, "int failures = 0;\nfor (int i = 0; i < %" PRId64 "; i++)\n", count);
    bw_put(self, "failures |= !bw_isfinite_%s(((bw_element_%s *)%s->data)[i]);\n", suffix, suffix, x.text);
    bw_require(self, "failures == 0");
    bw_put(self, "bw_pass_tensor(%s, %s, %d, %d);\n", x.text, bw_operand_name(step, 2).text, type->rank,
           bw_is_last_use(&step->call, 0));
    return true;
}

bool bw_fast_path_for_lists(bw_emitter *self, const bw_step *step) {
    if (step->call.in_count != 2 || step->operands[0].constant != NULL) return false;
    if (bw_step_is(step, &bw_op_list_append) || bw_step_is(step, &bw_op_list_record))
        return fast_path_for_append(self, step);
    if (bw_step_is(step, &bw_op_list_get)) return fast_path_for_get(self, step);
    return bw_step_is(step, &bw_op_mute) && fast_path_for_mute(self, step);
}
