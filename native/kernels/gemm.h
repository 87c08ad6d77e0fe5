/* A tile of a product with float32 results, and its epilogue. */
#pragma once

#include "instructions.h"
#include "tiles.h"

/* A curve is one long chain of operations. Over a whole tile at once, the processor can overlap several. */
SHARED void activate_and_store(const gc_instruction *activation, float *staged, int rows, int64_t columns,
                               float *c, const int64_t *c_rows) {
    activate(activation, staged, rows * columns);
    for (int i = 0; i < rows; i++)
        for (int64_t at = 0, left = columns; left > 0; at += LANES, left -= LANES)
            store_up_to(c + c_rows[i] + at, load_up_to(staged + i * columns + at, left), left);
}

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

    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    accumulate(add_product, rows, vectors, s, row, sums);

    const gc_instruction *activation = &gemm->activation;
    bool clips = s->is_last && activation->op == GC_OP_CLIP, is_first = s->is_first;
    bool is_staged = s->is_last && !clips && activation->op != GC_OP_NONE;
    float low = activation->arguments[0], high = activation->arguments[1], staged[TILE_ROWS * TILE_COLUMNS];
    const float *bias = resolve(s->run, gemm->bias);
    int64_t columns = s->columns, channel = s->batch * gemm->n + s->column;
    unrolled_for (int i = 0; i < rows; i++) {
        int64_t start = corner + c_rows[i];
        float *line = is_staged ? staged + i * columns : c + start;
        unrolled_for (int j = 0; j < vectors; j++) {
            int64_t at = j * LANES, left = j + 1 < vectors ? LANES : columns - at;
            vec sum = sums[i][j];
            if (!is_first) sum += load_up_to(c + start + at, left);
            else if (bias) sum += load_up_to(bias + channel + at, left);
            if (residual) sum += load_up_to(residual + start + at, left);
            store_up_to(line + at, clips ? clip(sum, low, high) : sum, left);
        }
    }
    if (is_staged) activate_and_store(activation, staged, rows, columns, c + corner, c_rows);
}
