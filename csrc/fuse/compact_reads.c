/* A run applies the views to a *phantom*: a tensor with the decoded array's strides, and no elements. That
 * tells which elements the reader wants. */
#include "fuse/compact_reads.h"

#include <stdlib.h>

#include "core/alloc.h"
#include "core/strided.h"
#include "core/threads.h"
#include "fuse/members.h"
#include "ir/structure.h"
#include "kernels/compact/compact.h"
#include "kernels/loops/map.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum { MOST_VIEWS = 8, ELEMENTS_PER_TASK = 1 << 14, ELEMENT_BYTES = sizeof(float) };

/* ---- Running ---- */

typedef struct phantom {
    bw_compact matrix;
    bw_tensor view; /* borrowed; its data is as far from the codes as it would be from the decoded array */
} phantom;

static int64_t position_of(const phantom *self, const char *data) {
    return (data - self->matrix.codes) / ELEMENT_BYTES;
}

/* Sets `is_view` to false for a reshape that would copy. */
static bw_status apply_view(const bw_call *call, const bw_node *member, phantom *self, bool *is_view) {
    bw_tensor before;
    bw_tensor_borrow(&self->view, &before);
    if (member->op == &bw_op_transpose) {
        for (int axis = 0; axis < before.rank; axis++) {
            self->view.shape[axis] = before.shape[member->attrs[axis]];
            self->view.strides[axis] = before.strides[member->attrs[axis]];
        }
    } else if (member->op == &bw_op_reshape) {
        *is_view =
            bw_reshape_view(&before, member->result_types->rank, member->result_types->shape, &self->view);
    } else {
        bw_value *in[BW_MAX_MEMBER_INPUTS];
        const bw_call own = bw_member_call(call, member->region->owner, member, in, NULL);
        return bw_index_view(&own, &before, 1, &self->view);
    }
    return BW_OK;
}

/* Decodes a view that starts so many bytes further on, in C order. */
static void read_view(const phantom *self, const bw_tensor *view, int64_t offset, float *out) {
    if (view->rank == 0) {
        bw_compact_read(&self->matrix, position_of(self, view->data + offset), 1, 1, out);
        return;
    }
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &view, 1); more; more = bw_walk_next(&walk)) {
        bw_compact_read(&self->matrix, position_of(self, walk.data[0] + offset), walk.step[0] / ELEMENT_BYTES,
                        walk.length, out);
        out += walk.length;
    }
}

/* Items of a phantom, by their positions, or else along its first axis. */
typedef struct item_reader {
    const phantom *source;
    bw_tensor item;
    const int64_t *positions;
    int64_t scale;
    float *out;
} item_reader;

static void read_some_items(void *context, int64_t begin, int64_t end) {
    const item_reader *self = context;
    const int64_t elements = bw_tensor_count(&self->item);
    for (int64_t i = begin; i < end; i++) {
        const int64_t offset = (self->positions != NULL ? self->positions[i] : i) * self->scale;
        read_view(self->source, &self->item, offset, self->out + i * elements);
    }
}

static void read_items(item_reader *self, int skipped_axes, int64_t count) {
    const bw_tensor *view = &self->source->view;
    bw_tensor_borrow(view, &self->item);
    self->item.rank -= skipped_axes;
    for (int axis = 0; axis < self->item.rank; axis++) {
        self->item.shape[axis] = view->shape[axis + skipped_axes];
        self->item.strides[axis] = view->strides[axis + skipped_axes];
    }
    const int64_t elements = bw_tensor_count(&self->item);
    if (elements > 0) bw_parallel_for(count, ELEMENTS_PER_TASK / elements + 1, read_some_items, self);
}

static bw_status decode_view(const phantom *self, bw_tensor *out, bw_error *err) {
    const bw_tensor *view = &self->view;
    BW_TRY(bw_tensor_new(BW_FLOAT32, view->rank, view->shape, out, err));
    item_reader reader = {.source = self, .out = (float *)out->data};
    if (view->rank > 1) reader.scale = view->strides[0];
    read_items(&reader, view->rank > 1, view->rank > 1 ? view->shape[0] : 1);
    return BW_OK;
}

