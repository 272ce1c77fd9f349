/* The memory of pools, and the ops that rows and tables share. */
#include "ops/containers/pool.h"

#include <string.h>

#include "core/clearing.h"
#include "core/interrupts.h"
#include "ops/layout.h"

enum { FIRST_POOL_WORDS = 128, WORDS_PER_POLL = 1 << 19 };

bw_status bw_pool_damaged(const bw_pool *pool) {
    return bw_fail(pool->err, BW_VALUE_ERROR, "a container of this graph is damaged");
}

/* Moves the words in use to a new vector. The others are cleared as they are taken. */
static bw_status move_to(bw_pool *pool, int64_t used, int64_t size) {
    bw_tensor moved;
    BW_TRY(bw_tensor_new(BW_INT64, 1, &size, &moved, pool->err));
    for (int64_t done = 0; done < used; done += WORDS_PER_POLL) {
        if (done > 0 && bw_is_interrupted()) {
            bw_tensor_release(&moved);
            return BW_INTERRUPT;
        }
        const int64_t count = used - done < WORDS_PER_POLL ? used - done : WORDS_PER_POLL;
        memcpy((int64_t *)moved.data + done, pool->words + done, (size_t)count * sizeof(int64_t));
    }
    bw_tensor_release(pool->owner);
    bw_tensor_move(&moved, pool->owner);
    pool->words = (int64_t *)pool->owner->data;
    pool->size = size;
    return BW_OK;
}

static bw_status run_on_words(const bw_call *call, bw_tensor *vector, bool gives_integer) {
    int64_t words[BW_MOST_WORDS];
    for (int i = 1; i < call->in_count; i++)
        words[i - 1] = bw_in_integer(call, i);
    bw_word_call unboxed = {vector, words, call->attrs, 0, call->err};
    BW_TRY(call->op->run_on_words(&unboxed));
    if (gives_integer) bw_give_integer(call, call->out_count - 1, unboxed.result);
    return BW_OK;
}

bw_status bw_run_pool_query(const bw_call *call) {
    return run_on_words(call, &call->in[0]->tensor, true);
}

bw_status bw_run_pool_change(const bw_call *call) {
    bw_take(call, 0, call->out[0]);
    return run_on_words(call, bw_out(call, 0), call->out_count > 1);
}

bw_status bw_pool_open(const bw_word_call *call, bw_pool *pool) {
    *pool = bw_pool_of(call->vector);
    pool->owner = call->vector;
    pool->err = call->err;
    if (pool->size == 0) {
        BW_TRY(move_to(pool, 0, FIRST_POOL_WORDS));
        memset(pool->words, 0, BW_POOL_HEADER_WORDS * sizeof(int64_t));
        pool->words[BW_POOL_USED] = BW_POOL_HEADER_WORDS;
        pool->words[BW_POOL_FREE_SLOTS + BW_POOL_CELLS] = BW_POOL_HEADER_WORDS;
        return BW_OK;
    }
    if (!bw_pool_has_header(pool)) return bw_pool_damaged(pool);
    if (bw_buffer_is_unique(pool->owner->buffer)) return BW_OK;
    return move_to(pool, pool->words[BW_POOL_USED], pool->size);
}

bw_status bw_pool_reserve(bw_pool *pool, int64_t words) {
    if (!bw_pool_has_header(pool)) return bw_pool_damaged(pool);
    const int64_t used = pool->words[BW_POOL_USED];
    if (words <= pool->size - used) return BW_OK;
    if (words >= INT64_C(1) << (BW_SEGMENT_CLASSES - 1)) return bw_out_of_memory(pool->err);
    return move_to(pool, used, 2 * used + words);
}

/* The first word of a free segment leads to the next. */
static int64_t *free_segments(const bw_pool *pool, int64_t capacity) {
    return &pool->words[BW_POOL_FREE_SEGMENTS + __builtin_ctzll((uint64_t)capacity) % BW_SEGMENT_CLASSES];
}

