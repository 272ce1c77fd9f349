/* One forward walk of each region. A few drafts of groups are open at a time, and a node joins those that
 * compute its inputs. A group runs where its last member was, so a draft is closed by any other use of one of
 * its values, and by any node that its members could not be put off past. */
#include <stdlib.h>
#include <string.h>

#include "core/alloc.h"
#include "fuse/attention.h"
#include "fuse/compact_reads.h"
#include "fuse/contraction.h"
#include "fuse/epilogues.h"
#include "fuse/grouping.h"
#include "fuse/mask_uses.h"
#include "fuse/masks.h"
#include "fuse/members.h"
#include "fuse/paired_products.h"
#include "fuse/roles.h"
#include "fuse/stencils.h"
#include "fuse/steps.h"
#include "ir/endings.h"
#include "ir/verify.h"
#include "passes/rewriting.h"

enum { OPEN_DRAFTS = 8 };

typedef enum level { PER_ELEMENT, PER_ROW, OVERALL } level;

typedef struct draft {
    bw_node *members[BW_MAX_MEMBERS]; /* in the region's order */
    int count;                        /* zero if this draft is not open */
    const bw_type *domain;
    int operands; /* no fewer than the group would have if it ended here */
    bool may_raise, has_reduction;
} draft;

typedef struct value_state {
    draft *draft; /* the open one that computes it, or NULL */
    level level;
    int order;      /* of its node in the walk */
    int inner_uses; /* by members of its draft */
} value_state;

/* A node that could be a member. */
typedef struct candidate {
    bw_node *node;
    bw_role role;
    level level;
    const bw_type *domain;
} candidate;

typedef struct grouper {
    bw_graph *graph;
    int *use_counts;     /* by value */
    value_state *values; /* likewise */
    draft drafts[OPEN_DRAFTS];
    int order;
    bw_status status; /* after a failure the walk goes on, and changes nothing */
    bw_error *err;
} grouper;

static value_state *state_of(const grouper *self, const bw_ssa *value) {
    return &self->values[value->id];
}

static int order_of(const grouper *self, const bw_node *member) {
    return state_of(self, member->results[0])->order;
}

static void close_draft(grouper *self, draft *open) {
    for (int i = 0; i < open->count; i++)
        state_of(self, open->members[i]->results[0])->draft = NULL;
    if (open->count > 1 && self->status == BW_OK) {
        bw_node *node = NULL;
        self->status = bw_enclose(self->graph, &bw_op_fused, open->members, open->count, self->use_counts,
                                  &node, self->err);
        if (self->status == BW_OK)
            self->status = bw_describe_group(self->graph, node, open->domain, self->err);
    }
    open->count = 0;
}

/* Closes the drafts, `own` aside, that must run before `node`. Errors keep their order. */
static void close_before(grouper *self, const bw_node *node, const draft *own) {
    const bool is_barrier = !bw_may_sink_past(node);
    if (!is_barrier && !bw_orders_errors(node)) return;
    for (draft *open = self->drafts; open < self->drafts + OPEN_DRAFTS; open++) {
        if (open != own && open->count > 0 && (is_barrier || open->may_raise)) close_draft(self, open);
    }
}

/* Closes the one that has waited longest if all are open. */
static draft *open_draft(grouper *self) {
    draft *found = self->drafts;
    for (draft *other = found + 1; other < self->drafts + OPEN_DRAFTS && found->count > 0; other++) {
        if (other->count == 0 || order_of(self, other->members[other->count - 1]) <
                                     order_of(self, found->members[found->count - 1]))
            found = other;
    }
    if (found->count > 0) close_draft(self, found);
    found->operands = 0;
    found->may_raise = found->has_reduction = false;
    return found;
}

static bool may_be_one_domain(const bw_type *a, const bw_type *b) {
    if (a->rank != b->rank || bw_long_axes(a) != bw_long_axes(b)) return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (bw_sizes_proven_different(a->shape[axis], b->shape[axis])) return false;
    }
    return true;
}

/* The draft for whose rows `node` computes one value each, or NULL. */
static const draft *rows_followed_by(const grouper *self, const bw_node *node, bw_role role) {
    const bw_type *type = node->results[0]->type;
    for (int i = 0; i < node->input_count; i++) {
        const value_state *state = state_of(self, node->inputs[i]);
        const bw_type *in = node->inputs[i]->type;
        if (state->draft == NULL || state->level != PER_ROW) continue;
        if (role == BW_ROLE_NEW_AXIS ? in->rank < state->draft->domain->rank : may_be_one_domain(in, type))
            return state->draft;
    }
    return NULL;
}

