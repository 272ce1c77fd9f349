/* A nest as C functions on scalars: one for the whole, and one for each loop that threads may share. */
#include "codegen/nests/printer.h"

#include "core/alloc.h"
#include "loops/passes/costs.h"
#include "loops/passes/lanes.h"
#include "loops/ranges.h"
#include "loops/runtime.h"
#include "ops/registry.h"

enum { MOST_UNROLLED_TURNS = 4, MOST_UNCOUNTED_TURNS = 16 };

static void put_block(bw_nest_printer *self, const bw_block *block);

/* ---- Values ---- */

static bw_phrase constant_name(const bw_stmt *constant) {
    if (constant->low == constant->high && constant->low > INT64_MIN)
        return bw_say("((bw_element_%s)%" PRId64 ")", bw_suffix(constant->dtype), constant->low);
    return bw_say("(bw_scalar){{0x%" PRIx64 "}}.%s", constant->constant.u64,
                  bw_scalar_member(constant->dtype));
}

bw_phrase bw_scalar_name(const bw_nest_printer *self, const bw_stmt *value) {
    if (bw_is_constant(value)) return constant_name(value);
    const bw_variation variation = self->lanes == NULL ? BW_UNIFORM : bw_variation_in(self->lanes, value);
    if (variation == BW_UNIFORM || value->is_serial) return bw_say("v%d", value->id);
    if (variation == BW_LINEAR) return bw_say("bw_in_lane(v%d, d%d, lane)", value->id, value->id);
    return bw_say(value->dtype == BW_BOOL ? "(w%d[lane] & 1)" : "w%d[lane]", value->id);
}

#define ARG(position) bw_scalar_name(self, stmt->args[position]).text

/* Where both choices are computed, the compiler would make a branch of it again. */
static bool stays_a_choice(const bw_stmt *stmt) {
    if (!bw_is_map(stmt, BW_SCALAR_where) || !bw_dtype_is_integer(stmt->dtype) || stmt->follows_counter)
        return false;
    return stmt->args[1]->kind == BW_STMT_MAP || stmt->args[2]->kind == BW_STMT_MAP;
}

static void put_map(bw_nest_printer *self, const bw_stmt *stmt, const bw_phrase arguments[]) {
    const bw_dtype dtype = stmt->args[stmt->arg_count - 1]->dtype;
    const bool is_product = stmt->variant == BW_SCALAR_multiply && bw_dtype_is_float(dtype);
    const bool divides = stmt->variant == BW_SCALAR_floor_divide || stmt->variant == BW_SCALAR_remainder;
    if (stays_a_choice(stmt) && stmt->block->parent != NULL) {
        bw_put(self, "(bw_element_%s)bw_choose(%s, %s, %s)", bw_suffix(dtype), arguments[0].text,
               arguments[1].text, arguments[2].text);
    } else if (divides && dtype == BW_INT64 && stmt->args[0]->low >= 0 && bw_is_constant(stmt->args[1]) &&
               stmt->args[1]->low > 0) {
        bw_put(self, "(int64_t)((uint64_t)%s %c %s)", arguments[0].text,
               stmt->variant == BW_SCALAR_remainder ? '%' : '/', arguments[1].text);
    } else {
        bw_put(self, is_product ? "BW_UNFUSED(" : "(");
        bw_put_scalar_op(self->out, (bw_scalar_op)stmt->variant, dtype, arguments, stmt->arg_count);
        bw_put(self, ")");
    }
}

void bw_put_pure_expression(bw_nest_printer *self, const bw_stmt *stmt, const bw_phrase arguments[]) {
    const int array = stmt->memory != NULL ? stmt->memory->position : 0;
    switch (stmt->kind) {
    case BW_STMT_SIZE:
    case BW_STMT_STRIDE:
        bw_put(self, "run->arrays[%d]->%s[%d]", array, stmt->kind == BW_STMT_SIZE ? "shape" : "strides",
               stmt->variant);
        break;
    case BW_STMT_WRITABLE:
        bw_put(self, "bw_takes_stores(run->arrays[%d])", array);
        break;
    case BW_STMT_CAST:
        bw_put(self, "bw_cast_to_%s_%s(%s)", bw_suffix(stmt->dtype), bw_suffix(stmt->args[0]->dtype),
               arguments[0].text);
        break;
    case BW_STMT_FMA:
        bw_put(self, "bw_fma_%s(%s, %s, %s)", bw_suffix(stmt->dtype), arguments[0].text, arguments[1].text,
               arguments[2].text);
        break;
    case BW_STMT_FITS:
        bw_put(self, "bw_try_py_%s(%s, %s, &(int64_t){0})", bw_scalar_op_name((bw_scalar_op)stmt->variant),
               arguments[0].text, arguments[1].text);
        break;
    default:
        put_map(self, stmt, arguments);
    }
}

