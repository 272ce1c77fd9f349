/* Turns C text into a loaded library with the system's compiler. One build runs at a time. */
#ifndef BW_TOOLCHAIN_TOOLCHAIN_H
#define BW_TOOLCHAIN_TOOLCHAIN_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/error.h"

/* Blocks until `*library` is loaded, or gives up soon after `*is_cancelled` is set. Either way no process is
 * left, and no file but the cache's. A failure's message can be shown to the user. The thread must block
 * SIGPIPE. */
bw_status bw_toolchain_build(const char *source, char *const environment[], const atomic_bool *is_cancelled,
                             void **library, bw_error *err);

/* Loads what an earlier build of this source left in the cache, or gives NULL. Any thread may call it. */
void *bw_toolchain_recall(const char *source, char *const environment[]);

/* Names the compiler to use where PATH has none. Call it before the first build. */
void bw_toolchain_set_spare(const char *path);

void bw_toolchain_unload(void *library);

/* To be called around a fork. The child forgets a build that is under way. */
void bw_toolchain_before_fork(void);
void bw_toolchain_after_fork(bool is_child);

#endif
