/* Lends the user's random generators to a run. All of this needs the GIL. */
#ifndef BW_BINDING_CALLS_LOANS_H
#define BW_BINDING_CALLS_LOANS_H

#include "binding/base/state.h"

#include "ops/random/generators.h"

typedef struct bwpy_loan bwpy_loan;

/* With `lent.count` zero and `needs_gil` false, it is empty. */
typedef struct {
    bw_generators lent;
    bwpy_loan *loans[BW_MOST_GENERATORS]; /* in the same order */
    bool needs_gil;                       /* one is Python's, which has no other lock */
} bwpy_loans;

/* Lets others draw, and must come before any Python code runs. bwpy_loans_add or bwpy_loans_end follows. */
void bwpy_loans_pause(bwpy_loans *self);

/* Takes a `random.Random`, or a tuple: a bit generator, its capsule and lock, and a RandomState or None.
 * Waits for that one, and gives up those of the others that it would have to wait for. On failure it gives up
 * all. */
int bwpy_loans_add(bwpy_loans *self, int64_t number, PyObject *parts);

/* Keeps any exception that is set. */
void bwpy_loans_end(bwpy_loans *self);

/* The module's functions. */
PyObject *bwpy_distributions(PyObject *module, PyObject *args);
PyObject *bwpy_try_generator(PyObject *module, PyObject *parts);

#endif