static void put_definition(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_put(self, "const bw_element_%s v%d = ", bw_suffix(stmt->dtype), stmt->id);
}

static void put_pure(bw_nest_printer *self, const bw_stmt *stmt) {
    if (stmt->kind == BW_STMT_CONSTANT || stmt->kind == BW_STMT_INPUT) return;
    bw_phrase arguments[3];
    for (int i = 0; i < stmt->arg_count; i++)
        arguments[i] = bw_scalar_name(self, stmt->args[i]);
    put_definition(self, stmt);
    bw_put_pure_expression(self, stmt, arguments);
    bw_put(self, ";\n");
}

/* ---- Calls of the engine ---- */

static int number_node(bw_nest_printer *self, const bw_node *node) {
    bw_text_add(&self->printed->node_ids, "%d, ", node->id);
    return self->node_count++;
}

static void put_operands(bw_nest_printer *self, const bw_stmt *stmt, int first) {
    bw_put(self, "(bw_scalar[]){");
    for (int i = first; i < stmt->arg_count; i++)
        bw_put(self, "{.%s = %s}, ", bw_scalar_member(stmt->args[i]->dtype), ARG(i));
    bw_put(self, "%s}", first == stmt->arg_count ? "{{0}}" : "");
}

void bw_put_apply(bw_nest_printer *self, const bw_stmt *stmt) {
    const int node = number_node(self, stmt->node);
    if (stmt->node->op->run_on_scalars == NULL) {
        bw_put(self, "engine.nests->apply(run, %d, ", node);
        put_operands(self, stmt, 0);
    } else {
        bw_put(self, "bw_apply_unboxed(run, %d, (uint64_t[]){", node);
        for (int i = 0; i < stmt->arg_count; i++)
            bw_put(self, "(bw_scalar){.%s = %s}.u64, ", bw_scalar_member(stmt->args[i]->dtype), ARG(i));
        bw_put(self, "0}");
    }
    bw_put(self, ", &result)");
}

static bool is_in_head(const bw_nest_printer *self) {
    return self->lanes != NULL && !self->is_in_tail;
}

static void put_failure(bw_nest_printer *self, const bw_stmt *stmt) {
    if (is_in_head(self)) {
        bw_put(self, "goto one_by_one_%d;\n", self->lanes->id);
    } else if (stmt->kind == BW_STMT_POSITION) {
        bw_put(self, "return bw_fail_index(run, %d, %s, %d, %s);\n", number_node(self, stmt->node), ARG(0),
               stmt->variant, ARG(1));
    } else {
        bw_put(self, "return bw_fail_check(run, %d, %d, ", stmt->variant, number_node(self, stmt->node));
        put_operands(self, stmt, 2);
        bw_put(self, ", %d);\n", stmt->arg_count - 2);
    }
}

static bw_phrase vector_name(const bw_nest_printer *self, const bw_stmt *stmt, int vector) {
    return bw_say("(bw_strided_run){m%d + %s, ", stmt->accesses[vector].memory->id, ARG(1 + 2 * vector));
}

static void put_call(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_put(self,
           "bw_element_%s v%d;\n{\nbw_scalar result;\nconst bw_status status = ", bw_suffix(stmt->dtype),
           stmt->id);
    if (stmt->kind == BW_STMT_APPLY) {
        bw_put_apply(self, stmt);
        /* Another library's function may take any time. */
        if (stmt->node->op == &bw_op_ufunc || stmt->node->op == &bw_op_impure_ufunc)
            bw_put(self, ";\nwork_left -= BW_WORK_BETWEEN_POLLS / 64");
    } else {
        bw_put(self, "engine.nests->reduce(run, %d, %d, %s, %s%s}, &result);\nwork_left -= %s", stmt->variant,
               stmt->dtype, ARG(0), vector_name(self, stmt, 0).text, ARG(2), ARG(0));
    }
    bw_put(self, ";\nif (BW_RARELY(status != BW_OK)) ");
    if (is_in_head(self))
        put_failure(self, stmt);
    else
        bw_put(self, "return status;\n");
    bw_put(self, "v%d = result.%s;\n}\n", stmt->id, bw_scalar_member(stmt->dtype));
}

