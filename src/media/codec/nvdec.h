/* Note: NVDEC.
 *
 * NVDEC is reached through FFmpeg's own decoders and their CUDA hwaccel, so packets and checks are the same
 * as on the CPU. It is used only for codecs whose standard fixes every bit of the picture, so that a frame is
 * the same on either device.
 *
 * It is used only on request. It conceals damage, and FFmpeg's hwaccel does not ask for its verdict on a
 * picture (cuvidGetDecodeStatus), or give us the handle to do so. */
#ifndef VT_MEDIA_CODEC_NVDEC_H
#define VT_MEDIA_CODEC_NVDEC_H

#include "media/codec/config.h"

/* A decoder gets this many surfaces beyond those that the codec needs, so its user may hold this many frames.
 */
enum { VT_NVDEC_SPARE_SURFACES = 4 };

/* In all of these functions, a stream that NVDEC cannot take is a VT_ERROR_OPEN whose message is only the
 * reason. */

/* Checks that NVDEC is used for this codec at all. */
VtStatus vt_nvdec_check_codec(enum AVCodecID id, VtError *error);
/* Finds the FFmpeg decoder that can run the stream on NVDEC. */
VtStatus vt_nvdec_find(const AVCodec **codec, const VtCodecConfig *config, VtError *error);
/* Makes a context decode on the configuration's GPU. Call it before the context is opened. */
VtStatus vt_nvdec_attach(AVCodecContext *context, const VtCodecConfig *config, VtError *error);
/* Call this after each attempt to receive a frame. `frame` is NULL if none came. */
VtStatus vt_nvdec_check(const AVCodecContext *context, AVFrame *frame, VtError *error);

/* For a frame that has passed that check, these return the format of its surface, and the format that the CPU
 * would have decoded it to. */
enum AVPixelFormat vt_nvdec_surface_format(const AVFrame *frame);
const AVPixFmtDescriptor *vt_nvdec_coded_format(const AVFrame *frame);
/* Returns the stream on which the frame's surface becomes ready. */
CUstream vt_nvdec_stream(const AVFrame *frame);

#endif
