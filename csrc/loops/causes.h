/* Why a loop did not become a nest, or did not get lanes or threads. Each decision leaves its cause, and
 * python/branchwise/display/causes.py has the words for it. */
#ifndef BW_LOOPS_CAUSES_H
#define BW_LOOPS_CAUSES_H

#include "ir/graph.h"

#define BW_REASONS(X)                                                                                        \
    X(none)                                                                                                  \
    /* No nest. */                                                                                           \
    X(no_memory)                                                                                             \
    X(long_graph)                                                                                            \
    X(long_body)                                                                                             \
    X(only_raises)    /* it runs only on the way to an error */                                              \
    X(brief)          /* entering a nest would cost more than its few turns */                               \
    X(op)             /* `node` has no place in a nest, at least as it is used here */                       \
    X(list)           /* `node` uses the list `value` */                                                     \
    X(large_array)    /* `node` does better in a fused group */                                              \
    X(changing_shape) /* of `value` */                                                                       \
    X(unknown_array)  /* `value` is now one array and now another */                                         \
    /* The turns must run in order. */                                                                       \
    X(uncounted)                                                                                             \
    X(exits)                                                                                                 \
    X(carried)    /* the scalar `value` */                                                                   \
    X(ordered)    /* `node` is a draw, or the like */                                                        \
    X(dependence) /* `node` writes to `value`, where another turn may look */                                \
    /* No lanes. */                                                                                          \
    X(few_turns)                                                                                             \
    X(much_scratch)                                                                                          \
    X(no_vector_code) /* `node` is in the tail, or is computed lane by lane */                               \
    X(early_write)    /* `node` writes before a check */                                                     \
    X(strided)        /* `node` reaches elements of `value` that are far apart */                            \
    X(scattered)      /* likewise, at positions that follow no pattern */                                    \
    X(divergent)      /* the lanes part at `node` */                                                         \
    X(little_gain)                                                                                           \
    /* No threads. */                                                                                        \
    X(little_work)                                                                                           \
    X(unplanned) /* the data decide its length */                                                            \
    X(no_undo)                                                                                               \
    /* The loop `node` around it has lanes or threads. */                                                    \
    X(in_lanes)                                                                                              \
    X(in_tail)                                                                                               \
    X(in_threads)

#define BW_REASON_NAME(name) BW_REASON_##name,
typedef enum bw_reason { BW_REASONS(BW_REASON_NAME) } bw_reason;

/* Either pointer may be NULL. */
typedef struct bw_cause {
    bw_reason reason;
    const bw_node *node;
    const bw_ssa *value;
} bw_cause;

#endif
