/* The integer products, with one instruction for 64 multiplications. */
#include "avx512.h"

#include "../kernels/block_tiles.h"
#include "../kernels/integer_gemm.h"

INLINE vec add_byte_products(vec a, vec b, vec sum) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b)); /* GCC 12 spills around the intrinsic */
    return sum;
}

INLINE void sum_bytes(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]) {
    accumulate(add_byte_products, rows, vectors, s, row, sums);
}

PRODUCT_KERNEL(kernel, TILE_ROWS, integer_tile, sum_bytes)

void vnni_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    kernel(arguments, run, begin, end);
}

static const multiplier by_nibbles = {add_byte_products, .bits = 4, .is_split = true};
static const multiplier by_bytes = {add_byte_products, .bits = 8};
ROUNDED_KERNEL(block_kernel, by_nibbles, by_bytes)

void vnni_block_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    block_kernel(arguments, run, begin, end);
}
