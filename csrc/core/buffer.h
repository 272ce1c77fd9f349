/* Reference-counted memory, recycled through a pool. Safe across threads and fork. */
#ifndef BW_CORE_BUFFER_H
#define BW_CORE_BUFFER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/alloc.h"
#include "core/error.h"

enum {
    BW_BUFFER_SHARED = 1,        /* see "Shared memory" in docs/internals/ops.md */
    BW_BUFFER_READ_ONLY = 2,     /* a store to it is a ValueError */
    BW_BUFFER_CONSTANT = 4,      /* a graph's: never written again */
    BW_BUFFER_VARIABLE = 8,      /* every write is reported to bw_buffer_changed */
    BW_BUFFER_FOREIGN = 16,      /* `data` belongs to `owner` */
    BW_BUFFER_ALIGNED_COPY = 32, /* a read-only copy of memory in a format that kernels cannot read */
};

typedef struct bw_buffer bw_buffer;
struct bw_buffer {
    atomic_size_t references;
    char *data;      /* aligned to BW_ALIGNMENT unless foreign */
    size_t capacity; /* usable bytes at `data`: at least what was asked for */
    uint32_t flags;  /* change them only while holding the one reference */
    int32_t size_class;
    bool is_concatenation; /* a hint: its tensor may well grow again */
    void *owner;
    void (*release_owner)(void *owner);
    _Atomic uint64_t version;
    bw_buffer *cache; /* use the functions below */
    bw_buffer *next_free;
    bw_buffer *layouts; /* likewise; each of those leads on to the next by this field */
};

/* There are four for each doubling. */
static inline int bw_size_class(size_t bytes) {
    size_t last_unit = bytes == 0 ? 0 : (bytes - 1) / BW_ALIGNMENT;
    if (last_unit < 8) return (int)last_unit;
    int shift = 61 - __builtin_clzll(last_unit);
    return 4 * shift + (int)(last_unit >> shift);
}

/* Uninitialised memory with one reference and no flags. Good for scratch space too. */
bw_status bw_buffer_new(size_t bytes, bw_buffer **out, bw_error *err);

/* Somebody else's memory; adds BW_BUFFER_FOREIGN to `flags`. `release_owner` may be NULL. It is
 * called by whichever thread drops the last reference, and not at all if this call fails. */
bw_status bw_buffer_wrap(void *data, size_t bytes, uint32_t flags, void *owner,
                         void (*release_owner)(void *owner), bw_buffer **out, bw_error *err);

void bw_buffer_destroy(bw_buffer *buffer); /* for bw_buffer_release */

static inline void bw_buffer_retain(bw_buffer *buffer) {
    atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

static inline bool bw_buffer_has_one_reference(const bw_buffer *buffer) {
    return atomic_load_explicit(&buffer->references, memory_order_acquire) == 1;
}

/* Takes NULL. */
static inline void bw_buffer_release(bw_buffer *buffer) {
    if (buffer == NULL) return;
    if (bw_buffer_has_one_reference(buffer) ||
        atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1)
        bw_buffer_destroy(buffer);
}

/* Whether the holder of this reference may overwrite the buffer without anybody noticing. */
static inline bool bw_buffer_is_unique(const bw_buffer *buffer) {
    return buffer->flags == 0 && bw_buffer_has_one_reference(buffer);
}

/* Whether keeping the buffer for the sake of only so many of its bytes would waste much memory. */
static inline bool bw_buffer_dwarfs(const bw_buffer *buffer, size_t bytes) {
    enum { SMALL_CAPACITY = 4096, MOST_TIMES_TOO_LARGE = 4 };
    return buffer->capacity > SMALL_CAPACITY && bytes < buffer->capacity / MOST_TIMES_TOO_LARGE;
}

/* Reports a write to a shared buffer: raises its version, and drops its cache and its layouts. */
void bw_buffer_changed(bw_buffer *buffer);

/* A Variable's or a constant's buffer can keep one buffer derived from it, such as packed weights.
 * The getter gives a new reference or NULL. The setter takes a reference of its own, and does
 * nothing unless `version`, read before deriving, is still current. */
bw_buffer *bw_buffer_get_cache(bw_buffer *buffer);
void bw_buffer_set_cache(bw_buffer *buffer, bw_buffer *derived, uint64_t version);

/* Likewise it can keep a few *layouts*: buffers that rearrange its elements for some kernel, while the
 * elements stay. Each starts with a key, of one length, by which it is found. */
bw_buffer *bw_buffer_find_layout(bw_buffer *buffer, const void *key, size_t key_bytes);
void bw_buffer_keep_layout(bw_buffer *buffer, bw_buffer *layout, uint64_t version);

/* Frees what the pool retains for all threads in common, and for this one. */
void bw_pool_trim(void);

#endif
