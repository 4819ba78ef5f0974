/* What a bitstream says about showing its pictures: their orientation, and how bright HDR gets. */
#include <libavutil/display.h>
#include <libavutil/intreadwrite.h>
#include <string.h>

#include "media/bitstream/parser.h"

/* The flips come first. */
static void set_orientation(VtDisplayMetadata *display, double anticlockwise_degrees, bool hor_flip,
                            bool ver_flip) {
    /* FFmpeg's angle is clockwise, and its flips come last, so that each of them reverses the angle. */
    av_display_rotation_set(display->matrix,
                            hor_flip == ver_flip ? -anticlockwise_degrees : anticlockwise_degrees);
    av_display_matrix_flip(display->matrix, hor_flip, ver_flip);
}

/* H.264 and H.265, annex D. Both have the same numbers and the same first fields for these messages. */
void vt_display_read_sei(VtDisplayMetadata *display, int64_t payload_type, VtBits *bits) {
    enum { DISPLAY_ORIENTATION = 47, MASTERING_DISPLAY_COLOUR_VOLUME = 137, CONTENT_LIGHT_LEVEL_INFO = 144 };
    enum { CHROMATICITY_BITS = 8 * 16 };
    if (payload_type == DISPLAY_ORIENTATION) {
        bool cancel_flag = vt_bits_read(bits, 1);
        bool hor_flip = vt_bits_read(bits, 1), ver_flip = vt_bits_read(bits, 1);
        uint32_t anticlockwise_rotation = vt_bits_read(bits, 16);
        if (!cancel_flag && (hor_flip || ver_flip || anticlockwise_rotation))
            set_orientation(display, anticlockwise_rotation * 360.0 / 65536, hor_flip, ver_flip);
    } else if (payload_type == MASTERING_DISPLAY_COLOUR_VOLUME) {
        bits->position += CHROMATICITY_BITS;
        display->mastering_nits = vt_bits_read(bits, 32) / 10000.0;
    } else if (payload_type == CONTENT_LIGHT_LEVEL_INFO) {
        display->content_nits = vt_bits_read(bits, 16);
    }
}

/* AV1, section 5.8. */
void vt_display_read_av1_metadata(VtDisplayMetadata *display, VtBits *bits) {
    enum { METADATA_TYPE_HDR_CLL = 1, METADATA_TYPE_HDR_MDCV = 2, CHROMATICITY_BITS = 8 * 16 };
    uint32_t metadata_type = vt_bits_read(bits, 8);
    if (metadata_type == METADATA_TYPE_HDR_CLL) {
        display->content_nits = vt_bits_read(bits, 16);
    } else if (metadata_type == METADATA_TYPE_HDR_MDCV) {
        bits->position += CHROMATICITY_BITS;
        display->mastering_nits = vt_bits_read(bits, 32) / 256.0;
    }
}

/* The Orientation of a TIFF structure's first directory, or 0. */
static unsigned tiff_orientation(const uint8_t *tiff, int64_t size) {
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, VALUE_OFFSET = 8, ORIENTATION_TAG = 0x112 };
    if (size < HEADER_BYTES)
        return 0;
    bool is_little = tiff[0] == 'I';
    int64_t at = is_little ? AV_RL32(tiff + 4) : AV_RB32(tiff + 4);
    if (at + 2 > size)
        return 0;
    unsigned count = is_little ? AV_RL16(tiff + at) : AV_RB16(tiff + at);
    for (at += 2; count > 0 && at + ENTRY_BYTES <= size; count--, at += ENTRY_BYTES)
        if ((is_little ? AV_RL16(tiff + at) : AV_RB16(tiff + at)) == ORIENTATION_TAG)
            return is_little ? AV_RL16(tiff + at + VALUE_OFFSET) : AV_RB16(tiff + at + VALUE_OFFSET);
    return 0;
}

void vt_display_read_jpeg(VtDisplayMetadata *display, const uint8_t *data, int size) {
    enum { MARKER = 0xFF, APP1 = 0xE1, START_OF_SCAN = 0xDA, SEGMENT_HEADER_BYTES = 4 };
    static const char exif[] = {'E', 'x', 'i', 'f', 0, 0};
    static const struct {
        int anticlockwise_degrees;
        bool hor_flip;
    } orientations[] = {[2] = {0, true},    [3] = {180, false}, [4] = {180, true}, [5] = {90, true},
                        [6] = {270, false}, [7] = {270, true},  [8] = {90, false}};
    const int64_t exif_offset = SEGMENT_HEADER_BYTES + sizeof exif;
    for (int64_t at = 2; at + exif_offset <= size && data[at] == MARKER && data[at + 1] != START_OF_SCAN;
         at += 2 + AV_RB16(data + at + 2)) {
        if (data[at + 1] != APP1 || memcmp(data + at + SEGMENT_HEADER_BYTES, exif, sizeof exif) != 0)
            continue;
        unsigned number = tiff_orientation(data + at + exif_offset, size - at - exif_offset);
        if (number >= 2 && number <= 8)
            set_orientation(display, orientations[number].anticlockwise_degrees,
                            orientations[number].hor_flip, false);
        return;
    }
}
