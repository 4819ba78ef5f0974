#include "live/recordings.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"
#include "media/container/continuity.h"

enum { SAMPLES_PER_DEMUXER = 2048 };
/* The header of a packet's element lies before the packet. */
enum { KEPT_BYTES_BEFORE_PACKET = 4096 };
enum { MAX_UNREAD_MEGABYTES = 32, HARMLESS_UNREAD_BYTES = 64 << 10 };

/* ---- Searching ---- */

/* A box's type comes after its size. */
typedef struct Signature {
    const char *bytes;
    int size, offset;
} Signature;

enum { LONGEST_SIGNATURE = 20 };

static const Signature mp4_fragment = {"moof\0\0\0\x10mfhd", 12, 4};

/* The demuxer of MP4 is called "mov", among other names. */
static bool is_format(const VtRecordings *recordings, const char *name) {
    return av_match_name(name, recordings->format->name);
}

#define NOT_FOUND INT64_MAX

/* Returns the first position from `from` on where the signature begins. */
static int64_t find(const VtPipe *pipe, Signature signature, int64_t from) {
    from = VT_MAX(from, pipe->discarded_before) + signature.offset;
    const uint8_t *found = from < pipe->end ? memmem(vt_pipe_at(pipe, from), (size_t)(pipe->end - from),
                                                     signature.bytes, (size_t)signature.size)
                                            : NULL;
    return found ? from + (found - vt_pipe_at(pipe, from)) - signature.offset : NOT_FOUND;
}

static Signature header_signature(const VtRecordings *recordings) {
    if (is_format(recordings, "mov"))
        return (Signature){"ftyp", 4, 4};
    if (is_format(recordings, "flv"))
        return (Signature){"FLV\x01", 4};
    return is_format(recordings, "matroska") ? (Signature){"\x1A\x45\xDF\xA3", 4} : (Signature){0};
}

/* Four bytes alone would turn up in a picture every few hours. */
static bool confirms_header(const VtRecordings *recordings, const uint8_t *start) {
    enum { EBML_VERSION_ID = 0x4286, ID_BYTES = 4, FLV_HEADER_BYTES = 9 };
    if (is_format(recordings, "mov"))
        return AV_RB24(start) == 0;
    if (is_format(recordings, "flv"))
        return AV_RB32(start + 5) == FLV_HEADER_BYTES;
    return AV_RB16(start + ID_BYTES + 8 - av_log2(start[ID_BYTES])) == EBML_VERSION_ID;
}

/* Searches the bytes that have arrived since the last time. Returns where the next recording begins, or
 * NOT_FOUND. */
static int64_t find_next_header(VtRecordings *recordings) {
    const VtPipe *pipe = &recordings->input->pipe;
    Signature signature = header_signature(recordings);
    if (recordings->next_header != NOT_FOUND || !signature.size || recordings->searched == pipe->end)
        return recordings->next_header;
    int64_t at = VT_MAX(recordings->searched - LONGEST_SIGNATURE, 0);
    do
        at = find(pipe, signature, at + 1);
    while (at != NOT_FOUND && !confirms_header(recordings, vt_pipe_at(pipe, at)));
    recordings->searched = pipe->end;
    return recordings->next_header = at;
}

/* This is the demuxer's interrupt. */
static bool must_stop(void *opaque) {
    VtRecordings *recordings = opaque;
    return vt_is_requested(&recordings->input->interrupt) ||
           find_next_header(recordings) <= recordings->demuxer->position;
}

static int64_t end_of_last(const VtRecordings *recordings) {
    return recordings->last.position + recordings->last.size;
}

/* ---- Opening ---- */

static VtStatus keep_mp4_header(VtRecordings *recordings, VtLiveInput *input, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    for (int64_t at = 0, size;; at += size) {
        VT_TRY(vt_input_receive(input, at + VT_BOX_HEADER_BYTES, error));
        if (at + VT_BOX_HEADER_BYTES > pipe->end)
            return VT_OK;
        size = AV_RB32(vt_pipe_at(pipe, at));
        uint32_t type = AV_RB32(vt_pipe_at(pipe, at) + 4);
        if (type == VT_BOX_TYPE('m', 'd', 'a', 't'))
            return vt_fail(
                error, VT_ERROR_OPEN,
                "it is an MP4 whose index (moov) is at the end, so it cannot be read forwards; give "
                "the whole file to VideoDecoder, or send fragmented MP4 or MPEG-TS");
        if (type == VT_BOX_TYPE('m', 'o', 'o', 'f'))
            return vt_fail(
                error, VT_ERROR_OPEN,
                "it begins with a fragment of an MP4; its initialisation segment (moov) must come first");
        if (size < VT_BOX_HEADER_BYTES)
            return VT_OK;
        if (type != VT_BOX_TYPE('m', 'o', 'o', 'v'))
            continue;
        VT_TRY(vt_input_receive(input, at + size, error));
        recordings->mp4_header_size = VT_MIN(at + size, pipe->end);
        recordings->mp4_header = av_memdup(vt_pipe_at(pipe, 0), (size_t)recordings->mp4_header_size);
        return recordings->mp4_header ? VT_OK : vt_fail_memory(error);
    }
}

