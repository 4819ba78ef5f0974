#include "media/codec/strictness.h"

#include <libavutil/intreadwrite.h>
#include <string.h>

#include "base/util.h"

/* Some cameras write a quantiser of 0. It does no harm, but FFmpeg refuses it when it is strict. */
static bool has_zero_quantiser(const AVPacket *jpeg) {
    enum { MARKER_PREFIX = 0xFF, DQT = 0xDB, SOS = 0xDA, MARKER_BYTES = 2, SEGMENT_HEADER_BYTES = 4 };
    enum { TABLE_BYTES = 1 + 64 }; /* Each table begins with its number. */
    const uint8_t *data = jpeg->data;
    for (int64_t at = MARKER_BYTES, end; at + SEGMENT_HEADER_BYTES <= jpeg->size; at = end) {
        if (data[at] != MARKER_PREFIX || data[at + 1] == SOS)
            return false;
        end = VT_MIN(at + MARKER_BYTES + AV_RB16(data + at + MARKER_BYTES), jpeg->size);
        for (int64_t table = at + SEGMENT_HEADER_BYTES; data[at + 1] == DQT && table + TABLE_BYTES <= end;
             table += TABLE_BYTES)
            if (memchr(data + table + 1, 0, TABLE_BYTES - 1))
                return true;
    }
    return false;
}

int vt_error_recognition(const VtCodecConfig *config, const AVPacket *packet) {
    if (config->conceals)
        return 0;
    switch (config->parameters->codec_id) {
    case AV_CODEC_ID_MJPEG: return packet && !has_zero_quantiser(packet) ? AV_EF_EXPLODE : 0;
    /* These would only log a block that has too many coefficients. */
    case AV_CODEC_ID_MSMPEG4V1:
    case AV_CODEC_ID_MSMPEG4V2:
    case AV_CODEC_ID_MSMPEG4V3:
    case AV_CODEC_ID_WMV1:
    case AV_CODEC_ID_WMV2: return AV_EF_BITSTREAM;
    /* Otherwise FFmpeg overlooks a slice that ends early, until it has decoded two that did not. */
    case AV_CODEC_ID_MPEG4: return config->has_exact_slice_ends ? AV_EF_BUFFER : 0;
    default: return config->is_strict ? AV_EF_EXPLODE : 0;
    }
}
