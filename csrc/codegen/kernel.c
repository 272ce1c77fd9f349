/* A row takes a few *passes*: a step that needs a reduction's result starts a new one. Within a pass, values
 * stay in registers: `x7` is that of step 7. Values for the whole row, `r7`, are computed between passes.
 *
 * A pass over floats of one dtype and bools, or of sums and products of one complex dtype, is written with
 * vectors. Any other is left to the compiler. */
#include "codegen/kernel.h"

#include "codegen/emitter.h"
#include "fuse/roles.h"

/* Below this, putting a vector together costs more than it saves. */
#define SHORTEST_VECTOR_ROW 8
#define SHORTEST_INTERLEAVED_ROW 32
#define ROUGH_BLOCK 256
#define NO_VECTORS BW_BOOL
/* A group that reads and writes this much leaves little of its result in any cache. */
#define STREAMED_BYTES (32.0 * 1024 * 1024)

typedef struct step_plan {
    int pass;    /* that computes it, or before which a row's value is computed */
    int scratch; /* the row that keeps it for later passes, or -1 */
    int output;  /* the operand that it is stored to, or -1 */
} step_plan;

typedef struct kernel_writer {
    bw_text *out;
    const bw_group *group;
    const bw_group_step *steps;
    step_plan plans[BW_GROUP_STEPS];
    bw_dtype vectors[BW_GROUP_STEPS]; /* by pass: the dtype of their lanes, or NO_VECTORS */
    bool is_slow[BW_GROUP_STEPS];     /* by pass: whether it has a vector function */
    int64_t length;                   /* or -1 */
    int pass_count, scratch_rows;
    bool streams;               /* its inputs are fetched ahead, and its outputs may bypass the caches */
    const bw_group_step *rough; /* a length that is not computed in the loop being written, or NULL */
    int limit;                  /* the step that it is compared with */
} kernel_writer;

/* Of the arguments a, b and c. A bool is a mask. Other ops on floats go lane by lane. */
static const char *const float_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_add] = "a + b",
    [BW_SCALAR_subtract] = "a - b",
    [BW_SCALAR_multiply] = "a * b",
    [BW_SCALAR_chain] = "(BW_VBITS)(a * b) & (BW_VBITS)((a != 0) & (b != 0))",
    [BW_SCALAR_divide] = "a / b",
    [BW_SCALAR_maximum] = "BW_TYPED(bw_vselect)((BW_VBITS)(a != a), a, BW_TYPED(bw_vmax)(a, b))",
    [BW_SCALAR_minimum] = "BW_TYPED(bw_vselect)((BW_VBITS)(a != a), a, BW_TYPED(bw_vmin)(a, b))",
    [BW_SCALAR_equal] = "a == b",
    [BW_SCALAR_not_equal] = "a != b",
    [BW_SCALAR_less] = "a < b",
    [BW_SCALAR_less_equal] = "a <= b",
    [BW_SCALAR_greater] = "a > b",
    [BW_SCALAR_greater_equal] = "a >= b",
    [BW_SCALAR_isnan] = "a != a",
    [BW_SCALAR_negative] = "-a",
    [BW_SCALAR_absolute] = "BW_TYPED(bw_vabs)(a)",
    [BW_SCALAR_reciprocal] = "1 / a",
    [BW_SCALAR_where] = "BW_TYPED(bw_vselect)(a, b, c)",
};

static const char *const mask_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_bitwise_and] = "a & b", [BW_SCALAR_multiply] = "a & b",    [BW_SCALAR_bitwise_or] = "a | b",
    [BW_SCALAR_add] = "a | b",         [BW_SCALAR_bitwise_xor] = "a ^ b", [BW_SCALAR_invert] = "~a",
};

