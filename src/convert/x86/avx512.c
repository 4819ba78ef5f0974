/* The vector kernels' primitives in AVX-512. */
#include "convert/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,avx512f,avx512bw,avx512vl,avx512vnni")))
#define INLINE TARGET __attribute__((always_inline)) static inline
#define VECTOR_BYTES 64

#include "convert/x86/common.h"

typedef __m512i Ints;
typedef __m512 Floats;

INLINE __m256i load_32_bytes(const uint8_t *in) { return _mm256_loadu_si256((const __m256i *)in); }

INLINE void ints_store(uint8_t *out, Ints v) { _mm512_storeu_si512(out, v); }
INLINE void ints_stream(uint8_t *out, Ints v) { _mm512_stream_si512((void *)out, v); }

INLINE Ints ints_load(const uint8_t *in) { return _mm512_loadu_si512(in); }
INLINE Ints ints_from_u8(const uint8_t *in) { return _mm512_cvtepu8_epi16(load_32_bytes(in)); }
INLINE Ints ints_set16(int16_t value) { return _mm512_set1_epi16(value); }
INLINE Ints ints_set32(int32_t value) { return _mm512_set1_epi32(value); }
INLINE Ints ints_xor(Ints a, Ints b) { return _mm512_xor_si512(a, b); }
INLINE Ints ints_add16(Ints a, Ints b) { return _mm512_adds_epi16(a, b); }
INLINE Ints ints_rounded_product16(Ints a, Ints b) { return _mm512_mulhrs_epi16(a, b); }
INLINE Ints ints_add_products(Ints sum, Ints a, Ints b) { return _mm512_dpwssd_epi32(sum, a, b); }
INLINE Ints ints_shift_left16(Ints v, int bits) { return _mm512_slli_epi16(v, bits); }
INLINE Ints ints_shift_right16(Ints v, int bits) { return _mm512_srai_epi16(v, bits); }
INLINE Ints ints_shift_right32(Ints v, int bits) { return _mm512_srai_epi32(v, bits); }
INLINE Ints ints_zip_low8(Ints a, Ints b) { return _mm512_unpacklo_epi8(a, b); }
INLINE Ints ints_zip_high8(Ints a, Ints b) { return _mm512_unpackhi_epi8(a, b); }
INLINE Ints ints_zip_low16(Ints a, Ints b) { return _mm512_unpacklo_epi16(a, b); }
INLINE Ints ints_zip_high16(Ints a, Ints b) { return _mm512_unpackhi_epi16(a, b); }
INLINE Ints ints_pick(Ints v, Ints picks) { return _mm512_shuffle_epi8(v, picks); }
INLINE Ints ints_pack16(Ints a, Ints b) { return _mm512_packs_epi32(a, b); }
INLINE Ints ints_pack_u8(Ints a, Ints b) { return _mm512_packus_epi16(a, b); }

/* Puts the results of a low and a high zip into the order of memory. */
INLINE void ints_restore_order(Ints v[2]) {
    Ints first = _mm512_permutex2var_epi64(v[0], _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), v[1]);
    v[1] = _mm512_permutex2var_epi64(v[0], _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), v[1]);
    v[0] = first;
}

/* Interleaves a, b and c in items of `item_lanes` 32-bit lanes, and returns vector number `part` of the
 * result. */
INLINE Ints interleave_part(Ints a, Ints b, Ints c, int part, int item_lanes) {
#define ITEM(i) ((16 * part + (i)) / item_lanes)
#define LANE(i) (ITEM(i) / 3 * item_lanes + (i) % item_lanes)
#define FROM_AB(i) (LANE(i) + (ITEM(i) % 3 == 1 ? 16 : 0))
#define FROM_C(i) (ITEM(i) % 3 == 2 ? 16 + LANE(i) : (i))
#define EACH(f)                                                                                              \
    _mm512_set_epi32(f(15), f(14), f(13), f(12), f(11), f(10), f(9), f(8), f(7), f(6), f(5), f(4), f(3),     \
                     f(2), f(1), f(0))
    return _mm512_permutex2var_epi32(_mm512_permutex2var_epi32(a, EACH(FROM_AB), b), EACH(FROM_C), c);
#undef ITEM
#undef LANE
#undef FROM_AB
#undef FROM_C
#undef EACH
}

INLINE Ints spread_channel(Ints v, int third, int channel) {
    return _mm512_shuffle_epi8(v, _mm512_broadcast_i32x4(interleave_shuffle(third, channel)));
}

INLINE Ints interleave_third(Ints a, Ints b, Ints c, int third) {
    return spread_channel(a, third, 0) | spread_channel(b, third, 1) | spread_channel(c, third, 2);
}

INLINE void ints_store_interleaved8(uint8_t *out, Ints a, Ints b, Ints c) {
    Ints first = interleave_third(a, b, c, 0), second = interleave_third(a, b, c, 1),
         third = interleave_third(a, b, c, 2);
    ints_store(out, interleave_part(first, second, third, 0, 4));
    ints_store(out + 64, interleave_part(first, second, third, 1, 4));
    ints_store(out + 128, interleave_part(first, second, third, 2, 4));
}

INLINE Ints blend_third(Ints blend, Ints other, int third, int channel) {
    return _mm512_ternarylogic_epi32(blend, other, _mm512_broadcast_i32x4(places_in_third(third, channel)),
                                     0xD8);
}

