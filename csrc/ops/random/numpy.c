/* The distributions of `np.random.Generator`, by the running NumPy's own functions: its streams change
 * between releases. `RandomState` shares some. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

#include "ops/random/distributions.h"

typedef bw_bit_source *bits;

#define SAMPLER(self, type) ((type)(self)->functions[0])
#define FILLER(self, type) ((type)(self)->functions[1])

static uint64_t (*interval)(bits, uint64_t most);
static uint64_t (*bounded)(bits, uint64_t least, uint64_t span, uint64_t mask, bool is_masked);
static atomic_bool is_loaded;

uint64_t bw_draw_by_masking(bw_generator *generator, uint64_t most) {
    return interval(&generator->bits, most);
}

uint64_t bw_draw_by_multiplying(bw_generator *generator, uint64_t most) {
    return bounded(&generator->bits, 0, most, 0, false);
}

static bw_word single(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)in;
    bw_scalar sample = {0};
    sample.f32 = SAMPLER(self, float (*)(bits))(&generator->bits);
    return sample.u64;
}

static bw_word real_0(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)in;
    return bw_word_of(SAMPLER(self, double (*)(bits))(&generator->bits));
}

static bw_word real_1(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    return bw_word_of(SAMPLER(self, double (*)(bits, double))(&generator->bits, bw_real_in(in[0])));
}

static bw_word real_2(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    typedef double (*function)(bits, double, double);
    return bw_word_of(SAMPLER(self, function)(&generator->bits, bw_real_in(in[0]), bw_real_in(in[1])));
}

static bw_word real_3(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    typedef double (*function)(bits, double, double, double);
    return bw_word_of(
        SAMPLER(self, function)(&generator->bits, bw_real_in(in[0]), bw_real_in(in[1]), bw_real_in(in[2])));
}

static bw_word whole(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    return (bw_word)SAMPLER(self, int64_t (*)(bits, double))(&generator->bits, bw_real_in(in[0]));
}

static bw_word binomial(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    typedef int64_t (*function)(bits, double chance, int64_t trials, void *cache);
    return (bw_word)SAMPLER(self, function)(&generator->bits, bw_real_in(in[1]), (int64_t)in[0],
                                            generator->numpys_binomial);
}

static void fill_standard(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                          bw_draw_part *part) {
    (void)in;
    FILLER(self, void (*)(bits, intptr_t, void *))(&generator->bits, part->count, part->out);
}

static void fill_normals(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                         bw_draw_part *part) {
    fill_standard(generator, in, self, part);
    const double mean = bw_real_in(in[0]), scale = bw_real_in(in[1]);
    for (double *normal = part->out; normal < (double *)part->out + part->count; normal++)
        *normal = mean + scale * *normal;
}

/* Integers take the least, how far the greatest is from it, and whether to reject by a mask. */
enum { LEAST, SPAN, IS_MASKED };

static uint64_t mask_of(const bw_word in[]) {
    return UINT64_MAX >> __builtin_clzll(in[SPAN] | 1);
}

static bw_word integer(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)self;
    return bounded(&generator->bits, in[LEAST], in[SPAN], mask_of(in), in[IS_MASKED] != 0);
}

static void fill_integers(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                          bw_draw_part *part) {
    typedef void (*function)(bits, uint64_t, uint64_t, intptr_t, bool, void *);
    FILLER(self, function)(&generator->bits, in[LEAST], in[SPAN], part->count, in[IS_MASKED] != 0, part->out);
}

/* NumPy's own fillers drop the rest of a word when they return, so an array could not be drawn in parts. */
static void fill_narrow(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                        bw_draw_part *part) {
    typedef uint16_t (*of_16_bits)(bits, uint16_t, uint16_t, uint16_t, bool, int *, uint32_t *);
    typedef uint8_t (*of_8_bits)(bits, uint8_t, uint8_t, uint8_t, bool, int *, uint32_t *);
    const uint64_t least = in[LEAST], span = in[SPAN], mask = mask_of(in);
    const bool is_masked = in[IS_MASKED] != 0;
    for (int64_t i = 0; i < part->count; i++) {
        if (self->dtype == BW_UINT16)
            ((uint16_t *)part->out)[i] =
                FILLER(self, of_16_bits)(&generator->bits, (uint16_t)least, (uint16_t)span, (uint16_t)mask,
                                         is_masked, &part->pieces_left, &part->word);
        else
            ((uint8_t *)part->out)[i] =
                FILLER(self, of_8_bits)(&generator->bits, (uint8_t)least, (uint8_t)span, (uint8_t)mask,
                                        is_masked, &part->pieces_left, &part->word);
    }
}

