/* draw and draw_array: samples of one distribution, from one of the host's generators. */
#include "core/strided.h"
#include "ops/layout.h"
#include "ops/random/distributions.h"
#include "ops/random/long_draws.h"

enum { GENERATOR, FAMILY, ROW, ATTR_COUNT };

const bw_distribution *const bw_families[BW_FAMILY_COUNT] = {
    [BW_NUMPY_FAMILY] = bw_numpy_distributions,
    [BW_LEGACY_FAMILY] = bw_legacy_distributions,
    [BW_PYTHON_FAMILY] = bw_python_distributions,
};

bw_word bw_sample_uniform(bw_generator *generator, const bw_word in[], const bw_distribution *self) {
    (void)in, (void)self;
    return bw_word_of(bw_next_double(generator));
}

static const bw_distribution *distribution_of(const int64_t attrs[]) {
    return &bw_families[attrs[FAMILY]][attrs[ROW]];
}

static int parameter_count(const bw_distribution *distribution) {
    return (int)strlen(distribution->parameters);
}

static bool names_distribution(const int64_t attrs[]) {
    if (attrs[FAMILY] < 0 || attrs[FAMILY] >= BW_FAMILY_COUNT || attrs[ROW] < 0) return false;
    for (int64_t row = 0; row <= attrs[ROW]; row++) {
        if (bw_families[attrs[FAMILY]][row].name == NULL) return false;
    }
    return attrs[FAMILY] != BW_NUMPY_FAMILY || bw_has_numpy_distributions();
}

static bw_status infer_parameters(bw_infer *infer) {
    if (!names_distribution(infer->attrs)) return bw_infer_misuse(infer, "a distribution");
    const bw_distribution *distribution = distribution_of(infer->attrs);
    for (int i = 0; i < parameter_count(distribution); i++) {
        const bw_dtype dtype = distribution->parameters[i] == 'f' ? BW_FLOAT64 : BW_INT64;
        if (i >= infer->in_count || infer->in[i]->dtype != dtype)
            return bw_infer_misuse(infer, "the distribution's parameters");
    }
    infer->out->dtype = distribution->dtype;
    return BW_OK;
}

static bw_status infer_draw(bw_infer *infer) {
    BW_TRY(infer_parameters(infer));
    for (int i = 0; i < infer->in_count; i++) {
        if (infer->in[i]->rank != 0) return bw_infer_misuse(infer, "scalars");
    }
    return BW_OK;
}

static __attribute__((noinline)) bw_status borrow_and_draw(const bw_host *host, const int64_t attrs[],
                                                           const uint64_t in[], uint64_t *out,
                                                           bw_error *err) {
    bw_generator *generator = NULL;
    BW_TRY(bw_get_generator(host, attrs[GENERATOR], &generator, err));
    *out = distribution_of(attrs)->sample(generator, in, distribution_of(attrs));
    return BW_OK;
}

/* The rare case is apart, so that the usual one saves no registers for it. */
static bw_status draw_on_scalars(const bw_host *host, const int64_t attrs[], const uint64_t in[],
                                 uint64_t *out, bw_error *err) {
    bw_generator *generator = bw_held_generator(host->generators, attrs[GENERATOR]);
    if (__builtin_expect(generator == NULL, 0)) return borrow_and_draw(host, attrs, in, out, err);
    const bw_distribution *distribution = distribution_of(attrs);
    *out = distribution->sample == bw_sample_uniform ? bw_word_of(bw_next_double(generator))
                                                     : distribution->sample(generator, in, distribution);
    return BW_OK;
}

static bw_status run_draw(const bw_call *call) {
    bw_word in[BW_MOST_PARAMETERS];
    for (int i = 0; i < call->in_count; i++)
        in[i] = bw_in(call, i)->scalar.u64;
    bw_scalar sample = {0};
    BW_TRY(draw_on_scalars(call->host, call->attrs, in, &sample.u64, call->err));
    bw_tensor_set_scalar(bw_out(call, 0), distribution_of(call->attrs)->dtype, sample);
    return BW_OK;
}

static bw_status infer_draw_array(bw_infer *infer) {
    BW_TRY(infer_parameters(infer));
    const int count = parameter_count(distribution_of(infer->attrs));
    if (infer->in_count == count) return bw_infer_misuse(infer, "a size");
    return bw_infer_shape_inputs(infer, count);
}

