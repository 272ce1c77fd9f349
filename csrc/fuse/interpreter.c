#include "fuse/interpreter.h"

#include "core/alloc.h"
#include "core/strided.h"
#include "fuse/block_code.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"

enum {
    SHORT_ROW = 32,         /* below this length, packing several rows beats calling each loop for each */
    CACHED_BYTES = 1 << 19, /* an operand that is larger comes from far away */
    CROSSED_BYTES = 4 * BW_BLOCK_BYTES, /* of a block that must span several rows of a transposed input */
};

/* The odd line keeps the slots from competing for the same sets of the cache. */
static int64_t slot_bytes_for(const bw_block_code *code, int64_t elements) {
    return (int64_t)((uint64_t)elements * code->widest_item / BW_ALIGNMENT + 1) * BW_ALIGNMENT;
}

static bool has_crossed_input(const bw_interpreter *self) {
    for (int i = 0; i < self->group->input_count; i++) {
        if (bw_is_crossed(self->group->code->sizes[i], self->steps[i], self->row_steps[i])) return true;
    }
    return false;
}

int64_t bw_interpreter_start(bw_interpreter *self, const bw_group *group, const int64_t steps[],
                             const int64_t row_steps[], int64_t rows, int64_t length) {
    const bw_block_code *code = group->code;
    self->group = group;
    self->steps = steps;
    self->row_steps = row_steps;
    self->length = 0;
    self->prefetches = rows * length * code->widest_item > CACHED_BYTES;
    const bool is_crossed = has_crossed_input(self);
    const int block_bytes = is_crossed ? CROSSED_BYTES : BW_BLOCK_BYTES;
    self->capacity = bw_lesser(block_bytes >> __builtin_ctz((unsigned)code->widest_item), rows * length);
    if ((group->needs_whole_rows || group->has_partials) && length > self->capacity) self->capacity = length;
    if (is_crossed && group->needs_whole_rows && length * code->widest_item <= CROSSED_BYTES) {
        const int64_t rows_in_a_line = bw_lesser(rows, BW_ALIGNMENT / code->widest_item);
        if (self->capacity < rows_in_a_line * length) self->capacity = rows_in_a_line * length;
    }
    self->slot_bytes = slot_bytes_for(code, self->capacity);
    return self->slot_bytes * code->register_count;
}

static void choose_block(bw_interpreter *self, int64_t length) {
    const bw_group *group = self->group;
    self->block_length = bw_lesser(length, self->capacity);
    self->block_rows = 1;
    if (length == self->capacity && !self->prefetches) return;
    if (!group->needs_whole_rows && !group->has_partials && has_crossed_input(self))
        self->block_length = bw_lesser(self->block_length, CROSSED_BYTES / bw_crossed_rows(1));
    self->block_rows = self->capacity / self->block_length;
}

static void choose_layout(bw_interpreter *self, int64_t length, char *scratch) {
    const bw_group *group = self->group;
    const bw_block_code *code = group->code;
    choose_block(self, length);
    uint32_t staged = 0, gapped = 0, repeated = 0;
    for (int i = 0; i < group->operand_count; i++) {
        const int64_t size = code->sizes[i], step = self->steps[i], row_step = self->row_steps[i];
        const bool per_row = (code->per_row >> i & 1) != 0;
        const bool rows_join =
            per_row ? row_step == size : self->block_length == length && row_step == length * size;
        const bool is_dense = self->block_rows == 1 || rows_join;
        if (is_dense && (per_row || step == size)) continue;
        if (!per_row && step == size && row_step != 0 && self->block_length >= SHORT_ROW) {
            gapped |= 1U << i;
            continue;
        }
        staged |= 1U << i;
        self->held[i] = NULL;
        if (i < group->input_count && row_step == 0 && (step == 0 || self->block_length == length))
            repeated |= 1U << i;
    }
    for (int i = 0; i < code->register_count; i++)
        self->registers[i] = scratch + i * self->slot_bytes;
    self->length = length;
    self->staged = staged;
    self->gapped = gapped;
    self->repeated = repeated;
}

