/* The value that stands where there is none: on the side that lacks it, or after an op has failed. */
#ifndef BW_IR_BLANKS_H
#define BW_IR_BLANKS_H

#include "core/value.h"
#include "ir/type.h"

/* An empty list, or zeros that take no memory and are empty along each run-time size. `out` must hold
 * nothing. */
bw_status bw_blank_value(const bw_type *type, bw_value *out, bw_error *err);

#endif
