/* Turns a graph into VM code: gives out registers, and makes regions into jumps and moves. */
#include "core/alloc.h"
#include "fuse/grouping.h"
#include "ir/functions.h"
#include "ops/linalg/matmul.h"
#include "ops/registry.h"
#include "passes/coalescing.h"
#include "passes/lengths.h"
#include "passes/passes.h"
#include "passes/sharing.h"
#include "vm/handlers.h"
#include "vm/lowering.h"
#include "vm/select.h"

#define WORK_PER_CALL 32

static void *allocate(lowering *self, int count, size_t size) {
    void *items = bw_arena_alloc(&self->program->arena, (size_t)count, size);
    if (items == NULL) self->failed = true;
    return items;
}

static void define(lowering *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++) {
        if (register_of(self, values[i]) == BW_NO_REGISTER)
            self->places[values[i]->id].index = new_register(self, values[i]->type);
    }
}

static void define_results(lowering *self, const bw_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        place *coalesced = &self->places[node->results[i]->id];
        const bw_ssa *before = bw_predecessor(&self->liveness, node->results[i]);
        if (before == NULL || coalesced->index != BW_NO_REGISTER) continue;
        *coalesced = self->places[before->id];
        /* An outer region frees its registers itself. */
        if (before->region == node->region)
            self->places[before->id].is_borrowed = true;
        else
            coalesced->is_borrowed = true;
    }
    define(self, node->results, node->result_count);
}

static bw_operand operand_of(const lowering *self, const bw_ssa *value) {
    return (bw_operand){value->contents, register_of(self, value), bw_type_is_scalar(value->type),
                        (uint8_t)value->type->dtype};
}

static int64_t add_work(int64_t work, bw_ssa *const values[], int count) {
    for (int i = 0; i < count && work < BW_WORK_BETWEEN_POLLS; i++) {
        int64_t elements = bw_type_count(values[i]->type);
        work += elements < 0 || elements > BW_WORK_BETWEEN_POLLS ? BW_WORK_BETWEEN_POLLS : elements;
    }
    return work;
}

/* A fused node may end in a store. */
static bool has_effect(const bw_node *node) {
    if (node->members != NULL) return bw_region_has_effects(node->members);
    return bw_op_has_effect(node->op);
}

/* Nothing is known of what another library's loop costs. */
static bool may_take_long(const bw_step *step) {
    const bool is_foreign = step->call.op == &bw_op_ufunc || step->call.op == &bw_op_impure_ufunc;
    return step->work >= BW_WORK_BETWEEN_POLLS || (is_foreign && step->call.out_types[0].rank > 0);
}

/* A step that calls `op` on the inputs of `node` from `first_input` on. NULL if memory runs out. */
static bw_step *make_step(lowering *self, const bw_node *node, const bw_op *op, int first_input) {
    bw_program *program = self->program;
    int in_count = node->input_count - first_input;
    int operand_count = in_count + node->result_count;
    bw_step *step = allocate(self, 1, sizeof *step);
    bw_operand *operands = allocate(self, operand_count, sizeof *operands);
    if (step == NULL || operands == NULL) return NULL;
    step->call = (bw_call){
        .op = op,
        .in_count = in_count,
        .out_count = node->result_count,
        .attrs = node->attrs,
        .attr_count = node->attr_count,
        .out_types = node->result_types,
        .detail = node->detail,
    };
    step->operands = operands;
    step->node = node;
    step->memo = BW_NO_REGISTER;
    step->work = (int32_t)add_work(add_work(WORK_PER_CALL, node->inputs, node->input_count), node->results,
                                   node->result_count);
    if ((op->traits & BW_TRAIT_BRIEF) != 0 || (op == &bw_op_index && bw_names_one_element(node)))
        step->work = WORK_PER_CALL;
    step->is_interruptible = may_take_long(step) && op != &bw_op_raise && !has_effect(node);

    const bool *input_is_last = self->liveness.nodes[node->id].input_is_last + first_input;
    int scalar_count = 0;
    for (int i = 0; i < operand_count; i++) {
        operands[i] =
            operand_of(self, i < in_count ? node->inputs[first_input + i] : node->results[i - in_count]);
        if (operands[i].is_scalar && operands[i].constant == NULL) scalar_count++;
        if (i < in_count && i < 64 && input_is_last[i]) step->call.last_uses |= (uint64_t)1 << i;
    }
    if (operand_count > program->max_operands) program->max_operands = operand_count;
    if (scalar_count > program->max_scalar_operands) program->max_scalar_operands = scalar_count;
    return step;
}

