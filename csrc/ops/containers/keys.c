#include "ops/containers/keys.h"

#include <math.h>

#include "ops/layout.h"

enum { SIGNATURE, NUMBER_COUNT, FIRST_CODE }; /* the attributes */
enum { FIRST_NUMBER = 2, MOST_DEPTH = 32, SIGNATURE_SHIFT = 9, KINDS_SHIFT = 32 };

/* A number's word is the first of these that holds it exactly. */
enum { AS_INT64, AS_UINT64, AS_FLOAT64, AS_TWO_FLOAT64 };

/* Python hashes a number to its residue modulo this prime, so that equal numbers of any type hash alike. */
#define HASH_BITS 61
#define HASH_MODULUS ((UINT64_C(1) << HASH_BITS) - 1)
#define HASH_OF_INFINITY 314159
#define HASH_OF_IMAGINARY_UNIT 1000003

/* It hashes a tuple by the rounds of xxHash. */
#define XXH_PRIME_1 UINT64_C(11400714785074694791)
#define XXH_PRIME_2 UINT64_C(14029467366897019727)
#define XXH_PRIME_5 UINT64_C(2870177450012600261)

static uint64_t with_sign(uint64_t residue, bool is_negative) {
    if (!is_negative) return residue;
    return residue == 1 ? (uint64_t)-2 : -residue; /* no hash is -1 */
}

static uint64_t hash_of_integer(int64_t value) {
    const uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    return with_sign(magnitude < HASH_MODULUS ? magnitude : magnitude % HASH_MODULUS, value < 0);
}

static uint64_t hash_of_real(double value) {
    if (!isfinite(value)) return with_sign(isnan(value) ? 0 : HASH_OF_INFINITY, value < 0);
    int exponent;
    const uint64_t digits = (uint64_t)(frexp(fabs(value), &exponent) * 0x1p53);
    /* Modulo the prime, multiplying by a power of two is a rotation. */
    const int turn = ((exponent - 53) % HASH_BITS + HASH_BITS) % HASH_BITS;
    return with_sign(((digits << turn) & HASH_MODULUS) | digits >> (HASH_BITS - turn), value < 0);
}

typedef struct reader {
    bw_key *key;
    const int64_t *code, *input;
    int kind_bit; /* of the next number */
} reader;

static void put_word(reader *self, uint64_t word, uint64_t kind) {
    bw_key *key = self->key;
    key->words[key->count++] = word;
    key->words[self->kind_bit / 64] |= kind << self->kind_bit % 64;
    self->kind_bit += 2;
}

/* Equal floats have equal bits, and all NaNs are alike. */
static uint64_t bits_of(reader *self, double real) {
    self->key->has_nan |= isnan(real);
    return (bw_scalar){.f64 = isnan(real) ? NAN : real + 0.0}.u64;
}

static uint64_t put_integer(reader *self, int64_t value) {
    self->key->words[self->key->count++] = (uint64_t)value;
    self->kind_bit += 2;
    return hash_of_integer(value);
}

static uint64_t put_unsigned(reader *self, uint64_t value) {
    put_word(self, value, value > INT64_MAX ? AS_UINT64 : AS_INT64);
    return value % HASH_MODULUS;
}

static uint64_t put_real(reader *self, double real) {
    if (real >= -0x1p63 && real < 0x1p63 && (double)(int64_t)real == real)
        return put_integer(self, (int64_t)real);
    if (real >= 0x1p63 && real < 0x1p64) return put_unsigned(self, (uint64_t)real);
    put_word(self, bits_of(self, real), AS_FLOAT64);
    return hash_of_real(real);
}

static uint64_t put_complex(reader *self, double real, double imaginary) {
    if (imaginary == 0) return put_real(self, real);
    self->key->words[self->key->count++] = bits_of(self, real);
    put_word(self, bits_of(self, imaginary), AS_TWO_FLOAT64);
    const uint64_t hash = hash_of_real(real) + HASH_OF_IMAGINARY_UNIT * hash_of_real(imaginary);
    return hash == (uint64_t)-1 ? (uint64_t)-2 : hash;
}

static double next_real(reader *self) {
    return (bw_scalar){.i64 = *self->input++}.f64;
}

static uint64_t read_other(reader *self, int64_t code);

/* Adds an item to the key, and gives its hash. */
static inline uint64_t read_item(reader *self) {
    const int64_t code = *self->code++;
    return code == BW_KEY_INT64 ? put_integer(self, *self->input++) : read_other(self, code);
}

static uint64_t read_other(reader *self, int64_t code) {
    if (code == BW_KEY_UINT64) return put_unsigned(self, (uint64_t)*self->input++);
    if (code == BW_KEY_CONSTANT) return (uint64_t)*self->code++;
    if (code < 0) {
        const double real = next_real(self);
        return put_complex(self, real, code == BW_KEY_COMPLEX ? next_real(self) : 0);
    }
    uint64_t hash = XXH_PRIME_5;
    for (int64_t i = 0; i < code; i++) {
        hash += read_item(self) * XXH_PRIME_2;
        hash = (hash << 31 | hash >> 33) * XXH_PRIME_1;
    }
    hash += (uint64_t)code ^ XXH_PRIME_5 ^ 3527539;
    return hash == (uint64_t)-1 ? 1546275796 : hash;
}

void bw_read_key(const bw_word_call *call, bw_key *key) {
    reader self = {key, call->attrs + FIRST_CODE, call->words + 1, KINDS_SHIFT};
    key->has_nan = false;
    key->words[0] = (uint64_t)call->attrs[SIGNATURE] << SIGNATURE_SHIFT;
    for (key->count = 1; 64 * key->count < KINDS_SHIFT + 2 * call->attrs[NUMBER_COUNT]; key->count++)
        key->words[key->count] = 0;
    key->hash = read_item(&self);
    key->words[0] |= (uint64_t)key->count;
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
    checker self = {infer, FIRST_CODE, FIRST_NUMBER, 0};
    const bool is_spelt = check_item(&self, 0) && self.code == infer->attr_count &&
                          self.input == infer->in_count && self.numbers == infer->attrs[NUMBER_COUNT];
    const bool has_signature = (uint64_t)infer->attrs[SIGNATURE] >> (KINDS_SHIFT - SIGNATURE_SHIFT) == 0;
    return is_spelt && has_signature ? BW_OK
                                     : bw_infer_misuse(infer, "the description of a key, and its numbers");
}
