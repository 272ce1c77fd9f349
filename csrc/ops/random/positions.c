/* draw_positions: `count` different positions below `total`, as a shuffle or a sample picks them. */
#include "ops/layout.h"
#include "ops/random/distributions.h"
#include "ops/random/long_draws.h"

enum { GENERATOR, METHOD, ATTR_COUNT };
enum { NUMPY_SHUFFLE, NUMPY_CHOICE, NUMPY_UNSHUFFLED_CHOICE, PYTHON_SHUFFLE, PYTHON_SAMPLE, METHOD_COUNT };

typedef uint64_t (*index_source)(bw_generator *generator, uint64_t most);

typedef struct request {
    bw_long_draw draws;
    int64_t total, count;
    int64_t *out;
    bw_buffer *scratch; /* or NULL */
    bw_error *err;
} request;

/* Writes 0, `step`, 2 * `step` and so on. */
static bw_status count_up(request *self, int64_t items[], int64_t count, int64_t step) {
    for (int64_t first = 0; first < count; first += BW_DRAWS_AT_ONCE) {
        const int64_t end = count - first < BW_DRAWS_AT_ONCE ? count : first + BW_DRAWS_AT_ONCE;
        BW_TRY(bw_long_draw_count(&self->draws, end - first));
        for (int64_t i = first; i < end; i++)
            items[i] = i * step;
    }
    return BW_OK;
}

/* Gives a list of all the positions, in order. */
static bw_status list_all(request *self, int64_t **all) {
    int64_t bytes;
    BW_TRY(bw_shape_bytes(BW_INT64, 1, &self->total, &bytes, self->err));
    BW_TRY(bw_buffer_new((size_t)bytes, &self->scratch, self->err));
    *all = (int64_t *)self->scratch->data;
    return count_up(self, *all, self->total, 1);
}

/* Fisher and Yates's shuffle, from the end, until the items from `first` on are settled. */
static bw_status shuffle(request *self, index_source draw, int64_t items[], int64_t first, int64_t end) {
    for (int64_t i = end - 1; i >= first && i > 0; i--) {
        BW_TRY(bw_long_draw_count(&self->draws, 1));
        const uint64_t other = draw(self->draws.generator, (uint64_t)i);
        const int64_t item = items[other];
        items[other] = items[i];
        items[i] = item;
    }
    return BW_OK;
}

static bw_status take_shuffled_tail(request *self, index_source draw) {
    const int64_t first = self->total - self->count;
    int64_t *all = self->out;
    BW_TRY(first == 0 ? count_up(self, all, self->total, 1) : list_all(self, &all));
    BW_TRY(shuffle(self, draw, all, first, self->total));
    if (first > 0) memcpy(self->out, all + first, (size_t)self->count * sizeof *all);
    return BW_OK;
}

/* Open addressing, at most half full. A cell holds its position plus one. */
typedef struct position_set {
    uint64_t *cells;
    int bits;
} position_set;

static bw_status open_set(request *self, position_set *set) {
    set->bits = 65 - __builtin_clzll((uint64_t)self->count | 1);
    const size_t bytes = sizeof *set->cells << set->bits;
    BW_TRY(bw_buffer_new(bytes, &self->scratch, self->err));
    set->cells = (uint64_t *)self->scratch->data;
    return count_up(self, (int64_t *)set->cells, INT64_C(1) << set->bits, 0);
}

/* False if it was there. */
static bool add_position(const position_set *set, uint64_t position) {
    const uint64_t mask = ((uint64_t)1 << set->bits) - 1;
    uint64_t cell = (position * 0x9E3779B97F4A7C15U) >> (64 - set->bits);
    while (set->cells[cell] != 0 && set->cells[cell] != position + 1)
        cell = (cell + 1) & mask;
    const bool is_new = set->cells[cell] == 0;
    set->cells[cell] = position + 1;
    return is_new;
}

