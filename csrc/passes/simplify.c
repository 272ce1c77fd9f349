/* One forward walk. A value that equals an earlier one gets it as its replacement, and each use is resolved
 * when the walk reaches it. */
#include "core/alloc.h"
#include "ir/fold.h"
#include "ir/structure.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"
#include "passes/sharing.h"

typedef struct simplifier {
    bw_graph *graph;
    bw_numbering numbering;
    bw_numbering reads; /* of shared memory, since it may last have changed */
    bw_ssa *truth[2];   /* the constants False and True */
    bool *is_shared;    /* by id; NULL if the graph changes no memory */
    int known_count;    /* of the values in `is_shared`: later ones are this pass's own, and computed */
    bool worth_repeating;
    bw_error *err;
} simplifier;

static bw_status simplify_region(simplifier *self, bw_region *region);

static void resolve_all(bw_ssa *values[], int count) {
    for (int i = 0; i < count; i++)
        values[i] = bw_ssa_resolve(values[i]);
}

static void replace_node(bw_node *node, bw_ssa *const values[]) {
    for (int i = 0; i < node->result_count; i++) {
        if (node->results[i]->replacement == NULL) node->results[i]->replacement = values[i];
    }
    bw_node_remove(node);
}

static bool is_known(const bw_ssa *test, bool truth) {
    const bw_tensor *constant = bw_ssa_constant(test);
    return constant != NULL && constant->dtype == BW_BOOL && constant->rank == 0 &&
           (constant->scalar.boolean != 0) == truth;
}

/* Asks for a size as soon as the tensor exists. Asked later, it would keep the tensor alive past an update,
 * which would then have to copy. */
static void hoist_size(bw_node *node) {
    bw_ssa *tensor = node->inputs[0];
    bool starts_region =
        tensor->node == NULL || tensor->node->op == &bw_op_parameter || tensor->contents != NULL;
    bw_node_remove(node);
    bw_node_insert(tensor->region, starts_region ? NULL : tensor->node, node);
}

static bool reads_what_may_change(const simplifier *self, const bw_node *node) {
    if (self->is_shared == NULL || node->op == &bw_op_dim) return false;
    for (int i = 0; i < node->input_count; i++) {
        const int id = node->inputs[i]->id;
        if (id < self->known_count && self->is_shared[id]) return true;
    }
    return false;
}

static bw_status merge(simplifier *self, bw_node *node) {
    bw_numbering *numbering = reads_what_may_change(self, node) ? &self->reads : &self->numbering;
    const bw_node_parts parts = bw_parts_of(node);
    const bw_node *known = bw_numbering_find(numbering, &parts);
    if (known != NULL) {
        replace_node(node, known->results);
        return BW_OK;
    }
    if (node->op == &bw_op_dim) hoist_size(node);
    return bw_numbering_add(numbering, node, self->err);
}

/* For a region that can run again after its own writes. */
static bw_status simplify_repeated(simplifier *self, bw_region *body) {
    if (self->reads.count > 0 && bw_region_changes_memory(body)) bw_numbering_free(&self->reads);
    return simplify_region(self, body);
}

static bool has_shape_without(const bw_node *node, int input) {
    for (int i = 0; i < node->input_count; i++) {
        if (i != input && bw_shapes_proven_equal(node->inputs[i]->type, node->results[0]->type)) return true;
    }
    return false;
}

/* f(broadcast(a), b) = f(a, b), if b has the result's shape. A fused group then sees what is repeated. */
static void skip_broadcasts(bw_node *node) {
    if ((node->op->traits & BW_TRAIT_ELEMENTWISE) == 0 || node->raises != 0) return;
    for (int i = 0; i < node->input_count; i++) {
        const bw_node *source = node->inputs[i]->node;
        if (source == NULL || (source->op != &bw_op_broadcast && source->op != &bw_op_full)) continue;
        bw_ssa *repeated = source->inputs[0];
        if (repeated->type->rank <= node->results[0]->type->rank && has_shape_without(node, i))
            node->inputs[i] = repeated;
    }
}

/* Whether the value is the result of a product, with long rows that have only changed places. */
static bool is_reordered_product(const bw_ssa *value) {
    enum { LONG_ROW = 8 };
    if (!bw_is_made_by(value, &bw_op_transpose)) return false;
    const int last = value->type->rank - 1;
    if (last < 0 || value->node->attrs[last] != last || value->type->shape[last] < LONG_ROW) return false;
    const bw_ssa *source = value->node->inputs[0];
    if (bw_is_made_by(source, &bw_op_reshape)) source = source->node->inputs[0];
    return bw_is_made_by(source, &bw_op_matmul);
}

