#include "core/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/cpus.h"
#include "core/interrupts.h"

enum {
    CACHE_LINE = 64,
    /* Long enough to bridge the serial ops between two parallel ones, which waking a sleeper would not repay.
     */
    SPIN_NANOSECONDS = 1000 * 1000,
    /* A spinner yields this often, in case the thread that it waits for wants the same CPU. */
    SPINS_PER_YIELD = 128,
};

typedef struct {
    bw_range_task task;
    void *context;
    int64_t count, chunk;
    int threads;
    bw_watch *watch;
} job;

/* The chunks, by number, that one thread has yet to start. */
typedef struct {
    uint32_t first, end;
} chunk_range;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic chunk_range chunks;
} share;

/* The caller that holds `taken` writes `job` and `shares`, then opens `seats`. A worker may read the job only
 * between taking a seat and leaving it. The caller closes the seats once no chunk is left, and waits for the
 * seated workers alone: never for one that is asleep or has not been scheduled. */
static struct {
    _Alignas(CACHE_LINE) atomic_int seats; /* how many more workers may join the job */
    atomic_uint generation;                /* counts jobs, so that a worker joins each one once */
    job job;
    int seated; /* workers that the caller must wait for, if no seat is left */
    _Alignas(CACHE_LINE) atomic_int departures; /* seated workers that have finished */
    _Alignas(CACHE_LINE) atomic_bool taken;
    atomic_int thread_count; /* 0 until it is first set or read */
    atomic_int sleepers;
    atomic_int workers;
    pthread_mutex_t mutex;
    pthread_cond_t job_posted;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER, .job_posted = PTHREAD_COND_INITIALIZER};

static share shares[BW_MAX_THREADS]; /* the caller's, then each seat's */

static _Thread_local bool holds_pool;
static _Thread_local int own_seat;

static int clamp_thread_count(long count) {
    if (count < 1) return 1;
    return count > BW_MAX_THREADS ? BW_MAX_THREADS : (int)count;
}

static int default_thread_count(void) {
    long count = bw_usable_cpus();
    const char *setting = getenv("OMP_NUM_THREADS");
    long limit = setting ? strtol(setting, NULL, 10) : 0;
    return clamp_thread_count(limit > 0 && limit < count ? limit : count);
}

int bw_thread_count(void) {
    int count = atomic_load_explicit(&pool.thread_count, memory_order_relaxed);
    if (count != 0) return count;
    atomic_compare_exchange_strong(&pool.thread_count, &count, default_thread_count());
    return atomic_load(&pool.thread_count);
}

int bw_thread_seat(void) {
    return own_seat;
}

void bw_set_thread_count(int count) {
    atomic_store(&pool.thread_count, clamp_thread_count(count));
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_chunk(const job *work, int64_t begin) {
    int64_t left = work->count - begin;
    work->task(work->context, begin, begin + (left < work->chunk ? left : work->chunk));
}

static bool take_first(share *own, uint32_t *chunk) {
    chunk_range left = atomic_load(&own->chunks);
    while (left.first < left.end) {
        *chunk = left.first;
        if (atomic_compare_exchange_weak(&own->chunks, &left, ((chunk_range){left.first + 1, left.end})))
            return true;
    }
    return false;
}

/* Takes the later half of another's share. The first chunk of that is given, and the rest becomes `own`. */
static bool take_half(share *other, share *own, uint32_t *chunk) {
    chunk_range left = atomic_load(&other->chunks);
    while (left.first < left.end) {
        *chunk = left.first + (left.end - left.first) / 2;
        if (atomic_compare_exchange_weak(&other->chunks, &left, ((chunk_range){left.first, *chunk}))) {
            atomic_store(&own->chunks, ((chunk_range){*chunk + 1, left.end}));
            return true;
        }
    }
    return false;
}

static bool claim_chunk(int seat, int threads, uint32_t *chunk) {
    if (take_first(&shares[seat], chunk)) return true;
    for (int i = 1; i < threads; i++) {
        if (take_half(&shares[(seat + i) % threads], &shares[seat], chunk)) return true;
    }
    return false;
}

static void claim_chunks(int seat) {
    const job work = pool.job;
    uint32_t chunk;
    while (claim_chunk(seat, work.threads, &chunk) && !bw_is_interrupted())
        run_chunk(&work, chunk * work.chunk);
}

static bool spin_for_job(unsigned seen) {
    int64_t deadline = bw_now_nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int spin = 0; spin < SPINS_PER_YIELD; spin++) {
            if (atomic_load(&pool.generation) != seen) return true;
            relax();
        }
        sched_yield();
    } while (bw_now_nanoseconds() < deadline);
    return false;
}

