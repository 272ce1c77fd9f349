/* A cast goes block by block: widen to 64 bits, check, then narrow to the declared dtype. */
#include "vm/feeds.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/half.h"
#include "core/strided.h"

enum { BLOCK = 256 };

typedef union word {
    uint64_t u64;
    uint32_t u32;
    uint16_t u16;
    int64_t i64;
    float f32;
    double f64;
} word;

/* Elements as int64, uint64 or float64. */
typedef struct {
    bw_dtype dtype;
    int count;
    word items[BLOCK];
} block;

bw_status bw_feed_check_shape(const bw_feed_spec *spec, int rank, const int64_t shape[], bw_error *err) {
    if (rank != spec->rank)
        return bw_fail(err, BW_FEED_ERROR, "input '%s' has rank %d, but must have rank %d and shape %s",
                       spec->name, rank, spec->rank, bw_shape_text(spec->rank, spec->shape).text);
    for (int axis = 0; axis < rank; axis++)
        if (spec->shape[axis] >= 0 && spec->shape[axis] != shape[axis])
            return bw_fail(err, BW_FEED_ERROR,
                           "input '%s' of shape %s has size %" PRId64
                           " along axis %d, but must have size %" PRId64,
                           spec->name, bw_shape_text(rank, shape).text, shape[axis], axis, spec->shape[axis]);
    return BW_OK;
}

/* ---- Widening ---- */

static void read_bytes(const bw_feed_source *source, const char *element, void *out) {
    for (int i = 0; i < source->size; i++)
        ((char *)out)[i] = element[source->is_swapped ? source->size - 1 - i : i];
}

static inline uint64_t read_bits(const char *element, int size, bool is_swapped) {
    word bits;
    if (size == 1) return (uint8_t)*element;
    if (size == 2) {
        memcpy(&bits.u16, element, 2);
        return is_swapped ? __builtin_bswap16(bits.u16) : bits.u16;
    }
    if (size == 4) {
        memcpy(&bits.u32, element, 4);
        return is_swapped ? __builtin_bswap32(bits.u32) : bits.u32;
    }
    memcpy(&bits.u64, element, 8);
    return is_swapped ? __builtin_bswap64(bits.u64) : bits.u64;
}

static void widen(const bw_feed_source *source, const char *from, int64_t step, block *wide) {
    word *items = wide->items;
    int count = wide->count;
    int size = source->size;
    bool is_swapped = source->is_swapped;
    for (int i = 0; i < count; i++)
        items[i].u64 = read_bits(from + i * step, size, is_swapped);

    wide->dtype = source->kind == BW_FEED_FLOAT ? BW_FLOAT64 : BW_UINT64;
    if (source->kind == BW_FEED_BOOL) {
        for (int i = 0; i < count; i++)
            items[i].u64 = items[i].u64 != 0;
    } else if (source->kind == BW_FEED_SIGNED) {
        uint64_t sign = UINT64_C(1) << (8 * size - 1);
        for (int i = 0; i < count; i++)
            items[i].u64 = (items[i].u64 ^ sign) - sign;
        wide->dtype = BW_INT64;
    } else if (source->kind == BW_FEED_FLOAT && size == 2) {
        for (int i = 0; i < count; i++)
            items[i].f64 = bw_half_to_float((bw_element_f16)items[i].u64);
    } else if (source->kind == BW_FEED_FLOAT && size == 4) {
        for (int i = 0; i < count; i++)
            items[i].f64 = (word){.u32 = (uint32_t)items[i].u64}.f32;
    }
}

/* No 64-bit type holds every long double, so each goes alone, in the type that suits it. False if none does.
 */
static bool widen_long_double(const bw_feed_source *source, const char *from, bw_dtype target, block *wide) {
    long double value = 0;
    read_bytes(source, from, &value);
    if (bw_dtype_is_inexact(target)) {
        wide->dtype = BW_FLOAT64;
        wide->items[0].f64 = target == BW_FLOAT32 ? (float)value : (double)value;
        return isfinite(wide->items[0].f64) || !isfinite(value);
    }
    if (!(value >= -0x1p63L && value < 0x1p64L) || value != truncl(value)) return false;
    wide->dtype = value < 0 ? BW_INT64 : BW_UINT64;
    wide->items[0].u64 = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    return true;
}

/* ---- Narrowing. Each function returns how many elements survive before the first that does not. ---- */

