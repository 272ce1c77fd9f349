/* Builds one graph; `Builder` in _engine.pyi documents each function. Misuse is a
 * BW_INTERNAL_ERROR, and the builder stays usable after any failure. Values and regions live as
 * long as the graph, and the caller must not mix those of two builders. */
#ifndef BW_IR_BUILDER_H
#define BW_IR_BUILDER_H

#include "ir/graph.h"
#include "ir/numbering.h"

typedef struct bw_builder {
    bw_graph *graph;
    bw_region *region; /* the current one */
    int32_t site;      /* the caller's to write */
    unsigned raised;   /* a set of statuses; the caller may write it too */
    int64_t effect_count;
    bw_numbering numbering;
} bw_builder;

bw_status bw_builder_new(bw_builder **out, bw_error *err);
void bw_builder_free(bw_builder *builder); /* with its graph, unless finished; takes NULL */

bw_status bw_build_parameter(bw_builder *builder, const bw_type *type, const char *name, bw_ssa **out,
                             bw_error *err);

/* Copies `tensor`, which may be borrowed, with a NULL buffer. */
bw_status bw_build_constant(bw_builder *builder, const bw_tensor *tensor, bw_ssa **out, bw_error *err);

bw_status bw_build_empty_list(bw_builder *builder, const bw_type *item, bw_ssa **out, bw_error *err);

/* `emit`. Writes bw_op_result_count values, at most BW_MAX_RESULTS. */
bw_status bw_build_op(bw_builder *builder, const bw_op *op, bw_ssa *const inputs[], int input_count,
                      const int64_t attrs[], int attr_count, bw_ssa *results[], bw_error *err);

bw_status bw_build_region(bw_builder *builder, bw_region **out, bw_error *err);
bw_status bw_builder_enter(bw_builder *builder, bw_region *region, bw_error *err);
bw_status bw_builder_leave(bw_builder *builder, bw_error *err);

/* Any symbol in `type` must come from outside the loop. */
bw_status bw_build_carried(bw_builder *builder, const bw_type *type, bw_ssa **out, bw_error *err);

/* In these two, each array has `count` items, and a NULL item is a placeholder. */
bw_status bw_build_cond(bw_builder *builder, bw_ssa *test, bw_region *if_true, bw_ssa *const true_results[],
                        bw_region *if_false, bw_ssa *const false_results[], int count, bw_ssa *results[],
                        bw_error *err);
bw_status bw_build_loop(bw_builder *builder, bw_region *body, bw_ssa *first_test, bw_ssa *const initial[],
                        bw_ssa *next_test, bw_ssa *const following[], int count, bw_ssa *results[],
                        bw_error *err);

/* What a `function` or a `call` takes and gives. A NULL argument is a placeholder. */
typedef struct bw_invocation {
    bw_ssa *const *arguments;
    int argument_count;
    const bw_type *result_types;
    int result_count;
} bw_invocation;

bw_status bw_build_call(bw_builder *builder, int64_t level, bool has_effects, const bw_invocation *given,
                        bw_ssa *results[], bw_error *err);
/* `returned` has a value of the body, or NULL, for each result. */
bw_status bw_build_function(bw_builder *builder, bw_region *body, bw_ssa *const returned[],
                            const bw_invocation *given, bw_ssa *results[], bw_error *err);

bw_status bw_build_callback(bw_builder *builder, int64_t host, bw_ssa *const inputs[], int input_count,
                            const bw_type result_types[], int result_count, bw_ssa *results[], bw_error *err);
bw_status bw_build_raise(bw_builder *builder, int64_t host, bw_ssa *const inputs[], int input_count,
                         bw_error *err);
bw_status bw_build_check(bw_builder *builder, bw_ssa *ok, int64_t host, bw_ssa *const inputs[],
                         int input_count, bw_error *err);

int64_t bw_builder_mark(const bw_builder *builder);
void bw_builder_rewind(bw_builder *builder, int64_t mark);

/* Verifies the graph and hands it to the caller. After that, only bw_builder_free may be called. */
bw_status bw_builder_finish(bw_builder *builder, bw_ssa *const outputs[], int count, bw_graph **out,
                            bw_error *err);

#endif
