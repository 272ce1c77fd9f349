#include "fuse/plan.h"

#include <string.h>

#include "core/alloc.h"
#include "core/strided.h"
#include "core/threads.h"
#include "fuse/block_code.h"
#include "fuse/interpreter.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"

enum {
    LONGEST_UNCUT_ROW = 8 * BW_GROUP_PIECE,
    TASK_COST = BW_CHUNK_PLAIN, /* the least that is worth handing to a thread */
    TASKS_PER_THREAD = 16,
    LONGEST_TASK_COST = 128 * TASK_COST, /* a task cannot be interrupted */
    SHORT_ROW = 16,
    MANY_ROWS = 256,
    JOINED_ROWS = 16, /* any multiple of so many rows fills whole vectors */
    JOINED_ROW_BYTES = 2048,
};

bool bw_plan_start(bw_plan *plan, const bw_group *group, const bw_tensor *const inputs[]) {
    plan->group = group;
    plan->copied = 0;
    atomic_init(&plan->ran_out_of_memory, false);
    int64_t count = 1;
    for (int axis = 0; axis < group->domain.rank; axis++) {
        int64_t size = 0;
        for (int i = 0; i < group->input_count; i++) {
            const bw_group_operand *operand = &group->operands[i];
            plan->strides[axis][i] = 0;
            if ((operand->axes >> axis & 1) == 0) continue;
            const int64_t own = inputs[i]->shape[axis - operand->first_axis];
            if (own == 0 || (size != 0 && own != size)) return false;
            size = own;
            plan->strides[axis][i] = inputs[i]->strides[axis - operand->first_axis];
        }
        plan->shape[axis] = size == 0 ? 1 : size;
        if (__builtin_mul_overflow(count, plan->shape[axis], &count)) return false;
    }
    for (int i = 0; i < group->input_count; i++)
        plan->data[i] = inputs[i]->data;
    plan->count = count;
    return count <= INT64_MAX / BW_ALIGNMENT;
}

void bw_plan_bind(bw_plan *plan, int operand, const bw_tensor *tensor) {
    const uint32_t axes = plan->group->operands[operand].axes;
    const int first_axis = plan->group->operands[operand].first_axis;
    plan->data[operand] = tensor->data;
    for (int axis = 0; axis < plan->group->domain.rank; axis++)
        plan->strides[axis][operand] = (axes >> axis & 1) != 0 ? tensor->strides[axis - first_axis] : 0;
}

bw_status bw_plan_copy_inputs(bw_plan *plan, const bw_tensor *const inputs[], uint32_t chosen,
                              bw_error *err) {
    for (chosen &= ~plan->copied; chosen != 0; chosen &= chosen - 1) {
        const int operand = __builtin_ctz(chosen);
        bw_tensor copy;
        BW_TRY(bw_tensor_copy(inputs[operand], &copy, err));
        plan->copied |= 1U << operand;
        plan->copies[operand] = copy.buffer;
        bw_plan_bind(plan, operand, &copy);
    }
    return BW_OK;
}

void bw_plan_release(bw_plan *plan) {
    for (; plan->copied != 0; plan->copied &= plan->copied - 1)
        bw_buffer_release(plan->copies[__builtin_ctz(plan->copied)]);
}

/* Whether an axis goes on where another of `size` steps ends, in every operand. */
static bool continues(const bw_plan *plan, const int64_t outer[], const int64_t inner[], int64_t size) {
    for (int i = 0; i < plan->group->operand_count; i++) {
        if (outer[i] != inner[i] * size) return false;
    }
    return true;
}

static void add_outer_axes(bw_plan *plan, uint32_t axes) {
    for (int axis = plan->group->inner_axis - 1; axis >= 0; axis--) {
        const int64_t size = plan->shape[axis], *strides = plan->strides[axis];
        const int last = plan->outer_rank - 1;
        if (size == 1 || (axes >> axis & 1) == 0) continue;
        plan->rows *= size;
        if (last >= 0 && continues(plan, strides, plan->outer_strides[last], plan->outer_sizes[last])) {
            plan->outer_sizes[last] *= size;
        } else {
            plan->outer_strides[plan->outer_rank] = strides;
            plan->outer_sizes[plan->outer_rank++] = size;
        }
    }
}

