/* Keeps FFmpeg from printing. Its log level and callback belong to the whole process, and other libraries may
 * have set them. So each context of ours adds an offset to the level of its own messages instead. */
#ifndef VT_MEDIA_FFMPEG_LOG_H
#define VT_MEDIA_FFMPEG_LOG_H

#include "media/ffmpeg/compat.h"

/* Returns that offset, which is 0 when the environment variable VIDTENSOR_FFMPEG_LOG is set. */
int vt_log_level_offset(void);

/* Returns a silenced context that holds a stream's parameters, for a decoder or a parser. Returns NULL when
 * out of memory. */
AVCodecContext *vt_quiet_context(const AVCodec *codec, const AVCodecParameters *parameters);

/* Returns a silenced context for a demuxer or a muxer, or NULL when out of memory. Leave its `opaque` field
 * alone. */
AVFormatContext *vt_quiet_format(void);

#endif
