#include "media/ffmpeg/log.h"

#include <pthread.h>
#include <string.h>

/* This lies past the most verbose level, but within the byte that FFmpeg keeps a level in. */
enum { SILENCING_OFFSET = 128 };

int vt_log_level_offset(void) {
    const char *asked = getenv("VIDTENSOR_FFMPEG_LOG");

    return asked && *asked && *asked != '0' ? 0 : SILENCING_OFFSET;
}

AVCodecContext *vt_quiet_context(const AVCodec *codec, const AVCodecParameters *parameters) {
    AVCodecContext *context = avcodec_alloc_context3(codec);
    if (context && avcodec_parameters_to_context(context, parameters) < 0)
        avcodec_free_context(&context);
    if (context)
        context->log_level_offset = vt_log_level_offset();
    return context;
}

/* A format context has no log_level_offset field, but its class can name any int in it to serve as one. We
 * keep that int in the bytes of `opaque`, which belongs to the application, so that no demuxer or muxer acts
 * on it. */
static AVClass quiet_class;

static void make_quiet_class(void) {
    quiet_class = *avformat_get_class();
    quiet_class.log_level_offset_offset = offsetof(AVFormatContext, opaque);
}

AVFormatContext *vt_quiet_format(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_quiet_class);
    AVFormatContext *format = avformat_alloc_context();
    if (format) {
        format->av_class = &quiet_class;
        int offset = vt_log_level_offset();
        memcpy((void *)&format->opaque, &offset, sizeof offset);
    }
    return format;
}