static void put_scratch(bw_nest_printer *self, const bw_stmt *stmt) {
    const bw_memory *memory = stmt->memory;
    const bw_dtype part = bw_dtype_part(memory->dtype);
    if (memory->stack_bytes > 0) {
        bw_put(self, "bw_element_%s room%d[%" PRId64 "];\nchar *const m%d = (char *)room%d;\n",
               bw_suffix(part), memory->id, memory->stack_bytes / bw_dtype_size(part), memory->id,
               memory->id);
        return;
    }
    bw_put(self, "if (BW_RARELY(room%d == NULL || room%d->capacity < %s))\n", memory->id, memory->id, ARG(0));
    bw_put(self, "BW_TRY(engine.nests->grow(run, %d, &room%d, %s));\nchar *const m%d = room%d->data;\n",
           number_node(self, stmt->node), memory->id, ARG(0), memory->id, memory->id);
}

/* ---- Loops ---- */

void bw_put_nest_work(bw_nest_printer *self, const char *turns, double cost_of_each,
                      const char *before_polling) {
    bw_put(self, "if (BW_RARELY((work_left -= %s * %d) < 0)) {\n%s", turns, (int)cost_of_each + 1,
           before_polling);
    bw_put(self, "work_left = BW_WORK_BETWEEN_POLLS;\nBW_TRY(run->poll(run->context));\n}\n");
}

static void put_plain_loop(bw_nest_printer *self, const bw_stmt *loop, const char *begin, const char *end) {
    const int counter = loop->counter == NULL ? -1 : loop->counter->id;
    const int64_t turns = bw_most_turns(loop);
    const bool is_innermost = !bw_has_loops(loop->blocks[0]);
    if (turns <= MOST_UNROLLED_TURNS && is_innermost) bw_put(self, "BW_UNROLL ");
    if (counter < 0)
        bw_put(self, "for (;;) {\n");
    else
        bw_put(self, "for (int64_t v%d = %s; v%d < %s; v%d++) {\n", counter, begin, counter, end, counter);
    if (turns > MOST_UNCOUNTED_TURNS || !is_innermost) bw_put_nest_work(self, "1", loop->turn_cost, "");
    put_block(self, loop->blocks[0]);
    bw_put(self, "}\n");
}

/* Work is counted for a strip of turns at a time, which leaves the turns themselves free of calls. */
static void put_loop_in_strips(bw_nest_printer *self, const bw_stmt *loop, const char *begin,
                               const char *end) {
    const int counter = loop->counter->id;
    const int64_t strip = ((int64_t)(BW_WORK_BETWEEN_POLLS / loop->turn_cost) / 64 + 1) * 64;
    bw_put(self, "for (int64_t v%d = %s; v%d < %s;) {\n", counter, begin, counter, end);
    bw_put(self, "const int64_t start = v%d;\n", counter);
    if (bw_most_turns(loop) <= strip)
        bw_put(self, "int64_t stop = %s;\n", end);
    else
        bw_put(self, "int64_t stop = bw_strip_end(start, %s, %" PRId64 ");\n", end, strip);
    if (loop->lanes > 0) {
        bw_put_lanes(self, loop);
        bw_put(self, "stop = bw_strip_end(v%d, stop, %d);\n", counter, loop->lanes);
    }
    bw_put(self, "for (; v%d < stop; v%d++) {\n%s", counter, counter,
           loop->lanes > 0 ? "BW_STAY_SCALAR;\n" : "");
    put_block(self, loop->blocks[0]);
    bw_put(self, "}\n");
    bw_put_nest_work(self, bw_say("(v%d - start)", counter).text, loop->turn_cost, "");
    bw_put(self, "}\n");
}

static void put_turns(bw_nest_printer *self, const bw_stmt *loop, const char *begin, const char *end) {
    const bool is_simple = loop->counter != NULL && !bw_has_exit(loop) && !bw_has_loops(loop->blocks[0]);
    if (loop->lanes > 0 || (is_simple && bw_most_turns(loop) > MOST_UNCOUNTED_TURNS && loop->turn_cost < 30))
        put_loop_in_strips(self, loop, begin, end);
    else
        put_plain_loop(self, loop, begin, end);
}

