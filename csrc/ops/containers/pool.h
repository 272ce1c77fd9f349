/* Pools: int64 vectors that hold the structure of hash tables, or of lists inside other containers ("rows").
 *
 * A pool is a value like any tensor, and changes in place when nothing else holds it. A *handle* is the
 * offset of one container's record. The items themselves are in ordinary lists, and a pool only says at which
 * *slot* of those each one is. So items of any type fit, never move, and differentiate as lists do.
 *
 * A loaded graph may pass any vector and any handle, so each offset is checked before it is followed. An op
 * that only reads may be hoisted above the test that guards it: it takes a damaged container for empty. */
#ifndef BW_OPS_CONTAINERS_POOL_H
#define BW_OPS_CONTAINERS_POOL_H

#include <string.h>

#include "ir/op.h"

/* For the many tests that only a damaged or a full pool fails. */
#define BW_USUALLY(test) __builtin_expect_with_probability(!!(test), 1, 0.999)

/* The record of a row, with which that of a table starts. */
enum {
    BW_POOL_COUNT,    /* of items */
    BW_POOL_CELLS,    /* the offset of its segment */
    BW_POOL_CAPACITY, /* the segment's length: zero or a power of two */
    BW_POOL_OLDER,    /* the handle of the container made before it, or zero */
    BW_POOL_SKIPPED,  /* the cells at the start of a row's segment that the last two leave out */
    BW_ROW_WORDS,
};

enum { BW_SEGMENT_CLASSES = 40 };

/* The header. A vector without elements is a pool too, which has no containers yet. */
enum {
    BW_POOL_USED,       /* words */
    BW_POOL_SLOT_COUNT, /* how many have been handed out */
    BW_POOL_NEWEST,     /* a handle, or zero */
    BW_POOL_FREE_ENTRY, /* the first of a chain of entries that tables have dropped, or zero */
    BW_POOL_FREE_SLOTS, /* a row of the slots that rows have dropped */
    BW_POOL_FREE_SEGMENTS = BW_POOL_FREE_SLOTS + BW_ROW_WORDS, /* a chain for each power of two */
    BW_POOL_HEADER_WORDS = BW_POOL_FREE_SEGMENTS + BW_SEGMENT_CLASSES,
};

typedef struct bw_pool {
    int64_t *words;
    int64_t size;
    bw_tensor *owner; /* NULL if it is only read */
    bw_error *err;
} bw_pool;

static inline bw_pool bw_pool_at(char *data, int64_t size, int64_t stride) {
    return (bw_pool){.words = (int64_t *)data, .size = stride == sizeof(int64_t) ? size : 0};
}

static inline bw_pool bw_pool_of(const bw_tensor *vector) {
    return bw_pool_at(vector->data, vector->shape[0], vector->strides[0]);
}

/* NULL unless all these words are in the pool. Valid until the next bw_pool_reserve. */
static inline int64_t *bw_pool_span(const bw_pool *pool, int64_t offset, int64_t count) {
    if (!BW_USUALLY(offset > 0 && count >= 0 && offset <= pool->size - count)) return NULL;
    int64_t *span = pool->words + offset;
    if (span == NULL) __builtin_unreachable(); /* so that the caller's test of it goes */
    return span;
}

/* A container's record and segment, as they were when it was found. */
typedef struct bw_container {
    int64_t *record, *cells;
    int64_t count, capacity;
} bw_container;

static inline bool bw_pool_find(const bw_pool *pool, int64_t handle, int record_words, bw_container *out) {
    out->record = bw_pool_span(pool, handle, record_words);
    if (out->record == NULL) return false;
    out->count = out->record[BW_POOL_COUNT];
    out->capacity = out->record[BW_POOL_CAPACITY];
    out->cells = bw_pool_span(pool, out->record[BW_POOL_CELLS], out->capacity);
    return out->cells != NULL && BW_USUALLY((uint64_t)out->count <= (uint64_t)out->capacity);
}

/* The ops `pool_field` and `row_slot`, which both tiers inline. They test no more than keeps them in the
 * pool. */
static inline bool bw_pool_has_field(bw_pool pool, int64_t handle, int64_t field) {
    return BW_USUALLY(handle > 0) && BW_USUALLY(handle < pool.size - field);
}

static inline int64_t bw_pool_field(bw_pool pool, int64_t handle, int64_t field) {
    return bw_pool_has_field(pool, handle, field) ? pool.words[handle + field] : 0;
}

static inline int64_t bw_row_slot(bw_pool pool, int64_t handle, int64_t index) {
    if (!bw_pool_has_field(pool, handle, BW_POOL_CELLS)) return -1;
    const uint64_t count = (uint64_t)pool.words[handle + BW_POOL_COUNT];
    uint64_t position = (uint64_t)index;
    if (!BW_USUALLY(position < count)) {
        position += count;
        if (position >= count) return -1;
    }
    const uint64_t cell = (uint64_t)pool.words[handle + BW_POOL_CELLS] + position;
    return BW_USUALLY(cell < (uint64_t)pool.size) ? pool.words[cell] : -1;
}

