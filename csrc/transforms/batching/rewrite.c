/* Emits the body's nodes for all items, each in the way of its plan. */
#include "ir/structure.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "transforms/autodiff/sweep.h"
#include "transforms/batching/batcher.h"

/* Each is a copy of the body. */
enum { MOST_EARLY_REPLAYS = 2 };

static bw_ssa *image_for(bw_batcher *self, bw_ssa *value, const bw_ssa *receiver) {
    return bw_varies(self, receiver) ? bw_varying_image(self, value) : bw_image_of(self, value);
}

static void set_result(bw_batcher *self, const bw_ssa *result, bw_ssa *image) {
    const bw_type type = bw_image_type(self, result, bw_varies(self, result));
    if (bw_is_batching(self) && !bw_types_alike(&type, image->type))
        self->code.status =
            bw_fail(self->code.err, BW_INTERNAL_ERROR, "batch: %s gave %s for %s", result->node->op->name,
                    bw_type_text(image->type).text, bw_type_text(&type).text);
    bw_set_image(self, result, bw_conform_to(self, image, &type));
}

/* ---- Ops ---- */

static void emit_rows(bw_batcher *self, const bw_node *node) {
    bw_ssa *rows = bw_image_of(self, node->inputs[0]);
    if (!self->scope.is_whole)
        rows = bw_emit_safe(&self->code, "gather", BW_VALUES(rows, bw_image_of(self, self->loop.counter)),
                            BW_ATTRS(0));
    set_result(self, node->results[0], rows);
}

static void emit_by_rule(bw_batcher *self, const bw_node *node) {
    bw_vjp *code = &self->code;
    bw_ssa **inputs = bw_batcher_alloc(self, node->input_count, sizeof *inputs);
    bool *varies = bw_batcher_alloc(self, node->input_count, sizeof *varies);
    if (varies == NULL) return;
    const bool gives_lists = node->result_count > 0 && node->results[0]->type->is_list;
    for (int i = 0; i < node->input_count; i++) {
        varies[i] = bw_varies(self, node->inputs[i]) || (gives_lists && node->inputs[i]->type->is_list);
        inputs[i] = varies[i] ? bw_varying_image(self, node->inputs[i]) : bw_image_of(self, node->inputs[i]);
    }
    if (!bw_is_batching(self)) return;
    const int first_new = code->builder->graph->node_count;
    bw_batch batch = {code, node, self->scope.count, inputs, varies, {NULL}};
    code->node = (bw_node *)node;
    (node->op->batch != NULL ? node->op->batch : &bw_batch_elementwise)->emit(&batch);
    /* What was proven for one item holds for all. */
    for (bw_node *made = code->builder->region->last;
         node->raises == 0 && made != NULL && made->id >= first_new; made = made->previous)
        made->raises = 0;
    for (int i = 0; i < node->result_count && bw_is_batching(self); i++)
        set_result(self, node->results[i], batch.results[i]);
}

/* An input that all items share gets the sum of their shares. */
static bw_ssa *share_for(bw_batcher *self, const bw_node *node, int position) {
    bw_ssa *share = bw_varying_image(self, node->rule->yields.items[position]);
    if (bw_has_forward_rule(node) || bw_varies(self, node->inputs[node->result_count + position]))
        return share;
    return bw_emit(&self->code, "reduce_sum", BW_VALUES(share), BW_ATTRS(false, 0));
}

static void emit_custom(bw_batcher *self, const bw_node *node) {
    bw_vjp *code = &self->code;
    const bw_region *rule = node->rule;
    const int count = node->result_count;
    bw_ssa **inputs = bw_batcher_alloc(self, node->input_count, sizeof *inputs);
    bw_ssa **shares = bw_batcher_alloc(self, rule->yields.count, sizeof *shares);
    bw_ssa **results = bw_batcher_alloc(self, count, sizeof *results);
    if (results == NULL) return;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i < count ? bw_varying_image(self, node->inputs[i]) : bw_image_of(self, node->inputs[i]);
    const bw_scope outer = self->scope;
    bw_ssa *failed = self->failed;
    self->failed = NULL;
    bw_region *region = bw_enter_new_region(code);
    for (int i = 0; i < rule->parameters.count; i++) {
        const bw_ssa *parameter = rule->parameters.items[i];
        const bw_type type = bw_image_type(self, parameter, bw_varies(self, parameter));
        bw_set_image(self, parameter, bw_new_carried(self, &type));
    }
    bw_rewrite_region(self, rule);
    for (int i = 0; i < rule->yields.count; i++)
        shares[i] = share_for(self, node, i);
    bw_leave(code);
    bw_restore_scope(self, &outer);
    self->failed = failed;

    const bw_custom_gradient custom = {
        inputs + count, shares, node->input_count - count, inputs,
        count,          region, bw_has_forward_rule(node), .freezes_memory = false};
    code->builder->site = node->site;
    if (!BW_PROCEED(self, bw_build_custom_gradient(code->builder, &custom, results, code->err))) return;
    for (int i = 0; i < count; i++)
        set_result(self, node->results[i], results[i]);
}

