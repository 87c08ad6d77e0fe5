/* The kernels, on 16 registers of 8 floats. */
#include <immintrin.h>

#define KERNEL_TABLE avx2_kernels
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#include "../kernels/vector.h"

INLINE __m256i first_lanes(int64_t count) { return (__m256i)(lane_numbers() < (int32_t)count); }

INLINE vec load_first(const float *from, int64_t count) { return _mm256_maskload_ps(from, first_lanes(count)); }
INLINE void store_first(float *to, vec x, int64_t count) { _mm256_maskstore_ps(to, first_lanes(count), x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec at_least(vec x, vec low) { return _mm256_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm256_min_ps(high, x); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec round_even(vec x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vec times_two_to(vec x, vec exponent) { return scale_by_bits(x, exponent); }

#include "../kernels/table.h"
