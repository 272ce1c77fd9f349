#include "fuse/phantoms.h"

#include <stdlib.h>

#include "core/strided.h"
#include "core/threads.h"
#include "fuse/members.h"
#include "kernels/compact/compact.h"
#include "kernels/loops/map.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/registry.h"

enum { ELEMENTS_PER_TASK = 1 << 14, ELEMENT_BYTES = sizeof(float) };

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
    const int64_t width = bw_compact_width(&self->matrix);
    if (view->rank != 2 || bw_tensor_count(view) == 0) return false;
    const int64_t first = position_of(self, view->data);
    for (int row_axis = 0; row_axis < 2; row_axis++) {
        if (!has_step(view, row_axis, width) || !has_step(view, 1 - row_axis, 1)) continue;
        const bw_gemm_block part = {first / width, view->shape[row_axis], first % width,
                                    view->shape[1 - row_axis]};
        const bool is_flipped = self->matrix.is_flipped;
        *out = (bw_compact_operand){self->matrix, is_flipped ? bw_block_transposed(part) : part,
                                    (row_axis == 1) != is_flipped};
        if (part.row % BW_COMPACT_SIDE == 0 && part.column % BW_COMPACT_SIDE == 0 &&
            part.column + part.columns <= width)
            return true;
    }
    return false;
}

/* x @ each of the right operands, for sizes that fit and are not zero. It fills in the rest of `products`. */
static bw_status multiply_from_left(const bw_tensor *x, bw_compact_products *products, bw_value *const out[],
                                    bw_error *err) {
    const int last = x->rank - 1;
    products->depth = x->shape[last];
    products->rows = bw_tensor_count(x) / products->depth;
    for (int i = 0; i < products->count; i++) {
        int64_t shape[BW_MAX_RANK];
        for (int axis = 0; axis <= last; axis++)
            shape[axis] = axis < last ? x->shape[axis] : bw_operand_columns(&products->right[i]);
        BW_TRY(bw_tensor_new(BW_FLOAT32, x->rank, shape, &out[i]->tensor, err));
        products->out[i] = (float *)out[i]->tensor.data;
    }
    const int64_t as_matrix[] = {products->rows, products->depth};
    bw_tensor rows, copy;
    copy.buffer = NULL;
    if (!bw_reshape_view(x, 2, as_matrix, &rows)) {
        BW_TRY(bw_map_copy(x, &copy, err));
        bw_reshape_view(&copy, 2, as_matrix, &rows);
    }
    products->left = (bw_matrix){rows.data, rows.strides[0], rows.strides[1]};
    const bw_status status = bw_compact_multiply(products, err);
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
static bw_status multiply_from_right(bw_compact_products *products, const bw_tensor *x, bw_value *out,
                                     bw_error *err) {
    products->right[0].is_transposed = !products->right[0].is_transposed;
    if (x->rank == 1) return multiply_from_left(x, products, &out, err);
    bw_tensor swapped;
    bw_value product;
    bw_value_init(&product);
    swap_last_axes(x, &swapped);
    bw_status status = multiply_from_left(&swapped, products, (bw_value *[]){&product}, err);
    if (status == BW_OK) {
        swap_last_axes(&product.tensor, &swapped);
        status = bw_map_copy(&swapped, &out->tensor, err);
    }
    bw_value_release(&product);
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
    bw_compact_products products;
    products.count = 1;
    if (find_operand(self, &products.right[0]) && suits_kernels(self, x, is_left))
        return is_left ? multiply_from_right(&products, x, call->out[0], call->err)
                       : multiply_from_left(x, &products, call->out, call->err);
    if (is_mostly_read(self)) return bw_run_members(call, reader->region->owner);
    bw_value part;
    bw_value_init(&part);
    in[!is_left] = &part;
    bw_status status = decode_view(self, &part.tensor, call->err);
    if (status == BW_OK) status = bw_run_member(reader, &own);
    bw_value_release(&part);
    return status;
}

/* Applies the members from a `decode` up to `end`. Sets `is_view` to false if they cannot be applied. */
static bw_status find_view(const bw_call *call, const bw_node *decode, const bw_node *end, phantom *out,
                           bool *is_view) {
    const bw_tensor *codes = bw_outer_input(call, call->detail, decode->inputs[0]);
    BW_TRY(bw_compact_describe(decode->attrs, decode->attr_count, &out->matrix, call->err));
    out->matrix.codes = out->view.data = codes->data;
    out->view.buffer = NULL;
    out->view.dtype = BW_FLOAT32;
    out->view.rank = decode->attr_count - BW_FORM_HEAD;
    for (int axis = 0; axis < out->view.rank; axis++)
        out->view.shape[axis] = decode->attrs[BW_FORM_HEAD + axis];
    bw_tensor_set_contiguous_strides(&out->view);
    *is_view = bw_tensor_is_contiguous(codes);
    for (const bw_node *member = decode->next; member != end && *is_view; member = member->next)
        BW_TRY(apply_view(call, member, out, is_view));
    return BW_OK;
}

/* Several products with one left operand. */
static bw_status multiply_together(const bw_call *call, const bw_node *node) {
    const bw_tensor *x = bw_outer_input(call, node, node->members->last->inputs[0]);
    bw_compact_products products;
    const bw_node *decode = node->members->first;
    for (products.count = 0; decode != NULL; products.count++) {
        const bw_node *product = decode;
        while (product->op != &bw_op_matmul)
            product = product->next;
        phantom source;
        bool is_view;
        BW_TRY(find_view(call, decode, product, &source, &is_view));
        if (!is_view || !find_operand(&source, &products.right[products.count]) ||
            !suits_kernels(&source, x, false) ||
            products.right[products.count].is_transposed != products.right[0].is_transposed)
            return bw_run_members(call, node);
        decode = product->next;
    }
    return multiply_from_left(x, &products, call->out, call->err);
}

bw_status bw_run_compact_read(const bw_call *call) {
    const bw_node *node = call->detail, *reader = node->members->last;
    if (call->out_count > 1) return multiply_together(call, node);
    phantom self;
    bool is_view;
    BW_TRY(
        find_view(call, node->members->first, reader->op == &bw_op_index ? NULL : reader, &self, &is_view));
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
