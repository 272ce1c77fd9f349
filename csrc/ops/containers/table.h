/* Hash tables, for dicts and sets. A table maps each key to a slot.
 *
 * Its cells lead to *entries*, which are chained in the order of their arrival: that is a dict's order. A
 * set's order is that of its cells. So the probes, the reuse of emptied cells and the sizes are all those of
 * CPython's sets, and tests/trace/stores/test_sets.py holds them to that. */
#ifndef BW_OPS_CONTAINERS_TABLE_H
#define BW_OPS_CONTAINERS_TABLE_H

#include "ops/containers/keys.h"
#include "ops/containers/pool.h"

/* The rest of the record. */
enum {
    BW_TABLE_ORDER = BW_ROW_WORDS,
    BW_TABLE_FILL,    /* how many cells are not BW_CELL_EMPTY */
    BW_TABLE_VERSION, /* rises when a key comes or goes */
    BW_TABLE_FIRST,   /* the oldest entry, or zero */
    BW_TABLE_LAST,
    BW_TABLE_FINGER, /* the cell at which a set's `pop` starts to look */
    BW_TABLE_WORDS,
};

enum {
    BW_ORDER_BY_ARRIVAL, /* a dict */
    BW_ORDER_BY_CELL,    /* a set */
    BW_ORDER_UNKNOWN,    /* a set whose order may not be Python's */
};

/* An entry. A free one keeps its slot, and BW_ENTRY_LATER leads to the next. */
enum { BW_ENTRY_HASH, BW_ENTRY_SLOT, BW_ENTRY_EARLIER, BW_ENTRY_LATER, BW_ENTRY_KEY };

/* A cell is one of these, or the offset of an entry below some bits of its hash. */
enum { BW_CELL_EMPTY = 0, BW_CELL_VACATED = -1, BW_CELL_OFFSET_BITS = 40 };

enum { BW_FEWEST_CELLS = 8, BW_NEIGHBOURS = 9, BW_PERTURBATION_SHIFT = 5 };

BW_KEYED int64_t bw_cell_mark(uint64_t hash) {
    return (int64_t)(hash * UINT64_C(0x9E3779B97F4A7C15) >> (BW_CELL_OFFSET_BITS + 1) << BW_CELL_OFFSET_BITS);
}

BW_KEYED int64_t bw_cell_offset(int64_t cell) {
    return cell & ((INT64_C(1) << BW_CELL_OFFSET_BITS) - 1);
}

BW_KEYED int64_t *bw_entry_at(const bw_pool *pool, int64_t offset) {
    return bw_pool_span(pool, offset, BW_ENTRY_KEY + 1);
}

BW_KEYED int64_t *bw_entry_in(const bw_pool *pool, int64_t cell) {
    return cell > 0 ? bw_entry_at(pool, bw_cell_offset(cell)) : NULL;
}

BW_KEYED bool bw_table_at(const bw_pool *pool, int64_t handle, bw_container *table) {
    return bw_pool_find(pool, handle, BW_TABLE_WORDS, table) &&
           BW_USUALLY(table->capacity >= BW_FEWEST_CELLS &&
                      (uint64_t)table->record[BW_TABLE_FILL] <= (uint64_t)table->capacity);
}

#define BW_EACH_WORD _Pragma("GCC unroll 8")

/* ---- Probing ---- */

typedef struct bw_probe {
    uint64_t start, perturbation, mask;
    int64_t cell, end; /* of the stretch of neighbours */
    uint64_t neighbours;
    int64_t budget; /* it runs out only if no cell is empty */
} bw_probe;

BW_KEYED void bw_begin_stretch(bw_probe *self) {
    self->cell = (int64_t)self->start;
    self->end = self->cell + (int64_t)(self->start + self->neighbours <= self->mask ? self->neighbours : 0);
}

