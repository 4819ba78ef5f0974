/* Keeps FFmpeg from printing. A shared FFmpeg's log level and callback belong to the whole process, and other
 * libraries may have set them. So each context of ours adds an offset to the level of its own messages
 * instead, which misses the few messages that name no context or one that FFmpeg made.
 *
 * The build defines VT_PRIVATE_FFMPEG if FFmpeg is linked in with hidden symbols, as in the wheel. Nobody
 * else can use that FFmpeg, so its level is set too, which silences those messages as well. */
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
