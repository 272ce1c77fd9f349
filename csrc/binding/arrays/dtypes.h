/* NumPy's dtypes and shapes as the engine's. */
#ifndef BW_BINDING_ARRAYS_DTYPES_H
#define BW_BINDING_ARRAYS_DTYPES_H

#include "binding/base/state.h"

#include "ir/type.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t) && sizeof(long) == sizeof(int64_t),
               "branchwise needs LP64");

/* A bw_dtype, whatever the byte order, or -1 if the engine has none. It sets no exception. */
static inline int bwpy_dtype_of(const PyArray_Descr *descriptor) {
    static const int8_t by_number[] = {
        [NPY_BOOL] = BW_BOOL,      [NPY_BYTE] = BW_INT8,        [NPY_UBYTE] = BW_UINT8,
        [NPY_SHORT] = BW_INT16,    [NPY_USHORT] = BW_UINT16,    [NPY_INT] = BW_INT32,
        [NPY_UINT] = BW_UINT32,    [NPY_LONG] = BW_INT64,       [NPY_ULONG] = BW_UINT64,
        [NPY_LONGLONG] = BW_INT64, [NPY_ULONGLONG] = BW_UINT64, [NPY_FLOAT] = BW_FLOAT32,
        [NPY_DOUBLE] = BW_FLOAT64,
    };
    return (unsigned)descriptor->type_num <= NPY_DOUBLE ? by_number[descriptor->type_num] : -1;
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

/* Converters for "O&". The second writes only the rank and the shape. */
int bwpy_read_dtype(PyObject *object, bw_dtype *dtype);
int bwpy_read_shape(PyObject *object, bw_type *type);

int bwpy_check_rank(Py_ssize_t rank);

#endif
