/* The ops of hash tables. ops/containers/table.h has their layout. */
#include "core/interrupts.h"
#include "ops/containers/table.h"
#include "ops/layout.h"

enum { LARGE_COUNT = 50000 };

/* Finds the table that the inputs name, in a pool that may be changed. */
static bw_status open_table(const bw_word_call *call, bw_pool *pool, bw_container *table) {
    BW_TRY(bw_pool_open(call, pool));
    return bw_table_at(pool, call->words[0], table) ? BW_OK : bw_pool_damaged(pool);
}

/* Like bw_pool_reserve, and keeps `table` valid. */
static bw_status reserve(bw_pool *pool, bw_container *table, int64_t words) {
    const int64_t handle = table->record - pool->words, size = pool->size;
    BW_TRY(bw_pool_reserve(pool, words));
    if (pool->size == size) return BW_OK;
    return bw_table_at(pool, handle, table) ? BW_OK : bw_pool_damaged(pool);
}

/* The first cell on a hash's path that holds `wanted`, or -1. */
static int64_t cell_holding(const bw_container *table, uint64_t hash, int64_t wanted) {
    bw_probe at = bw_first_probe(table, hash);
    while (table->cells[at.cell] != wanted) {
        if (!bw_next_probe(&at)) return -1;
    }
    return at.cell;
}

/* To Python, a NaN equals itself only as one object. */
static bw_status refuse_nan(const bw_word_call *call) {
    return bw_fail(
        call->err, BW_REFUSAL,
        "whether this NaN is one that the dict or set holds depends on its identity, which a graph "
        "does not know. Leave NaNs out, with `math.isnan`.");
}

/* ---- Changing ---- */

/* Gives the table empty cells. `old` keeps the former ones, for the caller to drop. */
static bw_status replace_cells(bw_pool *pool, bw_container *table, int64_t capacity, bw_container *old) {
    BW_TRY(reserve(pool, table, capacity));
    *old = *table;
    const int64_t cells = bw_pool_take_segment(pool, capacity);
    table->record[BW_POOL_CELLS] = cells;
    table->record[BW_POOL_CAPACITY] = table->capacity = capacity;
    table->record[BW_TABLE_FILL] = table->count;
    table->cells = pool->words + cells;
    return BW_OK;
}

/* Moves the keys, in the order of their cells, to more cells than `least`. */
static bw_status resize(bw_pool *pool, bw_container *table, int64_t least) {
    int64_t capacity = BW_FEWEST_CELLS;
    while (capacity <= least)
        capacity *= 2;
    if (capacity == BW_FEWEST_CELLS && table->capacity == capacity &&
        table->record[BW_TABLE_FILL] == table->count)
        return BW_OK;
    bw_container old;
    BW_TRY(replace_cells(pool, table, capacity, &old));
    if (capacity > LARGE_COUNT && bw_is_interrupted()) return BW_INTERRUPT; /* they may not be empty */
    for (int64_t i = 0; i < old.capacity; i++) {
        if (bw_is_interrupted_at(i)) return BW_INTERRUPT;
        const int64_t *entry = bw_entry_in(pool, old.cells[i]);
        if (entry == NULL) continue;
        const int64_t cell = cell_holding(table, (uint64_t)entry[BW_ENTRY_HASH], BW_CELL_EMPTY);
        if (cell < 0) return bw_pool_damaged(pool);
        table->cells[cell] = old.cells[i];
    }
    bw_pool_drop_segment(pool, old.cells - pool->words, old.capacity);
    return BW_OK;
}

static bw_status resize_for_count(bw_pool *pool, bw_container *table) {
    return resize(pool, table, table->count * (table->count > LARGE_COUNT ? 2 : 4));
}

