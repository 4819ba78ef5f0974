/* The primitives that AVX2 and AVX-512 share. The file that includes this one defines INLINE. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef __m128i Bytes16;

INLINE Bytes16 bytes16_load(const uint8_t *in) { return _mm_loadu_si128((const __m128i *)in); }
INLINE void bytes16_store(uint8_t *out, Bytes16 v) { _mm_storeu_si128((__m128i *)out, v); }
/* Keeps the low `bits` of each 16-bit lane. */
INLINE Bytes16 bytes16_mask(Bytes16 v, int bits) {
    return _mm_and_si128(v, _mm_set1_epi16((short)((1 << bits) - 1)));
}

INLINE void bytes16_zip(Bytes16 out[2], Bytes16 a, Bytes16 b, int item_bytes) {
    out[0] = item_bytes == 1 ? _mm_unpacklo_epi8(a, b) : _mm_unpacklo_epi16(a, b);
    out[1] = item_bytes == 1 ? _mm_unpackhi_epi8(a, b) : _mm_unpackhi_epi16(a, b);
}

/* A pick of 0x80 gives zero. */
INLINE Bytes16 bytes16_pick(Bytes16 v, Bytes16 picks) { return _mm_shuffle_epi8(v, picks); }

INLINE __m128i load_8_bytes(const uint8_t *in) { return _mm_loadl_epi64((const __m128i *)in); }

INLINE void store_32_bytes(uint8_t *out, __m256i v) { _mm256_storeu_si256((__m256i *)out, v); }

#define EACH_BYTE(f)                                                                                         \
    _mm_setr_epi8(f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13),    \
                  f(14), f(15))

/* Sixteen RGB pixels fill three vectors. This returns the shuffle that puts one channel's bytes in their
 * places within vector number `third`. */
INLINE __m128i interleave_shuffle(int third, int channel) {
#define AT(i) ((char)((16 * third + (i)) % 3 == channel ? (16 * third + (i)) / 3 : -1))
    return EACH_BYTE(AT);
#undef AT
}

/* As 3 and 16 share no factor, one channel's bytes lie at different places in the three thirds of 16 pixels.
 * These are the places in one third, and the shuffle that sorts them once the thirds are blended. */
INLINE __m128i places_in_third(int third, int channel) {
#define AT(i) ((char)((16 * third + (i)) % 3 == channel ? -1 : 0))
    return EACH_BYTE(AT);
#undef AT
}

INLINE __m128i sorting_shuffle(int channel) {
#define AT(i) ((char)((3 * (i) + channel) % 16))
    return EACH_BYTE(AT);
#undef AT
}

static void stream_fence(void) { _mm_sfence(); }
