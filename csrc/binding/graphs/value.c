#include "binding/graphs/value.h"
#include "binding/arrays/export.h"
#include "binding/base/objects.h"

bwpy_value *bwpy_value_new(const bwpy_state *state, const PyObject *builder, bw_ssa *ssa) {
    bwpy_value *self = (bwpy_value *)PyType_GenericAlloc(state->types[BWPY_VALUE], 0);
    if (!self) return NULL;
    self->builder = builder;
    self->id = ssa->id;
    self->ssa = ssa;
    self->dtype = Py_NewRef(state->descriptors[ssa->type->dtype]);
    self->is_list = ssa->type->is_list;
    self->shape = PyArray_IntTupleFromIntp(ssa->type->rank, (const npy_intp *)ssa->type->shape);
    const bw_tensor *contents = bw_ssa_constant(ssa);
    if (contents) self->contents = bw_malloc(1, sizeof *contents);
    if (self->contents) bw_tensor_share(contents, self->contents);
    if (self->shape && (self->contents || !contents)) return self;
    Py_DECREF(self);
    return (bwpy_value *)PyErr_NoMemory();
}

static PyObject *value_is_constant(bwpy_value *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(self->contents != NULL);
}

static PyObject *value_constant(bwpy_value *self, PyObject *Py_UNUSED(unused)) {
    if (!self->contents) return PyErr_Format(PyExc_RuntimeError, "the value is not a constant");
    return bwpy_copy_tensor(bwpy_state_of(Py_TYPE(self)), self->contents, self->contents->rank);
}

static PyObject *value_repr(bwpy_value *self) {
    return PyUnicode_FromFormat("<Value %s%S%R>", self->is_list ? "list of " : "", self->dtype, self->shape);
}

static void value_dealloc(bwpy_value *self) {
    if (self->contents) bw_tensor_release(self->contents);
    bw_free(self->contents);
    Py_XDECREF(self->dtype);
    Py_XDECREF(self->shape);
    bwpy_free_instance((PyObject *)self);
}

static PyMemberDef value_members[] = {
    {"id", T_INT, offsetof(bwpy_value, id), READONLY, NULL},
    {"dtype", T_OBJECT_EX, offsetof(bwpy_value, dtype), READONLY, NULL},
    {"shape", T_OBJECT_EX, offsetof(bwpy_value, shape), READONLY, NULL},
    {"is_list", T_BOOL, offsetof(bwpy_value, is_list), READONLY, NULL},
    {0},
};

static PyGetSetDef value_properties[] = {
    {"is_constant", (getter)value_is_constant, NULL, NULL, NULL},
    {0},
};

static PyMethodDef value_methods[] = {
    {"constant", BWPY_METHOD(value_constant), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot value_slots[] = {
    {Py_tp_doc, "An SSA value."},
    {Py_tp_members, value_members},
    {Py_tp_getset, value_properties},
    {Py_tp_methods, value_methods},
    {Py_tp_repr, value_repr},
    {Py_tp_dealloc, value_dealloc},
    {0},
};

PyType_Spec bwpy_value_spec = {
    .name = "branchwise._engine.Value",
    .basicsize = sizeof(bwpy_value),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = value_slots,
};

PyObject *bwpy_region_new(const bwpy_state *state, PyObject *builder, bw_region *region) {
    bwpy_region *self = PyObject_New(bwpy_region, state->types[BWPY_REGION]);
    if (!self) return NULL;
    self->builder = Py_NewRef(builder);
    self->region = region;
    return (PyObject *)self;
}

static void region_dealloc(bwpy_region *self) {
    Py_DECREF(self->builder);
    bwpy_free_instance((PyObject *)self);
}

static PyType_Slot region_slots[] = {
    {Py_tp_doc, "The body of a loop, or one side of a `cond`."},
    {Py_tp_dealloc, region_dealloc},
    {0},
};

PyType_Spec bwpy_region_spec = {
    .name = "branchwise._engine.Region",
    .basicsize = sizeof(bwpy_region),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = region_slots,
};
