#include "media/codec/nvdec.h"

#include <dlfcn.h>

#include "base/util.h"

#define CUDA_VERSION 0 /* Without this, FFmpeg's header would include the CUDA toolkit's. */
#include <libavutil/hwcontext.h>
#include <libavutil/hwcontext_cuda.h>

#define refuse(error, ...) vt_fail(error, VT_ERROR_OPEN, __VA_ARGS__)

/* ---- Choosing ---- */

static bool has_cuda_hwaccel(const AVCodec *codec) {
    for (int i = 0; !codec->wrapper_name && avcodec_get_hw_config(codec, i); i++) {
        const AVCodecHWConfig *config = avcodec_get_hw_config(codec, i);
        if (config->device_type == AV_HWDEVICE_TYPE_CUDA &&
            config->methods & AV_CODEC_HW_CONFIG_METHOD_HW_DEVICE_CTX)
            return true;
    }
    return false;
}

VtStatus vt_nvdec_check_codec(enum AVCodecID id, VtError *error) {
    if (id != AV_CODEC_ID_H264 && id != AV_CODEC_ID_HEVC && id != AV_CODEC_ID_VP8 && id != AV_CODEC_ID_VP9 &&
        id != AV_CODEC_ID_AV1)
        return refuse(error, "NVDEC is used for H.264, HEVC, VP8, VP9 and AV1, and this is %s",
                      avcodec_get_name(id));
    return VT_OK;
}

VtStatus vt_nvdec_find(const AVCodec **codec, const VtCodecConfig *config, VtError *error) {
    enum AVCodecID id = config->parameters->codec_id;
    VT_TRY(vt_nvdec_check_codec(id, error));
    /* FFmpeg's versions disagree with the driver on where the chroma of such a surface begins. */
    if ((config->width | config->height) & 1)
        return refuse(error, "NVDEC is not used for pictures of odd size");
    void *position = NULL;
    while ((*codec = av_codec_iterate(&position)))
        if ((*codec)->id == id && av_codec_is_decoder(*codec) && has_cuda_hwaccel(*codec))
            break;
    if (!*codec)
        return refuse(error, "this FFmpeg was built without NVDEC for %s", avcodec_get_name(id));
    /* The library stays loaded, or FFmpeg would load it again for each decoder. */
    if (!dlopen("libnvcuvid.so.1", RTLD_LAZY))
        return refuse(error, "the driver's libnvcuvid.so.1 is missing; a container needs "
                             "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video");
    return VT_OK;
}

/* ---- Opening ---- */

/* A context's `opaque` holds the stream's size as one number. After a refusal, it points at one of these
 * instead. */
static char refused_format, refused_resize;

static bool is_refused(const AVCodecContext *context) {
    return context->opaque == &refused_format || context->opaque == &refused_resize;
}

static uintptr_t size_code(int width, int height) { return (uintptr_t)width << 16 | (uintptr_t)height; }

/* If the hardware rejects the stream, FFmpeg calls this again without offering it. */
static enum AVPixelFormat choose_format(AVCodecContext *context, const enum AVPixelFormat *formats) {
    if (is_refused(context))
        return AV_PIX_FMT_NONE;
    /* VP9 may change size between keyframes, and a new hardware decoder would lack the references. */
    if (context->codec_id == AV_CODEC_ID_VP9 &&
        size_code(context->width, context->height) != (uintptr_t)context->opaque) {
        context->opaque = &refused_resize;
        return AV_PIX_FMT_NONE;
    }
    for (; *formats != AV_PIX_FMT_NONE; formats++)
        if (*formats == AV_PIX_FMT_CUDA)
            return *formats;
    context->opaque = &refused_format;
    return AV_PIX_FMT_NONE;
}

static void destroy_stream(AVHWDeviceContext *device) {
    const VtGpu *gpu = device->user_opaque;
    VT_CU_RESULT(gpu, cuStreamDestroy, ((AVCUDADeviceContext *)device->hwctx)->stream);
}

