#include "binding/calls/eviction.h"
#include "binding/base/statics.h"
#include "binding/calls/dispatcher.h"
#include "binding/calls/entry.h"
#include "binding/calls/reach.h"

/* The steps of searching that each event pays for, which are a small share of its own time. */
enum { STEPS_PER_TRACE = 20000, STEPS_PER_COLLECTION = 100, YOUNG_GENERATION = 1, OLDEST_GENERATION = 2 };

/* ---- What can never match again ---- */

static bool is_lost(const bwpy_reach *reach, PyObject *expected) {
    if (PyMethod_Check(expected))
        return bwpy_reach_is_unused(reach, PyMethod_GET_SELF(expected)) ||
               bwpy_reach_is_unused(reach, PyMethod_GET_FUNCTION(expected));
    if (PyCFunction_Check(expected)) return bwpy_reach_is_unused(reach, PyCFunction_GET_SELF(expected));
    return bwpy_is_matched_by_identity(expected) && bwpy_reach_is_unused(reach, expected);
}

static bool is_lost_key(const bwpy_reach *reach, PyObject *key, int depth) {
    if (!PyTuple_Check(key)) return is_lost(reach, key);
    for (Py_ssize_t i = 0; depth < BWPY_MAX_NESTING && i < PyTuple_GET_SIZE(key); i++)
        if (is_lost_key(reach, PyTuple_GET_ITEM(key, i), depth + 1)) return true;
    return false;
}

static bool needs_lost(const bwpy_reach *reach, const bwpy_pattern *pattern);

static bool children_need_lost(const bwpy_reach *reach, const bwpy_pattern *pattern) {
    for (int i = 0; i < pattern->count; i++)
        if (needs_lost(reach, &pattern->children[i]) ||
            (pattern->keys && is_lost_key(reach, pattern->keys[i], 0)))
            return true;
    return false;
}

static bool needs_lost(const bwpy_reach *reach, const bwpy_pattern *pattern) {
    switch (pattern->kind) {
    case BWPY_PATTERN_STATIC:
        return is_lost(reach, pattern->object);
    case BWPY_PATTERN_SEQUENCE:
    case BWPY_PATTERN_DICT:
    case BWPY_PATTERN_FIELDS:
    case BWPY_PATTERN_KEEP:
        return children_need_lost(reach, pattern);
    default:
        return false;
    }
}

/* The position of a guard that can never hold again, or -1. A holder that is itself unused, or a root, may
 * still hold what is expected. */
static Py_ssize_t lost_guard(const bwpy_reach *reach, const bwpy_guards *guards) {
    for (Py_ssize_t i = 0; i < guards->count; i++) {
        PyObject *holder = bwpy_guard_holder(guards, i);
        if (bwpy_reach_is_unused(reach, holder) || bwpy_reach_is_root(reach, holder)) continue;
        if (needs_lost(reach, bwpy_guard_pattern(guards, i))) return i;
    }
    return -1;
}

/* ---- Sweeping ---- */

static bool is_cached(const bwpy_dispatcher *dispatcher) {
    return dispatcher->cached_for && PyTuple_Check(dispatcher->cached_for);
}

/* Borrowed, since a reference of ours would make the dispatcher look used. NULL if it is gone. */
static bwpy_dispatcher *dispatcher_of(const bwpy_state *state, PyObject *reference) {
    PyObject *object = PyWeakref_CheckRefExact(reference) ? PyObject_CallNoArgs(reference) : NULL;
    Py_XDECREF(object);
    if (!object || !PyObject_TypeCheck(object, state->types[BWPY_DISPATCHER])) return NULL;
    return ((bwpy_dispatcher *)object)->entries ? (bwpy_dispatcher *)object : NULL;
}

static void add_roots(bwpy_reach *reach, bwpy_dispatcher *dispatcher) {
    if (is_cached(dispatcher)) bwpy_reach_add_root(reach, (PyObject *)dispatcher);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(dispatcher->entries); i++)
        bwpy_reach_add_root(reach, PyList_GET_ITEM(dispatcher->entries, i));
}

/* Appends `(dispatcher, method name, arguments)` for each thing to drop. */
static int list_drops(const bwpy_reach *reach, bwpy_dispatcher *dispatcher, PyObject *drops) {
    if (is_cached(dispatcher) && is_lost_key(reach, dispatcher->cached_for, 0) &&
        bwpy_append(drops, Py_BuildValue("Os()", dispatcher, "_leave_cache")) < 0)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(dispatcher->entries); i++) {
        const bwpy_entry *entry = (bwpy_entry *)PyList_GET_ITEM(dispatcher->entries, i);
        if (!entry->program) continue;
        const bool lost_argument = children_need_lost(reach, &entry->arguments.slots) ||
                                   children_need_lost(reach, &entry->arguments.keywords);
        const Py_ssize_t guard = lost_argument ? -1 : lost_guard(reach, &entry->guards);
        if ((lost_argument || guard >= 0) &&
            bwpy_append(drops, Py_BuildValue("Os(On)", dispatcher, "_drop", entry, guard)) < 0)
            return -1;
    }
    return 0;
}

