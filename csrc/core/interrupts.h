/* Lets Ctrl-C stop an op half way.
 *
 * While a watch is on, long loops ask bw_is_interrupted and give up, which leaves their results unwritten.
 * So an op must not trust what it has computed, as an index or a size, without asking too. Whoever set the
 * watch discards the op's results. */
#ifndef BW_CORE_INTERRUPTS_H
#define BW_CORE_INTERRUPTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct bw_watch {
    bool (*must_stop)(void *context); /* asked often, on the process's main thread alone, with no watch on */
    void *context;
    atomic_bool has_stopped;
} bw_watch;

/* This thread's watch, or NULL. A parallel-for lends it to the threads that help. */
bw_watch *bw_watch_current(void);
void bw_watch_set(bw_watch *watch);

/* Costs about as much as reading a clock. Once true, it stays so until the watch ends. */
bool bw_is_interrupted(void);

/* For loops whose passes are too short to ask in each. */
static inline bool bw_is_interrupted_at(int64_t pass) {
    return __builtin_expect((pass & 0x3FFF) == 0x3FFF, 0) && bw_is_interrupted();
}

#endif
