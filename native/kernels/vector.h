/* The vector type that every kernel is written over. Each file in isa/ sets LANES, includes this,
 * defines the primitives that are declared here, and then includes the kernels. */
#pragma once

#include <math.h>
#include <string.h>

#include "../native.h"

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef double dvec __attribute__((vector_size(sizeof(vec)))); /* half as many lanes */
typedef int32_t ivec __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint32_t uvec __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef int16_t svec __attribute__((vector_size(sizeof(vec)))); /* two to a lane */
typedef uint16_t hvec __attribute__((vector_size(LANES * sizeof(uint16_t))));
typedef uint8_t bvec __attribute__((vector_size(LANES)));

/* A vector in float64. Sums in it lose no small terms, and no float32 can make them overflow. */
typedef struct {
    dvec low, high;
} wide_vec;

#define TILE_COLUMNS (TILE_VECTORS * LANES)
#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define UNROLL(count) PRAGMA(unroll count)
#else
#define UNROLL(count) PRAGMA(GCC unroll count)
#endif
#define unrolled_for(...) UNROLL(16) for (__VA_ARGS__)

INLINE vec load_first(const float *from, int64_t count); /* 1 to LANES values; the other lanes are 0 */
INLINE void store_first(float *to, vec x, int64_t count);
INLINE vec multiply_add(vec a, vec b, vec c);
INLINE vec at_least(vec x, vec low); /* both of these keep a NaN in x, and ignore one in the bound */
INLINE vec at_most(vec x, vec high);
INLINE vec square_root(vec x);
INLINE vec round_even(vec x);
INLINE vec times_two_to(vec x, vec exponent);    /* a whole exponent, of at most 250 either way */
INLINE vec interleave(vec a, vec b, bool upper); /* their lower or upper halves, a lane of each in turn */
INLINE wide_vec widen(vec x);
INLINE vec narrow(wide_vec x);
INLINE vec from_float16(hvec x);
INLINE hvec to_float16(vec x);
INLINE ivec widen_bytes(bvec x);
INLINE bvec low_bytes(ivec x);
INLINE ivec multiply_pairs(ivec a, ivec b);      /* in each lane, the sum of two products of int16 */
INLINE ivec multiply_byte_pairs(ivec a, ivec b); /* likewise of uint8 by int8, if the sums fit int16 */

INLINE vec splat(float x) { return x - (vec){0}; }

/* Copies bits, as the word may not be a float. */
INLINE vec repeat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vec)(word + (ivec){0});
}

INLINE vec load(const float *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(float *to, vec x) { memcpy(to, &x, sizeof x); }

/* The hint keeps a line's tail out of the way of its loop. */
INLINE bool is_whole(int64_t left) { return __builtin_expect(left >= LANES, 1); }

/* A whole vector, or the `left` values that remain of a line. */
INLINE vec load_up_to(const float *from, int64_t left) {
    return is_whole(left) ? load(from) : load_first(from, left);
}

INLINE void store_up_to(float *to, vec x, int64_t left) {
    if (is_whole(left)) store(to, x);
    else store_first(to, x, left);
}

/* The same for the narrow vectors. */
#define NARROW_ACCESS(name, type)                              \
    INLINE type load_##name(const void *from, int64_t left) {  \
        type x = {0};                                          \
        if (is_whole(left)) memcpy(&x, from, sizeof x);        \
        else memcpy(&x, from, left * sizeof x[0]);             \
        return x;                                              \
    }                                                          \
    INLINE void store_##name(void *to, type x, int64_t left) { \
        if (is_whole(left)) memcpy(to, &x, sizeof x);          \
        else memcpy(to, &x, left * sizeof x[0]);               \
    }
NARROW_ACCESS(halves, hvec)
NARROW_ACCESS(bytes, bvec)

INLINE vec to_floats(ivec x) { return __builtin_convertvector(x, vec); }

INLINE wide_vec add_wide(wide_vec a, wide_vec b) { return (wide_vec){a.low + b.low, a.high + b.high}; }

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    unrolled_for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* `x`, with `filler` in the lanes beyond the `left` values that remain of a line. */
INLINE vec fill_beyond(vec x, int64_t left, vec filler) {
    return is_whole(left) ? x : choose(lane_numbers() < (int32_t)left, x, filler);
}

INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec with_sign_of(vec size, vec sign) { return (vec)((ivec)size | ((ivec)sign & INT32_MIN)); }

/* `times_two_to` without an instruction for it. Two factors let the result overflow or fade to a denormal. */
INLINE vec scale_by_bits(vec x, vec exponent) {
    ivec whole = __builtin_convertvector(choose(exponent == exponent, exponent, splat(0)), ivec);
    ivec half = whole >> 1;
    return x * (vec)((half + 127) << 23) * (vec)((whole - half + 127) << 23);
}
