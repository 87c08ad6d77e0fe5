/* Winograd's 3x3 convolution. A square of `size` by `size` outputs is a sum over channels of `size + 2`
 * squared products, in place of nine for each output. These kernels transform the data before and after
 * those. */
#pragma once

#include "instructions.h"

#define MAX_SPAN 6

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

INLINE square square_at(int size, const gc_winograd *job, int64_t unit) {
    int64_t index = job->first_square + unit, across = job->squares_across, down = job->squares_down;
    int64_t top = index / across % down * size - job->top, left = index % across * size - job->left;
    square at = {.start = ((index / across / down * job->height + top) * job->width + left) * job->channels};
    unrolled_for (int i = 0; i < size + 2; i++) {
        at.rows[i] = top + i >= 0 && top + i < job->height;
        at.columns[i] = left + i >= 0 && left + i < job->width;
    }
    return at;
}

INLINE void input_square(int size, const gc_winograd *job, const run_state *run, int64_t unit) {
    const float *image = resolve(run, job->image);
    float *points = (float *)resolve(run, job->points) + unit * job->square_stride;
    const int64_t span = size + 2, channels = job->channels, row_stride = job->width * channels;
    square at = square_at(size, job, unit);
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vec x[MAX_SPAN * MAX_SPAN];
        unrolled_for (int i = 0; i < span; i++) {
            unrolled_for (int j = 0; j < span; j++) {
                int64_t pixel = at.start + i * row_stride + j * channels + channel;
                x[i * span + j] = at.rows[i] && at.columns[j] ? load(image + pixel) : splat(0);
            }
            transform_inputs(size, x + i * span, 1);
        }
        unrolled_for (int j = 0; j < span; j++) {
            transform_inputs(size, x + j, span);
            unrolled_for (int i = 0; i < span; i++)
                store(points + (i * span + j) * job->point_stride + channel, x[i * span + j]);
        }
    }
}

INLINE void output_square(int size, const gc_winograd *job, run_state *run, int64_t unit) {
    const float *points = (float *)resolve(run, job->points) + unit * job->square_stride;
    const float *bias = resolve(run, job->bias), *residual = resolve(run, job->residual);
    float *image = resolve(run, job->image);
    const int64_t span = size + 2, channels = job->channels, row_stride = job->width * channels;
    bool clips = job->activation.op == GC_OP_CLIP;
    float low = clips ? job->activation.arguments[0] : -INFINITY;
    float high = clips ? job->activation.arguments[1] : INFINITY;
    square at = square_at(size, job, unit);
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
    if (combine_lanes(GC_OP_ADD, zero_if_finite) != 0) fail(run, GC_NOT_FINITE, 0, 0, 0);
    for (int i = 0; i < size * size && !clips; i++)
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
