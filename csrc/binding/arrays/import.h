/* NumPy arrays as tensors, without a copy. */
#ifndef BW_BINDING_ARRAYS_IMPORT_H
#define BW_BINDING_ARRAYS_IMPORT_H

#include "binding/arrays/dtypes.h"

/* Whether the engine can read the elements where they are. */
static inline bool bwpy_is_aligned(PyArrayObject *array) {
    return PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
}

/* `value` as an aligned ndarray of `dtype`, cast as by `astype` and copied only if it must be. */
PyArrayObject *bwpy_as_aligned(const bwpy_state *state, PyObject *value, bw_dtype dtype);

/* A borrowed tensor without a buffer. The rank must be one that the engine supports. */
void bwpy_borrow_array(PyArrayObject *array, bw_dtype dtype, bw_tensor *out);

/* An owned tensor over an aligned array's memory, of shape (1,) if the array is 0-d. The buffer is shared,
 * has `flags` too, and names the array as its owner, which the caller must keep alive for as long. */
int bwpy_share_array(const bwpy_state *state, PyArrayObject *array, uint32_t flags, bw_tensor *out);

#endif
