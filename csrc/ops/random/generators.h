/* The user's random generators, which a run borrows from the host. See docs/internals/random.md. */
#ifndef BW_OPS_RANDOM_GENERATORS_H
#define BW_OPS_RANDOM_GENERATORS_H

#include "ir/op.h"

/* Laid out as NumPy's bitgen_t. */
typedef struct bw_bit_source {
    void *state;
    uint64_t (*next_uint64)(void *state);
    uint32_t (*next_uint32)(void *state);
    double (*next_double)(void *state);
    uint64_t (*next_raw)(void *state);
} bw_bit_source;

/* The second normal of a pair, which waits for the next draw. Laid out as in NumPy's RandomState. */
typedef struct bw_spare {
    int is_held;
    double normal;
} bw_spare;

/* What legacy.c works out once for a binomial. */
typedef struct bw_binomial_setup {
    int64_t trials;
    double chance, none; /* `none` is the chance of no success */
    double mode, variance, triangle, width, left_rate, right_rate, areas[3];
} bw_binomial_setup;

typedef struct bw_generator {
    bw_bit_source bits;
    bw_spare *spare;
    /* Both start zeroed. They only save time. */
    bw_binomial_setup binomial;
    uint64_t numpys_binomial[32]; /* room for a binomial_t */
} bw_generator;

enum { BW_MOST_GENERATORS = 16 };

/* Nobody else draws from a generator while it is borrowed. The host takes all back whenever it is called. */
typedef struct bw_generators {
    int count;
    int64_t numbers[BW_MOST_GENERATORS]; /* the host's */
    bw_generator *held[BW_MOST_GENERATORS];
    /* Puts that generator first, and may take others back. */
    bw_status (*borrow)(void *context, int64_t number, bw_error *err);
    void (*give_back)(void *context);
} bw_generators;

/* NULL unless the run has it now. */
static inline bw_generator *bw_held_generator(const bw_generators *generators, int64_t number) {
    for (int i = 0; i < generators->count; i++) {
        if (generators->numbers[i] == number) return generators->held[i];
    }
    return NULL;
}

/* The generator stays good until the host is next called. */
static inline bw_status bw_get_generator(const bw_host *host, int64_t number, bw_generator **out,
                                         bw_error *err) {
    *out = bw_held_generator(host->generators, number);
    if (*out != NULL) return BW_OK;
    BW_TRY(host->generators->borrow(host->context, number, err));
    *out = host->generators->held[0];
    return BW_OK;
}

static inline double bw_next_double(const bw_generator *generator) {
    return generator->bits.next_double(generator->bits.state);
}

#endif
