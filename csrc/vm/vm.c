/* The interpreter. vm/code.h says what each opcode does. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/interrupts.h"
#include "kernels/math/python_complex.h"
#include "ops/containers/pool.h"
#include "ops/random/generators.h"
#include "ops/registry.h"
#include "vm/direct.h"
#include "vm/frame.h"
#include "vm/handlers.h"
#include "vm/profile.h"

#define POLL_INTERVAL_NS 20000000
#define QUICK_NS 50000
#define STACK_VALUES 12
#define LARGE_POOL_WORDS (1 << 20)
/* Even an op that is brief as a rule may move a whole list, or run another library's slow function. */
#define LEAST_WORK_OF_A_CALL (BW_WORK_BETWEEN_POLLS / 16)

/* `on_stack` has room for a small frame. */
static bw_status open_frame(const bw_program *program, bw_frame *self, bw_value on_stack[STACK_VALUES]) {
    size_t values = (size_t)program->value_count + (size_t)program->max_scalar_operands;
    size_t bytes = values * sizeof(bw_value) + (size_t)program->scalar_count * sizeof(bw_register) +
                   (size_t)program->max_operands * sizeof(bw_value *);
    if (bytes > STACK_VALUES * sizeof(bw_value)) BW_TRY(bw_buffer_new(bytes, &self->memory, self->err));
    self->values = self->memory == NULL ? on_stack : (bw_value *)self->memory->data;
    self->boxes = self->values + program->value_count;
    self->scalars = (bw_register *)(self->values + values);
    self->operands = (bw_value **)(self->scalars + program->scalar_count);
    for (size_t i = 0; i < values; i++)
        bw_value_init(&self->values[i]);
    return BW_OK;
}

/* Few short runs see a tick of the coarse clock, but on average they see what they take. */
static void add_heat(bw_frame *self, int64_t now_ns) {
    int64_t elapsed = now_ns - self->heated_ns;
    if (elapsed == 0) return;
    self->heated_ns = now_ns;
    bw_tiers *tiers = self->program->tiers;
    int64_t left = atomic_fetch_sub(&tiers->until_hot_ns, elapsed);
    if (left > 0 && left <= elapsed) tiers->on_hot(tiers->context);
}

/* Asking the host can mean waiting for its lock, so it is asked only now and then. */
bw_status bw_frame_poll(bw_frame *self) {
    int64_t now_ns = bw_coarse_now_nanoseconds();
    if (self->heated_ns != 0) add_heat(self, now_ns);
    if (now_ns < self->next_poll_ns) return BW_OK;
    bool just_started = self->next_poll_ns == 0;
    self->next_poll_ns = now_ns + POLL_INTERVAL_NS;
    return just_started ? BW_OK : self->host->poll(self->host->context, self->err);
}

static bool must_stop(void *frame) {
    return bw_frame_poll(frame) != BW_OK;
}

static bw_status run_watched(bw_frame *self, const bw_call *call) {
    bw_watch watch = {.must_stop = must_stop, .context = self};
    bw_watch_set(&watch);
    const bw_status status = call->op->run(call);
    bw_watch_set(NULL);
    return atomic_load(&watch.has_stopped) ? bw_fail(self->err, BW_INTERRUPT, "interrupted") : status;
}

static bool has_large_input(const bw_call *call) {
    for (int i = 0; i < call->in_count; i++) {
        if (call->in[i]->list == NULL && bw_tensor_count(bw_in(call, i)) >= BW_WORK_BETWEEN_POLLS)
            return true;
    }
    return false;
}

/* Other threads must not wait for a generator through a long op. But to borrow it again takes far longer than
 * to write one row of a large array, so the op's last run decides. */
static __attribute__((noinline)) bw_status run_interruptible(bw_frame *self, const bw_step *step,
                                                             const bw_call *call) {
    if (self->host->generators->count == 0 || (call->op->traits & BW_TRAIT_VIEW) != 0 ||
        !has_large_input(call))
        return run_watched(self, call);
    const uint64_t bit = (uint64_t)1 << (step->node->id % 64);
    if ((self->quick_steps & bit) == 0) self->host->generators->give_back(self->host->context);
    const int64_t start_ns = bw_now_nanoseconds();
    const bw_status status = run_watched(self, call);
    self->quick_steps &= ~bit;
    if (bw_now_nanoseconds() - start_ns < QUICK_NS) self->quick_steps |= bit;
    return status;
}

