/* Zeroes memory that may be so large, or so slow to touch for the first time, that Ctrl-C cannot wait. */
#ifndef BW_CORE_CLEARING_H
#define BW_CORE_CLEARING_H

#include <string.h>

#include "core/interrupts.h"

/* An interrupt leaves some of it as it was. */
static inline void bw_clear_watched(void *memory, size_t bytes) {
    const size_t slice = 1 << 22;
    char *rest = memory;
    for (; bytes > slice; rest += slice, bytes -= slice) {
        if (bw_is_interrupted()) return;
        memset(rest, 0, slice);
    }
    memset(rest, 0, bytes);
}

#endif
