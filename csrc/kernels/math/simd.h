/* Vectors of floats, as wide as the including file's ISA flags allow.
 *
 * They are the compiler's vector extensions, so + - * / and comparisons work on them, and v[i] is a
 * lane. Each function in simd.inc exists twice, as bw_vload_f32 and bw_vload_f64 for example.
 * Generated code includes this header, so it avoids immintrin.h, which is slow to compile. */
#ifndef BW_KERNELS_MATH_SIMD_H
#define BW_KERNELS_MATH_SIMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/dtype.h"

#if defined(__AVX512F__)
#define BW_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define BW_VECTOR_BYTES 32
#else
#define BW_VECTOR_BYTES 16
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define BW_HAS_FMA 1
#else
#define BW_HAS_FMA 0
#endif

enum { BW_LANES_f32 = BW_VECTOR_BYTES / 4, BW_LANES_f64 = BW_VECTOR_BYTES / 8 };

typedef float bw_vf32 __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef double bw_vf64 __attribute__((vector_size(BW_VECTOR_BYTES)));

/* A float vector's bits. As a mask, each lane is all ones or all zeros: cast a comparison to it. */
typedef uint32_t bw_vbits_f32 __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef uint64_t bw_vbits_f64 __attribute__((vector_size(BW_VECTOR_BYTES)));

#define BW_INLINE static inline __attribute__((always_inline, unused))
#define BW_UNROLL _Pragma("GCC unroll 16")
#define BW_NO_UNROLL _Pragma("GCC unroll 1")

/* Keeps the compiler from loading a vector again for each of its uses. */
#if defined(__x86_64__)
#define BW_KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define BW_KEEP_IN_REGISTER(vector) (void)(vector)
#endif

/* A template is a .inc file that is included once per dtype, with BW_SUFFIX set to f32, i8, ...
 * In it, BW_TYPED(bw_vload) is bw_vload_f32, BW_T the element type and BW_V the vector type. */
#define BW_PASTE_(a, b) a##b
#define BW_PASTE(a, b) BW_PASTE_(a, b)
#define BW_TYPED(name) BW_PASTE(name##_, BW_SUFFIX)
#define BW_T BW_TYPED(bw_element)
#define BW_V BW_PASTE(bw_v, BW_SUFFIX)
#define BW_VBITS BW_TYPED(bw_vbits)
#define BW_LANES BW_TYPED(BW_LANES)

/* BW_X86(max, 256) is __builtin_ia32_maxps256 or __builtin_ia32_maxpd256. */
#define BW_X86_PACKED_f32 ps
#define BW_X86_PACKED_f64 pd
#define BW_X86_MNEMONIC_f32 "ps"
#define BW_X86_MNEMONIC_f64 "pd"
#define BW_X86(name, width) BW_PASTE(BW_PASTE(__builtin_ia32_##name, BW_TYPED(BW_X86_PACKED)), width)
#define BW_X86_CURRENT_ROUNDING 4
#if defined(__clang__)
#define BW_X86_512(name, a, b) BW_X86(name, 512)(a, b, BW_X86_CURRENT_ROUNDING)
#else
#define BW_X86_512(name, a, b) BW_X86(name, 512_mask)(a, b, a, -1, BW_X86_CURRENT_ROUNDING)
#endif
typedef int bw_x86_mask_f32 __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef long long bw_x86_mask_f64 __attribute__((vector_size(BW_VECTOR_BYTES)));

/* An operand of a NEON instruction. Where C goes lane by lane, gcc often leaves the lanes apart. */
#define BW_NEON_LANES_f32 ".4s"
#define BW_NEON_LANES_f64 ".2d"
#define BW_NEON(operand) "%" #operand BW_TYPED(BW_NEON_LANES)

/* BW_LIBM(sqrt) is sqrtf or sqrt, with no need for math.h. */
#define BW_LIBM_f32(name) name##f
#define BW_LIBM_f64(name) name
#define BW_LIBM(name) BW_TYPED(BW_LIBM)(__builtin_##name)

#define BW_SUFFIX f32
#include "kernels/math/simd.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "kernels/math/simd.inc"
#undef BW_SUFFIX

#endif