/* Fused groups and native code trust constant sizes, so a result that belies its type leads to overflow. */
static __attribute__((unused)) bool results_fit_types(const bw_call *call) {
    for (int i = 0; i < call->out_count; i++) {
        const bw_type *type = &call->out_types[i];
        if (type->is_list) continue;
        const bw_tensor *result = &call->out[i]->tensor;
        if (result->dtype != type->dtype || result->rank != type->rank) return false;
        for (int axis = 0; axis < type->rank; axis++) {
            if (bw_sizes_proven_different(type->shape[axis], result->shape[axis])) return false;
        }
    }
    return true;
}

/* Word by word, since a wider copy would wait for the register's last store. */
static inline void fill_box(bw_tensor *box, const bw_register *from) {
    box->scalar.words[0] = from[0].u64;
    if (__builtin_expect(box->dtype == BW_COMPLEX128, 0)) box->scalar.words[1] = from[1].u64;
}

/* A large pool takes long to grow. */
static __attribute__((noinline)) bw_status run_on_words_watched(bw_frame *self, const bw_op *op,
                                                                bw_word_call *call) {
    bw_watch watch = {.must_stop = must_stop, .context = self};
    bw_watch_set(&watch);
    const bw_status status = op->run_on_words(call);
    bw_watch_set(NULL);
    return atomic_load(&watch.has_stopped) ? bw_fail(self->err, BW_INTERRUPT, "interrupted") : status;
}

static bw_status call_on_words(bw_frame *self, const bw_step *step) {
    const bw_operand *vector = step->operands, *first_result = vector + step->call.in_count;
    const bw_operand *last_result = first_result + step->call.out_count - 1;
    int64_t words[BW_MOST_WORDS];
    for (int i = 1; i < step->call.in_count; i++) {
        const bw_operand *word = &step->operands[i]; /* native code keeps no constant in the registers */
        words[i - 1] =
            word->constant != NULL ? word->constant->tensor.scalar.i64 : self->scalars[word->index].i64;
    }
    bw_value *given = vector->constant != NULL ? vector->constant : &self->values[vector->index];
    bw_word_call call = {&given->tensor, words, step->call.attrs, 0, self->err};
    if (!first_result->is_scalar && !step->edits_in_place) {
        call.vector = &self->values[first_result->index].tensor;
        if (bw_is_last_use(&step->call, 0))
            bw_tensor_move(&given->tensor, call.vector);
        else
            bw_tensor_share(&given->tensor, call.vector);
    }
    const bool may_take_long = !first_result->is_scalar && call.vector->shape[0] >= LARGE_POOL_WORDS;
    const bw_status status =
        may_take_long ? run_on_words_watched(self, step->call.op, &call) : step->call.op->run_on_words(&call);
    if (status != BW_OK) self->err->site = step->node->site;
    if (last_result->is_scalar) self->scalars[last_result->index].i64 = call.result;
    return status;
}

static inline bw_status call_unboxed(bw_frame *self, const bw_step *step, bw_register *result) {
    uint64_t in[BW_MOST_SCALARS];
    for (int i = 0; i < step->call.in_count; i++)
        in[i] = self->scalars[step->operands[i].index].u64;
    const bw_status status =
        step->call.op->run_on_scalars(self->host, step->call.attrs, in, &result->u64, self->err);
    if (status != BW_OK) self->err->site = step->node->site;
    return status;
}

/* An op's output is never its input, so that steps aside. */
static __attribute__((noinline)) bw_status run_in_place(bw_frame *self, const bw_call *call) {
    bw_value aside;
    bw_value_move(self->operands[0], &aside);
    self->operands[0] = &aside;
    const bw_status status = call->op->run(call);
    bw_value_release(&aside);
    return status;
}

