/* MPEG-4 Part 2. Its headers show which VOPs yield no frame: those that are not coded, and B-VOPs whose time
 * does not lie between those of two references. Names and section numbers are those of ISO/IEC 14496-2. */
#include "media/bitstream/mpeg4.h"

#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "media/bitstream/bits.h"
#include "media/bitstream/codecs.h"

enum {
    FIRST_VOL_START_CODE = 0x20,
    LAST_VOL_START_CODE = 0x2F,
    USER_DATA_START_CODE = 0xB2,
    GOV_START_CODE = 0xB3
};
enum { REFERENCES_OF_B_VOP = 2 };

/* ---- The headers before a VOP ---- */

/* Reads the fields from vol_control_parameters on. Returns true if B-VOPs may occur, which FFmpeg doubts for
 * some types of object unless it is told. */
static bool read_control_parameters(VtBits *bits, uint32_t video_object_type_indication) {
    enum { RESERVED = 0, SIMPLE = 1, ADVANCED_SIMPLE = 17, VBV_PARAMETER_BITS = 79 };
    if (!vt_bits_flag(bits)) /* vol_control_parameters */
        return video_object_type_indication != RESERVED && video_object_type_indication != SIMPLE &&
               video_object_type_indication != ADVANCED_SIMPLE;
    vt_bits_skip(bits, 2); /* chroma_format */
    bool low_delay = vt_bits_flag(bits);
    if (vt_bits_flag(bits)) /* vbv_parameters */
        vt_bits_skip(bits, VBV_PARAMETER_BITS);
    return !low_delay;
}

static int read_side_in_macroblocks(VtBits *bits) {
    enum { MACROBLOCK_SIDE = 16 };
    vt_bits_skip(bits, 1); /* marker_bit */
    return ((int)vt_bits_read(bits, 13) + MACROBLOCK_SIDE - 1) / MACROBLOCK_SIDE;
}

/* Reads VideoObjectLayer(), section 6.2.3. A studio profile or a shape leaves the layer unknown. */
static VtMpeg4Layer read_layer(VtBits *bits) {
    enum { SIMPLE_STUDIO = 14, CORE_STUDIO = 15, EXTENDED_PAR = 15, RECTANGULAR = 0 };
    vt_bits_skip(bits, 1); /* random_accessible_vol */
    uint32_t video_object_type_indication = vt_bits_read(bits, 8);
    if (vt_bits_flag(bits))                    /* is_object_layer_identifier */
        vt_bits_skip(bits, 4 + 3);             /* video_object_layer_verid and video_object_layer_priority */
    if (vt_bits_read(bits, 4) == EXTENDED_PAR) /* aspect_ratio_info */
        vt_bits_skip(bits, 8 + 8);             /* par_width and par_height */
    bool may_have_b_vops = read_control_parameters(bits, video_object_type_indication);
    uint32_t video_object_layer_shape = vt_bits_read(bits, 2);
    vt_bits_skip(bits, 1); /* marker_bit */
    VtMpeg4Layer layer = {.vop_time_increment_resolution = (int)vt_bits_read(bits, 16)};
    layer.time_increment_bits = av_log2((unsigned)VT_MAX(layer.vop_time_increment_resolution - 1, 1)) + 1;
    vt_bits_skip(bits, 1);                                    /* marker_bit */
    if (vt_bits_flag(bits))                                   /* fixed_vop_rate */
        vt_bits_skip(bits, layer.time_increment_bits);        /* fixed_vop_time_increment */
    layer.macroblock_count = read_side_in_macroblocks(bits);  /* video_object_layer_width */
    layer.macroblock_count *= read_side_in_macroblocks(bits); /* video_object_layer_height */
    vt_bits_skip(bits, 1);                                    /* marker_bit */
    /* FFmpeg takes the period of a field from the first B-VOP that it decodes. */
    bool interlaced = vt_bits_flag(bits);
    layer.has_plain_b_vops = may_have_b_vops && !interlaced;
    bool is_known = video_object_type_indication != SIMPLE_STUDIO &&
                    video_object_type_indication != CORE_STUDIO && video_object_layer_shape == RECTANGULAR &&
                    layer.vop_time_increment_resolution > 0 && !vt_bits_overran(bits);
    return is_known ? layer : (VtMpeg4Layer){0};
}

/* Reads the time_code of Group_of_VideoObjectPlane(), section 6.2.4, in seconds. */
static int64_t read_time_code(VtBits *bits) {
    int64_t hours = vt_bits_read(bits, 5), minutes = vt_bits_read(bits, 6);
    vt_bits_skip(bits, 1); /* marker_bit */
    return (hours * 60 + minutes) * 60 + vt_bits_read(bits, 6);
}

/* An encoder that packs B-VOPs signs with a text such as "DivX503b1393p". */
static void read_user_data(VtMpeg4State *state, const uint8_t *data, int size) {
    enum { MAX_SIGNATURE_BYTES = 32 };
    char text[MAX_SIGNATURE_BYTES] = {0};
    memcpy(text, data, (size_t)VT_MIN(size, MAX_SIGNATURE_BYTES - 1));
    if (strncmp(text, "DivX", strlen("DivX")) != 0)
        return;
    const char *digits = "0123456789", *version = text + strlen("DivX"),
               *rest = version + strspn(version, digits);
    const char *build =
        rest + (strncmp(rest, "Build", strlen("Build")) == 0 ? strlen("Build") : *rest == 'b');
    if (rest > version && build > rest && strspn(build, digits) > 0)
        state->is_packed = build[strspn(build, digits)] == 'p';
}

