/* The op descriptor: all that the engine knows about one op. docs/internals/ops.md defines each. */
#ifndef BW_IR_OP_H
#define BW_IR_OP_H

#include <limits.h>

#include "core/value.h"
#include "ir/type.h"

typedef struct bw_op bw_op;
typedef struct bw_ssa bw_ssa;
typedef struct bw_graph bw_graph;
typedef struct bw_host bw_host;
typedef struct bw_vjp bw_vjp;
typedef struct bw_batch_rule bw_batch_rule;

#define BW_MAX_RESULTS 4  /* control ops aside */
#define BW_MOST_SCALARS 4 /* see run_on_scalars */
#define BW_VARIADIC INT_MAX

/* Inference. The builder has checked the numbers of inputs and attributes, and that no input is a
 * list unless the op has BW_TRAIT_LISTS. `infer` checks the rest, attributes included. It fails
 * with NumPy's error if every run would, and with BW_INTERNAL_ERROR if the op is misused. */
typedef struct bw_infer {
    const bw_op *op;
    const bw_type *const *in;
    int in_count;
    const int64_t *attrs;
    int attr_count;
    bw_type *out;               /* zeroed; write BW_ANY_SIZE for a size that only a run can tell */
    unsigned raises;            /* see bw_infer_may_raise */
    int same_as;                /* set to an input's position if the op does nothing, and no node is made */
    const bw_op *widening_cast; /* see bw_infer_widens in ops/layout.h */
    bw_error *err;
    bw_graph *graph;
    bw_ssa *const *inputs;
} bw_infer;

/* Says that a run may fail in this way, which keeps the node alive when its results are unused.
 * Running out of memory and absurd total sizes do not count. */
static inline void bw_infer_may_raise(bw_infer *infer, bw_status status) {
    infer->raises |= BW_STATUS_BIT(status);
}

/* An input's contents if it is a constant, else NULL. */
const bw_tensor *bw_infer_constant(const bw_infer *infer, int input);

/* Fails unless the input is an int64 scalar. */
bw_status bw_infer_expect_integer(const bw_infer *infer, int input);

/* Whether an int64 scalar input is proven not to be negative. */
bool bw_infer_is_nonnegative(const bw_infer *infer, int input);

/* An input used as a size: its constant, or the symbol that stands for it. The op must fail at run
 * time if it is negative, and this call records that ValueError, or gives it for a constant. */
bw_status bw_infer_size(bw_infer *infer, int input, int64_t *size);

/* Broadcasts `count` inputs, from `first` on, into the rank and shape of `out`. Gives a ufunc's
 * ValueError if that cannot work, and records it if that is unproven. */
bw_status bw_infer_broadcast(bw_infer *infer, int first, int count, bw_type *out);

/* Reads an attribute that names a dtype. */
bw_status bw_infer_dtype_attr(const bw_infer *infer, int attr, bw_dtype *dtype);

/* One run of one op. Dtypes and ranks are as inferred, but `run` must check actual sizes.
 *
 * Inputs are owned by the caller, who releases them afterwards. Each output holds nothing, and is
 * not an input; `run` makes it an owned value. After a failure the caller releases the outputs
 * too, so `run` need not. Several threads may run one node at once. */
typedef struct bw_call {
    const bw_op *op;
    bw_value *const *in;
    bw_value *const *out;
    int in_count;
    int out_count;
    const int64_t *attrs;
    int attr_count;
    uint64_t last_uses;       /* a bit for each of the first 64 inputs; see bw_is_last_use */
    const bw_type *out_types; /* as inferred */
    const void *detail;       /* the node's */
    const bw_host *host;      /* NULL while folding */
    bw_buffer **memo;         /* or NULL; see bw_matmul_matrix_input */
    bw_error *err;
} bw_call;

static inline const bw_tensor *bw_in(const bw_call *call, int input) {
    return &call->in[input]->tensor;
}

