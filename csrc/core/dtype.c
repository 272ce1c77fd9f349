#include "core/dtype.h"

#include "core/half.h"

#define FACTS(dtype, name, kind, suffix, type, part, compute, inexact, safetensors, onnx)                    \
    {name, #suffix, #type, safetensors, onnx, BW_##part, BW_##compute, BW_##inexact},
const bw_dtype_facts bw_dtypes[BW_DTYPE_COUNT] = {BW_DTYPES(FACTS)};

/* No kind promotes to an earlier one. */
static int64_t order_of_kind(bw_dtype dtype) {
    static const char kinds[] = "buifc";
    return strchr(kinds, bw_dtype_kind(dtype)) - kinds;
}

/* NumPy's "safe" casting. */
static bool can_cast(bw_dtype from, bw_dtype to) {
    if (from == BW_BOOL || order_of_kind(from) > order_of_kind(to)) return from == BW_BOOL;
    if (bw_dtype_is_inexact(to))
        return bw_dtype_size(bw_dtypes[from].inexact) <= bw_dtype_size(bw_dtype_part(to));
    const bool gains_sign = bw_dtype_kind(from) != bw_dtype_kind(to);
    return bw_dtype_size(from) + gains_sign <= bw_dtype_size(to);
}

static bool is_lesser(bw_dtype a, bw_dtype b) {
    if (order_of_kind(a) != order_of_kind(b)) return order_of_kind(a) < order_of_kind(b);
    return bw_dtype_size(a) < bw_dtype_size(b);
}

bw_dtype bw_dtype_promote(bw_dtype a, bw_dtype b) {
    bw_dtype least = BW_COMPLEX128;
    for (bw_dtype dtype = BW_BOOL; dtype < BW_DTYPE_COUNT; dtype++) {
        if (can_cast(a, dtype) && can_cast(b, dtype) && is_lesser(dtype, least)) least = dtype;
    }
    return least;
}

int64_t bw_scalar_to_int64(bw_dtype dtype, bw_scalar scalar) {
    switch (dtype) {
    case BW_BOOL:
        return scalar.boolean != 0;
    case BW_INT8:
        return (int64_t)scalar.i8;
    case BW_INT16:
        return scalar.i16;
    case BW_INT32:
        return scalar.i32;
    case BW_UINT8:
        return scalar.u8;
    case BW_UINT16:
        return scalar.u16;
    case BW_UINT32:
        return scalar.u32;
    default:
        return scalar.i64;
    }
}

bw_element_c128 bw_scalar_to_complex(bw_dtype dtype, bw_scalar scalar) {
    switch (dtype) {
    case BW_FLOAT16:
        return bw_half_to_float(scalar.f16);
    case BW_FLOAT32:
        return scalar.f32;
    case BW_FLOAT64:
        return scalar.f64;
    case BW_COMPLEX64:
        return scalar.c64;
    default:
        return scalar.c128;
    }
}