static bw_status look_up(const bw_call *gather, const phantom *self) {
    bw_tensor *out = bw_out(gather, 0);
    bw_selection selection;
    BW_TRY(bw_selection_start(gather, 1, &self->view, &selection));
    BW_TRY(bw_tensor_new(BW_FLOAT32, selection.rank, selection.shape, out, gather->err));
    const bw_status status = bw_selection_locate(gather, 1, &self->view, &selection);
    if (status == BW_OK) {
        item_reader reader = {.source = self,
                              .positions = selection.positions,
                              .scale = selection.scale,
                              .out = (float *)out->data};
        read_items(&reader, gather->in_count - 1, selection.count);
    }
    bw_buffer_release(selection.scratch);
    return status;
}

static bool has_step(const bw_tensor *view, int axis, int64_t elements) {
    return view->shape[axis] == 1 || view->strides[axis] == elements * ELEMENT_BYTES;
}

/* Whether the view is a part of the matrix that the kernels can read, or the transpose of one. */
static bool find_operand(const phantom *self, bw_compact_operand *out) {
    const bw_tensor *view = &self->view;
    const int64_t columns = self->matrix.columns;
    if (view->rank != 2 || bw_tensor_count(view) == 0) return false;
    const int64_t first = position_of(self, view->data);
    for (int row_axis = 0; row_axis < 2; row_axis++) {
        if (!has_step(view, row_axis, columns) || !has_step(view, 1 - row_axis, 1)) continue;
        const bw_gemm_block part = {first / columns, view->shape[row_axis], first % columns,
                                    view->shape[1 - row_axis]};
        *out = (bw_compact_operand){self->matrix, part, row_axis == 1};
        if (part.row % BW_COMPACT_SIDE == 0 && part.column % BW_COMPACT_SIDE == 0 &&
            part.column + part.columns <= columns)
            return true;
    }
    return false;
}

/* x @ right, for sizes that fit and are not zero. */
static bw_status multiply_from_left(const bw_tensor *x, const bw_compact_operand *right, bw_tensor *out,
                                    bw_error *err) {
    const int last = x->rank - 1;
    bw_gemm gemm = {
        .dtype = BW_FLOAT32, .rows = bw_tensor_count(x) / x->shape[last], .depth = x->shape[last]};
    gemm.columns = right->is_transposed ? right->part.rows : right->part.columns;
    int64_t shape[BW_MAX_RANK];
    for (int axis = 0; axis <= last; axis++)
        shape[axis] = axis < last ? x->shape[axis] : gemm.columns;
    BW_TRY(bw_tensor_new(BW_FLOAT32, x->rank, shape, out, err));
    gemm.out = out->data;

    const int64_t as_matrix[] = {gemm.rows, gemm.depth};
    bw_tensor rows, copy;
    copy.buffer = NULL;
    if (!bw_reshape_view(x, 2, as_matrix, &rows)) {
        BW_TRY(bw_map_copy(x, &copy, err));
        bw_reshape_view(&copy, 2, as_matrix, &rows);
    }
    gemm.left = (bw_matrix){rows.data, rows.strides[0], rows.strides[1]};
    const bw_status status = bw_compact_multiply(&gemm, right, err);
    bw_tensor_release(&copy);
    return status;
}

static void swap_last_axes(const bw_tensor *x, bw_tensor *view) {
    bw_tensor_borrow(x, view);
    for (int back = 1; back <= 2; back++) {
        view->shape[x->rank - back] = x->shape[x->rank - 3 + back];
        view->strides[x->rank - back] = x->strides[x->rank - 3 + back];
    }
}

/* w @ x = (x.T @ w.T).T */
static bw_status multiply_from_right(bw_compact_operand left, const bw_tensor *x, bw_tensor *out,
                                     bw_error *err) {
    left.is_transposed = !left.is_transposed;
    if (x->rank == 1) return multiply_from_left(x, &left, out, err);
    bw_tensor swapped, product;
    product.buffer = NULL;
    swap_last_axes(x, &swapped);
    bw_status status = multiply_from_left(&swapped, &left, &product, err);
    if (status == BW_OK) {
        swap_last_axes(&product, &swapped);
        status = bw_map_copy(&swapped, out, err);
    }
    bw_tensor_release(&product);
    return status;
}

