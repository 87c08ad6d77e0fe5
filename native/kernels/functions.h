/* Mathematical functions of a vector. NaN and infinity go through as they do in libm.
 * The coefficients are minimax fits; each result is within 5e-7 of the true one, relatively, unless it says
 * not. */
#pragma once

#include "vector.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))

/* A curve is one long chain of operations, each of which waits for the last, and the processor cannot look
 * far enough ahead to overlap many. So the long curves take several vectors, and do each stage for all. */
#define CHAINS 4
#define BUNDLE_VALUES (CHAINS * LANES)
#define each_chain(i) unrolled_for (int i = 0; i < CHAINS; i++)
typedef struct {
    vec chain[CHAINS];
} bundle;

/* A whole bundle, or the `left` values that remain of a line. */
INLINE bundle load_bundle(const float *from, int64_t left) {
    bundle x = {0};
    each_chain (i)
        if (left > i * LANES) x.chain[i] = load_up_to(from + i * LANES, left - i * LANES);
    return x;
}

INLINE void store_bundle(float *to, bundle x, int64_t left) {
    each_chain (i)
        if (left > i * LANES) store_up_to(to + i * LANES, x.chain[i], left - i * LANES);
}

/* The coefficients run from the highest power down. */
INLINE bundle polynomial(bundle x, const float *coefficients, int count) {
    bundle sum;
    each_chain (i) sum.chain[i] = splat(coefficients[0]);
    unrolled_for (int term = 1; term < count; term++)
        each_chain (i) sum.chain[i] = multiply_add(sum.chain[i], x.chain[i], splat(coefficients[term]));
    return sum;
}

INLINE vec clip(vec x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }
INLINE vec maximum(vec a, vec b) { return choose(b != b, b, at_least(a, b)); }
INLINE vec minimum(vec a, vec b) { return choose(b != b, b, at_most(a, b)); }
INLINE vec leaky_relu(vec x, vec slope) { return choose(x < 0, x * slope, x); }
INLINE vec sign(vec x) { return choose(absolute(x) > 0, with_sign_of(splat(1), x), x); }

/* Rounds to the upper half of each float, with ties to even. A NaN must not carry over into infinity. */
INLINE vec round_bfloat16(vec x) {
    uvec bits = (uvec)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (vec)((uvec)choose(x == x, (vec)rounded, (vec)(bits | 0x400000)) & 0xffff0000);
}

INLINE hvec to_bfloat16(vec x) { return __builtin_convertvector((uvec)round_bfloat16(x) >> 16, hvec); }
INLINE vec from_bfloat16(hvec x) { return (vec)(__builtin_convertvector(x, uvec) << 16); }

INLINE vec quantize(vec x, float scale, float offset) {
    return choose(x == x, round_even(x / scale) + offset, splat(offset));
}

INLINE vec round_down(vec x) {
    vec nearest = round_even(x);
    return choose(nearest > x, nearest - 1, nearest);
}

/* A sum with this has no fraction, and the whole number that was added is in its lowest bits. */
#define ROUNDER 0x1.8p23f

/* 2^n, given ROUNDER + 127 + n, for an n from -126 to 128, which gives infinity. */
INLINE vec power_of_two(vec rounded) { return (vec)((uvec)rounded << 23); }

/* e^x / 2^n, for the n that brings it closest to 1. */
INLINE bundle reduced_exponential(bundle x, bundle n) {
    static const float series[] = {
        0.00138145604f, 0.00836873613f, 0.041668389f, 0.166665211f, 0.49999994f, 1, 1};
    /* ln 2 is in two parts, and the first multiplies exactly. */
    each_chain (i) x.chain[i] = multiply_add(n.chain[i], splat(-0.693145752f), x.chain[i]);
    each_chain (i) x.chain[i] = multiply_add(n.chain[i], splat(-1.42860677e-06f), x.chain[i]);
    return polynomial(x, series, COUNT(series));
}

