/* The monotonic clocks. */
#ifndef BW_CORE_CLOCK_H
#define BW_CORE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t bw_read_clock(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t bw_now_nanoseconds(void) {
    return bw_read_clock(CLOCK_MONOTONIC);
}

/* Cheaper to read, but it may tick only every few milliseconds. */
static inline int64_t bw_coarse_now_nanoseconds(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    return bw_read_clock(CLOCK_MONOTONIC_COARSE);
#else
    return bw_now_nanoseconds();
#endif
}

#endif
