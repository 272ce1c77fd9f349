/* A *mirror* is a value that holds what one set of shared memory holds. Each store gets a pure twin that
 * updates it, and each read is recalled from it. docs/internals/autodiff.md has the method. */
#ifndef BW_TRANSFORMS_AUTODIFF_MIRRORS_H
#define BW_TRANSFORMS_AUTODIFF_MIRRORS_H

#include "transforms/autodiff/elements.h"
#include "transforms/autodiff/threading.h"

/* An array, or a list of them, that is in the set's memory. Other names for it share this record. */
typedef struct bw_pointer {
    const struct bw_mirror *mirror;
    bw_ssa *value;           /* its first name */
    struct bw_pointer *base; /* if it is a view */
    int root;                /* its position among the roots, or -1 */
    int copied_at;           /* if it may be a copy of its base, how many stores came before; else -1 */
    bool is_dense;
    bw_ssa *layer;  /* of a whole root, or of a choice among roots: its index in a stacked mirror */
    bw_ssa *pinned; /* of one from outside: the name under which a heap knows it */
    bw_ssa *recalled, *recalled_from; /* the latest recall, and the mirror as it was then */
} bw_pointer;

typedef struct bw_mirror {
    bw_thread thread; /* its first value is the mirror, and its second a heap's table of addresses */
    const bw_memory *memory;
    const bw_node *start;       /* the last source, after which the mirror follows the memory */
    const bw_node *last_writer; /* the last node of the range's own region that is or holds a store */
    bool is_settled;            /* the walk has passed that node */
    bw_ssa_array roots;         /* the arrays that the others are views of, or choices among */
    bw_ssa_array outside;       /* the pointers from before the start */
    bool is_heap;
    int store_count;
    int join_depth; /* the least depth of a region in which roots are joined */
    bool has_recalled;
} bw_mirror;

/* ---- pointers.c ---- */

/* Gives the arrays that join the set's pointers a place in shared memory. Says whether there were any. */
bool bw_pin_entries(bw_mirror *mirror);

/* Makes the records of the pointers, and chooses between a heap and a mirror that has the roots' shape. */
void bw_survey_pointers(bw_mirror *mirror);

bw_pointer *bw_pointer_of(const bw_mirror *mirror, const bw_ssa *value); /* NULL if it is none */

/* Whether the node makes a pointer of its first input, or moves pointers into or out of a list. */
bool bw_makes_pointer(const bw_node *node);

/* ---- heaps.c ---- */

void bw_start_heap(bw_mirror *mirror);

/* These give a shared array its place. The second takes one that a `reshape` or the like may have copied. */
void bw_add_to_heap(bw_mirror *mirror, bw_ssa *array, bw_ssa *contents);
void bw_add_copy_to_heap(bw_mirror *mirror, bw_ssa *array, const bw_node *view);

bw_ssa *bw_read_heap(bw_mirror *mirror, bw_ssa *pointer);

/* What an `index` of one element or a `gather` reads. */
bw_ssa *bw_select_from_heap(bw_mirror *mirror, const bw_node *node);

void bw_store_in_heap(bw_mirror *mirror, const bw_node *store);

#endif
