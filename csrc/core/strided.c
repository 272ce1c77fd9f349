#include "core/strided.h"

#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "core/interrupts.h"
#include "core/threads.h"

enum { LONG_FILL = 64, FILL_BLOCK_BYTES = 1 << 14, COPY_TASK_BYTES = 1 << 18 };

bw_status bw_fail_to_broadcast(const void *operands, int count, bw_shape_namer name_shape, bw_error *err) {
    char shapes[BW_MESSAGE_BYTES] = "";
    for (int i = 0; i < count; i++) {
        size_t used = strlen(shapes);
        snprintf(shapes + used, sizeof shapes - used, "%s ", name_shape(operands, i).text);
    }
    return bw_fail(err, BW_VALUE_ERROR, "operands could not be broadcast together with shapes %s", shapes);
}

static bw_label name_tensor_shape(const void *tensors, int position) {
    const bw_tensor *tensor = ((const bw_tensor *const *)tensors)[position];
    return bw_shape_text(tensor->rank, tensor->shape);
}

bw_status bw_broadcast_shapes(const bw_tensor *const operands[], int count, int *rank, int64_t shape[],
                              bw_error *err) {
    int widest = 0;
    for (int i = 0; i < count; i++) {
        if (operands[i]->rank > widest) widest = operands[i]->rank;
    }
    for (int axis = 0; axis < widest; axis++) {
        int64_t size = 1;
        for (int i = 0; i < count; i++) {
            int own_axis = axis - (widest - operands[i]->rank);
            if (own_axis < 0 || operands[i]->shape[own_axis] == 1) continue;
            if (size != 1 && size != operands[i]->shape[own_axis])
                return bw_fail_to_broadcast((const void *)operands, count, name_tensor_shape, err);
            size = operands[i]->shape[own_axis];
        }
        shape[axis] = size;
    }
    *rank = widest;
    return BW_OK;
}

bool bw_broadcast_to(const bw_tensor *tensor, int rank, const int64_t shape[], bw_tensor *view) {
    int surplus = tensor->rank - rank;
    for (int axis = 0; axis < surplus; axis++) {
        if (tensor->shape[axis] != 1) return false;
    }
    view->buffer = tensor->buffer;
    view->data = tensor->data;
    view->dtype = tensor->dtype;
    view->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        int own_axis = axis + surplus;
        bool matches = own_axis >= 0 && tensor->shape[own_axis] == shape[axis];
        if (own_axis >= 0 && !matches && tensor->shape[own_axis] != 1) return false;
        view->shape[axis] = shape[axis];
        view->strides[axis] = matches ? tensor->strides[own_axis] : 0;
    }
    return true;
}

/* Whether `axis` carries on, in every operand, where an inner axis of this size and these strides ends. */
static bool continues(const bw_tensor *const operands[], int count, int axis, int64_t size,
                      const int64_t strides[]) {
    for (int i = 0; i < count; i++) {
        if (operands[i]->strides[axis] != size * strides[i]) return false;
    }
    return true;
}

bool bw_walk_start(bw_walk *walk, const bw_tensor *const operands[], int count) {
    walk->count = count;
    walk->outer_rank = 0;
    walk->length = 1;
    walk->rows = 1;
    for (int i = 0; i < count; i++) {
        walk->data[i] = operands[i]->data;
        walk->step[i] = bw_dtype_size(operands[i]->dtype);
    }
    int64_t *size = &walk->length;
    int64_t *strides = walk->step;
    for (int axis = operands[0]->rank - 1; axis >= 0; axis--) {
        int64_t extent = operands[0]->shape[axis];
        if (extent == 0) {
            walk->rows = 0;
            return false;
        }
        if (extent == 1) continue;
        if (*size > 1 && !continues(operands, count, axis, *size, strides)) {
            walk->position[walk->outer_rank] = 0;
            size = &walk->shape[walk->outer_rank];
            strides = walk->strides[walk->outer_rank];
            walk->outer_rank++;
            *size = 1;
        }
        if (*size == 1) {
            for (int i = 0; i < count; i++)
                strides[i] = operands[i]->strides[axis];
        }
        *size *= extent;
        if (walk->outer_rank > 0) walk->rows *= extent;
    }
    return true;
}

