/* The turns of a loop side by side, as loops/passes/lanes.h describes. A bool is a mask, and so is the set of
 * lanes that are active in a block. */
#include "codegen/nests/printer.h"

#include "loops/passes/costs.h"
#include "loops/passes/lanes.h"
#include "loops/ranges.h"

enum { MOST_UNCOUNTED_TURNS = 16 };

static void put_block(bw_nest_printer *self, const bw_block *block);

static bw_variation variation_of(const bw_nest_printer *self, const bw_stmt *value) {
    return bw_variation_in(self->lanes, value);
}

static bool is_masked(const bw_nest_printer *self, const bw_block *block) {
    return bw_is_masked(block, self->lanes->blocks[0]);
}

static bw_phrase active_in(const bw_nest_printer *self, const bw_block *block) {
    if (!is_masked(self, block)) return bw_say("(~(lanes_b8){0})");
    while (!block->owner->is_divergent)
        block = block->parent;
    return bw_say("active%d_%d", block->owner->id, block != block->owner->blocks[0]);
}

static bw_phrase vector_name(const bw_nest_printer *self, const bw_stmt *value) {
    if (variation_of(self, value) == BW_VARYING) return bw_say("w%d", value->id);
    if (variation_of(self, value) == BW_LINEAR) return bw_say("BW_RAMP(v%d, d%d)", value->id, value->id);
    if (value->dtype == BW_BOOL) return bw_say("BW_SPREAD_MASK(%s)", bw_scalar_name(self, value).text);
    return bw_say("BW_SPREAD(%s, %s)", bw_suffix(value->dtype), bw_scalar_name(self, value).text);
}

#define VECTOR(position) vector_name(self, stmt->args[position]).text
#define IN_LANE(position) bw_scalar_name(self, stmt->args[position]).text

static void put_definition(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_put(self, "const lanes_%s w%d = ", bw_suffix(stmt->dtype), stmt->id);
}

/* ---- Arithmetic ---- */

/* Of the arguments a, b and c, whose type is T. U is the unsigned type of their width, and E their element's.
 */
static const char *const common_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_bitwise_and] = "a & b",       [BW_SCALAR_bitwise_or] = "a | b",
    [BW_SCALAR_bitwise_xor] = "a ^ b",       [BW_SCALAR_invert] = "~a",
    [BW_SCALAR_equal] = "BW_MASK(a == b)",   [BW_SCALAR_not_equal] = "BW_MASK(a != b)",
    [BW_SCALAR_less] = "BW_MASK(a < b)",     [BW_SCALAR_less_equal] = "BW_MASK(a <= b)",
    [BW_SCALAR_where] = "BW_BLEND(a, b, c)",
};

static const char *const integer_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_add] = "(T)((U)a + (U)b)",
    [BW_SCALAR_subtract] = "(T)((U)a - (U)b)",
    [BW_SCALAR_multiply] = "(T)((U)a * (U)b)",
    [BW_SCALAR_negative] = "(T)(-(U)a)",
    [BW_SCALAR_absolute] = "BW_BLEND(a < 0, (T)(-(U)a), a)",
    [BW_SCALAR_maximum] = "BW_BLEND(a > b, a, b)",
    [BW_SCALAR_minimum] = "BW_BLEND(a < b, a, b)",
    [BW_SCALAR_left_shift] = "(T)((U)a << (U)(b & (8 * sizeof(E) - 1)))",
    [BW_SCALAR_right_shift] = "a >> (b & (8 * sizeof(E) - 1))",
};

static const char *const float_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_add] = "a + b",
    [BW_SCALAR_subtract] = "a - b",
    [BW_SCALAR_multiply] = "a * b",
    [BW_SCALAR_chain] = "(T)((U)(a * b) & (U)((a != 0) & (b != 0)))",
    [BW_SCALAR_divide] = "a / b",
    [BW_SCALAR_reciprocal] = "1 / a",
    [BW_SCALAR_negative] = "-a",
    [BW_SCALAR_absolute] = "BW_MAGNITUDE(a)",
    [BW_SCALAR_maximum] = "BW_BLEND((a != a) | (a > b), a, b)",
    [BW_SCALAR_minimum] = "BW_BLEND((a != a) | (a < b), a, b)",
    [BW_SCALAR_isnan] = "BW_MASK(a != a)",
    [BW_SCALAR_isinf] = "BW_MASK(BW_MAGNITUDE(a) == (E)__builtin_inf())",
    [BW_SCALAR_isfinite] = "BW_MASK(BW_MAGNITUDE(a) < (E)__builtin_inf())",
};

