/* Fast paths for the ops of pools: rows, and hash tables with the code of their keys spelt out. */
#include "codegen/emitter.h"
#include "ir/structure.h"
#include "ops/containers/keys.h"

/* These bound the compiler's time. Other keys are read by their ops. */
enum { MOST_KEY_CODES = 24, MOST_KEYS = 32 };

typedef struct key_printer {
    bw_emitter *emitter;
    const bw_step *step;
    int code, input; /* the next attribute, and the next operand */
} key_printer;

/* Adds an item to `key`, and declares its hash as `hash_N`, where N is what it returns. */
static int put_item(key_printer *self) {
    bw_emitter *out = self->emitter;
    const int64_t *attrs = self->step->call.attrs;
    const int name = self->code;
    const int64_t code = attrs[self->code++];
    bw_put(out, "uint64_t hash_%d = ", name);
    if (code == BW_KEY_CONSTANT) {
        /* A string's hash differs from process to process, and would make the code miss the cache. */
        bw_put(out, "frame->program->code[%d].step->call.attrs[%d];\n", out->position, self->code++);
    } else if (code < 0) {
        const int input = self->input++;
        bw_put(out, "bw_key_put_%s(&key, %s);\n", bw_suffix(self->step->operands[input].dtype),
               bw_operand_name(self->step, input).text);
    } else {
        bw_put(out, "BW_TUPLE_SEED;\n");
        for (int64_t i = 0; i < code; i++) {
            const int item = put_item(self);
            bw_put(out, "hash_%d = bw_hash_item(hash_%d, hash_%d);\n", name, name, item);
        }
        bw_put(out, "hash_%d = bw_hash_length(hash_%d, %" PRId64 ");\n", name, name, code);
    }
    return name;
}

static bool may_repeat(const bw_node *node) {
    const bw_node *owner = node->region->owner;
    return owner != NULL && (owner->op != &bw_op_cond || may_repeat(owner));
}

/* Declares `key`, unless that would not pay, or it has a complex number, which takes two inputs. */
static bool put_key(bw_emitter *self, const bw_step *step) {
    const int64_t *attrs = step->call.attrs, numbers = attrs[BW_KEY_NUMBER_COUNT];
    if (step->call.attr_count > MOST_KEY_CODES || step->call.in_count != BW_KEY_FIRST_NUMBER + numbers)
        return false;
    if (!may_repeat(step->node) || self->key_count == MOST_KEYS) return false;
    self->key_count++;
    bw_put(self, "uint64_t words[%" PRId64 "];\n", bw_key_header_words(numbers) + numbers);
    bw_put(self, "bw_key key = bw_key_start(words, %" PRId64 ", %" PRId64 ");\n", attrs[BW_KEY_SIGNATURE],
           numbers);
    const int hash = put_item(&(key_printer){self, step, BW_KEY_FIRST_CODE, BW_KEY_FIRST_NUMBER});
    bw_put(self, "bw_key_finish(&key, hash_%d);\n", hash);
    bw_require(self, "!key.has_nan");
    return true;
}

static bw_phrase name_pool(const bw_emitter *self, const bw_step *step) {
    const int32_t index = step->operands[0].index;
    if (step->operands[0].is_scalar || step->operands[0].constant != NULL || self->mirror_ranks[index] == 0)
        return bw_say("bw_pool_of(%s)", bw_operand_name(step, 0).text);
    return bw_say("bw_pool_at(data%d, size%d_0, stride%d_0)", index, index, index);
}

static bool fast_path_for_query(bw_emitter *self, const bw_step *step) {
    const bw_phrase pool = name_pool(self, step), handle = bw_operand_name(step, 1);
    const bw_phrase result = bw_operand_name(step, step->call.in_count);
    if (bw_step_is(step, &bw_op_pool_field))
        bw_put(self, "%s = bw_pool_field(%s, %s, %" PRId64 ");\n", result.text, pool.text, handle.text,
               step->call.attrs[0]);
    else if (bw_step_is(step, &bw_op_row_slot))
        bw_put(self, "%s = bw_row_slot(%s, %s, %s);\n", result.text, pool.text, handle.text,
               bw_operand_name(step, 2).text);
    else if (bw_step_is(step, &bw_op_table_find) && put_key(self, step))
        bw_put(self, "%s = bw_table_slot_of(%s, %s, &key);\n", result.text, pool.text, handle.text);
    else
        return false;
    return true;
}

static bool fast_path_for_change(bw_emitter *self, const bw_step *step) {
    const bw_phrase pool = bw_operand_name(step, 0), handle = bw_operand_name(step, 1);
    const bw_phrase slot = bw_operand_name(step, step->call.in_count + 1);
    const bool is_keyed = bw_step_is(step, &bw_op_table_insert) || bw_step_is(step, &bw_op_table_remove);
    if (bw_step_is(step, &bw_op_row_insert))
        bw_require(self, "bw_try_row_append(%s, %s, %s, &%s)", pool.text, handle.text,
                   bw_operand_name(step, 2).text, slot.text);
    else if (is_keyed && put_key(self, step))
        bw_require(self, "bw_try_%s(%s, %s, &key, &%s)", step->call.op->name, pool.text, handle.text,
                   slot.text);
    else
        return false;
    if (!step->edits_in_place)
        bw_put(self, "bw_pass_tensor(%s, %s, 1, true);\n", pool.text,
               bw_operand_name(step, step->call.in_count).text);
    return true;
}

bool bw_fast_path_for_pools(bw_emitter *self, const bw_step *step) {
    if (step->call.in_count < 2) return false;
    if (step->call.out_count == 1) return fast_path_for_query(self, step);
    return step->call.out_count == 2 && bw_is_last_use(&step->call, 0) && fast_path_for_change(self, step);
}
