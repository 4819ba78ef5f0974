#include "access/indexer/joins.h"

/* FFmpeg imitates the bugs of the x264 that it last saw named, if that is older than this. */
enum { FIRST_X264_WITHOUT_QUIRKS = 151 };

static bool has_quirks(int x264_build) { return x264_build >= 0 && x264_build < FIRST_X264_WITHOUT_QUIRKS; }

static bool changes_quirks(const VtIndexHeader *header, const AVPacket *packet) {
    int named = vt_parse_x264_build(packet->data, packet->size);
    return named >= 0 && named != header->x264_build && (has_quirks(named) || has_quirks(header->x264_build));
}

/* FFmpeg crops H.264 to the container's size if that has as many macroblocks, but only until it has met a
 * sequence for which it does not. The size of such a picture therefore depends on where decoding began. */
static bool may_be_cropped_to_container(const AVCodecParameters *container, const VtPacketInfo *info) {
    enum { MACROBLOCK = 16 };
    return (container->width < info->width || container->height < info->height) &&
           FFALIGN(container->width, MACROBLOCK) == FFALIGN(info->width, MACROBLOCK) &&
           FFALIGN(container->height, MACROBLOCK) == FFALIGN(info->height, MACROBLOCK);
}

void vt_note_join(VtJoins *joins, VtIndexBuilder *build, const VtHeaderParser *parser, const AVPacket *packet,
                  const VtPacketInfo *info, bool begins_sequence) {
    VtIndexHeader *header = &build->index->header;
    if (begins_sequence) {
        joins->has_any = true;
        build->index->packets[header->packet_count - 1].flags |= VT_PACKET_JOIN;
        build->needs_counting |= !info->is_idr || !vt_codec_has_picture_order_count(parser->codec);
    }
    /* An index has one preferred transfer function, for all its frames. */
    build->needs_counting |= joins->has_any && parser->display.preferred_transfer;
    if (info->width > 0) {
        build->needs_counting |= info->signal_type < joins->signal_type;
        joins->signal_type = info->signal_type;
    }
    if (joins->has_any && info->is_idr && parser->codec == AV_CODEC_ID_H264)
        build->needs_counting |=
            changes_quirks(header, packet) || may_be_cropped_to_container(build->stream->parameters, info);
}
