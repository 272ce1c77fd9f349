/* Builder: the methods that _engine.pyi documents. */
#include "binding/arrays/import.h"
#include "binding/base/errors.h"
#include "binding/graphs/handles.h"
#include "binding/graphs/program.h"
#include "ops/attempts.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/batching/batching.h"
#include "transforms/forward/forward.h"

static PyObject *value_or_raise(bwpy_builder *self, bw_status status, bw_ssa *const *ssa,
                                const bw_error *err) {
    return status == BW_OK ? bwpy_wrap_ssa(self, *ssa) : bwpy_raise(self->state, err);
}

static PyObject *values_or_raise(bwpy_builder *self, bw_status status, const bwpy_ssas *ssas,
                                 const bw_error *err) {
    return status == BW_OK ? bwpy_wrap_ssas(self, ssas->items, ssas->count) : bwpy_raise(self->state, err);
}

static PyObject *none_or_raise(const bwpy_builder *self, bw_status status, const bw_error *err) {
    return status == BW_OK ? Py_NewRef(Py_None) : bwpy_raise(self->state, err);
}

/* ---- Values ---- */

static PyObject *builder_parameter(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", "shape", "name", NULL};
    bw_type type = {0};
    const char *name = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&O&s:parameter", keywords, bwpy_read_dtype, &type.dtype,
                                     bwpy_read_shape, &type, &name) ||
        bwpy_check_unspent(self) < 0)
        return NULL;
    bw_ssa *parameter = NULL;
    bw_error err;
    return value_or_raise(self, bw_build_parameter(self->builder, &type, name, &parameter, &err), &parameter,
                          &err);
}

static PyObject *builder_constant(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"value", "dtype", NULL};
    PyObject *value = NULL;
    bw_dtype dtype = BW_BOOL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO&:constant", keywords, &value, bwpy_read_dtype, &dtype))
        return NULL;
    PyArrayObject *array = bwpy_as_aligned(self->state, value, dtype);
    PyObject *result = NULL;
    if (array && bwpy_check_rank(PyArray_NDIM(array)) == 0 && bwpy_check_unspent(self) == 0) {
        bw_tensor tensor;
        bwpy_borrow_array(array, dtype, &tensor);
        bw_ssa *constant = NULL;
        bw_error err;
        result =
            value_or_raise(self, bw_build_constant(self->builder, &tensor, &constant, &err), &constant, &err);
    }
    Py_XDECREF(array);
    return result;
}

static PyObject *builder_empty_list(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", "item_shape", NULL};
    bw_type item = {0};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&O&:empty_list", keywords, bwpy_read_dtype, &item.dtype,
                                     bwpy_read_shape, &item) ||
        bwpy_check_unspent(self) < 0)
        return NULL;
    bw_ssa *list = NULL;
    bw_error err;
    return value_or_raise(self, bw_build_empty_list(self->builder, &item, &list, &err), &list, &err);
}

static const bw_op *find_op(const bwpy_state *state, PyObject *name) {
    PyObject *address = PyDict_GetItemWithError(state->ops, name);
    if (address) return PyLong_AsVoidPtr(address);
    const char *text = PyErr_Occurred() ? NULL : PyUnicode_AsUTF8(name);
    const bw_op *attempt = text ? bw_attempt_find(text) : NULL;
    if (text && !attempt) PyErr_Format(PyExc_RuntimeError, "there is no op %R", name);
    return attempt;
}

static int read_attrs(const bw_op *op, PyObject *sources, int64_t attrs[]) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(sources); i++) {
        PyObject *source = PyTuple_GET_ITEM(sources, i);
        if (op->traits & BW_TRAIT_REAL_ATTRS)
            attrs[i] = bw_attr_from_real(PyFloat_AsDouble(source));
        else
            attrs[i] = PyLong_AsLongLong(source);
        if (PyErr_Occurred()) return -1;
    }
    return 0;
}

