/* Depthwise convolutions: weighted sums over a window, with the channels across the lanes. */
#pragma once

#include "instructions.h"
#include "tiles.h"

#define LONE_VECTORS 8    /* a pixel by itself needs this many sums to hide their latency */
#define TAPS_PER_PART 128 /* long sums are taken in parts, so that small terms are not lost */

/* Some taps of some neighbouring pixels, which share each load of a weight. Tiles go along their channels. */
typedef struct {
    const float *inputs[TILE_ROWS], *weights, *bias;
    float *output;
    const int64_t *taps, *weight_taps;
    int64_t tap_count, output_stride;
    bool is_first, is_last, clips;
    float low, high;
} strip;

#define each_output(i, j)                     \
    unrolled_for (int i = 0; i < pixels; i++) \
        unrolled_for (int j = 0; j < vectors; j++)

/* Each vector has `left` channels. That is LANES, and a constant, for all but the last few channels. */
INLINE void filter_tile(int pixels, int vectors, int64_t left, const strip *s, int64_t channel) {
    vec sums[TILE_ROWS][LONE_VECTORS];
    const float *inputs[TILE_ROWS], *weights = s->weights + channel;
    unrolled_for (int i = 0; i < pixels; i++) inputs[i] = s->inputs[i] + channel;
    each_output (i, j) sums[i][j] = splat(0);
    for (int64_t tap = 0; tap < s->tap_count; tap++) {
        unrolled_for (int j = 0; j < vectors; j++) {
            vec weight = load_up_to(weights + s->weight_taps[tap] + j * LANES, left);
            unrolled_for (int i = 0; i < pixels; i++) {
                vec x = load_up_to(inputs[i] + s->taps[tap] + j * LANES, left);
                sums[i][j] = multiply_add(x, weight, sums[i][j]);
            }
        }
    }
    float *output = s->output + channel;
    int64_t stride = s->output_stride;
    if (!s->is_first)
        each_output (i, j) sums[i][j] += load_up_to(output + i * stride + j * LANES, left);
    if (s->is_last)
        each_output (i, j) sums[i][j] += load_up_to(s->bias + channel + j * LANES, left);
    if (s->clips)
        each_output (i, j) sums[i][j] = clip(sums[i][j], s->low, s->high);
    each_output (i, j) store_up_to(output + i * stride + j * LANES, sums[i][j], left);
}

/* Each size of tile is a function apart, since its pointers need nearly all of the registers. */
#define FILTER_TILES(pixels)                                                           \
    SHARED void wide_tile_##pixels(const strip *s, int64_t channel) {                  \
        if (pixels <= TILE_ROWS) filter_tile(pixels, TILE_VECTORS, LANES, s, channel); \
    }                                                                                  \
    SHARED void thin_tile_##pixels(const strip *s, int64_t channel, int64_t left) {    \
        if (pixels > TILE_ROWS) return;                                                \
        if (left >= LANES) filter_tile(pixels, 1, LANES, s, channel);                  \
        else filter_tile(pixels, 1, left, s, channel);                                 \
    }
FILTER_TILES(1)
FILTER_TILES(2)
FILTER_TILES(3)
FILTER_TILES(4)
FILTER_TILES(5)
FILTER_TILES(6)

SHARED void lone_tile(const strip *s, int64_t channel) { filter_tile(1, LONE_VECTORS, LANES, s, channel); }

INLINE void filter_strip(int pixels, const strip *s, int64_t channel, int64_t end) {
    static void (*const wide[])(const strip *, int64_t) = {wide_tile_1, wide_tile_2, wide_tile_3,
                                                           wide_tile_4, wide_tile_5, wide_tile_6};
    static void (*const thin[])(const strip *, int64_t, int64_t) = {thin_tile_1, thin_tile_2, thin_tile_3,
                                                                    thin_tile_4, thin_tile_5, thin_tile_6};
    for (; pixels == 1 && channel + LONE_VECTORS * LANES <= end; channel += LONE_VECTORS * LANES)
        lone_tile(s, channel);
    for (; channel + TILE_COLUMNS <= end; channel += TILE_COLUMNS) wide[pixels - 1](s, channel);
    for (; channel < end; channel += LANES) thin[pixels - 1](s, channel, end - channel);
}

INLINE void filter_pixels(int pixels, const gc_window *window, const run_state *run, int64_t row,
                          int64_t first, int64_t last) {
    const gc_instruction *activation = &window->activation;
    const int64_t *set = window->set_starts + window->sets[row];
    strip s;
    s.weights = resolve(run, window->weights);
    s.bias = resolve(run, window->bias);
    s.output = (float *)resolve(run, window->output) + row * window->output_stride;
    s.output_stride = window->output_stride;
    s.low = activation->arguments[0];
    s.high = activation->arguments[1];
    for (int i = 0; i < pixels; i++)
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
        filter_strip(pixels, &s, first, last);
    } while (!s.is_last);

    if (s.clips) return;
    if (last - first == s.output_stride) activate(activation, s.output, pixels * s.output_stride);
    else
        for (int i = 0; i < pixels; i++)
            activate(activation, s.output + i * s.output_stride + first, last - first);
}

static void filter_units(const gc_window *window, const run_state *run, int64_t unit, int64_t end) {
    while (unit < end) {
        int64_t row = unit % window->row_count, first = unit / window->row_count * GC_WINDOW_CHANNELS;
        int64_t last = smaller(first + GC_WINDOW_CHANNELS, window->channels);
        int64_t row_end = smaller(row + end - unit, window->row_count);
        unit += row_end - row;
        while (row < row_end) {
            int64_t alike = row + 1;
            while (alike < row_end && window->sets[alike] == window->sets[row]) alike++;
            for (int pixels; row < alike; row += pixels) {
                pixels = next_tile_rows(alike - row, TILE_ROWS);
                filter_pixels(pixels, window, run, row, first, last);
            }
        }
    }
}