int64_t bw_pool_take_segment(bw_pool *pool, int64_t capacity) {
    if (capacity == 0) return BW_POOL_HEADER_WORDS;
    int64_t *chain = free_segments(pool, capacity);
    int64_t offset = *chain;
    int64_t *segment = bw_pool_span(pool, offset, capacity);
    if (segment != NULL) {
        *chain = segment[0];
    } else {
        offset = pool->words[BW_POOL_USED];
        pool->words[BW_POOL_USED] += capacity;
    }
    bw_clear_watched(pool->words + offset, (size_t)capacity * sizeof(int64_t));
    return offset;
}

void bw_pool_drop_segment(bw_pool *pool, int64_t offset, int64_t capacity) {
    int64_t *segment = bw_pool_span(pool, offset, capacity);
    if (segment == NULL || capacity == 0) return;
    segment[0] = *free_segments(pool, capacity);
    *free_segments(pool, capacity) = offset;
}

int64_t bw_pool_take_record(bw_pool *pool, int words, int64_t capacity) {
    const int64_t handle = bw_pool_take(pool, words);
    const int64_t cells = bw_pool_take_segment(pool, capacity);
    int64_t *record = pool->words + handle;
    record[BW_POOL_CELLS] = cells;
    record[BW_POOL_CAPACITY] = capacity;
    record[BW_POOL_OLDER] = pool->words[BW_POOL_NEWEST];
    pool->words[BW_POOL_NEWEST] = handle;
    return handle;
}

bw_status bw_run_slots(const bw_call *call, int record_words, bw_slot_lister list) {
    const bw_pool pool = bw_pool_of(bw_in(call, 0));
    bw_container container;
    if (!bw_pool_find(&pool, bw_in_integer(call, 1), record_words, &container)) container.count = 0;
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &container.count, out, call->err));
    if (container.count > 0) out->shape[0] = list(&pool, &container, (int64_t *)out->data);
    return BW_OK;
}

/* Here `list` may also write a word for each cell, and two more. */
bw_status bw_run_contents(const bw_call *call, int record_words, bw_slot_lister list) {
    const bw_pool pool = bw_pool_of(bw_in(call, 0));
    const int64_t used = bw_pool_has_header(&pool) ? pool.words[BW_POOL_USED] : 0;
    const int64_t room = 2 * used; /* no container lists more words than it takes in the pool */
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &room, out, call->err));
    int64_t *listing = (int64_t *)out->data, length = used;
    memset(listing, 0, (size_t)used * sizeof(int64_t));
    if (used > 0) listing[0] = used;
    bw_container container;
    for (int64_t handle = used > 0 ? pool.words[BW_POOL_NEWEST] : 0, limit = used - 1;
         handle < limit && bw_pool_find(&pool, handle, record_words, &container) &&
         container.capacity + 2 <= room - length;
         limit = handle, handle = container.record[BW_POOL_OLDER]) {
        listing[handle] = length - used;
        listing[handle + 1] = list(&pool, &container, listing + length);
        length += listing[handle + 1];
    }
    out->shape[0] = length;
    return BW_OK;
}

bw_status bw_infer_pool_integer(bw_infer *infer, int integers) {
    if (infer->in[0]->dtype != BW_INT64 || infer->in[0]->rank != 1) return bw_infer_misuse(infer, "a pool");
    for (int i = 1; i <= integers; i++)
        BW_TRY(bw_infer_expect_integer(infer, i));
    for (int i = 0; i < infer->op->results; i++)
        infer->out[i] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

bw_status bw_infer_pool_vector(bw_infer *infer, int integers) {
    BW_TRY(bw_infer_pool_integer(infer, integers));
    infer->out[0] = (bw_type){.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    return BW_OK;
}

static bw_status infer_field(bw_infer *infer) {
    if (infer->attrs[0] < 0 || infer->attrs[0] >= BW_POOL_HEADER_WORDS)
        return bw_infer_misuse(infer, "a field of a record");
    return bw_infer_pool_integer(infer, 1);
}

static bw_status run_field(const bw_call *call) {
    bw_give_integer(call, 0,
                    bw_pool_field(bw_pool_of(bw_in(call, 0)), bw_in_integer(call, 1), call->attrs[0]));
    return BW_OK;
}

BW_OP(pool_field, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .traits = BW_TRAIT_BRIEF,
      .infer = infer_field, .run = run_field);
