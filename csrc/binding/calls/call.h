/* One call of an entry: match, feed, run, and build the result. */
#ifndef BW_BINDING_CALLS_CALL_H
#define BW_BINDING_CALLS_CALL_H

#include "binding/calls/entry.h"
#include "binding/calls/loans.h"

/* It holds the entry and all that is fed, whatever other threads or callbacks do to their other holders. */
typedef struct {
    bwpy_entry *entry;
    bwpy_match match;
    PyThreadState *released; /* this thread, if it runs without the GIL, as far as `loans` allow */
    bw_profile *profile;     /* to fill, or NULL */
    bwpy_loans loans;        /* while it runs */
    bwpy_fed fed_on_stack[BWPY_STACK_ITEMS];
} bwpy_call;

/* A call that began must be ended. */
int bwpy_call_begin(bwpy_call *call, bwpy_entry *entry);
void bwpy_call_end(bwpy_call *call);

/* Tests the arguments, then the guards. Returns 1 or 0. */
int bwpy_call_match(bwpy_call *call, const bwpy_arguments *arguments);

/* For a call that matched. */
PyObject *bwpy_call_run(bwpy_call *call);

#endif