static bw_status call_op(bw_frame *self, const bw_step *step) {
    self->work_left -= step->work > LEAST_WORK_OF_A_CALL ? step->work : LEAST_WORK_OF_A_CALL;
    if (self->work_left < 0) {
        self->work_left = BW_WORK_BETWEEN_POLLS;
        BW_TRY(bw_frame_poll(self));
    }
    if (step->call.op->run_on_words != NULL) return call_on_words(self, step);
    bw_call call = step->call;
    call.in = self->operands;
    call.out = self->operands + call.in_count;
    call.host = self->host;
    call.err = self->err;
    if (step->memo != BW_NO_REGISTER) call.memo = &self->values[step->memo].tensor.buffer;
    bw_value *box = self->boxes;
    for (int i = 0; i < call.in_count + call.out_count; i++) {
        const bw_operand *operand = &step->operands[i];
        if (operand->constant != NULL) {
            self->operands[i] = operand->constant;
        } else if (operand->is_scalar) {
            bw_tensor_set_scalar(&box->tensor, (bw_dtype)operand->dtype, (bw_scalar){0});
            if (i < call.in_count) fill_box(&box->tensor, &self->scalars[operand->index]);
            self->operands[i] = box++;
        } else {
            self->operands[i] = &self->values[operand->index];
        }
    }
    bw_status status = step->is_interruptible ? run_interruptible(self, step, &call)
                       : step->edits_in_place ? run_in_place(self, &call)
                                              : call.op->run(&call);
    if (status != BW_OK) {
        if (self->err->site < 0) self->err->site = step->node->site; /* a fused op names its member's */
        return status;
    }
    assert(!BW_CHECKS_ADDRESSES || results_fit_types(&call));
    for (int i = 0; i < call.out_count; i++) {
        const bw_operand *operand = &step->operands[call.in_count + i];
        if (operand->is_scalar)
            bw_register_write(operand->dtype, &self->scalars[operand->index], &call.out[i]->tensor.scalar);
    }
    return BW_OK;
}

bw_status bw_frame_call(bw_frame *self, int32_t position) {
    return call_op(self, self->program->code[position].step);
}

bw_status bw_frame_reserve(bw_frame *self, int32_t site) {
    const bw_program *program = self->program;
    bw_status status = bw_stack_reserve(&self->stacks.scalars,
                                        sizeof(bw_register) + program->most_saved_scalar_bytes, self->err);
    if (status == BW_OK)
        status = bw_stack_reserve(&self->stacks.values, program->most_saved_value_bytes, self->err);
    if (status != BW_OK) self->err->site = site;
    return status;
}

static bool has_room(const bw_stack *stack) {
    return (uintptr_t)stack->top < (uintptr_t)stack->limit;
}

/* NULL if an index is out of range. */
static inline char *find_element(const bw_tensor *tensor, const bw_operand indices[],
                                 const bw_register scalars[]) {
    char *element = tensor->data;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t index = scalars[indices[axis].index].i64;
        if (index < 0) index += tensor->shape[axis];
        if ((uint64_t)index >= (uint64_t)tensor->shape[axis]) return NULL;
        element += index * tensor->strides[axis];
    }
    return element;
}

static inline bool get_element(const bw_instruction *at, bw_register scalars[], const bw_value values[]) {
    const bw_tensor *tensor = &values[at->a].tensor;
    const char *element = find_element(tensor, at->step->operands + 1, scalars);
    if (element == NULL) return false;
    bw_register_write(tensor->dtype, &scalars[at->d], element);
    return true;
}

static inline bool set_element(const bw_instruction *at, const bw_register scalars[], bw_value values[]) {
    bw_tensor *tensor = &values[at->a].tensor;
    if (!bw_writes_in_place(tensor, tensor->rank, at->c & BW_IF_SHARED, at->c & BW_IF_UNIQUE)) return false;
    char *element = find_element(tensor, at->step->operands + 2, scalars);
    if (element == NULL) return false;
    bw_element_copy(tensor->dtype, element, &scalars[at->b]);
    return true;
}

/* Each handler ends with its own indirect jump, which the processor predicts far better than one switch. */
#define HANDLER_ADDRESS(name) &&name,
#define PROFILE_ADDRESS(name) &&PROFILE,
#define DISPATCH() goto *handlers[at->handler]
#define NEXT() goto *handlers[(++at)->handler]
#define JUMP_WHEN(test)                                                                                      \
    if (!(test)) NEXT();                                                                                     \
    at = code + at->d;                                                                                       \
    DISPATCH()
/* A whole register is written, since reading more bytes than were just stored stalls the processor. */
#define GIVE_THEN(member, result, go_on)                                                                     \
    {                                                                                                        \
        bw_register given = {0};                                                                             \
        given.member = (result);                                                                             \
        scalars[at->d] = given;                                                                              \
        at++;                                                                                                \
        go_on;                                                                                               \
    }
