/* Each op has an *attempt*, `try_<name>`, whose failure is a result, so that an `except` can follow it.
 *
 * It takes the op's inputs and then a constant: a bit for each kind of error to catch, from bit 0 on
 * ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError and LinAlgError. It gives the op's
 * results and then a uint8 vector. That is empty, or it holds the number of the bit and then the message, and
 * the other results are placeholders. */
#ifndef BW_OPS_ATTEMPTS_H
#define BW_OPS_ATTEMPTS_H

#include "ir/op.h"

#define BW_INTEGER_LIMIT_MESSAGE "a Python int in a traced function outgrew 64 bits"

/* NULL if there is no such attempt. */
const bw_op *bw_attempt_find(const char *name);

#endif
