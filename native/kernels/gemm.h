/* A tile of a product with float32 results, and its epilogue. */
#pragma once

#include "instructions.h"
#include "tiles.h"

INLINE void float_tile(word_product *add_product, int rows, int vectors, sweep *s, int64_t row) {
    const gc_gemm *gemm = s->gemm;
    const int64_t *c_rows = gemm->c_rows + row;
    int64_t corner = gemm->c_batches[s->batch] + s->column;
    const float *residual = s->is_last ? resolve(s->run, gemm->residual) : NULL;
    float *c = resolve(s->run, gemm->c);
    unrolled_for (int i = 0; i < rows; i++) {
        unrolled_for (int j = 0; j < vectors; j++) {
            __builtin_prefetch(c + corner + c_rows[i] + j * LANES, 1);
            if (residual) __builtin_prefetch(residual + corner + c_rows[i] + j * LANES);
        }
    }

    vec sums[TILE_ROWS][TILE_VECTORS];
    accumulate(add_product, rows, vectors, s, row, sums);

    const gc_instruction *activation = &gemm->activation;
    bool clips = s->is_last && activation->op == GC_OP_CLIP, is_first = s->is_first;
    float low = activation->arguments[0], high = activation->arguments[1];
    const float *bias = resolve(s->run, gemm->bias);
    int64_t columns = s->columns, channel = s->batch * gemm->n + s->column;
    unrolled_for (int i = 0; i < rows; i++) {
        int64_t start = corner + c_rows[i];
        unrolled_for (int j = 0; j < vectors; j++) {
            int64_t at = start + j * LANES, left = j + 1 < vectors ? LANES : columns - j * LANES;
            vec sum = sums[i][j];
            if (!is_first) sum += load_up_to(c + at, left);
            else if (bias) sum += load_up_to(bias + channel + j * LANES, left);
            if (residual) sum += load_up_to(residual + at, left);
            store_up_to(c + at, clips ? clip(sum, low, high) : sum, left);
        }
    }
    if (s->is_last && !clips)
        for (int i = 0; i < rows; i++) activate(activation, c + corner + c_rows[i], columns);
}
