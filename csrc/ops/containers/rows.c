/* Rows: the lists that are items of other containers. A row's cells hold the slots of its items, in order. */
#include <string.h>

#include "core/interrupts.h"
#include "ops/containers/pool.h"
#include "ops/indexing/index.h"

enum { SMALLEST_CAPACITY = 4 };

static int64_t capacity_for(int64_t count) {
    int64_t capacity = count > 0 ? SMALLEST_CAPACITY : 0;
    while (capacity < count && capacity < INT64_MAX / 4)
        capacity *= 2;
    return capacity;
}

static bw_status find_row(const bw_pool *pool, int64_t handle, bw_container *row) {
    return bw_pool_find(pool, handle, BW_ROW_WORDS, row) ? BW_OK : bw_pool_damaged(pool);
}

/* Finds a row, with room for one more item. */
static bw_status find_with_room(bw_pool *pool, int64_t handle, bw_container *row) {
    BW_TRY(find_row(pool, handle, row));
    if (row->count < row->capacity) return BW_OK;
    const int64_t capacity = capacity_for(row->count + row->count / 2 + 1);
    BW_TRY(bw_pool_reserve(pool, capacity));
    BW_TRY(find_row(pool, handle, row));
    if (row->count >= capacity) return bw_pool_damaged(pool);
    const int64_t cells = bw_pool_take_segment(pool, capacity);
    memmove(pool->words + cells, row->cells, (size_t)row->count * sizeof(int64_t));
    const int64_t skipped = row->record[BW_POOL_SKIPPED] & (INT64_MAX / 2);
    bw_pool_drop_segment(pool, row->cells - pool->words - skipped, row->capacity + skipped);
    row->record[BW_POOL_SKIPPED] = 0;
    row->record[BW_POOL_CELLS] = cells;
    row->record[BW_POOL_CAPACITY] = row->capacity = capacity;
    row->cells = pool->words + cells;
    return BW_OK;
}

static bw_status drop_slot(bw_pool *pool, int64_t slot) {
    bw_container spare;
    BW_TRY(find_with_room(pool, BW_POOL_FREE_SLOTS, &spare));
    spare.cells[spare.count] = slot;
    spare.record[BW_POOL_COUNT] = spare.count + 1;
    return BW_OK;
}

static bw_status run_new(bw_word_call *call) {
    const int64_t count = call->words[0], capacity = capacity_for(count);
    bw_pool pool;
    BW_TRY(bw_pool_open(call, &pool));
    if (count < 0) return bw_pool_damaged(&pool);
    BW_TRY(bw_pool_reserve(&pool, BW_ROW_WORDS + capacity));
    const int64_t handle = bw_pool_take_record(&pool, BW_ROW_WORDS, capacity);
    bw_container row;
    BW_TRY(find_row(&pool, handle, &row));
    if (count > row.capacity) return bw_pool_damaged(&pool);
    const int64_t first = bw_pool_new_slots(&pool, count);
    for (int64_t i = 0; i < count; i++)
        row.cells[i] = first + i;
    row.record[BW_POOL_COUNT] = count;
    call->result = handle;
    return BW_OK;
}

static bw_status run_slot(const bw_call *call) {
    bw_give_integer(call, 0,
                    bw_row_slot(bw_pool_of(bw_in(call, 0)), bw_in_integer(call, 1), bw_in_integer(call, 2)));
    return BW_OK;
}

static bw_status run_insert(bw_word_call *call) {
    bw_pool pool;
    bw_container row;
    BW_TRY(bw_pool_open(call, &pool));
    BW_TRY(find_with_room(&pool, call->words[0], &row));
    int64_t position = call->words[1];
    if (!bw_wrap_index(&position, row.count)) position = position < 0 ? 0 : row.count;
    if (position < row.count)
        memmove(row.cells + position + 1, row.cells + position,
                (size_t)(row.count - position) * sizeof(int64_t));
    const int64_t slot = bw_row_take_slot(&pool);
    row.cells[position] = slot;
    row.record[BW_POOL_COUNT] = row.count + 1;
    call->result = slot;
    return BW_OK;
}

static bw_status run_delete(bw_word_call *call) {
    bw_pool pool;
    bw_container row;
    BW_TRY(bw_pool_open(call, &pool));
    BW_TRY(find_row(&pool, call->words[0], &row));
    int64_t position = call->words[1];
    if (!bw_wrap_index(&position, row.count)) return BW_OK;
    const int64_t slot = row.cells[position];
    if (position == 0 && row.count > 1) { /* as a queue does */
        row.record[BW_POOL_CELLS] = row.cells + 1 - pool.words;
        row.record[BW_POOL_CAPACITY] = row.capacity - 1;
        row.record[BW_POOL_SKIPPED] = (row.record[BW_POOL_SKIPPED] & (INT64_MAX / 2)) + 1;
    } else {
        memmove(row.cells + position, row.cells + position + 1,
                (size_t)(row.count - position - 1) * sizeof(int64_t));
    }
    row.record[BW_POOL_COUNT] = row.count - 1;
    return drop_slot(&pool, slot);
}

static bw_status run_clear(bw_word_call *call) {
    bw_pool pool;
    bw_container row;
    BW_TRY(bw_pool_open(call, &pool));
    BW_TRY(find_row(&pool, call->words[0], &row));
    row.record[BW_POOL_COUNT] = 0;
    const int64_t cells = row.cells - pool.words; /* the pool may move */
    for (int64_t i = 0; i < row.count && !bw_is_interrupted_at(i); i++)
        BW_TRY(drop_slot(&pool, pool.words[cells + i]));
    return BW_OK;
}

static int64_t list_slots(const bw_pool *pool, const bw_container *row, int64_t slots[]) {
    (void)pool;
    memcpy(slots, row->cells, (size_t)row->count * sizeof(int64_t));
    return row->count;
}

static bw_status run_slots(const bw_call *call) {
    return bw_run_slots(call, BW_ROW_WORDS, list_slots);
}

static bw_status run_contents(const bw_call *call) {
    return bw_run_contents(call, BW_ROW_WORDS, list_slots);
}

static bw_status infer_integer(bw_infer *infer) {
    return bw_infer_pool_integer(infer, infer->in_count - 1);
}

static bw_status infer_vector(bw_infer *infer) {
    return bw_infer_pool_vector(infer, infer->in_count - 1);
}

#define ROW_CHANGE(op, arity, result_count)                                                                  \
    BW_OP(row_##op, .inputs = {arity, arity}, .results = (result_count), .traits = BW_POOL_WRITER,           \
          .infer = infer_vector, .run = bw_run_pool_change, .run_on_words = run_##op)

ROW_CHANGE(new, 2, 2);
ROW_CHANGE(insert, 3, 2);
ROW_CHANGE(delete, 3, 1);
ROW_CHANGE(clear, 2, 1);

BW_OP(row_slot, .inputs = {3, 3}, .results = 1, .traits = BW_TRAIT_BRIEF, .infer = infer_integer,
      .run = run_slot);
BW_OP(row_slots, .inputs = {2, 2}, .results = 1, .traits = BW_TRAIT_BRIEF, .infer = infer_vector,
      .run = run_slots);
BW_OP(row_contents, .inputs = {1, 1}, .results = 1, .infer = infer_vector, .run = run_contents);
