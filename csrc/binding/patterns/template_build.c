#include "binding/patterns/template.h"

enum { ITEMS_PER_POLL = 1 << 14 };

typedef struct {
    bwpy_match *match;
    bwpy_exporter exporter;
    const bwpy_template *items; /* the enclosing `items`, whose lists the numbers then refer to */
    int64_t item_position;
    PyObject *built_once; /* a dict, made on first use */
} construction;

static PyObject *build(construction *work, const bwpy_template *template);

/* ---- Values ---- */

static const bw_value *value_at(const construction *work, int index, bool is_list) {
    const bwpy_values *values = work->exporter.values;
    if (index < values->count && (values->items[index]->list != NULL) == is_list) return values->items[index];
    PyErr_Format(PyExc_ValueError, "a template needs value %d to be a %s", index,
                 is_list ? "list" : "tensor");
    return NULL;
}

/* `room` holds the result if that is a list's item. */
static const bw_tensor *tensor_at(const construction *work, int index, bw_tensor *room) {
    if (!work->items) {
        const bw_value *value = value_at(work, index, false);
        return value ? &value->tensor : NULL;
    }
    if (index >= work->items->count) {
        PyErr_Format(PyExc_ValueError, "a template needs item %d of only %d lists", index,
                     work->items->count);
        return NULL;
    }
    bw_list_borrow(work->exporter.values->items[work->items->positions[index]]->list, work->item_position,
                   room);
    return room;
}

static PyObject *build_number(bw_dtype dtype, bw_scalar scalar) {
    if (bw_dtype_is_inexact(dtype)) {
        const bw_element_c128 number = bw_scalar_to_complex(dtype, scalar);
        if (bw_dtype_is_complex(dtype)) return PyComplex_FromDoubles(__real__ number, __imag__ number);
        return PyFloat_FromDouble(__real__ number);
    }
    if (dtype == BW_BOOL) return PyBool_FromLong(scalar.boolean);
    if (dtype == BW_UINT64) return PyLong_FromUnsignedLongLong(scalar.u64);
    return PyLong_FromLongLong(bw_scalar_to_int64(dtype, scalar));
}

/* Not inlined, to keep its tensor out of the frames of the recursion. */
static Py_NO_INLINE PyObject *build_leaf(construction *work, const bwpy_template *template) {
    bw_tensor room;
    const bw_tensor *tensor = tensor_at(work, template->index, &room);
    if (!tensor) return NULL;
    if (template->kind == BWPY_TEMPLATE_ARRAY) return bwpy_export(&work->exporter, tensor, tensor->rank);
    if (template->kind == BWPY_TEMPLATE_ARRAY0 && bw_tensor_count(tensor) == 1)
        return bwpy_export(&work->exporter, tensor, 0);
    if (tensor->rank != 0)
        return PyErr_Format(PyExc_ValueError, "a template needs one element, but value %d has shape %s",
                            template->index, bw_shape_text(tensor->rank, tensor->shape).text);
    if (template->kind == BWPY_TEMPLATE_NUMBER)
        return build_number(tensor->dtype, bw_scalar_load(tensor->dtype, tensor->data));
    return PyArray_Scalar(tensor->data, work->match->state->descriptors[tensor->dtype], NULL);
}

static Py_NO_INLINE int read_bool(const construction *work, int index) {
    bw_tensor room;
    const bw_tensor *tensor = tensor_at(work, index, &room);
    if (!tensor) return -1;
    if (tensor->rank == 0 && tensor->dtype == BW_BOOL) return *tensor->data != 0;
    PyErr_Format(PyExc_ValueError, "a choice needs value %d to be a bool scalar", index);
    return -1;
}

/* Follows choices to the template that applies. */
static const bwpy_template *choose(const construction *work, const bwpy_template *template) {
    while (template->kind == BWPY_TEMPLATE_CHOICE) {
        int option = 0;
        for (; option < template->count - 1; option++) {
            int holds = read_bool(work, template->positions[option]);
            if (holds < 0) return NULL;
            if (holds) break;
        }
        template = &template->children[option];
    }
    return template;
}

/* ---- Containers ---- */

static int append_item(construction *work, const bwpy_template *template, PyObject *list);

static int append_list_items(construction *work, const bwpy_template *items, PyObject *list) {
    if (work->items) {
        PyErr_SetString(PyExc_ValueError, "the 'items' of a template cannot nest");
        return -1;
    }
    int64_t length = 0;
    for (int i = 0; i < items->count; i++) {
        const bw_value *value = value_at(work, items->positions[i], true);
        if (!value) return -1;
        if (i > 0 && value->list->length != length) {
            PyErr_SetString(PyExc_ValueError, "the lists of a template's 'items' differ in length");
            return -1;
        }
        length = value->list->length;
    }
    int status = 0;
    work->items = items;
    for (work->item_position = 0; status == 0 && work->item_position < length; work->item_position++) {
        if (work->item_position % ITEMS_PER_POLL == ITEMS_PER_POLL - 1) status = PyErr_CheckSignals();
        if (status == 0) status = append_item(work, items->children, list);
    }
    work->items = NULL;
    return status;
}

