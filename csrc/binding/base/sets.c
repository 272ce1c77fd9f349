#include "binding/base/sets.h"

#include <string.h>

enum { VACATED_HASH = -1 };
enum { LAYOUT_CAPACITY, LAYOUT_FINGER, LAYOUT_CELLS };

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
    PyObject *layout =
        PyBytes_FromStringAndSize(NULL, (set->fill + LAYOUT_CELLS) * (Py_ssize_t)sizeof(int64_t));
    if (!layout) return NULL;
    char *at = put(put(PyBytes_AS_STRING(layout), set->mask + 1), set->finger);
    put_cells(put_cells(at, set, false), set, true);
    return layout;
}

static int64_t word_at(const char *layout, Py_ssize_t position) {
    int64_t word;
    memcpy(&word, layout + position * (Py_ssize_t)sizeof word, sizeof word);
    return word;
}

/* Gives the object that marks a vacated cell, which has no public name. Sets hold no reference to it. */
static PyObject *vacated_key(void) {
    PyObject *set = PySet_New(NULL), *key = NULL;
    if (set && PySet_Add(set, Py_None) == 0 && PySet_Discard(set, Py_None) == 1) {
        const setentry *cells = ((PySetObject *)set)->table;
        for (int cell = 0; cell < PySet_MINSIZE && !key; cell++)
            key = cells[cell].key;
    }
    Py_XDECREF(set);
    return key;
}

/* Like the next function, this gives 1 if the layout fits, 0 if not, and -1 on an error. */
static int fill_cells(setentry *cells, PyObject *items, const char *layout, Py_ssize_t fill) {
    const Py_ssize_t count = PyTuple_GET_SIZE(items);
    PyObject *vacated = fill > count ? vacated_key() : NULL;
    if (fill > count && !vacated) return PyErr_Occurred() ? -1 : 0;
    for (Py_ssize_t i = 0; i < fill; i++) {
        const int64_t cell = word_at(layout, LAYOUT_CELLS + i);
        if (cell < 0 || cell >= word_at(layout, LAYOUT_CAPACITY) || cells[cell].key) return 0;
        cells[cell].key = i < count ? PyTuple_GET_ITEM(items, i) : vacated;
        cells[cell].hash = i < count ? PyObject_Hash(cells[cell].key) : VACATED_HASH;
        if (i < count && cells[cell].hash == -1) return -1;
    }
    return 1;
}

/* Gives a new, empty set its items. Python has no way to ask for an order, so this writes the cells. */
static int arrange(PySetObject *set, PyObject *items, const char *layout, Py_ssize_t fill) {
    const Py_ssize_t count = PyTuple_GET_SIZE(items);
    const int64_t capacity = fill >= count ? word_at(layout, LAYOUT_CAPACITY) : 0;
    if (capacity < PySet_MINSIZE || capacity <= fill || (capacity & (capacity - 1)) != 0) return 0;
    setentry *cells = PyMem_Calloc((size_t)capacity, sizeof *cells);
    if (!cells) {
        PyErr_NoMemory();
        return -1;
    }
    int fits = fill_cells(cells, items, layout, fill);
    if (fits == 1 && capacity == PySet_MINSIZE) memcpy(set->smalltable, cells, sizeof set->smalltable);
    if (fits == 1 && capacity > PySet_MINSIZE)
        set->table = cells;
    else
        PyMem_Free(cells);
    if (fits != 1) return fits;
    for (Py_ssize_t i = 0; i < count; i++)
        Py_INCREF(PyTuple_GET_ITEM(items, i));
    set->mask = capacity - 1;
    set->fill = fill;
    set->used = count;
    set->finger = word_at(layout, LAYOUT_FINGER) & set->mask;
    /* An item may hash otherwise than when the layout was made, as a string does in another process. */
    for (Py_ssize_t i = 0; i < count && fits == 1; i++)
        fits = PySet_Contains((PyObject *)set, PyTuple_GET_ITEM(items, i));
    return fits;
}

PyObject *bwpy_arranged_set(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given = NULL;
    const char *layout = NULL;
    Py_ssize_t bytes = 0;
    int is_frozen = 0;
    if (!PyArg_ParseTuple(args, "Oy#p:arranged_set", &given, &layout, &bytes, &is_frozen)) return NULL;
    PyObject *(*new_set)(PyObject *) = is_frozen ? PyFrozenSet_New : PySet_New;
    PyObject *items = PySequence_Tuple(given), *set = items ? new_set(NULL) : NULL;
    const Py_ssize_t fill = bytes / (Py_ssize_t)sizeof(int64_t) - LAYOUT_CELLS;
    const int fits = set ? arrange((PySetObject *)set, items, layout, fill) : -1;
    if (fits != 1) Py_CLEAR(set);
    if (fits == 0) set = new_set(items);
    Py_XDECREF(items);
    return set;
}
