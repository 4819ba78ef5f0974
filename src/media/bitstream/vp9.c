/* VP9. Names and section numbers are those of the VP9 Bitstream and Decoding Process Specification. */
#include "media/bitstream/bits.h"
#include "media/bitstream/codecs.h"

enum { FRAME_MARKER = 2, SUPERFRAME_MARKER = 6, KEY_FRAME = 0 };

/* Reads the start of uncompressed_header(), section 6.2. */
static void add_frame(VtPacketInfo *info, const uint8_t *data, int64_t size) {
    VtBits bits = vt_bits(data, size);
    info->is_malformed |= vt_bits_read(&bits, 2) != FRAME_MARKER; /* frame_marker */
    bool profile_low_bit = vt_bits_flag(&bits);
    bool profile_high_bit = vt_bits_flag(&bits);
    if (profile_low_bit && profile_high_bit)
        vt_bits_skip(&bits, 1); /* reserved_zero */
    bool is_keyframe = false, has_output = true;
    if (!vt_bits_flag(&bits)) {                            /* show_existing_frame */
        is_keyframe = vt_bits_read(&bits, 1) == KEY_FRAME; /* frame_type */
        has_output = vt_bits_flag(&bits);                  /* show_frame */
    }
    if (info->pictures++ == 0)
        info->is_random_access = info->is_idr = is_keyframe;
    info->is_irregular |= has_output && info->has_output;
    info->has_output |= has_output;
}

/* A superframe (Annex B) holds several frames. It ends in an index of their sizes, between two copies of one
 * header byte. */
VtPacketInfo vt_parse_vp9(VtHeaderParser *parser, VtPacketBytes packet) {
    (void)parser;
    const uint8_t *last_byte = packet.data + packet.size - 1;
    VtBits header = vt_bits(last_byte, 1);
    uint32_t superframe_marker = vt_bits_read(&header, 3);
    int bytes_per_framesize = (int)vt_bits_read(&header, 2) + 1;  /* bytes_per_framesize_minus_1 */
    int frames_in_superframe = (int)vt_bits_read(&header, 3) + 1; /* frames_in_superframe_minus_1 */
    int index_start = packet.size - 2 - frames_in_superframe * bytes_per_framesize;

    VtPacketInfo info = {0};
    if (superframe_marker != SUPERFRAME_MARKER || index_start < 0 || packet.data[index_start] != *last_byte) {
        add_frame(&info, packet.data, packet.size);
        return info;
    }
    const uint8_t *frame_sizes = packet.data + index_start + 1;
    int64_t at = 0;
    for (int frame = 0; frame < frames_in_superframe && !info.is_malformed; frame++) {
        int64_t frame_size = 0;
        for (int i = 0; i < bytes_per_framesize; i++)
            frame_size |= (int64_t)*frame_sizes++ << (8 * i);
        info.is_malformed = at + frame_size > index_start;
        if (!info.is_malformed)
            add_frame(&info, packet.data + at, frame_size);
        at += frame_size;
    }
    return info;
}
