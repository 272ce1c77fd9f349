/* What every generated file starts with. The engine embeds this header, and does not include it.
 *
 * Ranks, sizes and flags are constants where these functions are called, so each shrinks to a few moves. */
#ifndef BW_CODEGEN_PRELUDE_H
#define BW_CODEGEN_PRELUDE_H

#include "codegen/library.h"
#include "core/alloc.h"
#include "fuse/group.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/linalg/invariant.h"
#include "kernels/math/python_complex.h"
#include "kernels/math/row_math.h"
#include "ops/containers/table.h"
#include "vm/direct.h"

/* Plain __builtin_expect means one time in ten, and after a few dozen tests the usual path would seem rare.
 */
#define BW_RARELY(test) __builtin_expect_with_probability(!!(test), 0, 0.999)
#define BW_SHARED_CODE static __attribute__((noinline, unused))

/* Without these options gcc puts the chains of a kernel's vectors one after another, and few of them overlap.
 * Before version 12, the attribute would also undo some flags of the command line. */
#if __GNUC__ >= 12 && !defined(__clang__)
#define BW_KERNEL BW_SHARED_CODE __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define BW_KERNEL BW_SHARED_CODE
#endif

/* ---- The engine's functions that its headers call ---- */

static bw_engine engine;

void bw_buffer_destroy(bw_buffer *buffer) {
    engine.buffer_destroy(buffer);
}

void bw_list_retain(bw_list *list) {
    engine.list_retain(list);
}

void bw_list_release(bw_list *list) {
    engine.list_release(list);
}

/* Calls a step that must fail. The attribute tells the compiler which side of a check to favour. */
BW_SHARED_CODE __attribute__((cold)) bw_status bw_raise(bw_frame *frame, int32_t position) {
    BW_TRY(engine.call(frame, position));
    *frame->err = (bw_error){BW_INTERNAL_ERROR, -1, "native code expected an op to fail"};
    return BW_INTERNAL_ERROR;
}

/* ---- Scalars ---- */

BW_INLINE bool bw_fits_bits(int64_t a, int bits) {
    return (uint64_t)a + (UINT64_C(1) << bits) < UINT64_C(2) << bits;
}

/* Each gives false where the op itself must decide. With a constant operand, the test is kept apart from
 * the arithmetic, which the compiler can then strength-reduce and merge. */
BW_INLINE bool bw_try_py_add(int64_t a, int64_t b, int64_t *result) {
    if (!__builtin_constant_p(b)) return !__builtin_add_overflow(a, b, result);
    *result = bw_add_i64(a, b);
    return b >= 0 ? a <= INT64_MAX - b : a >= INT64_MIN - b;
}

BW_INLINE bool bw_try_py_subtract(int64_t a, int64_t b, int64_t *result) {
    return !__builtin_sub_overflow(a, b, result);
}

/* For a factor from 1 to 15. The limit leaves room, so a following addition is known not to overflow. */
BW_INLINE bool bw_try_scale(int64_t a, int64_t factor, int64_t *result) {
    if (BW_RARELY(!bw_fits_bits(a, 58))) return false;
    *result = a * factor;
    return true;
}

BW_INLINE bool bw_try_py_multiply(int64_t a, int64_t b, int64_t *result) {
    if (__builtin_constant_p(a) && a > 0 && a < 16) return bw_try_scale(b, a, result);
    if (__builtin_constant_p(b) && b > 0 && b < 16) return bw_try_scale(a, b, result);
    return !__builtin_mul_overflow(a, b, result);
}

BW_INLINE bool bw_try_py_negative(int64_t a, int64_t *result) {
    return !__builtin_sub_overflow(0, a, result);
}

BW_INLINE bool bw_try_py_absolute(int64_t a, int64_t *result) {
    *result = bw_absolute_i64(a);
    return *result >= 0;
}

BW_INLINE bool bw_try_py_left_shift(int64_t a, int64_t b, int64_t *result) {
    *result = bw_left_shift_i64(a, b);
    return (uint64_t)b < 64 && *result >> b == a;
}

BW_INLINE bool bw_try_py_right_shift(int64_t a, int64_t b, int64_t *result) {
    *result = bw_right_shift_i64(a, b);
    return b >= 0;
}

BW_INLINE bool bw_try_py_floor_divide(int64_t a, int64_t b, int64_t *result) {
    if (b > 0) *result = bw_floored_quotient(a, b);
    return b > 0;
}

