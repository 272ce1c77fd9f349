/* The scalar ops for one complex dtype, whose parts have BW_PART_SUFFIX. C's own products and quotients are
 * never used: they rescue infinities, which NumPy's do not. */

#define PART BW_PASTE(bw_element_, BW_PART_SUFFIX)
#define OF_PARTS(name) BW_PASTE(name##_, BW_PART_SUFFIX)
#define LIBM(name) OF_PARTS(BW_LIBM)(__builtin_##name)
#define RE(z) (__real__(z))
#define IM(z) (__imag__(z))
#define MAKE(re, im) __builtin_complex((PART)(re), (PART)(im))

/* By the real parts and then the imaginary ones, but a NaN in either is unordered. */
#define PRECEDES(a, b, order)                                                                                \
    (((RE(a) < RE(b)) & !__builtin_isunordered(IM(a), IM(b))) | ((RE(a) == RE(b)) & (IM(a) order IM(b))))

// clang-format off
BW_COMPARISON(equal,         (RE(a) == RE(b)) & (IM(a) == IM(b)))
BW_COMPARISON(not_equal,     !BW_TYPED(bw_equal)(a, b))
BW_COMPARISON(less,          PRECEDES(a, b, <))
BW_COMPARISON(less_equal,    PRECEDES(a, b, <=))
BW_COMPARISON(greater,       PRECEDES(b, a, <))
BW_COMPARISON(greater_equal, PRECEDES(b, a, <=))
BW_TEST(isnan,    __builtin_isunordered(RE(a), IM(a)))
BW_TEST(isinf,    OF_PARTS(bw_isinf)(RE(a)) | OF_PARTS(bw_isinf)(IM(a)))
BW_TEST(isfinite, OF_PARTS(bw_isfinite)(RE(a)) & OF_PARTS(bw_isfinite)(IM(a)))

BW_FUNCTION(BW_T, where, (bw_element_b8 test, BW_T a, BW_T b), MAKE(test ? RE(a) : RE(b), test ? IM(a) : IM(b)))
BW_BINARY(maximum, BW_TYPED(bw_where)(BW_TYPED(bw_isnan)(a) | PRECEDES(b, a, <=), a, b))
BW_BINARY(minimum, BW_TYPED(bw_where)(BW_TYPED(bw_isnan)(a) | PRECEDES(a, b, <=), a, b))
BW_BINARY(fmax,    BW_TYPED(bw_where)(BW_TYPED(bw_isnan)(b) | PRECEDES(b, a, <=), a, b))
BW_BINARY(fmin,    BW_TYPED(bw_where)(BW_TYPED(bw_isnan)(b) | PRECEDES(a, b, <=), a, b))

BW_FUNCTION(PART, real, (BW_T a), RE(a))
BW_FUNCTION(PART, imag, (BW_T a), IM(a))
BW_UNARY(conjugate, MAKE(RE(a), -IM(a)))
BW_UNARY(negative,  MAKE(-RE(a), -IM(a)))
BW_UNARY(rint,      MAKE(LIBM(rint)(RE(a)), LIBM(rint)(IM(a))))
BW_BINARY(add,      MAKE(RE(a) + RE(b), IM(a) + IM(b)))
BW_BINARY(subtract, MAKE(RE(a) - RE(b), IM(a) - IM(b)))

/* NumPy fuses the product of arrays. That of its scalars, and Python's, is the plain one. */
BW_BINARY(multiply, MAKE(OF_PARTS(bw_fma)(RE(a), RE(b), -(IM(a) * IM(b))),
                         OF_PARTS(bw_fma)(RE(a), IM(b), IM(a) * RE(b))))
BW_BINARY(plain_multiply, OF_PARTS(bw_complex)(RE(a) * RE(b) - IM(a) * IM(b), RE(a) * IM(b) + IM(a) * RE(b)))
BW_BINARY(chain, BW_TYPED(bw_where)(((RE(a) == 0) & (IM(a) == 0)) | ((RE(b) == 0) & (IM(b) == 0)), 0,
                                    BW_TYPED(bw_multiply)(a, b)))

