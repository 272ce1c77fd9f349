/* Lets Ctrl-C stop an op that draws many times. A watch will not do, since each poll returns the generator.
 */
#ifndef BW_OPS_RANDOM_LONG_DRAWS_H
#define BW_OPS_RANDOM_LONG_DRAWS_H

#include "ops/random/generators.h"

enum { BW_DRAWS_AT_ONCE = 1 << 12 };

typedef struct bw_long_draw {
    const bw_call *call; /* its first attribute names the generator */
    bw_generator *generator;
    int64_t draws_left;   /* before the clock is read */
    int64_t next_poll_ns; /* zero until then */
} bw_long_draw;

static inline bw_status bw_long_draw_start(bw_long_draw *self, const bw_call *call) {
    *self = (bw_long_draw){.call = call, .draws_left = BW_DRAWS_AT_ONCE};
    return bw_get_generator(call->host, call->attrs[0], &self->generator, call->err);
}

bw_status bw_long_draw_poll(bw_long_draw *self);

/* Comes before so many draws, and may change `generator`. */
static inline bw_status bw_long_draw_count(bw_long_draw *self, int64_t draws) {
    self->draws_left -= draws;
    return __builtin_expect(self->draws_left < 0, 0) ? bw_long_draw_poll(self) : BW_OK;
}

#endif
