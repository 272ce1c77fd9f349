/* Defines the table that BW_FLOAT_SORTS names, for the including file's ISA. */

#include <pthread.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/math/row_math.h"
#include "kernels/sort/sort.h"

enum {
    LEAF_BYTES = BW_VECTOR_BYTES * BW_VECTOR_BYTES * 2, /* the network is quicker than more partitions */
    SELECTION_LEAF_BYTES = LEAF_BYTES / 4,
    PIVOT_SAMPLES = 32,
    WORST_SPLIT = 16,    /* a pivot is good if it leaves each side at most all but one element in this many */
    LONG_SORT = 1 << 14, /* worth asking about an interrupt */
    SHARED_LEVELS = 4,   /* of splits, which make the parts that threads share */
};

/* What stays the same during a sort. */
typedef struct sorting {
    const bw_ranks *wanted;
    const char *row; /* where the result starts */
    int64_t length;
} sorting;

/* A stretch of the row that is still to be sorted. `in` may be `out` or `spare`. */
typedef struct part {
    void *out, *spare;
    const void *in;
    int64_t length;
    bool may_split;
} part;

/* The parts of a row that threads share. Each level puts the halves of a part `reach / 2` apart. */
typedef struct shared_sort {
    const sorting *sort;
    part parts[1 << SHARED_LEVELS];
    int64_t reach;
} shared_sort;

static bool is_wanted(const sorting *sort, int64_t first, int64_t length) {
    if (sort->wanted == NULL) return true;
    for (int i = 0; i < sort->wanted->count; i++) {
        const int64_t given = sort->wanted->items[i], rank = given < 0 ? given + sort->length : given;
        if (rank >= first && rank < first + length) return true;
    }
    return false;
}

#if defined(__AVX2__)
enum { PARTITIONS_BY_VECTORS = true, WORD_SETS = 256 };

/* Eight words of 32 bits. A double is two of them. */
typedef int words __attribute__((vector_size(32)));
typedef float float_words __attribute__((vector_size(32)));

static words members_of[WORD_SETS]; /* for each set of words, the numbers of its members */

static void list_members(void) {
    for (int set = 0; set < WORD_SETS; set++) {
        for (int word = 0, count = 0; word < 8; word++)
            if ((set >> word & 1) != 0) members_of[set][count++] = word;
    }
}

static void prepare_partitions(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_members);
}

/* Stores a whole vector that starts with the members. */
BW_INLINE void store_members(void *to, words from, unsigned set) {
    const words compact = __builtin_ia32_permvarsi256(from, members_of[set]);
    __builtin_memcpy(to, &compact, sizeof compact);
}
#else
enum { PARTITIONS_BY_VECTORS = false };

static void prepare_partitions(void) {
}
#endif

#define BW_SUFFIX f32
#include "kernels/sort/quicksort.inc"
#undef BW_SUFFIX
#define BW_SUFFIX f64
#include "kernels/sort/quicksort.inc" // NOLINT(readability-duplicate-include)
#undef BW_SUFFIX

const bw_float_sort BW_FLOAT_SORTS[BW_DTYPE_COUNT] = {[BW_FLOAT32] = sort_f32, [BW_FLOAT64] = sort_f64};
