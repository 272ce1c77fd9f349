#include "codegen/emitter.h"

#include <stdarg.h>
#include <stdio.h>

bw_phrase bw_say(const char *format, ...) {
    bw_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

void bw_finish_requirement(bw_emitter *self) {
    bw_put(self, "))) goto %s;\n", self->escape.text);
    self->has_escaped = true;
}

const char *bw_suffix(bw_dtype dtype) {
    return bw_dtypes[dtype].suffix;
}

bw_phrase bw_operand_name(const bw_step *step, int operand) {
    const bw_operand *place = &step->operands[operand];
    if (place->is_scalar) return bw_say("s%d", place->index);
    if (place->constant != NULL) return bw_say("(&K[%d]->contents->tensor)", place->index);
    return bw_say("(&V[%d].tensor)", place->index);
}

const char *bw_scalar_op_name(bw_scalar_op op) {
#define NAME(name, ...) #name,
    static const char *const names[] = {BW_SCALAR_OPS(NAME)};
    return names[op];
}

void bw_put_scalar_op(bw_text *out, bw_scalar_op op, bw_dtype dtype, const bw_phrase arguments[], int count) {
    bool calls_libm = bw_dtype_is_inexact(dtype) && bw_loop_kind_of(op, dtype) != BW_LOOP_PLAIN;
    bw_text_add(out, "bw_%s_%s(", bw_scalar_op_name(op), bw_suffix(dtype));
    for (int i = 0; i < count; i++)
        bw_text_add(out, "%s%s(%s)", i > 0 ? ", " : "", calls_libm ? "BW_OPAQUE" : "", arguments[i].text);
    bw_text_add(out, ")");
}

void bw_require_dense(bw_emitter *self, const bw_step *step, int operand) {
    const bw_type *type = bw_operand_type(step, operand);
    int64_t stride = bw_dtype_size(type->dtype);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (type->shape[axis] > 1)
            bw_require(self, "%s->strides[%d] == %" PRId64, bw_operand_name(step, operand).text, axis,
                       stride);
        stride =
            (int64_t)((uint64_t)stride * (uint64_t)type->shape[axis]); /* wraps if no such array exists */
    }
}

void bw_put_allocation(bw_emitter *self, const bw_step *step, int operand) {
    const bw_type *type = bw_operand_type(step, operand);
    const bw_phrase out = bw_operand_name(step, operand);
    int64_t stride = bw_dtype_size(type->dtype);
    bw_put(self, "if (!bw_allocate(frame, spares, %" PRId64 ", %s)) return bw_lack_memory(frame, %d);\n",
           bw_type_count(type) * stride, out.text, self->position);
    bw_put(self, "bw_set_header(%s, %s->data, %d, %d);\n", out.text, out.text, type->dtype, type->rank);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        bw_put(self, "bw_set_axis(%s, %d, %" PRId64 ", %" PRId64 ");\n", out.text, axis, type->shape[axis],
               stride);
        stride *= type->shape[axis];
    }
}

int bw_define_kernel(bw_emitter *self, const bw_text *text) {
    bw_text *all = &self->definitions;
    all->failed |= text->failed;
    if (all->failed) return -1;
    for (int i = 0; i < self->kernel_count; i++) {
        if (self->kernels[i].length == text->length &&
            memcmp(all->characters + self->kernels[i].start, text->characters, text->length) == 0)
            return i;
    }
    if (self->kernel_count == BW_MAX_KERNELS || all->length + text->length > BW_MAX_KERNEL_BYTES) return -1;
    bw_text_add(all, "BW_KERNEL void kernel_%d", self->kernel_count);
    self->kernels[self->kernel_count].start = all->length;
    self->kernels[self->kernel_count].length = text->length;
    bw_text_add(all, "%s}\n", text->characters);
    return self->kernel_count++;
}
