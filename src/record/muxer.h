/* An encoder, and the Matroska file that its packets go to. */
#ifndef VT_RECORD_MUXER_H
#define VT_RECORD_MUXER_H

#include "base/error.h"
#include "media/ffmpeg/compat.h"

/* Zero it and set `descriptor` before opening. It must not move once it is open. */
typedef struct VtMuxer {
    int descriptor; /* borrowed */
    int64_t position, frame_count;
    int system_errno;
    AVCodecContext *encoder;
    AVPacket *packet;
    AVIOContext *io;
    AVFormatContext *format;
} VtMuxer;

/* Opens it for frames with the size, format and colour tags of `model`. The codec is MJPEG, FFVHuff,
 * MPEG-4 or raw video. */
VtStatus vt_muxer_open(VtMuxer *muxer, enum AVCodecID codec, const AVFrame *model, int fps, VtError *error);
/* Overwrites the frame's time and quality. */
VtStatus vt_muxer_add(VtMuxer *muxer, AVFrame *frame, VtError *error);
VtStatus vt_muxer_finish(VtMuxer *muxer, VtError *error);
void vt_muxer_clear(VtMuxer *muxer);

#endif
