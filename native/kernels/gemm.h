/* A tile of a product with float32 results, and its epilogue. */
#pragma once

#include "instructions.h"
#include "tiles.h"

/* A whole tile at once fills the bundles that curves work on. */
SHARED void activate_and_store(const gc_instruction *activation, float *staged, int rows, int64_t columns,
                               float *c, const int64_t *c_rows) {
    activate(activation, staged, rows * columns);
    for (int i = 0; i < rows; i++)
        for (int64_t at = 0, left = columns; left > 0; at += LANES, left -= LANES)
            store_up_to(c + c_rows[i] + at, load_up_to(staged + i * columns + at, left), left);
}

/* How many of a tile's columns lie in its vector `j`. */
INLINE int64_t columns_in(int j, int vectors, int64_t columns) {
    return j + 1 < vectors ? LANES : columns - j * LANES;
}

/* Its stores would otherwise wait for their cache lines. */
INLINE void fetch_result_and_residual(int rows, int vectors, const sweep *s, int64_t row) {
    const int64_t *c_rows = s->c_rows + row;
    unrolled_for (int i = 0; i < rows; i++) claim_lines(s->c + c_rows[i], vectors * sizeof(vec));
    if (!s->residual || s->residual == s->c) return;
    each_sum (i, j)
        if (j * sizeof(vec) % CACHE_LINE == 0) __builtin_prefetch(s->residual + c_rows[i] + j * LANES);
}

INLINE void add_tile(int rows, int vectors, int64_t columns, vec sums[TILE_ROWS][TILE_VECTORS],
                     const float *corner, const int64_t *c_rows) {
    each_sum (i, j) sums[i][j] += load_up_to(corner + c_rows[i] + j * LANES, columns_in(j, vectors, columns));
}

INLINE void add_bias(int rows, int vectors, int64_t columns, const sweep *s,
                     vec sums[TILE_ROWS][TILE_VECTORS]) {
    if (s->bias)
        each_sum (i, j) sums[i][j] += load_up_to(s->bias + j * LANES, columns_in(j, vectors, columns));
}

INLINE void write_tile(bool clips, int rows, int vectors, int64_t columns, const sweep *s,
                       const int64_t *c_rows, vec sums[TILE_ROWS][TILE_VECTORS]) {
    float *corner = s->c, low = s->low, high = s->high, *lines[TILE_ROWS] = {0};
    unrolled_for (int i = 0; i < TILE_ROWS; i++)
        if (i < rows) lines[i] = corner + c_rows[i];
    each_sum (i, j) {
        vec result = clips ? clip(sums[i][j], low, high) : sums[i][j];
        store_up_to(lines[i] + j * LANES, result, columns_in(j, vectors, columns));
    }
}

/* After the last block of the depth, this first adds the residual and applies the activation.
 * Each choice is made once for the whole tile, since a shallow product spends much of its time here. */
INLINE void store_tile(int rows, int vectors, int64_t columns, const sweep *s, int64_t row,
                       vec sums[TILE_ROWS][TILE_VECTORS]) {
    const int64_t *c_rows = s->c_rows + row;
    if (s->residual) add_tile(rows, vectors, columns, sums, s->residual, c_rows);
    if (s->activation == GC_OP_NONE) {
        write_tile(false, rows, vectors, columns, s, c_rows, sums);
    } else if (s->activation == GC_OP_CLIP) {
        write_tile(true, rows, vectors, columns, s, c_rows, sums);
    } else {
        float staged[TILE_ROWS * TILE_COLUMNS];
        each_sum (i, j) store(staged + i * columns + j * LANES, sums[i][j]);
        activate(&s->gemm->activation, staged, rows * columns);
        each_sum (i, j) sums[i][j] = load(staged + i * columns + j * LANES);
        write_tile(false, rows, vectors, columns, s, c_rows, sums);
    }
}

INLINE void finish_floats(int rows, int vectors, int64_t columns, const sweep *s, int64_t row,
                          vec sums[TILE_ROWS][TILE_VECTORS]) {
    if (s->is_first) add_bias(rows, vectors, columns, s, sums);
    else add_tile(rows, vectors, columns, sums, s->c, s->c_rows + row);
    store_tile(rows, vectors, columns, s, row, sums);
}

/* For the rare tile whose last vector is not whole. One copy serves all sizes. */
SHARED void finish_ragged_floats(int rows, int vectors, const sweep *s, int64_t row,
                                 vec sums[TILE_ROWS][TILE_VECTORS]) {
    finish_floats(rows, vectors, s->columns, s, row, sums);
}

INLINE void float_tile_from(bool widens, word_product *add_product, int rows, int vectors, sweep *s,
                            int64_t row) {
    fetch_result_and_residual(rows, vectors, s, row);
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    accumulate_from(widens, add_product, rows, vectors, s, row, sums);
    if (s->columns == vectors * LANES) {
        finish_floats(rows, vectors, vectors * LANES, s, row, sums);
        return;
    }
    vec in_memory[TILE_ROWS][TILE_VECTORS]; /* a copy, so that `sums` can stay in registers */
    each_sum (i, j) in_memory[i][j] = sums[i][j];
    finish_ragged_floats(rows, vectors, s, row, in_memory);
}

INLINE void float_tile(word_product *add_product, int rows, int vectors, sweep *s, int64_t row) {
    float_tile_from(false, add_product, rows, vectors, s, row);
}

INLINE void widening_tile(word_product *add_product, int rows, int vectors, sweep *s, int64_t row) {
    if (vectors % 2 == 0) float_tile_from(true, add_product, rows, vectors, s, row);
}
