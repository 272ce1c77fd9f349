#include "binding/arrays/dtypes.h"
#include "binding/patterns/pattern.h"

#include <string.h>

static const bwpy_form pattern_forms[] = {
    [BWPY_PATTERN_ARRAY] = {"array", 3},
    [BWPY_PATTERN_SCALAR] = {"scalar", 2},
    [BWPY_PATTERN_NUMBER] = {"number", 2},
    [BWPY_PATTERN_VARIABLE] = {"variable", 3},
    [BWPY_PATTERN_FOREIGN] = {"foreign", 5},
    [BWPY_PATTERN_FEED] = {"feed", 4},
    [BWPY_PATTERN_STATIC] = {"static", 1},
    [BWPY_PATTERN_INSTANCE] = {"instance", 1},
    [BWPY_PATTERN_ANY] = {"any", 0},
    [BWPY_PATTERN_SEQUENCE] = {"sequence", 2},
    [BWPY_PATTERN_DICT] = {"dict", 3},
    [BWPY_PATTERN_FIELDS] = {"fields", 3},
    [BWPY_PATTERN_KEEP] = {"keep", 2},
    [BWPY_PATTERN_TEST] = {"test", 1},
    [BWPY_PATTERN_MISSING] = {"missing", 0},
    [BWPY_PATTERN_CONSTANTS] = {"constants", 2},
    {0},
};

static int read_object(bwpy_compiler *compiler, PyObject *object, bwpy_pattern *pattern) {
    pattern->object = bwpy_compiler_keep(compiler, object);
    return pattern->object ? 0 : -1;
}

static int read_type(bwpy_compiler *compiler, PyObject *type, PyTypeObject *base, bwpy_pattern *pattern) {
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, base)) {
        PyErr_Format(PyExc_TypeError, "expected a subclass of %s, got %R", base->tp_name, type);
        return -1;
    }
    pattern->type = (PyTypeObject *)bwpy_compiler_keep(compiler, type);
    return pattern->type ? 0 : -1;
}

static int read_parameter(const bwpy_compiler *compiler, PyObject *number, bwpy_pattern *pattern) {
    return bwpy_compiler_index(number, compiler->parameter_count, "parameter", &pattern->index);
}

static int read_tensor(bwpy_compiler *compiler, PyObject *parameter, PyObject *dtype, PyObject *shape,
                       bwpy_pattern *pattern) {
    bw_type sizes;
    if (read_parameter(compiler, parameter, pattern) < 0) return -1;
    if (!bwpy_read_dtype(dtype, &pattern->dtype) || !bwpy_read_shape(shape, &sizes)) return -1;
    int64_t *kept = bwpy_compiler_allocate(compiler, sizes.rank, sizeof *kept);
    if (!kept) return -1;
    memcpy(kept, sizes.shape, (size_t)sizes.rank * sizeof *kept);
    pattern->shape = kept;
    pattern->count = sizes.rank;
    return 0;
}

static int read_number_type(PyObject *type, bwpy_pattern *pattern) {
    pattern->type = (PyTypeObject *)type;
    if (pattern->type == &PyLong_Type) {
        pattern->dtype = BW_INT64;
    } else if (pattern->type == &PyFloat_Type) {
        pattern->dtype = BW_FLOAT64;
    } else if (pattern->type == &PyComplex_Type) {
        pattern->dtype = BW_COMPLEX128;
    } else if (pattern->type == &PyBool_Type) {
        pattern->dtype = BW_BOOL;
    } else {
        PyErr_Format(PyExc_TypeError, "a number is an int, a float, a complex or a bool, not %R", type);
        return -1;
    }
    return 0;
}

static int read_child_array(bwpy_compiler *compiler, PyObject *const *sources, Py_ssize_t count,
                            bwpy_pattern *pattern) {
    bwpy_pattern *children = bwpy_compiler_allocate(compiler, count, sizeof *children);
    if (!children) return -1;
    pattern->children = children;
    pattern->count = (int)count;
    int status = 0;
    compiler->depth++;
    for (Py_ssize_t i = 0; status == 0 && i < count; i++)
        status = bwpy_pattern_compile(compiler, sources[i], &children[i]);
    compiler->depth--;
    return status;
}

static int read_children(bwpy_compiler *compiler, PyObject *sequence, bwpy_pattern *pattern) {
    PyObject *sources = bwpy_as_tuple(sequence);
    if (!sources) return -1;
    int status =
        read_child_array(compiler, PySequence_Fast_ITEMS(sources), PyTuple_GET_SIZE(sources), pattern);
    Py_DECREF(sources);
    return status;
}

static int read_keyed_children(bwpy_compiler *compiler, PyObject *keys, PyObject *children,
                               bwpy_pattern *pattern) {
    if (read_children(compiler, children, pattern) < 0) return -1;
    pattern->keys = bwpy_compiler_keys(compiler, keys, pattern->count);
    return pattern->keys ? 0 : -1;
}

static PyTypeObject *sequence_base(PyObject *type) {
    bool is_list = PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &PyList_Type);
    return is_list ? &PyList_Type : &PyTuple_Type;
}

