/* The native tier of one program: it waits until the program is hot, has it compiled in the background, and
 * swaps the result in. Whatever goes wrong, the program stays on the VM. docs/internals/native.md describes
 * the tier.
 */
#ifndef BW_TOOLCHAIN_NATIVE_H
#define BW_TOOLCHAIN_NATIVE_H

#include "vm/program.h"

typedef struct bw_native bw_native;

typedef enum bw_native_state {
    BW_NATIVE_COLD,
    BW_NATIVE_PENDING, /* queued or being compiled */
    BW_NATIVE_READY,
    BW_NATIVE_UNAVAILABLE,
} bw_native_state;

/* Call it before the program's first run. It reads the environment, so nothing may be changing that. */
bw_status bw_native_new(const bw_program *program, bw_native **out, bw_error *err);

/* Swaps in the program's code at once if the disk cache has it. Call it before the program's first run. */
void bw_native_recall(bw_native *native);

/* Call it when no run is under way, and before freeing the program. Takes NULL. */
void bw_native_free(bw_native *native);

/* Whether the user wants every program compiled before it first runs. */
bool bw_native_is_always_wanted(void);

/* Treats the program as hot, and waits for about `milliseconds` at most while it is pending. */
bw_native_state bw_native_compile(bw_native *native, int milliseconds);

/* Returns once no program is queued or being compiled. */
void bw_native_wait_until_idle(void);

/* Why a program that grew hot could not be compiled, or NULL. Only one call in a process's life gives it. */
const char *bw_native_take_notice(void);

bw_native_state bw_native_state_of(const bw_native *native);

/* Which tier runs, and why, as a phrase. It lasts as long as `native`. */
const char *bw_native_describe(bw_native *native);

#endif
