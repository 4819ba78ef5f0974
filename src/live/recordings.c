#include "live/recordings.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"
#include "media/container/continuity.h"

enum { SAMPLES_PER_MP4_DEMUXER = 2048 };
/* The header of a packet's element lies before the packet. */
enum { KEPT_BYTES_BEFORE_PACKET = 4096 };
/* While the video pauses and other streams go on, no more than this is kept. */
enum { MAX_KEPT_BYTES = 16 << 20 };
enum { MAX_UNREAD_MEGABYTES = 32, HARMLESS_UNREAD_BYTES = 64 << 10 };

/* The demuxer of MP4 is called "mov", among other names. */
static bool is_format(const VtRecordings *recordings, const char *name) {
    return av_match_name(name, recordings->format->name);
}

/* ---- Finding the next recording ---- */

enum { MAGIC_BYTES = 4, LONGEST_SIGNATURE = 20 };

/* A format's magic bytes alone would turn up in a picture every few hours, so each has a further check. */
typedef struct Signature {
    const char *format, *magic;
    int offset;
    bool (*confirms)(const uint8_t *header);
} Signature;

static bool has_small_box(const uint8_t *header) { return AV_RB24(header) == 0; }

static bool has_ebml_version(const uint8_t *header) {
    enum { EBML_VERSION_ID = 0x4286 };
    int size_bytes = 8 - av_log2(header[MAGIC_BYTES]);
    return AV_RB16(header + MAGIC_BYTES + size_bytes) == EBML_VERSION_ID;
}

static bool has_flv_header_size(const uint8_t *header) { return AV_RB32(header + 5) == 9; }

static bool has_ivf_header_size(const uint8_t *header) { return AV_RB32(header + 4) == 32 << 8; }

static const Signature signatures[] = {{"mov", "ftyp", 4, has_small_box},
                                       {"matroska", "\x1A\x45\xDF\xA3", 0, has_ebml_version},
                                       {"flv", "FLV\x01", 0, has_flv_header_size},
                                       {"ivf", "DKIF", 0, has_ivf_header_size}};

static int64_t find_header(const VtPipe *pipe, const Signature *signature, int64_t from) {
    for (int64_t at = VT_MAX(from, pipe->discarded_before) + signature->offset;; at++) {
        at = vt_pipe_find(pipe, signature->magic, MAGIC_BYTES, at);
        if (at == VT_NOT_FOUND || signature->confirms(vt_pipe_at(pipe, at - signature->offset)))
            return at == VT_NOT_FOUND ? at : at - signature->offset;
    }
}

/* Searches the bytes that have arrived since the last time. Returns where the next recording begins, or
 * VT_NOT_FOUND. */
static int64_t find_next_header(VtRecordings *recordings) {
    const VtPipe *pipe = &recordings->input->pipe;
    if (recordings->next_header != VT_NOT_FOUND || recordings->searched == pipe->end)
        return recordings->next_header;
    for (size_t i = 0; i < VT_COUNT_OF(signatures); i++)
        if (is_format(recordings, signatures[i].format))
            recordings->next_header =
                find_header(pipe, &signatures[i], VT_MAX(recordings->searched - LONGEST_SIGNATURE, 1));
    recordings->searched = pipe->end;
    return recordings->next_header;
}

/* Returns the position that the demuxer is not to read past, or VT_NOT_FOUND. */
static int64_t find_end(VtRecordings *recordings) {
    int64_t header = find_next_header(recordings);
    int64_t broken_at = vt_fragments_follow(&recordings->fragments, &recordings->input->pipe);
    return VT_MIN(header, broken_at);
}

/* This is the demuxer's interrupt, and so the only code of ours that runs while it passes other streams. */
static bool must_stop(void *opaque) {
    VtRecordings *recordings = opaque;
    int64_t position = recordings->demuxer->position;
    if (vt_is_requested(&recordings->input->interrupt) || find_end(recordings) <= position)
        return true;
    vt_pipe_discard_before(&recordings->input->pipe, position - MAX_KEPT_BYTES);
    return false;
}

