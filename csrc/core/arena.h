/* Memory that is freed all at once. A zeroed arena is empty. */
#ifndef BW_CORE_ARENA_H
#define BW_CORE_ARENA_H

#include <stddef.h>

typedef struct bw_arena {
    struct bw_arena_block *blocks;
    char *next;
    size_t room;
} bw_arena;

/* Zeroed and aligned to eight bytes. NULL on failure, and only then. */
void *bw_arena_alloc(bw_arena *arena, size_t count, size_t size);

/* Like bw_arena_alloc, starting with a copy of `count` items and with room for `capacity`. */
void *bw_arena_copy(bw_arena *arena, const void *items, size_t count, size_t capacity, size_t size);

void bw_arena_free(bw_arena *arena);

#endif
