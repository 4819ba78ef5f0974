/* Motion JPEG. Every packet is one frame, and its Exif segment may give an orientation. */
#include <libavutil/intreadwrite.h>
#include <string.h>

#include "base/util.h"
#include "media/bitstream/codecs.h"
#include "media/bitstream/display.h"

/* Returns the Orientation tag in the first IFD of a TIFF structure, or 0 if there is none. */
static unsigned tiff_orientation(const uint8_t *tiff, int64_t size) {
    enum {
        HEADER_BYTES = 8,
        IFD_POINTER_OFFSET = 4,
        ENTRY_BYTES = 12,
        VALUE_OFFSET = 8,
        ORIENTATION_TAG = 0x112
    };
    if (size < HEADER_BYTES)
        return 0;
    bool is_little = tiff[0] == 'I';
    int64_t at = is_little ? AV_RL32(tiff + IFD_POINTER_OFFSET) : AV_RB32(tiff + IFD_POINTER_OFFSET);
    if (at + 2 > size)
        return 0;
    unsigned count = is_little ? AV_RL16(tiff + at) : AV_RB16(tiff + at);
    for (at += 2; count > 0 && at + ENTRY_BYTES <= size; count--, at += ENTRY_BYTES)
        if ((is_little ? AV_RL16(tiff + at) : AV_RB16(tiff + at)) == ORIENTATION_TAG)
            return is_little ? AV_RL16(tiff + at + VALUE_OFFSET) : AV_RB16(tiff + at + VALUE_OFFSET);
    return 0;
}

static void apply_exif_orientation(VtDisplayMetadata *display, unsigned orientation) {
    enum { UPRIGHT = 1 };
    static const VtFlipAndRotation meanings[] = {
        [2] = {.hor_flip = true},
        [3] = {.anticlockwise_degrees = 180},
        [4] = {.hor_flip = true, .anticlockwise_degrees = 180},
        [5] = {.hor_flip = true, .anticlockwise_degrees = 90},
        [6] = {.anticlockwise_degrees = 270},
        [7] = {.hor_flip = true, .anticlockwise_degrees = 270},
        [8] = {.anticlockwise_degrees = 90},
    };
    if (orientation > UPRIGHT && orientation < VT_COUNT_OF(meanings))
        vt_display_set_orientation(display, meanings[orientation]);
}

/* After the SOI marker, each segment is a marker and then a length that counts itself. */
VtPacketInfo vt_parse_mjpeg(VtHeaderParser *parser, VtPacketBytes packet) {
    enum { MARKER_PREFIX = 0xFF, APP1 = 0xE1, SOS = 0xDA, MARKER_BYTES = 2, SEGMENT_HEADER_BYTES = 4 };
    static const char exif[] = {'E', 'x', 'i', 'f', 0, 0};
    const int64_t tiff_offset = SEGMENT_HEADER_BYTES + sizeof exif;
    for (int64_t at = MARKER_BYTES; at + tiff_offset <= packet.size;) {
        const uint8_t *segment = packet.data + at;
        if (segment[0] != MARKER_PREFIX || segment[1] == SOS)
            break;
        if (segment[1] == APP1 && memcmp(segment + SEGMENT_HEADER_BYTES, exif, sizeof exif) == 0) {
            apply_exif_orientation(&parser->display,
                                   tiff_orientation(segment + tiff_offset, packet.size - at - tiff_offset));
            break;
        }
        at += MARKER_BYTES + AV_RB16(segment + MARKER_BYTES);
    }
    return (VtPacketInfo){.has_output = true, .pictures = 1};
}
