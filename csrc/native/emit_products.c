/* The shortcut for a small `matmul` of constant shape. It chooses the method now, for the likely strides. */
#include "ir/structure.h"
#include "kernels/gemm_kernels.h"
#include "native/emitter.h"

/* Choosing a method is no part of the time of a larger product. */
#define MAX_COST (64 * BW_GEMM_TASK_COST)
#define SHORTEST_ALIGNED_LINE 128

/* An operand as a matrix, as ops/matmul.c sees it. A vector is a row on the left and a column on the right.
 */
static bw_matrix likely_layout(const bw_step *step, int input) {
    const bw_ssa *value = step->node->inputs[input];
    const bw_type *type = value->type;
    const int64_t size = bw_dtype_size(type->dtype);
    if (type->rank == 1) return input == 0 ? (bw_matrix){NULL, 0, size} : (bw_matrix){NULL, size, 0};
    const bool is_transposed = value->node != NULL && strcmp(value->node->op->name, "transpose") == 0;
    return is_transposed ? (bw_matrix){NULL, size, type->shape[0] * size}
                         : (bw_matrix){NULL, type->shape[1] * size, size};
}

static void require_layout(bw_emitter *self, const bw_step *step, int input, bw_matrix layout) {
    const bw_phrase name = bw_operand_name(step, input);
    if (bw_operand_type(step, input)->rank == 1)
        bw_require(self, "%s->strides[0] == %" PRId64, name.text, layout.row_step + layout.column_step);
    else
        bw_require(self, "%s->strides[0] == %" PRId64 " && %s->strides[1] == %" PRId64, name.text,
                   layout.row_step, name.text, layout.column_step);
}

static bool prepare(const bw_step *step, bw_gemm *gemm) {
    const bw_type *left = bw_operand_type(step, 0), *right = bw_operand_type(step, 1);
    if (left->rank > 2 || right->rank > 2 || bw_type_count(left) <= 0 || bw_type_count(right) <= 0)
        return false;
    *gemm = (bw_gemm){
        .dtype = left->dtype,
        .rows = left->rank == 1 ? 1 : left->shape[0],
        .depth = right->shape[0],
        .columns = right->rank == 1 ? 1 : right->shape[1],
    };
    /* A right operand that could be packed takes another road if it is a Variable. */
    if (bw_gemm_cost(gemm) > MAX_COST || (right->rank == 2 && bw_gemm_packed_bytes(gemm) > 0)) return false;
    gemm->left = likely_layout(step, 0);
    gemm->right = likely_layout(step, 1);
    bw_error unused;
    return bw_gemm_prepare(gemm, &unused) == BW_OK && gemm->method != BW_BY_BLAS;
}

/* A column of results has the same memory as the row that the transposed product gives. */
static void transpose(bw_gemm *gemm) {
    const bw_matrix left = gemm->left;
    gemm->left = bw_matrix_transposed(gemm->right);
    gemm->right = bw_matrix_transposed(left);
    gemm->columns = gemm->rows;
    gemm->rows = 1;
    gemm->method = BW_BY_ROW;
}

static bool is_cached(const bw_gemm *gemm) {
    return gemm->depth * gemm->columns * bw_dtype_size(gemm->dtype) <= BW_CACHED_BYTES;
}

/* What is in one core's cache and needs no slices is done on the spot. */
static bw_phrase statement_for(const bw_gemm *gemm) {
    const char *suffix = bw_suffix(gemm->dtype);
    const int64_t size = bw_dtype_size(gemm->dtype);
    const bool is_one_dot =
        gemm->depth <= BW_DOT_SLICE && gemm->left.column_step == size && gemm->right.row_step == size;
    if (gemm->method == BW_BY_SCALARS)
        return bw_say("scalars_%s(&gemm, (bw_gemm_block){0, gemm.rows, 0, gemm.columns})", suffix);
    if (gemm->method == BW_BY_DOT && is_one_dot) return bw_say("bw_dot_%s(&gemm)", suffix);
    if (gemm->method == BW_BY_ROW && is_cached(gemm)) {
        const bool has_contiguous_rows = gemm->right.column_step == size;
        if (has_contiguous_rows && gemm->depth <= BW_PANEL_DEPTH)
            return bw_say("bw_combine_rows_%s(&gemm)", suffix);
        if (!has_contiguous_rows && is_one_dot) return bw_say("bw_dot_columns_%s(&gemm, turns)", suffix);
    }
    return bw_say("engine.gemm_run(&gemm)");
}

static bool cannot_write(void *unused, const bw_node *node) {
    (void)unused;
    return (node->op->traits & BW_TRAIT_EFFECT) == 0 || node->op == &bw_op_check || node->op == &bw_op_raise;
}

/* Whether an input has the same elements in every turn of the innermost loop around the step. */
static bool is_steady(const bw_step *step, int input) {
    const bw_region *origin = step->node->inputs[input]->region;
    for (const bw_region *region = step->node->region; region != origin && region->owner != NULL;
         region = region->parent) {
        if (region->owner->op == &bw_op_while) return bw_region_visit(region, cannot_write, NULL);
    }
    return false;
}

