/* Products of complex matrices: OpenBLAS's, on blocks that do not depend on the number of threads. */
#ifndef BW_KERNELS_LINALG_GEMM_COMPLEX_H
#define BW_KERNELS_LINALG_GEMM_COMPLEX_H

#include "kernels/blas/blas.h"
#include "kernels/linalg/gemm.h"

/* Whether it is done sooner than the BLAS could be called. */
enum { BW_COMPLEX_TINY_TERMS = 64 };
bool bw_complex_gemm_is_tiny(const bw_gemm *gemm);

/* Whether rows or columns are contiguous, and follow one another at a distance that 32 bits hold. */
bool bw_blas_can_read(bw_matrix matrix, int64_t rows, int64_t columns, bw_dtype dtype);

bool bw_complex_gemm_suits_blas(const bw_gemm *gemm);
void bw_complex_gemm_by_blas(const bw_gemm *gemm);

/* For any other product. */
void bw_complex_gemm_scalars(const bw_gemm *gemm, bw_gemm_block block);

#endif