static const char *const complex_expressions[BW_SCALAR_OP_COUNT] = {
    [BW_SCALAR_add] = "a + b",
    [BW_SCALAR_subtract] = "a - b",
    [BW_SCALAR_multiply] = "BW_TYPED(bw_vmultiply)(a, b)",
    [BW_SCALAR_chain] = "BW_TYPED(bw_vchain)(a, b)",
    [BW_SCALAR_negative] = "-a",
    [BW_SCALAR_conjugate] = "BW_TYPED(bw_vconjugate)(a)",
};

static const char *const *expressions_for(bw_dtype dtype) {
    if (bw_dtype_is_complex(dtype)) return complex_expressions;
    return dtype == BW_BOOL ? mask_expressions : float_expressions;
}

/* ---- Planning ---- */

/* Whether a step is computed in a pass. Loads and spreads are just repeated wherever they are needed. */
static bool is_in_pass(const bw_group_step *step) {
    return !step->per_row && step->action != BW_GROUP_LOAD && step->action != BW_GROUP_SPREAD;
}

static bool is_uniform(const kernel_writer *self, const bw_group_step *step) {
    if (step->action == BW_GROUP_LOAD) return self->group->operands[step->operand].per_row;
    return step->per_row || step->action == BW_GROUP_SPREAD;
}

static bw_dtype argument_dtype(const kernel_writer *self, const bw_group_step *step) {
    return self->steps[step->arguments[step->argument_count - 1]].dtype;
}

/* Steps keep their order from pass to pass, so no input is overwritten before its last use. */
static void assign_passes(kernel_writer *self) {
    int current = 0;
    for (int i = 0; i < self->group->step_count; i++) {
        const bw_group_step *step = &self->steps[i];
        int pass = is_in_pass(step) ? current : 0;
        for (int k = 0; k < step->argument_count; k++) {
            const int argument = step->arguments[k];
            const int ready =
                self->plans[argument].pass + (step->per_row && is_in_pass(&self->steps[argument]));
            if (ready > pass) pass = ready;
        }
        if (is_in_pass(step)) current = pass;
        self->plans[i] = (step_plan){.pass = pass, .scratch = -1, .output = -1};
        if (step->action == BW_GROUP_STORE) self->plans[step->arguments[0]].output = step->operand;
        if (pass >= self->pass_count) self->pass_count = pass + 1;
    }
}

/* False if a reduction's argument is nowhere in memory, or is float16, whose rows the engine reduces. */
static bool assign_scratch(kernel_writer *self) {
    for (int i = 0; i < self->group->step_count; i++) {
        const bw_group_step *step = &self->steps[i];
        for (int k = 0; k < step->argument_count; k++) {
            const bw_group_step *argument = &self->steps[step->arguments[k]];
            step_plan *plan = &self->plans[step->arguments[k]];
            if (step->action == BW_GROUP_REDUCE && is_uniform(self, argument)) return false;
            if (step->action == BW_GROUP_REDUCE && step->dtype == BW_FLOAT16) return false;
            if (is_in_pass(argument) && plan->pass < self->plans[i].pass && plan->output < 0 &&
                plan->scratch < 0) {
                plan->scratch = self->scratch_rows;
                self->scratch_rows += bw_dtype_words(argument->dtype);
            }
        }
    }
    return true;
}

static bool has_vector_code(const kernel_writer *self, const bw_group_step *step, bw_dtype lanes) {
    const bw_dtype from = argument_dtype(self, step);
    if (bw_dtype_is_complex(lanes))
        return step->dtype == lanes && from == lanes &&
               (step->action != BW_GROUP_MAP || complex_expressions[step->variant] != NULL);
    if ((step->dtype != lanes && step->dtype != BW_BOOL) || (from != lanes && from != BW_BOOL)) return false;
    if (step->action != BW_GROUP_MAP) return true;
    if (from == BW_BOOL) return mask_expressions[step->variant] != NULL;
    return step->dtype == lanes || float_expressions[step->variant] != NULL;
}