void bw_walk_seek(bw_walk *walk, int64_t row) {
    for (int axis = 0; axis < walk->outer_rank; axis++) {
        int64_t position = row % walk->shape[axis];
        int64_t steps = position - walk->position[axis];
        for (int i = 0; i < walk->count; i++)
            walk->data[i] += steps * walk->strides[axis][i];
        walk->position[axis] = position;
        row /= walk->shape[axis];
    }
}

enum { SHORT_ROW = 8, COLUMN_BLOCK = 64 }; /* elements, and rows */

/* Inlined for each size, so that an element is one load and one store. */
static inline __attribute__((always_inline)) void copy_sized(char *restrict to, int64_t to_step,
                                                             const char *restrict from, int64_t from_step,
                                                             int64_t length, int64_t size) {
    for (int64_t i = 0; i < length; i++)
        memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

/* Repeats one element by doubling what is written so far, up to a block that stays in the cache. */
static void fill_row(char *to, const char *element, int64_t length, int64_t size) {
    int64_t total = length * size;
    if (memcmp(element, &(bw_scalar){0}, (size_t)size) == 0) {
        memset(to, 0, (size_t)total);
        return;
    }
    memcpy(to, element, (size_t)size);
    for (int64_t written = size; written < total;) {
        int64_t bytes = written < FILL_BLOCK_BYTES ? written : FILL_BLOCK_BYTES;
        if (bytes > total - written) bytes = total - written;
        memcpy(to + written, to, (size_t)bytes);
        written += bytes;
    }
}

void bw_copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t length,
                 int64_t size) {
    if (to_step == size && from_step == size)
        memcpy(to, from, (size_t)(length * size));
    else if (to_step == size && from_step == 0 && length >= LONG_FILL && size <= (int64_t)sizeof(bw_scalar))
        fill_row(to, from, length, size);
    else if (size == 8)
        copy_sized(to, to_step, from, from_step, length, 8);
    else if (size == 4)
        copy_sized(to, to_step, from, from_step, length, 4);
    else if (size == 2)
        copy_sized(to, to_step, from, from_step, length, 2);
    else if (size == 16)
        copy_sized(to, to_step, from, from_step, length, 16);
    else if (size == 1)
        copy_sized(to, to_step, from, from_step, length, 1);
    else
        copy_sized(to, to_step, from, from_step, length, size);
}

/* A transposing copy goes strip by strip, so that each cache line it reads serves several rows. */
static int64_t strip_length(const bw_walk *walk, int64_t size) {
    enum { STRIP = 64, CACHE_LINE = 64 };
    bool transposes = walk->outer_rank > 0 && walk->strides[0][1] == size && walk->step[1] >= CACHE_LINE;
    return transposes ? STRIP : walk->length;
}

/* A call for each short row costs more than going down the columns, a block of rows at a time. */
static void copy_by_columns(bw_walk *walk, int64_t size) {
    const int64_t rows = walk->shape[0], *down = walk->strides[0];
    do {
        for (int64_t top = 0; top < rows; top += COLUMN_BLOCK) {
            for (int64_t j = 0; j < walk->length; j++)
                bw_copy_row(walk->data[0] + top * down[0] + j * walk->step[0], down[0],
                            walk->data[1] + top * down[1] + j * walk->step[1], down[1],
                            rows - top < COLUMN_BLOCK ? rows - top : COLUMN_BLOCK, size);
        }
        walk->position[0] = rows - 1;
        for (int i = 0; i < walk->count; i++)
            walk->data[i] += (rows - 1) * down[i];
    } while (bw_walk_next(walk));
}

