#include "media/container/demuxer.h"

#include <libavutil/avstring.h>
#include <pthread.h>

#include "base/error.h"
#include "base/util.h"
#include "media/container/diagnosis.h"
#include "media/container/images.h"
#include "media/container/raw_stream.h"
#include "media/ffmpeg/log.h"

enum { IO_BUFFER_SIZE = 64 << 10, SHORT_READ_SIZE = 16 << 10 };

/* These formats refer to other files or addresses, or display any text file as video. */
static const char refused_formats[] =
    "hls,applehttp,dash,concat,imf,sdp,rtp,rtsp,avisynth,vapoursynth,vobsub,dvdvideo,"
    "webm_dash_manifest,image2,mlv,tty,bin,xbin,adf,idf";

/* ---- Input ---- */

static bool is_in_buffer(const VtDemuxer *demuxer, const uint8_t *data) {
    return (uintptr_t)data - (uintptr_t)demuxer->io->buffer < (uintptr_t)demuxer->io->buffer_size;
}

/* Returns true if a read lies within the sample that is being fetched, and not in a fragment's header. */
static bool is_payload(const VtDemuxer *demuxer, const uint8_t *data, int size) {
    if (is_in_buffer(demuxer, data))
        return false;
    const AVIndexEntry *entry =
        avformat_index_get_entry(demuxer->format->streams[demuxer->stream_index], demuxer->packets_given);
    return entry && entry->pos >= 0 && demuxer->position >= entry->pos &&
           demuxer->position - entry->pos <= entry->size - size;
}

static VtStatus read_from_source(VtDemuxer *demuxer, uint8_t *data, int64_t size, int64_t *got,
                                 VtError *error) {
    /* Reading ahead by as much as has been read in a row wastes at most half of the bytes. */
    int64_t horizon = demuxer->position + (demuxer->position - demuxer->sequential_since);
    /* The whole buffer is filled only while many packets are read in a row. */
    bool is_scanning = demuxer->packets_given > 0 && !demuxer->skips_payloads &&
                       horizon - demuxer->position >= IO_BUFFER_SIZE;
    /* The guard has prefetched the boxes that will be read. */
    if (!is_scanning && demuxer->is_guarded && vt_source_can_prefetch(demuxer->read_ahead.source))
        horizon = demuxer->position;
    if (!is_scanning && is_in_buffer(demuxer, data))
        size = VT_MIN(size, SHORT_READ_SIZE);
    VT_TRY(vt_poll(demuxer->interrupt, error));
    VT_TRY(vt_source_wait(demuxer->read_ahead.source, demuxer->position, &size, demuxer->interrupt, error));
    VT_TRY(vt_read_ahead_read(&demuxer->read_ahead, data, demuxer->position, size, horizon, got, error));
    if (!demuxer->is_guarded)
        return VT_OK;
    return vt_mp4_guard_check(&demuxer->guard, &demuxer->read_ahead, data, demuxer->position, *got,
                              demuxer->interrupt, error);
}

static int replay_header(VtDemuxer *demuxer, uint8_t *data, int size) {
    VtBytes *header = &demuxer->replayed;
    size = (int)VT_MIN(size, header->size);
    memcpy(data, header->data, (size_t)size);
    header->data += size;
    header->size -= size;
    return size;
}

static int read_bytes(void *opaque, uint8_t *data, int size) {
    VtDemuxer *demuxer = opaque;
    if (demuxer->replayed.size > 0)
        return replay_header(demuxer, data, size);
    /* A fragment may give its samples' positions from the start of the stream. */
    if (demuxer->replayed.data)
        demuxer->io->pos = demuxer->position;
    int64_t got = size;
    if (demuxer->skips_payloads && is_payload(demuxer, data, size)) {
        demuxer->sequential_since = demuxer->position + size;
    } else if (demuxer->failure.status != VT_OK ||
               read_from_source(demuxer, data, size, &got, &demuxer->failure) != VT_OK) {
        return AVERROR(EIO);
    }
    demuxer->position += got;
    return got ? (int)got : AVERROR_EOF;
}

static int64_t seek_bytes(void *opaque, int64_t offset, int whence) {
    VtDemuxer *demuxer = opaque;
    if (whence & AVSEEK_SIZE)
        return vt_source_size(demuxer->read_ahead.source);
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0 || offset > VT_MAX_POSITION)
        return AVERROR(EINVAL);
    if (offset < demuxer->position || offset - demuxer->position > SHORT_READ_SIZE)
        demuxer->sequential_since = offset;
    demuxer->position = offset;
    return offset;
}