/* With the first item's arguments. */
static void emit_raise(bw_batcher *self, const bw_node *node) {
    bw_vjp *code = &self->code;
    bw_ssa **inputs = bw_batcher_alloc(self, node->input_count, sizeof *inputs);
    if (inputs == NULL) return;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = bw_image_of(self, node->inputs[i]);
        if (bw_varies(self, node->inputs[i]))
            inputs[i] =
                bw_emit(code, "index", BW_VALUES(inputs[i], bw_integer(code, 0)), BW_ATTRS(BW_ITEM_INTEGER));
    }
    if (!bw_is_batching(self)) return;
    code->status = node->op == &bw_op_raise
                       ? bw_build_raise(code->builder, node->attrs[0], inputs, node->input_count, code->err)
                       : bw_build_check(code->builder, inputs[0], node->attrs[0], inputs + 1,
                                        node->input_count - 1, code->err);
}

/* ---- Branches and loops that all items take alike. They pass `failed` on as one more value. ---- */

static void emit_branch(bw_batcher *self, const bw_node *node) {
    bw_vjp *code = &self->code;
    const bool has_guards = bw_plan_of(self, node)->has_guards;
    const int count = node->result_count + has_guards;
    bw_ssa **results = bw_batcher_alloc(self, 3 * count, sizeof *results);
    if (results == NULL) return;
    bw_ssa **yields[2] = {results + count, results + count + count}, *failed_before = self->failed;
    bw_region *sides[2];
    for (int side = 0; side < 2; side++) {
        const bw_scope outer = self->scope;
        sides[side] = bw_enter_new_region(code);
        bw_rewrite_region(self, node->regions[side]);
        for (int i = 0; i < node->result_count; i++)
            yields[side][i] = image_for(self, node->regions[side]->yields.items[i], node->results[i]);
        if (has_guards) yields[side][count - 1] = bw_has_failed(self);
        bw_leave(code);
        bw_restore_scope(self, &outer);
        self->failed = failed_before;
    }
    code->builder->site = node->site;
    if (!BW_PROCEED(self, bw_build_cond(code->builder, bw_image_of(self, node->inputs[0]), sides[0],
                                        yields[0], sides[1], yields[1], count, results, code->err)))
        return;
    for (int i = 0; i < node->result_count; i++)
        set_result(self, node->results[i], results[i]);
    if (has_guards) self->failed = results[count - 1];
}

/* A list that was spread has lost its symbols. */
static bw_type carried_type(bw_batcher *self, const bw_ssa *parameter) {
    const bw_type type = bw_image_type(self, parameter, bw_varies(self, parameter));
    return type.is_list ? bw_forget_symbols(&type, NULL) : type;
}

