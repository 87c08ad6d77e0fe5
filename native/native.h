/* What the executor, the thread pool and the kernels share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api.h"

#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))

/* For a function that is too large to repeat in each caller. Only GCC would also clone it. */
#if __has_attribute(noclone)
#define SHARED static __attribute__((noinline, noclone, unused))
#else
#define SHARED static __attribute__((noinline, unused))
#endif

typedef struct {
    char *const *bases;
    _Atomic gc_status status;
    gc_fault *fault;
} run_state;

/* Does the units from `begin` up to `end`. */
typedef void kernel_function(const void *arguments, run_state *run, int64_t begin, int64_t end);

typedef struct {
    gc_tile tile;
    kernel_function *kernels[GC_KERNEL_COUNT];
} kernel_table;

extern const kernel_table generic_kernels, avx2_kernels, avx512_kernels;
kernel_function vnni_gemm_kernel, vnni_block_gemm_kernel, bf16_gemm_kernel;

/* Calls `task(context, i)` for each `i` below `count`, and returns when all have finished. */
typedef void task_function(void *context, int64_t index);
void pool_run(gc_pool *pool, task_function *task, void *context, uint32_t count);

INLINE void *resolve(const run_state *run, gc_ref ref) {
    return (void *)((uintptr_t)run->bases[ref.base] + (uintptr_t)ref.offset);
}

/* Of several threads that fail at once, one gets to describe its fault. */
INLINE void fail(run_state *run, gc_status status, int64_t value, int64_t lowest, int64_t highest) {
    gc_status ok = GC_OK;
    if (atomic_compare_exchange_strong(&run->status, &ok, status)) {
        run->fault->value = value;
        run->fault->lowest = lowest;
        run->fault->highest = highest;
    }
}

/* Fetches memory that is about to be written. Taking it from another core's cache can take 200 ns, and
 * stores wait for that in turn, while these requests overlap. */
INLINE void claim_lines(void *start, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((char *)start + at, 1);
}

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