/* A function of kernels/math takes whole vectors, of which the lanes may be a part. */
static void put_vector_function(bw_nest_printer *self, const bw_stmt *stmt, const char *name) {
    const char *suffix = bw_suffix(stmt->dtype);
    bw_put(self, "BW_RESIZE(T, bw_v%s_%s(", name, suffix);
    for (int i = 0; i < stmt->arg_count; i++)
        bw_put(self, "%sBW_RESIZE(bw_v%s, %c)", i > 0 ? ", " : "", suffix, 'a' + i);
    bw_put(self, "))");
}

static void put_vector_cast(bw_nest_printer *self, const bw_stmt *stmt) {
    if (stmt->dtype == BW_BOOL)
        bw_put(self, "BW_MASK(a != 0)");
    else if (stmt->args[0]->dtype == BW_BOOL)
        bw_put(self, "BW_CONVERT(%s, BW_CONVERT(i%d, a) & 1)", bw_suffix(stmt->dtype),
               bw_dtype_is_float(stmt->dtype) ? 32 : 8 * (int)bw_dtype_size(stmt->dtype));
    else
        bw_put(self, "BW_CONVERT(%s, a)", bw_suffix(stmt->dtype));
}

static void put_vector_expression(bw_nest_printer *self, const bw_stmt *stmt) {
    const bw_dtype from = stmt->args[stmt->arg_count - 1]->dtype;
    bw_put(self, "({ typedef lanes_%s T; typedef lanes_u%d U; typedef bw_element_%s E;", bw_suffix(from),
           8 * (int)bw_dtype_size(from), bw_suffix(from));
    for (int i = 0; i < stmt->arg_count; i++)
        bw_put(self, " const lanes_%s %c = %s;", bw_suffix(stmt->args[i]->dtype), 'a' + i, VECTOR(i));
    const char *const *own = bw_dtype_is_float(from) ? float_expressions : integer_expressions;
    if (stmt->kind == BW_STMT_CAST)
        put_vector_cast(self, stmt);
    else if (stmt->kind == BW_STMT_FMA)
        put_vector_function(self, stmt, "fma");
    else if (common_expressions[stmt->variant] != NULL || own[stmt->variant] != NULL)
        bw_put(self, "%s", (own[stmt->variant] != NULL ? own : common_expressions)[stmt->variant]);
    else
        put_vector_function(self, stmt, bw_scalar_op_name((bw_scalar_op)stmt->variant));
    bw_put(self, "; })");
}

static void put_varying_arithmetic(bw_nest_printer *self, const bw_stmt *stmt) {
    put_definition(self, stmt);
    if (bw_has_vector_form(stmt)) {
        put_vector_expression(self, stmt);
    } else {
        bw_phrase arguments[3];
        for (int i = 0; i < stmt->arg_count; i++)
            arguments[i] = bw_scalar_name(self, stmt->args[i]);
        bw_put(self, "BW_EACH_LANE(%s, %s%s(", bw_suffix(stmt->dtype), stmt->dtype == BW_BOOL ? "-" : "",
               bw_dtype_is_float(stmt->dtype) ? "" : "bw_pinned");
        bw_put_pure_expression(self, stmt, arguments);
        bw_put(self, "))");
    }
    bw_put(self, ";\n");
}

static void put_linear(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_phrase firsts[2], steps[2];
    for (int i = 0; i < 2; i++) {
        const bw_stmt *arg = stmt->args[i];
        const bool is_linear = variation_of(self, arg) == BW_LINEAR;
        firsts[i] = is_linear ? bw_say("v%d", arg->id) : bw_scalar_name(self, arg);
        steps[i] = is_linear                             ? bw_say("d%d", arg->id)
                   : stmt->variant == BW_SCALAR_multiply ? firsts[i]
                                                         : bw_say("0");
    }
    bw_put(self, "const int64_t v%d = ", stmt->id);
    bw_put_pure_expression(self, stmt, firsts);
    bw_put(self, ", d%d = ", stmt->id);
    bw_put_pure_expression(self, stmt, steps);
    bw_put(self, ";\n");
}

/* ---- Memory ---- */

static bw_phrase private_element(const bw_nest_printer *self, const bw_stmt *stmt) {
    return bw_say("room%d[(uint64_t)%s / %d]", stmt->accesses->memory->id, IN_LANE(0),
                  (int)bw_dtype_size(stmt->dtype));
}