/* Such a member ends its group, and is one only if the group computes its elements. */
static bool is_sink(bw_role role) {
    return role == BW_ROLE_UPDATE || role == BW_ROLE_REDUCE_COLUMNS;
}

static int input_of_elements(bw_role role) {
    return role == BW_ROLE_UPDATE ? 1 : 0;
}

/* Works out where the node would compute. False if it can be no member as the drafts stand. */
static bool place(const grouper *self, candidate *next) {
    const bw_node *node = next->node;
    if (next->role == BW_ROLE_NONE) return false;
    next->level = PER_ELEMENT;
    next->domain = node->results[0]->type;
    if (next->role == BW_ROLE_REDUCE_ROWS || next->role == BW_ROLE_REDUCE_ALL) {
        next->level = next->role == BW_ROLE_REDUCE_ROWS ? PER_ROW : OVERALL;
        next->domain = node->inputs[0]->type;
    } else if (is_sink(next->role)) {
        const bw_ssa *elements = node->inputs[input_of_elements(next->role)];
        next->domain = elements->type;
        /* One that is kept only because it may raise would have no result to fold into. */
        if (next->role == BW_ROLE_REDUCE_COLUMNS && self->use_counts[node->results[0]->id] == 0) return false;
        return state_of(self, elements)->draft != NULL;
    } else {
        const draft *rows = rows_followed_by(self, node, next->role);
        if (rows == NULL) return next->role == BW_ROLE_MAP && bw_long_axes(next->domain) != 0;
        next->level = PER_ROW;
        next->domain = rows->domain;
    }
    return true;
}

static bool takes_elements_from(const grouper *self, const bw_node *node, const draft *open) {
    for (int i = 0; i < node->input_count; i++) {
        const value_state *state = state_of(self, node->inputs[i]);
        if (state->draft == open && state->level == PER_ELEMENT) return true;
    }
    return false;
}

/* Whether the candidate can use an input straight from the draft that computes it. */
static bool can_link(const grouper *self, const candidate *next, int input) {
    const bw_ssa *value = next->node->inputs[input];
    const value_state *state = state_of(self, value);
    const bw_type *domain = state->draft->domain;
    if (state->level == OVERALL || !may_be_one_domain(domain, next->domain)) return false;
    if (next->role == BW_ROLE_REDUCE_COLUMNS && state->draft->has_reduction) return false;
    if (next->role != BW_ROLE_MAP && next->role != BW_ROLE_NEW_AXIS)
        return input == input_of_elements(next->role) && state->level == PER_ELEMENT;
    if (state->level == PER_ELEMENT) return next->level == PER_ELEMENT;
    if (next->role == BW_ROLE_MAP && value->type->rank != next->node->results[0]->type->rank) return false;
    /* A value per row says nothing of the rows' length, so nothing would make two lengths equal. */
    const int inner = domain->rank - 1;
    return bw_sizes_proven_equal(domain->shape[inner], next->domain->shape[inner]) ||
           takes_elements_from(self, next->node, state->draft);
}

static bool is_first_link(const grouper *self, const bw_node *node, int input) {
    for (int i = 0; i < input; i++) {
        if (state_of(self, node->inputs[i])->draft == state_of(self, node->inputs[input])->draft)
            return false;
    }
    return true;
}

/* A draft that computes one of the candidate's inputs but cannot be in its group, or NULL. */
static draft *find_misfit(const grouper *self, const candidate *next) {
    const bw_node *node = next->node;
    int count = 1, operands = 1 + (next->role == BW_ROLE_UPDATE ? 0 : node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        draft *open = state_of(self, node->inputs[i])->draft;
        if (open == NULL) continue;
        if (!can_link(self, next, i)) return open;
        if (!is_first_link(self, node, i)) continue;
        count += open->count;
        operands += open->operands;
        if (count > BW_MAX_MEMBERS || operands > BW_GROUP_OPERANDS) return open;
    }
    return NULL;
}

