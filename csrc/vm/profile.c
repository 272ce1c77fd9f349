#include "vm/profile.h"

#include "core/alloc.h"
#include "core/clock.h"
#include "vm/code.h"

bw_status bw_profile_init(bw_profile *profile, const bw_program *program, bw_error *err) {
    *profile = (bw_profile){.row_count = program->length, .open_call = -1};
    profile->rows = bw_calloc((size_t)program->length, sizeof *profile->rows);
    if (profile->rows == NULL) return bw_out_of_memory(err);
    for (int i = 0; i < program->length; i++) {
        if (program->code[i].step != NULL) profile->rows[i].node = program->code[i].step->node;
    }
    return BW_OK;
}

void bw_profile_free(bw_profile *profile) {
    bw_free(profile->rows);
}

static void charge_elapsed_time(bw_profile *profile) {
    int64_t now_ns = bw_now_nanoseconds();
    int64_t elapsed = profile->last_reading_ns == 0 ? 0 : now_ns - profile->last_reading_ns;
    profile->last_reading_ns = now_ns;
    if (profile->open_call >= 0)
        profile->rows[profile->open_call].nanoseconds += (double)elapsed;
    else
        profile->direct_ns += elapsed;
}

static void share_direct_time(bw_profile *profile, const bw_program *program) {
    double each = (double)profile->direct_ns / (double)profile->direct_runs;
    for (int i = 0; i < profile->row_count; i++) {
        if (program->code[i].opcode != BW_CALL && profile->rows[i].node != NULL)
            profile->rows[i].nanoseconds = each * (double)profile->rows[i].runs;
    }
}

void bw_profile_enter(bw_profile *profile, const bw_program *program, int32_t position) {
    bw_opcode opcode = program->code[position].opcode;
    bool is_first = profile->last_reading_ns == 0;
    if (is_first || profile->open_call >= 0 || opcode == BW_CALL || opcode == BW_RETURN)
        charge_elapsed_time(profile);
    profile->open_call = opcode == BW_CALL ? position : -1;
    profile->rows[position].runs++;
    if (opcode != BW_CALL && profile->rows[position].node != NULL) profile->direct_runs++;
    if (opcode == BW_RETURN && profile->direct_runs > 0) share_direct_time(profile, program);
}