static PyObject *builder_emit(bwpy_builder *self, PyObject *const *args, Py_ssize_t count) {
    if (count < 2 || count > 3) return PyErr_Format(PyExc_TypeError, "emit() takes 2 or 3 arguments");
    const bw_op *op = find_op(self->state, args[0]);
    if (!op) return NULL;
    PyObject *sources = count == 3 ? bwpy_as_tuple(args[2]) : PyTuple_New(0);
    if (!sources) return NULL;
    int attr_count = (int)PyTuple_GET_SIZE(sources);
    int64_t on_stack[2 * BW_MAX_RANK];
    int64_t *attrs = bwpy_scratch(on_stack, sizeof on_stack, attr_count, sizeof *attrs);
    BWPY_SSAS(inputs);
    PyObject *result = NULL;
    if (attrs && read_attrs(op, sources, attrs) == 0 && bwpy_read_ssas(self, args[1], &inputs) == 0) {
        bw_ssa *results[BW_MAX_RESULTS];
        const int result_count = bw_op_result_count(op, attrs, attr_count);
        bw_error err;
        if (bw_build_op(self->builder, op, inputs.items, inputs.count, attrs, attr_count, results, &err) !=
            BW_OK)
            bwpy_raise(self->state, &err);
        else
            result = result_count == 1 ? bwpy_wrap_ssa(self, results[0])
                                       : bwpy_wrap_ssas(self, results, result_count);
    }
    bwpy_scratch_free(on_stack, attrs);
    Py_DECREF(sources);
    return result;
}

static PyObject *builder_is_visible(bwpy_builder *self, PyObject *value) {
    if (!Py_IS_TYPE(value, self->state->types[BWPY_VALUE]))
        return PyErr_Format(PyExc_TypeError, "expected a Value, got a %s", Py_TYPE(value)->tp_name);
    const bwpy_value *handle = (bwpy_value *)value;
    return PyBool_FromLong(handle->builder == (PyObject *)self && bw_ssa_is_visible(handle->ssa));
}

/* ---- Regions ---- */

static PyObject *builder_new_region(bwpy_builder *self, PyObject *Py_UNUSED(unused)) {
    if (bwpy_check_unspent(self) < 0) return NULL;
    bw_region *region = NULL;
    bw_error err;
    if (bw_build_region(self->builder, &region, &err) != BW_OK) return bwpy_raise(self->state, &err);
    return bwpy_region_new(self->state, (PyObject *)self, region);
}

static PyObject *builder_enter(bwpy_builder *self, PyObject *handle) {
    bw_region *region = bwpy_read_region(self, handle);
    if (!region || bwpy_check_unspent(self) < 0) return NULL;
    bw_error err;
    return none_or_raise(self, bw_builder_enter(self->builder, region, &err), &err);
}

static PyObject *builder_leave(bwpy_builder *self, PyObject *Py_UNUSED(unused)) {
    if (bwpy_check_unspent(self) < 0) return NULL;
    bw_error err;
    return none_or_raise(self, bw_builder_leave(self->builder, &err), &err);
}

static PyObject *builder_carried(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", "shape", "is_list", NULL};
    bw_type type = {0};
    int is_list = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&O&p:carried", keywords, bwpy_read_dtype, &type.dtype,
                                     bwpy_read_shape, &type, &is_list) ||
        bwpy_check_unspent(self) < 0)
        return NULL;
    type.is_list = is_list;
    bw_ssa *carried = NULL;
    bw_error err;
    return value_or_raise(self, bw_build_carried(self->builder, &type, &carried, &err), &carried, &err);
}

static PyObject *builder_cond(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"test", "if_true", "true_results", "if_false", "false_results", NULL};
    PyObject *given[5];
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOOOO:cond", keywords, &given[0], &given[1], &given[2],
                                     &given[3], &given[4]))
        return NULL;
    bw_ssa *test = bwpy_read_ssa(self, given[0]);
    bw_region *if_true = test ? bwpy_read_region(self, given[1]) : NULL;
    bw_region *if_false = if_true ? bwpy_read_region(self, given[3]) : NULL;
    BWPY_SSAS(true_results);
    BWPY_SSAS(false_results);
    BWPY_SSAS(results);
    if (!if_false || bwpy_read_ssa_pair(self, given[2], given[4], &true_results, &false_results) < 0 ||
        bwpy_ssas_reserve(&results, true_results.count) < 0)
        return NULL;
    bw_error err;
    bw_status status = bw_build_cond(self->builder, test, if_true, true_results.items, if_false,
                                     false_results.items, results.count, results.items, &err);
    return values_or_raise(self, status, &results, &err);
}

