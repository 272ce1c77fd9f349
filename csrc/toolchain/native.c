/* One background thread takes hot programs from a queue. It exists only while there is work. */
#include "toolchain/native.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "codegen/emit.h"
#include "codegen/library.h"
#include "core/alloc.h"
#include "core/stack.h"
#include "core/threads.h"
#include "kernels/linalg/invariant.h"
#include "toolchain/cache.h"
#include "toolchain/environment.h"
#include "toolchain/toolchain.h"

/* About what a small compile takes, so that a program that ends soon after has lost little. */
#define HOT_AFTER_NS 80000000
/* A long program takes longer to compile, and one slow call is no sign that there will be another. */
#define HOT_AFTER_NS_PER_INSTRUCTION INT64_C(200000)

struct bw_native {
    const bw_program *program;
    bw_native_state state;
    bool grew_hot;   /* and so nobody waits to hear whether it was compiled */
    bw_native *next; /* in the queue */
    char **environment;
    bw_digest outline;
    void *library;
    char failure[BW_MESSAGE_BYTES + 16];
};

static struct {
    pthread_mutex_t lock; /* guards all of this, and each program's state */
    pthread_cond_t progress;
    bw_native *queue;
    bw_native *active;
    atomic_bool is_cancelled; /* the active one */
    bool has_thread;
    bool is_exiting;
} compiler = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};

static struct {
    char reason[BW_MESSAGE_BYTES]; /* written once, under the compiler's lock */
    atomic_bool is_waiting;
} notice;

static const bw_engine engine = {
    .call = bw_frame_call,
    .poll = bw_frame_poll,
    .reserve = bw_frame_reserve,
    .buffer_new = bw_buffer_new,
    .buffer_destroy = bw_buffer_destroy,
    .gemm_run = bw_gemm_run,
    .invariant_run = bw_invariant_run,
    .list_retain = bw_list_retain,
    .list_release = bw_list_release,
    .nests = &bw_services_for_nests,
};

static bool is_set_to(const char *value) {
    const char *setting = getenv("BRANCHWISE_NATIVE");
    return setting != NULL && strcmp(setting, value) == 0;
}

bool bw_native_is_always_wanted(void) {
    return is_set_to("always");
}

static void make_unavailable(bw_native *native, const char *reason) {
    native->state = BW_NATIVE_UNAVAILABLE;
    snprintf(native->failure, sizeof native->failure, "the VM, because %s", reason);
}

static void make_cold(bw_native *native) {
    native->state = BW_NATIVE_COLD;
    const int64_t by_length = native->program->length * HOT_AFTER_NS_PER_INSTRUCTION;
    atomic_store(&native->program->tiers->until_hot_ns, by_length > HOT_AFTER_NS ? by_length : HOT_AFTER_NS);
}

/* Quick to compute, and seldom the same for two programs. */
static bw_digest outline_of(const bw_program *program) {
    bw_sha256 hash = bw_sha256_start();
    for (const bw_instruction *at = program->code; at < program->code + program->length; at++) {
        const int32_t words[] = {(int32_t)at->opcode, at->d, at->step == NULL ? 0 : at->step->work};
        bw_sha256_add(&hash, words, sizeof words);
    }
    bw_sha256_add(&hash, program->scalar_constants,
                  (size_t)program->scalar_constant_count * sizeof(bw_register));
    return bw_sha256_finish(&hash);
}

static void post_notice(const bw_native *native, const char *reason) {
    pthread_mutex_lock(&compiler.lock);
    if (native->grew_hot && notice.reason[0] == '\0' && !atomic_load(&compiler.is_cancelled)) {
        snprintf(notice.reason, sizeof notice.reason, "%s", reason);
        atomic_store(&notice.is_waiting, true);
    }
    pthread_mutex_unlock(&compiler.lock);
}

const char *bw_native_take_notice(void) {
    if (!atomic_load_explicit(&notice.is_waiting, memory_order_relaxed)) return NULL;
    return atomic_exchange(&notice.is_waiting, false) ? notice.reason : NULL;
}

static bw_status build(const bw_native *native, void **library, bw_error *err) {
    bw_text source = {0};
    bw_status status = bw_emit_program(native->program, &source, err);
    if (status == BW_OK) {
        status =
            bw_toolchain_build(source.characters, native->environment, &compiler.is_cancelled, library, err);
        if (status != BW_OK) post_notice(native, err->message);
    }
    bw_text_free(&source);
    if (status == BW_OK) bw_cache_add_hint(native->environment, &native->outline);
    return status;
}

static void swap_in(bw_native *native) {
    bw_library_install install = (bw_library_install)dlsym(native->library, BW_LIBRARY_INSTALL);
    if (install == NULL) {
        make_unavailable(native, "the compiler's output is not what was asked for");
        return;
    }
    install(&engine, native->program);
    native->state = BW_NATIVE_READY;
}

static void *work_through_queue(void *unused) {
    (void)unused;
    pthread_mutex_lock(&compiler.lock);
    while (compiler.queue != NULL && !compiler.is_exiting) {
        bw_native *native = compiler.active = compiler.queue;
        compiler.queue = native->next;
        atomic_store(&compiler.is_cancelled, false);
        pthread_mutex_unlock(&compiler.lock);

        void *library = NULL;
        bw_error err;
        bw_status status = build(native, &library, &err);

        pthread_mutex_lock(&compiler.lock);
        native->library = library;
        if (status == BW_OK)
            swap_in(native);
        else
            make_unavailable(native, err.message);
        compiler.active = NULL;
        pthread_cond_broadcast(&compiler.progress);
    }
    compiler.has_thread = false;
    pthread_mutex_unlock(&compiler.lock);
    return NULL;
}

