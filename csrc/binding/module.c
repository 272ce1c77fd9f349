/* branchwise._engine: its functions, and the life of its state. */
#define BWPY_DEFINES_NUMPY_API
#include "binding/arrays/compact.h"
#include "binding/arrays/dtypes.h"
#include "binding/arrays/packing.h"
#include "binding/arrays/subclasses.h"
#include "binding/base/errors.h"
#include "binding/base/sets.h"
#include "binding/base/state.h"
#include "binding/calls/eviction.h"
#include "binding/calls/feed.h"
#include "binding/calls/loans.h"
#include "binding/graphs/ufuncs.h"

#include "core/cpus.h"
#include "core/isa.h"
#include "core/stack.h"
#include "core/threads.h"
#include "ops/attempts.h"
#include "ops/registry.h"
#include "toolchain/native.h"
#include "toolchain/toolchain.h"

_Thread_local bool bwpy_bypass;

/* ---- Functions ---- */

static PyObject *set_bypass(PyObject *Py_UNUSED(module), PyObject *argument) {
    int on = PyObject_IsTrue(argument);
    if (on < 0) return NULL;
    bool was_on = bwpy_bypass;
    bwpy_bypass = on;
    return PyBool_FromLong(was_on);
}

static PyObject *is_plain_array(PyObject *module, PyObject *object) {
    return PyBool_FromLong(bwpy_is_plain_array(PyModule_GetState(module), object));
}

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"count", NULL};
    int count = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "i:set_num_threads", keywords, &count)) return NULL;
    if (count < 1)
        return PyErr_Format(PyExc_ValueError, "the number of threads must be at least 1, not %d", count);
    bw_set_thread_count(count);
    Py_RETURN_NONE;
}

static PyObject *get_num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(bw_thread_count());
}

static PyObject *cpu_quota(PyObject *Py_UNUSED(module), PyObject *root) {
    const char *text = PyBytes_AsString(root);
    return text ? PyLong_FromLong(bw_cpu_quota(text)) : NULL;
}

static PyObject *set_spare_compiler(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *text = PyBytes_AsString(path);
    if (!text) return NULL;
    bw_toolchain_set_spare(text);
    Py_RETURN_NONE;
}

static PyObject *instruction_set(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyUnicode_FromString(bw_isa_name(bw_isa_current()));
}

static PyObject *stack_room(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(bw_stack_room());
}

static PyObject *op_names(PyObject *module, PyObject *Py_UNUSED(unused)) {
    return PyDict_Keys(((bwpy_state *)PyModule_GetState(module))->ops);
}

static PyObject *has_attempt(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    return text ? PyBool_FromLong(bw_attempt_find(text) != NULL) : NULL;
}

static PyObject *op_writes(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    if (!text) return NULL;
    const bw_op *op = bw_op_find(text);
    if (!op) op = bw_attempt_find(text);
    if (!op || !bw_op_has_effect(op)) Py_RETURN_NONE;
    if (bw_op_is_store(op)) return PyUnicode_FromString("elements");
    return PyUnicode_FromString(op->writes == BW_RESOURCE_GENERATOR ? "generator" : "host");
}

/* These two count for the whole process, so a compile in the background would disturb them. */
static PyObject *live_allocations(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    bw_native_wait_until_idle();
    bw_pool_trim();
    return PyLong_FromLongLong(bw_live_allocations());
}

static PyObject *fail_nth_allocation(PyObject *Py_UNUSED(module), PyObject *argument) {
    long long nth = 0;
    if (!PyArg_Parse(argument, "L", &nth)) return NULL;
    if (nth > 0) bw_native_wait_until_idle();
    return PyLong_FromLongLong(bw_fail_nth_allocation(nth));
}

