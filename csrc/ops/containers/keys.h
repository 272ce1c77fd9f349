/* The keys of hash tables: numbers, and tuples of numbers and constants, with Python's equality and hash.
 *
 * An op's inputs from the third on are the key's numbers. Its first attribute is a *signature*, which stands
 * for all else: the nesting and the constants. The second counts the numbers, and the rest spell the key out:
 * a count starts a tuple of that many items, and the codes below are the other items. */
#ifndef BW_OPS_CONTAINERS_KEYS_H
#define BW_OPS_CONTAINERS_KEYS_H

#include "ir/op.h"

enum {
    BW_KEY_INT64 = -1, /* the next input */
    BW_KEY_UINT64 = -2,
    BW_KEY_FLOAT64 = -3,
    BW_KEY_COMPLEX = -4,  /* the next two, which are float64 */
    BW_KEY_CONSTANT = -5, /* its hash follows */
};

enum { BW_KEY_SIGNATURE, BW_KEY_NUMBER_COUNT, BW_KEY_FIRST_CODE }; /* the attributes */
enum { BW_KEY_FIRST_NUMBER = 2, BW_KEY_SIGNATURE_SHIFT = 9, BW_KEY_KINDS_SHIFT = 32 };
enum { BW_KEY_MOST_WORDS = BW_MOST_WORDS + BW_MOST_WORDS / 32 + 1 };

/* Equal keys have equal words. The first ones hold the count of words, the signature, and two bits for each
 * number, which say how its word is to be read. */
typedef struct bw_key {
    uint64_t hash;
    int count;
    int kind_bit; /* of the next number */
    bool has_nan;
    uint64_t *words;
} bw_key;

static inline int bw_key_count_in(uint64_t first_word) {
    return (int)(first_word & 0x1FF);
}

bw_status bw_infer_key(bw_infer *infer);
void bw_read_key(const bw_word_call *call, uint64_t words[BW_KEY_MOST_WORDS], bw_key *key);

/* ---- The steps of bw_read_key, which native code strings together for a key that it knows ---- */

/* Inlined, so that the count of words is a constant and they stay in registers. */
#define BW_KEYED static inline __attribute__((always_inline, unused))

/* A number's word is the first of these that holds it exactly. */
enum { BW_AS_INT64, BW_AS_UINT64, BW_AS_FLOAT64, BW_AS_TWO_FLOAT64 };

/* Python hashes a number to its residue modulo this prime, so that equal numbers of any type hash alike. */
#define BW_HASH_BITS 61
#define BW_HASH_MODULUS ((UINT64_C(1) << BW_HASH_BITS) - 1)
#define BW_HASH_OF_INFINITY 314159

/* It hashes a tuple by the rounds of xxHash. */
#define BW_XXH_PRIME_1 UINT64_C(11400714785074694791)
#define BW_XXH_PRIME_2 UINT64_C(14029467366897019727)
#define BW_TUPLE_SEED UINT64_C(2870177450012600261)

BW_KEYED uint64_t bw_signed_hash(uint64_t residue, bool is_negative) {
    const uint64_t hash = is_negative ? -residue : residue;
    return hash - (hash == (uint64_t)-1); /* no hash is -1 */
}

BW_KEYED uint64_t bw_hash_integer(int64_t value) {
    const bool is_small = (uint64_t)value + (BW_HASH_MODULUS - 1) < 2 * BW_HASH_MODULUS - 1;
    if (__builtin_expect(is_small, 1)) return (uint64_t)(value - (value == -1));
    return bw_signed_hash((value < 0 ? -(uint64_t)value : (uint64_t)value) % BW_HASH_MODULUS, value < 0);
}

BW_KEYED uint64_t bw_hash_real(double value) {
    if (!__builtin_isfinite(value))
        return bw_signed_hash(__builtin_isnan(value) ? 0 : BW_HASH_OF_INFINITY, value < 0);
    /* The magnitude is digits * 2 ** (exponent - 1075). */
    const uint64_t bits = (bw_scalar){.f64 = value}.u64, unit = UINT64_C(1) << 52;
    const unsigned biased = bits >> 52 & 0x7FF, exponent = biased == 0 ? 1 : biased;
    const uint64_t digits = (bits & (unit - 1)) | (biased == 0 ? 0 : unit);
    /* Modulo the prime, multiplying by a power of two is a rotation. */
    const unsigned turn = (exponent + BW_HASH_BITS - 1075 % BW_HASH_BITS) % BW_HASH_BITS;
    return bw_signed_hash(((digits << turn) & BW_HASH_MODULUS) | digits >> (BW_HASH_BITS - turn), value < 0);
}

/* A tuple's hash starts as BW_TUPLE_SEED, and takes in that of each item. */
BW_KEYED uint64_t bw_hash_item(uint64_t hash, uint64_t item) {
    hash += item * BW_XXH_PRIME_2;
    return (hash << 31 | hash >> 33) * BW_XXH_PRIME_1;
}

BW_KEYED uint64_t bw_hash_length(uint64_t hash, int64_t length) {
    hash += (uint64_t)length ^ BW_TUPLE_SEED ^ 3527539;
    return hash == (uint64_t)-1 ? 1546275796 : hash;
}

BW_KEYED int bw_key_header_words(int64_t numbers) {
    return (int)((BW_KEY_KINDS_SHIFT + 2 * numbers + 63) / 64);
}

BW_KEYED bw_key bw_key_start(uint64_t words[], int64_t signature, int64_t numbers) {
    const bw_key key = {
        .count = bw_key_header_words(numbers), .kind_bit = BW_KEY_KINDS_SHIFT, .words = words};
    words[0] = (uint64_t)signature << BW_KEY_SIGNATURE_SHIFT;
    for (int i = 1; i < key.count; i++)
        words[i] = 0;
    return key;
}

BW_KEYED void bw_key_finish(bw_key *key, uint64_t hash) {
    key->hash = hash;
    key->words[0] |= (uint64_t)key->count;
}

BW_KEYED void bw_key_put_word(bw_key *key, uint64_t word, uint64_t kind) {
    key->words[key->count++] = word;
    key->words[key->kind_bit / 64] |= kind << key->kind_bit % 64;
    key->kind_bit += 2;
}

/* Equal floats have equal bits, and all NaNs are alike. */
BW_KEYED uint64_t bw_key_bits_of(bw_key *key, double real) {
    key->has_nan |= __builtin_isnan(real);
    return (bw_scalar){.f64 = __builtin_isnan(real) ? __builtin_nan("") : real + 0.0}.u64;
}

/* Each of these adds a number to the key, and gives its hash. */
BW_KEYED uint64_t bw_key_put_i64(bw_key *key, int64_t value) {
    bw_key_put_word(key, (uint64_t)value, BW_AS_INT64);
    return bw_hash_integer(value);
}

BW_KEYED uint64_t bw_key_put_u64(bw_key *key, uint64_t value) {
    bw_key_put_word(key, value, value > INT64_MAX ? BW_AS_UINT64 : BW_AS_INT64);
    return value % BW_HASH_MODULUS;
}

BW_KEYED uint64_t bw_key_put_f64(bw_key *key, double real) {
    if (real >= -0x1p63 && real < 0x1p63 && (double)(int64_t)real == real)
        return bw_key_put_i64(key, (int64_t)real);
    if (real >= 0x1p63 && real < 0x1p64) return bw_key_put_u64(key, (uint64_t)real);
    bw_key_put_word(key, bw_key_bits_of(key, real), BW_AS_FLOAT64);
    return bw_hash_real(real);
}

#endif
