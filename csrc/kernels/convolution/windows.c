#include "kernels/convolution/windows.h"

#include <stdlib.h>
#include <string.h>

#include "core/strided.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/loops/map.h"

/* So few channels may lie in planes of their own, and still share the cache. */
enum { MOST_PLANES = 4 };

typedef struct padded_copy {
    const bw_convolution *problem;
    bw_tensor padded;
    int64_t first_column, columns; /* of those in `padded` that `x` covers */
    bw_tensor to, from;            /* those columns of one row, less their addresses */
} padded_copy;

/* How many positions the windows span along an axis. */
static int64_t span_of(const bw_convolution *problem, int axis) {
    return (problem->y.shape[BW_HEIGHT + axis] - 1) * problem->strides[axis] +
           (problem->kernel.shape[axis] - 1) * problem->dilations[axis] + 1;
}

static bool can_read_in_place(const bw_convolution *problem, bool is_lanewise) {
    const bw_tensor *x = &problem->x;
    for (int axis = 0; axis < 2; axis++) {
        const int64_t padding = problem->padding[axis];
        if (padding > 0 || span_of(problem, axis) - padding > x->shape[BW_HEIGHT + axis]) return false;
    }
    const bool has_adjacent_channels = x->strides[BW_CHANNELS] == bw_dtype_size(x->dtype);
    if (!is_lanewise) return has_adjacent_channels || x->shape[BW_CHANNELS] <= MOST_PLANES;
    const int64_t *sizes = problem->kernel.shape;
    return has_adjacent_channels && sizes[BW_GROUP_CHANNELS] == 1 && sizes[BW_GROUP_FILTERS] == 1 &&
           sizes[BW_GROUPS] % bw_gemm_kernels_for(x->dtype)->lanes == 0;
}

static int64_t copied_channels(const bw_convolution *problem, bool is_lanewise) {
    return problem->x.shape[BW_CHANNELS] * (is_lanewise ? problem->kernel.shape[BW_GROUP_FILTERS] : 1);
}

int64_t bw_copied_row_bytes(const bw_convolution *problem, bool is_lanewise) {
    if (can_read_in_place(problem, is_lanewise)) return 0;
    int64_t bytes = copied_channels(problem, is_lanewise);
    const bool overflows = __builtin_mul_overflow(bytes, span_of(problem, 1), &bytes) ||
                           __builtin_mul_overflow(bytes, bw_dtype_size(problem->x.dtype), &bytes);
    return overflows ? INT64_MAX : bytes;
}

static void add_axis(padded_copy *self, int64_t size, int64_t to_step, int64_t from_step) {
    const int axis = self->to.rank++;
    self->from.rank++;
    self->to.shape[axis] = self->from.shape[axis] = size;
    self->to.strides[axis] = to_step;
    self->from.strides[axis] = from_step;
}

/* The innermost axis is a long one, along which `x` is dense if it can be. */
static void describe_row(padded_copy *self, bool is_lanewise) {
    const bw_tensor *x = &self->problem->x;
    const int64_t *sizes = self->problem->kernel.shape;
    const int64_t size = bw_dtype_size(x->dtype), step = x->strides[BW_CHANNELS];
    const bool has_planes = llabs(x->strides[BW_WIDTH]) < llabs(step);
    self->to.dtype = self->from.dtype = x->dtype;
    if (!has_planes) add_axis(self, self->columns, self->padded.strides[BW_WIDTH], x->strides[BW_WIDTH]);
    if (is_lanewise) {
        const int64_t filters = sizes[BW_GROUP_FILTERS];
        add_axis(self, sizes[BW_GROUP_CHANNELS], sizes[BW_GROUPS] * filters * size, step);
        add_axis(self, filters, size, 0);
        add_axis(self, sizes[BW_GROUPS], filters * size, sizes[BW_GROUP_CHANNELS] * step);
    } else {
        add_axis(self, x->shape[BW_CHANNELS], size, step);
    }
    if (has_planes) add_axis(self, self->columns, self->padded.strides[BW_WIDTH], x->strides[BW_WIDTH]);
}