static void arrange(bw_plan *plan, uint32_t reduced, bool keeps_rows) {
    const bw_group *group = plan->group;
    const int64_t *steps = plan->strides[group->inner_axis];
    uint32_t kept = ~reduced;
    plan->length = plan->shape[group->inner_axis];
    for (int axis = group->inner_axis - 1; axis >= 0 && !keeps_rows; axis--) {
        if (plan->shape[axis] == 1 || (kept >> axis & 1) == 0) continue;
        if (!continues(plan, plan->strides[axis], steps, plan->length)) break;
        plan->length *= plan->shape[axis];
        kept &= ~(1U << axis);
    }
    plan->rows = 1;
    plan->outer_rank = 0;
    if (reduced != 0) add_outer_axes(plan, reduced);
    add_outer_axes(plan, kept);
    const bool cuts = !keeps_rows && reduced == 0 &&
                      plan->length > (group->has_partials ? BW_GROUP_PIECE : LONGEST_UNCUT_ROW);
    plan->piece = cuts ? BW_GROUP_PIECE : plan->length;
    plan->pieces_per_row = cuts ? (plan->length - 1) / BW_GROUP_PIECE + 1 : 1;
    for (int i = 0; i < group->operand_count; i++) {
        plan->row_steps[i] =
            !cuts && plan->outer_rank > 0 ? plan->outer_strides[0][i] : plan->piece * steps[i];
        if (group->operands[i].is_partial) plan->row_steps[i] = bw_dtype_size(group->operands[i].dtype);
    }
}

void bw_plan_arrange(bw_plan *plan, uint32_t reduced) {
    arrange(plan, reduced, plan->group->needs_whole_rows);
}

void bw_plan_arrange_rows(bw_plan *plan) {
    arrange(plan, 0, true);
}

/* What one thread needs to run tiles. */
typedef struct worker {
    const bw_plan *plan;
    const int64_t *row_steps;
    char *terms;            /* if not NULL, where the last operand's next row goes */
    bw_group_kernel kernel; /* NULL for the interpreter */
    bw_interpreter interpreter;
    bw_buffer *heap_scratch;
    char *scratch;
    char *data[BW_GROUP_OPERANDS];
    _Alignas(BW_ALIGNMENT) char stack_scratch[BW_STACK_SCRATCH_BYTES];
} worker;

static bw_group_kernel usable_kernel(const bw_plan *plan) {
    const bw_group *group = plan->group;
    const bw_group_kernel kernel = atomic_load_explicit(&group->kernel, memory_order_acquire);
    for (int i = 0; kernel != NULL && i < group->operand_count; i++) {
        const bw_group_operand *operand = &group->operands[i];
        if (!operand->per_row && plan->strides[group->inner_axis][i] != bw_dtype_size(operand->dtype))
            return NULL;
    }
    return kernel;
}

static bool start_worker(worker *self, bw_plan *plan, const int64_t row_steps[]) {
    const bw_group *group = plan->group;
    const int64_t *steps = plan->strides[group->inner_axis];
    const int64_t longest = group->has_partials ? plan->piece : plan->length;
    const int64_t rows = group->has_partials ? bw_plan_pieces(plan) : plan->rows;
    self->plan = plan;
    self->row_steps = row_steps;
    self->terms = NULL;
    self->kernel = usable_kernel(plan);
    self->heap_scratch = NULL;
    self->scratch = self->stack_scratch;
    const int64_t bytes = self->kernel != NULL ? bw_kernel_scratch_bytes(group, longest)
                                               : bw_interpreter_start(&self->interpreter, group, steps,
                                                                      row_steps, rows, longest);
    if (bytes <= BW_STACK_SCRATCH_BYTES) return true;
    bw_error ignored;
    if (bw_buffer_new((size_t)bytes, &self->heap_scratch, &ignored) != BW_OK) {
        atomic_store(&plan->ran_out_of_memory, true);
        return false;
    }
    self->scratch = self->heap_scratch->data;
    return true;
}

/* Points the worker at an element. Gives how many rows lie evenly from there on. */
static inline int64_t seek(worker *self, int64_t row, int64_t column) {
    const bw_plan *plan = self->plan;
    const int count = plan->group->operand_count;
    const int64_t *steps = plan->strides[plan->group->inner_axis];
    for (int i = 0; i < count; i++)
        self->data[i] = plan->data[i] + column * steps[i];
    int64_t even_rows = plan->outer_rank > 0 ? plan->outer_sizes[0] : 1;
    for (int axis = 0; row > 0; row /= plan->outer_sizes[axis++]) {
        const int64_t position = row % plan->outer_sizes[axis];
        if (axis == 0) even_rows -= position;
        for (int i = 0; i < count; i++)
            self->data[i] += position * plan->outer_strides[axis][i];
    }
    return even_rows;
}

