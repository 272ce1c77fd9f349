/* The scalar ops for float16 that are not just the float32 op between two casts, and those that combine. */

// clang-format off
BW_BINARY(add,      bw_half_from_float(VALUE(a) + VALUE(b)))
BW_BINARY(multiply, bw_half_from_float(VALUE(a) * VALUE(b)))
BW_TEST(isnan,      (a & ~BW_HALF_SIGN) > BW_HALF_INFINITY)
BW_BINARY(maximum,  bw_isnan_f16(a) || VALUE(a) >= VALUE(b) ? a : b)
BW_BINARY(minimum,  bw_isnan_f16(a) || VALUE(a) <= VALUE(b) ? a : b)
// clang-format on

#define BY_FLOAT32(suffix, dtype, ...) BW_CAST(suffix, dtype, bw_cast_to_##suffix##_f32(VALUE(a)))
BW_EACH_INTEGERS(BY_FLOAT32, 0)
#undef BY_FLOAT32

BW_INLINE BW_T bw_nextafter_f16(BW_T a, BW_T b) {
    if (bw_isnan_f16(a) || bw_isnan_f16(b)) return bw_add_f16(a, b);
    if (VALUE(a) == VALUE(b)) return a;
    if (VALUE(a) == 0) return (b & BW_HALF_SIGN) | 1;
    return (VALUE(a) < VALUE(b)) == (VALUE(a) > 0) ? a + 1 : a - 1;
}
