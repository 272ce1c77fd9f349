#include "fuse/epilogues.h"

#include "fuse/members.h"
#include "fuse/plan.h"
#include "fuse/roles.h"
#include "fuse/steps.h"
#include "ops/images/images.h"
#include "ops/registry.h"

enum { FARTHEST_SINK = 64 }; /* nodes; it keeps the search linear */

/* The members, by position. */
enum { CONV, GROUP };

static void run_block(void *plan, bw_gemm_block block) {
    bw_plan_run_block(plan, (bw_plan_block){block.row, block.rows, block.column, block.columns});
}

/* False unless the group's domain turns out to have the shape of the convolution's result. */
static bool start_plan(const bw_call *call, const bw_tensor *filtered, bw_plan *plan) {
    const bw_node *node = call->detail, *conv = node->members->first, *fused = node->members->last;
    const bw_group *group = fused->detail;
    const bw_tensor *inputs[BW_GROUP_OPERANDS];
    for (int i = 0; i < group->input_count; i++) {
        const bw_ssa *value = fused->inputs[group->operands[i].position];
        inputs[i] = value == conv->results[0] ? filtered : bw_outer_input(call, node, value);
    }
    return bw_plan_start(plan, group, inputs) && bw_has_shape(filtered, group->domain.rank, plan->shape);
}

/* The group's result takes the place of the convolution's, if its steps allow. It takes that of no other
 * input, since a block may be run twice. */
static bw_status make_result(const bw_call *call, const bw_tensor *filtered, bw_plan *plan) {
    const bw_group *group = plan->group;
    const bw_group_operand *output = &group->operands[group->input_count];
    bool is_in_place = output->dtype == filtered->dtype;
    for (int i = 0; i < group->input_count; i++) {
        if (plan->data[i] == filtered->data && (output->donors >> i & 1) == 0) is_in_place = false;
    }
    bw_tensor *out = bw_out(call, 0);
    if (is_in_place)
        bw_tensor_share(filtered, out);
    else
        BW_TRY(bw_tensor_new(output->dtype, filtered->rank, filtered->shape, out, call->err));
    bw_plan_bind(plan, group->input_count, out);
    return BW_OK;
}

static bw_status run_both(const bw_call *call, bw_member_values *values) {
    const bw_node *node = call->detail, *conv = node->members->first;
    bw_value *in[BW_MAX_MEMBER_INPUTS];
    const bw_call own = bw_member_call(call, node, conv, in, &values->of[CONV]);
    bw_convolution problem;
    bool is_empty = true;
    const bw_status status = bw_start_conv(&own, &problem, &is_empty);
    if (status != BW_OK) {
        call->err->site = conv->site;
        return status;
    }
    bw_plan plan;
    if (is_empty || !start_plan(call, bw_out(&own, 0), &plan)) {
        if (!is_empty) BW_TRY(bw_convolve(&problem, call->err));
        return bw_run_chosen_members(call, values, 1U << GROUP);
    }
    BW_TRY(make_result(call, bw_out(&own, 0), &plan));
    bw_plan_arrange_rows(&plan);
    problem.epilogue = &(bw_epilogue){run_block, &plan};
    BW_TRY(bw_convolve(&problem, call->err));
    return atomic_load(&plan.ran_out_of_memory) ? bw_out_of_memory(call->err) : BW_OK;
}

static bw_status run_with_epilogue(const bw_call *call) {
    bw_member_values values;
    bw_start_member_values(&values, call->detail, call);
    const bw_status status = run_both(call, &values);
    bw_release_member_values(&values);
    return status;
}

static const bw_op epilogue_op = {.name = "conv_with_epilogue", .run = run_with_epilogue};

/* Whether it gives one array, element by element, whose last axis is long. */
static bool is_epilogue(const bw_node *node, const int use_counts[]) {
    if (node->result_count != 1 || use_counts[node->results[0]->id] == 0) return false;
    const bw_type *type = node->results[0]->type;
    if (type->rank == 0 || type->shape[type->rank - 1] == 1) return false;
    if (node->op != &bw_op_fused) return bw_role_of(node) == BW_ROLE_MAP;
    const bw_group *group = node->detail;
    return !group->needs_whole_rows && !group->has_partials && bw_group_sink(group) == NULL;
}

/* The latest convolution that only this node uses, and that may be put off until it. */
static bw_node *find_conv(const bw_node *node, const int use_counts[]) {
    bool has_candidate = false, passes_error = false;
    for (int i = 0; i < node->input_count; i++)
        has_candidate |= bw_is_made_by(node->inputs[i], &bw_op_conv);
    bw_node *other = node->previous;
    for (int distance = 0; has_candidate && other != NULL && distance < FARTHEST_SINK; distance++) {
        if (other->op == &bw_op_conv) {
            const bw_ssa *value = other->results[0];
            if (use_counts[value->id] == 1 && bw_position_in(node->inputs, node->input_count, value) >= 0 &&
                value->type->rank == node->results[0]->type->rank && !(passes_error && other->raises != 0))
                return other;
        }
        if (!bw_may_sink_past(other)) break;
        passes_error |= bw_orders_errors(other);
        other = other->previous;
    }
    return NULL;
}

static bw_status enclose(bw_graph *graph, bw_node *conv, bw_node *epilogue, int use_counts[], bw_error *err) {
    if (epilogue->op != &bw_op_fused) {
        bw_node *lone = epilogue;
        BW_TRY(bw_enclose(graph, &bw_op_fused, &lone, 1, use_counts, &epilogue, err));
        BW_TRY(bw_describe_group(graph, epilogue, lone->results[0]->type, err));
    }
    bw_node *node = NULL;
    BW_TRY(bw_enclose(graph, &epilogue_op, (bw_node *[]){conv, epilogue}, 2, use_counts, &node, err));
    node->detail = node;
    return BW_OK;
}

bw_status bw_fuse_epilogues(bw_graph *graph, bw_region *region, int use_counts[], bw_error *err) {
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        next = node->next;
        bw_node *conv = is_epilogue(node, use_counts) ? find_conv(node, use_counts) : NULL;
        if (conv != NULL) BW_TRY(enclose(graph, conv, node, use_counts, err));
    }
    return BW_OK;
}