/* False if the pass would hold a vector function, or a slow one beside quick ones, in a scalar loop. */
static bool choose_vectors(kernel_writer *self, int pass) {
    bw_dtype lanes = NO_VECTORS;
    bool fits = true, has_kind[BW_LOOP_SERIAL + 1] = {false};
    for (int i = 0; i < self->group->step_count; i++) {
        const bw_group_step *step = &self->steps[i];
        if (!is_in_pass(step) || self->plans[i].pass != pass) continue;
        const bw_dtype from = argument_dtype(self, step);
        if (bw_dtype_is_float(bw_dtype_part(from))) lanes = from;
        if (step->action == BW_GROUP_MAP) has_kind[bw_loop_kind_of(step->variant, step->dtype)] = true;
    }
    for (int i = 0; i < self->group->step_count; i++) {
        const bw_group_step *step = &self->steps[i];
        if (is_in_pass(step) && self->plans[i].pass == pass) fits &= has_vector_code(self, step, lanes);
    }
    const bool is_short = self->length >= 0 && self->length < SHORTEST_VECTOR_ROW;
    if (!fits || (is_short && !has_kind[BW_LOOP_VECTOR])) lanes = NO_VECTORS;
    self->vectors[pass] = lanes;
    self->is_slow[pass] = has_kind[BW_LOOP_VECTOR];
    return lanes != NO_VECTORS || is_short || !(has_kind[BW_LOOP_VECTOR] || has_kind[BW_LOOP_SERIAL]);
}

static bool is_vast(const bw_group *group) {
    if (group->needs_whole_rows || group->has_partials || bw_group_sink(group) != NULL) return false;
    double bytes = 0;
    for (int i = 0; i < group->operand_count; i++) {
        if (group->operands[i].axes == bw_long_axes(&group->domain))
            bytes += (double)bw_type_count(&group->domain) * (double)bw_dtype_size(group->operands[i].dtype);
    }
    return bytes >= STREAMED_BYTES;
}

/* ---- Scalars ---- */

/* Where the elements of a step are, once its pass is over. */
static bw_phrase memory_of(const kernel_writer *self, int position) {
    const step_plan *plan = &self->plans[position];
    if (self->steps[position].action == BW_GROUP_LOAD) return bw_say("p%d", self->steps[position].operand);
    return plan->output >= 0 ? bw_say("p%d", plan->output) : bw_say("kept%d", position);
}

/* A complex element is read and written by its parts, or gcc would not vectorise the loop. */
static bw_phrase part_of_element(bw_phrase memory, bw_dtype dtype, int part) {
    return bw_say("((bw_element_%s *)%s)[2 * i + %d]", bw_suffix(bw_dtype_part(dtype)), memory.text, part);
}

static void put_element_read(const kernel_writer *self, bw_phrase memory, bw_dtype dtype) {
    if (bw_dtype_is_complex(dtype))
        bw_put(self, "__builtin_complex(%s, %s)", part_of_element(memory, dtype, 0).text,
               part_of_element(memory, dtype, 1).text);
    else
        bw_put(self, "%s[i]", memory.text);
}

static void put_element_write(const kernel_writer *self, bw_phrase memory, bw_dtype dtype, bw_phrase value) {
    if (bw_dtype_is_complex(dtype))
        bw_put(self, "%s = __real__ %s, %s = __imag__ %s;\n", part_of_element(memory, dtype, 0).text,
               value.text, part_of_element(memory, dtype, 1).text, value.text);
    else
        bw_put(self, "%s[i] = %s;\n", memory.text, value.text);
}

