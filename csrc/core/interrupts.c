#include "core/interrupts.h"

#include <pthread.h>
#include <stddef.h>
#include <unistd.h>
#ifndef __APPLE__
#include <sys/syscall.h>
#endif

static _Thread_local struct {
    bw_watch *watch;
    bool is_known, is_main;
} this_thread;

bw_watch *bw_watch_current(void) {
    return this_thread.watch;
}

void bw_watch_set(bw_watch *watch) {
    this_thread.watch = watch;
}

/* Python handles signals on no other thread. It also ends any other that asks while the process exits, which
 * would take the stack from under that thread's helpers. */
static bool is_main_thread(void) {
    if (this_thread.is_known) return this_thread.is_main;
    this_thread.is_known = true;
#ifdef __APPLE__
    this_thread.is_main = pthread_main_np() != 0;
#else
    this_thread.is_main = syscall(SYS_gettid) == getpid();
#endif
    return this_thread.is_main;
}

static void forget_thread(void) {
    this_thread.is_known = false;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    pthread_atfork(NULL, NULL, forget_thread);
}

bool bw_is_interrupted(void) {
    bw_watch *watch = this_thread.watch;
    if (watch == NULL) return false;
    if (atomic_load(&watch->has_stopped)) return true;
    if (!is_main_thread()) return false;
    this_thread.watch = NULL; /* a signal handler may use the engine */
    const bool must_stop = watch->must_stop(watch->context);
    this_thread.watch = watch;
    if (must_stop) atomic_store(&watch->has_stopped, true);
    return must_stop;
}
