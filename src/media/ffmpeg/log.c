#include "media/ffmpeg/log.h"

#include <pthread.h>
#include <string.h>

/* This lies past the most verbose level, but within the byte that FFmpeg keeps a level in. */
enum { SILENCING_OFFSET = 128 };

static bool is_log_wanted(void) {
    const char *asked = getenv("VIDTENSOR_FFMPEG_LOG");
    return asked && *asked && *asked != '0';
}

/* This also runs when the library is loaded, because converting a picture uses swscale but makes no context
 * of ours. A panic still gets through, as it is the only explanation of the abort that follows it. */
__attribute__((constructor)) static void set_level_if_private(void) {
#ifdef VT_PRIVATE_FFMPEG
    av_log_set_level(is_log_wanted() ? AV_LOG_INFO : AV_LOG_PANIC);
#endif
}

int vt_log_level_offset(void) {
    set_level_if_private(); /* The variable may have changed since loading. */
    return is_log_wanted() ? 0 : SILENCING_OFFSET;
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