/* ---- Functions ---- */

static bool declare_room(void *context, bw_stmt *stmt) {
    bw_nest_printer *self = context;
    if (stmt->kind == BW_STMT_SCRATCH && stmt->memory->stack_bytes == 0)
        bw_put(self, "__attribute__((cleanup(bw_release_room))) bw_buffer *room%d = NULL;\n",
               stmt->memory->id);
    return true;
}

static void put_function_start(bw_nest_printer *self, const bw_block *body) {
    bw_put(self, ") {\nint64_t work_left = run->work_left;\n");
    bw_block_visit(body, declare_room, self);
}

static void put_function_end(bw_nest_printer *self) {
    bw_put(self, "run->work_left = work_left;\nreturn BW_OK;\n}\n");
}

static const char *qualifier_of(const bw_loop_nest *nest, const bw_memory *memory) {
    for (int i = 0; i < nest->array_count; i++) {
        const bw_memory *other = nest->arrays[i];
        if (other != memory && (other->is_written || memory->is_written) && bw_may_alias(nest, memory, other))
            return "";
    }
    return "restrict";
}

/* What a threaded loop uses from outside, by id. */
typedef struct captures {
    const bw_stmt *loop;
    const bw_stmt **values;
    const bw_memory **memories;
} captures;

static bool note_captures(void *context, bw_stmt *stmt) {
    const captures *found = context;
    for (int i = 0; i < stmt->arg_count; i++) {
        const bw_stmt *value = stmt->args[i];
        if (!bw_is_constant(value) && !bw_is_inside(value, found->loop->blocks[0]))
            found->values[value->id] = value;
    }
    for (int i = 0; i < stmt->access_count; i++) {
        const bw_memory *memory = stmt->accesses[i].memory;
        if (!bw_is_private(memory, found->loop)) found->memories[memory->id] = memory;
    }
    return true;
}

/* Writes each between `before` and `after`, with its type if asked. */
static void put_captures(bw_nest_printer *self, const captures *found, bool has_types, const char *before,
                         const char *after) {
    for (int i = 0; i < self->nest->memory_count; i++) {
        if (found->memories[i] == NULL) continue;
        if (has_types) bw_put(self, "char *%s ", qualifier_of(self->nest, found->memories[i]));
        bw_put(self, "%sm%d%s", before, i, after);
    }
    for (int i = 0; i < self->nest->stmt_count; i++) {
        if (found->values[i] == NULL) continue;
        const bool is_tally = found->values[i]->kind == BW_STMT_VARIABLE;
        if (has_types)
            bw_put(self, "bw_element_%s %s", bw_suffix(found->values[i]->dtype), is_tally ? "*" : "");
        bw_put(self, "%s%s%d%s", before, is_tally ? "tally" : "v", i, after);
    }
}

/* Writes a statement for each tally. The format takes its id twice. */
#define PUT_TALLIES(self, found, format)                                                                     \
    for (int id = 0; id < (self)->nest->stmt_count; id++)                                                    \
        if ((found)->values[id] != NULL && (found)->values[id]->kind == BW_STMT_VARIABLE)                    \
    bw_put(self, format, id, id)

static void define_task(bw_nest_printer *self, const captures *found) {
    const int id = found->loop->id;
    bw_text *caller = self->out;
    self->out = &self->printed->functions;
    bw_put(self, "BW_SHARED_CODE bw_status NEST(loop%d)(bw_nest_run *run, ", id);
    put_captures(self, found, true, "", ", ");
    bw_put(self, "int64_t begin, int64_t end");
    put_function_start(self, found->loop->blocks[0]);
    PUT_TALLIES(self, found, "int64_t v%d = 0; /* a share of tally%d */\n");
    put_turns(self, found->loop, "begin", "end");
    PUT_TALLIES(self, found, "__atomic_fetch_add(tally%d, v%d, __ATOMIC_RELAXED);\n");
    put_function_end(self);
    bw_put(self, "struct NEST(captured%d) {\n", id);
    put_captures(self, found, true, "", ";\n");
    bw_put(self,
           "};\nstatic bw_status NEST(task%d)(bw_nest_run *run, const void *given, int64_t begin, int64_t "
           "end) {\n",
           id);
    bw_put(self, "const struct NEST(captured%d) *captured = given;\nreturn NEST(loop%d)(run, ", id, id);
    put_captures(self, found, false, "captured->", ", ");
    bw_put(self, "begin, end);\n}\n");
    self->out = caller;
}