/* f(copy(x)) = f(x), for such an x. It is how `einsum` ends. */
static void skip_copies(bw_node *node) {
    for (int i = 0; i < node->input_count && (node->op->traits & BW_TRAIT_ELEMENTWISE) != 0; i++) {
        const bw_ssa *input = node->inputs[i];
        if (bw_is_made_by(input, &bw_op_copy) && input->region == node->region &&
            is_reordered_product(input->node->inputs[0]))
            node->inputs[i] = input->node->inputs[0];
    }
}

static bw_status simplify_pure(simplifier *self, bw_node *node);

/* A folded broadcast of a scalar, whose strides would keep a group from its compiled kernel. */
static bool is_repeated_constant(const bw_ssa *value) {
    const bw_tensor *constant = bw_ssa_constant(value);
    if (constant == NULL || bw_tensor_count(constant) < 2) return false;
    for (int axis = 0; axis < constant->rank; axis++)
        if (constant->shape[axis] > 1 && constant->strides[axis] != 0) return false;
    return true;
}

static bw_status element_of(simplifier *self, const bw_ssa *repeated, bw_ssa **out) {
    const bw_tensor *constant = bw_ssa_constant(repeated);
    const bw_scalar element = bw_scalar_load(constant->dtype, constant->data);
    return bw_numbering_scalar(&self->numbering, self->graph, constant->dtype, element, out, self->err);
}

static bw_status skip_repeated_constants(simplifier *self, bw_node *node) {
    for (int i = 0; i < node->input_count && bw_is_elementwise(node) && node->raises == 0; i++)
        if (is_repeated_constant(node->inputs[i]) && has_shape_without(node, i))
            BW_TRY(element_of(self, node->inputs[i], &node->inputs[i]));
    return BW_OK;
}

/* The position of an element-wise op's only array, if that repeats a scalar. Else -1. */
static int only_repeated_input(const bw_node *node) {
    int found = -1;
    for (int i = 0; i < node->input_count && bw_is_elementwise(node) && node->raises == 0; i++) {
        const bw_ssa *input = node->inputs[i];
        if (input->type->rank == 0) continue;
        const bool is_stretched = bw_is_made_by(input, &bw_op_broadcast) || bw_is_made_by(input, &bw_op_full);
        const bool repeats = is_stretched
                                 ? input->node->inputs[0]->type->rank == 0 && input->node->raises == 0
                                 : is_repeated_constant(input);
        if (found >= 0 || !repeats) return -1;
        found = i;
    }
    return found;
}

/* f(broadcast(a), b) = full(f(a, b)) for scalars, as the adjoint of a sum often is. */
static bw_status compute_once(simplifier *self, bw_node *node, int repeated) {
    bw_ssa *array = node->inputs[repeated], *operands[1 + BW_MAX_RANK] = {NULL};
    const bool is_constant = array->contents != NULL;
    for (int axis = 0; axis < array->type->rank; axis++) {
        const bw_scalar size = {.i64 = array->type->shape[axis]};
        if (is_constant)
            BW_TRY(bw_numbering_scalar(&self->numbering, self->graph, BW_INT64, size, &operands[1 + axis],
                                       self->err));
        else
            operands[1 + axis] = array->node->inputs[1 + axis];
    }
    if (is_constant)
        BW_TRY(element_of(self, array, &node->inputs[repeated]));
    else
        node->inputs[repeated] = array->node->inputs[0];

    const bw_type *type = node->results[0]->type, scalar = bw_scalar_type(type->dtype);
    bw_node_parts parts = bw_parts_of(node);
    parts.result_types = &scalar;
    BW_TRY(bw_add_before(self->graph, node, &parts, &operands[0], self->err));
    BW_TRY(simplify_pure(self, operands[0]->node));
    operands[0] = bw_ssa_resolve(operands[0]);
    bw_ssa *filled = NULL;
    parts = (bw_node_parts){&bw_op_full, operands, 1 + type->rank, NULL, 0, type, 1};
    BW_TRY(bw_add_before(self->graph, node, &parts, &filled, self->err));
    replace_node(node, &filled);
    return simplify_pure(self, filled->node);
}

