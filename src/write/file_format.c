#include "write/file_format.h"

#include <libavutil/avstring.h>

#include "base/util.h"

/* Matroska counts milliseconds. GIF counts hundredths of a second, and browsers turn a delay of one into ten.
 */
enum { MATROSKA_MAX_FPS = 1000, GIF_MAX_FPS = 50 };

/* Matroska gets FLAC because older versions of FFmpeg do not state the delay of AAC there. */
static const VtFileFormat formats[] = {
    {"mp4", "h264,hevc,av1,vp9,mpeg4", .sound_encoder = "aac", .has_colour_tags = true},
    {"gif", "gif", .max_fps = GIF_MAX_FPS},
    {"matroska", "h264,hevc,av1,vp9,vp8,ffv1,mpeg4,mjpeg,prores,ffvhuff,rawvideo", .sound_encoder = "flac",
     .max_fps = MATROSKA_MAX_FPS, .has_colour_tags = true},
    {"webm", "vp9,vp8,av1", .sound_encoder = "libopus", .max_fps = MATROSKA_MAX_FPS, .has_colour_tags = true},
    {"mov", "h264,hevc,mpeg4,mjpeg,prores", .sound_encoder = "aac", .has_colour_tags = true},
    {"mpegts", "h264,hevc", .sound_encoder = "aac"},
    {"avi", "mpeg4,mjpeg,ffv1,h264", .sound_encoder = "pcm_s16le"},
    {"wav", "", .sound_encoder = "pcm_s16le"},
    {"flac", "", .sound_encoder = "flac"},
    {"ipod", "", .sound_encoder = "aac"},
    {"adts", "", .sound_encoder = "aac"},
    {"opus", "", .sound_encoder = "libopus"},
    {"ogg", "", .sound_encoder = "libvorbis"},
    {"mp3", "", .sound_encoder = "libmp3lame"},
};

static bool holds(const VtFileFormat *format, enum AVCodecID codec) {
    return codec == AV_CODEC_ID_NONE || av_match_name(avcodec_get_name(codec), format->codecs);
}

VtStatus vt_file_format_find(const VtFileFormat **result, const char *name, enum AVCodecID codec,
                             VtError *error) {
    const VtFileFormat *named = NULL, *usual = NULL;
    for (const VtFileFormat *format = formats; format < formats + VT_COUNT_OF(formats); format++) {
        if (!av_guess_format(format->name, NULL, NULL))
            continue;
        if (name && strcmp(name, format->name) == 0)
            named = format;
        if (!usual && holds(format, codec))
            usual = format;
    }
    if (name && !named)
        return vt_fail(error, VT_ERROR_ARGUMENT, "this FFmpeg cannot write the format %s", name);
    if (!usual)
        return vt_fail(error, VT_ERROR_ARGUMENT, "no format can hold %s", avcodec_get_name(codec));
    if (named && !holds(named, codec))
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s cannot hold %s: write %s, or choose a codec from %s",
                       name, avcodec_get_name(codec), usual->name, named->codecs);
    *result = named ? named : usual;
    return VT_OK;
}

enum AVCodecID vt_file_format_default_codec(const VtFileFormat *format) {
    char first[16];
    av_strlcpy(first, format->codecs, strcspn(format->codecs, ",") + 1);
    return avcodec_descriptor_get_by_name(first)->id;
}
