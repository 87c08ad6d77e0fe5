/* The vector primitives on 32 registers of 16 floats. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#include "../kernels/vector.h"

INLINE __mmask16 first_lanes(int64_t n) { return (__mmask16)((1u << n) - 1); }

INLINE vec load_first(const float *from, int64_t n) { return _mm512_maskz_loadu_ps(first_lanes(n), from); }
INLINE void store_first(float *to, vec x, int64_t n) { _mm512_mask_storeu_ps(to, first_lanes(n), x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec at_least(vec x, vec low) { return _mm512_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm512_min_ps(high, x); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec round_even(vec x) { return _mm512_roundscale_ps(x, _MM_FROUND_NINT | _MM_FROUND_NO_EXC); }
INLINE vec times_two_to(vec x, vec exponent) { return _mm512_scalef_ps(x, exponent); }
INLINE vec from_float16(hvec x) { return _mm512_cvtph_ps((__m256i)x); }
INLINE hvec to_float16(vec x) { return (hvec)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE ivec widen_bytes(bvec x) { return (ivec)_mm512_cvtepu8_epi32((__m128i)x); }
INLINE bvec low_bytes(ivec x) { return (bvec)_mm512_cvtepi32_epi8((__m512i)x); }
INLINE ivec multiply_pairs(ivec a, ivec b) { return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
INLINE ivec multiply_byte_pairs(ivec a, ivec b) { return (ivec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b); }

INLINE wide_vec widen(vec x) {
    return (wide_vec){_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
                      _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
}

INLINE vec narrow(wide_vec x) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.low)), _mm512_cvtpd_ps(x.high), 1);
}

INLINE vec interleave(vec a, vec b, bool upper) {
    ivec sources = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES + upper * LANES / 2;
    return _mm512_permutex2var_ps(a, (__m512i)sources, b);
}
