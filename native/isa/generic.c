/* The kernels in portable C, on vectors of 4 floats, which compilers map to SSE2 or NEON. */
#define KERNEL_TABLE generic_kernels
#define EXTENSION_KERNELS
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 2
#include "../kernels/vector.h"

INLINE vec load_first(const float *from, int64_t count) {
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, count > 3 ? from[3] : 0};
}

INLINE void store_first(float *to, vec x, int64_t count) {
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count) to[lane] = x[lane];
}

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec x, vec low) { return choose(x < low, low, x); }
INLINE vec at_most(vec x, vec high) { return choose(x > high, high, x); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE vec times_two_to(vec x, vec exponent) { return scale_by_bits(x, exponent); }
INLINE wide_vec widen(vec x) { return (wide_vec){{x[0], x[1]}, {x[2], x[3]}}; }
INLINE vec narrow(wide_vec x) { return (vec){x.low[0], x.low[1], x.high[0], x.high[1]}; }

INLINE vec interleave(vec a, vec b, bool upper) {
    return upper ? (vec){a[2], b[2], a[3], b[3]} : (vec){a[0], b[0], a[1], b[1]};
}

/* From 2^23 up a float has no fraction, so adding that much rounds one away. */
INLINE vec round_even(vec x) {
    vec size = absolute(x);
    return choose(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x), x);
}

/* Shifted into place, the bits are a float 2^112 times too small; that holds for denormals too. */
INLINE vec from_float16(hvec x) {
    uvec bits = __builtin_convertvector(x, uvec), size = (bits & 0x7fff) << 13;
    vec value = choose((bits & 0x7c00) == 0x7c00, (vec)(size | 0x7f800000), (vec)size * 0x1p112f);
    return with_sign_of(value, (vec)(bits << 16));
}

/* Adding a power of two 2^13 times as large makes the hardware round away the bits that float16 lacks. */
INLINE hvec to_float16(vec x) {
    vec size = at_most(absolute(x), splat(65536));
    vec carrier = at_least((vec)((uvec)size & 0x7f800000), splat(0x1p-14f)) * 0x1p13f;
    uvec bits = (uvec)((size + carrier - carrier) * 0x1p-112f) >> 13;
    bits = (uvec)choose(x == x, (vec)bits, (vec)((uvec){0} + 0x7e00));
    return __builtin_convertvector(bits | ((uvec)x >> 16 & 0x8000), hvec);
}

INLINE ivec widen_bytes(bvec x) { return __builtin_convertvector(x, ivec); }
INLINE bvec low_bytes(ivec x) { return __builtin_convertvector(x, bvec); }
INLINE ivec low_shorts(ivec x) { return (ivec)((uvec)x << 16) >> 16; }
INLINE ivec multiply_pairs(ivec a, ivec b) { return low_shorts(a) * low_shorts(b) + (a >> 16) * (b >> 16); }

INLINE ivec multiply_byte_pairs(ivec a, ivec b) {
    svec even = (svec)(a & 0x00ff00ff) * ((svec)((uvec)b << 8) >> 8);
    return (ivec)(even + (svec)(a >> 8 & 0x00ff00ff) * ((svec)b >> 8));
}

#include "../kernels/table.h"
