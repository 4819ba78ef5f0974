#include "convert/tone.h"

/* Most HDR is mastered for the first, and HLG is displayed for it here. A peak below the second, HDR's
 * reference white, is a mistake in the metadata. */
enum { USUAL_PEAK_NITS = 1000, LEAST_PEAK_NITS = 203 };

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
    bool has_peak = source->transfer == VT_TRANSFER_PQ && source->peak_nits >= LEAST_PEAK_NITS;
    float peak = (float)(has_peak ? source->peak_nits : USUAL_PEAK_NITS) / VT_PQ_NITS;
    VtToneMap map = {
        .transfer = source->transfer, .pq_gain = 1 / peak, .rho_hdr = 1 + 32 * vt_power(peak, 1 / 2.4F)};
    map.per_log2_rho_hdr = 1 / vt_log2(map.rho_hdr);
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++) {
            map.to_bt709[row][column] = to_bt709[source->primaries][row][column];
            map.luminance[column] += bt709_luminance[row] * to_bt709[source->primaries][row][column];
        }
    }
    return map;
}
