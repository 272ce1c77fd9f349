/* The IR: SSA values, nodes and nested regions. A graph owns them all, and frees them together.
 *
 * A `cond` has the test as its input and two regions, which yield its results. A `while` has the
 * first test and the initial values as inputs, and one region, which takes the carried values as
 * parameters and yields the next test and the following values. A region may use what its
 * ancestors define before its node. ir/functions.h has the ops of recursion. */
#ifndef BW_IR_GRAPH_H
#define BW_IR_GRAPH_H

#include "core/arena.h"
#include "ir/op.h"

/* The passes recurse once for each level. */
#define BW_MAX_NESTING 1000

typedef struct bw_node bw_node;
typedef struct bw_region bw_region;

struct bw_ssa {
    const bw_type *type;
    bw_node *node;       /* NULL for a loop's parameter */
    bw_region *region;   /* where it is defined */
    int id;              /* dense, from zero, in the graph */
    int position;        /* among its node's results or its region's parameters */
    bw_value *contents;  /* of a constant or a placeholder, else NULL */
    int64_t symbol;      /* that this integer stands for as a size, or zero */
    bw_ssa *replacement; /* set by a pass that found an equal value */
};

typedef struct bw_ssa_array {
    bw_ssa **items;
    int count;
    int capacity;
} bw_ssa_array;

struct bw_node {
    const bw_op *op;
    bw_node *previous, *next;
    bw_region *region;
    bw_ssa **inputs;
    bw_ssa **results;
    const bw_type *result_types; /* as first built */
    const int64_t *attrs;
    int input_count, result_count, attr_count;
    int result_capacity; /* zero until a gradient adds results */
    int region_count;
    bw_region *regions[2];
    bw_region *rule;    /* of a `custom_gradient`: it never runs, but the reverse sweep copies it */
    bw_region *members; /* the nodes that this one runs as a whole, or NULL; see fuse/members.h */
    void *detail;       /* what a pass worked out for the op's `run` */
    const char *name;   /* of a parameter */
    int id;             /* dense, from zero, in the graph */
    int32_t site;
    unsigned raises; /* a set of statuses, leaving out those of its regions */
    bool removed;
};

struct bw_region {
    bw_region *parent;
    bw_node *owner; /* NULL at the top, and until a `cond` or a `while` takes it */
    bw_node *first, *last;
    bw_ssa_array parameters;
    bw_ssa_array yields;
    int depth;
    bool open; /* it encloses the point being built or visited */
};

/* Where a symbol comes from: an axis of a tensor, or an integer if `axis` is -1. */
typedef struct bw_symbol {
    bw_ssa *origin;
    int axis;
} bw_symbol;

struct bw_graph {
    bw_arena arena;
    bw_region body;         /* its parameters and yields are the graph's inputs and outputs */
    bw_ssa_array constants; /* placeholders too; like parameters, their nodes are in no list */
    bw_symbol *symbols;     /* for the builder: passes do not keep them current */
    int symbol_count, symbol_capacity;
    int ssa_count, node_count;
};

bw_graph *bw_graph_new(void);        /* NULL if memory runs out */
void bw_graph_free(bw_graph *graph); /* takes NULL */

typedef struct bw_node_parts {
    const bw_op *op;
    bw_ssa *const *inputs;
    int input_count;
    const int64_t *attrs;
    int attr_count;
    const bw_type *result_types;
    int result_count;
} bw_node_parts;

/* A node that is in no region yet, with copies of the arrays and a new value for each type. */
bw_status bw_node_new(bw_graph *graph, const bw_node_parts *parts, bw_node **out, bw_error *err);

static inline bw_node_parts bw_parts_of(const bw_node *node) {
    return (bw_node_parts){node->op,         node->inputs,       node->input_count, node->attrs,
                           node->attr_count, node->result_types, node->result_count};
}

/* Says where a node is defined, without putting it in that region's list. */
void bw_node_set_region(bw_node *node, bw_region *region);

/* Links `node` into `region` after `previous`, or first if that is NULL. */
void bw_node_insert(bw_region *region, bw_node *previous, bw_node *node);

/* Its `next` stays as it is, so a walk can go on from it. */
void bw_node_remove(bw_node *node);

/* Visits each node in order, nested regions and members included, constants and parameters aside. Stops with
 * false as soon as `visit` returns false. */
bool bw_region_visit(const bw_region *region, bool (*visit)(void *context, const bw_node *node),
                     void *context);

/* Whether any op in the region, at any depth, has an effect; or one that may change shared memory. */
bool bw_region_has_effects(const bw_region *region);
bool bw_region_changes_memory(const bw_region *region);

/* A value without a node. In a tensor's type, each BW_ANY_SIZE becomes a new symbol. */
bw_status bw_ssa_new(bw_graph *graph, const bw_type *type, bw_ssa **out, bw_error *err);

/* Appends, in any arena or in the graph's. The first gives false if memory runs out. */
bool bw_ssa_array_add(bw_arena *arena, bw_ssa_array *array, bw_ssa *value);
bw_status bw_ssa_array_push(bw_graph *graph, bw_ssa_array *array, bw_ssa *value, bw_error *err);

/* The parts of a constant, its type aside. A scalar has its dtype and bits as attributes. */
enum { BW_CONSTANT_ATTRS = 3 };
bw_node_parts bw_constant_parts(const bw_tensor *tensor, int64_t attrs[BW_CONSTANT_ATTRS]);

/* Moves `tensor` into a new constant, or releases it on failure. */
bw_status bw_graph_constant(bw_graph *graph, bw_tensor *tensor, bw_ssa **out, bw_error *err);

/* Stands in for an absent value. It is safe to touch: zeros, with 0 for each run-time size. */
bw_status bw_graph_placeholder(bw_graph *graph, const bw_type *type, bw_ssa **out, bw_error *err);

/* Only its op tells it from the placeholder of a list. */
bw_status bw_graph_empty_list(bw_graph *graph, const bw_type *item, bw_ssa **out, bw_error *err);

/* Frees what a constant or a placeholder holds, once nothing uses it. */
void bw_ssa_drop_contents(bw_ssa *value);

bw_status bw_symbol_new(bw_graph *graph, bw_ssa *origin, int axis, int64_t *symbol, bw_error *err);

static inline const bw_symbol *bw_symbol_source(const bw_graph *graph, int64_t symbol) {
    return &graph->symbols[bw_symbol_number(symbol)];
}

/* `type` with BW_ANY_SIZE for each symbol. Given the graph, it keeps those whose origin is visible. */
bw_type bw_forget_symbols(const bw_type *type, const bw_graph *graph);

/* The contents of a constant, else NULL. */
const bw_tensor *bw_ssa_constant(const bw_ssa *value);

/* What stands for `value` now that passes have replaced some values. */
static inline bw_ssa *bw_ssa_resolve(bw_ssa *value) {
    while (value->replacement != NULL)
        value = value->replacement;
    return value;
}

static inline bool bw_ssa_is_visible(const bw_ssa *value) {
    return value->region->open && (value->node == NULL || !value->node->removed);
}

static inline bool bw_is_made_by(const bw_ssa *value, const bw_op *op) {
    return value->node != NULL && value->node->op == op;
}

#endif
