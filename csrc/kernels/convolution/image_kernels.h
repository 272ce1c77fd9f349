/* The single-threaded parts of convolution and pooling, which are compiled for each instruction set. */
#ifndef BW_KERNELS_CONVOLUTION_IMAGE_KERNELS_H
#define BW_KERNELS_CONVOLUTION_IMAGE_KERNELS_H

#include "core/interrupts.h"
#include "core/isa.h"
#include "kernels/linalg/gemm_kernels.h"

/* Some rows of an indirect product (see indirect.h), times one slice of one panel. Offsets are in bytes. */
typedef struct bw_strip {
    const char *left, *panel;
    char *out;
    const int64_t *left_rows, *out_rows, *terms;
    int64_t rows, depth, columns;
    uintptr_t next_panel; /* to prefetch */
    bool adds;            /* to what earlier slices left in `out` */
} bw_strip;

typedef void (*bw_strip_kernel)(const bw_strip *strip);

/* One window of a bw_pooling, less its padding. It is not empty. */
typedef struct bw_pool_window {
    char *keys, *values, *pooled;
    int64_t rows, columns, channels, row_step; /* in elements */
} bw_pool_window;

/* Whether Ctrl-C ends a window before this row. Only a very tall one asks. */
static inline bool bw_pool_stops_at(int64_t row) {
    return __builtin_expect((row & 0xFF) == 0xFF, 0) && bw_is_interrupted();
}

/* The sides of Winograd's tiles, and the areas of those and of the kernel. */
enum {
    BW_WINOGRAD_IN = 6,
    BW_WINOGRAD_OUT = 4,
    BW_WINOGRAD_POSITIONS = BW_WINOGRAD_IN * BW_WINOGRAD_IN,
    BW_WINOGRAD_PIXELS = BW_WINOGRAD_OUT * BW_WINOGRAD_OUT,
    BW_WINOGRAD_TAPS = 9,
};

typedef struct bw_image_kernels {
    bw_strip_kernel strip, lanewise_strip;
    void (*pool)(const bw_pool_window *window);
    void (*unpool)(const bw_pool_window *window); /* adds to the values */

    /* Winograd's transforms, for float32 alone. Positions are `step` bytes apart, and hold whole vectors. The
     * taps follow one another, `tap_bytes` each. The last gives false if a result may not be finite. */
    void (*transform_kernel)(const char *taps, int64_t tap_bytes, char *positions, int64_t step);
    void (*transform_input)(char *const pixels[], int64_t channels, char *positions, int64_t step);
    bool (*transform_sums)(const char *positions, int64_t step, int64_t channels, char *const pixels[]);
} bw_image_kernels;

/* For float32, then float64. */
extern const bw_image_kernels bw_image_kernels_baseline[2], bw_image_kernels_avx2[2],
    bw_image_kernels_avx512[2];

/* Those of the instruction set in use. */
static inline const bw_image_kernels *bw_image_kernels_for(bw_dtype dtype) {
    return &BW_FOR_ISA(bw_image_kernels)[dtype == BW_FLOAT64];
}

#endif
