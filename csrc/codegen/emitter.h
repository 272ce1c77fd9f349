/* What the parts of the emitter share.
 *
 * In the generated function, scalar register 5 is the local `s5`, and the other registers stay in the frame,
 * as `V[5]`. A step may get a *fast path*: code for its common case. A fast path tests everything before it
 * changes anything, and *escapes* to the op itself otherwise. So errors and odd cases are the VM's own.
 *
 * A register whose single elements are read or written has a *mirror* of its header in locals, `data5`,
 * `size5_0`, `stride5_0` and so on, which no store to an element can disturb. Likewise a list whose items are
 * read or written has the bw_list_mirror `list5`. */
#ifndef BW_CODEGEN_EMITTER_H
#define BW_CODEGEN_EMITTER_H

#include <inttypes.h>
#include <string.h>

#include "core/text.h"
#include "kernels/math/loop_kinds.h"
#include "loops/passes/findings.h"
#include "ops/registry.h"
#include "vm/code.h"

/* A short piece of C, by value. */
typedef struct bw_phrase {
    char text[120];
} bw_phrase;

/* These bound the compiler's time. Groups beyond them stay with the interpreter. */
enum { BW_MAX_KERNELS = 96, BW_MAX_KERNEL_BYTES = 256 * 1024, BW_MAX_NEST_BYTES = 512 * 1024 };

typedef struct bw_emitter {
    const bw_program *program;
    bw_text *out;     /* where statements go */
    int32_t position; /* of the instruction at hand */
    bw_phrase escape; /* the label to escape to */
    bool has_escaped;
    bool *is_counter;      /* by scalar register; see codegen/counters.h */
    uint8_t *mirror_ranks; /* by register: how many axes its mirror has, if any */
    bool *has_list_mirror; /* likewise */
    bool *is_target;       /* of a jump, by position */
    bw_nest_setting setting;
    const bw_loop_observer *observer; /* or NULL */
    bw_text nests;
    bw_text definitions;  /* the kernels */
    bw_text locals;       /* the start of the function, and what must be declared there */
    bw_text installation; /* statements that put kernels into their slots */
    struct {
        size_t start, length; /* of its text, in `definitions` */
    } kernels[BW_MAX_KERNELS];
    int kernel_count;
    int key_count; /* of hash tables, that have been spelt out */
} bw_emitter;

bw_phrase bw_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define bw_put(self, ...) bw_text_add((self)->out, __VA_ARGS__)

/* Escapes unless the C expression holds. */
#define bw_require(self, ...)                                                                                \
    (bw_put(self, "if (BW_RARELY(!("), bw_put(self, __VA_ARGS__), bw_finish_requirement(self))
void bw_finish_requirement(bw_emitter *self);

/* Escapes unless an operand of constant, nonzero sizes is C-contiguous. */
void bw_require_dense(bw_emitter *self, const bw_step *step, int operand);

/* Gives a small result of constant shape new, C-contiguous memory. Only the first statement allocates, so it
 * may follow an `else`. */
void bw_put_allocation(bw_emitter *self, const bw_step *step, int operand);

/* Defines the function `kernel_N`, unless an equal one exists. `text` runs from its parameters to just before
 * its last brace. Gives N, or -1 if there is no room. */
int bw_define_kernel(bw_emitter *self, const bw_text *text);

/* "f32", as in bw_element_f32 and bw_add_f32. */
const char *bw_suffix(bw_dtype dtype);

/* The member of a bw_scalar that holds this dtype. */
const char *bw_scalar_member(bw_dtype dtype);

/* A scalar operand's local, or a pointer to the tensor of any other. */
bw_phrase bw_operand_name(const bw_step *step, int operand);

/* Operands are numbered as in the step: the inputs, then the outputs. */
static inline const bw_type *bw_operand_type(const bw_step *step, int operand) {
    const bw_node *node = step->node;
    if (operand >= step->call.in_count) return node->results[operand - step->call.in_count]->type;
    return node->inputs[node->input_count - step->call.in_count + operand]->type;
}

static inline bool bw_step_is(const bw_step *step, const bw_op *op) {
    return step->call.op == op;
}

const char *bw_scalar_op_name(bw_scalar_op op);

/* Writes the expression for an op on scalars, the last of which has `dtype`. */
void bw_put_scalar_op(bw_text *out, bw_scalar_op op, bw_dtype dtype, const bw_phrase arguments[], int count);

/* Each writes a fast path and returns true, or writes nothing. */
bool bw_fast_path_for_scalars(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_access(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_containers(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_pools(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_lists(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_group(bw_emitter *self, const bw_step *step);
bool bw_fast_path_for_product(bw_emitter *self, const bw_step *step);

/* Each writes the instruction at hand. */
void bw_put_jump(bw_emitter *self, const bw_instruction *jump);
void bw_put_repeat(bw_emitter *self, const bw_instruction *repeat);
void bw_put_call_instruction(bw_emitter *self, const bw_instruction *at);

/* Writes the whole of a loop as the call of a nest and returns true, or writes nothing. */
bool bw_put_nest(bw_emitter *self, const bw_loop_code *loop);

/* Tells the observer why a loop is no nest. */
void bw_report_no_nest(const bw_emitter *self, const bw_loop_code *loop, bw_cause cause);

/* Counts work, and polls if enough has been done. */
void bw_put_work(bw_emitter *self, int32_t work);

/* Declares what calls need, and lets a run that is under way go on at the top of a function. */
void bw_put_calls_opening(bw_emitter *self);

/* Writes the fast path of a SET_ELEMENT. */
void bw_put_element_write(bw_emitter *self, const bw_instruction *at);

/* Writes the fast path of an APPEND in place that is to happen only if the test holds. It has no branch on
 * that. */
void bw_put_append_if(bw_emitter *self, const bw_instruction *at, bw_phrase test);

/* Finds the registers that need mirrors, and declares those. */
void bw_declare_mirrors(bw_emitter *self);

/* Brings the mirror of a register up to date, or those that an instruction has outdated. */
void bw_put_mirror(bw_emitter *self, int32_t index);
void bw_refresh_mirrors(bw_emitter *self, const bw_instruction *at);

/* The same two for lists. The second is for an instruction that has no step, or whose op has been called. */
void bw_declare_list_mirrors(bw_emitter *self);
void bw_refresh_list_mirrors(bw_emitter *self, const bw_instruction *at);

/* Compiles a kernel for the slot of each fused group that the step is or holds, if it is worth it. */
void bw_offer_kernels(bw_emitter *self, const bw_step *step);

/* Whether a step's fast path takes a cycle or two, on integers and bools alone. */
bool bw_is_cheap(const bw_step *step);

#endif
