#include "kernels/loops/indexed.h"

#include <math.h>
#include <string.h>

#include "core/half.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "kernels/loops/loops.h"

/* Compiled once for each constant that its callers pass. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void copy_blocks(bw_indexed_rows rows, size_t bytes, bool gathers) {
    for (int64_t i = 0; i < rows.count; i++) {
        char *listed = rows.table + rows.positions[i] * rows.scale;
        char *packed = rows.packed + i * rows.pitch;
        memcpy(gathers ? packed : listed, gathers ? listed : packed, bytes);
    }
}

SPECIALISED void copy_rows(bw_indexed_rows rows, bool gathers) {
    int64_t size = bw_dtype_size(rows.dtype);
    if (rows.length == 1 || (rows.table_step == size && rows.packed_step == size)) {
        size_t bytes = (size_t)(rows.length * size);
        if (bytes == 1)
            copy_blocks(rows, 1, gathers);
        else if (bytes == 4)
            copy_blocks(rows, 4, gathers);
        else if (bytes == 8)
            copy_blocks(rows, 8, gathers);
        else if (bytes == 16)
            copy_blocks(rows, 16, gathers);
        else
            copy_blocks(rows, bytes, gathers);
        return;
    }
    for (int64_t i = 0; i < rows.count; i++) {
        char *listed = rows.table + rows.positions[i] * rows.scale;
        char *packed = rows.packed + i * rows.pitch;
        if (gathers)
            bw_copy_row(packed, rows.packed_step, listed, rows.table_step, rows.length, size);
        else
            bw_copy_row(listed, rows.table_step, packed, rows.packed_step, rows.length, size);
    }
}

void bw_gather_rows(const bw_indexed_rows *rows) {
    copy_rows(*rows, true);
}

/* Defines merge_NAME. Sums and products are formed in `Wide`, where they wrap without undefined behaviour. */
#define DEFINE_MERGE(name, Type, Wide)                                                                       \
    SPECIALISED void merge_one_##name(Type *old, Type given, bw_scatter_mode mode) {                         \
        if (mode == BW_SCATTER_ADD) *old = (Type)((Wide)(*old) + (Wide)given);                               \
        if (mode == BW_SCATTER_MULTIPLY) *old = (Type)((Wide)(*old) * (Wide)given);                          \
        if (mode == BW_SCATTER_MAXIMUM && (given > *old || isnan((double)given))) *old = given;              \
        if (mode == BW_SCATTER_MINIMUM && (given < *old || isnan((double)given))) *old = given;              \
    }                                                                                                        \
    static void merge_##name(bw_indexed_rows rows, bw_scatter_mode mode) {                                   \
        if (rows.length == 1 && mode == BW_SCATTER_ADD) { /* a histogram */                                  \
            for (int64_t i = 0; i < rows.count; i++)                                                         \
                merge_one_##name((Type *)(rows.table + rows.positions[i] * rows.scale),                      \
                                 *(const Type *)(rows.packed + i * rows.pitch), BW_SCATTER_ADD);             \
            return;                                                                                          \
        }                                                                                                    \
        bool is_dense = rows.table_step == sizeof(Type) && rows.packed_step == sizeof(Type);                 \
        for (int64_t i = 0; i < rows.count; i++) {                                                           \
            char *old = rows.table + rows.positions[i] * rows.scale;                                         \
            const char *given = rows.packed + i * rows.pitch;                                                \
            if (rows.length == 1)                                                                            \
                merge_one_##name((Type *)old, *(const Type *)given, mode);                                   \
            else if (is_dense && mode == BW_SCATTER_ADD) /* an embedding's gradient */                       \
                for (int64_t j = 0; j < rows.length; j++)                                                    \
                    merge_one_##name((Type *)old + j, ((const Type *)given)[j], BW_SCATTER_ADD);             \
            else                                                                                             \
                for (int64_t j = 0; j < rows.length; j++)                                                    \
                    merge_one_##name((Type *)(old + j * rows.table_step),                                    \
                                     *(const Type *)(given + j * rows.packed_step), mode);                   \
        }                                                                                                    \
    }

DEFINE_MERGE(i8, int8_t, uint32_t)
DEFINE_MERGE(i16, int16_t, uint32_t)
DEFINE_MERGE(i32, int32_t, uint32_t)
DEFINE_MERGE(i64, int64_t, uint64_t)
DEFINE_MERGE(u8, uint8_t, uint32_t)
DEFINE_MERGE(u16, uint16_t, uint32_t)
DEFINE_MERGE(u32, uint32_t, uint32_t)
DEFINE_MERGE(u64, uint64_t, uint64_t)
DEFINE_MERGE(f32, float, float)
DEFINE_MERGE(f64, double, double)

static void merge_bool(bw_indexed_rows rows, bw_scatter_mode mode) {
    bool is_any = mode == BW_SCATTER_ADD || mode == BW_SCATTER_MAXIMUM;
    merge_u8(rows, is_any ? BW_SCATTER_MAXIMUM : BW_SCATTER_MINIMUM);
}

