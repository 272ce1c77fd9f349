#include "binding/patterns/guard.h"

typedef enum { READ_ITEM, READ_ATTRIBUTE, READ_CLASS, READ_CELL, READ_VALUE } guard_kind;

static const bwpy_form guard_forms[] = {
    [READ_ITEM] = {"item", 3}, [READ_ATTRIBUTE] = {"attribute", 3}, [READ_CLASS] = {"class", 3},
    [READ_CELL] = {"cell", 3}, [READ_VALUE] = {"value", 3},         {0},
};

enum { POSITION_UNKNOWN = -1, POSITION_USELESS = -2 };

/* A large model checks thousands of guards in a call, so each remembers where it last looked. */
struct bwpy_guard {
    guard_kind kind;
    unsigned int type_version; /* of the type that `in_type` was found in; 0 is none */
    PyObject *in_type;         /* borrowed from that type, and valid while its version lasts */
    uint64_t dict_version;     /* likewise for `in_dict` */
    PyObject *in_dict;
    Py_ssize_t position; /* a list's index, or where in its dict the key was last seen */
    PyObject *holder;
    PyObject *key;
    PyObject *identical; /* an object that is sure to match, or NULL */
    const bwpy_pattern *pattern;
};

/* ---- Reading. Each reader returns a new reference, or NULL with an exception set. ---- */

static Py_ssize_t position_of(PyObject *dict, PyObject *key) {
    Py_ssize_t next = 0;
    PyObject *candidate = NULL;
    while (PyDict_Next(dict, &next, &candidate, NULL))
        if (candidate == key) return next - 1;
    return POSITION_USELESS; /* the dict's key is equal, but another object */
}

/* Rises with each change, and is never the same in two dicts. Zero where Python no longer keeps it current.
 */
