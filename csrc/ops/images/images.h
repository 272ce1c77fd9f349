/* What the ops on images have in common. Each has two arrays as its first inputs, with one or two *spatial*
 * axes, and then integers. Kernels see a lone spatial axis as the width of an image one pixel high. */
#ifndef BW_OPS_IMAGES_IMAGES_H
#define BW_OPS_IMAGES_IMAGES_H

#include "kernels/convolution/convolution.h"
#include "ops/batch.h"

enum { BW_IMAGE_OPERANDS = 2, BW_MOST_SPATIAL_AXES = 2 };

/* Checks the arrays' dtypes and ranks, that `integers` inputs follow, and that there are two positive
 * attributes for each spatial axis. Sets the result's dtype and rank. */
bw_status bw_infer_images(bw_infer *infer, int integers);

/* Reads a number for each spatial axis, as two. */
void bw_read_spatial(const int64_t numbers[], int count, int64_t missing, int64_t out[2]);
void bw_read_padding(const bw_call *call, int64_t out[2]); /* the inputs after the arrays */

/* Fails unless so many windows, and so many taps of each, stay within BW_FARTHEST_POSITION. */
bw_status bw_check_span(int64_t windows, int64_t stride, int64_t taps, int64_t dilation, int64_t padding,
                        bw_error *err);

/* BW_BATCHES unless an integer varies. */
bw_batch_plan bw_plan_images(const bw_node *node, const bool varies[]);

/* Runs the op on the images of all items as one batch. Its first so many inputs are images. */
void bw_batch_images(bw_batch *batch, int image_inputs);

/* Starts a run of a convolution op: makes the output, and describes the work that is left for the kernel.
 * There is none if it `is_empty`. */
bw_status bw_start_conv(const bw_call *call, bw_convolution *problem, bool *is_empty);

#endif