static int refuse_to_open(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                          AVDictionary **options) {
    (void)format, (void)io, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

/* ---- Opening ---- */

static const AVInputFormat *mp4;

static void set_up(void) { mp4 = av_find_input_format("mov"); }

static VtStatus allocate(VtDemuxer *demuxer, VtError *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    bool is_seekable = vt_source_is_seekable(demuxer->read_ahead.source);
    uint8_t *buffer = av_malloc(IO_BUFFER_SIZE);
    if (buffer)
        demuxer->io = avio_alloc_context(buffer, IO_BUFFER_SIZE, 0, demuxer, read_bytes, NULL,
                                         is_seekable ? seek_bytes : NULL);
    if (!demuxer->io)
        av_free(buffer);
    AVFormatContext *format = demuxer->format = vt_quiet_format();
    if (!demuxer->io || !format)
        return vt_fail_memory(error);
    format->pb = demuxer->io;
    format->flags |= AVFMT_FLAG_CUSTOM_IO;
    format->io_open = refuse_to_open;
    format->protocol_whitelist = av_strdup("none");
    return format->protocol_whitelist ? VT_OK : vt_fail_memory(error);
}

/* The name of the file plays no part, because extensions are often wrong. */
static VtStatus find_input_format(VtDemuxer *demuxer, const AVInputFormat **input_format, VtError *error) {
    uint8_t start[8]; /* An MP4 begins with the size and the type of its ftyp box. */
    int64_t got = 1;
    VT_TRY(vt_source_wait(demuxer->read_ahead.source, sizeof start - 1, &got, demuxer->interrupt, error));
    VT_TRY(vt_read_ahead_read(&demuxer->read_ahead, start, 0, sizeof start, SHORT_READ_SIZE, &got, error));
    if (got == 0)
        return vt_fail(error, VT_ERROR_OPEN, "the file is empty");
    /* Trying every format takes longer than opening a small MP4. */
    if (got == sizeof start && memcmp(start + 4, "ftyp", 4) == 0)
        *input_format = mp4;
    if (*input_format)
        return VT_OK;
    if (av_probe_input_buffer2(demuxer->io, input_format, "", demuxer->format, 0, 0) < 0) {
        VT_TRY(vt_demuxer_failure(demuxer, error));
        if (vt_source_is_seekable(demuxer->read_ahead.source)) {
            VT_TRY(vt_probe_raw_stream(demuxer->read_ahead.source, input_format, error));
            if (*input_format)
                return VT_OK;
            VT_TRY(vt_check_single_image(demuxer->read_ahead.source, error));
        }
        vt_error_set(error, VT_ERROR_OPEN, "it is not in a video format that FFmpeg knows");
        return vt_diagnose(demuxer->read_ahead.source, error);
    }
    return VT_OK;
}

static VtFraming framing_of(const AVInputFormat *input_format) {
    static const struct {
        const char *name;
        VtFraming framing;
    } known[] = {
        {"mov", VT_FRAMING_STORED},     {"matroska", VT_FRAMING_STORED},     {"avi", VT_FRAMING_STORED},
        {"flv", VT_FRAMING_STORED},     {"ivf", VT_FRAMING_STORED},          {"mpegts", VT_FRAMING_MULTIPLEX},
        {"mpeg", VT_FRAMING_MULTIPLEX}, {"h264", VT_FRAMING_ELEMENTARY},     {"hevc", VT_FRAMING_ELEMENTARY},
        {"m4v", VT_FRAMING_ELEMENTARY}, {"mpegvideo", VT_FRAMING_ELEMENTARY}};
    for (size_t i = 0; i < VT_COUNT_OF(known); i++)
        if (av_match_name(known[i].name, input_format->name))
            return known[i].framing;
    return VT_FRAMING_PROBED;
}

/* A failure to probe is not reported here. It appears later, as a stream that cannot be decoded. */
VtStatus vt_demuxer_probe(VtDemuxer *demuxer, int64_t max_pixels, VtError *error) {
    if (demuxer->framing != VT_FRAMING_PROBED)
        return VT_OK;
    unsigned count = demuxer->format->nb_streams;
    AVDictionary **options = (AVDictionary **)vt_array_new(count, sizeof(AVDictionary *));
    if (!options)
        return vt_fail_memory(error);
    for (unsigned i = 0; i < count; i++) {
        av_dict_set_int(&options[i], "log_level_offset", vt_log_level_offset(), 0);
        av_dict_set_int(&options[i], "max_pixels", vt_padded_max_pixels(max_pixels), 0);
    }
    avformat_find_stream_info(demuxer->format, options);
    for (unsigned i = 0; i < count; i++)
        av_dict_free(&options[i]);
    free((void *)options);
    return vt_demuxer_failure(demuxer, error);
}

/* Finding the format may have read some bytes already, and libavformat will not ask for those again. */
static VtStatus start_guard(VtDemuxer *demuxer, int64_t max_frames, VtError *error) {
    demuxer->is_guarded = true;
    demuxer->guard.max_frames = max_frames;
    return vt_mp4_guard_check(&demuxer->guard, &demuxer->read_ahead, NULL, 0, demuxer->position,
                              demuxer->interrupt, error);
}

static VtStatus fail_header(const VtDemuxer *demuxer, const AVInputFormat *input_format, int result,
                            VtError *error) {
    const char *hint = "";
    if (input_format == mp4)
        hint =
            "; the table of contents (moov) is missing or damaged, as in an unfinished recording or download";
    else if (avio_feof(demuxer->io))
        hint = "; the file ends too soon, as in an unfinished recording or download";
    vt_error_set(error, VT_ERROR_OPEN, "its header cannot be read: %s%s", av_err2str(result), hint);
    return vt_diagnose(demuxer->read_ahead.source, error);
}

static VtStatus open_input(VtDemuxer *demuxer, const AVInputFormat *input_format, VtDemuxerOptions options,
                           VtError *error) {
    VT_TRY(allocate(demuxer, error));
    if (!input_format)
        VT_TRY(find_input_format(demuxer, &input_format, error));
    if (av_match_name(input_format->name, refused_formats) || input_format->flags & AVFMT_NOFILE)
        return vt_fail(error, VT_ERROR_OPEN,
                       "its format (%s) is a playlist, a script or text, not a self-contained video",
                       input_format->name);
    demuxer->framing = framing_of(input_format);
    if (demuxer->framing != VT_FRAMING_PROBED)
        demuxer->format->flags |=
            AVFMT_FLAG_NOFILLIN | (options.is_for_sound && input_format != mp4 ? 0 : AVFMT_FLAG_NOPARSE);
    if (input_format == mp4 && vt_source_is_seekable(demuxer->read_ahead.source))
        VT_TRY(start_guard(demuxer, options.max_frames, error));
    int result = avformat_open_input(&demuxer->format, "", input_format, NULL);
    VT_TRY(vt_demuxer_failure(demuxer, error));
    if (result < 0)
        return fail_header(demuxer, input_format, result, error);
    return options.skips_probing ? VT_OK : vt_demuxer_probe(demuxer, options.max_pixels, error);
}

static VtStatus open_from(VtDemuxer **result, VtDemuxer start, const AVInputFormat *input_format,
                          VtDemuxerOptions options, VtError *error) {
    *result = NULL;
    VtDemuxer *demuxer = malloc(sizeof *demuxer);
    if (!demuxer)
        return vt_fail_memory(error);
    *demuxer = start;
    VtStatus status = open_input(demuxer, input_format, options, error);
    if (status == VT_OK)
        *result = demuxer;
    else
        vt_demuxer_free(demuxer);
    return status;
}

VtStatus vt_demuxer_open(VtDemuxer **demuxer, VtSource *source, const AVInputFormat *input_format,
                         VtDemuxerOptions options, const VtInterrupt *interrupt, VtError *error) {
    VtDemuxer start = {.read_ahead = vt_read_ahead(source), .interrupt = interrupt};
    return open_from(demuxer, start, input_format, options, error);
}

VtStatus vt_demuxer_open_at_fragment(VtDemuxer **demuxer, VtSource *source, VtBytes header, int64_t position,
                                     const VtInterrupt *interrupt, VtError *error) {
    VtDemuxer start = {.read_ahead = vt_read_ahead(source),
                       .interrupt = interrupt,
                       .replayed = header,
                       .position = position};
    return open_from(demuxer, start, av_find_input_format("mov"), vt_demuxer_defaults(), error);
}

void vt_demuxer_free(VtDemuxer *demuxer) {
    if (!demuxer)
        return;
    av_parser_close(demuxer->parser);
    avcodec_free_context(&demuxer->parser_context);
    av_packet_free(&demuxer->unparsed);
    avformat_close_input(&demuxer->format);
    if (demuxer->io)
        av_freep((void *)&demuxer->io->buffer);
    avio_context_free(&demuxer->io);
    vt_read_ahead_clear(&demuxer->read_ahead);
    free(demuxer);
}

bool vt_demuxer_is_mp4(const VtDemuxer *demuxer) { return demuxer->format->iformat == mp4; }

bool vt_demuxer_is_image(const VtDemuxer *demuxer) {
    return strstr(demuxer->format->iformat->name, "_pipe") != NULL;
}
