/* Mathematical functions of a vector. NaN and infinity go through as they do in libm.
 * The coefficients are minimax fits; each result is within 5e-7 of the true one, relatively, unless it says
 * not. */
#pragma once

#include "vector.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))

/* The coefficients run from the highest power down. */
INLINE vec polynomial(vec x, const float *coefficients, int count) {
    vec sum = splat(coefficients[0]);
    unrolled_for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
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

/* e^x * 2^doublings. e^x = 2^n * e^r, where r = x - n * ln 2 is small. It is 0 where float32's e^x is. */
INLINE vec scaled_exponential(vec x, int doublings) {
    static const float series[] = {
        0.00138145604f, 0.00836873613f, 0.041668389f, 0.166665211f, 0.49999994f, 1, 1};
    ivec vanishes = x < -104; /* set aside, as each would take the processor's slow path for denormals */
    x = choose(vanishes, splat(0), at_most(x, splat(89)));
    vec n = round_even(x * (float)M_LOG2E);
    vec r = multiply_add(n, splat(-0.693145752f), x); /* ln 2 in two parts; the first multiplies exactly */
    r = multiply_add(n, splat(-1.42860677e-06f), r);
    if (doublings) n += (float)doublings;
    return choose(vanishes, splat(0), times_two_to(polynomial(r, series, COUNT(series)), n));
}

INLINE vec exponential(vec x) { return scaled_exponential(x, 0); }

/* An odd function that rises to 1: x * p(x^2) / q(x^2) up to `limit`, and exactly 1 beyond. */
INLINE vec saturating_ratio(vec x, float limit, const float *p, const float *q, int count) {
    vec size = absolute(x), square = x * x;
    vec ratio = at_most(size * polynomial(square, p, count) / polynomial(square, q, count), splat(1));
    return with_sign_of(choose(size > limit, splat(1), ratio), x);
}

INLINE vec error_function(vec x) {
    static const float p[] = {2.0500861e-06f, 0.000284883456f, 0.00376563962f,
                              0.0527487919f,  0.190406963f,    1.12837911f};
    static const float q[] = {3.80917409e-05f, 0.00116254133f, 0.0149692614f, 0.114109322f, 0.502076507f, 1};
    return saturating_ratio(x, 3.92f, p, q, COUNT(p));
}

INLINE vec hyperbolic_tangent(vec x) {
    static const float p[] = {1.33546916e-08f, 2.06091063e-05f, 0.0034955896f, 0.133810267f, 1};
    static const float q[] = {7.77657135e-07f, 0.000328563736f, 0.0258769877f, 0.467143416f, 1};
    return saturating_ratio(x, 9, p, q, COUNT(p));
}

INLINE vec sigmoid(vec x) { return 1 / (1 + exponential(-x)); }
INLINE vec hard_swish(vec x) { return x * clip(multiply_add(x, splat(1.0f / 6), splat(0.5f)), 0, 1); }

/* From the logarithm of the normal distribution's tail, since 1 + erf would cancel there.
 * The relative error is 1e-6 down to -2, and 2e-5 at -4. */
INLINE vec gelu(vec x) {
    static const float log2_tail[] = {
        2.64159699e-08f, -8.45272666e-07f, 9.2890732e-06f, -1.56386668e-05f, -0.000626502209f,
        0.0078257136f,   -0.0531248078f,   -0.458964407f,  -1.15113699f,     -1};
    static const float power[] = {0.00132647506f, 0.00967152044f, 0.0555073358f,
                                  0.240222424f,   0.693147004f,   1};
    vec exponent = polynomial(at_most(absolute(x), splat(10)), log2_tail, COUNT(log2_tail));
    vec whole = round_even(exponent),
        tail = times_two_to(polynomial(exponent - whole, power, COUNT(power)), whole);
    return x * choose(x > 0, 1 - tail, choose(x > -10, tail, splat(0)));
}

INLINE vec gelu_tanh(vec x) {
    vec cubic = x * multiply_add(x * x, splat(0.044715f), splat(1));
    return 0.5f * x * (1 + hyperbolic_tangent(cubic * (float)(M_2_SQRTPI * M_SQRT1_2)));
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

INLINE float combine_lanes(gc_op fold, vec x) {
    unrolled_for (int distance = LANES / 2; distance > 0; distance /= 2) {
        vec partners = x;
        unrolled_for (int lane = 0; lane < LANES; lane++) partners[lane] = x[lane ^ distance];
        x = combine(fold, x, partners);
    }
    return x[0];
}

INLINE double add_wide_lanes(wide_vec x) {
    dvec pairs = x.low + x.high;
    double total = 0;
    unrolled_for (int lane = 0; lane < LANES / 2; lane++) total += pairs[lane];
    return total;
}
