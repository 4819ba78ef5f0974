#include "media/ffmpeg/compat.h"

#include <pthread.h>

#include "core.h"

const char *vt_ffmpeg_version(void) { return av_version_info(); }

int vt_log_level_offset(void) {
    const char *asked = getenv("VIDTENSOR_FFMPEG_LOG");
    /* Past the most verbose level, but within the byte that FFmpeg keeps a level in. */
    return asked && *asked && *asked != '0' ? 0 : 128;
}

AVCodecContext *vt_quiet_context(const AVCodec *codec, const AVCodecParameters *parameters) {
    AVCodecContext *context = avcodec_alloc_context3(codec);
    if (context && avcodec_parameters_to_context(context, parameters) < 0)
        avcodec_free_context(&context);
    if (context)
        context->log_level_offset = vt_log_level_offset();
    return context;
}

/* A format context has no log_level_offset, but its class can name any int to serve as one. We lend it a
 * field that only muxers of audio read. */
static AVClass quiet_class;

static void make_quiet_class(void) {
    quiet_class = *avformat_get_class();
    quiet_class.log_level_offset_offset = offsetof(AVFormatContext, audio_preload);
}

AVFormatContext *vt_quiet_format(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_quiet_class);
    AVFormatContext *format = avformat_alloc_context();
    if (format) {
        format->av_class = &quiet_class;
        format->audio_preload = vt_log_level_offset();
    }
    return format;
}
