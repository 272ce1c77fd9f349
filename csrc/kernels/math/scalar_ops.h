/* The table of scalar ops, from which the loops and the element-wise op descriptors are made. */
#ifndef BW_KERNELS_MATH_SCALAR_OPS_H
#define BW_KERNELS_MATH_SCALAR_OPS_H

/* X(name, arity, dtypes, result, form)
 *
 * dtypes  A BW_EACH_ list below. scalar_math.h has bw_<name>_<suffix> for each member.
 * result  SAME as the inputs, or BOOL. The first of three inputs is always bool.
 * form    PLAIN: the compiler can vectorise the scalar function.
 *         VECTOR: vector_math.h has bw_v<name>_<suffix>, which gives the same bits.
 *         SERIAL: one element at a time, in libm or an integer division.
 *         MIXED: VECTOR for floats, and SERIAL for integers. */
// clang-format off
#define BW_SCALAR_OPS(X)                          \
    X(add,           2, ALL,      SAME, PLAIN)    \
    X(subtract,      2, NUMBERS,  SAME, PLAIN)    \
    X(multiply,      2, ALL,      SAME, PLAIN)    \
    X(chain,         2, FLOATS,   SAME, PLAIN)    \
    X(divide,        2, FLOATS,   SAME, PLAIN)    \
    X(floor_divide,  2, NUMBERS,  SAME, SERIAL)   \
    X(remainder,     2, NUMBERS,  SAME, SERIAL)   \
    X(fmod,          2, NUMBERS,  SAME, SERIAL)   \
    X(power,         2, NUMBERS,  SAME, MIXED)    \
    X(float_power,   2, FLOATS,   SAME, SERIAL)   \
    X(maximum,       2, ALL,      SAME, PLAIN)    \
    X(minimum,       2, ALL,      SAME, PLAIN)    \
    X(fmax,          2, ALL,      SAME, PLAIN)    \
    X(fmin,          2, ALL,      SAME, PLAIN)    \
    X(arctan2,       2, FLOATS,   SAME, VECTOR)   \
    X(hypot,         2, FLOATS,   SAME, SERIAL)   \
    X(copysign,      2, FLOATS,   SAME, PLAIN)    \
    X(nextafter,     2, FLOATS,   SAME, SERIAL)   \
    X(logaddexp,     2, FLOATS,   SAME, VECTOR)   \
    X(bitwise_and,   2, BITS,     SAME, PLAIN)    \
    X(bitwise_or,    2, BITS,     SAME, PLAIN)    \
    X(bitwise_xor,   2, BITS,     SAME, PLAIN)    \
    X(left_shift,    2, INTEGERS, SAME, PLAIN)    \
    X(right_shift,   2, INTEGERS, SAME, PLAIN)    \
    X(equal,         2, ALL,      BOOL, PLAIN)    \
    X(not_equal,     2, ALL,      BOOL, PLAIN)    \
    X(less,          2, ALL,      BOOL, PLAIN)    \
    X(less_equal,    2, ALL,      BOOL, PLAIN)    \
    X(greater,       2, ALL,      BOOL, PLAIN)    \
    X(greater_equal, 2, ALL,      BOOL, PLAIN)    \
    X(isnan,         1, ALL,      BOOL, PLAIN)    \
    X(isinf,         1, ALL,      BOOL, PLAIN)    \
    X(isfinite,      1, ALL,      BOOL, PLAIN)    \
    X(signbit,       1, FLOATS,   BOOL, PLAIN)    \
    X(negative,      1, NUMBERS,  SAME, PLAIN)    \
    X(absolute,      1, ALL,      SAME, PLAIN)    \
    X(sign,          1, NUMBERS,  SAME, PLAIN)    \
    X(invert,        1, BITS,     SAME, PLAIN)    \
    X(reciprocal,    1, NUMBERS,  SAME, PLAIN)    \
    X(sqrt,          1, FLOATS,   SAME, PLAIN)    \
    X(cbrt,          1, FLOATS,   SAME, VECTOR)   \
    X(exp,           1, FLOATS,   SAME, VECTOR)   \
    X(exp2,          1, FLOATS,   SAME, VECTOR)   \
    X(expm1,         1, FLOATS,   SAME, VECTOR)   \
    X(log,           1, FLOATS,   SAME, VECTOR)   \
    X(log2,          1, FLOATS,   SAME, VECTOR)   \
    X(log10,         1, FLOATS,   SAME, VECTOR)   \
    X(log1p,         1, FLOATS,   SAME, VECTOR)   \
    X(sin,           1, FLOATS,   SAME, VECTOR)   \
    X(cos,           1, FLOATS,   SAME, VECTOR)   \
    X(tan,           1, FLOATS,   SAME, VECTOR)   \
    X(arcsin,        1, FLOATS,   SAME, VECTOR)   \
    X(arccos,        1, FLOATS,   SAME, VECTOR)   \
    X(arctan,        1, FLOATS,   SAME, VECTOR)   \
    X(sinh,          1, FLOATS,   SAME, VECTOR)   \
    X(cosh,          1, FLOATS,   SAME, VECTOR)   \
    X(tanh,          1, FLOATS,   SAME, VECTOR)   \
    X(arcsinh,       1, FLOATS,   SAME, VECTOR)   \
    X(arccosh,       1, FLOATS,   SAME, VECTOR)   \
    X(arctanh,       1, FLOATS,   SAME, VECTOR)   \
    X(floor,         1, ALL,      SAME, PLAIN)    \
    X(ceil,          1, ALL,      SAME, PLAIN)    \
    X(trunc,         1, ALL,      SAME, PLAIN)    \
    X(rint,          1, FLOATS,   SAME, PLAIN)    \
    X(erf,           1, FLOATS,   SAME, VECTOR)   \
    X(sigmoid,       1, FLOATS,   SAME, VECTOR)   \
    X(gelu,          1, FLOATS,   SAME, VECTOR)   \
    X(gelu_tanh,     1, FLOATS,   SAME, VECTOR)   \
    X(where,         3, ALL,      SAME, PLAIN)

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
