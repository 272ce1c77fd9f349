/* Statements as such, constants, variables and memory. */
#include "loops/builder.h"

/* The compiler's time grows faster than a function's length. */
enum { MOST_STATEMENTS = 12000 };

void bw_give_up(bw_nest_builder *b) {
    bw_give_up_for(b, (bw_cause){.reason = BW_REASON_op});
}

void bw_give_up_for(bw_nest_builder *b, bw_cause cause) {
    if (cause.node == NULL) cause.node = *b->node;
    b->nest->failure = cause;
    longjmp(*b->way_out, 1);
}

void *bw_nest_alloc(bw_nest_builder *b, int count, size_t size) {
    void *items = bw_arena_alloc(&b->nest->arena, (size_t)count, size);
    if (items == NULL) bw_give_up_for(b, (bw_cause){.reason = BW_REASON_no_memory});
    return items;
}

static void *copy_of(bw_nest_builder *b, const void *items, int count, size_t size) {
    return count == 0 ? NULL : memcpy(bw_nest_alloc(b, count, size), items, (size_t)count * size);
}

static bool follows_counter(const bw_stmt *stmt) {
    bool follows = stmt->kind == BW_STMT_COUNTER;
    for (int i = 0; bw_is_pure(stmt) && i < stmt->arg_count; i++) {
        if (!stmt->args[i]->follows_counter && stmt->args[i]->block->parent != NULL) return false;
        follows |= stmt->args[i]->follows_counter;
    }
    return follows;
}

bw_stmt *bw_make_unlisted(bw_nest_builder *b, bw_stmt model) {
    if (b->nest->stmt_count == MOST_STATEMENTS) bw_give_up_for(b, (bw_cause){.reason = BW_REASON_long_body});
    bw_stmt *stmt = copy_of(b, &model, 1, sizeof model);
    stmt->id = b->nest->stmt_count++;
    stmt->args = copy_of(b, model.args, model.arg_count, sizeof *model.args);
    stmt->accesses = copy_of(b, model.accesses, model.access_count, sizeof *model.accesses);
    stmt->block = b->block;
    if (model.origin == NULL) stmt->origin = *b->node;
    stmt->follows_counter = follows_counter(stmt);
    bw_set_range(stmt);
    return stmt;
}

/* Whether it costs about a cycle, so that computing it in vain does no harm. */
static bool is_cheap(const bw_stmt *stmt) {
    if (!bw_is_pure(stmt)) return false;
    if (stmt->arg_count == 0 || bw_is_map(stmt, BW_SCALAR_complex)) return true;
    for (int i = 0; i < stmt->arg_count; i++) {
        if (bw_dtype_is_inexact(stmt->args[i]->dtype)) return false;
    }
    const bool divides = bw_is_map(stmt, BW_SCALAR_floor_divide) || bw_is_map(stmt, BW_SCALAR_remainder) ||
                         bw_is_map(stmt, BW_SCALAR_fmod);
    return divides ? bw_is_constant(stmt->args[1]) : !bw_is_map(stmt, BW_SCALAR_power);
}

bw_stmt *bw_make(bw_nest_builder *b, bw_stmt model) {
    bw_stmt *stmt = bw_make_unlisted(b, model);
    bw_block *block = is_cheap(stmt) ? &b->nest->body : b->block;
    for (int i = 0; i < stmt->arg_count; i++) {
        if (stmt->args[i]->block->depth > block->depth) block = stmt->args[i]->block;
    }
    /* A branch or a loop joins its block only when it is complete, so this comes before those that are open.
     */
    bw_stmt_insert(block, block->last, stmt);
    return stmt;
}

static bool are_alike(const bw_stmt *known, const bw_stmt *model) {
    if (known->kind != model->kind || known->dtype != model->dtype || known->variant != model->variant ||
        known->source != model->source || known->memory != model->memory ||
        memcmp(known->constant.words, model->constant.words, sizeof known->constant.words) != 0)
        return false;
    for (int i = 0; i < model->arg_count; i++) {
        if (known->args[i] != model->args[i]) return false;
    }
    return known->is_exact == model->is_exact;
}

bw_stmt *bw_make_merged(bw_nest_builder *b, bw_stmt model) {
    bw_set_range(&model);
    if (model.low == model.high && bw_is_pure(&model) && !bw_is_constant(&model))
        return bw_make_constant(b, model.dtype, (bw_scalar){.i64 = model.low});
    uint64_t hash = model.constant.u64 + (uint64_t)model.variant;
    for (int i = 0; i < model.arg_count; i++)
        hash = hash * 31 + (uint64_t)model.args[i]->id;
    /* The low bits of most floats are zero. */
    bw_stmt **bucket = &b->buckets[(hash * UINT64_C(0x9E3779B97F4A7C15) >> 40) % BW_STMT_BUCKETS];
    for (bw_stmt *known = *bucket; known != NULL; known = known->next_alike) {
        if (known->block->is_open && are_alike(known, &model)) return known;
    }
    model.next_alike = *bucket;
    *bucket = bw_make(b, model);
    return *bucket;
}

