/* The vector kernels' primitives in 64-bit ARM's NEON. It has no streaming stores: ARM cores notice a stream
 * of whole lines by themselves. */
#include "convert/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <string.h>

#define TARGET
#define INLINE __attribute__((always_inline)) static inline
#define VECTOR_BYTES 16

typedef int16x8_t Ints;
typedef float32x4_t Floats;
typedef uint8x16_t Bytes16;

INLINE Bytes16 as_bytes(Ints v) { return vreinterpretq_u8_s16(v); }
INLINE Ints from_bytes(Bytes16 v) { return vreinterpretq_s16_u8(v); }
INLINE int32x4_t as_words(Ints v) { return vreinterpretq_s32_s16(v); }
INLINE Ints from_words(int32x4_t v) { return vreinterpretq_s16_s32(v); }

INLINE Ints ints_load(const uint8_t *in) { return from_bytes(vld1q_u8(in)); }
INLINE void ints_store(uint8_t *out, Ints v) { vst1q_u8(out, as_bytes(v)); }
INLINE void ints_stream(uint8_t *out, Ints v) { ints_store(out, v); }
INLINE Ints ints_from_u8(const uint8_t *in) { return vreinterpretq_s16_u16(vmovl_u8(vld1_u8(in))); }
INLINE Ints ints_set16(int16_t value) { return vdupq_n_s16(value); }
INLINE Ints ints_set32(int32_t value) { return from_words(vdupq_n_s32(value)); }
INLINE Ints ints_xor(Ints a, Ints b) { return veorq_s16(a, b); }
INLINE Ints ints_add16(Ints a, Ints b) { return vqaddq_s16(a, b); }
INLINE Ints ints_rounded_product16(Ints a, Ints b) { return vqrdmulhq_s16(a, b); }
INLINE Ints ints_shift_left16(Ints v, int bits) { return vshlq_s16(v, vdupq_n_s16((int16_t)bits)); }
INLINE Ints ints_shift_right16(Ints v, int bits) { return ints_shift_left16(v, -bits); }
INLINE Ints ints_shift_right32(Ints v, int bits) {
    return from_words(vshlq_s32(as_words(v), vdupq_n_s32(-bits)));
}
INLINE Ints ints_zip_low8(Ints a, Ints b) { return from_bytes(vzip1q_u8(as_bytes(a), as_bytes(b))); }
INLINE Ints ints_zip_high8(Ints a, Ints b) { return from_bytes(vzip2q_u8(as_bytes(a), as_bytes(b))); }
INLINE Ints ints_zip_low16(Ints a, Ints b) { return vzip1q_s16(a, b); }
INLINE Ints ints_zip_high16(Ints a, Ints b) { return vzip2q_s16(a, b); }
INLINE Ints ints_pick(Ints v, Ints picks) { return from_bytes(vqtbl1q_u8(as_bytes(v), as_bytes(picks))); }
INLINE Ints ints_pack16(Ints a, Ints b) { return vqmovn_high_s32(vqmovn_s32(as_words(a)), as_words(b)); }
INLINE Ints ints_pack_u8(Ints a, Ints b) { return from_bytes(vqmovun_high_s16(vqmovun_s16(a), b)); }
INLINE void ints_restore_order(Ints v[2]) { (void)v; }

INLINE Ints ints_add_products(Ints sum, Ints a, Ints b) {
    int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
    return from_words(vaddq_s32(as_words(sum), pairs));
}

INLINE void ints_store_interleaved8(uint8_t *out, Ints a, Ints b, Ints c) {
    uint8x16x3_t channels = {{as_bytes(a), as_bytes(b), as_bytes(c)}};
    vst3q_u8(out, channels);
}

INLINE void ints_load_interleaved8(Ints channels[3], const uint8_t *in) {
    uint8x16x3_t loaded = vld3q_u8(in);
    for (int c = 0; c < 3; c++)
        channels[c] = from_bytes(loaded.val[c]);
}

INLINE Bytes16 bytes16_pick(Bytes16 v, Bytes16 picks) { return vqtbl1q_u8(v, picks); }
INLINE Bytes16 bytes16_load(const uint8_t *in) { return vld1q_u8(in); }
INLINE void bytes16_store(uint8_t *out, Bytes16 v) { vst1q_u8(out, v); }
INLINE Bytes16 bytes16_mask(Bytes16 v, int bits) {
    return vandq_u8(v, as_bytes(ints_set16((int16_t)((1 << bits) - 1))));
}

