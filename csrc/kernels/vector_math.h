/* Elementary functions of float vectors: bw_vexp_f32, bw_vtanh_f64 and so on.
 *
 * A lane's result depends on that lane alone, so an element has the same bits wherever it sits.
 * docs/accuracy.md gives the errors. */
#ifndef BW_KERNELS_VECTOR_MATH_H
#define BW_KERNELS_VECTOR_MATH_H

#include "kernels/coefficients.h"
#include "kernels/simd.h"

#define BW_TERMS(polynomial) (sizeof(polynomial) / sizeof((polynomial)[0]))

#define BW_SUFFIX f32
#include "kernels/vector_math.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "kernels/vector_math.inc"
#undef BW_SUFFIX

/* sin(x), or cos(x) as the sine a quarter turn on. */
BW_INLINE bw_vf32 bw_vsinusoid_f32(bw_vf32 x, bool is_cosine) {
    const bw_vf32 a = bw_vabs_f32(x);
    const bw_vf32 rounder = bw_vsplat_f32(0x1.8p23f);
    const bw_vf32 shifted = bw_vfma_f32(a, bw_vsplat_f32(0.63661977f), rounder);
    const bw_vbits_f32 quarters = (bw_vbits_f32)shifted + (uint32_t)is_cosine;
    bw_vf32 r = a;
    for (int part = 0; part < 3; part++)
        r = bw_vfma_f32(shifted - rounder, bw_vsplat_f32(-bw_half_pi_f32[part]), r);

    const bw_vf32 z = r * r;
    const bw_vf32 sine = bw_vfma_f32(r * z, bw_vpolynomial_f32(bw_sin_p_f32, BW_TERMS(bw_sin_p_f32), z), r);
    const bw_vf32 cosine =
        bw_vfma_f32(z, bw_vpolynomial_f32(bw_cos_p_f32, BW_TERMS(bw_cos_p_f32), z), bw_vsplat_f32(1));
    const bw_vbits_f32 sign = (quarters << 30) ^ (is_cosine ? (bw_vbits_f32){0} : (bw_vbits_f32)x);
    bw_vf32 y = (bw_vf32)((bw_vbits_f32)bw_vselect_f32(-(quarters & 1), cosine, sine) ^ (sign & 1U << 31));

    /* Three parts of pi serve only so far, and only with fused products. */
    const bw_vbits_f32 is_far = (bw_vbits_f32)(a > (BW_HAS_FMA ? 65536.0f : 0.785f));
    if (__builtin_expect(bw_vany_f32(is_far), 0)) {
        BW_NO_UNROLL
        for (int lane = 0; lane < BW_LANES_f32; lane++)
            if (is_far[lane]) y[lane] = is_cosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
    }
    return y;
}

BW_INLINE bw_vf32 bw_vsin_f32(bw_vf32 x) {
    return bw_vsinusoid_f32(x, false);
}

BW_INLINE bw_vf32 bw_vcos_f32(bw_vf32 x) {
    return bw_vsinusoid_f32(x, true);
}

#endif