/* Floyd's algorithm, unless a good share of many is wanted. */
static bw_status choose_as_numpy(request *self, bool is_shuffled) {
    if (self->total > 10000 && self->count > self->total / (is_shuffled ? 50 : 20))
        return take_shuffled_tail(self, bw_draw_by_multiplying);
    position_set taken;
    BW_TRY(open_set(self, &taken));
    for (int64_t i = 0; i < self->count; i++) {
        BW_TRY(bw_long_draw_count(&self->draws, 1));
        const uint64_t most = (uint64_t)(self->total - self->count + i);
        const uint64_t drawn = bw_draw_by_multiplying(self->draws.generator, most);
        const bool is_new = add_position(&taken, drawn);
        if (!is_new) add_position(&taken, most);
        self->out[i] = (int64_t)(is_new ? drawn : most);
    }
    return is_shuffled ? shuffle(self, bw_draw_by_multiplying, self->out, 0, self->count) : BW_OK;
}

/* Python draws from a list of what is left if that is smaller than its set of the taken would be. */
static bool python_lists_all(const request *self) {
    int64_t cells = 0;
    if (self->count > 5) {
        for (cells = 4; cells < 3 * self->count;)
            cells *= 4;
    }
    return self->total <= 21 + cells;
}

static bw_status sample_as_python(request *self) {
    if (python_lists_all(self)) {
        int64_t *left = NULL;
        BW_TRY(list_all(self, &left));
        for (int64_t i = 0, last = self->total - 1; i < self->count; i++, last--) {
            BW_TRY(bw_long_draw_count(&self->draws, 1));
            const uint64_t drawn = bw_draw_as_python(self->draws.generator, (uint64_t)last);
            self->out[i] = left[drawn];
            left[drawn] = left[last];
        }
        return BW_OK;
    }
    position_set taken;
    BW_TRY(open_set(self, &taken));
    for (int64_t i = 0; i < self->count;) {
        BW_TRY(bw_long_draw_count(&self->draws, 1));
        const uint64_t drawn = bw_draw_as_python(self->draws.generator, (uint64_t)self->total - 1);
        if (add_position(&taken, drawn)) self->out[i++] = (int64_t)drawn;
    }
    return BW_OK;
}

static bw_status pick(request *self, int64_t method) {
    if (method == NUMPY_SHUFFLE) return take_shuffled_tail(self, bw_draw_by_masking);
    if (method == PYTHON_SHUFFLE) return take_shuffled_tail(self, bw_draw_as_python);
    return method == PYTHON_SAMPLE ? sample_as_python(self) : choose_as_numpy(self, method == NUMPY_CHOICE);
}

static bw_status infer_positions(bw_infer *infer) {
    const int64_t method = infer->attrs[METHOD];
    if (method < 0 || method >= METHOD_COUNT || (method < PYTHON_SHUFFLE && !bw_has_numpy_distributions()))
        return bw_infer_misuse(infer, "a method");
    BW_TRY(bw_infer_expect_integer(infer, 0));
    infer->out->dtype = BW_INT64;
    return bw_infer_shape_inputs(infer, 1);
}

static bw_status run_positions(const bw_call *call) {
    request self = {.total = bw_in_integer(call, 0), .count = bw_in_integer(call, 1), .err = call->err};
    if (self.count > self.total) return bw_fail(call->err, BW_VALUE_ERROR, "the sample is too large");
    BW_TRY(bw_tensor_new(BW_INT64, 1, &self.count, bw_out(call, 0), call->err));
    self.out = (int64_t *)bw_out(call, 0)->data;
    BW_TRY(bw_long_draw_start(&self.draws, call));
    const bw_status status = pick(&self, call->attrs[METHOD]);
    bw_buffer_release(self.scratch);
    return status;
}

BW_OP(draw_positions, .inputs = {2, 2}, .attrs = {ATTR_COUNT, ATTR_COUNT}, .results = 1,
      .reads = BW_RESOURCE_GENERATOR, .writes = BW_RESOURCE_GENERATOR, .infer = infer_positions,
      .run = run_positions);