bw_stmt *bw_make_constant(bw_nest_builder *b, bw_dtype dtype, bw_scalar value) {
    const bw_dtype part = bw_dtype_part(dtype);
    if (part == dtype)
        return bw_make_merged(b,
                              (bw_stmt){BW_STMT_CONSTANT, dtype, .constant = bw_scalar_load(dtype, &value)});
    bw_stmt *real = bw_make_constant(b, part, value);
    bw_stmt *imaginary =
        bw_make_constant(b, part, bw_scalar_load(part, (char *)&value + bw_dtype_size(part)));
    return BW_MAP(b, complex, real, imaginary);
}

bw_stmt *bw_make_number(bw_nest_builder *b, bw_dtype dtype, double value) {
    bw_scalar number = {0};
    if (bw_dtype_part(dtype) == BW_FLOAT64)
        number.f64 = value;
    else if (bw_dtype_part(dtype) == BW_FLOAT32)
        number.f32 = (float)value;
    else
        number.i64 = (int64_t)value;
    return bw_make_constant(b, dtype, number);
}

bw_stmt *bw_make_input(bw_nest_builder *b, const bw_ssa *value) {
    const bw_dtype part = bw_dtype_part(value->type->dtype);
    bw_stmt *first = bw_make(b, (bw_stmt){BW_STMT_INPUT, part, .source = value});
    if (part == value->type->dtype) return first;
    return BW_MAP(b, complex, first,
                  bw_make(b, (bw_stmt){BW_STMT_INPUT, part, .variant = 1, .source = value}));
}

bw_stmt *bw_make_variable(bw_nest_builder *b, bw_dtype dtype) {
    const bw_stmt model = {.kind = BW_STMT_VARIABLE, .dtype = bw_dtype_part(dtype)};
    bw_stmt *variable = bw_make(b, model);
    if (bw_dtype_is_complex(dtype)) variable->imaginary = bw_make(b, model);
    return variable;
}

bw_stmt *bw_make_get(bw_nest_builder *b, bw_stmt *variable) {
    bw_stmt *value = bw_make(b, (bw_stmt){BW_STMT_GET, variable->dtype, BW_ARGS(variable)});
    return variable->imaginary == NULL ? value
                                       : BW_MAP(b, complex, value, bw_make_get(b, variable->imaginary));
}

void bw_make_set(bw_nest_builder *b, bw_stmt *variable, bw_stmt *value) {
    if (variable->imaginary != NULL) {
        bw_make_set(b, variable->imaginary, BW_MAP(b, imag, value));
        value = BW_MAP(b, real, value);
    }
    bw_make(b, (bw_stmt){BW_STMT_SET, value->dtype, BW_ARGS(variable, value)});
}

bw_stmt *bw_make_offset(bw_nest_builder *b, const bw_access *element) {
    const bw_memory *memory = element->memory;
    bw_stmt *offset = bw_make_integer(b, 0);
    for (int axis = 0; axis < memory->rank; axis++)
        offset = BW_MAP(b, add, offset, BW_MAP(b, multiply, element->indices[axis], memory->strides[axis]));
    return offset;
}

/* Loads part 0 or 1 of an element, or stores it if there is a value. */
static bw_stmt *access_part(bw_nest_builder *b, bw_access element, int part, bw_stmt *value) {
    const bw_dtype dtype = bw_dtype_part(element.memory->dtype);
    bw_stmt *skipped = bw_make_integer(b, part * bw_dtype_size(dtype));
    bw_stmt *args[] = {BW_MAP(b, add, bw_make_offset(b, &element), skipped), value};
    return bw_make(b, (bw_stmt){value == NULL ? BW_STMT_LOAD : BW_STMT_STORE, dtype, .args = args,
                                .arg_count = value == NULL ? 1 : 2, .accesses = &element, .access_count = 1});
}

bw_stmt *bw_make_load(bw_nest_builder *b, const bw_access *element) {
    bw_stmt *first = access_part(b, *element, 0, NULL);
    if (!bw_dtype_is_complex(element->memory->dtype)) return first;
    return BW_MAP(b, complex, first, access_part(b, *element, 1, NULL));
}

void bw_make_store(bw_nest_builder *b, const bw_access *element, bw_stmt *value) {
    element->memory->is_written = true;
    const bool is_complex = bw_dtype_is_complex(value->dtype);
    access_part(b, *element, 0, is_complex ? BW_MAP(b, real, value) : value);
    if (is_complex) access_part(b, *element, 1, BW_MAP(b, imag, value));
}
