#include "binding/base/errors.h"
#include "binding/calls/call.h"

#include "vm/profile.h"

/* ---- Making one ---- */

static int compile_host(bwpy_compiler *compiler, PyObject *source, bwpy_host *host) {
    if (!PyTuple_Check(source) || PyTuple_GET_SIZE(source) != 2) {
        PyErr_Format(PyExc_ValueError, "malformed host: %.200R", source);
        return -1;
    }
    if (bwpy_compiler_function(compiler, PyTuple_GET_ITEM(source, 0), &host->function) < 0) return -1;
    return bwpy_template_compile(compiler, PyTuple_GET_ITEM(source, 1), &host->arguments);
}

static int compile_hosts(bwpy_compiler *compiler, PyObject *sources, bwpy_entry *self) {
    PyObject *tuple = bwpy_as_tuple(sources);
    if (!tuple) return -1;
    self->host_count = PyTuple_GET_SIZE(tuple);
    bwpy_host *hosts = bwpy_compiler_allocate(compiler, self->host_count, sizeof *hosts);
    self->hosts = hosts;
    int status = hosts ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < self->host_count; i++)
        status = compile_host(compiler, PyTuple_GET_ITEM(tuple, i), &hosts[i]);
    Py_DECREF(tuple);
    return status;
}

static PyObject *entry_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"program", "arguments", "guards", "result",
                               "hosts",   "on_error",  "traced", NULL};
    bwpy_state *state = bwpy_state_of(type);
    bwpy_program *program = NULL;
    PyObject *arguments = NULL;
    PyObject *guards = NULL;
    PyObject *result = NULL;
    PyObject *hosts = NULL;
    PyObject *on_error = NULL;
    PyObject *traced = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!OOOOO|O:Entry", keywords, state->types[BWPY_PROGRAM],
                                     &program, &arguments, &guards, &result, &hosts, &on_error, &traced))
        return NULL;
    bwpy_entry *self = (bwpy_entry *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    bwpy_compiler compiler = {
        .state = state, .store = &self->store, .parameter_count = program->parameter_count};
    bool failed = !bwpy_compiler_keep(&compiler, (PyObject *)program) ||
                  !bwpy_compiler_keep(&compiler, traced) ||
                  bwpy_call_pattern_compile(&compiler, arguments, &self->arguments) < 0 ||
                  bwpy_guards_compile(&compiler, guards, &self->guards) < 0 ||
                  bwpy_template_compile(&compiler, result, &self->result) < 0 ||
                  compile_hosts(&compiler, hosts, self) < 0 ||
                  bwpy_compiler_function(&compiler, on_error, &self->on_error) < 0;
    Py_XDECREF(compiler.compiled_once);
    if (failed) {
        Py_DECREF(self);
        return NULL;
    }
    self->state = state;
    self->program = program;
    self->traced = traced;
    self->object_count = compiler.object_count;
    return (PyObject *)self;
}

/* ---- Methods ---- */

PyObject *bwpy_unpack_arguments(PyObject *args, bwpy_arguments *arguments) {
    PyObject *slots = NULL;
    PyObject *keywords = NULL;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &slots, &PyDict_Type, &keywords)) return NULL;
    PyObject *names = PyDict_Keys(keywords);
    PyObject *values = names ? PyDict_Values(keywords) : NULL;
    PyObject *owner = values ? PyTuple_Pack(2, names, values) : NULL;
    if (owner)
        *arguments = (bwpy_arguments){
            .slots = PySequence_Fast_ITEMS(slots),
            .slot_count = PyTuple_GET_SIZE(slots),
            .names = PySequence_Fast_ITEMS(names),
            .values = PySequence_Fast_ITEMS(values),
            .keyword_count = Py_MIN(PyList_GET_SIZE(names), PyList_GET_SIZE(values)),
        };
    Py_XDECREF(names);
    Py_XDECREF(values);
    return owner;
}

static PyObject *with_call(bwpy_entry *self, PyObject *args,
                           PyObject *(*use)(bwpy_call *, const bwpy_arguments *)) {
    bwpy_arguments arguments;
    PyObject *owner = bwpy_unpack_arguments(args, &arguments);
    if (!owner) return NULL;
    PyObject *result = NULL;
    bwpy_call call;
    if (bwpy_call_begin(&call, self) == 0) {
        result = use(&call, &arguments);
        bwpy_call_end(&call);
    }
    Py_DECREF(owner);
    return result;
}

static PyObject *run_if_fits(bwpy_call *call, const bwpy_arguments *arguments) {
    int fits = bwpy_call_match(call, arguments);
    if (fits < 0) return NULL;
    return fits ? bwpy_call_run(call) : Py_NewRef(call->match.state->no_match);
}

