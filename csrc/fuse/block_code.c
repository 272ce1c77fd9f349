#include "fuse/block_code.h"

#include "core/alloc.h"
#include "kernels/loops/map.h"

typedef struct allocator {
    const bw_group *group;
    bw_block_code *code;
    int registers[BW_GROUP_STEPS];  /* by step */
    int last_uses[BW_GROUP_STEPS];  /* likewise */
    int busy_until[BW_GROUP_STEPS]; /* by register */
} allocator;

static int choose_register(allocator *self, int position) {
    const bw_group *group = self->group;
    const bw_group_step *step = &group->steps[position];
    if (step->action == BW_GROUP_LOAD || step->action == BW_GROUP_STORE) return step->operand;
    const bw_group_step *next = step + 1;
    if (position + 1 < group->step_count && next->action == BW_GROUP_STORE && next->arguments[0] == position)
        return next->operand;

    /* A map may overwrite an argument of its own dtype. */
    for (int k = 0; step->action == BW_GROUP_MAP && k < step->argument_count; k++) {
        const int argument = step->arguments[k];
        if (self->last_uses[argument] == position && group->steps[argument].dtype == step->dtype)
            self->busy_until[self->registers[argument]] = position - 1;
    }
    int found = group->operand_count;
    while (found < self->code->register_count && self->busy_until[found] >= position)
        found++;
    if (found == self->code->register_count) self->code->register_count++;
    self->busy_until[found] = self->last_uses[position];
    return found;
}

static bw_loop loop_of(const bw_group *group, const bw_group_step *step) {
    const bw_loops *loops = bw_current_loops();
    const bw_dtype from = group->steps[step->arguments[step->argument_count - 1]].dtype;
    if (step->action == BW_GROUP_MAP) return loops->map[step->variant][from];
    const bool copies = step->action == BW_GROUP_CAST || step->action == BW_GROUP_STORE;
    return copies ? loops->of[from]->cast_to[step->dtype] : NULL;
}

static uint32_t operand_bit(const bw_group *group, int number) {
    return number < group->operand_count ? 1U << number : 0;
}

static void add_instruction(allocator *self, int position) {
    const bw_group_step *step = &self->group->steps[position];
    const int out = self->registers[position];
    bw_block_instruction *instruction = &self->code->instructions[self->code->count++];
    *instruction = (bw_block_instruction){loop_of(self->group, step), step, operand_bit(self->group, out),
                                          (uint8_t)out, .per_row = step->per_row};
    /* Repeating the last argument lets the interpreter always pass three. */
    for (int k = 0; k < 3; k++) {
        const int in =
            self->registers[step->arguments[k < step->argument_count ? k : step->argument_count - 1]];
        instruction->in[k] = (uint8_t)in;
        instruction->operands |= operand_bit(self->group, in);
    }
}

bw_status bw_write_block_code(bw_arena *arena, bw_group *group, bw_error *err) {
    bw_block_code *code = bw_arena_alloc(arena, 1, sizeof *code);
    bw_block_instruction *instructions =
        bw_arena_alloc(arena, (size_t)group->step_count, sizeof *instructions);
    if (code == NULL || instructions == NULL) return bw_out_of_memory(err);
    code->instructions = instructions;
    code->register_count = group->operand_count;
    allocator self = {.group = group, .code = code};
    for (int i = 0; i < group->step_count; i++) {
        self.last_uses[i] = i;
        for (int k = 0; k < group->steps[i].argument_count; k++)
            self.last_uses[group->steps[i].arguments[k]] = i;
    }
    for (int i = 0; i < group->step_count; i++) {
        const bw_group_step *step = &group->steps[i];
        const int size = (int)bw_dtype_size(step->dtype), number = choose_register(&self, i);
        self.registers[i] = number;
        if (size > code->widest_item) code->widest_item = size;
        if (number < group->operand_count) {
            code->sizes[number] = (uint8_t)size;
            code->per_row |= (uint32_t)step->per_row << number;
        }
        const bool is_stored = step->action == BW_GROUP_STORE && self.registers[step->arguments[0]] == number;
        if (step->action != BW_GROUP_LOAD && !is_stored) add_instruction(&self, i);
    }
    const int64_t room = BW_STACK_SCRATCH_BYTES / code->register_count - BW_ALIGNMENT;
    code->longest_short_row = bw_lesser(bw_lesser(room, BW_BLOCK_BYTES) / code->widest_item, BW_GROUP_PIECE);
    group->code = code;
    return BW_OK;
}