/* Writes a step on single values, named with `prefix`. */
static void put_scalar_step(const kernel_writer *self, int position, char prefix) {
    const bw_group_step *step = &self->steps[position];
    bw_phrase arguments[3];
    for (int k = 0; k < step->argument_count; k++)
        arguments[k] = bw_say("%c%d", prefix, step->arguments[k]);
    if (step->action == BW_GROUP_STORE) {
        if (step->per_row)
            bw_put(self, "p%d[0] = %s;\n", step->operand, arguments[0].text);
        else
            put_element_write(self, bw_say("p%d", step->operand), step->dtype, arguments[0]);
        return;
    }
    bw_put(self, "const bw_element_%s %c%d = ", bw_suffix(step->dtype), prefix, position);
    if (step->action == BW_GROUP_LOAD)
        bw_put(self, "p%d[0]", step->operand);
    else if (step->action == BW_GROUP_SPREAD)
        bw_put(self, "%s", arguments[0].text);
    else if (step->action == BW_GROUP_CAST)
        bw_put(self, "bw_cast_to_%s_%s(%s)", bw_suffix(step->dtype), bw_suffix(argument_dtype(self, step)),
               arguments[0].text);
    else if (step == self->rough)
        bw_put(self, "bw_rough_length_%s(%s, r%d)", bw_suffix(argument_dtype(self, step)), arguments[0].text,
               self->limit);
    else if (step->variant == BW_SCALAR_where && bw_dtype_is_complex(step->dtype))
        bw_put(self, "bw_blend_%s(%s, %s, %s)", bw_suffix(step->dtype), arguments[0].text, arguments[1].text,
               arguments[2].text);
    else
        bw_put_scalar_op(self->out, step->variant, argument_dtype(self, step), arguments,
                         step->argument_count);
    bw_put(self, ";\n");
}

static void put_reduction(const kernel_writer *self, int position) {
    const bw_group_step *step = &self->steps[position];
    const bw_combiner combiner = (bw_combiner)step->variant;
    const char *suffix = bw_suffix(step->dtype);
    const bw_phrase row = memory_of(self, step->arguments[0]);
    const bw_phrase first =
        combiner > BW_PRODUCT ? bw_say("%s[0]", row.text) : bw_say("%d", combiner == BW_PRODUCT);
    bw_put(self, "bw_element_%s r%d = %s;\n", suffix, position, first.text);

    bw_phrase term = bw_say("%s[i]", row.text);
    if (step->dtype == BW_BOOL)
        term = bw_say("bw_row_truth(%s, length, %d)", row.text, combiner == BW_SUM || combiner == BW_MAXIMUM);
    else if (combiner == BW_SUM && bw_dtype_is_inexact(step->dtype))
        term = bw_say("bw_row_sum_%s(%s, length)", suffix, row.text);
    else if (!bw_dtype_is_float(step->dtype) || combiner == BW_PRODUCT)
        bw_put(self, "for (int64_t i = 0; i < length; i++) ");
    else
        term = bw_say("bw_row_extreme_%s(%s, length, %d)", suffix, row.text, combiner == BW_MAXIMUM);
    bw_put(self, "r%d = bw_%s_%s(r%d, %s);\n", position, bw_scalar_op_name(bw_combiner_op(combiner)), suffix,
           position, term.text);
}

static void put_row_values(const kernel_writer *self, int pass) {
    for (int i = 0; i < self->group->step_count; i++) {
        if (self->plans[i].pass != pass || !is_uniform(self, &self->steps[i])) continue;
        if (self->steps[i].action == BW_GROUP_REDUCE)
            put_reduction(self, i);
        else
            put_scalar_step(self, i, 'r');
    }
}

/* ---- Vectors. `n` lanes are in use. A turn may take several, whose values are x7[0], x7[1], ... ---- */

static const char *kind_of(const bw_group_step *step) {
    return step->dtype == BW_BOOL ? "mask" : "lanes";
}

