/* Every kernel, compiled for the instruction set of the file that includes this. */
#include "attention.h"
#include "bags.h"
#include "block_gemm.h"
#include "gemm.h"
#include "indexing.h"
#include "integer_gemm.h"
#include "lines.h"
#include "map.h"
#include "pack.h"
#include "row_gemm.h"
#include "row_product.h"
#include "random.h"
#include "window.h"
#include "winograd.h"

INLINE vec add_odd_bytes(vec widened, vec b, vec sum) {
    return (vec)((ivec)sum + multiply_pairs((ivec)widened, (ivec)((svec)b >> 8)));
}

INLINE vec add_even_bytes(vec widened, vec b, vec sum) {
    return add_odd_bytes(widened, (vec)((uvec)b << 8), sum);
}

/* Bytes are widened to 16 bits, as the instruction that multiplies them directly would saturate.
 * The even and the odd ones take a pass each, since one loop for both would not fit in 16 registers. */
INLINE void sum_widened(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    sweep odd = *s;
    odd.a = (const float *)resolve(s->run, product->odd_a) + s->gemm->a_batches[s->batch];
    accumulate(add_even_bytes, rows, vectors, s, row, sums);
    accumulate(add_odd_bytes, rows, vectors, &odd, row, sums);
}

INLINE vec add_seven_bit_products(vec a, vec b, vec sum) {
    return (vec)((ivec)sum + multiply_pairs(multiply_byte_pairs((ivec)a, (ivec)b), (ivec)((svec){0} + 1)));
}

INLINE void sum_seven_bits(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]) {
    accumulate(add_seven_bit_products, rows, vectors, s, row, sums);
}

PRODUCT_KERNEL(seven_bit_gemm_kernel, integer_tile, sum_seven_bits)
PRODUCT_KERNEL(integer_gemm_kernel, integer_tile, sum_widened)

const kernel_table KERNEL_TABLE = {
    .tile = {.lanes = LANES, .rows = TILE_ROWS, .columns = TILE_COLUMNS},
    .kernels = {[GC_MAP] = map_kernel,
                [GC_PACK] = pack_kernel,
                [GC_GEMM] = gemm_kernel,
                [GC_INTEGER_GEMM] = integer_gemm_kernel,
                [GC_SEVEN_BIT_GEMM] = seven_bit_gemm_kernel,
                [GC_BLOCK_GEMM] = block_gemm_kernel,
                [GC_ROUND_BLOCKS] = round_blocks_kernel,
                [GC_ROUNDED_BLOCK_GEMM] = rounded_block_gemm_kernel,
                [GC_WINDOW] = window_kernel,
                [GC_REDUCE] = reduce_kernel,
                [GC_CUMULATIVE_SUM] = cumulative_sum_kernel,
                [GC_SOFTMAX] = softmax_kernel,
                [GC_LAYER_NORM] = layer_norm_kernel,
                [GC_TOP_K] = top_k_kernel,
                [GC_GATHER] = gather_kernel,
                [GC_SCATTER] = scatter_kernel,
                [GC_RANGE_CHECK] = range_check_kernel,
                [GC_RANDOM] = random_kernel,
                [GC_BAG_EDGES] = bag_edges_kernel,
                [GC_BAGS] = bags_kernel,
                [GC_WINOGRAD] = winograd_kernel,
                [GC_ATTENTION] = attention_kernel,
                [GC_SINGLE_ATTENTION] = single_attention_kernel,
                [GC_ROW_PRODUCT] = row_product_kernel,
                [GC_TRANSPOSE] = transpose_kernel,
                EXTENSION_KERNELS},
};
