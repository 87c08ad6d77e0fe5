/* A persistent thread pool.
 *
 * Each thread owns a contiguous share of a job's tasks, so the same data tends to meet the same core
 * from step to step. A thread that runs out steals from the far end of the others' shares. The caller
 * works too, and waits only for tasks that have been claimed: a worker that is asleep, or that has
 * lost its core to another program, delays nothing. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "native.h"

#define SPIN_NANOSECONDS 200000 /* long enough to bridge a serial step; after it an idle worker sleeps */

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t
        share; /* unclaimed tasks: the first in the low half, the end in the high */
    gc_pool *pool;
    pthread_t thread;
} member;

struct gc_pool {
    int size, started; /* member 0 is the caller; workers start with the first job that can use them */
    unsigned forks;    /* the value of `forks` when they started */
    atomic_uint user;  /* while a job has the workers, the value of `forks`; so a child finds them free */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    task_function *task; /* a thread may read these two only while it holds a task */
    void *context;
    _Alignas(CACHE_LINE) atomic_uint jobs;
    atomic_int sleepers;
    atomic_bool closing;
    _Alignas(CACHE_LINE) atomic_uint unfinished;
    member members[];
};

static unsigned forks = 1;
static void count_fork(void) { forks++; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool claim(member *owner, bool stealing, uint32_t *index) {
    uint64_t share = atomic_load(&owner->share);
    for (;;) {
        uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first == end) return false;
        *index = stealing ? end - 1 : first;
        uint64_t rest = stealing ? share - (UINT64_C(1) << 32) : share + 1;
        if (atomic_compare_exchange_weak(&owner->share, &share, rest)) return true;
    }
}

static void work(gc_pool *pool, int self) {
    unsigned finished = 0;
    for (int distance = 0; distance < pool->size; distance++) {
        member *owner = &pool->members[(self + distance) % pool->size];
        for (uint32_t index; claim(owner, distance > 0, &index); finished++) pool->task(pool->context, index);
    }
    if (finished) atomic_fetch_sub(&pool->unfinished, finished);
}

static void await_job(gc_pool *pool, unsigned seen) {
    for (int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline; relax())
        if (atomic_load(&pool->jobs) != seen) return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->jobs) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void announce_job(gc_pool *pool) {
    atomic_fetch_add(&pool->jobs, 1);
    if (!atomic_load(&pool->sleepers)) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *serve(void *argument) {
    member *self = argument;
    gc_pool *pool = self->pool;
    for (;;) {
        unsigned seen = atomic_load(&pool->jobs);
        if (atomic_load(&pool->closing)) return NULL;
        work(pool, (int)(self - pool->members));
        await_job(pool, seen);
    }
}

/* Also runs in a forked child, which inherits the pool's memory but none of its threads.
 * If the system refuses a thread, the others take over its share. */
static void start_workers(gc_pool *pool) {
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    atomic_store(&pool->sleepers, 0);
    pool->forks = forks;

    sigset_t all, previous; /* signals belong to the program's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        member *worker = &pool->members[pool->started];
        if (pthread_create(&worker->thread, NULL, serve, worker)) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void pool_run(gc_pool *pool, task_function *task, void *context, uint32_t count) {
    if (pool->size == 1 || count <= 1 || atomic_exchange(&pool->user, forks) == forks) {
        for (uint32_t index = 0; index < count; index++) task(context, index);
        return;
    }
    if (pool->forks != forks) start_workers(pool);
    pool->task = task;
    pool->context = context;
    atomic_store(&pool->unfinished, count);
    for (int i = 0; i < pool->size; i++) {
        uint64_t first = divide_up((int64_t)count * i, pool->size);
        uint64_t end = divide_up((int64_t)count * (i + 1), pool->size);
        atomic_store(&pool->members[i].share, end << 32 | first);
    }
    announce_job(pool);
    work(pool, 0);
    for (int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; atomic_load(&pool->unfinished); relax())
        if (nanoseconds() > deadline) sched_yield(); /* the last task's thread may need this core */
    atomic_store(&pool->user, 0);
}

gc_pool *gc_pool_create(int threads) {
    gc_pool *pool = aligned_alloc(CACHE_LINE, sizeof(gc_pool) + threads * sizeof(member));
    if (!pool) return NULL;
    *pool = (gc_pool){.size = threads};
    for (int i = 0; i < threads; i++) pool->members[i] = (member){.pool = pool};
    return pool;
}

void gc_pool_destroy(gc_pool *pool) {
    if (pool->forks == forks) {
        atomic_store(&pool->closing, true);
        announce_job(pool);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->members[i].thread, NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}