/* For a store whose result is unused, to an array that lives on. Shared memory is written where it is. */
static void lower_element_store(lowering *self, const bw_node *node) {
    const bw_step *step = make_step(self, node, node->op, 0);
    if (step == NULL) return;
    int written = emit(self, (bw_instruction){BW_SET_ELEMENT, .a = step->operands[0].index,
                                              .b = step->operands[1].index, .c = BW_IF_SHARED, .step = step});
    emit(self, (bw_instruction){.opcode = BW_CALL, .step = step});
    emit(self, (bw_instruction){.opcode = BW_RELEASE, .a = register_of(self, node->results[0])});
    land_here(self, written);
    self->work += step->work;
}

static bool is_element_store(const lowering *self, const bw_node *node) {
    return bw_writes_one_element(node) && bw_op_is_store(node->op) && node->inputs[0]->contents == NULL &&
           !self->liveness.nodes[node->id].input_is_last[0] &&
           self->liveness.use_counts[node->results[0]->id] == 0;
}

/* The array goes to the result's register and is written there. Only to call the op does it step aside. */
static void lower_element_write(lowering *self, const bw_node *node, const bw_node_liveness *life) {
    const bw_ssa *result = node->results[0];
    const int32_t target = register_of(self, result), aside = new_register(self, result->type);
    emit_transfer(self, target, node->inputs[0], life->input_is_last[0]);
    bw_step *step = make_step(self, node, node->op, 0);
    if (step == NULL) return;
    step->operands[0] = (bw_operand){.index = aside, .dtype = step->operands[0].dtype};
    step->call.last_uses |= 1;
    const int32_t when = BW_IF_UNIQUE | (bw_op_is_store(node->op) ? BW_IF_SHARED : 0);
    int written = emit(self, (bw_instruction){BW_SET_ELEMENT, .a = target, .b = step->operands[1].index,
                                              .c = when, .step = step});
    emit(self, (bw_instruction){.opcode = BW_MOVE, .d = aside, .a = target, .rank = rank_of(result)});
    emit(self, (bw_instruction){.opcode = BW_CALL, .step = step});
    emit(self, (bw_instruction){.opcode = BW_RELEASE, .a = aside});
    land_here(self, written);
    self->free_registers[self->free_count++] = aside;
    self->work += step->work;
}

static bool may_be_shared(lowering *self, const bw_ssa *value) {
    if (self->is_shared == NULL) {
        const bw_graph *graph = self->program->graph;
        self->is_shared = bw_arena_alloc(&self->liveness.arena, (size_t)graph->ssa_count, sizeof(bool));
        self->failed |= self->is_shared == NULL;
        if (self->is_shared == NULL) return true;
        bw_find_shared_values(graph, self->is_shared);
    }
    return self->is_shared[value->id];
}

static bool is_the_same_throughout(lowering *self, const open_loop *loop, const bw_ssa *value) {
    if (loop->has_calls || loop->body->depth <= value->region->depth) return false;
    return !loop->changes_memory || !may_be_shared(self, value);
}

/* Gives a product a memo for the outermost loop throughout which its matrix is the same, if there is one. */
static int32_t reserve_memo(lowering *self, const bw_node *node) {
    const int input = bw_matmul_matrix_input(node);
    if (input < 0) return BW_NO_REGISTER;
    open_loop *outermost = NULL;
    for (open_loop *loop = self->loop;
         loop != NULL && is_the_same_throughout(self, loop, node->inputs[input]); loop = loop->outer)
        outermost = loop;
    memo *added = outermost == NULL ? NULL : allocate(self, 1, sizeof *added);
    if (added == NULL) return BW_NO_REGISTER;
    /* A free register might be in use earlier in the loop. */
    *added = (memo){self->program->value_count++, outermost->memos};
    outermost->memos = added;
    return added->index;
}

static void lower_op(lowering *self, const bw_node *node, const bw_node_liveness *life) {
    if ((node->op->traits & BW_TRAIT_LOAD) != 0) {
        emit_transfer(self, register_of(self, node->results[0]), node->inputs[0], life->input_is_last[0]);
        return;
    }
    bw_step *step = make_step(self, node, node->op, 0);
    if (step == NULL) return;
    step->memo = reserve_memo(self, node);
    step->edits_in_place = bw_edits_container(node) && bw_is_last_use(&step->call, 0) &&
                           register_of(self, node->inputs[0]) == register_of(self, node->results[0]);
    bw_instruction instruction = bw_select_instruction(node, step);
    const bw_ssa *limit = bw_limit_of_length(node);
    if (limit != NULL && self->liveness.use_counts[node->results[0]->id] == 1) {
        instruction.opcode = BW_ROUGH_LENGTH;
        instruction.c = register_of(self, limit);
        if (node->input_count == 1) instruction.b = instruction.a + 1; /* the parts of a complex128 */
    }
    emit(self, instruction);
    self->work += instruction.opcode == BW_CALL ? step->work : 1;
}

