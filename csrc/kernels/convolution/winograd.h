/* Winograd's F(4x4, 3x3), which takes 36 multiplications for a tile of 16 pixels in the place of 144. */
#ifndef BW_KERNELS_CONVOLUTION_WINOGRAD_H
#define BW_KERNELS_CONVOLUTION_WINOGRAD_H

#include "kernels/convolution/convolution.h"

/* It goes by the dtype, sizes, strides and dilations, and not by the layout. */
bool bw_winograd_suits(const bw_convolution *problem);

/* Gives up on a result that is not finite, since an infinity or a NaN would spoil its whole tile. */
bw_status bw_winograd_run(const bw_convolution *problem, bool *is_done, bw_error *err);

#endif
