/* A graph made ready to run. Its code never changes, so any number of runs may be under way at once. */
#ifndef BW_VM_PROGRAM_H
#define BW_VM_PROGRAM_H

#include "ir/graph.h"

typedef struct bw_program bw_program;
typedef struct bw_profile bw_profile;

/* Optimises and lowers a finished graph. The program owns it; on failure it is freed. */
bw_status bw_compile(bw_graph *graph, bw_program **out, bw_error *err);
void bw_program_free(bw_program *program); /* takes NULL */

/* The optimised graph. `body.parameters` and `body.yields` give the inputs' and outputs' types. */
const bw_graph *bw_program_graph(const bw_program *program);

bool bw_program_uses_input(const bw_program *program, int position);

/* Whether a run is sure to take microseconds at most, callbacks aside. */
bool bw_program_is_tiny(const bw_program *program);

/* Runs in a frame of its own. There is one input for each parameter, and it must fit that type.
 * Inputs are consumed, also on failure. `outputs` may be raw memory, and is written only on
 * success. On failure `err->site` is that of the failing node. With a `profile`, it stays on the VM. */
bw_status bw_run(const bw_program *program, bw_value inputs[], bw_value outputs[], const bw_host *host,
                 bw_profile *profile, bw_error *err);

#endif
