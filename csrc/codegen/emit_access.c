/* Fast paths that read sizes, make views, and read or write elements and short rows. */
#include "codegen/emitter.h"
#include "ir/structure.h"
#include "ops/indexing/index.h"

/* The most bytes that a fast path copies. */
#define SHORT_COPY 4096

/* `x[items]`, for an op whose attributes are the items. */
typedef struct selection {
    int rank;
    bw_phrase sizes[BW_MAX_RANK], strides[BW_MAX_RANK];
} selection;

/* The tensor that a step indexes. */
typedef struct indexed {
    const bw_type *type;
    bw_phrase name;
    int32_t mirror; /* the register, if its mirror has all of these axes */
} indexed;

static indexed indexed_operand(const bw_emitter *self, const bw_step *step, int operand) {
    const bw_operand *place = &step->operands[operand];
    const bw_type *type = bw_operand_type(step, operand);
    const bool is_mirrored = place->constant == NULL && self->mirror_ranks[place->index] >= type->rank;
    return (indexed){type, bw_operand_name(step, operand), is_mirrored ? place->index : BW_NO_REGISTER};
}

static bw_phrase size_of(const indexed *x, int axis) {
    if (bw_size_is_constant(x->type->shape[axis])) return bw_say("%" PRId64, x->type->shape[axis]);
    if (x->mirror != BW_NO_REGISTER) return bw_say("size%d_%d", x->mirror, axis);
    return bw_say("%s->shape[%d]", x->name.text, axis);
}

static bw_phrase stride_of(const indexed *x, int axis) {
    if (x->mirror != BW_NO_REGISTER) return bw_say("stride%d_%d", x->mirror, axis);
    return bw_say("%s->strides[%d]", x->name.text, axis);
}

static void put_first_address(bw_emitter *self, const indexed *x) {
    if (x->mirror != BW_NO_REGISTER)
        bw_put(self, "char *first = data%d;\n", x->mirror);
    else
        bw_put(self, "char *first = %s->data;\n", x->name.text);
}

/* Forgets that updates may write. A buffer with one reference gains another only through the register that
 * holds it. Shared memory stays so. */
static void put_may_be_shared(bw_emitter *self, int32_t index) {
    if (self->mirror_ranks[index] > 0) bw_put(self, "may_update%d = false;\n", index);
}

void bw_put_mirror(bw_emitter *self, int32_t index) {
    if (self->mirror_ranks[index] == 0) return;
    bw_put(self, "data%d = V[%d].tensor.data;\n", index, index);
    bw_put(self, "may_update%d = may_store%d = false;\n", index, index);
    for (int axis = 0; axis < self->mirror_ranks[index]; axis++)
        bw_put(self, "size%d_%d = V[%d].tensor.shape[%d], stride%d_%d = V[%d].tensor.strides[%d];\n", index,
               axis, index, axis, index, axis, index, axis);
}

static bool is_element_access(const bw_instruction *at) {
    return at->opcode == BW_GET_ELEMENT || at->opcode == BW_SET_ELEMENT;
}

void bw_declare_mirrors(bw_emitter *self) {
    const bw_program *program = self->program;
    for (const bw_instruction *at = program->code; at < program->code + program->length; at++) {
        if (is_element_access(at) && self->mirror_ranks[at->a] < at->step->call.attr_count)
            self->mirror_ranks[at->a] = (uint8_t)at->step->call.attr_count;
        if (at->opcode == BW_ROW_SLOT && self->mirror_ranks[at->a] == 0) self->mirror_ranks[at->a] = 1;
    }
    for (int32_t index = 0; index < program->value_count; index++) {
        if (self->mirror_ranks[index] == 0) continue;
        bw_put(self, "char *data%d;\nbool may_update%d, may_store%d;\n", index, index, index);
        for (int axis = 0; axis < self->mirror_ranks[index]; axis++)
            bw_put(self, "int64_t size%d_%d, stride%d_%d;\n", index, axis, index, axis);
        bw_put_mirror(self, index);
    }
}

