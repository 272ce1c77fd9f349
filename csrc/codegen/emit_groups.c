/* Fused groups, and lone ops that could be their members.
 *
 * A small one of constant shape gets a fast path, which needs no plan, and a kernel for that very shape. Any
 * other group gets a kernel for its slot, which its plan then calls in place of the interpreter. */
#include "codegen/emitter.h"
#include "codegen/kernel.h"
#include "core/alloc.h"
#include "fuse/group.h"
#include "fuse/roles.h"
#include "ops/indexing/index.h"
#include "ops/reductions/reductions.h"

enum {
    /* Below this a plan would use one thread, and takes a share of the time that can be noticed. */
    MAX_SMALL_COST = 1 << 15,
    MAX_SCRATCH_BYTES = 32 * 1024,
    /* Longer rows gain nothing if the compiler knows their length. */
    MAX_KNOWN_LENGTH = 256,
    MAX_LIKELY_LENGTH = 32,
};

/* ---- Kernels ---- */

static bool has_all_or_none(const bw_group *group, uint32_t axes) {
    for (int i = 0; i < group->operand_count; i++) {
        const uint32_t own = group->operands[i].axes & axes;
        if (own != 0 && own != axes) return false;
    }
    return true;
}

/* What the compiler is told about a kernel's tiles. Each is -1 if it is not known. */
typedef struct known_sizes {
    int64_t rows, length;
    int64_t likely_length; /* which gets a copy of the loops to itself */
} known_sizes;

/* Gives the kernel's number, or -1. */
static int make_kernel(bw_emitter *self, const bw_group *group, known_sizes known, int *scratch_rows) {
    bw_text text = {0};
    bw_text_add(&text, "(char *const data[], const int64_t row_steps[], int64_t rows, int64_t length, "
                       "char *scratch) {\n");
    if (known.rows >= 0) bw_text_add(&text, "rows = %" PRId64 ";\n", known.rows);
    if (known.length >= 0) bw_text_add(&text, "length = %" PRId64 ";\n", known.length);
    if (known.likely_length >= 0) {
        bw_text_add(&text, "if (length == %" PRId64 ") {\n", known.likely_length);
        if (bw_put_kernel_body(&text, group, known.likely_length) >= 0) bw_text_add(&text, "return;\n");
        bw_text_add(&text, "}\n");
    }
    *scratch_rows = bw_put_kernel_body(&text, group, known.length);
    const int number = *scratch_rows < 0 ? -1 : bw_define_kernel(self, &text);
    bw_text_free(&text);
    return number;
}

/* `member` counts within the step's node, and is -1 for the node itself. */
static void offer_kernel(bw_emitter *self, const bw_group *group, int member) {
    const int64_t size = group->domain.shape[group->inner_axis];
    known_sizes known = {-1, -1, -1};
    if (bw_size_is_constant(size) && size <= MAX_KNOWN_LENGTH && group->needs_whole_rows)
        known.length = size;
    else if (bw_size_is_constant(size) && size <= MAX_LIKELY_LENGTH &&
             !has_all_or_none(group, bw_long_axes(&group->domain)))
        known.likely_length = size;
    int scratch_rows;
    const int number = make_kernel(self, group, known, &scratch_rows);
    if (number >= 0)
        bw_text_add(&self->installation, "bw_install_kernel(program, %d, %d, kernel_%d, %d);\n",
                    self->position, member, number, scratch_rows);
}

void bw_offer_kernels(bw_emitter *self, const bw_step *step) {
    if (step->call.op == &bw_op_fused) {
        offer_kernel(self, step->call.detail, -1);
    } else if (step->node->members != NULL) {
        int member = 0;
        for (const bw_node *node = step->node->members->first; node != NULL; node = node->next, member++) {
            if (node->op == &bw_op_fused) offer_kernel(self, node->detail, member);
        }
    }
}

/* ---- Lone ops ---- */

/* Has room for one op with its loads and its store. */
typedef struct lone_group {
    bw_group group;
    bw_group_step steps[5];
} lone_group;

static void add_operand(bw_group *group, const bw_type *type, int position, uint32_t axes) {
    group->operands[group->operand_count++] = (bw_group_operand){
        .dtype = type->dtype,
        .position = position,
        .axes = axes,
        .first_axis = group->domain.rank - type->rank,
        .per_row = (axes >> group->inner_axis & 1) == 0,
    };
}

