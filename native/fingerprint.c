/* Tells whether memory has changed, about as fast as it can be read. */
#include <string.h>

#include "native.h"

#define CHAINS 8 /* side by side, so that no multiplication waits for another */

/* It is one-to-one in each argument, so a change to any one word always shows. With a shift of 32, the
 * signs of the next word's two floats could undo a change of sign in this one. */
static uint64_t absorb(uint64_t state, uint64_t word) {
    state = (state ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return state ^ (state >> 29);
}

uint64_t gc_fingerprint(const char *data, int64_t bytes) {
    uint64_t chains[CHAINS] = {0}, word, total = (uint64_t)bytes;
    int64_t at = 0;
    for (; bytes - at >= (int64_t)sizeof chains; at += sizeof chains) {
#pragma GCC unroll 8
        for (int chain = 0; chain < CHAINS; chain++) {
            memcpy(&word, data + at + chain * sizeof word, sizeof word);
            chains[chain] = absorb(chains[chain], word);
        }
    }
    for (int chain = 0; chain < CHAINS; chain++) total = absorb(total, chains[chain]);
    for (; at < bytes; at++) total = absorb(total, (unsigned char)data[at]);
    return total;
}
