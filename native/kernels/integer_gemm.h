/* A tile of a product of bytes, and the way from its sums to bytes or floats. */
#pragma once

#include "gemm.h"

INLINE ivec load_integers(const int32_t *from, int64_t left) {
    return (ivec)load_up_to((const float *)from, left);
}

SHARED void finish_tile(const sweep *s, int64_t row, int rows, vec sums[TILE_VECTORS][TILE_ROWS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    const gc_gemm *gemm = s->gemm;
    const int32_t *a_offset = resolve(s->run, product->a_offset), *b_sums = resolve(s->run, product->b_sums);
    const int32_t *b_offsets = resolve(s->run, product->b_offsets),
                  *a_sums = resolve(s->run, product->a_sums);
    const float *scales = resolve(s->run, product->scales), *bias = resolve(s->run, gemm->bias);
    const float *residual = resolve(s->run, gemm->residual);
    const int64_t *c_rows = gemm->c_rows + row, first_row = s->batch * gemm->m + row;
    int64_t channel = s->batch * gemm->n + s->column, corner = gemm->c_batches[s->batch] + s->column;
    bool is_real = product->is_real, is_staged = is_real && gemm->activation.op != GC_OP_NONE;
    float low = gemm->activation.arguments[0], high = gemm->activation.arguments[1];
    float staged[TILE_ROWS * TILE_COLUMNS];
    void *c = resolve(s->run, gemm->c);

    for (int64_t j = 0, columns = s->columns, left = columns; left > 0;
         j++, left -= LANES, channel += LANES) {
        ivec offsets = b_offsets ? load_integers(b_offsets + channel, left) : (ivec){0}, excess = {0};
        if (a_offset) excess = (load_integers(b_sums + channel, left) - product->terms * offsets) * *a_offset;
        vec scale = scales ? load_up_to(scales + channel, left) : splat(0);
        vec shift = bias ? load_up_to(bias + channel, left) : splat(0);
        for (int i = 0; i < rows; i++) {
            int64_t at = corner + c_rows[i] + j * LANES;
            ivec sum = (ivec)sums[j][i] - excess;
            if (b_offsets) sum -= offsets * a_sums[first_row + i];
            if (is_real) { /* rounded after each operation, as the separate nodes are */
                vec real = to_floats(sum) * scale;
                if (bias) real += shift;
                if (residual) real += load_up_to(residual + at, left);
                store_up_to(is_staged ? staged + i * columns + j * LANES : (float *)c + at, real, left);
            } else if (scales) {
                vec steps = round_even(clip(multiply_add(to_floats(sum), scale, shift), low, high));
                store_bytes((uint8_t *)c + at,
                            low_bytes(__builtin_convertvector(steps, ivec) + product->c_offset), left);
            } else {
                store_up_to((float *)c + at, (vec)sum, left);
            }
        }
    }
    if (is_staged)
        activate_and_store(&gemm->activation, staged, rows, s->columns, (float *)c + corner, c_rows);
}

typedef void byte_sums(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]);

INLINE void integer_tile(byte_sums *sum_bytes, int rows, int vectors, sweep *s, int64_t row) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0}, columns[TILE_VECTORS][TILE_ROWS];
    sum_bytes(rows, vectors, s, row, sums);
    unrolled_for (int j = 0; j < vectors; j++)
        unrolled_for (int i = 0; i < rows; i++) columns[j][i] = sums[i][j];
    finish_tile(s, row, rows, columns);
}
