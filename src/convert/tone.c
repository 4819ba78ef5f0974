#include "convert/tone.h"

/* Most PQ is mastered for 1000 cd/m2, but cameras that state no peak go past that, so they get a stop more. A
 * peak below HDR's reference white is a mistake in the metadata. */
enum { HLG_PEAK_NITS = 1000, UNSTATED_PQ_PEAK_NITS = 2000, MIN_PEAK_NITS = 203 };

static int peak_nits(const VtPictureFormat *source) {
    if (source->transfer != VT_TRANSFER_PQ)
        return HLG_PEAK_NITS;
    return source->peak_nits >= MIN_PEAK_NITS ? source->peak_nits : UNSTATED_PQ_PEAK_NITS;
}

VtToneMap vt_tone_map_for(const VtPictureFormat *source) {
    /* These convert each set of primaries to BT.709's, in linear light. All of them have a D65 white
     * point. */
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
    float peak = (float)peak_nits(source) / VT_PQ_NITS;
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
