/* Every kernel, compiled for the instruction set of the file that includes this. */
#include "attention.h"
#include "bags.h"
#include "gemm.h"
#include "indexing.h"
#include "integer_gemm.h"
#include "lines.h"
#include "map.h"
#include "pack.h"
#include "window.h"
#include "winograd.h"

/* Bytes are widened to 16 bits first, as the instruction that multiplies them directly would saturate. */
INLINE vec add_byte_products(vec a, vec b, vec sum) {
    typedef int16_t shorts __attribute__((vector_size(sizeof(vec))));
    ivec even = multiply_pairs((ivec)a & 0x00ff00ff, (ivec)((shorts)((uvec)b << 8) >> 8));
    ivec odd = multiply_pairs((ivec)a >> 8 & 0x00ff00ff, (ivec)((shorts)b >> 8));
    return (vec)((ivec)sum + even + odd);
}

PRODUCT_KERNEL(gemm_kernel, float_tile, multiply_add)
PRODUCT_KERNEL(integer_gemm_kernel, integer_tile, add_byte_products)

const kernel_table KERNEL_TABLE = {
    .tile = {.lanes = LANES, .rows = TILE_ROWS, .columns = TILE_COLUMNS},
    .kernels = {[GC_MAP] = map_kernel,
                [GC_PACK] = pack_kernel,
                [GC_GEMM] = gemm_kernel,
                [GC_INTEGER_GEMM] = integer_gemm_kernel,
                [GC_WINDOW] = window_kernel,
                [GC_REDUCE] = reduce_kernel,
                [GC_CUMULATIVE_SUM] = cumulative_sum_kernel,
                [GC_SOFTMAX] = softmax_kernel,
                [GC_LAYER_NORM] = layer_norm_kernel,
                [GC_TOP_K] = top_k_kernel,
                [GC_GATHER] = gather_kernel,
                [GC_SCATTER] = scatter_kernel,
                [GC_BAG_EDGES] = bag_edges_kernel,
                [GC_BAGS] = bags_kernel,
                [GC_WINOGRAD] = winograd_kernel,
                [GC_ATTENTION] = attention_kernel,
                [GC_TRANSPOSE] = transpose_kernel,
                EXTENSION_KERNELS},
};
