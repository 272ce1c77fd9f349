/* Where the time of one run goes.
 *
 * Reading the clock takes longer than a direct instruction does. So calls are timed one by one, and the time
 * between them is shared equally among the direct instructions that ran. */
#ifndef BW_VM_PROFILE_H
#define BW_VM_PROFILE_H

#include "vm/program.h"

typedef struct bw_profile_row {
    const bw_node *node; /* NULL for an instruction that stands for none */
    int64_t runs;
    double nanoseconds;
} bw_profile_row;

struct bw_profile {
    bw_profile_row *rows; /* by instruction */
    int row_count;
    int32_t open_call; /* the position of the call that is being timed, or -1 */
    int64_t last_reading_ns;
    int64_t direct_ns, direct_runs;
};

bw_status bw_profile_init(bw_profile *profile, const bw_program *program, bw_error *err);
void bw_profile_free(bw_profile *profile);

/* For the interpreter, before each instruction. RETURN completes the rows. */
void bw_profile_enter(bw_profile *profile, const bw_program *program, int32_t position);

#endif