static void add_member(grouper *self, draft *open, bw_node *node) {
    int place = open->count++;
    for (; place > 0 && order_of(self, open->members[place - 1]) > order_of(self, node); place--)
        open->members[place] = open->members[place - 1];
    open->members[place] = node;
    state_of(self, node->results[0])->draft = open;
}

static void merge(grouper *self, draft *into, draft *from) {
    for (int i = 0; i < from->count; i++)
        add_member(self, into, from->members[i]);
    into->operands += from->operands;
    into->may_raise |= from->may_raise;
    into->has_reduction |= from->has_reduction;
    from->count = 0;
}

static draft *join(grouper *self, const candidate *next) {
    bw_node *node = next->node;
    draft *own = NULL;
    int operands = 1;
    for (int i = 0; i < node->input_count; i++) {
        value_state *state = state_of(self, node->inputs[i]);
        if (state->draft == NULL) {
            operands++;
            continue;
        }
        if (own == NULL) own = state->draft;
        if (own != state->draft) merge(self, own, state->draft);
        if (++state->inner_uses == self->use_counts[node->inputs[i]->id]) operands--;
    }
    if (own == NULL) own = open_draft(self);
    *state_of(self, node->results[0]) = (value_state){.level = next->level, .order = self->order++};
    add_member(self, own, node);
    own->domain = next->domain;
    own->operands += operands;
    own->may_raise |= node->raises != 0;
    own->has_reduction |= next->level != PER_ELEMENT;
    return own;
}

static void visit_node(grouper *self, bw_node *node) {
    candidate next = {.node = node, .role = bw_role_of(node)};
    while (place(self, &next)) {
        draft *misfit = find_misfit(self, &next);
        if (misfit != NULL) {
            close_draft(self, misfit);
            continue;
        }
        draft *own = join(self, &next);
        close_before(self, node, own);
        if (is_sink(next.role)) close_draft(self, own);
        return;
    }
    for (int i = 0; i < node->input_count; i++) {
        draft *open = state_of(self, node->inputs[i])->draft;
        if (open != NULL) close_draft(self, open);
    }
    close_before(self, node, NULL);
}

static void group_region(grouper *self, bw_region *region) {
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        next = node->next;
        visit_node(self, node); /* a node with regions closes every draft */
        for (int i = 0; i < node->region_count; i++)
            if (!bw_leads_to_raise(node->regions[i])) group_region(self, node->regions[i]);
    }
    for (int i = 0; i < OPEN_DRAFTS; i++) {
        if (self->drafts[i].count > 0) close_draft(self, &self->drafts[i]);
    }
    if (self->status == BW_OK)
        self->status = bw_fuse_attention(self->graph, region, self->use_counts, self->err);
    if (self->status == BW_OK)
        self->status = bw_fuse_epilogues(self->graph, region, self->use_counts, self->err);
}

/* These hold their members whatever groups those could join, so they come first. */
static bw_status enclose_patterns(bw_graph *graph, const bw_region *region, int use_counts[], bw_error *err) {
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        next = node->next;
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(enclose_patterns(graph, node->regions[i], use_counts, err));
        BW_TRY(bw_fuse_mask(graph, node, use_counts, err));
        BW_TRY(bw_fuse_contraction(graph, node, use_counts, err));
        BW_TRY(bw_fuse_paired_products(graph, node, use_counts, err));
    }
    return BW_OK;
}

bw_status bw_fuse(bw_graph *graph, bw_error *err) {
    const char *setting = getenv("BRANCHWISE_FUSE");
    if (setting != NULL && strcmp(setting, "0") == 0) return BW_OK;

    BW_TRY(bw_inline_stencils(graph, err));
    BW_TRY(bw_rewrite_mask_uses(graph, err));
    BW_TRY(bw_fuse_compact_reads(graph, err));
    grouper self = {
        .graph = graph,
        .use_counts = bw_count_uses(graph),
        .values = bw_calloc((size_t)graph->ssa_count, sizeof(value_state)),
        .err = err,
    };
    if (self.use_counts == NULL || self.values == NULL) {
        self.status = bw_out_of_memory(err);
    } else {
        self.status = enclose_patterns(graph, &graph->body, self.use_counts, err);
        group_region(&self, &graph->body);
    }
    bw_free(self.use_counts);
    bw_free(self.values);
    return self.status == BW_OK ? bw_graph_verify(graph, err) : self.status;
}
