#include "ir/fold.h"

#include "core/alloc.h"

bool bw_can_fold(const bw_node_parts *parts) {
    if (!bw_op_is_pure(parts->op)) return false;
    for (int i = 0; i < parts->input_count; i++) {
        if (bw_ssa_constant(parts->inputs[i]) == NULL) return false;
    }
    for (int i = 0; i < parts->result_count; i++) {
        int64_t count = bw_type_count(&parts->result_types[i]);
        if (count < 0 || count > BW_MAX_FOLDED_ELEMENTS) return false;
    }
    return true;
}

bw_status bw_fold(bw_graph *graph, bw_numbering *numbering, const bw_node_parts *parts, bw_ssa *results[],
                  bw_error *err) {
    bw_value **in = bw_malloc((size_t)parts->input_count, sizeof *in);
    if (in == NULL) return bw_out_of_memory(err);
    for (int i = 0; i < parts->input_count; i++)
        in[i] = parts->inputs[i]->contents;
    bw_value values[BW_MAX_RESULTS];
    bw_value *out[BW_MAX_RESULTS];
    for (int i = 0; i < BW_MAX_RESULTS; i++) {
        out[i] = &values[i];
        bw_value_init(out[i]);
    }
    bw_call call = {
        .op = parts->op,
        .in = in,
        .out = out,
        .in_count = parts->input_count,
        .out_count = parts->result_count,
        .attrs = parts->attrs,
        .attr_count = parts->attr_count,
        .out_types = parts->result_types,
        .err = err,
    };
    bw_status status = parts->op->run(&call);
    for (int i = 0; i < parts->result_count; i++) {
        if (status == BW_OK)
            status = bw_numbering_constant(numbering, graph, &values[i].tensor, &results[i], err);
        bw_value_release(&values[i]);
    }
    bw_free(in);
    return status;
}