/* The address in `lane`. An idle lane gets that of a spare element, and so needs no branch. */
static void put_address(bw_nest_printer *self, const bw_stmt *stmt, const char *suffix) {
    bw_put(self, "(bw_element_%s *)", suffix);
    if (is_masked(self, stmt->block))
        bw_put(self, "bw_address_if(%s[lane], m%d, %s, &spare)", active_in(self, stmt->block).text,
               stmt->accesses->memory->id, IN_LANE(0));
    else
        bw_put(self, "(m%d + %s)", stmt->accesses->memory->id, IN_LANE(0));
}

static bw_phrase lowest_address(const bw_stmt *stmt) {
    const bw_stmt *offset = stmt->args[0];
    return bw_say("m%d + v%d + %s", stmt->accesses->memory->id, offset->id,
                  offset->step < 0 ? bw_say("(LANES - 1) * d%d", offset->id).text : "0");
}

/* In memory, a bool is a byte. */
static const char *stored_suffix(const bw_stmt *stmt) {
    return bw_suffix(stmt->dtype == BW_BOOL ? BW_UINT8 : stmt->dtype);
}

static void put_load(bw_nest_printer *self, const bw_stmt *stmt) {
    const char *suffix = stored_suffix(stmt);
    put_definition(self, stmt);
    if (bw_is_private(stmt->accesses->memory, self->lanes)) {
        bw_put(self, "%s;\n", private_element(self, stmt).text);
        return;
    }
    const bool is_contiguous = bw_is_contiguous(self->lanes, stmt), rises = stmt->args[0]->step > 0;
    bw_put(self, stmt->dtype == BW_BOOL ? "BW_MASK(0 != " : "(");
    if (is_contiguous && !is_masked(self, stmt->block)) {
        bw_put(self, "%s(BW_LOAD(%s, %s))", rises ? "" : "BW_REVERSE", suffix, lowest_address(stmt).text);
    } else if (is_contiguous && rises) {
        bw_put(self, "BW_LOAD_ACTIVE(%s, %s, %s)", suffix, lowest_address(stmt).text,
               active_in(self, stmt->block).text);
    } else {
        bw_put(self, "BW_EACH_LANE(%s, *", suffix);
        put_address(self, stmt, suffix);
        bw_put(self, ")");
    }
    bw_put(self, ");\n");
}

/* Gives the active lanes of a variable, which is declared in `home`, a new value. */
static void put_assignment(bw_nest_printer *self, const char *variable, const bw_block *home,
                           const bw_stmt *stmt) {
    if (bw_is_masked(stmt->block, home))
        bw_put(self, "%s = BW_BLEND(%s, %s, %s);\n", variable, active_in(self, stmt->block).text, VECTOR(1),
               variable);
    else
        bw_put(self, "%s = %s;\n", variable, VECTOR(1));
}

static void put_store(bw_nest_printer *self, const bw_stmt *stmt) {
    const bw_memory *memory = stmt->accesses->memory;
    if (bw_is_private(memory, self->lanes)) {
        put_assignment(self, private_element(self, stmt).text, memory->declaration->block, stmt);
    } else if (bw_is_contiguous(self->lanes, stmt) && !is_masked(self, stmt->block)) {
        bw_put(self, "BW_STORE(%s, %s(", lowest_address(stmt).text,
               stmt->args[0]->step > 0 ? "" : "BW_REVERSE");
        bw_put(self, stmt->dtype == BW_BOOL ? "BW_CONVERT(u8, %s & 1)));\n" : "%s));\n", VECTOR(1));
    } else {
        bw_put(self, "BW_FOR_LANES *");
        put_address(self, stmt, stored_suffix(stmt));
        bw_put(self, " = %s;\n", IN_LANE(1));
    }
}

static void put_dot(bw_nest_printer *self, const bw_stmt *stmt) {
    const char *suffix = bw_suffix(stmt->dtype);
    bw_put(self, "if (BW_RARELY(%s > BW_DOT_SLICE)) goto one_by_one_%d;\n", IN_LANE(0), self->lanes->id);
    put_definition(self, stmt);
    bw_put(self, "BW_RESIZE(lanes_%s, bw_dot_across_%s(%s", suffix, suffix, IN_LANE(0));
    for (int i = 0; i < 2; i++) {
        const bw_stmt *offset = stmt->args[1 + 2 * i];
        const bool is_uniform = variation_of(self, offset) == BW_UNIFORM;
        bw_put(self, ", (bw_strided_run){m%d + %s, %s}, %s", stmt->accesses[i].memory->id,
               is_uniform ? IN_LANE(1 + 2 * i) : bw_say("v%d", offset->id).text, IN_LANE(2 + 2 * i),
               is_uniform ? "0" : "LANES");
    }
    bw_put(self, "));\n");
}