/* The operands are the result, and then the parameters in its shape. */
static bw_status draw_each(bw_long_draw *draws, const bw_distribution *distribution,
                           const bw_tensor *const operands[], int count) {
    bw_walk walk;
    if (!bw_walk_start(&walk, operands, count)) return BW_OK;
    do {
        for (int64_t i = 0; i < walk.length; i++) {
            BW_TRY(bw_long_draw_count(draws, 1));
            bw_word in[BW_MOST_PARAMETERS];
            for (int operand = 1; operand < count; operand++)
                memcpy(&in[operand - 1], walk.data[operand] + i * walk.step[operand], sizeof(bw_word));
            const bw_scalar sample = {.words = {distribution->sample(draws->generator, in, distribution)}};
            bw_element_copy(distribution->dtype, walk.data[0] + i * walk.step[0], &sample);
        }
    } while (bw_walk_next(&walk));
    return BW_OK;
}

static void fill(bw_generator *generator, const bw_distribution *distribution, const bw_word in[],
                 bw_draw_part *part) {
    if (distribution->fill != NULL) {
        distribution->fill(generator, in, distribution, part);
        return;
    }
    for (int64_t i = 0; i < part->count; i++) /* each narrower dtype has a `fill` */
        ((bw_word *)part->out)[i] = distribution->sample(generator, in, distribution);
}

static bw_status draw_alike(bw_long_draw *draws, const bw_distribution *distribution, const bw_word in[],
                            const bw_tensor *out) {
    const int64_t count = bw_tensor_count(out), size = bw_dtype_size(out->dtype);
    bw_draw_part part = {0};
    for (int64_t done = 0; done < count; done += part.count) {
        part.out = out->data + done * size;
        part.count = count - done < BW_DRAWS_AT_ONCE ? count - done : BW_DRAWS_AT_ONCE;
        BW_TRY(bw_long_draw_count(draws, part.count));
        fill(draws->generator, distribution, in, &part);
    }
    return BW_OK;
}

static bw_status run_draw_array(const bw_call *call) {
    const bw_distribution *distribution = distribution_of(call->attrs);
    const int count = parameter_count(distribution);
    bw_tensor *out = bw_out(call, 0);
    int64_t shape[BW_MAX_RANK];
    const int rank = bw_read_shape_inputs(call, count, shape);
    BW_TRY(bw_tensor_new(distribution->dtype, rank, shape, out, call->err));

    bw_tensor stretched[BW_MOST_PARAMETERS];
    const bw_tensor *operands[1 + BW_MOST_PARAMETERS] = {out};
    bw_word scalars[BW_MOST_PARAMETERS];
    bool are_scalars = true;
    for (int i = 0; i < count; i++) {
        const bw_tensor *parameter = bw_in(call, i);
        if (!bw_broadcast_to(parameter, rank, shape, &stretched[i]))
            return bw_fail(call->err, BW_VALUE_ERROR, "a parameter does not fit the size of the draw");
        operands[1 + i] = &stretched[i];
        scalars[i] = parameter->rank == 0 ? parameter->scalar.u64 : 0;
        are_scalars &= parameter->rank == 0;
    }
    bw_long_draw draws;
    BW_TRY(bw_long_draw_start(&draws, call));
    return are_scalars ? draw_alike(&draws, distribution, scalars, out)
                       : draw_each(&draws, distribution, operands, 1 + count);
}

BW_OP(draw, .inputs = {0, BW_MOST_PARAMETERS}, .attrs = {ATTR_COUNT, ATTR_COUNT}, .results = 1,
      .reads = BW_RESOURCE_GENERATOR, .writes = BW_RESOURCE_GENERATOR, .infer = infer_draw, .run = run_draw,
      .run_on_scalars = draw_on_scalars);

BW_OP(draw_array, .inputs = {1, BW_VARIADIC}, .attrs = {ATTR_COUNT, ATTR_COUNT}, .results = 1,
      .reads = BW_RESOURCE_GENERATOR, .writes = BW_RESOURCE_GENERATOR, .infer = infer_draw_array,
      .run = run_draw_array);