static bool suits_kernels(const phantom *self, const bw_tensor *x, bool is_left) {
    if (bw_tensor_count(x) == 0) return false;
    if (!is_left) return x->shape[x->rank - 1] == self->view.shape[0];
    /* A Variable on the right may be packed, which only `matmul` knows how to read. */
    if (x->rank == 2 && (x->buffer->flags & BW_BUFFER_VARIABLE) != 0) return false;
    return x->shape[x->rank == 1 ? 0 : x->rank - 2] == self->view.shape[1];
}

/* Decoding by tiles is several times as fast as by elements. */
static bool is_mostly_read(const phantom *self) {
    return bw_tensor_count(&self->view) > self->matrix.rows * self->matrix.columns / 2;
}

/* Whether a C-contiguous copy keeps the order of the axes in memory, which `order="K"` can tell. */
static bool is_c_ordered(const bw_tensor *view) {
    int64_t outer_stride = INT64_MAX;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] <= 1) continue;
        if (llabs(view->strides[axis]) > outer_stride) return false;
        outer_stride = llabs(view->strides[axis]);
    }
    return true;
}

static bw_status multiply(const bw_call *call, const bw_node *reader, const phantom *self) {
    bw_value *in[2];
    const bw_call own = bw_member_call(call, reader->region->owner, reader, in, call->out);
    const bool is_left = in[0] == NULL;
    const bw_tensor *x = bw_in(&own, is_left);
    bw_compact_operand operand;
    if (find_operand(self, &operand) && suits_kernels(self, x, is_left))
        return is_left ? multiply_from_right(operand, x, bw_out(call, 0), call->err)
                       : multiply_from_left(x, &operand, bw_out(call, 0), call->err);
    if (is_mostly_read(self)) return bw_run_members(call, reader->region->owner);
    bw_value part;
    bw_value_init(&part);
    in[!is_left] = &part;
    bw_status status = decode_view(self, &part.tensor, call->err);
    if (status == BW_OK) status = bw_run_member(reader, &own);
    bw_value_release(&part);
    return status;
}

static bw_status run_compact_read(const bw_call *call) {
    const bw_node *node = call->detail, *decode = node->members->first, *reader = node->members->last;
    const bw_tensor *codes = bw_outer_input(call, node, decode->inputs[0]);
    phantom self;
    BW_TRY(bw_compact_describe(decode->attrs, decode->attr_count, &self.matrix, call->err));
    self.matrix.codes = self.view.data = codes->data;
    self.view.buffer = NULL;
    self.view.dtype = BW_FLOAT32;
    self.view.rank = decode->attr_count - 1;
    for (int axis = 0; axis < self.view.rank; axis++)
        self.view.shape[axis] = decode->attrs[1 + axis];
    bw_tensor_set_contiguous_strides(&self.view);

    bool is_view = bw_tensor_is_contiguous(codes);
    const bw_node *end = reader->op == &bw_op_index ? NULL : reader;
    for (const bw_node *member = decode->next; member != end && is_view; member = member->next)
        BW_TRY(apply_view(call, member, &self, &is_view));
    if (is_view && call->out_count == 0 && reader->op == &bw_op_index) return BW_OK; /* it only checks */
    if (!is_view || call->out_count == 0) return bw_run_members(call, node);
    if (reader->op == &bw_op_matmul) return multiply(call, reader, &self);
    if (reader->op == &bw_op_index) {
        if (is_mostly_read(&self) || !is_c_ordered(&self.view)) return bw_run_members(call, node);
        return decode_view(&self, bw_out(call, 0), call->err);
    }
    bw_value *in[BW_MAX_MEMBER_INPUTS];
    const bw_call gather = bw_member_call(call, node, reader, in, call->out);
    return look_up(&gather, &self);
}

static const bw_op compact_read_op = {.name = "compact_read", .run = run_compact_read};

/* ---- Finding ---- */

typedef struct finder {
    bw_graph *graph;
    /* The latest node in which Python may have assigned to a compact Variable. Each `decode` keeps the one
     * before it as its detail, and is not repeated after another. No store can write to codes. */
    bw_node *barrier;
    bw_ssa_array operands; /* the last value of each chain that was copied; its reader comes next */
    bw_error *err;
} finder;

