/* The state of one lowering, and its smallest steps. Private to lower.c and lower_functions.c. */
#ifndef BW_VM_LOWERING_H
#define BW_VM_LOWERING_H

#include "core/alloc.h"
#include "passes/liveness.h"
#include "vm/code.h"

#define TINY_WORK 16384 /* a program that does less is tiny */

typedef struct place {
    int32_t index;    /* a register, or for a constant that is no scalar, its place among the graph's */
    bool is_borrowed; /* the register is another value's, so it is not freed with this one */
} place;

/* A register that holds a product's memo until a loop ends. */
typedef struct memo {
    int32_t index;
    const struct memo *next;
} memo;

/* A loop or a function whose body is being lowered. */
typedef struct open_loop {
    const bw_region *body;
    bool changes_memory;
    bool has_calls; /* which would share its memos */
    const memo *memos;
    bw_instruction entry; /* if it is a function, how to enter it */
    struct open_loop *outer;
} open_loop;

/* After a failed allocation lowering goes on harmlessly, and `failed` is checked once at the end. */
typedef struct lowering {
    bw_program *program;
    bw_liveness liveness;
    place *places;   /* by value */
    bool *is_shared; /* likewise; NULL until a product asks */
    int32_t *free_registers;
    int free_count;
    int length, capacity;           /* of the code */
    bw_instruction spare;           /* stands in for those that there was no room for */
    open_loop *loop;                /* the innermost, or NULL */
    const bw_node **marks;          /* for bw_find_saved_values */
    const bw_loop_code **next_loop; /* the end of the program's list */
    int64_t work;
    bool failed;
} lowering;

static inline bw_instruction *instruction_at(lowering *self, int position) {
    return self->failed ? &self->spare : &self->program->code[position];
}

static inline int emit(lowering *self, bw_instruction instruction) {
    if (self->length == self->capacity && !self->failed) {
        self->capacity = 2 * self->capacity + 16;
        bw_instruction *code = self->length > INT_MAX / 8
                                   ? NULL
                                   : bw_realloc(self->program->code, (size_t)self->capacity, sizeof *code);
        if (code != NULL) self->program->code = code;
        self->failed = code == NULL;
    }
    *instruction_at(self, self->length) = instruction;
    return self->failed ? 0 : self->length++;
}

static inline void land_here(lowering *self, int jump) {
    instruction_at(self, jump)->d = self->length;
}

static inline int32_t register_of(const lowering *self, const bw_ssa *value) {
    return self->places[value->id].index;
}

static inline int32_t new_register(lowering *self, const bw_type *type) {
    if (bw_type_is_scalar(type)) {
        const int32_t first = self->program->scalar_count;
        for (int word = 0; word < bw_dtype_words(type->dtype); word++)
            self->program->scalar_dtypes[self->program->scalar_count++] = word == 0 ? type->dtype : BW_UINT64;
        return first;
    }
    return self->free_count > 0 ? self->free_registers[--self->free_count] : self->program->value_count++;
}

static inline void free_register(lowering *self, const bw_ssa *value) {
    if (!self->places[value->id].is_borrowed)
        self->free_registers[self->free_count++] = register_of(self, value);
}

/* `moved` is one that is known to be gone already, or NULL. */
static inline void emit_releases(lowering *self, const bw_ssa_array *values, const bw_ssa *moved) {
    for (int i = 0; i < values->count; i++) {
        if (values->items[i] != moved)
            emit(self, (bw_instruction){.opcode = BW_RELEASE, .a = register_of(self, values->items[i])});
    }
}

static inline int16_t rank_of(const bw_ssa *value) {
    return (int16_t)(value->type->is_list ? BW_LIST_RANK : value->type->rank);
}

static inline bw_opcode scalar_copy_for(const bw_ssa *value) {
    return bw_dtype_words(value->type->dtype) > 1 ? BW_COPY_PAIR : BW_COPY_SCALAR;
}

static inline void emit_transfer(lowering *self, int32_t to, const bw_ssa *value, bool is_last) {
    bw_opcode opcode = is_last ? BW_MOVE : BW_SHARE;
    if (value->contents != NULL) opcode = BW_SHARE_CONSTANT;
    if (bw_type_is_scalar(value->type)) opcode = scalar_copy_for(value);
    if (opcode != BW_SHARE_CONSTANT && to == register_of(self, value)) return;
    emit(self,
         (bw_instruction){.opcode = opcode, .d = to, .a = register_of(self, value), .rank = rank_of(value)});
}

static inline void emit_move(lowering *self, int32_t to, int32_t from, const bw_ssa *like) {
    const bw_opcode opcode = bw_type_is_scalar(like->type) ? scalar_copy_for(like) : BW_MOVE;
    if (to != from) emit(self, (bw_instruction){.opcode = opcode, .d = to, .a = from, .rank = rank_of(like)});
}

/* Frees the registers of the region's own values that it yields. */
static inline void free_yielded(lowering *self, const bw_region *region, const bw_region_liveness *life) {
    for (int i = 0; i < region->yields.count; i++) {
        const bw_ssa *value = bw_owner_of(region->yields.items[i]);
        if (life->yield_is_last[i] && value->region == region) free_register(self, value);
    }
}

void bw_lower_nodes(lowering *self, const bw_region *region);
void bw_lower_function(lowering *self, const bw_node *function, const bw_node_liveness *life);
void bw_lower_call(lowering *self, const bw_node *call, const bw_node_liveness *life);

#endif
