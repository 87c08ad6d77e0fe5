/* A tile of a product of bytes, and the way from its sums to bytes or floats. */
#pragma once

#include "instructions.h"
#include "tiles.h"

INLINE ivec load_integers(const int32_t *from, int64_t left) {
    return (ivec)load_up_to((const float *)from, left);
}

/* Finishes one vector's worth of columns, from the panel's column `first`, in each of a tile's rows. */
SHARED void finish_columns(const sweep *s, int64_t row, int rows, int64_t first, const vec *sums) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    const gc_gemm *gemm = s->gemm;
    const int32_t *a_offset = resolve(s->run, product->a_offset), *b_sums = resolve(s->run, product->b_sums);
    const int32_t *b_offsets = resolve(s->run, product->b_offsets),
                  *a_sums = resolve(s->run, product->a_sums);
    const float *scales = resolve(s->run, product->scales), *bias = resolve(s->run, gemm->bias);
    int64_t left = s->columns - first, channel = s->batch * gemm->n + s->column + first;
    int64_t corner = gemm->c_batches[s->batch] + s->column + first;
    const float *residual = resolve(s->run, gemm->residual);
    bool is_real = product->is_real;
    float low = gemm->activation.arguments[0], high = gemm->activation.arguments[1];
    void *c = resolve(s->run, gemm->c);

    ivec offsets = b_offsets ? load_integers(b_offsets + channel, left) : (ivec){0}, excess = {0};
    if (a_offset) excess = (load_integers(b_sums + channel, left) - product->terms * offsets) * *a_offset;
    vec scale = scales ? load_up_to(scales + channel, left) : splat(0);
    vec shift = bias ? load_up_to(bias + channel, left) : splat(0);
    for (int i = 0; i < rows; i++) {
        int64_t at = corner + gemm->c_rows[row + i];
        ivec sum = (ivec)sums[i] - excess;
        if (b_offsets) sum -= offsets * a_sums[s->batch * gemm->m + row + i];
        if (is_real) { /* rounded after each operation, as the separate nodes are */
            vec real = to_floats(sum) * scale;
            if (bias) real += shift;
            store_up_to((float *)c + at, residual ? real + load_up_to(residual + at, left) : real, left);
        } else if (scales) {
            vec steps = round_even(clip(multiply_add(to_floats(sum), scale, shift), low, high));
            store_bytes((uint8_t *)c + at, low_bytes(__builtin_convertvector(steps, ivec)), left);
        } else {
            store_up_to((float *)c + at, (vec)sum, left);
        }
    }
}

typedef void byte_sums(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]);

INLINE void integer_tile(byte_sums *sum_bytes, int rows, int vectors, sweep *s, int64_t row) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0}, columns[TILE_VECTORS][TILE_ROWS];
    sum_bytes(rows, vectors, s, row, sums);
    unrolled_for (int j = 0; j < vectors; j++)
        unrolled_for (int i = 0; i < rows; i++) columns[j][i] = sums[i][j];
    for (int j = 0; j < vectors; j++) finish_columns(s, row, rows, j * LANES, columns[j]);
    if (!((const gc_integer_gemm *)s->gemm)->is_real) return;
    float *corner = (float *)resolve(s->run, s->gemm->c) + s->gemm->c_batches[s->batch] + s->column;
    for (int i = 0; i < rows; i++)
        activate(&s->gemm->activation, corner + s->gemm->c_rows[row + i], s->columns);
}