static bool is_plain_view(const bw_node *node) {
    if (node->op == &bw_op_reshape) return node->raises == 0 && bw_type_count(node->result_types) > 0;
    return node->op == &bw_op_transpose || (node->op == &bw_op_index && node->result_types->rank > 0);
}

/* The node that makes a value. A view that is returned is taken of a detached array, which a reader need not
 * be. */
static const bw_node *source_of(const bw_ssa *value) {
    const bool is_detached = bw_is_made_by(value, &bw_op_detach);
    return is_detached && bw_is_made_by(value->node->inputs[0], &bw_op_decode) ? value->node->inputs[0]->node
                                                                               : value->node;
}

static bool reads_codes(const finder *self, const bw_node *reader, int input) {
    int input_count = reader->input_count;
    const bw_node *node = source_of(reader->inputs[input]);
    for (int views = 0; node != NULL && is_plain_view(node) && views < MOST_VIEWS; views++) {
        input_count += node->input_count;
        node = source_of(node->inputs[0]);
    }
    return node != NULL && node->op == &bw_op_decode && node->detail == self->barrier &&
           input_count < BW_MAX_MEMBER_INPUTS;
}

/* Repeats the nodes from the `decode` to `*value` just before the reader. The originals have run by then, so
 * the copies cannot fail. */
static bw_status copy_chain(finder *self, bw_node *reader, bw_ssa **value) {
    const bw_node *original = source_of(*value);
    bw_ssa *source = original->inputs[0];
    if (original->op != &bw_op_decode) BW_TRY(copy_chain(self, reader, &source));
    const bw_node_parts parts = bw_parts_of(original);
    BW_TRY(bw_add_before(self->graph, reader, &parts, value, self->err));
    (*value)->node->inputs[0] = source;
    (*value)->node->detail = original->detail;
    return BW_OK;
}

static bool stays_in_engine(void *unused, const bw_node *node) {
    (void)unused;
    return node->op->writes != BW_RESOURCE_HOST;
}

static bw_status copy_chains(finder *self, const bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        const bool repeats = node->region_count > 0 && node->op != &bw_op_cond;
        if (!stays_in_engine(NULL, node) ||
            (repeats && !bw_region_visit(node->regions[0], stays_in_engine, NULL)))
            self->barrier = node;
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(copy_chains(self, node->regions[i]));
        if (node->op == &bw_op_decode) node->detail = self->barrier;
        if (node->op != &bw_op_matmul && node->op != &bw_op_gather && node->op != &bw_op_index) continue;
        const int input = node->op == &bw_op_matmul && reads_codes(self, node, 1);
        if (!reads_codes(self, node, input)) continue;
        BW_TRY(copy_chain(self, node, &node->inputs[input]));
        BW_TRY(bw_ssa_array_push(self->graph, &self->operands, node->inputs[input], self->err));
    }
    return BW_OK;
}

static bw_status enclose(bw_graph *graph, bw_node *reader, int use_counts[], bw_error *err) {
    bw_node *members[MOST_VIEWS + 2], *node = NULL;
    int first = MOST_VIEWS + 1;
    for (members[first] = reader; members[first]->op != &bw_op_decode; first--)
        members[first - 1] = members[first]->previous;
    BW_TRY(
        bw_enclose(graph, &compact_read_op, members + first, MOST_VIEWS + 2 - first, use_counts, &node, err));
    node->detail = node;
    return BW_OK;
}

static bool is_no_decode(void *unused, const bw_node *node) {
    (void)unused;
    return node->op != &bw_op_decode;
}

bw_status bw_fuse_compact_reads(bw_graph *graph, bw_error *err) {
    if (bw_region_visit(&graph->body, is_no_decode, NULL)) return BW_OK;
    finder self = {.graph = graph, .err = err};
    BW_TRY(copy_chains(&self, &graph->body));
    BW_TRY(bw_remove_dead_code(graph, err));
    int *use_counts = bw_count_uses(graph);
    bw_status status = use_counts == NULL ? bw_out_of_memory(err) : BW_OK;
    for (int i = 0; i < self.operands.count && status == BW_OK; i++) {
        bw_node *last = self.operands.items[i]->node;
        if (!last->removed) status = enclose(graph, last->next, use_counts, err);
    }
    bw_free(use_counts);
    return status;
}
