#include "core/dtype.h"

const char *bw_dtype_name(bw_dtype dtype) {
    static const char *const names[BW_DTYPE_COUNT] = {
        "bool",   "int8",   "int16",  "int32",   "int64",   "uint8",
        "uint16", "uint32", "uint64", "float32", "float64",
    };
    return names[dtype];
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