/* Returns the jump, for land_here. A comparison that serves only this test becomes the jump. */
static int emit_jump_unless(lowering *self, const bw_node *user) {
    const bw_ssa *test = user->inputs[0];
    bool just_computed = test->node != NULL && test->node == user->previous &&
                         test->node->region_count == 0 && self->length > 0;
    if (just_computed && self->liveness.use_counts[test->id] == 1) {
        bw_instruction *last = instruction_at(self, self->length - 1);
        if (last->d == register_of(self, test) && bw_fuse_jump_unless(last)) return self->length - 1;
    }
    return emit(self, (bw_instruction){.opcode = BW_JUMP_UNLESS, .a = register_of(self, test)});
}

static void lower_check(lowering *self, const bw_node *node) {
    int passed = emit(self, (bw_instruction){.opcode = BW_JUMP_IF, .a = register_of(self, node->inputs[0])});
    emit(self, (bw_instruction){.opcode = BW_CALL, .step = make_step(self, node, &bw_op_raise, 1)});
    land_here(self, passed);
}

static void lower_side(lowering *self, const bw_node *cond, const bw_region *side,
                       const bw_region_liveness *life) {
    /* What the side computes for a result, it computes in the result's register. */
    for (int i = side->yields.count - 1; i >= 0; i--) {
        const bw_ssa *value = bw_owner_of(side->yields.items[i]);
        if (value->region == side && register_of(self, value) == BW_NO_REGISTER)
            self->places[value->id] = (place){register_of(self, cond->results[i]), true};
    }
    emit_releases(self, &life->unused, NULL);
    bw_lower_nodes(self, side);
    for (int i = 0; i < side->yields.count; i++)
        emit_transfer(self, register_of(self, cond->results[i]), side->yields.items[i],
                      life->yield_is_last[i]);
}

static void lower_cond(lowering *self, const bw_node *cond, const bw_node_liveness *life) {
    int to_false_side = emit_jump_unless(self, cond);
    lower_side(self, cond, cond->regions[0], &life->regions[0]);
    int to_end = emit(self, (bw_instruction){.opcode = BW_JUMP});
    land_here(self, to_false_side);
    lower_side(self, cond, cond->regions[1], &life->regions[1]);
    land_here(self, to_end);
}

/* Whether the next value at `position` is in a carried register that it cannot stay in. */
static bool is_in_the_way(const lowering *self, const bw_region *body, const bw_region_liveness *life,
                          int position) {
    const bw_ssa *value = bw_owner_of(body->yields.items[position]);
    const bool is_scalar = bw_type_is_scalar(value->type);
    if (value->region != body || !self->places[value->id].is_borrowed) return false;
    const bool is_home =
        position > 0 && register_of(self, value) == register_of(self, body->parameters.items[position - 1]);
    return !is_home || !(is_scalar || life->yield_is_last[position]);
}

/* Gives the carried registers their next values, all at once, and returns the register of the next test. */
static int32_t emit_carries(lowering *self, const bw_region *body, const bw_region_liveness *life) {
    const bw_ssa_array *yields = &body->yields;
    int32_t *saved = bw_arena_alloc(&self->liveness.arena, (size_t)yields->count, sizeof *saved);
    if (saved == NULL) {
        self->failed = true;
        return 0;
    }
    /* These step aside first, or they might be overwritten before they are read. */
    for (int i = 0; i < yields->count; i++) {
        const bw_ssa *value = yields->items[i];
        saved[i] = is_in_the_way(self, body, life, i) ? new_register(self, value->type) : BW_NO_REGISTER;
        if (saved[i] != BW_NO_REGISTER) emit_transfer(self, saved[i], value, life->yield_is_last[i]);
    }
    for (int i = 1; i < yields->count; i++) {
        const bw_ssa *value = yields->items[i];
        int32_t to = register_of(self, body->parameters.items[i - 1]);
        bool is_scalar = bw_type_is_scalar(value->type);
        if (saved[i] == BW_NO_REGISTER) {
            emit_transfer(self, to, value, life->yield_is_last[i]);
            continue;
        }
        emit_move(self, to, saved[i], value);
        if (!is_scalar) self->free_registers[self->free_count++] = saved[i];
    }
    return saved[0] != BW_NO_REGISTER ? saved[0] : register_of(self, yields->items[0]);
}

