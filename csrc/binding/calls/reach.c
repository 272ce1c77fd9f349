#include "binding/calls/reach.h"

/* The search stays small beside the user's data: what lies past these limits counts as in use. */
enum { FIRST_CAPACITY = 1 << 10, MAX_NODES = 1 << 21, MAX_ITEMS = 1 << 17 };

typedef enum { UNUSED, USED, ROOT, BOUNDARY } node_kind;

struct bwpy_reach_node {
    PyObject *object;
    Py_ssize_t known_references;
    int32_t next_pending;
    node_kind kind;
};

/* ---- The table ---- */

static int32_t *slot_of(const bwpy_reach *reach, const PyObject *object) {
    const size_t mask = (2 * (size_t)reach->capacity) - 1;
    size_t at = (size_t)(((uint64_t)(uintptr_t)object * 0x9E3779B97F4A7C15U) >> 32) & mask;
    while (reach->table[at] != 0 && reach->nodes[reach->table[at] - 1].object != object)
        at = (at + 1) & mask;
    return &reach->table[at];
}

static bwpy_reach_node *find(const bwpy_reach *reach, const PyObject *object) {
    const int32_t number = reach->count > 0 ? *slot_of(reach, object) : 0;
    return number != 0 ? &reach->nodes[number - 1] : NULL;
}

static bool grow(bwpy_reach *reach) {
    const Py_ssize_t capacity = Py_MAX(2 * reach->capacity, FIRST_CAPACITY);
    if (capacity > MAX_NODES) return false;
    bwpy_reach_node *nodes = PyMem_Realloc(reach->nodes, (size_t)capacity * sizeof *nodes);
    if (!nodes) return false;
    reach->nodes = nodes;
    int32_t *table = PyMem_Calloc(2 * (size_t)capacity, sizeof *table);
    if (!table) return false;
    PyMem_Free(reach->table);
    reach->table = table;
    reach->capacity = capacity;
    for (Py_ssize_t i = 0; i < reach->count; i++)
        *slot_of(reach, nodes[i].object) = (int32_t)i + 1;
    return true;
}

/* NULL if there is no room. */
static bwpy_reach_node *find_or_add(bwpy_reach *reach, PyObject *object, node_kind kind) {
    bwpy_reach_node *node = find(reach, object);
    if (node || (reach->count == reach->capacity && !grow(reach))) return node;
    node = &reach->nodes[reach->count++];
    *node = (bwpy_reach_node){.object = object, .kind = kind};
    *slot_of(reach, object) = (int32_t)reach->count;
    return node;
}

/* ---- The search ---- */

static bool is_atom(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyUnicode_CheckExact(object);
}

static Py_ssize_t item_count(PyObject *object) {
    if (PyList_Check(object) || PyTuple_Check(object)) return Py_SIZE(object);
    if (PyDict_Check(object)) return PyDict_GET_SIZE(object);
    return PyAnySet_Check(object) ? PySet_GET_SIZE(object) : 0;
}

static void visit_referents(PyObject *object, visitproc visit, bwpy_reach *reach) {
    /* The collector stops tracking a tuple or a dict of arrays, but they can still be traversed. */
    const bool is_traversable =
        PyObject_GC_IsTracked(object) || PyTuple_CheckExact(object) || PyDict_CheckExact(object);
    if (is_traversable && item_count(object) <= MAX_ITEMS) Py_TYPE(object)->tp_traverse(object, visit, reach);
}

static int count_reference(PyObject *object, void *context) {
    bwpy_reach *reach = context;
    reach->steps++;
    bwpy_reach_node *node = is_atom(object) ? NULL : find_or_add(reach, object, UNUSED);
    if (node) node->known_references++;
    return 0;
}

static int count_reference_if_known(PyObject *object, void *context) {
    bwpy_reach *reach = context;
    reach->steps++;
    bwpy_reach_node *node = is_atom(object) ? NULL : find(reach, object);
    if (node) node->known_references++;
    return 0;
}

static void add_suspects(bwpy_reach *reach, PyObject *suspects) {
    const Py_ssize_t first = reach->count;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(suspects); i++)
        count_reference(PyList_GET_ITEM(suspects, i), reach);
    for (Py_ssize_t i = first; i < reach->count; i++)
        visit_referents(reach->nodes[i].object, count_reference_if_known, reach);
}

static int mark_used(PyObject *object, void *context) {
    bwpy_reach *reach = context;
    bwpy_reach_node *node = is_atom(object) ? NULL : find(reach, object);
    if (node && node->kind == UNUSED) {
        node->kind = USED;
        node->next_pending = reach->pending;
        reach->pending = (int32_t)(node - reach->nodes) + 1;
    }
    return 0;
}

/* An imported module is in use, and leads to nearly everything. */
static void stop_at_modules(bwpy_reach *reach) {
    PyObject *modules = PyImport_GetModuleDict();
    PyObject *module = NULL;
    for (Py_ssize_t next = 0; PyDict_Next(modules, &next, NULL, &module); reach->steps++)
        if (PyModule_Check(module) && PyModule_GetDict(module))
            find_or_add(reach, PyModule_GetDict(module), BOUNDARY);
}

void bwpy_reach_add_root(bwpy_reach *reach, PyObject *root) {
    find_or_add(reach, root, ROOT);
}

void bwpy_reach_explore(bwpy_reach *reach, PyObject *suspects) {
    if (reach->count == 0) return;
    stop_at_modules(reach);
    for (Py_ssize_t i = 0; i < reach->count; i++)
        if (reach->nodes[i].kind != BOUNDARY) visit_referents(reach->nodes[i].object, count_reference, reach);
    add_suspects(reach, suspects);
    for (Py_ssize_t i = 0; i < reach->count; i++)
        if (Py_REFCNT(reach->nodes[i].object) != reach->nodes[i].known_references)
            mark_used(reach->nodes[i].object, reach);
    while (reach->pending != 0) {
        const bwpy_reach_node *node = &reach->nodes[reach->pending - 1];
        reach->pending = node->next_pending;
        visit_referents(node->object, mark_used, reach);
    }
}

bool bwpy_reach_is_unused(const bwpy_reach *reach, PyObject *object) {
    const bwpy_reach_node *node = find(reach, object);
    return node && node->kind == UNUSED;
}

bool bwpy_reach_is_root(const bwpy_reach *reach, PyObject *object) {
    const bwpy_reach_node *node = find(reach, object);
    return node && node->kind == ROOT;
}

void bwpy_reach_free(bwpy_reach *reach) {
    PyMem_Free(reach->nodes);
    PyMem_Free(reach->table);
    *reach = (bwpy_reach){0};
}
