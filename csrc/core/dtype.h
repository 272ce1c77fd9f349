/* The eleven element types, in the order that docs/internals/ops.md gives for dtype attributes. */
#ifndef BW_CORE_DTYPE_H
#define BW_CORE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum bw_dtype {
    BW_BOOL,
    BW_INT8,
    BW_INT16,
    BW_INT32,
    BW_INT64,
    BW_UINT8,
    BW_UINT16,
    BW_UINT32,
    BW_UINT64,
    BW_FLOAT32,
    BW_FLOAT64,
} bw_dtype;

#define BW_DTYPE_COUNT 11

/* One element of any dtype. Every member starts at the first byte. */
typedef union bw_scalar {
    uint64_t u64;
    uint32_t u32;
    uint16_t u16;
    uint8_t u8;
    int64_t i64;
    int32_t i32;
    int16_t i16;
    int8_t i8;
    uint8_t boolean;
    float f32;
    double f64;
} bw_scalar;

static inline int64_t bw_dtype_size(bw_dtype dtype) {
    static const uint8_t sizes[BW_DTYPE_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8};
    return sizes[dtype];
}

static inline bool bw_dtype_is_float(bw_dtype dtype) {
    return dtype >= BW_FLOAT32;
}

static inline bool bw_dtype_is_signed(bw_dtype dtype) {
    return dtype >= BW_INT8 && dtype <= BW_INT64;
}

static inline bool bw_dtype_is_unsigned(bw_dtype dtype) {
    return dtype >= BW_UINT8 && dtype <= BW_UINT64;
}

static inline bool bw_dtype_is_integer(bw_dtype dtype) {
    return dtype >= BW_INT8 && dtype <= BW_UINT64;
}

const char *bw_dtype_name(bw_dtype dtype); /* NumPy's */

/* Reads one element. The bytes beyond it are zero, so `u64` compares two scalars by bits. */
static inline bw_scalar bw_scalar_load(bw_dtype dtype, const void *element) {
    /* Each size is spelled out, so that the copy is one instruction. */
    bw_scalar scalar = {0};
    int64_t size = bw_dtype_size(dtype);
    if (size == 8)
        memcpy(&scalar.u64, element, 8);
    else if (size == 4)
        memcpy(&scalar.u32, element, 4);
    else if (size == 2)
        memcpy(&scalar.u16, element, 2);
    else if (dtype == BW_BOOL)
        scalar.boolean = *(const uint8_t *)element != 0; /* NumPy counts any nonzero byte as true */
    else
        scalar.u8 = *(const uint8_t *)element;
    return scalar;
}

static inline void bw_scalar_store(bw_dtype dtype, void *element, bw_scalar scalar) {
    int64_t size = bw_dtype_size(dtype);
    if (size == 8)
        memcpy(element, &scalar.u64, 8);
    else if (size == 4)
        memcpy(element, &scalar.u32, 4);
    else if (size == 2)
        memcpy(element, &scalar.u16, 2);
    else
        memcpy(element, &scalar.u8, 1);
}

/* A bool or an integer, widened. A uint64 wraps. */
int64_t bw_scalar_to_int64(bw_dtype dtype, bw_scalar scalar);

#endif
