/* Writes the steps of a fused group as loops in C, with the bits that fuse/group.h lays down. */
#ifndef BW_CODEGEN_KERNEL_H
#define BW_CODEGEN_KERNEL_H

#include "core/text.h"
#include "fuse/group.h"

/* Writes statements that do what a bw_group_kernel does, with its parameters' names. `length` is that of
 * every row if it is known, else -1. Gives the number of scratch rows, or -1, having written nothing, if the
 * interpreter would be quicker. */
int bw_put_kernel_body(bw_text *out, const bw_group *group, int64_t length);

#endif