/* Of a product with a row: the bytes from one contiguous line of the matrix to the next. */
static int64_t line_step(const bw_gemm *gemm) {
    return gemm->right.row_step > gemm->right.column_step ? gemm->right.row_step : gemm->right.column_step;
}

/* Gives the matrix's two arguments for the kernel. */
static bw_phrase put_steady_matrix(bw_emitter *self, const bw_gemm *gemm, bw_phrase matrix) {
    const int32_t position = self->position;
    const int64_t step = line_step(gemm), bytes = gemm->depth * gemm->columns * bw_dtype_size(gemm->dtype);
    self->steady_positions[self->steady_count++] = position;
    bw_text_add(&self->locals,
                "__attribute__((cleanup(bw_forget_matrix))) bw_steady_matrix steady%d;\n"
                "steady%d.uses = 0, steady%d.copy.buffer = NULL;\n",
                position, position, position);
    bw_put(self,
           "if (BW_RARELY(steady%d.uses < BW_USES_BEFORE_COPY) &&\n"
           "!bw_use_matrix(frame, %d, &steady%d, %s->data, %" PRId64 ", %" PRId64
           ")) return BW_MEMORY_ERROR;\n",
           position, position, position, matrix.text, bytes / step, step);
    return bw_say("steady%d.data, steady%d.step", position, position);
}

void bw_put_loop_exit(bw_emitter *self, const bw_instruction *repeat) {
    while (self->steady_count > 0 && self->steady_positions[self->steady_count - 1] >= repeat->d)
        bw_put(self, "bw_forget_matrix(&steady%d);\n", self->steady_positions[--self->steady_count]);
}

/* If `takes_step`, the kernel is told how far apart the matrix's lines are. */
static int define_product(bw_emitter *self, const bw_gemm *gemm, bool takes_step) {
    bw_phrase steps = bw_say("%" PRId64 ", %" PRId64, gemm->right.row_step, gemm->right.column_step);
    if (takes_step && gemm->right.row_step > gemm->right.column_step)
        steps = bw_say("step, %" PRId64, gemm->right.column_step);
    else if (takes_step)
        steps = bw_say("%" PRId64 ", step", gemm->right.row_step);
    bw_text text = {0};
    bw_text_add(&text, "(char *out, const char *left, const char *right, int64_t step, uint64_t turns) {\n");
    bw_text_add(&text, "const bw_gemm gemm = {.dtype = %d, .method = %d, .out = out,\n", gemm->dtype,
                gemm->method);
    bw_text_add(&text, ".rows = %" PRId64 ", .depth = %" PRId64 ", .columns = %" PRId64 ",\n", gemm->rows,
                gemm->depth, gemm->columns);
    bw_text_add(&text, ".left = {left, %" PRId64 ", %" PRId64 "}, .right = {right, %s}};\n",
                gemm->left.row_step, gemm->left.column_step, steps.text);
    bw_text_add(&text, "%s;\n", statement_for(gemm).text);
    const int number = bw_define_kernel(self, &text);
    bw_text_free(&text);
    return number;
}

bool bw_shortcut_product(bw_emitter *self, const bw_step *step) {
    bw_gemm gemm;
    if (!bw_step_is(step, "matmul") || !prepare(step, &gemm)) return false;
    const bw_matrix layouts[] = {gemm.left, gemm.right};
    const bool swaps = gemm.method == BW_BY_COLUMN;
    if (swaps) transpose(&gemm);
    const bool keeps_matrix = gemm.method == BW_BY_ROW && is_cached(&gemm) &&
                              line_step(&gemm) >= SHORTEST_ALIGNED_LINE &&
                              self->steady_count < BW_MAX_STEADY && is_steady(step, !swaps);
    const int kernel = define_product(self, &gemm, keeps_matrix);
    if (kernel < 0) return false;

    require_layout(self, step, 0, layouts[0]);
    require_layout(self, step, 1, layouts[1]);
    const bw_phrase out = bw_operand_name(step, 2), right = bw_operand_name(step, !swaps);
    const bw_phrase matrix =
        keeps_matrix ? put_steady_matrix(self, &gemm, right) : bw_say("%s->data, 0", right.text);
    const bool is_scalar = step->operands[2].is_scalar;
    if (is_scalar)
        bw_put(self, "bw_element_%s result;\n", bw_suffix(gemm.dtype));
    else
        bw_put_allocation(self, step, 2);
    bw_put(self, "kernel_%d(%s%s, %s->data, %s, turns);\n", kernel, is_scalar ? "(char *)&result" : out.text,
           is_scalar ? "" : "->data", bw_operand_name(step, swaps).text, matrix.text);
    if (is_scalar) bw_put(self, "%s = result;\n", out.text);
    return true;
}
