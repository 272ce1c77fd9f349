/* The table of element types, which Python reads too. A new one is a row here, and its arithmetic in
 * kernels/math. Saved graphs hold the rows' positions, so new rows go at the end. */
#ifndef BW_CORE_DTYPE_H
#define BW_CORE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* X(dtype, name, kind, suffix, type, part, compute, inexact, safetensors, onnx)
 *
 * name, kind  NumPy's.
 * suffix      Of its C type, bw_element_<suffix>, and of its functions, as in bw_add_f32.
 * type        What stores it. A bool is any byte, and true unless zero. A float16 is its bits.
 * part        The dtype of its real part.
 * compute     The dtype in which its arithmetic is done, before the result is rounded.
 * inexact     The narrowest float that its parts promote to.
 * safetensors Its name there, if every release of that library has one. The last column is ONNX's. */
// clang-format off
#define BW_DTYPES(X)                                                                                         \
    X(BOOL,       "bool",       'b', b8,   uint8_t,         BOOL,    BOOL,       FLOAT16, "BOOL", "BOOL")      \
    X(INT8,       "int8",       'i', i8,   int8_t,          INT8,    INT8,       FLOAT16, "I8",   "INT8")      \
    X(INT16,      "int16",      'i', i16,  int16_t,         INT16,   INT16,      FLOAT32, "I16",  "INT16")     \
    X(INT32,      "int32",      'i', i32,  int32_t,         INT32,   INT32,      FLOAT64, "I32",  "INT32")     \
    X(INT64,      "int64",      'i', i64,  int64_t,         INT64,   INT64,      FLOAT64, "I64",  "INT64")     \
    X(UINT8,      "uint8",      'u', u8,   uint8_t,         UINT8,   UINT8,      FLOAT16, "U8",   "UINT8")     \
    X(UINT16,     "uint16",     'u', u16,  uint16_t,        UINT16,  UINT16,     FLOAT32, "U16",  "UINT16")    \
    X(UINT32,     "uint32",     'u', u32,  uint32_t,        UINT32,  UINT32,     FLOAT64, "U32",  "UINT32")    \
    X(UINT64,     "uint64",     'u', u64,  uint64_t,        UINT64,  UINT64,     FLOAT64, "U64",  "UINT64")    \
    X(FLOAT32,    "float32",    'f', f32,  float,           FLOAT32, FLOAT32,    FLOAT32, "F32",  "FLOAT")     \
    X(FLOAT64,    "float64",    'f', f64,  double,          FLOAT64, FLOAT64,    FLOAT64, "F64",  "DOUBLE")    \
    X(FLOAT16,    "float16",    'f', f16,  uint16_t,        FLOAT16, FLOAT32,    FLOAT16, "F16",  "FLOAT16")   \
    X(COMPLEX64,  "complex64",  'c', c64,  float _Complex,  FLOAT32, COMPLEX64,  FLOAT32, NULL,   "COMPLEX64") \
    X(COMPLEX128, "complex128", 'c', c128, double _Complex, FLOAT64, COMPLEX128, FLOAT64, NULL,   "COMPLEX128")
// clang-format on

#define BW_DTYPE_NUMBER(dtype, ...) BW_##dtype,
#define BW_DTYPE_ONE_MORE(...) +1 // NOLINT(bugprone-macro-parentheses)
#define BW_DTYPE_ELEMENT(dtype, name, kind, suffix, type, ...) typedef type bw_element_##suffix;
#define BW_DTYPE_SIZE(dtype, name, kind, suffix, type, ...) sizeof(type),
#define BW_DTYPE_KIND(dtype, name, kind, ...) kind,

typedef enum bw_dtype { BW_DTYPES(BW_DTYPE_NUMBER) } bw_dtype;
#define BW_DTYPE_COUNT (0 BW_DTYPES(BW_DTYPE_ONE_MORE))

BW_DTYPES(BW_DTYPE_ELEMENT)

