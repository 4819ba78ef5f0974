/* Reads the FourCC by which enhanced FLV names a codec. Before version 6.1, FFmpeg knows nothing of those,
 * and takes such a stream for one of another codec. */
#include <libavutil/intreadwrite.h>

#include "media/container/track.h"

enum { DATA_OFFSET_FIELD = 5, PREVIOUS_TAG_SIZE_BYTES = 4, TAG_HEADER_BYTES = 11, FOURCC_BYTES = 4 };
enum { TAG_TYPE_MASK = 0x1F, TAG_TYPE_VIDEO = 9, MAX_TAGS_SKIPPED = 256 };
/* In the types of packet from Multitrack on, other fields come before the FourCC. */
enum { IS_EX_HEADER = 0x80, PACKET_TYPE_MASK = 0x0F, PACKET_TYPE_MULTITRACK = 6 };

/* These FourCCs are those of MP4. */
static void note_if_misread(VtTrack *track, const uint8_t *fourcc, const AVCodecParameters *parameters) {
    const struct AVCodecTag *const tags[] = {avformat_get_mov_video_tags(), NULL};
    enum AVCodecID named = av_codec_get_id(tags, AV_RL32(fourcc));
    if (named == AV_CODEC_ID_NONE || named != parameters->codec_id)
        memcpy(track->unknown_codec, fourcc, FOURCC_BYTES);
}

VtStatus vt_flv_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error) {
    /* The first video tag is that of the first video stream. */
    for (int i = 0; i < stream->index; i++)
        if (demuxer->format->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_VIDEO)
            return VT_OK;
    VtHeaderReader reader = {.read_ahead = &demuxer->read_ahead, .error = error};
    VtSpan rest = {DATA_OFFSET_FIELD, vt_source_size(demuxer->read_ahead.source)};
    uint8_t tag[TAG_HEADER_BYTES + 1 + FOURCC_BYTES];
    vt_header_read(&reader, rest, tag, sizeof(uint32_t));
    rest.start = (int64_t)AV_RB32(tag) + PREVIOUS_TAG_SIZE_BYTES;
    for (int skipped = 0; skipped < MAX_TAGS_SKIPPED && rest.start < rest.end; skipped++) {
        vt_header_read(&reader, rest, tag, sizeof tag);
        if ((tag[0] & TAG_TYPE_MASK) == TAG_TYPE_VIDEO) {
            if (tag[TAG_HEADER_BYTES] & IS_EX_HEADER &&
                (tag[TAG_HEADER_BYTES] & PACKET_TYPE_MASK) < PACKET_TYPE_MULTITRACK)
                note_if_misread(track, tag + TAG_HEADER_BYTES + 1, stream->codecpar);
            break;
        }
        rest.start += TAG_HEADER_BYTES + AV_RB24(tag + 1) + PREVIOUS_TAG_SIZE_BYTES;
    }
    return reader.status;
}
