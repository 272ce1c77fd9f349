#include "kernels/convolution/pooling.h"

#include <string.h>

#include "core/clearing.h"
#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/convolution/image_kernels.h"
#include "kernels/loops/map.h"

/* The part of a window that is no padding, along one axis. */
static int64_t clip_window(const bw_pooling *problem, int axis, int64_t position, int64_t *first) {
    const int64_t start = position * problem->strides[axis] - problem->padding[axis];
    *first = start < 0 ? 0 : start;
    return bw_lesser(start + problem->window[axis], problem->sizes[axis]) - *first;
}

/* Runs the windows of one row of `pooled`, counted through all images. */
static void run_row(const bw_pooling *problem, int64_t row, bool unpools) {
    const bw_image_kernels *kernels = bw_image_kernels_for(problem->dtype);
    const int64_t pixel_bytes = problem->channels * bw_dtype_size(problem->dtype);
    bw_pool_window window = {.channels = problem->channels,
                             .row_step = problem->sizes[1] * problem->channels};
    int64_t top, left, unwatched = 0;
    window.rows = clip_window(problem, 0, row % problem->pooled_sizes[0], &top);
    top += row / problem->pooled_sizes[0] * problem->sizes[0];
    for (int64_t column = 0; column < problem->pooled_sizes[1]; column++) {
        window.pooled = problem->pooled + (row * problem->pooled_sizes[1] + column) * pixel_bytes;
        window.columns = clip_window(problem, 1, column, &left);
        if (window.rows <= 0 || window.columns <= 0) {
            if (!unpools) memset(window.pooled, 0, (size_t)pixel_bytes);
            continue;
        }
        const int64_t offset = (top * problem->sizes[1] + left) * pixel_bytes;
        window.keys = problem->keys + offset;
        window.values = problem->values + offset;
        (unpools ? kernels->unpool : kernels->pool)(&window);
        unwatched += window.rows * window.columns * window.channels;
        if (unwatched < BW_CHUNK_PLAIN) continue;
        if (bw_is_interrupted()) return;
        unwatched = 0;
    }
}

/* How many items, each of so many rows of `pooled`, are worth handing to a thread. */
static int64_t chunk_of(const bw_pooling *problem, int64_t rows) {
    const double work = (double)rows * (double)problem->pooled_sizes[1] * (double)problem->channels *
                        (double)problem->window[0] * (double)problem->window[1];
    return work < 1 ? 1 : 1 + (int64_t)(BW_CHUNK_PLAIN / work);
}

static void pool_rows(void *context, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        run_row(context, row, false);
}

void bw_max_pool(const bw_pooling *problem) {
    bw_pooling job = *problem;
    bw_parallel_for(job.images * job.pooled_sizes[0], chunk_of(&job, 1), pool_rows, &job);
}

/* Windows overlap, so an image has one thread. */
static void unpool_images(void *context, int64_t begin, int64_t end) {
    const bw_pooling *problem = context;
    const int64_t rows = problem->pooled_sizes[0], rows_per_poll = chunk_of(problem, 1);
    const int64_t bytes =
        problem->sizes[0] * problem->sizes[1] * problem->channels * bw_dtype_size(problem->dtype);
    for (int64_t image = begin; image < end; image++) {
        bw_clear_watched(problem->values + image * bytes, (size_t)bytes);
        for (int64_t row = 0; row < rows; row++) {
            if ((row + 1) % rows_per_poll == 0 && bw_is_interrupted()) return;
            run_row(problem, image * rows + row, true);
        }
    }
}

void bw_max_unpool(const bw_pooling *problem) {
    bw_pooling job = *problem;
    bw_parallel_for(job.images, chunk_of(&job, job.pooled_sizes[0]), unpool_images, &job);
}