BW_INLINE bool bw_try_py_remainder(int64_t a, int64_t b, int64_t *result) {
    if (b > 0) *result = bw_floored_remainder(a, b);
    return b > 0;
}

BW_INLINE bool bw_try_divide_reals(double a, double b, double *result) {
    *result = a / b;
    return b != 0;
}

BW_INLINE bool bw_try_divide_integers(int64_t a, int64_t b, double *result) {
    const int64_t exact = INT64_C(1) << 53;
    return a > -exact && a < exact && b > -exact && b < exact &&
           bw_try_divide_reals((double)a, (double)b, result);
}

BW_INLINE bool bw_try_truncate(double a, int64_t *result) {
    *result = bw_cast_to_i64_f64(a);
    return __builtin_fabs(a) < 0x1p63;
}

/* Hides a value from the compiler, whose own idea of a libm function may differ in the last bit. */
#define BW_OPAQUE(value)                                                                                     \
    __extension__({                                                                                          \
        __typeof__((value) + 0) hidden = (value);                                                            \
        __asm__ volatile("" : "+m"(hidden));                                                                 \
        hidden;                                                                                              \
    })

/* Has an integer computed by now, and makes the compiler forget how. */
#define BW_PIN(variable) __asm__ volatile("" : "+r"(variable))

/* Without a branch. Unless both values are pinned here, the compiler moves their arithmetic into one. */
BW_INLINE uint64_t bw_choose(bool test, uint64_t if_true, uint64_t if_false) {
    BW_PIN(if_true);
    BW_PIN(if_false);
    return __builtin_expect_with_probability(test, 1, 0.5) ? if_true : if_false;
}

/* ---- Tensors ---- */

/* Moves `*element` to a position along one axis, or gives false if there is none such. */
BW_INLINE bool bw_try_advance(char **element, int64_t index, int64_t size, int64_t stride) {
    if (BW_RARELY((uint64_t)index >= (uint64_t)size)) {
        if (index >= 0 || index < -size) return false;
        index += size;
    }
    *element += index * stride;
    return true;
}

BW_INLINE int64_t bw_clamp_bound(int64_t bound, int64_t size) {
    if (bound < 0) return bound < -size ? 0 : bound + size;
    return bound > size ? size : bound;
}

/* Moves `*element` to the start of a slice with a positive step, and gives its length. */
BW_INLINE int64_t bw_advance_to_slice(char **element, int64_t start, int64_t stop, int64_t step, int64_t size,
                                      int64_t stride) {
    start = bw_clamp_bound(start, size);
    stop = bw_clamp_bound(stop, size);
    if (stop <= start) return 0;
    *element += start * stride;
    return (stop - start - 1) / step + 1;
}

BW_INLINE void bw_set_header(bw_tensor *out, char *data, bw_dtype dtype, int rank) {
    out->data = data;
    out->dtype = dtype;
    out->rank = rank;
}

BW_INLINE void bw_set_axis(bw_tensor *out, int axis, int64_t size, int64_t stride) {
    out->shape[axis] = size;
    out->strides[axis] = stride;
}

/* Gives `out` a reference to the buffer of `from`: at the last use of `from`, its own. */
BW_INLINE void bw_pass_buffer(bw_tensor *from, bw_tensor *out, bool is_last_use) {
    out->buffer = from->buffer;
    if (is_last_use)
        from->buffer = NULL;
    else
        bw_buffer_retain(from->buffer);
}

BW_INLINE void bw_pass_tensor(bw_tensor *from, bw_tensor *out, int rank, bool is_last_use) {
    bw_set_header(out, from->data, from->dtype, rank);
    for (int axis = 0; axis < rank; axis++)
        bw_set_axis(out, axis, from->shape[axis], from->strides[axis]);
    bw_pass_buffer(from, out, is_last_use);
}

/* Small buffers that the turns of a loop pass on to one another, so that a turn need not go to the pool. A
 * size has one place, which other sizes may share. */
enum { BW_SPARE_PLACES = 8, BW_SPARES_IN_PLACE = 2, BW_LARGEST_SPARE = 64 * 1024 };
typedef struct bw_spares {
    bw_buffer *buffers[BW_SPARE_PLACES][BW_SPARES_IN_PLACE];
} bw_spares;

BW_SHARED_CODE void bw_release_spares(bw_spares *spares) {
    for (int place = 0; place < BW_SPARE_PLACES; place++) {
        for (int i = 0; i < BW_SPARES_IN_PLACE; i++)
            bw_buffer_release(spares->buffers[place][i]);
    }
}

