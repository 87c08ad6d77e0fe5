/* Attention, a block of queries at a time, so that their scores never leave the cache. */
#pragma once

#include "lines.h"
#include "row_product.h"

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end);

/* None of them may be a NaN. */
INLINE float largest_lane(vec x) {
    unrolled_for (int round = 1; round < LANES; round *= 2) x = at_least(x, exchanged(x, round));
    return x[0];
}

/* Scales and masks a line of scores, and gives the largest. It may pass over a NaN, which reaches the sum. */
INLINE float adjust(float *scores, int64_t n, float scale, const float *mask) {
    vec largest = splat(-INFINITY);
    for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
        vec x = load_up_to(scores + at, left) * scale;
        if (mask) x += load_up_to(mask + at, left);
        store_up_to(scores + at, x, left);
        largest = at_least(largest, fill_beyond(x, left, largest));
    }
    return largest_lane(largest);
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

/* Without a mask, a scale that keeps the scores in order and finite can wait until they are weighed. */
INLINE bool scales_late(const gc_attention *attention) {
    return !attention->mask_rows && attention->scale > 0 && attention->scale <= 1;
}

/* Like `adjust` for one query, but it only reads the line if that is enough. */
INLINE float prepare(const gc_attention *attention, const float *mask, int64_t batch, int64_t row,
                     float *line) {
    int64_t n = attention->scoring.n, at = 0;
    if (mask) mask += attention->mask_batches[batch] + attention->mask_rows[row];
    if (!scales_late(attention)) return adjust(line, n, attention->scale, mask);
    bundle largest;
    each_chain (i) largest.chain[i] = splat(-INFINITY);
    for (; at + BUNDLE_VALUES <= n; at += BUNDLE_VALUES)
        each_chain (i) largest.chain[i] = at_least(largest.chain[i], load(line + at + i * LANES));
    vec rest = splat(-INFINITY);
    for (; at < n; at += LANES)
        rest = at_least(rest, fill_beyond(load_up_to(line + at, n - at), n - at, rest));
    each_chain (i) rest = at_least(rest, largest.chain[i]);
    return largest_lane(rest);
}

INLINE bundle weights_of(bundle scores, float largest, float factor) {
    each_chain (i) scores.chain[i] = (scores.chain[i] - largest) * factor;
    return raised_powers(scores);
}

/* Makes each score a weight in proportion to 2^(score * factor), and gives their sum.
 * The line has room for whole vectors. */
INLINE float weigh(float *line, int64_t n, float largest, float factor) {
    vec total = splat(0);
    int64_t at = 0, whole = n - n % BUNDLE_VALUES;
    while (at < whole) {
        vec part = splat(0);
        for (int64_t end = smaller(at + VALUES_PER_PART, whole); at < end; at += BUNDLE_VALUES) {
            bundle weights = weights_of(load_bundle(line + at, BUNDLE_VALUES), largest, factor);
            store_bundle(line + at, weights, BUNDLE_VALUES);
            unrolled_for (int i = 1; i < CHAINS; i++) weights.chain[0] += weights.chain[i];
            part += weights.chain[0];
        }
        total += part;
    }
    for (; at < n; at += LANES) {
        vec scores = fill_beyond(load_up_to(line + at, n - at), n - at, splat(-INFINITY));
        vec weights = weights_of((bundle){{scores}}, largest, factor).chain[0];
        store(line + at, weights);
        total += weights;
    }
    return combine_lanes(GC_OP_ADD, total);
}

static void attention_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_attention *attention = arguments;
    const float *mask = resolve(run, attention->mask);
    _Alignas(64) float near[GC_ATTENTION_SCORES];
    float *scores = near;
    if (attention->spilled_scores)
        scores =
            (float *)resolve(run, attention->spill) + begin / attention->grain * attention->spilled_scores;
    float totals[GC_ATTENTION_ROWS];
    float factor = (scales_late(attention) ? attention->scale : 1) * M_LOG2E;
    int64_t blocks = divide_up(attention->scoring.m, attention->rows);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / blocks, row = unit % blocks * attention->rows;
        gc_gemm scoring = attention->scoring, mixing = attention->mixing;
        scoring.m = mixing.m = smaller(attention->rows, scoring.m - row);
        scoring.c = mixing.a = (gc_ref){.offset = (intptr_t)scores};
        scoring.a_rows += row;
        mixing.c_rows += row;

        gemm_kernel(&scoring, run, batch, batch + 1);
        float next = prepare(attention, mask, batch, row, scores);
        for (int64_t i = 0; i < scoring.m; i++) {
            float *line = scores + scoring.c_rows[i], largest = next;
            if (i + 1 < scoring.m) /* a line ahead, so that none waits for its largest */
                next = prepare(attention, mask, batch, row + i + 1, scores + scoring.c_rows[i + 1]);
            totals[i] = weigh(line, scoring.n, largest, factor);
            if (!attention->zeroes_nans || totals[i] > 0) continue;
            memset(line, 0, scoring.n * sizeof(float));
            totals[i] = 1;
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

/* The output is at all times the weighted mean over the keys so far, so it overflows only if a value has. */
static void single_attention_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_single_attention job = *(const gc_single_attention *)arguments;
    _Alignas(64) float scores[GC_ROW_BLOCK];
    for (int64_t batch = begin; batch < end; batch++) {
        const float *query = (float *)resolve(run, job.queries) + job.query_batches[batch];
        const float *keys = (float *)resolve(run, job.keys) + job.key_batches[batch];
        const float *values = (float *)resolve(run, job.values) + job.value_batches[batch];
        const float *mask =
            job.mask_batches ? (float *)resolve(run, job.mask) + job.mask_batches[batch] : NULL;
        float *output = (float *)resolve(run, job.output) + batch * job.width;
        float largest = -INFINITY, total = 0;
        for (int64_t first = 0; first < job.key_count; first += GC_ROW_BLOCK) {
            int64_t count = smaller(GC_ROW_BLOCK, job.key_count - first);
            dot_lines(scores, query, keys + first * job.key_stride, job.key_stride, job.depth, count);
            float peak = adjust(scores, count, job.scale, mask ? mask + first : NULL);
            if (peak < largest) peak = largest;
            float shift = peak == -INFINITY ? 0 : peak; /* the keys so far may all be masked out */
            float earlier = total * exponential(splat(largest - shift))[0];
            total = earlier + fold_terms(GC_OP_ADD, STORED_EXPONENTIALS, scores, count, shift, scores);
            largest = peak;
            float share = total == 0 && first + count < job.key_count ? 0 : 1 / total;
            rescale(scores, count, share);
            combine_lines(output, earlier * share, !first, scores, values + first * job.value_stride,
                          job.value_stride, count, job.width);
        }
        if (!job.zeroes_nans || total > 0) continue;
        scores[0] = 0; /* the values are mixed all the same, as one that is not finite must still show */
        for (int64_t key = 0; key < job.key_count; key++)
            combine_lines(output, 1, !key, scores, values + key * job.value_stride, 0, 1, job.width);
    }
}