/* ---- Checks and control ---- */

static void put_trouble(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_put(self, " & %s))) goto one_by_one_%d;\n", active_in(self, stmt->block).text, self->lanes->id);
}

static void put_position(bw_nest_printer *self, const bw_stmt *stmt) {
    put_definition(self, stmt);
    bw_put(self, "({ const lanes_i64 a = %s; a + (%s & (a < 0)); });\n", VECTOR(0), VECTOR(1));
    bw_put(self, "if (BW_RARELY(BW_ANY(((w%d < 0) | (w%d >= %s))", stmt->id, stmt->id, VECTOR(1));
    put_trouble(self, stmt);
}

static void put_apply(bw_nest_printer *self, const bw_stmt *stmt) {
    bw_put(self, "lanes_%s w%d = {0};\nfor (int lane = 0; lane < LANES; lane++) {\n", bw_suffix(stmt->dtype),
           stmt->id);
    bw_put(self, "bw_scalar result;\nif (!%s[lane]) continue;\nif (BW_RARELY(",
           active_in(self, stmt->block).text);
    bw_put_apply(self, stmt);
    bw_put(self, " != BW_OK)) goto one_by_one_%d;\nw%d[lane] = %sresult.%s;\n}\n", self->lanes->id, stmt->id,
           stmt->dtype == BW_BOOL ? "-" : "", bw_scalar_member(stmt->dtype));
}

/* Whether it does no harm, and takes less time than a mispredicted branch, if no lane is active. */
static bool may_run_in_vain(const bw_nest_printer *self, const bw_block *block) {
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        const bool is_local =
            bw_is_pure(stmt) || (stmt->kind >= BW_STMT_VARIABLE && stmt->kind <= BW_STMT_SET);
        const bool heeds_mask = stmt->variation == BW_VARYING && stmt->access_count == 1 &&
                                !bw_is_private(stmt->accesses->memory, self->lanes);
        if (!is_local && !heeds_mask) return false;
    }
    return bw_block_cost(block) < 12 && !block->is_rare;
}

static void put_branch(bw_nest_printer *self, const bw_stmt *stmt) {
    for (int side = 0; side < 2; side++) {
        const bw_block *block = stmt->blocks[side];
        if (block->first == NULL) continue;
        if (!stmt->is_divergent) {
            bw_put(self, "if (%s%s) ", side == 0 ? "" : "!", IN_LANE(0));
        } else {
            const bw_phrase active = active_in(self, block);
            bw_put(self, "const lanes_b8 %s = %s & %s%s;\n", active.text, active_in(self, stmt->block).text,
                   side == 0 ? "" : "~", VECTOR(0));
            if (!may_run_in_vain(self, block))
                bw_put(self, "if (%s(BW_ANY(%s))) ", block->is_rare ? "BW_RARELY" : "", active.text);
        }
        bw_put(self, "{\n");
        put_block(self, block);
        bw_put(self, "}\n");
    }
}

static void put_narrowing(bw_nest_printer *self, const bw_block *body, const char *test) {
    const bw_phrase active = active_in(self, body);
    bw_put(self, "%s &= %s;\nif (!BW_ANY(%s)) break;\n", active.text, test, active.text);
}

static void put_loop(bw_nest_printer *self, const bw_stmt *stmt) {
    const bw_block *body = stmt->blocks[0];
    const int counter = stmt->counter == NULL ? -1 : stmt->counter->id;
    if (stmt->is_divergent)
        bw_put(self, "lanes_b8 %s = %s;\n", active_in(self, body).text, active_in(self, stmt->block).text);
    if (counter < 0) {
        bw_put(self, "for (;;) {\n");
    } else if (variation_of(self, stmt->args[1]) == BW_UNIFORM) {
        if (bw_most_turns(stmt) <= 4 && !bw_has_loops(body)) bw_put(self, "BW_UNROLL ");
        bw_put(self, "for (int64_t v%d = %s; v%d < %s; v%d++) {\n", counter, IN_LANE(0), counter, IN_LANE(1),
               counter);
    } else {
        bw_put(self, "const lanes_i64 end%d = %s;\nfor (int64_t v%d = %s;; v%d++) {\n", stmt->id, VECTOR(1),
               counter, IN_LANE(0), counter);
        put_narrowing(self, body, bw_say("BW_SPREAD(i64, v%d) < end%d", counter, stmt->id).text);
    }
    const bw_phrase giving_up =
        bw_say("if (++polls > BW_MOST_POLLS_IN_LANES) goto one_by_one_%d;\n", self->lanes->id);
    if (bw_most_turns(stmt) > MOST_UNCOUNTED_TURNS || bw_has_loops(body))
        bw_put_nest_work(self, "1", stmt->turn_cost, bw_may_give_up(stmt, self->lanes) ? giving_up.text : "");
    put_block(self, body);
    bw_put(self, "}\n");
}