/* For the dtypes whose arithmetic is not C's. */
static void merge_by_loop(bw_indexed_rows rows, bw_scatter_mode mode) {
    const bw_loop loop = bw_current_loops()->map[bw_combiner_op((bw_combiner)(mode - 1))][rows.dtype];
    const int64_t size = bw_dtype_size(rows.dtype);
    const int64_t at_once = rows.table_step == size && rows.packed_step == size ? rows.length : 1;
    for (int64_t i = 0; i < rows.count; i++) {
        for (int64_t j = 0; j < rows.length; j += at_once) {
            char *old = rows.table + rows.positions[i] * rows.scale + j * rows.table_step;
            loop(old, (const void *[]){old, rows.packed + i * rows.pitch + j * rows.packed_step}, at_once);
        }
    }
}

void bw_scatter_rows(const bw_indexed_rows *rows, bw_scatter_mode mode) {
    static void (*const merges[BW_DTYPE_COUNT])(bw_indexed_rows, bw_scatter_mode) = {
        merge_bool, merge_i8,  merge_i16, merge_i32, merge_i64, merge_u8,
        merge_u16,  merge_u32, merge_u64, merge_f32, merge_f64,
    };
    if (mode == BW_SCATTER_REPLACE)
        copy_rows(*rows, false);
    else if (merges[rows->dtype] != NULL)
        merges[rows->dtype](*rows, mode);
    else
        merge_by_loop(*rows, mode);
}

bool bw_indices_below(const int64_t *indices, int64_t count, int64_t size) {
    /* Sign bits, since SSE2 cannot compare 64-bit lanes. */
    uint64_t last = (uint64_t)size - 1;
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= (uint64_t)indices[i] | (last - (uint64_t)indices[i]);
    return signs >> 63 == 0;
}

SPECIALISED bool is_nonzero(bw_dtype dtype, const char *elements, int64_t position) {
    if (dtype == BW_FLOAT32) return ((const float *)elements)[position] != 0;
    if (dtype == BW_FLOAT64) return ((const double *)elements)[position] != 0;
    if (dtype == BW_FLOAT16) return (((const uint16_t *)elements)[position] & ~BW_HALF_SIGN) != 0;
    if (dtype == BW_COMPLEX64) return ((const bw_element_c64 *)elements)[position] != 0;
    if (dtype == BW_COMPLEX128) return ((const bw_element_c128 *)elements)[position] != 0;
    int64_t size = bw_dtype_size(dtype);
    if (size == 1) return elements[position] != 0;
    if (size == 2) return ((const uint16_t *)elements)[position] != 0;
    if (size == 4) return ((const uint32_t *)elements)[position] != 0;
    return ((const uint64_t *)elements)[position] != 0;
}

SPECIALISED int64_t count_nonzero(bw_dtype dtype, const char *elements, int64_t count) {
    enum { BLOCK = 128 }; /* Its count fits in a byte, so a vector counts as many elements as it holds. */
    int64_t found = 0, i = 0;
    for (; dtype == BW_BOOL && i + BLOCK <= count; i += BLOCK) {
        uint8_t in_block = 0;
        for (int j = 0; j < BLOCK; j++)
            in_block += elements[i + j] != 0;
        found += in_block;
    }
    for (; i < count; i++)
        found += is_nonzero(dtype, elements, i);
    return found;
}

int64_t bw_count_nonzero(bw_dtype dtype, const char *elements, int64_t count) {
    return dtype == BW_BOOL ? count_nonzero(BW_BOOL, elements, count) : count_nonzero(dtype, elements, count);
}

SPECIALISED int64_t find_nonzero(bw_dtype dtype, const char *elements, int64_t count, int64_t *positions,
                                 int64_t wanted) {
    enum { ELEMENTS_PER_POLL = 1 << 18 };
    int64_t found = 0;
    /* Writes every position and keeps some, since a branch on a mask is unpredictable. */
    for (int64_t first = 0; first < count; first += ELEMENTS_PER_POLL) {
        if (first > 0 && bw_is_interrupted()) return wanted;
        const int64_t end = count - first < ELEMENTS_PER_POLL ? count : first + ELEMENTS_PER_POLL;
        for (int64_t i = first; i < end && found < wanted; i++) {
            positions[found] = i;
            found += is_nonzero(dtype, elements, i);
        }
    }
    return found;
}

/* For a mask with so few set that most of its words are zero. */
static int64_t find_rare(const char *mask, int64_t count, int64_t *positions, int64_t wanted) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i += 8) {
        uint64_t word = 1;
        if (i + 8 <= count) memcpy(&word, mask + i, 8);
        if (word == 0) continue;
        for (int64_t j = i; j < i + 8 && j < count && found < wanted; j++) {
            positions[found] = j;
            found += mask[j] != 0;
        }
    }
    return found;
}

void bw_find_nonzero(bw_dtype dtype, const char *elements, int64_t count, int64_t *positions,
                     int64_t wanted) {
    int64_t found = dtype != BW_BOOL      ? find_nonzero(dtype, elements, count, positions, wanted)
                    : wanted < count / 32 ? find_rare(elements, count, positions, wanted)
                                          : find_nonzero(BW_BOOL, elements, count, positions, wanted);
    /* Another thread may have cleared elements of a shared array since they were counted. */
    for (; found < wanted; found++)
        positions[found] = 0;
}
