/* Writes the VM's code as one C function, instruction by instruction, with a label for each jump's target. */
#include "codegen/emit.h"

#include "codegen/counters.h"
#include "codegen/emitter.h"
#include "codegen/library.h"
#include "core/isa.h"
#include "ir/structure.h"
#include "passes/sharing.h"

enum {
    /* The compiler's time grows faster than a function's length. */
    MAX_INSTRUCTIONS = 4000,
    MAX_QUICK_INSTRUCTIONS = 200,
    LARGE_WORK = 4096,
};

const char *bw_scalar_member(bw_dtype dtype) {
    return dtype == BW_BOOL ? "boolean" : bw_suffix(dtype);
}

static void put_load(bw_emitter *self, int32_t index) {
    bw_put(self, "s%d = *(bw_element_%s *)&S[%d];\n", index, bw_suffix(self->program->scalar_dtypes[index]),
           index);
}

static void put_constant(bw_emitter *self, int32_t index) {
    const bw_dtype dtype = self->program->scalar_dtypes[index];
    const bw_scalar bits = bw_register_read(dtype, &self->program->scalar_constants[index]);
    bw_put(self, "s%d = (bw_scalar){{0x%" PRIx64 ", 0x%" PRIx64 "}}.%s;\n", index, bits.words[0],
           bits.words[1], bw_scalar_member(dtype));
}

static void put_spill(bw_emitter *self, const bw_operand *operand) {
    if (!operand->is_scalar || operand->constant != NULL) return;
    bw_put(self, "S[%d].u64 = 0, *(bw_element_%s *)&S[%d] = s%d;\n", operand->index,
           bw_suffix(operand->dtype), operand->index, operand->index);
}

/* Whether the step is called only to fail. Code that is known not to come back gets in nobody's way. */
static bool only_fails(const bw_instruction *at) {
    return at->opcode == BW_GET_ELEMENT || at->opcode == BW_GET_ITEM || at->opcode == BW_CHECKED_ADD ||
           at->opcode == BW_CHECKED_SUBTRACT || bw_step_is(at->step, &bw_op_raise);
}

static void put_call(bw_emitter *self, const bw_step *step) {
    for (int i = 0; i < step->call.in_count; i++)
        put_spill(self, &step->operands[i]);
    if (only_fails(&self->program->code[self->position])) {
        bw_put(self, "return bw_raise(frame, %d);\n", self->position);
        return;
    }
    bw_put(self, "BW_TRY(engine.call(frame, %d)); /* %s */\n", self->position, step->call.op->name);
    for (int i = 0; i < step->call.out_count; i++) {
        const bw_operand *result = &step->operands[step->call.in_count + i];
        if (result->is_scalar) put_load(self, result->index);
    }
}

static void put_step(bw_emitter *self, const bw_step *step) {
    self->escape = bw_say("call_%d", self->position);
    self->has_escaped = false;
    bw_put(self, "{\n");
    if (bw_fast_path_for_group(self, step) || bw_fast_path_for_product(self, step)) {
        bw_put(self, "work_left -= %d;\n", step->work); /* as a call would count it */
    } else if (!bw_fast_path_for_scalars(self, step) && !bw_fast_path_for_access(self, step) &&
               !bw_fast_path_for_containers(self, step) && !bw_fast_path_for_pools(self, step) &&
               !bw_fast_path_for_lists(self, step)) {
        bw_offer_kernels(self, step);
        put_call(self, step);
    }
    bw_put(self, "}\n");
    if (!self->has_escaped) return;
    bw_put(self, "if (0) {\n%s:\n", self->escape.text);
    put_call(self, step);
    const bw_instruction *at = &self->program->code[self->position];
    if (at->opcode != BW_CALL) bw_refresh_list_mirrors(self, at);
    bw_put(self, "}\n");
}

static void put_transfer(bw_emitter *self, const bw_instruction *at) {
    const bw_phrase from =
        at->opcode == BW_SHARE_CONSTANT ? bw_say("K[%d]->contents", at->a) : bw_say("(&V[%d])", at->a);
    if (at->rank == BW_LIST_RANK)
        bw_put(self, "bw_%s_list(%s, &V[%d]);\n", at->opcode == BW_MOVE ? "move" : "share", from.text, at->d);
    else
        bw_put(self, "bw_pass_tensor(&%s->tensor, &V[%d].tensor, %d, %d);\n", from.text, at->d, at->rank,
               at->opcode == BW_MOVE);
}