/* Writes the cost of one run of a block. It counts the turns of the loops whose lengths are known by then. */
static void put_cost(bw_nest_printer *self, const bw_block *block, const bw_block *threaded) {
    double fixed = 0.5;
    bw_put(self, "(");
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        fixed += bw_own_cost(stmt);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL && !stmt->blocks[i]->is_rare; i++) {
            if (stmt->counter != NULL && !bw_has_exit(stmt) && !bw_is_inside(stmt->args[0], threaded) &&
                !bw_is_inside(stmt->args[1], threaded))
                bw_put(self, "bw_turns(%s, %s)", ARG(0), ARG(1));
            else
                bw_put(self, "%d / 100.0",
                       (int)(100 * (bw_likely_runs(stmt->blocks[i]) < 1e6 ? bw_likely_runs(stmt->blocks[i])
                                                                          : 1e6)));
            bw_put(self, " * 100 / %d * ", (int)(100 * stmt->speedup));
            put_cost(self, stmt->blocks[i], threaded);
            bw_put(self, " + ");
        }
    }
    bw_put(self, "%d / 100.0)", (int)(100 * (fixed < 1e6 ? fixed : 1e6)));
}

static void put_threaded_call(bw_nest_printer *self, const captures *found) {
    const bw_stmt *stmt = found->loop;
    bw_put(self, "{\nconst double turn_cost = 100.0 / %d * ", (int)(100 * stmt->speedup));
    put_cost(self, stmt->blocks[0], stmt->blocks[0]);
    bw_put(self, ";\nrun->work_left = work_left;\n");
    PUT_TALLIES(self, found, "int64_t *const tally%d = &v%d;\n");
    bw_put(self, "if (bw_turns(%s, %s) * turn_cost < BW_SHARED_LOOP_COST) {\nBW_TRY(NEST(loop%d)(run, ",
           ARG(0), ARG(1), stmt->id);
    put_captures(self, found, false, "", ", ");
    bw_put(self,
           "%s, %s));\nwork_left = run->work_left;\n} else {\nconst struct NEST(captured%d) captured = {",
           ARG(0), ARG(1), stmt->id);
    put_captures(self, found, false, "", ", ");
    bw_put(self,
           "};\nBW_TRY(engine.nests->share(run, &(bw_shared_loop){NEST(task%d), &captured, %s, %s, "
           "turn_cost, %" PRIu64 ", %d}));\n",
           stmt->id, ARG(0), ARG(1), stmt->saved_arrays, number_node(self, stmt->counter->origin));
    bw_put(self, "work_left = 0;\n}\n}\n");
}

static void put_threaded_loop(bw_nest_printer *self, const bw_stmt *loop) {
    captures found = {loop, bw_calloc((size_t)self->nest->stmt_count, sizeof *found.values),
                      bw_calloc((size_t)self->nest->memory_count + 1, sizeof *found.memories)};
    self->out->failed |= found.values == NULL || found.memories == NULL;
    if (!self->out->failed) {
        bw_block_visit(loop->blocks[0], note_captures, &found);
        define_task(self, &found);
        put_threaded_call(self, &found);
    }
    bw_free(found.values);
    bw_free(found.memories);
}

/* ---- Statements ---- */

static void put_branch(bw_nest_printer *self, const bw_stmt *stmt) {
    const bool is_skewed = stmt->blocks[0]->is_rare || stmt->blocks[1]->is_rare;
    if (is_skewed)
        bw_put(self, "if (__builtin_expect(%s, %d)) {\n", ARG(0), stmt->blocks[1]->is_rare);
    else
        bw_put(self, "if (%s) {\n", ARG(0));
    put_block(self, stmt->blocks[0]);
    bw_put(self, "} else {\n");
    put_block(self, stmt->blocks[1]);
    bw_put(self, "}\n");
}

