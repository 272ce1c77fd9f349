/* The list of ops. Each is defined with BW_OP, in the file of its family. */
#ifndef BW_OPS_REGISTRY_H
#define BW_OPS_REGISTRY_H

#include "ir/op.h"
#include "kernels/math/scalar_ops.h"

/* Besides these, each row of BW_SCALAR_OPS is an op, and ir/structure.h has the IR's own. */
// clang-format off
#define BW_OPS(X)                                                                                     \
    /* containers/ */                                                                                 \
    X(pool_field)                                                                                     \
    X(row_new) X(row_insert) X(row_delete) X(row_clear) X(row_slot) X(row_slots) X(row_contents)      \
    X(table_find) X(table_insert) X(table_remove) X(table_new) X(table_pop) X(table_clear)            \
    X(table_reserve) X(table_tidy) X(table_set_order) X(table_arrange) X(table_end) X(table_layout)   \
    X(table_slots) X(table_contents) X(table_rotate)                                                  \
    /* elementwise/ */                                                                                \
    X(watch) X(stop_gradient) X(fit) X(mute) X(recurrence) X(require_apart)                           \
    X(checkpoint) X(barrier)                                                                          \
    X(cast)                                                                                           \
    X(py_add) X(py_subtract) X(py_multiply) X(py_negative) X(py_absolute) X(py_left_shift)            \
    X(py_right_shift) X(py_divide) X(py_floor_divide) X(py_remainder) X(py_power) X(py_int)           \
    X(narrow)                                                                                         \
    X(py_erfc) X(py_gamma) X(py_lgamma) X(py_fma)                                                     \
    X(surrogate) X(length) X(with_slope)                                                              \
    /* foreign/ */                                                                                    \
    X(ufunc) X(impure_ufunc)                                                                          \
    /* images/ */                                                                                     \
    X(conv) X(conv_transpose) X(conv_kernel) X(max_pool) X(max_unpool)                                \
    /* indexing/ */                                                                                   \
    X(address) X(gather)                                                                              \
    X(index)                                                                                          \
    X(nonzero) X(repeat_indices)                                                                      \
    X(load) X(copy) X(detach) X(snapshot) X(pin) X(is_c_ordered) X(any_same_array)                    \
    X(update) X(store) X(scatter) X(store_scatter)                                                    \
    /* linalg/ */                                                                                     \
    X(solve) X(cholesky) X(slogdet) X(det) X(qr) X(eigh) X(svd) X(singular_values) X(lstsq)           \
    X(triangular_solve) X(cholesky_factor) X(lu_factor) X(pivot_order) X(lu_condition)                \
    X(banded_solve) X(banded_cholesky) X(banded_cholesky_solve) X(eigh_range) X(eigh_pair) X(eig)     \
    X(eigenvalues) X(matmul) X(correlate) X(decode) X(fft)                                            \
    /* lists/ */                                                                                      \
    X(list_resize) X(list_add) X(list_spread) X(list_split) X(list_sizes)                             \
    X(list_append) X(list_record) X(list_insert) X(list_extend) X(list_set) X(list_delete)            \
    X(list_get) X(list_length) X(list_slice) X(list_put) X(list_of)                                   \
    /* random/ */                                                                                     \
    X(draw) X(draw_array) X(draw_positions)                                                           \
    /* reductions/ */                                                                                 \
    X(softmax) X(log_softmax) X(layer_norm)                                                           \
    X(sort) X(argsort) X(top_k) X(searchsorted) X(histogram) X(reduce_segments)                       \
    X(reduce_sum) X(reduce_prod) X(reduce_max) X(reduce_min) X(argmax) X(argmin) X(accumulate)        \
    /* shapes/ */                                                                                     \
    X(to_bytes) X(from_bytes) X(pack_bits) X(unpack_bits)                                             \
    X(concatenate) X(list_concatenate) X(list_stack)                                                  \
    X(full) X(iota)                                                                                   \
    X(uniform)                                                                                        \
    X(part) X(with_part)                                                                              \
    X(contiguous) X(reshape)                                                                          \
    X(stride) X(is_writeable) X(may_overlap) X(reinterpret) X(windows) X(as_strided)                  \
    X(transpose) X(broadcast) X(diagonal)
// clang-format on

#define BW_DECLARE_OP(op) extern const bw_op bw_op_##op;
#define BW_DECLARE_SCALAR_OP(op, ...) BW_DECLARE_OP(op)
BW_OPS(BW_DECLARE_OP)
BW_SCALAR_OPS(BW_DECLARE_SCALAR_OP)

/* For emitting an op, never for recognising one. NULL if there is none. It searches them all. */
const bw_op *bw_op_find(const char *name);

/* Every op that bw_build_op takes, and then NULL. */
extern const bw_op *const bw_all_ops[];

#endif
