/* The kernels, on 32 registers of 16 floats. */
#include <immintrin.h>

#define KERNEL_TABLE avx512_kernels
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#include "../kernels/vector.h"

INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1u << count) - 1); }

INLINE vec load_first(const float *from, int64_t count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
INLINE void store_first(float *to, vec x, int64_t count) { _mm512_mask_storeu_ps(to, first_lanes(count), x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec at_least(vec x, vec low) { return _mm512_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm512_min_ps(high, x); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec round_even(vec x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vec times_two_to(vec x, vec exponent) { return _mm512_scalef_ps(x, exponent); }

#include "../kernels/table.h"
