#include "binding/arrays/export.h"
#include "binding/arrays/aligned_copy.h"
#include "binding/arrays/import.h"
#include "binding/base/errors.h"
#include "binding/base/objects.h"

#include "core/strided.h"

/* ---- Memory: the base of a result, which gives the buffer back to the pool ---- */

typedef struct {
    PyObject ob_base;
    bw_buffer *buffer;
} bwpy_memory;

static void memory_dealloc(bwpy_memory *self) {
    bw_buffer_release(self->buffer);
    bwpy_free_instance((PyObject *)self);
}

/* NumPy asks for this before it lets `flags.writeable` be set. */
static int memory_get_buffer(bwpy_memory *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, (PyObject *)self, self->buffer->data, (Py_ssize_t)self->buffer->capacity,
                             0, flags);
}

static PyType_Slot memory_slots[] = {
    {Py_tp_doc, "Holds the memory of an array that the engine made."},
    {Py_tp_dealloc, memory_dealloc},
    {Py_bf_getbuffer, memory_get_buffer},
    {0},
};

PyType_Spec bwpy_memory_spec = {
    .name = "branchwise._engine._Memory",
    .basicsize = sizeof(bwpy_memory),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = memory_slots,
};

/* ---- Arrays over existing memory ---- */

/* Steals `base`. */
static PyObject *array_over(PyArray_Descr *descriptor, const bw_tensor *tensor, int rank, PyObject *base,
                            bool is_writable) {
    Py_INCREF(descriptor);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descriptor, rank, (const npy_intp *)tensor->shape,
                                           (const npy_intp *)tensor->strides, tensor->data,
                                           is_writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (!array)
        Py_DECREF(base);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, base) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *array_of_scalar(const bwpy_state *state, const bw_tensor *scalar) {
    PyArray_Descr *descriptor = (PyArray_Descr *)Py_NewRef(state->descriptors[scalar->dtype]);
    PyObject *array = PyArray_Empty(0, NULL, descriptor, 0);
    if (array)
        memcpy(PyArray_DATA((PyArrayObject *)array), scalar->data, (size_t)bw_dtype_size(scalar->dtype));
    return array;
}

PyObject *bwpy_wrap_tensor(const bwpy_state *state, const bw_tensor *tensor, int rank) {
    if (tensor->rank == 0) return array_of_scalar(state, tensor);
    bwpy_memory *memory = PyObject_New(bwpy_memory, state->types[BWPY_MEMORY]);
    if (!memory) return NULL;
    memory->buffer = tensor->buffer;
    bw_buffer_retain(memory->buffer);
    return array_over(state->descriptors[tensor->dtype], tensor, rank, (PyObject *)memory,
                      !bw_tensor_repeats_elements(tensor));
}

static bool is_all_of(PyArrayObject *array, const bw_tensor *tensor, int rank) {
    if (PyArray_BYTES(array) != tensor->data || PyArray_NDIM(array) != rank) return false;
    for (int axis = 0; axis < rank; axis++)
        if (PyArray_DIM(array, axis) != tensor->shape[axis] ||
            (tensor->shape[axis] > 1 && PyArray_STRIDE(array, axis) != tensor->strides[axis]))
            return false;
    return bwpy_dtype_of(PyArray_DESCR(array)) == (int)tensor->dtype;
}

static PyObject *view_of_owner(const bwpy_state *state, const bw_tensor *tensor, int rank) {
    PyArrayObject *owner = tensor->buffer->owner;
    bw_tensor moved;
    if (tensor->buffer->flags & BW_BUFFER_ALIGNED_COPY) {
        bw_tensor_borrow(tensor, &moved);
        owner = bwpy_move_to_original(owner, &moved);
        tensor = &moved;
    }
    if (is_all_of(owner, tensor, rank)) return Py_NewRef(owner);
    bool is_writable = PyArray_ISWRITEABLE(owner) && !bw_tensor_repeats_elements(tensor);
    PyArray_Descr *descriptor = state->descriptors[tensor->dtype];
    if (!PyArray_ISBYTESWAPPED(owner))
        return array_over(descriptor, tensor, rank, Py_NewRef(owner), is_writable);
    descriptor = PyArray_DescrNewByteorder(descriptor, NPY_SWAP);
    PyObject *view = descriptor ? array_over(descriptor, tensor, rank, Py_NewRef(owner), is_writable) : NULL;
    Py_XDECREF(descriptor);
    return view;
}

/* ---- Copies ---- */

PyObject *bwpy_copy_tensor(const bwpy_state *state, const bw_tensor *tensor, int rank) {
    bw_tensor copy;
    bw_error err;
    if (bw_tensor_copy(tensor, &copy, &err) != BW_OK) return bwpy_raise(state, &err);
    PyObject *array = bwpy_wrap_tensor(state, &copy, rank);
    bw_tensor_release(&copy);
    return array;
}

/* A buffer that must be copied. If several tensors use it, the bytes between `begin` and `end` are copied as
 * they lie, so that the tensors overlap as before. A lone tensor is packed. */
struct bwpy_copy {
    const bw_buffer *original;
    const char *begin, *end;
    bool has_several_users;
    bw_buffer *copy; /* NULL until it is needed */
};