static PyMethodDef functions[] = {
    {"set_bypass", set_bypass, METH_O, NULL},
    {"is_plain_array", is_plain_array, METH_O, NULL},
    {"cast_feed", BWPY_METHOD(bwpy_cast_feed), METH_VARARGS | METH_KEYWORDS, NULL},
    {"set_num_threads", BWPY_METHOD(set_num_threads), METH_VARARGS | METH_KEYWORDS,
     "set_num_threads(count)\n--\n\nSet how many threads, the caller included, may share the work of one "
     "op."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nReturn how many threads, the caller included, may share the work of one op."},
    {"instruction_set", instruction_set, METH_NOARGS,
     "instruction_set()\n--\n\nName the kernels in use: 'baseline', 'avx2', 'avx512' or 'neon'."},
    {"evict_after_trace", bwpy_evict_after_trace, METH_O, NULL},
    {"evict_at_collection", bwpy_evict_at_collection, METH_VARARGS, NULL},
    {"set_layout", bwpy_set_layout, METH_O, NULL},
    {"arranged_set", bwpy_arranged_set, METH_VARARGS, NULL},
    {"pack_numbers", bwpy_pack_numbers, METH_VARARGS, NULL},
    {"cpu_quota", cpu_quota, METH_O, NULL},
    {"set_spare_compiler", set_spare_compiler, METH_O, NULL},
    {"count_codes", bwpy_count_codes, METH_O, NULL},
    {"encode", bwpy_encode, METH_VARARGS, NULL},
    {"decode", bwpy_decode, METH_VARARGS, NULL},
    {"stack_room", stack_room, METH_NOARGS, NULL},
    {"op_names", op_names, METH_NOARGS, NULL},
    {"op_writes", op_writes, METH_O, NULL},
    {"has_attempt", has_attempt, METH_O, NULL},
    {"distributions", bwpy_distributions, METH_VARARGS, NULL},
    {"try_generator", bwpy_try_generator, METH_O, NULL},
    {"add_ufunc_loop", bwpy_add_ufunc_loop, METH_VARARGS, NULL},
    {"live_allocations", live_allocations, METH_NOARGS, NULL},
    {"fail_nth_allocation", fail_nth_allocation, METH_O, NULL},
    {0},
};

/* ---- State ---- */

static PyObject *import_from(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *object = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return object;
}

static int load_numpy(bwpy_state *state) {
    if (PyArray_ImportNumPyAPI() < 0) return -1;
    for (int dtype = 0; dtype < BW_DTYPE_COUNT; dtype++)
        if (!(state->descriptors[dtype] = PyArray_DescrFromType(bwpy_type_number((bw_dtype)dtype))))
            return -1;
    if (!(state->linalg_error = import_from("numpy.linalg", "LinAlgError"))) return -1;
    if (!(state->from_dlpack = import_from("numpy", "from_dlpack"))) return -1;
    if (!(state->memmap_type = import_from("numpy", "memmap"))) return -1;
    if (!(state->ufunc_type = import_from("numpy", "ufunc"))) return -1;
    if (!(state->get_error_modes = import_from("numpy", "geterr"))) return -1;
    state->error_variable = import_from("numpy._core.umath", "_extobj_contextvar");
    if (!state->error_variable) PyErr_Clear();
    state->arithmetic_names = bwpy_arithmetic_names();
    return state->arithmetic_names ? 0 : -1;
}

static int index_ops(bwpy_state *state) {
    if (!(state->ops = PyDict_New())) return -1;
    const bw_op *op = NULL;
    for (int position = 0; (op = bw_all_ops[position]); position++) {
        PyObject *address = PyLong_FromVoidPtr((void *)op);
        int status = address ? PyDict_SetItemString(state->ops, op->name, address) : -1;
        Py_XDECREF(address);
        if (status < 0) return -1;
    }
    return 0;
}

static int add_types(PyObject *module, bwpy_state *state) {
    PyType_Spec *specs[BWPY_TYPE_COUNT] = {
        [BWPY_BOUND] = &bwpy_bound_spec,           [BWPY_BUILDER] = &bwpy_builder_spec,
        [BWPY_DISPATCHER] = &bwpy_dispatcher_spec, [BWPY_ENTRY] = &bwpy_entry_spec,
        [BWPY_MEMORY] = &bwpy_memory_spec,         [BWPY_PROGRAM] = &bwpy_program_spec,
        [BWPY_REGION] = &bwpy_region_spec,         [BWPY_VALUE] = &bwpy_value_spec,
        [BWPY_VARIABLE] = &bwpy_variable_spec,
    };
    for (int id = 0; id < BWPY_TYPE_COUNT; id++) {
        state->types[id] = (PyTypeObject *)PyType_FromModuleAndSpec(module, specs[id], NULL);
        if (!state->types[id] || PyModule_AddType(module, state->types[id]) < 0) return -1;
    }
    return 0;
}

static int add_constants(PyObject *module, bwpy_state *state) {
    state->missing = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (PyModule_AddObjectRef(module, "MISSING", state->missing) < 0) return -1;
    state->no_match = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (PyModule_AddObjectRef(module, "NO_MATCH", state->no_match) < 0) return -1;
    state->feed_error = PyErr_NewExceptionWithDoc(
        "branchwise.FeedError", "A declared input has the wrong shape, or cannot be cast to its dtype.",
        PyExc_ValueError, NULL);
    if (PyModule_AddObjectRef(module, "FeedError", state->feed_error) < 0) return -1;
    state->avoidable_error =
        PyErr_NewExceptionWithDoc("branchwise._engine.AvoidableError",
                                  "A refusal of one run, which another trace may avoid.", NULL, NULL);
    if (PyModule_AddObjectRef(module, "AvoidableError", state->avoidable_error) < 0) return -1;
    /* The stub's type aliases, so that annotated code can import them. */
    static const char *const aliases[] = {"Pattern", "Guard", "Template", "Host", "Shape"};
    for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
        if (PyModule_AddObjectRef(module, aliases[i], (PyObject *)&PyTuple_Type) < 0) return -1;
    PyObject *error_types = bwpy_error_types(state);
    int status = PyModule_AddObjectRef(module, "ERROR_TYPES", error_types);
    Py_XDECREF(error_types);
    if (status < 0) return -1;
    PyObject *dtype_table = bwpy_dtype_table();
    status = PyModule_AddObjectRef(module, "DTYPE_TABLE", dtype_table);
    Py_XDECREF(dtype_table);
    return status < 0 ? -1 : PyModule_AddIntConstant(module, "MAX_RANK", BW_MAX_RANK);
}

/* A free-threaded Python turns the GIL on as it imports this module, unless it was told not to. */
static int require_gil(void) {
#ifdef Py_GIL_DISABLED
    PyObject *sys = PyImport_ImportModule("sys");
    PyObject *is_enabled = sys ? PyObject_CallMethod(sys, "_is_gil_enabled", NULL) : NULL;
    if (is_enabled == Py_False)
        PyErr_SetString(PyExc_ImportError,
                        "branchwise needs the GIL, which PYTHON_GIL=0 or -X gil=0 keeps off");
    Py_XDECREF(is_enabled);
    Py_XDECREF(sys);
    if (PyErr_Occurred()) return -1;
#endif
    return 0;
}

static int module_exec(PyObject *module) {
    if (require_gil() < 0) return -1;
    bwpy_state *state = PyModule_GetState(module);
    if (load_numpy(state) < 0 || index_ops(state) < 0 || add_types(module, state) < 0) return -1;
    if (!(state->get_tracked_objects = import_from("gc", "get_objects"))) return -1;
    return add_constants(module, state);
}

static int module_traverse(PyObject *module, visitproc visit, void *arg) {
    bwpy_state *state = PyModule_GetState(module);
    for (int id = 0; id < BWPY_TYPE_COUNT; id++)
        Py_VISIT(state->types[id]);
    Py_VISIT(state->feed_error);
    Py_VISIT(state->avoidable_error);
    Py_VISIT(state->linalg_error);
    Py_VISIT(state->from_dlpack);
    Py_VISIT(state->memmap_type);
    Py_VISIT(state->ufunc_type);
    Py_VISIT(state->get_error_modes);
    Py_VISIT(state->error_variable);
    Py_VISIT(state->get_tracked_objects);
    return 0;
}

static int module_clear(PyObject *module) {
    bwpy_state *state = PyModule_GetState(module);
    for (int id = 0; id < BWPY_TYPE_COUNT; id++)
        Py_CLEAR(state->types[id]);
    for (int dtype = 0; dtype < BW_DTYPE_COUNT; dtype++)
        Py_CLEAR(state->descriptors[dtype]);
    Py_CLEAR(state->missing);
    Py_CLEAR(state->no_match);
    Py_CLEAR(state->feed_error);
    Py_CLEAR(state->avoidable_error);
    Py_CLEAR(state->linalg_error);
    Py_CLEAR(state->from_dlpack);
    Py_CLEAR(state->memmap_type);
    Py_CLEAR(state->ufunc_type);
    Py_CLEAR(state->get_error_modes);
    Py_CLEAR(state->error_variable);
    Py_CLEAR(state->harmless_setting);
    Py_CLEAR(state->ops);
    Py_CLEAR(state->get_tracked_objects);
    Py_CLEAR(state->arithmetic_names);
    return 0;
}

static void module_free(void *module) {
    module_clear(module);
}

static PyModuleDef_Slot module_slots[] = {
    {Py_mod_exec, module_exec},
#if PY_VERSION_HEX >= 0x030C0000
    {Py_mod_multiple_interpreters,
     Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED}, /* nor does NumPy support them */
#endif
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "branchwise._engine",
    .m_doc = "The C engine.",
    .m_size = sizeof(bwpy_state),
    .m_methods = functions,
    .m_slots = module_slots,
    .m_traverse = module_traverse,
    .m_clear = module_clear,
    .m_free = module_free,
};

bwpy_state *bwpy_state_of(PyTypeObject *type) {
    return PyModule_GetState(PyType_GetModuleByDef(type, &definition));
}

PyMODINIT_FUNC PyInit__engine(void) {
    return PyModuleDef_Init(&definition);
}
