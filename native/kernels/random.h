/* Random numbers that follow from a key and their position, so that threads may make them in any order. */
#pragma once

#include "vector.h"

#define GOLDEN_GAMMA UINT64_C(0x9E3779B97F4A7C15)

/* The output function of the generator SplitMix64. */
INLINE uint64_t scrambled(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
    return x ^ (x >> 31);
}

static void random_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_random *random = arguments;
    const int64_t *key = resolve(run, random->key);
    float *output = resolve(run, random->output);
    uint64_t state = 0;
    for (int64_t at = 0; at < random->key_length; at++)
        state = scrambled((state ^ (uint64_t)key[at]) + GOLDEN_GAMMA);
    state = scrambled((state ^ (uint64_t)random->stream) + GOLDEN_GAMMA);
    for (int64_t unit = begin; unit < end; unit++) {
        uint64_t bits = scrambled(state + (uint64_t)(unit + 1) * GOLDEN_GAMMA);
        float share = (int32_t)(bits >> 40) * 0x1p-24f, turns = (int32_t)(bits & 0xFFFFFF) * 0x1p-24f;
        /* A normal number comes from two uniform ones, by Box and Muller's transform. */
        output[unit] = random->normal ? sqrtf(-2 * logf(1 - share)) * cosf(6.28318531f * turns) : share;
    }
}
