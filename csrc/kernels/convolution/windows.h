/* Where the windows of a convolution lie. */
#ifndef BW_KERNELS_CONVOLUTION_WINDOWS_H
#define BW_KERNELS_CONVOLUTION_WINDOWS_H

#include "kernels/convolution/indirect.h"

/* An element of a window is at `first`, plus the offsets of a pixel of `y`, of a tap and of a group. */
typedef struct bw_windows {
    const char *first;
    bw_lattice pixels, taps;
    int64_t group_step;
    bw_buffer *copy; /* that they lie in, which the caller releases; or NULL if they lie in `x` */
} bw_windows;

/* Copies `x`, once and with its padding, unless it can be read as it is. In lanewise windows, each tap has an
 * element for every filter, side by side. */
bw_status bw_find_windows(const bw_convolution *problem, bool is_lanewise, bw_windows *out, bw_error *err);

/* The size of each row of that copy, capped at INT64_MAX, or zero if there would be none. */
int64_t bw_copied_row_bytes(const bw_convolution *problem, bool is_lanewise);

#endif
