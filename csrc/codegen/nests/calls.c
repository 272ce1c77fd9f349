/* Puts the call of a compiled nest in the place of a loop's instructions. */
#include "codegen/nests/printer.h"

#include "ir/endings.h"
#include "loops/passes/compile.h"
#include "loops/ranges.h"

/* A nest is entered with its arrays tested, which a few scalar turns would not pay for. */
enum { FEWEST_INNER_TURNS = 12 };

static int32_t register_of(const bw_emitter *self, const bw_ssa *value) {
    return self->program->registers[value->id];
}

/* Gives the number of the definition, which may be an earlier one. */
static int define(bw_emitter *self, const bw_text *text) {
    bw_text *all = &self->nests;
    all->failed |= text->failed;
    if (all->failed) return 0;
    const char *known = all->length > 0 ? strstr(all->characters, text->characters) : NULL;
    if (known != NULL) return (int)(known - all->characters);
    /* A definition is named after its place in the text, which takes ten digits. */
    const bw_phrase sample = bw_say("#undef NEST\n#define NEST(name) nest_%010d_##name\n", 0);
    const int number = (int)(all->length + strlen(sample.text));
    bw_text_add(all, "#undef NEST\n#define NEST(name) nest_%010d_##name\n%s", number, text->characters);
    return number;
}

static void put_call(bw_emitter *self, const bw_loop_nest *nest) {
    bw_printed_nest printed = {0};
    bw_text_add(&printed.functions, "/* A nest */\n");
    bw_print_nest(nest, &printed);
    bw_text_add(&printed.node_ids, "0");
    self->out->failed |= printed.node_ids.failed;
    bw_put(self, "static const int32_t node_ids[] = {%s};\nnest.node_ids = node_ids;\n",
           printed.node_ids.failed ? "" : printed.node_ids.characters);
    bw_put(self, "status = nest_%010d_run(&nest, outputs", define(self, &printed.functions));
    for (int i = 0; i < nest->array_count; i++)
        bw_put(self, ", arrays[%d]->data", i);
    for (const bw_stmt *stmt = nest->body.first; stmt != NULL; stmt = stmt->next) {
        if (stmt->kind != BW_STMT_INPUT) continue;
        const char *part = stmt->dtype == stmt->source->type->dtype ? ""
                           : stmt->variant == 0                     ? "__real__ "
                                                                    : "__imag__ ";
        bw_put(self, ", %ss%d", part, register_of(self, stmt->source));
    }
    bw_put(self, ");\n");
    bw_text_free(&printed.functions);
    bw_text_free(&printed.node_ids);
}

static bw_phrase layout_of(const bw_memory *array) {
    return bw_say("arrays[%d], %d, %d", array->position, array->rank, (int)bw_dtype_size(array->dtype));
}

/* Writes a test that the arrays are what the nest takes them for. Gives false if they always are. */
static bool put_regularity_test(bw_emitter *self, const bw_loop_nest *nest) {
    const size_t length = self->out->length;
    for (int i = 0; i < nest->array_count; i++) {
        const bw_memory *array = nest->arrays[i];
        if (array->unit_axis >= 0)
            bw_put(self, " && bw_has_unit_axis(arrays[%d], %d, %d)", i, array->unit_axis,
                   (int)bw_dtype_size(array->dtype));
        if (!array->may_be_shared || !array->is_written) continue;
        bw_put(self, " && bw_takes_stores(arrays[%d]) && bw_has_distinct_elements(%s)", i,
               layout_of(array).text);
        for (int k = 0; k < nest->array_count; k++) {
            const bw_memory *other = nest->arrays[k];
            if (other->may_be_shared && !bw_may_alias(nest, array, other) && (k < i || !other->is_written))
                bw_put(self, " && bw_are_apart(bw_span_of(%s), bw_span_of(%s))", layout_of(array).text,
                       layout_of(other).text);
        }
    }
    return self->out->length > length;
}

static void put_arrays(bw_emitter *self, const bw_loop_nest *nest) {
    bw_put(self, "bw_tensor *const arrays[] = {");
    for (int i = 0; i < nest->array_count; i++) {
        const bw_ssa *source = nest->arrays[i]->source;
        bw_put(self, source->contents != NULL ? "&K[%d]->contents->tensor, " : "&V[%d].tensor, ",
               register_of(self, source));
    }
    bw_put(self, "NULL};\n");
    for (int i = 0; i < nest->array_count; i++) {
        if (!nest->arrays[i]->is_owned) continue;
        bw_put(self, "if (BW_RARELY(engine.nests->own(arrays[%d], %d, frame->err) != BW_OK))\n", i,
               nest->arrays[i]->must_be_dense);
        bw_put(self, "return frame->err->site = frame->program->nodes[%d]->site, BW_MEMORY_ERROR;\n",
               nest->loop->id);
    }
}

