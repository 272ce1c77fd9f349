/* What the ops on Python's numbers do with complex scalars. */
#ifndef BW_OPS_ELEMENTWISE_PYTHON_COMPLEX_H
#define BW_OPS_ELEMENTWISE_PYTHON_COMPLEX_H

#include "ir/op.h"

/* For py_multiply, py_divide, py_power and py_absolute, if their first input is complex. */
bw_status bw_infer_python_complex(bw_infer *infer);
bw_status bw_run_python_complex(const bw_call *call);

#endif