/* What a trace leaves for the collector refers to all that it read. That garbage is young, unless
 * collections ran during the trace. The youngest come first, since the search has a limit. */
static PyObject *tracked_objects(const bwpy_state *state, int oldest) {
    PyObject *objects = PyObject_CallFunction(state->get_tracked_objects, "i", 0);
    for (int generation = 1; objects && generation <= oldest; generation++) {
        PyObject *older = PyObject_CallFunction(state->get_tracked_objects, "i", generation);
        Py_SETREF(objects, older ? PySequence_Concat(objects, older) : NULL);
        Py_XDECREF(older);
    }
    if (!objects || PyList_CheckExact(objects)) return objects;
    Py_DECREF(objects);
    return PyErr_Format(PyExc_TypeError, "gc.get_objects must return a list");
}

static int find_drops(bwpy_state *state, PyObject *references, int oldest, PyObject *drops) {
    PyObject *suspects = tracked_objects(state, oldest);
    if (!suspects) return -1;
    bwpy_reach reach = {0};
    const int was_collecting = PyGC_Disable();
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(references); i++) {
        bwpy_dispatcher *dispatcher = dispatcher_of(state, PyList_GET_ITEM(references, i));
        if (dispatcher) add_roots(&reach, dispatcher);
    }
    bwpy_reach_explore(&reach, suspects);
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(references); i++) {
        bwpy_dispatcher *dispatcher = dispatcher_of(state, PyList_GET_ITEM(references, i));
        if (dispatcher) status = list_drops(&reach, dispatcher, drops);
    }
    if (was_collecting) PyGC_Enable();
    state->eviction_debt = reach.steps + PyList_GET_SIZE(suspects) + PyList_GET_SIZE(references);
    bwpy_reach_free(&reach);
    Py_DECREF(suspects);
    return status;
}

static int carry_out(PyObject *drop) {
    PyObject *method = PyObject_GetAttr(PyTuple_GET_ITEM(drop, 0), PyTuple_GET_ITEM(drop, 1));
    PyObject *result = method ? PyObject_Call(method, PyTuple_GET_ITEM(drop, 2), NULL) : NULL;
    const int status = result ? 0 : -1;
    Py_XDECREF(method);
    Py_XDECREF(result);
    return status;
}

/* Evicts once the last eviction is paid for, and looks for garbage up to the generation `oldest`. */
static PyObject *pay(bwpy_state *state, PyObject *dispatchers, Py_ssize_t steps, int oldest) {
    state->eviction_debt -= Py_MIN(steps, state->eviction_debt);
    if (state->eviction_debt > 0 || !state->get_tracked_objects) Py_RETURN_NONE;
    PyObject *references = PySequence_List(dispatchers);
    PyObject *drops = references ? PyList_New(0) : NULL;
    int status = drops ? find_drops(state, references, oldest, drops) : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(drops); i++)
        status = carry_out(PyList_GET_ITEM(drops, i));
    Py_XDECREF(references);
    Py_XDECREF(drops);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *bwpy_evict_after_trace(PyObject *module, PyObject *dispatchers) {
    bwpy_state *state = PyModule_GetState(module);
    state->has_trace_garbage = true;
    return pay(state, dispatchers, STEPS_PER_TRACE, YOUNG_GENERATION);
}

PyObject *bwpy_evict_at_collection(PyObject *module, PyObject *args) {
    PyObject *dispatchers = NULL;
    PyObject *phase = NULL;
    PyObject *details = NULL;
    if (!PyArg_ParseTuple(args, "OUO!", &dispatchers, &phase, &PyDict_Type, &details)) return NULL;
    PyObject *generation = PyDict_GetItemString(details, "generation");
    const long number = generation ? PyLong_AsLong(generation) : 0;
    if (number == -1 && PyErr_Occurred()) return NULL;
    bwpy_state *state = PyModule_GetState(module);
    const bool is_start = PyUnicode_CompareWithASCIIString(phase, "start") == 0;
    if (number < OLDEST_GENERATION) {
        if (is_start) Py_RETURN_NONE;
        return pay(state, dispatchers, STEPS_PER_COLLECTION, YOUNG_GENERATION);
    }
    /* Before a full collection, so that it frees what is dropped, and after, as the user's old garbage hid
     * the rest. Searching the old objects takes longer than collecting them, so only a trace brings it on. */
    const int oldest = is_start && state->has_trace_garbage ? OLDEST_GENERATION : YOUNG_GENERATION;
    if (is_start) state->has_trace_garbage = false;
    return pay(state, dispatchers, PY_SSIZE_T_MAX, oldest);
}
