/* A Builder's state, and the exchange of its Values and Regions with Python. */
#ifndef BW_BINDING_GRAPHS_HANDLES_H
#define BW_BINDING_GRAPHS_HANDLES_H

#include "binding/base/objects.h"
#include "binding/graphs/value.h"

#include "ir/builder.h"

/* It holds nothing that could hold it, so it needs no collector. */
typedef struct {
    PyObject ob_base;
    const bwpy_state *state;
    bw_builder *builder;
    bool is_spent;
    bwpy_value **values; /* by id; NULL for one that Python has not seen */
    size_t value_capacity;
} bwpy_builder;

/* Ask after reading the arguments, which can run Python code. */
int bwpy_check_unspent(const bwpy_builder *self);

/* Marks the builder as spent and cuts its Values loose. */
void bwpy_spend(bwpy_builder *self);

/* The one Value of `ssa`, and a tuple of such. */
PyObject *bwpy_wrap_ssa(bwpy_builder *self, bw_ssa *ssa);
PyObject *bwpy_wrap_ssas(bwpy_builder *self, bw_ssa *const ssas[], int count);

bw_ssa *bwpy_read_ssa(const bwpy_builder *self, PyObject *value);
bw_region *bwpy_read_region(const bwpy_builder *self, PyObject *region);

/* Declare one with BWPY_SSAS, which zeroes it and frees it at the end of its scope. */
typedef struct {
    bw_ssa **items;
    int count;
    bw_ssa *on_stack[BWPY_STACK_ITEMS];
} bwpy_ssas;

#define BWPY_SSAS(name) __attribute__((cleanup(bwpy_ssas_free))) bwpy_ssas name = {0}

int bwpy_ssas_reserve(bwpy_ssas *ssas, int count);
int bwpy_read_ssas(const bwpy_builder *self, PyObject *sequence, bwpy_ssas *ssas);
int bwpy_read_ssas_or_none(const bwpy_builder *self, PyObject *sequence, bwpy_ssas *ssas); /* None is NULL */
/* Reads two sequences of one length, in which None becomes NULL. */
int bwpy_read_ssa_pair(const bwpy_builder *self, PyObject *first_sequence, PyObject *second_sequence,
                       bwpy_ssas *first, bwpy_ssas *second);
void bwpy_ssas_free(bwpy_ssas *ssas);

#endif