static void copy_serially(const bw_tensor *to, const bw_tensor *from) {
    const bw_tensor *operands[] = {to, from};
    int64_t size = bw_dtype_size(to->dtype);
    bw_walk walk;
    if (!bw_walk_start(&walk, operands, 2)) return;
    if (walk.length <= SHORT_ROW && walk.outer_rank > 0 && walk.shape[0] > 2 * walk.length) {
        copy_by_columns(&walk, size);
        return;
    }
    int64_t strip = strip_length(&walk, size);
    for (int64_t first = 0; first < walk.length; first += strip) {
        int64_t length = walk.length - first < strip ? walk.length - first : strip;
        /* A finished walk is back at its first row. */
        do {
            bw_copy_row(walk.data[0] + first * walk.step[0], walk.step[0],
                        walk.data[1] + first * walk.step[1], walk.step[1], length, size);
        } while (bw_walk_next(&walk));
    }
}

typedef struct copy_job {
    const bw_tensor *to, *from;
    int axis; /* the one that threads divide */
} copy_job;

static void copy_part(void *context, int64_t begin, int64_t end) {
    const copy_job *job = context;
    bw_tensor to, from;
    bw_tensor_borrow(job->to, &to);
    bw_tensor_borrow(job->from, &from);
    to.data += begin * to.strides[job->axis];
    from.data += begin * from.strides[job->axis];
    to.shape[job->axis] = from.shape[job->axis] = end - begin;
    copy_serially(&to, &from);
}

static void copy_in_parts(const bw_tensor *to, const bw_tensor *from) {
    int64_t size = bw_dtype_size(to->dtype);
    int64_t bytes = bw_tensor_count(to) * size;
    if (bytes < 4 * COPY_TASK_BYTES) {
        copy_serially(to, from);
        return;
    }
    copy_job job = {.to = to, .from = from};
    while (to->shape[job.axis] == 1)
        job.axis++;
    int64_t length = to->shape[job.axis];
    int64_t chunk = COPY_TASK_BYTES / (bytes / length) + 1;
    /* Where this axis is innermost on either side, a task takes whole cache lines. */
    if (from->strides[job.axis] == size || to->strides[job.axis] == size)
        chunk += BW_ALIGNMENT - chunk % BW_ALIGNMENT;
    bw_parallel_for(length, chunk, copy_part, &job);
}

/* Rows of a few bytes, such as a field of a structured array, are copied as one element each. */
static bool copy_rows_as_elements(const bw_tensor *to, const bw_tensor *from) {
    const int last = to->rank - 1;
    if (to->dtype != BW_UINT8 || last < 1 || to->strides[last] != 1 || from->strides[last] != 1) return false;
    const int64_t size = to->shape[last];
    if (size != 2 && size != 4 && size != 8) return false;
    bw_tensor wide_to, wide_from;
    bw_tensor_borrow(to, &wide_to);
    bw_tensor_borrow(from, &wide_from);
    wide_to.rank = wide_from.rank = last;
    wide_to.dtype = wide_from.dtype = size == 2 ? BW_UINT16 : size == 4 ? BW_UINT32 : BW_UINT64;
    copy_in_parts(&wide_to, &wide_from);
    return true;
}

void bw_copy_elements(const bw_tensor *to, const bw_tensor *from) {
    if (!copy_rows_as_elements(to, from)) copy_in_parts(to, from);
}

bw_status bw_tensor_copy(const bw_tensor *tensor, bw_tensor *out, bw_error *err) {
    if (tensor->rank == 0) return bw_tensor_view(tensor, out, err);
    BW_TRY(bw_tensor_new(tensor->dtype, tensor->rank, tensor->shape, out, err));
    bw_copy_elements(out, tensor);
    if (!bw_is_interrupted()) return BW_OK;
    bw_tensor_release(out);
    return bw_fail(err, BW_INTERRUPT, "interrupted");
}

bw_status bw_tensor_contiguous(const bw_tensor *tensor, bw_tensor *out, bw_error *err) {
    if (!bw_tensor_is_contiguous(tensor)) return bw_tensor_copy(tensor, out, err);
    BW_TRY(bw_tensor_view(tensor, out, err));
    bw_tensor_set_contiguous_strides(out);
    return BW_OK;
}
