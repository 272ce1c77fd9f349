/* The VM's code, shared by lowering, the interpreter and the emitter of native code.
 *
 * A frame has two sets of registers. S holds unboxed scalars: first the program's scalar constants, then one
 * for each other scalar, but two in a row for a complex128. V holds tensors and lists, and each is reused
 * once its value has ended.
 *
 * Any op can run as CALL. A direct opcode handles only the common case of its op, and leaves the rest, every
 * error included, to CALL on the same step. So an op's rules stay in its descriptor. */
#ifndef BW_VM_CODE_H
#define BW_VM_CODE_H

#include "vm/program.h"

/* `d` is the destination or the target of a jump; `a`, `b` and `c` are sources. */
#define BW_OPCODES(X)                                                                                        \
    X(RETURN)         /* the outputs are ready */                                                            \
    X(CALL)           /* run the step's op */                                                                \
    X(CALL_UNBOXED)   /* S[d] = what its run_on_scalars gives */                                             \
    X(COPY_SCALAR)    /* S[d] = S[a] */                                                                      \
    X(COPY_PAIR)      /* likewise, for two registers */                                                      \
    X(MOVE)           /* V[d] = V[a], which is left empty */                                                 \
    X(SHARE)          /* V[d] = V[a], with a new reference */                                                \
    X(SHARE_CONSTANT) /* V[d] = constant a, likewise */                                                      \
    X(RELEASE)        /* empty V[a] */                                                                       \
    X(JUMP)                                                                                                  \
    X(JUMP_IF)       /* S[a] */                                                                              \
    X(JUMP_UNLESS)   /* S[a] */                                                                              \
    X(JUMP_IF_EQUAL) /* S[a] == S[b], as int64; so are the next three */                                     \
    X(JUMP_IF_NOT_EQUAL)                                                                                     \
    X(JUMP_IF_LESS)                                                                                          \
    X(JUMP_IF_LESS_EQUAL)                                                                                    \
    X(REPEAT_IF)           /* jump back if S[a], counting b units of work */                                 \
    X(RESUME_OR_REPEAT_IF) /* likewise, for an outermost loop: native code takes over if it is ready */      \
    X(ENTER)       /* push the next place and jump, counting b; a is the site; c lets native code in */      \
    X(LEAVE)       /* go back to the place that is popped; d is the function's top */                        \
    X(PUSH_SCALAR) /* S[a]; see vm/stacks.h */                                                               \
    X(POP_SCALAR)  /* S[d] */                                                                                \
    X(PUSH_VALUE)  /* V[a], which is left empty */                                                           \
    X(POP_VALUE)   /* V[d] */                                                                                \
    X(DIM)         /* S[d] = the size of axis b of V[a] */                                                   \
    X(GET_ELEMENT) /* S[d] = V[a][the step's integers] */                                                    \
    X(SET_ELEMENT) /* if V[a][the step's integers] = S[b] works in place, jump; c says when it may */        \
    X(LENGTH)      /* S[d] = the length of the list V[a] */                                                  \
    X(GET_ITEM)    /* S[d] = V[a][S[b]]; here and in the next four, items are scalars of one word */         \
    X(SET_ITEM)    /* V[d] = V[a], which is left empty, with S[c] at S[b] */                                 \
    X(APPEND)      /* likewise, with S[b] at the end */                                                      \
    X(DELETE_END)  /* likewise, without item S[b], if that is the first or the last */                       \
    X(KEEP_LENGTH) /* likewise, unchanged, if it has S[b] items */                                           \
    X(POOL_FIELD)  /* S[d] = field c of container S[b] in the pool V[a] */                                   \
    X(ROW_SLOT)    /* S[d] = the slot of item S[c] of that container */                                      \
    X(SELECT)      /* S[d] = S[a] ? S[b] : S[c] */                                                           \
    X(AND)         /* from here on, S[d] = S[a] op S[b], or op S[a] */                                       \
    X(OR)                                                                                                    \
    X(XOR)                                                                                                   \
    X(NOT)                                                                                                   \
    X(ADD_I64) /* wraps, as do the next two */                                                               \
    X(SUBTRACT_I64)                                                                                          \
    X(MULTIPLY_I64)                                                                                          \
    X(CHECKED_ADD)                                                                                           \
    X(CHECKED_SUBTRACT)                                                                                      \
    X(CHECKED_MULTIPLY)                                                                                      \
    X(FLOOR_DIVIDE_I64)                                                                                      \
    X(REMAINDER_I64)                                                                                         \
    X(LEFT_SHIFT_I64)                                                                                        \
    X(RIGHT_SHIFT_I64)                                                                                       \
    X(ABSOLUTE_I64)                                                                                          \
    X(MAXIMUM_I64)                                                                                           \
    X(MINIMUM_I64)                                                                                           \
    X(EQUAL_I64)                                                                                             \
    X(NOT_EQUAL_I64)                                                                                         \
    X(LESS_I64)                                                                                              \
    X(LESS_EQUAL_I64)                                                                                        \
    X(ADD_F64)                                                                                               \
    X(SUBTRACT_F64)                                                                                          \
    X(MULTIPLY_F64)                                                                                          \
    X(DIVIDE_F64)                                                                                            \
    X(CHECKED_DIVIDE_F64)                                                                                    \
    X(NEGATIVE_F64)                                                                                          \
    X(ABSOLUTE_F64)                                                                                          \
    X(SQRT_F64)                                                                                              \
    X(MAXIMUM_F64)                                                                                           \
    X(MINIMUM_F64)                                                                                           \
    X(EQUAL_F64)                                                                                             \
    X(NOT_EQUAL_F64)                                                                                         \
    X(LESS_F64)                                                                                              \
    X(LESS_EQUAL_F64)                                                                                        \
    X(ADD_F32)                                                                                               \
    X(SUBTRACT_F32)                                                                                          \
    X(MULTIPLY_F32)                                                                                          \
    X(DIVIDE_F32)                                                                                            \
    X(LESS_F32)                                                                                              \
    X(LESS_EQUAL_F32)                                                                                        \
    X(ADD_C128)                                                                                              \
    X(SUBTRACT_C128)                                                                                         \
    X(PLAIN_MULTIPLY_C128)                                                                                   \
    X(CHECKED_DIVIDE_C128)                                                                                   \
    X(CHECKED_POWER_C128)                                                                                    \
    X(REAL_C128)                                                                                             \
    X(IMAG_C128)                                                                                             \
    X(COMPLEX_F64)                                                                                           \
    X(F64_TO_C128)                                                                                           \
    X(ROUGH_LENGTH) /* hypot(S[a], S[b]), as exactly as its one use needs: a comparison with S[c] */         \
    X(BOOL_TO_I64)                                                                                           \
    X(I32_TO_I64)                                                                                            \
    X(I64_TO_F64)                                                                                            \
    X(F32_TO_F64)                                                                                            \
    X(F64_TO_F32)