typedef struct block {
    int64_t rows, length;
} block;

static void stage_input(bw_interpreter *self, int input, const char *start, block size) {
    const bw_dtype_loops *loops = bw_current_loops()->of[self->group->operands[input].dtype];
    const int64_t step = self->steps[input], row_step = self->row_steps[input];
    if ((self->group->code->per_row >> input & 1) != 0)
        loops->pack(self->registers[input], &(bw_tile){start, size.rows, 1, 0}, row_step);
    else if (step == 0 && row_step == 0)
        loops->pack(self->registers[input], &(bw_tile){start, size.rows * size.length, 1, 0}, 0);
    else
        loops->pack(self->registers[input], &(bw_tile){start, size.length, size.rows, row_step}, step);
}

static void unstage_output(const bw_interpreter *self, int output, char *start, block size) {
    const int64_t item = self->group->code->sizes[output];
    const int64_t length = (self->group->code->per_row >> output & 1) != 0 ? 1 : size.length;
    for (int64_t row = 0; row < size.rows; row++)
        bw_copy_row(start + row * self->row_steps[output], self->steps[output],
                    self->registers[output] + row * length * item, item, length, item);
}

static inline int64_t row_step_of(const bw_interpreter *self, int number, bw_dtype dtype, block size) {
    const bool is_gapped = number < BW_GROUP_OPERANDS && (self->gapped >> number & 1) != 0;
    return is_gapped ? self->row_steps[number] : size.length * bw_dtype_size(dtype);
}

static void map_each_row(const bw_interpreter *self, const bw_block_instruction *at, block size) {
    const char *first[3];
    int64_t in_steps[3];
    for (int k = 0; k < 3; k++) {
        const int argument = at->step->arguments[bw_lesser(k, at->step->argument_count - 1)];
        first[k] = self->registers[at->in[k]];
        in_steps[k] = row_step_of(self, at->in[k], self->group->steps[argument].dtype, size);
    }
    char *out = self->registers[at->out];
    const int64_t out_step = row_step_of(self, at->out, at->step->dtype, size);
    for (int64_t row = 0; row < size.rows; row++) {
        const void *in[] = {first[0] + row * in_steps[0], first[1] + row * in_steps[1],
                            first[2] + row * in_steps[2]};
        at->loop(out + row * out_step, in, size.length);
    }
}

static void reduce_or_spread(const bw_interpreter *self, const bw_block_instruction *at, block size) {
    const bw_group_step *step = at->step;
    bw_tile rows = {self->registers[at->in[0]], size.length, size.rows, bw_dtype_size(step->dtype)};
    if (step->action == BW_GROUP_SPREAD) {
        bw_current_loops()->of[step->dtype]->pack(self->registers[at->out], &rows, 0);
        return;
    }
    rows.row_step = row_step_of(self, at->in[0], step->dtype, size);
    bw_reduce_rows((bw_combiner)step->variant, step->dtype, &rows, self->registers[at->out]);
}

/* The loops touch memory in bursts, which the processor does not foresee. So each instruction asks for its
 * share of the block that follows. */
static void prefetch_share(const bw_interpreter *self, int instruction, int64_t elements) {
    const bw_block_code *code = self->group->code;
    const int64_t share = elements / code->count + 1;
    for (int i = 0; i < self->group->operand_count; i++) {
        if (((self->staged | self->gapped | code->per_row) >> i & 1) != 0) continue;
        const uintptr_t start =
            (uintptr_t)self->registers[i] + (uintptr_t)((elements + instruction * share) * code->sizes[i]);
        for (uintptr_t offset = 0; offset < (uintptr_t)(share * code->sizes[i]); offset += BW_ALIGNMENT)
            __builtin_prefetch((const void *)(start + offset), 0, 2); // NOLINT(performance-no-int-to-ptr)
    }
}

