/* What the parts of the builder share. */
#ifndef BW_IR_BUILDER_INTERNAL_H
#define BW_IR_BUILDER_INTERNAL_H

#include "ir/builder.h"

bw_status bw_expect_visible(bw_ssa *const values[], int count, bw_error *err);

/* Checks a type that comes from the caller: its ranges, and that its symbols are visible. */
bw_status bw_expect_valid_type(const bw_builder *builder, const bw_type *type, bw_error *err);

/* Adds a node at the end of the current region, and copies its results to `results`. */
bw_status bw_append_node(bw_builder *builder, const bw_node_parts *parts, unsigned raises, bw_ssa *results[],
                         bw_error *err);

/* Fails unless the region is a child of the current one that no op has taken. */
bw_status bw_expect_free_child(const bw_builder *builder, const bw_region *region, bw_error *err);

/* For the values that a child of the current region yields. NULL ones pass. */
bw_status bw_expect_visible_in(bw_region *child, bw_ssa *const values[], int count, bw_error *err);

/* Fails unless the value is NULL, or has each size of `carried` but those that may be any. */
bw_status bw_expect_fit(const char *op, const bw_ssa *value, const bw_type *carried, bw_error *err);

void bw_adopt_region(bw_node *node, bw_region *region);

#endif
