#include "binding/graphs/listing.h"
#include "binding/arrays/export.h"
#include "binding/base/objects.h"

/* A parameter's name, a constant's contents, or None. */
static PyObject *origin_detail(const bwpy_state *state, const bw_ssa *value) {
    const bw_tensor *contents = bw_ssa_constant(value);
    if (contents) return bwpy_copy_tensor(state, contents, contents->rank);
    return Py_BuildValue("z", value->node ? value->node->name : NULL);
}

static PyObject *list_value(const bwpy_state *state, const bw_ssa *value) {
    const bw_type *type = value->type;
    PyObject *shape = PyArray_IntTupleFromIntp(type->rank, (const npy_intp *)type->shape);
    PyObject *detail = shape ? origin_detail(state, value) : NULL;
    PyObject *result = NULL;
    if (detail)
        result = Py_BuildValue("iOOOzO", value->id, state->descriptors[type->dtype], shape,
                               type->is_list ? Py_True : Py_False, value->node ? value->node->op->name : NULL,
                               detail);
    Py_XDECREF(shape);
    Py_XDECREF(detail);
    return result;
}

static int add_values(const bwpy_state *state, PyObject *list, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (bwpy_append(list, list_value(state, values[i])) < 0) return -1;
    return 0;
}

static int add_attrs(PyObject *list, const bw_node *node) {
    bool are_real = (node->op->traits & BW_TRAIT_REAL_ATTRS) != 0;
    for (int i = 0; i < node->attr_count; i++) {
        int64_t attr = node->attrs[i];
        PyObject *item = are_real ? PyFloat_FromDouble(bw_attr_to_real(attr)) : PyLong_FromLongLong(attr);
        if (bwpy_append(list, item) < 0) return -1;
    }
    return 0;
}

static PyObject *list_node(const bwpy_state *state, const bw_node *node) {
    enum { INPUTS = 2, RESULTS, ATTRS, REGIONS };
    PyObject *row = Py_BuildValue("si[][][][]", node->op->name, node->site);
    if (!row) return NULL;
    bool ok = add_values(state, PyTuple_GET_ITEM(row, INPUTS), node->inputs, node->input_count) == 0 &&
              add_values(state, PyTuple_GET_ITEM(row, RESULTS), node->results, node->result_count) == 0 &&
              add_attrs(PyTuple_GET_ITEM(row, ATTRS), node) == 0;
    for (int i = 0; ok && i < node->region_count; i++)
        ok = bwpy_append(PyTuple_GET_ITEM(row, REGIONS), bwpy_list_region(state, node->regions[i])) == 0;
    if (!ok) Py_CLEAR(row);
    return row;
}

/* A fused node is listed as its members. */
static int add_nodes(const bwpy_state *state, PyObject *list, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        int status =
            node->members ? add_nodes(state, list, node->members) : bwpy_append(list, list_node(state, node));
        if (status < 0) return -1;
    }
    return 0;
}

PyObject *bwpy_list_region(const bwpy_state *state, const bw_region *region) {
    enum { PARAMETERS, NODES, YIELDS };
    PyObject *row = Py_BuildValue("[][][]");
    if (!row) return NULL;
    const bw_ssa_array *parameters = &region->parameters;
    if (add_values(state, PyTuple_GET_ITEM(row, PARAMETERS), parameters->items, parameters->count) < 0 ||
        add_nodes(state, PyTuple_GET_ITEM(row, NODES), region) < 0 ||
        add_values(state, PyTuple_GET_ITEM(row, YIELDS), region->yields.items, region->yields.count) < 0)
        Py_CLEAR(row);
    return row;
}
