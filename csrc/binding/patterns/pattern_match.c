#include "binding/arrays/dtypes.h"
#include "binding/arrays/subclasses.h"
#include "binding/arrays/variable.h"
#include "binding/base/statics.h"
#include "binding/patterns/pattern.h"

static int feed(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    bwpy_fed *fed = &match->fed[pattern->index];
    fed->pattern = pattern;
    Py_XSETREF(fed->object, Py_NewRef(object));
    return 1;
}

/* ---- Leaves ---- */

static bool tensor_fits(const bwpy_pattern *pattern, int dtype, int rank, const int64_t shape[]) {
    return dtype == (int)pattern->dtype && rank == pattern->count &&
           bwpy_sizes_fit(rank, pattern->shape, shape);
}

static int match_array(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    if (!bwpy_is_plain_array(match->state, object)) return 0;
    PyArrayObject *array = (PyArrayObject *)object;
    int dtype = bwpy_dtype_of(PyArray_DESCR(array));
    return tensor_fits(pattern, dtype, PyArray_NDIM(array), bwpy_shape_of(array)) &&
           feed(pattern, object, match);
}

static int match_variable(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    if (!bwpy_is_variable(match->state, object)) return 0;
    const bwpy_variable *variable = (bwpy_variable *)object;
    const bw_tensor *tensor = &variable->tensor;
    return tensor_fits(pattern, (int)tensor->dtype, variable->rank, tensor->shape) &&
           feed(pattern, object, match);
}

static int match_foreign(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    PyObject *array = PyObject_CallOneArg(pattern->object, object);
    if (!array) return -1;
    int fits = match_array(pattern, array, match);
    Py_DECREF(array);
    return fits;
}

/* np.longlong and np.int64 are two types with one dtype. */
static bool is_scalar_of(const bwpy_pattern *pattern, PyObject *object) {
    if (Py_IS_TYPE(object, pattern->type)) return true;
    if (pattern->dtype == BW_INT64) return Py_IS_TYPE(object, &PyLongLongArrType_Type);
    return pattern->dtype == BW_UINT64 && Py_IS_TYPE(object, &PyULongLongArrType_Type);
}

static bool is_number_of(const bwpy_pattern *pattern, PyObject *object) {
    if (!Py_IS_TYPE(object, pattern->type)) return false;
    int overflow = 0;
    if (pattern->dtype == BW_INT64) (void)PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
}

static int match_test(const bwpy_pattern *pattern, PyObject *object) {
    PyObject *answer = PyObject_CallOneArg(pattern->object, object);
    if (!answer) return -1;
    int holds = PyObject_IsTrue(answer);
    Py_DECREF(answer);
    return holds;
}

/* ---- Containers. A child may run Python code that changes its container. ---- */

static int match_and_release(const bwpy_pattern *pattern, PyObject *owned, bwpy_match *match) {
    if (!owned) return -1;
    int fits = bwpy_pattern_match(pattern, owned, match);
    Py_DECREF(owned);
    return fits;
}

static int match_sequence(const bwpy_pattern *pattern, PyObject *sequence, bwpy_match *match) {
    for (int i = 0; i < pattern->count; i++) {
        if (PySequence_Fast_GET_SIZE(sequence) != pattern->count) return 0;
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(sequence, i));
        int fits = match_and_release(&pattern->children[i], item, match);
        if (fits != 1) return fits;
    }
    return PySequence_Fast_GET_SIZE(sequence) == pattern->count;
}

static int match_constants(PyObject *constants, PyObject *sequence) {
    const Py_ssize_t count = PyTuple_GET_SIZE(constants);
    for (Py_ssize_t i = 0; i < count && PySequence_Fast_GET_SIZE(sequence) == count; i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(sequence, i);
        if (item == PyTuple_GET_ITEM(constants, i)) continue;
        Py_INCREF(item);
        const int same = bwpy_same_key(PyTuple_GET_ITEM(constants, i), item);
        Py_DECREF(item);
        if (same != 1) return same;
    }
    return PySequence_Fast_GET_SIZE(sequence) == count;
}

