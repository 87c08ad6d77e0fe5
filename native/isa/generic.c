/* The kernels in portable C, on vectors of 4 floats, which compilers map to SSE2 or NEON. */
#define KERNEL_TABLE generic_kernels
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

/* From 2^23 up a float has no fraction, so adding that much rounds one away. */
INLINE vec round_even(vec x) {
    vec size = absolute(x);
    return choose(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x), x);
}

#include "../kernels/table.h"
