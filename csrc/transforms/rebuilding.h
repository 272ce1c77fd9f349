/* Builds forward code again at the builder's position, on other values. Types are inferred anew, since the
 * sizes of the original may be out of sight there. */
#ifndef BW_TRANSFORMS_REBUILDING_H
#define BW_TRANSFORMS_REBUILDING_H

#include "ops/vjp.h"

typedef struct bw_rebuilder bw_rebuilder;
struct bw_rebuilder {
    bw_vjp *code; /* where failures are recorded */
    bw_arena *arena;
    bw_ssa *(*copy_of)(bw_rebuilder *self, bw_ssa *value);
    void (*name_copy)(bw_rebuilder *self, bw_ssa *value, bw_ssa *copy);
    void (*copy_nodes)(bw_rebuilder *self, const bw_node *first, const bw_node *last);
    bool is_pure; /* `copy_nodes` leaves out all effects */
};

bw_ssa **bw_copies_of(bw_rebuilder *self, bw_ssa *const values[], int count); /* NULL after a failure */

/* Their types without symbols. NULL after a failure. */
bw_type *bw_loose_types(bw_rebuilder *self, bw_ssa *const values[], int count);

/* For a call, or a node that has regions or a rule. */
bw_status bw_rebuild_control(bw_rebuilder *self, const bw_node *node, bw_ssa *results[]);

#endif
