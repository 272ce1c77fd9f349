#include "binding/arrays/variable.h"
#include "binding/arrays/import.h"
#include "binding/base/objects.h"

static void prepare(bwpy_variable *variable, bw_weight_use use) {
    /* Every view of an array that owns its memory holds a reference to it. */
    bool is_private = Py_REFCNT(variable->array) == 1 &&
                      PyArray_CHKFLAGS(variable->array, NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE);
    bw_weight_prepare(&variable->weight, &variable->tensor, use, is_private);
}

void bwpy_variable_feed(bwpy_variable *variable, bw_weight_use use, bw_tensor *out) {
    prepare(variable, use);
    bw_tensor_share(&variable->tensor, out);
}

static PyObject *not_initialised(void) {
    return PyErr_Format(PyExc_AttributeError, "VariableBase.__init__ was not called");
}

PyObject *bwpy_variable_array(bwpy_variable *variable) {
    if (!variable->array) return not_initialised();
    prepare(variable, BW_WEIGHT_ANY);
    return Py_NewRef(variable->array);
}

static int variable_init(bwpy_variable *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"array", NULL};
    PyArrayObject *array = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:VariableBase", keywords, &PyArray_Type, &array))
        return -1;
    if (self->array) {
        PyErr_SetString(PyExc_RuntimeError, "a Variable cannot be initialised twice");
        return -1;
    }
    if (!PyArray_CheckExact(array) || !PyArray_IS_C_CONTIGUOUS(array) || !bwpy_is_aligned(array)) {
        PyErr_SetString(PyExc_ValueError,
                        "a Variable needs a plain ndarray: C-contiguous, aligned, in native byte order");
        return -1;
    }
    bw_dtype dtype = BW_BOOL;
    if (!bwpy_read_dtype((PyObject *)PyArray_DESCR(array), &dtype) ||
        bwpy_check_rank(PyArray_NDIM(array)) < 0)
        return -1;
    if (bwpy_share_array(bwpy_state_of(Py_TYPE(self)), array, BW_BUFFER_VARIABLE, &self->tensor) < 0)
        return -1;
    self->rank = PyArray_NDIM(array);
    self->array = (PyArrayObject *)Py_NewRef(array);
    return 0;
}

static PyObject *variable_get_array(bwpy_variable *self, void *Py_UNUSED(closure)) {
    return bwpy_variable_array(self);
}

static PyObject *variable_changed(bwpy_variable *self, PyObject *Py_UNUSED(unused)) {
    if (!self->array) return not_initialised();
    prepare(self, BW_WEIGHT_ANY);
    bw_buffer_changed(self->tensor.buffer);
    Py_RETURN_NONE;
}

static PyObject *variable_release(bwpy_variable *self, PyObject *Py_UNUSED(unused)) {
    if (self->array && !bw_buffer_has_one_reference(self->tensor.buffer))
        return PyErr_Format(PyExc_RuntimeError, "a Variable's storage cannot change while a graph reads it");
    bw_tensor_release(&self->tensor);
    self->weight = (bw_weight){0};
    Py_CLEAR(self->array);
    Py_RETURN_NONE;
}

/* An array of numbers is not tracked by the collector, so there is nothing to traverse. */
static void variable_dealloc(bwpy_variable *self) {
    bw_tensor_release(&self->tensor);
    Py_XDECREF(self->array);
    bwpy_free_instance((PyObject *)self);
}

static PyMethodDef variable_methods[] = {
    {"_changed", BWPY_METHOD(variable_changed), METH_NOARGS, "Report a write made through `_array`."},
    {"_release", BWPY_METHOD(variable_release), METH_NOARGS, "Give up the array, as before `__init__`."},
    {0},
};

static PyGetSetDef variable_properties[] = {
    {"_array", (getter)variable_get_array, NULL, NULL, NULL},
    {0},
};

static PyType_Slot variable_slots[] = {
    {Py_tp_doc, "Owns one array as a lasting engine buffer, whose version rises with each write."},
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, variable_init},
    {Py_tp_methods, variable_methods},
    {Py_tp_getset, variable_properties},
    {Py_tp_dealloc, variable_dealloc},
    {0},
};

PyType_Spec bwpy_variable_spec = {
    .name = "branchwise._engine.VariableBase",
    .basicsize = sizeof(bwpy_variable),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_BASETYPE,
    .slots = variable_slots,
};
