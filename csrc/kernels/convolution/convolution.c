/* Restates each of the three as indirect products. */
#include "kernels/convolution/convolution.h"

#include "core/clearing.h"
#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/convolution/packing.h"
#include "kernels/convolution/windows.h"
#include "kernels/convolution/winograd.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"

enum {
    FEWEST_LANEWISE_GROUPS = 4,
    MOST_LANEWISE_FILTERS = 4, /* of a group: the input is copied once for each */
    BAND_BYTES = 160 * 1024,
    FEWEST_BAND_PIXELS = 48, /* each band reads the whole kernel */
    BANDS_PER_THREAD = 6,
};

/* Whether a group has too few filters to fill a vector, so that the lanes should span groups. */
static bool suits_lanes(const bw_tensor *kernel) {
    const int64_t groups = kernel->shape[BW_GROUPS], filters = kernel->shape[BW_GROUP_FILTERS];
    const bool has_one_channel = kernel->shape[BW_GROUP_CHANNELS] == 1;
    if (groups == 1) return false;
    if (filters == 1) return has_one_channel || groups >= FEWEST_LANEWISE_GROUPS;
    return has_one_channel && filters <= MOST_LANEWISE_FILTERS &&
           kernel->strides[BW_GROUPS] == filters * kernel->strides[BW_GROUP_FILTERS];
}

/* The kernel as the products read it: a lanewise one has all its filters in one group. */
static bw_tensor as_right_operand(const bw_tensor *kernel, bool is_lanewise) {
    bw_tensor view = *kernel;
    if (!is_lanewise) return view;
    if (view.shape[BW_GROUP_FILTERS] == 1) view.strides[BW_GROUP_FILTERS] = view.strides[BW_GROUPS];
    view.shape[BW_GROUP_FILTERS] *= view.shape[BW_GROUPS];
    view.shape[BW_GROUPS] = 1;
    return view;
}

static bw_lattice leading_axes(const bw_tensor *tensor) {
    return (bw_lattice){{tensor->shape[0], tensor->shape[1], tensor->shape[2]},
                        {tensor->strides[0], tensor->strides[1], tensor->strides[2]}};
}

/* What the product for `y` and the one for the kernel have in common. */
static bw_indirect product_over(const bw_windows *windows, const bw_tensor *right, bool is_lanewise) {
    return (bw_indirect){
        .dtype = right->dtype,
        .left = windows->first,
        .group_step = windows->group_step,
        .groups = right->shape[BW_GROUPS],
        .columns = right->shape[BW_GROUP_FILTERS],
        .is_lanewise = is_lanewise,
        .parts = 1,
    };
}

/* A convolution whose kernel is packed. It may be cut into *bands*, each some images or some rows of one. */
typedef struct direct {
    const bw_convolution *problem;
    bool is_lanewise;
    bw_tensor right;
    const char *packed;
    int64_t band_images, band_rows, bands_down;
    atomic_bool lacks_memory;
} direct;

/* `part` is the problem or a band, which starts at `first_pixel`. */
static bw_status multiply_windows(const direct *self, const bw_convolution *part, int64_t first_pixel,
                                  bw_error *err) {
    bw_windows windows;
    BW_TRY(bw_find_windows(part, self->is_lanewise, &windows, err));
    bw_indirect product = product_over(&windows, &self->right, self->is_lanewise);
    product.rows = windows.pixels;
    product.terms = windows.taps;
    product.packed = self->packed;
    product.out = part->y.data;
    product.out_rows = leading_axes(&part->y);
    product.epilogue = part->epilogue;
    product.first_row = first_pixel;
    bw_indirect_run(&product);
    bw_buffer_release(windows.copy);
    return BW_OK;
}