static void put_instruction(bw_emitter *self, const bw_instruction *at) {
    if (bw_is_forward_jump(at->opcode)) {
        bw_put_jump(self, at);
    } else if (at->opcode == BW_SET_ELEMENT) {
        self->escape = bw_say("unwritten_%d", self->position);
        bw_put(self, "{\n");
        bw_put_element_write(self, at);
        bw_put(self, "goto at_%d;\n}\n%s:\n", at->d, self->escape.text);
    } else if (at->step != NULL) {
        put_step(self, at->step);
    } else if (bw_is_repeat(at->opcode)) {
        bw_put_repeat(self, at);
    } else if (bw_serves_calls(at->opcode)) {
        bw_put_call_instruction(self, at);
    } else if (at->opcode == BW_COPY_SCALAR || at->opcode == BW_COPY_PAIR) {
        bw_put(self, "s%d = s%d;\n", at->d, at->a);
    } else if (at->opcode == BW_RELEASE) {
        bw_put(self, "bw_release_if_held(&V[%d], spares);\n", at->a);
    } else if (at->opcode == BW_RETURN) {
        for (int i = 0; i < self->program->graph->body.yields.count; i++)
            put_spill(self, &self->program->outputs[i]);
        bw_put(self, "return BW_OK;\n");
    } else {
        put_transfer(self, at);
    }
}

static bool has_loops(const bw_program *program) {
    for (const bw_instruction *at = program->code; at < program->code + program->length; at++) {
        if (bw_is_repeat(at->opcode) || at->opcode == BW_ENTER) return true;
    }
    return false;
}

static void put_opening(bw_emitter *self) {
    const bw_program *program = self->program;
    bw_text_add(&self->locals, "static bw_status run(bw_frame *frame, int32_t start) {\n"
                               "bw_register *const S = frame->scalars;\n"
                               "bw_value *const V = frame->values;\n"
                               "bw_ssa *const *const K = frame->program->graph->constants.items;\n"
                               "int64_t work_left = BW_WORK_BETWEEN_POLLS;\n");
    if (has_loops(program))
        bw_text_add(&self->locals, "__attribute__((cleanup(bw_release_spares))) bw_spares kept = {0};\n");
    bw_text_add(&self->locals, "bw_spares *const spares = %s;\n", has_loops(program) ? "&kept" : "NULL");
    /* The compiler drops the loads of those that hold nothing yet. */
    for (int32_t i = 0; i < program->scalar_count; i++) {
        const bw_dtype dtype = program->scalar_dtypes[i];
        bw_put(self, "bw_element_%s ", bw_suffix(dtype));
        if (i >= program->scalar_constant_count)
            put_load(self, i);
        else
            put_constant(self, i);
    }
    bw_declare_mirrors(self);
    bw_declare_list_mirrors(self);
    bw_put_calls_opening(self);
    for (int32_t i = 0; i < program->length; i++) {
        const bw_instruction *at = &program->code[i];
        if (at->opcode == BW_RESUME_OR_REPEAT_IF)
            bw_put(self, "if (BW_RARELY(start == %d)) goto at_%d;\n", at->d, at->d);
    }
}

/* False if it is too long. */
static bool put_function(bw_emitter *self) {
    const bw_program *program = self->program;
    for (int32_t i = 0; i < program->length; i++) {
        const bw_instruction *at = &program->code[i];
        if (bw_is_forward_jump(at->opcode) || bw_is_repeat(at->opcode) || at->opcode == BW_SET_ELEMENT ||
            at->opcode == BW_ENTER)
            self->is_target[at->d] = true;
    }
    bw_find_counters(program, self->is_counter);
    put_opening(self);
    const bw_loop_code *loop = program->loops;
    int count = 0;
    for (self->position = 0; self->position < program->length; self->position++) {
        if (++count > MAX_INSTRUCTIONS) return false;
        if (self->is_target[self->position]) bw_put(self, "at_%d:;\n", self->position);
        while (loop != NULL && loop->top < self->position)
            loop = loop->next;
        if (loop != NULL && loop->top == self->position && bw_put_nest(self, loop)) {
            self->position = loop->repeat;
            continue;
        }
        put_instruction(self, &program->code[self->position]);
        bw_refresh_mirrors(self, &program->code[self->position]);
    }
    bw_put(self, "}\n");
    return true;
}

static void forget_function(bw_emitter *self) {
    bw_text *const parts[] = {self->out, &self->locals, &self->definitions, &self->nests,
                              &self->installation};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        bw_text_free(parts[i]);
    self->kernel_count = 0;
}

