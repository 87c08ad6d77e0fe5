/* One row times a matrix that is read just once, as a decoder's cache is. Packing it would cost more than it saves. */
#pragma once

#include "instructions.h"

#define COMBINED_VECTORS 8

/* The products of a row with `count` lines. A vector's worth of sums is added up across, by transposing, and
 * is stored whole. */
INLINE void dot_lines(float *output, const float *row, const float *lines, int64_t stride, int64_t length,
                      int64_t count) {
    for (int64_t first = 0; first < count; first += LANES) {
        vec sums[LANES] = {0};
        const float *starts[LANES];
        unrolled_for (int i = 0; i < LANES; i++) starts[i] = lines + smaller(first + i, count - 1) * stride;
        for (int64_t at = 0, left = length; left > 0; at += LANES, left -= LANES) {
            vec x = load_up_to(row + at, left);
            unrolled_for (int i = 0; i < LANES; i++)
                sums[i] = multiply_add(x, load_up_to(starts[i] + at, left), sums[i]);
        }
        unrolled_for (int half = LANES / 2; half > 0; half /= 2)
            unrolled_for (int i = 0; i < half; i++)
                sums[i] = interleave(sums[i], sums[i + half], 0) + interleave(sums[i], sums[i + half], 1);
        store(output + first, sums[0]);
    }
}

/* As `combine_lines`, for `vectors` vectors of each line. A lone one may be partial. */
INLINE void combine_vectors(int vectors, float *output, float kept, bool is_first, const float *weights,
                            const float *lines, int64_t stride, int64_t count, int64_t left) {
    vec sums[COMBINED_VECTORS] = {0};
    for (int64_t line = 0; line < count; line++, lines += stride)
        unrolled_for (int j = 0; j < vectors; j++)
            sums[j] = multiply_add(splat(weights[line]), load_up_to(lines + j * LANES, left), sums[j]);
    unrolled_for (int j = 0; j < vectors; j++) {
        if (!is_first) sums[j] += load_up_to(output + j * LANES, left) * kept;
        store_up_to(output + j * LANES, sums[j], left);
    }
}

/* The weighted sum of `count` lines. Unless it `is_first`, the output times `kept` is added. */
SHARED void combine_lines(float *output, float kept, bool is_first, const float *weights, const float *lines,
                          int64_t stride, int64_t count, int64_t length) {
    int64_t at = 0;
    for (; at + COMBINED_VECTORS * LANES <= length; at += COMBINED_VECTORS * LANES)
        combine_vectors(COMBINED_VECTORS, output + at, kept, is_first, weights, lines + at, stride, count, LANES);
    for (; at + COMBINED_VECTORS / 2 * LANES <= length; at += COMBINED_VECTORS / 2 * LANES)
        combine_vectors(COMBINED_VECTORS / 2, output + at, kept, is_first, weights, lines + at, stride, count, LANES);
    for (; at < length; at += LANES)
        combine_vectors(1, output + at, kept, is_first, weights, lines + at, stride, count, length - at);
}

INLINE void add_line(float *sums, const float *terms, int64_t n) {
    for (int64_t i = 0; i < n; i++) sums[i] += terms[i];
}

/* The depth is summed in blocks, so that a long sum keeps its precision. */
static void row_product_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_row_product job = *(const gc_row_product *)arguments;
    const float *bias = resolve(run, job.bias), *residual = resolve(run, job.residual);
    _Alignas(64) float totals[GC_ROW_BLOCK], sums[GC_ROW_BLOCK];
    int64_t across = divide_up(job.n, GC_ROW_BLOCK);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / across, column = unit % across * GC_ROW_BLOCK;
        int64_t columns = smaller(GC_ROW_BLOCK, job.n - column), start = batch * job.n + column;
        const float *row = (float *)resolve(run, job.row) + job.row_batches[batch];
        const float *matrix = (float *)resolve(run, job.matrix) + job.matrix_batches[batch];
        for (int64_t k = 0; k < job.k; k += GC_ROW_BLOCK) {
            int64_t depth = smaller(GC_ROW_BLOCK, job.k - k);
            float *target = k ? sums : totals;
            if (job.is_turned) dot_lines(target, row + k, matrix + column * job.stride + k, job.stride, depth, columns);
            else combine_lines(target, 0, true, row + k, matrix + k * job.stride + column, job.stride, depth, columns);
            if (k) add_line(totals, sums, columns);
        }
        if (bias) add_line(totals, bias + start, columns);
        if (residual) add_line(totals, residual + start, columns);
        activate(&job.activation, totals, columns);
        memcpy((float *)resolve(run, job.output) + start, totals, columns * sizeof(float));
    }
}
