/* Hash tables, for dicts and sets. A table maps each key to a slot.
 *
 * Its cells lead to *entries*, which are chained in the order of their arrival: that is a dict's order. A
 * set's order is that of its cells. So the probes, the reuse of emptied cells and the sizes are all those of
 * CPython's sets, and tests/trace/stores/test_sets.py holds them to that. */
#include "ops/containers/keys.h"
#include "ops/containers/pool.h"
#include "ops/layout.h"

/* The rest of the record. */
enum {
    ORDER = BW_ROW_WORDS,
    FILL,    /* how many cells are not EMPTY */
    VERSION, /* rises when a key comes or goes */
    FIRST,   /* the oldest entry, or zero */
    LAST,
    FINGER, /* the cell at which a set's `pop` starts to look */
    TABLE_WORDS,
};

enum {
    BY_ARRIVAL, /* a dict */
    BY_CELL,    /* a set */
    UNKNOWN,    /* a set whose order may not be Python's */
};

/* An entry. A free one keeps its slot, and LATER leads to the next. */
enum { HASH, SLOT, EARLIER, LATER, KEY };

/* A cell is one of these, or the offset of an entry below some bits of its hash. */
enum { EMPTY = 0, VACATED = -1, OFFSET_BITS = 40 };

enum { SMALLEST_CAPACITY = 8, NEIGHBOURS = 9, PERTURBATION_SHIFT = 5, LARGE_COUNT = 50000 };

static int64_t mark_of(uint64_t hash) {
    return (int64_t)(hash * UINT64_C(0x9E3779B97F4A7C15) >> (OFFSET_BITS + 1) << OFFSET_BITS);
}

static int64_t offset_in(int64_t cell) {
    return cell & ((INT64_C(1) << OFFSET_BITS) - 1);
}

static int64_t *entry_at(const bw_pool *pool, int64_t offset) {
    return bw_pool_span(pool, offset, KEY + 1);
}

static int64_t *entry_in(const bw_pool *pool, int64_t cell) {
    return cell > 0 ? entry_at(pool, offset_in(cell)) : NULL;
}

static inline bool find_table(const bw_pool *pool, int64_t handle, bw_container *table) {
    return bw_pool_find(pool, handle, TABLE_WORDS, table) && table->capacity >= SMALLEST_CAPACITY &&
           (uint64_t)table->record[FILL] <= (uint64_t)table->capacity;
}

/* Finds the table that the inputs name, in a pool that may be changed. */
static bw_status open_table(const bw_word_call *call, bw_pool *pool, bw_container *table) {
    BW_TRY(bw_pool_open(call, pool));
    return find_table(pool, call->words[0], table) ? BW_OK : bw_pool_damaged(pool);
}

/* Like bw_pool_reserve, and keeps `table` valid. */
static bw_status reserve(bw_pool *pool, bw_container *table, int64_t words) {
    const int64_t handle = table->record - pool->words, size = pool->size;
    BW_TRY(bw_pool_reserve(pool, words));
    if (pool->size == size) return BW_OK;
    return find_table(pool, handle, table) ? BW_OK : bw_pool_damaged(pool);
}

/* ---- Probing ---- */

typedef struct probe {
    uint64_t start, perturbation, mask;
    int64_t cell, end; /* of the stretch of neighbours */
    uint64_t neighbours;
    int64_t budget; /* it runs out only if no cell is empty */
} probe;

static inline void begin_stretch(probe *self) {
    self->cell = (int64_t)self->start;
    self->end = self->cell + (int64_t)(self->start + self->neighbours <= self->mask ? self->neighbours : 0);
}

static inline probe first_probe(const bw_container *table, uint64_t hash) {
    const uint64_t mask = (uint64_t)table->capacity - 1;
    probe self = {.start = hash & mask, .perturbation = hash, .mask = mask, .budget = table->capacity + 64};
    /* A dict is free to leave at once the crowds that consecutive integers make. */
    self.neighbours = table->record[ORDER] == BY_ARRIVAL ? 0 : NEIGHBOURS;
    begin_stretch(&self);
    return self;
}

static inline bool next_probe(probe *self) {
    if (self->cell++ < self->end) return true;
    self->perturbation >>= PERTURBATION_SHIFT;
    self->start = (self->start * 5 + 1 + self->perturbation) & self->mask;
    begin_stretch(self);
    return self->budget-- > 0;
}

static inline bool has_key(const bw_pool *pool, int64_t cell, const bw_key *key) {
    const int64_t *entry = bw_pool_span(pool, offset_in(cell), KEY + key->count);
    for (int i = 0; entry != NULL && i < key->count; i++) {
        if ((uint64_t)entry[KEY + i] != key->words[i]) return false;
    }
    return entry != NULL;
}

