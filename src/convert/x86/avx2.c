/* The vector kernels' primitives in AVX2. */
#include "convert/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,f16c")))
#define INLINE TARGET __attribute__((always_inline)) static inline
#define VECTOR_BYTES 32

#include "convert/x86/common.h"

typedef __m256i Ints;
typedef __m256 Floats;

INLINE Ints ints_load(const uint8_t *in) { return _mm256_loadu_si256((const __m256i *)in); }
INLINE void ints_store(uint8_t *out, Ints v) { store_32_bytes(out, v); }
INLINE void ints_stream(uint8_t *out, Ints v) { _mm256_stream_si256((__m256i *)out, v); }
INLINE Ints ints_from_u8(const uint8_t *in) { return _mm256_cvtepu8_epi16(bytes16_load(in)); }
INLINE Ints ints_set16(int16_t value) { return _mm256_set1_epi16(value); }
INLINE Ints ints_set32(int32_t value) { return _mm256_set1_epi32(value); }
INLINE Ints ints_xor(Ints a, Ints b) { return _mm256_xor_si256(a, b); }
INLINE Ints ints_add16(Ints a, Ints b) { return _mm256_adds_epi16(a, b); }
INLINE Ints ints_rounded_product16(Ints a, Ints b) { return _mm256_mulhrs_epi16(a, b); }
INLINE Ints ints_add_products(Ints sum, Ints a, Ints b) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}
INLINE Ints ints_shift_left16(Ints v, int bits) { return _mm256_slli_epi16(v, bits); }
INLINE Ints ints_shift_right16(Ints v, int bits) { return _mm256_srai_epi16(v, bits); }
INLINE Ints ints_shift_right32(Ints v, int bits) { return _mm256_srai_epi32(v, bits); }
INLINE Ints ints_zip_low8(Ints a, Ints b) { return _mm256_unpacklo_epi8(a, b); }
INLINE Ints ints_zip_high8(Ints a, Ints b) { return _mm256_unpackhi_epi8(a, b); }
INLINE Ints ints_zip_low16(Ints a, Ints b) { return _mm256_unpacklo_epi16(a, b); }
INLINE Ints ints_zip_high16(Ints a, Ints b) { return _mm256_unpackhi_epi16(a, b); }
INLINE Ints ints_pick(Ints v, Ints picks) { return _mm256_shuffle_epi8(v, picks); }
INLINE Ints ints_pack16(Ints a, Ints b) { return _mm256_packs_epi32(a, b); }
INLINE Ints ints_pack_u8(Ints a, Ints b) { return _mm256_packus_epi16(a, b); }

/* Puts the results of a low and a high zip into the order of memory. */
INLINE void ints_restore_order(Ints v[2]) {
    Ints first = _mm256_permute2x128_si256(v[0], v[1], 0x20);
    v[1] = _mm256_permute2x128_si256(v[0], v[1], 0x31);
    v[0] = first;
}

INLINE Ints spread_channel(Ints v, int third, int channel) {
    return _mm256_shuffle_epi8(v, _mm256_broadcastsi128_si256(interleave_shuffle(third, channel)));
}

INLINE Ints interleave_third(Ints a, Ints b, Ints c, int third) {
    return spread_channel(a, third, 0) | spread_channel(b, third, 1) | spread_channel(c, third, 2);
}

INLINE void ints_store_interleaved8(uint8_t *out, Ints a, Ints b, Ints c) {
    Ints first = interleave_third(a, b, c, 0), second = interleave_third(a, b, c, 1),
         third = interleave_third(a, b, c, 2);
    ints_store(out, _mm256_permute2x128_si256(first, second, 0x20));
    ints_store(out + 32, _mm256_blend_epi32(third, first, 0xF0));
    ints_store(out + 64, _mm256_permute2x128_si256(second, third, 0x31));
}

INLINE void ints_load_interleaved8(Ints channels[3], const uint8_t *in) {
    Ints thirds[3];
    for (ptrdiff_t i = 0; i < 3; i++)
        thirds[i] = _mm256_inserti128_si256(_mm256_castsi128_si256(bytes16_load(in + 16 * i)),
                                            bytes16_load(in + 48 + 16 * i), 1);
    for (int c = 0; c < 3; c++) {
        Ints blend =
            _mm256_blendv_epi8(thirds[0], thirds[1], _mm256_broadcastsi128_si256(places_in_third(1, c)));
        blend = _mm256_blendv_epi8(blend, thirds[2], _mm256_broadcastsi128_si256(places_in_third(2, c)));
        channels[c] = _mm256_shuffle_epi8(blend, _mm256_broadcastsi128_si256(sorting_shuffle(c)));
    }
}

