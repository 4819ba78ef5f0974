#include "media/bitstream/display.h"

#include <libavutil/display.h>

void vt_display_set_orientation(VtDisplayMetadata *display, VtFlipAndRotation orientation) {
    /* FFmpeg's angle is clockwise, and its flips come after the rotation, so each flip reverses the angle. */
    double degrees = orientation.anticlockwise_degrees;
    av_display_rotation_set(display->matrix,
                            orientation.hor_flip == orientation.ver_flip ? -degrees : degrees);
    av_display_matrix_flip(display->matrix, orientation.hor_flip, orientation.ver_flip);
}

/* A mastering display begins with the x and y of three primaries and of the white point, in 16 bits each. */
static void skip_chromaticities(VtBits *bits) { vt_bits_skip(bits, 4 * 2 * 16); }

/* The messages are in Annex D of both H.264 and H.265, with the same numbers and the same first fields. */
enum { DISPLAY_ORIENTATION = 47, MASTERING_DISPLAY_COLOUR_VOLUME = 137, CONTENT_LIGHT_LEVEL_INFO = 144 };
enum { ALTERNATIVE_TRANSFER_CHARACTERISTICS = 147 };

bool vt_is_display_sei(int64_t payload_type) {
    return payload_type == DISPLAY_ORIENTATION || payload_type == MASTERING_DISPLAY_COLOUR_VOLUME ||
           payload_type == CONTENT_LIGHT_LEVEL_INFO || payload_type == ALTERNATIVE_TRANSFER_CHARACTERISTICS;
}

void vt_display_read_sei(VtDisplayMetadata *display, int64_t payload_type, VtBits *bits) {
    enum { UNITS_PER_TURN = 1 << 16, UNITS_PER_NIT = 10000 };
    if (payload_type == DISPLAY_ORIENTATION) {
        bool display_orientation_cancel_flag = vt_bits_flag(bits);
        bool hor_flip = vt_bits_flag(bits);
        bool ver_flip = vt_bits_flag(bits);
        uint32_t anticlockwise_rotation = vt_bits_read(bits, 16);
        double degrees = anticlockwise_rotation * 360.0 / UNITS_PER_TURN;
        if (!display_orientation_cancel_flag && (hor_flip || ver_flip || anticlockwise_rotation))
            vt_display_set_orientation(display, (VtFlipAndRotation){hor_flip, ver_flip, degrees});
    } else if (payload_type == MASTERING_DISPLAY_COLOUR_VOLUME) {
        skip_chromaticities(bits);
        double max_display_mastering_luminance = vt_bits_read(bits, 32);
        display->mastering_nits = max_display_mastering_luminance / UNITS_PER_NIT;
    } else if (payload_type == CONTENT_LIGHT_LEVEL_INFO) {
        display->content_nits = vt_bits_read(bits, 16); /* max_content_light_level */
    } else if (payload_type == ALTERNATIVE_TRANSFER_CHARACTERISTICS) {
        display->preferred_transfer = (int)vt_bits_read(bits, 8); /* preferred_transfer_characteristics */
    }
}

/* Reads metadata_obu(), in section 5.8 of the AV1 specification. */
bool vt_display_read_av1_metadata(VtDisplayMetadata *display, VtBits *bits) {
    enum { METADATA_TYPE_HDR_CLL = 1, METADATA_TYPE_HDR_MDCV = 2, UNITS_PER_NIT = 256 };
    uint32_t metadata_type = vt_bits_read(bits, 8);
    if (metadata_type == METADATA_TYPE_HDR_CLL) {
        display->content_nits = vt_bits_read(bits, 16); /* max_cll */
    } else if (metadata_type == METADATA_TYPE_HDR_MDCV) {
        skip_chromaticities(bits);
        double luminance_max = vt_bits_read(bits, 32);
        display->mastering_nits = luminance_max / UNITS_PER_NIT;
    }
    return metadata_type == METADATA_TYPE_HDR_CLL || metadata_type == METADATA_TYPE_HDR_MDCV;
}
