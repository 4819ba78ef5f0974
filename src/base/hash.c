#include "base/hash.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "hashes, saved indexes and kernels assume little-endian");

/* This is one-to-one in each argument, so a change to a single word always changes the hash. */
static inline uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15U;
    /* This keeps it in a scalar register. GCC would vectorise the lanes with 32-bit multiplies, at half the
     * speed. */
    __asm__("" : "+r"(state));
    return state ^ (state >> 29);
}

uint64_t vt_hash(uint64_t seed, const void *data, size_t size) {
    enum { LANES = 4 }; /* Independent chains hide the multiplier's latency. */
    const uint8_t *bytes = data;
    uint64_t lanes[LANES] = {seed, seed + 1, seed + 2, seed + 3};
    size_t done = 0;
    for (; done + sizeof lanes <= size; done += sizeof lanes) {
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++) {
            uint64_t word;
            memcpy(&word, bytes + done + 8 * i, 8);
            lanes[i] = mix(lanes[i], word);
        }
    }
    uint64_t tail[LANES] = {0};
    if (done < size)
        memcpy(tail, bytes + done, size - done);
    uint64_t result = size;
    for (size_t i = 0; i < LANES; i++)
        result = mix(result, mix(lanes[i], tail[i]));
    return mix(result, 0);
}