#define LEAST_EXPONENT -104 /* below it, float32's e^x is 0 */

INLINE bundle exponentials(bundle x) {
    bundle bounded, n;
    each_chain (
        i) { /* what vanishes is set aside, as it would take the processor's slow path for denormals */
        bounded.chain[i] = choose(x.chain[i] < LEAST_EXPONENT, splat(0), at_most(x.chain[i], splat(89)));
        n.chain[i] = round_even(bounded.chain[i] * (float)M_LOG2E);
    }
    bundle y = reduced_exponential(bounded, n);
    each_chain (i)
        y.chain[i] = choose(x.chain[i] < LEAST_EXPONENT, splat(0), times_two_to(y.chain[i], n.chain[i]));
    return y;
}

INLINE vec exponential(vec x) { return exponentials((bundle){{x}}).chain[0]; }

/* 2^x * factor, for an x within a half of 0. */
INLINE bundle fractional_powers(bundle x, float factor) {
    const float series[] = {0.00132647506f * factor, 0.00967152044f * factor, 0.0555073358f * factor,
                            0.240222424f * factor,   0.693147004f * factor,   factor};
    return polynomial(x, series, COUNT(series));
}

/* 2^(x + 48) for an x that is not positive. That is far from the denormals, which make a product 20 times as
 * slow. It is 0 where float32's 2^x is, since the whole part's exponent is then all zeros. */
INLINE bundle raised_powers(bundle x) {
    const float shift = ROUNDER + 127 + 23;
    bundle rounded;
    each_chain (i) {
        x.chain[i] = at_least(x.chain[i], splat(-150));
        rounded.chain[i] = x.chain[i] + shift;
        x.chain[i] -= rounded.chain[i] - shift;
    }
    bundle y = fractional_powers(x, 0x1p25f);
    each_chain (i) y.chain[i] *= power_of_two(rounded.chain[i]);
    return y;
}

/* An odd function that rises to 1: x * p(x^2) / q(x^2) up to `limit`, and exactly 1 beyond. */
INLINE bundle saturating_ratios(bundle x, float limit, const float *p, const float *q, int count) {
    bundle square;
    each_chain (i) square.chain[i] = x.chain[i] * x.chain[i];
    bundle above = polynomial(square, p, count), below = polynomial(square, q, count);
    each_chain (i) {
        vec size = absolute(x.chain[i]), ratio = at_most(size * above.chain[i] / below.chain[i], splat(1));
        x.chain[i] = with_sign_of(choose(size > limit, splat(1), ratio), x.chain[i]);
    }
    return x;
}

INLINE bundle error_functions(bundle x) {
    static const float p[] = {2.0500861e-06f, 0.000284883456f, 0.00376563962f,
                              0.0527487919f,  0.190406963f,    1.12837911f};
    static const float q[] = {3.80917409e-05f, 0.00116254133f, 0.0149692614f, 0.114109322f, 0.502076507f, 1};
    return saturating_ratios(x, 3.92f, p, q, COUNT(p));
}

INLINE bundle hyperbolic_tangents(bundle x) {
    static const float p[] = {1.33546916e-08f, 2.06091063e-05f, 0.0034955896f, 0.133810267f, 1};
    static const float q[] = {7.77657135e-07f, 0.000328563736f, 0.0258769877f, 0.467143416f, 1};
    return saturating_ratios(x, 9, p, q, COUNT(p));
}

/* 1 + e^-x. It is infinite from 2.4e38 up, where its reciprocal would be a denormal. */
INLINE bundle logistic_divisors(bundle x) {
    const float shift = ROUNDER + 127;
    bundle n, rounded;
    each_chain (i) {
        x.chain[i] = clip(-x.chain[i], -30, 89);
        rounded.chain[i] = multiply_add(x.chain[i], splat((float)M_LOG2E), splat(shift));
        n.chain[i] = rounded.chain[i] - shift;
    }
    bundle y = reduced_exponential(x, n);
    each_chain (i) y.chain[i] = multiply_add(y.chain[i], power_of_two(rounded.chain[i]), splat(1));
    return y;
}

