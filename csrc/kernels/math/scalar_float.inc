/* The scalar ops for one float dtype. */

/* Through a whole vector, so that a scalar gets the bits that an array's element would. */
#define ONE_LANE(name) BW_TYPED(bw_v##name)(BW_TYPED(bw_vsplat)(a))[0]
#define ONE_PAIR(name) BW_TYPED(bw_v##name)(BW_TYPED(bw_vsplat)(a), BW_TYPED(bw_vsplat)(b))[0]

// clang-format off
BW_BINARY(add,       a + b)
BW_BINARY(subtract,  a - b)
BW_BINARY(multiply,  a * b)
BW_BINARY(chain,     ((a == 0) | (b == 0)) ? 0 : a * b)
BW_BINARY(divide,    a / b)
BW_BINARY(power,     ONE_PAIR(power))
BW_BINARY(float_power, b == 2 ? a * a : BW_LIBM(pow)(a, b))
BW_BINARY(maximum,   a != a ? a : (a > b ? a : b))
BW_BINARY(minimum,   a != a ? a : (a < b ? a : b))
BW_BINARY(fmax,      b != b ? a : (a > b ? a : b))
BW_BINARY(fmin,      b != b ? a : (a < b ? a : b))
BW_BINARY(arctan2,   ONE_PAIR(arctan2))
BW_BINARY(logaddexp, ONE_PAIR(logaddexp))
BW_BINARY(polygamma, ONE_PAIR(polygamma))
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
BW_UNARY(cbrt,       ONE_LANE(cbrt))
BW_UNARY(exp2,       ONE_LANE(exp2))
BW_UNARY(expm1,      ONE_LANE(expm1))
BW_UNARY(log2,       ONE_LANE(log2))
BW_UNARY(log10,      ONE_LANE(log10))
BW_UNARY(log1p,      ONE_LANE(log1p))
BW_UNARY(tan,        ONE_LANE(tan))
BW_UNARY(arcsin,     ONE_LANE(arcsin))
BW_UNARY(arccos,     ONE_LANE(arccos))
BW_UNARY(arctan,     ONE_LANE(arctan))
BW_UNARY(sinh,       ONE_LANE(sinh))
BW_UNARY(cosh,       ONE_LANE(cosh))
BW_UNARY(arcsinh,    ONE_LANE(arcsinh))
BW_UNARY(arccosh,    ONE_LANE(arccosh))
BW_UNARY(arctanh,    ONE_LANE(arctanh))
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
BW_UNARY(sin,        ONE_LANE(sin))
BW_UNARY(cos,        ONE_LANE(cos))

/* NumPy leaves a value that does not fit to the hardware, so these give the hardware's answers. */
#if defined(__aarch64__)
/* The nearest value that fits, and zero for NaN. */
#define SATURATED(type, least, most) \
    (a != a ? 0 : a <= (BW_T)(least) ? (least) : a >= (BW_T)(most) ? (most) : (type)a)
BW_CAST(i32, BW_INT32,  SATURATED(int32_t,  INT32_MIN, INT32_MAX))
BW_CAST(i64, BW_INT64,  SATURATED(int64_t,  INT64_MIN, INT64_MAX))
BW_CAST(u32, BW_UINT32, SATURATED(uint32_t, 0,         UINT32_MAX))
BW_CAST(u64, BW_UINT64, SATURATED(uint64_t, 0,         UINT64_MAX))
#undef SATURATED
#else
/* The least int32 or int64, wrapped to the target. */
BW_CAST(i32, BW_INT32,  BW_LIBM(fabs)(a) < (BW_T)0x1p31 ? a : (BW_T)-0x1p31)
BW_CAST(i64, BW_INT64,  BW_LIBM(fabs)(a) < (BW_T)0x1p63 ? a : (BW_T)-0x1p63)
BW_CAST(u32, BW_UINT32, BW_TYPED(bw_cast_to_i64)(a))

BW_INLINE uint64_t BW_TYPED(bw_cast_to_u64)(BW_T a) {
    if (a >= (BW_T)0x1p64) return 0;
    return a >= (BW_T)0x1p63 ? (uint64_t)a : (uint64_t)BW_TYPED(bw_cast_to_i64)(a);
}
#endif
BW_CAST(i8,  BW_INT8,   BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(i16, BW_INT16,  BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(u8,  BW_UINT8,  BW_TYPED(bw_cast_to_i32)(a))
BW_CAST(u16, BW_UINT16, BW_TYPED(bw_cast_to_i32)(a))
// clang-format on

/* A fused product takes a whole quotient away exactly, even one that rounding has made one too high. */
BW_INLINE BW_T BW_TYPED(bw_fmod)(BW_T a, BW_T b) {
    const BW_T dividend = BW_LIBM(fabs)(a), divisor = BW_LIBM(fabs)(b), quotient = dividend / divisor;
    const bool is_exact = quotient < (BW_T)(sizeof(BW_T) == 4 ? 0x1p23 : 0x1p52) && divisor < BW_LIBM(inf)();
    if (!BW_HAS_FMA || !is_exact) return BW_LIBM(fmod)(a, b);
    const BW_T rest = BW_TYPED(bw_fma)(-BW_LIBM(trunc)(quotient), divisor, dividend);
    return BW_LIBM(copysign)(rest < 0 ? rest + divisor : rest, a);
}

/* Takes the divisor's sign, as in Python. */
BW_INLINE BW_T BW_TYPED(bw_remainder)(BW_T a, BW_T b) {
    const BW_T rest = BW_TYPED(bw_fmod)(a, b);
    if (rest == 0) return BW_LIBM(copysign)(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Derived from the remainder, since floor(a / b) is one too high where the division rounds up to a whole. */
BW_INLINE BW_T BW_TYPED(bw_floor_divide)(BW_T a, BW_T b) {
    if (b == 0) return a / b;
    const BW_T rest = BW_TYPED(bw_fmod)(a, b);
    const BW_T nearly_whole = (a - rest) / b - (BW_T)(rest != 0 && (rest < 0) != (b < 0));
    if (nearly_whole == 0) return BW_LIBM(copysign)(0, a / b);
    const BW_T below = BW_LIBM(floor)(nearly_whole);
    return nearly_whole - below > (BW_T)0.5 ? below + 1 : below;
}

#undef ONE_LANE
#undef ONE_PAIR
