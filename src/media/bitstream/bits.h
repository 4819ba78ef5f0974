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
} VtBits;

static inline VtBits vt_bits(const uint8_t *data, int64_t size) {
    return (VtBits){.data = data, .size = size};
}

/* Reads an unsigned number of up to 32 bits, which the standards call u(n) or f(n). */
static inline uint32_t vt_bits_read(VtBits *bits, int count) {
    uint32_t value = 0;
    for (; count > 0; count--, bits->position++) {
        unsigned byte = bits->position / 8 < bits->size ? bits->data[bits->position / 8] : 0;
        value = value << 1 | (byte >> (7 - bits->position % 8) & 1);
    }
    return value;
}

static inline bool vt_bits_flag(VtBits *bits) { return vt_bits_read(bits, 1); }

static inline void vt_bits_skip(VtBits *bits, int count) { bits->position += count; }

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