BW_KEYED bw_probe bw_first_probe(const bw_container *table, uint64_t hash) {
    const uint64_t mask = (uint64_t)table->capacity - 1;
    bw_probe self = {
        .start = hash & mask, .perturbation = hash, .mask = mask, .budget = table->capacity + 64};
    /* A dict is free to leave at once the crowds that consecutive integers make. */
    self.neighbours = table->record[BW_TABLE_ORDER] == BW_ORDER_BY_ARRIVAL ? 0 : BW_NEIGHBOURS;
    bw_begin_stretch(&self);
    return self;
}

BW_KEYED bool bw_next_probe(bw_probe *self) {
    if (self->cell++ < self->end) return true;
    self->perturbation >>= BW_PERTURBATION_SHIFT;
    self->start = (self->start * 5 + 1 + self->perturbation) & self->mask;
    bw_begin_stretch(self);
    return self->budget-- > 0;
}

BW_KEYED bool bw_cell_has_key(const bw_pool *pool, int64_t cell, const bw_key *key) {
    const int64_t *entry = bw_pool_span(pool, bw_cell_offset(cell), BW_ENTRY_KEY + key->count);
    if (entry == NULL) return false;
    BW_EACH_WORD
    for (int i = 0; i < key->count; i++) {
        if (!BW_USUALLY((uint64_t)entry[BW_ENTRY_KEY + i] == key->words[i])) return false;
    }
    return true;
}

/* Gives the cell that has the key. If none has, it gives -1, and `vacancy` is the cell for it, or -1. */
BW_KEYED int64_t bw_table_search(const bw_pool *pool, const bw_container *table, const bw_key *key,
                                 int64_t *vacancy) {
    const int64_t mark = bw_cell_mark(key->hash);
    bw_probe at = bw_first_probe(table, key->hash);
    *vacancy = -1;
    do {
        const int64_t cell = table->cells[at.cell];
        if (cell == BW_CELL_EMPTY) {
            if (*vacancy < 0) *vacancy = at.cell;
            break;
        }
        if (cell == BW_CELL_VACATED)
            *vacancy = at.cell;
        else if ((cell ^ mark) >> BW_CELL_OFFSET_BITS == 0 && bw_cell_has_key(pool, cell, key))
            return at.cell;
    } while (bw_next_probe(&at));
    return -1;
}

/* ---- Changing ---- */

BW_KEYED void bw_table_note_change(bw_container *table, int64_t count) {
    table->record[BW_POOL_COUNT] = table->count = count;
    table->record[BW_TABLE_VERSION] = (int64_t)((uint64_t)table->record[BW_TABLE_VERSION] + 1);
}

BW_KEYED bool bw_table_is_crowded(const bw_container *table, int64_t fill) {
    return (uint64_t)fill * 5 >= (uint64_t)(table->capacity - 1) * 3;
}

/* Needs room for a new one. */
BW_KEYED int64_t bw_take_entry(bw_pool *pool, const bw_key *key) {
    int64_t offset = pool->words[BW_POOL_FREE_ENTRY];
    int64_t *entry = offset == 0 ? NULL : bw_pool_span(pool, offset, BW_ENTRY_KEY + key->count);
    if (entry != NULL && bw_key_count_in((uint64_t)entry[BW_ENTRY_KEY]) >= key->count) {
        pool->words[BW_POOL_FREE_ENTRY] = entry[BW_ENTRY_LATER];
    } else {
        offset = bw_pool_take(pool, BW_ENTRY_KEY + key->count);
        entry = pool->words + offset;
        entry[BW_ENTRY_SLOT] = bw_pool_new_slots(pool, 1);
    }
    entry[BW_ENTRY_HASH] = (int64_t)key->hash;
    BW_EACH_WORD
    for (int i = 0; i < key->count; i++)
        entry[BW_ENTRY_KEY + i] = (int64_t)key->words[i];
    return offset;
}

BW_KEYED void bw_drop_entry(bw_pool *pool, int64_t *entry) {
    entry[BW_ENTRY_LATER] = pool->words[BW_POOL_FREE_ENTRY];
    pool->words[BW_POOL_FREE_ENTRY] = entry - pool->words;
}

