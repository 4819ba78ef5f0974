#include "media/bitstream/parser.h"

#include <string.h>

#include "base/util.h"
#include "media/bitstream/codecs.h"

typedef struct Codec {
    enum AVCodecID id;
    VtParseFunction *parse;
    VtExtradataFunction *parse_extradata; /* It may be NULL. */
    /* parser.h explains each of these at the function that reports it. */
    bool finds_random_access, finds_display_metadata, has_picture_order_count, has_a_frame_in_every_sample;
} Codec;

/* To add a codec, write its parser in a file of its own, declare it in codecs.h, and give it a row here. */
static const Codec codecs[] = {
    {AV_CODEC_ID_H264, vt_parse_h264, vt_parse_h264_extradata, .finds_random_access = true,
     .finds_display_metadata = true, .has_picture_order_count = true, .has_a_frame_in_every_sample = true},
    {AV_CODEC_ID_HEVC, vt_parse_hevc, vt_parse_hevc_extradata, .finds_random_access = true,
     .finds_display_metadata = true, .has_picture_order_count = true, .has_a_frame_in_every_sample = true},
    {AV_CODEC_ID_AV1, vt_parse_av1, .finds_random_access = true, .finds_display_metadata = true,
     .has_a_frame_in_every_sample = true},
    {AV_CODEC_ID_VP8, vt_parse_vp8, .finds_random_access = true},
    {AV_CODEC_ID_VP9, vt_parse_vp9, .finds_random_access = true, .has_a_frame_in_every_sample = true},
    {AV_CODEC_ID_MPEG1VIDEO, vt_parse_mpeg2, .finds_random_access = true},
    {AV_CODEC_ID_MPEG2VIDEO, vt_parse_mpeg2, .finds_random_access = true},
    {AV_CODEC_ID_MPEG4, vt_parse_mpeg4, vt_parse_mpeg4_extradata, .finds_random_access = true},
    {AV_CODEC_ID_MJPEG, vt_parse_mjpeg, .finds_display_metadata = true},
    {AV_CODEC_ID_FFV1, vt_parse_ffv1, .finds_random_access = true},
    {AV_CODEC_ID_THEORA, vt_parse_theora},
};

static const Codec *find_codec(enum AVCodecID id) {
    static const Codec unknown = {AV_CODEC_ID_NONE};
    for (size_t i = 0; i < VT_COUNT_OF(codecs); i++)
        if (codecs[i].id == id)
            return &codecs[i];
    return &unknown;
}

void vt_parser_init(VtHeaderParser *parser, const AVCodecParameters *parameters) {
    memset(parser, 0, sizeof *parser);
    parser->codec = parameters->codec_id;
    vt_parser_take_extradata(parser, parameters->extradata, parameters->extradata_size);
}

void vt_parser_take_extradata(VtHeaderParser *parser, const uint8_t *extradata, int size) {
    memset(parser->sps, 0, sizeof parser->sps);
    memset(parser->pps, 0, sizeof parser->pps);
    const Codec *codec = find_codec(parser->codec);
    if (codec->parse_extradata && size > 0)
        codec->parse_extradata(parser, extradata, size);
    vt_parser_accept_initial_sets(parser);
}

void vt_parser_restart(VtHeaderParser *parser) {
    parser->epoch++;
    parser->h264 = (VtH264State){0};
    parser->mpeg4.anchors = (VtMpeg4Anchors){0};
    VtHevcState *hevc = &parser->hevc;
    hevc->has_irap = hevc->has_ended = hevc->skips_rasl = hevc->knows_references = false;
}

void vt_parser_accept_initial_sets(VtHeaderParser *parser) {
    for (int id = 0; id < VT_MAX_SPS_COUNT; id++)
        parser->sps[id].version.is_changed = false;
    for (int id = 0; id < VT_MAX_PPS_COUNT; id++)
        parser->pps[id].version.is_changed = false;
}

