/* The fast path for a small `matmul` of constant shape. It chooses the method now, for the likely strides. */
#include "codegen/emitter.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/linalg/invariant.h"

/* Choosing a method is no part of the time of a larger product. */
#define MAX_COST (64 * BW_GEMM_TASK_COST)

/* An operand as a matrix, as ops/linalg/matmul.c sees it. A vector is a row on the left and a column on the
 * right.
 */
static bw_matrix likely_layout(const bw_step *step, int input) {
    const bw_ssa *value = step->node->inputs[input];
    const bw_type *type = value->type;
    const int64_t size = bw_dtype_size(type->dtype);
    if (type->rank == 1) return input == 0 ? (bw_matrix){NULL, 0, size} : (bw_matrix){NULL, size, 0};
    const bool is_transposed = bw_is_made_by(value, &bw_op_transpose);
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
    if (bw_dtype_is_complex(left->dtype)) return false;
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
    bw_gemm_prepare(gemm);
    return true;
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
        if (has_contiguous_rows) return bw_say("bw_combine_rows_%s(&gemm, false)", suffix);
        if (is_one_dot) return bw_say("bw_dot_columns_%s(&gemm)", suffix);
    }
    return bw_say("engine.gemm_run(&gemm)");
}

/* Declares `gemm`, whose memory is at `out`, `left` and `right`. */
static void put_description(bw_text *text, const bw_gemm *gemm) {
    bw_text_add(text, "const bw_gemm gemm = {.dtype = %d, .method = %d, .out = out,\n", gemm->dtype,
                gemm->method);
    bw_text_add(text, ".rows = %" PRId64 ", .depth = %" PRId64 ", .columns = %" PRId64 ",\n", gemm->rows,
                gemm->depth, gemm->columns);
    bw_text_add(text, ".left = {left, %" PRId64 ", %" PRId64 "},\n", gemm->left.row_step,
                gemm->left.column_step);
    bw_text_add(text, ".right = {right, %" PRId64 ", %" PRId64 "}};\n", gemm->right.row_step,
                gemm->right.column_step);
}

static int define_product(bw_emitter *self, const bw_gemm *gemm, bw_phrase statement) {
    bw_text text = {0};
    bw_text_add(&text, "(char *out, const char *left, const char *right) {\n");
    put_description(&text, gemm);
    bw_text_add(&text, "%s;\n", statement.text);
    const int number = bw_define_kernel(self, &text);
    bw_text_free(&text);
    return number;
}

/* Only strips that are in one core's cache are worth a kernel of their own. */
static void put_invariant_product(bw_emitter *self, const bw_step *step, const bw_gemm *gemm) {
    const bw_gemm row = bw_gemm_as_row(gemm);
    const bw_phrase statement = bw_say("bw_combine_rows_%s(&gemm, true)", bw_suffix(row.dtype));
    const int kernel = is_cached(&row) ? define_product(self, &row, statement) : -1;
    require_layout(self, step, 0, gemm->left);
    require_layout(self, step, 1, gemm->right);
    bw_put_allocation(self, step, 2);
    bw_put(self, "char *out = %s->data;\n", bw_operand_name(step, 2).text);
    bw_put(self, "const char *left = %s->data, *right = %s->data;\n", bw_operand_name(step, 0).text,
           bw_operand_name(step, 1).text);
    bw_put(self, "bw_buffer **memo = &V[%d].tensor.buffer;\n", step->memo);
    if (kernel >= 0)
        bw_put(
            self,
            "if (bw_invariant_strips(*memo) != NULL) kernel_%d(out, %s, bw_invariant_strips(*memo));\nelse ",
            kernel, gemm->method == BW_BY_COLUMN ? "right" : "left");
    bw_put(self, "{\n");
    put_description(self->out, gemm);
    bw_put(
        self,
        "if (engine.invariant_run(&gemm, memo, frame->err) != BW_OK) return bw_lack_memory(frame, %d);\n}\n",
        self->position);
}

bool bw_fast_path_for_product(bw_emitter *self, const bw_step *step) {
    bw_gemm gemm;
    if (!bw_step_is(step, &bw_op_matmul) || !prepare(step, &gemm)) return false;
    if (step->memo != BW_NO_REGISTER && bw_invariant_suits(&gemm)) {
        put_invariant_product(self, step, &gemm);
        return true;
    }
    const bw_matrix layouts[] = {gemm.left, gemm.right};
    const bool swaps = gemm.method == BW_BY_COLUMN;
    if (swaps) gemm = bw_gemm_as_row(&gemm);
    const int kernel = define_product(self, &gemm, statement_for(&gemm));
    if (kernel < 0) return false;

    require_layout(self, step, 0, layouts[0]);
    require_layout(self, step, 1, layouts[1]);
    const bw_phrase out = bw_operand_name(step, 2);
    const bool is_scalar = step->operands[2].is_scalar;
    if (is_scalar)
        bw_put(self, "bw_element_%s result;\n", bw_suffix(gemm.dtype));
    else
        bw_put_allocation(self, step, 2);
    bw_put(self, "kernel_%d(%s%s, %s->data, %s->data);\n", kernel, is_scalar ? "(char *)&result" : out.text,
           is_scalar ? "" : "->data", bw_operand_name(step, swaps).text, bw_operand_name(step, !swaps).text);
    if (is_scalar) bw_put(self, "%s = result;\n", out.text);
    return true;
}
