#define BW_IMAGE_KERNELS bw_image_kernels_baseline
#include "kernels/convolution/image_kernels.inc"
