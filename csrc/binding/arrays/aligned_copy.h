/* An aligned copy in the machine's byte order, which the engine reads in place of an array that is not so. */
#ifndef BW_BINDING_ARRAYS_ALIGNED_COPY_H
#define BW_BINDING_ARRAYS_ALIGNED_COPY_H

#include "binding/base/state.h"

#include "core/tensor.h"

/* The copy has gaps where the original has, so that a reshape is a view of both or of neither. */
PyArrayObject *bwpy_aligned_copy(const bwpy_state *state, PyArrayObject *original, bw_dtype dtype);

/* Moves `view`, a borrowed view of `copy`, to the same elements of the original, and returns that (borrowed).
 */
PyArrayObject *bwpy_move_to_original(PyArrayObject *copy, bw_tensor *view);

#endif
