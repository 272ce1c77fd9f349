/* What a node can be in a fused group, judging by the node alone. */
#ifndef BW_FUSE_ROLES_H
#define BW_FUSE_ROLES_H

#include "ir/graph.h"

typedef enum bw_role {
    BW_ROLE_NONE,
    BW_ROLE_MAP,            /* an element-wise op on an array */
    BW_ROLE_REDUCE_ROWS,    /* along the last of several axes */
    BW_ROLE_REDUCE_COLUMNS, /* along any axes but the inner one */
    BW_ROLE_REDUCE_ALL,
    BW_ROLE_NEW_AXIS, /* x[..., None] */
    BW_ROLE_UPDATE,   /* an array is written to a slice */
} bw_role;

bw_role bw_role_of(const bw_node *node);

/* A bit for each axis whose static size is not 1. */
static inline uint32_t bw_long_axes(const bw_type *type) {
    uint32_t axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        axes |= (uint32_t)(type->shape[axis] != 1) << axis;
    return axes;
}

/* The last of them. There must be one. */
static inline int bw_inner_axis(const bw_type *type) {
    return 31 - __builtin_clz(bw_long_axes(type));
}

/* The long axes, where the type's axes start at `first_axis`. A scalar's may start past the last bit. */
static inline uint32_t bw_long_axes_from(const bw_type *type, int first_axis) {
    return type->rank == 0 ? 0 : bw_long_axes(type) << first_axis;
}

#endif