/* Each decoder gets a stream of its own, so that none waits for another's frames. Left to itself, FFmpeg
 * would create a CUDA context too, or set the flags of the primary one, which fails once torch is running. */
static VtStatus open_device(AVBufferRef **reference, const VtGpu *gpu, VtError *error) {
    *reference = av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA);
    if (!*reference)
        return refuse(error, "this FFmpeg was built without CUDA");
    AVHWDeviceContext *device = (AVHWDeviceContext *)(*reference)->data;
    AVCUDADeviceContext *cuda = device->hwctx;
    cuda->cuda_ctx = gpu->context;
    VT_TRY(VT_CU(gpu, error, cuStreamCreate, &cuda->stream, VT_CU_STREAM_NON_BLOCKING));
    device->user_opaque = (void *)gpu;
    device->free = destroy_stream;
    return av_hwdevice_ctx_init(*reference) < 0 ? refuse(error, "FFmpeg cannot use this CUDA driver") : VT_OK;
}

VtStatus vt_nvdec_attach(AVCodecContext *context, const VtCodecConfig *config, VtError *error) {
    VT_TRY(open_device(&context->hw_device_ctx, config->gpu, error));
    context->opaque = (void *)size_code(config->width, config->height); // NOLINT(*-int-to-ptr)
    vt_lend_surfaces(context);
    context->get_format = choose_format;
    context->extra_hw_frames = VT_NVDEC_SPARE_SURFACES;
    return VT_OK;
}

/* ---- Frames ---- */

enum AVPixelFormat vt_nvdec_surface_format(const AVFrame *frame) {
    return ((const AVHWFramesContext *)frame->hw_frames_ctx->data)->sw_format;
}

VtStatus vt_nvdec_check(const AVCodecContext *context, AVFrame *frame, VtError *error) {
    const AVPixFmtDescriptor *coded = av_pix_fmt_desc_get(context->sw_pix_fmt);
    if (context->opaque == &refused_resize)
        return refuse(error, "NVDEC is not used for VP9 that changes size");
    if (is_refused(context) || (frame && (frame->format != AV_PIX_FMT_CUDA || !coded)))
        return refuse(error, "NVDEC does not take %s %s of %dx%d here, or has no memory for it",
                      context->codec->name, coded ? coded->name : "video", context->width, context->height);
    if (!frame)
        return VT_OK;
    const AVPixFmtDescriptor *surface = av_pix_fmt_desc_get(vt_nvdec_surface_format(frame));
    if (coded->nb_components != 3 || coded->flags & AV_PIX_FMT_FLAG_RGB ||
        coded->log2_chroma_w != surface->log2_chroma_w || coded->log2_chroma_h != surface->log2_chroma_h)
        return refuse(error, "NVDEC would give %s as %s", coded->name, surface->name);
    if (frame->crop_left || frame->crop_top || (frame->width | frame->height) & 1)
        return refuse(error, "NVDEC is not used for pictures of odd size, or cropped at the left or top");
    /* FFmpeg sizes its surfaces for the largest frame, but locates chroma by each frame's own height. */
    const AVHWFramesContext *pool = (const AVHWFramesContext *)frame->hw_frames_ctx->data;
    if (context->codec_id == AV_CODEC_ID_AV1 &&
        (frame->width != pool->width || frame->height != pool->height))
        return refuse(error, "NVDEC is not used for AV1 frames that are smaller than their stream declares");
    frame->opaque = (void *)coded;
    return VT_OK;
}

const AVPixFmtDescriptor *vt_nvdec_coded_format(const AVFrame *frame) { return frame->opaque; }

CUstream vt_nvdec_stream(const AVFrame *frame) {
    const AVHWFramesContext *frames = (const AVHWFramesContext *)frame->hw_frames_ctx->data;
    return ((const AVCUDADeviceContext *)frames->device_ctx->hwctx)->stream;
}
