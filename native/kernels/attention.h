/* Attention, a block of queries at a time, so that their scores never leave the cache. */
#pragma once

#include "lines.h"

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end);

/* Turns a line of scores into their exponentials, less the largest, and gives the sum of those. */
INLINE float weigh(float *scores, int64_t n, float scale, const float *mask) {
    if (mask || scale != 1) {
        for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
            vec x = load_up_to(scores + at, left) * scale;
            store_up_to(scores + at, mask ? x + load_up_to(mask + at, left) : x, left);
        }
    }
    float largest = fold_terms(GC_OP_MAX, THE_VALUES, scores, n, 0, NULL);
    return fold_terms(GC_OP_ADD, STORED_EXPONENTIALS, scores, n, largest, scores);
}

static void attention_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_attention *attention = arguments;
    const float *mask = resolve(run, attention->mask);
    _Alignas(64) float scores[GC_ATTENTION_SCORES];
    float totals[GC_ATTENTION_ROWS];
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
            totals[i] = weigh(scores + scoring.c_rows[i], scoring.n, attention->scale, line);
        }
        gemm_kernel(&mixing, run, batch, batch + 1);
        for (int64_t i = 0; i < mixing.m; i++) { /* dividing now is cheaper, as these lines are the shorter */
            float *line = (float *)resolve(run, mixing.c) + mixing.c_batches[batch] + mixing.c_rows[i];
            for (int64_t at = 0, left = mixing.n; left > 0; at += LANES, left -= LANES)
                store_up_to(line + at, load_up_to(line + at, left) * (1 / totals[i]), left);
        }
    }
}
