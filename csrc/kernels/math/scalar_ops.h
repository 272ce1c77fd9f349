/* The table of scalar ops, from which the loops and the element-wise op descriptors are made. */
#ifndef BW_KERNELS_MATH_SCALAR_OPS_H
#define BW_KERNELS_MATH_SCALAR_OPS_H

/* X(name, arity, dtypes, result, kind, complex, curve)
 *
 * dtypes  A BW_EACH_ list below. scalar_math.h has bw_<name>_<suffix> for each member. An op on
 *         float32 takes float16 too, between casts.
 * result  SAME as the inputs, BOOL, their real PART, or a complex PAIR of them. The first of three inputs is
 * always bool. kind    PLAIN: the compiler can vectorise the scalar function. VECTOR: vector_math.h has
 * bw_v<name>_<suffix>, which gives the same bits. SERIAL: one element at a time, in libm or an integer
 * division. MIXED: VECTOR for floats, and SERIAL for integers. complex The kind of its loops for complex
 * dtypes, or NO. Those of kind VECTOR are in complex_loops.inc. curve   NONE, or the traits of ir/op.h that
 * gradients must know of. LINEAR means piecewise linear. */
// clang-format off
#define BW_SCALAR_OPS(X)                                                              \
    X(add,           2, REAL,     SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(subtract,      2, NUMBERS,  SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(multiply,      2, REAL,     SAME, PLAIN,  PLAIN,  BILINEAR | HOMOGENEOUS)       \
    X(chain,         2, FLOATS,   SAME, PLAIN,  PLAIN,  BILINEAR)                     \
    X(divide,        2, FLOATS,   SAME, PLAIN,  PLAIN,  NONE)                         \
    X(floor_divide,  2, NUMBERS,  SAME, SERIAL, NO,     LINEAR)                       \
    X(remainder,     2, NUMBERS,  SAME, SERIAL, NO,     LINEAR)                       \
    X(fmod,          2, NUMBERS,  SAME, SERIAL, NO,     LINEAR)                       \
    X(power,         2, NUMBERS,  SAME, MIXED,  SERIAL, POWER)                        \
    X(float_power,   2, FLOATS,   SAME, SERIAL, SERIAL, POWER)                        \
    X(maximum,       2, REAL,     SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(minimum,       2, REAL,     SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(fmax,          2, REAL,     SAME, PLAIN,  PLAIN,  LINEAR)                       \
    X(fmin,          2, REAL,     SAME, PLAIN,  PLAIN,  LINEAR)                       \
    X(arctan2,       2, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(hypot,         2, FLOATS,   SAME, SERIAL, NO,     ROOT)                         \
    X(copysign,      2, FLOATS,   SAME, PLAIN,  NO,     LINEAR | CORNER)              \
    X(nextafter,     2, FLOATS,   SAME, SERIAL, NO,     LINEAR)                       \
    X(logaddexp,     2, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(bitwise_and,   2, BITS,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(bitwise_or,    2, BITS,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(bitwise_xor,   2, BITS,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(left_shift,    2, INTEGERS, SAME, PLAIN,  NO,     LINEAR)                       \
    X(right_shift,   2, INTEGERS, SAME, PLAIN,  NO,     LINEAR)                       \
    X(equal,         2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(not_equal,     2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(less,          2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(less_equal,    2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(greater,       2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(greater_equal, 2, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(isnan,         1, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(isinf,         1, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(isfinite,      1, REAL,     BOOL, PLAIN,  PLAIN,  LINEAR)                       \
    X(signbit,       1, FLOATS,   BOOL, PLAIN,  NO,     LINEAR)                       \
    X(negative,      1, NUMBERS,  SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(absolute,      1, REAL,     PART, PLAIN,  PLAIN,  LINEAR | ROOT | HOMOGENEOUS)  \
    X(sign,          1, NUMBERS,  SAME, PLAIN,  SERIAL, LINEAR)                       \
    X(invert,        1, BITS,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(reciprocal,    1, NUMBERS,  SAME, PLAIN,  PLAIN,  NONE)                         \
    X(sqrt,          1, FLOATS,   SAME, PLAIN,  SERIAL, ROOT)                         \
    X(cbrt,          1, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(exp,           1, FLOATS,   SAME, VECTOR, VECTOR, NONE)                         \
    X(exp2,          1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(expm1,         1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(log,           1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(log2,          1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(log10,         1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(log1p,         1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(sin,           1, FLOATS,   SAME, VECTOR, SERIAL, STATIONARY)                   \
    X(cos,           1, FLOATS,   SAME, VECTOR, SERIAL, STATIONARY)                   \
    X(tan,           1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(arcsin,        1, FLOATS,   SAME, VECTOR, SERIAL, STEEP)                        \
    X(arccos,        1, FLOATS,   SAME, VECTOR, SERIAL, STEEP)                        \
    X(arctan,        1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(sinh,          1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(cosh,          1, FLOATS,   SAME, VECTOR, SERIAL, STATIONARY)                   \
    X(tanh,          1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(arcsinh,       1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(arccosh,       1, FLOATS,   SAME, VECTOR, SERIAL, STEEP)                        \
    X(arctanh,       1, FLOATS,   SAME, VECTOR, SERIAL, NONE)                         \
    X(floor,         1, REAL,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(ceil,          1, REAL,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(trunc,         1, REAL,     SAME, PLAIN,  NO,     LINEAR)                       \
    X(rint,          1, FLOATS,   SAME, PLAIN,  PLAIN,  LINEAR)                       \
    X(erf,           1, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(sigmoid,       1, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(gelu,          1, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(gelu_tanh,     1, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(polygamma,     2, FLOATS,   SAME, VECTOR, NO,     NONE)                         \
    X(conjugate,     1, NONE,     SAME, PLAIN,  PLAIN,  LINEAR)                       \
    X(real,          1, NONE,     PART, PLAIN,  PLAIN,  LINEAR)                       \
    X(imag,          1, NONE,     PART, PLAIN,  PLAIN,  LINEAR)                       \
    X(complex,       2, FLOATS,   PAIR, PLAIN,  NO,     LINEAR)                       \
    X(where,         3, REAL,     SAME, PLAIN,  PLAIN,  LINEAR | HOMOGENEOUS)

/* X(suffix, dtype, ...) for each dtype of a set. */
#define BW_EACH_INTEGERS(X, ...)   \
    X(i8,  BW_INT8,   __VA_ARGS__) \
    X(i16, BW_INT16,  __VA_ARGS__) \
    X(i32, BW_INT32,  __VA_ARGS__) \
    X(i64, BW_INT64,  __VA_ARGS__) \
    X(u8,  BW_UINT8,  __VA_ARGS__) \
    X(u16, BW_UINT16, __VA_ARGS__) \
    X(u32, BW_UINT32, __VA_ARGS__) \
    X(u64, BW_UINT64, __VA_ARGS__)
#define BW_EACH_FLOATS(X, ...)  X(f32, BW_FLOAT32, __VA_ARGS__) X(f64, BW_FLOAT64, __VA_ARGS__)
#define BW_EACH_BITS(X, ...)    X(b8, BW_BOOL, __VA_ARGS__) BW_EACH_INTEGERS(X, __VA_ARGS__)
#define BW_EACH_NUMBERS(X, ...) BW_EACH_INTEGERS(X, __VA_ARGS__) BW_EACH_FLOATS(X, __VA_ARGS__)
#define BW_EACH_REAL(X, ...)    BW_EACH_BITS(X, __VA_ARGS__) BW_EACH_FLOATS(X, __VA_ARGS__)
#define BW_EACH_NONE(X, ...)
#define BW_EACH_COMPLEX(X, ...) X(c64, BW_COMPLEX64, __VA_ARGS__) X(c128, BW_COMPLEX128, __VA_ARGS__)
#define BW_EACH_DTYPE(X, ...) \
    BW_EACH_REAL(X, __VA_ARGS__) X(f16, BW_FLOAT16, __VA_ARGS__) BW_EACH_COMPLEX(X, __VA_ARGS__)
// clang-format on

typedef enum bw_scalar_op {
#define BW_ENUMERATE(name, ...) BW_SCALAR_##name,
    BW_SCALAR_OPS(BW_ENUMERATE)
#undef BW_ENUMERATE
        BW_SCALAR_OP_COUNT
} bw_scalar_op;

#endif
