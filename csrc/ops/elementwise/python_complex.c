#include "ops/elementwise/python_complex.h"

#include <math.h>

#include "kernels/math/python_complex.h"
#include "ops/layout.h"
#include "ops/registry.h"

bw_status bw_infer_python_complex(bw_infer *infer) {
    const bw_op *op = infer->op;
    const bw_dtype dtype = op == &bw_op_py_multiply ? infer->in[0]->dtype : BW_COMPLEX128;
    for (int i = 0; i < infer->in_count; i++) {
        if (!bw_type_is_scalar_of(infer->in[i], dtype)) return bw_infer_misuse(infer, "complex128 scalars");
    }
    if (op == &bw_op_py_divide || op == &bw_op_py_power) bw_infer_may_raise(infer, BW_ZERO_DIVISION_ERROR);
    if (op == &bw_op_py_absolute || op == &bw_op_py_power) bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    infer->out[0] = bw_scalar_type(op == &bw_op_py_absolute ? BW_FLOAT64 : dtype);
    return BW_OK;
}

/* False where Python sees a domain error. */
static bool raise_to(bw_element_c128 base, bw_element_c128 exponent, bw_element_c128 *power) {
    const double re = __real__ exponent, im = __imag__ exponent;
    if (bw_is_small_whole_exponent(exponent)) {
        *power = bw_natural_power_c128(base, (int)fabs(re));
        return re >= 0 || bw_try_complex_divide(1, *power, power);
    }
    *power = 0;
    if (base == 0) return im == 0 && !(re < 0);
    const double radius = hypot(__real__ base, __imag__ base), angle = atan2(__imag__ base, __real__ base);
    double length = pow(radius, re), phase = angle * re;
    if (im != 0) {
        length /= exp(angle * im);
        phase += im * log(radius);
    }
    *power = bw_complex_f64(length * cos(phase), length * sin(phase));
    return !isinf(phase);
}

static bw_status compute(const bw_call *call, bw_scalar a, bw_scalar b, bw_scalar *result) {
    if (call->op == &bw_op_py_absolute) {
        if (!bw_try_complex_absolute(a.c128, &result->f64))
            return bw_fail(call->err, BW_OVERFLOW_ERROR, "absolute value too large");
    } else if (call->op == &bw_op_py_divide) {
        if (!bw_try_complex_divide(a.c128, b.c128, &result->c128))
            return bw_fail(call->err, BW_ZERO_DIVISION_ERROR, "complex division by zero");
    } else if (call->op == &bw_op_py_power) {
        if (!raise_to(a.c128, b.c128, &result->c128))
            return bw_fail(call->err, BW_ZERO_DIVISION_ERROR, "0.0 to a negative or complex power");
        if (bw_isinf_c128(result->c128))
            return bw_fail(call->err, BW_OVERFLOW_ERROR, "complex exponentiation");
    } else if (bw_in(call, 0)->dtype == BW_COMPLEX64) {
        result->c64 = bw_plain_multiply_c64(a.c64, b.c64);
    } else {
        result->c128 = bw_plain_multiply_c128(a.c128, b.c128);
    }
    return BW_OK;
}

bw_status bw_run_python_complex(const bw_call *call) {
    bw_scalar result = {0};
    BW_TRY(compute(call, bw_in(call, 0)->scalar, bw_in(call, call->in_count - 1)->scalar, &result));
    bw_tensor_set_scalar(bw_out(call, 0), call->out_types[0].dtype, result);
    return BW_OK;
}