static void put_vector_result(const kernel_writer *self, const bw_group_step *step) {
    const bw_dtype from = argument_dtype(self, step);
    const char *const *expressions = expressions_for(from);
    if (step->action == BW_GROUP_CAST && from == step->dtype) {
        bw_put(self, "a");
    } else if (step->action == BW_GROUP_CAST) {
        bw_put(self, from == BW_BOOL ? "a & (BW_VBITS)BW_TYPED(bw_vsplat)(1)" : "a != 0");
    } else if (expressions[step->variant] != NULL) {
        bw_put(self, "%s", expressions[step->variant]);
    } else if (bw_loop_kind_of(step->variant, from) == BW_LOOP_VECTOR) {
        bw_put(self, "BW_TYPED(bw_v%s)(%s)", bw_scalar_op_name(step->variant),
               step->argument_count == 1 ? "a" : "a, b");
    } else {
        const bw_phrase arguments[] = {{"a[lane]"}, {"b[lane]"}};
        bw_put(self, "BW_BY_LANE(");
        bw_put_scalar_op(self->out, step->variant, from, arguments, step->argument_count);
        bw_put(self, ")");
    }
}

static const char *type_of(const bw_group_step *step) {
    return step->dtype == BW_BOOL ? "BW_VBITS" : "BW_V";
}

static void put_vector_store(const kernel_writer *self, int position, bw_phrase memory, const char *lanes,
                             int ways) {
    for (int way = 0; way < ways; way++)
        bw_put(self, "BW_TYPED(bw_put_%s)(%s + i + %d * BW_LANES, x%d[%d], %s);\n",
               kind_of(&self->steps[position]), memory.text, way, position, way, lanes);
}

static void put_vector_step(const kernel_writer *self, int position, int ways) {
    const bw_group_step *step = &self->steps[position];
    if (step->action == BW_GROUP_STORE && self->streams && ways > 1 && step->dtype != BW_BOOL) {
        for (int way = 0; way < ways; way++)
            bw_put(self, "BW_TYPED(bw_stream_lanes)(p%d + i + %d * BW_LANES, x%d[%d], bypasses%d);\n",
                   step->operand, way, step->arguments[0], way, step->operand);
        return;
    }
    if (step->action == BW_GROUP_STORE) {
        put_vector_store(self, step->arguments[0], bw_say("p%d", step->operand), "n", ways);
        return;
    }
    bw_put(self, "%s x%d[%d];\n", type_of(step), position, ways);
    for (int way = 0; way < ways; way++) {
        bw_put(self, "{");
        for (int k = 0; k < step->argument_count; k++)
            bw_put(self, " __auto_type %c = x%d[%d];", 'a' + k, step->arguments[k], way);
        bw_put(self, " x%d[%d] = (%s)(", position, way, type_of(step));
        put_vector_result(self, step);
        bw_put(self, "); }\n");
    }
    if (self->plans[position].scratch >= 0)
        put_vector_store(self, position, memory_of(self, position), "BW_LANES", ways);
}

/* ---- Passes. `ways` is the number of vectors in a turn, or zero in a scalar loop. ---- */

static void put_fetch(const kernel_writer *self, int position, int ways) {
    const bw_group_step *step = &self->steps[position];
    if (ways == 0) {
        bw_put(self, "const __auto_type x%d = ", position);
        if (is_uniform(self, step))
            bw_put(self, "r%d", position);
        else
            put_element_read(self, memory_of(self, position), step->dtype);
        bw_put(self, ";\n");
        return;
    }
    bw_put(self, "const %s x%d[] = {", type_of(step), position);
    for (int way = 0; way < ways; way++) {
        if (is_uniform(self, step))
            bw_put(self, "BW_TYPED(bw_spread_%s)(r%d), ", kind_of(step), position);
        else
            bw_put(self, "BW_TYPED(bw_get_%s)(%s + i + %d * BW_LANES, n), ", kind_of(step),
                   memory_of(self, position).text, way);
    }
    bw_put(self, "};\n");
}

static void put_loop_body(const kernel_writer *self, int pass, int ways) {
    bool is_at_hand[BW_GROUP_STEPS] = {false};
    for (int i = 0; i < self->group->step_count; i++) {
        const bw_group_step *step = &self->steps[i];
        if (!is_in_pass(step) || self->plans[i].pass != pass) continue;
        for (int k = 0; k < step->argument_count; k++) {
            if (!is_at_hand[step->arguments[k]]) put_fetch(self, step->arguments[k], ways);
            is_at_hand[step->arguments[k]] = true;
        }
        is_at_hand[i] = true;
        if (ways > 0) {
            put_vector_step(self, i, ways);
            continue;
        }
        put_scalar_step(self, i, 'x');
        if (self->plans[i].scratch >= 0)
            put_element_write(self, bw_say("kept%d", i), step->dtype, bw_say("x%d", i));
    }
}