static PyObject *builder_loop(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"body", "first_test", "initial", "next_test", "following", NULL};
    PyObject *given[5];
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOOOO:loop", keywords, &given[0], &given[1], &given[2],
                                     &given[3], &given[4]))
        return NULL;
    bw_region *body = bwpy_read_region(self, given[0]);
    bw_ssa *first_test = body ? bwpy_read_ssa(self, given[1]) : NULL;
    bw_ssa *next_test = first_test ? bwpy_read_ssa(self, given[3]) : NULL;
    BWPY_SSAS(initial);
    BWPY_SSAS(following);
    BWPY_SSAS(results);
    if (!next_test || bwpy_read_ssa_pair(self, given[2], given[4], &initial, &following) < 0 ||
        bwpy_ssas_reserve(&results, initial.count) < 0)
        return NULL;
    bw_error err;
    bw_status status = bw_build_loop(self->builder, body, first_test, initial.items, next_test,
                                     following.items, results.count, results.items, &err);
    return values_or_raise(self, status, &results, &err);
}

/* ---- Hosts ---- */

static int read_type(PyObject *given, bool may_be_list, bw_type *type) {
    int is_list = 0;
    const bool ok = PyArg_Parse(given, may_be_list ? "(O&O&p)" : "(O&O&)", bwpy_read_dtype, &type->dtype,
                                bwpy_read_shape, type, &is_list);
    type->is_list = is_list;
    return ok ? 0 : -1;
}

/* The caller frees the array. */
static bw_type *read_result_types(PyObject *sequence, bool may_be_lists, int *count) {
    PyObject *pairs = bwpy_as_tuple(sequence);
    if (!pairs) return NULL;
    *count = (int)PyTuple_GET_SIZE(pairs);
    bw_type *types = bw_calloc((size_t)*count, sizeof *types);
    if (!types) PyErr_NoMemory();
    for (int i = 0; types && i < *count; i++) {
        if (read_type(PyTuple_GET_ITEM(pairs, i), may_be_lists, &types[i]) == 0) continue;
        bw_free(types);
        types = NULL;
    }
    Py_DECREF(pairs);
    return types;
}

static PyObject *builder_callback(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"host", "inputs", "results", NULL};
    long long host = 0;
    PyObject *values = NULL;
    PyObject *declared = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "LOO:callback", keywords, &host, &values, &declared))
        return NULL;
    int count = 0;
    bw_type *types = read_result_types(declared, false, &count);
    BWPY_SSAS(inputs);
    BWPY_SSAS(results);
    PyObject *result = NULL;
    if (types && bwpy_read_ssas(self, values, &inputs) == 0 && bwpy_ssas_reserve(&results, count) == 0) {
        bw_error err;
        bw_status status = bw_build_callback(self->builder, host, inputs.items, inputs.count, types, count,
                                             results.items, &err);
        result = values_or_raise(self, status, &results, &err);
    }
    bw_free(types);
    return result;
}

/* Adds a `check`, or a `raise` if `ok` is NULL. */
static PyObject *add_failure(bwpy_builder *self, bw_ssa *ok, int64_t host, PyObject *values) {
    BWPY_SSAS(inputs);
    if (bwpy_read_ssas(self, values, &inputs) < 0) return NULL;
    bw_error err;
    bw_status status = ok ? bw_build_check(self->builder, ok, host, inputs.items, inputs.count, &err)
                          : bw_build_raise(self->builder, host, inputs.items, inputs.count, &err);
    return none_or_raise(self, status, &err);
}

static PyObject *builder_fail(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"host", "inputs", NULL};
    long long host = 0;
    PyObject *values = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "LO:fail", keywords, &host, &values)) return NULL;
    return add_failure(self, NULL, host, values);
}

static PyObject *builder_check(bwpy_builder *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"ok", "host", "inputs", NULL};
    PyObject *test = NULL;
    long long host = 0;
    PyObject *values = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OLO:check", keywords, &test, &host, &values)) return NULL;
    bw_ssa *ok = bwpy_read_ssa(self, test);
    return ok ? add_failure(self, ok, host, values) : NULL;
}

/* ---- Functions ---- */

