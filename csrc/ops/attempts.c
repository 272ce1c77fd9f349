#include "ops/attempts.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "ir/blanks.h"
#include "ops/registry.h"

enum { MOST_OPS = 512, NAME_BYTES = 40 };

/* Saved graphs hold positions in this list. */
static const bw_status kinds[] = {BW_VALUE_ERROR,         BW_INDEX_ERROR,    BW_TYPE_ERROR,
                                  BW_ZERO_DIVISION_ERROR, BW_OVERFLOW_ERROR, BW_LINALG_ERROR};

enum { KIND_COUNT = sizeof kinds / sizeof kinds[0] };

static const bw_op *attempted(const bw_op *attempt) {
    return bw_all_ops[attempt->variant];
}

static bw_status infer_attempt(bw_infer *infer) {
    const int last = infer->in_count - 1;
    BW_TRY(bw_infer_expect_integer(infer, last));
    const bw_tensor *caught = bw_infer_constant(infer, last);
    if (caught == NULL)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: the kinds must be a constant", infer->op->name);
    bw_infer inner = *infer;
    inner.op = attempted(infer->op);
    inner.in_count = last;
    BW_TRY(inner.op->infer(&inner));
    if (inner.same_as >= 0)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: the op does nothing here", infer->op->name);
    infer->widening_cast = inner.widening_cast;
    infer->raises = inner.raises;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        if ((caught->scalar.i64 >> kind) & 1) infer->raises &= ~BW_STATUS_BIT(kinds[kind]);
    }
    infer->out[inner.op->results] = (bw_type){.dtype = BW_UINT8, .rank = 1, .shape = {BW_ANY_SIZE}};
    return BW_OK;
}

/* -1 if the error is to end the run, as one that Python would not have does. */
static int kind_to_catch(const bw_call *call) {
    if (strcmp(call->err->message, BW_INTEGER_LIMIT_MESSAGE) == 0) return -1;
    const int64_t caught = bw_in_integer(call, call->in_count - 1);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        if (kinds[kind] == call->err->status && ((caught >> kind) & 1)) return kind;
    }
    return -1;
}

static bw_status run_attempt(const bw_call *call) {
    bw_call inner = *call;
    inner.op = attempted(call->op);
    inner.in_count--;
    inner.out_count--;
    bw_tensor *failure = bw_out(call, inner.out_count);
    int64_t length = 0;
    const bw_status status = inner.op->run(&inner);
    if (status == BW_OK) return bw_tensor_new(BW_UINT8, 1, &length, failure, call->err);

    const int kind = kind_to_catch(call);
    if (kind < 0) return status;
    length = 1 + (int64_t)strlen(call->err->message);
    BW_TRY(bw_tensor_new(BW_UINT8, 1, &length, failure, call->err));
    failure->data[0] = (char)kind;
    memcpy(failure->data + 1, call->err->message, (size_t)length - 1);
    for (int i = 0; i < inner.out_count; i++) {
        bw_value_release(call->out[i]);
        BW_TRY(bw_blank_value(&call->out_types[i], call->out[i], call->err));
    }
    return BW_OK;
}

static bw_op attempts[MOST_OPS];
static char names[MOST_OPS][NAME_BYTES];
static int attempt_count;

static void describe_attempts(void) {
    enum { KEPT_TRAITS = BW_TRAIT_DISTINCT | BW_TRAIT_LISTS | BW_TRAIT_REAL_ATTRS };
    for (int position = 0; bw_all_ops[position] != NULL && attempt_count < MOST_OPS; position++) {
        const bw_op *op = bw_all_ops[position];
        if (op->results >= BW_MAX_RESULTS || op->count_results != NULL) continue;
        char *name = names[attempt_count];
        (void)snprintf(name, NAME_BYTES, "try_%s", op->name);
        attempts[attempt_count++] = (bw_op){
            .name = name,
            .inputs = {op->inputs.least + 1, op->inputs.most + (op->inputs.most < BW_VARIADIC)},
            .attrs = op->attrs,
            .results = op->results + 1,
            .traits = op->traits & KEPT_TRAITS,
            .reads = op->reads,
            .writes = op->writes,
            .variant = position,
            .infer = infer_attempt,
            .run = run_attempt,
        };
    }
}

const bw_op *bw_attempt_find(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe_attempts);
    for (int i = 0; i < attempt_count; i++) {
        if (strcmp(attempts[i].name, name) == 0) return &attempts[i];
    }
    return NULL;
}
