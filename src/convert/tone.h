/* Note: tone mapping.
 *
 * HLG and PQ become display light as ITU-R BT.2100 says, HLG for a display of 1000 cd/m2. Light is clipped at
 * the source's peak, as its mastering display clipped it. The curve of Report ITU-R BT.2446, method A, then
 * takes that range to an SDR signal. It is applied to the luminance, and R, G and B are scaled alike, which
 * keeps the hue. Colours are converted to BT.709's primaries and clipped, as in Report ITU-R BT.2407, section
 * 2.
 *
 * The SDR signal is taken to have sRGB's curve, like the images that models are trained on, so grey comes out
 * as method A gives it. BT.1886's pure power would be infinitely steep at black, and so blow up rounding
 * errors wherever a colour is clipped.
 *
 * The functions have no branches, tables or library calls, so compilers vectorise them, and every instruction
 * set gives the same bits. Light is measured as a fraction of the source's peak. */
#ifndef VT_CONVERT_TONE_H
#define VT_CONVERT_TONE_H

#include <string.h>

#include "convert/picture.h"

#ifndef VT_PIXEL_FUNCTION
#define VT_PIXEL_FUNCTION __attribute__((always_inline)) static inline
#endif

typedef struct VtToneMap {
    int32_t transfer;
    float luminance[3];
    float to_bt709[3][3];
    float pq_gain; /* This is PQ's highest luminance divided by the source's peak. */
    /* These are method A's constant for that peak, and the reciprocal of its logarithm. */
    float rho_hdr, per_log2_rho_hdr;
} VtToneMap;

VtToneMap vt_tone_map_for(const VtPictureFormat *source);

VT_PIXEL_FUNCTION float vt_larger(float a, float b) { return a > b ? a : b; }
VT_PIXEL_FUNCTION float vt_smaller(float a, float b) { return a < b ? a : b; }

/* The mantissa is brought into the range from sqrt(1/2) to sqrt(2), where the series of the inverse
 * hyperbolic tangent converges fast. 0x3F3504F3 is sqrt(1/2) as a float. */
VT_PIXEL_FUNCTION float vt_log2(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t exponent = (int32_t)(bits - 0x3F3504F3U) >> 23;
    bits -= (uint32_t)exponent << 23;
    memcpy(&value, &bits, sizeof bits);
    float ratio = (value - 1) / (value + 1), square = ratio * ratio;
    return (float)exponent +
           ratio * (2.88539008F + square * (0.96179669F + square * (0.57707802F + square * 0.41219858F)));
}

/* The nearest whole power of two goes into the exponent, and a Taylor series gives the rest. */
VT_PIXEL_FUNCTION float vt_exp2(float value) {
    value = vt_larger(value, -100);
    int32_t whole = (int32_t)(value + 128.5F) - 128;
    float x = (value - (float)whole) * 0.69314718F, power;
    uint32_t bits = (uint32_t)(whole + 127) << 23;
    memcpy(&power, &bits, sizeof bits);
    return power *
           (1 +
            x * (1 + x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * (1.0F / 120 + x * (1.0F / 720)))))));
}

VT_PIXEL_FUNCTION float vt_power(float base, float exponent) {
    return vt_exp2(exponent * vt_log2(vt_larger(base, 1e-30F)));
}

#define VT_PQ_M1 (2610.0F / 16384)
#define VT_PQ_M2 (2523.0F / 32)
#define VT_PQ_C1 (3424.0F / 4096)
#define VT_PQ_C2 (2413.0F / 128)
#define VT_PQ_C3 (2392.0F / 128)

/* The floor keeps products of light values clear of denormal numbers, which are slow. */
VT_PIXEL_FUNCTION float vt_pq_to_light(const VtToneMap *map, float signal) {
    float root = vt_power(signal, 1 / VT_PQ_M2);
    float light = vt_power(vt_larger(root - VT_PQ_C1, 1e-3F) / (VT_PQ_C2 - VT_PQ_C3 * root), 1 / VT_PQ_M1);
    return vt_smaller(light * map->pq_gain, 1);
}

/* This is the inverse of HLG's OETF, with BT.2100's constants a, b and c. */
VT_PIXEL_FUNCTION float vt_hlg_to_scene(float signal) {
    float bright =
        (vt_exp2((signal - 0.55991073F) * (1.44269504F / 0.17883277F)) + 0.28466892F) * (1.0F / 12);
    float dark = signal * signal * (1.0F / 3);
    return signal > 0.5F ? bright : dark;
}

/* The floor keeps the curve's gain finite at black. */
VT_PIXEL_FUNCTION float vt_luminance(const VtToneMap *map, float red, float green, float blue) {
    return vt_larger(red * map->luminance[0] + green * map->luminance[1] + blue * map->luminance[2], 1e-9F);
}

VT_PIXEL_FUNCTION float vt_hlg_display_gain(const VtToneMap *map, float red, float green, float blue) {
    return vt_power(vt_luminance(map, red, green, blue), 0.2F);
}

/* This is method A's first step, from light to a perceptually uniform scale. */
VT_PIXEL_FUNCTION float vt_tone_perceptual(const VtToneMap *map, float light) {
    return vt_log2(1 + (map->rho_hdr - 1) * vt_power(light, 1 / 2.4F)) * map->per_log2_rho_hdr;
}

/* These are its second and third steps: the knee, and the way back to a signal for an SDR display of 100
 * cd/m2. */
VT_PIXEL_FUNCTION float vt_tone_signal(float perceptual) {
    const float rho_sdr = 5.6969577F, log2_rho_sdr = 2.5101917F;
    float low = 1.077F * perceptual, high = 0.5F * perceptual + 0.5F;
    float middle = (2.7811F - 1.151F * perceptual) * perceptual - 0.6302F;
    float bent = perceptual < 0.9909F ? middle : high;
    return (vt_exp2((perceptual <= 0.7399F ? low : bent) * log2_rho_sdr) - 1) * (1 / (rho_sdr - 1));
}

VT_PIXEL_FUNCTION float vt_srgb_to_light(float signal) {
    float bright = vt_power((signal + 0.055F) * (1 / 1.055F), 2.4F), dark = signal * (1 / 12.92F);
    return signal > 0.04045F ? bright : dark;
}

VT_PIXEL_FUNCTION float vt_tone_to_bt709(const VtToneMap *map, int channel, float red, float green,
                                         float blue) {
    return red * map->to_bt709[channel][0] + green * map->to_bt709[channel][1] +
           blue * map->to_bt709[channel][2];
}

VT_PIXEL_FUNCTION float vt_light_to_srgb(float light) {
    float bright = 1.055F * vt_power(light, 1 / 2.4F) - 0.055F, dark = 12.92F * light;
    return vt_smaller(vt_larger(light > 0.0031308F ? bright : dark, 0), 1);
}

#endif
