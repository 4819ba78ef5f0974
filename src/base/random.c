#include "base/random.h"

enum { POOL_WORDS = 4, STATE_WORDS = 8 };

/* It hashes each word with another constant. */
typedef struct Hasher {
    uint32_t constant, multiplier;
} Hasher;

static uint32_t hash(Hasher *hasher, uint32_t word) {
    word ^= hasher->constant;
    hasher->constant *= hasher->multiplier;
    word *= hasher->constant;
    return word ^ (word >> 16);
}

static uint32_t mix(uint32_t pooled, uint32_t hashed) {
    uint32_t word = 0xCA01F9DDU * pooled - 0x4973F715U * hashed;
    return word ^ (word >> 16);
}

static void fill_pool(uint32_t pool[POOL_WORDS], const uint32_t *entropy, size_t word_count) {
    Hasher hasher = {0x43B0D7E5U, 0x931E8875U};
    for (size_t i = 0; i < POOL_WORDS; i++)
        pool[i] = hash(&hasher, i < word_count ? entropy[i] : 0);
    for (size_t from = 0; from < POOL_WORDS; from++)
        for (size_t to = 0; to < POOL_WORDS; to++)
            if (to != from)
                pool[to] = mix(pool[to], hash(&hasher, pool[from]));
    for (size_t from = POOL_WORDS; from < word_count; from++)
        for (size_t to = 0; to < POOL_WORDS; to++)
            pool[to] = mix(pool[to], hash(&hasher, entropy[from]));
}

static __uint128_t joined(uint64_t high, uint64_t low) { return (__uint128_t)high << 64 | low; }

static void step(VtRandom *random) {
    random->state = random->state * joined(0x2360ED051FC65DA4U, 0x4385DF649FCCF645U) + random->increment;
}

VtRandom vt_random_seeded(const uint32_t *entropy, size_t word_count) {
    uint32_t pool[POOL_WORDS];
    fill_pool(pool, entropy, word_count);
    Hasher hasher = {0x8B51F9DDU, 0x58F38DEDU};
    uint64_t seeds[STATE_WORDS / 2] = {0};
    for (size_t i = 0; i < STATE_WORDS; i++)
        seeds[i / 2] |= (uint64_t)hash(&hasher, pool[i % POOL_WORDS]) << (i % 2 * 32);
    VtRandom random = {.increment = joined(seeds[2], seeds[3]) << 1 | 1};
    step(&random);
    random.state += joined(seeds[0], seeds[1]);
    step(&random);
    return random;
}

double vt_random_next(VtRandom *random) {
    step(random);
    uint64_t folded = (uint64_t)(random->state >> 64) ^ (uint64_t)random->state;
    unsigned turn = (unsigned)(random->state >> 122);
    uint64_t bits = folded >> turn | folded << (-turn & 63);
    return (double)(bits >> 11) * 0x1p-53;
}
