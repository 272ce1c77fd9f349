/* Checks and casts declared inputs. Each failure but for memory is a BW_FEED_ERROR that names the input. */
#ifndef BW_VM_FEEDS_H
#define BW_VM_FEEDS_H

#include "core/tensor.h"

typedef struct bw_feed_spec {
    const char *name;
    bw_dtype dtype;
    int rank;
    const int64_t *shape; /* a negative size is any size */
} bw_feed_spec;

typedef enum bw_feed_kind {
    BW_FEED_BOOL,
    BW_FEED_SIGNED,
    BW_FEED_UNSIGNED,
    BW_FEED_FLOAT,
    BW_FEED_COMPLEX
} bw_feed_kind;

/* Numbers in any of the forms that NumPy stores, which are more than the engine's dtypes. */
typedef struct bw_feed_source {
    bw_feed_kind kind;
    int size; /* of an element, in bytes: a float of 2 is a half, and one of more than 8 a long double */
    bool is_swapped;
    bw_tensor layout; /* borrowed; its dtype is ignored, and its data need not be aligned */
} bw_feed_source;

/* Checks the rank, which may be any number, and then each fixed size. */
bw_status bw_feed_check_shape(const bw_feed_spec *spec, int rank, const int64_t shape[], bw_error *err);

/* Makes a new tensor of the declared dtype, provided that every value survives, rounding aside. A complex
 * source needs a complex dtype. */
bw_status bw_feed_cast(const bw_feed_spec *spec, const bw_feed_source *source, bw_tensor *out, bw_error *err);

#endif
