/* Turns a rule of one mode into one of the other. A rule is linear in the adjoints or tangents that it is
 * given, so its own gradient by those is its transpose. It is first run on *probes*, which are zeros to
 * differentiate by. */
#ifndef BW_TRANSFORMS_AUTODIFF_TRANSPOSE_H
#define BW_TRANSFORMS_AUTODIFF_TRANSPOSE_H

#include "transforms/autodiff/sweep.h"

typedef struct bw_transposition {
    bw_ssa_array probes;
    bw_ssa_array images, given;
} bw_transposition;

/* Emits a probe with the sizes of a forward type. */
bw_ssa *bw_add_probe(bw_sweep *sweep, bw_transposition *self, const bw_type *type);

/* Notes what the rule made of the probes, and what the transpose gets in its place. NULL is zero. */
void bw_add_image(bw_sweep *sweep, bw_transposition *self, bw_ssa *image, bw_ssa *given);

/* Gives a value for each probe, or NULL if all are zero or after a failure. It refuses with `problem` if
 * the rule was not linear. */
bw_ssa **bw_transpose(bw_sweep *sweep, const bw_transposition *self, const char *problem);

#endif
