#include "binding/patterns/template.h"

static const bwpy_form template_forms[] = {
    [BWPY_TEMPLATE_ARRAY] = {"array", 1},
    [BWPY_TEMPLATE_ARRAY0] = {"array0", 1},
    [BWPY_TEMPLATE_SCALAR] = {"scalar", 1},
    [BWPY_TEMPLATE_NUMBER] = {"number", 1},
    [BWPY_TEMPLATE_STATIC] = {"static", 1},
    [BWPY_TEMPLATE_OBJECT] = {"object", 1},
    [BWPY_TEMPLATE_OBJECTS] = {"objects", 0},
    [BWPY_TEMPLATE_TUPLE] = {"tuple", 1},
    [BWPY_TEMPLATE_LIST] = {"list", 1},
    [BWPY_TEMPLATE_DICT] = {"dict", 2},
    [BWPY_TEMPLATE_CALL] = {"call", 2},
    [BWPY_TEMPLATE_CHOICE] = {"choice", 1},
    [BWPY_TEMPLATE_ABSENT] = {"absent", 0},
    [BWPY_TEMPLATE_ITEMS] = {"items", 2},
    [BWPY_TEMPLATE_ONCE] = {"once", 2},
    [BWPY_TEMPLATE_HANDLED] = {"handled", 2},
    {0},
};

/* How many values there are is checked when the template is used. */
static int read_position(PyObject *object, int *position) {
    return bwpy_compiler_index(object, INT_MAX, "value", position);
}

static int compile_child(bwpy_compiler *compiler, PyObject *source, bwpy_template *child) {
    compiler->depth++;
    int status = bwpy_template_compile(compiler, source, child);
    compiler->depth--;
    return status;
}

static int read_only_child(bwpy_compiler *compiler, PyObject *source, bwpy_template *template) {
    bwpy_template *child = bwpy_compiler_allocate(compiler, 1, sizeof *child);
    template->children = child;
    return child ? compile_child(compiler, source, child) : -1;
}

/* Each of these three reads a tuple of `template->count` sources. */
typedef int (*sequence_reader)(bwpy_compiler *, PyObject *const *sources, bwpy_template *);

static int read_children(bwpy_compiler *compiler, PyObject *const *sources, bwpy_template *template) {
    bwpy_template *children = bwpy_compiler_allocate(compiler, template->count, sizeof *children);
    if (!children) return -1;
    template->children = children;
    for (int i = 0; i < template->count; i++)
        if (compile_child(compiler, sources[i], &children[i]) < 0) return -1;
    return 0;
}

static int read_positions(bwpy_compiler *compiler, PyObject *const *sources, bwpy_template *template) {
    int *positions = bwpy_compiler_allocate(compiler, template->count, sizeof *positions);
    if (!positions) return -1;
    template->positions = positions;
    for (int i = 0; i < template->count; i++)
        if (read_position(sources[i], &positions[i]) < 0) return -1;
    return 0;
}

static int read_options(bwpy_compiler *compiler, PyObject *const *sources, bwpy_template *template) {
    int *tests = bwpy_compiler_allocate(compiler, template->count, sizeof *tests);
    if (!tests) return -1;
    bwpy_template *children = bwpy_compiler_allocate(compiler, template->count, sizeof *children);
    if (!children) return -1;
    template->positions = tests;
    template->children = children;
    for (int i = 0; i < template->count; i++) {
        PyObject *option = sources[i];
        bool is_last = i == template->count - 1;
        if (!PyTuple_Check(option) || PyTuple_GET_SIZE(option) != 2 ||
            (PyTuple_GET_ITEM(option, 0) == Py_None) != is_last) {
            PyErr_Format(PyExc_ValueError, "malformed option of a choice: %.200R", option);
            return -1;
        }
        if (!is_last && read_position(PyTuple_GET_ITEM(option, 0), &tests[i]) < 0) return -1;
        if (compile_child(compiler, PyTuple_GET_ITEM(option, 1), &children[i]) < 0) return -1;
    }
    return 0;
}