/* f(part(z)) = f(real(z)). A fused group then reads z as it lies, and can hold the op that makes it. */
static bw_status compute_parts(simplifier *self, bw_node *node) {
    for (int i = 0; i < node->input_count && (node->op->traits & BW_TRAIT_ELEMENTWISE) != 0; i++) {
        if (!bw_is_made_by(node->inputs[i], &bw_op_part)) continue;
        const bw_node *view = node->inputs[i]->node;
        const bw_op *op = view->attrs[0] == 0 ? &bw_op_real : &bw_op_imag;
        bw_node_parts parts = {op, view->inputs, 1, NULL, 0, node->inputs[i]->type, 1};
        bw_node *computed = NULL;
        BW_TRY(bw_node_new(self->graph, &parts, &computed, self->err));
        computed->site = node->site;
        bw_node_insert(node->region, node->previous, computed);
        BW_TRY(simplify_pure(self, computed));
        const bw_ssa *replaced = node->inputs[i];
        for (int same = i; same < node->input_count; same++) {
            if (node->inputs[same] == replaced) node->inputs[same] = bw_ssa_resolve(computed->results[0]);
        }
    }
    return BW_OK;
}

/* x[:] = f(y) is f(y). A group then goes on past `x += y`, and still writes over `x` if that ends there. */
static bool overwrites_all(const bw_node *node) {
    enum { FEW_ELEMENTS = 1 << 15 }; /* so few are still in the caches for the next group */
    if (node->op != &bw_op_update || node->attr_count > 0 || node->raises != 0) return false;
    const bw_ssa *value = node->inputs[1];
    const int64_t count = bw_type_count(value->type);
    return (count < 0 || count > FEW_ELEMENTS) && bw_writes_in_c_order(node) &&
           bw_is_elementwise(value->node) && bw_shapes_proven_equal(value->type, node->results[0]->type);
}

/* update(x, x[items], items) = x, which is how `x[items] += y` ends. */
static bool writes_itself(const bw_node *node) {
    if (node->op != &bw_op_update || !bw_is_made_by(node->inputs[1], &bw_op_index)) return false;
    const bw_node *view = node->inputs[1]->node;
    if (view->inputs[0] != node->inputs[0] || view->attr_count != node->attr_count) return false;
    bool are_same = true;
    for (int i = 0; i < view->attr_count; i++)
        are_same &= view->attrs[i] == node->attrs[i];
    for (int i = 1; are_same && i < view->input_count; i++)
        are_same = view->inputs[i] == node->inputs[i + 1];
    return are_same && bw_is_made_by(node->inputs[0], &bw_op_update);
}

static bw_status simplify_pure(simplifier *self, bw_node *node) {
    if (writes_itself(node)) {
        replace_node(node, node->inputs);
        return BW_OK;
    }
    if (overwrites_all(node)) {
        replace_node(node, node->inputs + 1);
        return BW_OK;
    }
    BW_TRY(compute_parts(self, node));
    skip_broadcasts(node);
    skip_copies(node);
    BW_TRY(skip_repeated_constants(self, node));
    const int repeated = only_repeated_input(node);
    if (repeated >= 0) return compute_once(self, node, repeated);
    bw_node_parts parts = bw_parts_of(node);
    if (bw_can_fold(&parts)) {
        bw_ssa *constants[BW_MAX_RESULTS];
        bw_status status = bw_fold(self->graph, &self->numbering, &parts, constants, self->err);
        if (status == BW_OK) replace_node(node, constants);
        /* Any other failure belongs to the run that reaches this node. */
        return status == BW_MEMORY_ERROR ? status : BW_OK;
    }
    return merge(self, node);
}

/* Puts one side's nodes in the place of a `cond`. */
static void inline_side(bw_node *cond, bw_region *side) {
    while (side->last != NULL) {
        bw_node *node = side->last;
        bw_node_remove(node);
        bw_node_insert(cond->region, cond, node);
    }
    replace_node(cond, side->yields.items);
}

static bw_status negate_test(simplifier *self, bw_node *cond, bw_ssa **out) {
    bw_node_parts parts = {&bw_op_invert, cond->inputs, 1, NULL, 0, cond->inputs[0]->type, 1};
    bw_node *negation = NULL;
    BW_TRY(bw_node_new(self->graph, &parts, &negation, self->err));
    negation->site = cond->site;
    bw_node_insert(cond->region, cond->previous, negation);
    BW_TRY(simplify_pure(self, negation));
    *out = negation->results[0];
    return BW_OK;
}

