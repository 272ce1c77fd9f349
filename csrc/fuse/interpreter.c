#include "fuse/interpreter.h"

#include "core/alloc.h"
#include "core/strided.h"
#include "kernels/map.h"
#include "kernels/reduce.h"

enum {
    BLOCK_BYTES = 2048,
    SHORT_ROW = 32, /* below this length, packing several rows beats calling each loop for each */
};

/* Where a step's value is. One per row is always dense. */
typedef struct place {
    char *data;
    int64_t row_step;
    bool is_dense; /* its rows follow one another, so that one call of a loop does them all */
} place;

/* A part of a tile. */
typedef struct block {
    const bw_group_tile *tile;
    int64_t row, rows;
    int64_t column, length;
} block;

int64_t bw_interpreter_start(bw_interpreter *self, const bw_group *group, int64_t rows, int64_t length) {
    self->group = group;
    self->capacity = bw_lesser(BLOCK_BYTES >> __builtin_ctz((unsigned)group->widest_item), rows * length);
    if ((group->needs_whole_rows || group->has_partials) && length > self->capacity) self->capacity = length;
    /* The odd line keeps the slots from competing for the same sets of the cache. */
    self->slot_bytes = (self->capacity * group->widest_item / BW_ALIGNMENT + 1) * BW_ALIGNMENT;
    for (int i = 0; i < group->input_count; i++)
        self->packed[i].data = NULL;
    return self->slot_bytes * group->slot_count;
}

static inline char *start_of(const block *part, int operand) {
    const bw_group_tile *tile = part->tile;
    return tile->data[operand] + part->row * tile->row_steps[operand] + part->column * tile->steps[operand];
}

static inline place slot_of(const bw_interpreter *self, const bw_group_step *step, const block *part) {
    return (place){self->scratch + step->slot * self->slot_bytes, part->length * bw_dtype_size(step->dtype),
                   true};
}

/* Finds an operand's own memory, if the loops can work there and should. */
static inline bool find_in_memory(const bw_group_step *step, int operand, const block *part, place *out) {
    const int64_t size = bw_dtype_size(step->dtype), row_step = part->tile->row_steps[operand];
    if (!step->per_row && part->tile->steps[operand] != size) return false;
    const bool is_dense = part->rows == 1 || row_step == (step->per_row ? size : part->length * size);
    if (!is_dense && (step->per_row || part->length < SHORT_ROW || row_step == 0)) return false;
    *out = (place){start_of(part, operand), row_step, is_dense};
    return true;
}

static inline void load(bw_interpreter *self, const bw_group_step *step, const block *part, place *out) {
    const int operand = step->operand;
    if (find_in_memory(step, operand, part, out)) return;
    *out = slot_of(self, step, part);
    bw_tile source = {start_of(part, operand), part->length, part->rows, part->tile->row_steps[operand]};
    int64_t source_step = part->tile->steps[operand];
    if (step->per_row || (source_step == 0 && source.row_step == 0)) {
        source_step = source.row_step;
        source = (bw_tile){source.data, step->per_row ? part->rows : part->rows * part->length, 1, 0};
    }
    /* A broadcast operand is packed once, and then found in its slot again. */
    bw_tile *held = &self->packed[operand];
    const bool is_held = held->data == source.data && source.rows <= held->rows &&
                         (source.rows == 1 ? source.length <= held->length : source.length == held->length);
    if (is_held) return;
    bw_current_loops()->of[step->dtype]->pack(out->data, &source, source_step);
    *held = source;
}

static inline void map(const bw_group_step *step, const block *part, const place values[], const place *out) {
    const void *in[BW_MAP_INPUTS];
    bool is_dense = out->is_dense;
    for (int k = 0; k < step->argument_count; k++) {
        in[k] = values[step->arguments[k]].data;
        is_dense &= values[step->arguments[k]].is_dense;
    }
    if (is_dense) {
        step->loop(out->data, in, step->per_row ? part->rows : part->rows * part->length);
        return;
    }
    for (int64_t row = 0; row < part->rows; row++) {
        for (int k = 0; k < step->argument_count; k++)
            in[k] = values[step->arguments[k]].data + row * values[step->arguments[k]].row_step;
        step->loop(out->data + row * out->row_step, in, part->length);
    }
}

static void store(const bw_group_step *step, const block *part, const place *value) {
    char *to = start_of(part, step->operand);
    if (to == value->data) return;
    const int64_t size = bw_dtype_size(step->dtype), row_step = part->tile->row_steps[step->operand];
    if (step->per_row) {
        bw_copy_row(to, row_step, value->data, size, part->rows, size);
        return;
    }
    for (int64_t row = 0; row < part->rows; row++)
        bw_copy_row(to + row * row_step, part->tile->steps[step->operand],
                    value->data + row * value->row_step, size, part->length, size);
}

static void run_block(bw_interpreter *self, const block *part) {
    const bw_group *group = self->group;
    place values[BW_GROUP_STEPS];
    for (int i = 0; i < group->step_count; i++) {
        const bw_group_step *step = &group->steps[i];
        const place *first = &values[step->arguments[0]];
        place *out = &values[i];
        if (step->action == BW_GROUP_LOAD) {
            load(self, step, part, out);
            continue;
        }
        if (step->action == BW_GROUP_STORE) {
            store(step, part, first);
            continue;
        }
        if (step->home < 0 || !find_in_memory(step, step->home, part, out)) *out = slot_of(self, step, part);
        if (step->loop != NULL) {
            map(step, part, values, out);
        } else if (step->action == BW_GROUP_REDUCE) {
            const bw_tile rows = {first->data, part->length, part->rows, first->row_step};
            bw_reduce_rows((bw_combiner)step->variant, step->dtype, &rows, out->data);
        } else {
            const bw_tile rows = {first->data, part->length, part->rows, bw_dtype_size(step->dtype)};
            bw_current_loops()->of[step->dtype]->pack(out->data, &rows, 0);
        }
    }
}

void bw_interpret(bw_interpreter *self, const bw_group_tile *tile) {
    block part = {tile, 0, tile->rows, 0, tile->length};
    if (tile->rows * tile->length <= self->capacity) {
        run_block(self, &part);
        return;
    }
    const int64_t rows = bw_items_per_chunk(self->capacity, tile->length);
    for (part.row = 0; part.row < tile->rows; part.row += rows) {
        part.rows = bw_lesser(rows, tile->rows - part.row);
        for (part.column = 0; part.column < tile->length; part.column += self->capacity) {
            part.length = bw_lesser(self->capacity, tile->length - part.column);
            run_block(self, &part);
        }
    }
}
