/* What the C of loop nests uses. It is a part of prelude.h. */
#ifndef BW_CODEGEN_NEST_PRELUDE_H
#define BW_CODEGEN_NEST_PRELUDE_H

#define BW_DECLINED ((bw_status) - 1)

/* A poll may then show what another thread has written, though the pointer is `restrict`. */
#define BW_OTHERS_MAY_WRITE(pointer) __asm__ volatile("" : : "r"(pointer))

/* Keeps the compiler from spending time on vectors for the few turns that lanes leave over. */
#define BW_STAY_SCALAR __asm__ volatile("")

/* ---- At the start of a nest ---- */

BW_INLINE bool bw_has_unit_axis(const bw_tensor *array, int axis, int64_t item_size) {
    return array->strides[axis] == item_size || array->shape[axis] <= 1;
}

BW_INLINE bool bw_takes_stores(const bw_tensor *array) {
    return (array->buffer->flags & (BW_BUFFER_SHARED | BW_BUFFER_READ_ONLY)) == BW_BUFFER_SHARED;
}

BW_INLINE int64_t bw_reach(const bw_tensor *array, int axis) {
    return array->shape[axis] > 1 ? (array->shape[axis] - 1) * array->strides[axis] : 0;
}

/* True if each step along an axis passes all that the finer axes reach. */
BW_INLINE bool bw_has_distinct_elements(const bw_tensor *array, int rank, int64_t item_size) {
    for (int axis = 0; axis < rank; axis++) {
        const int64_t step = __builtin_llabs(array->strides[axis]);
        int64_t reached = item_size;
        for (int other = 0; other < rank; other++) {
            if (other != axis && __builtin_llabs(array->strides[other]) <= step)
                reached += __builtin_llabs(bw_reach(array, other));
        }
        if (array->shape[axis] > 1 && step < reached) return false;
    }
    return true;
}

typedef struct bw_span {
    uintptr_t begin, end;
} bw_span;

BW_INLINE bw_span bw_span_of(const bw_tensor *array, int rank, int64_t item_size) {
    bw_span span = {(uintptr_t)array->data, (uintptr_t)array->data + item_size};
    for (int axis = 0; axis < rank; axis++)
        *(bw_reach(array, axis) < 0 ? &span.begin : &span.end) += bw_reach(array, axis);
    return span;
}

BW_INLINE bool bw_are_apart(bw_span a, bw_span b) {
    return a.end <= b.begin || b.end <= a.begin;
}

static __attribute__((unused)) bw_status bw_poll_frame(void *frame) {
    return engine.poll(frame);
}

BW_INLINE void bw_report_write(const bw_tensor *array) {
    if (BW_RARELY(array->buffer->flags & BW_BUFFER_VARIABLE)) engine.nests->report_write(array->buffer);
}

/* ---- On scalars ---- */

BW_INLINE void bw_release_room(bw_buffer **room) {
    bw_buffer_release(*room);
}

BW_INLINE bool bw_try_position(int64_t *index, int64_t size) {
    if (!BW_RARELY((uint64_t)*index >= (uint64_t)size)) return true;
    if (*index >= 0 || *index < -size) return false;
    *index += size;
    return true;
}

#define BW_FAILING static __attribute__((noinline, cold, unused))

BW_FAILING bw_status bw_fail_check(bw_nest_run *run, int failure, int node, const bw_scalar operands[],
                                   int count) {
    return engine.nests->fail(run, (bw_failure)failure, node, operands, count);
}

BW_FAILING bw_status bw_fail_index(bw_nest_run *run, int node, int64_t index, int64_t axis, int64_t size) {
    return bw_fail_check(run, BW_FAILS_INDEX, node,
                         (bw_scalar[]){{.i64 = index}, {.i64 = axis}, {.i64 = size}}, 3);
}

BW_INLINE bw_status bw_apply_unboxed(bw_nest_run *run, int number, const uint64_t operands[],
                                     bw_scalar *result) {
    const bw_node *node = run->nodes[run->node_ids[number]];
    const bw_status status =
        node->op->run_on_scalars(run->host, node->attrs, operands, &result->u64, run->err);
    if (BW_RARELY(status != BW_OK)) run->err->site = node->site;
    return status;
}

/* The lesser of `begin + length` and `end`, which is not below `begin`. */
BW_INLINE int64_t bw_strip_end(int64_t begin, int64_t end, int64_t length) {
    return (uint64_t)end - (uint64_t)begin > (uint64_t)length ? begin + length : end;
}

BW_INLINE double bw_turns(int64_t begin, int64_t end) {
    return end > begin ? (double)end - (double)begin : 0;
}

/* ---- In lanes. The macros serve any dtype, and any number of lanes that fits one vector. ---- */

enum { BW_MOST_POLLS_IN_LANES = 256 };