static bw_status run_new(bw_word_call *call) {
    bw_pool pool;
    BW_TRY(bw_pool_open(call, &pool));
    BW_TRY(bw_pool_reserve(&pool, BW_TABLE_WORDS + BW_FEWEST_CELLS));
    const int64_t handle = bw_pool_take_record(&pool, BW_TABLE_WORDS, BW_FEWEST_CELLS);
    pool.words[handle + BW_TABLE_ORDER] = call->words[0];
    call->result = handle;
    return BW_OK;
}

static bw_status run_insert(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    uint64_t words[BW_KEY_MOST_WORDS];
    bw_key key;
    bw_read_key(call, words, &key);
    BW_TRY(open_table(call, &pool, &table));
    BW_TRY(reserve(&pool, &table, BW_ENTRY_KEY + key.count));
    int64_t vacancy;
    const int64_t found = bw_table_search(&pool, &table, &key, &vacancy);
    if (found >= 0) {
        call->result = -1;
        return key.has_nan ? refuse_nan(call) : BW_OK;
    }
    if (vacancy < 0) return bw_pool_damaged(&pool);
    const bool fills = table.cells[vacancy] == BW_CELL_EMPTY;
    call->result = bw_table_occupy(&pool, &table, vacancy, &key);
    if (key.has_nan && table.record[BW_TABLE_ORDER] == BW_ORDER_BY_CELL)
        table.record[BW_TABLE_ORDER] = BW_ORDER_UNKNOWN; /* it hashes by address */
    return fills && bw_table_is_crowded(&table, table.record[BW_TABLE_FILL]) ? resize_for_count(&pool, &table)
                                                                             : BW_OK;
}

static bw_status run_remove(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    uint64_t words[BW_KEY_MOST_WORDS];
    bw_key key;
    bw_read_key(call, words, &key);
    BW_TRY(open_table(call, &pool, &table));
    int64_t vacancy;
    const int64_t found = bw_table_search(&pool, &table, &key, &vacancy);
    if (found >= 0 && key.has_nan) return refuse_nan(call);
    call->result = found < 0 ? -1 : bw_table_vacate(&pool, &table, found);
    return BW_OK;
}

/* The first cell with a key from `start` on, round the end, or -1. */
static int64_t next_held(const bw_container *table, int64_t start) {
    for (int64_t i = 0; i < table->capacity; i++) {
        const int64_t cell = (start + i) & (table->capacity - 1);
        if (table->cells[cell] > 0) return cell;
    }
    return -1;
}

static bw_status run_pop(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    int64_t cell = -1;
    if (table.record[BW_TABLE_ORDER] == BW_ORDER_BY_CELL) {
        cell = next_held(&table, table.record[BW_TABLE_FINGER] & (table.capacity - 1));
        table.record[BW_TABLE_FINGER] = cell + 1;
    } else {
        const int64_t offset = table.record[call->words[1] != 0 ? BW_TABLE_LAST : BW_TABLE_FIRST];
        const int64_t *entry = bw_entry_at(&pool, offset);
        if (entry != NULL)
            cell = cell_holding(&table, (uint64_t)entry[BW_ENTRY_HASH],
                                bw_cell_mark((uint64_t)entry[BW_ENTRY_HASH]) | offset);
    }
    call->result = cell < 0 ? -1 : bw_table_vacate(&pool, &table, cell);
    return BW_OK;
}

/* Makes the newest key the oldest. */
static bw_status run_rotate(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    int64_t *first = bw_entry_at(&pool, table.record[BW_TABLE_FIRST]),
            *last = bw_entry_at(&pool, table.record[BW_TABLE_LAST]);
    int64_t *before_last = last == NULL ? NULL : bw_entry_at(&pool, last[BW_ENTRY_EARLIER]);
    if (first == NULL || before_last == NULL) return BW_OK;
    last[BW_ENTRY_LATER] = table.record[BW_TABLE_FIRST];
    table.record[BW_TABLE_FIRST] = first[BW_ENTRY_EARLIER] = table.record[BW_TABLE_LAST];
    table.record[BW_TABLE_LAST] = last[BW_ENTRY_EARLIER];
    last[BW_ENTRY_EARLIER] = before_last[BW_ENTRY_LATER] = 0;
    return BW_OK;
}