static int narrow_to_float16(const block *wide, bw_element_f16 *to) {
    for (int i = 0; i < wide->count; i++) {
        word item = wide->items[i];
        if (wide->dtype != BW_FLOAT64)
            item.f64 = wide->dtype == BW_INT64 ? (double)item.i64 : (double)item.u64;
        to[i] = bw_half_from_double(item.f64);
        if (isinf(bw_half_to_float(to[i])) && !isinf(item.f64)) return i;
    }
    return wide->count;
}

static int narrow_to_float32(const block *wide, float *to) {
    for (int i = 0; i < wide->count; i++) {
        word item = wide->items[i];
        if (wide->dtype != BW_FLOAT64) {
            to[i] = wide->dtype == BW_INT64 ? (float)item.i64 : (float)item.u64;
            continue;
        }
        to[i] = (float)item.f64;
        if (isinf(to[i]) && !isinf(item.f64)) return i;
    }
    return wide->count;
}

static int narrow_to_float64(const block *wide, double *to) {
    for (int i = 0; i < wide->count; i++) {
        word item = wide->items[i];
        if (wide->dtype == BW_FLOAT64)
            to[i] = item.f64;
        else
            to[i] = wide->dtype == BW_INT64 ? (double)item.i64 : (double)item.u64;
    }
    return wide->count;
}

/* Leaves the survivors in the block as two's complement integers. */
static int check_integers(block *wide, bw_dtype dtype) {
    int value_bits = dtype == BW_BOOL ? 1 : (int)(8 * bw_dtype_size(dtype)) - bw_dtype_is_signed(dtype);
    uint64_t largest = UINT64_MAX >> (64 - value_bits);
    int64_t smallest = bw_dtype_is_signed(dtype) ? -(int64_t)largest - 1 : 0;
    double limit = ldexp(1, value_bits);
    for (int i = 0; i < wide->count; i++) {
        word *item = &wide->items[i];
        if (wide->dtype == BW_FLOAT64) {
            double value = item->f64;
            if (!(value >= (double)smallest && value < limit)) return i;
            item->u64 = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
            if (value != (value < 0 ? (double)item->i64 : (double)item->u64)) return i;
        } else if (wide->dtype == BW_INT64 && item->i64 < 0 ? item->i64 < smallest : item->u64 > largest) {
            return i;
        }
    }
    return wide->count;
}

static int narrow(block *wide, bw_dtype dtype, void *to) {
    if (dtype == BW_FLOAT16) return narrow_to_float16(wide, to);
    if (dtype == BW_FLOAT32) return narrow_to_float32(wide, to);
    if (dtype == BW_FLOAT64) return narrow_to_float64(wide, to);
    int count = check_integers(wide, dtype);
    const int64_t size = bw_dtype_size(dtype);
    /* An integer's low bytes come first. */
    bw_copy_row(to, size, (char *)wide->items, sizeof *wide->items, count, size);
    return count;
}

static int64_t cast_row(const bw_feed_source *source, const bw_walk *row, bw_dtype dtype, char *to) {
    block wide;
    int64_t done = 0;
    while (done < row->length) {
        const char *from = row->data[0] + done * row->step[0];
        if (source->size > 8) {
            wide.count = 1;
            if (!widen_long_double(source, from, dtype, &wide)) break;
        } else {
            wide.count = row->length - done < BLOCK ? (int)(row->length - done) : BLOCK;
            widen(source, from, row->step[0], &wide);
        }
        int survivors = narrow(&wide, dtype, to + done * bw_dtype_size(dtype));
        done += survivors;
        if (survivors < wide.count) break;
    }
    return done;
}

/* The real numbers of which a source is made. */
static bw_feed_source parts_of(const bw_feed_source *source) {
    bw_feed_source parts = *source;
    if (source->kind != BW_FEED_COMPLEX) return parts;
    parts.kind = BW_FEED_FLOAT;
    parts.size /= 2;
    return parts;
}

/* Casts the real parts, then any imaginary ones, and interleaves them. */
static int64_t cast_row_to_complex(const bw_feed_source *source, const bw_walk *row, bw_dtype dtype,
                                   char *to) {
    const bw_feed_source parts = parts_of(source);
    const int64_t size = bw_dtype_size(bw_dtype_part(dtype));
    bw_walk piece = {.step = {row->step[0]}};
    for (int64_t done = 0; done < row->length; done += BLOCK) {
        const int64_t length = row->length - done < BLOCK ? row->length - done : BLOCK;
        piece.length = length;
        for (int which = 0; which < 2; which++) {
            word values[BLOCK] = {0};
            if (which == 0 || source->kind == BW_FEED_COMPLEX) {
                piece.data[0] = row->data[0] + done * row->step[0] + which * parts.size;
                piece.length = cast_row(&parts, &piece, bw_dtype_part(dtype), (char *)values);
            }
            bw_copy_row(to + (2 * done + which) * size, 2 * size, (char *)values, size, piece.length, size);
        }
        if (piece.length < length) return done + piece.length;
    }
    return row->length;
}

