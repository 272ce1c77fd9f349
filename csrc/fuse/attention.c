#include "fuse/attention.h"

#include <math.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "fuse/group.h"
#include "fuse/members.h"
#include "fuse/roles.h"
#include "kernels/loops/map.h"
#include "ops/linalg/matmul.h"
#include "ops/registry.h"

enum {
    LONGEST_CHAIN = 8,
    FARTHEST_SINK = 64, /* nodes; it keeps the search linear */
    /* Weights in a tile. More than the most leave the L2 cache, and fewer than the least are not worth the
     * calls. Each tile reads all keys and values, so it keeps some rows however long they are, and more
     * if that leaves many tiles. */
    MOST_WEIGHTS = 1 << 15,
    LEAST_WEIGHTS = 1 << 10,
    LEAST_ROWS = 48,
    AMPLE_ROWS = 192,
    MANY_TILES = 32,
    /* A tile has one thread. With wider keys or values, or a few large tiles, the products are nearly all of
     * the work, and share it better whole. */
    WIDEST_HEAD = 256,
    FEW_TILES = 8,
};

typedef struct attention {
    const bw_node *node;
    int rank;         /* of the weights and of the result */
    int keys, values; /* the positions of the products' right operands among the inputs */
} attention;

/* One run. The axes before the last are cut: `cut_axis` into lengths of `step`, those before it singly. */
typedef struct tiling {
    const bw_call *call;
    const attention *pattern;
    const bw_tensor *out;
    int cut_axis;
    int64_t step, cuts;
    atomic_int status; /* of a tile that failed */
} tiling;

static bool is_right_operand(const attention *pattern, int input) {
    return input == pattern->keys || input == pattern->values;
}

/* False for a size that only a run can tell. */
static bool is_too_wide(int keys_rank, const int64_t keys[], int values_rank, const int64_t values[]) {
    return keys[keys_rank - 2] > WIDEST_HEAD || values[values_rank - 1] > WIDEST_HEAD;
}

/* A tensor's own axis for an axis of the weights, or a negative number if it has none. */
static int own_axis(const attention *pattern, const bw_tensor *tensor, bool lacks_rows, int axis) {
    return lacks_rows && axis == pattern->rank - 2 ? -1 : axis - (pattern->rank - tensor->rank);
}

static void cut_tile(const tiling *tiles, int64_t tile, const bw_tensor *tensor, bool lacks_rows,
                     bw_tensor *part) {
    bw_tensor_borrow(tensor, part);
    part->scalar = tensor->scalar;
    for (int axis = tiles->cut_axis; axis >= 0; axis--) {
        const int64_t size = tiles->out->shape[axis], step = axis == tiles->cut_axis ? tiles->step : 1;
        const int64_t cuts = axis == tiles->cut_axis ? tiles->cuts : size, start = tile % cuts * step;
        const int own = own_axis(tiles->pattern, tensor, lacks_rows, axis);
        tile /= cuts;
        if (own < 0 || tensor->shape[own] == 1) continue;
        part->data += start * tensor->strides[own];
        part->shape[own] = bw_lesser(step, size - start);
    }
}

static void run_tiles(void *context, int64_t begin, int64_t end) {
    tiling *tiles = context;
    bw_value parts[BW_MAX_MEMBER_INPUTS], *in[BW_MAX_MEMBER_INPUTS], result, *out = &result;
    bw_error err;
    bw_call call = *tiles->call;
    call.in = in;
    call.out = &out;
    call.last_uses = 0;
    call.err = &err;
    for (int64_t tile = begin; tile < end && atomic_load(&tiles->status) == BW_OK; tile++) {
        for (int i = 0; i < call.in_count; i++) {
            in[i] = &parts[i];
            parts[i].list = NULL;
            cut_tile(tiles, tile, bw_in(tiles->call, i), is_right_operand(tiles->pattern, i),
                     &parts[i].tensor);
        }
        bw_value_init(&result);
        const bw_status status = bw_run_members(&call, tiles->pattern->node);
        if (status == BW_OK) {
            bw_tensor destination;
            cut_tile(tiles, tile, tiles->out, false, &destination);
            bw_copy_elements(&destination, &result.tensor);
        } else {
            atomic_store(&tiles->status, status);
        }
        bw_value_release(&result);
    }
}