static inline int64_t bw_in_integer(const bw_call *call, int input) {
    return call->in[input]->tensor.scalar.i64;
}

static inline bw_tensor *bw_out(const bw_call *call, int output) {
    return &call->out[output]->tensor;
}

/* Whether the op may move this input away. Never true of a value that is passed twice. */
static inline bool bw_is_last_use(const bw_call *call, int input) {
    return input < 64 && ((call->last_uses >> input) & 1) != 0;
}

/* Whether the op may take this tensor and overwrite it. No other input then overlaps it. */
static inline bool bw_can_reuse(const bw_call *call, int input) {
    return bw_is_last_use(call, input) && bw_tensor_is_unique(bw_in(call, input));
}

/* Makes `out` an owner of an input: by a move at its last use, so that a unique buffer or list
 * stays unique. Read it through `out` from then on. */
static inline void bw_take(const bw_call *call, int input, bw_value *out) {
    if (bw_is_last_use(call, input))
        bw_value_move(call->in[input], out);
    else
        bw_value_share(call->in[input], out);
}

/* One run of an op on a vector and on scalars of one word, which the VM then need not box. Its results are
 * the changed vector, an int64, or both in that order. */
enum { BW_MOST_WORDS = 256 };
typedef struct bw_word_call {
    bw_tensor *vector; /* the input; or if the op changes it, the output, which has taken the input over */
    const int64_t *words;
    const int64_t *attrs;
    int64_t result;
    bw_error *err;
} bw_word_call;

/* What a run needs from the program that embeds the engine. In `callback` and `raise`, `attrs[0]`
 * of the call is the host's number and the inputs are its arguments. */
struct bw_host {
    void *context;
    /* Fills the outputs with unshared tensors that fit `out_types`, where a negative size is any. */
    bw_status (*callback)(void *context, const bw_call *call);
    /* Always fails, usually with BW_HOST_EXCEPTION. */
    bw_status (*raise)(void *context, const bw_call *call);
    /* Called some tens of times a second during a long run. A failure stops the run. */
    bw_status (*poll)(void *context, bw_error *err);
    /* How many more calls it would let nest from here, by its limit on recursion. */
    int64_t (*calls_left)(void *context);
    struct bw_generators *generators; /* the random ones that the run has borrowed, or NULL */
};

/* What an op can read or write besides values. One that writes any has an *effect*: it is never removed,
 * merged, folded or moved. */
enum {
    /* Those of input 0, if it is shared memory. It may overlap any other, but no array's address, shape or
     * strides ever change. */
    BW_RESOURCE_ELEMENTS = 1,
    BW_RESOURCE_GENERATOR = 2, /* the state of a random generator, which may be any other's too */
    BW_RESOURCE_HOST = 4 | BW_RESOURCE_ELEMENTS | BW_RESOURCE_GENERATOR, /* anything */
};

enum {
    BW_TRAIT_DISTINCT = 2,      /* never merged, folded or moved, but removed if unused */
    BW_TRAIT_LOAD = 4,          /* gives its input, as of now */
    BW_TRAIT_ELEMENTWISE = 8,   /* each element depends on the broadcast inputs' there alone */
    BW_TRAIT_VIEW = 16,         /* takes constant time, as a rule */
    BW_TRAIT_LISTS = 32,        /* inputs may be lists, and `infer` checks which */
    BW_TRAIT_REAL_ATTRS = 64,   /* attributes are the bits of doubles */
    BW_TRAIT_INT64_LIMIT = 128, /* its OverflowError is ours, not Python's: unused, it may go */
    BW_TRAIT_IN_PLACE = 256,    /* far quicker if nothing else holds input 0 */
    BW_TRAIT_ROWWISE = 512,     /* each row along the last axis depends on input 0's there, and on vectors */
    BW_TRAIT_MARKER = 1024,     /* gives its first inputs; it matters to gradients alone, so passes drop it */
    BW_TRAIT_SNAPSHOT = 2048,   /* copies its input if that could change */
    BW_TRAIT_CHECKED = 4096,    /* Python's op on integers, for which native code has a bw_try_<name> */
    BW_TRAIT_BRIEF = 1 << 28,   /* as a rule it is over at once, however large its inputs are */
    BW_TRAIT_COLLECTS = 1 << 29, /* it makes a list of its inputs, which is worth lifting out of any loop */
};