#define GIVE(member, result) GIVE_THEN(member, result, DISPATCH())
#define GIVE_PAIR(result)                                                                                    \
    {                                                                                                        \
        const bw_element_c128 given = (result);                                                              \
        scalars[at->d].f64 = __real__ given;                                                                 \
        scalars[at->d + 1].f64 = __imag__ given;                                                             \
        NEXT();                                                                                              \
    }
#define PAIR(first) bw_complex_f64(scalars[first].f64, scalars[(first) + 1].f64)
#define A scalars[at->a]
#define B scalars[at->b]

static bw_native_code native_code_for(const bw_frame *self) {
    if (self->profile != NULL) return NULL;
    return atomic_load_explicit(&self->program->tiers->native, memory_order_acquire);
}

static bw_status interpret(bw_frame *self) {
    static const void *const plain[] = {BW_OPCODES(HANDLER_ADDRESS) BW_QUICK_HANDLERS(HANDLER_ADDRESS)};
    static const void *const profiled[] = {BW_OPCODES(PROFILE_ADDRESS) BW_QUICK_HANDLERS(PROFILE_ADDRESS)};
    const void *const *handlers = self->profile == NULL ? plain : profiled;
    const bw_instruction *code = self->program->code;
    const bw_instruction *at = code;
    bw_ssa *const *constants = self->program->graph->constants.items;
    bw_register *scalars = self->scalars;
    bw_value *values = self->values;
    int64_t work_left = BW_WORK_BETWEEN_POLLS;
    int64_t checked;
    double length;
    bw_element_c128 pair;
    DISPATCH();

    // clang-format off
PROFILE:
    bw_profile_enter(self->profile, self->program, (int32_t)(at - code));
    goto *plain[at->opcode];
RETURN:
    return BW_OK;
CALL:
    BW_TRY(call_op(self, at->step));
    NEXT();
CALL_UNBOXED:
    BW_TRY(call_unboxed(self, at->step, &scalars[at->d]));
    NEXT();
CARRY:
    for (; at->opcode == BW_COPY_SCALAR; at++)
        scalars[at->d] = A;
    if (at->opcode == BW_REPEAT_IF) goto REPEAT_IF;
RESUME_OR_REPEAT_IF:
    if (native_code_for(self) != NULL && A.boolean) return native_code_for(self)(self, at->d);
REPEAT_IF:
    work_left -= at->b;
    if (work_left < 0) {
        work_left = BW_WORK_BETWEEN_POLLS;
        BW_TRY(bw_frame_poll(self));
    }
    JUMP_WHEN(A.boolean);
ENTER:
    if (!has_room(&self->stacks.scalars) || !has_room(&self->stacks.values)) BW_TRY(bw_frame_reserve(self, at->a));
    bw_push_word(&self->stacks.scalars.top, (uint64_t)(at + 1 - code));
    work_left -= at->b;
    if (work_left < 0) {
        work_left = BW_WORK_BETWEEN_POLLS;
        BW_TRY(bw_frame_poll(self));
        if (at->c && native_code_for(self) != NULL) return native_code_for(self)(self, at->d);
    }
    JUMP_WHEN(true);
LEAVE:
    at = code + bw_pop_word(&self->stacks.scalars.top);
    DISPATCH();

PUSH_SCALAR:        bw_push_word(&self->stacks.scalars.top, A.u64); NEXT();
POP_SCALAR:         scalars[at->d].u64 = bw_pop_word(&self->stacks.scalars.top); NEXT();
PUSH_VALUE:         bw_push_value(&self->stacks.values, &values[at->a], at->rank); NEXT();
POP_VALUE:          bw_pop_value(&self->stacks.values, &values[at->d], at->rank); NEXT();
COPY_SCALAR:        scalars[at->d] = A; NEXT();
COPY_PAIR:          GIVE_PAIR(PAIR(at->a));
MOVE:               bw_value_move(&values[at->a], &values[at->d]); NEXT();
SHARE:              bw_value_share(&values[at->a], &values[at->d]); NEXT();
SHARE_CONSTANT:     bw_value_share(constants[at->a]->contents, &values[at->d]); NEXT();
RELEASE:            bw_value_release(&values[at->a]); NEXT();

JUMP:               JUMP_WHEN(true);
JUMP_IF:            JUMP_WHEN(A.boolean);
JUMP_UNLESS:        JUMP_WHEN(!A.boolean);
JUMP_IF_EQUAL:      JUMP_WHEN(A.i64 == B.i64);
JUMP_IF_NOT_EQUAL:  JUMP_WHEN(A.i64 != B.i64);
JUMP_IF_LESS:       JUMP_WHEN(A.i64 < B.i64);
JUMP_IF_LESS_EQUAL: JUMP_WHEN(A.i64 <= B.i64);

DIM:                GIVE(i64, values[at->a].tensor.shape[at->b]);
GET_ELEMENT:        if (!get_element(at, scalars, values)) goto CALL;
                    NEXT();
SET_ELEMENT:        JUMP_WHEN(set_element(at, scalars, values));

LENGTH:             GIVE(i64, values[at->a].list->length);
GET_ITEM:           if (bw_word_at(values[at->a].list, B.i64) == NULL) goto CALL;
                    GIVE(u64, *bw_word_at(values[at->a].list, B.i64));
SET_ITEM:           if (!bw_try_set(&values[at->a], B.i64, scalars[at->c].u64,
                                    at->step->call.op == &bw_op_list_put, &values[at->d])) goto CALL;
                    NEXT();
APPEND:             if (!bw_try_append(&values[at->a], B.u64, &values[at->d])) goto CALL;
                    NEXT();
DELETE_END:         if (!bw_try_delete(&values[at->a], B.i64, &values[at->d])) goto CALL;
                    NEXT();
KEEP_LENGTH:        if (values[at->a].list->length != B.i64) goto CALL;
                    bw_move_list(&values[at->a], &values[at->d]);
                    NEXT();
POOL_FIELD:         GIVE(i64, bw_pool_field(bw_pool_of(&values[at->a].tensor), B.i64, at->c));
ROW_SLOT:           GIVE(i64, bw_row_slot(bw_pool_of(&values[at->a].tensor), B.i64, scalars[at->c].i64));

SELECT:             GIVE(u64, A.boolean ? B.u64 : scalars[at->c].u64);

AND:                GIVE(u64, A.u64 & B.u64);
OR:                 GIVE(u64, A.u64 | B.u64);
XOR:                GIVE(u64, A.u64 ^ B.u64);
NOT:                GIVE(boolean, !A.boolean);

ADD_I64:            GIVE(u64, A.u64 + B.u64);
SUBTRACT_I64:       GIVE(u64, A.u64 - B.u64);
MULTIPLY_I64:       GIVE(u64, A.u64 * B.u64);
CHECKED_ADD:        if (__builtin_add_overflow(A.i64, B.i64, &checked)) goto CALL;
                    GIVE(i64, checked);
CHECKED_SUBTRACT:   if (__builtin_sub_overflow(A.i64, B.i64, &checked)) goto CALL;
                    GIVE(i64, checked);
CHECKED_MULTIPLY:   if (__builtin_mul_overflow(A.i64, B.i64, &checked)) goto CALL;
                    GIVE(i64, checked);
FLOOR_DIVIDE_I64:   if (B.i64 <= 0) goto CALL;
                    GIVE(i64, bw_floored_quotient(A.i64, B.i64));
REMAINDER_I64:      if (B.i64 <= 0) goto CALL;
                    GIVE(i64, bw_floored_remainder(A.i64, B.i64));
LEFT_SHIFT_I64:     if (B.u64 > 63) goto CALL;
                    GIVE(u64, A.u64 << B.u64);
RIGHT_SHIFT_I64:    if (B.u64 > 63) goto CALL;
                    GIVE(i64, A.i64 >> B.u64);
ABSOLUTE_I64:       if (A.i64 == INT64_MIN) goto CALL;
                    GIVE(i64, A.i64 < 0 ? -A.i64 : A.i64);
MAXIMUM_I64:        GIVE(i64, A.i64 > B.i64 ? A.i64 : B.i64);
MINIMUM_I64:        GIVE(i64, A.i64 < B.i64 ? A.i64 : B.i64);
EQUAL_I64:          GIVE(boolean, A.i64 == B.i64);
NOT_EQUAL_I64:      GIVE(boolean, A.i64 != B.i64);
LESS_I64:           GIVE(boolean, A.i64 < B.i64);
LESS_EQUAL_I64:     GIVE(boolean, A.i64 <= B.i64);

ADD_F64:            GIVE(f64, A.f64 + B.f64);
SUBTRACT_F64:       GIVE(f64, A.f64 - B.f64);
MULTIPLY_F64:       GIVE(f64, A.f64 * B.f64);
DIVIDE_F64:         GIVE(f64, A.f64 / B.f64);
CHECKED_DIVIDE_F64: if (B.f64 == 0) goto CALL;
                    GIVE(f64, A.f64 / B.f64);
NEGATIVE_F64:       GIVE(f64, -A.f64);
ABSOLUTE_F64:       GIVE(f64, fabs(A.f64));
SQRT_F64:           GIVE(f64, sqrt(A.f64));
MAXIMUM_F64:        if (!islessgreater(A.f64, B.f64)) goto CALL;
                    GIVE(f64, A.f64 > B.f64 ? A.f64 : B.f64);
MINIMUM_F64:        if (!islessgreater(A.f64, B.f64)) goto CALL;
                    GIVE(f64, A.f64 < B.f64 ? A.f64 : B.f64);
EQUAL_F64:          GIVE(boolean, A.f64 == B.f64);
NOT_EQUAL_F64:      GIVE(boolean, A.f64 != B.f64);
LESS_F64:           GIVE(boolean, A.f64 < B.f64);
LESS_EQUAL_F64:     GIVE(boolean, A.f64 <= B.f64);

ADD_F32:            GIVE(f32, A.f32 + B.f32);
SUBTRACT_F32:       GIVE(f32, A.f32 - B.f32);
MULTIPLY_F32:       GIVE(f32, A.f32 * B.f32);
DIVIDE_F32:         GIVE(f32, A.f32 / B.f32);
LESS_F32:           GIVE(boolean, A.f32 < B.f32);
LESS_EQUAL_F32:     GIVE(boolean, A.f32 <= B.f32);

ADD_C128:           GIVE_PAIR(bw_add_c128(PAIR(at->a), PAIR(at->b)));
SUBTRACT_C128:      GIVE_PAIR(bw_subtract_c128(PAIR(at->a), PAIR(at->b)));
PLAIN_MULTIPLY_C128: GIVE_PAIR(bw_plain_multiply_c128(PAIR(at->a), PAIR(at->b)));
CHECKED_DIVIDE_C128: if (!bw_try_complex_divide(PAIR(at->a), PAIR(at->b), &pair)) goto CALL;
                    GIVE_PAIR(pair);
CHECKED_POWER_C128: if (!bw_try_complex_power(PAIR(at->a), PAIR(at->b), &pair)) goto CALL;
                    GIVE_PAIR(pair);
REAL_C128:          GIVE(f64, A.f64);
IMAG_C128:          GIVE(f64, scalars[at->a + 1].f64);
COMPLEX_F64:        GIVE_PAIR(bw_complex_f64(A.f64, B.f64));
F64_TO_C128:        GIVE_PAIR(bw_complex_f64(A.f64, 0));
ROUGH_LENGTH:       if (!bw_try_rough_length(A.f64, B.f64, scalars[at->c].f64, &length)) goto CALL;
                    GIVE(f64, length);

BOOL_TO_I64:        GIVE(i64, A.boolean);
I32_TO_I64:         GIVE(i64, A.i32);
I64_TO_F64:         GIVE(f64, (double)A.i64);
F32_TO_F64:         GIVE(f64, (double)A.f32);
F64_TO_F32:         GIVE(f32, (float)A.f64);

SHIFT:              GIVE(i64, A.i64 >> at->c);
MASK:               GIVE(i64, A.i64 & (B.i64 - 1));

MASK_THEN_JUMP_IF_EQUAL:     GIVE_THEN(i64, A.i64 & (B.i64 - 1), goto JUMP_IF_EQUAL);
MASK_THEN_JUMP_IF_NOT_EQUAL: GIVE_THEN(i64, A.i64 & (B.i64 - 1), goto JUMP_IF_NOT_EQUAL);
AND_THEN_JUMP_IF_EQUAL:      GIVE_THEN(u64, A.u64 & B.u64, goto JUMP_IF_EQUAL);
AND_THEN_JUMP_IF_NOT_EQUAL:  GIVE_THEN(u64, A.u64 & B.u64, goto JUMP_IF_NOT_EQUAL);
LESS_F64_THEN_JUMP_UNLESS:   GIVE_THEN(boolean, A.f64 < B.f64, goto JUMP_UNLESS);
NOT_EQUAL_I64_THEN_CARRY:    GIVE_THEN(boolean, A.i64 != B.i64, goto CARRY);
LESS_I64_THEN_CARRY:         GIVE_THEN(boolean, A.i64 < B.i64, goto CARRY);
LESS_EQUAL_I64_THEN_CARRY:   GIVE_THEN(boolean, A.i64 <= B.i64, goto CARRY);
MULTIPLY_I64_THEN_ADD_I64:   GIVE_THEN(u64, A.u64 * B.u64, goto ADD_I64);
MULTIPLY_F64_THEN_ADD_F64:   GIVE_THEN(f64, A.f64 * B.f64, goto ADD_F64);
CHECKED_MULTIPLY_THEN_CHECKED_ADD:
    if (__builtin_mul_overflow(A.i64, B.i64, &checked)) goto CALL;
    GIVE_THEN(i64, checked, goto CHECKED_ADD);
    // clang-format on
}

