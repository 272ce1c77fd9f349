#include "ir/structure.h"

const bw_op bw_op_parameter = {.name = "parameter"};
const bw_op bw_op_constant = {.name = "constant"};
const bw_op bw_op_placeholder = {.name = "placeholder"};
const bw_op bw_op_empty_list = {.name = "empty_list"};

const bw_op bw_op_cond = {.name = "cond", .traits = BW_TRAIT_DISTINCT};
const bw_op bw_op_while = {.name = "while", .traits = BW_TRAIT_DISTINCT};
const bw_op bw_op_function = {.name = "function", .traits = BW_TRAIT_DISTINCT};
const bw_op bw_op_call = {.name = "call", .traits = BW_TRAIT_DISTINCT};
const bw_op bw_op_call_with_effects = {.name = "call", .reads = BW_RESOURCE_HOST, .writes = BW_RESOURCE_HOST};

static bw_status infer_calls_left(bw_infer *infer) {
    infer->out[0] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status run_calls_left(const bw_call *call) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64,
                         (bw_scalar){.i64 = call->host->calls_left(call->host->context)});
    return BW_OK;
}

BW_OP(calls_left, .results = 1, .traits = BW_TRAIT_DISTINCT, .infer = infer_calls_left,
      .run = run_calls_left);

static bw_status run_callback(const bw_call *call) {
    return call->host->callback(call->host->context, call);
}

static bw_status run_raise(const bw_call *call) {
    return call->host->raise(call->host->context, call);
}

const bw_op bw_op_callback = {
    .name = "callback", .reads = BW_RESOURCE_HOST, .writes = BW_RESOURCE_HOST, .run = run_callback};
const bw_op bw_op_raise = {.name = "raise", .traits = BW_TRAIT_DISTINCT, .run = run_raise};
const bw_op bw_op_check = {.name = "check", .traits = BW_TRAIT_DISTINCT};

static bw_status infer_dim(bw_infer *infer) {
    if (infer->attrs[0] < 0 || infer->attrs[0] >= infer->in[0]->rank)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "dim: %s has no such axis",
                       bw_type_text(infer->in[0]).text);
    infer->out[0] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status run_dim(const bw_call *call) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64,
                         (bw_scalar){.i64 = bw_in(call, 0)->shape[call->attrs[0]]});
    return BW_OK;
}

BW_OP(dim, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .infer = infer_dim, .run = run_dim);
