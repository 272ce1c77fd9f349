#include "ir/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bw_type bw_type_of(const bw_tensor *tensor) {
    bw_type type = {.dtype = tensor->dtype, .rank = tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++)
        type.shape[axis] = tensor->shape[axis];
    return type;
}

int64_t bw_type_count(const bw_type *type) {
    if (type->is_list) return -1;
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!bw_size_is_constant(type->shape[axis])) return -1;
        if (__builtin_mul_overflow(count, type->shape[axis], &count)) count = INT64_MAX;
    }
    return count;
}

static void append(bw_label *label, const char *text) {
    size_t used = strlen(label->text);
    snprintf(label->text + used, sizeof label->text - used, "%s", text);
}

bw_label bw_type_text(const bw_type *type) {
    bw_label label = {""};
    if (type->is_list) append(&label, "list of ");
    append(&label, bw_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = type->shape[axis];
        char text[24] = "?";
        if (bw_size_is_constant(size)) snprintf(text, sizeof text, "%" PRId64, size);
        if (bw_size_is_symbol(size)) snprintf(text, sizeof text, "s%" PRId64, bw_symbol_number(size));
        append(&label, axis == 0 ? "[" : ", ");
        append(&label, text);
    }
    if (type->rank > 0) append(&label, "]");
    return label;
}
