/* Runs a group's steps on tiles, a block at a time, so that their values never leave the L1 cache. */
#ifndef BW_FUSE_INTERPRETER_H
#define BW_FUSE_INTERPRETER_H

#include "fuse/group.h"

/* The arrays are by operand. Steps are in bytes. */
typedef struct bw_group_tile {
    char *const *data;
    const int64_t *row_steps;
    const int64_t *steps; /* between the elements of a row */
    int64_t rows, length;
} bw_group_tile;

/* One thread's, for tiles of one run. */
typedef struct bw_interpreter {
    const bw_group *group;
    int64_t capacity; /* the elements of a block */
    int64_t slot_bytes;
    char *scratch;
    bw_tile packed[BW_GROUP_OPERANDS]; /* what each input's slot holds */
} bw_interpreter;

/* Prepares for tiles of at most this size, and gives the bytes that `scratch` must then be given. */
int64_t bw_interpreter_start(bw_interpreter *self, const bw_group *group, int64_t rows, int64_t length);

void bw_interpret(bw_interpreter *self, const bw_group_tile *tile);

#endif