BW_UNARY(sqrt,    LIBM(csqrt)(a))
BW_UNARY(log,     LIBM(clog)(a))
BW_UNARY(sin,     LIBM(csin)(a))
BW_UNARY(cos,     LIBM(ccos)(a))
BW_UNARY(tan,     LIBM(ctan)(a))
BW_UNARY(arcsin,  LIBM(casin)(a))
BW_UNARY(arccos,  LIBM(cacos)(a))
BW_UNARY(arctan,  LIBM(catan)(a))
BW_UNARY(sinh,    LIBM(csinh)(a))
BW_UNARY(cosh,    LIBM(ccosh)(a))
BW_UNARY(tanh,    LIBM(ctanh)(a))
BW_UNARY(arcsinh, LIBM(casinh)(a))
BW_UNARY(arccosh, LIBM(cacosh)(a))
BW_UNARY(arctanh, LIBM(catanh)(a))

BW_FUNCTION(BW_T, scale, (BW_T a, PART factor), MAKE(RE(a) * factor, IM(a) * factor))
BW_UNARY(exp2,  LIBM(cexp)(BW_TYPED(bw_scale)(a, (PART)0.693147180559945309417)))
BW_UNARY(log2,  BW_TYPED(bw_scale)(LIBM(clog)(a), (PART)1.442695040888963407360))
BW_UNARY(log10, BW_TYPED(bw_scale)(LIBM(clog)(a), (PART)0.434294481903251827651))
BW_UNARY(log1p, MAKE(LIBM(log)(LIBM(hypot)(RE(a) + 1, IM(a))), LIBM(atan2)(IM(a), RE(a) + 1)))

#define OF_REAL_PART(suffix, dtype, ...) BW_CAST(suffix, dtype, OF_PARTS(bw_cast_to_##suffix)(RE(a)))
BW_EACH_NUMBERS(OF_REAL_PART, 0)
OF_REAL_PART(f16, BW_FLOAT16, 0)
#undef OF_REAL_PART
BW_CAST(b8,   BW_BOOL,       (RE(a) != 0) | (IM(a) != 0))
BW_CAST(c64,  BW_COMPLEX64,  bw_complex_f32((float)RE(a), (float)IM(a)))
BW_CAST(c128, BW_COMPLEX128, bw_complex_f64(RE(a), IM(a)))
// clang-format on

/* The larger part is taken out, so that no square overflows. */
BW_INLINE PART BW_TYPED(bw_absolute)(BW_T a) {
    const PART x = LIBM(fabs)(RE(a)), y = LIBM(fabs)(IM(a));
    const PART larger = x > y ? x : y, smaller = x > y ? y : x;
    const PART ratio = smaller / (larger == 0 ? 1 : larger);
    const PART length = larger * LIBM(sqrt)(OF_PARTS(bw_fma)(ratio, ratio, 1));
    return BW_TYPED(bw_isinf)(a) ? LIBM(inf)() : length;
}

/* Smith's method, which scales by the divisor's larger part. Its two cases are one, by choices that
 * vectorise. */
BW_INLINE BW_T BW_TYPED(bw_divide)(BW_T a, BW_T b) {
    const bool is_flat = LIBM(fabs)(RE(b)) >= LIBM(fabs)(IM(b));
    const PART larger = is_flat ? RE(b) : IM(b), smaller = is_flat ? IM(b) : RE(b);
    const PART along = is_flat ? RE(a) : IM(a), across = is_flat ? IM(a) : RE(a);
    const PART ratio = smaller / larger, scale = 1 / (larger + smaller * ratio);
    const PART turned = along * ratio, im = is_flat ? across - turned : turned - across;
    return BW_TYPED(bw_where)(BW_TYPED(bw_cast_to_b8)(b), MAKE((along + across * ratio) * scale, im * scale),
                              BW_TYPED(bw_scale)(a, LIBM(inf)()));
}

