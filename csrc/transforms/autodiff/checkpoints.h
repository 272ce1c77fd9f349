/* A *segment* is the code between two `checkpoint` markers, of which the second takes the first's result. The
 * sweep saves only what goes into it, and *replays* it just before it reverses it. */
#ifndef BW_TRANSFORMS_AUTODIFF_CHECKPOINTS_H
#define BW_TRANSFORMS_AUTODIFF_CHECKPOINTS_H

#include "transforms/autodiff/threading.h"

/* The attributes of the second marker. A host is -1 if the segment draws nothing. */
enum { BW_SEGMENT_FLAGS, BW_SAVING_HOST, BW_RESTORING_HOST, BW_SEGMENT_ATTRS };
enum {
    BW_KEEPS_APART = 1, /* no pass may merge the replay with the segment */
    BW_IS_BLOCK = 2,    /* it is some of the trips of a loop */
};

/* If the node ends a segment that is to be replayed, the marker at its start; else NULL. */
bw_node *bw_segment_start(bw_sweep *sweep, const bw_node *end);

/* Asks for a mirror of each set of memory that a segment reads and the range writes. */
void bw_mirror_segments(bw_sweep *sweep);

/* Makes the loops of a segment, but for light inner ones, loops over blocks, which are segments. Says whether
 * there were any.
 */
bool bw_split_loops(bw_sweep *sweep);

/* Emits the replay, and gives each of the segment's values its `replay`. Returns those values. */
bw_ssa_array bw_replay_segment(bw_sweep *sweep, bw_node *start, bw_node *end);

#endif