static void take_inputs(const bw_program *program, bw_frame *self, bw_value inputs[]) {
    for (int i = 0; i < program->graph->body.parameters.count; i++) {
        const bw_operand *operand = &program->inputs[i];
        if (operand->index == BW_NO_REGISTER)
            bw_value_release(&inputs[i]);
        else if (operand->is_scalar)
            bw_register_write(operand->dtype, &self->scalars[operand->index], &inputs[i].tensor.scalar);
        else
            bw_value_move(&inputs[i], &self->values[operand->index]);
    }
}

static void give_outputs(const bw_program *program, bw_frame *self, bw_value outputs[]) {
    for (int i = 0; i < program->graph->body.yields.count; i++) {
        const bw_operand *operand = &program->outputs[i];
        if (operand->is_scalar) {
            outputs[i].list = NULL;
            bw_tensor_set_scalar(&outputs[i].tensor, (bw_dtype)operand->dtype,
                                 operand->constant != NULL
                                     ? operand->constant->tensor.scalar
                                     : bw_register_read(operand->dtype, &self->scalars[operand->index]));
        } else if (operand->constant != NULL) {
            bw_value_share(operand->constant, &outputs[i]);
        } else if (program->output_is_last[i]) {
            bw_value_move(&self->values[operand->index], &outputs[i]);
        } else {
            bw_value_share(&self->values[operand->index], &outputs[i]);
        }
    }
}

