/* Finds ops by name. Each file in the folders below defines one family; registry.c lists them. */
#ifndef BW_OPS_REGISTRY_H
#define BW_OPS_REGISTRY_H

#include "ir/op.h"

/* NULL if there is none. It searches them all, so callers keep what they find. */
const bw_op *bw_op_find(const char *name);

/* Every op that bw_build_op takes, for positions from zero. NULL past the last. */
const bw_op *bw_op_at(int position);

#endif