#define BW_OPCODE_NAME(name) BW_##name,
typedef enum bw_opcode { BW_OPCODES(BW_OPCODE_NAME) BW_OPCODE_COUNT } bw_opcode;

static inline bool bw_is_forward_jump(bw_opcode opcode) {
    return opcode >= BW_JUMP && opcode <= BW_JUMP_IF_LESS_EQUAL;
}

static inline bool bw_is_repeat(bw_opcode opcode) {
    return opcode == BW_REPEAT_IF || opcode == BW_RESUME_OR_REPEAT_IF;
}

static inline bool bw_serves_calls(bw_opcode opcode) {
    return opcode >= BW_ENTER && opcode <= BW_POP_VALUE;
}

/* When a SET_ELEMENT may write: an `update` to a buffer that nothing else holds, and a `store` to shared
 * memory too. */
enum { BW_IF_UNIQUE = 1, BW_IF_SHARED = 2 };

/* A unit of work is about one instruction or one element. The clock is read after this many. */
#define BW_WORK_BETWEEN_POLLS (1 << 16)

#define BW_NO_REGISTER (-1)
#define BW_LIST_RANK (-1)

/* The first word of a bw_scalar. */
typedef union bw_register {
    uint64_t u64;
    int64_t i64;
    int32_t i32;
    uint8_t boolean;
    float f32;
    double f64;
} bw_register;