static bw_status run_clear(bw_word_call *call) {
    bw_pool pool;
    bw_container table, old;
    BW_TRY(open_table(call, &pool, &table));
    int64_t *last = bw_entry_at(&pool, table.record[BW_TABLE_LAST]);
    if (last != NULL) { /* the whole chain becomes free */
        last[BW_ENTRY_LATER] = pool.words[BW_POOL_FREE_ENTRY];
        pool.words[BW_POOL_FREE_ENTRY] = table.record[BW_TABLE_FIRST];
    }
    table.record[BW_TABLE_FIRST] = table.record[BW_TABLE_LAST] = 0;
    if (table.record[BW_TABLE_ORDER] != BW_ORDER_BY_ARRIVAL) table.record[BW_TABLE_ORDER] = BW_ORDER_BY_CELL;
    bw_table_note_change(&table, 0);
    BW_TRY(replace_cells(&pool, &table, BW_FEWEST_CELLS, &old));
    bw_pool_drop_segment(&pool, old.cells - pool.words, old.capacity);
    return BW_OK;
}

/* What a set does before it takes in another set or a dict of this many keys. */
static bw_status run_reserve(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    const int64_t more = call->words[1];
    if (more <= 0) return BW_OK;
    if (more >> BW_CELL_OFFSET_BITS != 0) return bw_out_of_memory(call->err);
    if (!bw_table_is_crowded(&table, table.record[BW_TABLE_FILL] + more)) return BW_OK;
    return resize(&pool, &table, (table.count + more) * 2);
}

/* What it does after `difference_update`. */
static bw_status run_tidy(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    if (table.record[BW_TABLE_FILL] - table.count <= (table.capacity - 1) / 4) return BW_OK;
    return resize_for_count(&pool, &table);
}

static bw_status run_set_order(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    table.record[BW_TABLE_ORDER] = call->words[1];
    return BW_OK;
}

/* ---- Copying ---- */

/* A *layout* is a set's capacity, its finger or -1, the cells that have keys, and then the vacated ones. */
enum { LAYOUT_CAPACITY, LAYOUT_FINGER, LAYOUT_CELLS };

/* A set that has never had a key takes over the cells of one of its own size, unless some are vacated. The
 * result is empty if there is nothing to take over. */
static bw_status run_layout(const bw_call *call) {
    const bw_pool pool = bw_pool_of(bw_in(call, 0));
    bw_container table;
    const bool is_clean = bw_table_at(&pool, bw_in_integer(call, 1), &table) &&
                          table.record[BW_TABLE_ORDER] == BW_ORDER_BY_CELL &&
                          table.record[BW_TABLE_FILL] == table.count;
    const int64_t room = is_clean ? LAYOUT_CELLS + table.count : 0;
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &room, out, call->err));
    if (!is_clean) return BW_OK;
    int64_t *layout = (int64_t *)out->data, length = LAYOUT_CELLS;
    layout[LAYOUT_CAPACITY] = table.capacity;
    layout[LAYOUT_FINGER] = -1;
    for (int64_t i = 0; i < table.capacity && length < room; i++) {
        if (table.cells[i] > 0) layout[length++] = i;
    }
    out->shape[0] = length;
    return BW_OK;
}

/* Puts the keys, in the order of their arrival, in the cells of a layout. Unless the last input says to take
 * its capacity too, it must have the table's. */