/* With several passes, the first would wait for memory and the others leave it idle. So a slow one asks for
 * the next row. */
static void put_prefetches(const kernel_writer *self, int pass, int ways) {
    const bw_group *group = self->group;
    for (int i = 0; self->streams && i < group->input_count; i++) {
        if (!group->operands[i].per_row)
            bw_put(self, "bw_prefetch(p%d + i, BW_STREAM_AHEAD, %d * n * sizeof *p%d);\n", i, ways, i);
    }
    if (!self->is_slow[pass] || !group->needs_whole_rows || self->length >= 0) return;
    for (int i = 0; i < group->operand_count; i++) {
        if (!group->operands[i].per_row)
            bw_put(self, "bw_prefetch(p%d + i, step%d, %d * n * sizeof *p%d);\n", i, i, ways, i);
    }
}

/* A vector function is a long chain, which leaves the processor idle unless others run beside it. But what is
 * left of a row goes one vector at a time, so only rows that are likely to be long take many. */
static int vectors_per_turn(const kernel_writer *self, int pass) {
    if (!self->is_slow[pass]) return 2;
    return self->length < 0 && self->group->flat_input >= 0 ? 6 : 4;
}

/* If a step is the length of complex inputs, and is only compared with one limit, the limit's step. Else -1.
 */
static int limit_of_length(const kernel_writer *self, int position) {
    const bw_group_step *length = &self->steps[position];
    if (length->action != BW_GROUP_MAP || length->variant != BW_SCALAR_absolute) return -1;
    const bw_group_step *z = &self->steps[length->arguments[0]];
    if (!bw_dtype_is_complex(z->dtype) || z->action != BW_GROUP_LOAD || is_uniform(self, z)) return -1;
    int limit = -1;
    for (const bw_group_step *user = length + 1; user < self->steps + self->group->step_count; user++) {
        for (int k = 0; k < user->argument_count; k++) {
            if (user->arguments[k] != position) continue;
            const bool compares =
                user->action == BW_GROUP_MAP && user->dtype == BW_BOOL && user->argument_count == 2;
            if (!compares || limit >= 0) return -1;
            limit = user->arguments[1 - k];
        }
    }
    return limit >= 0 && self->steps[limit].action == BW_GROUP_LOAD && is_uniform(self, &self->steps[limit])
               ? limit
               : -1;
}

static void put_scalar_loop(const kernel_writer *self, int pass, const char *start, const char *end) {
    bw_put(self, "INDEPENDENT for (int64_t i = %s; i < %s; i++) {\n", start, end);
    put_loop_body(self, pass, 0);
    bw_put(self, "}\n");
}

/* `abs(z) < limit` needs no division and no root in a block in which no length is near the limit. */
static void put_scalar_pass(kernel_writer *self, int pass) {
    int position = 0;
    while (position < self->group->step_count &&
           (self->plans[position].pass != pass || (self->limit = limit_of_length(self, position)) < 0))
        position++;
    if (position == self->group->step_count) {
        put_scalar_loop(self, pass, "0", "length");
        return;
    }
    const int z = self->steps[position].arguments[0];
    bw_put(self, "for (int64_t start = 0, end; start < length; start = end) {\n");
    bw_put(self, "end = length - start < %d ? length : start + %d;\n", ROUGH_BLOCK, ROUGH_BLOCK);
    bw_put(self, "int64_t near = 0;\nINDEPENDENT for (int64_t i = start; i < end; i++) {\n");
    put_fetch(self, z, 0);
    bw_put(self, "near += bw_is_near_limit_%s(x%d, r%d);\n}\n", bw_suffix(self->steps[z].dtype), z,
           self->limit);
    bw_put(self, "if (near > 0) {\n");
    put_scalar_loop(self, pass, "start", "end");
    bw_put(self, "} else {\n");
    self->rough = &self->steps[position];
    put_scalar_loop(self, pass, "start", "end");
    self->rough = NULL;
    bw_put(self, "}\n}\n");
}

