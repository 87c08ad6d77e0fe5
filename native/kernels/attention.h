/* Attention, a block of queries at a time, so that their scores never leave the cache. */
#pragma once

#include "lines.h"

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end);

/* Scales and masks a line of scores, and gives the largest. It may pass over a NaN, which reaches the sum. */
INLINE float adjust(float *scores, int64_t n, float scale, const float *mask) {
    vec largest = splat(-INFINITY);
    for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
        vec x = load_up_to(scores + at, left) * scale;
        if (mask) x += load_up_to(mask + at, left);
        store_up_to(scores + at, x, left);
        largest = at_least(largest, fill_beyond(x, left, largest));
    }
    return combine_lanes(GC_OP_MAX, largest);
}

/* Multiplies a line in place. Each lane of the result is 0, unless it met an infinity or a NaN. */
INLINE vec rescale(float *line, int64_t n, float factor) {
    vec zero_if_finite = splat(0);
    for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
        vec x = load_up_to(line + at, left) * factor;
        zero_if_finite += x * 0;
        store_up_to(line + at, x, left);
    }
    return zero_if_finite;
}

static void attention_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_attention *attention = arguments;
    const float *mask = resolve(run, attention->mask);
    _Alignas(64) float scores[GC_ATTENTION_SCORES];
    float largest[GC_ATTENTION_ROWS], totals[GC_ATTENTION_ROWS];
    int64_t blocks = divide_up(attention->scoring.m, attention->rows);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / blocks, row = unit % blocks * attention->rows;
        gc_gemm scoring = attention->scoring, mixing = attention->mixing;
        scoring.m = mixing.m = smaller(attention->rows, scoring.m - row);
        scoring.c = mixing.a = (gc_ref){.offset = (intptr_t)scores};
        scoring.a_rows += row;
        mixing.c_rows += row;

        gemm_kernel(&scoring, run, batch, batch + 1);
        for (int64_t i = 0; i < scoring.m; i++) {
            const float *line =
                mask ? mask + attention->mask_batches[batch] + attention->mask_rows[row + i] : NULL;
            largest[i] = adjust(scores + scoring.c_rows[i], scoring.n, attention->scale, line);
        }
        for (int64_t i = 0; i < scoring.m; i++) { /* a loop apart, so that no line waits for its largest */
            float *line = scores + scoring.c_rows[i];
            totals[i] = fold_terms(GC_OP_ADD, STORED_WEIGHTS, line, scoring.n, largest[i], line);
        }
        gemm_kernel(&mixing, run, batch, batch + 1);
        float *output = (float *)resolve(run, mixing.c) + mixing.c_batches[batch];
        vec zero_if_finite = splat(0);
        for (int64_t i = 0; i < mixing.m; i++) /* dividing now is cheaper, as these lines are the shorter */
            zero_if_finite += rescale(output + mixing.c_rows[i], mixing.n, 1 / totals[i]);
        if (combine_lanes(GC_OP_ADD, zero_if_finite) == 0) continue;

        /* Huge values may have overflowed only because the weights did not yet add up to 1. */
        for (int64_t i = 0; i < scoring.m; i++) rescale(scores + scoring.c_rows[i], scoring.n, 1 / totals[i]);
        gemm_kernel(&mixing, run, batch, batch + 1);
    }
}