static PyObject *builder_call(bwpy_builder *self, PyObject *args) {
    long long level = 0;
    PyObject *given[2];
    int has_effects = 0, count = 0;
    if (!PyArg_ParseTuple(args, "LOO|p:call", &level, &given[0], &given[1], &has_effects)) return NULL;
    bw_type *types = read_result_types(given[1], true, &count);
    BWPY_SSAS(arguments);
    BWPY_SSAS(results);
    PyObject *result = NULL;
    if (types && bwpy_read_ssas_or_none(self, given[0], &arguments) == 0 &&
        bwpy_ssas_reserve(&results, count) == 0) {
        const bw_invocation invocation = {arguments.items, arguments.count, types, count};
        bw_error err;
        bw_status status = bw_build_call(self->builder, level, has_effects, &invocation, results.items, &err);
        result = values_or_raise(self, status, &results, &err);
    }
    bw_free(types);
    return result;
}

static PyObject *builder_function(bwpy_builder *self, PyObject *args) {
    PyObject *given[4];
    if (!PyArg_ParseTuple(args, "OOOO:function", &given[0], &given[1], &given[2], &given[3])) return NULL;
    bw_region *body = bwpy_read_region(self, given[0]);
    int count = 0;
    bw_type *types = body ? read_result_types(given[2], true, &count) : NULL;
    BWPY_SSAS(arguments);
    BWPY_SSAS(returned);
    BWPY_SSAS(results);
    PyObject *result = NULL;
    if (!types || bwpy_read_ssas_or_none(self, given[1], &arguments) < 0 ||
        bwpy_read_ssas_or_none(self, given[3], &returned) < 0 || bwpy_ssas_reserve(&results, count) < 0)
        goto done;
    if (returned.count != count) {
        PyErr_Format(PyExc_RuntimeError, "%d values cannot be returned as %d results", returned.count, count);
        goto done;
    }
    const bw_invocation invocation = {arguments.items, arguments.count, types, count};
    bw_error err;
    bw_status status =
        bw_build_function(self->builder, body, returned.items, &invocation, results.items, &err);
    result = values_or_raise(self, status, &results, &err);
done:
    bw_free(types);
    return result;
}

/* ---- Gradients ---- */

static PyObject *builder_gradients(bwpy_builder *self, PyObject *args) {
    PyObject *given[3];
    int any_memory_changes = 0, is_differentiated = 0, calls_python = 0;
    if (!PyArg_ParseTuple(args, "OOOp|pp:gradients", &given[0], &given[1], &given[2], &any_memory_changes,
                          &is_differentiated, &calls_python))
        return NULL;
    BWPY_SSAS(sources);
    BWPY_SSAS(outputs);
    BWPY_SSAS(adjoints);
    BWPY_SSAS(results);
    if (bwpy_read_ssas(self, given[0], &sources) < 0 ||
        bwpy_read_ssa_pair(self, given[1], given[2], &outputs, &adjoints) < 0 ||
        bwpy_ssas_reserve(&results, sources.count) < 0)
        return NULL;
    const bw_gradient_request request = {sources.items, sources.count,      outputs.items,     adjoints.items,
                                         outputs.count, any_memory_changes, is_differentiated, calls_python};
    bw_error err;
    bw_status status = bw_build_gradients(self->builder, &request, results.items, &err);
    return values_or_raise(self, status, &results, &err);
}

static PyObject *builder_tangents(bwpy_builder *self, PyObject *args) {
    PyObject *given[3];
    int timing = 0, calls_python = 0, is_differentiated = 0, is_optional = 0;
    if (!PyArg_ParseTuple(args, "OOO|ippp:tangents", &given[0], &given[1], &given[2], &timing, &calls_python,
                          &is_differentiated, &is_optional))
        return NULL;
    BWPY_SSAS(sources);
    BWPY_SSAS(tangents);
    BWPY_SSAS(outputs);
    BWPY_SSAS(results);
    if (bwpy_read_ssa_pair(self, given[0], given[1], &sources, &tangents) < 0 ||
        bwpy_read_ssas(self, given[2], &outputs) < 0 || bwpy_ssas_reserve(&results, outputs.count) < 0)
        return NULL;
    const bw_tangent_request request = {sources.items, tangents.items,    sources.count,
                                        outputs.items, outputs.count,     (bw_timing)timing,
                                        calls_python,  is_differentiated, is_optional};
    bw_error err;
    bw_status status = bw_build_tangents(self->builder, &request, results.items, &err);
    return values_or_raise(self, status, &results, &err);
}

