#include "kernels/linalg/weights.h"

#include "core/alloc.h"
#include "kernels/linalg/gemm.h"

enum { MAX_REVERSALS = 10 };

static bw_gemm as_right_operand(const bw_tensor *tensor, bw_weight_use use) {
    const int depth_axis = use == BW_WEIGHT_RIGHT ? 0 : 1, column_axis = 1 - depth_axis;
    return (bw_gemm){
        .dtype = tensor->dtype,
        .depth = tensor->shape[depth_axis],
        .columns = tensor->shape[column_axis],
        .right = {tensor->data, tensor->strides[depth_axis], tensor->strides[column_axis]},
    };
}

static bool pack(const bw_tensor *tensor, bw_weight_use use) {
    const bw_gemm gemm = as_right_operand(tensor, use);
    const size_t bytes = (size_t)bw_gemm_packed_bytes(&gemm);
    /* Not from the pool, which would keep the memory after the weight has been restored. */
    char *memory = bytes == 0 ? NULL : bw_malloc_huge_pages(bytes);
    bw_buffer *packed = NULL;
    bw_error ignored;
    if (memory == NULL || bw_buffer_wrap(memory, bytes, 0, memory, bw_free, &packed, &ignored) != BW_OK) {
        bw_free(memory);
        return false;
    }
    bw_gemm_pack(&gemm, memory);
    bw_buffer_set_cache(tensor->buffer, packed, atomic_load(&tensor->buffer->version));
    bw_buffer_release(packed);
    bw_release_pages(tensor->data, (size_t)(tensor->shape[0] * tensor->strides[0]));
    return true;
}

/* The cache goes last, so that a run under way finds one form or the other whole. */
static void restore(const bw_tensor *tensor, bw_weight_use use) {
    const bw_gemm gemm = as_right_operand(tensor, use);
    bw_buffer *packed = bw_buffer_get_cache(tensor->buffer);
    bw_gemm_unpack(&gemm, packed->data);
    bw_buffer_changed(tensor->buffer);
    if (bw_buffer_has_one_reference(packed)) bw_release_pages(packed->data, packed->capacity);
    bw_buffer_release(packed);
}

void bw_weight_prepare(bw_weight *weight, const bw_tensor *tensor, bw_weight_use use, bool is_private) {
    if (use == BW_WEIGHT_UNUSED) return;
    if (use != weight->use) {
        if (weight->is_packed) {
            restore(tensor, weight->use);
            if (weight->reversals < MAX_REVERSALS) weight->reversals++;
        }
        *weight = (bw_weight){.use = use, .reversals = weight->reversals};
        return;
    }
    if (weight->is_packed || use == BW_WEIGHT_ANY) return;
    /* Packing and restoring cost several products, so each reversal makes us four times as patient. */
    if (++weight->repeats < 1 << (2 * weight->reversals)) return;
    weight->repeats = 0;
    if (is_private && bw_buffer_has_one_reference(tensor->buffer)) weight->is_packed = pack(tensor, use);
}
