/* Every kernel, compiled for the instruction set of the file that includes this. */
#include "gemm.h"
#include "indexing.h"
#include "lines.h"
#include "map.h"
#include "window.h"

const kernel_table KERNEL_TABLE = {
    .tile = {.lanes = LANES, .rows = TILE_ROWS, .columns = TILE_COLUMNS},
    .kernels = {
        [GC_MAP] = map_kernel,
        [GC_PACK] = pack_kernel,
        [GC_GEMM] = gemm_kernel,
        [GC_WINDOW] = window_kernel,
        [GC_REDUCE] = reduce_kernel,
        [GC_CUMULATIVE_SUM] = cumulative_sum_kernel,
        [GC_SOFTMAX] = softmax_kernel,
        [GC_LAYER_NORM] = layer_norm_kernel,
        [GC_TOP_K] = top_k_kernel,
        [GC_GATHER] = gather_kernel,
        [GC_SCATTER] = scatter_kernel,
    },
};