/* A carried value has one register: before the loop, in its body and afterwards. */
static void lower_loop(lowering *self, const bw_node *loop, const bw_node_liveness *life) {
    const bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        int32_t carried = register_of(self, loop->results[i]);
        self->places[body->parameters.items[i]->id] = (place){carried, true};
        emit_transfer(self, carried, loop->inputs[i + 1], life->input_is_last[i + 1]);
    }
    int to_end = emit_jump_unless(self, loop);
    int top = self->length;
    bw_loop_code *code = allocate(self, 1, sizeof *code);
    if (code == NULL) return;
    *self->next_loop = code;
    self->next_loop = &code->next;
    code->node = loop;
    code->top = top;
    emit_releases(self, &life->regions[0].unused, NULL);
    open_loop open = {.body = body, .outer = self->loop};
    /* What the loop around it lacks, it lacks too. */
    open.changes_memory =
        (self->loop == NULL || self->loop->changes_memory) && bw_region_changes_memory(body);
    open.has_calls = (self->loop == NULL || self->loop->has_calls) && bw_region_has_calls(body);
    self->loop = &open;
    bw_lower_nodes(self, body);
    self->loop = open.outer;
    int32_t test = emit_carries(self, body, &life->regions[0]);
    bw_opcode repeat = self->loop == NULL ? BW_RESUME_OR_REPEAT_IF : BW_REPEAT_IF;
    code->repeat =
        emit(self, (bw_instruction){.opcode = repeat, .d = top, .a = test, .b = self->length - top + 1});
    for (const memo *ended = open.memos; ended != NULL; ended = ended->next)
        emit(self, (bw_instruction){.opcode = BW_RELEASE, .a = ended->index});
    land_here(self, to_end);
    free_yielded(self, body, &life->regions[0]);
    self->work += TINY_WORK;
}

/* A value that is sure to need no release after the node, or NULL. */
static const bw_ssa *gone_after(const lowering *self, const bw_node *node) {
    if (node->region_count > 0 || node->result_count == 0) return NULL;
    return is_element_store(self, node) ? node->results[0]
                                        : bw_predecessor(&self->liveness, node->results[0]);
}

void bw_lower_nodes(lowering *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        const bw_node_liveness *life = &self->liveness.nodes[node->id];
        if (bw_only_renames(node)) {
            self->places[node->results[0]->id] = (place){register_of(self, node->inputs[0]), true};
            continue;
        }
        define_results(self, node);
        if (node->op == &bw_op_cond)
            lower_cond(self, node, life);
        else if (node->op == &bw_op_while)
            lower_loop(self, node, life);
        else if (node->op == &bw_op_function)
            bw_lower_function(self, node, life);
        else if (bw_is_call(node))
            bw_lower_call(self, node, life);
        else if (node->op == &bw_op_check)
            lower_check(self, node);
        else if (is_element_store(self, node))
            lower_element_store(self, node);
        else if (bw_writes_one_element(node))
            lower_element_write(self, node, life);
        else
            lower_op(self, node, life);
        emit_releases(self, &life->release, gone_after(self, node));
        for (int i = 0; i < life->ending.count; i++)
            free_register(self, life->ending.items[i]);
    }
}

static void place_constants(lowering *self) {
    bw_program *program = self->program;
    const bw_ssa_array *constants = &program->graph->constants;
    program->scalar_constants = allocate(self, constants->count, 2 * sizeof *program->scalar_constants);
    for (int i = 0; i < constants->count && !self->failed; i++) {
        const bw_ssa *constant = constants->items[i];
        bool is_scalar = bw_type_is_scalar(constant->type);
        int32_t index = is_scalar ? new_register(self, constant->type) : i;
        self->places[constant->id].index = index;
        if (is_scalar)
            bw_register_write(constant->type->dtype, &program->scalar_constants[index],
                              &constant->contents->tensor.scalar);
    }
    program->scalar_constant_count = program->scalar_count;
}

static bw_operand *operands_of(lowering *self, const bw_ssa_array *values) {
    bw_operand *operands = allocate(self, values->count, sizeof *operands);
    for (int i = 0; operands != NULL && i < values->count; i++)
        operands[i] = operand_of(self, values->items[i]);
    return operands;
}

