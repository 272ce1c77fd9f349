/* What a compiled nest asks of the engine while it runs. */
#ifndef BW_LOOPS_RUNTIME_H
#define BW_LOOPS_RUNTIME_H

#include <stdatomic.h>

#include "ir/graph.h"

/* Operands are scalars, of which a complex one takes two, and an array stands as its sizes. */
enum { BW_MOST_OPERANDS = 32 };

/* How a check fails, and so what its operands are. */
typedef enum bw_failure {
    BW_FAILS_BY_OP,       /* the node's inputs, on which its op fails */
    BW_FAILS_INDEX,       /* the index, the axis and its size */
    BW_FAILS_ASSIGNMENT,  /* the rank and the sizes of the destination, and then of the value */
    BW_FAILS_DESTINATION, /* the position of an array that takes no stores */
} bw_failure;

/* What has ever happened to a loop, for `explain()`. */
enum { BW_LOOP_WAS_SHARED = 1, BW_LOOP_RAN_CHECKED = 2, BW_LOOP_MET_ODD_ARRAYS = 4 };

static inline void bw_note_loop_event(atomic_uchar *events, unsigned char event) {
    if ((atomic_load_explicit(events, memory_order_relaxed) & event) == 0) atomic_fetch_or(events, event);
}

typedef struct bw_nest_run bw_nest_run;
struct bw_nest_run {
    bw_status (*poll)(void *context);
    void *context;
    const bw_host *host;
    bw_error *err;
    const bw_node *const *nodes; /* by id */
    const int32_t *node_ids;     /* by the nest's own numbers, so that equal nests share their code */
    bw_tensor *const *arrays;
    int64_t work_left;               /* before the next poll */
    atomic_uchar *loop_events;       /* by a node's id */
    struct bw_task_failure *failure; /* on a thread's share of a loop, where to note one */
};

/* Some turns of a loop. */
typedef bw_status (*bw_loop_task)(bw_nest_run *run, const void *captured, int64_t begin, int64_t end);

typedef struct bw_shared_loop {
    bw_loop_task task;
    const void *captured;
    int64_t begin, end;
    double turn_cost; /* in cycles */
    /* A bit for each array that it writes, if it may fail after writing shared memory. Those are saved
     * first, so that a failure can be replayed with only the writes that come before it. */
    uint64_t saved;
    int node; /* that it stands for */
} bw_shared_loop;

enum { BW_MOST_SAVED_ARRAYS = 8 };

/* Less work than this, in cycles, stays on one thread. */
#define BW_SHARED_LOOP_COST 40000.0

/* Elements that lie so many bytes apart. */
typedef struct bw_strided_run {
    const char *data;
    int64_t step;
} bw_strided_run;

typedef struct bw_nest_services {
    bw_status (*fail)(bw_nest_run *run, bw_failure failure, int node, const bw_scalar operands[], int count);
    bw_status (*apply)(bw_nest_run *run, int node, const bw_scalar operands[], bw_scalar *result);
    bw_status (*reduce)(bw_nest_run *run, int combiner, bw_dtype dtype, int64_t length, bw_strided_run vector,
                        bw_scalar *result);
    double (*dot)(bw_dtype dtype, int64_t length, bw_strided_run left, bw_strided_run right);
    /* Replaces a buffer, which may be NULL, by one with room for so many bytes. */
    bw_status (*grow)(bw_nest_run *run, int node, bw_buffer **buffer, int64_t bytes);
    bw_status (*share)(bw_nest_run *run, const bw_shared_loop *loop);
    /* Makes a tensor unique, and C-contiguous too if asked. */
    bw_status (*own)(bw_tensor *tensor, bool must_be_dense, bw_error *err);
    void (*report_write)(bw_buffer *buffer);
} bw_nest_services;

extern const bw_nest_services bw_services_for_nests;

#endif
