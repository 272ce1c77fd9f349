/* The shortcut for a small `matmul` of constant shape. It chooses the method now, for the likely strides. */
#include "kernels/gemm.h"
#include "native/emitter.h"

/* Choosing a method is no part of the time of a larger product. */
#define MAX_COST (64 * BW_GEMM_TASK_COST)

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
    return bw_gemm_prepare(gemm, &unused) == BW_OK && gemm->blas == NULL;
}

static void put_matrix(bw_emitter *self, const bw_step *step, int input, bw_matrix layout) {
    bw_put(self, "gemm.%s = (bw_matrix){%s->data, %" PRId64 ", %" PRId64 "};\n",
           input == 0 ? "left" : "right", bw_operand_name(step, input).text, layout.row_step,
           layout.column_step);
}

bool bw_shortcut_product(bw_emitter *self, const bw_step *step) {
    bw_gemm gemm;
    if (!bw_step_is(step, "matmul") || !prepare(step, &gemm)) return false;
    require_layout(self, step, 0, gemm.left);
    require_layout(self, step, 1, gemm.right);
    bw_put(self, "bw_gemm gemm;\nbw_start_product(&gemm, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ");\n",
           gemm.dtype, gemm.rows, gemm.depth, gemm.columns);
    put_matrix(self, step, 0, gemm.left);
    put_matrix(self, step, 1, gemm.right);
    const bw_phrase out = bw_operand_name(step, 2);
    const bool is_scalar = step->operands[2].is_scalar;
    if (is_scalar) {
        bw_put(self, "bw_element_%s result;\ngemm.out = (char *)&result;\n", bw_suffix(gemm.dtype));
    } else {
        bw_put_allocation(self, step, 2);
        bw_put(self, "gemm.out = %s->data;\n", out.text);
    }
    /* The library never leaves this process and its forks, so the address holds. */
    bw_put(self, "((void (*)(const bw_gemm *))0x%" PRIxPTR ")(&gemm);\n", (uintptr_t)gemm.method);
    if (is_scalar) bw_put(self, "%s = result;\n", out.text);
    return true;
}
