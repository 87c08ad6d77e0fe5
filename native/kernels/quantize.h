/* Quantizes a tensor to bytes that span its own range, in two passes over it. */
#pragma once

#include "functions.h"

/* The range includes 0, so the zeros beyond a line's end do no harm. A NaN becomes the upper bound. */
static void find_range_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_find_range *job = arguments;
    for (int64_t part = begin; part < end; part++) {
        const float *input = (const float *)resolve(run, job->input) + part * job->part_size;
        int64_t n = smaller(job->part_size, job->size - part * job->part_size);
        bundle lows = {0}, highs = {0};
        ivec has_nan = {0};
        for (int64_t at = 0; at < n; at += BUNDLE_VALUES) {
            bool is_full = n - at >= BUNDLE_VALUES;
            bundle x = is_full ? load_bundle(input + at, BUNDLE_VALUES) : load_bundle(input + at, n - at);
            each_chain (i) {
                lows.chain[i] = at_most(lows.chain[i], x.chain[i]);
                highs.chain[i] = at_least(highs.chain[i], x.chain[i]);
                has_nan |= x.chain[i] != x.chain[i];
            }
        }
        vec low = splat(0), high = choose(has_nan, splat(NAN), splat(0));
        each_chain (i) {
            low = at_most(low, lows.chain[i]);
            high = at_least(high, highs.chain[i]);
        }
        float *range = (float *)resolve(run, job->ranges) + 2 * part;
        range[0] = combine_lanes(GC_OP_MIN, low);
        range[1] = combine_lanes(GC_OP_MAX, high);
    }
}

/* A NaN becomes 0, as it does in a conversion. */
INLINE vec within_byte(vec x) { return at_most(at_least(splat(0), x), splat(255)); }

static void quantize_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_quantize *job = arguments;
    const float *input = resolve(run, job->range.input), *ranges = resolve(run, job->range.ranges);
    int64_t size = job->range.size, part_size = job->range.part_size;
    vec low = splat(0), high = splat(0);
    for (int64_t part = 0; part < divide_up(size, part_size); part++) {
        low = minimum(low, splat(ranges[2 * part]));
        high = maximum(high, splat(ranges[2 * part + 1]));
    }
    vec scale = choose(high == low, splat(1), (high - low) / 255);
    vec zero = round_even(within_byte(-(low / scale)));
    if (begin == 0) {
        *(float *)resolve(run, job->scale) = scale[0];
        *(uint8_t *)resolve(run, job->zero) = (uint8_t)zero[0];
    }
    uint8_t *output = resolve(run, job->output);
    for (int64_t at = begin * part_size, last = smaller(end * part_size, size); at < last; at += LANES) {
        if (at % CACHE_LINE == 0) claim_lines(output + smaller(at + 8 * CACHE_LINE, last - 1), 1);
        vec steps = within_byte(round_even(load_up_to(input + at, last - at) / scale) + zero);
        store_bytes(output + at, low_bytes(__builtin_convertvector(steps, ivec)), last - at);
    }
}
