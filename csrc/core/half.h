/* Conversions between float16 and wider floats. They choose among results that are all computed, so loops
 * over them vectorise. */
#ifndef BW_CORE_HALF_H
#define BW_CORE_HALF_H

#include "core/dtype.h"

enum {
    BW_HALF_SIGN = 0x8000,
    BW_HALF_INFINITY = 0x7c00,
    BW_HALF_LEAST_NORMAL = 0x0400,
    BW_HALF_LOST_BITS = 13,           /* of a float32's fraction */
    BW_HALF_REBIAS = (127 - 15) << 23 /* from its exponent to a float32's */
};

typedef union bw_float_bits {
    float value;
    uint32_t bits;
} bw_float_bits;

static inline __attribute__((always_inline)) float bw_half_to_float(bw_element_f16 half) {
    const int32_t magnitude = half & ~BW_HALF_SIGN;
    const uint32_t normal = ((uint32_t)magnitude << BW_HALF_LOST_BITS) + BW_HALF_REBIAS;
    const uint32_t subnormal = (bw_float_bits){.value = (float)magnitude * 0x1p-24f}.bits;
    uint32_t bits = magnitude < BW_HALF_LEAST_NORMAL ? subnormal : normal;
    bits += magnitude >= BW_HALF_INFINITY ? BW_HALF_REBIAS : 0;
    return (bw_float_bits){.bits = bits | (uint32_t)(half & BW_HALF_SIGN) << 16}.value;
}

/* To the nearest, and a tie to the even one. */
static inline __attribute__((always_inline)) bw_element_f16 bw_half_from_float(float value) {
    const float size = __builtin_fabsf(value);
    const uint32_t magnitude = (bw_float_bits){.value = size}.bits;
    const uint32_t almost_half = (1 << (BW_HALF_LOST_BITS - 1)) - 1,
                   is_odd = magnitude >> BW_HALF_LOST_BITS & 1;
    const uint32_t normal = (magnitude - BW_HALF_REBIAS + almost_half + is_odd) >> BW_HALF_LOST_BITS;
    /* The last bit of 0.5 is worth as much as a subnormal's, so the addition does the rounding. */
    const uint32_t subnormal =
        (bw_float_bits){.value = size + 0.5f}.bits - (bw_float_bits){.value = 0.5f}.bits;
    const uint32_t quiet_nan = 0x7e00;
    uint32_t bits = size < 0x1p-14f ? subnormal : normal;
    bits = size >= 0x1p16f ? BW_HALF_INFINITY : bits;
    bits = size != size ? quiet_nan : bits;
    return (bw_element_f16)(bits | ((bw_float_bits){.value = value}.bits >> 16 & BW_HALF_SIGN));
}

/* An inexact float32 on the way is made odd, so that it cannot look like a tie. */
static inline __attribute__((always_inline)) bw_element_f16 bw_half_from_double(double value) {
    bw_float_bits rounded = {.value = (float)value};
    const double kept = rounded.value;
    rounded.bits -= __builtin_fabs(kept) > __builtin_fabs(value);
    rounded.bits |= kept != value;
    return bw_half_from_float(rounded.value);
}

#endif
