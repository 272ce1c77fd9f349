#include "core/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

static _Atomic int64_t failure_countdown;
static _Atomic int64_t live_blocks;

int64_t bw_fail_nth_allocation(int64_t nth) {
    return atomic_exchange(&failure_countdown, nth);
}

bool bw_allocation_must_fail(void) {
    int64_t left = atomic_load_explicit(&failure_countdown, memory_order_relaxed);
    while (left > 0) {
        if (atomic_compare_exchange_weak(&failure_countdown, &left, left - 1)) return left == 1;
    }
    return false;
}

int64_t bw_live_allocations(void) {
    return atomic_load(&live_blocks);
}

/* Zero if the request must fail. An empty request takes a byte, so that NULL always means failure. */
static size_t bytes_to_request(size_t count, size_t size) {
    size_t bytes;
    if (bw_allocation_must_fail() || __builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return 0;
    return bytes == 0 ? 1 : bytes;
}

static void *counted(void *block) {
    if (block != NULL) atomic_fetch_add_explicit(&live_blocks, 1, memory_order_relaxed);
    return block;
}

void *bw_malloc(size_t count, size_t size) {
    size_t bytes = bytes_to_request(count, size);
    return bytes == 0 ? NULL : counted(malloc(bytes));
}

void *bw_calloc(size_t count, size_t size) {
    size_t bytes = bytes_to_request(count, size);
    return bytes == 0 ? NULL : counted(calloc(1, bytes));
}

void *bw_realloc(void *block, size_t count, size_t size) {
    if (block == NULL) return bw_malloc(count, size);
    size_t bytes = bytes_to_request(count, size);
    return bytes == 0 ? NULL : realloc(block, bytes);
}

static void *malloc_aligned_to(size_t alignment, size_t bytes) {
    void *block = NULL;
    bytes = bytes_to_request(1, bytes);
    if (bytes == 0 || posix_memalign(&block, alignment, bytes) != 0) return NULL;
    return counted(block);
}

void *bw_malloc_aligned(size_t bytes) {
    return malloc_aligned_to(BW_ALIGNMENT, bytes);
}

void bw_free(void *block) {
    if (block == NULL) return;
    atomic_fetch_sub_explicit(&live_blocks, 1, memory_order_relaxed);
    free(block);
}

static void advise_whole_pages(char *block, size_t bytes, int advice) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = (page - (uintptr_t)block % page) % page;
    if (bytes >= skipped + page) madvise(block + skipped, (bytes - skipped) / page * page, advice);
}

void bw_prefer_huge_pages(void *block, size_t bytes) {
#ifdef MADV_HUGEPAGE
    const size_t before_first = (HUGE_PAGE - (uintptr_t)block % HUGE_PAGE) % HUGE_PAGE;
    if (bytes >= before_first + HUGE_PAGE) advise_whole_pages(block, bytes, MADV_HUGEPAGE);
#else
    (void)block;
    (void)bytes;
#endif
}

void *bw_malloc_huge_pages(size_t bytes) {
    void *block = malloc_aligned_to(bytes >= HUGE_PAGE ? HUGE_PAGE : BW_ALIGNMENT, bytes);
    if (block != NULL) bw_prefer_huge_pages(block, bytes);
    return block;
}

void bw_release_pages(void *block, size_t bytes) {
    advise_whole_pages(block, bytes, MADV_DONTNEED);
}