static VtStatus open_recording(VtRecordings *recordings, VtLiveInput *input, int64_t position,
                               VtError *error) {
    vt_recordings_clear(recordings);
    vt_pipe_restart_at(&input->pipe, position);
    recordings->input = input;
    recordings->next_header = NOT_FOUND;
    recordings->interrupt = (VtInterrupt){must_stop, recordings};
    if (is_format(recordings, "mov"))
        VT_TRY(keep_mp4_header(recordings, input, error));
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
    if (!recordings->mp4_header || demuxer->packets_given < SAMPLES_PER_DEMUXER)
        return false;
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    const AVIndexEntry *last = avformat_index_get_entry(stream, avformat_index_get_entries_count(stream) - 1);
    return last && last->pos == recordings->last.position;
}

/* The header may list samples of its own, which have long gone by. */
static void skip_listed_samples(VtDemuxer *demuxer, int64_t fragment) {
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    int listed = 0;
    const AVIndexEntry *entry;
    while ((entry = avformat_index_get_entry(stream, listed)) && entry->pos < fragment)
        listed++;
    if (entry && listed > 0)
        av_seek_frame(demuxer->format, demuxer->stream_index, entry->timestamp, AVSEEK_FLAG_ANY);
}

static VtStatus renew_demuxer(VtRecordings *recordings, VtLiveInput *input, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    int64_t fragment, from = end_of_last(recordings);
    while ((fragment = find(pipe, mp4_fragment, from)) == NOT_FOUND && !pipe->has_ended) {
        from = VT_MAX(from, pipe->end - LONGEST_SIGNATURE);
        VT_TRY(vt_input_receive(input, pipe->end + 1, error));
    }
    if (fragment >= find_next_header(recordings))
        return VT_OK;
    vt_demuxer_free(recordings->demuxer);
    VtBytes header = {recordings->mp4_header, 0, recordings->mp4_header_size};
    VT_TRY(vt_demuxer_open_at_fragment(&recordings->demuxer, recordings->container->source, header, fragment,
                                       &input->interrupt, error));
    VT_TRY(vt_demuxer_select(recordings->demuxer, input->stream.info.stream_index, input->stream.parameters,
                             error));
    skip_listed_samples(recordings->demuxer, fragment);
    return VT_OK;
}

/* ---- Reading ---- */

/* Once the demuxer has given up, only a new header can follow. */
static VtStatus read_to_header(VtRecordings *recordings, VtLiveInput *input, bool *has_lost, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    int64_t given_up_at = recordings->demuxer->position;
    while (find_next_header(recordings) == NOT_FOUND && !pipe->has_ended) {
        if (pipe->end - given_up_at > (int64_t)MAX_UNREAD_MEGABYTES << 20)
            return vt_fail(error, VT_ERROR_DECODE,
                           "its container is damaged, and cannot be read any further");
        VT_TRY(vt_input_receive(input, pipe->end + 1, error));
    }
    *has_lost = VT_MIN(recordings->next_header, pipe->end) - given_up_at > HARMLESS_UNREAD_BYTES;
    return VT_OK;
}

/* Many intact AVI files have stray bytes between their chunks, so only these two formats are followed. */
static VtStatus look_for_loss(VtRecordings *recordings, VtArrival *arrival, VtError *error) {
    if (!is_format(recordings, "matroska") && !is_format(recordings, "flv"))
        return VT_OK;
    VtExtent extent = {arrival->packet->pos, arrival->packet->size};
    VtContinuity continuity = VT_CONTINUOUS;
    if (recordings->last.size)
        VT_TRY(vt_check_continuity(recordings->demuxer, recordings->last, extent, &continuity, error));
    arrival->follows_loss |= continuity != VT_CONTINUOUS;
    int64_t arrived = VT_MIN(recordings->input->pipe.end, recordings->next_header);
    VT_TRY(vt_check_what_follows(recordings->demuxer, extent, arrived, &continuity, error));
    arrival->packet->flags |= continuity != VT_CONTINUOUS ? AV_PKT_FLAG_CORRUPT : 0;
    return VT_OK;
}

/* At the end of the recording, the packet is empty. */
static VtStatus read_packet(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival,
                            VtError *error) {
    AVPacket *packet = arrival->packet;
    if (has_grown_old(recordings))
        VT_TRY(renew_demuxer(recordings, input, error));
    recordings->demuxer->interrupt = &recordings->interrupt;
    VtStatus status = vt_demuxer_next(recordings->demuxer, packet, error);
    int64_t header = find_next_header(recordings);
    if (status != VT_OK && (status != VT_ERROR_CALLBACK || header == NOT_FOUND))
        return status;
    /* The fragments of the next MP4 may give positions from its own start. */
    bool goes_back =
        header != NOT_FOUND && is_format(recordings, "mov") && packet->pos < recordings->last.position;
    if (status != VT_OK || !packet->size || packet->pos + packet->size > header || goes_back) {
        av_packet_unref(packet);
        return read_to_header(recordings, input, &arrival->follows_loss, error);
    }
    VT_TRY(look_for_loss(recordings, arrival, error));
    recordings->last = (VtExtent){packet->pos, packet->size};
    return VT_OK;
}

VtStatus vt_recordings_next(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival,
                            VtError *error) {
    if (recordings->container)
        VT_TRY(read_packet(recordings, input, arrival, error));
    /* In a zeroed one, the next header is the first. */
    while (!arrival->packet->size && recordings->next_header != NOT_FOUND) {
        arrival->begins_stream = true;
        VT_TRY(open_recording(recordings, input, recordings->next_header, error));
        VT_TRY(read_packet(recordings, input, arrival, error));
    }
    const AVPacket *packet = arrival->packet;
    AVRational time_base = recordings->container->streams[input->stream.info.stream_index].time_base;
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
    av_free(recordings->mp4_header);
    *recordings = (VtRecordings){.format = recordings->format};
}
