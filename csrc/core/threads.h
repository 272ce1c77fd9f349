/* The engine's one thread pool, behind a parallel-for. */
#ifndef BW_CORE_THREADS_H
#define BW_CORE_THREADS_H

#include <stdbool.h>
#include <stdint.h>

enum { BW_MAX_THREADS = 256 };

/* Does the items from `begin` up to, but not including, `end`. */
typedef void (*bw_range_task)(void *context, int64_t begin, int64_t end);

/* Runs `task` once for each chunk [0, chunk), [chunk, 2 * chunk), ... of `count` items, in any order and on
 * any thread, and returns when all are done. `chunk` must be positive. A single chunk is a direct call.
 *
 * Each thread starts on its own run of consecutive chunks, and then takes half of what another has left. So
 * a thread's next chunk is nearly always the one after, and a repeated job finds its data in the same caches.
 *
 * The chunks are the same at every thread count, so a reduction that keeps one partial result per chunk
 * (`begin / chunk`) is reproducible. Any thread may call this, and so may a task: while the pool is busy, the
 * caller does every chunk itself. It cannot fail, but an interrupt (core/interrupts.h) skips chunks. */
void bw_parallel_for(int64_t count, int64_t chunk, bw_range_task task, void *context);

/* For a task: a number below BW_MAX_THREADS that no other thread has during this parallel-for. */
int bw_thread_seat(void);

/* How many threads share a parallel-for, the caller included. The default is the number of CPUs that the
 * process may run on, or its CPU quota or OMP_NUM_THREADS if that is fewer. */
int bw_thread_count(void);

/* Clamps `count` to [1, BW_MAX_THREADS]. Safe at any time; workers start when they are first needed. */
void bw_set_thread_count(int count);

/* Starts a detached thread that blocks every signal. False if the system refuses. */
bool bw_start_thread(void *(*work)(void *unused));

#endif
