#include "kernels/convolution/packing.h"

#include <string.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/convolution/image_kernels.h"
#include "kernels/loops/map.h"

enum { KERNEL_RANK = 5, KEY_BYTES = 2 * BW_ALIGNMENT, CHANNELS_AT_ONCE = 16 };

/* What tells apart the packed forms of one buffer. It has no padding, and they start with it. */
typedef struct key {
    int64_t offset, dtype, form;
    int64_t shape[KERNEL_RANK], strides[KERNEL_RANK];
} key;

_Static_assert(sizeof(key) <= KEY_BYTES, "the key must fit before the panels");

typedef struct packing {
    const bw_tensor *kernel;
    const bw_gemm_kernels *gemm;
    bw_kernel_form form;
    char *panels;
    int64_t group_panels, row_bytes, panel_bytes;
} packing;

static bw_matrix tap_of(const bw_tensor *kernel, const char *first, int64_t tap) {
    const int64_t width = kernel->shape[BW_KERNEL_WIDTH], *steps = kernel->strides;
    return (bw_matrix){first + tap / width * steps[BW_KERNEL_HEIGHT] + tap % width * steps[BW_KERNEL_WIDTH],
                       steps[BW_GROUP_CHANNELS], steps[BW_GROUP_FILTERS]};
}

static void pack_taps(const packing *self, char *panel, const char *first, int64_t columns) {
    const int64_t *sizes = self->kernel->shape, channels = sizes[BW_GROUP_CHANNELS];
    for (int64_t tap = 0; tap < sizes[BW_KERNEL_HEIGHT] * sizes[BW_KERNEL_WIDTH]; tap++)
        self->gemm->pack_panel(panel + tap * channels * self->row_bytes, tap_of(self->kernel, first, tap),
                               channels, columns);
}

static void pack_transform(const packing *self, char *panel, const char *first, int64_t columns) {
    _Alignas(BW_ALIGNMENT) char taps[BW_WINOGRAD_TAPS * CHANNELS_AT_ONCE * BW_TILE_VECTORS * BW_ALIGNMENT];
    const int64_t channels = self->kernel->shape[BW_GROUP_CHANNELS];
    for (int64_t channel = 0; channel < channels; channel += CHANNELS_AT_ONCE) {
        const int64_t rows = bw_lesser(CHANNELS_AT_ONCE, channels - channel), bytes = rows * self->row_bytes;
        for (int tap = 0; tap < BW_WINOGRAD_TAPS; tap++)
            self->gemm->pack_panel(taps + tap * bytes,
                                   bw_matrix_from(tap_of(self->kernel, first, tap), channel, 0), rows,
                                   columns);
        bw_image_kernels_for(self->kernel->dtype)
            ->transform_kernel(taps, bytes, panel + channel * self->row_bytes, channels * self->row_bytes);
    }
}

static void pack_panels(void *context, int64_t begin, int64_t end) {
    const packing *self = context;
    const bw_tensor *kernel = self->kernel;
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t filter = panel % self->group_panels * self->gemm->panel_columns;
        const int64_t columns =
            bw_lesser(self->gemm->panel_columns, kernel->shape[BW_GROUP_FILTERS] - filter);
        const char *first = kernel->data + panel / self->group_panels * kernel->strides[BW_GROUPS] +
                            filter * kernel->strides[BW_GROUP_FILTERS];
        (self->form == BW_AS_TAPS ? pack_taps : pack_transform)(
            self, self->panels + panel * self->panel_bytes, first, columns);
    }
}

static bw_status pack(const bw_tensor *kernel, bw_kernel_form form, bw_buffer **out, bw_error *err) {
    packing self = {.kernel = kernel, .gemm = bw_gemm_kernels_for(kernel->dtype), .form = form};
    const int64_t *sizes = kernel->shape, width = self.gemm->panel_columns;
    const int64_t taps =
        form == BW_AS_TAPS ? sizes[BW_KERNEL_HEIGHT] * sizes[BW_KERNEL_WIDTH] : BW_WINOGRAD_POSITIONS;
    self.group_panels = bw_gemm_parts(sizes[BW_GROUP_FILTERS], width);
    const int64_t panels = sizes[BW_GROUPS] * self.group_panels, depth = taps * sizes[BW_GROUP_CHANNELS];
    int64_t bytes;
    BW_TRY(bw_shape_bytes(kernel->dtype, 3, (int64_t[]){panels, depth, width}, &bytes, err));
    BW_TRY(bw_buffer_new(KEY_BYTES + (size_t)bytes, out, err));
    self.panels = (*out)->data + KEY_BYTES;
    self.row_bytes = width * bw_dtype_size(kernel->dtype);
    self.panel_bytes = depth * self.row_bytes;
    bw_parallel_for(panels, bw_items_per_chunk(BW_CHUNK_VECTOR, depth * width), pack_panels, &self);
    return BW_OK;
}

bw_status bw_pack_kernel(const bw_tensor *kernel, bw_kernel_form form, bw_buffer **out, bw_error *err) {
    bw_buffer *owner = kernel->buffer;
    if ((owner->flags & (BW_BUFFER_VARIABLE | BW_BUFFER_CONSTANT)) == 0) return pack(kernel, form, out, err);
    key wanted = {.offset = kernel->data - owner->data, .dtype = kernel->dtype, .form = form};
    memcpy(wanted.shape, kernel->shape, sizeof wanted.shape);
    memcpy(wanted.strides, kernel->strides, sizeof wanted.strides);
    const uint64_t version = atomic_load(&owner->version);
    *out = bw_buffer_find_layout(owner, &wanted, sizeof wanted);
    if (*out != NULL) return BW_OK;
    BW_TRY(pack(kernel, form, out, err));
    memcpy((*out)->data, &wanted, sizeof wanted);
    if (!bw_is_interrupted()) bw_buffer_keep_layout(owner, *out, version);
    return BW_OK;
}

const char *bw_packed_panels(const bw_buffer *packed) {
    return packed->data + KEY_BYTES;
}
