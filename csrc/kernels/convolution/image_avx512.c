#define BW_IMAGE_KERNELS bw_image_kernels_avx512
#include "kernels/convolution/image_kernels.inc"