/* ---- Opening ---- */

static VtStatus open_recording(VtRecordings *recordings, VtLiveInput *input, int64_t position,
                               VtError *error) {
    vt_recordings_clear(recordings);
    vt_pipe_restart_at(&input->pipe, position);
    recordings->input = input;
    recordings->next_header = VT_NOT_FOUND;
    recordings->interrupt = (VtInterrupt){must_stop, recordings};
    if (is_format(recordings, "mov"))
        VT_TRY(vt_fragments_open(&recordings->fragments, input, error));
    VtDemuxerOptions demuxing = vt_demuxer_defaults();
    VtVideoStreamOptions choice = vt_video_stream_defaults();
    demuxing.format = recordings->format;
    demuxing.max_pixels = choice.max_pixels = input->max_pixels;
    VtSource *source;
    VT_TRY(vt_source_from_pipe(&source, &input->pipe, error));
    VT_TRY(vt_container_open(&recordings->container, source, -1, demuxing, &input->interrupt, error));
    VT_TRY(vt_video_stream_select(&input->stream, recordings->container, &choice, error));
    recordings->demuxer = vt_container_take_demuxer(recordings->container);
    if (recordings->demuxer)
        return VT_OK;
    return vt_container_open_demuxer(recordings->container, input->stream.info.stream_index,
                                     &recordings->demuxer, &input->interrupt, error);
}

/* ---- Replacing the demuxer of an MP4 ---- */

static bool has_grown_old(const VtRecordings *recordings) {
    const VtDemuxer *demuxer = recordings->demuxer;
    if (!recordings->fragments.header || demuxer->packets_given < SAMPLES_PER_MP4_DEMUXER)
        return false;
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    const AVIndexEntry *last = avformat_index_get_entry(stream, avformat_index_get_entries_count(stream) - 1);
    return last && last->pos == recordings->last.position;
}

/* It does nothing unless this recording has another fragment from `from` on. */
static VtStatus resume_at_fragment(VtRecordings *recordings, int64_t from, bool *has_resumed,
                                   VtError *error) {
    VtLiveInput *input = recordings->input;
    int64_t fragment;
    VT_TRY(vt_fragments_find(input, from, &fragment, error));
    *has_resumed = fragment < find_next_header(recordings);
    if (!*has_resumed)
        return VT_OK;
    vt_pipe_discard_before(&input->pipe, fragment);
    VtStatus status =
        vt_fragments_resume(&recordings->fragments, input, fragment, &recordings->demuxer, error);
    /* Positions may have changed. */
    recordings->searched = input->pipe.discarded_before;
    recordings->next_header = VT_NOT_FOUND;
    recordings->last = (VtExtent){0};
    return status;
}

/* ---- Reading ---- */

/* Once the demuxer has given up, only a new header can follow. */
static VtStatus read_to_header(VtRecordings *recordings, VtLiveInput *input, bool *has_lost, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    int64_t given_up_at = recordings->demuxer->position;
    while (find_next_header(recordings) == VT_NOT_FOUND && !pipe->has_ended) {
        if (pipe->end - given_up_at > (int64_t)MAX_UNREAD_MEGABYTES << 20)
            return vt_fail(error, VT_ERROR_DECODE,
                           "its container is damaged, and cannot be read any further");
        VT_TRY(vt_input_receive(input, pipe->end + 1, error));
    }
    *has_lost |= VT_MIN(recordings->next_header, pipe->end) - given_up_at > HARMLESS_UNREAD_BYTES;
    return VT_OK;
}

