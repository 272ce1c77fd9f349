/* Take the matrix to have contiguous rows. One product then *dots* each row with a vector, and the other
 * *combines* the rows, each with a weight. A *band* of rows is dotted as it comes from memory, while the band
 * before it is combined from the cache. Threads take *parts* of many bands, each with sums of its own. */
#include "fuse/paired_products.h"

#include <string.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "fuse/members.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"
#include "ops/registry.h"
#include "passes/rewriting.h"

enum {
    FEWEST_BYTES = 4 << 20, /* of the matrix */
    SHORTEST_SIDE = 32,     /* so the ops on vectors count for little, though they are not fused */
    BAND_BYTES = 64 * 1024,
    LEAST_BANDS_IN_PART = 16,
    MOST_PARTS = 64,
    FARTHEST_PAIR = 32, /* nodes */
};

/* Sets of members have a bit for each, by position. The products are the first and the last. */
typedef struct pair {
    const bw_node *node;
    int count;
    uint64_t feeders;             /* these compute the second product's vector */
    uint64_t needed;              /* these must run on whole vectors, once both products are known */
    int second_vector;            /* its position among the members, or -1 */
    const bw_ssa *plain_vector;   /* the input that it renames, or NULL if it is computed */
    uint64_t read_early, written; /* inputs that the second product depends on, and that members store to */
} pair;

static int matrix_input(const bw_node *product) {
    return product->inputs[0]->type->rank == 1;
}

static bw_ssa *vector_of(const bw_node *product) {
    return product->inputs[1 - matrix_input(product)];
}

/* ---- Running ---- */

typedef struct sweep {
    const bw_call *call;
    const pair *pattern;
    const char *matrix;
    int64_t rows, columns, row_step;
    int64_t band_rows, part_rows;
    const bw_tensor *weights;     /* NULL if the feeders compute them */
    bw_tensor vector, dots, sums; /* a row of sums for each part */
    atomic_int status;
} sweep;

static void cut_band(const bw_tensor *whole, int64_t row, int64_t rows, bw_tensor *band) {
    bw_tensor_borrow(whole, band);
    if (whole->rank != 1) return;
    band->data += row * whole->strides[0];
    band->shape[0] = rows;
}

/* Leaves the weights of a band that has been dotted in `weights`, as an owned tensor. */
static bw_status find_weights(const sweep *self, int64_t row, int64_t rows, bw_tensor *weights) {
    bw_error err;
    bw_tensor band;
    cut_band(self->weights != NULL ? self->weights : &self->dots, row, rows, &band);
    if (self->weights != NULL) return bw_tensor_view(&band, weights, &err);

    bw_value bands[BW_MAX_MEMBER_INPUTS], *in[BW_MAX_MEMBER_INPUTS];
    bw_call call = *self->call;
    call.in = in;
    call.last_uses = 0;
    call.err = &err;
    for (int i = 0; i < call.in_count; i++) {
        in[i] = self->call->in[i];
        if ((self->pattern->read_early >> i & 1) == 0 || bw_in(self->call, i)->rank != 1) continue;
        in[i] = &bands[i];
        bands[i].list = NULL;
        cut_band(bw_in(self->call, i), row, rows, &bands[i].tensor);
    }
    bw_member_values values;
    bw_start_member_values(&values, self->pattern->node, NULL);
    bw_status status = bw_tensor_view(&band, &values.of[0]->tensor, &err);
    if (status == BW_OK) status = bw_run_chosen_members(&call, &values, self->pattern->feeders);
    if (status == BW_OK) bw_tensor_share(&values.of[self->pattern->second_vector]->tensor, weights);
    bw_release_member_values(&values);
    return status;
}

static void sweep_part(void *context, int64_t begin, int64_t end) {
    sweep *self = context;
    const bw_dtype dtype = self->dots.dtype;
    bw_gemm_bands bands = {.length = self->columns, .row_step = self->row_step, .vector = self->vector.data};
    bands.sums = self->sums.data + begin / self->part_rows * self->sums.strides[0];
    memset(bands.sums, 0, (size_t)self->sums.strides[0]);
    bw_tensor weights = {0};
    for (int64_t row = begin;; row += bands.dotted_rows) {
        bands.dotted_rows = bw_lesser(self->band_rows, end - row);
        bands.dotted = row < end ? self->matrix + row * self->row_step : NULL;
        bands.dots = self->dots.data + row * bw_dtype_size(dtype);
        bw_gemm_kernels_for(dtype)->dot_and_combine(&bands);
        bw_tensor_release(&weights);
        if (row == end || bw_is_interrupted()) return;
        const bw_status status = find_weights(self, row, bands.dotted_rows, &weights);
        if (status != BW_OK) {
            atomic_store(&self->status, status);
            return;
        }
        bands.combined = bands.dotted;
        bands.combined_rows = bands.dotted_rows;
        bands.weights = weights.data;
        bands.weight_step = weights.strides[0];
    }
}

