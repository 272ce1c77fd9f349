#include "fuse/members.h"

static int uses_in(const bw_node *node, const bw_ssa *value) {
    int uses = 0;
    for (int i = 0; i < node->input_count; i++)
        uses += node->inputs[i] == value;
    return uses;
}

/* Lists what the members take from outside, and leaves only the uses by other nodes counted. */
static int gather_inputs(const bw_region *members, int use_counts[], bw_ssa *inputs[]) {
    int count = 0;
    for (const bw_node *member = members->first; member != NULL; member = member->next) {
        for (int i = 0; i < member->input_count; i++) {
            bw_ssa *value = member->inputs[i];
            if (value->region != members && bw_position_in(inputs, count, value) < 0)
                inputs[count++] = value;
            else
                use_counts[value->id]--;
        }
    }
    return count;
}

static bw_status adopt_results(bw_graph *graph, bw_node *node, const int use_counts[], bw_error *err) {
    bw_ssa *results[BW_MAX_MEMBERS];
    size_t count = 0;
    for (const bw_node *member = node->members->first; member != NULL; member = member->next) {
        node->raises |= member->raises;
        if (use_counts[member->results[0]->id] > 0) results[count++] = member->results[0];
    }
    bw_type *types = bw_arena_alloc(&graph->arena, count, sizeof *types);
    node->results = bw_arena_copy(&graph->arena, results, count, count, sizeof *results);
    if (types == NULL || node->results == NULL) return bw_out_of_memory(err);
    node->result_types = types;
    node->result_count = (int)count;
    for (int i = 0; i < node->result_count; i++) {
        types[i] = *results[i]->type;
        results[i]->node = node;
        results[i]->position = i;
    }
    return BW_OK;
}

bw_status bw_enclose(bw_graph *graph, const bw_op *op, bw_node *const members[], int count, int use_counts[],
                     bw_node **out, bw_error *err) {
    bw_region *outer = members[0]->region;
    bw_region *inner = bw_arena_alloc(&graph->arena, 1, sizeof *inner);
    if (inner == NULL) return bw_out_of_memory(err);
    bw_node *previous = NULL;
    for (int i = 0; i < count; i++) {
        previous = members[i]->previous;
        bw_node_remove(members[i]);
        bw_node_insert(inner, inner->last, members[i]);
    }

    bw_ssa *inputs[BW_MAX_MEMBER_INPUTS];
    const int input_count = gather_inputs(inner, use_counts, inputs);
    bw_node *node = NULL;
    BW_TRY(bw_node_new(graph, &(bw_node_parts){.op = op, .inputs = inputs, .input_count = input_count}, &node,
                       err));
    node->members = inner;
    node->site = inner->last->site;
    inner->owner = node;
    inner->parent = outer;
    BW_TRY(adopt_results(graph, node, use_counts, err));
    bw_node_insert(outer, previous, node);
    *out = node;
    return BW_OK;
}

bool bw_may_sink_past(const bw_node *node) {
    if (node->members != NULL) {
        const bw_node *member = node->members->first;
        while (member != NULL && bw_may_sink_past(member))
            member = member->next;
        return member == NULL;
    }
    const unsigned traits = node->op->traits;
    if ((traits & BW_TRAIT_LOAD) != 0) return true;
    /* A reader that outlived an update in place would force it to copy its whole target. */
    return !bw_op_changes_memory(node->op) && (traits & (BW_TRAIT_DISTINCT | BW_TRAIT_IN_PLACE)) == 0;
}

static bool is_final_use(const bw_node *member, const bw_ssa *value) {
    for (const bw_node *later = member->next; later != NULL; later = later->next) {
        if (uses_in(later, value) > 0) return false;
    }
    return true;
}

bw_call bw_member_call(const bw_call *call, const bw_node *node, const bw_node *member, bw_value *in[],
                       bw_value *const out[]) {
    uint64_t last_uses = 0;
    for (int i = 0; i < member->input_count; i++) {
        const bw_ssa *value = member->inputs[i];
        const int position = bw_position_in(node->inputs, node->input_count, value);
        in[i] = position < 0 ? NULL : call->in[position];
        const bool ends_in_node = position < 0 ? value->node != node : bw_is_last_use(call, position);
        if (ends_in_node && !bw_type_is_scalar(value->type) && uses_in(member, value) == 1 &&
            is_final_use(member, value))
            last_uses |= (uint64_t)1 << i;
    }
    return (bw_call){
        .op = member->op,
        .in = in,
        .out = out,
        .in_count = member->input_count,
        .out_count = 1,
        .attrs = member->attrs,
        .attr_count = member->attr_count,
        .last_uses = last_uses,
        .out_types = member->result_types,
        .detail = member->detail,
        .host = call->host,
        .err = call->err,
    };
}

bw_status bw_run_member(const bw_node *member, const bw_call *call) {
    const bw_status status = member->op->run(call);
    if (status != BW_OK && call->err->site < 0) call->err->site = member->site;
    return status;
}

void bw_start_member_values(bw_member_values *values, const bw_node *node, const bw_call *call) {
    int count = 0;
    for (const bw_node *member = node->members->first; member != NULL; member = member->next, count++) {
        bw_ssa *name = member->results[0];
        bw_value_init(&values->temporaries[count]);
        values->names[count] = name;
        /* Not by `name->node`, which is the outermost node that gives it. */
        const int result = call == NULL ? -1 : bw_position_in(node->results, node->result_count, name);
        values->of[count] = result >= 0 ? call->out[result] : &values->temporaries[count];
    }
    values->node = node;
    values->count = count;
}

void bw_release_member_values(bw_member_values *values) {
    for (int i = 0; i < values->count; i++)
        bw_value_release(&values->temporaries[i]);
}

bw_status bw_run_chosen_members(const bw_call *call, bw_member_values *values, uint64_t chosen) {
    int position = 0;
    for (const bw_node *member = values->node->members->first; member != NULL;
         member = member->next, position++) {
        if ((chosen >> position & 1) == 0) continue;
        bw_value *in[BW_MAX_MEMBER_INPUTS];
        const bw_call own = bw_member_call(call, values->node, member, in, &values->of[position]);
        for (int i = 0; i < own.in_count; i++) {
            const int source = bw_position_in(values->names, position, member->inputs[i]);
            if (source >= 0) in[i] = values->of[source];
        }
        BW_TRY(bw_run_member(member, &own));
        for (int i = 0; i < own.in_count; i++) {
            if (bw_is_last_use(&own, i)) bw_value_release(in[i]);
        }
    }
    return BW_OK;
}

bw_status bw_run_members(const bw_call *call, const bw_node *node) {
    bw_member_values values;
    bw_start_member_values(&values, node, call);
    const bw_status status = bw_run_chosen_members(call, &values, UINT64_MAX);
    bw_release_member_values(&values);
    return status;
}
