/* NumPy's dtypes and shapes as the engine's. */
#ifndef BW_BINDING_ARRAYS_DTYPES_H
#define BW_BINDING_ARRAYS_DTYPES_H

#include "binding/base/state.h"

#include "ir/type.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t) && sizeof(long) == sizeof(int64_t),
               "branchwise needs LP64");

/* A bw_dtype, whatever the byte order, or -1 if the engine has none. It sets no exception. */
static inline int bwpy_dtype_of(const PyArray_Descr *descriptor) {
    /* One more than the dtype, so that a gap means none. Two of NumPy's types are each 64-bit integer. */
#define BWPY_NUMBERED(dtype, ...) [NPY_##dtype] = BW_##dtype + 1,
    static const int8_t by_number[] = {BW_DTYPES(BWPY_NUMBERED)[NPY_LONGLONG] = BW_INT64 + 1,
                                       [NPY_ULONGLONG] = BW_UINT64 + 1};
    return (unsigned)descriptor->type_num < sizeof by_number ? by_number[descriptor->type_num] - 1 : -1;
}

static inline const int64_t *bwpy_shape_of(PyArrayObject *array) {
    return (const int64_t *)PyArray_DIMS(array);
}

/* A negative size in `declared` is any size. */
static inline bool bwpy_sizes_fit(int rank, const int64_t declared[], const int64_t actual[]) {
    for (int axis = 0; axis < rank; axis++)
        if (declared[axis] >= 0 && declared[axis] != actual[axis]) return false;
    return true;
}

/* NumPy's number for a dtype. */
int bwpy_type_number(bw_dtype dtype);

/* The engine's table, as _engine.DTYPE_TABLE. */
PyObject *bwpy_dtype_table(void);

/* Converters for "O&". The second writes only the rank and the shape. */
int bwpy_read_dtype(PyObject *object, bw_dtype *dtype);
int bwpy_read_shape(PyObject *object, bw_type *type);

int bwpy_check_rank(Py_ssize_t rank);

#endif
