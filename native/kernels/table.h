/* Every kernel, compiled for the instruction set of the file that includes this. */
#include "attention.h"
#include "bags.h"
#include "block_gemm.h"
#include "byte_tiles.h"
#include "gemm.h"
#include "indexing.h"
#include "lines.h"
#include "map.h"
#include "pack.h"
#include "quantize.h"
#include "row_gemm.h"
#include "row_product.h"
#include "random.h"
#include "sliding.h"
#include "window.h"
#include "winograd.h"

const kernel_table KERNEL_TABLE = {
    .tile = {.lanes = LANES, .rows = TILE_ROWS, .columns = TILE_COLUMNS},
    .kernels = {[GC_MAP] = map_kernel,
                [GC_PACK] = pack_kernel,
                [GC_GEMM] = gemm_kernel,
                [GC_SHORT_GEMM] = short_gemm_kernel,
                [GC_INTEGER_GEMM] = integer_gemm_kernel,
                [GC_SURVEY] = survey_kernel,
                [GC_FIND_RANGE] = find_range_kernel,
                [GC_QUANTIZE] = quantize_kernel,
                [GC_BLOCK_GEMM] = block_gemm_kernel,
                [GC_ROUND_BLOCKS] = round_blocks_kernel,
                [GC_ROUNDED_BLOCK_GEMM] = rounded_block_gemm_kernel,
                [GC_WINDOW] = window_kernel,
                [GC_SLIDING] = sliding_kernel,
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