/* The members of a fused node share its time equally. */
static int add_record(PyObject *records, const bw_node *node, int64_t runs, double nanoseconds) {
    if (node->members) {
        int count = 0, status = 0;
        for (const bw_node *member = node->members->first; member; member = member->next)
            count++;
        for (const bw_node *member = node->members->first; member && status == 0; member = member->next)
            status = add_record(records, member, runs, nanoseconds / count);
        return status;
    }
    return bwpy_append(
        records, Py_BuildValue("isLd", (int)node->site, node->op->name, (long long)runs, nanoseconds * 1e-9));
}

static PyObject *records_of(const bw_profile *profile) {
    PyObject *records = PyList_New(0);
    for (int i = 0; records && i < profile->row_count; i++) {
        const bw_profile_row *row = &profile->rows[i];
        if (row->node && row->runs > 0 && add_record(records, row->node, row->runs, row->nanoseconds) < 0)
            Py_CLEAR(records);
    }
    return records;
}

static PyObject *profile_if_fits(bwpy_call *call, const bwpy_arguments *arguments) {
    bw_profile profile;
    bw_error err;
    if (bw_profile_init(&profile, call->entry->program->program, &err) != BW_OK)
        return bwpy_raise(call->match.state, &err);
    call->profile = &profile;
    PyObject *result = run_if_fits(call, arguments);
    if (result && result != call->match.state->no_match) Py_SETREF(result, records_of(&profile));
    bw_profile_free(&profile);
    return result;
}

static PyObject *arguments_fit(bwpy_call *call, const bwpy_arguments *arguments) {
    int fits = bwpy_call_pattern_match(&call->entry->arguments, arguments, &call->match);
    return fits < 0 ? NULL : PyBool_FromLong(fits);
}

static PyObject *entry_call(bwpy_entry *self, PyObject *args) {
    return with_call(self, args, run_if_fits);
}

static PyObject *entry_profile(bwpy_entry *self, PyObject *args) {
    return with_call(self, args, profile_if_fits);
}

static PyObject *entry_accepts(bwpy_entry *self, PyObject *args) {
    return with_call(self, args, arguments_fit);
}

static PyObject *entry_failed_guards(bwpy_entry *self, PyObject *Py_UNUSED(unused)) {
    bwpy_call call;
    if (bwpy_call_begin(&call, self) < 0) return NULL;
    PyObject *failed = PyList_New(0);
    for (Py_ssize_t position = 0; failed; position++) {
        position = bwpy_guards_check(&self->guards, position, &call.match);
        if (position == self->guards.count) break;
        if (position < 0 || bwpy_append(failed, PyLong_FromSsize_t(position)) < 0) Py_CLEAR(failed);
    }
    bwpy_call_end(&call);
    return failed;
}

/* ---- The type ---- */

static int entry_traverse(bwpy_entry *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    return bwpy_store_traverse(&self->store, visit, arg);
}

static int entry_clear(bwpy_entry *self) {
    self->program = NULL;
    self->traced = NULL;
    bwpy_store_free(&self->store);
    return 0;
}

static void entry_dealloc(PyObject *self) {
    bwpy_dealloc_collected(self, entry_dealloc, (inquiry)entry_clear);
}

static PyMethodDef entry_methods[] = {
    {"call", BWPY_METHOD(entry_call), METH_VARARGS, NULL},
    {"profile", BWPY_METHOD(entry_profile), METH_VARARGS, NULL},
    {"accepts", BWPY_METHOD(entry_accepts), METH_VARARGS, NULL},
    {"failed_guards", BWPY_METHOD(entry_failed_guards), METH_NOARGS, NULL},
    {0},
};

static PyMemberDef entry_members[] = {
    {"traced", T_OBJECT_EX, offsetof(bwpy_entry, traced), READONLY, NULL},
    {"is_untried", T_BOOL, offsetof(bwpy_entry, is_untried), 0, NULL},
    {0},
};

static PyType_Slot entry_slots[] = {
    {Py_tp_doc, "One trace: which calls it serves, its program, and how its results are built."},
    {Py_tp_new, entry_new},
    {Py_tp_methods, entry_methods},
    {Py_tp_members, entry_members},
    {Py_tp_traverse, entry_traverse},
    {Py_tp_clear, entry_clear},
    {Py_tp_dealloc, entry_dealloc},
    {0},
};

PyType_Spec bwpy_entry_spec = {
    .name = "branchwise._engine.Entry",
    .basicsize = sizeof(bwpy_entry),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = entry_slots,
};
