/* Winograd's 3x3 convolution. A square of `size` by `size` outputs is a sum over channels of `size + 2`
 * squared products, in place of nine for each output. These kernels transform the data before and after
 * those.
 *
 * The transforms mix all of a square's pixels, so each output gets the rounding error of the largest, even
 * from outside its window. A square whose pixels differ too much in size is therefore computed directly. */
#pragma once

#include "instructions.h"

#define MAX_SPAN 6
#define MAX_CONTRAST 64.0f /* between the norms of two pixels. It keeps errors near 1e-5 of a usual output. \
                            */
#define FILTERS_AT_ONCE 8

/* The polynomials are evaluated at 0, at infinity, and at these with both signs; size 2 uses 1 instead.
 * They lose fewer digits than the usual 1 and 2. The filter's transform, in Python, must agree. */
#define NEAR 0.625f
#define FAR 1.5f

INLINE vec plus_times(vec sum, float factor, vec x) { return multiply_add(splat(factor), x, sum); }

/* Both transform one line, whose elements are `step` apart, in place. */
INLINE void transform_inputs(int size, vec *x, int step) {
    vec d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
    if (size == 2) {
        x[0] = d2 - d0, x[step] = d2 + d1, x[2 * step] = d2 - d1, x[3 * step] = d3 - d1;
        return;
    }
    const float near = NEAR * NEAR, far = FAR * FAR;
    vec d4 = x[4 * step], d5 = x[5 * step];
    vec near_even = plus_times(d4, -far, d2), near_odd = plus_times(d3, -far, d1);
    vec far_even = plus_times(d4, -near, d2), far_odd = plus_times(d3, -near, d1);
    x[0] = plus_times(plus_times(d4, -(near + far), d2), near * far, d0);
    x[step] = plus_times(near_even, NEAR, near_odd), x[2 * step] = plus_times(near_even, -NEAR, near_odd);
    x[3 * step] = plus_times(far_even, FAR, far_odd), x[4 * step] = plus_times(far_even, -FAR, far_odd);
    x[5 * step] = plus_times(plus_times(d5, -(near + far), d3), near * far, d1);
}

INLINE void transform_outputs(int size, vec *x, int step) {
    vec near_even = x[step] + x[2 * step], near_odd = x[step] - x[2 * step];
    if (size == 2) {
        x[0] += near_even, x[step] = near_odd + x[3 * step];
        return;
    }
    vec far_even = x[3 * step] + x[4 * step], far_odd = x[3 * step] - x[4 * step];
    x[0] += near_even + far_even;
    x[step] = plus_times(NEAR * near_odd, FAR, far_odd);
    x[2 * step] = plus_times(NEAR * NEAR * near_even, FAR * FAR, far_even);
    x[3 * step] = plus_times(plus_times(x[5 * step], NEAR * NEAR * NEAR, near_odd), FAR * FAR * FAR, far_odd);
}

/* Where a square's first pixel is, in elements, and which of its rows and columns lie in the image. */
typedef struct {
    int64_t start;
    bool rows[MAX_SPAN], columns[MAX_SPAN];
} square;

INLINE square square_at(int size, const gc_winograd *job, int64_t unit, bool of_output) {
    const gc_image *image = of_output ? &job->output : &job->input;
    int64_t index = job->first_square + unit, across = job->squares_across, down = job->squares_down;
    int64_t top = index / across % down * size - (of_output ? 0 : job->top);
    int64_t left = index % across * size - (of_output ? 0 : job->left);
    int64_t row = index / across / down * image->height + top;
    square at = {.start = (row * image->width + left) * image->channels};
    unrolled_for (int i = 0; i < size + 2; i++) {
        at.rows[i] = top + i >= 0 && top + i < image->height;
        at.columns[i] = left + i >= 0 && left + i < image->width;
    }
    return at;
}

/* `energies` has each pixel's sum of squares, still spread over the lanes. */
INLINE bool is_even(int span, const square *at, const vec *energies) {
    float least = INFINITY, most = 0;
    for (int i = 0; i < span; i++) {
        unrolled_for (int j = 0; j < span; j++) {
            if (!at->rows[i] || !at->columns[j]) continue;
            float energy = combine_lanes(GC_OP_ADD, energies[i * span + j]);
            least = energy < least ? energy : least;
            most = energy > most ? energy : most;
        }
    }
    return most < INFINITY && most / (MAX_CONTRAST * MAX_CONTRAST) <= least;
}

INLINE void input_square(int size, const gc_winograd *job, const run_state *run, int64_t unit) {
    const float *image = resolve(run, job->input.data);
    float *points = (float *)resolve(run, job->points) + unit * job->square_stride;
    const int64_t span = size + 2, channels = job->input.channels, row_stride = job->input.width * channels;
    square at = square_at(size, job, unit, false);
    vec energies[MAX_SPAN * MAX_SPAN];
    unrolled_for (int i = 0; i < span; i++)
        unrolled_for (int j = 0; j < span; j++) energies[i * span + j] = splat(0);
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vec x[MAX_SPAN * MAX_SPAN];
        unrolled_for (int i = 0; i < span; i++) {
            unrolled_for (int j = 0; j < span; j++) {
                claim_lines(points + (i * span + j) * job->point_stride + channel, sizeof(vec));
                int64_t pixel = at.start + i * row_stride + j * channels + channel;
                vec value = x[i * span + j] = at.rows[i] && at.columns[j] ? load(image + pixel) : splat(0);
                energies[i * span + j] = multiply_add(value, value, energies[i * span + j]);
            }
            transform_inputs(size, x + i * span, 1);
        }
        unrolled_for (int j = 0; j < span; j++) {
            transform_inputs(size, x + j, span);
            unrolled_for (int i = 0; i < span; i++)
                store(points + (i * span + j) * job->point_stride + channel, x[i * span + j]);
        }
    }
    /* This reaches the square's first output, which tells `output_square` to compute it directly. */
    if (!is_even(span, &at, energies)) points[0] = NAN;
}