static void put_varying(bw_nest_printer *self, const bw_stmt *stmt) {
    switch (stmt->kind) {
    case BW_STMT_VARIABLE:
        bw_put(self, "lanes_%s w%d = {0};\n", bw_suffix(stmt->dtype), stmt->id);
        break;
    case BW_STMT_GET:
        put_definition(self, stmt);
        bw_put(self, "%s;\n", VECTOR(0));
        break;
    case BW_STMT_LOAD:
        put_load(self, stmt);
        break;
    case BW_STMT_STORE:
        put_store(self, stmt);
        break;
    case BW_STMT_CHECK:
        bw_put(self, "if (BW_RARELY(BW_ANY(~%s & %s", VECTOR(0), VECTOR(1));
        put_trouble(self, stmt);
        break;
    case BW_STMT_POSITION:
        put_position(self, stmt);
        break;
    case BW_STMT_DOT:
        put_dot(self, stmt);
        break;
    case BW_STMT_APPLY:
        put_apply(self, stmt);
        break;
    default:
        put_varying_arithmetic(self, stmt);
    }
}

static void put_stmt(bw_nest_printer *self, const bw_stmt *stmt) {
    if (stmt->kind == BW_STMT_IF) {
        put_branch(self, stmt);
    } else if (stmt->kind == BW_STMT_LOOP) {
        put_loop(self, stmt);
    } else if (stmt->kind == BW_STMT_BREAK_UNLESS && stmt->block->owner->is_divergent) {
        put_narrowing(self, stmt->block, VECTOR(0));
    } else if (stmt->kind == BW_STMT_SET && variation_of(self, stmt->args[0]) == BW_VARYING) {
        put_assignment(self, VECTOR(0), stmt->args[0]->block, stmt);
    } else if (stmt->kind == BW_STMT_TALLY && variation_of(self, stmt->args[0]) == BW_VARYING) {
        bw_put(self, "%s = (lanes_i64)((lanes_u64)%s + (lanes_u64)(%s & %s));\n", VECTOR(0), VECTOR(0),
               VECTOR(1), active_in(self, stmt->block).text);
    } else if (stmt->kind == BW_STMT_SCRATCH) {
        const bw_dtype part = bw_dtype_part(stmt->memory->dtype);
        bw_put(self, "lanes_%s room%d[%" PRId64 "];\n", bw_suffix(part), stmt->memory->id,
               stmt->memory->stack_bytes / bw_dtype_size(part));
    } else if (stmt->variation == BW_UNIFORM) {
        bw_put_scalar_stmt(self, stmt);
    } else if (stmt->variation == BW_LINEAR) {
        put_linear(self, stmt);
    } else {
        put_varying(self, stmt);
    }
}

static void put_block(bw_nest_printer *self, const bw_block *block) {
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        if (!stmt->is_serial) put_stmt(self, stmt);
    }
}

static void put_tail(bw_nest_printer *self) {
    self->is_in_tail = true;
    bw_put(self, "for (int lane = 0; lane < LANES; lane++) {\n");
    for (const bw_stmt *stmt = self->lanes->blocks[0]->first; stmt != NULL; stmt = stmt->next) {
        if (stmt->is_serial) bw_put_scalar_stmt(self, stmt);
    }
    bw_put(self, "}\n");
    self->is_in_tail = false;
}

void bw_put_lanes(bw_nest_printer *self, const bw_stmt *loop) {
    const int counter = loop->counter->id;
    self->lanes = loop;
    bw_put(self, "for (; stop - v%d >= %d; v%d += %d) {\n", counter, loop->lanes, counter, loop->lanes);
    bw_put(self,
           "BW_DECLARE_LANES(%d, int%d_t)\nconst int64_t d%d = 1;\nint polls = 0;\nbw_scalar spare = {0};\n",
           loop->lanes, 8 * self->nest->setting.vector_bytes / loop->lanes, counter);
    put_block(self, loop->blocks[0]);
    put_tail(self);
    bw_put(self, "}\none_by_one_%d:\n", loop->id);
    self->lanes = NULL;
}
