/* `address` lays the buffers of shared arrays end to end, in the order in which it first meets them, and says
 * where an array then starts. A complex element counts as two. Its table is a hash table in an int64 vector:
 * a header, and then the slots. */
#include <string.h>

#include "core/strided.h"
#include "ops/layout.h"

enum { TOTAL, COUNT, HEADER };              /* of the elements and of the buffers so far */
enum { DATA, BYTES, POSITION, SLOT_WORDS }; /* a free slot has no data */

static bw_status infer_address(bw_infer *infer) {
    if (infer->in[0]->dtype != BW_INT64 || infer->in[0]->rank != 1 || infer->in[1]->rank == 0)
        return bw_infer_misuse(infer, "a table and an array");
    infer->out[0] = (bw_type){.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    infer->out[1] = infer->out[2] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static int64_t slot_count(const bw_tensor *table) {
    return (table->shape[0] - HEADER) / SLOT_WORDS;
}

/* The slot of a buffer, or else a free one. NULL if there is neither. */
static int64_t *find_slot(const bw_tensor *table, int64_t data, int64_t bytes) {
    const uint64_t count = (uint64_t)slot_count(table);
    const uint64_t hash = ((uint64_t)data * UINT64_C(0x9E3779B97F4A7C15)) >> 24;
    for (uint64_t probe = 0; probe < count; probe++) {
        int64_t *slot = (int64_t *)table->data + HEADER + (hash + probe) % count * SLOT_WORDS;
        if (slot[DATA] == 0 || (slot[DATA] == data && slot[BYTES] == bytes)) return slot;
    }
    return NULL;
}

/* Makes the first result a table that may be written, and of whose slots half will stay free. */
static bw_status open_table(const bw_call *call) {
    const bw_tensor *old = bw_in(call, 0);
    const int64_t *words = (const int64_t *)old->data, slots = slot_count(old);
    const bool has_room = words[COUNT] < slots / 2;
    if (has_room && bw_can_reuse(call, 0)) return bw_run_identity(call);
    bw_tensor *table = bw_out(call, 0);
    const int64_t length = HEADER + SLOT_WORDS * (has_room ? slots : 2 * slots + 8);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &length, table, call->err));
    memset(table->data, 0, (size_t)length * sizeof *words);
    memcpy(table->data, words, HEADER * sizeof *words);
    for (int64_t i = 0; i < slots; i++) {
        const int64_t *slot = words + HEADER + i * SLOT_WORDS;
        if (slot[DATA] != 0)
            memcpy(find_slot(table, slot[DATA], slot[BYTES]), slot, SLOT_WORDS * sizeof *slot);
    }
    return BW_OK;
}

static bool steps_by_elements(const bw_tensor *x) {
    const int64_t size = bw_dtype_size(bw_dtype_part(x->dtype));
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] > 1 && x->strides[axis] % size != 0) return false;
    return (x->data - x->buffer->data) % size == 0;
}

static bw_status give_numbers(const bw_call *call, uint64_t position, int64_t added) {
    bw_tensor_set_scalar(bw_out(call, 1), BW_INT64, (bw_scalar){.u64 = position});
    bw_tensor_set_scalar(bw_out(call, 2), BW_INT64, (bw_scalar){.i64 = added});
    return BW_OK;
}

/* A freed buffer keeps its slot. The pool soon hands it out again, and its positions then serve anew. */
static bw_status run_address(const bw_call *call) {
    const bw_tensor *table = bw_in(call, 0), *x = bw_in(call, 1);
    if (table->shape[0] < HEADER || !bw_tensor_is_contiguous(table))
        return bw_fail(call->err, BW_VALUE_ERROR, "address: the table is damaged");
    if (x->buffer == NULL || bw_tensor_count(x) == 0) {
        BW_TRY(bw_run_identity(call));
        return give_numbers(call, 0, 0);
    }
    if (!steps_by_elements(x))
        return bw_fail(call->err, BW_REFUSAL,
                       "a gradient cannot pass through an array whose strides are not whole elements.");
    const int64_t size = bw_dtype_size(bw_dtype_part(x->dtype)), bytes = (int64_t)x->buffer->capacity;
    const int64_t data = (int64_t)(uintptr_t)x->buffer->data;
    const uint64_t offset = (uint64_t)((x->data - x->buffer->data) / size);
    int64_t *slot = find_slot(table, data, bytes);
    if (slot != NULL && slot[DATA] != 0) {
        BW_TRY(bw_run_identity(call));
        return give_numbers(call, (uint64_t)slot[POSITION] + offset, 0);
    }
    BW_TRY(open_table(call));
    int64_t *header = (int64_t *)bw_out(call, 0)->data;
    slot = find_slot(bw_out(call, 0), data, bytes);
    if (slot == NULL) return bw_fail(call->err, BW_VALUE_ERROR, "address: the table is damaged");
    slot[DATA] = data;
    slot[BYTES] = bytes;
    slot[POSITION] = header[TOTAL];
    header[TOTAL] = (int64_t)((uint64_t)header[TOTAL] + (uint64_t)(bytes / size));
    header[COUNT]++;
    return give_numbers(call, (uint64_t)slot[POSITION] + offset, bytes / size);
}

BW_OP(address, .inputs = {2, 2}, .results = 3, .traits = BW_TRAIT_DISTINCT, .infer = infer_address,
      .run = run_address);
