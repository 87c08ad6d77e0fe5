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
    _Alignas(64) float near[GC_ATTENTION_SCORES];
    float *scores = near;
    if (attention->spilled_scores)
        scores = (float *)resolve(run, attention->spill) + begin / attention->grain * attention->spilled_scores;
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

#define KEYS_PER_BLOCK 512
#define MIXED_VECTORS 8

/* The products of a query with `count` keys. A vector's worth of sums is added up across, by transposing. */
INLINE void score_keys(float *scores, const float *query, const float *keys, int64_t stride, int64_t depth,
                       int64_t count) {
    for (int64_t first = 0; first < count; first += LANES) {
        vec sums[LANES] = {0};
        const float *rows[LANES];
        unrolled_for (int i = 0; i < LANES; i++) rows[i] = keys + smaller(first + i, count - 1) * stride;
        for (int64_t at = 0, left = depth; left > 0; at += LANES, left -= LANES) {
            vec x = load_up_to(query + at, left);
            unrolled_for (int i = 0; i < LANES; i++)
                sums[i] = multiply_add(x, load_up_to(rows[i] + at, left), sums[i]);
        }
        unrolled_for (int half = LANES / 2; half > 0; half /= 2)
            unrolled_for (int i = 0; i < half; i++)
                sums[i] = interleave(sums[i], sums[i + half], 0) + interleave(sums[i], sums[i + half], 1);
        store(scores + first, sums[0]);
    }
}

/* output = output * kept + weights * values, for `vectors` vectors of which the last may be partial. */
INLINE void mix_columns(int vectors, float *output, float kept, bool is_first, const float *weights,
                        const float *values, int64_t stride, int64_t count, int64_t left) {
    vec sums[MIXED_VECTORS] = {0};
    for (int64_t key = 0; key < count; key++, values += stride)
        unrolled_for (int j = 0; j < vectors; j++)
            sums[j] = multiply_add(splat(weights[key]), load_up_to(values + j * LANES, left), sums[j]);
    unrolled_for (int j = 0; j < vectors; j++) {
        if (!is_first) sums[j] += load_up_to(output + j * LANES, left) * kept;
        store_up_to(output + j * LANES, sums[j], left);
    }
}

/* The output is at all times the weighted mean over the keys so far, so it overflows only if a value has. */
static void single_attention_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_single_attention job = *(const gc_single_attention *)arguments;
    _Alignas(64) float scores[KEYS_PER_BLOCK];
    for (int64_t batch = begin; batch < end; batch++) {
        const float *query = (float *)resolve(run, job.queries) + job.query_batches[batch];
        const float *keys = (float *)resolve(run, job.keys) + job.key_batches[batch];
        const float *values = (float *)resolve(run, job.values) + job.value_batches[batch];
        const float *mask = job.mask_batches ? (float *)resolve(run, job.mask) + job.mask_batches[batch] : NULL;
        float *output = (float *)resolve(run, job.output) + batch * job.width;
        float largest = -INFINITY, total = 0;
        for (int64_t first = 0; first < job.key_count; first += KEYS_PER_BLOCK) {
            int64_t count = smaller(KEYS_PER_BLOCK, job.key_count - first);
            score_keys(scores, query, keys + first * job.key_stride, job.key_stride, job.depth, count);
            float peak = adjust(scores, count, job.scale, mask ? mask + first : NULL);
            if (peak < largest) peak = largest;
            float shift = peak == -INFINITY ? 0 : peak; /* the keys so far may all be masked out */
            float earlier = total * exponential(splat(largest - shift))[0];
            total = earlier + fold_terms(GC_OP_ADD, STORED_EXPONENTIALS, scores, count, shift, scores);
            largest = peak;
            float share = total == 0 && first + count < job.key_count ? 0 : 1 / total;
            rescale(scores, count, share);

            const float *block = values + first * job.value_stride;
            int64_t at = 0;
            for (; at + MIXED_VECTORS * LANES <= job.width; at += MIXED_VECTORS * LANES)
                mix_columns(MIXED_VECTORS, output + at, earlier * share, !first, scores, block + at,
                            job.value_stride, count, LANES);
            for (; at < job.width; at += LANES)
                mix_columns(1, output + at, earlier * share, !first, scores, block + at, job.value_stride, count,
                            job.width - at);
        }
    }
}
