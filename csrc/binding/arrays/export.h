/* Tensors as NumPy arrays: by view, by handing the buffer over, or by copy. */
#ifndef BW_BINDING_ARRAYS_EXPORT_H
#define BW_BINDING_ARRAYS_EXPORT_H

#include "binding/base/state.h"

#include "core/value.h"

/* What one template is built from. */
typedef struct {
    bw_value *const *items;
    int count;
    bool stay_in_use; /* by the engine, as a host's arguments do */
} bwpy_values;

/* Exports tensors among `values`, list items included, so that those that share a buffer still share memory.
 * Set the first two fields and zero the rest. */
typedef struct {
    const bwpy_state *state;
    const bwpy_values *values;
    struct bwpy_copy *copies; /* sorted by buffer; made when the first is needed */
    size_t copy_count;
} bwpy_exporter;

/* `rank` is the tensor's, or 0 for a 0-d array of its only element. */
PyObject *bwpy_export(bwpy_exporter *exporter, const bw_tensor *tensor, int rank);
void bwpy_exporter_free(bwpy_exporter *exporter);

/* A writable array over an owned tensor's own buffer, which it retains. A scalar is copied. */
PyObject *bwpy_wrap_tensor(const bwpy_state *state, const bw_tensor *tensor, int rank);

/* A new C-contiguous array with the contents of any tensor. */
PyObject *bwpy_copy_tensor(const bwpy_state *state, const bw_tensor *tensor, int rank);

#endif
