#include "access/indexer/reuse.h"

#include <string.h>

#include "access/indexer/times.h"
#include "base/hash.h"

uint32_t vt_decoder_build(void) {
    const char *configuration = avcodec_configuration();
    return (uint32_t)vt_hash(avcodec_version(), configuration, strlen(configuration)) | 1;
}

/* The fingerprint only samples the file. An MP4's table has been read anyway, so it is compared in full. */
static bool matches_table(const VtIndex *index, const VtDemuxer *demuxer) {
    if (index->header.method != VT_METHOD_TABLE)
        return true;
    if (!demuxer || !vt_demuxer_is_mp4(demuxer))
        return false;
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    for (int nth = 0, p = 0; p < index->header.packet_count && avformat_index_get_entry(stream, nth); nth++) {
        const AVIndexEntry *entry = avformat_index_get_entry(stream, nth);
        if (entry->size > 0 &&
            (entry->pos != index->packets[p].position || entry->size != index->packets[p].size))
            return false;
        p += entry->size > 0;
    }
    return true;
}

VtStatus vt_check_saved_index(const VtIndexBuilder *build, const VtIndex *saved, const VtDemuxer *demuxer,
                              uint64_t fingerprint) {
    const VtIndexHeader *header = &saved->header;
    int stream_index = build->stream->info.stream_index;
    if (header->fingerprint == fingerprint && header->stream_index != stream_index)
        return vt_fail(build->error, VT_ERROR_INDEX, "the index is of stream %d, not of stream %d",
                       header->stream_index, stream_index);
    if (header->fingerprint != fingerprint || !matches_table(saved, demuxer))
        return vt_fail(build->error, VT_ERROR_INDEX,
                       "the index does not match the file: it is of another one, or the file has changed");
    VT_TRY(vt_check_picture_size(header->width, header->height, build->stream->max_pixels, build->error));
    return vt_check_frame_count(header->frame_count, build->max_frames, build->error);
}

/* Format 1 was written without the checks that some kinds of file need. */
static bool is_in_doubt(const VtIndex *format_1, const VtVideoStream *stream) {
    const VtIndexHeader *header = &format_1->header;
    const AVCodecParameters *parameters = stream->parameters;
    bool is_miscropped = parameters->width > 0 && parameters->width != header->width;
    if (header->method == VT_METHOD_TABLE || format_1->keyframes[0].timestamp == AV_NOPTS_VALUE ||
        (vt_codec_has_picture_order_count(parameters->codec_id) &&
         (header->method == VT_METHOD_COUNTED || is_miscropped)))
        return true;
    for (int32_t p = 1; p < header->packet_count; p++)
        if (format_1->packets[p].flags & ~format_1->packets[p - 1].flags & VT_PACKET_DISCARD)
            return true;
    /* A gap in the times may be a loss. */
    const double gap = 1.5, usual = header->frame_count > 1 ? vt_usual_duration(format_1) : 0;
    for (int32_t f = 0; f < header->frame_count - 1 && header->method == VT_METHOD_SCANNED; f++)
        if (format_1->duration_seconds[f] > gap * usual)
            return true;
    return false;
}

bool vt_saved_index_is_outdated(const VtIndex *saved, const VtVideoStream *stream) {
    return (saved->header.method == VT_METHOD_COUNTED && saved->header.counted_by != vt_decoder_build()) ||
           (saved->header.time_base_den == 0 && is_in_doubt(saved, stream));
}