/* ---- The message ---- */

static bool reads_back(const char *text, long double value, int size) {
    if (size > 8) return strtold(text, NULL) == value;
    return size == 8 ? strtod(text, NULL) == value : strtof(text, NULL) == value;
}

static bw_label real_text(const bw_feed_source *source, const char *element) {
    bw_label label;
    long double value = 0;
    if (source->size > 8) {
        read_bytes(source, element, &value);
    } else {
        block wide = {.count = 1};
        widen(source, element, 0, &wide);
        if (wide.dtype == BW_INT64) snprintf(label.text, sizeof label.text, "%" PRId64, wide.items[0].i64);
        if (wide.dtype == BW_UINT64) snprintf(label.text, sizeof label.text, "%" PRIu64, wide.items[0].u64);
        if (wide.dtype != BW_FLOAT64) return label;
        value = wide.items[0].f64;
    }
    if (isnan(value)) return (bw_label){"nan"};
    /* From six digits on, so that a round number such as 300 needs no exponent. */
    for (int digits = 6; digits <= 36; digits++) {
        snprintf(label.text, sizeof label.text, "%.*Lg", digits, value);
        if (reads_back(label.text, value, source->size)) break;
    }
    return label;
}

static bw_label element_text(const bw_feed_source *source, const char *element) {
    if (source->kind != BW_FEED_COMPLEX) return real_text(source, element);
    const bw_feed_source parts = parts_of(source);
    const bw_label im = real_text(&parts, element + parts.size);
    bw_label label;
    snprintf(label.text, sizeof label.text, "%.60s%s%.60sj", real_text(&parts, element).text,
             im.text[0] == '-' ? "" : "+", im.text);
    return label;
}

static bw_label position_text(const bw_tensor *layout, int64_t flat) {
    if (layout->rank == 0) return (bw_label){"its value"};
    int64_t indices[BW_MAX_RANK];
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        indices[axis] = flat % layout->shape[axis];
        flat /= layout->shape[axis];
    }
    /* The indices multiply to less than 2^63, so they take under 100 characters. */
    bw_label label = {"element ["};
    for (int axis = 0; axis < layout->rank; axis++) {
        size_t used = strlen(label.text);
        snprintf(label.text + used, sizeof label.text - used, "%" PRId64 "%s", indices[axis],
                 axis + 1 < layout->rank ? ", " : "]");
    }
    return label;
}

static bw_status refuse(const bw_feed_spec *spec, const bw_feed_source *source, const char *element,
                        int64_t flat, bw_error *err) {
    /* A bool survives every cast. */
    static const char *const kinds[] = {[BW_FEED_SIGNED] = "int",
                                        [BW_FEED_UNSIGNED] = "uint",
                                        [BW_FEED_FLOAT] = "float",
                                        [BW_FEED_COMPLEX] = "complex"};
    return bw_fail(err, BW_FEED_ERROR, "input '%s' of dtype %s%d cannot be cast to %s: %s is %s", spec->name,
                   kinds[source->kind], 8 * source->size, bw_dtype_name(spec->dtype),
                   position_text(&source->layout, flat).text, element_text(source, element).text);
}

bw_status bw_feed_cast(const bw_feed_spec *spec, const bw_feed_source *source, bw_tensor *out,
                       bw_error *err) {
    const bw_tensor *layout = &source->layout;
    BW_TRY(bw_tensor_new(spec->dtype, layout->rank, layout->shape, out, err));
    int64_t done = 0;
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &layout, 1); more; more = bw_walk_next(&walk)) {
        char *to = out->data + done * bw_dtype_size(spec->dtype);
        int64_t survivors = bw_dtype_is_complex(spec->dtype)
                                ? cast_row_to_complex(source, &walk, spec->dtype, to)
                                : cast_row(source, &walk, spec->dtype, to);
        done += survivors;
        if (survivors < walk.length) {
            bw_tensor_release(out);
            return refuse(spec, source, walk.data[0] + survivors * walk.step[0], done, err);
        }
    }
    return BW_OK;
}
