/* The distributions of `np.random.RandomState` that NumPy does not export. Their streams are frozen, so the
 * order of each operation matters, down to its rounding. */
#include <math.h>
#include <stdlib.h>

#include "ops/random/distributions.h"

/* Marsaglia's polar method. */
static inline double normal_pair(bw_generator *generator, double *second) {
    for (;;) {
        const double x = 2 * bw_next_double(generator) - 1;
        const double y = 2 * bw_next_double(generator) - 1;
        const double squared = x * x + y * y;
        if (squared >= 1 || squared == 0) continue;
        const double scale = sqrt(-2 * log(squared) / squared);
        *second = scale * x;
        return scale * y;
    }
}

static double standard_normal(bw_generator *generator) {
    bw_spare *spare = generator->spare;
    spare->is_held = !spare->is_held;
    if (spare->is_held) return normal_pair(generator, &spare->normal);
    const double kept = spare->normal;
    spare->normal = 0;
    return kept;
}

/* Takes no parameters, or a mean and a scale. The spare is left out of all but the ends. */
static void fill_normals(bw_generator *generator, const bw_word in[], const bw_distribution *self,
                         bw_draw_part *part) {
    const int64_t count = part->count;
    double *normals = part->out;
    int64_t done = 0;
    if (count > 0 && generator->spare->is_held) normals[done++] = standard_normal(generator);
    for (; done + 1 < count; done += 2)
        normals[done] = normal_pair(generator, &normals[done + 1]);
    if (done < count) normals[done] = standard_normal(generator);
    for (int64_t i = 0; self->parameters[0] != '\0' && i < count; i++)
        normals[i] = bw_real_in(in[0]) + bw_real_in(in[1]) * normals[i];
}

static double standard_exponential(bw_generator *generator) {
    return -log(1 - bw_next_double(generator));
}

static double gamma_below_one(bw_generator *generator, double shape) {
    for (;;) {
        const double u = bw_next_double(generator);
        const double limit = standard_exponential(generator);
        const bool is_tail = u > 1 - shape;
        const double excess = is_tail ? -log((1 - u) / shape) : 0;
        const double x = pow(is_tail ? 1 - shape + shape * excess : u, 1 / shape);
        if (x <= limit + excess) return x;
    }
}

/* Above one, by Marsaglia and Tsang (2000). */
static double standard_gamma(bw_generator *generator, double shape) {
    if (shape == 0) return 0;
    if (shape == 1) return standard_exponential(generator);
    if (shape < 1) return gamma_below_one(generator, shape);
    const double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        const double x = standard_normal(generator), root = 1 + c * x;
        if (root <= 0) continue;
        const double v = root * root * root, u = bw_next_double(generator);
        if (u < 1 - 0.0331 * (x * x) * (x * x) || log(u) < 0.5 * x * x + d * (1 - v + log(v))) return d * v;
    }
}

/* Jöhnk's method, in logarithms where both powers underflow. */
static double beta_of_small_shapes(bw_generator *generator, double a, double b) {
    for (;;) {
        const double u = bw_next_double(generator);
        const double v = bw_next_double(generator);
        const double x = pow(u, 1 / a), y = pow(v, 1 / b);
        if (x + y > 1) continue;
        if (x + y > 0) return x / (x + y);
        const double log_x = log(u) / a, log_y = log(v) / b, larger = log_x > log_y ? log_x : log_y;
        return exp(log_x - larger - log(exp(log_x - larger) + exp(log_y - larger)));
    }
}

static double beta(bw_generator *generator, double a, double b) {
    if (a <= 1 && b <= 1) return beta_of_small_shapes(generator, a, b);
    const double first = standard_gamma(generator, a);
    return first / (first + standard_gamma(generator, b));
}

static double normal(bw_generator *generator, double mean, double scale) {
    return mean + scale * standard_normal(generator);
}

static double lognormal(bw_generator *generator, double mean, double scale) {
    return exp(normal(generator, mean, scale));
}

static double exponential(bw_generator *generator, double scale) {
    return scale * standard_exponential(generator);
}

static double scaled_gamma(bw_generator *generator, double shape, double scale) {
    return scale * standard_gamma(generator, shape);
}

static double chisquare(bw_generator *generator, double freedom) {
    return 2 * standard_gamma(generator, freedom / 2);
}

static double fisher(bw_generator *generator, double above, double below) {
    const double numerator = chisquare(generator, above) * below;
    return numerator / (chisquare(generator, below) * above);
}

