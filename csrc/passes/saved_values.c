#include "passes/saved_values.h"

#include "ir/functions.h"
#include "passes/liveness.h"

typedef struct search {
    const bw_node *call;
    const bw_node **marks; /* by value: the call, if it is used after that */
    bw_arena *arena;
    bw_ssa_array *saved;
    bool failed;
} search;

static void mark(const search *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        self->marks[bw_owner_of(values[i])->id] = self->call;
}

/* From `first` to the end of the region. */
static void mark_uses(const search *self, const bw_region *region, const bw_node *first) {
    for (const bw_node *node = first; node != NULL; node = node->next) {
        if (!bw_only_renames(node)) mark(self, node->inputs, node->input_count);
        for (int i = 0; i < node->region_count; i++)
            mark_uses(self, node->regions[i], node->regions[i]->first);
    }
    mark(self, region->yields.items, region->yields.count);
}

static void save_marked(search *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        if (self->marks[values[i]->id] == self->call &&
            !bw_ssa_array_add(self->arena, self->saved, values[i]))
            self->failed = true;
    }
}

bool bw_find_saved_values(const bw_node *call, const bw_node *marks[], bw_arena *arena, bw_ssa_array *saved) {
    search self = {call, marks, arena, saved, false};
    const bw_node *callee = bw_function_entered_by(call);
    for (const bw_node *node = call; node != callee; node = node->region->owner) {
        const bw_region *region = node->region;
        mark_uses(&self, region, node->next);
        save_marked(&self, region->parameters.items, region->parameters.count);
        for (const bw_node *earlier = region->first; earlier != node; earlier = earlier->next)
            save_marked(&self, earlier->results, earlier->result_count);
        /* A loop's body, or an inner function's, runs again, and so needs all that it uses from outside. */
        if (region->owner->op != &bw_op_cond) mark_uses(&self, region, region->first);
    }
    return !self.failed;
}
