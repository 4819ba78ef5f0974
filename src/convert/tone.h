/* Note: tone mapping.
 *
 * HLG and PQ become display light as ITU-R BT.2100 says, HLG for a display of 1000 cd/m2. The EETF of Report
 * ITU-R BT.2408, annex 5, then brings 1000 cd/m2 down to HDR's reference white of 203 cd/m2, which becomes
 * SDR's white. It is applied to the largest of R, G and B, and all three are scaled alike, which keeps the
 * hue. Colours are converted to BT.709's primaries and clipped, as in Report ITU-R BT.2407, section 2.
 *
 * The result has sRGB's curve, like the images that models are trained on. BT.1886's pure power would also be
 * infinitely steep at black, and so blow up rounding errors wherever a colour is clipped.
 *
 * A stream's own peak brightness is not read: it may come with keyframes only, and a frame must not depend on
 * where decoding began.
 *
 * The functions have no branches, tables or library calls, so compilers make vector code of them, and all of
 * it gives the same bits. Light is in units of 10,000 cd/m2. */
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
    float to_bt709[3][3]; /* which also makes reference white 1 */
    float peak_signal;    /* the source's peak in PQ; the next two are shares of it */
    float knee, top;
    float knee_light;
} VtToneMap;

VtToneMap vt_tone_map_for(const VtPictureFormat *source);

VT_PIXEL_FUNCTION float vt_larger(float a, float b) { return a > b ? a : b; }
VT_PIXEL_FUNCTION float vt_smaller(float a, float b) { return a < b ? a : b; }

/* The mantissa is brought around 1, where the series of the inverse hyperbolic tangent converges fast. */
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

/* Taylor's series, on what is left after the nearest whole power. */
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

/* The floor keeps products of lights clear of denormal numbers, which are slow. */
VT_PIXEL_FUNCTION float vt_pq_to_light(float signal) {
    float root = vt_power(signal, 1 / VT_PQ_M2);
    return vt_power(vt_larger(root - VT_PQ_C1, 1e-3F) / (VT_PQ_C2 - VT_PQ_C3 * root), 1 / VT_PQ_M1);
}

VT_PIXEL_FUNCTION float vt_light_to_pq(float light) {
    float root = vt_power(light, VT_PQ_M1);
    return vt_power((VT_PQ_C1 + VT_PQ_C2 * root) / (1 + VT_PQ_C3 * root), VT_PQ_M2);
}

VT_PIXEL_FUNCTION float vt_hlg_to_scene(float signal) {
    float bright =
        (vt_exp2((signal - 0.55991073F) * (1.44269504F / 0.17883277F)) + 0.28466892F) * (1.0F / 12);
    float dark = signal * signal * (1.0F / 3);
    return signal > 0.5F ? bright : dark;
}

VT_PIXEL_FUNCTION float vt_hlg_display_gain(const VtToneMap *map, float red, float green, float blue) {
    return 0.1F *
           vt_power(red * map->luminance[0] + green * map->luminance[1] + blue * map->luminance[2], 0.2F);
}

/* What the EETF multiplies a pixel's light by. Above its knee it is a Hermite spline that ends flat. */
VT_PIXEL_FUNCTION float vt_tone_gain(const VtToneMap *map, float red, float green, float blue) {
    float light = vt_larger(vt_larger(red, green), vt_larger(blue, map->knee_light));
    float t = (vt_smaller(vt_light_to_pq(light) / map->peak_signal, 1) - map->knee) / (1 - map->knee);
    float eased =
        map->knee + t * t * (3 - 2 * t) * (map->top - map->knee) + t * (1 - t) * (1 - t) * (1 - map->knee);
    return vt_pq_to_light(eased * map->peak_signal) / light;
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
