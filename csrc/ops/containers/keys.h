/* The keys of hash tables: numbers, and tuples of numbers and constants, with Python's equality and hash.
 *
 * An op's inputs from the third on are the key's numbers, as int64, uint64 or float64. Its first attribute is
 * a *signature*, which stands for all else: the nesting and the constants. The others spell that out, for the
 * hash: a count starts a tuple of that many items, and the codes below are its other items. */
#ifndef BW_OPS_CONTAINERS_KEYS_H
#define BW_OPS_CONTAINERS_KEYS_H

#include "ir/op.h"

enum {
    BW_KEY_NUMBER = -1,   /* the next input */
    BW_KEY_CONSTANT = -2, /* its hash follows */
    BW_KEY_COMPLEX = -3,  /* the next two inputs: a complex number that equals no real one */
};

enum { BW_KEY_MOST_NUMBERS = 255, BW_KEY_MOST_WORDS = 264 };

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
void bw_read_key(const bw_call *call, bw_key *key);

#endif
