#include "loops/passes/compile.h"

#include "loops/lowering/lowering.h"
#include "loops/passes/passes.h"

static void run_passes(bw_lowering *self) {
    bw_loop_nest *nest = self->b->nest;
    bw_find_uses(self->b, nest->loop, &self->uses);
    bw_lower_outermost_loop(self, nest->loop);
    bw_remove_dead_statements(nest);
    if (nest->is_regular) bw_reorder_loops(self->b);
    bw_estimate_costs(nest);
    if (!nest->is_regular) return;
    bw_schedule_loops(nest);
    bw_forward_stores(self->b);
}

bool bw_compile_nest(const bw_node *loop, bw_nest_setting setting, bool is_regular, bw_loop_nest *nest) {
    *nest = (bw_loop_nest){.loop = loop, .setting = setting, .body.is_open = true, .is_regular = is_regular};
    jmp_buf way_out;
    bw_lowering self = {
        .builder = {nest, &way_out, &nest->body, .node = &self.node, .may_assume = is_regular},
        .b = &self.builder,
        .node = loop};
    if (setjmp(way_out) != 0) return false;
    run_passes(&self);
    return true;
}
