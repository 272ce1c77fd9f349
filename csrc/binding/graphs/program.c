#include "binding/graphs/program.h"
#include "binding/base/errors.h"
#include "binding/base/objects.h"
#include "binding/graphs/findings.h"
#include "binding/graphs/listing.h"

#include "ir/functions.h"
#include "ir/print.h"
#include "passes/weight_uses.h"

PyObject *bwpy_program_new(const bwpy_state *state, bw_graph *graph) {
    bw_program *program = NULL;
    bw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    bw_status status = bw_compile(graph, &program, &err);
    PyEval_RestoreThread(thread);
    if (status != BW_OK) return bwpy_raise(state, &err);

    bwpy_program *self = PyObject_New(bwpy_program, state->types[BWPY_PROGRAM]);
    if (!self) {
        bw_program_free(program);
        return NULL;
    }
    const bw_region *body = &bw_program_graph(program)->body;
    self->program = program;
    self->native = NULL;
    self->awaits_native = bw_native_is_always_wanted();
    self->parameter_count = body->parameters.count;
    self->output_count = body->yields.count;
    self->parameter_types = bw_calloc((size_t)self->parameter_count, sizeof *self->parameter_types);
    self->weight_uses = bw_calloc((size_t)self->parameter_count, sizeof *self->weight_uses);
    if (!self->parameter_types || !self->weight_uses ||
        bw_native_new(program, &self->native, &err) != BW_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    for (int i = 0; i < self->parameter_count; i++)
        if (bw_program_uses_input(program, i)) self->parameter_types[i] = body->parameters.items[i]->type;
    bw_find_weight_uses(bw_program_graph(program), self->weight_uses);
    thread = PyEval_SaveThread();
    bw_native_recall(self->native);
    PyEval_RestoreThread(thread);
    return (PyObject *)self;
}

static bool count_node(void *counts, const bw_node *node) {
    if (node->members != NULL) return true; /* they are counted instead */
    PyObject *before = PyDict_GetItemString(counts, node->op->name);
    PyObject *after = PyLong_FromLong(before ? PyLong_AsLong(before) + 1 : 1);
    bool ok = after && PyDict_SetItemString(counts, node->op->name, after) == 0;
    Py_XDECREF(after);
    return ok;
}

static PyObject *program_op_counts(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    PyObject *counts = PyDict_New();
    if (counts && !bw_region_visit(&bw_program_graph(self->program)->body, count_node, counts))
        Py_CLEAR(counts);
    return counts;
}

static bool is_no_raise(void *Py_UNUSED(unused), const bw_node *node) {
    return node->op != &bw_op_raise && !bw_is_call(node);
}

/* Once invariants are hoisted, a test that a pass cannot change is made outside the body. */
static bool add_if_endless(void *loops, const bw_node *node) {
    if (node->op != &bw_op_while) return true;
    const bw_region *body = node->regions[0];
    const bw_ssa *test = body->yields.items[0];
    const bw_tensor *constant = bw_ssa_constant(test);
    const bool may_end = constant ? !constant->scalar.boolean : test->region == body;
    if (may_end || !bw_region_visit(body, is_no_raise, NULL)) return true;
    return bwpy_append(loops, Py_BuildValue("iO", (int)node->site, constant ? Py_True : Py_False)) == 0;
}

static PyObject *program_endless_loops(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    PyObject *loops = PyList_New(0);
    if (loops && !bw_region_visit(&bw_program_graph(self->program)->body, add_if_endless, loops))
        Py_CLEAR(loops);
    return loops;
}

static PyObject *program_listing(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    return bwpy_list_region(bwpy_state_of(Py_TYPE(self)), &bw_program_graph(self->program)->body);
}

static PyObject *program_format(bwpy_program *self, PyObject *site_labels) {
    PyObject *labels = bwpy_as_tuple(site_labels);
    if (!labels) return NULL;
    int count = (int)PyTuple_GET_SIZE(labels);
    PyObject *result = NULL;
    char *text = NULL;
    const char *on_stack[BWPY_STACK_ITEMS];
    const char **texts = bwpy_scratch(on_stack, sizeof on_stack, count, sizeof *texts);
    if (!texts) goto done;
    for (int i = 0; i < count; i++)
        if (!(texts[i] = PyUnicode_AsUTF8(PyTuple_GET_ITEM(labels, i)))) goto done;
    bw_error err;
    if (bw_graph_format(bw_program_graph(self->program), texts, count, &text, &err) == BW_OK)
        result = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    else
        bwpy_raise(bwpy_state_of(Py_TYPE(self)), &err);
done:
    bw_free(text);
    bwpy_scratch_free(on_stack, texts);
    Py_DECREF(labels);
    return result;
}

int bwpy_program_compile(bwpy_program *self) {
    enum { MILLISECONDS_BETWEEN_POLLS = 20 };
    for (;;) {
        PyThreadState *thread = PyEval_SaveThread();
        bw_native_state state = bw_native_compile(self->native, MILLISECONDS_BETWEEN_POLLS);
        PyEval_RestoreThread(thread);
        if (state != BW_NATIVE_PENDING) {
            self->awaits_native = false;
            return state == BW_NATIVE_READY;
        }
        if (PyErr_CheckSignals() < 0) return -1;
    }
}

static PyObject *program_compile(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    int is_native = bwpy_program_compile(self);
    return is_native < 0 ? NULL : PyBool_FromLong(is_native);
}

static PyObject *program_tier(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    const char *text = bw_native_describe(self->native);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *program_native_state(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    static const char *const names[] = {[BW_NATIVE_COLD] = "cold",
                                        [BW_NATIVE_PENDING] = "pending",
                                        [BW_NATIVE_READY] = "ready",
                                        [BW_NATIVE_UNAVAILABLE] = "unavailable"};
    return PyUnicode_FromString(names[bw_native_state_of(self->native)]);
}

static PyObject *program_loop_findings(bwpy_program *self, PyObject *Py_UNUSED(unused)) {
    return bwpy_list_findings(bwpy_state_of(Py_TYPE(self)), self->program);
}

static void program_dealloc(bwpy_program *self) {
    bw_free(self->parameter_types);
    bw_free(self->weight_uses);
    bw_native_free(self->native);
    bw_program_free(self->program);
    bwpy_free_instance((PyObject *)self);
}

static PyMethodDef program_methods[] = {
    {"op_counts", BWPY_METHOD(program_op_counts), METH_NOARGS, NULL},
    {"endless_loops", BWPY_METHOD(program_endless_loops), METH_NOARGS, NULL},
    {"compile", BWPY_METHOD(program_compile), METH_NOARGS, NULL},
    {"tier", BWPY_METHOD(program_tier), METH_NOARGS, NULL},
    {"native_state", BWPY_METHOD(program_native_state), METH_NOARGS, NULL},
    {"loop_findings", BWPY_METHOD(program_loop_findings), METH_NOARGS, NULL},
    {"listing", BWPY_METHOD(program_listing), METH_NOARGS, NULL},
    {"format", BWPY_METHOD(program_format), METH_O, NULL},
    {0},
};

static PyType_Slot program_slots[] = {
    {Py_tp_doc, "An optimised graph and its VM code."},
    {Py_tp_methods, program_methods},
    {Py_tp_dealloc, program_dealloc},
    {0},
};

PyType_Spec bwpy_program_spec = {
    .name = "branchwise._engine.Program",
    .basicsize = sizeof(bwpy_program),
    .flags = BWPY_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = program_slots,
};
