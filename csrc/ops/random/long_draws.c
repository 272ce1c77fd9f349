#include "ops/random/long_draws.h"

#include "core/clock.h"

enum { POLL_INTERVAL_NS = 20000000 };

bw_status bw_long_draw_poll(bw_long_draw *self) {
    const bw_call *call = self->call;
    const int64_t now_ns = bw_coarse_now_nanoseconds();
    self->draws_left = BW_DRAWS_AT_ONCE;
    if (self->next_poll_ns == 0) self->next_poll_ns = now_ns + POLL_INTERVAL_NS;
    if (now_ns < self->next_poll_ns) return BW_OK;
    self->next_poll_ns = 0;
    BW_TRY(call->host->poll(call->host->context, call->err));
    return bw_get_generator(call->host, call->attrs[0], &self->generator, call->err);
}
