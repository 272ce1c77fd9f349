/* A matrix product whose left operand is never laid out: an element's address is the sum of an offset for its
 * row and one for its term. With pixels as rows and taps as terms it is a convolution, and the other way
 * round it is the gradient of the kernel. */
#ifndef BW_KERNELS_CONVOLUTION_INDIRECT_H
#define BW_KERNELS_CONVOLUTION_INDIRECT_H

#include "kernels/convolution/convolution.h"

/* Offsets in bytes, in the C order of three axes. */
typedef struct bw_lattice {
    int64_t sizes[3], steps[3];
} bw_lattice;

typedef struct bw_indirect {
    bw_dtype dtype;
    const char *left;
    bw_lattice rows, terms;

    /* Each group has so many columns of the right operand and of the result, and a left operand of its own.
     */
    int64_t groups, columns, group_step;
    /* Whether each column has its own left operand instead, one element after the last. There is one group.
     */
    bool is_lanewise;

    const char *packed; /* the right operand as bw_pack_kernel lays it out, or NULL to read `right` */
    bw_matrix right;

    char *out; /* the columns of a row are adjacent */
    bw_lattice out_rows;
    int64_t parts, part_step;    /* the terms are cut into parts, whose results lie so many bytes apart */
    const bw_epilogue *epilogue; /* or NULL */
    int64_t first_row;           /* as the epilogue counts them */
} bw_indirect;

/* How many parts would give any number of threads enough to share. */
int64_t bw_indirect_parts(const bw_indirect *product);

void bw_indirect_run(const bw_indirect *product);

#endif
