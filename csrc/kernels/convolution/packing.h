/* Lays a kernel out as the panels of a right operand. A Variable or a constant keeps the outcome until it is
 * written. */
#ifndef BW_KERNELS_CONVOLUTION_PACKING_H
#define BW_KERNELS_CONVOLUTION_PACKING_H

#include "kernels/convolution/convolution.h"

/* Each group's panels follow one another, and each has a row for every channel of every tap, or of every
 * position of Winograd's transform. */
typedef enum bw_kernel_form { BW_AS_TAPS, BW_AS_TRANSFORM } bw_kernel_form;

/* Gives a reference, which the caller releases. */
bw_status bw_pack_kernel(const bw_tensor *kernel, bw_kernel_form form, bw_buffer **out, bw_error *err);

const char *bw_packed_panels(const bw_buffer *packed);

#endif
