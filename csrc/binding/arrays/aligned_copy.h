/* A twin is a native copy of a byte-swapped or unaligned array, which the engine reads in its place. */
#ifndef BW_BINDING_ARRAYS_ALIGNED_COPY_H
#define BW_BINDING_ARRAYS_ALIGNED_COPY_H

#include "binding/base/state.h"

#include "core/tensor.h"

/* The twin has gaps where the original has, so that a reshape is a view of both or of neither. */
PyArrayObject *bwpy_twin_of(const bwpy_state *state, PyArrayObject *original, bw_dtype dtype);

/* Moves `view`, a borrowed view of `twin`, to the same elements of the original, and returns that (borrowed).
 */
PyArrayObject *bwpy_move_to_original(PyArrayObject *twin, bw_tensor *view);

#endif