BW_INLINE bw_buffer **bw_spares_for(bw_spares *spares, int size_class) {
    return spares->buffers[size_class % BW_SPARE_PLACES];
}

BW_INLINE bool bw_keep_spare(bw_spares *spares, bw_buffer *buffer) {
    if (!bw_buffer_is_unique(buffer) || buffer->capacity > BW_LARGEST_SPARE || buffer->is_concatenation)
        return false;
    bw_buffer **place = bw_spares_for(spares, buffer->size_class);
    for (int i = 0; i < BW_SPARES_IN_PLACE; i++) {
        if (place[i] != NULL) continue;
        place[i] = buffer;
        return true;
    }
    return false;
}

BW_INLINE bw_buffer *bw_take_spare(bw_spares *spares, size_t bytes) {
    bw_buffer **place = bw_spares_for(spares, bw_size_class(bytes));
    for (int i = 0; i < BW_SPARES_IN_PLACE; i++) {
        bw_buffer *spare = place[i];
        if (spare == NULL || spare->size_class != bw_size_class(bytes) || spare->capacity < bytes) continue;
        place[i] = NULL;
        return spare;
    }
    return NULL;
}

/* Here and below, `spares` is NULL in a program without loops. */
BW_SHARED_CODE void bw_release_now(bw_value *value, bw_spares *spares) {
    if (spares != NULL && value->tensor.buffer != NULL && bw_keep_spare(spares, value->tensor.buffer))
        value->tensor.buffer = NULL;
    else
        bw_value_release(value);
}

/* Often the last user has taken the value already. */
BW_INLINE void bw_release_if_held(bw_value *value, bw_spares *spares) {
    if (value->tensor.buffer != NULL || value->list != NULL) bw_release_now(value, spares);
}

/* These two set only the buffer and the data of `out`. */
BW_INLINE void bw_take_memory(bw_tensor *dying, bw_tensor *out) {
    out->data = dying->data;
    bw_pass_buffer(dying, out, true);
}

/* Names the line whose allocation has failed. */
BW_INLINE bw_status bw_lack_memory(bw_frame *frame, int32_t position) {
    frame->err->site = frame->program->code[position].step->node->site;
    return BW_MEMORY_ERROR;
}

BW_SHARED_CODE bool bw_allocate(bw_frame *frame, bw_spares *spares, size_t bytes, bw_tensor *out) {
    out->buffer = spares != NULL ? bw_take_spare(spares, bytes) : NULL;
    if (out->buffer == NULL && engine.buffer_new(bytes, &out->buffer, frame->err) != BW_OK) return false;
    out->data = out->buffer->data;
    return true;
}

/* NULL until the matrix has been copied into strips. */
BW_INLINE const char *bw_invariant_strips(const bw_buffer *memo) {
    const bw_invariant_matrix *matrix = memo == NULL ? NULL : (const bw_invariant_matrix *)memo->data;
    return matrix != NULL && matrix->layout == BW_INVARIANT_STRIPS ? matrix->data : NULL;
}

/* ---- Lists ---- */

BW_INLINE bool bw_can_append(const bw_list *list) {
    return atomic_load_explicit(&list->references, memory_order_acquire) == 1 &&
           list->first + list->length < list->capacity;
}

/* Gives the zeroed place of the new item. */
BW_INLINE void *bw_append_scalar(bw_list *list, bw_dtype dtype) {
    return memset(bw_list_scalar_slot(list, list->length++, dtype), 0, bw_list_item_bytes(dtype, 0));
}

BW_INLINE void bw_share_list(const bw_value *from, bw_value *to) {
    to->list = from->list;
    bw_list_retain(from->list);
}

/* Of a list whose items take one word. Each change is made to the list too. */
typedef struct bw_list_mirror {
    uint64_t *items;
    uint64_t length;
    uint64_t room; /* the length that it can reach, or zero if it may not be changed */
} bw_list_mirror;

BW_INLINE bw_list_mirror bw_mirror_list(const bw_list *list) {
    if (list == NULL) return (bw_list_mirror){0};
    const int64_t room = bw_is_unique_list(list) ? list->capacity - list->first : 0;
    return (bw_list_mirror){(uint64_t *)list->items + list->first, (uint64_t)list->length, (uint64_t)room};
}

