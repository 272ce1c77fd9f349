/* Python's `random`: its Mersenne Twister (Matsumoto and Nishimura, 1998), and the steps of its methods that
 * loop or call `math`. The tracer adds the arithmetic around them. */
#include <math.h>

#include "ops/random/distributions.h"

static inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) {
    const uint32_t joined = (word & 0x80000000U) | (next & 0x7FFFFFFFU);
    return far ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DFU);
}

static __attribute__((noinline)) void twist(uint32_t words[BW_TWISTER_WORDS]) {
    enum { FAR = 397, LAST = BW_TWISTER_WORDS - 1 };
    for (int i = 0; i < BW_TWISTER_WORDS - FAR; i++)
        words[i] = twisted(words[i], words[i + 1], words[i + FAR]);
    for (int i = BW_TWISTER_WORDS - FAR; i < LAST; i++)
        words[i] = twisted(words[i], words[i + 1], words[i + FAR - BW_TWISTER_WORDS]);
    words[LAST] = twisted(words[LAST], words[0], words[FAR - 1]);
}

static inline uint32_t next_uint32(void *state) {
    bw_twister *twister = state;
    if ((unsigned)twister->position >= BW_TWISTER_WORDS) {
        twist(twister->words);
        twister->position = 0;
    }
    uint32_t word = twister->words[twister->position++];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9D2C5680U;
    word ^= (word << 15) & 0xEFC60000U;
    return word ^ (word >> 18);
}

static uint64_t next_uint64(void *state) {
    const uint64_t low = next_uint32(state);
    return low | (uint64_t)next_uint32(state) << 32;
}

static double next_double(void *state) {
    const int64_t high = next_uint32(state) >> 5;
    return (double)(high << 26 | next_uint32(state) >> 6) * 0x1p-53;
}

bw_bit_source bw_twister_bits(bw_twister *twister) {
    return (bw_bit_source){twister, next_uint64, next_uint32, next_double, next_uint64};
}

/* From none to 64. The low word comes first, and the last one drops its low bits. */
static uint64_t draw_bits(const bw_bit_source *bits, int count) {
    if (count <= 0) return 0;
    const uint64_t first = bits->next_uint32(bits->state);
    if (count <= 32) return first >> (32 - count);
    return first | (uint64_t)(bits->next_uint32(bits->state) >> (64 - count)) << 32;
}

/* It takes as many bits as `most + 1` has, which may be 65. */
uint64_t bw_draw_as_python(bw_generator *generator, uint64_t most) {
    const bool is_full = most == UINT64_MAX;
    const int count = is_full ? 64 : 64 - __builtin_clzll(most + 1);
    for (;;) {
        const uint64_t drawn = draw_bits(&generator->bits, count);
        if (is_full ? draw_bits(&generator->bits, 1) == 0 : drawn <= most) return drawn;
    }
}

static bw_word sample_bits(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)self;
    return draw_bits(&generator->bits, (int)(in[0] & 63));
}

/* Takes the least, and how far the greatest is from it. */
static bw_word sample_integer(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)self;
    return in[0] + bw_draw_as_python(generator, in[1]);
}

static double exponential(bw_generator *generator) {
    return -log(1 - bw_next_double(generator));
}

/* Box and Muller's method. */
static double gauss(bw_generator *generator) {
    bw_spare *spare = generator->spare;
    spare->is_held = !spare->is_held;
    if (!spare->is_held) return spare->normal;
    const double angle = bw_next_double(generator) * (2 * M_PI);
    const double radius = sqrt(2 * exponential(generator));
    spare->normal = sin(angle) * radius;
    return cos(angle) * radius;
}

/* Kinderman and Monahan's ratio of uniforms. */
static double normal(bw_generator *generator) {
    const double width = 4 * exp(-0.5) / sqrt(2);
    for (;;) {
        const double above = bw_next_double(generator) - 0.5;
        const double below = 1 - bw_next_double(generator);
        const double ratio = width * above / below;
        if (ratio * ratio / 4 <= -log(below)) return ratio;
    }
}

/* Cheng's method (1977). */
static double gamma_above_one(bw_generator *generator, double shape) {
    const double root = sqrt(2 * shape - 1);
    for (;;) {
        const double u = bw_next_double(generator);
        if (u <= 1e-7 || u >= 0.9999999) continue;
        const double z = u * u * (1 - bw_next_double(generator));
        const double v = log(u / (1 - u)) / root, x = shape * exp(v);
        const double r = shape - log(4) + (shape + root) * v - x;
        if (r + (1 + log(4.5)) - 4.5 * z >= 0 || r >= log(z)) return x;
    }
}

/* Below one, by Ahrens and Dieter's algorithm GS. */
static double standard_gamma(bw_generator *generator, double shape) {
    if (!isfinite(2 * shape)) return shape; /* Python never returns, but Ctrl-C could stop it there */
    if (shape > 1) return gamma_above_one(generator, shape);
    if (shape == 1) return exponential(generator);
    const double area = (M_E + shape) / M_E;
    for (;;) {
        const double p = area * bw_next_double(generator);
        const double x = p <= 1 ? pow(p, 1 / shape) : -log((area - p) / shape);
        if (bw_next_double(generator) <= (p <= 1 ? exp(-x) : pow(x, shape - 1))) return x;
    }
}

BW_SAMPLER_0(exponential)
BW_SAMPLER_0(gauss)
BW_SAMPLER_0(normal)
BW_SAMPLER_1(standard_gamma)

const bw_distribution bw_python_distributions[] = {
    {"random", "", BW_FLOAT64, .sample = bw_sample_uniform},
    {"exponential", "", BW_FLOAT64, .sample = sample_exponential},
    {"gauss", "", BW_FLOAT64, .sample = sample_gauss},
    {"normal", "", BW_FLOAT64, .sample = sample_normal},
    {"gamma", "f", BW_FLOAT64, .sample = sample_standard_gamma},
    {"bits", "i", BW_INT64, .sample = sample_bits},
    {"integer", "ii", BW_INT64, .sample = sample_integer},
    {0},
};
