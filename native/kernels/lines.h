/* Reductions and normalisations along contiguous lines. */
#pragma once

#include "functions.h"

#define VALUES_PER_PART (128 * LANES) /* long sums are taken in parts, so that small terms are not lost */

typedef enum { THE_VALUES, SQUARED_DEVIATIONS, STORED_EXPONENTIALS } term_kind;

/* The terms of `count` values from `at` on. */
INLINE bundle terms_at(term_kind kind, const float *line, int64_t at, int64_t count, float shift,
                       float *stored) {
    bundle x = load_bundle(line + at, count);
    if (kind == THE_VALUES) return x;
    each_chain (i) x.chain[i] -= shift;
    if (kind == SQUARED_DEVIATIONS) {
        each_chain (i) x.chain[i] *= x.chain[i];
        return x;
    }
    x = exponentials(x);
    store_bundle(stored + at, x, count);
    return x;
}

/* Folds a term of each value. `fold` and `kind` are constants at each call. */
INLINE float fold_terms(gc_op fold, term_kind kind, const float *line, int64_t n, float shift,
                        float *stored) {
    vec identity = identity_of(fold), total = identity;
    for (int64_t at = 0; at < n;) {
        vec chains[CHAINS];
        each_chain (i) chains[i] = identity;
        int64_t end = smaller(at + VALUES_PER_PART, n);
        for (; at + BUNDLE_VALUES <= end; at += BUNDLE_VALUES) {
            bundle terms = terms_at(kind, line, at, BUNDLE_VALUES, shift, stored);
            each_chain (i) chains[i] = combine(fold, chains[i], terms.chain[i]);
        }
        for (; at < end; at += LANES) {
            vec term = terms_at(kind, line, at, smaller(end - at, LANES), shift, stored).chain[0];
            chains[0] = combine(fold, chains[0], fill_beyond(term, end - at, identity));
        }
        unrolled_for (int i = 1; i < CHAINS; i++) chains[0] = combine(fold, chains[0], chains[i]);
        total = combine(fold, total, chains[0]);
    }
    return combine_lanes(fold, total);
}

/* In float64, so that equal values have exactly their own mean, and a sum overflows only if its result does.
 */
static double wide_sum(const float *line, int64_t n) {
    wide_vec chains[CHAINS] = {0};
    int64_t at = 0;
    for (; at + BUNDLE_VALUES <= n; at += BUNDLE_VALUES)
        each_chain (i) chains[i] = add_wide(chains[i], widen(load(line + at + i * LANES)));
    for (; at < n; at += LANES) chains[0] = add_wide(chains[0], widen(load_up_to(line + at, n - at)));
    unrolled_for (int i = 1; i < CHAINS; i++) chains[0] = add_wide(chains[0], chains[i]);
    return add_wide_lanes(chains[0]);
}

/* In float64, since two large factors would overflow before a small one or a zero is reached. */
static double wide_product(const float *line, int64_t n) {
    double total = 1;
    for (int64_t at = 0; at < n; at++) total *= line[at];
    return total;
}

static double fold_floats(gc_op fold, const float *line, int64_t n) {
    switch (fold) {
    case GC_OP_ADD: return wide_sum(line, n);
    case GC_OP_MUL: return wide_product(line, n);
    case GC_OP_MAX: return fold_terms(GC_OP_MAX, THE_VALUES, line, n, 0, NULL);
    default: return fold_terms(GC_OP_MIN, THE_VALUES, line, n, 0, NULL);
    }
}

static int64_t fold_integers(gc_op fold, const int64_t *line, int64_t n) {
    int64_t total = line[0];
    for (int64_t i = 1; i < n; i++) total = combine_integers(fold, total, line[i]);
    return total;
}

static void reduce_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_reduce *reduce = arguments;
    const void *input = resolve(run, reduce->input);
    void *output = resolve(run, reduce->output);
    int64_t n = reduce->length;
    for (int64_t line = begin; line < end; line++) {
        if (reduce->type == GC_FLOAT32)
            ((float *)output)[line] =
                fold_floats(reduce->fold, (const float *)input + line * n, n) / (double)reduce->divisor;
        else
            ((int64_t *)output)[line] =
                fold_integers(reduce->fold, (const int64_t *)input + line * n, n) / reduce->divisor;
    }
}

#define RUNNING_SUM(type, total_type)                      \
    total_type total = 0;                                  \
    for (int64_t at = line * n; at < (line + 1) * n; at++) \
    ((type *)output)[at] = total += ((const type *)input)[at]