static inline uint64_t version_of(PyObject *dict) {
#if PY_VERSION_HEX < 0x030D0000
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return ((PyDictObject *)dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
    (void)dict;
    return 0;
#endif
}

/* Gives a borrowed reference. */
static PyObject *look_up(bwpy_guard *guard, PyObject *dict, const bwpy_state *state) {
    Py_ssize_t position = guard->position;
    PyObject *key = NULL;
    PyObject *value = NULL;
    if (position >= 0 && PyDict_Next(dict, &position, &key, &value) && key == guard->key) return value;
    value = PyDict_GetItemWithError(dict, guard->key);
    if (!value) return PyErr_Occurred() ? NULL : state->missing;
    if (guard->position != POSITION_USELESS) guard->position = position_of(dict, guard->key);
    return value;
}

static inline PyObject *read_dict(bwpy_guard *guard, PyObject *dict, const bwpy_state *state) {
    if (guard->dict_version != version_of(dict) || guard->dict_version == 0) {
        PyObject *value = look_up(guard, dict, state);
        if (!value) return NULL;
        guard->in_dict = value;
        guard->dict_version = version_of(dict);
    }
    return Py_NewRef(guard->in_dict);
}

static PyObject *read_list(const bwpy_guard *guard, const bwpy_state *state) {
    Py_ssize_t length = PyList_GET_SIZE(guard->holder);
    Py_ssize_t index = guard->position < 0 ? guard->position + length : guard->position;
    if (index < 0 || index >= length) return Py_NewRef(state->missing);
    return Py_NewRef(PyList_GET_ITEM(guard->holder, index));
}

/* Any change to a type or to its bases gives it a version that no type has had before. */
static inline bool knows_type(const bwpy_guard *guard, const PyTypeObject *type) {
    return guard->type_version == type->tp_version_tag && guard->type_version != 0;
}

static PyObject *read_class(bwpy_guard *guard, const bwpy_state *state) {
    PyTypeObject *type = (PyTypeObject *)guard->holder;
    if (!knows_type(guard, type)) {
        guard->in_type = _PyType_Lookup(type, guard->key);
        guard->type_version = type->tp_version_tag;
    }
    return Py_NewRef(guard->in_type ? guard->in_type : state->missing);
}

static bool is_c_member(PyObject *descriptor) {
    return descriptor &&
           (Py_IS_TYPE(descriptor, &PyMemberDescr_Type) || Py_IS_TYPE(descriptor, &PyGetSetDescr_Type));
}

static PyObject *own_dict(PyObject *holder) {
#if PY_VERSION_HEX >= 0x030C0000
    if (PyType_Check(holder)) return PyType_GetDict((PyTypeObject *)holder);
#endif
    return PyObject_GenericGetDict(holder, NULL);
}

static PyObject *read_attribute(bwpy_guard *guard, const bwpy_state *state) {
    PyTypeObject *type = Py_TYPE(guard->holder);
    if (!knows_type(guard, type)) {
        PyObject *descriptor = _PyType_Lookup(type, guard->key);
        guard->in_type = is_c_member(descriptor) ? descriptor : NULL;
        guard->type_version = type->tp_version_tag;
    }
    if (guard->in_type) {
        descrgetfunc get = Py_TYPE(guard->in_type)->tp_descr_get;
        return bwpy_or_missing(state, get(guard->in_type, guard->holder, (PyObject *)type));
    }
    if (type->tp_dictoffset == 0 && !(type->tp_flags & Py_TPFLAGS_MANAGED_DICT))
        return Py_NewRef(state->missing);
    PyObject *dict = own_dict(guard->holder);
    if (!dict) return NULL;
    PyObject *value = read_dict(guard, dict, state);
    Py_DECREF(dict);
    return value;
}

static inline PyObject *read_guarded(bwpy_guard *guard, const bwpy_state *state) {
    switch (guard->kind) {
    case READ_ITEM:
        if (PyList_Check(guard->holder)) return read_list(guard, state);
        return read_dict(guard, guard->holder, state);
    case READ_ATTRIBUTE:
        return read_attribute(guard, state);
    case READ_CLASS:
        return read_class(guard, state);
    case READ_CELL:
        return Py_NewRef(PyCell_GET(guard->holder) ? PyCell_GET(guard->holder) : state->missing);
    case READ_VALUE:
        break;
    }
    return Py_NewRef(guard->holder);
}

Py_ssize_t bwpy_guards_check(const bwpy_guards *guards, Py_ssize_t start, bwpy_match *match) {
    for (Py_ssize_t i = start; i < guards->count; i++) {
        bwpy_guard *guard = &guards->items[i];
        PyObject *object = read_guarded(guard, match->state);
        if (!object) return -1;
        int fits = object == guard->identical ? 1 : bwpy_pattern_match(guard->pattern, object, match);
        Py_DECREF(object);
        if (fits != 1) return fits == 0 ? i : -1;
    }
    return guards->count;
}

PyObject *bwpy_guard_holder(const bwpy_guards *guards, Py_ssize_t position) {
    return guards->items[position].holder;
}

const bwpy_pattern *bwpy_guard_pattern(const bwpy_guards *guards, Py_ssize_t position) {
    return guards->items[position].pattern;
}

/* ---- Compiling ---- */

static bool can_read(guard_kind kind, PyObject *holder, PyObject *key) {
    switch (kind) {
    case READ_ITEM:
        return PyDict_Check(holder) || (PyList_Check(holder) && PyIndex_Check(key));
    case READ_ATTRIBUTE:
        return PyUnicode_Check(key);
    case READ_CLASS:
        return PyType_Check(holder) && PyUnicode_Check(key);
    case READ_CELL:
        return PyCell_Check(holder);
    case READ_VALUE:
        break;
    }
    return true;
}

/* Names in namespaces are interned, so an interned key is found by identity. */
static PyObject *keep_key(bwpy_compiler *compiler, PyObject *key, guard_kind kind) {
    Py_INCREF(key);
    if (kind != READ_ITEM && PyUnicode_CheckExact(key)) PyUnicode_InternInPlace(&key);
    PyObject *kept = bwpy_compiler_keep(compiler, key);
    Py_DECREF(key);
    return kept;
}

static int compile_guard(bwpy_compiler *compiler, PyObject *source, bwpy_guard *guard) {
    int form = bwpy_compiler_form(compiler, source, guard_forms, "guard");
    if (form < 0) return -1;
    guard->kind = (guard_kind)form;
    PyObject *holder = PyTuple_GET_ITEM(source, 1);
    PyObject *key = PyTuple_GET_ITEM(source, 2);
    if (!can_read(guard->kind, holder, key)) {
        PyErr_Format(PyExc_TypeError, "a guard of kind '%s' cannot read %R from a %s", guard_forms[form].name,
                     key, Py_TYPE(holder)->tp_name);
        return -1;
    }
    guard->position = POSITION_UNKNOWN;
    if (guard->kind == READ_ITEM && PyList_Check(holder)) {
        guard->position = PyNumber_AsSsize_t(key, NULL);
        if (guard->position == -1 && PyErr_Occurred()) return -1;
    }
    guard->holder = bwpy_compiler_keep(compiler, holder);
    guard->key = guard->holder ? keep_key(compiler, key, guard->kind) : NULL;
    bwpy_pattern *pattern = guard->key ? bwpy_compiler_allocate(compiler, 1, sizeof *pattern) : NULL;
    if (!pattern || bwpy_pattern_compile(compiler, PyTuple_GET_ITEM(source, 3), pattern) < 0) return -1;
    guard->pattern = pattern;
    if (pattern->kind == BWPY_PATTERN_STATIC || pattern->kind == BWPY_PATTERN_MISSING)
        guard->identical = pattern->object;
    return 0;
}

int bwpy_guards_compile(bwpy_compiler *compiler, PyObject *sources, bwpy_guards *guards) {
    PyObject *tuple = bwpy_as_tuple(sources);
    if (!tuple) return -1;
    guards->count = PyTuple_GET_SIZE(tuple);
    guards->items = bwpy_compiler_allocate(compiler, guards->count, sizeof *guards->items);
    int status = guards->items ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < guards->count; i++)
        status = compile_guard(compiler, PyTuple_GET_ITEM(tuple, i), &guards->items[i]);
    Py_DECREF(tuple);
    return status;
}
