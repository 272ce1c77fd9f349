/* The derivatives of log Γ, of any order and for any argument. vector_gamma.inc has the commonest cases. */
#ifndef BW_KERNELS_MATH_POLYGAMMA_H
#define BW_KERNELS_MATH_POLYGAMMA_H

enum {
    BW_STIRLING_START = 10, /* from here on, the asymptotic series are exact to rounding */
    BW_STIRLING_TERMS = 8,
    BW_HIGHEST_POLYGAMMA = 100,
};

/* B(2), B(4), ... */
static const double bw_bernoulli[BW_STIRLING_TERMS] __attribute__((unused)) = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};

/* The sum of (x + k)^-(n + 1) over k, by Euler and Maclaurin, for a positive x. For n = 0 it is -ψ(x). */
static __attribute__((unused)) double bw_hurwitz_sum(int n, double x) {
    double sum = 0;
    int shift = 0;
    for (; x + shift < BW_STIRLING_START + 3 * n; shift++)
        sum += __builtin_pow(x + shift, -n - 1);
    const double z = x + shift, scale = __builtin_pow(z, -n);
    double factor = (n + 1) / (2 * z * z), series = 1 / (2 * z);
    for (int k = 1; k <= BW_STIRLING_TERMS; k++) {
        series += bw_bernoulli[k - 1] * factor;
        factor *= (n + 2.0 * k) * (n + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2) * z * z);
    }
    return sum + (n == 0 ? series - __builtin_log(z) : scale * (series + 1.0 / n));
}

static __attribute__((unused, noinline, cold)) double bw_any_polygamma(double order, double x) {
    if (!(order >= 0 && order <= BW_HIGHEST_POLYGAMMA) || order != (int)order) return __builtin_nan("");
    const int n = (int)order;
    const double sign = n % 2 == 1 ? 1 : -1;
    double factor = sign;
    for (int k = 2; k <= n; k++)
        factor *= k;
    if (x > 0) return factor * bw_hurwitz_sum(n, x);
    if (x == 0) return factor / (n % 2 == 1 ? 0.0 : x);
    const double up = __builtin_ceil(x) - x, down = x - __builtin_floor(x);
    if (!(up > 0)) return up == 0 && n % 2 == 1 ? __builtin_inf() : __builtin_nan("");
    /* The terms on the right of zero, and those between x and zero. */
    return factor * (bw_hurwitz_sum(n, down) + sign * (bw_hurwitz_sum(n, up) - bw_hurwitz_sum(n, 1 - x)));
}

#endif
