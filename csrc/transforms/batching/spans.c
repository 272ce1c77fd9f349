/* Runs neighbouring nodes item by item, in one counted loop. If they are light, the nest compiler later gives
 * that loop lanes and threads. */
#include "ops/index_items.h"
#include "transforms/batching/batcher.h"

bw_counted_loop bw_start_counting(bw_batcher *self, bw_ssa *count) {
    bw_vjp *code = &self->code;
    bw_counted_loop counting = {.first_test = BW_EMIT(code, "less", bw_integer(code, 0), count),
                                .count = count};
    counting.body = bw_enter_new_region(code);
    counting.counter = bw_new_carried(self, &(bw_type){.dtype = BW_INT64});
    return counting;
}

bw_item_loop bw_finish_counting(bw_batcher *self, const bw_counted_loop *counting) {
    bw_vjp *code = &self->code;
    bw_ssa *first = bw_integer(code, 0), *next = BW_EMIT(code, "add", counting->counter, bw_integer(code, 1));
    bw_ssa *next_test = BW_EMIT(code, "less", next, counting->count), *last = NULL;
    if (bw_leave(code))
        code->status = bw_build_loop(code->builder, counting->body, counting->first_test, &first, next_test,
                                     &next, 1, &last, code->err);
    return (bw_item_loop){code->builder->region->last, counting->counter, counting->count};
}

static const bw_node *find_end(const bw_batcher *self, const bw_node *first) {
    const bw_node *last = first;
    for (const bw_node *node = first; node != NULL; node = node->next) {
        const bw_way way = bw_plan_of(self, node)->way;
        if (way == BW_WAY_BY_ITEM)
            last = node;
        else if (!bw_is_uniform_way(way))
            break;
    }
    return last;
}

/* Narrows the images of what a node uses from before the span to the item at hand. */
static void take_rows(bw_batcher *self, const bw_node *node, bw_ssa *position) {
    const bw_ssa_array *uses = &bw_plan_of(self, node)->uses;
    for (int i = 0; i < uses->count; i++) {
        const bw_ssa *value = uses->items[i];
        bw_ssa *rows = bw_value_plan_of(self, value)->image;
        if (rows == NULL || rows->type->rank == value->type->rank) continue;
        const bool is_position = value == self->loop.counter && self->scope.is_whole;
        bw_set_image(self, value,
                     is_position ? position
                                 : bw_emit_safe(&self->code, "index", BW_VALUES(rows, position),
                                                BW_ATTRS(BW_ITEM_INTEGER)));
    }
}

const bw_node *bw_emit_span(bw_batcher *self, const bw_node *first) {
    bw_vjp *code = &self->code;
    const bw_node *last = find_end(self, first);
    const int end = bw_plan_of(self, last)->position;
    int result_count = 0;
    bool fails_in_order = false;
    for (const bw_node *node = first; node != last->next; node = node->next) {
        result_count += node->result_count;
        fails_in_order |= bw_fails_in_order(self, node);
    }
    if (fails_in_order) bw_replay_if_failed(self);
    for (const bw_node *node = first; node != last->next; node = node->next)
        if (bw_is_uniform_way(bw_plan_of(self, node)->way)) bw_copy_node(self, node);

    /* An item that has been flagged might never leave a loop. */
    bw_ssa *may_start = bw_unless_failed(self, BW_EMIT(code, "less", bw_integer(code, 0), self->scope.count));
    const bw_scope outer = self->scope;
    bw_counted_loop counting = bw_start_counting(self, self->scope.count);
    counting.first_test = may_start;
    for (const bw_node *node = first; node != last->next; node = node->next)
        if (bw_plan_of(self, node)->way == BW_WAY_BY_ITEM) take_rows(self, node, counting.counter);
    struct {
        const bw_ssa *value;
        bw_ssa *image;
    } *exports = bw_batcher_alloc(self, result_count, sizeof *exports);
    int export_count = 0;
    for (const bw_node *node = first; node != last->next && bw_is_batching(self); node = node->next) {
        if (bw_plan_of(self, node)->way != BW_WAY_BY_ITEM) continue;
        bw_copy_node(self, node);
        for (int i = 0; i < node->result_count; i++) {
            if (bw_value_plan_of(self, node->results[i])->last_use <= end) continue;
            exports[export_count].value = node->results[i];
            exports[export_count++].image = bw_image_of(self, node->results[i]);
        }
    }
    code->builder->site = self->loop.node->site;
    const bw_item_loop loop = bw_finish_counting(self, &counting);
    bw_restore_scope(self, &outer);

    /* A private value leaves only as an output. */
    for (int i = 0; i < export_count && bw_is_batching(self); i++) {
        const bool has_rows = !bw_value_plan_of(self, exports[i].value)->is_private;
        bw_set_image(self, exports[i].value,
                     has_rows ? bw_collect_rows(code, &loop, exports[i].image)
                              : bw_collect_list(code, &loop, exports[i].image));
    }
    return last;
}
