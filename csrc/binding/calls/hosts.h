/* The engine's ways back into Python. Each takes the GIL if need be, and its context is a bwpy_call. */
#ifndef BW_BINDING_CALLS_HOSTS_H
#define BW_BINDING_CALLS_HOSTS_H

#include "binding/calls/call.h"

#include "ir/op.h"

bw_status bwpy_host_callback(void *context, const bw_call *op);
bw_status bwpy_host_raise(void *context, const bw_call *op);
bw_status bwpy_host_poll(void *context, bw_error *err);
bw_status bwpy_host_borrow(void *context, int64_t number, bw_error *err);
void bwpy_host_give_back(void *context);

/* Takes the GIL, and the generators back. */
void bwpy_enter_python(bwpy_call *call);

/* This one needs no GIL. */
int64_t bwpy_host_calls_left(void *context);

#endif
