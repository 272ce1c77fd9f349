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

enum { BW_KEY_MOST_WORDS = BW_MOST_WORDS + BW_MOST_WORDS / 32 + 1 };

/* Equal keys have equal words. The first ones hold the count of words, the signature, and two bits for each
 * number, which say how its word is to be read. */
typedef struct bw_key {
    uint64_t hash;
    int count;
    bool has_nan;
    uint64_t words[BW_KEY_MOST_WORDS];
} bw_key;

static inline int bw_key_count_in(uint64_t first_word) {
    return (int)(first_word & 0x1FF);
}

bw_status bw_infer_key(bw_infer *infer);
void bw_read_key(const bw_word_call *call, bw_key *key);

#endif
