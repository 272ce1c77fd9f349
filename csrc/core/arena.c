#include "core/arena.h"

#include <string.h>

#include "core/alloc.h"

/* A block for each request lets AddressSanitizer see its end, and lets tests fail each one. */
#if BW_CHECKS_ADDRESSES
#define BLOCK_BYTES ((size_t)0)
#define GRAIN_BYTES ((size_t)1)
#else
#define BLOCK_BYTES ((size_t)16 * 1024)
#define GRAIN_BYTES sizeof(uint64_t)
#endif

typedef struct bw_arena_block {
    struct bw_arena_block *older;
    uint64_t words[];
} arena_block;

void *bw_arena_alloc(bw_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    bytes = (bytes + GRAIN_BYTES - 1) & ~(GRAIN_BYTES - 1);
    if (bytes > arena->room || arena->next == NULL) {
        size_t room = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        arena_block *block = bw_calloc(1, sizeof(arena_block) + room);
        if (block == NULL) return NULL;
        block->older = arena->blocks;
        *arena = (bw_arena){.blocks = block, .next = (char *)block->words, .room = room};
    }
    void *items = arena->next;
    arena->next += bytes;
    arena->room -= bytes;
    return items;
}

void *bw_arena_copy(bw_arena *arena, const void *items, size_t count, size_t capacity, size_t size) {
    void *copy = bw_arena_alloc(arena, capacity, size);
    if (copy != NULL && count > 0) memcpy(copy, items, count * size);
    return copy;
}

void bw_arena_free(bw_arena *arena) {
    while (arena->blocks != NULL) {
        arena_block *block = arena->blocks;
        arena->blocks = block->older;
        bw_free(block);
    }
    *arena = (bw_arena){0};
}