void bw_put_scalar_stmt(bw_nest_printer *self, const bw_stmt *stmt) {
    const char *suffix = bw_suffix(stmt->dtype);
    switch (stmt->kind) {
    case BW_STMT_VARIABLE:
        bw_put(self, "bw_element_%s v%d = 0;\n", suffix, stmt->id);
        break;
    case BW_STMT_GET:
        put_definition(self, stmt);
        bw_put(self, "%s;\n", ARG(0));
        break;
    case BW_STMT_SET:
        bw_put(self, "%s = %s;\n", ARG(0), ARG(1));
        break;
    case BW_STMT_TALLY:
        bw_put(self, "%s = bw_add_i64(%s, %s);\n", ARG(0), ARG(0), ARG(1));
        break;
    case BW_STMT_SCRATCH:
        put_scratch(self, stmt);
        break;
    case BW_STMT_LOAD:
        put_definition(self, stmt);
        bw_put(self, "*(bw_element_%s *)(m%d + %s)%s;\n", suffix, stmt->accesses->memory->id, ARG(0),
               stmt->dtype == BW_BOOL ? " != 0" : "");
        break;
    case BW_STMT_STORE:
        bw_put(self, "*(bw_element_%s *)(m%d + %s) = %s;\n", suffix, stmt->accesses->memory->id, ARG(0),
               ARG(1));
        break;
    case BW_STMT_DOT:
        put_definition(self, stmt);
        bw_put(self, "(bw_element_%s)engine.nests->dot(%d, %s, %s%s}, %s%s});\nwork_left -= %s;\n", suffix,
               stmt->dtype, ARG(0), vector_name(self, stmt, 0).text, ARG(2), vector_name(self, stmt, 1).text,
               ARG(4), ARG(0));
        break;
    case BW_STMT_REDUCE:
    case BW_STMT_APPLY:
        put_call(self, stmt);
        break;
    case BW_STMT_CHECK:
        bw_put(self, "if (BW_RARELY(!%s) && %s) ", ARG(0), ARG(1));
        put_failure(self, stmt);
        break;
    case BW_STMT_POSITION:
        bw_put(self, "int64_t v%d = %s;\nif (!bw_try_position(&v%d, %s)) ", stmt->id, ARG(0), stmt->id,
               ARG(1));
        put_failure(self, stmt);
        break;
    case BW_STMT_IF:
        put_branch(self, stmt);
        break;
    case BW_STMT_LOOP:
        if (stmt->is_threaded)
            put_threaded_loop(self, stmt);
        else
            put_turns(self, stmt, stmt->counter == NULL ? "" : ARG(0), stmt->counter == NULL ? "" : ARG(1));
        break;
    case BW_STMT_BREAK_UNLESS:
        bw_put(self, "if (!%s) break;\n", ARG(0));
        break;
    case BW_STMT_OUTPUT:
        bw_put(self, "outputs[%d].%s = %s;\n", stmt->variant, bw_scalar_member(stmt->args[0]->dtype), ARG(0));
        break;
    case BW_STMT_DECLINE:
        bw_put(self, "return BW_DECLINED;\n");
        break;
    default:
        put_pure(self, stmt);
    }
}

static void put_block(bw_nest_printer *self, const bw_block *block) {
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next)
        bw_put_scalar_stmt(self, stmt);
}

void bw_print_nest(const bw_loop_nest *nest, bw_printed_nest *printed) {
    bw_text whole = {0};
    bw_nest_printer printer = {nest, printed, .out = &whole}, *self = &printer;
    bw_put(self, "BW_SHARED_CODE bw_status NEST(run)(bw_nest_run *run, bw_scalar *outputs");
    for (int i = 0; i < nest->array_count; i++)
        bw_put(self, ", char *%s m%d", qualifier_of(nest, nest->arrays[i]), nest->arrays[i]->id);
    for (const bw_stmt *stmt = nest->body.first; stmt != NULL; stmt = stmt->next) {
        if (stmt->kind == BW_STMT_INPUT)
            bw_put(self, ", bw_element_%s v%d", bw_suffix(stmt->dtype), stmt->id);
    }
    put_function_start(self, &nest->body);
    for (int i = 0; i < nest->array_count; i++) {
        if (nest->arrays[i]->may_be_shared) bw_put(self, "BW_OTHERS_MAY_WRITE(m%d);\n", nest->arrays[i]->id);
    }
    put_block(self, &nest->body);
    put_function_end(self);
    bw_text_move(&printed->functions, &whole);
}
