/* Runs a plan on the chosen instruction set. This file is built for the baseline processor. */
#include "native.h"

#ifdef __x86_64__
#include <cpuid.h>

/* Older compilers' `__builtin_cpu_supports` does not know these two. */
static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

static bool has_avx512_bf16(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVX512BF16);
}
#endif

static const kernel_table *kernels_for(gc_isa isa) {
#ifdef __x86_64__
    if (isa == GC_ISA_AVX512) return &avx512_kernels;
    if (isa == GC_ISA_AVX2) return &avx2_kernels;
#endif
    (void)isa;
    return &generic_kernels;
}

bool gc_isa_supported(gc_isa isa) {
#ifdef __x86_64__
    /* These also check that the operating system saves the wide registers. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (isa == GC_ISA_AVX512) return avx2 && avx512;
    if (isa == GC_ISA_AVX2) return avx2;
#endif
    return isa == GC_ISA_GENERIC;
}

bool gc_kernel_supported(gc_isa isa, gc_kernel kernel) {
    if (!kernels_for(isa)->kernels[kernel]) return false;
#ifdef __x86_64__
    if (kernel == GC_VNNI_GEMM || kernel == GC_VNNI_BLOCK_GEMM) return __builtin_cpu_supports("avx512vnni");
    if (kernel == GC_BF16_GEMM) return has_avx512_bf16();
#endif
    return true;
}

gc_tile gc_isa_tile(gc_isa isa) { return kernels_for(isa)->tile; }

typedef struct {
    kernel_function *kernel;
    const gc_step *step;
    run_state *run;
} step_job;

static void run_grain(void *context, int64_t index) {
    const step_job *job = context;
    int64_t begin = index * job->step->grain;
    job->kernel(job->step->arguments, job->run, begin, smaller(begin + job->step->grain, job->step->units));
}

gc_status gc_run(gc_isa isa, gc_pool *pool, const gc_step *steps, int64_t count, char *const *bases,
                 gc_fault *fault) {
    const kernel_table *table = kernels_for(isa);
    run_state run = {.bases = bases, .status = GC_OK, .fault = fault};
    for (int64_t i = 0; i < count && run.status == GC_OK; i++) {
        step_job job = {table->kernels[steps[i].kernel], &steps[i], &run};
        fault->step = i;
        pool_run(pool, run_grain, &job, (uint32_t)divide_up(steps[i].units, steps[i].grain));
    }
    return run.status;
}
