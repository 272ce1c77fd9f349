/* uniform: the counter-based generator Philox4x64-10 (Salmon et al., 2011). An element depends only on
 * the key and its position, so the op is pure and any thread can compute any part. */
#include "core/threads.h"
#include "ops/layout.h"

enum { ROUNDS = 10, FLOATS_PER_BLOCK = 8, BLOCKS_PER_CHUNK = 4096 };

__extension__ typedef unsigned __int128 wide_product;

typedef struct uniform_job {
    uint64_t key[2];
    float *out;
    int64_t count;
} uniform_job;

static void scramble(const uint64_t key[2], uint64_t words[4]) {
    uint64_t first_key = key[0], second_key = key[1];
    for (int round = 0; round < ROUNDS; round++) {
        const wide_product first = (wide_product)words[0] * 0xD2E7470EE14C6C93U;
        const wide_product second = (wide_product)words[2] * 0xCA5A826395121157U;
        words[0] = (uint64_t)(second >> 64) ^ words[1] ^ first_key;
        words[1] = (uint64_t)second;
        words[2] = (uint64_t)(first >> 64) ^ words[3] ^ second_key;
        words[3] = (uint64_t)first;
        first_key += 0x9E3779B97F4A7C15U;
        second_key += 0xBB67AE8584CAA73BU;
    }
}

static void fill_blocks(void *context, int64_t begin, int64_t end) {
    const uniform_job *job = context;
    for (int64_t block = begin; block < end; block++) {
        uint64_t words[4] = {(uint64_t)block + 1};
        scramble(job->key, words);
        const int64_t start = block * FLOATS_PER_BLOCK;
        for (int i = 0; i < FLOATS_PER_BLOCK && start + i < job->count; i++) {
            const uint32_t bits = (uint32_t)(words[i / 2] >> (i % 2 * 32));
            job->out[start + i] = (float)(bits >> 8) * 0x1p-24F;
        }
    }
}

static bw_status infer_uniform(bw_infer *infer) {
    for (int i = 0; i < 2; i++)
        if (infer->in[i]->rank != 0 || infer->in[i]->dtype != BW_UINT64)
            return bw_infer_misuse(infer, "two uint64 scalars as its key");
    infer->out->dtype = BW_FLOAT32;
    return bw_infer_shape_inputs(infer, 2);
}

static bw_status run_uniform(const bw_call *call) {
    bw_tensor *out = bw_out(call, 0);
    int64_t shape[BW_MAX_RANK];
    const int rank = bw_read_shape_inputs(call, 2, shape);
    BW_TRY(bw_tensor_new(BW_FLOAT32, rank, shape, out, call->err));
    uniform_job job = {.key = {bw_in(call, 0)->scalar.u64, bw_in(call, 1)->scalar.u64},
                       .out = (float *)out->data,
                       .count = bw_tensor_count(out)};
    bw_parallel_for((job.count + FLOATS_PER_BLOCK - 1) / FLOATS_PER_BLOCK, BLOCKS_PER_CHUNK, fill_blocks,
                    &job);
    return BW_OK;
}

BW_OP(uniform, .inputs = {2, BW_VARIADIC}, .results = 1, .infer = infer_uniform, .run = run_uniform);