int bwpy_pattern_compile(bwpy_compiler *compiler, PyObject *source, bwpy_pattern *pattern) {
    int form = bwpy_compiler_form(compiler, source, pattern_forms, "pattern");
    if (form < 0) return -1;
    PyObject *const *field = PySequence_Fast_ITEMS(source) + 1;
    pattern->kind = (bwpy_pattern_kind)form;
    switch (pattern->kind) {
    case BWPY_PATTERN_ARRAY:
    case BWPY_PATTERN_VARIABLE:
        return read_tensor(compiler, field[0], field[1], field[2], pattern);
    case BWPY_PATTERN_SCALAR:
        if (!bwpy_read_dtype(field[1], &pattern->dtype)) return -1;
        pattern->type = compiler->state->descriptors[pattern->dtype]->typeobj;
        return read_parameter(compiler, field[0], pattern);
    case BWPY_PATTERN_NUMBER:
        if (read_number_type(field[1], pattern) < 0) return -1;
        return read_parameter(compiler, field[0], pattern);
    case BWPY_PATTERN_FOREIGN:
        if (read_type(compiler, field[1], &PyBaseObject_Type, pattern) < 0) return -1;
        if (bwpy_compiler_function(compiler, field[4], &pattern->object) < 0) return -1;
        return read_tensor(compiler, field[0], field[2], field[3], pattern);
    case BWPY_PATTERN_FEED:
        if (!PyUnicode_AsUTF8(field[1]) || read_object(compiler, field[1], pattern) < 0) return -1;
        return read_tensor(compiler, field[0], field[2], field[3], pattern);
    case BWPY_PATTERN_STATIC:
        return read_object(compiler, field[0], pattern);
    case BWPY_PATTERN_INSTANCE:
        return read_type(compiler, field[0], &PyBaseObject_Type, pattern);
    case BWPY_PATTERN_ANY:
        return 0;
    case BWPY_PATTERN_SEQUENCE:
        if (read_type(compiler, field[0], sequence_base(field[0]), pattern) < 0) return -1;
        return read_children(compiler, field[1], pattern);
    case BWPY_PATTERN_CONSTANTS:
        if (read_type(compiler, field[0], sequence_base(field[0]), pattern) < 0) return -1;
        if (PyTuple_Check(field[1])) return read_object(compiler, field[1], pattern);
        PyErr_Format(PyExc_TypeError, "expected a tuple of constants, got %R", Py_TYPE(field[1]));
        return -1;
    case BWPY_PATTERN_DICT:
        if (read_type(compiler, field[0], &PyDict_Type, pattern) < 0) return -1;
        return read_keyed_children(compiler, field[1], field[2], pattern);
    case BWPY_PATTERN_FIELDS:
        if (read_type(compiler, field[0], &PyBaseObject_Type, pattern) < 0) return -1;
        return read_keyed_children(compiler, field[1], field[2], pattern);
    case BWPY_PATTERN_KEEP:
        if (bwpy_compiler_object_index(compiler, field[0], &pattern->index) < 0) return -1;
        return read_child_array(compiler, &field[1], 1, pattern);
    case BWPY_PATTERN_TEST:
        return bwpy_compiler_function(compiler, field[0], &pattern->object);
    case BWPY_PATTERN_MISSING:
        return read_object(compiler, compiler->state->missing, pattern);
    }
    return 0;
}

static int read_pairs(bwpy_compiler *compiler, PyObject *source, bwpy_call_pattern *pattern) {
    if (!PyTuple_Check(source)) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of pairs, got %R", source);
        return -1;
    }
    const Py_ssize_t count = PyTuple_GET_SIZE(source), limit = compiler->parameter_count;
    bwpy_pair *pairs = bwpy_compiler_allocate(compiler, count, sizeof *pairs);
    if (!pairs) return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *pair = PyTuple_GET_ITEM(source, i);
        if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 3) {
            PyErr_Format(PyExc_TypeError, "expected two parameters and a bool, got %R", pair);
            return -1;
        }
        if (bwpy_compiler_index(PyTuple_GET_ITEM(pair, 0), limit, "parameter", &pairs[i].first) < 0 ||
            bwpy_compiler_index(PyTuple_GET_ITEM(pair, 1), limit, "parameter", &pairs[i].second) < 0)
            return -1;
        pairs[i].is_same = PyTuple_GET_ITEM(pair, 2) == Py_True;
    }
    pattern->pairs = pairs;
    pattern->pair_count = count;
    return 0;
}

int bwpy_call_pattern_compile(bwpy_compiler *compiler, PyObject *source, bwpy_call_pattern *pattern) {
    static const bwpy_form forms[] = {{"call", 3}, {"paired call", 4}, {0}};
    const int form = bwpy_compiler_form(compiler, source, forms, "call pattern");
    if (form < 0) return -1;
    PyObject *const *field = PySequence_Fast_ITEMS(source) + 1;
    pattern->pair_count = 0;
    if (form == 1 && read_pairs(compiler, field[3], pattern) < 0) return -1;
    if (read_children(compiler, field[0], &pattern->slots) < 0) return -1;
    return read_keyed_children(compiler, field[1], field[2], &pattern->keywords);
}
