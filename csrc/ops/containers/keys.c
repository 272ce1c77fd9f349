#include "ops/containers/keys.h"

#include <math.h>

#include "ops/layout.h"

enum { FIRST_NUMBER = 2, MOST_DEPTH = 32, SIGNATURE_SHIFT = 9, KINDS_SHIFT = 32 };

/* A number's word is the first of these that holds it exactly. */
enum { AS_INT64, AS_UINT64, AS_FLOAT64 };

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
    const bw_call *call;
    bw_key *key;
    const int64_t *code;
    int number;     /* how many have been read */
    int first_word; /* of the numbers */
} reader;

static uint64_t read_number(reader *self) {
    const bw_tensor *input = bw_in(self->call, FIRST_NUMBER + self->number);
    bw_scalar value = input->scalar;
    uint64_t kind = input->dtype == BW_UINT64 && value.i64 < 0 ? AS_UINT64 : AS_INT64;
    if (input->dtype == BW_FLOAT64) {
        const double real = value.f64;
        if (real >= -0x1p63 && real < 0x1p63 && (double)(int64_t)real == real) {
            value.i64 = (int64_t)real;
        } else if (real >= 0x1p63 && real < 0x1p64) {
            value.u64 = (uint64_t)real;
            kind = AS_UINT64;
        } else {
            kind = AS_FLOAT64;
            self->key->has_nan |= isnan(real);
            if (isnan(real)) value.f64 = NAN;
        }
    }
    const int bit = KINDS_SHIFT + 2 * self->number;
    self->key->words[self->first_word + self->number++] = value.u64;
    if (kind == AS_INT64) return hash_of_integer(value.i64);
    self->key->words[bit / 64] |= kind << bit % 64;
    return kind == AS_UINT64 ? value.u64 % HASH_MODULUS : hash_of_real(value.f64);
}

static uint64_t read_complex(reader *self) {
    const uint64_t of_real_part = read_number(self);
    const uint64_t hash = of_real_part + HASH_OF_IMAGINARY_UNIT * read_number(self);
    return hash == (uint64_t)-1 ? (uint64_t)-2 : hash;
}

static uint64_t read_item(reader *self) {
    const int64_t code = *self->code++;
    if (code == BW_KEY_NUMBER) return read_number(self);
    if (code == BW_KEY_COMPLEX) return read_complex(self);
    if (code == BW_KEY_CONSTANT) return (uint64_t)*self->code++;
    uint64_t hash = XXH_PRIME_5;
    for (int64_t i = 0; i < code; i++) {
        hash += read_item(self) * XXH_PRIME_2;
        hash = (hash << 31 | hash >> 33) * XXH_PRIME_1;
    }
    hash += (uint64_t)code ^ XXH_PRIME_5 ^ 3527539;
    return hash == (uint64_t)-1 ? 1546275796 : hash;
}

void bw_read_key(const bw_call *call, bw_key *key) {
    const int numbers = call->in_count - FIRST_NUMBER;
    reader self = {call, key, call->attrs + 1, 0, (KINDS_SHIFT + 2 * numbers + 63) / 64};
    key->count = self.first_word + numbers;
    key->has_nan = false;
    key->words[0] = (uint64_t)key->count | (uint64_t)call->attrs[0] << SIGNATURE_SHIFT;
    for (int i = 1; i < self.first_word; i++)
        key->words[i] = 0;
    key->hash = read_item(&self);
}

/* Steps over one item of the attributes, and counts its numbers. */
static bool skip_item(const bw_infer *infer, int *position, int *numbers, int depth) {
    if (*position >= infer->attr_count || depth > MOST_DEPTH) return false;
    const int64_t code = infer->attrs[(*position)++];
    *numbers += code == BW_KEY_COMPLEX ? 2 : code == BW_KEY_NUMBER;
    *position += code == BW_KEY_CONSTANT;
    for (int64_t i = 0; i < code; i++) {
        if (!skip_item(infer, position, numbers, depth + 1)) return false;
    }
    return code >= BW_KEY_COMPLEX;
}

bw_status bw_infer_key(bw_infer *infer) {
    int position = 1, numbers = 0;
    const bool is_spelt = skip_item(infer, &position, &numbers, 0) && position == infer->attr_count;
    const bool has_signature =
        infer->attrs[0] >= 0 && infer->attrs[0] >> (KINDS_SHIFT - SIGNATURE_SHIFT) == 0;
    if (!is_spelt || !has_signature || numbers != infer->in_count - FIRST_NUMBER ||
        numbers > BW_KEY_MOST_NUMBERS)
        return bw_infer_misuse(infer, "the description of a key, and its numbers");
    for (int i = FIRST_NUMBER; i < infer->in_count; i++) {
        const bw_type *type = infer->in[i];
        if (bw_type_is_scalar_of(type, BW_FLOAT64))
            bw_infer_may_raise(infer, BW_REFUSAL);
        else if (!bw_type_is_scalar_of(type, BW_INT64) && !bw_type_is_scalar_of(type, BW_UINT64))
            return bw_infer_misuse(infer, "int64, uint64 or float64 scalars");
    }
    return BW_OK;
}