static void sleep_until_job(unsigned seen) {
    pthread_mutex_lock(&pool.mutex);
    atomic_fetch_add(&pool.sleepers, 1);
    while (atomic_load(&pool.generation) == seen)
        pthread_cond_wait(&pool.job_posted, &pool.mutex);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&pool.mutex);
}

/* Gives its number, or 0. */
static int take_seat(void) {
    int seats = atomic_load(&pool.seats);
    while (seats > 0) {
        if (atomic_compare_exchange_weak(&pool.seats, &seats, seats - 1)) return seats;
    }
    return 0;
}

static void *work_forever(void *unused) {
    (void)unused;
    for (;;) {
        unsigned seen = atomic_load(&pool.generation);
        const int seat = take_seat();
        if (seat != 0) {
            seen = atomic_load(&pool.generation);
            bw_watch_set(pool.job.watch);
            own_seat = seat;
            claim_chunks(seat);
            atomic_fetch_add(&pool.departures, 1);
        }
        /* Workers left over from a higher thread count must not keep a CPU busy. */
        int awake = atomic_load(&pool.workers) - atomic_load(&pool.sleepers);
        if (awake >= bw_thread_count() || !spin_for_job(seen)) sleep_until_job(seen);
    }
    return NULL;
}

static void wait_for_helpers(void) {
    pool.seated -= atomic_exchange(&pool.seats, 0);
    for (unsigned spin = 1; atomic_load(&pool.departures) != pool.seated; spin++) {
        relax();
        if (spin % SPINS_PER_YIELD != 0) continue;
        bw_is_interrupted(); /* the helpers cannot find out for themselves */
        sched_yield();
    }
}

/* A signal handler may fork in the middle of a job, which the child must then be able to finish alone. */
static void settle_before_fork(void) {
    if (holds_pool) wait_for_helpers();
}

/* Only the forking thread exists in the child, whatever the others were doing. */
static void reset_after_fork(void) {
    pthread_mutex_init(&pool.mutex, NULL);
    pthread_cond_init(&pool.job_posted, NULL);
    atomic_store(&pool.workers, 0);
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.seats, 0);
    atomic_store(&pool.taken, holds_pool);
}

static void watch_for_fork(void) {
    pthread_atfork(settle_before_fork, NULL, reset_after_fork);
}

bool bw_start_thread(void *(*work)(void *unused)) {
    /* It inherits this mask, which leaves signals such as Ctrl-C to the application's threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, work, NULL) == 0;
    if (has_started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return has_started;
}

/* If the system refuses a thread, the job runs on those that exist. */
static void start_workers(int wanted) {
    while (atomic_load(&pool.workers) < wanted && bw_start_thread(work_forever))
        atomic_fetch_add(&pool.workers, 1);
}

static void wake_workers(int wanted) {
    int sleepers = atomic_load(&pool.sleepers);
    int missing = wanted - (atomic_load(&pool.workers) - sleepers);
    if (sleepers == 0 || missing <= 0) return;
    pthread_mutex_lock(&pool.mutex);
    for (int i = 0; i < missing; i++)
        pthread_cond_signal(&pool.job_posted);
    pthread_mutex_unlock(&pool.mutex);
}

static void share_job(const job *work, int64_t chunks) {
    const int helpers = work->threads - 1;
    start_workers(helpers);
    pool.job = *work;
    pool.seated = helpers;
    for (int seat = 0; seat <= helpers; seat++) {
        const chunk_range part = {(uint32_t)(chunks * seat / work->threads),
                                  (uint32_t)(chunks * (seat + 1) / work->threads)};
        atomic_store_explicit(&shares[seat].chunks, part, memory_order_relaxed);
    }
    atomic_store_explicit(&pool.departures, 0, memory_order_relaxed);
    atomic_store(&pool.seats, helpers);
    atomic_fetch_add(&pool.generation, 1);
    wake_workers(helpers);

    holds_pool = true;
    claim_chunks(0);
    wait_for_helpers();
    holds_pool = false;
}

static bool take_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    return !atomic_exchange(&pool.taken, true);
}

void bw_parallel_for(int64_t count, int64_t chunk, bw_range_task task, void *context) {
    if (count <= chunk) {
        if (count > 0) task(context, 0, count);
        return;
    }
    const int64_t chunks = (count - 1) / chunk + 1;
    job work = {task, context, count, chunk, bw_thread_count(), bw_watch_current()};
    if (work.threads > chunks) work.threads = (int)chunks;
    if (work.threads > 1 && chunks <= UINT32_MAX && take_pool()) {
        share_job(&work, chunks);
        atomic_store(&pool.taken, false);
        return;
    }
    for (int64_t begin = 0; begin < count && !bw_is_interrupted(); begin += chunk)
        run_chunk(&work, begin);
}
