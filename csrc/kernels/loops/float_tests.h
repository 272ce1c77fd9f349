/* Tests of all the elements of a float tensor of any layout. They stop soon after the first that fails. */
#ifndef BW_KERNELS_LOOPS_FLOAT_TESTS_H
#define BW_KERNELS_LOOPS_FLOAT_TESTS_H

#include "core/tensor.h"

bool bw_all_zero(const bw_tensor *x);
bool bw_all_finite(const bw_tensor *x);

#endif