void bw_refresh_mirrors(bw_emitter *self, const bw_instruction *at) {
    if (at->step == NULL || at->opcode == BW_CALL) bw_refresh_list_mirrors(self, at);
    if (at->rank == BW_LIST_RANK) return;
    if (at->opcode == BW_SHARE) put_may_be_shared(self, at->a);
    if (at->opcode == BW_MOVE || at->opcode == BW_SHARE || at->opcode == BW_SHARE_CONSTANT ||
        at->opcode == BW_POP_VALUE)
        bw_put_mirror(self, at->d);
    if (at->opcode != BW_CALL) return;
    for (int i = 0; i < at->step->call.in_count + at->step->call.out_count; i++) {
        const bw_operand *operand = &at->step->operands[i];
        if (operand->is_scalar || operand->constant != NULL || bw_operand_type(at->step, i)->is_list)
            continue;
        if (i < at->step->call.in_count)
            put_may_be_shared(self, operand->index);
        else
            bw_put_mirror(self, operand->index);
    }
}

static int operands_in(int64_t item) {
    if (item == BW_ITEM_INTEGER) return 1;
    return item >= BW_ITEM_SLICE ? __builtin_popcountll((uint64_t)(item - BW_ITEM_SLICE)) : 0;
}

/* Resolves a slice whose operands, from `input` on, and whose axis are constants. */
static bool resolve_slice(const bw_step *step, int64_t item, int input, int64_t size, bw_slice *slice) {
    bw_value *parts[3];
    for (int i = 0; i < operands_in(item); i++) {
        parts[i] = step->operands[input + i].constant;
        if (parts[i] == NULL) return false;
    }
    bw_error unused;
    const bw_call call = {.in = parts, .err = &unused};
    return bw_size_is_constant(size) && bw_read_slice(&call, item, &(int){0}, size, slice) == BW_OK;
}

/* The step of a slice if that is a positive constant, else zero. */
static int64_t forward_step(const bw_step *step, int64_t item, int input) {
    if ((item & BW_SLICE_STEP) == 0) return 1;
    const bw_value *given = step->operands[input + operands_in(item) - 1].constant;
    const bool is_modest =
        given != NULL && given->tensor.scalar.i64 > 0 && given->tensor.scalar.i64 <= INT32_MAX;
    return is_modest ? given->tensor.scalar.i64 : 0;
}

static bool has_simple_slices(const bw_step *step, int input) {
    const bw_type *type = bw_operand_type(step, 0);
    for (int i = 0, axis = 0; i < step->call.attr_count; i++) {
        const int64_t item = step->call.attrs[i];
        if (item >= BW_ITEM_SLICE && !resolve_slice(step, item, input, type->shape[axis], &(bw_slice){0}) &&
            forward_step(step, item, input) == 0)
            return false;
        input += operands_in(item);
        axis += item != BW_ITEM_NEW_AXIS;
    }
    return true;
}

static void add_axis(selection *part, bw_phrase size, bw_phrase stride) {
    part->sizes[part->rank] = size;
    part->strides[part->rank++] = stride;
}

/* For a slice that goes forwards, between bounds that only a run knows. */
static void put_slice(bw_emitter *self, const bw_step *step, int64_t item, int input, const indexed *x,
                      int axis, selection *part) {
    const bw_phrase size = size_of(x, axis), stride = stride_of(x, axis);
    const int64_t by = forward_step(step, item, input);
    const bw_phrase start = (item & BW_SLICE_START) != 0 ? bw_operand_name(step, input++) : bw_say("0");
    const bw_phrase stop = (item & BW_SLICE_STOP) != 0 ? bw_operand_name(step, input) : size;
    bw_put(self, "const int64_t length_%d = bw_advance_to_slice(&first, %s, %s, %" PRId64 ", %s, %s);\n",
           axis, start.text, stop.text, by, size.text, stride.text);
    add_axis(part, bw_say("length_%d", axis),
             bw_say("(length_%d > 1 ? %" PRId64 " : 1) * %s", axis, by, stride.text));
}

