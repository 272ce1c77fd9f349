/* All of the engine's heap memory comes from here, so that tests can count it and fail it. */
#ifndef BW_CORE_ALLOC_H
#define BW_CORE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BW_ALIGNMENT 64

/* Whether this is a build for AddressSanitizer, from which pools and arenas must hide nothing. */
#ifdef __SANITIZE_ADDRESS__
#define BW_CHECKS_ADDRESSES 1
#else
#define BW_CHECKS_ADDRESSES 0
#endif

/* Each gives NULL on failure, and only then. `count * size` is checked for overflow. */
void *bw_malloc(size_t count, size_t size);
void *bw_calloc(size_t count, size_t size);
void *bw_realloc(void *block, size_t count, size_t size); /* on failure `block` stays valid */
void *bw_malloc_aligned(size_t bytes);                    /* to BW_ALIGNMENT */
void bw_free(void *block);                                /* takes NULL */

/* For a fresh block. Page faults, not arithmetic, are most of the cost of filling a large one. */
void bw_prefer_huge_pages(void *block, size_t bytes);

/* An aligned block, as much of which as can be lies in huge pages. */
void *bw_malloc_huge_pages(size_t bytes);

/* Gives a block's whole pages back to the system. Their contents are lost, and they return when written. */
void bw_release_pages(void *block, size_t bytes);

/* Makes the nth allocation from now fail, once, counting from 1. Zero disarms. Returns what was
 * left of the previous countdown: zero if that failure happened. */
int64_t bw_fail_nth_allocation(int64_t nth);

/* Counts one allocation towards that failure. For allocators that recycle blocks. */
bool bw_allocation_must_fail(void);

/* Blocks not yet freed. Call bw_pool_trim first to leave out those that the pool retains. */
int64_t bw_live_allocations(void);

#endif