static bw_status run_on_best_tier(bw_frame *self) {
    bw_native_code native = native_code_for(self);
    if (native != NULL) return native(self, BW_FROM_THE_START);
    if (atomic_load_explicit(&self->program->tiers->until_hot_ns, memory_order_relaxed) > 0)
        self->heated_ns = bw_coarse_now_nanoseconds();
    /* Native code has the constants built in, and a call takes them from its step. */
    memcpy(self->scalars, self->program->scalar_constants,
           (size_t)self->program->scalar_constant_count * sizeof(bw_register));
    bw_status status = interpret(self);
    if (self->heated_ns != 0) add_heat(self, bw_coarse_now_nanoseconds());
    return status;
}

bw_status bw_run(const bw_program *program, bw_value inputs[], bw_value outputs[], const bw_host *host,
                 bw_profile *profile, bw_error *err) {
    bw_frame self = {
        .program = program, .host = host, .err = err, .profile = profile, .work_left = BW_WORK_BETWEEN_POLLS};
    bw_value on_stack[STACK_VALUES];
    bw_status status = open_frame(program, &self, on_stack);
    if (status != BW_OK) {
        for (int i = 0; i < program->graph->body.parameters.count; i++)
            bw_value_release(&inputs[i]);
        return status;
    }
    take_inputs(program, &self, inputs);
    status = run_on_best_tier(&self);
    if (status == BW_OK) {
        give_outputs(program, &self, outputs); /* every other register has been released */
    } else {
        for (int i = 0; i < program->value_count; i++)
            bw_value_release(&self.values[i]);
        if (status == BW_MEMORY_ERROR) bw_pool_trim(); /* whoever handles this may need the memory */
    }
    if (self.stacks.scalars.base != NULL) bw_stacks_free(&self.stacks);
    bw_buffer_release(self.memory);
    return status;
}
