/* Writes a program as C. The text holds numbers and the engine's own names, and nothing of the user's. */
#ifndef BW_CODEGEN_EMIT_H
#define BW_CODEGEN_EMIT_H

#include "core/text.h"
#include "vm/program.h"

/* The caller frees `source`, also on failure. A refusal says why compiling would gain nothing. */
bw_status bw_emit_program(const bw_program *program, bw_text *source, bw_error *err);

#endif