static void run_bands(void *context, int64_t begin, int64_t end) {
    direct *self = context;
    const bw_tensor *y = &self->problem->y;
    for (int64_t number = begin; number < end; number++) {
        const int64_t image = number / self->bands_down * self->band_images;
        const int64_t row = number % self->bands_down * self->band_rows;
        bw_convolution band = *self->problem;
        band.x.data += image * band.x.strides[BW_IMAGES];
        band.y.data += image * y->strides[BW_IMAGES] + row * y->strides[BW_HEIGHT];
        band.x.shape[BW_IMAGES] = band.y.shape[BW_IMAGES] =
            bw_lesser(self->band_images, y->shape[BW_IMAGES] - image);
        band.y.shape[BW_HEIGHT] = bw_lesser(self->band_rows, y->shape[BW_HEIGHT] - row);
        band.padding[0] -= row * band.strides[0];
        const int64_t first_pixel = (image * y->shape[BW_HEIGHT] + row) * y->shape[BW_WIDTH];
        bw_error ignored;
        if (multiply_windows(self, &band, first_pixel, &ignored) != BW_OK)
            atomic_store(&self->lacks_memory, true);
    }
}

/* A thread that copies a band with its padding finds that copy in its cache. Gives the number of bands, or
 * zero if they would not pay. */
static int64_t cut_into_bands(direct *self) {
    const bw_convolution *problem = self->problem;
    const int64_t row_bytes = bw_copied_row_bytes(problem, self->is_lanewise);
    if (row_bytes == 0) return 0;
    const int64_t images = problem->y.shape[BW_IMAGES], height = problem->y.shape[BW_HEIGHT];
    const int64_t overlap = (problem->kernel.shape[BW_KERNEL_HEIGHT] - 1) * problem->dilations[0];
    const int64_t rows = BAND_BYTES / row_bytes / problem->strides[0];
    if (rows * problem->y.shape[BW_WIDTH] < FEWEST_BAND_PIXELS || rows * problem->strides[0] < overlap)
        return 0;
    self->band_images = rows > height ? rows / height : 1;
    self->band_rows = bw_gemm_parts(height, bw_gemm_parts(height, rows));
    self->bands_down = bw_gemm_parts(height, self->band_rows);
    const int64_t bands = bw_gemm_parts(images, self->band_images) * self->bands_down;
    return bands >= (int64_t)BANDS_PER_THREAD * bw_thread_count() ? bands : 0;
}

/* The pixels of `y` may lie apart, if there is no epilogue. */
static bw_status convolve_directly(const bw_convolution *problem, bw_error *err) {
    direct self = {.problem = problem, .is_lanewise = suits_lanes(&problem->kernel)};
    self.right = as_right_operand(&problem->kernel, self.is_lanewise);
    bw_buffer *packed = NULL;
    BW_TRY(bw_pack_kernel(&self.right, BW_AS_TAPS, &packed, err));
    self.packed = bw_packed_panels(packed);
    const int64_t bands = cut_into_bands(&self);
    bw_parallel_for(bands, 1, run_bands, &self);
    const bw_status status = bands == 0 ? multiply_windows(&self, problem, 0, err) : BW_OK;
    bw_buffer_release(packed);
    return atomic_load(&self.lacks_memory) ? bw_out_of_memory(err) : status;
}

bw_status bw_convolve(const bw_convolution *problem, bw_error *err) {
    bool is_done = false;
    if (bw_winograd_suits(problem)) BW_TRY(bw_winograd_run(problem, &is_done, err));
    return is_done ? BW_OK : convolve_directly(problem, err);
}

/* ---- For `x` ----
 *
 * The positions that are equal modulo the stride make a *phase*. They all meet the same taps, so a phase is a
 * convolution of `y`, with a stride of one, by those taps in reverse. */

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Narrows one axis of `phase` to the positions from `first` on. False if they meet no tap. */
static bool choose_phase(const bw_convolution *whole, int axis, int64_t first, bw_convolution *phase) {
    const int64_t stride = whole->strides[axis], dilation = whole->dilations[axis];
    const int64_t start = first + whole->padding[axis], divisor = common_divisor(stride, dilation);
    int64_t last = whole->kernel.shape[axis] - 1;
    while (last >= 0 && (start - last * dilation) % stride != 0)
        last--;
    if (last < 0) return false;
    const int64_t period = stride / divisor, taps = last / period + 1;
    phase->kernel.data += last * whole->kernel.strides[axis];
    phase->kernel.shape[axis] = taps;
    phase->kernel.strides[axis] = taps == 1 ? 0 : -period * whole->kernel.strides[axis];
    phase->strides[axis] = 1;
    phase->dilations[axis] = dilation / divisor;
    phase->padding[axis] = (last * dilation - start) / stride;

    const int own = BW_HEIGHT + axis;
    phase->y.data += first * whole->x.strides[own];
    phase->y.shape[own] = (whole->x.shape[own] - first - 1) / stride + 1;
    if (phase->y.shape[own] > 1) phase->y.strides[own] *= stride;
    return true;
}