static int append_item(construction *work, const bwpy_template *template, PyObject *list) {
    template = choose(work, template);
    if (!template) return -1;
    if (template->kind == BWPY_TEMPLATE_ABSENT) return 0;
    if (template->kind == BWPY_TEMPLATE_ITEMS) return append_list_items(work, template, list);
    return bwpy_append(list, build(work, template));
}

static PyObject *build_list(construction *work, const bwpy_template *template) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < template->count; i++)
        if (append_item(work, &template->children[i], list) < 0) Py_CLEAR(list);
    return list;
}

static bool has_fixed_length(const bwpy_template *template) {
    for (int i = 0; i < template->count; i++) {
        bwpy_template_kind kind = template->children[i].kind;
        if (kind == BWPY_TEMPLATE_CHOICE || kind == BWPY_TEMPLATE_ABSENT || kind == BWPY_TEMPLATE_ITEMS)
            return false;
    }
    return true;
}

static PyObject *build_tuple(construction *work, const bwpy_template *template) {
    if (!has_fixed_length(template)) {
        PyObject *list = build_list(work, template);
        PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
        Py_XDECREF(list);
        return tuple;
    }
    PyObject *tuple = PyTuple_New(template->count);
    for (int i = 0; tuple && i < template->count; i++) {
        PyObject *item = build(work, &template->children[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *build_dict(construction *work, const bwpy_template *template) {
    PyObject *dict = PyDict_New();
    for (int i = 0; dict && i < template->count; i++) {
        const bwpy_template *child = choose(work, &template->children[i]);
        if (child && child->kind == BWPY_TEMPLATE_ABSENT) continue;
        PyObject *item = child ? build(work, child) : NULL;
        if (!item || PyDict_SetItem(dict, template->keys[i], item) < 0) Py_CLEAR(dict);
        Py_XDECREF(item);
    }
    return dict;
}

/* ---- The rest ---- */

static PyObject *build_call(construction *work, const bwpy_template *template) {
    PyObject *arguments = build_tuple(work, template);
    PyObject *result = arguments ? PyObject_Call(template->object, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    return result;
}

static PyObject *build_once(construction *work, PyObject *key, const bwpy_template *template) {
    if (!work->built_once) work->built_once = PyDict_New();
    if (!work->built_once) return NULL;
    PyObject *built = PyDict_GetItemWithError(work->built_once, key);
    if (built || PyErr_Occurred()) return Py_XNewRef(built);
    built = build(work, template);
    if (built && PyDict_SetItem(work->built_once, key, built) < 0) Py_CLEAR(built);
    return built;
}

static PyObject *build_object(construction *work, int index) {
    PyObject *objects = bwpy_match_objects(work->match);
    return objects ? Py_XNewRef(PyList_GetItem(objects, index)) : NULL;
}

static PyObject *build_handled(construction *work, const bwpy_template *template) {
    PyObject *key =
        build_leaf(work, &(bwpy_template){.kind = BWPY_TEMPLATE_NUMBER, .index = template->index});
    if (!key) return NULL;
    long long handle = PyLong_AsLongLong(key);
    PyObject *built = NULL;
    if (handle == -1 && PyErr_Occurred())
        built = NULL;
    else if (handle >= 0)
        built = build(work, template->children);
    else if (~handle >= work->match->object_count)
        built = build_once(work, key, template->children);
    else
        built = build_object(work, (int)~handle);
    Py_DECREF(key);
    return built;
}

static PyObject *build(construction *work, const bwpy_template *template) {
    switch (template->kind) {
    case BWPY_TEMPLATE_ARRAY:
    case BWPY_TEMPLATE_ARRAY0:
    case BWPY_TEMPLATE_SCALAR:
    case BWPY_TEMPLATE_NUMBER:
        return build_leaf(work, template);
    case BWPY_TEMPLATE_STATIC:
        return Py_NewRef(template->object);
    case BWPY_TEMPLATE_OBJECT:
        return build_object(work, template->index);
    case BWPY_TEMPLATE_OBJECTS:
        return Py_XNewRef(bwpy_match_objects(work->match));
    case BWPY_TEMPLATE_TUPLE:
        return build_tuple(work, template);
    case BWPY_TEMPLATE_LIST:
        return build_list(work, template);
    case BWPY_TEMPLATE_DICT:
        return build_dict(work, template);
    case BWPY_TEMPLATE_CALL:
        return build_call(work, template);
    case BWPY_TEMPLATE_CHOICE:
        template = choose(work, template);
        return template ? build(work, template) : NULL;
    case BWPY_TEMPLATE_ONCE:
        return build_once(work, template->object, template->children);
    case BWPY_TEMPLATE_HANDLED:
        return build_handled(work, template);
    case BWPY_TEMPLATE_ABSENT:
    case BWPY_TEMPLATE_ITEMS:
        break;
    }
    return PyErr_Format(PyExc_ValueError, "a template has 'absent' or 'items' outside a container");
}

PyObject *bwpy_template_build(const bwpy_template *template, bwpy_match *match, const bwpy_values *values) {
    construction work = {.match = match, .exporter = {.state = match->state, .values = values}};
    PyObject *result = build(&work, template);
    Py_XDECREF(work.built_once);
    bwpy_exporter_free(&work.exporter);
    return result;
}