static void put_results(bw_emitter *self, const bw_loop_nest *nest) {
    for (int i = 0; i < nest->array_count; i++) {
        if (nest->arrays[i]->may_be_shared && nest->arrays[i]->is_written)
            bw_put(self, "bw_report_write(arrays[%d]);\n", i);
    }
    bw_put(self, "BW_TRY(status);\nwork_left = nest.work_left;\n");
    for (int i = 0; i < nest->loop->result_count; i++) {
        const bw_ssa *result = nest->loop->results[i];
        if (result->type->rank == 0)
            bw_put(self, "s%d = outputs[%d].%s;\n", register_of(self, result), i,
                   bw_scalar_member(result->type->dtype));
        else
            bw_put_mirror(self, register_of(self, result));
    }
}

static void put_event(bw_emitter *self, const bw_loop_nest *nest, const char *event) {
    bw_put(self, "bw_note_loop_event(&nest.loop_events[%d], %s);\n", nest->loop->id, event);
}

static void put_nests(bw_emitter *self, const bw_loop_nest *quick, const bw_loop_nest *checked) {
    bw_put(self, "{\n");
    put_arrays(self, quick);
    bw_put(self, "bw_nest_run nest = {bw_poll_frame, frame, frame->host, frame->err, frame->program->nodes, "
                 "NULL, arrays, work_left, frame->program->loop_events};\n");
    bw_put(self, "bw_scalar outputs[%d];\nbw_status status = BW_DECLINED;\nif (true",
           quick->loop->result_count + 1);
    const bool may_decline = put_regularity_test(self, quick) || quick->may_decline;
    bw_put(self, ") {\n");
    put_call(self, quick);
    if (may_decline) {
        bw_put(self, "} else {\n");
        put_event(self, quick, "BW_LOOP_MET_ODD_ARRAYS");
        bw_put(self, "}\nif (BW_RARELY(status == BW_DECLINED)) {\n");
        put_event(self, quick, "BW_LOOP_RAN_CHECKED");
        put_call(self, checked);
    }
    bw_put(self, "}\n");
    put_results(self, quick);
    bw_put(self, "}\n");
}

static bool is_brief(void *unused, bw_stmt *stmt) {
    (void)unused;
    return stmt->kind != BW_STMT_LOOP ||
           (!bw_has_loops(stmt->blocks[0]) &&
            (stmt->counter == NULL || bw_most_turns(stmt) < FEWEST_INNER_TURNS));
}

static bool is_on_elements(void *unused, const bw_node *node) {
    (void)unused;
    return node->members == NULL && node->op != &bw_op_matmul;
}

/* Gives why it has not, or no reason. */
static bw_cause compile_both(const bw_emitter *self, const bw_loop_code *loop, bw_loop_nest *quick,
                             bw_loop_nest *checked) {
    if (bw_leads_to_raise(loop->node->region)) return (bw_cause){.reason = BW_REASON_only_raises};
    if (self->nests.length > BW_MAX_NEST_BYTES) return (bw_cause){.reason = BW_REASON_long_graph};
    if (!bw_compile_nest(loop->node, self->setting, true, quick)) return quick->failure;
    if (self->program->code[loop->repeat].opcode == BW_REPEAT_IF && quick->array_count > 0 &&
        bw_block_visit(&quick->body, is_brief, NULL) &&
        bw_region_visit(loop->node->regions[0], is_on_elements, NULL))
        return (bw_cause){.reason = BW_REASON_brief};
    return bw_compile_nest(loop->node, self->setting, false, checked) ? (bw_cause){0} : checked->failure;
}

void bw_report_no_nest(const bw_emitter *self, const bw_loop_code *loop, bw_cause cause) {
    if (self->observer != NULL)
        self->observer->note(self->observer->context, &(bw_finding){loop->node, .no_nest = cause});
}

bool bw_put_nest(bw_emitter *self, const bw_loop_code *loop) {
    bw_loop_nest quick = {0}, checked = {0};
    const bw_cause failure = compile_both(self, loop, &quick, &checked);
    const bool is_compiled = failure.reason == BW_REASON_none;
    if (is_compiled) {
        put_nests(self, &quick, &checked);
        if (self->observer != NULL) bw_report_nest(&quick, self->observer);
    } else {
        bw_report_no_nest(self, loop, failure);
    }
    bw_loop_nest_free(&quick);
    bw_loop_nest_free(&checked);
    return is_compiled;
}
