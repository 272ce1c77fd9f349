#include "ir/blanks.h"

bw_status bw_blank_value(const bw_type *type, bw_value *out, bw_error *err) {
    if (type->is_list) return bw_list_new(type->dtype, type->rank, &out->list, err);
    bw_tensor zeros = {0};
    bw_tensor_set_scalar(&zeros, type->dtype, (bw_scalar){0});
    zeros.rank = type->rank;
    for (int axis = 0; axis < type->rank; axis++)
        zeros.shape[axis] = bw_size_is_constant(type->shape[axis]) ? type->shape[axis] : 0;
    int64_t bytes;
    BW_TRY(bw_shape_bytes(zeros.dtype, zeros.rank, zeros.shape, &bytes, err));
    return bw_tensor_view(&zeros, &out->tensor, err);
}
