#include "codegen/sprints.h"

#include <math.h>

/* With room for the rounding of the bounds, and for the test in the prelude's bw_try_scale. */
#define LARGEST_SAFE 0x1p57

/* For each register met so far, a magnitude that none of its values exceeds. */
typedef struct bounds {
    const bw_program *program;
    bw_sprint *sprint;
    int32_t registers[4 * BW_SPRINT_INSTRUCTIONS];
    double magnitudes[4 * BW_SPRINT_INSTRUCTIONS];
    int count;
} bounds;

static double *find(bounds *self, int32_t index) {
    for (int i = 0; i < self->count; i++) {
        if (self->registers[i] == index) return &self->magnitudes[i];
    }
    return NULL;
}

static double add(bounds *self, int32_t index, double magnitude) {
    self->registers[self->count] = index;
    return self->magnitudes[self->count++] = magnitude;
}

/* A register that is read before it is written is an input. */
static double read_bound(bounds *self, int32_t index) {
    const bw_program *program = self->program;
    if (program->scalar_dtypes[index] != BW_INT64) return 1; /* only a bool can become an int64 here */
    if (index < program->scalar_constant_count) return fabs((double)program->scalar_constants[index].i64);
    const double *known = find(self, index);
    if (known != NULL) return *known;
    self->sprint->inputs[self->sprint->input_count++] = index;
    return add(self, index, ldexp(1, BW_SPRINT_INPUT_BITS));
}

static void raise_bound(bounds *self, int32_t index, double magnitude) {
    double *known = find(self, index);
    if (known == NULL)
        add(self, index, magnitude);
    else
        *known = fmax(*known, magnitude);
}

static bool is_constant_from(const bw_program *program, int32_t index, int64_t least, int64_t most) {
    if (index >= program->scalar_constant_count) return false;
    return program->scalar_constants[index].i64 >= least && program->scalar_constants[index].i64 <= most;
}

/* Infinite for an instruction that this knows nothing of. */
static double bound_of_result(bounds *self, const bw_instruction *at) {
    switch (at->opcode) {
    case BW_COPY_SCALAR:
    case BW_ABSOLUTE_I64:
        return read_bound(self, at->a);
    case BW_ADD_I64:
    case BW_SUBTRACT_I64:
    case BW_CHECKED_ADD:
    case BW_CHECKED_SUBTRACT:
        return read_bound(self, at->a) + read_bound(self, at->b);
    case BW_MULTIPLY_I64:
    case BW_CHECKED_MULTIPLY: /* a factor of zero must not hide a large one */
        return fmax(read_bound(self, at->a), 1) * fmax(read_bound(self, at->b), 1);
    case BW_FLOOR_DIVIDE_I64:
        return is_constant_from(self->program, at->b, 1, INT64_MAX) ? read_bound(self, at->a) : INFINITY;
    case BW_REMAINDER_I64:
        return is_constant_from(self->program, at->b, 1, INT64_MAX) ? read_bound(self, at->b) : INFINITY;
    case BW_RIGHT_SHIFT_I64:
        return is_constant_from(self->program, at->b, 0, 63) ? read_bound(self, at->a) : INFINITY;
    case BW_AND:
    case BW_OR:
    case BW_XOR:
        return 2 * fmax(read_bound(self, at->a), read_bound(self, at->b)) + 2;
    case BW_MAXIMUM_I64:
    case BW_MINIMUM_I64:
        return fmax(read_bound(self, at->a), read_bound(self, at->b));
    case BW_SELECT:
        return fmax(read_bound(self, at->b), read_bound(self, at->c));
    case BW_NOT:
    case BW_BOOL_TO_I64:
    case BW_EQUAL_I64:
    case BW_NOT_EQUAL_I64:
    case BW_LESS_I64:
    case BW_LESS_EQUAL_I64:
        return 1;
    default:
        return INFINITY;
    }
}

bool bw_plan_sprint(const bw_program *program, int32_t top, int32_t end, bw_sprint *sprint) {
    if (end - top > BW_SPRINT_INSTRUCTIONS) return false;
    bounds self = {.program = program, .sprint = sprint};
    sprint->input_count = 0;
    for (int turn = 0; turn < BW_SPRINT_TURNS; turn++) {
        for (const bw_instruction *at = &program->code[top]; at < &program->code[end]; at++) {
            if (bw_is_forward_jump(at->opcode)) continue;
            const double magnitude = bound_of_result(&self, at);
            if (magnitude > LARGEST_SAFE) return false;
            raise_bound(&self, at->d, magnitude);
        }
    }
    return true;
}
