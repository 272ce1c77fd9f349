/* Dispatcher: puts a call's arguments in order and finds the entry that serves them. */
#include "binding/calls/dispatcher.h"
#include "binding/base/errors.h"
#include "binding/base/vectorcall.h"
#include "binding/calls/call.h"

/* ---- Arguments ---- */

static Py_ssize_t slot_named(PyObject *parameter_names, PyObject *name) {
    Py_ssize_t count = PyTuple_GET_SIZE(parameter_names);
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyTuple_GET_ITEM(parameter_names, i) == name) return i;
    if (!PyUnicode_Check(name)) return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *candidate = PyTuple_GET_ITEM(parameter_names, i);
        if (candidate != Py_None && PyUnicode_Compare(candidate, name) == 0) return i;
    }
    return -1;
}

static Py_ssize_t room_to_normalize(const bwpy_dispatcher *self, const bwpy_arguments *given) {
    return Py_MAX(given->slot_count, PyTuple_GET_SIZE(self->parameter_names)) + (2 * given->keyword_count);
}

/* A keyword whose slot is taken stays a keyword, so that the function itself reports the clash. */
static bwpy_arguments normalize(const bwpy_dispatcher *self, const bwpy_arguments *given, PyObject **room) {
    PyObject **names = room;
    PyObject **values = names + given->keyword_count;
    PyObject **slots = values + given->keyword_count;
    bwpy_arguments ordered = {slots, given->slot_count, names, values, 0};
    for (Py_ssize_t i = 0; i < given->slot_count; i++)
        slots[i] = given->slots[i];
    for (Py_ssize_t i = 0; i < given->keyword_count; i++) {
        Py_ssize_t slot = slot_named(self->parameter_names, given->names[i]);
        if (slot < given->slot_count) {
            names[ordered.keyword_count] = given->names[i];
            values[ordered.keyword_count++] = given->values[i];
            continue;
        }
        while (ordered.slot_count <= slot)
            slots[ordered.slot_count++] = self->state->missing;
        slots[slot] = given->values[i];
    }
    return ordered;
}

typedef PyObject *(*argument_user)(bwpy_dispatcher *self, const bwpy_arguments *arguments);

static PyObject *with_normalized(bwpy_dispatcher *self, const bwpy_arguments *given, argument_user use) {
    if (given->keyword_count == 0) return use(self, given);
    PyObject *on_stack[BWPY_STACK_ITEMS];
    PyObject **room =
        bwpy_scratch(on_stack, sizeof on_stack, room_to_normalize(self, given), sizeof(PyObject *));
    if (!room) return NULL;
    bwpy_arguments ordered = normalize(self, given, room);
    PyObject *result = use(self, &ordered);
    bwpy_scratch_free(on_stack, room);
    return result;
}

static PyObject *as_tuple_and_dict(bwpy_dispatcher *Py_UNUSED(self), const bwpy_arguments *arguments) {
    PyObject *pair = NULL;
    PyObject *slots = PyTuple_New(arguments->slot_count);
    PyObject *keywords = slots ? PyDict_New() : NULL;
    if (!keywords) goto done;
    for (Py_ssize_t i = 0; i < arguments->slot_count; i++)
        PyTuple_SET_ITEM(slots, i, Py_NewRef(arguments->slots[i]));
    for (Py_ssize_t i = 0; i < arguments->keyword_count; i++)
        if (PyDict_SetItem(keywords, arguments->names[i], arguments->values[i]) < 0) goto done;
    pair = PyTuple_Pack(2, slots, keywords);
done:
    Py_XDECREF(slots);
    Py_XDECREF(keywords);
    return pair;
}

/* ---- Calls ---- */

static PyObject *call_subclass(bwpy_dispatcher *self, const char *method_name,
                               const bwpy_arguments *arguments) {
    PyObject *method = PyObject_GetAttrString((PyObject *)self, method_name);
    PyObject *pair = method ? as_tuple_and_dict(self, arguments) : NULL;
    PyObject *result = pair ? PyObject_Call(method, pair, NULL) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(pair);
    return result;
}

/* Matching can run Python code, which may have changed the list since `position` was read. */
static void move_to_front(PyObject *entries, Py_ssize_t position, PyObject *entry) {
    if (position >= PyList_GET_SIZE(entries) || PyList_GET_ITEM(entries, position) != entry) return;
    for (Py_ssize_t i = position; i > 0; i--)
        PyList_SET_ITEM(entries, i, PyList_GET_ITEM(entries, i - 1));
    PyList_SET_ITEM(entries, 0, entry);
}

