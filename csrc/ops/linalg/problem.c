#include "ops/linalg/problem.h"

#include "core/strided.h"

bw_status bw_infer_matrices(const bw_infer *infer, int count) {
    const bw_dtype dtype = infer->in[0]->dtype;
    bool fits = bw_dtype_is_float(dtype) || bw_dtype_is_complex(dtype);
    for (int i = 0; i < count; i++)
        fits = fits && infer->in[i]->rank == 2 && infer->in[i]->dtype == dtype;
    if (fits) return BW_OK;
    return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: expected real or complex matrices of one dtype",
                   infer->op->name);
}

void bw_infer_equal_sizes(bw_infer *infer, int64_t first, int64_t second) {
    if (!bw_sizes_proven_equal(first, second)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
}

bw_problem bw_problem_begin(const bw_call *call) {
    bw_problem self = {.call = call, .dtype = bw_in(call, 0)->dtype};
    self.status = bw_routines_of(self.dtype, &self.routines, call->err);
    return self;
}

bw_status bw_problem_end(bw_problem *self) {
    for (int i = 0; i < self->buffer_count; i++)
        bw_buffer_release(self->buffers[i]);
    return self->status;
}

void bw_problem_require_equal(bw_problem *self, int64_t first, int64_t second) {
    if (self->status == BW_OK && first != second)
        self->status =
            bw_fail(self->call->err, BW_VALUE_ERROR, "%s: the shapes are incompatible", self->call->op->name);
}

int bw_problem_size(bw_problem *self, int64_t size) {
    if (self->status == BW_OK && size > INT_MAX)
        self->status =
            bw_fail(self->call->err, BW_REFUSAL, "the matrix is too large for LAPACK's 32-bit indices");
    return self->status == BW_OK ? (int)size : 0;
}

void *bw_problem_take(bw_problem *self, int64_t count, bw_dtype dtype) {
    const size_t bytes = ((size_t)bw_problem_size(self, count) + 1) * (size_t)bw_dtype_size(dtype);
    if (self->status == BW_OK)
        self->status = bw_buffer_new(bytes, &self->buffers[self->buffer_count], self->call->err);
    return self->status == BW_OK ? self->buffers[self->buffer_count++]->data : NULL;
}

static void order_by_columns(bw_tensor *matrix, int64_t rows, int64_t columns) {
    matrix->shape[0] = rows;
    matrix->shape[1] = columns;
    matrix->strides[0] = bw_dtype_size(matrix->dtype);
    matrix->strides[1] = matrix->strides[0] * rows;
}

static void *copy_into(const bw_problem *self, const bw_tensor *from, void *data) {
    if (self->status != BW_OK) return NULL;
    bw_tensor to;
    bw_tensor_borrow(from, &to);
    to.data = data;
    order_by_columns(&to, from->shape[0], from->shape[1]);
    bw_copy_elements(&to, from);
    return data;
}

void *bw_problem_copy(bw_problem *self, int input) {
    const bw_tensor *from = bw_in(self->call, input);
    return copy_into(self, from, bw_problem_take(self, bw_tensor_count(from), from->dtype));
}

void *bw_problem_copy_out(bw_problem *self, int input, int output) {
    const bw_tensor *from = bw_in(self->call, input);
    return copy_into(self, from,
                     bw_problem_matrix(self, output, from->dtype, from->shape[0], from->shape[1]));
}

void *bw_problem_matrix(bw_problem *self, int output, bw_dtype dtype, int64_t rows, int64_t columns) {
    bw_tensor *out = bw_out(self->call, output);
    if (self->status == BW_OK)
        self->status = bw_tensor_new(dtype, 2, (int64_t[]){rows, columns}, out, self->call->err);
    if (self->status != BW_OK) return NULL;
    bw_problem_size(self, bw_tensor_count(out));
    order_by_columns(out, rows, columns);
    return out->data;
}

void *bw_problem_vector(bw_problem *self, int output, bw_dtype dtype, int64_t length) {
    bw_tensor *out = bw_out(self->call, output);
    if (self->status == BW_OK) self->status = bw_tensor_new(dtype, 1, &length, out, self->call->err);
    return self->status == BW_OK ? out->data : NULL;
}

void bw_problem_give_integer(bw_problem *self, int output, int64_t value) {
    bw_tensor_set_scalar(bw_out(self->call, output), BW_INT64, (bw_scalar){.i64 = value});
}