/* Reads the headers up to the first VOP. Returns where that has its vop_coding_type, or `size`. */
static int read_headers(VtMpeg4State *state, VtPacketInfo *info, const uint8_t *data, int size) {
    int at = vt_after_start_code(data, 0, size);
    for (int next; at + 1 < size && data[at] != VT_VOP_START_CODE; at = next) {
        next = vt_after_start_code(data, at + 1, size);
        int end = VT_MAX(next - VT_START_CODE_PREFIX_BYTES, at);
        int content_bytes = VT_MAX((next < size ? end : size) - at - 1, 0);
        VtBits bits = vt_bits(data + at + 1, content_bytes);
        if (data[at] >= FIRST_VOL_START_CODE && data[at] <= LAST_VOL_START_CODE) {
            info->sequence_hash = (uint32_t)vt_hash(0, data + at, (size_t)(end - at)) | 1;
            state->layer = read_layer(&bits);
        } else if (data[at] == USER_DATA_START_CODE) {
            info->encoder_hash =
                (uint32_t)vt_hash(info->encoder_hash, data + at + 1, (size_t)content_bytes) | 1;
            read_user_data(state, data + at + 1, content_bytes);
        } else if (data[at] == GOV_START_CODE) {
            state->anchors.seconds = read_time_code(&bits);
        }
    }
    return at + 1 < size ? at + 1 : size;
}

void vt_parse_mpeg4_extradata(VtHeaderParser *parser, const uint8_t *extradata, int size) {
    VtPacketInfo ignored = {0};
    read_headers(&parser->mpeg4, &ignored, extradata, size);
}

/* ---- VOPs ---- */

/* Reads the start of VideoObjectPlane(), section 6.2.5. */
static void read_vop(VtMpeg4State *state, VtPacketInfo *info, VtBits *bits) {
    VtMpeg4Anchors *anchors = &state->anchors;
    uint32_t vop_coding_type = vt_bits_read(bits, 2);
    int64_t modulo_time_base = 0;
    while (vt_bits_flag(bits))
        modulo_time_base++;
    vt_bits_skip(bits, 1); /* marker_bit */
    int64_t vop_time_increment = vt_bits_read(bits, state->layer.time_increment_bits);
    bool is_understood = vt_bits_flag(bits) && state->layer.time_increment_bits > 0; /* marker_bit */
    bool vop_coded = vt_bits_flag(bits) || !is_understood;
    info->is_b_picture = vop_coding_type == VT_B_VOP;
    info->is_random_access = vop_coding_type == VT_I_VOP && vop_coded;
    info->is_not_coded = !vop_coded;
    info->has_output = vop_coded && (!info->is_b_picture || anchors->count == REFERENCES_OF_B_VOP);
    /* FFmpeg refuses an I or P-VOP that has less than a bit for each macroblock. */
    bool has_enough_bits =
        info->is_b_picture || bits->size * 8 - bits->position >= state->layer.macroblock_count;
    info->is_irregular =
        vop_coded && bits->size < VT_MAX_NOT_CODED_BYTES && !(is_understood && has_enough_bits);
    int64_t seconds = (info->is_b_picture ? anchors->seconds_before : anchors->seconds) + modulo_time_base;
    int64_t time = seconds * state->layer.vop_time_increment_resolution + vop_time_increment;
    if (!info->is_b_picture) {
        *anchors = (VtMpeg4Anchors){.count = VT_MIN(anchors->count + vop_coded, REFERENCES_OF_B_VOP),
                                    .seconds = seconds,
                                    .seconds_before = anchors->seconds,
                                    .time = time,
                                    .time_before = anchors->time,
                                    .is_latest_coded = vop_coded};
    } else if (info->has_output) {
        bool lies_between = anchors->time_before < time && time < anchors->time &&
                            anchors->time - anchors->time_before <= UINT16_MAX;
        info->is_irregular |=
            !(is_understood && state->layer.has_plain_b_vops && anchors->is_latest_coded && lies_between);
    }
}

VtPacketInfo vt_parse_mpeg4(VtHeaderParser *parser, VtPacketBytes packet) {
    VtPacketInfo info = {0};
    int size = packet.size, vop = read_headers(&parser->mpeg4, &info, packet.data, size);
    if (vop < size) {
        VtBits bits = vt_bits(packet.data + vop, size - vop);
        read_vop(&parser->mpeg4, &info, &bits);
    }
    for (; vop < size; vop = vt_find_vop(packet.data, vop, size))
        info.pictures++;
    info.is_malformed = size > VT_MAX_NOT_CODED_BYTES && vt_after_start_code(packet.data, 0, size) == size;
    /* Two VOPs in one packet are a packed B-frame. A single byte stands for a frame that the encoder delayed.
     */
    info.is_irregular |= info.pictures != 1 && size > 1;
    info.is_disposable = info.is_b_picture && info.pictures == 1 && !info.sequence_hash;
    return info;
}
