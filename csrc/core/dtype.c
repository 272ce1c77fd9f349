#include "core/dtype.h"

#include <string.h>

const char *bw_dtype_name(bw_dtype dtype) {
    static const char *const names[BW_DTYPE_COUNT] = {
        "bool",   "int8",   "int16",  "int32",   "int64",   "uint8",
        "uint16", "uint32", "uint64", "float32", "float64",
    };
    return names[dtype];
}

/* Each size is spelled out, so that the copy is one instruction. */
static inline void copy_element(void *to, const void *from, bw_dtype dtype) {
    int64_t size = bw_dtype_size(dtype);
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else if (size == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 1);
}

bw_scalar bw_scalar_load(bw_dtype dtype, const void *element) {
    bw_scalar scalar = {0};
    copy_element(&scalar, element, dtype);
    /* NumPy counts any nonzero byte as true. */
    if (dtype == BW_BOOL) scalar.boolean = scalar.boolean != 0;
    return scalar;
}

void bw_scalar_store(bw_dtype dtype, void *element, bw_scalar scalar) {
    copy_element(element, &scalar, dtype);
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