static bw_convolution reversed(const bw_convolution *problem) {
    bw_convolution turned = {.x = problem->y, .kernel = problem->kernel, .y = problem->x};
    turned.kernel.shape[BW_GROUP_CHANNELS] = problem->kernel.shape[BW_GROUP_FILTERS];
    turned.kernel.strides[BW_GROUP_CHANNELS] = problem->kernel.strides[BW_GROUP_FILTERS];
    turned.kernel.shape[BW_GROUP_FILTERS] = problem->kernel.shape[BW_GROUP_CHANNELS];
    turned.kernel.strides[BW_GROUP_FILTERS] = problem->kernel.strides[BW_GROUP_CHANNELS];
    return turned;
}

static bool skips_phases(const bw_convolution *problem, int axis) {
    const int64_t stride = problem->strides[axis];
    return problem->kernel.shape[axis] < stride || common_divisor(stride, problem->dilations[axis]) > 1;
}

bw_status bw_convolve_transposed(const bw_convolution *problem, bw_error *err) {
    const bw_tensor *x = &problem->x;
    if (skips_phases(problem, 0) || skips_phases(problem, 1))
        bw_clear_watched(x->data, (size_t)(bw_tensor_count(x) * bw_dtype_size(x->dtype)));
    for (int64_t row = 0; row < bw_lesser(problem->strides[0], x->shape[BW_HEIGHT]); row++) {
        if (bw_is_interrupted_at(row)) return BW_OK;
        bw_convolution rows = reversed(problem);
        if (!choose_phase(problem, 0, row, &rows)) continue;
        for (int64_t column = 0; column < bw_lesser(problem->strides[1], x->shape[BW_WIDTH]); column++) {
            if (bw_is_interrupted()) return BW_OK;
            bw_convolution phase = rows;
            if (choose_phase(problem, 1, column, &phase)) BW_TRY(bw_convolve(&phase, err));
        }
    }
    return BW_OK;
}

/* ---- For the kernel ---- */

/* The result is small and the sums are long, so threads share the terms. */
static bw_status multiply_in_parts(bw_indirect *product, const bw_tensor *out, bw_error *err) {
    product->parts = bw_indirect_parts(product);
    product->out = out->data;
    product->out_rows = leading_axes(out);
    if (product->parts == 1) {
        bw_indirect_run(product);
        return BW_OK;
    }
    bw_tensor partial;
    BW_TRY(bw_tensor_new(out->dtype, 2, (int64_t[]){product->parts, bw_tensor_count(out)}, &partial, err));
    product->out = partial.data;
    product->part_step = partial.strides[0];
    bw_indirect_run(product);
    const bw_status status = bw_reduce(BW_SUM, &partial, 1, out->data, err);
    bw_tensor_release(&partial);
    return status;
}

bw_status bw_convolve_for_kernel(const bw_convolution *problem, bw_error *err) {
    const bool is_lanewise = suits_lanes(&problem->kernel);
    const bw_tensor right = as_right_operand(&problem->kernel, is_lanewise);
    bw_tensor y;
    BW_TRY(bw_is_dense(&problem->y) ? bw_tensor_view(&problem->y, &y, err)
                                    : bw_map_copy(&problem->y, &y, err));
    bw_windows windows;
    bw_status status = bw_find_windows(problem, is_lanewise, &windows, err);
    if (status == BW_OK) {
        const int64_t size = bw_dtype_size(y.dtype);
        bw_indirect product = product_over(&windows, &right, is_lanewise);
        product.rows = windows.taps;
        product.terms = windows.pixels;
        product.right = (bw_matrix){y.data, y.shape[BW_CHANNELS] * size, size};
        status = multiply_in_parts(&product, &problem->kernel, err);
        bw_buffer_release(windows.copy);
    }
    bw_tensor_release(&y);
    return status;
}