static bw_status run_sweep(sweep *self, const bw_tensor *vector, bw_tensor *dots, bw_tensor *combination) {
    bw_error *err = self->call->err;
    const bw_dtype dtype = vector->dtype;
    const int64_t group_bytes = BW_DOTS_TOGETHER * self->columns * bw_dtype_size(dtype);
    self->band_rows = BW_DOTS_TOGETHER * bw_items_per_chunk(BAND_BYTES, group_bytes);
    const int64_t bands_in_part = bw_gemm_parts(self->rows, MOST_PARTS * self->band_rows);
    self->part_rows =
        self->band_rows * (bands_in_part < LEAST_BANDS_IN_PART ? LEAST_BANDS_IN_PART : bands_in_part);
    const int64_t shape[] = {bw_gemm_parts(self->rows, self->part_rows), self->columns};
    BW_TRY(bw_tensor_contiguous(vector, &self->vector, err));
    BW_TRY(bw_tensor_new(dtype, 1, &self->rows, dots, err));
    BW_TRY(bw_tensor_new(dtype, 1, &self->columns, combination, err));
    BW_TRY(bw_tensor_new(dtype, 2, shape, &self->sums, err));
    bw_tensor_borrow(dots, &self->dots);
    bw_parallel_for(self->rows, self->part_rows, sweep_part, self);
    /* Feeders raise nothing, so only memory can have been short. */
    if (atomic_load(&self->status) != BW_OK) return bw_out_of_memory(err);
    BW_TRY(bw_reduce(BW_SUM, &self->sums, 1, combination->data, err));
    return bw_is_interrupted() ? bw_fail(err, BW_INTERRUPT, "interrupted") : BW_OK;
}

static bool reads_what_is_written(const bw_call *call, const pair *pattern) {
    for (uint64_t written = pattern->written; written != 0; written &= written - 1) {
        for (uint64_t read = pattern->read_early; read != 0; read &= read - 1) {
            if (bw_tensor_may_overlap(bw_in(call, __builtin_ctzll(written)),
                                      bw_in(call, __builtin_ctzll(read))))
                return true;
        }
    }
    return false;
}

static bw_status run_pair(const bw_call *call) {
    const pair *pattern = call->detail;
    const bw_node *node = pattern->node, *first = node->members->first;
    const bw_tensor *matrix = bw_outer_input(call, node, first->inputs[matrix_input(first)]);
    const bw_tensor *vectors[] = {bw_outer_input(call, node, vector_of(first)), NULL};
    if (pattern->plain_vector != NULL) vectors[1] = bw_outer_input(call, node, pattern->plain_vector);
    const int64_t size = bw_dtype_size(matrix->dtype);
    const int along = matrix->strides[1] == size;
    const int dotter = along == matrix_input(first); /* which of the two products */
    if (matrix->strides[along] != size || vectors[dotter] == NULL || reads_what_is_written(call, pattern))
        return bw_run_members(call, node);

    sweep self = {call,
                  pattern,
                  matrix->data,
                  matrix->shape[!along],
                  matrix->shape[along],
                  matrix->strides[!along],
                  .weights = vectors[!dotter]};
    bw_member_values values;
    bw_start_member_values(&values, node, call);
    bw_tensor *products[] = {&values.of[0]->tensor, &values.of[pattern->count - 1]->tensor};
    bw_status status = run_sweep(&self, vectors[dotter], products[dotter], products[!dotter]);
    bw_tensor_release(&self.vector);
    bw_tensor_release(&self.sums);
    if (status == BW_OK) status = bw_run_chosen_members(call, &values, pattern->needed);
    bw_release_member_values(&values);
    return status;
}

static const bw_op pair_op = {.name = "paired_products", .run = run_pair};

/* ---- Finding ---- */

static bool is_load(const bw_node *node) {
    return node != NULL && (node->op->traits & BW_TRAIT_LOAD) != 0;
}

static bool is_store(const bw_node *node) {
    return node->op == &bw_op_store;
}

/* If it is a product of a large matrix and a vector, the array that the matrix renames or transposes, and the
 * axis of that which is summed over. Else NULL. */
static const bw_ssa *matrix_behind(const bw_node *node, int *axis) {
    if (node->op != &bw_op_matmul || node->raises != 0) return NULL;
    const bw_ssa *matrix = node->inputs[matrix_input(node)];
    const bw_type *type = matrix->type;
    if (type->rank != 2 || vector_of(node)->type->rank != 1 || !bw_dtype_is_float(type->dtype) ||
        bw_type_count(type) < FEWEST_BYTES / bw_dtype_size(type->dtype) ||
        bw_lesser(type->shape[0], type->shape[1]) < SHORTEST_SIDE)
        return NULL;
    *axis = !matrix_input(node);
    for (; is_load(matrix->node) || bw_is_made_by(matrix, &bw_op_transpose); matrix = matrix->node->inputs[0])
        *axis ^= !is_load(matrix->node) && matrix->node->attrs[0] == 1;
    return matrix;
}

static bw_node *find_first(const bw_node *second) {
    int axis = 0, other_axis = 0, distance = 0;
    const bw_ssa *matrix = matrix_behind(second, &axis);
    for (bw_node *node = second->previous; matrix != NULL && node != NULL && ++distance < FARTHEST_PAIR;
         node = node->previous) {
        if (matrix_behind(node, &other_axis) == matrix && other_axis != axis) return node;
    }
    return NULL;
}

