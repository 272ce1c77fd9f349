/* One open-addressed table serves all regions: an entry counts only while its node is visible. */
#include "ir/numbering.h"

#include "core/alloc.h"

typedef struct bw_numbering_slot {
    uint64_t hash;
    bw_node *node;
} slot;

static uint64_t mix(uint64_t hash, uint64_t word) {
    /* Folding on both sides of the product spreads floats, which differ in their high bits. */
    hash = (hash ^ word ^ (word >> 32)) * 0x9E3779B97F4A7C15u;
    return hash ^ (hash >> 29);
}

static uint64_t hash_of(const bw_node_parts *parts) {
    uint64_t hash = mix(0, (uintptr_t)parts->op);
    for (int i = 0; i < parts->input_count; i++)
        hash = mix(hash, (uint64_t)parts->inputs[i]->id);
    for (int i = 0; i < parts->attr_count; i++)
        hash = mix(hash, (uint64_t)parts->attrs[i]);
    return hash;
}

static bool computes(const bw_node *node, const bw_node_parts *parts) {
    if (node->op != parts->op || node->input_count != parts->input_count ||
        node->attr_count != parts->attr_count)
        return false;
    for (int i = 0; i < parts->input_count; i++) {
        if (node->inputs[i] != parts->inputs[i]) return false;
    }
    for (int i = 0; i < parts->attr_count; i++) {
        if (node->attrs[i] != parts->attrs[i]) return false;
    }
    return true;
}

/* The slot of an equal node, or the empty one where it belongs. */
static slot *probe(const bw_numbering *numbering, uint64_t hash, const bw_node_parts *parts) {
    for (size_t i = hash;; i++) {
        slot *candidate = &numbering->slots[i & (numbering->capacity - 1)];
        if (candidate->node == NULL) return candidate;
        if (candidate->hash == hash && computes(candidate->node, parts)) return candidate;
    }
}

static bw_status grow(bw_numbering *numbering, bw_error *err) {
    size_t capacity = numbering->capacity == 0 ? 64 : 4 * numbering->capacity;
    slot *slots = bw_calloc(capacity, sizeof *slots);
    if (slots == NULL) return bw_out_of_memory(err);
    for (size_t i = 0; i < numbering->capacity; i++) {
        if (numbering->slots[i].node == NULL) continue;
        size_t position = numbering->slots[i].hash & (capacity - 1);
        while (slots[position].node != NULL)
            position = (position + 1) & (capacity - 1);
        slots[position] = numbering->slots[i];
    }
    bw_free(numbering->slots);
    numbering->slots = slots;
    numbering->capacity = capacity;
    return BW_OK;
}

void bw_numbering_free(bw_numbering *numbering) {
    bw_free(numbering->slots);
    *numbering = (bw_numbering){0};
}

bw_node *bw_numbering_find(const bw_numbering *numbering, const bw_node_parts *parts) {
    if (numbering->count == 0) return NULL;
    bw_node *node = probe(numbering, hash_of(parts), parts)->node;
    return node != NULL && !node->removed && node->region->open ? node : NULL;
}

bw_status bw_numbering_add(bw_numbering *numbering, bw_node *node, bw_error *err) {
    if (2 * numbering->count >= numbering->capacity) BW_TRY(grow(numbering, err));
    bw_node_parts parts = bw_parts_of(node);
    uint64_t hash = hash_of(&parts);
    slot *target = probe(numbering, hash, &parts);
    if (target->node == NULL) numbering->count++;
    *target = (slot){hash, node};
    return BW_OK;
}

bw_status bw_numbering_constant(bw_numbering *numbering, bw_graph *graph, bw_tensor *tensor, bw_ssa **out,
                                bw_error *err) {
    if (tensor->rank > 0) return bw_graph_constant(graph, tensor, out, err);
    int64_t attrs[BW_CONSTANT_ATTRS];
    bw_node_parts parts = bw_constant_parts(tensor, attrs);
    const bw_node *known = bw_numbering_find(numbering, &parts);
    if (known != NULL) {
        *out = known->results[0];
        return BW_OK;
    }
    BW_TRY(bw_graph_constant(graph, tensor, out, err));
    return bw_numbering_add(numbering, (*out)->node, err);
}

bw_status bw_numbering_scalar(bw_numbering *numbering, bw_graph *graph, bw_dtype dtype, bw_scalar scalar,
                              bw_ssa **out, bw_error *err) {
    bw_tensor tensor;
    bw_tensor_set_scalar(&tensor, dtype, scalar);
    return bw_numbering_constant(numbering, graph, &tensor, out, err);
}
