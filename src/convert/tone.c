#include "convert/tone.h"

#define PEAK_LIGHT 0.1F
#define REFERENCE_WHITE 0.0203F

VtToneMap vt_tone_map_for(const VtPictureFormat *source) {
    /* From each set of primaries to BT.709's, in linear light. All have D65 white. */
    static const float to_bt709[][3][3] = {
        [VT_PRIMARIES_BT2020] = {{1.660491F, -0.587641F, -0.072850F},
                                 {-0.124550F, 1.132900F, -0.008349F},
                                 {-0.018151F, -0.100579F, 1.118730F}},
        [VT_PRIMARIES_P3] = {{1.224940F, -0.224940F, 0},
                             {-0.042057F, 1.042057F, 0},
                             {-0.019638F, -0.078636F, 1.098274F}},
        [VT_PRIMARIES_BT709] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
    };
    static const float bt709_luminance[3] = {0.212639F, 0.715169F, 0.072192F};
    VtToneMap map = {.transfer = source->transfer, .peak_signal = vt_light_to_pq(PEAK_LIGHT)};
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++) {
            map.to_bt709[row][column] = to_bt709[source->primaries][row][column] / REFERENCE_WHITE;
            map.luminance[column] += bt709_luminance[row] * to_bt709[source->primaries][row][column];
        }
    }
    map.top = vt_light_to_pq(REFERENCE_WHITE) / map.peak_signal;
    map.knee = 1.5F * map.top - 0.5F;
    map.knee_light = vt_pq_to_light(map.knee * map.peak_signal);
    return map;
}