static void copy_rows(void *context, int64_t begin, int64_t end) {
    const padded_copy *self = context;
    const bw_tensor *x = &self->problem->x, *padded = &self->padded;
    const int64_t height = padded->shape[BW_HEIGHT], row_bytes = padded->strides[BW_HEIGHT];
    const int64_t before = self->first_column * padded->strides[BW_WIDTH];
    const int64_t after = before + self->columns * padded->strides[BW_WIDTH];
    bw_tensor to = self->to, from = self->from;
    for (int64_t row = begin; row < end; row++) {
        char *start = padded->data + row * row_bytes;
        const int64_t own_row = row % height - self->problem->padding[0];
        if (own_row < 0 || own_row >= x->shape[BW_HEIGHT] || self->columns <= 0) {
            memset(start, 0, (size_t)row_bytes);
            continue;
        }
        to.data = start + before;
        from.data = x->data + row / height * x->strides[BW_IMAGES] + own_row * x->strides[BW_HEIGHT] +
                    (self->first_column - self->problem->padding[1]) * x->strides[BW_WIDTH];
        memset(start, 0, (size_t)before);
        bw_copy_elements(&to, &from);
        memset(start + after, 0, (size_t)(row_bytes - after));
    }
}

static bw_status make_copy(const bw_convolution *problem, bool is_lanewise, bw_tensor *out, bw_error *err) {
    const bw_tensor *x = &problem->x;
    padded_copy self = {problem,
                        .padded = {.dtype = x->dtype,
                                   .rank = 4,
                                   .shape = {x->shape[BW_IMAGES], span_of(problem, 0), span_of(problem, 1),
                                             copied_channels(problem, is_lanewise)}}};
    bw_tensor *padded = &self.padded;
    int64_t bytes;
    BW_TRY(bw_shape_bytes(x->dtype, 4, padded->shape, &bytes, err));
    /* A lanewise product reads whole vectors. */
    BW_TRY(bw_buffer_new((size_t)bytes + BW_ALIGNMENT, &padded->buffer, err));
    padded->data = padded->buffer->data;
    memset(padded->data + bytes, 0, BW_ALIGNMENT);
    bw_tensor_set_contiguous_strides(padded);

    const int64_t left = problem->padding[1], width = padded->shape[BW_WIDTH];
    self.first_column = left < 0 ? 0 : bw_lesser(left, width);
    self.columns = bw_lesser(width, left + x->shape[BW_WIDTH]) - self.first_column;
    if (self.columns < 0) self.columns = 0;
    describe_row(&self, is_lanewise);
    const int64_t chunk = bw_items_per_chunk(BW_CHUNK_VECTOR, width * padded->shape[BW_CHANNELS]);
    bw_parallel_for(padded->shape[BW_IMAGES] * padded->shape[BW_HEIGHT], chunk, copy_rows, &self);
    *out = *padded;
    return BW_OK;
}

bw_status bw_find_windows(const bw_convolution *problem, bool is_lanewise, bw_windows *out, bw_error *err) {
    bw_tensor source = problem->x;
    out->copy = NULL;
    if (can_read_in_place(problem, is_lanewise)) {
        source.data -= problem->padding[0] * source.strides[BW_HEIGHT];
        source.data -= problem->padding[1] * source.strides[BW_WIDTH];
    } else {
        BW_TRY(make_copy(problem, is_lanewise, &source, err));
        out->copy = source.buffer;
    }
    const int64_t *pixels = problem->y.shape, *taps = problem->kernel.shape;
    const int64_t step = source.strides[BW_CHANNELS];
    out->first = source.data;
    out->group_step = taps[BW_GROUP_CHANNELS] * step;
    out->pixels = (bw_lattice){{pixels[0], pixels[1], pixels[2]}, {source.strides[BW_IMAGES]}};
    out->taps =
        (bw_lattice){{taps[0], taps[1], taps[2]}, {0, 0, is_lanewise ? pixels[BW_CHANNELS] * step : step}};
    for (int axis = 0; axis < 2; axis++) {
        /* A step that is never taken might overflow. */
        const int own = BW_HEIGHT + axis;
        if (pixels[own] > 1) out->pixels.steps[own] = problem->strides[axis] * source.strides[own];
        if (taps[axis] > 1) out->taps.steps[axis] = problem->dilations[axis] * source.strides[own];
    }
    return BW_OK;
}