static void put_pass(kernel_writer *self, int pass) {
    if (self->vectors[pass] == NO_VECTORS) {
        put_scalar_pass(self, pass);
        return;
    }
    bw_put(self, "#define BW_SUFFIX %s\n{\nint64_t i = 0, n = BW_LANES;\n", bw_suffix(self->vectors[pass]));
    if (self->length < 0 || self->length >= SHORTEST_INTERLEAVED_ROW) {
        const int ways = vectors_per_turn(self, pass);
        bw_put(self, "for (; i + %d * n <= length; i += %d * n) {\n", ways, ways);
        put_prefetches(self, pass, ways);
        put_loop_body(self, pass, ways);
        bw_put(self, "}\n");
    }
    /* Unrolled, a short row stays in registers from one pass to the next. */
    if (self->length >= 0 && self->length < SHORTEST_INTERLEAVED_ROW && !self->is_slow[pass])
        bw_put(self, "BW_UNROLL ");
    bw_put(self, "for (; i + n <= length; i += n) {\n");
    put_loop_body(self, pass, 1);
    bw_put(self, "}\nif ((n = length %% BW_LANES) > 0) {\n");
    put_loop_body(self, pass, 1);
    bw_put(self, "}\n}\n#undef BW_SUFFIX\n");
}

/* An output that overwrites an input is in the cache already. */
static void put_bypass_tests(const kernel_writer *self) {
    const bw_group *group = self->group;
    for (int output = group->input_count; output < group->operand_count; output++) {
        bw_put(self, "const bool bypasses%d = bw_can_bypass(p%d, length)", output, output);
        for (int input = 0; input < group->input_count; input++)
            bw_put(self, " && (void *)p%d != p%d", output, input);
        bw_put(self, ";\n");
    }
}

static void put_rows(kernel_writer *self) {
    const bw_group *group = self->group;
    for (int i = 0; i < group->step_count; i++) {
        if (self->plans[i].scratch >= 0)
            bw_put(self, "bw_element_%s *const kept%d = bw_scratch_row(scratch, %d, length);\n",
                   bw_suffix(self->steps[i].dtype), i, self->plans[i].scratch);
    }
    for (int i = 0; i < group->operand_count; i++)
        bw_put(self, "bw_element_%s *p%d = (void *)data[%d];\nconst int64_t step%d = row_steps[%d];\n",
               bw_suffix(group->operands[i].dtype), i, i, i, i);
    bw_put(self, "for (int64_t row = 0;;) {\n");
    if (self->streams) put_bypass_tests(self);
    for (int pass = 0; pass < self->pass_count; pass++) {
        put_row_values(self, pass);
        put_pass(self, pass);
    }
    bw_put(self, "if (++row == rows) break;\n");
    for (int i = 0; i < group->operand_count; i++)
        bw_put(self, "p%d = (void *)((char *)p%d + step%d);\n", i, i, i);
    bw_put(self, "}\n");
    if (self->streams) bw_put(self, "bw_finish_streams();\n");
}

int bw_put_kernel_body(bw_text *out, const bw_group *group, int64_t length) {
    kernel_writer self = {.out = out, .group = group, .steps = group->steps, .length = length};
    self.streams = is_vast(group);
    assign_passes(&self);
    if (!assign_scratch(&self)) return -1;
    for (int pass = 0; pass < self.pass_count; pass++) {
        if (!choose_vectors(&self, pass)) return -1;
    }
    put_rows(&self);
    return self.scratch_rows;
}
