#include "binding/base/sets.h"

#include <string.h>

enum { VACATED_HASH = -1 };

static char *put(char *at, int64_t word) {
    memcpy(at, &word, sizeof word);
    return at + sizeof word;
}

static char *put_cells(char *at, const PySetObject *set, bool are_vacated) {
    for (Py_ssize_t cell = 0; cell <= set->mask; cell++) {
        const setentry *entry = &set->table[cell];
        if (entry->key != NULL && (entry->hash == VACATED_HASH) == are_vacated) at = put(at, cell);
    }
    return at;
}

PyObject *bwpy_set_layout(PyObject *Py_UNUSED(module), PyObject *object) {
    if (!PyAnySet_Check(object)) return PyErr_Format(PyExc_TypeError, "expected a set, got %R", object);
    const PySetObject *set = (PySetObject *)object;
    /* Making bytes runs no Python code, so the set stays as it is. */
    PyObject *layout = PyBytes_FromStringAndSize(NULL, (set->fill + 2) * (Py_ssize_t)sizeof(int64_t));
    if (!layout) return NULL;
    char *at = put(put(PyBytes_AS_STRING(layout), set->mask + 1), set->finger);
    put_cells(put_cells(at, set, false), set, true);
    return layout;
}
