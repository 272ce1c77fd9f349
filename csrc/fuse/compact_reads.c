#include "fuse/compact_reads.h"

#include "core/alloc.h"
#include "fuse/members.h"
#include "fuse/phantoms.h"
#include "ir/structure.h"
#include "kernels/compact/compact.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum { MOST_VIEWS = 8, FARTHEST_SIBLING = 8 };

static const bw_op compact_read_op = {.name = "compact_read", .run = bw_run_compact_read};

typedef struct finder {
    bw_graph *graph;
    /* The latest node in which Python may have assigned to a compact Variable. Each `decode` keeps the one
     * before it as its detail, and is not repeated after another. No store can write to codes. */
    bw_node *barrier;
    bw_ssa_array operands; /* the last value of each chain that was copied; its reader comes next */
    bw_error *err;
} finder;

static bool is_plain_view(const bw_node *node) {
    if (node->op == &bw_op_reshape) return node->raises == 0 && bw_type_count(node->result_types) > 0;
    return node->op == &bw_op_transpose || (node->op == &bw_op_index && node->result_types->rank > 0);
}

/* The node that makes a value. A view that is returned is taken of a detached array, which a reader need not
 * be. */
static const bw_node *source_of(const bw_ssa *value) {
    const bool is_detached = bw_is_made_by(value, &bw_op_detach);
    return is_detached && bw_is_made_by(value->node->inputs[0], &bw_op_decode) ? value->node->inputs[0]->node
                                                                               : value->node;
}

static bool reads_codes(const finder *self, const bw_node *reader, int input) {
    int input_count = reader->input_count;
    const bw_node *node = source_of(reader->inputs[input]);
    for (int views = 0; node != NULL && is_plain_view(node) && views < MOST_VIEWS; views++) {
        input_count += node->input_count;
        node = source_of(node->inputs[0]);
    }
    return node != NULL && node->op == &bw_op_decode && node->detail == self->barrier &&
           input_count < BW_MAX_MEMBER_INPUTS;
}

/* Repeats the nodes from the `decode` to `*value` just before the reader. The originals have run by then, so
 * the copies cannot fail. */
static bw_status copy_chain(finder *self, bw_node *reader, bw_ssa **value) {
    const bw_node *original = source_of(*value);
    bw_ssa *source = original->inputs[0];
    if (original->op != &bw_op_decode) BW_TRY(copy_chain(self, reader, &source));
    if (bw_is_made_by(source, &bw_op_load)) source = source->node->inputs[0]; /* no later pass moves it */
    const bw_node_parts parts = bw_parts_of(original);
    BW_TRY(bw_add_before(self->graph, reader, &parts, value, self->err));
    (*value)->node->inputs[0] = source;
    (*value)->node->detail = original->detail;
    return BW_OK;
}

static bool stays_in_engine(void *unused, const bw_node *node) {
    (void)unused;
    return node->op->writes != BW_RESOURCE_HOST;
}

static bw_status copy_chains(finder *self, const bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        const bool repeats = node->region_count > 0 && node->op != &bw_op_cond;
        if (!stays_in_engine(NULL, node) ||
            (repeats && !bw_region_visit(node->regions[0], stays_in_engine, NULL)))
            self->barrier = node;
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(copy_chains(self, node->regions[i]));
        if (node->op == &bw_op_decode) node->detail = self->barrier;
        if (node->op != &bw_op_matmul && node->op != &bw_op_gather && node->op != &bw_op_index) continue;
        const int input = node->op == &bw_op_matmul && reads_codes(self, node, 1);
        if (!reads_codes(self, node, input)) continue;
        BW_TRY(copy_chain(self, node, &node->inputs[input]));
        BW_TRY(bw_ssa_array_push(self->graph, &self->operands, node->inputs[input], self->err));
    }
    return BW_OK;
}

/* The nodes from a copied `decode` to its reader, which follow one another. */
typedef struct chain {
    bw_node *decode, *reader;
    bool is_transposed; /* as the codes lie */
    bool can_move;      /* it is a product with a whole Variable on the right, and cannot fail */
} chain;

/* False if it is dead, or already enclosed. */
static bool find_chain(const finder *self, int number, chain *out) {
    const bw_ssa *operand = self->operands.items[number];
    bw_node *node = operand->node;
    const bw_node *owner = node->region->owner;
    if (node->removed || (owner != NULL && owner->op == &compact_read_op)) return false;
    *out = (chain){.reader = node->next};
    out->can_move =
        out->reader->op == &bw_op_matmul && out->reader->inputs[1] == operand && out->reader->raises == 0;
    for (; node->op != &bw_op_decode; node = node->previous) {
        out->can_move &= node->op == &bw_op_transpose;
        out->is_transposed ^= node->op == &bw_op_transpose && node->attrs[0] == 1;
    }
    out->decode = node;
    out->is_transposed ^= node->attrs[1] != 0;
    out->can_move &= node->result_types->rank == 2 && bw_is_made_by(node->inputs[0], &bw_op_parameter);
    return true;
}

static bool are_siblings(const chain *first, const chain *later) {
    if (!first->can_move || !later->can_move || first->reader->region != later->reader->region) return false;
    return first->reader->inputs[0] == later->reader->inputs[0] &&
           first->decode->detail == later->decode->detail &&
           first->decode->attrs[0] == later->decode->attrs[0] && first->is_transposed == later->is_transposed;
}

/* Encloses a chain, with the next few products of the same left operand, which move up to it. */
static bw_status enclose(const finder *self, int number, int use_counts[]) {
    chain first, later;
    if (!find_chain(self, number, &first)) return BW_OK;
    bw_node *members[BW_MOST_COMPACT_PRODUCTS * (MOST_VIEWS + 2)], *node = NULL;
    int count = 0, products = 1;
    for (bw_node *member = first.decode; member != first.reader->next; member = member->next)
        members[count++] = member;
    for (int i = number + 1; i < self->operands.count && i <= number + FARTHEST_SIBLING; i++) {
        if (products == BW_MOST_COMPACT_PRODUCTS || !find_chain(self, i, &later) ||
            !are_siblings(&first, &later))
            continue;
        products++;
        for (bw_node *member = later.decode, *end = later.reader->next, *next; member != end; member = next) {
            next = member->next;
            bw_node_remove(member);
            bw_node_insert(first.reader->region, members[count - 1], member);
            members[count++] = member;
        }
    }
    BW_TRY(bw_enclose(self->graph, &compact_read_op, members, count, use_counts, &node, self->err));
    node->detail = node;
    return BW_OK;
}

static bool is_no_decode(void *unused, const bw_node *node) {
    (void)unused;
    return node->op != &bw_op_decode;
}

bw_status bw_fuse_compact_reads(bw_graph *graph, bw_error *err) {
    if (bw_region_visit(&graph->body, is_no_decode, NULL)) return BW_OK;
    finder self = {.graph = graph, .err = err};
    BW_TRY(copy_chains(&self, &graph->body));
    BW_TRY(bw_remove_dead_code(graph, err));
    int *use_counts = bw_count_uses(graph);
    bw_status status = use_counts == NULL ? bw_out_of_memory(err) : BW_OK;
    for (int i = 0; i < self.operands.count && status == BW_OK; i++)
        status = enclose(&self, i, use_counts);
    bw_free(use_counts);
    return status;
}
