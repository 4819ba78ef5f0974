#include "demux/ffmpeg.h"

#include "vidtensor.h"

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
