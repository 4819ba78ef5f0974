/* Note: NVDEC.
 *
 * It is reached through FFmpeg's own decoders, with their CUDA hwaccel, so packets, tags and checks are those
 * of the CPU. It serves only for codecs whose standard fixes every bit of the picture, so that a frame is the
 * same either way.
 *
 * Making a hardware decoder takes far longer than a short read. So a codec context outlives its video, in a
 * small pool, and goes on with the next one that has the very same parameters. */
#ifndef VT_MEDIA_CODEC_NVDEC_H
#define VT_MEDIA_CODEC_NVDEC_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* Surfaces beyond those that the codec needs for itself. */
enum { VT_NVDEC_SPARE_SURFACES = 4 };

/* FFmpeg's decoder for the stream on NVDEC. A refusal is a VT_ERROR_OPEN that gives just the reason, here
 * and below. */
VtStatus vt_nvdec_find(const AVCodec **codec, const VtVideoStream *stream, const VtIndex *index,
                       VtError *error);
/* Before the context is opened. */
VtStatus vt_nvdec_attach(AVCodecContext *context, const VtGpu *gpu, const VtIndex *index, VtError *error);
/* After each attempt to receive from it. `frame` is NULL if none came. */
VtStatus vt_nvdec_check(const AVCodecContext *context, AVFrame *frame, VtError *error);
/* Completes the image of a frame that has passed that check. */
void vt_nvdec_describe(VtImage *image, const AVFrame *frame);
/* The format that the CPU would have decoded it to. */
const AVPixFmtDescriptor *vt_nvdec_coded_format(const AVFrame *frame);

/* Takes over a sound context. `epoch` is that of its tags. */
void vt_nvdec_put_aside(AVCodecContext *context, int64_t epoch, const VtGpu *gpu, const VtVideoStream *stream,
                        const VtIndex *index);
/* A context that was put aside and suits the stream, or NULL. */
AVCodecContext *vt_nvdec_take_up(int64_t *epoch, const VtGpu *gpu, const VtVideoStream *stream,
                                 const VtIndex *index);

#endif
