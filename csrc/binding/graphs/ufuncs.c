#include "binding/graphs/ufuncs.h"
#include "binding/arrays/dtypes.h"
#include "binding/base/errors.h"

#define NO_IMPORT_UFUNC
#include <fenv.h>
#include <numpy/ufuncobject.h>

#include "ops/foreign/foreign.h"

enum { FLOAT_ERRORS = FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID };

typedef struct {
    bw_foreign_loop base;
    PyObject *ufunc; /* never released, since any graph may hold the loop's number */
    PyUFuncGenericFunction function;
    void *data;
} ufunc_loop;

/* Only this thread writes to its own state, so reading that needs no GIL. */
static bool has_pending_exception(void) {
    const PyThreadState *thread = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030C0000
    return thread != NULL && thread->current_exception != NULL;
#else
    return thread != NULL && thread->curexc_type != NULL;
#endif
}

/* A loop that raises or warns takes the GIL by itself, and leaves the exception pending. */
static bool run_loop(const bw_foreign_loop *base, char *data[], const int64_t sizes[], const int64_t steps[],
                     bool may_raise) {
    const ufunc_loop *loop = (const ufunc_loop *)base;
    /* SciPy would report the flags of earlier ops as its own errors. */
    if (fetestexcept(FLOAT_ERRORS)) feclearexcept(FLOAT_ERRORS);
    loop->function(data, (const npy_intp *)sizes, (const npy_intp *)steps, loop->data);
    if (!has_pending_exception()) return true;
    if (!may_raise) {
        PyGILState_STATE held = PyGILState_Ensure();
        PyErr_Clear();
        PyGILState_Release(held);
    }
    return false;
}

static int refuse(const PyUFuncObject *ufunc, const char *problem) {
    PyErr_Format(PyExc_NotImplementedError, "the ufunc `%s` %s", ufunc->name ? ufunc->name : "?", problem);
    return -1;
}

static int read_dtypes(const PyUFuncObject *ufunc, int row, bw_foreign_loop *loop) {
    if (ufunc->nin < 1 || ufunc->nout < 1 || ufunc->nout > BW_MAX_RESULTS || ufunc->nargs > BW_LOOP_OPERANDS)
        return refuse(ufunc, "has too few or too many operands for a graph");
    loop->in_count = ufunc->nin;
    loop->out_count = ufunc->nout;
    for (int i = 0; i < ufunc->nargs; i++) {
        PyArray_Descr *descriptor = PyArray_DescrFromType(ufunc->types[row * ufunc->nargs + i]);
        if (!descriptor) return -1;
        int dtype = bwpy_dtype_of(descriptor);
        Py_DECREF(descriptor);
        if (dtype < 0) return refuse(ufunc, "would run on a dtype that is not supported");
        loop->dtypes[i] = (bw_dtype)dtype;
    }
    return 0;
}

static int read_cores(const PyUFuncObject *ufunc, bw_foreign_loop *loop) {
    if (!ufunc->core_enabled) return 0;
    for (int i = 0; i < ufunc->nargs; i++) {
        loop->core_ranks[i] = ufunc->core_num_dims[i];
        loop->core_starts[i] = loop->core_axis_count;
        if (loop->core_axis_count + loop->core_ranks[i] > BW_LOOP_CORE_AXES)
            return refuse(ufunc, "has too many core dimensions for a graph");
        for (int axis = 0; axis < loop->core_ranks[i]; axis++)
            loop->core_dimensions[loop->core_axis_count++] =
                ufunc->core_dim_ixs[ufunc->core_offsets[i] + axis];
    }
    loop->dimension_count = ufunc->core_num_dim_ix;
    for (int dimension = 0; dimension < loop->dimension_count; dimension++)
        loop->fixed_sizes[dimension] = ufunc->core_dim_sizes[dimension];
    return 0;
}

static int describe(PyUFuncObject *ufunc, int row, const char *name, ufunc_loop *loop) {
    if (row < 0 || row >= ufunc->ntypes || !ufunc->functions || !ufunc->functions[row])
        return refuse(ufunc, "does not publish its loop");
    loop->function = ufunc->functions[row];
    loop->data = ufunc->data ? ufunc->data[row] : NULL;
    loop->base.run = run_loop;
    snprintf(loop->base.name, sizeof loop->base.name, "%s", name);
    return read_dtypes(ufunc, row, &loop->base) < 0 ? -1 : read_cores(ufunc, &loop->base);
}

PyObject *bwpy_add_ufunc_loop(PyObject *module, PyObject *args) {
    const bwpy_state *state = PyModule_GetState(module);
    PyObject *ufunc = NULL;
    int row = 0;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "O!is:add_ufunc_loop", state->ufunc_type, &ufunc, &row, &name)) return NULL;
    ufunc_loop *loop = PyMem_RawCalloc(1, sizeof *loop);
    if (!loop) return PyErr_NoMemory();
    int64_t number = 0;
    bw_error err;
    if (describe((PyUFuncObject *)ufunc, row, name, loop) < 0 ||
        bwpy_check(state, bw_foreign_loop_add(&loop->base, &number, &err), &err) < 0) {
        PyMem_RawFree(loop);
        return NULL;
    }
    loop->ufunc = Py_NewRef(ufunc);
    return PyLong_FromLongLong(number);
}
