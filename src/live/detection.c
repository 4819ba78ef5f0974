#include "live/detection.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"
#include "live/transport.h"
#include "media/bitstream/start_code.h"

enum { SIGNATURE_BYTES = 12, PROBED_BYTES = 64 << 10, MAX_SEARCHED_MEGABYTES = 64 };
enum { START_CODE_PREFIX = 0x100, HEVC_VPS = 32 << 1, SEQUENCE_HEADER = 0xB3, PACK_HEADER = 0xBA };

VtStatus vt_live_format_named(VtLiveFormat *format, const char *name, VtError *error) {
    static const struct {
        const char *names;
        VtLiveFormat format;
    } own[] = {{"mpegts,ts", {VT_LIVE_TRANSPORT}},
               {"mjpeg,mpjpeg,jpeg_pipe", {VT_LIVE_JPEG}},
               {"h264", {VT_LIVE_RAW, AV_CODEC_ID_H264}},
               {"hevc,h265", {VT_LIVE_RAW, AV_CODEC_ID_HEVC}},
               {"mpegvideo", {VT_LIVE_RAW, AV_CODEC_ID_MPEG2VIDEO}},
               {"m4v", {VT_LIVE_RAW, AV_CODEC_ID_MPEG4}}};
    for (size_t i = 0; i < VT_COUNT_OF(own); i++) {
        if (av_match_name(name, own[i].names)) {
            *format = own[i].format;
            return VT_OK;
        }
    }
    *format = (VtLiveFormat){VT_LIVE_CONTAINER,
                             .demuxer = av_find_input_format(strcmp(name, "mkv") == 0 ? "matroska" : name)};
    if (format->demuxer)
        return VT_OK;
    return vt_fail(
        error, VT_ERROR_ARGUMENT,
        "the format '%.40s' is unknown: the usual ones are mpegts, matroska, mp4, flv, mjpeg, h264 "
        "and hevc",
        name);
}

/* ---- The start of a stream ---- */

static const char *by_signature(const uint8_t *data) {
    static const struct {
        int offset;
        const char *bytes, *name;
    } signatures[] = {{0, "\x1A\x45\xDF\xA3", "matroska"},
                      {0, "FLV\x01", "flv"},
                      {0, "DKIF", "ivf"},
                      {0, "\xFF\xD8\xFF", "mjpeg"},
                      {4, "ftyp", "mp4"},
                      {4, "styp", "mp4"},
                      {4, "moov", "mp4"},
                      {4, "moof", "mp4"}};
    for (size_t i = 0; i < VT_COUNT_OF(signatures); i++)
        if (memcmp(data + signatures[i].offset, signatures[i].bytes, strlen(signatures[i].bytes)) == 0)
            return signatures[i].name;
    return AV_RB32(data) == (START_CODE_PREFIX | PACK_HEADER) ? "mpeg" : NULL;
}

/* A raw stream is recognised by its parameter sets instead, since MPEG-TS holds the same bytes. */
static const char *by_probing(const uint8_t *data, int size) {
    AVProbeData probe = {.filename = "", .buf = (uint8_t *)data, .buf_size = size};
    int score;
    const AVInputFormat *format = av_probe_input_format3(&probe, true, &score);
    bool is_sure = format && score >= AVPROBE_SCORE_EXTENSION;
    return is_sure && !av_match_name(format->name, "h264,hevc,mpegvideo") ? format->name : NULL;
}

/* ---- The middle of a stream ---- */

/* A slice of MPEG-2 can have the same first byte, so the three after it are checked too. */
static bool is_h264_sps(const uint8_t *unit) {
    enum { TYPE_MASK = 0x9F, SPS = 7, RESERVED_ZERO_2BITS = 3, LOWEST_LEVEL = 9, HIGHEST_LEVEL = 62 };
    static const uint8_t profiles[] = {44, 66, 77, 88, 100, 110, 122, 244};
    return (unit[0] & TYPE_MASK) == SPS && unit[0] != SPS && memchr(profiles, unit[1], sizeof profiles) &&
           !(unit[2] & RESERVED_ZERO_2BITS) && unit[3] >= LOWEST_LEVEL && unit[3] <= HIGHEST_LEVEL &&
           (unit[3] == LOWEST_LEVEL || unit[3] % 10 <= 3);
}

static const char *by_start_code(const uint8_t *unit) {
    if (is_h264_sps(unit))
        return "h264";
    /* These are vps_reserved_0xffff_16bits. */
    if (unit[0] == HEVC_VPS && unit[4] == 0xFF && unit[5] == 0xFF)
        return "hevc";
    /* Each of these has a marker bit. */
    if (unit[0] == SEQUENCE_HEADER && unit[7] & 0x20)
        return "mpegvideo";
    return unit[0] == PACK_HEADER && unit[3] & 1 << 2 ? "mpeg" : NULL;
}

/* Looks for a place where decoding can begin, among those that begin at `from` or later. */
static const char *by_entry_point(const uint8_t *data, int from, int size) {
    const char *name = NULL;
    for (int at = from; !name && (at = vt_after_start_code(data, at, size)) < size;)
        name = by_start_code(data + at);
    /* A JPEG follows another, or the header of a part of a multipart body. */
    static const char *const jpeg_starts[] = {"\xFF\xD9\xFF\xD8\xFF", "\r\n\xFF\xD8\xFF"};
    for (size_t i = 0; i < VT_COUNT_OF(jpeg_starts) && !name; i++)
        if (memmem(data + from, (size_t)(size - from), jpeg_starts[i], strlen(jpeg_starts[i])))
            name = "mjpeg";
    return name;
}

/* ---- Both ---- */

static const char *recognise(const VtPipe *pipe, int searched) {
    const uint8_t *data = vt_pipe_at(pipe, 0);
    int size = (int)pipe->end, stride;
    const char *name = by_signature(data);
    if (name)
        return name;
    if (vt_find_transport_packet(data, VT_MIN(size, VT_TS_SEARCHED_BYTES), &stride) >= 0)
        return "mpegts";
    /* Too few bytes may still turn out to be MPEG-TS. */
    bool is_short = size < VT_TS_SEARCHED_BYTES && !pipe->has_ended;
    if (is_short && vt_may_begin_transport_stream(data, size))
        return NULL;
    name = searched < PROBED_BYTES ? by_probing(data, size) : NULL;
    int from = searched < VT_TS_SEARCHED_BYTES ? 0 : searched - SIGNATURE_BYTES;
    return name ? name : by_entry_point(data, from, size);
}

VtStatus vt_live_format_detect(VtLiveFormat *format, VtLiveInput *input, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    VT_TRY(vt_input_receive(input, SIGNATURE_BYTES, error));
    if (pipe->end == 0)
        return vt_fail(error, VT_ERROR_OPEN, "it ended before its first byte");
    for (int searched = 0; searched < MAX_SEARCHED_MEGABYTES << 20;) {
        const char *name = recognise(pipe, searched);
        if (name) {
            char first[32]; /* A demuxer may have several names. */
            av_strlcpy(first, name, VT_MIN(strcspn(name, ",") + 1, sizeof first));
            return vt_live_format_named(format, first, error);
        }
        if (pipe->has_ended)
            break;
        searched = (int)pipe->end;
        VT_TRY(vt_input_receive(input, searched + 1, error));
    }
    return vt_fail(error, VT_ERROR_OPEN,
                   "it is in no format that can be recognised; Matroska, WebM, MP4 and FLV must be read from "
                   "their first byte");
}