static void cumulative_sum_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_cumulative_sum *sum = arguments;
    const void *input = resolve(run, sum->input);
    void *output = resolve(run, sum->output);
    for (int64_t line = begin, n = sum->length; line < end; line++) {
        if (sum->type == GC_FLOAT32) {
            RUNNING_SUM(float, double);
        } else {
            RUNNING_SUM(int64_t, int64_t);
        }
    }
}

/* One of the powers is 1, and beside it the others would lose their digits. */
static float log_of_sum(float *powers, int64_t n) {
    int64_t largest = 0;
    while (largest + 1 < n && powers[largest] != 1) largest++;
    powers[largest] -= 1;
    return log1pf(fold_terms(GC_OP_ADD, THE_VALUES, powers, n, 0, NULL));
}

static void softmax_line(float *out, const float *in, int64_t n, bool logarithm) {
    float largest = fold_terms(GC_OP_MAX, THE_VALUES, in, n, 0, NULL);
    float total = fold_terms(GC_OP_ADD, STORED_EXPONENTIALS, in, n, largest, out);
    float factor = logarithm ? log_of_sum(out, n) : 1 / total;
    for (int64_t at = 0; at < n; at += LANES) {
        vec x = logarithm ? load_up_to(in + at, n - at) - largest - factor
                          : load_up_to(out + at, n - at) * factor;
        store_up_to(out + at, x, n - at);
    }
}

static void softmax_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_softmax *softmax = arguments;
    const float *input = resolve(run, softmax->input);
    float *output = resolve(run, softmax->output);
    for (int64_t line = begin, n = softmax->length; line < end; line++)
        softmax_line(output + line * n, input + line * n, n, softmax->logarithm);
}

/* Whether float32 found them well enough. The mean's rounding error must be small beside the deviation, and
 * the squares must neither have overflowed nor faded away. */
INLINE bool are_sound_moments(float mean, float variance) {
    return variance > 0x1p-100f && variance < 0x1p100f && mean * mean <= 64 * variance;
}

INLINE wide_vec wide_deviations(vec x, double mean, double factor) {
    wide_vec wide = widen(x);
    return (wide_vec){(wide.low - mean) * factor, (wide.high - mean) * factor};
}

SHARED void normalize_in_float64(float *out, const float *in, int64_t n, const float *scale,
                                 const float *bias, float epsilon) {
    double mean = wide_sum(in, n) / (double)n;
    wide_vec squares = {0};
    int64_t whole = n - n % LANES;
    for (int64_t at = 0; at < whole; at += LANES) {
        wide_vec x = wide_deviations(load(in + at), mean, 1);
        squares = add_wide(squares, (wide_vec){x.low * x.low, x.high * x.high});
    }
    double total = add_wide_lanes(squares);
    for (int64_t at = whole; at < n; at++) total += (in[at] - mean) * (in[at] - mean);
    double factor = 1 / sqrt(total / (double)n + epsilon);
    for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
        vec x = narrow(wide_deviations(load_up_to(in + at, left), mean, factor));
        store_up_to(out + at, multiply_add(x, load_up_to(scale + at, left), load_up_to(bias + at, left)),
                    left);
    }
}

static void layer_norm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_layer_norm *norm = arguments;
    const float *scale = resolve(run, norm->scale), *bias = resolve(run, norm->bias);
    for (int64_t line = begin, n = norm->length; line < end; line++) {
        const float *in = (const float *)resolve(run, norm->input) + line * n;
        float *out = (float *)resolve(run, norm->output) + line * n;
        claim_lines(out, smaller(n, VALUES_PER_PART) * sizeof(float));
        float mean = fold_terms(GC_OP_ADD, THE_VALUES, in, n, 0, NULL) / (float)n;
        float variance = fold_terms(GC_OP_ADD, SQUARED_DEVIATIONS, in, n, mean, NULL) / (float)n;
        if (!are_sound_moments(mean, variance)) {
            normalize_in_float64(out, in, n, scale, bias, norm->epsilon);
            continue;
        }
        float factor = 1 / sqrtf(variance + norm->epsilon);
        for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES) {
            vec x = (load_up_to(in + at, left) - mean) * factor;
            store_up_to(out + at, multiply_add(x, load_up_to(scale + at, left), load_up_to(bias + at, left)),
                        left);
        }
    }
}