static bool count_arguments(void *count, const bw_node *node) {
    if (bw_is_call(node)) *(size_t *)count += (size_t)node->input_count;
    return true;
}

static bool list_node(void *nodes, const bw_node *node) {
    ((const bw_node **)nodes)[node->id] = node;
    return true;
}

static void keep_tables_for_nests(lowering *self) {
    bw_program *program = self->program;
    program->registers = allocate(self, program->graph->ssa_count, sizeof *program->registers);
    program->nodes = allocate(self, program->graph->node_count, sizeof *program->nodes);
    program->loop_events = allocate(self, program->graph->node_count, sizeof *program->loop_events);
    if (self->failed) return;
    for (int i = 0; i < program->graph->ssa_count; i++)
        program->registers[i] = self->places[i].index;
    bw_region_visit(&program->graph->body, list_node, program->nodes);
}

static bw_status lower_graph(lowering *self, bw_error *err) {
    bw_program *program = self->program;
    const bw_region *body = &program->graph->body;
    size_t ssa_count = (size_t)program->graph->ssa_count;
    BW_TRY(bw_liveness_compute(program->graph, &self->liveness, err));
    if (!bw_find_continued_parameters(program->graph, &self->liveness)) return bw_out_of_memory(err);
    self->places = bw_arena_alloc(&self->liveness.arena, ssa_count, sizeof *self->places);
    /* Each value takes at most one register or pair, and each carried one or argument at most one more. */
    size_t most = 2 * ssa_count;
    bw_region_visit(body, count_arguments, &most);
    if (most > INT_MAX / 2) return bw_out_of_memory(err);
    self->free_registers = bw_arena_alloc(&self->liveness.arena, most, sizeof *self->free_registers);
    self->marks = bw_arena_alloc(&self->liveness.arena, ssa_count, sizeof *self->marks);
    program->scalar_dtypes = allocate(self, 2 * (int)most, sizeof *program->scalar_dtypes);
    program->tiers = allocate(self, 1, sizeof *program->tiers);
    if (self->places == NULL || self->free_registers == NULL || self->marks == NULL || self->failed)
        return bw_out_of_memory(err);
    for (size_t i = 0; i < ssa_count; i++)
        self->places[i].index = BW_NO_REGISTER;

    place_constants(self);
    for (int i = 0; i < body->parameters.count; i++) {
        if (self->liveness.use_counts[body->parameters.items[i]->id] > 0)
            define(self, &body->parameters.items[i], 1);
    }
    bw_lower_nodes(self, body);
    emit(self, (bw_instruction){.opcode = BW_RETURN});
    program->length = self->length;
    if (program->loops != NULL) keep_tables_for_nests(self);
    program->inputs = operands_of(self, &body->parameters);
    program->outputs = operands_of(self, &body->yields);
    size_t output_count = (size_t)body->yields.count;
    program->output_is_last = bw_arena_copy(&program->arena, self->liveness.body.yield_is_last, output_count,
                                            output_count, sizeof(bool));
    program->is_tiny = self->work < TINY_WORK;
    return self->failed || program->output_is_last == NULL ? bw_out_of_memory(err) : BW_OK;
}

bw_status bw_compile(bw_graph *graph, bw_program **out, bw_error *err) {
    bw_program *program = bw_calloc(1, sizeof *program);
    if (program == NULL) {
        bw_graph_free(graph);
        return bw_out_of_memory(err);
    }
    program->graph = graph;
    lowering self = {.program = program, .next_loop = &program->loops};
    bw_status status = bw_optimize(graph, err);
    if (status == BW_OK) status = bw_fuse(graph, err);
    if (status == BW_OK) status = lower_graph(&self, err);
    if (status == BW_OK) bw_choose_handlers(program);
    bw_liveness_free(&self.liveness);
    if (status == BW_OK)
        *out = program;
    else
        bw_program_free(program);
    return status;
}

void bw_program_free(bw_program *program) {
    if (program == NULL) return;
    bw_graph_free(program->graph);
    bw_arena_free(&program->arena);
    bw_free(program->code);
    bw_free(program);
}

const bw_graph *bw_program_graph(const bw_program *program) {
    return program->graph;
}

bool bw_program_uses_input(const bw_program *program, int position) {
    return program->inputs[position].index != BW_NO_REGISTER;
}

bool bw_program_is_tiny(const bw_program *program) {
    return program->is_tiny;
}
