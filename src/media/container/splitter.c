#include "media/container/splitter.h"

#include <libavutil/avstring.h>

#include "media/container/transport_stream.h"

/* A parser may leave the zero byte of a start code with either picture. */
enum { SLACK_BYTES = 1 };

static VtStatus fetch_parser_input(VtDemuxer *demuxer, VtError *error) {
    AVPacket *input = demuxer->unparsed;
    VT_TRY(vt_demuxer_next_stored(demuxer, input, error));
    demuxer->input_ended = input->size == 0;
    int64_t start = demuxer->fed_bytes;
    demuxer->fed_bytes += input->size;
    if (!(input->flags & AV_PKT_FLAG_CORRUPT) || demuxer->framing != VT_FRAMING_MULTIPLEX)
        return VT_OK;
    VtHeaderReader reader = {.read_ahead = &demuxer->read_ahead, .error = error};
    VtPesDamage damage = {.is_incomplete = true};
    if (vt_source_is_seekable(reader.read_ahead->source) &&
        av_match_name("mpegts", demuxer->format->iformat->name))
        damage = vt_examine_flagged_pes(&reader, input->pos);
    /* MPEG-PS flags only a packet that is cut short, and the pictures before its last are whole. */
    if (av_match_name("mpeg", demuxer->format->iformat->name))
        start = demuxer->fed_bytes - SLACK_BYTES - 1;
    if (damage.is_incomplete) {
        demuxer->damage_start = demuxer->damage_end > demuxer->parsed_bytes ? demuxer->damage_start : start;
        demuxer->damage_end = demuxer->fed_bytes;
    }
    if (damage.may_lose_others || damage.ends_recording) {
        demuxer->break_at = demuxer->fed_bytes;
        demuxer->next_break = damage.ends_recording ? VT_BREAK_JOIN : VT_BREAK_LOSS;
    }
    return reader.status;
}

/* The parser holds a picture back until it sees the next, so damage is traced by its place in the input. */
static void flag_damage(VtDemuxer *demuxer, AVPacket *packet) {
    int64_t start = demuxer->parsed_bytes + SLACK_BYTES,
            end = demuxer->parsed_bytes + packet->size - SLACK_BYTES;
    if (start < demuxer->damage_end && end > demuxer->damage_start)
        packet->flags |= AV_PKT_FLAG_CORRUPT;
    bool follows_break = demuxer->break_at > 0 && start >= demuxer->break_at;
    demuxer->last_break = follows_break ? demuxer->next_break : VT_BREAK_NONE;
    if (follows_break)
        demuxer->break_at = 0;
}

VtStatus vt_split_next(VtDemuxer *demuxer, AVPacket *packet, VtError *error) {
    AVCodecParserContext *parser = demuxer->parser;
    AVPacket *input = demuxer->unparsed;
    uint8_t *data = NULL;
    int size = 0;
    av_packet_unref(packet);
    while (size <= 0) {
        if (input->size == 0 && !demuxer->input_ended)
            VT_TRY(fetch_parser_input(demuxer, error));
        int used = av_parser_parse2(parser, demuxer->parser_context, &data, &size, input->data, input->size,
                                    input->pts, input->dts, input->pos);
        if (demuxer->input_ended && size <= 0)
            return VT_OK;
        input->pts = input->dts = AV_NOPTS_VALUE;
        input->pos = -1;
        if (used > 0) {
            input->data += used;
            input->size -= used;
        }
    }
    if (av_new_packet(packet, size) < 0)
        return vt_fail_memory(error);
    memcpy(packet->data, data, (size_t)size);
    packet->pts = parser->pts;
    packet->dts = parser->dts;
    packet->pos = demuxer->framing == VT_FRAMING_ELEMENTARY ? demuxer->parsed_bytes : parser->pos;
    if (parser->key_frame == 1 || (parser->key_frame == -1 && parser->pict_type == AV_PICTURE_TYPE_I))
        packet->flags |= AV_PKT_FLAG_KEY;
    flag_damage(demuxer, packet);
    demuxer->parsed_bytes += size;
    return VT_OK;
}