static PyObject *builder_custom_gradient(bwpy_builder *self, PyObject *args) {
    PyObject *given[4];
    int is_forward = 0, freezes_memory = 0;
    if (!PyArg_ParseTuple(args, "OOOO|pp:custom_gradient", &given[0], &given[1], &given[2], &given[3],
                          &is_forward, &freezes_memory))
        return NULL;
    bw_region *rule = bwpy_read_region(self, given[2]);
    BWPY_SSAS(inputs);
    BWPY_SSAS(outputs);
    BWPY_SSAS(shares);
    BWPY_SSAS(results);
    if (!rule || bwpy_read_ssas(self, given[1], &outputs) < 0 ||
        bwpy_read_ssas(self, given[0], &inputs) < 0 || bwpy_read_ssas(self, given[3], &shares) < 0 ||
        bwpy_ssas_reserve(&results, outputs.count) < 0)
        return NULL;
    if (shares.count != (is_forward ? outputs.count : inputs.count))
        return PyErr_Format(PyExc_RuntimeError, "custom_gradient: the rule cannot give %d values",
                            shares.count);
    const bw_custom_gradient custom = {inputs.items,  shares.items, inputs.count, outputs.items,
                                       outputs.count, rule,         is_forward,   freezes_memory};
    bw_error err;
    bw_status status = bw_build_custom_gradient(self->builder, &custom, results.items, &err);
    return values_or_raise(self, status, &results, &err);
}

/* ---- Batches ---- */

static PyObject *builder_batch(bwpy_builder *self, PyObject *args) {
    PyObject *given[3];
    bw_batch_request request = {0};
    long long host = 0;
    if (!PyArg_ParseTuple(args, "OOOLi:batch", &given[0], &given[1], &given[2], &host,
                          &request.derivative_order))
        return NULL;
    request.counter = bwpy_read_ssa(self, given[0]);
    request.count = request.counter ? bwpy_read_ssa(self, given[1]) : NULL;
    BWPY_SSAS(outputs);
    BWPY_SSAS(results);
    if (!request.count || bwpy_read_ssas(self, given[2], &outputs) < 0 ||
        bwpy_ssas_reserve(&results, outputs.count) < 0)
        return NULL;
    request.outputs = outputs.items;
    request.output_count = outputs.count;
    request.host = host;
    bw_error err;
    return values_or_raise(self, bw_build_batch(self->builder, &request, results.items, &err), &results,
                           &err);
}

/* ---- The whole graph ---- */

static PyObject *builder_mark(bwpy_builder *self, PyObject *Py_UNUSED(unused)) {
    return bwpy_check_unspent(self) < 0 ? NULL : PyLong_FromLongLong(bw_builder_mark(self->builder));
}

static PyObject *builder_rewind(bwpy_builder *self, PyObject *argument) {
    long long mark = 0;
    if (!PyArg_Parse(argument, "L", &mark) || bwpy_check_unspent(self) < 0) return NULL;
    bw_builder_rewind(self->builder, mark);
    Py_RETURN_NONE;
}

static PyObject *builder_finish(bwpy_builder *self, PyObject *values) {
    BWPY_SSAS(outputs);
    if (bwpy_read_ssas(self, values, &outputs) < 0) return NULL;
    bw_graph *graph = NULL;
    bw_error err;
    if (bw_builder_finish(self->builder, outputs.items, outputs.count, &graph, &err) != BW_OK)
        return bwpy_raise(self->state, &err);
    bwpy_spend(self);
    return bwpy_program_new(self->state, graph);
}

/* ---- Properties ---- */

static int read_setting(PyObject *value, int *setting) {
    if (value) return PyArg_Parse(value, "i", setting) ? 0 : -1;
    PyErr_SetString(PyExc_AttributeError, "the attribute cannot be deleted");
    return -1;
}

static PyObject *builder_get_site(bwpy_builder *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(self->builder->site);
}

static int builder_set_site(bwpy_builder *self, PyObject *value, void *Py_UNUSED(closure)) {
    return read_setting(value, &self->builder->site);
}

static PyObject *builder_get_raised(bwpy_builder *self, void *Py_UNUSED(closure)) {
    return PyLong_FromUnsignedLong(bwpy_statuses_to_positions(self->builder->raised));
}

