/* Folds over a window, with the channels across the lanes. */
#pragma once

#include "depthwise.h"

/* A plain sum of `count` channels of one row. As with lines, it is in float64. */
INLINE void sum_tile(int64_t count, const gc_window *window, const run_state *run, int64_t row,
                     int64_t channel) {
    const float *input = (float *)resolve(run, window->input) + channel;
    float *output = (float *)resolve(run, window->output) + row * window->output_stride + channel;
    const int64_t *set = window->set_starts + window->sets[row];
    wide_vec sums[TILE_VECTORS] = {0};
    for (int64_t tap = set[0]; tap < set[1]; tap++) {
        const float *pixel = input + (window->rows[row] + window->taps[tap]);
        unrolled_for (int j = 0; j < TILE_VECTORS; j++)
            if (j * LANES < count)
                sums[j] = add_wide(sums[j], widen(load_up_to(pixel + j * LANES, count - j * LANES)));
    }
    double share = window->divisors ? 1 / (double)window->divisors[row] : 1;
    unrolled_for (int j = 0; j < TILE_VECTORS; j++) {
        vec result = narrow((wide_vec){sums[j].low * share, sums[j].high * share});
        if (j * LANES < count) store_up_to(output + j * LANES, result, count - j * LANES);
    }
}

/* `count` channels of one row. `fold` and a full `count` are constants at each call. */
INLINE void fold_tile(gc_op fold, int64_t count, const gc_window *window, const run_state *run, int64_t row,
                      int64_t channel) {
    if (fold == GC_OP_ADD) {
        sum_tile(count, window, run, row, channel);
        return;
    }
    const float *input = (float *)resolve(run, window->input) + channel;
    float *output = (float *)resolve(run, window->output) + row * window->output_stride + channel;
    const int64_t *set = window->set_starts + window->sets[row];
    vec totals[TILE_VECTORS];
    unrolled_for (int j = 0; j < TILE_VECTORS; j++) totals[j] = identity_of(fold);
    for (int64_t tap = set[0]; tap < set[1]; tap++) {
        const float *pixel = input + (window->rows[row] + window->taps[tap]);
        unrolled_for (int j = 0; j < TILE_VECTORS; j++)
            if (j * LANES < count)
                totals[j] = combine(fold, totals[j], load_up_to(pixel + j * LANES, count - j * LANES));
    }
    unrolled_for (int j = 0; j < TILE_VECTORS; j++)
        if (j * LANES < count) store_up_to(output + j * LANES, totals[j], count - j * LANES);
}

INLINE void fold_units(gc_op fold, const gc_window *window, const run_state *run, int64_t begin,
                       int64_t end) {
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t row = unit % window->row_count, channel = unit / window->row_count * GC_WINDOW_CHANNELS;
        int64_t last = smaller(channel + GC_WINDOW_CHANNELS, window->channels);
        for (; channel + TILE_COLUMNS <= last; channel += TILE_COLUMNS)
            fold_tile(fold, TILE_COLUMNS, window, run, row, channel);
        for (; channel + LANES <= last; channel += LANES) fold_tile(fold, LANES, window, run, row, channel);
        if (channel < last) fold_tile(fold, smaller(last - channel, LANES - 1), window, run, row, channel);
    }
}

static void window_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    /* A copy, which no store can be taken to change. */
    const gc_window window = *(const gc_window *)arguments;
    if (resolve(run, window.weights)) filter_units(&window, run, begin, end);
    else if (window.fold == GC_OP_ADD) fold_units(GC_OP_ADD, &window, run, begin, end);
    else if (window.fold == GC_OP_MAX) fold_units(GC_OP_MAX, &window, run, begin, end);
    else fold_units(GC_OP_MIN, &window, run, begin, end);
}