/* Whether it is a long, straight run of ops so large that the interpreter's share of the time is nothing. */
static bool has_only_large_steps(const bw_program *program) {
    int64_t work = 0;
    for (const bw_instruction *at = program->code; at < program->code + program->length; at++) {
        if (at->opcode == BW_CALL) work += at->step->work;
    }
    return !has_loops(program) && program->length > MAX_QUICK_INSTRUCTIONS &&
           work / program->length > LARGE_WORK;
}

/* Without the function, the interpreter calls the kernels. */
static void offer_every_kernel(bw_emitter *self) {
    for (self->position = 0; self->position < self->program->length; self->position++) {
        const bw_instruction *at = &self->program->code[self->position];
        if (at->opcode == BW_CALL) bw_offer_kernels(self, at->step);
    }
}

static bool find_setting(const bw_graph *graph, bw_arena *arena, bw_nest_setting *setting) {
    bool *may_be_shared = bw_arena_alloc(arena, (size_t)graph->ssa_count, sizeof(bool));
    bool *may_be_unshared = bw_arena_alloc(arena, (size_t)graph->ssa_count, sizeof(bool));
    if (may_be_shared == NULL || may_be_unshared == NULL) return false;
    bw_find_shared_values(graph, may_be_shared);
    bw_find_unshared_values(graph, may_be_unshared);
    *setting = (bw_nest_setting){may_be_shared, may_be_unshared, graph->ssa_count,
                                 bw_isa_vector_bytes(bw_isa_current())};
    return true;
}

static void put_program(bw_emitter *self) {
    if (has_only_large_steps(self->program)) offer_every_kernel(self);
    if (self->installation.length > 0) return;
    if (put_function(self)) {
        bw_text_add(&self->installation, "atomic_store(&program->tiers->native, run);\n");
        return;
    }
    forget_function(self);
    for (const bw_loop_code *loop = self->program->loops; loop != NULL; loop = loop->next)
        bw_report_no_nest(self, loop, (bw_cause){.reason = BW_REASON_long_graph});
    offer_every_kernel(self);
}

static bw_status emit(const bw_program *program, const bw_loop_observer *observer, bw_text *source,
                      bw_error *err) {
    bw_text function = {0};
    bw_arena arena = {0};
    bw_emitter self = {.program = program, .out = &function, .observer = observer};
    self.mirror_ranks = bw_arena_alloc(&arena, (size_t)program->value_count, sizeof *self.mirror_ranks);
    self.has_list_mirror = bw_arena_alloc(&arena, (size_t)program->value_count, sizeof *self.has_list_mirror);
    self.is_counter = bw_arena_alloc(&arena, (size_t)program->scalar_count, sizeof *self.is_counter);
    self.is_target = bw_arena_alloc(&arena, (size_t)program->length, sizeof *self.is_target);
    source->failed |= !find_setting(program->graph, &arena, &self.setting);
    source->failed |= self.mirror_ranks == NULL || self.has_list_mirror == NULL || self.is_counter == NULL ||
                      self.is_target == NULL;
    if (!source->failed) put_program(&self);
    bw_arena_free(&arena);
    const bool gains = self.installation.length > 0;
    bw_text_add(source, "#include \"codegen/prelude.h\"\n");
    bw_text_move(source, &self.definitions);
    bw_text_move(source, &self.nests);
    bw_text_move(source, &self.locals);
    bw_text_move(source, &function);
    bw_text_add(source, "__attribute__((visibility(\"default\")))\n"
                        "void " BW_LIBRARY_INSTALL "(const bw_engine *given, const bw_program *program) {\n"
                        "engine = *given;\n");
    bw_text_move(source, &self.installation);
    bw_text_add(source, "}\n");
    if (source->failed) return bw_out_of_memory(err);
    return gains ? BW_OK : bw_fail(err, BW_REFUSAL, "it is too long to compile in reasonable time");
}

bw_status bw_emit_program(const bw_program *program, bw_text *source, bw_error *err) {
    return emit(program, NULL, source, err);
}

bw_status bw_report_loops(const bw_program *program, const bw_loop_observer *observer, bw_error *err) {
    if (program->loops == NULL) return BW_OK;
    bw_text source = {0};
    const bw_status status = emit(program, observer, &source, err);
    bw_text_free(&source);
    return status == BW_REFUSAL ? BW_OK : status;
}