INLINE void ints_load_interleaved8(Ints channels[3], const uint8_t *in) {
    Ints a = ints_load(in), b = ints_load(in + 64), c = ints_load(in + 128);
    /* Each of these gathers every third run of 16 bytes, starting with the first, the second or the third. */
    Ints first = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 1, 6, 7, 12, 13, 0, 0), b);
    Ints second = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(2, 3, 8, 9, 14, 15, 0, 0), b);
    Ints third = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(4, 5, 10, 11, 0, 0, 0, 0), b);
    first = _mm512_permutex2var_epi64(first, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 10, 11), c);
    second = _mm512_permutex2var_epi64(second, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 12, 13), c);
    third = _mm512_permutex2var_epi64(third, _mm512_setr_epi64(0, 1, 2, 3, 8, 9, 14, 15), c);
    for (int i = 0; i < 3; i++)
        channels[i] = _mm512_shuffle_epi8(blend_third(blend_third(first, second, 1, i), third, 2, i),
                                          _mm512_broadcast_i32x4(sorting_shuffle(i)));
}

INLINE Floats floats_set(float value) { return _mm512_set1_ps(value); }
INLINE Floats floats_min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
INLINE Floats floats_max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats floats_load(const uint8_t *in) { return _mm512_loadu_ps(in); }
INLINE Floats floats_from_ints(Ints v) { return _mm512_cvtepi32_ps(v); }
INLINE Floats floats_from_u8(const uint8_t *in) {
    return floats_from_ints(_mm512_cvtepu8_epi32(bytes16_load(in)));
}
INLINE Floats floats_from_u16(const uint8_t *in) {
    return floats_from_ints(_mm512_cvtepu16_epi32(load_32_bytes(in)));
}

INLINE Floats floats_from_doubled_u8(const uint8_t *in) {
    int64_t eight;
    memcpy(&eight, in, sizeof eight);
    /* Each lane takes one byte and three zeros. */
    Ints spread = _mm512_setr_epi32(-256, -256, -255, -255, -254, -254, -253, -253, -252, -252, -251, -251,
                                    -250, -250, -249, -249);
    return floats_from_ints(_mm512_shuffle_epi8(_mm512_set1_epi64(eight), spread));
}

INLINE Floats floats_from_doubled_u16(const uint8_t *in) {
    Ints spread = _mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
    return floats_from_ints(
        _mm512_maskz_permutexvar_epi16(0x55555555, spread, _mm512_castsi128_si512(bytes16_load(in))));
}

INLINE void floats_store(uint8_t *out, Floats v) { ints_store(out, _mm512_castps_si512(v)); }
INLINE void floats_store_u8(uint8_t *out, Floats v) {
    bytes16_store(out, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(v)));
}

INLINE void floats_store_u16(uint8_t *out, Floats v) {
    store_32_bytes(out, _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(v)));
}

INLINE Ints floats_pack_f16(Floats low, Floats high) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT)),
                              _mm512_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT), 1);
}

INLINE void floats_store_f16(uint8_t *out, Floats v) {
    store_32_bytes(out, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void floats_store_bf16(uint8_t *out, Floats v) {
    Ints bits = _mm512_castps_si512(v), odd = _mm512_srli_epi32(bits, 16) & ints_set32(1);
    bits = _mm512_add_epi32(bits, _mm512_add_epi32(odd, ints_set32(0x7FFF)));
    store_32_bytes(out, _mm512_cvtepi32_epi16(_mm512_srli_epi32(bits, 16)));
}

INLINE void floats_interleave(Floats v[3]) {
    Ints a = _mm512_castps_si512(v[0]), b = _mm512_castps_si512(v[1]), c = _mm512_castps_si512(v[2]);
    v[0] = _mm512_castsi512_ps(interleave_part(a, b, c, 0, 1));
    v[1] = _mm512_castsi512_ps(interleave_part(a, b, c, 1, 1));
    v[2] = _mm512_castsi512_ps(interleave_part(a, b, c, 2, 1));
}

/* The loads do one round of the transposition, by pairing each half row with the one eight rows down. */
INLINE void transpose_square(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride) {
    for (ptrdiff_t half = 0; half < 2; half++) {
        Ints rows[8], quads[8];
        for (ptrdiff_t i = 0; i < 8; i++) {
            const uint8_t *row = in + i * in_stride + 32 * half;
            rows[i] = _mm512_inserti64x4(_mm512_castsi256_si512(load_32_bytes(row)),
                                         load_32_bytes(row + 8 * in_stride), 1);
        }
        for (int i = 0; i < 8; i += 4) {
            Ints low01 = _mm512_unpacklo_epi32(rows[i], rows[i + 1]),
                 high01 = _mm512_unpackhi_epi32(rows[i], rows[i + 1]);
            Ints low23 = _mm512_unpacklo_epi32(rows[i + 2], rows[i + 3]),
                 high23 = _mm512_unpackhi_epi32(rows[i + 2], rows[i + 3]);
            quads[i] = _mm512_unpacklo_epi64(low01, low23);
            quads[i + 1] = _mm512_unpackhi_epi64(low01, low23);
            quads[i + 2] = _mm512_unpacklo_epi64(high01, high23);
            quads[i + 3] = _mm512_unpackhi_epi64(high01, high23);
        }
        Ints even = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13),
             odd = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
        for (ptrdiff_t i = 0; i < 4; i++) {
            uint8_t *column = out + (8 * half + i) * out_stride;
            ints_store(column, _mm512_permutex2var_epi64(quads[i], even, quads[i + 4]));
            ints_store(column + 4 * out_stride, _mm512_permutex2var_epi64(quads[i], odd, quads[i + 4]));
        }
    }
}

#include "convert/vector_kernels.h"

const VtKernels vt_kernels_avx512 = VECTOR_KERNELS(VT_SIMD_AVX512);
#endif
