#include "ir/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/alloc.h"
#include "core/strided.h"
#include "core/text.h"
#include "ir/structure.h"

#define MAX_PRINTED_ELEMENTS 8

typedef struct printer {
    bw_text text;
    int *numbers; /* by value; given in the order of printing */
    int next_number;
    const char *const *site_labels;
    int label_count;
} printer;

#define put(self, ...) bw_text_add(&(self)->text, __VA_ARGS__)

/* With the fewest digits that give the number back. */
static void put_real(printer *self, double real, bool is_single) {
    char text[32];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        double parsed = is_single ? (double)strtof(text, NULL) : strtod(text, NULL);
        if (parsed == real) break;
    }
    bool looks_whole = strspn(text, "-0123456789") == strlen(text);
    put(self, "%s%s", text, looks_whole ? ".0" : "");
}

static void put_inexact(printer *self, bw_dtype dtype, bw_scalar scalar) {
    const bw_element_c128 number = bw_scalar_to_complex(dtype, scalar);
    const bool is_single = bw_dtype_part(dtype) != BW_FLOAT64;
    put_real(self, __real__ number, is_single);
    if (!bw_dtype_is_complex(dtype)) return;
    if (!__builtin_signbit(__imag__ number)) put(self, "+");
    put_real(self, __imag__ number, is_single);
    put(self, "j");
}

static void put_element(printer *self, bw_dtype dtype, const char *element) {
    bw_scalar scalar = bw_scalar_load(dtype, element);
    if (dtype == BW_BOOL)
        put(self, "%s", scalar.boolean ? "True" : "False");
    else if (bw_dtype_is_inexact(dtype))
        put_inexact(self, dtype, scalar);
    else if (dtype == BW_UINT64)
        put(self, "%" PRIu64, scalar.u64);
    else
        put(self, "%" PRId64, bw_scalar_to_int64(dtype, scalar));
}

static void put_elements(printer *self, const bw_tensor *tensor) {
    int printed = 0;
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &tensor, 1); more; more = bw_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            if (printed > 0) put(self, ", ");
            if (printed++ == MAX_PRINTED_ELEMENTS) {
                put(self, "...");
                return;
            }
            put_element(self, tensor->dtype, walk.data[0] + i * walk.step[0]);
        }
    }
}

/* Such values are written out where they are used. */
static bool is_literal(const bw_ssa *value) {
    return value->contents != NULL && (value->node->op != &bw_op_constant || value->type->rank == 0);
}

static void put_value(printer *self, const bw_ssa *value) {
    if (is_literal(value) && value->node->op == &bw_op_constant)
        put_elements(self, &value->contents->tensor);
    else if (is_literal(value))
        put(self, "%s", value->node->op->name);
    else if (value->node != NULL && value->node->name != NULL)
        put(self, "%%%s", value->node->name);
    else
        put(self, "%%%d", self->numbers[value->id]);
}

static void put_values(printer *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        if (i > 0) put(self, ", ");
        put_value(self, values[i]);
    }
}

static void put_definitions(printer *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        if (i > 0) put(self, ", ");
        if (values[i]->node == NULL || values[i]->node->name == NULL)
            self->numbers[values[i]->id] = self->next_number++;
        put_value(self, values[i]);
        put(self, ": %s", bw_type_text(values[i]->type).text);
    }
}

static void put_attrs(printer *self, const bw_node *node) {
    for (int i = 0; i < node->attr_count; i++) {
        put(self, "%s", i == 0 ? " [" : ", ");
        if ((node->op->traits & BW_TRAIT_REAL_ATTRS) != 0)
            put_real(self, bw_attr_to_real(node->attrs[i]), false);
        else
            put(self, "%" PRId64, node->attrs[i]);
    }
    if (node->attr_count > 0) put(self, "]");
}

static void start_line(printer *self, int depth) {
    put(self, "\n%*s", 2 * depth, "");
}

static void put_region(printer *self, const bw_region *region, int depth);

static void put_node(printer *self, const bw_node *node, int depth) {
    start_line(self, depth);
    if (node->members != NULL) {
        put(self, "%s {", node->op->name);
        put_region(self, node->members, depth + 1);
        return;
    }
    put_definitions(self, node->results, node->result_count);
    put(self, "%s%s(", node->result_count > 0 ? " = " : "", node->op->name);
    put_values(self, node->inputs, node->input_count);
    put(self, ")");
    put_attrs(self, node);
    if (node->op == &bw_op_while || node->op == &bw_op_function) {
        put(self, " %s (", node->op == &bw_op_while ? "carrying" : "taking");
        put_definitions(self, node->regions[0]->parameters.items, node->regions[0]->parameters.count);
        put(self, ")");
    }
    if (node->region_count > 0) put(self, " {");
    if (node->site >= 0 && node->site < self->label_count && self->site_labels[node->site][0] != '\0')
        put(self, "  # %s", self->site_labels[node->site]);
    for (int i = 0; i < node->region_count; i++) {
        if (i > 0) put(self, " else {");
        put_region(self, node->regions[i], depth + 1);
    }
}

/* Writes the closing brace too. */
static void put_region(printer *self, const bw_region *region, int depth) {
    for (const bw_node *node = region->first; node != NULL; node = node->next)
        put_node(self, node, depth);
    if (region->yields.count > 0) {
        start_line(self, depth);
        put(self, "%s ", region->owner == NULL ? "return" : "yield");
        put_values(self, region->yields.items, region->yields.count);
    }
    start_line(self, depth - 1);
    put(self, "}");
}

static void put_graph(printer *self, const bw_graph *graph) {
    put(self, "graph(");
    put_definitions(self, graph->body.parameters.items, graph->body.parameters.count);
    put(self, ") {");
    for (int i = 0; i < graph->constants.count; i++) {
        bw_ssa *constant = graph->constants.items[i];
        if (is_literal(constant)) continue;
        start_line(self, 1);
        put_definitions(self, &constant, 1);
        put(self, " = constant(");
        put_elements(self, &constant->contents->tensor);
        put(self, ")");
    }
    put_region(self, &graph->body, 1);
}

bw_status bw_graph_format(const bw_graph *graph, const char *const site_labels[], int label_count, char **out,
                          bw_error *err) {
    printer self = {.site_labels = site_labels, .label_count = label_count};
    self.numbers = bw_calloc((size_t)graph->ssa_count, sizeof *self.numbers);
    if (self.numbers == NULL) return bw_out_of_memory(err);
    put_graph(&self, graph);
    bw_free(self.numbers);
    if (self.text.failed) {
        bw_text_free(&self.text);
        return bw_out_of_memory(err);
    }
    *out = self.text.characters;
    return BW_OK;
}