/* Gives the cell that has the key. If none has, it gives -1, and `vacancy` is the cell for it, or -1. */
static inline int64_t search(const bw_pool *pool, const bw_container *table, const bw_key *key,
                             int64_t *vacancy) {
    const int64_t mark = mark_of(key->hash);
    probe at = first_probe(table, key->hash);
    *vacancy = -1;
    do {
        const int64_t cell = table->cells[at.cell];
        if (cell == EMPTY) {
            if (*vacancy < 0) *vacancy = at.cell;
            break;
        }
        if (cell == VACATED)
            *vacancy = at.cell;
        else if ((cell ^ mark) >> OFFSET_BITS == 0 && has_key(pool, cell, key))
            return at.cell;
    } while (next_probe(&at));
    return -1;
}

/* The first cell on a hash's path that holds `wanted`, or -1. */
static int64_t cell_holding(const bw_container *table, uint64_t hash, int64_t wanted) {
    probe at = first_probe(table, hash);
    while (table->cells[at.cell] != wanted) {
        if (!next_probe(&at)) return -1;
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

static void note_change(bw_container *table, int64_t count) {
    table->record[BW_POOL_COUNT] = table->count = count;
    table->record[VERSION] = (int64_t)((uint64_t)table->record[VERSION] + 1);
}

/* Gives the table empty cells. `old` keeps the former ones, for the caller to drop. */
static bw_status replace_cells(bw_pool *pool, bw_container *table, int64_t capacity, bw_container *old) {
    BW_TRY(reserve(pool, table, capacity));
    *old = *table;
    const int64_t cells = bw_pool_take_segment(pool, capacity);
    table->record[BW_POOL_CELLS] = cells;
    table->record[BW_POOL_CAPACITY] = table->capacity = capacity;
    table->record[FILL] = table->count;
    table->cells = pool->words + cells;
    return BW_OK;
}

/* Moves the keys, in the order of their cells, to more cells than `least`. */
static bw_status resize(bw_pool *pool, bw_container *table, int64_t least) {
    int64_t capacity = SMALLEST_CAPACITY;
    while (capacity <= least)
        capacity *= 2;
    if (capacity == SMALLEST_CAPACITY && table->capacity == capacity && table->record[FILL] == table->count)
        return BW_OK;
    bw_container old;
    BW_TRY(replace_cells(pool, table, capacity, &old));
    for (int64_t i = 0; i < old.capacity; i++) {
        const int64_t *entry = entry_in(pool, old.cells[i]);
        if (entry == NULL) continue;
        const int64_t cell = cell_holding(table, (uint64_t)entry[HASH], EMPTY);
        if (cell < 0) return bw_pool_damaged(pool);
        table->cells[cell] = old.cells[i];
    }
    bw_pool_drop_segment(pool, old.cells - pool->words, old.capacity);
    return BW_OK;
}

static bw_status resize_for_count(bw_pool *pool, bw_container *table) {
    return resize(pool, table, table->count * (table->count > LARGE_COUNT ? 2 : 4));
}

static bool is_crowded(const bw_container *table, int64_t fill) {
    return fill * 5 >= (table->capacity - 1) * 3;
}

/* Needs room for a new one. */
static int64_t take_entry(bw_pool *pool, const bw_key *key) {
    int64_t offset = pool->words[BW_POOL_FREE_ENTRY];
    int64_t *entry = bw_pool_span(pool, offset, KEY + key->count);
    if (entry != NULL && bw_key_count_in((uint64_t)entry[KEY]) >= key->count) {
        pool->words[BW_POOL_FREE_ENTRY] = entry[LATER];
    } else {
        offset = bw_pool_take(pool, KEY + key->count);
        entry = pool->words + offset;
        entry[SLOT] = bw_pool_new_slots(pool, 1);
    }
    entry[HASH] = (int64_t)key->hash;
    for (int i = 0; i < key->count; i++)
        entry[KEY + i] = (int64_t)key->words[i];
    return offset;
}

static void drop_entry(bw_pool *pool, int64_t *entry) {
    entry[LATER] = pool->words[BW_POOL_FREE_ENTRY];
    pool->words[BW_POOL_FREE_ENTRY] = entry - pool->words;
}

static void link_last(const bw_pool *pool, const bw_container *table, int64_t offset) {
    int64_t *entry = pool->words + offset, *last = entry_at(pool, table->record[LAST]);
    entry[EARLIER] = table->record[LAST];
    entry[LATER] = 0;
    *(last != NULL ? &last[LATER] : &table->record[FIRST]) = offset;
    table->record[LAST] = offset;
}

/* Takes the key out of a cell, and gives its slot. */
static int64_t vacate(bw_pool *pool, bw_container *table, int64_t cell) {
    int64_t *entry = entry_in(pool, table->cells[cell]);
    if (entry == NULL) return -1;
    int64_t *earlier = entry_at(pool, entry[EARLIER]), *later = entry_at(pool, entry[LATER]);
    *(earlier != NULL ? &earlier[LATER] : &table->record[FIRST]) = entry[LATER];
    *(later != NULL ? &later[EARLIER] : &table->record[LAST]) = entry[EARLIER];
    table->cells[cell] = VACATED;
    note_change(table, table->count - 1);
    drop_entry(pool, entry);
    return entry[SLOT];
}

static bw_status run_new(bw_word_call *call) {
    bw_pool pool;
    BW_TRY(bw_pool_open(call, &pool));
    BW_TRY(bw_pool_reserve(&pool, TABLE_WORDS + SMALLEST_CAPACITY));
    const int64_t handle = bw_pool_take_record(&pool, TABLE_WORDS, SMALLEST_CAPACITY);
    pool.words[handle + ORDER] = call->words[0];
    call->result = handle;
    return BW_OK;
}

static bw_status run_insert(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    bw_key key;
    bw_read_key(call, &key);
    BW_TRY(open_table(call, &pool, &table));
    BW_TRY(reserve(&pool, &table, KEY + key.count));
    int64_t vacancy;
    const int64_t found = search(&pool, &table, &key, &vacancy);
    if (found >= 0) {
        call->result = -1;
        return key.has_nan ? refuse_nan(call) : BW_OK;
    }
    if (vacancy < 0) return bw_pool_damaged(&pool);
    const bool fills = table.cells[vacancy] == EMPTY;
    const int64_t fill = table.record[FILL] + fills, offset = take_entry(&pool, &key);
    table.cells[vacancy] = mark_of(key.hash) | offset;
    table.record[FILL] = fill;
    link_last(&pool, &table, offset);
    note_change(&table, table.count + 1);
    call->result = pool.words[offset + SLOT];
    if (key.has_nan && table.record[ORDER] == BY_CELL)
        table.record[ORDER] = UNKNOWN; /* it hashes by address */
    return fills && is_crowded(&table, fill) ? resize_for_count(&pool, &table) : BW_OK;
}

static bw_status run_remove(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    bw_key key;
    bw_read_key(call, &key);
    BW_TRY(open_table(call, &pool, &table));
    int64_t vacancy;
    const int64_t found = search(&pool, &table, &key, &vacancy);
    if (found >= 0 && key.has_nan) return refuse_nan(call);
    call->result = found < 0 ? -1 : vacate(&pool, &table, found);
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
    if (table.record[ORDER] == BY_CELL) {
        cell = next_held(&table, table.record[FINGER] & (table.capacity - 1));
        table.record[FINGER] = cell + 1;
    } else {
        const int64_t offset = table.record[call->words[1] != 0 ? LAST : FIRST];
        const int64_t *entry = entry_at(&pool, offset);
        if (entry != NULL)
            cell = cell_holding(&table, (uint64_t)entry[HASH], mark_of((uint64_t)entry[HASH]) | offset);
    }
    call->result = cell < 0 ? -1 : vacate(&pool, &table, cell);
    return BW_OK;
}

/* Makes the newest key the oldest. */
static bw_status run_rotate(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    int64_t *first = entry_at(&pool, table.record[FIRST]), *last = entry_at(&pool, table.record[LAST]);
    int64_t *before_last = last == NULL ? NULL : entry_at(&pool, last[EARLIER]);
    if (first == NULL || before_last == NULL) return BW_OK;
    last[LATER] = table.record[FIRST];
    table.record[FIRST] = first[EARLIER] = table.record[LAST];
    table.record[LAST] = last[EARLIER];
    last[EARLIER] = before_last[LATER] = 0;
    return BW_OK;
}

static bw_status run_clear(bw_word_call *call) {
    bw_pool pool;
    bw_container table, old;
    BW_TRY(open_table(call, &pool, &table));
    int64_t *last = entry_at(&pool, table.record[LAST]);
    if (last != NULL) { /* the whole chain becomes free */
        last[LATER] = pool.words[BW_POOL_FREE_ENTRY];
        pool.words[BW_POOL_FREE_ENTRY] = table.record[FIRST];
    }
    table.record[FIRST] = table.record[LAST] = 0;
    if (table.record[ORDER] != BY_ARRIVAL) table.record[ORDER] = BY_CELL;
    note_change(&table, 0);
    BW_TRY(replace_cells(&pool, &table, SMALLEST_CAPACITY, &old));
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
    if (more >> OFFSET_BITS != 0) return bw_out_of_memory(call->err);
    if (!is_crowded(&table, table.record[FILL] + more)) return BW_OK;
    return resize(&pool, &table, (table.count + more) * 2);
}

/* What it does after `difference_update`. */
static bw_status run_tidy(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    if (table.record[FILL] - table.count <= (table.capacity - 1) / 4) return BW_OK;
    return resize_for_count(&pool, &table);
}

static bw_status run_set_order(bw_word_call *call) {
    bw_pool pool;
    bw_container table;
    BW_TRY(open_table(call, &pool, &table));
    table.record[ORDER] = call->words[1];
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
    const bool is_clean = find_table(&pool, bw_in_integer(call, 1), &table) &&
                          table.record[ORDER] == BY_CELL && table.record[FILL] == table.count;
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
    if (fill < table.count || table.record[ORDER] != BY_CELL) return BW_OK;
    const int64_t capacity = layout.words[LAYOUT_CAPACITY];
    if (capacity != table.capacity && bw_in_integer(call, 3) == 0) return BW_OK;
    if (capacity < SMALLEST_CAPACITY) return bw_pool_damaged(&pool);
    BW_TRY(replace_cells(&pool, &table, capacity, &old));
    bw_pool_drop_segment(&pool, old.cells - pool.words, old.capacity);
    table.record[FILL] = fill;
    if (layout.words[LAYOUT_FINGER] >= 0) table.record[FINGER] = layout.words[LAYOUT_FINGER];
    int64_t offset = table.record[FIRST];
    for (int64_t i = 0; i < fill; i++) {
        const int64_t *entry = entry_at(&pool, offset);
        table.cells[cells[i] & (capacity - 1)] =
            entry == NULL ? VACATED : mark_of((uint64_t)entry[HASH]) | offset;
        if (entry != NULL) offset = entry[LATER];
    }
    return BW_OK;
}

/* ---- Reading ---- */

static bw_status run_find(bw_word_call *call) {
    const bw_pool pool = bw_pool_of(call->vector);
    bw_container table;
    bw_key key;
    bw_read_key(call, &key);
    int64_t vacancy;
    const int64_t found =
        find_table(&pool, call->words[0], &table) ? search(&pool, &table, &key, &vacancy) : -1;
    if (found >= 0 && key.has_nan) return refuse_nan(call);
    call->result = found < 0 ? -1 : pool.words[offset_in(table.cells[found]) + SLOT];
    return BW_OK;
}

static bw_status run_end(bw_word_call *call) {
    const bw_pool pool = bw_pool_of(call->vector);
    bw_container table;
    const int64_t *entry = NULL;
    if (find_table(&pool, call->words[0], &table)) {
        const int64_t cell = table.record[ORDER] == BY_CELL ? next_held(&table, 0) : -1;
        entry = cell >= 0 ? entry_in(&pool, table.cells[cell])
                          : entry_at(&pool, table.record[call->words[1] != 0 ? LAST : FIRST]);
    }
    call->result = entry == NULL ? -1 : entry[SLOT];
    return BW_OK;
}

static int64_t list_by_arrival(const bw_pool *pool, const bw_container *table, int64_t slots[]) {
    int64_t count = 0;
    const int64_t *entry = entry_at(pool, table->record[FIRST]);
    for (; entry != NULL && count < table->count; entry = entry_at(pool, entry[LATER]))
        slots[count++] = entry[SLOT];
    return count;
}

static int64_t list_in_order(const bw_pool *pool, const bw_container *table, int64_t slots[]) {
    if (table->record[ORDER] != BY_CELL) return list_by_arrival(pool, table, slots);
    int64_t count = 0;
    for (int64_t i = 0; i < table->capacity && count < table->count; i++) {
        const int64_t *entry = entry_in(pool, table->cells[i]);
        if (entry != NULL) slots[count++] = entry[SLOT];
    }
    return count;
}

static bw_status run_slots(const bw_call *call) {
    return bw_run_slots(call, TABLE_WORDS, list_in_order);
}

static bw_status run_contents(const bw_call *call) {
    return bw_run_contents(call, TABLE_WORDS, bw_in_integer(call, 1) != 0 ? list_by_arrival : list_in_order);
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