static int has_raising_mode(const bwpy_state *state) {
    PyObject *modes = PyObject_CallNoArgs(state->get_error_modes);
    if (!modes) return -1;
    bool raises = false;
    PyObject *mode = NULL;
    for (Py_ssize_t next = 0; !raises && PyDict_Next(modes, &next, NULL, &mode);)
        raises = PyUnicode_CompareWithASCIIString(mode, "raise") == 0 ||
                 PyUnicode_CompareWithASCIIString(mode, "call") == 0;
    Py_DECREF(modes);
    return raises;
}

/* Python caches only the reads that find a value in the context, so the default is put there. */
static PyObject *read_setting(PyObject *variable) {
    PyObject *setting = NULL;
    if (PyContextVar_Get(variable, Py_None, &setting) < 0) return NULL;
    if (setting != Py_None) return setting;
    Py_DECREF(setting);
    setting = PyObject_CallMethod(variable, "get", NULL);
    PyObject *token = setting ? PyContextVar_Set(variable, setting) : NULL;
    if (!token) Py_CLEAR(setting);
    Py_XDECREF(token);
    return setting;
}

/* Whether NumPy is set to raise on floating-point errors. Each setting is a new, immutable object. */
static int numpy_raises(bwpy_state *state) {
    PyObject *setting = NULL;
    if (state->error_variable && !(setting = read_setting(state->error_variable))) return -1;
    int raises = setting && setting == state->harmless_setting ? 0 : has_raising_mode(state);
    if (raises == 0)
        Py_XSETREF(state->harmless_setting, setting);
    else
        Py_XDECREF(setting);
    return raises;
}

static PyObject *after_refusal(bwpy_dispatcher *self, PyObject *entry, const bwpy_arguments *arguments) {
    PyObject *error = bwpy_take_exception();
    PyObject *pair = as_tuple_and_dict(self, arguments);
    PyObject *result = NULL;
    if (pair)
        result = PyObject_CallMethod((PyObject *)self, "_after_refusal", "OOOO", entry, error,
                                     PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
    Py_XDECREF(pair);
    Py_DECREF(error);
    return result;
}

static PyObject *serve(bwpy_dispatcher *self, const bwpy_arguments *arguments) {
    int raises = numpy_raises(self->state);
    if (raises != 0) return raises < 0 ? NULL : call_subclass(self, "_miss", arguments);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->entries); i++) {
        PyObject *entry = PyList_GET_ITEM(self->entries, i);
        if (((bwpy_entry *)entry)->is_untried) continue;
        bwpy_call call;
        if (bwpy_call_begin(&call, (bwpy_entry *)entry) < 0) return NULL;
        int fits = bwpy_call_match(&call, arguments);
        if (fits == 1 && i > 0) move_to_front(self->entries, i, entry);
        PyObject *result = fits == 1 ? bwpy_call_run(&call) : NULL;
        if (fits == 1 && !result && PyErr_ExceptionMatches(self->state->avoidable_error))
            result = after_refusal(self, entry, arguments);
        bwpy_call_end(&call);
        if (fits != 0) return result;
    }
    return call_subclass(self, "_miss", arguments);
}

static PyObject *dispatcher_vectorcall(PyObject *object, PyObject *const *args, size_t flagged_count,
                                       PyObject *names) {
    if (bwpy_vectorcall_was_overridden(object))
        return PyObject_Vectorcall(object, args, flagged_count, names);
    bwpy_dispatcher *self = (bwpy_dispatcher *)object;
    bwpy_arguments given = {.slots = args, .slot_count = PyVectorcall_NARGS(flagged_count)};
    if (names && PyTuple_GET_SIZE(names) > 0) {
        given.names = PySequence_Fast_ITEMS(names);
        given.values = args + given.slot_count;
        given.keyword_count = PyTuple_GET_SIZE(names);
    }
    if (bwpy_bypass) return call_subclass(self, "_call_unstaged", &given);
    return with_normalized(self, &given, serve);
}

static PyObject *dispatcher_normalize(bwpy_dispatcher *self, PyObject *args) {
    bwpy_arguments given;
    PyObject *owner = bwpy_unpack_arguments(args, &given);
    if (!owner) return NULL;
    PyObject *pair = with_normalized(self, &given, as_tuple_and_dict);
    Py_DECREF(owner);
    return pair;
}