static bw_status run_arrange(const bw_call *call) {
    bw_pool pool;
    bw_container table, old;
    bw_take(call, 0, call->out[0]);
    const int64_t handle = bw_in_integer(call, 1);
    BW_TRY(open_table(&(bw_word_call){.vector = bw_out(call, 0), .words = &handle, .err = call->err}, &pool,
                      &table));
    const bw_pool layout = bw_pool_of(bw_in(call, 2));
    const int64_t *cells = layout.words + LAYOUT_CELLS, fill = layout.size - LAYOUT_CELLS;
    if (fill < table.count || table.record[BW_TABLE_ORDER] != BW_ORDER_BY_CELL) return BW_OK;
    const int64_t capacity = layout.words[LAYOUT_CAPACITY];
    if (capacity != table.capacity && bw_in_integer(call, 3) == 0) return BW_OK;
    if (capacity < BW_FEWEST_CELLS) return bw_pool_damaged(&pool);
    BW_TRY(replace_cells(&pool, &table, capacity, &old));
    bw_pool_drop_segment(&pool, old.cells - pool.words, old.capacity);
    table.record[BW_TABLE_FILL] = fill;
    if (layout.words[LAYOUT_FINGER] >= 0) table.record[BW_TABLE_FINGER] = layout.words[LAYOUT_FINGER];
    int64_t offset = table.record[BW_TABLE_FIRST];
    for (int64_t i = 0; i < fill; i++) {
        const int64_t *entry = bw_entry_at(&pool, offset);
        table.cells[cells[i] & (capacity - 1)] =
            entry == NULL ? BW_CELL_VACATED : bw_cell_mark((uint64_t)entry[BW_ENTRY_HASH]) | offset;
        if (entry != NULL) offset = entry[BW_ENTRY_LATER];
    }
    return BW_OK;
}

/* ---- Reading ---- */

static bw_status run_find(bw_word_call *call) {
    uint64_t words[BW_KEY_MOST_WORDS];
    bw_key key;
    bw_read_key(call, words, &key);
    call->result = bw_table_slot_of(bw_pool_of(call->vector), call->words[0], &key);
    return call->result >= 0 && key.has_nan ? refuse_nan(call) : BW_OK;
}

static bw_status run_end(bw_word_call *call) {
    const bw_pool pool = bw_pool_of(call->vector);
    bw_container table;
    const int64_t *entry = NULL;
    if (bw_table_at(&pool, call->words[0], &table)) {
        const int64_t cell = table.record[BW_TABLE_ORDER] == BW_ORDER_BY_CELL ? next_held(&table, 0) : -1;
        entry = cell >= 0
                    ? bw_entry_in(&pool, table.cells[cell])
                    : bw_entry_at(&pool, table.record[call->words[1] != 0 ? BW_TABLE_LAST : BW_TABLE_FIRST]);
    }
    call->result = entry == NULL ? -1 : entry[BW_ENTRY_SLOT];
    return BW_OK;
}

static int64_t list_by_arrival(const bw_pool *pool, const bw_container *table, int64_t slots[]) {
    int64_t count = 0;
    const int64_t *entry = bw_entry_at(pool, table->record[BW_TABLE_FIRST]);
    for (; entry != NULL && count < table->count; entry = bw_entry_at(pool, entry[BW_ENTRY_LATER]))
        slots[count++] = entry[BW_ENTRY_SLOT];
    return count;
}

static int64_t list_in_order(const bw_pool *pool, const bw_container *table, int64_t slots[]) {
    if (table->record[BW_TABLE_ORDER] != BW_ORDER_BY_CELL) return list_by_arrival(pool, table, slots);
    int64_t count = 0;
    for (int64_t i = 0; i < table->capacity && count < table->count; i++) {
        const int64_t *entry = bw_entry_in(pool, table->cells[i]);
        if (entry != NULL) slots[count++] = entry[BW_ENTRY_SLOT];
    }
    return count;
}

static bw_status run_slots(const bw_call *call) {
    return bw_run_slots(call, BW_TABLE_WORDS, list_in_order);
}

