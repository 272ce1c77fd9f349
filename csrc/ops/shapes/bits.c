/* pack_bits and unpack_bits, along the last axis. Eight bytes are handled as one word. */
#include "core/strided.h"
#include "kernels/loops/truths.h"
#include "ops/batch.h"
#include "ops/layout.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first byte must be its lowest");

enum { PACKS, UNPACKS };

static const uint64_t LOW_BITS = UINT64_C(0x0101010101010101), HIGH_BITS = UINT64_C(0x8080808080808080);

/* Each byte has the bit that stands for it, by the attribute: highest first, or lowest first. */
static const uint64_t OWN_BITS[] = {UINT64_C(0x0102040810204080), UINT64_C(0x8040201008040201)};

/* 1 for each byte that is not zero. */
static uint64_t truths(uint64_t word) {
    return ((((word & ~HIGH_BITS) + ~HIGH_BITS) | word) >> 7) & LOW_BITS;
}

/* A product's top byte pairs each byte with its mirror image in the other factor. */
static uint8_t packed(uint64_t word, uint64_t mirrored_bits) {
    return (uint8_t)(truths(word) * mirrored_bits >> 56);
}

/* Packs 64 bytes. */
static uint64_t packed_word(const char *in, bool little) {
    uint64_t word = bw_truths_of(in);
    if (little) return word;
    word = (word & 0x0F * LOW_BITS) << 4 | (word >> 4 & 0x0F * LOW_BITS);
    word = (word & 0x33 * LOW_BITS) << 2 | (word >> 2 & 0x33 * LOW_BITS);
    return (word & 0x55 * LOW_BITS) << 1 | (word >> 1 & 0x55 * LOW_BITS);
}

static void pack_row(uint8_t *restrict out, const char *in, int64_t bits, bool little) {
    const uint64_t factor = OWN_BITS[!little];
    uint64_t word = 0;
    for (; bits >= 64; bits -= 64, in += 64, out += sizeof word) {
        word = packed_word(in, little);
        memcpy(out, &word, sizeof word);
    }
    for (; bits >= 8; bits -= 8, in += 8) {
        memcpy(&word, in, sizeof word);
        *out++ = packed(word, factor);
    }
    if (bits == 0) return;
    uint64_t rest = 0;
    memcpy(&rest, in, (size_t)bits);
    *out = packed(rest, factor);
}

static uint64_t unpacked(uint64_t byte, bool little) {
    return truths(byte * LOW_BITS & OWN_BITS[little]);
}

/* `out` is aligned. A table repays its making only if there are many bytes. */
static void unpack_all(uint64_t *restrict out, const uint8_t *in, int64_t count, bool little) {
    uint64_t table[UINT8_MAX + 1];
    if (count < 2 * UINT8_MAX) {
        for (int64_t i = 0; i < count; i++)
            out[i] = unpacked(in[i], little);
        return;
    }
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        table[byte] = unpacked(byte, little);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        out[i] = table[in[i]];
}

/* An absurd length gives a size that no array can have. */
static int64_t result_length(const bw_op *op, int64_t length) {
    if (op->variant == PACKS) return length / 8 + (length % 8 != 0);
    return length > INT64_MAX / 8 ? INT64_MAX : 8 * length;
}

static bw_status infer_bits(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    if (x->rank == 0 || (x->dtype != BW_UINT8 && x->dtype != BW_BOOL))
        return bw_infer_misuse(infer, "an array of uint8 or bool");
    *infer->out = *x;
    infer->out->dtype = BW_UINT8;
    int64_t *length = &infer->out->shape[x->rank - 1];
    *length = bw_size_is_constant(*length) ? result_length(infer->op, *length) : BW_ANY_SIZE;
    return bw_check_total_size(infer->out, infer->err);
}

static bw_status run_bits(const bw_call *call) {
    const bw_tensor *given = bw_in(call, 0);
    bw_tensor *out = bw_out(call, 0);
    const int last = given->rank - 1;
    const int64_t length = given->shape[last], count = bw_tensor_count(given);
    bw_tensor x;
    bw_tensor_borrow(given, &x);
    x.shape[last] = result_length(call->op, length);
    BW_TRY(bw_tensor_new(BW_UINT8, x.rank, x.shape, out, call->err));
    BW_TRY(bw_tensor_contiguous(given, &x, call->err));
    const bool little = call->attrs[0] != 0;
    if (call->op->variant == UNPACKS) {
        unpack_all((uint64_t *)out->data, (const uint8_t *)x.data, count, little);
    } else {
        uint8_t *row = (uint8_t *)out->data;
        for (int64_t done = 0; done < count; done += length, row += out->shape[last])
            pack_row(row, x.data + done, length, little);
    }
    bw_tensor_release(&x);
    return BW_OK;
}

BW_OP(pack_bits, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .variant = PACKS, .infer = infer_bits,
      .run = run_bits, .batch = &bw_batch_rows);

BW_OP(unpack_bits, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .variant = UNPACKS, .infer = infer_bits,
      .run = run_bits, .batch = &bw_batch_rows);
