#include "binding/graphs/findings.h"
#include "binding/base/errors.h"
#include "binding/base/objects.h"

#include "codegen/emit.h"
#include "core/stack.h"
#include "loops/runtime.h"
#include "vm/code.h"

#define REASON_TEXT(name) #name,
static const char *const reason_names[] = {BW_REASONS(REASON_TEXT)};

typedef struct collector {
    const bw_program *program;
    PyObject *rows; /* NULL after an error */
} collector;

/* A listing has no numbers for its nodes, so one is known by its site and its first result. */
static PyObject *key_of(const bw_node *node) {
    if (!node) Py_RETURN_NONE;
    while (node->members)
        node = node->members->first;
    return Py_BuildValue("ii", (int)node->site, node->result_count > 0 ? node->results[0]->id : -1);
}

static PyObject *list_cause(bw_cause cause) {
    if (cause.reason == BW_REASON_none) Py_RETURN_NONE;
    return Py_BuildValue("sNi", reason_names[cause.reason], key_of(cause.node),
                         cause.value ? cause.value->id : -1);
}

static void add_finding(void *context, const bw_finding *found) {
    collector *self = context;
    if (!self->rows) return;
    const unsigned events = atomic_load(&self->program->loop_events[found->node->id]);
    PyObject *row = Py_BuildValue(
        "NNiNNNNNNNN", key_of(found->node), list_cause(found->no_nest), found->lanes,
        list_cause(found->no_lanes), list_cause(found->no_threads), PyBool_FromLong(found->saves_arrays),
        PyBool_FromLong(found->is_simple), PyBool_FromLong(found->is_kernel),
        PyBool_FromLong(events & BW_LOOP_WAS_SHARED), PyBool_FromLong(events & BW_LOOP_RAN_CHECKED),
        PyBool_FromLong(events & BW_LOOP_MET_ODD_ARRAYS));
    if (bwpy_append(self->rows, row) < 0) Py_CLEAR(self->rows);
}

PyObject *bwpy_list_findings(const bwpy_state *state, const bw_program *program) {
    if (bw_stack_room() < BW_STACK_FOR_EMITTING) Py_RETURN_NONE;
    collector self = {program, PyList_New(0)};
    bw_error err;
    if (self.rows && bw_report_loops(program, &(bw_loop_observer){add_finding, &self}, &err) != BW_OK) {
        Py_CLEAR(self.rows);
        return bwpy_raise(state, &err);
    }
    return self.rows;
}
