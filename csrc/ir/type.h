/* Static types.
 *
 * A size is a constant (zero or more) or a symbol (below -1). Equal symbols are equal at run time.
 * BW_ANY_SIZE stays only in the type of a list, whose items may differ there: in a new tensor's
 * type the builder replaces it with a new symbol. */
#ifndef BW_IR_TYPE_H
#define BW_IR_TYPE_H

#include "core/tensor.h"

#define BW_ANY_SIZE (-1)

typedef struct bw_type {
    bw_dtype dtype;
    int rank;
    bool is_list; /* the other fields then describe the items */
    int64_t shape[BW_MAX_RANK];
} bw_type;

static inline bool bw_size_is_constant(int64_t size) {
    return size >= 0;
}

static inline bool bw_size_is_symbol(int64_t size) {
    return size < BW_ANY_SIZE;
}

/* Symbols are numbered from zero in each graph. */
static inline int64_t bw_symbol_number(int64_t symbol) {
    return -2 - symbol;
}

/* Both of these are false when only a run can tell. */
static inline bool bw_sizes_proven_equal(int64_t a, int64_t b) {
    return a == b && a != BW_ANY_SIZE;
}

static inline bool bw_sizes_proven_different(int64_t a, int64_t b) {
    return a >= 0 && b >= 0 && a != b;
}

static inline bw_type bw_scalar_type(bw_dtype dtype) {
    return (bw_type){.dtype = dtype};
}

static inline bool bw_type_is_scalar(const bw_type *type) {
    return type->rank == 0 && !type->is_list;
}

static inline bool bw_type_is_scalar_of(const bw_type *type, bw_dtype dtype) {
    return bw_type_is_scalar(type) && type->dtype == dtype;
}

/* Whether its last two sizes are proven equal. */
static inline bool bw_type_is_square(const bw_type *type) {
    return bw_sizes_proven_equal(type->shape[type->rank - 2], type->shape[type->rank - 1]);
}

/* Whether they agree in everything but sizes. */
static inline bool bw_types_alike(const bw_type *a, const bw_type *b) {
    return a->dtype == b->dtype && a->rank == b->rank && a->is_list == b->is_list;
}

bw_type bw_type_of(const bw_tensor *tensor);

/* The number of elements, capped at INT64_MAX, or -1 if it is not a constant. */
int64_t bw_type_count(const bw_type *type);

/* "float32[4, s0]", "int64", "list of float32[?]". */
bw_label bw_type_text(const bw_type *type);

#endif
