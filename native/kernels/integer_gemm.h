/* A tile of a product of bytes, and the way from its sums to bytes or floats. */
#pragma once

#include "gemm.h"

INLINE ivec load_integers(const int32_t *from, int64_t left) {
    return (ivec)load_up_to((const float *)from, left);
}

INLINE void take_offsets_off(int rows, int vectors, int64_t columns, const sweep *s, int64_t row,
                             vec sums[TILE_ROWS][TILE_VECTORS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    const uint8_t *a_offset = resolve(s->run, product->a_offset);
    const int32_t *b_offsets = resolve(s->run, product->b_offsets);
    int32_t zero = a_offset ? *a_offset : 0;
    if (a_offset) {
        const int32_t *b_sums = (const int32_t *)resolve(s->run, product->b_sums) + s->channel;
        each_sum (i, j) {
            ivec totals = load_integers(b_sums + j * LANES, columns_in(j, vectors, columns));
            sums[i][j] = (vec)((ivec)sums[i][j] - totals * zero);
        }
    }
    if (b_offsets) {
        const int32_t *a_sums = (int32_t *)resolve(s->run, product->a_sums) + s->batch * s->gemm->m + row;
        each_sum (i, j) {
            ivec offsets = load_integers(b_offsets + s->channel + j * LANES, columns_in(j, vectors, columns));
            sums[i][j] = (vec)((ivec)sums[i][j] - offsets * (a_sums[i] - product->terms * zero));
        }
    }
}

INLINE void claim_steps(int rows, int vectors, const sweep *s, int64_t row) {
    uint8_t *c = (uint8_t *)resolve(s->run, s->gemm->c) + s->corner;
    unrolled_for (int i = 0; i < rows; i++) claim_lines(c + s->c_rows[row + i], vectors * LANES);
}

INLINE void store_steps(int rows, int vectors, int64_t columns, const sweep *s, int64_t row,
                        vec sums[TILE_ROWS][TILE_VECTORS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    const float *scales = (const float *)resolve(s->run, product->scales) + s->channel;
    each_sum (i, j) {
        int64_t left = columns_in(j, vectors, columns);
        vec steps = multiply_add(to_floats((ivec)sums[i][j]), load_up_to(scales + j * LANES, left),
                                 load_up_to(s->bias + j * LANES, left));
        sums[i][j] = (vec)((ivec)(clip(steps, s->low, s->high) + ROUNDER) + product->c_offset);
    }
    uint8_t *c = (uint8_t *)resolve(s->run, s->gemm->c) + s->corner;
    const int64_t *c_rows = s->c_rows + row;
    each_sum (i, j)
        store_bytes(c + c_rows[i] + j * LANES, low_bytes((ivec)sums[i][j]), columns_in(j, vectors, columns));
}

INLINE void finish_integers(int rows, int vectors, int64_t columns, const sweep *s, int64_t row,
                            vec sums[TILE_ROWS][TILE_VECTORS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    const float *scales = resolve(s->run, product->scales);
    take_offsets_off(rows, vectors, columns, s, row, sums);
    if (product->is_real) { /* rounded after each operation, as the separate nodes are */
        scales += s->channel;
        each_sum (i, j) {
            vec scale = load_up_to(scales + j * LANES, columns_in(j, vectors, columns));
            sums[i][j] = to_floats((ivec)sums[i][j]) * scale;
        }
        add_bias(rows, vectors, columns, s, sums);
    } else if (scales) {
        store_steps(rows, vectors, columns, s, row, sums);
        return;
    }
    store_tile(rows, vectors, columns, s, row, sums);
}

SHARED void finish_ragged_integers(int rows, int vectors, const sweep *s, int64_t row,
                                   vec sums[TILE_ROWS][TILE_VECTORS]) {
    finish_integers(rows, vectors, s->columns, s, row, sums);
}

typedef void byte_sums(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]);

INLINE void integer_tile(byte_sums *sum_bytes, int rows, int vectors, sweep *s, int64_t row) {
    if (((const gc_integer_gemm *)s->gemm)->is_real) fetch_result_and_residual(rows, vectors, s, row);
    else if (resolve(s->run, ((const gc_integer_gemm *)s->gemm)->scales)) claim_steps(rows, vectors, s, row);
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    sum_bytes(rows, vectors, s, row, sums);
    if (s->columns == vectors * LANES) {
        finish_integers(rows, vectors, vectors * LANES, s, row, sums);
        return;
    }
    vec in_memory[TILE_ROWS][TILE_VECTORS];
    each_sum (i, j) in_memory[i][j] = sums[i][j];
    finish_ragged_integers(rows, vectors, s, row, in_memory);
}
