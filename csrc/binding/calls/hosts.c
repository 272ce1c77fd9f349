#include "binding/calls/hosts.h"
#include "binding/arrays/import.h"
#include "binding/base/errors.h"

#include <time.h>

#include "core/strided.h"

static void take_gil(const bwpy_call *call) {
    if (call->released && !call->loans.needs_gil) PyEval_RestoreThread(call->released);
}

static void drop_gil(const bwpy_call *call) {
    if (call->released && !call->loans.needs_gil) PyEval_SaveThread();
}

void bwpy_enter_python(bwpy_call *call) {
    take_gil(call);
    bwpy_loans_end(&call->loans);
}

/* An exception waits in the thread's state until the run has unwound. */
static bw_status leave_python(const bwpy_call *call, bw_status if_raised, bw_error *err) {
    bool raised = PyErr_Occurred() != NULL;
    drop_gil(call);
    return raised ? bw_fail(err, if_raised, "Python raised an exception") : BW_OK;
}

static PyObject *call_host(bwpy_call *call, const bw_call *op) {
    int64_t number = op->attrs[0];
    if (number < 0 || number >= call->entry->host_count)
        return PyErr_Format(PyExc_ValueError, "there is no host %lld", (long long)number);
    const bwpy_host *host = &call->entry->hosts[number];
    bwpy_values values = {.items = op->in, .count = op->in_count, .stay_in_use = true};
    bool was_bypassing = bwpy_bypass;
    bwpy_bypass = false;
    PyObject *arguments = bwpy_template_build(&host->arguments, &call->match, &values);
    PyObject *result = arguments ? PyObject_CallObject(host->function, arguments) : NULL;
    Py_XDECREF(arguments);
    bwpy_bypass = was_bypassing;
    return result;
}

static int check_result(PyArrayObject *array, const bw_type *type, int position) {
    bool same_dtype = bwpy_dtype_of(PyArray_DESCR(array)) == (int)type->dtype;
    if (same_dtype && PyArray_NDIM(array) == type->rank &&
        bwpy_sizes_fit(type->rank, type->shape, bwpy_shape_of(array)))
        return 0;
    PyObject *shape = PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array));
    if (shape)
        PyErr_Format(same_dtype ? PyExc_ValueError : PyExc_TypeError,
                     "result %d of a callback is declared as %s of shape %s, but is %S of shape %S", position,
                     bw_dtype_name(type->dtype), bw_shape_text(type->rank, type->shape).text,
                     PyArray_DESCR(array), shape);
    Py_XDECREF(shape);
    return -1;
}

static int copy_result(const bwpy_state *state, PyObject *result, const bw_call *op, int position) {
    const bw_type *type = &op->out_types[position];
    PyObject *array = PyArray_FROM_O(result);
    if (!array) return -1;
    int status = check_result((PyArrayObject *)array, type, position);
    PyArrayObject *aligned = status == 0 ? bwpy_as_aligned(state, array, type->dtype) : NULL;
    Py_DECREF(array);
    if (!aligned) return -1;
    bw_tensor borrowed;
    bwpy_borrow_array(aligned, type->dtype, &borrowed);
    status = bwpy_check(state, bw_tensor_copy(&borrowed, bw_out(op, position), op->err), op->err);
    Py_DECREF(aligned);
    return status;
}

static void copy_results(const bwpy_state *state, PyObject *returned, const bw_call *op) {
    PyObject *results = bwpy_as_tuple(returned);
    if (!results) return;
    if (PyTuple_GET_SIZE(results) == op->out_count) {
        for (int i = 0; i < op->out_count; i++)
            if (copy_result(state, PyTuple_GET_ITEM(results, i), op, i) < 0) break;
    } else {
        PyErr_Format(PyExc_ValueError, "a callback is declared with %d results, but returned %zd",
                     op->out_count, PyTuple_GET_SIZE(results));
    }
    Py_DECREF(results);
}

bw_status bwpy_host_callback(void *context, const bw_call *op) {
    bwpy_call *call = context;
    bwpy_enter_python(call);
    PyObject *returned = call_host(call, op);
    if (returned && op->out_count > 0) copy_results(call->match.state, returned, op);
    Py_XDECREF(returned);
    return leave_python(call, BW_HOST_EXCEPTION, op->err);
}

bw_status bwpy_host_raise(void *context, const bw_call *op) {
    bwpy_call *call = context;
    bwpy_enter_python(call);
    PyObject *exception = call_host(call, op);
    if (exception) bwpy_raise_returned(exception, "the host of a raise");
    Py_XDECREF(exception);
    return leave_python(call, BW_HOST_EXCEPTION, op->err);
}

static bool has_other_threads(void) {
    return PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get())) != NULL;
}

bw_status bwpy_host_poll(void *context, bw_error *err) {
    bwpy_call *call = context;
    const bool had_loans = call->loans.lent.count > 0;
    bwpy_enter_python(call);
    PyErr_CheckSignals();
    const bool may_be_awaited = had_loans && has_other_threads();
    const bw_status status = leave_python(call, BW_INTERRUPT, err);
    /* Locks are not fair: a thread that waits for one needs time to wake, or the next draw has it again. */
    if (may_be_awaited) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return status;
}

bw_status bwpy_host_borrow(void *context, int64_t number, bw_error *err) {
    bwpy_call *call = context;
    take_gil(call);
    bwpy_loans_pause(&call->loans);
    PyObject *parts = call_host(call, &(bw_call){.attrs = &number});
    if (parts)
        bwpy_loans_add(&call->loans, number, parts);
    else
        bwpy_loans_end(&call->loans);
    Py_XDECREF(parts);
    return leave_python(call, BW_HOST_EXCEPTION, err);
}

void bwpy_host_give_back(void *context) {
    bwpy_enter_python(context);
    drop_gil(context);
}

int64_t bwpy_host_calls_left(void *context) {
    const bwpy_call *call = context;
    const PyThreadState *thread = call->released ? call->released : PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030C0000
    return thread->py_recursion_remaining;
#else
    return thread->recursion_remaining;
#endif
}
