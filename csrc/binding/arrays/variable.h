/* VariableBase: one array as a lasting engine buffer. */
#ifndef BW_BINDING_ARRAYS_VARIABLE_H
#define BW_BINDING_ARRAYS_VARIABLE_H

#include "binding/base/state.h"

#include "kernels/linalg/weights.h"

typedef struct {
    PyObject ob_base;
    /* NULL if there is none. It stays while the buffer is shared, so a run needs to hold only the Variable.
     */
    PyArrayObject *array;
    int rank; /* the tensor's, except that a 0-d array has shape (1,) there */
    bw_tensor tensor;
    bw_weight weight; /* guarded by the GIL */
} bwpy_variable;

static inline bool bwpy_is_variable(const bwpy_state *state, PyObject *object) {
    return PyObject_TypeCheck(object, state->types[BWPY_VARIABLE]) &&
           ((bwpy_variable *)object)->array != NULL;
}

/* The only two ways to the data, which may be packed in between. The array is a new reference. */
void bwpy_variable_feed(bwpy_variable *variable, bw_weight_use use, bw_tensor *out);
PyObject *bwpy_variable_array(bwpy_variable *variable);

#endif