/* ---- The type ---- */

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    bwpy_dispatcher *self = (bwpy_dispatcher *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    bwpy_inherit_vectorcall(type);
    self->vectorcall = dispatcher_vectorcall;
    self->state = bwpy_state_of(type);
    self->parameter_names = PyTuple_New(0);
    self->entries = PyList_New(0);
    if (!self->parameter_names || !self->entries) Py_CLEAR(self);
    return (PyObject *)self;
}

static int dispatcher_init(bwpy_dispatcher *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"parameter_names", NULL};
    PyObject *names = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:Dispatcher", keywords, &PyTuple_Type, &names))
        return -1;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        if (name != Py_None && !PyUnicode_Check(name)) {
            PyErr_Format(PyExc_TypeError, "a parameter name must be a str or None, not %R", name);
            return -1;
        }
    }
    Py_SETREF(self->parameter_names, Py_NewRef(names));
    return 0;
}

/* A copy, since warm calls on other threads reorder the list without a lock. */
static PyObject *dispatcher_get_entries(bwpy_dispatcher *self, void *Py_UNUSED(closure)) {
    PyObject *entries = Py_NewRef(self->entries); /* Allocating can run Python code that replaces them. */
    PyObject *copy = PyList_AsTuple(entries);
    Py_DECREF(entries);
    return copy;
}

static int dispatcher_set_entries(bwpy_dispatcher *self, PyObject *entries, void *Py_UNUSED(closure)) {
    bool are_entries = entries && PyTuple_CheckExact(entries);
    for (Py_ssize_t i = 0; are_entries && i < PyTuple_GET_SIZE(entries); i++)
        are_entries = Py_IS_TYPE(PyTuple_GET_ITEM(entries, i), self->state->types[BWPY_ENTRY]);
    if (!are_entries) {
        PyErr_SetString(PyExc_TypeError, "_entries must be a tuple of entries");
        return -1;
    }
    PyObject *list = PySequence_List(entries);
    if (!list) return -1;
    Py_SETREF(self->entries, list);
    return 0;
}

static int dispatcher_traverse(bwpy_dispatcher *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->entries);
    Py_VISIT(self->parameter_names);
    Py_VISIT(self->cached_for);
    return 0;
}

static int dispatcher_clear(bwpy_dispatcher *self) {
    Py_CLEAR(self->entries);
    Py_CLEAR(self->parameter_names);
    Py_CLEAR(self->cached_for);
    return 0;
}

static void dispatcher_dealloc(PyObject *self) {
    bwpy_dealloc_collected(self, dispatcher_dealloc, (inquiry)dispatcher_clear);
}

/* `__get__`, here so that a call of a decorated method runs no bytecode either. */
static PyObject *dispatcher_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner)) {
    if (!instance || instance == Py_None) return Py_NewRef(self);
    return PyObject_CallMethod(self, "_method_type", "OO", self, instance);
}

static PyMethodDef dispatcher_methods[] = {
    {"_normalize", BWPY_METHOD(dispatcher_normalize), METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef dispatcher_properties[] = {
    {"_entries", (getter)dispatcher_get_entries, (setter)dispatcher_set_entries, NULL, NULL},
    {0},
};

static PyMemberDef dispatcher_members[] = {
    {"_cached_for", T_OBJECT, offsetof(bwpy_dispatcher, cached_for), 0, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(bwpy_dispatcher, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot dispatcher_slots[] = {
    {Py_tp_doc, "The warm call. A subclass supplies `_miss` and `_call_unstaged`."},
    {Py_tp_new, dispatcher_new},
    {Py_tp_init, dispatcher_init},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_descr_get, dispatcher_bind},
    {Py_tp_methods, dispatcher_methods},
    {Py_tp_getset, dispatcher_properties},
    {Py_tp_members, dispatcher_members},
    {Py_tp_traverse, dispatcher_traverse},
    {Py_tp_clear, dispatcher_clear},
    {Py_tp_dealloc, dispatcher_dealloc},
    {0},
};

PyType_Spec bwpy_dispatcher_spec = {
    .name = "branchwise._engine.Dispatcher",
    .basicsize = sizeof(bwpy_dispatcher),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = dispatcher_slots,
};
