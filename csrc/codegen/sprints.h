/* A short loop on integers spends much of its time testing for overflow and counting its work. A *sprint* is
 * several turns of it with neither: one test before them shows that no value can grow too large in so few. */
#ifndef BW_CODEGEN_SPRINTS_H
#define BW_CODEGEN_SPRINTS_H

#include "vm/code.h"

enum { BW_SPRINT_TURNS = 8, BW_SPRINT_INSTRUCTIONS = 20, BW_SPRINT_INPUT_BITS = 40 };

/* The int64 registers whose magnitudes must not exceed 2^BW_SPRINT_INPUT_BITS. */
typedef struct bw_sprint {
    int32_t inputs[3 * BW_SPRINT_INSTRUCTIONS];
    int input_count;
} bw_sprint;

/* Whether no instruction from `top` up to `end` could then fail, whichever way its forward jumps go. */
bool bw_plan_sprint(const bw_program *program, int32_t top, int32_t end, bw_sprint *sprint);

#endif
