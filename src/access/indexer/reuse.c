#include "access/indexer/reuse.h"

#include <string.h>

#include "access/index/saved.h"
#include "access/indexer/times.h"
#include "base/hash.h"
#include "base/util.h"
#include "media/container/saved_stream.h"

uint32_t vt_decoder_build(void) {
    const char *configuration = avcodec_configuration();
    return (uint32_t)vt_hash(avcodec_version(), configuration, strlen(configuration)) | 1;
}

/* ---- Saved streams ---- */

static VtSavedStream stream_of(const VtIndex *index) {
    return (VtSavedStream){index->saved_stream, index->saved_stream_size};
}

/* Fetches all that the checks of a saved index will read. */
static VtStatus prefetch_samples(VtSource *source, const VtIndex *saved, VtError *error) {
    VtSpan spans[VT_FINGERPRINT_SPANS + 1];
    vt_source_fingerprint_spans(source, spans);
    spans[VT_FINGERPRINT_SPANS] = vt_saved_stream_span(stream_of(saved));
    if (saved->end_from_start <= VT_SHORT_VIDEO_SECONDS)
        VT_TRY(vt_source_prefetch_if_small(source, error));
    return vt_source_prefetch(source, spans, VT_COUNT_OF(spans), error);
}

VtStatus vt_restore_from_index(VtVideoStream *stream, VtContainer **container, VtSource *source,
                               const VtIndex *saved, const VtVideoStreamOptions *options,
                               VtDemuxerOptions demuxing, VtError *error) {
    *container = NULL;
    VT_TRY(prefetch_samples(source, saved, error));
    /* A short table is quick to read, and comparing it is the only way to notice that it has changed. */
    if (saved->header.method == VT_METHOD_TABLE && saved->header.packet_count <= VT_SHORT_TABLE_PACKETS &&
        !vt_source_may_be_remote(source))
        return VT_OK;
    bool is_current = saved->header.time_base_den != 0 && (saved->header.method != VT_METHOD_COUNTED ||
                                                           saved->header.counted_by == vt_decoder_build());
    return is_current ? vt_video_stream_restore(stream, container, source, stream_of(saved), options,
                                                demuxing, error)
                      : VT_OK;
}

VtStatus vt_index_keep_stream(VtIndex **index, const VtVideoStream *stream, VtError *error) {
    VtSavedStream saved, kept = stream_of(*index);
    VT_TRY(vt_video_stream_save(stream, &saved, error));
    VtIndex *own = *index;
    bool is_kept = kept.size == saved.size && memcmp(kept.data, saved.data, saved.size) == 0;
    VtStatus status = is_kept || own->references == 1 ? VT_OK : vt_index_copy(&own, *index, error);
    if (is_kept || status != VT_OK) {
        free(saved.data);
        return status;
    }
    if (own != *index)
        vt_index_release(*index);
    own->saved_stream = saved.data;
    own->saved_stream_size = saved.size;
    *index = own;
    return VT_OK;
}

/* ---- Checks ---- */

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

static VtStatus fail_mismatch(VtError *error) {
    return vt_fail(error, VT_ERROR_INDEX,
                   "the index does not match the file: it is of another one, or the file has changed");
}

VtStatus vt_check_against_header(const VtIndex *saved, const VtDemuxer *demuxer, VtError *error) {
    VT_TRY(vt_index_verify(saved, error));
    return matches_table(saved, demuxer) ? VT_OK : fail_mismatch(error);
}

VtStatus vt_check_saved_index(const VtIndexBuilder *build, const VtIndex *saved, uint64_t fingerprint) {
    const VtIndexHeader *header = &saved->header;
    int stream_index = build->stream->info.stream_index;
    if (header->fingerprint == fingerprint && header->stream_index != stream_index)
        return vt_fail(build->error, VT_ERROR_INDEX, "the index is of stream %d, not of stream %d",
                       header->stream_index, stream_index);
    if (header->fingerprint != fingerprint)
        return fail_mismatch(build->error);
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