/* Describes an element-wise op, or a reduction of a vector or along the last axis, as a group. */
static bool describe_lone_op(const bw_step *step, lone_group *lone) {
    const bw_op *op = step->call.op;
    const int count = step->call.in_count;
    const bool reduces = bw_op_is_reduction(op);
    if (!reduces && ((op->traits & BW_TRAIT_ELEMENTWISE) == 0 || step->node->raises != 0)) return false;
    const bw_type *result = bw_operand_type(step, count),
                  *domain = reduces ? bw_operand_type(step, 0) : result;
    if (bw_long_axes(domain) == 0) return false;
    const int inner = bw_inner_axis(domain);
    if (reduces && (step->call.attr_count != 2 || step->call.attrs[1] != inner)) return false;

    bw_group *group = &lone->group;
    *group = (bw_group){.domain = *domain,
                        .inner_axis = inner,
                        .needs_whole_rows = reduces,
                        .input_count = count,
                        .steps = lone->steps,
                        .step_count = count + 2};
    group->cost = !reduces && op->variant != BW_SCALAR_OP_COUNT &&
                          bw_loop_kind_of(op->variant, result->dtype) != BW_LOOP_PLAIN
                      ? 16
                      : 4;
    for (int i = 0; i < count; i++) {
        const bw_type *type = bw_operand_type(step, i);
        add_operand(group, type, i, bw_long_axes_from(type, domain->rank - type->rank));
        lone->steps[i] = (bw_group_step){BW_GROUP_LOAD, type->dtype, .operand = i};
    }
    add_operand(group, result, 0, bw_long_axes(domain) & ~((uint32_t)reduces << inner));
    bw_group_action action = reduces ? BW_GROUP_REDUCE : BW_GROUP_MAP;
    if (bw_step_is(step, &bw_op_cast)) action = BW_GROUP_CAST;
    lone->steps[count] = (bw_group_step){action,      result->dtype,           reduces,
                                         op->variant, .argument_count = count, .arguments = {0, 1, 2}};
    lone->steps[count + 1] = (bw_group_step){BW_GROUP_STORE,   result->dtype,       reduces,
                                             .operand = count, .argument_count = 1, .arguments = {count}};
    return true;
}

/* ---- Fast paths ---- */

/* A small group as one tile. */
typedef struct tile {
    const bw_step *step;
    const bw_group *group;
    int64_t rows, length;
    uint32_t outer_axes;           /* those that the rows go along */
    int reused[BW_GROUP_OPERANDS]; /* by output: the input that it may overwrite, or -1 */
} tile;

/* The number of a group's operand among the step's. */
static int place_of(const tile *shape, int operand) {
    const bw_group *group = shape->group;
    return group->operands[operand].position +
           (operand < group->input_count ? 0 : shape->step->call.in_count);
}

/* A slice of a matrix has gaps between its rows as a rule. */
static bool reads_views_of_matrices(const bw_step *step) {
    for (int i = 0; i < step->call.in_count; i++) {
        const bw_ssa *input = step->node->inputs[i];
        if (input->type->rank > 1 && bw_is_made_by(input, &bw_op_index)) return true;
    }
    return false;
}

/* Partial results must be those that the plan would have made, so there may be only one. */
static bool find_tile(tile *shape) {
    const bw_group *group = shape->group;
    const int64_t count = bw_type_count(&group->domain);
    if (count <= 0 || count > MAX_SMALL_COST / group->cost || bw_group_sink(group) != NULL) return false;
    for (int i = 0; i < shape->step->call.in_count + shape->step->call.out_count; i++) {
        if (bw_type_count(bw_operand_type(shape->step, i)) < 0) return false;
    }
    const uint32_t axes = bw_long_axes(&group->domain);
    const bool is_one_row =
        !group->needs_whole_rows && has_all_or_none(group, axes) && !reads_views_of_matrices(shape->step);
    shape->length = is_one_row ? count : group->domain.shape[group->inner_axis];
    shape->rows = count / shape->length;
    shape->outer_axes = is_one_row ? 0 : axes & ~(1U << group->inner_axis);
    if (group->has_partials && (shape->rows > 1 || shape->length > BW_GROUP_PIECE)) return false;
    return has_all_or_none(group, shape->outer_axes);
}

static bool may_overwrite(const tile *shape, int output, int input) {
    const bw_group *group = shape->group;
    const bw_group_operand *from = &group->operands[input], *to = &group->operands[output];
    if (from->per_row || from->dtype != to->dtype || from->axes != to->axes || from->step > to->step)
        return false;
    for (int i = 0; i < output; i++) {
        const bool is_input = i < group->input_count;
        if (is_input ? i != input && group->operands[i].position == from->position
                     : shape->reused[i] == input)
            return false;
    }
    return bw_is_last_use(&shape->step->call, from->position);
}

/* An input that the output may overwrite, or -1. A view is the last resort: it seldom has its memory to
 * itself. */
static int choose_donor(const tile *shape, int output) {
    int view = -1;
    for (int input = 0; input < shape->group->input_count; input++) {
        if (!may_overwrite(shape, output, input)) continue;
        const bw_node *source = shape->step->node->inputs[place_of(shape, input)]->node;
        if (source == NULL || (source->op->traits & BW_TRAIT_VIEW) == 0) return input;
        view = input;
    }
    return view;
}

