/* libavformat on top of a VtSource. It reads that source and nothing else, and gives whole packets of one
 * stream. One thread at a time may use a demuxer. */
#ifndef VT_MEDIA_CONTAINER_DEMUXER_H
#define VT_MEDIA_CONTAINER_DEMUXER_H

#include "base/limits.h"
#include "media/container/mp4_boxes.h"
#include "media/container/mp4_guard.h"
#include "media/ffmpeg/compat.h"
#include "media/source/read_ahead.h"

/* Says how a container's bytes become one packet for each picture. libavformat's probing decodes and logs in
 * ways that we cannot control, so it is used only for containers that we know nothing else about. */
typedef enum VtFraming {
    VT_FRAMING_STORED,     /* The container stores one packet for each picture. */
    VT_FRAMING_MULTIPLEX,  /* In MPEG-TS and MPEG-PS, our own parser splits the packets. */
    VT_FRAMING_ELEMENTARY, /* In a raw stream it does too, and the packets lie end to end in the file. */
    VT_FRAMING_PROBED,     /* libavformat probes, parses and fills in timestamps. */
} VtFraming;

typedef enum VtBreak {
    VT_BREAK_NONE,
    VT_BREAK_JOIN, /* One recording ends, and another begins. */
    VT_BREAK_LOSS, /* Packets may be lost. */
} VtBreak;

/* What vt_check_continuity remembers from call to call. */
typedef struct VtWalkMemory {
    int64_t cluster_end; /* The latest Matroska cluster ends here, or it is 0. */
    /* These are the bytes that it last had to read again, with their position and their number. */
    uint8_t bytes[1024];
    int64_t start, size;
} VtWalkMemory;

typedef struct VtDemuxerOptions {
    int64_t max_pixels; /* This bounds what libavformat's probing decodes. */
    int64_t max_frames; /* This bounds what a seekable MP4 may claim, as the note "Claims" describes. */
    bool skips_probing; /* Nothing is decoded, and a stream has only the parameters in the header. */
    bool is_for_sound;  /* libavformat splits the packets into frames, except in an MP4. */
    const AVInputFormat *format; /* If it is NULL, a container detects the format from the content. */
} VtDemuxerOptions;

static inline VtDemuxerOptions vt_demuxer_defaults(void) {
    return (VtDemuxerOptions){.max_pixels = VT_DEFAULT_MAX_PIXELS, .max_frames = VT_DEFAULT_MAX_FRAMES};
}

typedef struct VtDemuxer {
    AVFormatContext *format;
    VtFraming framing;
    const VtInterrupt *interrupt; /* The user sets this before each use. It may be NULL. */

    AVIOContext *io;
    VtReadAhead read_ahead;
    /* These are the next byte to read, and where the present run of sequential reads began. */
    int64_t position, sequential_since;
    /* A failure of the source, or an interrupt, is kept here, because libavformat may mistake it for the end
     * of the file. */
    VtError failure;
    VtMp4Guard guard;
    bool is_guarded;
    VtBytes replayed; /* What is left of these bytes is read before those at `position`. */

    int stream_index;
    bool skips_payloads;
    /* This counts the selected stream's packets so far, including empty ones. */
    int packets_given;
    VtWalkMemory walked;

    /* The rest is for containers whose packets our own parser splits. */
    AVCodecParserContext *parser;
    AVCodecContext *parser_context;
    AVPacket *unparsed;
    int64_t parsed_bytes;
    bool input_ended;
    /* These count the parser's input, as `parsed_bytes` counts its output. They give the span that is known
     * to be damaged, and the place of the next break, or 0. */
    int64_t fed_bytes, damage_start, damage_end, break_at;
    VtBreak next_break;
    VtBreak last_break; /* This lies just before the packet that was given last. */
} VtDemuxer;

/* If `input_format` is NULL, the format is detected from the content. The source is borrowed. */
VtStatus vt_demuxer_open(VtDemuxer **demuxer, VtSource *source, const AVInputFormat *input_format,
                         VtDemuxerOptions options, const VtInterrupt *interrupt, VtError *error);
/* Opens a fragmented MP4 as if the fragment at `position` followed its header. Both the source and the header
 * are borrowed. */
VtStatus vt_demuxer_open_at_fragment(VtDemuxer **demuxer, VtSource *source, VtBytes header, int64_t position,
                                     const VtInterrupt *interrupt, VtError *error);
void vt_demuxer_free(VtDemuxer *demuxer);

/* Lets libavformat probe a demuxer that was opened with `skips_probing`, if its format needs that. */
VtStatus vt_demuxer_probe(VtDemuxer *demuxer, int64_t max_pixels, VtError *error);

/* Reports the failure that the demuxer has kept, if there is one. */
static inline VtStatus vt_demuxer_failure(const VtDemuxer *demuxer, VtError *error) {
    if (demuxer->failure.status != VT_OK)
        *error = demuxer->failure;
    return demuxer->failure.status;
}

bool vt_demuxer_is_mp4(const VtDemuxer *demuxer);
/* Returns true if libavformat reads the file as one image, or as several that lie end to end. */
bool vt_demuxer_is_image(const VtDemuxer *demuxer);

/* Reads the next packet of any stream, exactly as libavformat gives it. At the end, `packet->size` is 0. */
VtStatus vt_demuxer_next_any(VtDemuxer *demuxer, AVPacket *packet, VtError *error);

/* Selects the stream that vt_demuxer_next gives. Call it once. */
VtStatus vt_demuxer_select(VtDemuxer *demuxer, int stream_index, const AVCodecParameters *parameters,
                           VtError *error);
/* Does the same for an audio stream, in a demuxer that was opened for sound. */
void vt_demuxer_select_sound(VtDemuxer *demuxer, int stream_index);
/* Makes an MP4's packets come with their true positions, sizes, times and flags, but without reading their
 * data, which holds garbage. Call it before any packet is read. */
void vt_demuxer_skip_payloads(VtDemuxer *demuxer);
/* Reads the next picture of the selected stream. One that is known to be damaged has AV_PKT_FLAG_CORRUPT. At
 * the end, `packet->size` is 0. */
VtStatus vt_demuxer_next(VtDemuxer *demuxer, AVPacket *packet, VtError *error);

typedef enum VtSeekUnit { VT_SEEK_TIMESTAMP, VT_SEEK_BYTE } VtSeekUnit;

/* Seeks to roughly that place, or returns false. Only the packets that follow tell where it landed. */
bool vt_demuxer_seek(VtDemuxer *demuxer, VtSeekUnit unit, int64_t target);

#endif