INLINE bundle sigmoids(bundle x) {
    bundle y = logistic_divisors(x);
    each_chain (i) y.chain[i] = 1 / y.chain[i];
    return y;
}

INLINE bundle swishes(bundle x) {
    bundle y = logistic_divisors(x);
    each_chain (i) y.chain[i] = x.chain[i] / y.chain[i];
    return y;
}

INLINE vec hard_swish(vec x) { return x * clip(multiply_add(x, splat(1.0f / 6), splat(0.5f)), 0, 1); }

/* From the logarithm of the normal distribution's tail, since 1 + erf would cancel there.
 * The relative error is 1e-6 down to -2, and 2e-5 at -4. */
INLINE bundle gelus(bundle x) {
    static const float log2_tail[] = {
        2.64159699e-08f, -8.45272666e-07f, 9.2890732e-06f, -1.56386668e-05f, -0.000626502209f,
        0.0078257136f,   -0.0531248078f,   -0.458964407f,  -1.15113699f,     -1};
    const float shift = ROUNDER + 127;
    bundle size, rounded;
    each_chain (i) size.chain[i] = at_most(absolute(x.chain[i]), splat(10));
    bundle exponent = polynomial(size, log2_tail, COUNT(log2_tail));
    each_chain (i) {
        rounded.chain[i] = exponent.chain[i] + shift;
        exponent.chain[i] -= rounded.chain[i] - shift;
    }
    bundle fraction = fractional_powers(exponent, 1);
    each_chain (i) {
        vec tail = fraction.chain[i] * power_of_two(rounded.chain[i]);
        x.chain[i] *= choose(x.chain[i] > 0, 1 - tail, choose(x.chain[i] > -10, tail, splat(0)));
    }
    return x;
}

INLINE bundle tanh_gelus(bundle x) {
    bundle y;
    each_chain (i) {
        vec cubic = x.chain[i] * multiply_add(x.chain[i] * x.chain[i], splat(0.044715f), splat(1));
        y.chain[i] = cubic * (float)(M_2_SQRTPI * M_SQRT1_2);
    }
    y = hyperbolic_tangents(y);
    each_chain (i) y.chain[i] = 0.5f * x.chain[i] * (1 + y.chain[i]);
    return y;
}

/* The four ways to fold many values into one. Callers pass a constant `fold`, so the choice costs nothing. */
INLINE vec combine(gc_op fold, vec a, vec b) {
    if (fold == GC_OP_ADD || fold == GC_OP_MUL) return fold == GC_OP_ADD ? a + b : a * b;
    return fold == GC_OP_MAX ? maximum(a, b) : minimum(a, b);
}

INLINE vec identity_of(gc_op fold) {
    return splat(fold == GC_OP_ADD ? 0 : fold == GC_OP_MUL ? 1 : fold == GC_OP_MAX ? -INFINITY : INFINITY);
}

INLINE int64_t combine_integers(gc_op fold, int64_t a, int64_t b) {
    return fold == GC_OP_ADD ? a + b : fold == GC_OP_MUL ? a * b : (fold == GC_OP_MAX) == (a > b) ? a : b;
}

/* Each lane changes places with the one that is `distance` away, which is a power of two. */
INLINE vec exchanged(vec x, int distance) {
    vec partners = x;
    unrolled_for (int lane = 0; lane < LANES; lane++) partners[lane] = x[lane ^ distance];
    return partners;
}

INLINE float combine_lanes(gc_op fold, vec x) {
    unrolled_for (int distance = LANES / 2; distance > 0; distance /= 2)
        x = combine(fold, x, exchanged(x, distance));
    return x[0];
}

INLINE double add_wide_lanes(wide_vec x) {
    dvec pairs = x.low + x.high;
    double total = 0;
    unrolled_for (int lane = 0; lane < LANES / 2; lane++) total += pairs[lane];
    return total;
}