/* Many intact AVI files have stray bytes between their chunks, so only these two formats are followed. */
static VtStatus look_for_loss(VtRecordings *recordings, VtArrival *arrival, VtError *error) {
    if (!is_format(recordings, "matroska") && !is_format(recordings, "flv"))
        return VT_OK;
    VtExtent extent = {arrival->packet->pos, arrival->packet->size};
    VtContinuity continuity = VT_CONTINUOUS;
    int64_t kept_from = recordings->input->pipe.discarded_before;
    int64_t first_known = kept_from > 0 ? kept_from + KEPT_BYTES_BEFORE_PACKET : 0;
    if (extent.position < first_known)
        return VT_OK;
    if (recordings->last.size && recordings->last.position >= first_known)
        VT_TRY(vt_check_continuity(recordings->demuxer, recordings->last, extent, &continuity, error));
    arrival->follows_loss |= continuity != VT_CONTINUOUS;
    int64_t arrived = VT_MIN(recordings->input->pipe.end, recordings->next_header);
    VT_TRY(vt_check_what_follows(recordings->demuxer, extent, arrived, &continuity, error));
    arrival->packet->flags |= continuity != VT_CONTINUOUS ? AV_PKT_FLAG_CORRUPT : 0;
    return VT_OK;
}

/* The packet is empty if the demuxer has ended, or has been stopped. */
static VtStatus demux(VtRecordings *recordings, AVPacket *packet, VtError *error) {
    recordings->demuxer->interrupt = &recordings->interrupt;
    VtStatus status = vt_demuxer_next(recordings->demuxer, packet, error);
    int64_t end = find_end(recordings);
    if (status != VT_OK && (status != VT_ERROR_CALLBACK || end == VT_NOT_FOUND))
        return status;
    /* The fragments of the next MP4 may give positions from its own start. */
    bool goes_back =
        end != VT_NOT_FOUND && is_format(recordings, "mov") && packet->pos < recordings->last.position;
    if (status != VT_OK || packet->pos + packet->size > end || goes_back)
        av_packet_unref(packet);
    return VT_OK;
}

/* At the end of the recording, the packet is empty. */
static VtStatus read_packet(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival,
                            VtError *error) {
    AVPacket *packet = arrival->packet;
    const VtFragments *fragments = &recordings->fragments;
    bool has_resumed;
    if (has_grown_old(recordings) && !fragments->is_broken)
        VT_TRY(resume_at_fragment(recordings, recordings->last.position, &has_resumed, error));
    VT_TRY(demux(recordings, packet, error));
    for (has_resumed = true; !packet->size && fragments->is_broken && has_resumed;) {
        VT_TRY(resume_at_fragment(recordings, fragments->last_box + 1, &has_resumed, error));
        arrival->follows_loss |= has_resumed;
        if (has_resumed)
            VT_TRY(demux(recordings, packet, error));
    }
    if (!packet->size)
        return read_to_header(recordings, input, &arrival->follows_loss, error);
    VT_TRY(look_for_loss(recordings, arrival, error));
    recordings->last = (VtExtent){packet->pos, packet->size};
    return VT_OK;
}

VtStatus vt_recordings_next(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival,
                            VtError *error) {
    if (recordings->container)
        VT_TRY(read_packet(recordings, input, arrival, error));
    /* In a zeroed one, the next header is the first. */
    while (!arrival->packet->size && recordings->next_header != VT_NOT_FOUND) {
        arrival->begins_stream = true;
        VT_TRY(open_recording(recordings, input, recordings->next_header, error));
        VT_TRY(read_packet(recordings, input, arrival, error));
    }
    const AVPacket *packet = arrival->packet;
    if (!packet->size || !recordings->demuxer)
        return VT_OK;
    AVRational time_base = {input->stream.info.time_base_num, input->stream.info.time_base_den};
    arrival->pts_seconds = vt_to_seconds(packet->pts, time_base);
    arrival->dts_seconds = vt_to_seconds(packet->dts, time_base);
    arrival->duration_seconds = packet->duration > 0 ? vt_to_seconds(packet->duration, time_base) : NAN;
    int64_t needed = packet->pos >= 0 ? packet->pos : recordings->demuxer->position;
    vt_pipe_discard_before(&input->pipe, needed - KEPT_BYTES_BEFORE_PACKET);
    return VT_OK;
}

void vt_recordings_clear(VtRecordings *recordings) {
    vt_demuxer_free(recordings->demuxer);
    vt_container_free(recordings->container);
    vt_fragments_clear(&recordings->fragments);
    *recordings = (VtRecordings){.format = recordings->format};
}
