/* Python's arithmetic on complex numbers, where it is not NumPy's. Both tiers use it. Each function gives
 * false where its op must raise an exception, or take a longer way. */
#ifndef BW_KERNELS_MATH_PYTHON_COMPLEX_H
#define BW_KERNELS_MATH_PYTHON_COMPLEX_H

#include "kernels/math/scalar_math.h"

/* Smith's method, with two divisions where NumPy multiplies by a reciprocal. */
BW_INLINE bool bw_try_complex_divide(bw_element_c128 a, bw_element_c128 b, bw_element_c128 *result) {
    if (b == 0) return false;
    const bool is_flat = __builtin_fabs(__real__ b) >= __builtin_fabs(__imag__ b);
    const double larger = is_flat ? __real__ b : __imag__ b, smaller = is_flat ? __imag__ b : __real__ b;
    const double along = is_flat ? __real__ a : __imag__ a, across = is_flat ? __imag__ a : __real__ a;
    const double ratio = smaller / larger, divisor = larger + smaller * ratio;
    const double turned = along * ratio, im = is_flat ? across - turned : turned - across;
    *result = bw_complex_f64((along + across * ratio) / divisor, im / divisor);
    return true;
}

BW_INLINE bool bw_try_complex_absolute(bw_element_c128 a, double *result) {
    *result = __builtin_hypot(__real__ a, __imag__ a);
    return !bw_isinf_f64(*result) || bw_isinf_c128(a);
}

/* Whether Python takes this power by products. */
BW_INLINE bool bw_is_small_whole_exponent(bw_element_c128 b) {
    return __imag__ b == 0 && __builtin_fabs(__real__ b) <= 100 && __real__ b == (int)__real__ b;
}

BW_INLINE bool bw_try_complex_power(bw_element_c128 a, bw_element_c128 b, bw_element_c128 *result) {
    if (!bw_is_small_whole_exponent(b) || __real__ b < 0) return false;
    const bw_element_c128 power = bw_natural_power_c128(a, (int)__real__ b);
    if (bw_isinf_c128(power)) return false;
    *result = power;
    return true;
}

#endif
