/* A bit reader for headers. It reads the most significant bit first, and gives zeros past the end of its
 * data. */
#ifndef VT_MEDIA_BITSTREAM_BITS_H
#define VT_MEDIA_BITSTREAM_BITS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct VtBits {
    const uint8_t *data;
    int64_t size;     /* in bytes */
    int64_t position; /* in bits */
    /* The data is a NAL unit, where a 3 that follows two zeros is no part of the payload. */
    bool has_emulation_prevention;
} VtBits;

static inline VtBits vt_bits(const uint8_t *data, int64_t size) {
    return (VtBits){.data = data, .size = size};
}

static inline bool vt_bits_at_emulation_prevention(const VtBits *bits) {
    enum { EMULATION_PREVENTION_THREE_BYTE = 3 };
    int64_t at = bits->position >> 3;
    return bits->has_emulation_prevention && (bits->position & 7) == 0 && at >= 2 && at < bits->size &&
           bits->data[at] == EMULATION_PREVENTION_THREE_BYTE && !bits->data[at - 1] && !bits->data[at - 2];
}

/* Reads an unsigned number of up to 32 bits, which the standards call u(n) or f(n). */
static inline uint32_t vt_bits_read(VtBits *bits, int count) {
    uint64_t value = 0;
    for (unsigned left = (unsigned)count, taken; left > 0; left -= taken) {
        if (vt_bits_at_emulation_prevention(bits))
            bits->position += 8;
        unsigned byte = bits->position >> 3 < bits->size ? bits->data[bits->position >> 3] : 0;
        unsigned used = (unsigned)bits->position & 7;
        taken = left < 8 - used ? left : 8 - used;
        /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): it cannot tell that `taken` is from 1 to 8. */
        value = value << taken | ((byte << used & 0xFF) << taken) >> 8;
        bits->position += taken;
    }
    return (uint32_t)value;
}

/* Returns true if more has been read than the data holds. */
static inline bool vt_bits_overran(const VtBits *bits) { return bits->position > 8 * bits->size; }

static inline bool vt_bits_flag(VtBits *bits) { return vt_bits_read(bits, 1); }

static inline void vt_bits_skip(VtBits *bits, int count) { (void)vt_bits_read(bits, count); }

/* Reads an Exp-Golomb code: ue(v) in H.264 and HEVC, and uvlc() in AV1. An se(v) has the same length, so this
 * also skips one. */
static inline uint32_t vt_bits_ue(VtBits *bits) {
    int zeros = 0;
    while (zeros < 31 && !vt_bits_flag(bits))
        zeros++;
    return (1U << zeros) - 1 + vt_bits_read(bits, zeros);
}

/* Reads a signed Exp-Golomb code, se(v). */
static inline int64_t vt_bits_se(VtBits *bits) {
    int64_t code = vt_bits_ue(bits);
    return code % 2 ? (code + 1) / 2 : -(code / 2);
}

#endif
