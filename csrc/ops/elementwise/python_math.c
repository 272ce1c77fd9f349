/* The functions of Python's `math` that NumPy lacks. They take float64 scalars, and never fail. */
#include <math.h>

#include "ops/layout.h"
#include "ops/vjp.h"

static bw_status infer_real(bw_infer *infer) {
    for (int input = 0; input < infer->in_count; input++)
        if (infer->in[input]->dtype != BW_FLOAT64 || infer->in[input]->rank != 0)
            return bw_infer_misuse(infer, "float64 scalars");
    *infer->out = bw_scalar_type(BW_FLOAT64);
    return BW_OK;
}

static double real_input(const bw_call *call, int input) {
    return bw_in(call, input)->scalar.f64;
}

static bw_status give_real(const bw_call *call, double result) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_FLOAT64, (bw_scalar){.f64 = result});
    return BW_OK;
}

static bw_status run_erfc(const bw_call *call) {
    return give_real(call, erfc(real_input(call, 0)));
}

static bw_status erfc_on_scalars(const bw_host *host, const int64_t attrs[], const uint64_t in[],
                                 uint64_t *out, bw_error *err) {
    (void)host, (void)attrs, (void)err;
    *out = (bw_scalar){.f64 = erfc((bw_scalar){.u64 = in[0]}.f64)}.u64;
    return BW_OK;
}

static void vjp_erfc(bw_vjp *vjp) {
    bw_ssa *x = bw_saved_input(vjp, 0);
    bw_ssa *bell = BW_EMIT(vjp, "exp", BW_EMIT(vjp, "negative", BW_EMIT(vjp, "multiply", x, x)));
    bw_ssa *slope = BW_EMIT(vjp, "multiply", bell, bw_real(vjp, -M_2_SQRTPI));
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", vjp->adjoints[0], slope));
}

/* As in Python, the factorials that a float holds are exact. */
static bw_status run_gamma(const bw_call *call) {
    enum { LAST_EXACT = 23 };
    const double x = real_input(call, 0);
    if (!(x >= 1 && x <= LAST_EXACT && x == floor(x))) return give_real(call, tgamma(x));
    double factorial = 1;
    for (int factor = 2; factor < (int)x; factor++)
        factorial *= factor;
    return give_real(call, factorial);
}

static bw_status run_lgamma(const bw_call *call) {
    int sign; /* `lgamma` would leave it in a global */
    return give_real(call, lgamma_r(real_input(call, 0), &sign));
}

static bw_ssa *digamma_of_input(bw_vjp *vjp) {
    return BW_EMIT(vjp, "polygamma", bw_real(vjp, 0), bw_saved_input(vjp, 0));
}

static void vjp_gamma(bw_vjp *vjp) {
    bw_ssa *scaled = BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_saved_result(vjp, 0));
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", scaled, digamma_of_input(vjp)));
}

static void vjp_lgamma(bw_vjp *vjp) {
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", vjp->adjoints[0], digamma_of_input(vjp)));
}

static bw_status run_fma(const bw_call *call) {
    return give_real(call, fma(real_input(call, 0), real_input(call, 1), real_input(call, 2)));
}

static void vjp_fma(bw_vjp *vjp) {
    for (int factor = 0; factor < 2; factor++)
        if (bw_wants(vjp, factor))
            bw_give(vjp, factor, BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_saved_input(vjp, 1 - factor)));
    bw_give(vjp, 2, vjp->adjoints[0]);
}

BW_OP(py_erfc, .inputs = {1, 1}, .results = 1, .infer = infer_real, .run = run_erfc,
      .run_on_scalars = erfc_on_scalars, .vjp = vjp_erfc);
BW_OP(py_gamma, .inputs = {1, 1}, .results = 1, .infer = infer_real, .run = run_gamma, .vjp = vjp_gamma);
BW_OP(py_lgamma, .inputs = {1, 1}, .results = 1, .infer = infer_real, .run = run_lgamma, .vjp = vjp_lgamma);
BW_OP(py_fma, .inputs = {3, 3}, .results = 1, .infer = infer_real, .run = run_fma, .vjp = vjp_fma);
