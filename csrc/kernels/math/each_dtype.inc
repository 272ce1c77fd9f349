/* Includes the template that BW_TEMPLATE names once for each dtype. BW_KIND tells it which kind that is. */

#define BW_KIND_BOOL 1
#define BW_KIND_INTEGER 2
#define BW_KIND_FLOAT 3
#define BW_KIND_HALF 4
#define BW_KIND_COMPLEX 5

// NOLINTBEGIN(readability-duplicate-include)
#define BW_KIND BW_KIND_BOOL
#define BW_SUFFIX b8
#include BW_TEMPLATE
#undef BW_SUFFIX
#undef BW_KIND

#define BW_KIND BW_KIND_INTEGER
#define BW_SUFFIX i8
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX i16
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX i32
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX i64
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX u8
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX u16
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX u32
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX u64
#include BW_TEMPLATE
#undef BW_SUFFIX
#undef BW_KIND

#define BW_KIND BW_KIND_FLOAT
#define BW_SUFFIX f32
#include BW_TEMPLATE
#undef BW_SUFFIX
#define BW_SUFFIX f64
#include BW_TEMPLATE
#undef BW_SUFFIX
#undef BW_KIND

#define BW_KIND BW_KIND_HALF
#define BW_SUFFIX f16
#include BW_TEMPLATE
#undef BW_SUFFIX
#undef BW_KIND

#define BW_KIND BW_KIND_COMPLEX
#define BW_SUFFIX c64
#define BW_PART_SUFFIX f32
#include BW_TEMPLATE
#undef BW_PART_SUFFIX
#undef BW_SUFFIX
#define BW_SUFFIX c128
#define BW_PART_SUFFIX f64
#include BW_TEMPLATE
#undef BW_PART_SUFFIX
#undef BW_SUFFIX
#undef BW_KIND
// NOLINTEND(readability-duplicate-include)

#undef BW_TEMPLATE