/* Declares `first`, the address of the selection's first element. The items' operands start at `input`. */
static void put_selection(bw_emitter *self, const bw_step *step, int operand, int input, selection *part) {
    const indexed x = indexed_operand(self, step, operand);
    const bw_type *type = x.type;
    part->rank = 0;
    put_first_address(self, &x);
    for (int i = 0, axis = 0; i < step->call.attr_count || axis < type->rank; i++) {
        const int64_t item = i < step->call.attr_count ? step->call.attrs[i] : BW_ITEM_WHOLE_AXIS;
        if (item == BW_ITEM_NEW_AXIS) {
            add_axis(part, bw_say("1"), bw_say("0"));
            continue;
        }
        const bw_phrase size = size_of(&x, axis), stride = stride_of(&x, axis);
        bw_slice slice;
        if (item == BW_ITEM_INTEGER) {
            bw_require(self, "bw_try_advance(&first, %s, %s, %s)", bw_operand_name(step, input).text,
                       size.text, stride.text);
        } else if (item != BW_ITEM_WHOLE_AXIS &&
                   resolve_slice(step, item, input, type->shape[axis], &slice)) {
            bw_put(self, "first += %" PRId64 " * %s;\n", slice.start, stride.text);
            add_axis(part, bw_say("%" PRId64, slice.length),
                     bw_say("%" PRId64 " * %s", slice.step, stride.text));
        } else if (item != BW_ITEM_WHOLE_AXIS) {
            put_slice(self, step, item, input, &x, axis, part);
        } else {
            add_axis(part, size, stride);
        }
        input += operands_in(item);
        axis++;
    }
}

static void put_view(bw_emitter *self, const bw_step *step, const selection *part) {
    const bw_phrase out = bw_operand_name(step, step->call.in_count);
    /* The op gives an empty view an address of its own. */
    for (int axis = 0; axis < part->rank; axis++)
        bw_require(self, "%s > 0", part->sizes[axis].text);
    bw_put(self, "bw_set_header(%s, first, %d, %d);\n", out.text, step->operands[0].dtype, part->rank);
    for (int axis = 0; axis < part->rank; axis++)
        bw_put(self, "bw_set_axis(%s, %d, %s, %s);\n", out.text, axis, part->sizes[axis].text,
               part->strides[axis].text);
    bw_put(self, "bw_pass_buffer(%s, %s, %d);\n", bw_operand_name(step, 0).text, out.text,
           bw_is_last_use(&step->call, 0));
}

static bool fast_path_for_index(bw_emitter *self, const bw_step *step) {
    if (!has_simple_slices(step, 1)) return false;
    const bw_dtype dtype = step->operands[0].dtype;
    selection part;
    put_selection(self, step, 0, 1, &part);
    if (part.rank > 0)
        put_view(self, step, &part);
    else
        bw_put(self, "%s = *(bw_element_%s *)first%s;\n", bw_operand_name(step, step->call.in_count).text,
               bw_suffix(dtype), dtype == BW_BOOL ? " != 0" : "");
    return true;
}

static bool fast_path_for_transpose(bw_emitter *self, const bw_step *step) {
    const indexed x = indexed_operand(self, step, 0);
    selection part = {0};
    for (int i = 0; i < step->call.attr_count; i++) {
        const int axis = (int)step->call.attrs[i];
        add_axis(&part, size_of(&x, axis), stride_of(&x, axis));
    }
    put_first_address(self, &x);
    put_view(self, step, &part);
    return true;
}

static int selected_rank(const bw_step *step) {
    int rank = bw_operand_type(step, 0)->rank;
    for (int i = 0; i < step->call.attr_count; i++)
        rank += (step->call.attrs[i] == BW_ITEM_NEW_AXIS) - (step->call.attrs[i] == BW_ITEM_INTEGER);
    return rank;
}

/* The result of an `update` or a `store` that has written to its first input. */
static void put_written_target(bw_emitter *self, const bw_step *step) {
    bw_put(self, "bw_pass_tensor(%s, %s, %d, %d);\n", bw_operand_name(step, 0).text,
           bw_operand_name(step, step->call.in_count).text, bw_operand_type(step, 0)->rank,
           bw_is_last_use(&step->call, 0));
}

