/* The kernels of convolution and pooling, compiled once for each ISA into the table BW_IMAGE_KERNELS. */
#include "kernels/convolution/image_kernels.h"
#include "kernels/math/simd.h"

enum {
    CACHE_LINE = 64,
    PANEL_ROW_BYTES = BW_TILE_VECTORS * BW_VECTOR_BYTES,
    SHORT_TILE_ROWS = 4, /* a tile of fewer would only wait for its own sums */
    TERMS_PER_TURN = 4,  /* each turn prefetches */
};

#define BW_SUFFIX f32
#include "kernels/convolution/indirect.inc"
#include "kernels/convolution/pooling.inc"
#include "kernels/convolution/winograd.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "kernels/convolution/indirect.inc" // NOLINT(readability-duplicate-include)
#include "kernels/convolution/pooling.inc"  // NOLINT(readability-duplicate-include)
#undef BW_SUFFIX

const bw_image_kernels BW_IMAGE_KERNELS[2] = {
    {strip_f32, lanewise_strip_f32, pool_f32, unpool_f32, transform_kernel, transform_input, transform_sums},
    {strip_f64, lanewise_strip_f64, pool_f64, unpool_f64, NULL, NULL, NULL},
};
