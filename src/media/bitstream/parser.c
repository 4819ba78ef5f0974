/* The choice of codec, and those whose headers take a few lines: VP8, VP9, and MPEG-1, 2 and 4. */
#include "media/bitstream/parser.h"

#include <string.h>

#include "base/hash.h"
#include "base/util.h"

int vt_after_start_code(const uint8_t *data, int from, int size) {
    for (int at = from + 2; at < size; at++) {
        const uint8_t *one = memchr(data + at, 1, (size_t)(size - at));
        if (!one)
            break;
        at = (int)(one - data);
        if (!one[-1] && !one[-2])
            return at + 1;
    }
    return size;
}

static VtPacketInfo inspect_vp8(const uint8_t *data, int size) {
    if (size < 3)
        return (VtPacketInfo){.is_malformed = true};
    bool key = !(data[0] & 1);
    return (VtPacketInfo){
        .has_output = data[0] & 0x10, .is_random_access = key, .is_idr = key, .pictures = 1};
}

static void add_vp9_frame(VtPacketInfo *info, const uint8_t *data, int64_t size) {
    VtBits bits = {data, size, 0};
    info->is_malformed |= vt_bits_read(&bits, 2) != 2;
    if (vt_bits_read(&bits, 2) == 3) /* profile 3 has a reserved bit */
        vt_bits_read(&bits, 1);
    bool repeats = vt_bits_read(&bits, 1), key = !repeats && !vt_bits_read(&bits, 1);
    bool has_output = repeats || vt_bits_read(&bits, 1);
    if (info->pictures++ == 0)
        info->is_random_access = info->is_idr = key;
    info->is_irregular |= has_output && info->has_output;
    info->has_output |= has_output;
}

/* A superframe ends in a list of its frames' sizes, between two copies of a marker byte. */
static VtPacketInfo inspect_vp9(const uint8_t *data, int size) {
    VtPacketInfo info = {0};
    int marker = data[size - 1], frames = (marker & 7) + 1, width = (marker >> 3 & 3) + 1;
    int list = size - 2 - frames * width;
    if (marker >> 5 != 6 || list < 0 || data[list] != marker) {
        add_vp9_frame(&info, data, size);
        return info;
    }
    int64_t at = 0;
    for (int frame = 0; frame < frames && !info.is_malformed; frame++) {
        int64_t length = 0;
        for (int i = 0; i < width; i++)
            length |= (int64_t)data[list + 1 + frame * width + i] << (8 * i);
        info.is_malformed = at + length > list;
        if (!info.is_malformed)
            add_vp9_frame(&info, data + at, length);
        at += length;
    }
    return info;
}

static VtPacketInfo inspect_mpeg2(const uint8_t *data, int size) {
    enum { PICTURE = 0x00, SEQUENCE = 0xB3, EXTENSION = 0xB5, CODING_EXTENSION = 8, WHOLE_FRAME = 3 };
    VtPacketInfo info = {0};
    int type = 0;
    bool fields = false;
    for (int at = vt_after_start_code(data, 0, size); at + 3 < size;
         at = vt_after_start_code(data, at + 1, size)) {
        if (data[at] == SEQUENCE) /* its size only: the bit rate may change freely */
            info.sequence_hash = (uint32_t)vt_hash(0, data + at + 1, 3) | 1;
        else if (data[at] == PICTURE && info.pictures++ == 0)
            type = data[at + 2] >> 3 & 7;
        else if (data[at] == EXTENSION && data[at + 1] >> 4 == CODING_EXTENSION)
            fields = (data[at + 3] & 3) != WHOLE_FRAME;
    }
    info.has_output = info.pictures > 0;
    info.is_irregular = info.pictures != (fields ? 2 : 1);
    info.is_random_access = type == 1 && info.sequence_hash;
    info.is_recovery_point = type == 1 && !info.is_random_access;
    info.is_b_picture = type == 3;
    info.is_disposable = info.is_b_picture && !info.is_irregular && !info.sequence_hash;
    return info;
}