/* The lock is held. */
static void stop_active_build(void) {
    const bw_native *stopped = compiler.active;
    atomic_store(&compiler.is_cancelled, true);
    while (stopped != NULL && compiler.active == stopped)
        pthread_cond_wait(&compiler.progress, &compiler.lock);
}

static void before_exit(void) {
    pthread_mutex_lock(&compiler.lock);
    compiler.is_exiting = true;
    stop_active_build();
    pthread_mutex_unlock(&compiler.lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&compiler.lock);
    bw_toolchain_before_fork();
}

static void after_fork_in_parent(void) {
    bw_toolchain_after_fork(false);
    pthread_mutex_unlock(&compiler.lock);
}

/* The child has no compiling thread. It compiles for itself whatever turns out hot there. */
static void after_fork_in_child(void) {
    if (compiler.active != NULL) make_cold(compiler.active);
    for (bw_native *native = compiler.queue; native != NULL; native = native->next)
        make_cold(native);
    compiler.active = compiler.queue = NULL;
    compiler.has_thread = false;
    pthread_cond_init(&compiler.progress, NULL);
    bw_toolchain_after_fork(true);
    pthread_mutex_unlock(&compiler.lock);
}

__attribute__((constructor)) static void watch_for_fork_and_exit(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    atexit(before_exit);
}

/* The link that leads to `native` in the queue, or else the one at its end. */
static bw_native **link_to(const bw_native *native) {
    bw_native **link = &compiler.queue;
    while (*link != NULL && *link != native)
        link = &(*link)->next;
    return link;
}

/* The lock is held. */
static void enqueue(bw_native *native) {
    if (native->state != BW_NATIVE_COLD) return;
    atomic_store(&native->program->tiers->until_hot_ns, 0);
    if (!compiler.has_thread && !compiler.is_exiting)
        compiler.has_thread = bw_start_thread(work_through_queue);
    if (!compiler.has_thread) {
        make_unavailable(native, "no thread could be started to compile it");
        return;
    }
    native->state = BW_NATIVE_PENDING;
    native->next = NULL;
    *link_to(native) = native;
}

static void on_hot(void *context) {
    bw_native *native = context;
    pthread_mutex_lock(&compiler.lock);
    native->grew_hot = true;
    enqueue(native);
    pthread_mutex_unlock(&compiler.lock);
}

bw_status bw_native_new(const bw_program *program, bw_native **out, bw_error *err) {
    bw_native *native = bw_calloc(1, sizeof *native);
    if (native != NULL) native->environment = bw_environment_copy();
    if (native == NULL || native->environment == NULL) {
        bw_free(native);
        return bw_out_of_memory(err);
    }
    native->program = program;
    native->outline = outline_of(program);
    program->tiers->on_hot = on_hot;
    program->tiers->context = native;
    if (is_set_to("0"))
        make_unavailable(native, "BRANCHWISE_NATIVE is 0");
    else
        make_cold(native);
    *out = native;
    return BW_OK;
}

/* It is not worth a thread: writing the C takes a small part of the time that tracing the graph took. */
void bw_native_recall(bw_native *native) {
    if (bw_stack_room() < BW_STACK_FOR_EMITTING) return;
    if (native->state != BW_NATIVE_COLD || !bw_cache_has_hint(native->environment, &native->outline)) return;
    bw_text source = {0};
    bw_error unused;
    if (bw_emit_program(native->program, &source, &unused) == BW_OK)
        native->library = bw_toolchain_recall(source.characters, native->environment);
    bw_text_free(&source);
    if (native->library == NULL) return;
    atomic_store(&native->program->tiers->until_hot_ns, 0);
    swap_in(native);
}

void bw_native_free(bw_native *native) {
    if (native == NULL) return;
    pthread_mutex_lock(&compiler.lock);
    if (compiler.active == native)
        stop_active_build();
    else if (native->state == BW_NATIVE_PENDING)
        *link_to(native) = native->next;
    pthread_cond_broadcast(&compiler.progress);
    pthread_mutex_unlock(&compiler.lock);
    if (native->library != NULL) bw_toolchain_unload(native->library);
    bw_free(native->environment);
    bw_free(native);
}

bw_native_state bw_native_compile(bw_native *native, int milliseconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    int64_t nanoseconds = deadline.tv_nsec + (int64_t)milliseconds * 1000000;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;

    pthread_mutex_lock(&compiler.lock);
    enqueue(native);
    while (native->state == BW_NATIVE_PENDING &&
           pthread_cond_timedwait(&compiler.progress, &compiler.lock, &deadline) == 0) {
    }
    bw_native_state state = native->state;
    pthread_mutex_unlock(&compiler.lock);
    return state;
}

void bw_native_wait_until_idle(void) {
    pthread_mutex_lock(&compiler.lock);
    while ((compiler.active != NULL || compiler.queue != NULL) && !compiler.is_exiting)
        pthread_cond_wait(&compiler.progress, &compiler.lock);
    pthread_mutex_unlock(&compiler.lock);
}

bw_native_state bw_native_state_of(const bw_native *native) {
    pthread_mutex_lock(&compiler.lock);
    const bw_native_state state = native->state;
    pthread_mutex_unlock(&compiler.lock);
    return state;
}

const char *bw_native_describe(bw_native *native) {
    const bw_native_state state = bw_native_state_of(native);
    if (state == BW_NATIVE_COLD) return "the VM, because it has not yet run long enough to repay compiling";
    if (state == BW_NATIVE_PENDING) return "the VM, while native code is being compiled";
    return state == BW_NATIVE_READY ? "native code" : native->failure;
}