BW_INLINE BW_T BW_TYPED(bw_reciprocal)(BW_T a) {
    const bool is_flat = LIBM(fabs)(RE(a)) >= LIBM(fabs)(IM(a));
    const PART larger = is_flat ? RE(a) : IM(a), smaller = is_flat ? IM(a) : RE(a);
    const PART ratio = smaller / larger, divisor = larger + smaller * ratio;
    return MAKE((is_flat ? 1 : ratio) / divisor, -(is_flat ? ratio : 1) / divisor);
}

BW_INLINE BW_T BW_TYPED(bw_sign)(BW_T a) {
    const PART length = LIBM(hypot)(RE(a), IM(a)), nan = LIBM(nan)("");
    if (length == 0) return 0;
    if (length != LIBM(inf)()) return MAKE(RE(a) / length, IM(a) / length);
    if (!OF_PARTS(bw_isinf)(RE(a))) return MAKE(0, LIBM(copysign)(1, IM(a)));
    return OF_PARTS(bw_isinf)(IM(a)) ? MAKE(nan, nan) : MAKE(LIBM(copysign)(1, RE(a)), 0);
}

/* Whether exp(re) * (cos(im) + i sin(im)) meets no infinity on its way. */
BW_INLINE bool BW_TYPED(bw_has_plain_exp)(BW_T a) {
    const PART limit = sizeof(PART) == sizeof(float) ? 87 : 708;
    return (LIBM(fabs)(RE(a)) < limit) & OF_PARTS(bw_isfinite)(IM(a));
}

BW_INLINE BW_T BW_TYPED(bw_exp)(BW_T a) {
    if (!BW_TYPED(bw_has_plain_exp)(a)) return LIBM(cexp)(a);
    return BW_TYPED(bw_scale)(MAKE(OF_PARTS(bw_cos)(IM(a)), OF_PARTS(bw_sin)(IM(a))),
                              OF_PARTS(bw_exp)(RE(a)));
}

/* cos(y) - 1 is -2 sin(y / 2)^2, which does not cancel. */
BW_INLINE BW_T BW_TYPED(bw_expm1)(BW_T a) {
    const PART half_sine = LIBM(sin)(IM(a) / 2);
    return OF_PARTS(bw_complex)(LIBM(expm1)(RE(a)) * LIBM(cos)(IM(a)) - 2 * half_sine * half_sine,
                                LIBM(exp)(RE(a)) * LIBM(sin)(IM(a)));
}

/* By squaring, from a product with one. */
BW_INLINE BW_T BW_TYPED(bw_natural_power)(BW_T a, int exponent) {
    BW_T result = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1) result = BW_TYPED(bw_plain_multiply)(result, a);
        a = BW_TYPED(bw_plain_multiply)(a, a);
    }
    return result;
}

BW_INLINE BW_T BW_TYPED(bw_power)(BW_T a, BW_T b) {
    if (b == 0) return 1;
    if (a == 0) return RE(b) > 0 ? 0 : MAKE(LIBM(nan)(""), LIBM(nan)(""));
    if (IM(b) != 0 || !(LIBM(fabs)(RE(b)) < 100) || RE(b) != (PART)(int)RE(b)) return LIBM(cpow)(a, b);
    const int exponent = (int)RE(b);
    if (exponent < 0) return BW_TYPED(bw_divide)(1, BW_TYPED(bw_natural_power)(a, -exponent));
    if (exponent > 3) return BW_TYPED(bw_natural_power)(a, exponent);
    /* Without the product with one, which would spoil an infinity. */
    BW_T result = a;
    for (int factors = 1; factors < exponent; factors++)
        result = BW_TYPED(bw_plain_multiply)(a, result);
    return result;
}

BW_BINARY(float_power, BW_TYPED(bw_power)(a, b))

#undef PART
#undef OF_PARTS
#undef LIBM
#undef RE
#undef IM
#undef MAKE
#undef PRECEDES
