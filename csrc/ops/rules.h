/* The gradient rules that are too long to stand beside their descriptors. Each is in the file that is named
 * after its family. */
#ifndef BW_OPS_RULES_H
#define BW_OPS_RULES_H

#include "kernels/math/scalar_ops.h"
#include "ops/vjp.h"

/* elementwise_rules.c */
void bw_vjp_scalar_op(bw_vjp *vjp); /* for an op whose variant is a bw_scalar_op */

/* `g` times the slope of such an op by one input, or NULL if that is zero. */
bw_ssa *bw_scalar_share(bw_vjp *vjp, int input, bw_ssa *g);

/* For `sqrt`, `absolute` and `hypot`, given the adjoint of the result's square. */
void bw_vjp_squared_root(bw_vjp *vjp, bw_scalar_op op, bw_ssa *g);

/* complex_rules.c: likewise for an op with a complex input or result. NULL if the real rule serves. */
bw_ssa *bw_complex_share(bw_vjp *vjp, bw_scalar_op op, int input, bw_ssa *g);

/* surrogates.c: for `length`, given the adjoint of its square. */
void bw_vjp_squared_length(bw_vjp *vjp, bw_ssa *g);

/* reduction_rules.c */
void bw_vjp_reduce(bw_vjp *vjp);
void bw_vjp_accumulate(bw_vjp *vjp);
void bw_vjp_recurrence(bw_vjp *vjp);

/* For each element, the product of the others along the axis. */
bw_ssa *bw_product_of_others(bw_vjp *vjp, bw_ssa *x, int axis);

/* linalg_rules.c */
void bw_vjp_matmul(bw_vjp *vjp);
void bw_vjp_solve(bw_vjp *vjp);
void bw_vjp_cholesky(bw_vjp *vjp);
void bw_vjp_slogdet(bw_vjp *vjp);
void bw_vjp_det(bw_vjp *vjp);
void bw_vjp_qr(bw_vjp *vjp);
bw_ssa *bw_matrix_sums(bw_vjp *vjp, bw_ssa *x); /* over the last two axes, which it keeps */

bw_ssa *bw_conjugate_transpose(bw_vjp *vjp, bw_ssa *x);
bw_ssa *bw_lower_half(bw_vjp *vjp, bw_ssa *x); /* the lower triangle, with the diagonal halved */

/* For an op that reads a Hermitian matrix from its lower triangle, which so takes the upper one's share. */
bw_ssa *bw_fold_into_lower(bw_vjp *vjp, bw_ssa *share);

/* A product with the adjoint, or its other factor. On a path not taken, NaN must not get through it. */
bw_ssa *bw_muted(bw_vjp *vjp, bw_ssa *x);

/* A constant of the dtype of the real parts of the node's first input. */
bw_ssa *bw_part_number(bw_vjp *vjp, double value);

/* factor_rules.c */
void bw_vjp_triangular_solve(bw_vjp *vjp);
void bw_vjp_cholesky_factor(bw_vjp *vjp);
void bw_vjp_lu_factor(bw_vjp *vjp);
void bw_vjp_banded_solve(bw_vjp *vjp);

/* spectral_rules.c */
void bw_vjp_eigh(bw_vjp *vjp);
void bw_vjp_eig(bw_vjp *vjp);
void bw_vjp_svd(bw_vjp *vjp);
void bw_vjp_eigenvalues(bw_vjp *vjp);
void bw_vjp_singular_values(bw_vjp *vjp);

/* For a factorisation: the fraction of a quantity below which a difference keeps too few digits. */
double bw_blur(const bw_vjp *vjp);

/* index_rules.c */
void bw_vjp_index(bw_vjp *vjp);
void bw_vjp_update(bw_vjp *vjp);
void bw_vjp_gather(bw_vjp *vjp);
void bw_vjp_scatter(bw_vjp *vjp);
void bw_vjp_ordering(bw_vjp *vjp);

/* list_rules.c */
void bw_vjp_list_append(bw_vjp *vjp);
void bw_vjp_list_insert(bw_vjp *vjp);
void bw_vjp_list_extend(bw_vjp *vjp);
void bw_vjp_list_set(bw_vjp *vjp);
void bw_vjp_list_put(bw_vjp *vjp);
void bw_vjp_list_of(bw_vjp *vjp);
void bw_vjp_list_delete(bw_vjp *vjp);
void bw_vjp_list_get(bw_vjp *vjp);
void bw_vjp_list_slice(bw_vjp *vjp);
void bw_vjp_list_stack(bw_vjp *vjp);
void bw_vjp_list_concatenate(bw_vjp *vjp);
void bw_vjp_list_resize(bw_vjp *vjp);
void bw_vjp_list_add(bw_vjp *vjp);
void bw_vjp_list_spread(bw_vjp *vjp);
void bw_vjp_list_split(bw_vjp *vjp);

#endif
