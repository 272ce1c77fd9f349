/* What can be drawn. No function here checks its parameters: the graph does, with NumPy's or Python's error.
 */
#ifndef BW_OPS_RANDOM_DISTRIBUTIONS_H
#define BW_OPS_RANDOM_DISTRIBUTIONS_H

#include "ops/random/generators.h"

enum { BW_MOST_PARAMETERS = 3 };

/* A parameter or a sample, in the low bytes. */
typedef uint64_t bw_word;

/* One part of an array that is drawn. NumPy cuts narrow integers from words of 32 bits, and what is left of
 * the last word passes from part to part. */
typedef struct bw_draw_part {
    void *out;
    int64_t count;
    int pieces_left;
    uint32_t word;
} bw_draw_part;

typedef struct bw_distribution bw_distribution;
struct bw_distribution {
    const char *name;
    const char *parameters; /* 'f' for each float64, and 'i' for each int64 */
    bw_dtype dtype;
    bw_word (*sample)(bw_generator *generator, const bw_word in[], const bw_distribution *self);
    /* For an array with scalar parameters, if that is quicker than `sample` or gives another stream. */
    void (*fill)(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                 bw_draw_part *part);
    const char *symbols[2]; /* of NumPy's functions for those two, without `random_` */
    void (*functions[2])(void);
};

/* Each ends with a row that has no name. */
extern bw_distribution bw_numpy_distributions[];
extern const bw_distribution bw_legacy_distributions[], bw_python_distributions[];

enum { BW_NUMPY_FAMILY, BW_LEGACY_FAMILY, BW_PYTHON_FAMILY, BW_FAMILY_COUNT };
extern const bw_distribution *const bw_families[BW_FAMILY_COUNT];

/* Finds the functions of the first family in NumPy's library, which the process has loaded. */
bool bw_load_numpy_distributions(const char *path);
bool bw_has_numpy_distributions(void);

/* From zero up to one, in every family. */
bw_word bw_sample_uniform(bw_generator *generator, const bw_word in[], const bw_distribution *self);

/* Each gives an integer from zero to `most`, in its own way. The first two are NumPy's. */
uint64_t bw_draw_by_masking(bw_generator *generator, uint64_t most);
uint64_t bw_draw_by_multiplying(bw_generator *generator, uint64_t most);
uint64_t bw_draw_as_python(bw_generator *generator, uint64_t most);

/* The state of Python's `random.Random`, as it lies in the object. */
enum { BW_TWISTER_WORDS = 624 };
typedef struct bw_twister {
    int position;
    uint32_t words[BW_TWISTER_WORDS];
} bw_twister;

bw_bit_source bw_twister_bits(bw_twister *twister);

static inline double bw_real_in(bw_word word) {
    return (bw_scalar){.u64 = word}.f64;
}

static inline bw_word bw_word_of(double real) {
    return (bw_scalar){.f64 = real}.u64;
}

/* These define sample_<name>, for a function `name` of a generator and so many doubles that gives a double.
 */
#define BW_SAMPLER(name, ...)                                                                                \
    static bw_word sample_##name(bw_generator *generator, const bw_word in[], const bw_distribution *self) { \
        (void)in, (void)self;                                                                                \
        return bw_word_of(name(__VA_ARGS__));                                                                \
    }
#define BW_SAMPLER_0(name) BW_SAMPLER(name, generator)
#define BW_SAMPLER_1(name) BW_SAMPLER(name, generator, bw_real_in(in[0]))
#define BW_SAMPLER_2(name) BW_SAMPLER(name, generator, bw_real_in(in[0]), bw_real_in(in[1]))

#endif