/* Broadcasts the axes that tiles cut. False if they do not fit, or if the result is empty. */
static bool find_result_shape(const bw_call *call, const attention *pattern, int64_t shape[]) {
    for (int axis = 0; axis < pattern->rank - 1; axis++) {
        shape[axis] = 1;
        for (int i = 0; i < call->in_count; i++) {
            const int own = own_axis(pattern, bw_in(call, i), is_right_operand(pattern, i), axis);
            const int64_t size = own < 0 ? 1 : bw_in(call, i)->shape[own];
            if (size == 0 || (size != 1 && shape[axis] != 1 && size != shape[axis])) return false;
            if (size != 1) shape[axis] = size;
        }
    }
    const bw_tensor *values = bw_in(call, pattern->values);
    shape[pattern->rank - 1] = values->shape[values->rank - 1];
    return bw_tensor_count(values) > 0;
}

static int64_t least_rows(const int64_t shape[], int row_axis) {
    double rows = 1.0 / MANY_TILES;
    for (int axis = 0; axis <= row_axis; axis++)
        rows *= (double)shape[axis];
    return (int64_t)fmin(fmax(rows, LEAST_ROWS), AMPLE_ROWS);
}

/* Gives the number of tiles. It depends on sizes alone, since a product's bits depend on its shape. */
static int64_t choose_tiles(tiling *tiles, const int64_t shape[], int64_t row_length) {
    int axis = tiles->pattern->rank - 2;
    int64_t weights = row_length; /* in one step along that axis */
    int64_t step = bw_items_per_chunk(MOST_WEIGHTS, weights);
    if (step < least_rows(shape, axis)) step = least_rows(shape, axis);
    while (axis > 0 && step >= shape[axis] && weights * shape[axis] < LEAST_WEIGHTS) {
        weights *= shape[axis--];
        step = bw_items_per_chunk(LEAST_WEIGHTS, weights);
    }
    tiles->cut_axis = axis;
    tiles->cuts = (shape[axis] - 1) / step + 1;
    tiles->step = (shape[axis] - 1) / tiles->cuts + 1;
    int64_t count = tiles->cuts;
    while (axis > 0) {
        if (__builtin_mul_overflow(count, shape[--axis], &count)) return 0;
    }
    return count < FEW_TILES && row_length > MOST_WEIGHTS / LEAST_ROWS ? 1 : count;
}

static bw_status run_attention(const bw_call *call) {
    const attention *pattern = call->detail;
    const bw_tensor *keys = bw_in(call, pattern->keys), *values = bw_in(call, pattern->values);
    bw_tensor *out = bw_out(call, 0);
    tiling tiles = {.call = call, .pattern = pattern, .out = out};
    int64_t shape[BW_MAX_RANK];
    const bool fits = !is_too_wide(keys->rank, keys->shape, values->rank, values->shape) &&
                      find_result_shape(call, pattern, shape);
    const int64_t count = fits ? choose_tiles(&tiles, shape, values->shape[values->rank - 2]) : 0;
    if (count < 2) return bw_run_members(call, pattern->node);

    BW_TRY(bw_tensor_new(values->dtype, pattern->rank, shape, out, call->err));
    bw_parallel_for(count, 1, run_tiles, &tiles);
    const bw_status status = (bw_status)atomic_load(&tiles.status);
    if (status == BW_OK || bw_is_interrupted()) return BW_OK;
    if (status == BW_MEMORY_ERROR) return bw_out_of_memory(call->err);
    bw_tensor_release(out); /* the message must name the whole shapes */
    return bw_run_members(call, pattern->node);
}

static const bw_op attention_op = {.name = "attention", .run = run_attention};

/* The nodes from the second product back to the first. */
typedef struct chain {
    bw_node *nodes[LONGEST_CHAIN];
    int count;
    const bw_node *scores; /* the first product */
    const int *use_counts;
} chain;

static bool is_matrix_product(const bw_node *node) {
    return node->op == &bw_op_matmul && node->inputs[0]->type->rank > 1 && node->inputs[1]->type->rank > 1;
}

static bool normalizes_rows(const bw_node *node) {
    if (node->op == &bw_op_fused) return ((const bw_group *)node->detail)->needs_whole_rows;
    return (node->op->traits & BW_TRAIT_ROWWISE) != 0;
}