#define BW_DECLARE_LANES_OF(suffix, ...)                                                                     \
    typedef bw_element_##suffix lanes_##suffix                                                               \
        __attribute__((vector_size(LANES * sizeof(bw_element_##suffix))));
#define BW_DECLARE_LANES(count, mask_element)                                                                \
    enum { LANES = count };                                                                                  \
    typedef mask_element lanes_b8 __attribute__((vector_size(BW_VECTOR_BYTES)));                             \
    BW_EACH_NUMBERS(BW_DECLARE_LANES_OF, 0) BW_DECLARE_LANES_OF(f16, 0)

#define BW_FOR_LANES _Pragma("GCC unroll 64") for (int lane = 0; lane < LANES; lane++)

/* The vector whose lanes have this value, which is an expression of `lane`. */
#define BW_EACH_LANE(suffix, ...)                                                                            \
    ({                                                                                                       \
        lanes_##suffix each = {0};                                                                           \
        BW_FOR_LANES each[lane] = (__VA_ARGS__);                                                             \
        each;                                                                                                \
    })

/* Subtracting keeps the sign of a zero. */
#define BW_SPREAD(suffix, ...) ((bw_element_##suffix)(__VA_ARGS__) - (lanes_##suffix){0})
#define BW_SPREAD_MASK(...) ((lanes_b8){0} - (int8_t)(__VA_ARGS__))
#define BW_RAMP(first, step) ((lanes_i64)((uint64_t)(first) + BW_EACH_LANE(u64, lane) * (uint64_t)(step)))
#define BW_CONVERT(suffix, vector) __builtin_convertvector(vector, lanes_##suffix)
#define BW_MASK(...) __builtin_convertvector(__VA_ARGS__, lanes_b8)
#define BW_MAGNITUDE(a) ((T)((U)(a) & (~(U){0} >> 1)))

#define BW_BLEND(mask, if_set, if_clear)                                                                     \
    ({                                                                                                       \
        const __auto_type first = (if_set);                                                                  \
        typedef __typeof__(first == first) bits;                                                             \
        const bits chosen = __builtin_convertvector(mask, bits);                                             \
        (__typeof__(first))(((bits)first & chosen) | ((bits)(if_clear) & ~chosen));                          \
    })

#define BW_REVERSE(vector)                                                                                   \
    ({                                                                                                       \
        __auto_type forwards = (vector);                                                                     \
        __auto_type backwards = forwards;                                                                    \
        BW_FOR_LANES backwards[lane] = forwards[LANES - 1 - lane];                                           \
        backwards;                                                                                           \
    })

/* To a vector of another length, whose further lanes are zero. */
#define BW_RESIZE(type, vector)                                                                              \
    ({                                                                                                       \
        const __auto_type from = (vector);                                                                   \
        type to = {0};                                                                                       \
        __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);                     \
        to;                                                                                                  \
    })

#define BW_LOAD(suffix, address)                                                                             \
    ({                                                                                                       \
        typedef lanes_##suffix unaligned __attribute__((aligned(1)));                                        \
        (lanes_##suffix) * (const unaligned *)(address);                                                     \
    })

#define BW_STORE(address, vector)                                                                            \
    ({                                                                                                       \
        const __auto_type stored = (vector);                                                                 \
        __builtin_memcpy(address, &stored, sizeof stored);                                                   \
    })

#define BW_ANY(...) bw_any_lane((bw_vbits_f32)(__VA_ARGS__), BW_VECTOR_BYTES / LANES)

#define BW_LOAD_ACTIVE(suffix, address, active)                                                              \
    ({                                                                                                       \
        lanes_##suffix loaded = {0};                                                                         \
        if (BW_VECTOR_BYTES == 32 && sizeof loaded == 32 && LANES <= 8)                                      \
            loaded = BW_RESIZE(lanes_##suffix,                                                               \
                               bw_vload_active_f32((const float *)(address), (bw_vbits_f32)(active)));       \
        else                                                                                                 \
            BW_FOR_LANES loaded[lane] = *(bw_element_##suffix *)bw_address_if(                               \
                (active)[lane], address, lane * sizeof(bw_element_##suffix), &spare);                        \
        loaded;                                                                                              \
    })

BW_INLINE bool bw_any_lane(bw_vbits_f32 mask, int lane_bytes) {
    return bw_vany_f32(lane_bytes >= 4 ? mask : (bw_vbits_f32)(mask != 0));
}

/* Where gcc 12 joins the lanes' comparisons into one, it takes the mask's -1 for their value. */
BW_INLINE int64_t bw_pinned(int64_t value) {
    BW_PIN(value);
    return value;
}

BW_INLINE int64_t bw_in_lane(int64_t first, int64_t step, int lane) {
    return bw_add_i64(first, bw_multiply_i64(step, lane));
}

BW_INLINE void *bw_address_if(int64_t is_active, char *memory, int64_t offset, bw_scalar *spare) {
    return (void *)bw_choose(is_active != 0, (uintptr_t)memory + (uintptr_t)offset, (uintptr_t)spare);
}

#endif
