/* Elementary functions of float vectors: bw_vexp_f32, bw_vtanh_f64 and so on.
 *
 * A lane's result depends on that lane alone, so an element has the same bits wherever it sits.
 * docs/reference/accuracy.md gives the errors. */
#ifndef BW_KERNELS_MATH_VECTOR_MATH_H
#define BW_KERNELS_MATH_VECTOR_MATH_H

#include "kernels/math/coefficients.h"
#include "kernels/math/polygamma.h"
#include "kernels/math/simd.h"

#define BW_TERMS(polynomial) (sizeof(polynomial) / sizeof((polynomial)[0]))

typedef enum bw_circular { BW_SINE, BW_COSINE, BW_TANGENT } bw_circular;

/* Whether a power is computed in the wider dtype, which therefore comes first. */
#define BW_WIDENS_POWERS_f32 1
#define BW_WIDENS_POWERS_f64 0

#define BW_SUFFIX f64
#include "kernels/math/vector_math.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f32
#include "kernels/math/vector_math.inc"
#undef BW_SUFFIX

#endif
