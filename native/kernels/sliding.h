/* The common depthwise convolutions, a panel of channels at a time.
 *
 * A few rows of the panel lie in a ring that stays in the cache, with zeros on both sides. They are copied
 * there, or a product makes them there, and then they are never anywhere else. The window slides along those
 * rows in registers, so that one load of a pixel serves all the taps that meet it. */
#pragma once

#include "row_gemm.h"

#define RING_PIXELS 640 /* a wider image is taken in patches of columns */
#define SHALLOW 64      /* the depth up to which a product has a tile of its own */
#define LONG_STRIP 8    /* neighbouring outputs whose sums are in registers together */
#define SHORT_STRIP 7
#define LINE_PIXELS 128 /* the most in one row of a patch */
#define PIXEL_BYTES (TILE_COLUMNS * sizeof(float))

/* A piece of one row of the output. Each pixel of `rows` and each tap of `weights` has TILE_COLUMNS values.
 */
typedef struct {
    const float *rows[GC_SLIDING_TAPS], *weights, *bias;
    float *results;
    int64_t row_count, pixels, channels, stride;
    float low, high;
} sliding_line;

/* One vector of channels. The first three arguments are constants at each call. */
INLINE void slide_strip(int pixels, int taps, int step, const sliding_line *line, int64_t x, int64_t lane) {
    vec sums[LONG_STRIP] = {0};
    for (int64_t row = 0; row < line->row_count; row++) {
        const float *inputs = line->rows[row] + x * step * TILE_COLUMNS + lane;
        vec weights[GC_SLIDING_TAPS];
        unrolled_for (int tap = 0; tap < taps; tap++)
            weights[tap] = load(line->weights + (row * taps + tap) * TILE_COLUMNS + lane);
        UNROLL(24) for (int at = 0; at < (pixels - 1) * step + taps; at++) {
            vec input = load(inputs + at * TILE_COLUMNS);
            unrolled_for (int i = 0; i < pixels; i++) {
                int tap = at - i * step;
                if (tap >= 0 && tap < taps) sums[i] = multiply_add(input, weights[tap], sums[i]);
            }
        }
    }
    vec bias = load(line->bias + lane);
    float low = line->low, high = line->high, *to = line->results + x * line->stride + lane;
    int64_t stride = line->stride;
    unrolled_for (int i = 0; i < pixels; i++, to += stride) {
        store(to, clip(sums[i] + bias, low, high));
        __builtin_prefetch(to + 2 * pixels * stride, 1);
    }
}

/* Every strip is whole. The last overlaps the one before it, or else goes beyond the end of a short line. */
INLINE void slide_line(int pixels, int taps, int step, const sliding_line *line) {
    int64_t last = larger(line->pixels - pixels, 0);
    for (int64_t x = 0; x < line->pixels; x += pixels)
        for (int64_t lane = 0; lane < line->channels; lane += LANES)
            slide_strip(pixels, taps, step, line, smaller(x, last), lane);
}

typedef void slider(const sliding_line *line);

#define SLIDER(taps, step)                                              \
    SHARED void slide_short_##taps##_##step(const sliding_line *line) { \
        slide_line(SHORT_STRIP, taps, step, line);                      \
    }                                                                   \
    SHARED void slide_long_##taps##_##step(const sliding_line *line) {  \
        slide_line(LONG_STRIP, taps, step, line);                       \
    }
#define SLIDERS(taps) \
    SLIDER(taps, 1)   \
    SLIDER(taps, 2)
