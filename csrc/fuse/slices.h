/* Where a group that ends in an `update` or a `store` writes its slice. */
#ifndef BW_FUSE_SLICES_H
#define BW_FUSE_SLICES_H

#include "fuse/members.h"
#include "fuse/plan.h"

typedef struct bw_slice_write {
    enum {
        BW_WRITE_IN_PLACE,
        BW_WRITE_TO_COPY, /* to a new array, which got the rest of the target */
        BW_WRITE_LATER,   /* to `value`, which the update itself then takes: its errors come from there */
    } way;
    bw_call call; /* of the update */
    bw_value *in[BW_MAX_MEMBER_INPUTS];
    bw_value *out;
    bw_value value, unused_result;
} bw_slice_write;

/* Chooses the way and binds the slice. Whatever it returns, bw_slice_write_release must follow. */
bw_status bw_slice_write_start(bw_slice_write *write, const bw_call *call, bw_plan *plan,
                               const bw_tensor *const inputs[]);

/* Gives the update's result, once the steps have run. */
bw_status bw_slice_write_finish(bw_slice_write *write, const bw_call *call);

void bw_slice_write_release(bw_slice_write *write);

#endif