typedef struct draft {
    bw_node *members[FARTHEST_PAIR + 1];
    int count;
} draft;

static int member_for(const draft *self, const bw_ssa *value) {
    for (int i = 0; i < self->count; i++) {
        if (self->members[i]->results[0] == value) return i;
    }
    return -1;
}

static bool can_come_first(const draft *self, const bw_node *node) {
    for (int i = 0; i < self->count; i++) {
        if (is_store(self->members[i])) return false;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (member_for(self, node->inputs[i]) >= 0) return false;
    }
    return !bw_orders_errors(node) && node->region_count == 0 && bw_may_sink_past(node);
}

/* The value from outside whose memory a member's result lies in, or NULL if that is not known. */
static const bw_ssa *memory_behind(const draft *self, const bw_ssa *value) {
    for (; member_for(self, value) >= 0; value = value->node->inputs[0]) {
        if (!is_load(value->node) && !is_store(value->node) && value->node->op != &bw_op_index) return NULL;
    }
    return value;
}

static bool can_be_member(const draft *self, const bw_node *node) {
    if (node->result_count != 1 || node->region_count > 0 || node->members != NULL) return false;
    if (is_store(node)) return memory_behind(self, node->inputs[0]) != NULL;
    if (is_load(node) || node->op == &bw_op_index || node->op == &bw_op_transpose) return true;
    return bw_is_elementwise(node) && node->results[0]->type->rank <= 1;
}

static bool gather_members(draft *self, bw_node *first, bw_node *second) {
    int input_count = first->input_count + second->input_count;
    self->count = 0;
    self->members[self->count++] = first;
    for (bw_node *node = first->next; node != second; node = node->next) {
        if (can_come_first(self, node)) continue;
        if (!can_be_member(self, node)) return false;
        input_count += node->input_count;
        self->members[self->count++] = node;
    }
    self->members[self->count++] = second;
    return input_count <= BW_MAX_MEMBER_INPUTS;
}

/* Adds the members that compute a value. False unless they can do so for one band of `length` elements. */
static bool add_feeders(const draft *self, const bw_ssa *value, int64_t length, uint64_t *feeders) {
    const bw_type *type = value->type;
    if (type->rank > 1 || (type->rank == 1 && type->shape[0] != length)) return false;
    const int member = member_for(self, value);
    if (member <= 0 || (*feeders >> member & 1) != 0) return true;
    const bw_node *node = value->node;
    if (!(is_load(node) || bw_is_elementwise(node)) || node->raises != 0) return false;
    *feeders |= UINT64_C(1) << member;
    for (int i = 0; i < node->input_count; i++) {
        if (!add_feeders(self, node->inputs[i], length, feeders)) return false;
    }
    return true;
}

static uint64_t input_bit(const bw_node *node, const bw_ssa *value) {
    const int position = bw_position_in(node->inputs, node->input_count, value);
    return position < 0 ? 0 : UINT64_C(1) << position;
}

static void describe(const draft *self, const bw_node *node, pair *found) {
    const bw_node *first = self->members[0];
    const bw_ssa *vector = vector_of(self->members[self->count - 1]);
    found->node = node;
    found->count = self->count;
    found->second_vector = member_for(self, vector);
    for (int member; (member = member_for(self, vector)) >= 0 && is_load(self->members[member]);)
        vector = self->members[member]->inputs[0];
    found->plain_vector = member_for(self, vector) < 0 ? vector : NULL;
    found->read_early = input_bit(node, first->inputs[matrix_input(first)]) | input_bit(node, vector);
    for (int i = self->count - 2; i > 0; i--) {
        const bw_node *member = self->members[i];
        if (is_store(member)) found->written |= input_bit(node, memory_behind(self, member->inputs[0]));
        if (member->results[0]->node == node || member->raises != 0 || is_store(member))
            found->needed |= UINT64_C(1) << i;
        for (int k = 0; k < member->input_count; k++) {
            const int source = member_for(self, member->inputs[k]);
            if ((found->feeders >> i & 1) != 0) found->read_early |= input_bit(node, member->inputs[k]);
            if ((found->needed >> i & 1) != 0 && source > 0) found->needed |= UINT64_C(1) << source;
        }
    }
}

bw_status bw_fuse_paired_products(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err) {
    bw_node *first = find_first(node), *enclosure = NULL;
    draft self;
    pair found = {0};
    if (first == NULL || !gather_members(&self, first, node) ||
        !add_feeders(&self, vector_of(node), vector_of(node)->type->shape[0], &found.feeders))
        return BW_OK;
    BW_TRY(bw_enclose(graph, &pair_op, self.members, self.count, use_counts, &enclosure, err));
    describe(&self, enclosure, &found);
    enclosure->detail = bw_arena_copy(&graph->arena, &found, 1, 1, sizeof found);
    return enclosure->detail == NULL ? bw_out_of_memory(err) : BW_OK;
}
