/* What builder.c lends to builder_control.c. */
#ifndef BW_IR_BUILDER_INTERNAL_H
#define BW_IR_BUILDER_INTERNAL_H

#include "ir/builder.h"

bw_status bw_expect_visible(bw_ssa *const values[], int count, bw_error *err);

/* Checks a type that comes from the caller: its ranges, and that its symbols are visible. */
bw_status bw_expect_valid_type(const bw_builder *builder, const bw_type *type, bw_error *err);

/* Adds a node at the end of the current region, and copies its results to `results`. */
bw_status bw_append_node(bw_builder *builder, const bw_node_parts *parts, unsigned raises, bw_ssa *results[],
                         bw_error *err);

#endif