static inline bool bw_pool_has_header(const bw_pool *pool) {
    return pool->size >= BW_POOL_HEADER_WORDS && pool->words[BW_POOL_USED] >= BW_POOL_HEADER_WORDS &&
           pool->words[BW_POOL_USED] <= pool->size;
}

/* Whether the vector can be changed as it is, with room for this many more words. */
static inline bool bw_pool_is_ready(const bw_tensor *vector, const bw_pool *pool, int64_t words) {
    return BW_USUALLY(bw_pool_has_header(pool) && words <= pool->size - pool->words[BW_POOL_USED] &&
                      bw_buffer_is_unique(vector->buffer));
}

/* Uses room that there is, and clears it. */
static inline int64_t bw_pool_take(bw_pool *pool, int64_t words) {
    const int64_t offset = pool->words[BW_POOL_USED];
    pool->words[BW_POOL_USED] += words;
    memset(pool->words + offset, 0, (size_t)words * sizeof(int64_t));
    return offset;
}

/* The first of `count` slots that no item has had. */
static inline int64_t bw_pool_new_slots(bw_pool *pool, int64_t count) {
    const int64_t first = pool->words[BW_POOL_SLOT_COUNT] & (INT64_MAX / 2);
    pool->words[BW_POOL_SLOT_COUNT] = first + count;
    return first;
}

/* One that a row has dropped, or else a new one. */
static inline int64_t bw_row_take_slot(bw_pool *pool) {
    bw_container spare;
    if (pool->words[BW_POOL_FREE_SLOTS + BW_POOL_COUNT] == 0 ||
        !bw_pool_find(pool, BW_POOL_FREE_SLOTS, BW_ROW_WORDS, &spare))
        return bw_pool_new_slots(pool, 1);
    spare.record[BW_POOL_COUNT] = spare.count - 1;
    return spare.cells[spare.count - 1];
}

/* The op `row_insert`, if that appends to a row with room. Otherwise it gives false and does nothing. */
static inline bool bw_try_row_append(const bw_tensor *vector, int64_t handle, int64_t position,
                                     int64_t *slot) {
    bw_pool pool = bw_pool_of(vector);
    bw_container row;
    if (!bw_pool_is_ready(vector, &pool, 0) || !bw_pool_find(&pool, handle, BW_ROW_WORDS, &row)) return false;
    if (position < row.count || row.count == row.capacity) return false;
    *slot = row.cells[row.count] = bw_row_take_slot(&pool);
    row.record[BW_POOL_COUNT] = row.count + 1;
    return true;
}

bw_status bw_pool_damaged(const bw_pool *pool);

/* The `run` of an op that has `run_on_words`. */
bw_status bw_run_pool_query(const bw_call *call);
bw_status bw_run_pool_change(const bw_call *call);

/* Makes the call's vector ready to be changed. */
bw_status bw_pool_open(const bw_word_call *call, bw_pool *pool);

/* Makes room for this many more words, which may move the pool. The next two use that room. */
bw_status bw_pool_reserve(bw_pool *pool, int64_t words);
int64_t bw_pool_take_segment(bw_pool *pool, int64_t capacity);
int64_t bw_pool_take_record(bw_pool *pool, int words, int64_t capacity);

void bw_pool_drop_segment(bw_pool *pool, int64_t offset, int64_t capacity);

/* Writes a container's slots, and gives how many: at most its count. */
typedef int64_t (*bw_slot_lister)(const bw_pool *pool, const bw_container *container, int64_t slots[]);

/* The result is the slots of the container that the inputs name. */
bw_status bw_run_slots(const bw_call *call, int record_words, bw_slot_lister list);

/* The result is an index, whose first word is its length, and then all the slots. At each container's handle
 * the index says where among those its own start, and then how many they are. */
bw_status bw_run_contents(const bw_call *call, int record_words, bw_slot_lister list);

/* ---- Inference. Each checks that a pool is followed by `integers` int64 scalars. ---- */

bw_status bw_infer_pool_integer(bw_infer *infer, int integers);
bw_status bw_infer_pool_vector(bw_infer *infer, int integers); /* any further results are integers */

static inline void bw_give_integer(const bw_call *call, int output, int64_t value) {
    bw_tensor_set_scalar(bw_out(call, output), BW_INT64, (bw_scalar){.i64 = value});
}

/* An op that changes a pool stays where it is, since a handle means something only where it was traced. */
#define BW_POOL_WRITER (BW_TRAIT_DISTINCT | BW_TRAIT_BRIEF)

#endif
