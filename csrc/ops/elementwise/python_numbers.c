/* Python's own arithmetic, on int64 and float64 scalars. python_complex.c has that of complex ones. */
#include <inttypes.h>
#include <math.h>

#include "ir/op.h"
#include "ops/attempts.h"
#include "ops/batch_rules.h"
#include "ops/elementwise/python_complex.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status outgrown(const bw_call *call) {
    return bw_fail(call->err, BW_OVERFLOW_ERROR, BW_INTEGER_LIMIT_MESSAGE);
}

static bw_status give_integer(const bw_call *call, int64_t result) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64, (bw_scalar){.i64 = result});
    return BW_OK;
}

static bw_status give_real(const bw_call *call, double result) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_FLOAT64, (bw_scalar){.f64 = result});
    return BW_OK;
}

static bool takes_reals(const bw_call *call) {
    return bw_in(call, 0)->dtype == BW_FLOAT64;
}

static bool takes_complex(const bw_call *call) {
    return bw_dtype_is_complex(bw_in(call, 0)->dtype);
}

static double real_input(const bw_call *call, int input) {
    return bw_in(call, input)->scalar.f64;
}

static bw_status infer_integers(bw_infer *infer) {
    for (int i = 0; i < infer->in_count; i++)
        BW_TRY(bw_infer_expect_integer(infer, i));
    infer->out[0] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status infer_checked(bw_infer *infer) {
    bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    return infer_integers(infer);
}

static bw_status infer_checked_or_complex(bw_infer *infer) {
    return bw_dtype_is_complex(infer->in[0]->dtype) ? bw_infer_python_complex(infer) : infer_checked(infer);
}

static bw_status infer_integers_or_reals(bw_infer *infer) {
    if (!bw_type_is_scalar_of(infer->in[0], BW_FLOAT64) || !bw_type_is_scalar_of(infer->in[1], BW_FLOAT64))
        return infer_integers(infer);
    infer->out[0] = bw_scalar_type(BW_FLOAT64);
    return BW_OK;
}

/* The right operand if it is a constant, else NaN, which passes no test that would prove something. */
static double known_right_operand(const bw_infer *infer) {
    const bw_tensor *constant = bw_infer_constant(infer, 1);
    if (constant == NULL) return NAN;
    return constant->dtype == BW_FLOAT64 ? constant->scalar.f64 : (double)constant->scalar.i64;
}

static bw_status run_add(const bw_call *call) {
    int64_t sum;
    if (__builtin_add_overflow(bw_in_integer(call, 0), bw_in_integer(call, 1), &sum)) return outgrown(call);
    return give_integer(call, sum);
}

static bw_status give_difference(const bw_call *call, int64_t a, int64_t b) {
    int64_t difference;
    if (__builtin_sub_overflow(a, b, &difference)) return outgrown(call);
    return give_integer(call, difference);
}

static bw_status run_subtract(const bw_call *call) {
    return give_difference(call, bw_in_integer(call, 0), bw_in_integer(call, 1));
}

static bw_status run_multiply(const bw_call *call) {
    if (takes_complex(call)) return bw_run_python_complex(call);
    int64_t product;
    if (__builtin_mul_overflow(bw_in_integer(call, 0), bw_in_integer(call, 1), &product))
        return outgrown(call);
    return give_integer(call, product);
}

static bw_status run_negative(const bw_call *call) {
    return give_difference(call, 0, bw_in_integer(call, 0));
}

static bw_status run_absolute(const bw_call *call) {
    if (takes_complex(call)) return bw_run_python_complex(call);
    int64_t x = bw_in_integer(call, 0);
    return x < 0 ? run_negative(call) : give_integer(call, x);
}

static bw_status infer_right_shift(bw_infer *infer) {
    BW_TRY(infer_integers(infer));
    if (!bw_infer_is_nonnegative(infer, 1)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return BW_OK;
}

static bw_status infer_left_shift(bw_infer *infer) {
    bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    return infer_right_shift(infer);
}

static bw_status run_left_shift(const bw_call *call) {
    int64_t x = bw_in_integer(call, 0);
    int64_t count = bw_in_integer(call, 1);
    if (count < 0) return bw_fail(call->err, BW_VALUE_ERROR, "negative shift count");
    if (x == 0) return give_integer(call, 0);
    int64_t shifted;
    if (count > 63 || __builtin_mul_overflow(x, (uint64_t)1 << count, &shifted)) return outgrown(call);
    return give_integer(call, shifted);
}

static bw_status run_right_shift(const bw_call *call) {
    int64_t count = bw_in_integer(call, 1);
    if (count < 0) return bw_fail(call->err, BW_VALUE_ERROR, "negative shift count");
    return give_integer(call, bw_in_integer(call, 0) >> (count > 63 ? 63 : count));
}

static bw_status infer_remainder(bw_infer *infer) {
    BW_TRY(infer_integers_or_reals(infer));
    if (!(fabs(known_right_operand(infer)) > 0)) bw_infer_may_raise(infer, BW_ZERO_DIVISION_ERROR);
    return BW_OK;
}

static bw_status infer_floor_divide(bw_infer *infer) {
    BW_TRY(infer_remainder(infer));
    if (infer->out[0].dtype == BW_INT64 && !bw_infer_is_nonnegative(infer, 1))
        bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    return BW_OK;
}

static bw_status infer_divide(bw_infer *infer) {
    if (bw_dtype_is_complex(infer->in[0]->dtype)) return bw_infer_python_complex(infer);
    BW_TRY(infer_remainder(infer));
    infer->out[0].dtype = BW_FLOAT64;
    return BW_OK;
}

static bw_status check_divisor(const bw_call *call, const char *for_integers, const char *for_reals) {
    bool is_zero = takes_reals(call) ? real_input(call, 1) == 0 : bw_in_integer(call, 1) == 0;
    if (!is_zero) return BW_OK;
    return bw_fail(call->err, BW_ZERO_DIVISION_ERROR, "%s", takes_reals(call) ? for_reals : for_integers);
}

static uint64_t magnitude(int64_t x) {
    return x < 0 ? -(uint64_t)x : (uint64_t)x;
}

/* Python rounds the exact quotient once, which dividing two rounded doubles would not. */
static double rounded_quotient(int64_t a, int64_t b) {
    if (a == 0 || (magnitude(a) | magnitude(b)) >> 53 == 0) return (double)a / (double)b;
    int shift = 64 + __builtin_clzll(magnitude(a));
    __uint128_t scaled = (__uint128_t)magnitude(a) << shift;
    __uint128_t quotient = scaled / magnitude(b);
    if (scaled % magnitude(b) != 0) quotient |= 1; /* so that it cannot look like a tie */
    double result = ldexp((double)quotient, -shift);
    return (a < 0) != (b < 0) ? -result : result;
}

static bw_status run_divide(const bw_call *call) {
    if (takes_complex(call)) return bw_run_python_complex(call);
    BW_TRY(check_divisor(call, "division by zero", "float division by zero"));
    if (takes_reals(call)) return give_real(call, real_input(call, 0) / real_input(call, 1));
    return give_real(call, rounded_quotient(bw_in_integer(call, 0), bw_in_integer(call, 1)));
}

static double floored_quotient(double a, double b) {
    double left_over = fmod(a, b);
    double quotient = (a - left_over) / b;
    if (left_over != 0 && (left_over < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return copysign(0, a / b);
    /* It is whole but for rounding, so take the nearest whole number. */
    double below = floor(quotient);
    return quotient - below > 0.5 ? below + 1 : below;
}

static bw_status run_floor_divide(const bw_call *call) {
    BW_TRY(check_divisor(call, "integer division or modulo by zero", "float floor division by zero"));
    if (takes_reals(call)) return give_real(call, floored_quotient(real_input(call, 0), real_input(call, 1)));
    int64_t a = bw_in_integer(call, 0);
    int64_t b = bw_in_integer(call, 1);
    if (b == -1) return run_negative(call);
    return give_integer(call, a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static bw_status run_remainder(const bw_call *call) {
    BW_TRY(check_divisor(call, "integer modulo by zero", "float modulo"));
    if (takes_reals(call)) {
        double b = real_input(call, 1);
        double left_over = fmod(real_input(call, 0), b);
        if (left_over == 0) return give_real(call, copysign(0, b));
        return give_real(call, (left_over < 0) != (b < 0) ? left_over + b : left_over);
    }
    int64_t b = bw_in_integer(call, 1);
    int64_t left_over = b == -1 ? 0 : bw_in_integer(call, 0) % b;
    return give_integer(call, left_over != 0 && (left_over < 0) != (b < 0) ? left_over + b : left_over);
}

static bw_status infer_power(bw_infer *infer) {
    if (bw_dtype_is_complex(infer->in[0]->dtype)) return bw_infer_python_complex(infer);
    BW_TRY(infer_integers_or_reals(infer));
    double exponent = known_right_operand(infer);
    bool keeps_type = infer->out[0].dtype == BW_INT64 ? exponent >= 0 : exponent == floor(exponent);
    bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    if (!(exponent >= 0)) bw_infer_may_raise(infer, BW_ZERO_DIVISION_ERROR);
    if (!keeps_type) bw_infer_may_raise(infer, BW_REFUSAL);
    return BW_OK;
}

static bw_status negative_power_of_zero(const bw_call *call) {
    return bw_fail(call->err, BW_ZERO_DIVISION_ERROR, "0.0 cannot be raised to a negative power");
}

static bw_status run_real_power(const bw_call *call) {
    double base = real_input(call, 0);
    double exponent = real_input(call, 1);
    double power = pow(base, exponent);
    if (!isfinite(base) || !isfinite(exponent)) return give_real(call, power);
    if (base == 0 && exponent < 0) return negative_power_of_zero(call);
    if (base < 0 && exponent != floor(exponent))
        return bw_fail(call->err, BW_REFUSAL,
                       "(%g) ** %g is complex in Python, where a float was traced; make the base complex, or "
                       "use np.power to "
                       "get NaN",
                       base, exponent);
    if (isinf(power)) return bw_fail(call->err, BW_OVERFLOW_ERROR, "(34, 'Numerical result out of range')");
    return give_real(call, power);
}

static bw_status run_power(const bw_call *call) {
    if (takes_complex(call)) return bw_run_python_complex(call);
    if (takes_reals(call)) return run_real_power(call);
    int64_t base = bw_in_integer(call, 0);
    int64_t exponent = bw_in_integer(call, 1);
    if (exponent < 0 && base == 0) return negative_power_of_zero(call);
    if (exponent < 0)
        return bw_fail(call->err, BW_REFUSAL,
                       "%" PRId64 " ** %" PRId64
                       " is a float in Python, where an int was traced; make the base a float",
                       base, exponent);
    int64_t power = 1;
    for (; exponent > 0; exponent >>= 1) {
        if ((exponent & 1) != 0 && __builtin_mul_overflow(power, base, &power)) return outgrown(call);
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return outgrown(call);
    }
    return give_integer(call, power);
}

static bw_status infer_int(bw_infer *infer) {
    bw_dtype dtype = infer->in[0]->dtype;
    if (infer->in[0]->rank != 0 || bw_dtype_is_complex(dtype))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "py_int takes a scalar that is real");
    if (bw_infer_widens(infer)) return BW_OK;
    if (dtype == BW_INT64) infer->same_as = 0;
    if (bw_dtype_is_float(dtype)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    if (bw_dtype_is_float(dtype) || dtype == BW_UINT64) bw_infer_may_raise(infer, BW_OVERFLOW_ERROR);
    infer->out[0] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status run_int(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    if (x->dtype == BW_UINT64 && x->scalar.u64 > INT64_MAX) return outgrown(call);
    if (!bw_dtype_is_float(x->dtype)) return give_integer(call, bw_scalar_to_int64(x->dtype, x->scalar));
    double real = x->dtype == BW_FLOAT32 ? (double)x->scalar.f32 : x->scalar.f64;
    if (isnan(real)) return bw_fail(call->err, BW_VALUE_ERROR, "cannot convert float NaN to integer");
    if (isinf(real)) return bw_fail(call->err, BW_OVERFLOW_ERROR, "cannot convert float infinity to integer");
    if (real < -0x1p63 || real >= 0x1p63) return outgrown(call);
    return give_integer(call, (int64_t)real);
}

static bw_status infer_narrow(bw_infer *infer) {
    BW_TRY(infer_checked(infer));
    BW_TRY(bw_infer_dtype_attr(infer, 0, &infer->out[0].dtype));
    if (!bw_dtype_is_integer(infer->out[0].dtype))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "narrow needs an integer dtype");
    if (infer->out[0].dtype == BW_INT64) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_narrow(const bw_call *call) {
    bw_dtype dtype = (bw_dtype)call->attrs[0];
    int64_t x = bw_in_integer(call, 0);
    const bw_scalar narrowed = bw_scalar_load(dtype, &(bw_scalar){.i64 = x}); /* the low bytes come first */
    if (bw_scalar_to_int64(dtype, narrowed) != x || (x < 0 && bw_dtype_is_unsigned(dtype)))
        return bw_fail(call->err, BW_OVERFLOW_ERROR, "Python integer %" PRId64 " out of bounds for %s", x,
                       bw_dtype_name(dtype));
    bw_tensor_set_scalar(bw_out(call, 0), dtype, narrowed);
    return BW_OK;
}

enum { LIMITED = BW_TRAIT_CHECKED | BW_TRAIT_INT64_LIMIT };

#define NUMBER_OP(op_name, arity, op_traits, infer_function, run_function, rule, batching)                   \
    BW_OP(op_name, .inputs = {arity, arity}, .results = 1, .traits = op_traits, .infer = infer_function,     \
          .run = run_function, .vjp = rule, .batch = batching)

NUMBER_OP(py_add, 2, LIMITED, infer_checked, run_add, NULL, NULL);
NUMBER_OP(py_subtract, 2, LIMITED, infer_checked, run_subtract, NULL, NULL);
NUMBER_OP(py_negative, 1, LIMITED, infer_checked, run_negative, NULL, NULL);
NUMBER_OP(py_left_shift, 2, LIMITED, infer_left_shift, run_left_shift, NULL, NULL);
NUMBER_OP(py_right_shift, 2, BW_TRAIT_CHECKED, infer_right_shift, run_right_shift, NULL, NULL);
NUMBER_OP(py_floor_divide, 2, LIMITED, infer_floor_divide, run_floor_divide, bw_vjp_constant,
          &bw_batch_python_number);
NUMBER_OP(py_int, 1, 0, infer_int, run_int, NULL, &bw_batch_python_number);

/* The variant is the element-wise op whose gradient it has. */
#define DIFFERENTIABLE_OP(op, op_traits)                                                                     \
    BW_OP(py_##op, .inputs = {2, 2}, .results = 1, .traits = (op_traits), .variant = BW_SCALAR_##op,         \
          .infer = infer_##op, .run = run_##op, .vjp = bw_vjp_scalar_op, .batch = &bw_batch_python_number)

DIFFERENTIABLE_OP(divide, 0);
DIFFERENTIABLE_OP(remainder, BW_TRAIT_CHECKED);
DIFFERENTIABLE_OP(power, BW_TRAIT_POWER);
BW_OP(py_multiply, .inputs = {2, 2}, .results = 1, .traits = LIMITED | BW_TRAIT_BILINEAR,
      .variant = BW_SCALAR_multiply, .infer = infer_checked_or_complex, .run = run_multiply,
      .vjp = bw_vjp_scalar_op);
BW_OP(py_absolute, .inputs = {1, 1}, .results = 1, .traits = LIMITED | BW_TRAIT_ROOT,
      .variant = BW_SCALAR_absolute, .infer = infer_checked_or_complex, .run = run_absolute,
      .vjp = bw_vjp_scalar_op);

BW_OP(narrow, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .infer = infer_narrow, .run = run_narrow);
