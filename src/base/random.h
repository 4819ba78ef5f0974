/* The numbers of `numpy.random.default_rng(entropy).random()`, bit for bit: O'Neill's PCG64, seeded as
 * NumPy's SeedSequence does it. Saved loader states depend on them, so they must never change. */
#ifndef VT_BASE_RANDOM_H
#define VT_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* One thread at a time may use it. */
typedef struct VtRandom {
    __uint128_t state, increment;
} VtRandom;

VtRandom vt_random_seeded(const uint32_t *entropy, size_t word_count);
/* Returns a number in [0, 1). */
double vt_random_next(VtRandom *random);

#endif
