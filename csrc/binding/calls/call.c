#include "binding/calls/call.h"
#include "binding/arrays/dtypes.h"
#include "binding/base/errors.h"
#include "binding/calls/feed.h"
#include "binding/calls/hosts.h"

int bwpy_call_begin(bwpy_call *call, bwpy_entry *entry) {
    if (!entry->program) {
        PyErr_SetString(PyExc_RuntimeError, "the entry is being destroyed");
        return -1;
    }
    int count = entry->program->parameter_count;
    bwpy_fed *fed = bwpy_scratch(call->fed_on_stack, sizeof call->fed_on_stack, count, sizeof *fed);
    if (!fed) return -1;
    for (int i = 0; i < count; i++)
        fed[i].object = NULL;
    call->entry = (bwpy_entry *)Py_NewRef(entry);
    call->match = (bwpy_match){.state = entry->state, .fed = fed, .object_count = entry->object_count};
    call->released = NULL;
    call->profile = NULL;
    return 0;
}

void bwpy_call_end(bwpy_call *call) {
    for (int i = 0; i < call->entry->program->parameter_count; i++)
        Py_XDECREF(call->match.fed[i].object);
    bwpy_scratch_free(call->fed_on_stack, call->match.fed);
    Py_XDECREF(call->match.objects);
    Py_DECREF(call->entry);
}

int bwpy_call_match(bwpy_call *call, const bwpy_arguments *arguments) {
    const bwpy_entry *entry = call->entry;
    int fits = bwpy_call_pattern_match(&entry->arguments, arguments, &call->match);
    if (fits != 1) return fits;
    Py_ssize_t failed = bwpy_guards_check(&entry->guards, 0, &call->match);
    return failed < 0 ? -1 : failed == entry->guards.count;
}

/* ---- Inputs ---- */

static int check_input(int parameter, const bw_type *type, const bw_tensor *input) {
    if (input->dtype == type->dtype && input->rank == type->rank &&
        bwpy_sizes_fit(type->rank, type->shape, input->shape))
        return 0;
    bw_type actual = bw_type_of(input);
    PyErr_Format(PyExc_TypeError, "parameter %d is %s, but was fed %s", parameter, bw_type_text(type).text,
                 bw_type_text(&actual).text);
    return -1;
}

/* Leaves `input` safe to release. It holds nothing if the graph does not use the parameter. */
static int feed_input(bwpy_call *call, int parameter, bw_value *input) {
    const bw_type *type = call->entry->program->parameter_types[parameter];
    bwpy_fed *fed = &call->match.fed[parameter];
    bw_value_init(input);
    if (!fed->object) {
        if (type) PyErr_Format(PyExc_TypeError, "no pattern feeds parameter %d", parameter);
        return type ? -1 : 0;
    }
    /* A declared input is checked even if nothing reads it. */
    if (!type && fed->pattern->kind != BWPY_PATTERN_FEED) return 0;
    bw_weight_use use = call->entry->program->weight_uses[parameter];
    if (bwpy_feed(call->match.state, fed, use, &input->tensor) < 0) return -1;
    if (type) return check_input(parameter, type, &input->tensor);
    bw_value_release(input);
    return 0;
}

static int feed_inputs(bwpy_call *call, bw_value inputs[]) {
    for (int i = 0; i < call->entry->program->parameter_count; i++) {
        if (feed_input(call, i, &inputs[i]) == 0) continue;
        for (; i >= 0; i--)
            bw_value_release(&inputs[i]);
        return -1;
    }
    return 0;
}

/* ---- Running ---- */

static void report_failure(const bwpy_call *call, const bw_error *err) {
    bwpy_raise(call->match.state, err);
    PyObject *exception = bwpy_take_exception();
    PyObject *objects = call->match.objects ? call->match.objects : Py_None;
    PyObject *reported =
        PyObject_CallFunction(call->entry->on_error, "OiO", exception, (int)err->site, objects);
    if (reported == exception)
        bwpy_restore_exception(Py_NewRef(exception));
    else if (reported)
        bwpy_raise_returned(reported, "on_error");
    Py_XDECREF(reported);
    Py_DECREF(exception);
}

static int run_program(bwpy_call *call, bw_value inputs[], bw_value outputs[]) {
    const bw_program *program = call->entry->program->program;
    bw_host host = {.context = call,
                    .callback = bwpy_host_callback,
                    .raise = bwpy_host_raise,
                    .poll = bwpy_host_poll,
                    .calls_left = bwpy_host_calls_left,
                    .generators = &call->loans.lent};
    call->loans.lent.count = 0;
    call->loans.lent.borrow = bwpy_host_borrow;
    call->loans.lent.give_back = bwpy_host_give_back;
    call->loans.needs_gil = false;
    bw_error err;
    if (!bw_program_is_tiny(program)) call->released = PyEval_SaveThread();
    bw_status status = bw_run(program, inputs, outputs, &host, call->profile, &err);
    bwpy_enter_python(call);
    call->released = NULL;
    if (status == BW_OK) return 0;
    report_failure(call, &err);
    return -1;
}

/* Consumes the outputs. */
static PyObject *build_result(bwpy_call *call, bw_value outputs[]) {
    int count = call->entry->program->output_count;
    PyObject *result = NULL;
    bw_value *on_stack[BWPY_STACK_ITEMS];
    bw_value **pointers = bwpy_scratch(on_stack, sizeof on_stack, count, sizeof *pointers);
    if (pointers) {
        for (int i = 0; i < count; i++)
            pointers[i] = &outputs[i];
        bwpy_values values = {.items = pointers, .count = count};
        result = bwpy_template_build(&call->entry->result, &call->match, &values);
    }
    bwpy_scratch_free(on_stack, pointers);
    for (int i = 0; i < count; i++)
        bw_value_release(&outputs[i]);
    return result;
}

static int pass_on_notice(void) {
    const char *reason = bw_native_take_notice();
    if (!reason) return 0;
    PyObject *module = PyImport_ImportModule("branchwise.jit.compilers");
    PyObject *done = module ? PyObject_CallMethod(module, "report_failure", "y", reason) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

PyObject *bwpy_call_run(bwpy_call *call) {
    enum { VALUES_ON_STACK = 8 };
    bwpy_program *program = call->entry->program;
    if (program->awaits_native && bwpy_program_compile(program) < 0) return NULL;
    bw_value on_stack[VALUES_ON_STACK];
    Py_ssize_t count = (Py_ssize_t)program->parameter_count + program->output_count;
    bw_value *inputs = bwpy_scratch(on_stack, sizeof on_stack, count, sizeof *inputs);
    if (!inputs) return NULL;
    bw_value *outputs = inputs + program->parameter_count;
    PyObject *result = NULL;
    if (feed_inputs(call, inputs) == 0 && run_program(call, inputs, outputs) == 0)
        result = build_result(call, outputs);
    bwpy_scratch_free(on_stack, inputs);
    if (result && pass_on_notice() < 0) Py_CLEAR(result);
    return result;
}