/* Gives nothing unless the table is a set in Python's order. */
static int64_t list_layout(const bw_pool *pool, const bw_container *table, int64_t layout[]) {
    (void)pool;
    if (table->record[BW_TABLE_ORDER] != BW_ORDER_BY_CELL) return 0;
    int64_t length = LAYOUT_CELLS;
    layout[LAYOUT_CAPACITY] = table->capacity;
    layout[LAYOUT_FINGER] = table->record[BW_TABLE_FINGER];
    for (int64_t i = 0; i < table->capacity; i++) {
        if (table->cells[i] > 0) layout[length++] = i;
    }
    for (int64_t i = 0; i < table->capacity; i++) {
        if (table->cells[i] == BW_CELL_VACATED) layout[length++] = i;
    }
    return length;
}

static bw_status run_contents(const bw_call *call) {
    return bw_run_contents(call, BW_TABLE_WORDS, bw_in_integer(call, 1) != 0 ? list_layout : list_in_order);
}

/* ---- The descriptors ---- */

static bw_status infer_integer(bw_infer *infer) {
    return bw_infer_pool_integer(infer, infer->in_count - 1);
}

static bw_status infer_vector(bw_infer *infer) {
    return bw_infer_pool_vector(infer, infer->in_count - 1);
}

static bw_status infer_arrange(bw_infer *infer) {
    if (!bw_types_alike(infer->in[0], infer->in[2])) return bw_infer_misuse(infer, "a layout");
    BW_TRY(bw_infer_expect_integer(infer, 3));
    return bw_infer_pool_vector(infer, 1);
}

static bw_status infer_find(bw_infer *infer) {
    BW_TRY(bw_infer_key(infer));
    return bw_infer_pool_integer(infer, 1);
}

static bw_status infer_keyed_change(bw_infer *infer) {
    BW_TRY(bw_infer_key(infer));
    return bw_infer_pool_vector(infer, 1);
}

#define KEYED_OP(op, result_count, op_traits, infer_function, run_function)                                  \
    BW_OP(table_##op, .inputs = {2, 1 + BW_MOST_WORDS}, .attrs = {3, BW_VARIADIC},                           \
          .results = (result_count), .traits = (op_traits), .infer = (infer_function),                       \
          .run = (run_function), .run_on_words = run_##op)

KEYED_OP(find, 1, BW_TRAIT_BRIEF, infer_find, bw_run_pool_query);
KEYED_OP(insert, 2, BW_POOL_WRITER, infer_keyed_change, bw_run_pool_change);
KEYED_OP(remove, 2, BW_POOL_WRITER, infer_keyed_change, bw_run_pool_change);

#define TABLE_CHANGE(op, arity, result_count)                                                                \
    BW_OP(table_##op, .inputs = {arity, arity}, .results = (result_count), .traits = BW_POOL_WRITER,         \
          .infer = infer_vector, .run = bw_run_pool_change, .run_on_words = run_##op)

TABLE_CHANGE(new, 2, 2);
TABLE_CHANGE(pop, 3, 2);
TABLE_CHANGE(clear, 2, 1);
TABLE_CHANGE(reserve, 3, 1);
TABLE_CHANGE(tidy, 2, 1);
TABLE_CHANGE(set_order, 3, 1);
TABLE_CHANGE(rotate, 2, 1);

BW_OP(table_end, .inputs = {3, 3}, .results = 1, .traits = BW_TRAIT_BRIEF, .infer = infer_integer,
      .run = bw_run_pool_query, .run_on_words = run_end);

#define VECTOR_OP(op, arity, op_traits, infer_function)                                                      \
    BW_OP(table_##op, .inputs = {arity, arity}, .results = 1, .traits = (op_traits),                         \
          .infer = (infer_function), .run = run_##op)

VECTOR_OP(arrange, 4, BW_POOL_WRITER, infer_arrange);
VECTOR_OP(layout, 2, BW_TRAIT_BRIEF, infer_vector);
VECTOR_OP(slots, 2, BW_TRAIT_BRIEF, infer_vector);
VECTOR_OP(contents, 2, 0, infer_vector);
