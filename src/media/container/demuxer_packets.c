/* Reading a demuxer's packets, and splitting a multiplex or a raw stream into pictures. */
#include <libavutil/avstring.h>

#include "media/container/demuxer.h"
#include "media/container/transport_stream.h"
#include "media/ffmpeg/log.h"

enum { MAX_STALLED_READS = 16 };

VtStatus vt_demuxer_select(VtDemuxer *demuxer, int stream_index, const AVCodecParameters *parameters,
                           VtError *error) {
    demuxer->stream_index = stream_index;
    /* If streams are numbered in the order that they appear, discarding one could renumber the rest. */
    if (!(demuxer->format->ctx_flags & AVFMTCTX_NOHEADER))
        for (unsigned i = 0; i < demuxer->format->nb_streams; i++)
            demuxer->format->streams[i]->discard = (int)i == stream_index ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
    if (demuxer->framing != VT_FRAMING_MULTIPLEX && demuxer->framing != VT_FRAMING_ELEMENTARY)
        return VT_OK;
    demuxer->parser = av_parser_init((int)parameters->codec_id);
    demuxer->parser_context = vt_quiet_context(NULL, parameters);
    demuxer->unparsed = av_packet_alloc();
    return demuxer->parser_context && demuxer->unparsed ? VT_OK : vt_fail_memory(error);
}

void vt_demuxer_select_sound(VtDemuxer *demuxer, int stream_index) {
    demuxer->stream_index = stream_index;
    /* Once the stream has its number, discarding the others cannot change that. */
    for (unsigned i = 0;
         i < demuxer->format->nb_streams && (unsigned)stream_index < demuxer->format->nb_streams; i++)
        demuxer->format->streams[i]->discard = (int)i == stream_index ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
}

void vt_demuxer_skip_payloads(VtDemuxer *demuxer) {
    /* Without buffering, a sample arrives as one read into the packet itself, and so can be told from all
     * other reads. */
    demuxer->io->direct = 1;
    demuxer->skips_payloads = true;
}

VtStatus vt_demuxer_next_any(VtDemuxer *demuxer, AVPacket *packet, VtError *error) {
    /* An error does not end the stream as long as reading still makes progress. */
    for (int stalled = 0; stalled < MAX_STALLED_READS;) {
        av_packet_unref(packet);
        int64_t before = avio_tell(demuxer->io);
        int result = av_read_frame(demuxer->format, packet);
        VT_TRY(vt_demuxer_failure(demuxer, error));
        if (result >= 0) {
            demuxer->packets_given += packet->stream_index == demuxer->stream_index;
            /* An empty packet means that the picture is unchanged. It is skipped, because it would tell a
             * decoder to drain. */
            if (packet->size > 0)
                return VT_OK;
            VT_TRY(vt_poll(demuxer->interrupt, error));
        } else if (result == AVERROR_EOF) {
            break;
        } else {
            stalled += avio_tell(demuxer->io) <= before;
        }
    }
    av_packet_unref(packet);
    return VT_OK;
}

static VtStatus next_of_stream(VtDemuxer *demuxer, AVPacket *packet, VtError *error) {
    do
        VT_TRY(vt_demuxer_next_any(demuxer, packet, error));
    while (packet->size && packet->stream_index != demuxer->stream_index);
    return VT_OK;
}

/* A parser may leave the zero byte of a start code with either picture. */
enum { SLACK_BYTES = 1 };

static VtStatus fetch_parser_input(VtDemuxer *demuxer, VtError *error) {
    AVPacket *input = demuxer->unparsed;
    VT_TRY(next_of_stream(demuxer, input, error));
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

static VtStatus next_from_parser(VtDemuxer *demuxer, AVPacket *packet, VtError *error) {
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

VtStatus vt_demuxer_next(VtDemuxer *demuxer, AVPacket *packet, VtError *error) {
    return demuxer->parser ? next_from_parser(demuxer, packet, error)
                           : next_of_stream(demuxer, packet, error);
}

bool vt_demuxer_seek(VtDemuxer *demuxer, VtSeekUnit unit, int64_t target) {
    if (demuxer->parser) {
        AVCodecParserContext *fresh = av_parser_init((int)demuxer->parser_context->codec_id);
        if (!fresh)
            return false;
        av_parser_close(demuxer->parser);
        demuxer->parser = fresh;
        av_packet_unref(demuxer->unparsed);
        demuxer->input_ended = false;
        demuxer->parsed_bytes = demuxer->fed_bytes = target;
        demuxer->damage_end = demuxer->break_at = 0;
    }
    return (unsigned)demuxer->stream_index < demuxer->format->nb_streams &&
           av_seek_frame(demuxer->format, demuxer->stream_index, target,
                         unit == VT_SEEK_BYTE ? AVSEEK_FLAG_BYTE : AVSEEK_FLAG_BACKWARD) >= 0;
}