INLINE void bytes16_zip(Bytes16 out[2], Bytes16 a, Bytes16 b, int item_bytes) {
    out[0] = item_bytes == 1 ? vzip1q_u8(a, b) : as_bytes(vzip1q_s16(from_bytes(a), from_bytes(b)));
    out[1] = item_bytes == 1 ? vzip2q_u8(a, b) : as_bytes(vzip2q_s16(from_bytes(a), from_bytes(b)));
}

INLINE uint8x8_t load_few(const uint8_t *in, size_t count) {
    uint32_t few = 0;
    memcpy(&few, in, count);
    return vreinterpret_u8_u32(vdup_n_u32(few));
}

INLINE Floats from_halves(uint16x4_t v) { return vcvtq_f32_u32(vmovl_u16(v)); }
INLINE Floats floats_set(float value) { return vdupq_n_f32(value); }
INLINE Floats floats_min(Floats a, Floats b) { return vminq_f32(a, b); }
INLINE Floats floats_max(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats floats_load(const uint8_t *in) { return vreinterpretq_f32_u8(vld1q_u8(in)); }
INLINE Floats floats_from_ints(Ints v) { return vcvtq_f32_s32(as_words(v)); }
INLINE Floats floats_from_u8(const uint8_t *in) {
    return from_halves(vget_low_u16(vmovl_u8(load_few(in, 4))));
}
INLINE Floats floats_from_u16(const uint8_t *in) { return from_halves(vreinterpret_u16_u8(vld1_u8(in))); }

INLINE Floats floats_from_doubled_u8(const uint8_t *in) {
    uint8x8_t two = load_few(in, 2);
    return from_halves(vget_low_u16(vmovl_u8(vzip1_u8(two, two))));
}

INLINE Floats floats_from_doubled_u16(const uint8_t *in) {
    uint16x4_t two = vreinterpret_u16_u8(load_few(in, 4));
    return from_halves(vzip1_u16(two, two));
}

INLINE void store_halves(uint8_t *out, uint16x4_t v) { vst1_u8(out, vreinterpret_u8_u16(v)); }
INLINE void floats_store(uint8_t *out, Floats v) { vst1q_u8(out, vreinterpretq_u8_f32(v)); }
INLINE void floats_store_u16(uint8_t *out, Floats v) { store_halves(out, vmovn_u32(vcvtnq_u32_f32(v))); }
INLINE Ints floats_pack_f16(Floats low, Floats high) {
    return vreinterpretq_s16_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
}

INLINE void floats_store_f16(uint8_t *out, Floats v) {
    store_halves(out, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}

INLINE void floats_store_u8(uint8_t *out, Floats v) {
    uint16x4_t halves = vmovn_u32(vcvtnq_u32_f32(v));
    uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
    memcpy(out, &four, sizeof four);
}

INLINE void floats_store_bf16(uint8_t *out, Floats v) {
    uint32x4_t bits = vreinterpretq_u32_f32(v), odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    store_halves(out, vaddhn_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF))));
}

INLINE void floats_interleave(Floats v[3]) {
    float32x4x3_t channels = {{v[0], v[1], v[2]}};
    float mixed[12];
    vst3q_f32(mixed, channels);
    for (int i = 0; i < 3; i++)
        v[i] = vld1q_f32(mixed + 4 * i);
}

INLINE void transpose_square(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride) {
    int32x4x2_t even = vzipq_s32(as_words(ints_load(in)), as_words(ints_load(in + 2 * in_stride)));
    int32x4x2_t odd = vzipq_s32(as_words(ints_load(in + in_stride)), as_words(ints_load(in + 3 * in_stride)));
    for (ptrdiff_t half = 0; half < 2; half++) {
        int32x4x2_t columns = vzipq_s32(even.val[half], odd.val[half]);
        ints_store(out + 2 * half * out_stride, from_words(columns.val[0]));
        ints_store(out + (2 * half + 1) * out_stride, from_words(columns.val[1]));
    }
}

static void stream_fence(void) {}

#include "convert/vector_kernels.h"

const VtKernels vt_kernels_neon = VECTOR_KERNELS(VT_SIMD_NEON);
#endif