/* Traits of the function that an op computes, by which transforms/autodiff/kinks.c follows its kinks. */
enum {
    BW_TRAIT_REARRANGES = 1 << 13,       /* its result's elements are those of input 0 */
    BW_TRAIT_MOVES_ELEMENTS = 1 << 14,   /* each element of its result is one of some input's */
    BW_TRAIT_PIECEWISE_LINEAR = 1 << 15, /* it is element-wise, and has no curvature */
    BW_TRAIT_BILINEAR = 1 << 16,         /* each input's slope is the other input */
    BW_TRAIT_HOMOGENEOUS = 1 << 17,      /* it keeps the degree of terms, as in a squared distance */
    BW_TRAIT_POWER = 1 << 18,            /* input 0 to the power of input 1 */
    BW_TRAIT_ROOT = 1 << 19,             /* it is not smooth at zero, but its square is */
    BW_TRAIT_CORNER = 1 << 20,           /* the slope of its first result jumps at some inputs */
    BW_TRAIT_STEEP = 1 << 21,            /* its slope is infinite at the ends of its domain */
    BW_TRAIT_STATIONARY = 1 << 22,       /* its slope is zero at single points */
};

typedef struct bw_arity {
    int least, most;
} bw_arity;

struct bw_op {
    const char *name; /* for users and for saved files; the engine knows an op by its address or its traits */
    bw_arity inputs, attrs;
    int results;
    int (*count_results)(const int64_t attrs[]); /* instead, if that depends on the attributes */
    unsigned traits;
    unsigned reads, writes; /* sets of resources */
    int variant;            /* for ops that share their functions */
    bw_status (*infer)(bw_infer *infer);
    const bw_batch_rule *batch; /* how `vmap` runs it on all items at once (see ops/batch.h), if it can */
    bw_status (*run)(const bw_call *call);
    bw_status (*run_on_words)(bw_word_call *call); /* the same, for some ops */
    /* The same, for an op whose one result and at most BW_MOST_SCALARS inputs are all scalars of one word. A
     * word has its scalar in the low bytes; the others are arbitrary in an input, and zero in the result.
     * A failure is final: the caller sets `err->site`, and must not go on to `run`. */
    bw_status (*run_on_scalars)(const bw_host *host, const int64_t attrs[], const uint64_t in[],
                                uint64_t *out, bw_error *err);
    void (*vjp)(bw_vjp *vjp); /* the gradient rule (see ops/vjp.h), if it has one */
};

static inline bool bw_op_has_effect(const bw_op *op) {
    return op->writes != 0;
}

/* Whether it may change the elements of any shared array. */
static inline bool bw_op_changes_memory(const bw_op *op) {
    return (op->writes & BW_RESOURCE_ELEMENTS) != 0;
}

/* Whether it writes to its input 0, and to nothing else. */
static inline bool bw_op_is_store(const bw_op *op) {
    return op->writes == BW_RESOURCE_ELEMENTS;
}

static inline int bw_op_result_count(const bw_op *op, const int64_t attrs[], int attr_count) {
    return op->count_results != NULL && attr_count >= op->attrs.least ? op->count_results(attrs)
                                                                      : op->results;
}

/* Defines the descriptor bw_op_<op>, given its other fields. */
#define BW_OP(op, ...) const bw_op bw_op_##op = {.name = #op, __VA_ARGS__}

static inline double bw_attr_to_real(int64_t attr) {
    return (bw_scalar){.i64 = attr}.f64;
}

static inline int64_t bw_attr_from_real(double real) {
    return (bw_scalar){.f64 = real}.i64;
}

#endif