/* A bit for each input that has the same elements in every row, if all other operands are scalars or have no
 * gaps between their rows. Else zero. */
static uint32_t repeated_rows(const worker *self, int64_t length) {
    const bw_group *group = self->plan->group;
    if (group->needs_whole_rows || group->has_partials) return 0;
    uint32_t repeated = 0;
    for (int i = 0; i < group->operand_count; i++) {
        const bw_group_operand *operand = &group->operands[i];
        const bool joins =
            self->row_steps[i] == (operand->per_row ? 0 : length * bw_dtype_size(operand->dtype));
        if (!joins && (self->row_steps[i] != 0 || i >= group->input_count)) return 0;
        repeated |= (uint32_t)!joins << i;
    }
    return __builtin_popcount(repeated) <= BW_STACK_SCRATCH_BYTES / JOINED_ROW_BYTES ? repeated : 0;
}

/* Rows such as an image's three channels fill no vector. So the kernel gets several as one, with copies of
 * the repeated inputs that are as long. It needs no scratch memory, as it reduces nothing. */
static bool run_joined_rows(worker *self, char *const data[], int64_t rows, int64_t length) {
    const bw_group *group = self->plan->group;
    const uint32_t repeated = repeated_rows(self, length);
    if (repeated == 0) return false;
    const int64_t joined = JOINED_ROW_BYTES / (length * group->code->widest_item) / JOINED_ROWS * JOINED_ROWS;
    if (joined == 0) return false;
    char *wide[BW_GROUP_OPERANDS], *room = self->stack_scratch;
    int64_t steps[BW_GROUP_OPERANDS];
    for (int i = 0; i < group->operand_count; i++) {
        wide[i] = data[i];
        steps[i] = joined * self->row_steps[i];
        if ((repeated >> i & 1) == 0) continue;
        const bw_dtype dtype = group->operands[i].dtype;
        const bw_tile copies = {data[i], length, bw_lesser(joined, rows), 0};
        bw_current_loops()->of[dtype]->pack(room, &copies, bw_dtype_size(dtype));
        wide[i] = room;
        room += JOINED_ROW_BYTES;
    }
    if (rows >= joined) self->kernel(wide, steps, rows / joined, joined * length, NULL);
    if (rows % joined == 0) return true;
    for (int i = 0; i < group->operand_count; i++)
        wide[i] += rows / joined * steps[i];
    self->kernel(wide, steps, 1, rows % joined * length, NULL);
    return true;
}

static inline void run_tile(worker *self, char *const data[], int64_t rows, int64_t length) {
    const bool has_short_rows = length < SHORT_ROW && rows >= MANY_ROWS;
    if (self->kernel != NULL && has_short_rows && run_joined_rows(self, data, rows, length)) return;
    if (self->kernel != NULL)
        self->kernel(data, self->row_steps, rows, length, self->scratch);
    else
        bw_interpret(&self->interpreter, data, rows, length, self->scratch);
}

/* Runs a tile from where the worker points, whose first row is the piece with this number. */
static inline void run_pieces_here(worker *self, int64_t piece, int64_t rows, int64_t length) {
    const bw_plan *plan = self->plan;
    const bw_group *group = plan->group;
    for (int i = group->input_count; group->has_partials && i < group->operand_count; i++) {
        if (group->operands[i].is_partial) self->data[i] = plan->data[i] + piece * plan->row_steps[i];
    }
    if (self->terms != NULL) {
        self->data[group->operand_count - 1] = self->terms;
        self->terms += rows * self->row_steps[group->operand_count - 1];
    }
    run_tile(self, self->data, rows, length);
}

/* From the start of one tile, runs those that follow along the second axis with no need to seek. Gives the
 * row at which it stopped. */
static int64_t run_whole_tiles(worker *self, int64_t row, int64_t end, int64_t length) {
    const bw_plan *plan = self->plan;
    const int64_t rows = plan->outer_sizes[0], *steps = plan->outer_strides[1];
    int64_t tiles = bw_lesser((end - row) / rows, plan->outer_sizes[1] - row / rows % plan->outer_sizes[1]);
    for (;;) {
        run_pieces_here(self, row, rows, length);
        row += rows;
        if (--tiles == 0) return row;
        for (int i = 0; i < plan->group->operand_count; i++)
            self->data[i] += steps[i];
    }
}