void vt_parser_note_dropped(VtHeaderParser *parser) {
    VtHevcState *hevc = &parser->hevc;
    if (hevc->reference_count > 0)
        hevc->references[hevc->reference_count - 1].is_dropped = true;
}

bool vt_parser_knows(enum AVCodecID codec) { return find_codec(codec)->finds_random_access; }

bool vt_parser_finds_display_metadata(enum AVCodecID codec) {
    return find_codec(codec)->finds_display_metadata;
}

bool vt_codec_has_picture_order_count(enum AVCodecID codec) {
    return find_codec(codec)->has_picture_order_count;
}

bool vt_codec_has_a_frame_in_every_sample(enum AVCodecID codec) {
    return find_codec(codec)->has_a_frame_in_every_sample;
}

/* Each I or P picture comes last in an epoch of its own. The B-pictures that follow it fill that epoch from
 * the start. */
static int64_t order_by_picture_type(VtHeaderParser *parser, bool is_b_picture) {
    if (is_b_picture)
        return vt_display_order(parser, ++parser->latest_in_epoch);
    parser->epoch++;
    parser->latest_in_epoch = 0;
    return vt_display_order(parser, INT32_MAX);
}

static VtPacketInfo parse(VtHeaderParser *parser, VtPacketBytes packet) {
    int size = packet.size;
    const Codec *codec = find_codec(parser->codec);
    parser->packets_parsed += parser->packets_parsed < INT32_MAX;
    VtPacketInfo info = {.is_malformed = size <= 0, .has_output = size > 0, .pictures = size > 0};
    if (size > 0 && codec->parse)
        info = codec->parse(parser, packet);
    if (info.is_malformed) {
        info.display_order = VT_UNKNOWN_ORDER;
    } else if (!codec->has_picture_order_count) {
        info.display_order = order_by_picture_type(parser, info.is_b_picture);
        info.changes_sequence = info.sequence_hash && info.sequence_hash != parser->sequence_hash;
        info.changes_parameter_sets = info.changes_sequence;
        parser->sequence_hash = info.sequence_hash ? info.sequence_hash : parser->sequence_hash;
    }
    return info;
}

VtPacketInfo vt_parse_packet(VtHeaderParser *parser, const uint8_t *data, int size, int whole_size) {
    return parse(parser, (VtPacketBytes){.data = data, .size = size, .whole_size = whole_size});
}

VtPacketInfo vt_parse_pictures(VtHeaderParser *parser, const uint8_t *data, int size, VtPictureList *list) {
    list->count = 0;
    list->is_incomplete = list->leaves_state = list->allows_long_term = false;
    return parse(parser, (VtPacketBytes){.data = data, .size = size, .whole_size = size, .list = list});
}

int vt_parser_held_pictures(const VtHeaderParser *parser, int64_t numbers[VT_MAX_HELD_PICTURES]) {
    if (parser->codec == AV_CODEC_ID_AV1) {
        memcpy(numbers, parser->av1_slots.numbers, sizeof parser->av1_slots.numbers);
        return VT_AV1_NUM_REF_FRAMES;
    }
    const VtHevcState *hevc = &parser->hevc;
    for (int i = 0; i < hevc->reference_count; i++)
        numbers[i] = hevc->references[i].number;
    numbers[hevc->reference_count] = hevc->prev_tid0_number;
    return hevc->reference_count + 1;
}

int vt_parse_x264_build(const uint8_t *data, int size) {
    enum { SEARCHED_BYTES = 4096, BUILD_LIMIT = 1000 };
    static const char signature[] = "x264 - core ";
    const uint8_t *found =
        memmem(data, (size_t)VT_MIN(size, SEARCHED_BYTES), signature, sizeof signature - 1);
    if (!found)
        return -1;
    int build = 0;
    for (const uint8_t *digit = found + sizeof signature - 1;
         digit < data + size && *digit >= '0' && *digit <= '9' && build < BUILD_LIMIT; digit++)
        build = 10 * build + *digit - '0';
    return build > 0 ? build : -1;
}
