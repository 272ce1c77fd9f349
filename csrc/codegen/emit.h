/* Writes a program as C. The text holds numbers and the engine's own names, and nothing of the user's. */
#ifndef BW_CODEGEN_EMIT_H
#define BW_CODEGEN_EMIT_H

#include "core/text.h"
#include "loops/passes/findings.h"
#include "vm/program.h"

/* In bytes. The loop compiler recurses through long formulas. */
enum { BW_STACK_FOR_EMITTING = 2 << 20 };

/* The caller frees `source`, also on failure. A refusal says why compiling would gain nothing. */
bw_status bw_emit_program(const bw_program *program, bw_text *source, bw_error *err);

/* Writes the same C, only to tell what becomes of each loop. A later finding that a loop is no nest overrules
 * all earlier ones. */
bw_status bw_report_loops(const bw_program *program, const bw_loop_observer *observer, bw_error *err);

#endif
