#include "binding/patterns/compiler.h"

enum { MAX_OBJECTS = 1 << 24 };

int bwpy_store_traverse(const bwpy_store *store, visitproc visit, void *arg) {
    for (Py_ssize_t i = 0; i < store->object_count; i++)
        Py_VISIT(store->objects[i]);
    return 0;
}

void bwpy_store_free(bwpy_store *store) {
    bwpy_store old = *store; /* releasing an object can run any code */
    *store = (bwpy_store){0};
    for (Py_ssize_t i = 0; i < old.object_count; i++)
        Py_DECREF(old.objects[i]);
    bw_free((void *)old.objects);
    bw_arena_free(&old.nodes);
}

void *bwpy_compiler_allocate(bwpy_compiler *compiler, Py_ssize_t count, size_t size) {
    void *memory = bw_arena_alloc(&compiler->store->nodes, (size_t)count, size);
    return memory ? memory : PyErr_NoMemory();
}

PyObject *bwpy_compiler_keep(bwpy_compiler *compiler, PyObject *object) {
    bwpy_store *store = compiler->store;
    if (store->object_count == store->object_capacity) {
        Py_ssize_t capacity = Py_MAX(16, 2 * store->object_capacity);
        void *grown = bw_realloc((void *)store->objects, (size_t)capacity, sizeof(PyObject *));
        if (!grown) return PyErr_NoMemory();
        store->objects = (PyObject **)grown;
        store->object_capacity = capacity;
    }
    store->objects[store->object_count++] = Py_NewRef(object);
    return object;
}

PyObject **bwpy_compiler_keys(bwpy_compiler *compiler, PyObject *sequence, Py_ssize_t count) {
    PyObject *keys = PySequence_Tuple(sequence);
    if (!keys) return NULL;
    PyObject *kept = NULL;
    if (PyTuple_GET_SIZE(keys) == count)
        kept = bwpy_compiler_keep(compiler, keys);
    else
        PyErr_Format(PyExc_ValueError, "expected %zd keys, got %R", count, keys);
    Py_DECREF(keys);
    return kept ? PySequence_Fast_ITEMS(kept) : NULL;
}

int bwpy_compiler_function(bwpy_compiler *compiler, PyObject *object, PyObject **function) {
    if (!PyCallable_Check(object)) {
        PyErr_Format(PyExc_TypeError, "expected a function, got %R", object);
        return -1;
    }
    *function = bwpy_compiler_keep(compiler, object);
    return *function ? 0 : -1;
}

int bwpy_compiler_index(PyObject *object, Py_ssize_t limit, const char *what, int *index) {
    Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_ValueError);
    if (value == -1 && PyErr_Occurred()) return -1;
    if (value < 0 || value >= limit || value > INT_MAX) {
        PyErr_Format(PyExc_ValueError, "there is no %s %zd", what, value);
        return -1;
    }
    *index = (int)value;
    return 0;
}

int bwpy_compiler_object_index(bwpy_compiler *compiler, PyObject *object, int *index) {
    if (bwpy_compiler_index(object, MAX_OBJECTS, "object", index) < 0) return -1;
    compiler->object_count = Py_MAX(compiler->object_count, *index + 1);
    return 0;
}

int bwpy_compiler_form(const bwpy_compiler *compiler, PyObject *node, const bwpy_form *forms,
                       const char *language) {
    if (compiler->depth > BWPY_MAX_NESTING) {
        PyErr_Format(PyExc_RecursionError, "a %s nests deeper than %d", language, BWPY_MAX_NESTING);
        return -1;
    }
    if (PyTuple_Check(node) && PyTuple_GET_SIZE(node) > 0 && PyUnicode_Check(PyTuple_GET_ITEM(node, 0))) {
        for (int i = 0; forms[i].name; i++)
            if (PyTuple_GET_SIZE(node) == forms[i].arity + 1 &&
                PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(node, 0), forms[i].name) == 0)
                return i;
    }
    PyErr_Format(PyExc_ValueError, "malformed %s: %.200R", language, node);
    return -1;
}