static void run_rows(worker *self, int64_t row, int64_t end, int64_t column, int64_t length) {
    const bw_plan *plan = self->plan;
    while (row < end) {
        const int64_t rows = bw_lesser(seek(self, row, column), end - row);
        if (plan->outer_rank > 1 && rows == plan->outer_sizes[0]) {
            row = run_whole_tiles(self, row, end, length);
        } else {
            run_pieces_here(self, row, rows, length);
            row += rows;
        }
    }
}

/* Runs pieces of one row from `piece` on, and gives how many. */
static int64_t run_part_of_row(worker *self, int64_t piece, int64_t end) {
    const bw_plan *plan = self->plan;
    const int64_t row = piece / plan->pieces_per_row, first = piece % plan->pieces_per_row;
    const int64_t count = bw_lesser(end - piece, plan->pieces_per_row - first);
    const int64_t column = first * plan->piece, span = bw_lesser(count * plan->piece, plan->length - column);
    const int64_t whole = plan->group->has_partials ? span / plan->piece : 0;
    if (whole > 0) {
        seek(self, row, column);
        run_pieces_here(self, piece, whole, plan->piece);
    }
    if (whole < count) {
        seek(self, row, column + whole * plan->piece);
        run_pieces_here(self, piece + whole, 1, span - whole * plan->piece);
    }
    return count;
}

static void run_pieces(void *context, int64_t begin, int64_t end) {
    bw_plan *plan = context;
    worker self;
    if (!start_worker(&self, plan, plan->row_steps)) return;
    if (plan->pieces_per_row == 1 && plan->outer_rank <= 1 && begin == 0) {
        run_tile(&self, plan->data, end, plan->length);
    } else if (plan->pieces_per_row == 1) {
        run_rows(&self, begin, end, 0, plan->length);
    } else {
        while (begin < end)
            begin += run_part_of_row(&self, begin, end);
    }
    bw_buffer_release(self.heap_scratch);
}

void bw_plan_run(bw_plan *plan) {
    const int64_t pieces = bw_plan_pieces(plan);
    const double cost = (double)plan->count * (double)plan->group->cost;
    const int threads = cost < 2 * TASK_COST ? 1 : bw_thread_count();
    if (threads == 1 && cost <= LONGEST_TASK_COST) {
        run_pieces(plan, 0, pieces);
        return;
    }
    int64_t tasks = (int64_t)threads * TASKS_PER_THREAD;
    if (cost < (double)tasks * TASK_COST) tasks = (int64_t)(cost / TASK_COST);
    if (cost > (double)tasks * LONGEST_TASK_COST) tasks = (int64_t)(cost / LONGEST_TASK_COST);
    if (tasks > threads) tasks -= tasks % threads;
    bw_parallel_for(pieces, (pieces - 1) / tasks + 1, run_pieces, plan);
}

void bw_plan_run_block(bw_plan *plan, bw_plan_block block) {
    worker self;
    if (!start_worker(&self, plan, plan->row_steps)) return;
    run_rows(&self, block.row, block.row + block.rows, block.column, block.columns);
    bw_buffer_release(self.heap_scratch);
}

void bw_plan_fold_block(bw_plan *plan, bw_plan_block block, int64_t tile_rows, char *totals) {
    const int last = plan->group->operand_count - 1;
    const bw_dtype dtype = plan->group->operands[last].dtype;
    const bw_combiner combiner = (bw_combiner)plan->group->reduction->op->variant;
    int64_t row_steps[BW_GROUP_OPERANDS];
    memcpy(row_steps, plan->row_steps, sizeof row_steps);
    row_steps[last] = block.columns * bw_dtype_size(dtype);
    worker self;
    if (!start_worker(&self, plan, row_steps)) return;

    _Alignas(BW_ALIGNMENT) char terms[BW_FOLDED_TILE_BYTES];
    for (int64_t done = 0; done < block.rows; done += tile_rows) {
        const int64_t row = block.row + done, rows = bw_lesser(tile_rows, block.rows - done);
        self.terms = terms;
        run_rows(&self, row, row + rows, block.column, block.columns);
        bw_reduce_across(combiner, dtype, &(bw_tile){terms, block.columns, rows, row_steps[last]}, totals,
                         done == 0);
    }
    bw_buffer_release(self.heap_scratch);
}
