/* Allocates decoded frames from the process's pool (see the note "Memory"). FFmpeg's own pools are freed with
 * each codec, so a loader that opens a file for every sample would fault in and clear every frame's pages
 * each time. */
#ifndef VT_MEDIA_CODEC_FRAME_POOL_H
#define VT_MEDIA_CODEC_FRAME_POOL_H

#include "media/ffmpeg/compat.h"

/* Call this before the codec is opened. It does nothing for codecs that may expect zeroed memory. Unless
 * `latest` is NULL, it is made to refer to each new frame's memory, and the codec must have no frame threads.
 */
void vt_use_pooled_frames(AVCodecContext *context, AVBufferRef **latest);

/* Call this instead for a codec whose frames must begin black, so that damage looks the same each time. */
void vt_use_black_frames(AVCodecContext *context);

/* Flags a frame as corrupt if the decoder left part of it unwritten. That part would show whatever picture
 * the memory held before, and several of FFmpeg's decoders do not report it. */
void vt_flag_if_unfinished(const AVCodecContext *context, AVFrame *frame);
/* Tells the same of memory from the pool. */
bool vt_is_unfinished(const AVBufferRef *picture);

#endif