BW_KEYED void bw_link_last(const bw_pool *pool, const bw_container *table, int64_t offset) {
    int64_t *entry = pool->words + offset, *last = bw_entry_at(pool, table->record[BW_TABLE_LAST]);
    entry[BW_ENTRY_EARLIER] = table->record[BW_TABLE_LAST];
    entry[BW_ENTRY_LATER] = 0;
    *(last != NULL ? &last[BW_ENTRY_LATER] : &table->record[BW_TABLE_FIRST]) = offset;
    table->record[BW_TABLE_LAST] = offset;
}

/* Takes the key out of a cell, and gives its slot. */
BW_KEYED int64_t bw_table_vacate(bw_pool *pool, bw_container *table, int64_t cell) {
    int64_t *entry = bw_entry_in(pool, table->cells[cell]);
    if (entry == NULL) return -1;
    int64_t *earlier = bw_entry_at(pool, entry[BW_ENTRY_EARLIER]),
            *later = bw_entry_at(pool, entry[BW_ENTRY_LATER]);
    *(earlier != NULL ? &earlier[BW_ENTRY_LATER] : &table->record[BW_TABLE_FIRST]) = entry[BW_ENTRY_LATER];
    *(later != NULL ? &later[BW_ENTRY_EARLIER] : &table->record[BW_TABLE_LAST]) = entry[BW_ENTRY_EARLIER];
    table->cells[cell] = BW_CELL_VACATED;
    bw_table_note_change(table, table->count - 1);
    bw_drop_entry(pool, entry);
    return entry[BW_ENTRY_SLOT];
}

/* Puts a key in a cell that has none, and gives its slot. Needs room for an entry. */
BW_KEYED int64_t bw_table_occupy(bw_pool *pool, bw_container *table, int64_t cell, const bw_key *key) {
    const int64_t fill = table->record[BW_TABLE_FILL] + (table->cells[cell] == BW_CELL_EMPTY),
                  offset = bw_take_entry(pool, key);
    table->cells[cell] = bw_cell_mark(key->hash) | offset;
    table->record[BW_TABLE_FILL] = fill;
    bw_link_last(pool, table, offset);
    bw_table_note_change(table, table->count + 1);
    return pool->words[offset + BW_ENTRY_SLOT];
}

/* ---- The ops on a key that is no NaN, which native code inlines ---- */

BW_KEYED int64_t bw_table_slot_of(bw_pool pool, int64_t handle, const bw_key *key) {
    bw_container table;
    int64_t vacancy;
    const int64_t found =
        bw_table_at(&pool, handle, &table) ? bw_table_search(&pool, &table, key, &vacancy) : -1;
    return found < 0 ? -1 : pool.words[bw_cell_offset(table.cells[found]) + BW_ENTRY_SLOT];
}

/* These two give false and do nothing where the pool would have to be copied, or the table to grow. */
BW_KEYED bool bw_try_table_insert(const bw_tensor *vector, int64_t handle, const bw_key *key, int64_t *slot) {
    bw_pool pool = bw_pool_of(vector);
    bw_container table;
    if (!bw_pool_is_ready(vector, &pool, BW_ENTRY_KEY + key->count) || !bw_table_at(&pool, handle, &table))
        return false;
    int64_t vacancy;
    *slot = -1;
    if (bw_table_search(&pool, &table, key, &vacancy) >= 0) return true;
    if (vacancy < 0 || bw_table_is_crowded(&table, table.record[BW_TABLE_FILL] + 1)) return false;
    *slot = bw_table_occupy(&pool, &table, vacancy, key);
    return true;
}

BW_KEYED bool bw_try_table_remove(const bw_tensor *vector, int64_t handle, const bw_key *key, int64_t *slot) {
    bw_pool pool = bw_pool_of(vector);
    bw_container table;
    if (!bw_pool_is_ready(vector, &pool, 0) || !bw_table_at(&pool, handle, &table)) return false;
    int64_t vacancy;
    const int64_t found = bw_table_search(&pool, &table, key, &vacancy);
    *slot = found < 0 ? -1 : bw_table_vacate(&pool, &table, found);
    return true;
}

#endif
