/* The scalar ops for one float dtype. */

/* Through a whole vector, so that a scalar gets the bits that an array's element would. */
#define ONE_LANE(name) BW_TYPED(bw_v##name)(BW_TYPED(bw_vsplat)(a))[0]
#define VECTOR32_f32(name) ONE_LANE(name)
#define VECTOR32_f64(name) BW_LIBM(name)(a)

// clang-format off
BW_BINARY(add,       a + b)
BW_BINARY(subtract,  a - b)
BW_BINARY(multiply,  a * b)
BW_BINARY(chain,     ((a == 0) | (b == 0)) ? 0 : a * b)
BW_BINARY(divide,    a / b)
BW_BINARY(fmod,      BW_LIBM(fmod)(a, b))
BW_BINARY(power,     b == 2 ? a * a : BW_LIBM(pow)(a, b))
BW_BINARY(maximum,   a != a ? a : (a > b ? a : b))
BW_BINARY(minimum,   a != a ? a : (a < b ? a : b))
BW_BINARY(fmax,      b != b ? a : (a > b ? a : b))
BW_BINARY(fmin,      b != b ? a : (a < b ? a : b))
BW_BINARY(arctan2,   BW_LIBM(atan2)(a, b))
BW_BINARY(hypot,     BW_LIBM(hypot)(a, b))
BW_BINARY(copysign,  BW_LIBM(copysign)(a, b))
BW_BINARY(nextafter, BW_LIBM(nextafter)(a, b))

BW_TEST(isnan,    a != a)
BW_TEST(isinf,    BW_LIBM(fabs)(a) == BW_LIBM(inf)())
BW_TEST(isfinite, BW_LIBM(fabs)(a) < BW_LIBM(inf)())
BW_TEST(signbit,  BW_LIBM(copysign)(1, a) < 0)

BW_UNARY(negative,   -a)
BW_UNARY(absolute,   BW_LIBM(fabs)(a))
BW_UNARY(sign,       a != a ? a : (BW_T)(a > 0) - (BW_T)(a < 0))
BW_UNARY(reciprocal, 1 / a)
BW_UNARY(sqrt,       BW_LIBM(sqrt)(a))
BW_UNARY(cbrt,       BW_LIBM(cbrt)(a))
BW_UNARY(exp2,       BW_LIBM(exp2)(a))
BW_UNARY(expm1,      BW_LIBM(expm1)(a))
BW_UNARY(log2,       BW_LIBM(log2)(a))
BW_UNARY(log10,      BW_LIBM(log10)(a))
BW_UNARY(log1p,      BW_LIBM(log1p)(a))
BW_UNARY(tan,        BW_LIBM(tan)(a))
BW_UNARY(arcsin,     BW_LIBM(asin)(a))
BW_UNARY(arccos,     BW_LIBM(acos)(a))
BW_UNARY(arctan,     BW_LIBM(atan)(a))
BW_UNARY(sinh,       BW_LIBM(sinh)(a))
BW_UNARY(cosh,       BW_LIBM(cosh)(a))
BW_UNARY(arcsinh,    BW_LIBM(asinh)(a))
BW_UNARY(arccosh,    BW_LIBM(acosh)(a))
BW_UNARY(arctanh,    BW_LIBM(atanh)(a))
BW_UNARY(floor,      BW_LIBM(floor)(a))
BW_UNARY(ceil,       BW_LIBM(ceil)(a))
BW_UNARY(trunc,      BW_LIBM(trunc)(a))
BW_UNARY(rint,       BW_LIBM(rint)(a))
BW_UNARY(exp,        ONE_LANE(exp))
BW_UNARY(log,        ONE_LANE(log))
BW_UNARY(tanh,       ONE_LANE(tanh))
BW_UNARY(erf,        ONE_LANE(erf))
BW_UNARY(sigmoid,    ONE_LANE(sigmoid))
BW_UNARY(gelu,       ONE_LANE(gelu))
BW_UNARY(gelu_tanh,  ONE_LANE(gelu_tanh))
BW_UNARY(sin,        BW_TYPED(VECTOR32)(sin))
BW_UNARY(cos,        BW_TYPED(VECTOR32)(cos))

/* NumPy leaves a value that does not fit to the hardware. These give x86-64's answers everywhere: the least
 * int32 or int64, wrapped to the target. */
BW_CAST(i32, BW_INT32,  BW_LIBM(fabs)(a) < (BW_T)0x1p31 ? a : (BW_T)-0x1p31)
BW_CAST(i64, BW_INT64,  BW_LIBM(fabs)(a) < (BW_T)0x1p63 ? a : (BW_T)-0x1p63)
BW_CAST(i8,  BW_INT8,   BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(i16, BW_INT16,  BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(u8,  BW_UINT8,  BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(u16, BW_UINT16, BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(u32, BW_UINT32, BW_TYPED(bw_cast_to_i64)(a))
// clang-format on

BW_INLINE uint64_t BW_TYPED(bw_cast_to_u64)(BW_T a) {
    if (a >= (BW_T)0x1p64) return 0;
    return a >= (BW_T)0x1p63 ? (uint64_t)a : (uint64_t)BW_TYPED(bw_cast_to_i64)(a);
}

/* Takes the divisor's sign, as in Python. */
BW_INLINE BW_T BW_TYPED(bw_remainder)(BW_T a, BW_T b) {
    const BW_T rest = BW_LIBM(fmod)(a, b);
    if (rest == 0) return BW_LIBM(copysign)(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Derived from the remainder, since floor(a / b) is one too high where the division rounds up to a whole. */
BW_INLINE BW_T BW_TYPED(bw_floor_divide)(BW_T a, BW_T b) {
    if (b == 0) return a / b;
    const BW_T rest = BW_LIBM(fmod)(a, b);
    const BW_T nearly_whole = (a - rest) / b - (BW_T)(rest != 0 && (rest < 0) != (b < 0));
    if (nearly_whole == 0) return BW_LIBM(copysign)(0, a / b);
    const BW_T below = BW_LIBM(floor)(nearly_whole);
    return nearly_whole - below > (BW_T)0.5 ? below + 1 : below;
}

BW_INLINE BW_T BW_TYPED(bw_logaddexp)(BW_T a, BW_T b) {
    if (a == b) return a + (BW_T)0.6931471805599453; /* equal infinities have no difference */
    return (a > b ? a : b) + BW_LIBM(log1p)(BW_LIBM(exp)(-BW_LIBM(fabs)(a - b)));
}

#undef ONE_LANE
#undef VECTOR32_f32
#undef VECTOR32_f64