static bool needs_copy(const bwpy_exporter *exporter, const bw_tensor *tensor) {
    if (tensor->rank == 0) return false;
    if (tensor->buffer->flags & (BW_BUFFER_VARIABLE | BW_BUFFER_CONSTANT)) return true;
    return exporter->values->stay_in_use && !bw_tensor_is_shared(tensor);
}

/* These come out as writable arrays of their own, whatever else uses their buffer. */
static bool is_copied_alone(const bwpy_exporter *exporter, const bw_tensor *tensor) {
    if (needs_copy(exporter, tensor))
        return bw_tensor_repeats_elements(tensor) || bw_tensor_count(tensor) == 0;
    return !bw_tensor_is_shared(tensor) && bw_tensor_repeats_elements(tensor);
}

static int by_original(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const struct bwpy_copy *)a)->original;
    uintptr_t second = (uintptr_t)((const struct bwpy_copy *)b)->original;
    return (first > second) - (first < second);
}

static void plan_copy(bwpy_exporter *exporter, const bw_tensor *tensor) {
    if (!needs_copy(exporter, tensor) || is_copied_alone(exporter, tensor)) return;
    bw_extent extent = bw_extent_of(tensor);
    exporter->copies[exporter->copy_count++] = (struct bwpy_copy){
        .original = tensor->buffer, .begin = tensor->data + extent.begin, .end = tensor->data + extent.end};
}

static void merge_copies(bwpy_exporter *exporter) {
    struct bwpy_copy *copies = exporter->copies;
    qsort(copies, exporter->copy_count, sizeof *copies, by_original);
    size_t kept = 0;
    for (size_t i = 0; i < exporter->copy_count; i++) {
        if (kept == 0 || copies[kept - 1].original != copies[i].original) {
            copies[kept++] = copies[i];
            continue;
        }
        struct bwpy_copy *merged = &copies[kept - 1];
        merged->begin = Py_MIN(merged->begin, copies[i].begin);
        merged->end = Py_MAX(merged->end, copies[i].end);
        merged->has_several_users = true;
    }
    exporter->copy_count = kept;
}

static bw_status plan_copies(bwpy_exporter *exporter, bw_error *err) {
    const bwpy_values *values = exporter->values;
    size_t tensor_count = 0;
    for (int i = 0; i < values->count; i++)
        tensor_count += values->items[i]->list ? (size_t)values->items[i]->list->length : 1;
    exporter->copies = bw_malloc(tensor_count, sizeof *exporter->copies);
    if (!exporter->copies) return bw_out_of_memory(err);
    for (int i = 0; i < values->count; i++) {
        const bw_list *list = values->items[i]->list;
        if (!list) plan_copy(exporter, &values->items[i]->tensor);
        for (int64_t position = 0; list && position < list->length; position++) {
            bw_tensor item;
            bw_list_borrow(list, position, &item);
            plan_copy(exporter, &item);
        }
    }
    merge_copies(exporter);
    return BW_OK;
}

/* Borrows the elements of `tensor` in the copy of its buffer. */
static bw_status borrow_copy(bwpy_exporter *exporter, const bw_tensor *tensor, bw_tensor *copy,
                             bw_error *err) {
    if (!exporter->copies) BW_TRY(plan_copies(exporter, err));
    struct bwpy_copy key = {.original = tensor->buffer};
    struct bwpy_copy *plan = bsearch(&key, exporter->copies, exporter->copy_count, sizeof key, by_original);
    if (!plan->copy && plan->has_several_users) {
        BW_TRY(bw_buffer_new((size_t)(plan->end - plan->begin), &plan->copy, err));
        memcpy(plan->copy->data, plan->begin, (size_t)(plan->end - plan->begin));
    } else if (!plan->copy) {
        BW_TRY(bw_tensor_copy(tensor, copy, err));
        plan->copy = copy->buffer;
    }
    bw_tensor_borrow(tensor, copy);
    copy->buffer = plan->copy;
    copy->data = plan->copy->data;
    if (plan->has_several_users)
        copy->data += tensor->data - plan->begin;
    else
        bw_tensor_set_contiguous_strides(copy);
    return BW_OK;
}

PyObject *bwpy_export(bwpy_exporter *exporter, const bw_tensor *tensor, int rank) {
    const bwpy_state *state = exporter->state;
    if (is_copied_alone(exporter, tensor)) return bwpy_copy_tensor(state, tensor, rank);
    if (needs_copy(exporter, tensor)) {
        bw_tensor copy;
        bw_error err;
        if (borrow_copy(exporter, tensor, &copy, &err) != BW_OK) return bwpy_raise(state, &err);
        return bwpy_wrap_tensor(state, &copy, rank);
    }
    if (tensor->rank > 0 && (tensor->buffer->flags & BW_BUFFER_FOREIGN))
        return view_of_owner(state, tensor, rank);
    return bwpy_wrap_tensor(state, tensor, rank);
}

void bwpy_exporter_free(bwpy_exporter *exporter) {
    if (!exporter->copies) return;
    for (size_t i = 0; i < exporter->copy_count; i++)
        bw_buffer_release(exporter->copies[i].copy);
    bw_free(exporter->copies);
}