static bw_word narrow_integer(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    bw_scalar sample = {0};
    fill_narrow(generator, in, self, &(bw_draw_part){.out = &sample, .count = 1});
    return sample.u64;
}

#define REAL(name, parameters, sampler)                                                                      \
    {                                                                                                        \
        #name, parameters, BW_FLOAT64, sampler, .symbols = {#name}                                           \
    }
#define WHOLE(name, parameters, sampler)                                                                     \
    {                                                                                                        \
        #name, parameters, BW_INT64, sampler, .symbols = {#name}                                             \
    }
#define STANDARD(name, dtype, sampler, filler)                                                               \
    {                                                                                                        \
        #name, "", dtype, sampler, fill_standard, .symbols = {#name, #filler}                                \
    }
#define NARROW(name, dtype)                                                                                  \
    {                                                                                                        \
        #name, "iii", dtype, narrow_integer, fill_narrow, .symbols = {NULL, "buffered_" #name}               \
    }

bw_distribution bw_numpy_distributions[] = {
    STANDARD(standard_uniform, BW_FLOAT64, bw_sample_uniform, standard_uniform_fill),
    STANDARD(standard_uniform_f, BW_FLOAT32, single, standard_uniform_fill_f),
    STANDARD(standard_normal, BW_FLOAT64, real_0, standard_normal_fill),
    STANDARD(standard_normal_f, BW_FLOAT32, single, standard_normal_fill_f),
    STANDARD(standard_exponential, BW_FLOAT64, real_0, standard_exponential_fill),
    STANDARD(standard_exponential_f, BW_FLOAT32, single, standard_exponential_fill_f),
    {"bounded_uint64", "iii", BW_INT64, integer, fill_integers, .symbols = {NULL, "bounded_uint64_fill"}},
    NARROW(bounded_uint16, BW_UINT16),
    NARROW(bounded_uint8, BW_UINT8),
    NARROW(bounded_bool, BW_BOOL),
    REAL(standard_cauchy, "", real_0),
    REAL(chisquare, "f", real_1),
    REAL(exponential, "f", real_1),
    REAL(pareto, "f", real_1),
    REAL(power, "f", real_1),
    REAL(rayleigh, "f", real_1),
    REAL(standard_gamma, "f", real_1),
    REAL(standard_t, "f", real_1),
    REAL(weibull, "f", real_1),
    REAL(beta, "ff", real_2),
    REAL(f, "ff", real_2),
    REAL(gamma, "ff", real_2),
    REAL(gumbel, "ff", real_2),
    REAL(laplace, "ff", real_2),
    REAL(logistic, "ff", real_2),
    REAL(lognormal, "ff", real_2),
    REAL(noncentral_chisquare, "ff", real_2),
    {"normal", "ff", BW_FLOAT64, real_2, fill_normals, .symbols = {"normal", "standard_normal_fill"}},
    REAL(uniform, "ff", real_2),
    REAL(vonmises, "ff", real_2),
    REAL(wald, "ff", real_2),
    REAL(noncentral_f, "fff", real_3),
    REAL(triangular, "fff", real_3),
    WHOLE(geometric, "f", whole),
    WHOLE(logseries, "f", whole),
    WHOLE(poisson, "f", whole),
    WHOLE(zipf, "f", whole),
    WHOLE(binomial, "if", binomial),
    {0},
};

static bool find(void *library, const char *name, void *function) {
    char symbol[64];
    (void)snprintf(symbol, sizeof symbol, "random_%s", name);
    void *address = dlsym(library, symbol);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

bool bw_load_numpy_distributions(const char *path) {
    if (bw_has_numpy_distributions()) return true;
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (library == NULL) return false;
    bool has_all =
        find(library, "interval", (void *)&interval) && find(library, "bounded_uint64", (void *)&bounded);
    for (bw_distribution *row = bw_numpy_distributions; row->name != NULL; row++) {
        for (int i = 0; i < 2 && has_all; i++)
            has_all = row->symbols[i] == NULL || find(library, row->symbols[i], (void *)&row->functions[i]);
    }
    atomic_store(&is_loaded, has_all);
    return has_all;
}

bool bw_has_numpy_distributions(void) {
    return atomic_load(&is_loaded);
}
