/* A *counter* is an int64 register that only ever gets a small constant, another counter, or one more or less
 * than a counter. It would take a century to overflow, so native code does not test for that. */
#ifndef BW_CODEGEN_COUNTERS_H
#define BW_CODEGEN_COUNTERS_H

#include "vm/code.h"

/* Fills one flag for each scalar register. */
void bw_find_counters(const bw_program *program, bool is_counter[]);

#endif