/* An OrderedDict keeps an order of its own, which only its iterator knows. */
static int match_ordered_keys(const bwpy_pattern *pattern, PyObject *dict, bwpy_match *match) {
    PyObject *iterator = PyODict_Type.tp_iter(dict);
    int fits = iterator ? 1 : -1;
    for (int i = 0; fits == 1 && i < pattern->count; i++) {
        PyObject *key = PyIter_Next(iterator);
        PyObject *value = key ? Py_XNewRef(PyDict_GetItemWithError(dict, key)) : NULL;
        if (value)
            fits = bwpy_same_key(pattern->keys[i], key);
        else
            fits = PyErr_Occurred() ? -1 : 0;
        if (fits == 1) fits = bwpy_pattern_match(&pattern->children[i], value, match);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    Py_XDECREF(iterator);
    return fits;
}

static int match_dict(const bwpy_pattern *pattern, PyObject *dict, bwpy_match *match) {
    if (PyDict_GET_SIZE(dict) != pattern->count) return 0;
    if (PyODict_Check(dict)) return match_ordered_keys(pattern, dict, match);
    Py_ssize_t position = 0;
    int fits = 1;
    for (int i = 0; fits == 1 && i < pattern->count; i++) {
        PyObject *key = NULL;
        PyObject *value = NULL;
        if (!PyDict_Next(dict, &position, &key, &value)) return 0;
        Py_INCREF(key);
        Py_INCREF(value);
        fits = bwpy_same_key(pattern->keys[i], key);
        if (fits == 1) fits = bwpy_pattern_match(&pattern->children[i], value, match);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return fits;
}

static int match_fields(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    int fits = 1;
    for (int i = 0; fits == 1 && i < pattern->count; i++) {
        PyObject *field = bwpy_or_missing(match->state, PyObject_GetAttr(object, pattern->keys[i]));
        fits = match_and_release(&pattern->children[i], field, match);
    }
    return fits;
}

PyObject *bwpy_match_objects(bwpy_match *match) {
    if (match->objects) return match->objects;
    match->objects = PyList_New(match->object_count);
    for (Py_ssize_t i = 0; match->objects && i < match->object_count; i++)
        PyList_SET_ITEM(match->objects, i, Py_NewRef(Py_None));
    return match->objects;
}

static int match_keep(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    int fits = bwpy_pattern_match(pattern->children, object, match);
    if (fits != 1) return fits;
    PyObject *objects = bwpy_match_objects(match);
    if (!objects || PyList_SetItem(objects, pattern->index, Py_NewRef(object)) < 0) return -1;
    return 1;
}

int bwpy_pattern_match(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match) {
    bool is_present = object != match->state->missing;
    bool has_type = Py_IS_TYPE(object, pattern->type) && is_present;
    switch (pattern->kind) {
    case BWPY_PATTERN_ARRAY:
        return PyArray_CheckExact(object) ? match_array(pattern, object, match) : 0;
    case BWPY_PATTERN_SCALAR:
        return is_scalar_of(pattern, object) && feed(pattern, object, match);
    case BWPY_PATTERN_NUMBER:
        return is_number_of(pattern, object) && feed(pattern, object, match);
    case BWPY_PATTERN_VARIABLE:
        return match_variable(pattern, object, match);
    case BWPY_PATTERN_FOREIGN:
        return has_type ? match_foreign(pattern, object, match) : 0;
    case BWPY_PATTERN_FEED:
        return is_present && feed(pattern, object, match);
    case BWPY_PATTERN_STATIC:
    case BWPY_PATTERN_MISSING:
        return bwpy_same_static(pattern->object, object);
    case BWPY_PATTERN_INSTANCE:
        return has_type;
    case BWPY_PATTERN_ANY:
        return is_present;
    case BWPY_PATTERN_SEQUENCE:
        return has_type ? match_sequence(pattern, object, match) : 0;
    case BWPY_PATTERN_CONSTANTS:
        return has_type ? match_constants(pattern->object, object) : 0;
    case BWPY_PATTERN_DICT:
        return has_type ? match_dict(pattern, object, match) : 0;
    case BWPY_PATTERN_FIELDS:
        return has_type ? match_fields(pattern, object, match) : 0;
    case BWPY_PATTERN_KEEP:
        return match_keep(pattern, object, match);
    case BWPY_PATTERN_TEST:
        return is_present ? match_test(pattern, object) : 0;
    }
    return 0;
}

int bwpy_call_pattern_match(const bwpy_call_pattern *pattern, const bwpy_arguments *arguments,
                            bwpy_match *match) {
    const bwpy_pattern *slots = &pattern->slots;
    const bwpy_pattern *keywords = &pattern->keywords;
    if (arguments->slot_count > slots->count || arguments->keyword_count != keywords->count) return 0;
    int fits = 1;
    for (int i = 0; fits == 1 && i < slots->count; i++) {
        PyObject *slot = i < arguments->slot_count ? arguments->slots[i] : match->state->missing;
        fits = bwpy_pattern_match(&slots->children[i], slot, match);
    }
    for (int i = 0; fits == 1 && i < keywords->count; i++) {
        fits = bwpy_same_static(keywords->keys[i], arguments->names[i]);
        if (fits == 1) fits = bwpy_pattern_match(&keywords->children[i], arguments->values[i], match);
    }
    for (Py_ssize_t i = 0; fits == 1 && i < pattern->pair_count; i++) {
        const bwpy_pair *pair = &pattern->pairs[i];
        fits = (match->fed[pair->first].object == match->fed[pair->second].object) == pair->is_same;
    }
    return fits;
}