static double standard_t(bw_generator *generator, double freedom) {
    const double numerator = sqrt(freedom / 2) * standard_normal(generator);
    return numerator / sqrt(standard_gamma(generator, freedom / 2));
}

static double standard_cauchy(bw_generator *generator) {
    const double numerator = standard_normal(generator);
    return numerator / standard_normal(generator);
}

static double pareto(bw_generator *generator, double shape) {
    return exp(standard_exponential(generator) / shape) - 1;
}

static double weibull(bw_generator *generator, double shape) {
    return shape == 0 ? 0 : pow(standard_exponential(generator), 1 / shape);
}

static double power(bw_generator *generator, double shape) {
    return pow(1 - exp(-standard_exponential(generator)), 1 / shape);
}

static double rayleigh(bw_generator *generator, double scale) {
    return scale * sqrt(-2 * log1p(-bw_next_double(generator)));
}

/* ---- The binomial, for a chance of at most a half ---- */

enum { MOST_MEAN_TO_INVERT = 30 };

static void set_up_binomial(bw_binomial_setup *setup, int64_t trials, double p) {
    const double n = (double)trials, q = 1 - p;
    setup->trials = trials;
    setup->chance = p;
    setup->variance = n * p * q;
    if (n * p <= MOST_MEAN_TO_INVERT) {
        setup->none = exp(n * log(q));
        return;
    }
    const double peak = n * p + p;
    setup->mode = floor(peak);
    setup->triangle = floor(2.195 * sqrt(setup->variance) - 4.6 * q) + 0.5;
    setup->width = 0.134 + 20.5 / (15.3 + setup->mode);
    const double left = setup->mode + 0.5 - setup->triangle, right = setup->mode + 0.5 + setup->triangle;
    const double left_slope = (peak - left) / (peak - left * p), right_slope = (right - peak) / (right * q);
    setup->left_rate = left_slope * (1 + left_slope / 2);
    setup->right_rate = right_slope * (1 + right_slope / 2);
    setup->areas[0] = setup->triangle * (1 + 2 * setup->width);
    setup->areas[1] = setup->areas[0] + setup->width / setup->left_rate;
    setup->areas[2] = setup->areas[1] + setup->width / setup->right_rate;
}

static int64_t binomial_by_inversion(bw_generator *generator, const bw_binomial_setup *setup) {
    const double n = (double)setup->trials, p = setup->chance;
    const int64_t most = (int64_t)fmin(n, n * p + 10 * sqrt(setup->variance + 1));
    for (;;) {
        double u = bw_next_double(generator), mass = setup->none;
        for (int64_t count = 0; count <= most; count++) {
            if (!(u > mass)) return count;
            u -= mass;
            mass = (double)(setup->trials - count) * p * mass / ((double)(count + 1) * (1 - p));
        }
    }
}

