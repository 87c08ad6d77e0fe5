/* The kernels, on AVX-512. Those that need one of its extensions are built apart, with their own flags. */
#include "avx512.h"

#define KERNEL_TABLE avx512_kernels
#define EXTENSION_KERNELS                                                             \
    [GC_VNNI_GEMM] = vnni_gemm_kernel, [GC_VNNI_BLOCK_GEMM] = vnni_block_gemm_kernel, \
    [GC_BF16_GEMM] = bf16_gemm_kernel,
#include "../kernels/table.h"