static inline void run_instructions(const bw_interpreter *self, block size) {
    const bw_block_code *code = self->group->code;
    char *const *registers = self->registers;
    const int64_t elements = size.rows * size.length;
    for (int i = 0; i < code->count; i++) {
        const bw_block_instruction *at = &code->instructions[i];
        if (self->prefetches) prefetch_share(self, i, elements);
        if (at->loop == NULL) {
            reduce_or_spread(self, at, size);
        } else if ((at->operands & self->gapped) != 0) {
            map_each_row(self, at, size);
        } else {
            const void *in[] = {registers[at->in[0]], registers[at->in[1]], registers[at->in[2]]};
            at->loop(registers[at->out], in, at->per_row ? size.rows : elements);
        }
    }
}

static inline void run_block(bw_interpreter *self, char *const data[], int64_t row, int64_t column,
                             block size) {
    const bw_group *group = self->group;
    const uint32_t staged = self->staged;
    for (int i = 0; i < group->operand_count; i++) {
        char *start = data[i] + row * self->row_steps[i] + column * self->steps[i];
        if ((staged >> i & 1) == 0) {
            self->registers[i] = start;
        } else if (i < group->input_count && (self->held[i] != start || self->held_rows[i] < size.rows)) {
            stage_input(self, i, start, size);
            self->held[i] = (self->repeated >> i & 1) != 0 ? start : NULL;
            self->held_rows[i] = size.rows;
        }
    }
    run_instructions(self, size);
    for (int i = group->input_count; i < group->operand_count; i++) {
        if ((staged >> i & 1) != 0)
            unstage_output(self, i, data[i] + row * self->row_steps[i] + column * self->steps[i], size);
    }
}

void bw_interpret(bw_interpreter *self, char *const data[], int64_t rows, int64_t length, char *scratch) {
    if (length != self->length) choose_layout(self, length, scratch);
    for (int64_t row = 0; row < rows; row += self->block_rows) {
        for (int64_t column = 0; column < length; column += self->block_length) {
            const block size = {bw_lesser(self->block_rows, rows - row),
                                bw_lesser(self->block_length, length - column)};
            run_block(self, data, row, column, size);
        }
    }
}

void bw_run_short_row(const bw_group *group, char *const data[], int64_t length) {
    static const int64_t no_steps[BW_GROUP_OPERANDS];
    _Alignas(BW_ALIGNMENT) char scratch[BW_STACK_SCRATCH_BYTES];
    const bw_group_kernel kernel = atomic_load_explicit(&group->kernel, memory_order_acquire);
    if (kernel != NULL && bw_kernel_scratch_bytes(group, length) <= BW_STACK_SCRATCH_BYTES) {
        kernel(data, no_steps, 1, length, scratch);
        return;
    }
    const bw_block_code *code = group->code;
    const int64_t slot_bytes = slot_bytes_for(code, length);
    char *registers[BW_GROUP_STEPS];
    for (int i = 0; i < code->register_count; i++) {
        const bool is_spread = i < group->input_count && group->operands[i].per_row;
        registers[i] = i < group->operand_count && !is_spread ? data[i] : scratch + i * slot_bytes;
        if (is_spread)
            bw_current_loops()->of[group->operands[i].dtype]->pack(registers[i],
                                                                   &(bw_tile){data[i], length, 1, 0}, 0);
    }
    for (const bw_block_instruction *at = code->instructions; at < code->instructions + code->count; at++) {
        const void *in[] = {registers[at->in[0]], registers[at->in[1]], registers[at->in[2]]};
        if (at->loop != NULL)
            at->loop(registers[at->out], in, length);
        else
            bw_reduce_rows((bw_combiner)at->step->variant, at->step->dtype, &(bw_tile){in[0], length, 1, 0},
                           registers[at->out]);
    }
}
