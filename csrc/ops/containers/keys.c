#include "ops/containers/keys.h"

#include "ops/layout.h"

enum { MOST_DEPTH = 32, HASH_OF_IMAGINARY_UNIT = 1000003 };

typedef struct reader {
    bw_key *key;
    const int64_t *code, *input;
} reader;

static uint64_t put_complex(bw_key *key, double real, double imaginary) {
    if (imaginary == 0) return bw_key_put_f64(key, real);
    const uint64_t first = bw_key_bits_of(key, real);
    key->words[key->count++] = first;
    bw_key_put_word(key, bw_key_bits_of(key, imaginary), BW_AS_TWO_FLOAT64);
    return bw_signed_hash(bw_hash_real(real) + HASH_OF_IMAGINARY_UNIT * bw_hash_real(imaginary), false);
}

static double next_real(reader *self) {
    return (bw_scalar){.i64 = *self->input++}.f64;
}

static uint64_t read_other(reader *self, int64_t code);

/* Adds an item to the key, and gives its hash. */
static inline uint64_t read_item(reader *self) {
    const int64_t code = *self->code++;
    return code == BW_KEY_INT64 ? bw_key_put_i64(self->key, *self->input++) : read_other(self, code);
}

static uint64_t read_other(reader *self, int64_t code) {
    if (code == BW_KEY_UINT64) return bw_key_put_u64(self->key, (uint64_t)*self->input++);
    if (code == BW_KEY_CONSTANT) return (uint64_t)*self->code++;
    if (code < 0) {
        const double real = next_real(self);
        return put_complex(self->key, real, code == BW_KEY_COMPLEX ? next_real(self) : 0);
    }
    uint64_t hash = BW_TUPLE_SEED;
    for (int64_t i = 0; i < code; i++)
        hash = bw_hash_item(hash, read_item(self));
    return bw_hash_length(hash, code);
}

void bw_read_key(const bw_word_call *call, uint64_t words[BW_KEY_MOST_WORDS], bw_key *key) {
    *key = bw_key_start(words, call->attrs[BW_KEY_SIGNATURE], call->attrs[BW_KEY_NUMBER_COUNT]);
    reader self = {key, call->attrs + BW_KEY_FIRST_CODE, call->words + 1};
    bw_key_finish(key, read_item(&self));
}

/* How far the attributes and the inputs have been checked. */
typedef struct checker {
    bw_infer *infer;
    int code, input, numbers;
} checker;

static bool check_input(checker *self, bw_dtype dtype) {
    if (dtype == BW_FLOAT64) bw_infer_may_raise(self->infer, BW_REFUSAL);
    const int input = self->input++;
    return input < self->infer->in_count && bw_type_is_scalar_of(self->infer->in[input], dtype);
}

static bool check_item(checker *self, int depth) {
    if (self->code >= self->infer->attr_count || depth > MOST_DEPTH) return false;
    const int64_t code = self->infer->attrs[self->code++];
    for (int64_t i = 0; i < code; i++) {
        if (!check_item(self, depth + 1)) return false;
    }
    self->code += code == BW_KEY_CONSTANT;
    if (code >= 0 || code <= BW_KEY_CONSTANT) return code >= BW_KEY_CONSTANT;
    self->numbers++;
    if (code == BW_KEY_COMPLEX && !check_input(self, BW_FLOAT64)) return false;
    return check_input(self, code == BW_KEY_INT64    ? BW_INT64
                             : code == BW_KEY_UINT64 ? BW_UINT64
                                                     : BW_FLOAT64);
}

bw_status bw_infer_key(bw_infer *infer) {
    checker self = {infer, BW_KEY_FIRST_CODE, BW_KEY_FIRST_NUMBER, 0};
    const bool is_spelt = check_item(&self, 0) && self.code == infer->attr_count &&
                          self.input == infer->in_count && self.numbers == infer->attrs[BW_KEY_NUMBER_COUNT];
    const bool has_signature =
        (uint64_t)infer->attrs[BW_KEY_SIGNATURE] >> (BW_KEY_KINDS_SHIFT - BW_KEY_SIGNATURE_SHIFT) == 0;
    return is_spelt && has_signature ? BW_OK
                                     : bw_infer_misuse(infer, "the description of a key, and its numbers");
}
