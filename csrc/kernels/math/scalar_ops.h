/* The table of scalar ops, from which the loops and the element-wise op descriptors are made. */
#ifndef BW_KERNELS_MATH_SCALAR_OPS_H
#define BW_KERNELS_MATH_SCALAR_OPS_H

/* X(name, arity, dtypes, result, kind, curve)
 *
 * dtypes  A BW_EACH_ list below. scalar_math.h has bw_<name>_<suffix> for each member.
 * result  SAME as the inputs, or BOOL. The first of three inputs is always bool.
 * kind    PLAIN: the compiler can vectorise the scalar function.
 *         VECTOR: vector_math.h has bw_v<name>_<suffix>, which gives the same bits.
 *         SERIAL: one element at a time, in libm or an integer division.
 *         MIXED: VECTOR for floats, and SERIAL for integers.
 * curve   NONE, or the traits of ir/op.h that gradients must know of. LINEAR means piecewise linear. */
// clang-format off
#define BW_SCALAR_OPS(X)                                                      \
    X(add,           2, ALL,      SAME, PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(subtract,      2, NUMBERS,  SAME, PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(multiply,      2, ALL,      SAME, PLAIN,  BILINEAR | HOMOGENEOUS)       \
    X(chain,         2, FLOATS,   SAME, PLAIN,  BILINEAR)                     \
    X(divide,        2, FLOATS,   SAME, PLAIN,  NONE)                         \
    X(floor_divide,  2, NUMBERS,  SAME, SERIAL, LINEAR)                       \
    X(remainder,     2, NUMBERS,  SAME, SERIAL, LINEAR)                       \
    X(fmod,          2, NUMBERS,  SAME, SERIAL, LINEAR)                       \
    X(power,         2, NUMBERS,  SAME, MIXED,  POWER)                        \
    X(float_power,   2, FLOATS,   SAME, SERIAL, POWER)                        \
    X(maximum,       2, ALL,      SAME, PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(minimum,       2, ALL,      SAME, PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(fmax,          2, ALL,      SAME, PLAIN,  LINEAR)                       \
    X(fmin,          2, ALL,      SAME, PLAIN,  LINEAR)                       \
    X(arctan2,       2, FLOATS,   SAME, VECTOR, NONE)                         \
    X(hypot,         2, FLOATS,   SAME, SERIAL, ROOT)                         \
    X(copysign,      2, FLOATS,   SAME, PLAIN,  LINEAR | CORNER)              \
    X(nextafter,     2, FLOATS,   SAME, SERIAL, LINEAR)                       \
    X(logaddexp,     2, FLOATS,   SAME, VECTOR, NONE)                         \
    X(bitwise_and,   2, BITS,     SAME, PLAIN,  LINEAR)                       \
    X(bitwise_or,    2, BITS,     SAME, PLAIN,  LINEAR)                       \
    X(bitwise_xor,   2, BITS,     SAME, PLAIN,  LINEAR)                       \
    X(left_shift,    2, INTEGERS, SAME, PLAIN,  LINEAR)                       \
    X(right_shift,   2, INTEGERS, SAME, PLAIN,  LINEAR)                       \
    X(equal,         2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(not_equal,     2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(less,          2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(less_equal,    2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(greater,       2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(greater_equal, 2, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(isnan,         1, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(isinf,         1, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(isfinite,      1, ALL,      BOOL, PLAIN,  LINEAR)                       \
    X(signbit,       1, FLOATS,   BOOL, PLAIN,  LINEAR)                       \
    X(negative,      1, NUMBERS,  SAME, PLAIN,  LINEAR | HOMOGENEOUS)         \
    X(absolute,      1, ALL,      SAME, PLAIN,  LINEAR | ROOT | HOMOGENEOUS)  \
    X(sign,          1, NUMBERS,  SAME, PLAIN,  LINEAR)                       \
    X(invert,        1, BITS,     SAME, PLAIN,  LINEAR)                       \
    X(reciprocal,    1, NUMBERS,  SAME, PLAIN,  NONE)                         \
    X(sqrt,          1, FLOATS,   SAME, PLAIN,  ROOT)                         \
    X(cbrt,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(exp,           1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(exp2,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(expm1,         1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(log,           1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(log2,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(log10,         1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(log1p,         1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(sin,           1, FLOATS,   SAME, VECTOR, STATIONARY)                   \
    X(cos,           1, FLOATS,   SAME, VECTOR, STATIONARY)                   \
    X(tan,           1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(arcsin,        1, FLOATS,   SAME, VECTOR, STEEP)                        \
    X(arccos,        1, FLOATS,   SAME, VECTOR, STEEP)                        \
    X(arctan,        1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(sinh,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(cosh,          1, FLOATS,   SAME, VECTOR, STATIONARY)                   \
    X(tanh,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(arcsinh,       1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(arccosh,       1, FLOATS,   SAME, VECTOR, STEEP)                        \
    X(arctanh,       1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(floor,         1, ALL,      SAME, PLAIN,  LINEAR)                       \
    X(ceil,          1, ALL,      SAME, PLAIN,  LINEAR)                       \
    X(trunc,         1, ALL,      SAME, PLAIN,  LINEAR)                       \
    X(rint,          1, FLOATS,   SAME, PLAIN,  LINEAR)                       \
    X(erf,           1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(sigmoid,       1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(gelu,          1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(gelu_tanh,     1, FLOATS,   SAME, VECTOR, NONE)                         \
    X(where,         3, ALL,      SAME, PLAIN,  LINEAR | HOMOGENEOUS)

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
#define BW_EACH_ALL(X, ...)     BW_EACH_BITS(X, __VA_ARGS__) BW_EACH_FLOATS(X, __VA_ARGS__)
// clang-format on

typedef enum bw_scalar_op {
#define BW_ENUMERATE(name, ...) BW_SCALAR_##name,
    BW_SCALAR_OPS(BW_ENUMERATE)
#undef BW_ENUMERATE
        BW_SCALAR_OP_COUNT
} bw_scalar_op;

#endif