/* Whether each row of the one result comes from the same row of each input, as they broadcast. */
static bool keeps_rows_apart(const bw_node *node) {
    if (node->op != &bw_op_fused) return bw_role_of(node) == BW_ROLE_MAP || normalizes_rows(node);
    const bw_group *group = node->detail;
    if (node->result_count != 1 || bw_group_sink(group) != NULL || group->has_partials) return false;
    for (int i = 0; i < group->operand_count; i++) {
        const bw_group_operand *operand = &group->operands[i];
        if (operand->axes == 0) continue;
        const bw_ssa *value = (i < group->input_count ? node->inputs : node->results)[operand->position];
        if (operand->first_axis + value->type->rank != group->domain.rank) return false;
    }
    return true;
}

static bool extend(chain *self, const bw_ssa *value) {
    const bw_node *last = self->nodes[0];
    bw_node *node = value->node;
    if (self->count == LONGEST_CHAIN || node == NULL || node->region != last->region ||
        self->use_counts[value->id] != 1 || value->type->rank != last->results[0]->type->rank)
        return false;
    if (!is_matrix_product(node) && !keeps_rows_apart(node)) return false;
    self->nodes[self->count++] = node;
    if (is_matrix_product(node)) {
        self->scores = node;
        return true;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (extend(self, node->inputs[i])) return true;
    }
    self->count--;
    return false;
}

static bool can_sink(const chain *self) {
    int next = self->count - 1, distance = 0;
    bool may_raise = false;
    for (const bw_node *node = self->nodes[next]; node != self->nodes[0]; node = node->next) {
        if (node == self->nodes[next]) {
            may_raise |= node->raises != 0;
            next--;
        } else if (++distance > FARTHEST_SINK || !bw_may_sink_past(node) ||
                   (may_raise && bw_orders_errors(node))) {
            return false;
        }
    }
    return true;
}

static bool leaves_right_operands_whole(const chain *self, const bw_node *node) {
    const bw_node *scores = self->scores, *mix = self->nodes[0];
    for (int i = 0; i < (node == scores || node == mix ? 1 : node->input_count); i++) {
        if (node->inputs[i] == scores->inputs[1] || node->inputs[i] == mix->inputs[1]) return false;
    }
    return true;
}

/* Each input is cut in one way, so keys and values must not also serve as rows. */
static bool is_attention(const chain *self) {
    const bw_type *keys = self->scores->inputs[1]->type, *values = self->nodes[0]->inputs[1]->type;
    if (is_too_wide(keys->rank, keys->shape, values->rank, values->shape)) return false;
    bool normalizes = false;
    int input_count = 0;
    for (int i = 0; i < self->count; i++) {
        const bw_node *node = self->nodes[i];
        normalizes |= normalizes_rows(node);
        input_count += node->input_count;
        if (!leaves_right_operands_whole(self, node)) return false;
    }
    return normalizes && input_count <= BW_MAX_MEMBER_INPUTS && can_sink(self);
}

static bw_status enclose(bw_graph *graph, const chain *found, int use_counts[], bw_error *err) {
    bw_node *members[LONGEST_CHAIN], *node = NULL;
    for (int i = 0; i < found->count; i++)
        members[i] = found->nodes[found->count - 1 - i];
    attention *pattern = bw_arena_alloc(&graph->arena, 1, sizeof *pattern);
    if (pattern == NULL) return bw_out_of_memory(err);
    BW_TRY(bw_enclose(graph, &attention_op, members, found->count, use_counts, &node, err));
    const int keys = bw_position_in(node->inputs, node->input_count, found->scores->inputs[1]);
    const int values = bw_position_in(node->inputs, node->input_count, found->nodes[0]->inputs[1]);
    *pattern = (attention){node, node->results[0]->type->rank, keys, values};
    node->detail = pattern;
    return BW_OK;
}

bw_status bw_fuse_attention(bw_graph *graph, bw_region *region, int use_counts[], bw_error *err) {
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        next = node->next;
        if (!is_matrix_product(node) || use_counts[node->results[0]->id] == 0) continue;
        const int64_t weights = bw_type_count(node->inputs[0]->type);
        if (weights >= 0 && weights < 2 * LEAST_WEIGHTS) continue;
        chain found = {.nodes = {node}, .count = 1, .use_counts = use_counts};
        if (extend(&found, node->inputs[0]) && is_attention(&found))
            BW_TRY(enclose(graph, &found, use_counts, err));
    }
    return BW_OK;
}