#define SLIDER_NAMES(taps)                                                                                 \
    {                                                                                                      \
        {slide_short_##taps##_1, slide_long_##taps##_1}, { slide_short_##taps##_2, slide_long_##taps##_2 } \
    }
SLIDERS(3)
SLIDERS(5)
SLIDERS(7)

/* A unit, or as many of its columns as the ring can take at once. */
typedef struct {
    const gc_sliding *job;
    run_state *run;
    int64_t image, channel, channels;
    int64_t first_output, outputs; /* its columns of the output */
    int64_t first_input, inputs;   /* and those of the input, without padding */
    int64_t lead, span, ring_rows; /* a row of the ring has `span` pixels, and the inputs start at `lead` */
    slider *slide;
    _Alignas(CACHE_LINE) float ring[RING_PIXELS * TILE_COLUMNS], results[LINE_PIXELS * TILE_COLUMNS];
    float weights[GC_SLIDING_TAPS * GC_SLIDING_TAPS * TILE_COLUMNS], bias[TILE_COLUMNS];
    int64_t places[RING_PIXELS]; /* of the inputs in the ring, row after row */
} patch;

#define each_vector(lane, channels)                                 \
    unrolled_for (int lane = 0; lane < TILE_COLUMNS; lane += LANES) \
        if (lane < channels)

INLINE int64_t bytes_in(gc_encoding encoding) { return encoding.type == GC_FLOAT32 ? sizeof(float) : 1; }

/* Signed bytes are taken as unsigned ones that are this much greater, by flipping that bit. */
INLINE int32_t sign_bit(gc_encoding encoding) { return encoding.type == GC_INT8 ? 128 : 0; }

/* Any activation but a clip, which is done in registers. */
INLINE bool is_curve(const gc_instruction *activation) {
    return activation->op != GC_OP_NONE && activation->op != GC_OP_CLIP;
}

/* The lower or the upper one. Without a clip it is infinite. */
INLINE float bound(const gc_instruction *activation, bool upper) {
    if (activation->op == GC_OP_CLIP) return activation->arguments[upper];
    return upper ? INFINITY : -INFINITY;
}

/* The last panel's pixels are first moved together, so that no time goes on its spare lanes. */
static void activate_pixels(const gc_instruction *activation, float *pixels, int64_t count,
                            int64_t channels) {
    if (channels == TILE_COLUMNS) {
        activate(activation, pixels, count * TILE_COLUMNS);
        return;
    }
    int64_t width = divide_up(channels, LANES) * LANES;
    for (int64_t i = 0; i < count; i++)
        for (int64_t lane = 0; lane < width; lane += LANES)
            store(pixels + i * width + lane, load_up_to(pixels + i * TILE_COLUMNS + lane, channels - lane));
    activate(activation, pixels, count * width);
    for (int64_t i = count - 1; i > 0; i--)
        for (int64_t lane = width - LANES; lane >= 0; lane -= LANES)
            store(pixels + i * TILE_COLUMNS + lane, load(pixels + i * width + lane));
}

/* Here and below, `channels` is a constant for all but the last panel. */
INLINE void copy_row(int64_t channels, const patch *p, int64_t row, float *to) {
    const gc_sliding *job = p->job;
    const gc_encoding encoding = job->input_encoding;
    int64_t stride = job->pixel_stride, count = p->inputs;
    int64_t start =
        p->image * job->image_stride + row * job->row_stride + p->first_input * stride + p->channel;
    if (encoding.type == GC_FLOAT32) {
        const float *from = (float *)resolve(p->run, job->input) + start;
        for (; count > 0; count--, from += stride, to += TILE_COLUMNS)
            each_vector (lane, channels) store(to + lane, load_up_to(from + lane, channels - lane));
        return;
    }
    const uint8_t *from = (uint8_t *)resolve(p->run, job->input) + start;
    for (; count > 0; count--, from += stride, to += TILE_COLUMNS)
        each_vector (lane, channels) {
            vec steps = to_floats(widen_bytes(load_bytes(from + lane, channels - lane)) ^ sign_bit(encoding));
            store(to + lane, (steps - (encoding.offset + sign_bit(encoding))) * encoding.scale);
        }
}

/* A shallow product's tile is short, so that the usual tile's choices would take a third of its time. */
static void expand_shallow(const gc_gemm *gemm, const run_state *run, int64_t column) {
    const int rows = TILE_ROWS, vectors = TILE_VECTORS;
    const int64_t depth = gemm->depth, last = gemm->m - rows;
    const float *pixels = (float *)resolve(run, gemm->a) + gemm->a_batches[0];
    const float *panel = (float *)resolve(run, gemm->b) + panel_start(gemm->taps * depth, gemm->n, 0, column);
    const float *bias = (float *)resolve(run, gemm->bias) + column;
    float *c = (float *)resolve(run, gemm->c) + column;
    float low = bound(&gemm->activation, 0), high = bound(&gemm->activation, 1);
    for (int64_t next = 0; next < last + rows; next += rows) {
        int64_t row = smaller(next, last); /* the last tile overlaps the one before it */
        const float *a[TILE_ROWS], *b = panel;
        vec sums[TILE_ROWS][TILE_VECTORS] = {0};
        unrolled_for (int i = 0; i < rows; i++) a[i] = pixels + gemm->a_rows[row + i];
        int64_t tap = 0;
        do {
            int64_t k = gemm->a_taps[tap], end = k + depth;
            do {
                each_sum (i, j) sums[i][j] = multiply_add(splat(a[i][k]), load(b + j * LANES), sums[i][j]);
                b += TILE_COLUMNS;
            } while (++k != end);
        } while (++tap < gemm->taps);
        const int64_t *c_rows = gemm->c_rows + row;
        unrolled_for (int i = 0; i < rows; i++) {
            float *to = c + c_rows[i];
            each_vector (lane, TILE_COLUMNS)
                store(to + lane, clip(sums[i][lane / LANES] + load(bias + lane), low, high));
        }
    }
}

/* Several rows can be one product only if the patch is as wide as the image. */
static void expand_rows(patch *p, int64_t row, int64_t count, int64_t slot) {
    const gc_sliding *job = p->job;
    const gc_instruction *activation = &job->expansion.activation;
    gc_gemm gemm = job->expansion;
    int64_t panel = p->channel / TILE_COLUMNS, origin = 0;
    gemm.a_rows += (p->image * job->down.inputs + row) * job->across.inputs + p->first_input;
    gemm.c = (gc_ref){.offset = (intptr_t)p->ring - p->channel * (intptr_t)sizeof(float)};
    gemm.c_batches = &origin;
    gemm.c_rows = p->places + slot * p->inputs;
    gemm.m = gemm.block_rows = count * p->inputs;
    gemm.block_columns = TILE_COLUMNS;
    if (is_curve(activation)) gemm.activation.op = GC_OP_NONE; /* which is quicker on whole rows */
    if (gemm.taps * gemm.depth <= SHALLOW && gemm.m >= TILE_ROWS && p->channels == TILE_COLUMNS)
        expand_shallow(&gemm, p->run, p->channel);
    else tiled_gemm_kernel(&gemm, p->run, panel, panel + 1);
    for (int64_t i = 0; is_curve(activation) && i < count; i++)
        activate_pixels(activation, p->ring + gemm.c_rows[i * p->inputs], p->inputs, p->channels);
}

static void fill_ring(patch *p, int64_t row, int64_t end) {
    bool is_given = resolve(p->run, p->job->input);
    bool joins_rows = !is_given && p->inputs == p->job->across.inputs;
    for (int64_t count; row < end && p->inputs > 0; row += count) {
        int64_t slot = row % p->ring_rows;
        float *to = p->ring + p->places[slot * p->inputs];
        count = joins_rows ? smaller(end - row, p->ring_rows - slot) : 1;
        if (!is_given) expand_rows(p, row, count, slot);
        else if (p->channels == TILE_COLUMNS) copy_row(TILE_COLUMNS, p, row, to);
        else copy_row(p->channels, p, row, to);
    }
}

/* For a line whose results could not go straight to the output. */
INLINE void store_line(int64_t channels, const patch *p, void *output) {
    const gc_encoding encoding = p->job->output_encoding;
    const int64_t stride = p->job->output_stride;
    const float *from = p->results, *end = from + p->outputs * TILE_COLUMNS;
    if (encoding.type == GC_FLOAT32) {
        for (float *to = output; from < end; from += TILE_COLUMNS, to += stride)
            each_vector (lane, channels) store_up_to(to + lane, load(from + lane), channels - lane);
        return;
    }
    float low = -sign_bit(encoding), high = low + UINT8_MAX;
    for (uint8_t *to = output; from < end; from += TILE_COLUMNS, to += stride)
        each_vector (lane, channels) {
            vec steps = clip(quantize(load(from + lane), encoding.scale, encoding.offset), low, high);
            store_bytes(to + lane, low_bytes(__builtin_convertvector(steps, ivec)), channels - lane);
        }
}

static void make_line(patch *p, sliding_line *line, int64_t y) {
    const gc_sliding *job = p->job;
    int64_t pixel = (p->image * job->down.outputs + y) * job->across.outputs + p->first_output;
    char *output = resolve(p->run, job->output);
    output += (pixel * job->output_stride + p->channel) * bytes_in(job->output_encoding);
    bool is_whole_floats = job->output_encoding.type == GC_FLOAT32 && p->channels % LANES == 0;
    bool is_direct = is_whole_floats && p->outputs >= SHORT_STRIP && !is_curve(&job->activation);
    line->results = is_direct ? (float *)output : p->results;
    line->stride = is_direct ? job->output_stride : TILE_COLUMNS;
    p->slide(line);
    if (is_direct) return;
    if (is_curve(&job->activation)) activate_pixels(&job->activation, p->results, p->outputs, p->channels);
    if (p->channels == TILE_COLUMNS) store_line(TILE_COLUMNS, p, output);
    else store_line(p->channels, p, output);
}

static void slide_down(patch *p, int64_t y, int64_t end) {
    const gc_sliding *job = p->job;
    const gc_slide down = job->down;
    int64_t filled = 0, needed = smaller((end - 1) * down.step - down.before + down.taps, down.inputs);
    sliding_line line = {.bias = p->bias, .pixels = p->outputs, .channels = p->channels};
    line.low = bound(&job->activation, 0);
    line.high = bound(&job->activation, 1);
    for (; y < end; y++) {
        int64_t top = y * down.step - down.before, first = larger(top, 0);
        line.row_count = larger(smaller(top + down.taps, down.inputs) - first, 0);
        if (line.row_count && first + line.row_count > filled) {
            int64_t start = larger(filled, first);
            filled = smaller(first + p->ring_rows, needed);
            fill_ring(p, start, filled);
        }
        for (int64_t i = 0, slot = first % p->ring_rows; i < line.row_count; i++) {
            line.rows[i] = p->ring + slot * p->span * TILE_COLUMNS;
            if (++slot == p->ring_rows) slot = 0;
        }
        line.weights = p->weights + smaller(first - top, down.taps) * job->across.taps * TILE_COLUMNS;
        make_line(p, &line, y);
    }
}

/* Lays out the ring for some columns of the output, and writes its padding. */
static void take_columns(patch *p, int64_t first, int64_t count) {
    static slider *const sliders[3][2][2] = {SLIDER_NAMES(3), SLIDER_NAMES(5), SLIDER_NAMES(7)};
    const gc_slide down = p->job->down, across = p->job->across;
    int64_t in_short = divide_up(count, SHORT_STRIP) * SHORT_STRIP;
    int64_t in_long = divide_up(count, LONG_STRIP) * LONG_STRIP, left = first * across.step - across.before;
    p->slide = sliders[across.taps / 2 - 1][across.step - 1][in_long <= in_short];
    p->first_output = first;
    p->outputs = count;
    p->span = (smaller(in_short, in_long) - 1) * across.step + across.taps;
    p->ring_rows = smaller(RING_PIXELS / p->span, down.inputs);
    p->first_input = larger(left, 0);
    p->inputs = larger(smaller(left + p->span, across.inputs) - p->first_input, 0);
    p->lead = smaller(p->first_input - left, p->span);
    for (int64_t row = 0; row < p->ring_rows; row++) {
        int64_t start = row * p->span + p->lead;
        memset(p->ring + row * p->span * TILE_COLUMNS, 0, p->lead * PIXEL_BYTES);
        memset(p->ring + (start + p->inputs) * TILE_COLUMNS, 0,
               (p->span - p->lead - p->inputs) * PIXEL_BYTES);
        for (int64_t x = 0; x < p->inputs; x++) p->places[row * p->inputs + x] = (start + x) * TILE_COLUMNS;
    }
}

static void take_channels(patch *p, int64_t channel) {
    const gc_sliding *job = p->job;
    const float *weights = (float *)resolve(p->run, job->weights) + channel;
    const float *bias = (float *)resolve(p->run, job->bias) + channel;
    p->channel = channel;
    p->channels = smaller(TILE_COLUMNS, job->channels - channel);
    /* A product leaves the rest of its last vector as it was, and a denormal there would be slow. */
    if (p->channels % LANES) memset(p->ring, 0, sizeof p->ring);
    memset(p->bias, 0, sizeof p->bias);
    each_vector (lane, p->channels) store(p->bias + lane, load_up_to(bias + lane, p->channels - lane));
    for (int64_t tap = 0; tap < job->down.taps * job->across.taps; tap++, weights += job->channels)
        each_vector (lane, p->channels)
            store(p->weights + tap * TILE_COLUMNS + lane, load_up_to(weights + lane, p->channels - lane));
}

static void sliding_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_sliding *job = arguments;
    const gc_slide down = job->down, across = job->across;
    int64_t panels = divide_up(job->channels, TILE_COLUMNS), bands = divide_up(down.outputs, job->band_rows);
    /* The ring must hold a row for each tap. */
    int64_t longest_span = smaller(RING_PIXELS / down.taps, LINE_PIXELS);
    int64_t widest = ((longest_span - across.taps) / across.step + 1) / LONG_STRIP * LONG_STRIP;
    int64_t width = divide_up(across.outputs, divide_up(across.outputs, widest));
    patch p;
    p.job = job;
    p.run = run;
    p.first_output = -1;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t y = unit / panels % bands * job->band_rows;
        p.image = unit / panels / bands;
        take_channels(&p, unit % panels * TILE_COLUMNS);
        for (int64_t x = 0; x < across.outputs; x += width) {
            if (x != p.first_output) take_columns(&p, x, smaller(width, across.outputs - x));
            slide_down(&p, y, smaller(y + job->band_rows, down.outputs));
        }
    }
}
