/* The kernels, on 16 registers of 8 floats. */
#include <immintrin.h>

#define KERNEL_TABLE avx2_kernels
#define EXTENSION_KERNELS
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#include "../kernels/vector.h"

INLINE __m256i first_lanes(int64_t count) { return (__m256i)(lane_numbers() < (int32_t)count); }

INLINE vec load_first(const float *from, int64_t n) { return _mm256_maskload_ps(from, first_lanes(n)); }
INLINE void store_first(float *to, vec x, int64_t n) { _mm256_maskstore_ps(to, first_lanes(n), x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec at_least(vec x, vec low) { return _mm256_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm256_min_ps(high, x); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec round_even(vec x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vec times_two_to(vec x, vec exponent) { return scale_by_bits(x, exponent); }
INLINE vec from_float16(hvec x) { return _mm256_cvtph_ps((__m128i)x); }
INLINE hvec to_float16(vec x) { return (hvec)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE ivec widen_bytes(bvec x) { return (ivec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)x)); }
INLINE ivec multiply_pairs(ivec a, ivec b) { return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
INLINE ivec multiply_byte_pairs(ivec a, ivec b) { return (ivec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b); }

INLINE wide_vec widen(vec x) {
    return (wide_vec){_mm256_cvtps_pd(_mm256_castps256_ps128(x)),
                      _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
}

INLINE vec narrow(wide_vec x) { return _mm256_set_m128(_mm256_cvtpd_ps(x.high), _mm256_cvtpd_ps(x.low)); }

INLINE vec interleave(vec a, vec b, bool upper) {
    vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    return upper ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
}

INLINE bvec low_bytes(ivec x) {
    __m256i fours = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    __m128i low = _mm256_castsi256_si128(fours), high = _mm256_extracti128_si256(fours, 1);
    return (bvec)_mm_cvtsi128_si64(_mm_unpacklo_epi32(low, high));
}

#include "../kernels/table.h"