static bw_status simplify_cond(simplifier *self, bw_node *cond) {
    bw_ssa *test = cond->inputs[0];
    for (int side = 0; side < 2; side++) {
        test->replacement = self->truth[side == 0]; /* each side knows the answer */
        bw_status status = simplify_region(self, cond->regions[side]);
        test->replacement = NULL;
        BW_TRY(status);
    }
    for (int i = 0; i < cond->result_count; i++) {
        bw_ssa *if_true = cond->regions[0]->yields.items[i];
        bw_ssa *if_false = cond->regions[1]->yields.items[i];
        bw_ssa *result = cond->results[i];
        if (result->replacement != NULL) continue;
        if (if_true == if_false)
            result->replacement = if_true;
        else if (is_known(if_true, true) && is_known(if_false, false))
            result->replacement = test;
        else if (is_known(if_true, false) && is_known(if_false, true))
            BW_TRY(negate_test(self, cond, &result->replacement));
    }
    return BW_OK;
}

static bw_status simplify_loop(simplifier *self, bw_node *loop) {
    bw_region *body = loop->regions[0];
    if (is_known(loop->inputs[0], false)) {
        replace_node(loop, loop->inputs + 1);
        return BW_OK;
    }
    BW_TRY(simplify_repeated(self, body));
    for (int i = 0; i < loop->result_count; i++) {
        bw_ssa *carried = body->parameters.items[i];
        bw_ssa *initial = loop->inputs[i + 1];
        bw_ssa *following = body->yields.items[i + 1];
        if (carried->replacement != NULL || (following != carried && following != initial)) continue;
        carried->replacement = initial;
        loop->results[i]->replacement = initial;
        self->worth_repeating = true;
    }
    return BW_OK;
}

static bw_status simplify_node(simplifier *self, bw_node *node) {
    if (node->op == &bw_op_cond) return simplify_cond(self, node);
    if (node->op == &bw_op_while) return simplify_loop(self, node);
    if (node->op == &bw_op_function) return simplify_repeated(self, node->regions[0]);
    if (bw_op_is_pure(node->op)) return simplify_pure(self, node);
    if (bw_op_changes_memory(node->op)) bw_numbering_free(&self->reads);
    const bool passes_check = node->op == &bw_op_check && is_known(node->inputs[0], true);
    const bool is_idle_read = node->op->reads == BW_RESOURCE_ELEMENTS && node->result_count == 1 &&
                              !reads_what_may_change(self, node);
    if (passes_check || is_idle_read || (node->op->traits & BW_TRAIT_MARKER) != 0) {
        replace_node(node, node->inputs);
        return BW_OK;
    }
    return (node->op->traits & BW_TRAIT_LOAD) != 0 ? merge(self, node) : BW_OK;
}

static bw_status simplify_region(simplifier *self, bw_region *region) {
    region->open = true;
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        resolve_all(node->inputs, node->input_count);
        /* A placeholder counts as False, which it holds. */
        if (node->op == &bw_op_cond && node->inputs[0]->contents != NULL) {
            inline_side(node, node->regions[is_known(node->inputs[0], true) ? 0 : 1]);
            next = node->next;
            continue;
        }
        next = node->next;
        BW_TRY(simplify_node(self, node));
    }
    resolve_all(region->yields.items, region->yields.count);
    region->open = region->parent == NULL;
    return BW_OK;
}

static bw_status number_constants(simplifier *self) {
    const bw_ssa_array *constants = &self->graph->constants;
    for (int i = 0; i < constants->count; i++) {
        const bw_tensor *tensor = bw_ssa_constant(constants->items[i]);
        if (tensor != NULL && tensor->rank == 0)
            BW_TRY(bw_numbering_add(&self->numbering, constants->items[i]->node, self->err));
    }
    for (uint8_t truth = 0; truth < 2; truth++)
        BW_TRY(bw_numbering_scalar(&self->numbering, self->graph, BW_BOOL, (bw_scalar){.boolean = truth},
                                   &self->truth[truth], self->err));
    return BW_OK;
}

bw_status bw_simplify(bw_graph *graph, bool *worth_repeating, bw_error *err) {
    simplifier self = {.graph = graph, .known_count = graph->ssa_count, .err = err};
    if (bw_region_changes_memory(&graph->body)) {
        self.is_shared = bw_calloc((size_t)graph->ssa_count, sizeof *self.is_shared);
        if (self.is_shared == NULL) return bw_out_of_memory(err);
        bw_find_shared_values(graph, self.is_shared);
    }
    bw_status status = number_constants(&self);
    if (status == BW_OK) status = simplify_region(&self, &graph->body);
    bw_numbering_free(&self.numbering);
    bw_numbering_free(&self.reads);
    bw_free(self.is_shared);
    *worth_repeating = self.worth_repeating;
    return status;
}