static bool fast_path_for_update(bw_emitter *self, const bw_step *step) {
    const bw_type *value = bw_operand_type(step, 1);
    const int64_t item_size = bw_dtype_size(value->dtype), count = bw_type_count(value);
    const bool is_short_row = value->rank == 1 && count > 0 && count <= SHORT_COPY / item_size;
    if (!is_short_row || selected_rank(step) != 1 || !has_simple_slices(step, 2)) return false;

    const bw_phrase source = bw_operand_name(step, 1);
    bw_require(self, "bw_writes_in_place(%s, %d, %d, %d)", bw_operand_name(step, 0).text,
               bw_operand_type(step, 0)->rank, bw_step_is(step, &bw_op_store),
               bw_is_last_use(&step->call, 0));
    selection part;
    put_selection(self, step, 0, 2, &part);
    bw_require(self, "%s == %" PRId64 " && %s == %" PRId64 " && %s->strides[0] == %" PRId64,
               part.sizes[0].text, count, part.strides[0].text, item_size, source.text, item_size);
    bw_put(self, "memmove(first, %s->data, %" PRId64 ");\n", source.text, count * item_size);
    put_written_target(self, step);
    return true;
}

void bw_put_element_write(bw_emitter *self, const bw_instruction *at) {
    const bw_step *step = at->step;
    const int target = step->operands[0].index == at->a ? 0 : step->call.in_count;
    const bw_phrase if_unique = bw_say("may_update%d", at->a), if_shared = bw_say("may_store%d", at->a);
    const bw_phrase may_write = bw_say("%s | %s", at->c & BW_IF_UNIQUE ? if_unique.text : "0",
                                       at->c & BW_IF_SHARED ? if_shared.text : "0");
    bw_put(self, "if (BW_RARELY(!(%s))) {\n", may_write.text);
    if (at->c & BW_IF_UNIQUE)
        bw_put(self, "%s = bw_writes_in_place(&V[%d].tensor, %d, false, true);\n", if_unique.text, at->a,
               step->call.attr_count);
    if (at->c & BW_IF_SHARED)
        bw_put(self, "%s = bw_writes_in_place(&V[%d].tensor, %d, true, false);\n", if_shared.text, at->a,
               step->call.attr_count);
    bw_require(self, "%s", may_write.text);
    bw_put(self, "}\n");
    selection part;
    put_selection(self, step, target, 2, &part);
    bw_put(self, "*(bw_element_%s *)first = s%d;\n", bw_suffix(step->operands[1].dtype), at->b);
}

/* Of a tensor that nothing else holds, a copy is the tensor itself, unless it is a small part of its buffer.
 */
static bool fast_path_for_copy(bw_emitter *self, const bw_step *step) {
    const bw_type *type = bw_operand_type(step, 0);
    if (!bw_is_last_use(&step->call, 0) || bw_type_count(type) <= 0) return false;
    const bw_phrase x = bw_operand_name(step, 0);
    bw_require(self, "bw_buffer_is_unique(%s->buffer)", x.text);
    bw_require(self, "!bw_buffer_dwarfs(%s->buffer, (size_t)%" PRId64 " * %d)", x.text, bw_type_count(type),
               (int)bw_dtype_size(type->dtype));
    bw_require_dense(self, step, 0);
    put_written_target(self, step);
    return true;
}

bool bw_fast_path_for_access(bw_emitter *self, const bw_step *step) {
    if (step->call.in_count == 0 || step->call.out_count != 1 || step->operands[0].is_scalar) return false;
    if (bw_step_is(step, &bw_op_index)) return fast_path_for_index(self, step);
    if (bw_op_is_slice_update(step->call.op)) return fast_path_for_update(self, step);
    if (bw_step_is(step, &bw_op_transpose)) return fast_path_for_transpose(self, step);
    if (bw_step_is(step, &bw_op_copy) || bw_step_is(step, &bw_op_detach))
        return fast_path_for_copy(self, step);
    if (!bw_step_is(step, &bw_op_dim)) return false;
    const indexed x = indexed_operand(self, step, 0);
    bw_put(self, "%s = %s;\n", bw_operand_name(step, 1).text, size_of(&x, (int)step->call.attrs[0]).text);
    return true;
}
