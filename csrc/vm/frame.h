/* The state of one run. Both tiers use it, so native code can leave any instruction to the interpreter, and
 * can take over a run that the interpreter began. */
#ifndef BW_VM_FRAME_H
#define BW_VM_FRAME_H

#include "vm/code.h"
#include "vm/stacks.h"

struct bw_frame {
    const bw_program *program;
    bw_buffer *memory; /* NULL if the registers are on the stack */
    bw_register *scalars;
    bw_value *values;
    bw_value *boxes;     /* for the scalar operands of a call */
    bw_value **operands; /* of a call */
    bw_stacks stacks;
    const bw_host *host;
    bw_error *err;
    bw_profile *profile;  /* or NULL */
    int64_t work_left;    /* for calls to do before the next poll */
    int64_t next_poll_ns; /* zero until the clock is first read */
    uint64_t quick_steps; /* by node id, modulo 64: those on large arrays that last took little time */
    int64_t heated_ns;    /* up to when the run has been added to the program's heat; zero if it is not */
};

/* Runs the step of the instruction at `position` as CALL does. */
bw_status bw_frame_call(bw_frame *self, int32_t position);

/* Gives the host its chance to stop the run, unless it had one lately. */
bw_status bw_frame_poll(bw_frame *self);

/* Makes room on the stacks for entering a function, and for one call from there. */
bw_status bw_frame_reserve(bw_frame *self, int32_t site);

#endif
