/* Folds over a window, with the channels across the lanes. */
#pragma once

#include "instructions.h"

#define ROWS_AT_ONCE 4    /* neighbours that have the same taps share each load of a weight */
#define TAPS_PER_PART 128 /* long sums are taken in parts, so that small terms are not lost */

/* A plain sum of `count` channels of one row. As with lines, it is in float64. */
INLINE void sum_tile(int64_t count, const gc_window *window, const run_state *run, int64_t row,
                     int64_t channel) {
    const float *input = (float *)resolve(run, window->input) + channel;
    float *output = (float *)resolve(run, window->output) + row * window->channels + channel;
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

/* `count` channels of some rows. `weighted`, `rows` and a full `count` are constants at each call. */
INLINE void fold_tile(gc_op fold, bool weighted, int rows, int64_t count, const gc_window *window,
                      const run_state *run, int64_t row, int64_t channel) {
    if (fold == GC_OP_ADD && !weighted) {
        sum_tile(count, window, run, row, channel);
        return;
    }
    const float *input = (float *)resolve(run, window->input) + channel;
    const float *weights = resolve(run, window->weights), *bias = resolve(run, window->bias);
    float *output = (float *)resolve(run, window->output) + row * window->channels + channel;
    int64_t tap = window->set_starts[window->sets[row]], end = window->set_starts[window->sets[row] + 1];
    int vectors = (int)divide_up(count, LANES);
    bool is_first = true;
    do {
        vec parts[ROWS_AT_ONCE][TILE_VECTORS];
        unrolled_for (int i = 0; i < rows; i++)
            unrolled_for (int j = 0; j < TILE_VECTORS; j++) parts[i][j] = identity_of(fold);
        for (int64_t part_end = smaller(tap + TAPS_PER_PART, end); tap < part_end; tap++) {
            unrolled_for (int j = 0; j < TILE_VECTORS; j++) {
                if (j >= vectors) break;
                int64_t at = j * LANES, left = count - at;
                vec weight =
                    weighted ? load_up_to(weights + window->weight_taps[tap] + channel + at, left) : splat(1);
                unrolled_for (int i = 0; i < rows; i++) {
                    vec x = load_up_to(input + (window->rows[row + i] + window->taps[tap] + at), left);
                    parts[i][j] =
                        weighted ? multiply_add(x, weight, parts[i][j]) : combine(fold, parts[i][j], x);
                }
            }
        }
        unrolled_for (int j = 0; j < TILE_VECTORS; j++) {
            if (j >= vectors) break;
            int64_t at = j * LANES, left = count - at;
            unrolled_for (int i = 0; i < rows; i++) {
                float *target = output + i * window->channels + at;
                vec total = is_first ? parts[i][j] : combine(fold, parts[i][j], load_up_to(target, left));
                if (tap == end && weighted) total += load_up_to(bias + channel + at, left);
                store_up_to(target, total, left);
            }
        }
        is_first = false;
    } while (tap < end);
}

INLINE void fold_rows(gc_op fold, bool weighted, int rows, const gc_window *window, const run_state *run,
                      int64_t row, int64_t first, int64_t end) {
    int64_t channel = first;
    for (; channel + TILE_COLUMNS <= end; channel += TILE_COLUMNS)
        fold_tile(fold, weighted, rows, TILE_COLUMNS, window, run, row, channel);
    for (; channel + LANES <= end; channel += LANES)
        fold_tile(fold, weighted, rows, LANES, window, run, row, channel);
    if (channel < end)
        fold_tile(fold, weighted, rows, smaller(end - channel, LANES - 1), window, run, row, channel);
    float *output = (float *)resolve(run, window->output) + row * window->channels + first;
    if (end - first == window->channels) activate(&window->activation, output, rows * window->channels);
    else
        for (int i = 0; i < rows; i++)
            activate(&window->activation, output + i * window->channels, end - first);
}

INLINE void fold_units(gc_op fold, bool weighted, const gc_window *window, const run_state *run, int64_t unit,
                       int64_t end) {
    while (unit < end) {
        int64_t row = unit % window->row_count, first = unit / window->row_count * GC_WINDOW_CHANNELS;
        int64_t last = smaller(first + GC_WINDOW_CHANNELS, window->channels);
        bool together = weighted && smaller(end - unit, window->row_count - row) >= ROWS_AT_ONCE;
        for (int i = 1; i < ROWS_AT_ONCE; i++)
            together = together && window->sets[row + i] == window->sets[row];
        if (together) fold_rows(fold, weighted, ROWS_AT_ONCE, window, run, row, first, last);
        else fold_rows(fold, weighted, 1, window, run, row, first, last);
        unit += together ? ROWS_AT_ONCE : 1;
    }
}

static void window_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_window window =
        *(const gc_window *)arguments; /* a copy, which no store can be taken to change */
    if (resolve(run, window.weights)) fold_units(GC_OP_ADD, true, &window, run, begin, end);
    else if (window.fold == GC_OP_ADD) fold_units(GC_OP_ADD, false, &window, run, begin, end);
    else if (window.fold == GC_OP_MAX) fold_units(GC_OP_MAX, false, &window, run, begin, end);
    else if (window.fold == GC_OP_MIN) fold_units(GC_OP_MIN, false, &window, run, begin, end);
    else fold_units(GC_OP_MUL, false, &window, run, begin, end);
}
