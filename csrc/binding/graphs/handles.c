#include "binding/graphs/handles.h"

int bwpy_check_unspent(const bwpy_builder *self) {
    if (!self->is_spent) return 0;
    PyErr_SetString(PyExc_RuntimeError, "the builder has finished");
    return -1;
}

void bwpy_spend(bwpy_builder *self) {
    self->is_spent = true;
    for (size_t id = 0; id < self->value_capacity; id++) {
        if (!self->values[id]) continue;
        self->values[id]->builder = NULL;
        Py_DECREF(self->values[id]);
    }
    bw_free(self->values);
    self->values = NULL;
    self->value_capacity = 0;
}

PyObject *bwpy_wrap_ssa(bwpy_builder *self, bw_ssa *ssa) {
    size_t id = (size_t)ssa->id;
    if (id >= self->value_capacity) {
        size_t capacity = 2 * id + 64;
        bwpy_value **grown = bw_realloc(self->values, capacity, sizeof *grown);
        if (!grown) return PyErr_NoMemory();
        for (size_t i = self->value_capacity; i < capacity; i++)
            grown[i] = NULL;
        self->values = grown;
        self->value_capacity = capacity;
    }
    if (!self->values[id]) {
        bwpy_value *value = bwpy_value_new(self->state, (PyObject *)self, ssa);
        self->values[id] = value;
    }
    return Py_XNewRef(self->values[id]);
}

PyObject *bwpy_wrap_ssas(bwpy_builder *self, bw_ssa *const ssas[], int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = bwpy_wrap_ssa(self, ssas[i]);
        if (value)
            PyTuple_SET_ITEM(tuple, i, value);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

bw_ssa *bwpy_read_ssa(const bwpy_builder *self, PyObject *value) {
    if (!Py_IS_TYPE(value, self->state->types[BWPY_VALUE]))
        PyErr_Format(PyExc_RuntimeError, "expected a Value, got a %s", Py_TYPE(value)->tp_name);
    else if (((bwpy_value *)value)->builder == (const PyObject *)self)
        return ((bwpy_value *)value)->ssa;
    else if (bwpy_check_unspent(self) == 0)
        PyErr_SetString(PyExc_RuntimeError, "the value belongs to another builder");
    return NULL;
}

bw_region *bwpy_read_region(const bwpy_builder *self, PyObject *region) {
    if (Py_IS_TYPE(region, self->state->types[BWPY_REGION]) &&
        ((bwpy_region *)region)->builder == (const PyObject *)self)
        return ((bwpy_region *)region)->region;
    PyErr_Format(PyExc_RuntimeError, "expected a Region of this builder, got %R", region);
    return NULL;
}

int bwpy_ssas_reserve(bwpy_ssas *ssas, int count) {
    ssas->items = bwpy_scratch(ssas->on_stack, sizeof ssas->on_stack, count, sizeof *ssas->items);
    ssas->count = count;
    return ssas->items ? 0 : -1;
}

static int read_sequence(const bwpy_builder *self, PyObject *sequence, bool allow_none, bwpy_ssas *ssas) {
    PyObject *values = bwpy_as_tuple(sequence);
    if (!values) return -1;
    int status = bwpy_ssas_reserve(ssas, (int)PyTuple_GET_SIZE(values));
    for (int i = 0; status == 0 && i < ssas->count; i++) {
        PyObject *value = PyTuple_GET_ITEM(values, i);
        if (allow_none && value == Py_None)
            ssas->items[i] = NULL;
        else if (!(ssas->items[i] = bwpy_read_ssa(self, value)))
            status = -1;
    }
    Py_DECREF(values);
    return status == 0 ? bwpy_check_unspent(self) : -1;
}

int bwpy_read_ssas(const bwpy_builder *self, PyObject *sequence, bwpy_ssas *ssas) {
    return read_sequence(self, sequence, false, ssas);
}

int bwpy_read_ssas_or_none(const bwpy_builder *self, PyObject *sequence, bwpy_ssas *ssas) {
    return read_sequence(self, sequence, true, ssas);
}

int bwpy_read_ssa_pair(const bwpy_builder *self, PyObject *first_sequence, PyObject *second_sequence,
                       bwpy_ssas *first, bwpy_ssas *second) {
    if (read_sequence(self, first_sequence, true, first) < 0) return -1;
    if (read_sequence(self, second_sequence, true, second) < 0) return -1;
    if (first->count == second->count) return 0;
    PyErr_Format(PyExc_RuntimeError, "%d values cannot be paired with %d", first->count, second->count);
    return -1;
}

void bwpy_ssas_free(bwpy_ssas *ssas) {
    bwpy_scratch_free(ssas->on_stack, ssas->items);
}
