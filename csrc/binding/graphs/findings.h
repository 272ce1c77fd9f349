/* What the loop compiler makes of a program's loops, as Python objects. */
#ifndef BW_BINDING_GRAPHS_FINDINGS_H
#define BW_BINDING_GRAPHS_FINDINGS_H

#include "binding/base/state.h"

#include "vm/program.h"

/* A list of tuples with the fields of `Finding` in display/findings.py; or None, if the stack is too small.
 */
PyObject *bwpy_list_findings(const bwpy_state *state, const bw_program *program);

#endif
