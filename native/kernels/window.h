/* Folds over a window, with the channels across the lanes. */
#pragma once

#include "instructions.h"

#define TAPS_PER_PART 128 /* long sums are taken in parts, so that small terms are not lost */

/* One block of channels. `fold`, `weighted` and, for a whole block, `count` are constants at each call. */
INLINE void fold_taps(gc_op fold, bool weighted, int64_t count, const gc_window *window, const float *input,
                      const float *weights, vec totals[TILE_VECTORS]) {
    UNROLLED for (int j = 0; j < TILE_VECTORS; j++) totals[j] = identity_of(fold);
    for (int64_t first = 0; first < window->tap_count; first += TAPS_PER_PART) {
        vec parts[TILE_VECTORS];
        UNROLLED for (int j = 0; j < TILE_VECTORS; j++) parts[j] = identity_of(fold);
        for (int64_t tap = first; tap < smaller(first + TAPS_PER_PART, window->tap_count); tap++) {
            UNROLLED for (int j = 0; j < TILE_VECTORS; j++) {
                int64_t at = j * LANES, left = count - at;
                if (left <= 0) break;
                vec x = load_up_to(input + window->taps[tap] + at, left);
                if (weighted) parts[j] = multiply_add(x, load_up_to(weights + tap * window->channels + at, left), parts[j]);
                else parts[j] = combine(fold, parts[j], x);
            }
        }
        UNROLLED for (int j = 0; j < TILE_VECTORS; j++) totals[j] = combine(fold, totals[j], parts[j]);
    }
}

INLINE void fold_windows(gc_op fold, bool weighted, const gc_window *window, const run_state *run, int64_t begin,
                         int64_t end) {
    const float *input = resolve(run, window->input), *weights = resolve(run, window->weights);
    const float *bias = resolve(run, window->bias), *scales = resolve(run, window->scales);
    float *output = resolve(run, window->output);
    int64_t channels = window->channels, blocks = divide_up(channels, TILE_COLUMNS);
    int64_t row = begin / blocks, channel = begin % blocks * TILE_COLUMNS;
    float *first_output = output + row * channels + channel, *next_output = first_output;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t count = smaller(TILE_COLUMNS, channels - channel);
        const float *source = input + window->rows[row] + channel, *filter = weighted ? weights + channel : NULL;
        vec totals[TILE_VECTORS];
        if (count == TILE_COLUMNS) fold_taps(fold, weighted, TILE_COLUMNS, window, source, filter, totals);
        else fold_taps(fold, weighted, count, window, source, filter, totals);
        UNROLLED for (int j = 0; j < TILE_VECTORS; j++) {
            int64_t at = j * LANES, left = count - at;
            if (left <= 0) break;
            vec total = scales ? totals[j] * scales[row] : totals[j];
            store_up_to(next_output + at, bias ? total + load_up_to(bias + channel + at, left) : total, left);
        }
        next_output += count;
        if ((channel += count) == channels) channel = 0, row++;
    }
    activate(&window->activation, first_output, next_output - first_output);
}

static void window_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_window *window = arguments;
    if (resolve(run, window->weights)) fold_windows(GC_OP_ADD, true, window, run, begin, end);
    else if (window->fold == GC_OP_ADD) fold_windows(GC_OP_ADD, false, window, run, begin, end);
    else if (window->fold == GC_OP_MUL) fold_windows(GC_OP_MUL, false, window, run, begin, end);
    else if (window->fold == GC_OP_MAX) fold_windows(GC_OP_MAX, false, window, run, begin, end);
    else fold_windows(GC_OP_MIN, false, window, run, begin, end);
}
