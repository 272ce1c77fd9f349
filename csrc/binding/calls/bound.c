/* Bound: a callable with its first argument fixed. */
#include "binding/base/objects.h"
#include "binding/base/vectorcall.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *function;
    PyObject *instance;
} bwpy_bound;

/* For callers that left no spare slot in front of their arguments. */
static PyObject *call_with_copied_arguments(PyObject *function, PyObject *instance, PyObject *const *args,
                                            Py_ssize_t count, PyObject *names) {
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    PyObject *on_stack[BWPY_STACK_ITEMS];
    PyObject **all = bwpy_scratch(on_stack, sizeof on_stack, total + 1, sizeof(PyObject *));
    if (!all) return NULL;
    all[0] = instance;
    for (Py_ssize_t i = 0; i < total; i++)
        all[i + 1] = args[i];
    PyObject *result = PyObject_Vectorcall(function, all, (size_t)count + 1, names);
    bwpy_scratch_free(on_stack, all);
    return result;
}

static PyObject *bound_vectorcall(PyObject *object, PyObject *const *args, size_t flagged_count,
                                  PyObject *names) {
    if (bwpy_vectorcall_was_overridden(object))
        return PyObject_Vectorcall(object, args, flagged_count, names);
    bwpy_bound *self = (bwpy_bound *)object;
    if (!self->function) return PyErr_Format(PyExc_TypeError, "Bound.__init__ was not called");
    if (Py_EnterRecursiveCall(" while calling a bound function")) return NULL;

    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    PyObject *function = Py_NewRef(self->function);
    PyObject *instance = Py_NewRef(self->instance);
    PyObject *result = NULL;
    if (flagged_count & PY_VECTORCALL_ARGUMENTS_OFFSET) {
        PyObject **all = (PyObject **)args - 1;
        PyObject *displaced = all[0];
        all[0] = instance;
        result = PyObject_Vectorcall(function, all, (size_t)count + 1, names);
        all[0] = displaced;
    } else {
        result = call_with_copied_arguments(function, instance, args, count, names);
    }
    Py_DECREF(function);
    Py_DECREF(instance);
    Py_LeaveRecursiveCall();
    return result;
}

static PyObject *bound_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    bwpy_bound *self = (bwpy_bound *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    bwpy_inherit_vectorcall(type);
    self->vectorcall = bound_vectorcall;
    return (PyObject *)self;
}

static int bound_init(bwpy_bound *self, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"function", "instance", NULL};
    PyObject *function = NULL;
    PyObject *instance = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO:Bound", names, &function, &instance)) return -1;
    Py_XSETREF(self->instance, Py_NewRef(instance));
    Py_XSETREF(self->function, Py_NewRef(function));
    return 0;
}

static int bound_traverse(bwpy_bound *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->function);
    Py_VISIT(self->instance);
    return 0;
}

static int bound_clear(bwpy_bound *self) {
    Py_CLEAR(self->function);
    Py_CLEAR(self->instance);
    return 0;
}

static void bound_dealloc(PyObject *self) {
    bwpy_dealloc_collected(self, bound_dealloc, (inquiry)bound_clear);
}

static PyMemberDef bound_members[] = {
    {"__func__", T_OBJECT_EX, offsetof(bwpy_bound, function), READONLY, NULL},
    {"__self__", T_OBJECT_EX, offsetof(bwpy_bound, instance), READONLY, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(bwpy_bound, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot bound_slots[] = {
    {Py_tp_doc, "A callable with its first argument fixed, as cheap to call as a method."},
    {Py_tp_new, bound_new},
    {Py_tp_init, bound_init},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_members, bound_members},
    {Py_tp_traverse, bound_traverse},
    {Py_tp_clear, bound_clear},
    {Py_tp_dealloc, bound_dealloc},
    {0},
};

PyType_Spec bwpy_bound_spec = {
    .name = "branchwise._engine.Bound",
    .basicsize = sizeof(bwpy_bound),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = bound_slots,
};
