/* The scalar ops for one dtype: those that the real kinds share, then its own kind's. */
// clang-format off

#if BW_KIND == BW_KIND_COMPLEX
#include "kernels/math/scalar_complex.inc"
#else

#if BW_KIND == BW_KIND_BOOL
#define VALUE(x) ((x) != 0)
#elif BW_KIND == BW_KIND_HALF
#define VALUE(x) bw_half_to_float(x)
#else
#define VALUE(x) (x)
#endif

BW_COMPARISON(equal,         VALUE(a) == VALUE(b))
BW_COMPARISON(not_equal,     VALUE(a) != VALUE(b))
BW_COMPARISON(less,          VALUE(a) < VALUE(b))
BW_COMPARISON(less_equal,    VALUE(a) <= VALUE(b))
BW_COMPARISON(greater,       VALUE(a) > VALUE(b))
BW_COMPARISON(greater_equal, VALUE(a) >= VALUE(b))
BW_FUNCTION(BW_T, where, (bw_element_b8 test, BW_T a, BW_T b), test ? a : b)
BW_CAST(b8, BW_BOOL, VALUE(a) != 0)
BW_EACH_FLOATS(BW_CAST, VALUE(a))
BW_EACH_COMPLEX(BW_CAST, VALUE(a))
#if BW_KIND == BW_KIND_HALF
BW_CAST(f16, BW_FLOAT16, a)
#else
BW_CAST(f16, BW_FLOAT16, sizeof a == 8 ? bw_half_from_double((double)a) : bw_half_from_float((float)VALUE(a)))
#endif

#if BW_KIND == BW_KIND_FLOAT
#include "kernels/math/scalar_float.inc"
#elif BW_KIND == BW_KIND_HALF
#include "kernels/math/scalar_half.inc"
#else
BW_EACH_INTEGERS(BW_CAST, VALUE(a))
BW_BINARY(maximum,     VALUE(a > b ? a : b))
BW_BINARY(minimum,     VALUE(a < b ? a : b))
BW_BINARY(fmax,        BW_TYPED(bw_maximum)(a, b))
BW_BINARY(fmin,        BW_TYPED(bw_minimum)(a, b))
BW_BINARY(bitwise_and, VALUE(a) & VALUE(b))
BW_BINARY(bitwise_or,  VALUE(a | b))
BW_BINARY(bitwise_xor, VALUE(a) ^ VALUE(b))
BW_TEST(isnan,    false)
BW_TEST(isinf,    false)
BW_TEST(isfinite, true)
BW_UNARY(floor, a)
BW_UNARY(ceil,  a)
BW_UNARY(trunc, a)
#endif

#if BW_KIND == BW_KIND_INTEGER
#include "kernels/math/scalar_integer.inc"
#elif BW_KIND == BW_KIND_BOOL
BW_BINARY(add,      BW_TYPED(bw_maximum)(a, b))
BW_BINARY(multiply, BW_TYPED(bw_minimum)(a, b))
BW_UNARY(absolute,  a != 0)
BW_UNARY(invert,    a == 0)
#endif

#undef VALUE
#endif