/* Makes a negative index positive, or gives false if there is no such item. */
BW_INLINE bool bw_mirror_has(const bw_list_mirror *mirror, uint64_t *index) {
    if (!BW_RARELY(*index >= mirror->length)) return true;
    *index += mirror->length;
    return *index < mirror->length;
}

/* Like their namesakes in vm/direct.h, these change the list, or give false and do nothing. */
BW_INLINE bool bw_mirror_append(bw_list_mirror *mirror, bw_list *list, uint64_t word, bool is_wanted) {
    if (BW_RARELY(mirror->length >= mirror->room)) return false;
    mirror->items[mirror->length] = word;
    mirror->length += is_wanted;
    list->length = (int64_t)mirror->length;
    return true;
}

BW_INLINE bool bw_mirror_set(const bw_list_mirror *mirror, uint64_t index, uint64_t word) {
    if (!bw_mirror_has(mirror, &index) || BW_RARELY(mirror->room == 0)) return false;
    mirror->items[index] = word;
    return true;
}

BW_INLINE bool bw_mirror_put(bw_list_mirror *mirror, bw_list *list, uint64_t index, uint64_t word) {
    return index == mirror->length ? bw_mirror_append(mirror, list, word, true)
                                   : bw_mirror_set(mirror, index, word);
}

BW_INLINE bool bw_mirror_delete(bw_list_mirror *mirror, bw_list *list, int64_t index) {
    const bool is_end = index == 0 || index == -1 || index == (int64_t)mirror->length - 1;
    if (BW_RARELY(!is_end || mirror->length == 0 || mirror->room == 0)) return false;
    list->length = (int64_t)--mirror->length;
    if (index == 0) list->first++, mirror->items++, mirror->room--;
    return true;
}

BW_INLINE bool bw_try_prepend(bw_list *list, uint64_t word) {
    if (list->first == 0 || !bw_is_unique_list(list)) return false;
    ((uint64_t *)list->items)[--list->first] = word;
    list->length++;
    return true;
}

/* ---- Kernels ---- */

/* The vector whose lanes have this value, which is an expression of `lane`. */
#define BW_BY_LANE(value)                                                                                    \
    __extension__({                                                                                          \
        BW_V lanes;                                                                                          \
        for (int lane = 0; lane < BW_LANES; lane++)                                                          \
            lanes[lane] = (value);                                                                           \
        lanes;                                                                                               \
    })

#define BW_SUFFIX f32
#include "codegen/lanes.inc"
#include "codegen/products.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "codegen/lanes.inc"
#include "codegen/products.inc"
#undef BW_SUFFIX

#define BW_TEMPLATE "codegen/complex_lanes.inc"
#include "kernels/math/each_dtype.inc"

/* The address may lie outside any array. */
BW_INLINE void bw_prefetch(const void *element, int64_t ahead, int64_t bytes) {
    enum { CACHE_LINE = 64 };
    BW_UNROLL
    for (int64_t done = 0; done < bytes; done += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)element + (uintptr_t)(ahead + done)), 0, 2);
}

/* For bw_stream_lanes, which must fill whole cache lines to gain anything. */
enum { BW_STREAM_AHEAD = 2048, BW_SHORTEST_STREAM = 1024 };
BW_INLINE bool bw_can_bypass(const void *row, int64_t length) {
    return length >= BW_SHORTEST_STREAM && (uintptr_t)row % BW_VECTOR_BYTES == 0;
}

/* Only this orders such stores before those that tell another thread of them. */
BW_INLINE void bw_finish_streams(void) {
#if BW_VECTOR_BYTES >= 32
    __builtin_ia32_sfence();
#endif
}

/* It has room for whole vectors. */
BW_INLINE void *bw_scratch_row(char *scratch, int row, int64_t length) {
    return scratch + row * ((8 * length + BW_ALIGNMENT - 1) / BW_ALIGNMENT * BW_ALIGNMENT);
}

BW_INLINE void bw_install_kernel(const bw_program *program, int32_t position, int member,
                                 bw_group_kernel kernel, int scratch_rows) {
    const bw_node *node = program->code[position].step->node;
    for (int i = 0; i <= member; i++)
        node = i == 0 ? node->members->first : node->next;
    bw_group *group = (bw_group *)node->detail;
    group->kernel_scratch_rows = scratch_rows;
    atomic_store(&group->kernel, kernel);
}

#include "codegen/nest_prelude.h"

#endif
