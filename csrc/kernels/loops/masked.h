/* Loops that read or write the items that a mask selects. */
#ifndef BW_KERNELS_LOOPS_MASKED_H
#define BW_KERNELS_LOOPS_MASKED_H

#include <stdbool.h>
#include <stdint.h>

/* `count` items of `size` bytes, `step` apart, with a byte of `mask` for each. The first `selected` of those
 * whose byte is not zero lie side by side in `packed`. */
typedef struct bw_masked_items {
    const char *mask;
    char *items, *packed;
    int64_t count, selected;
    int64_t size, step;
} bw_masked_items;

/* Copies to `packed`, or if it `unpacks`, from there. */
void bw_move_masked(const bw_masked_items *all, bool unpacks);

#endif
