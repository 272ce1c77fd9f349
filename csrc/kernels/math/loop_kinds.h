/* The kinds of loop in scalar_ops.h, for one dtype. */
#ifndef BW_KERNELS_MATH_LOOP_KINDS_H
#define BW_KERNELS_MATH_LOOP_KINDS_H

#include "core/dtype.h"
#include "kernels/math/scalar_ops.h"

typedef enum bw_loop_kind { BW_LOOP_PLAIN, BW_LOOP_VECTOR, BW_LOOP_SERIAL } bw_loop_kind;

static inline bw_loop_kind bw_loop_kind_of(bw_scalar_op op, bw_dtype dtype) {
    enum { BW_LOOP_MIXED = -1, BW_LOOP_NO = BW_LOOP_PLAIN };
#define FORMS(name, arity, dtypes, result, kind, complex_kind, ...) {BW_LOOP_##kind, BW_LOOP_##complex_kind},
    static const int forms[][2] = {BW_SCALAR_OPS(FORMS)};
#undef FORMS
    const int form = forms[op][bw_dtype_is_complex(dtype)];
    if (form == BW_LOOP_MIXED) return bw_dtype_is_float(dtype) ? BW_LOOP_VECTOR : BW_LOOP_SERIAL;
    return (bw_loop_kind)form;
}

#endif