/* The frozen stream has 13680 here, and adds all four of these terms. Stirling's series would not. */
static double stirling_error(double x) {
    const double square = x * x;
    return (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320;
}

/* Whether `height` is under the mass at `count`, as a share of the mode's. */
static bool is_under_mass(const bw_binomial_setup *setup, int64_t count, double height) {
    const double n = (double)setup->trials, p = setup->chance, q = 1 - p, variance = setup->variance;
    const int64_t mode = (int64_t)setup->mode;
    const double y = (double)count, m = setup->mode, k = (double)llabs(count - mode);
    if (k <= 20 || k >= variance / 2 - 1) {
        const double odds = p / q, scale = odds * (n + 1);
        double share = 1;
        for (int64_t i = mode + 1; i <= count; i++)
            share *= scale / (double)i - odds;
        for (int64_t i = count + 1; i <= mode; i++)
            share /= scale / (double)i - odds;
        return !(height > share);
    }
    const double slack = k / variance * ((k * (k / 3 + 0.625) + 1.0 / 6) / variance + 0.5);
    const double estimate = -k * k / (2 * variance), logarithm = log(height);
    if (logarithm < estimate - slack) return true;
    if (logarithm > estimate + slack) return false;
    const double beyond_mode = n + 1 - m, beyond = n - y + 1;
    const double bound = (m + 0.5) * log((m + 1) / (y + 1)) + (n - m + 0.5) * log(beyond_mode / beyond) +
                         (y - m) * log(beyond * p / ((y + 1) * q)) + stirling_error(m + 1) +
                         stirling_error(beyond_mode) + stirling_error(y + 1) + stirling_error(beyond);
    return !(logarithm > bound);
}

/* BTPE (Kachitvichyanukul and Schmeiser, 1988): rejection under a triangle, parallelograms and two tails. */
static int64_t binomial_by_rejection(bw_generator *generator, const bw_binomial_setup *setup) {
    const double middle = setup->mode + 0.5, triangle = setup->triangle, *areas = setup->areas;
    for (;;) {
        const double u = bw_next_double(generator) * areas[2];
        const double v = bw_next_double(generator);
        if (u <= triangle) return (int64_t)floor(middle - triangle * v + u);
        double x, height;
        if (u <= areas[0]) {
            x = middle - triangle + (u - triangle) / setup->width;
            height = v * setup->width + 1 - fabs(setup->mode - x + 0.5) / triangle;
            if (height > 1) continue;
        } else if (u <= areas[1]) {
            x = middle - triangle + log(v) / setup->left_rate;
            height = v * (u - areas[0]) * setup->left_rate;
        } else {
            x = middle + triangle - log(v) / setup->right_rate;
            height = v * (u - areas[1]) * setup->right_rate;
        }
        if (x < 0 || floor(x) > (double)setup->trials) continue;
        if (is_under_mass(setup, (int64_t)x, height)) return (int64_t)x;
    }
}

static bw_word sample_binomial(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)self;
    const int64_t trials = (int64_t)in[0];
    const bool counts_failures = bw_real_in(in[1]) > 0.5;
    const double p = counts_failures ? 1 - bw_real_in(in[1]) : bw_real_in(in[1]);
    bw_binomial_setup *setup = &generator->binomial;
    if (setup->trials != trials || setup->chance != p || trials == 0) set_up_binomial(setup, trials, p);
    const int64_t count = (double)trials * p <= MOST_MEAN_TO_INVERT ? binomial_by_inversion(generator, setup)
                                                                    : binomial_by_rejection(generator, setup);
    return (bw_word)(counts_failures ? trials - count : count);
}

static bw_word sample_geometric(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)self;
    const double p = bw_real_in(in[0]), u = bw_next_double(generator);
    if (p < 1.0 / 3) {
        const double count = ceil(log1p(-u) / log(1 - p));
        return (bw_word)(fabs(count) < 0x1p63 ? (int64_t)count : INT64_MIN);
    }
    bw_word count = 1;
    for (double mass = p, total = p; u > total && mass > 0; count++) {
        mass *= 1 - p;
        total += mass;
    }
    return count;
}

BW_SAMPLER_0(standard_normal)
BW_SAMPLER_0(standard_exponential)
BW_SAMPLER_0(standard_cauchy)
BW_SAMPLER_1(chisquare)
BW_SAMPLER_1(exponential)
BW_SAMPLER_1(pareto)
BW_SAMPLER_1(power)
BW_SAMPLER_1(rayleigh)
BW_SAMPLER_1(standard_gamma)
BW_SAMPLER_1(standard_t)
BW_SAMPLER_1(weibull)
BW_SAMPLER_2(beta)
BW_SAMPLER_2(fisher)
BW_SAMPLER_2(scaled_gamma)
BW_SAMPLER_2(lognormal)
BW_SAMPLER_2(normal)

#define REAL(name, parameters, function) {#name, parameters, BW_FLOAT64, .sample = sample_##function}

const bw_distribution bw_legacy_distributions[] = {
    {"standard_normal", "", BW_FLOAT64, sample_standard_normal, .fill = fill_normals},
    REAL(standard_exponential, "", standard_exponential),
    REAL(standard_cauchy, "", standard_cauchy),
    REAL(chisquare, "f", chisquare),
    REAL(exponential, "f", exponential),
    REAL(pareto, "f", pareto),
    REAL(power, "f", power),
    REAL(rayleigh, "f", rayleigh),
    REAL(standard_gamma, "f", standard_gamma),
    REAL(standard_t, "f", standard_t),
    REAL(weibull, "f", weibull),
    REAL(beta, "ff", beta),
    REAL(f, "ff", fisher),
    REAL(gamma, "ff", scaled_gamma),
    REAL(lognormal, "ff", lognormal),
    {"normal", "ff", BW_FLOAT64, sample_normal, .fill = fill_normals},
    {"binomial", "if", BW_INT64, .sample = sample_binomial},
    {"geometric", "f", BW_INT64, .sample = sample_geometric},
    {0},
};