static int read_sequence(bwpy_compiler *compiler, PyObject *sequence, sequence_reader read,
                         bwpy_template *template) {
    PyObject *sources = bwpy_as_tuple(sequence);
    if (!sources) return -1;
    template->count = (int)PyTuple_GET_SIZE(sources);
    int status = -1;
    if (template->count == 0 && read != read_children)
        PyErr_Format(PyExc_ValueError, "malformed template: empty '%s'", template_forms[template->kind].name);
    else
        status = read(compiler, PySequence_Fast_ITEMS(sources), template);
    Py_DECREF(sources);
    return status;
}

static int read_object(bwpy_compiler *compiler, PyObject *object, bwpy_template *template) {
    template->object = bwpy_compiler_keep(compiler, object);
    return template->object ? 0 : -1;
}

static int compile_once(bwpy_compiler *compiler, PyObject *source, PyObject *identity,
                        bwpy_template *template) {
    template->index = compiler->depth;
    if (read_object(compiler, PyTuple_GET_ITEM(source, 1), template) < 0) return -1;
    if (read_only_child(compiler, PyTuple_GET_ITEM(source, 2), template) < 0) return -1;
    /* Holding the source keeps its identity from being reused. */
    PyObject *record = Py_BuildValue("(NO)", PyLong_FromVoidPtr(template), source);
    int status = record ? PyDict_SetItem(compiler->compiled_once, identity, record) : -1;
    Py_XDECREF(record);
    return status;
}

/* A structure that shares its parts would grow exponentially if each mention of a `once` were compiled. A
 * deeper mention still is, to keep the bound on nesting. */
static int read_once(bwpy_compiler *compiler, PyObject *source, bwpy_template *template) {
    if (!compiler->compiled_once) compiler->compiled_once = PyDict_New();
    PyObject *identity = compiler->compiled_once ? PyLong_FromVoidPtr(source) : NULL;
    if (!identity) return -1;
    PyObject *record = PyDict_GetItem(compiler->compiled_once, identity);
    const bwpy_template *earlier = record ? PyLong_AsVoidPtr(PyTuple_GET_ITEM(record, 0)) : NULL;
    int status = 0;
    if (earlier && earlier->index >= compiler->depth)
        *template = *earlier;
    else
        status = compile_once(compiler, source, identity, template);
    Py_DECREF(identity);
    return status;
}

int bwpy_template_compile(bwpy_compiler *compiler, PyObject *source, bwpy_template *template) {
    int form = bwpy_compiler_form(compiler, source, template_forms, "template");
    if (form < 0) return -1;
    PyObject *const *field = PySequence_Fast_ITEMS(source) + 1;
    template->kind = (bwpy_template_kind)form;
    switch (template->kind) {
    case BWPY_TEMPLATE_ARRAY:
    case BWPY_TEMPLATE_ARRAY0:
    case BWPY_TEMPLATE_SCALAR:
    case BWPY_TEMPLATE_NUMBER:
        return read_position(field[0], &template->index);
    case BWPY_TEMPLATE_STATIC:
        return read_object(compiler, field[0], template);
    case BWPY_TEMPLATE_OBJECT:
        return bwpy_compiler_object_index(compiler, field[0], &template->index);
    case BWPY_TEMPLATE_TUPLE:
    case BWPY_TEMPLATE_LIST:
        return read_sequence(compiler, field[0], read_children, template);
    case BWPY_TEMPLATE_DICT:
        if (read_sequence(compiler, field[1], read_children, template) < 0) return -1;
        template->keys = bwpy_compiler_keys(compiler, field[0], template->count);
        return template->keys ? 0 : -1;
    case BWPY_TEMPLATE_CALL:
        if (bwpy_compiler_function(compiler, field[0], &template->object) < 0) return -1;
        return read_sequence(compiler, field[1], read_children, template);
    case BWPY_TEMPLATE_CHOICE:
        return read_sequence(compiler, field[0], read_options, template);
    case BWPY_TEMPLATE_ITEMS:
        if (read_sequence(compiler, field[0], read_positions, template) < 0) return -1;
        return read_only_child(compiler, field[1], template);
    case BWPY_TEMPLATE_ONCE:
        return read_once(compiler, source, template);
    case BWPY_TEMPLATE_HANDLED:
        if (read_position(field[0], &template->index) < 0) return -1;
        return read_only_child(compiler, field[1], template);
    case BWPY_TEMPLATE_OBJECTS:
    case BWPY_TEMPLATE_ABSENT:
        break;
    }
    return 0;
}
