/* Depthwise convolutions: weighted sums over a window, with the channels across the lanes. */
#pragma once

#include "instructions.h"

#define PIXELS_AT_ONCE 4  /* neighbours that have the same taps share each load of a weight */
#define LONE_VECTORS 8    /* a pixel by itself needs this many sums to hide their latency */
#define TAPS_PER_PART 128 /* long sums are taken in parts, so that small terms are not lost */

/* Some taps of some neighbouring pixels: what the tiles that go along their channels have in common. */
typedef struct {
    const float *inputs[PIXELS_AT_ONCE], *weights, *bias;
    float *output;
    const int64_t *taps, *weight_taps;
    int64_t tap_count, channels;
    bool is_first, is_last, clips;
    float low, high;
} strip;

#define each_output(i, j)                     \
    unrolled_for (int i = 0; i < pixels; i++) \
        unrolled_for (int j = 0; j < vectors; j++)

/* Each vector has `left` channels. That is LANES, and a constant, for all but the last few channels. */
INLINE void filter_tile(int pixels, int vectors, int64_t left, const strip *s, size_t channel) {
    vec sums[PIXELS_AT_ONCE][LONE_VECTORS];
    each_output (i, j) sums[i][j] = splat(0);
    for (int64_t tap = 0; tap < s->tap_count; tap++) {
        const float *weights = s->weights + (s->weight_taps[tap] + channel);
        size_t at = s->taps[tap] + channel;
        unrolled_for (int j = 0; j < vectors; j++) {
            vec weight = load_up_to(weights + j * LANES, left);
            unrolled_for (int i = 0; i < pixels; i++)
                sums[i][j] =
                    multiply_add(load_up_to(s->inputs[i] + at + j * LANES, left), weight, sums[i][j]);
        }
    }
    float *output = s->output + channel;
    if (!s->is_first)
        each_output (i, j) sums[i][j] += load_up_to(output + i * s->channels + j * LANES, left);
    if (s->is_last)
        each_output (i, j) sums[i][j] += load_up_to(s->bias + channel + j * LANES, left);
    if (s->clips)
        each_output (i, j) sums[i][j] = clip(sums[i][j], s->low, s->high);
    each_output (i, j) store_up_to(output + i * s->channels + j * LANES, sums[i][j], left);
}

INLINE void filter_pixels(int pixels, const gc_window *window, const run_state *run, int64_t row,
                          int64_t first, int64_t last) {
    const gc_instruction *activation = &window->activation;
    const int64_t *set = window->set_starts + window->sets[row];
    strip s = {.weights = resolve(run, window->weights),
               .bias = resolve(run, window->bias),
               .output = (float *)resolve(run, window->output) + row * window->channels,
               .channels = window->channels,
               .low = activation->arguments[0],
               .high = activation->arguments[1]};
    unrolled_for (int i = 0; i < pixels; i++)
        s.inputs[i] = (const float *)resolve(run, window->input) + window->rows[row + i];
    int64_t tap = set[0];
    do {
        s.taps = window->taps + tap;
        s.weight_taps = window->weight_taps + tap;
        s.tap_count = smaller(TAPS_PER_PART, set[1] - tap);
        s.is_first = tap == set[0];
        tap += s.tap_count;
        s.is_last = tap == set[1];
        s.clips = s.is_last && activation->op == GC_OP_CLIP;
        const int widest = pixels == 1 ? LONE_VECTORS : TILE_VECTORS;
        int64_t channel = first;
        for (; channel + widest * LANES <= last; channel += widest * LANES)
            filter_tile(pixels, widest, LANES, &s, channel);
        for (; channel + 2 * LANES <= last && widest > 2; channel += 2 * LANES)
            filter_tile(pixels, 2, LANES, &s, channel);
        for (; channel < last; channel += LANES) filter_tile(pixels, 1, last - channel, &s, channel);
    } while (!s.is_last);

    if (s.clips) return;
    if (last - first == s.channels) activate(activation, s.output, pixels * s.channels);
    else
        for (int i = 0; i < pixels; i++)
            activate(activation, s.output + i * s.channels + first, last - first);
}

INLINE bool have_same_taps(const gc_window *window, int64_t row) {
    unrolled_for (int i = 1; i < PIXELS_AT_ONCE; i++)
        if (window->sets[row + i] != window->sets[row]) return false;
    return true;
}

static void filter_units(const gc_window *window, const run_state *run, int64_t unit, int64_t end) {
    while (unit < end) {
        int64_t row = unit % window->row_count, first = unit / window->row_count * GC_WINDOW_CHANNELS;
        int64_t last = smaller(first + GC_WINDOW_CHANNELS, window->channels);
        int64_t row_end = smaller(row + end - unit, window->row_count);
        unit += row_end - row;
        while (row < row_end) {
            bool together = row + PIXELS_AT_ONCE <= row_end && have_same_taps(window, row);
            if (together) filter_pixels(PIXELS_AT_ONCE, window, run, row, first, last);
            else filter_pixels(1, window, run, row, first, last);
            row += together ? PIXELS_AT_ONCE : 1;
        }
    }
}