typedef struct bw_dtype_facts {
    const char *name, *suffix, *c_type;
    const char *safetensors, *onnx; /* NULL where the format lacks it */
    bw_dtype part, compute, inexact;
} bw_dtype_facts;

extern const bw_dtype_facts bw_dtypes[BW_DTYPE_COUNT];

/* These two are inline, so that a constant dtype gives a constant. */
static inline int64_t bw_dtype_size(bw_dtype dtype) {
    static const uint8_t sizes[] = {BW_DTYPES(BW_DTYPE_SIZE)};
    return sizes[dtype];
}

static inline char bw_dtype_kind(bw_dtype dtype) {
    static const char kinds[] = {BW_DTYPES(BW_DTYPE_KIND)};
    return kinds[dtype];
}

/* The real dtypes that the processor computes in, which float16 is not. */
static inline bool bw_dtype_is_float(bw_dtype dtype) {
    return dtype == BW_FLOAT32 || dtype == BW_FLOAT64;
}

static inline bool bw_dtype_is_complex(bw_dtype dtype) {
    return bw_dtype_kind(dtype) == 'c';
}

/* Any float, float16 included, or complex. */
static inline bool bw_dtype_is_inexact(bw_dtype dtype) {
    return bw_dtype_kind(dtype) == 'f' || bw_dtype_is_complex(dtype);
}

static inline bool bw_dtype_is_signed(bw_dtype dtype) {
    return bw_dtype_kind(dtype) == 'i';
}

static inline bool bw_dtype_is_unsigned(bw_dtype dtype) {
    return bw_dtype_kind(dtype) == 'u';
}

static inline bool bw_dtype_is_integer(bw_dtype dtype) {
    return bw_dtype_is_signed(dtype) || bw_dtype_is_unsigned(dtype);
}

static inline const char *bw_dtype_name(bw_dtype dtype) {
    return bw_dtypes[dtype].name;
}

static inline bw_dtype bw_dtype_part(bw_dtype dtype) {
    return bw_dtypes[dtype].part;
}

static inline bw_dtype bw_dtype_compute(bw_dtype dtype) {
    return bw_dtypes[dtype].compute;
}

/* np.promote_types. */
bw_dtype bw_dtype_promote(bw_dtype a, bw_dtype b);

/* One element of any dtype. Every member starts at the first byte. */
typedef union bw_scalar {
    uint64_t words[2]; /* only a complex128 needs the second */
    uint64_t u64;
    uint32_t u32;
    uint16_t u16;
    uint8_t u8;
    int64_t i64;
    int32_t i32;
    int16_t i16;
    int8_t i8;
    uint8_t boolean;
    bw_element_f16 f16;
    float f32;
    double f64;
    bw_element_c64 c64;
    bw_element_c128 c128;
} bw_scalar;

static inline int bw_dtype_words(bw_dtype dtype) {
    return bw_dtype_size(dtype) > 8 ? 2 : 1;
}

/* Reads one element. The bytes beyond it are zero, so `words` compares two scalars by bits. */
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
    else if (size == 1)
        scalar.u8 = *(const uint8_t *)element;
    else
        memcpy(scalar.words, element, 16);
    return scalar;
}

/* Copies one element. Each size is spelled out here too. */
static inline void bw_element_copy(bw_dtype dtype, void *to, const void *from) {
    int64_t size = bw_dtype_size(dtype);
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 1)
        memcpy(to, from, 1);
    else
        memcpy(to, from, 16);
}

static inline void bw_scalar_store(bw_dtype dtype, void *element, bw_scalar scalar) {
    bw_element_copy(dtype, element, &scalar);
}

/* A bool or an integer, widened. A uint64 wraps. */
int64_t bw_scalar_to_int64(bw_dtype dtype, bw_scalar scalar);

/* An inexact number, widened. */
bw_element_c128 bw_scalar_to_complex(bw_dtype dtype, bw_scalar scalar);

#endif