static inline bw_scalar bw_register_read(bw_dtype dtype, const bw_register *from) {
    return (bw_scalar){.words = {from[0].u64, bw_dtype_words(dtype) > 1 ? from[1].u64 : 0}};
}

/* It makes a bool 0 or 1, which the bitwise opcodes rely on. */
static inline void bw_register_write(bw_dtype dtype, bw_register *to, const void *element) {
    if (bw_dtype_words(dtype) > 1)
        memcpy(to, element, 2 * sizeof *to);
    else
        to->u64 = bw_scalar_load(dtype, element).u64;
}

typedef struct bw_operand {
    bw_value *constant; /* or NULL; a scalar one has its register too */
    int32_t index;      /* in S or in V */
    bool is_scalar;
    uint8_t dtype;
} bw_operand;

/* One node, ready to be called. */
typedef struct bw_step {
    bw_call call;         /* all but the operands, the host and the error */
    bw_operand *operands; /* the inputs, then the outputs */
    const bw_node *node;
    int32_t work;
    int32_t memo;          /* the register in V whose buffer is the call's `memo`, or BW_NO_REGISTER */
    bool is_interruptible; /* it may take long, and nobody would see it half done */
    bool edits_in_place;   /* its first input and its first result have one register */
} bw_step;

typedef struct bw_instruction {
    bw_opcode opcode;
    int32_t d, a, b, c;
    int16_t rank;        /* of the value that it moves, shares, pushes or pops, or BW_LIST_RANK */
    uint16_t handler;    /* the interpreter's: see vm/handlers.h */
    const bw_step *step; /* of an instruction that stands for a node */
} bw_instruction;

/* Where a `while` is in the code. Its test has held at `top`. */
typedef struct bw_loop_code {
    const bw_node *node;
    int32_t top, repeat;
    const struct bw_loop_code *next; /* a list in the order of their tops */
} bw_loop_code;

typedef struct bw_frame bw_frame;

/* Does what the code does from `start`, which may also be the top of an outermost loop or function. */
#define BW_FROM_THE_START (-1)
typedef bw_status (*bw_native_code)(bw_frame *frame, int32_t start);

/* What runs change in a program. Whoever can make native code sets `on_hot` before the first run. */
typedef struct bw_tiers {
    _Atomic(bw_native_code) native;
    _Atomic int64_t until_hot_ns;  /* while it is positive, runs count it down */
    void (*on_hot)(void *context); /* called by the run that ends the count */
    void *context;
} bw_tiers;

struct bw_program {
    bw_graph *graph;
    bw_arena arena; /* holds the arrays below, `code` aside */
    bw_instruction *code;
    bw_tiers *tiers;
    bw_register *scalar_constants;
    uint8_t *scalar_dtypes;       /* by register; the second of a pair has BW_UINT64 */
    bw_operand *inputs, *outputs; /* an unused input has no register */
    bool *output_is_last;
    const bw_loop_code *loops;
    /* By id, in a program with loops: each value's register, or its place among the constants; and the nodes.
     */
    int32_t *registers;
    const bw_node **nodes;
    _Atomic unsigned char *loop_events; /* see loops/runtime.h */
    int length;                         /* of the code */
    int scalar_constant_count;
    int scalar_count, value_count; /* registers */
    int max_operands;              /* of any step */
    int max_scalar_operands;
    size_t most_saved_scalar_bytes, most_saved_value_bytes; /* by any call */
    bool is_tiny;
};

#endif