static int builder_set_raised(bwpy_builder *self, PyObject *value, void *Py_UNUSED(closure)) {
    int positions = 0;
    if (read_setting(value, &positions) < 0) return -1;
    self->builder->raised = bwpy_positions_to_statuses((unsigned)positions);
    return 0;
}

static PyObject *builder_get_effect_count(bwpy_builder *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(self->builder->effect_count);
}

/* ---- The type ---- */

static PyObject *builder_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {NULL};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, ":Builder", keywords)) return NULL;
    bwpy_builder *self = (bwpy_builder *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->state = bwpy_state_of(type);
    bw_error err;
    if (bwpy_check(self->state, bw_builder_new(&self->builder, &err), &err) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

static void builder_dealloc(bwpy_builder *self) {
    bwpy_spend(self);
    bw_builder_free(self->builder);
    bwpy_free_instance((PyObject *)self);
}

static PyMethodDef builder_methods[] = {
    {"parameter", BWPY_METHOD(builder_parameter), METH_VARARGS | METH_KEYWORDS, NULL},
    {"constant", BWPY_METHOD(builder_constant), METH_VARARGS | METH_KEYWORDS, NULL},
    {"empty_list", BWPY_METHOD(builder_empty_list), METH_VARARGS | METH_KEYWORDS, NULL},
    {"emit", BWPY_METHOD(builder_emit), METH_FASTCALL, NULL},
    {"is_visible", BWPY_METHOD(builder_is_visible), METH_O, NULL},
    {"new_region", BWPY_METHOD(builder_new_region), METH_NOARGS, NULL},
    {"enter", BWPY_METHOD(builder_enter), METH_O, NULL},
    {"leave", BWPY_METHOD(builder_leave), METH_NOARGS, NULL},
    {"carried", BWPY_METHOD(builder_carried), METH_VARARGS | METH_KEYWORDS, NULL},
    {"cond", BWPY_METHOD(builder_cond), METH_VARARGS | METH_KEYWORDS, NULL},
    {"loop", BWPY_METHOD(builder_loop), METH_VARARGS | METH_KEYWORDS, NULL},
    {"call", BWPY_METHOD(builder_call), METH_VARARGS, NULL},
    {"function", BWPY_METHOD(builder_function), METH_VARARGS, NULL},
    {"callback", BWPY_METHOD(builder_callback), METH_VARARGS | METH_KEYWORDS, NULL},
    {"fail", BWPY_METHOD(builder_fail), METH_VARARGS | METH_KEYWORDS, NULL},
    {"check", BWPY_METHOD(builder_check), METH_VARARGS | METH_KEYWORDS, NULL},
    {"gradients", BWPY_METHOD(builder_gradients), METH_VARARGS, NULL},
    {"tangents", BWPY_METHOD(builder_tangents), METH_VARARGS, NULL},
    {"custom_gradient", BWPY_METHOD(builder_custom_gradient), METH_VARARGS, NULL},
    {"batch", BWPY_METHOD(builder_batch), METH_VARARGS, NULL},
    {"mark", BWPY_METHOD(builder_mark), METH_NOARGS, NULL},
    {"rewind", BWPY_METHOD(builder_rewind), METH_O, NULL},
    {"finish", BWPY_METHOD(builder_finish), METH_O, NULL},
    {0},
};

static PyGetSetDef builder_properties[] = {
    {"site", (getter)builder_get_site, (setter)builder_set_site, NULL, NULL},
    {"raised", (getter)builder_get_raised, (setter)builder_set_raised, NULL, NULL},
    {"effect_count", (getter)builder_get_effect_count, NULL, NULL, NULL},
    {0},
};

static PyType_Slot builder_slots[] = {
    {Py_tp_doc, "Builds one graph."},   {Py_tp_new, builder_new},         {Py_tp_methods, builder_methods},
    {Py_tp_getset, builder_properties}, {Py_tp_dealloc, builder_dealloc}, {0},
};

PyType_Spec bwpy_builder_spec = {
    .name = "branchwise._engine.Builder",
    .basicsize = sizeof(bwpy_builder),
    .flags = BWPY_TYPE_FLAGS,
    .slots = builder_slots,
};
