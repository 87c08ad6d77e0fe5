/* The product of bfloat16 factors, with one instruction for 32 multiplications. */
#include "avx512.h"

#include "../kernels/gemm.h"

INLINE vec add_pair_products(vec a, vec b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

PRODUCT_KERNEL(kernel, TILE_ROWS, float_tile, add_pair_products)

void bf16_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    kernel(arguments, run, begin, end);
}