INLINE Floats floats_set(float value) { return _mm256_set1_ps(value); }
INLINE Floats floats_min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Floats floats_max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats floats_load(const uint8_t *in) { return _mm256_castsi256_ps(ints_load(in)); }
INLINE Floats floats_from_ints(Ints v) { return _mm256_cvtepi32_ps(v); }
INLINE Floats floats_from_u8(const uint8_t *in) {
    return floats_from_ints(_mm256_cvtepu8_epi32(load_8_bytes(in)));
}
INLINE Floats floats_from_u16(const uint8_t *in) {
    return floats_from_ints(_mm256_cvtepu16_epi32(bytes16_load(in)));
}

INLINE Floats floats_from_doubled_u8(const uint8_t *in) {
    int32_t four;
    memcpy(&four, in, sizeof four);
    /* Each lane takes one byte and three zeros. */
    Ints spread = _mm256_setr_epi32(-256, -256, -255, -255, -254, -254, -253, -253);
    return floats_from_ints(_mm256_shuffle_epi8(ints_set32(four), spread));
}

INLINE Floats floats_from_doubled_u16(const uint8_t *in) {
    __m128i four = load_8_bytes(in);
    return floats_from_ints(_mm256_cvtepu16_epi32(_mm_unpacklo_epi16(four, four)));
}

INLINE __m128i narrow_to_u16(Ints v) {
    return _mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}

INLINE void floats_store(uint8_t *out, Floats v) { ints_store(out, _mm256_castps_si256(v)); }

INLINE void floats_store_u8(uint8_t *out, Floats v) {
    __m128i words = narrow_to_u16(_mm256_cvtps_epi32(v));
    _mm_storel_epi64((__m128i *)out, _mm_packus_epi16(words, words));
}

INLINE void floats_store_u16(uint8_t *out, Floats v) {
    bytes16_store(out, narrow_to_u16(_mm256_cvtps_epi32(v)));
}

INLINE Ints floats_pack_f16(Floats low, Floats high) {
    return _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void floats_store_f16(uint8_t *out, Floats v) {
    bytes16_store(out, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void floats_store_bf16(uint8_t *out, Floats v) {
    Ints bits = _mm256_castps_si256(v), odd = _mm256_srli_epi32(bits, 16) & ints_set32(1);
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(odd, ints_set32(0x7FFF)));
    bytes16_store(out, narrow_to_u16(_mm256_srli_epi32(bits, 16)));
}

/* Since 3 and 8 share no factor, a channel's eight values all go to different lanes. So each channel needs
 * one permutation, and then blends combine them. */
INLINE void floats_interleave(Floats v[3]) {
    Floats a = _mm256_permutevar8x32_ps(v[0], _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
    Floats b = _mm256_permutevar8x32_ps(v[1], _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
    Floats c = _mm256_permutevar8x32_ps(v[2], _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
    v[0] = _mm256_blend_ps(_mm256_blend_ps(a, b, 0x92), c, 0x24);
    v[1] = _mm256_blend_ps(_mm256_blend_ps(c, a, 0x92), b, 0x24);
    v[2] = _mm256_blend_ps(_mm256_blend_ps(b, c, 0x92), a, 0x24);
}

INLINE void transpose_square(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride) {
    for (ptrdiff_t half = 0; half < 2; half++) {
        Ints rows[4];
        for (ptrdiff_t i = 0; i < 4; i++) {
            const uint8_t *row = in + i * in_stride + 16 * half;
            rows[i] = _mm256_inserti128_si256(_mm256_castsi128_si256(bytes16_load(row)),
                                              bytes16_load(row + 4 * in_stride), 1);
        }
        Ints low01 = _mm256_unpacklo_epi32(rows[0], rows[1]),
             high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
        Ints low23 = _mm256_unpacklo_epi32(rows[2], rows[3]),
             high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
        uint8_t *column = out + 4 * half * out_stride;
        ints_store(column, _mm256_unpacklo_epi64(low01, low23));
        ints_store(column + out_stride, _mm256_unpackhi_epi64(low01, low23));
        ints_store(column + 2 * out_stride, _mm256_unpacklo_epi64(high01, high23));
        ints_store(column + 3 * out_stride, _mm256_unpackhi_epi64(high01, high23));
    }
}

#include "convert/vector_kernels.h"

const VtKernels vt_kernels_avx2 = VECTOR_KERNELS(VT_SIMD_AVX2);
#endif