/* Whether an input's rows may lie any distance apart. */
static bool has_free_rows(const tile *shape, int operand) {
    const bool is_matrix = __builtin_popcount(shape->outer_axes) == 1;
    return is_matrix && operand < shape->group->input_count &&
           (shape->group->operands[operand].axes & shape->outer_axes) != 0;
}

static bw_phrase stride_along(const tile *shape, int input, int axis) {
    return bw_say("%s->strides[%d]", bw_operand_name(shape->step, place_of(shape, input)).text,
                  axis - shape->group->operands[input].first_axis);
}

static bw_phrase dense_row_step(const tile *shape, int operand) {
    const bw_group_operand *facts = &shape->group->operands[operand];
    const int64_t elements = (facts->axes & shape->outer_axes) == 0 ? 0 : facts->per_row ? 1 : shape->length;
    return bw_say("%" PRId64, elements * bw_dtype_size(facts->dtype));
}

static bw_phrase row_step_of(const tile *shape, int operand) {
    if (!has_free_rows(shape, operand)) return dense_row_step(shape, operand);
    return stride_along(shape, operand, __builtin_ctz(shape->outer_axes));
}

static void put_input(bw_emitter *self, const tile *shape, int input) {
    const bw_group_operand *facts = &shape->group->operands[input];
    const bw_phrase name = bw_operand_name(shape->step, facts->position);
    if (shape->step->operands[facts->position].is_scalar) {
        bw_put(self, "data[%d] = (char *)&(bw_element_%s){%s};\n", input, bw_suffix(facts->dtype), name.text);
        return;
    }
    if (!has_free_rows(shape, input))
        bw_require_dense(self, shape->step, facts->position);
    else if (!facts->per_row)
        bw_require(self, "%s == %" PRId64, stride_along(shape, input, shape->group->inner_axis).text,
                   bw_dtype_size(facts->dtype));
    bw_put(self, "data[%d] = %s->data;\n", input, name.text);
}

static void put_output(bw_emitter *self, tile *shape, int output) {
    const bw_step *step = shape->step;
    const int place = place_of(shape, output);
    shape->reused[output] = -1;
    if (step->operands[place].is_scalar) {
        bw_put(self, "data[%d] = (char *)&(bw_element_%s){0};\n", output,
               bw_suffix(step->operands[place].dtype));
        return;
    }
    const bw_phrase out = bw_operand_name(step, place);
    const int input = shape->reused[output] = choose_donor(shape, output);
    if (input >= 0) {
        const bw_phrase in = bw_operand_name(step, place_of(shape, input));
        bw_put(self, "if (bw_buffer_is_unique(%s->buffer) && %s == %s) bw_take_memory(%s, %s);\nelse ",
               in.text, row_step_of(shape, input).text, dense_row_step(shape, input).text, in.text, out.text);
    }
    bw_put_allocation(self, step, place);
    bw_put(self, "data[%d] = %s->data;\n", output, out.text);
}

static bool fast_path_for_tile(bw_emitter *self, const bw_step *step, const bw_group *group) {
    tile shape = {.step = step, .group = group};
    if (!find_tile(&shape)) return false;
    int scratch_rows;
    const int kernel = make_kernel(self, group, (known_sizes){shape.rows, shape.length, -1}, &scratch_rows);
    const int64_t scratch_bytes = scratch_rows * (8 * shape.length + BW_ALIGNMENT);
    if (kernel < 0 || scratch_bytes > MAX_SCRATCH_BYTES) return false;

    bw_put(self, "char *data[%d];\n", group->operand_count);
    for (int i = 0; i < group->input_count; i++)
        put_input(self, &shape, i);
    for (int i = group->input_count; i < group->operand_count; i++)
        put_output(self, &shape, i);
    bw_put(self, "const int64_t row_steps[] = {");
    for (int i = 0; i < group->operand_count; i++)
        bw_put(self, "%s, ", row_step_of(&shape, i).text);
    bw_put(self, "};\n_Alignas(%d) char scratch[%" PRId64 "];\n", BW_ALIGNMENT, scratch_bytes + 1);
    bw_put(self, "kernel_%d(data, row_steps, 0, 0, scratch);\n", kernel);
    for (int i = group->input_count; i < group->operand_count; i++) {
        const bw_operand *result = &step->operands[place_of(&shape, i)];
        if (result->is_scalar)
            bw_put(self, "s%d = *(bw_element_%s *)data[%d];\n", result->index, bw_suffix(result->dtype), i);
    }
    return true;
}

bool bw_fast_path_for_group(bw_emitter *self, const bw_step *step) {
    if (step->call.op == &bw_op_fused) return fast_path_for_tile(self, step, step->call.detail);
    lone_group lone;
    return describe_lone_op(step, &lone) && fast_path_for_tile(self, step, &lone.group);
}