static VtPacketInfo inspect_mpeg4(const uint8_t *data, int size) {
    /* A "not coded" picture yields no frame. Its flag lies behind a field of unknown width, but it is tiny.
     */
    enum { PICTURE = 0xB6, FIRST_LAYER = 0x20, LAST_LAYER = 0x2F, LONGEST_NOT_CODED = 19 };
    VtPacketInfo info = {0};
    for (int at = vt_after_start_code(data, 0, size); at + 1 < size;
         at = vt_after_start_code(data, at + 1, size)) {
        if (data[at] >= FIRST_LAYER && data[at] <= LAST_LAYER) {
            int end = VT_MAX(vt_after_start_code(data, at + 1, size) - 3, at);
            info.sequence_hash = (uint32_t)vt_hash(0, data + at, (size_t)(end - at)) | 1;
        } else if (data[at] == PICTURE && info.pictures++ == 0) {
            info.is_random_access = data[at + 1] >> 6 == 0;
            info.is_b_picture = data[at + 1] >> 6 == 2;
            info.is_irregular = size - at <= LONGEST_NOT_CODED;
        }
    }
    info.has_output = info.pictures > 0;
    info.is_malformed = size > LONGEST_NOT_CODED && vt_after_start_code(data, 0, size) == size;
    info.is_irregular |= info.pictures != 1; /* two is a packed B-frame */
    info.is_disposable = info.is_b_picture && !info.is_irregular && !info.sequence_hash;
    return info;
}

void vt_parser_init(VtHeaderParser *headers, const AVCodecParameters *parameters) {
    *headers = (VtHeaderParser){
        .codec = parameters->codec_id, .top_temporal_id = -1, .max_num_reorder = VT_REORDERING_UNDECLARED};
    if (headers->codec == AV_CODEC_ID_H264 || headers->codec == AV_CODEC_ID_HEVC)
        vt_nal_init(headers, parameters->extradata, parameters->extradata_size);
}

bool vt_parser_knows(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC || codec == AV_CODEC_ID_AV1 ||
           codec == AV_CODEC_ID_VP8 || codec == AV_CODEC_ID_VP9 || codec == AV_CODEC_ID_MPEG1VIDEO ||
           codec == AV_CODEC_ID_MPEG2VIDEO || codec == AV_CODEC_ID_MPEG4;
}

bool vt_parser_finds_display_metadata(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC || codec == AV_CODEC_ID_AV1 ||
           codec == AV_CODEC_ID_MJPEG;
}

VtPacketInfo vt_parse_packet(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size) {
    if (size <= 0)
        return (VtPacketInfo){.is_malformed = true};
    if (headers->codec == AV_CODEC_ID_MJPEG)
        vt_display_read_jpeg(&headers->display, data, size);
    switch (headers->codec) {
    case AV_CODEC_ID_H264:
    case AV_CODEC_ID_HEVC: return vt_nal_inspect(headers, data, size, whole_size);
    case AV_CODEC_ID_AV1: return vt_av1_inspect(headers, data, size, whole_size);
    case AV_CODEC_ID_VP8: return inspect_vp8(data, size);
    case AV_CODEC_ID_VP9: return inspect_vp9(data, size);
    case AV_CODEC_ID_MPEG1VIDEO:
    case AV_CODEC_ID_MPEG2VIDEO: return inspect_mpeg2(data, size);
    case AV_CODEC_ID_MPEG4: return inspect_mpeg4(data, size);
    case AV_CODEC_ID_THEORA:
        return (VtPacketInfo){.has_output = !(data[0] & 0x80), .pictures = 1}; /* or a header */
    default: return (VtPacketInfo){.has_output = true, .pictures = 1};
    }
}

int vt_parse_x264_build(const uint8_t *data, int size) {
    static const char signature[] = "x264 - core ";
    const uint8_t *found = memmem(data, (size_t)VT_MIN(size, 4096), signature, sizeof signature - 1);
    if (!found)
        return -1;
    int build = 0;
    for (const uint8_t *digit = found + sizeof signature - 1;
         digit < data + size && *digit >= '0' && *digit <= '9' && build < 1000; digit++)
        build = 10 * build + *digit - '0';
    return build > 0 ? build : -1;
}
