/* The float32 product, with a way of its own for a single row. */
#pragma once

#include "gemm.h"

#define ROW_PANELS (12 / TILE_VECTORS) /* their sums fill most of the registers */

/* One row times `count` whole panels. With no other row to share them, weights only stream in from memory,
 * and several streams at once come faster than one, with or without prefetching. */
INLINE void multiply_row(int halving, const gc_gemm *gemm, const run_state *run, int64_t batch, int64_t column,
                         int64_t count) {
    const float *a = (float *)resolve(run, gemm->a) + gemm->a_batches[batch] + gemm->a_rows[0] + gemm->a_taps[0];
    const float *b = (float *)resolve(run, gemm->b) + (panel_start(gemm->depth, gemm->n, batch, column) >> halving);
    const float *bias = resolve(run, gemm->bias), *residual = resolve(run, gemm->residual), *panels[ROW_PANELS];
    int64_t row_words = TILE_COLUMNS >> halving;
    unrolled_for (int p = 0; p < ROW_PANELS; p++) panels[p] = b + smaller(p, count - 1) * gemm->depth * row_words;

    int64_t columns = count * TILE_COLUMNS, start = gemm->c_batches[batch] + gemm->c_rows[0] + column;
    float totals[ROW_PANELS * TILE_COLUMNS] = {0};
    if (bias) memcpy(totals, bias + batch * gemm->n + column, columns * sizeof(float));
    for (int64_t k = 0; k < gemm->depth;) {
        vec sums[ROW_PANELS * TILE_VECTORS] = {0};
        for (int64_t end = smaller(k + gemm->block_depth, gemm->depth); k < end; k++) {
            vec x = splat(a[k]);
            unrolled_for (int i = 0; i < ROW_PANELS * TILE_VECTORS; i++) {
                vec weights = load(panels[i / TILE_VECTORS] + k * row_words + (i % TILE_VECTORS >> halving) * LANES);
                sums[i] = multiply_add(x, halving ? from_short(weights, i % 2) : weights, sums[i]);
            }
        }
        unrolled_for (int i = 0; i < ROW_PANELS * TILE_VECTORS; i++)
            store(totals + i * LANES, sums[i] + load(totals + i * LANES));
    }
    for (int64_t at = 0; residual && at < columns; at += LANES)
        store(totals + at, load(totals + at) + load(residual + start + at));
    activate(&gemm->activation, totals, columns);
    memcpy((float *)resolve(run, gemm->c) + start, totals, columns * sizeof(float));
}

PRODUCT_KERNEL(tiled_gemm_kernel, TILE_ROWS, float_tile, multiply_add)
TILE_TABLE(widening_tiles, TILE_ROWS, widening_tile, multiply_add)

static void tiled_short_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    multiply_blocks(widening_tiles, TILE_ROWS, true, arguments, run, begin, end);
}

INLINE void multiply_floats(bool is_short, const gc_gemm *gemm, run_state *run, int64_t begin, int64_t end) {
    kernel_function *in_tiles = is_short ? tiled_short_gemm_kernel : tiled_gemm_kernel;
    if (gemm->m > 1 || gemm->taps > 1) {
        in_tiles(gemm, run, begin, end);
        return;
    }
    int64_t across = divide_up(gemm->n, gemm->block_columns), panels = divide_up(gemm->n, TILE_COLUMNS);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / across, column = unit % across * gemm->block_columns;
        int64_t last = smaller(column + gemm->block_columns, gemm->n);
        for (int64_t count; (count = smaller((last - column) / TILE_COLUMNS, ROW_PANELS)); column += count * TILE_COLUMNS)
            multiply_row(is_short, gemm, run, batch, column, count);
        if (column == last) continue;
        gc_gemm narrow = *gemm; /* the last panel, as a unit of its own */
        narrow.block_columns = TILE_COLUMNS;
        in_tiles(&narrow, run, (batch + 1) * panels - 1, (batch + 1) * panels);
    }
}

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    multiply_floats(false, arguments, run, begin, end);
}

static void short_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    multiply_floats(true, arguments, run, begin, end);
}