void bw_rewrite_loop(bw_batcher *self, const bw_node *node, bw_ssa *first_test, bw_ssa *const initial[],
                     bw_ssa *results[], bw_ssa **is_live) {
    bw_vjp *code = &self->code;
    const bw_region *body = node->regions[0];
    const bool has_guards = bw_plan_of(self, node)->has_guards;
    const int own = node->result_count, count = own + has_guards + (is_live != NULL);
    bw_type *types = bw_batcher_alloc(self, own, sizeof *types);
    bw_ssa **first = bw_batcher_alloc(self, 3 * count, sizeof *first);
    if (first == NULL) return;
    bw_ssa **next = first + count, **last = next + count;
    for (int i = 0; i < own; i++) {
        types[i] = carried_type(self, body->parameters.items[i]);
        first[i] = bw_conform_to(self, initial[i], &types[i]);
    }
    if (has_guards) first[own] = bw_has_failed(self);
    if (is_live != NULL) first[count - 1] = bw_spread(code, first_test, self->scope.count);

    const bw_scope outer = self->scope;
    bw_region *region = bw_enter_new_region(code);
    for (int i = 0; i < own; i++)
        bw_set_image(self, body->parameters.items[i], bw_new_carried(self, &types[i]));
    if (has_guards) self->failed = bw_new_carried(self, first[own]->type);
    if (is_live != NULL) bw_new_carried(self, first[count - 1]->type);
    bw_rewrite_region(self, body);
    code->builder->site = node->site;
    for (int i = 0; i < own; i++)
        next[i] = bw_conform_to(self, image_for(self, body->yields.items[i + 1], body->parameters.items[i]),
                                &types[i]);
    if (has_guards) next[own] = self->failed;
    bw_ssa *next_test = bw_image_of(self, body->yields.items[0]);
    if (is_live != NULL) {
        next[count - 1] = bw_varying_image(self, body->yields.items[0]);
        next_test = bw_emit(code, "reduce_prod", BW_VALUES(next[count - 1]), BW_ATTRS(false, 0));
        next_test = bw_unless_failed(self, next_test);
    }
    bw_leave(code);
    bw_restore_scope(self, &outer);

    if (!BW_PROCEED(self, bw_build_loop(code->builder, region, first_test, first, next_test, next, count,
                                        last, code->err)))
        return;
    for (int i = 0; i < own; i++)
        results[i] = last[i];
    if (has_guards) self->failed = last[own];
    if (is_live != NULL) *is_live = last[count - 1];
}

static void emit_loop(bw_batcher *self, const bw_node *node) {
    bw_ssa **values = bw_batcher_alloc(self, node->result_count, sizeof *values);
    if (values == NULL) return;
    for (int i = 0; i < node->result_count; i++)
        values[i] = image_for(self, node->inputs[i + 1], node->results[i]);
    bw_rewrite_loop(self, node, bw_image_of(self, node->inputs[0]), values, values, NULL);
    for (int i = 0; i < node->result_count; i++)
        set_result(self, node->results[i], values[i]);
}

static void emit_node(bw_batcher *self, const bw_node *node) {
    switch (bw_plan_of(self, node)->way) {
    case BW_WAY_ROWS:
        emit_rows(self, node);
        break;
    case BW_WAY_RULE:
        emit_by_rule(self, node);
        break;
    case BW_WAY_CUSTOM:
        emit_custom(self, node);
        break;
    case BW_WAY_CHECK:
        bw_flag_items(self, BW_EMIT(&self->code, "invert", bw_image_of(self, node->inputs[0])));
        break;
    case BW_WAY_RAISE:
        emit_raise(self, node);
        break;
    case BW_WAY_BRANCH:
        emit_branch(self, node);
        break;
    case BW_WAY_LOOP:
        emit_loop(self, node);
        break;
    case BW_WAY_GUARD:
        bw_emit_guard(self, node);
        break;
    case BW_WAY_SELECT:
        bw_emit_select(self, node);
        break;
    case BW_WAY_SPLIT:
        bw_emit_split(self, node);
        break;
    case BW_WAY_SHRINK:
        bw_emit_shrink(self, node);
        break;
    default:
        bw_copy_node(self, node);
    }
}

/* Uniform code may lean on a test that the items have failed, as in `if n == 0 or x < 0: raise ...`. */
static bool may_lean_on_guards(const bw_node_plan *plan) {
    const bool is_uniform = plan->way == BW_WAY_ONCE || plan->way == BW_WAY_RAISE;
    return plan->way == BW_WAY_LOOP || (is_uniform && (plan->summary.may_raise || plan->summary.has_loops));
}

void bw_rewrite_region(bw_batcher *self, const bw_region *region) {
    int early_replays = 0;
    for (const bw_node *node = region->first; node != NULL && bw_is_batching(self); node = node->next) {
        const bw_node_plan *plan = bw_plan_of(self, node);
        if (plan->way == BW_WAY_BY_ITEM) {
            node = bw_emit_span(self, node);
            continue;
        }
        if (region == self->body && self->failed != NULL) {
            const bool is_early = may_lean_on_guards(plan) && early_replays++ < MOST_EARLY_REPLAYS;
            if (is_early || bw_fails_in_order(self, node)) bw_replay_if_failed(self);
        }
        self->code.builder->site = node->site;
        emit_node(self, node);
    }
}
