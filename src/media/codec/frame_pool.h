/* Decoded frames in memory from the process's pool (the note "Memory"). FFmpeg's own pools end with each
 * codec, so a loader that opens a file per sample would fault in and clear every frame's pages each time. */
#ifndef VT_MEDIA_CODEC_FRAME_POOL_H
#define VT_MEDIA_CODEC_FRAME_POOL_H

#include "media/ffmpeg/compat.h"

/* Before the codec is opened. It does nothing for codecs that may expect cleared memory. */
void vt_use_pooled_frames(AVCodecContext *context);

/* Flags a frame as corrupt if the decoder left part of it unwritten. That part would show whatever picture
 * the memory held before, and FFmpeg's HEVC decoder does not say so. */
void vt_flag_if_unfinished(const AVCodecContext *context, AVFrame *frame);

#endif