/* For some consecutive filters, the sums over the window that starts at `row` and `column` of a square. */
INLINE void sum_window(const gc_image *input, const float *image, const square *at, int row, int column,
                       const float *filters, float totals[FILTERS_AT_ONCE]) {
    const int64_t channels = input->channels;
    vec sums[FILTERS_AT_ONCE] = {0};
    for (int tap = 0; tap < 9; tap++) {
        int i = row + tap / 3, j = column + tap % 3;
        if (!at->rows[i] || !at->columns[j]) continue;
        const float *pixel = image + (at->start + (i * input->width + j) * channels);
        for (int64_t channel = 0; channel < channels; channel += LANES) {
            unrolled_for (int k = 0; k < FILTERS_AT_ONCE; k++) {
                vec weights = load(filters + (k * 9 + tap) * channels + channel);
                sums[k] = multiply_add(load(pixel + channel), weights, sums[k]);
            }
        }
    }
    unrolled_for (int k = 0; k < FILTERS_AT_ONCE; k++) totals[k] = combine_lanes(GC_OP_ADD, sums[k]);
}

/* All but the activation, without the transforms. */
SHARED void convolve_directly(const gc_winograd *job, const run_state *run, int64_t unit) {
    const float *input = resolve(run, job->input.data), *filter = resolve(run, job->filter);
    const float *bias = resolve(run, job->bias), *residual = resolve(run, job->residual);
    float *output = resolve(run, job->output.data), totals[FILTERS_AT_ONCE];
    const int size = job->size == 2 ? 2 : 4;
    square from = square_at(size, job, unit, false), to = square_at(size, job, unit, true);
    for (int64_t channel = 0; channel < job->output.channels; channel += FILTERS_AT_ONCE) {
        for (int position = 0; position < size * size; position++) {
            int i = position / size, j = position % size;
            if (!to.rows[i] || !to.columns[j]) continue;
            sum_window(&job->input, input, &from, i, j, filter + channel * 9 * job->input.channels, totals);
            int64_t pixel = to.start + (i * job->output.width + j) * job->output.channels + channel;
            for (int k = 0; k < FILTERS_AT_ONCE; k++)
                output[pixel + k] = totals[k] + bias[channel + k] + (residual ? residual[pixel + k] : 0);
        }
    }
}

INLINE void output_square(int size, const gc_winograd *job, const run_state *run, int64_t unit) {
    const float *points = (float *)resolve(run, job->points) + unit * job->square_stride;
    const float *bias = resolve(run, job->bias), *residual = resolve(run, job->residual);
    float *image = resolve(run, job->output.data);
    const int64_t span = size + 2, channels = job->output.channels, row_stride = job->output.width * channels;
    bool clips = job->activation.op == GC_OP_CLIP;
    float low = clips ? job->activation.arguments[0] : -INFINITY;
    float high = clips ? job->activation.arguments[1] : INFINITY;
    square at = square_at(size, job, unit, true);
    vec zero_if_finite = splat(0);
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vec x[MAX_SPAN * MAX_SPAN], shift = load(bias + channel);
        unrolled_for (int j = 0; j < span; j++) {
            unrolled_for (int i = 0; i < span; i++)
                x[i * span + j] = load(points + (i * span + j) * job->point_stride + channel);
            transform_outputs(size, x + j, span);
        }
        unrolled_for (int i = 0; i < size; i++) {
            transform_outputs(size, x + i * span, 1);
            unrolled_for (int j = 0; j < size; j++) {
                if (!at.rows[i] || !at.columns[j]) continue;
                int64_t pixel = at.start + i * row_stride + j * channels + channel;
                vec sum = x[i * span + j] + shift;
                zero_if_finite = plus_times(zero_if_finite, 0, sum);
                store(image + pixel, clip(residual ? sum + load(residual + pixel) : sum, low, high));
            }
        }
    }
    bool is_finite = combine_lanes(GC_OP_ADD, zero_if_finite) == 0;
    if (!is_finite) convolve_directly(job, run, unit);
    if (is_finite && clips) return;
    for (int i = 0; i < size * size; i++)
        if (at.rows[i / size] && at.columns[i % size])
            activate(&job->activation, image + at.start + i / size * row_stride + i % size * channels,
                     channels);
}

static void winograd_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_winograd *job = arguments;
    for (int64_t unit = begin; unit < end; unit++) {
        if (job->is_output)
            job->size == 2 ? output_square(2, job, run, unit) : output_square(4, job, run, unit);
        else job->size == 2 ? input_square(2, job, run, unit) : input_square(4, job, run, unit);
    }
}
