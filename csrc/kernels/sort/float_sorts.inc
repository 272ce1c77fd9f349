/* Defines the table that BW_FLOAT_SORTS names, for the including file's ISA. */

#include "core/interrupts.h"
#include "kernels/math/row_math.h"
#include "kernels/sort/sort.h"

#define BW_SUFFIX f32
#include "kernels/sort/quicksort.inc"
#undef BW_SUFFIX
#define BW_SUFFIX f64
#include "kernels/sort/quicksort.inc" // NOLINT(readability-duplicate-include)
#undef BW_SUFFIX

const bw_float_sort BW_FLOAT_SORTS[BW_DTYPE_COUNT] = {[BW_FLOAT32] = sort_f32, [BW_FLOAT64] = sort_f64};
