/* The recorder of vidtensor.h: which pixels are stored. Unless the planes are kept as they are, they are the
 * RGB that a read with the same view would give, so a recording has no orientation and one size throughout.
 */
#include <libswscale/swscale.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/writer.h"
#include "record/muxer.h"

/* swscale reads and writes a little past its pictures. */
enum { PADDING = 128 };

struct VtRecorder {
    VtMuxer muxer;
    VtRecording recording;
    VtView view;
    VtBatch batch; /* one frame of planar RGB */
    VtBuffer *rgb;
    VtWriter writer;
    AVFrame *stored; /* its size, format and tags hold throughout */
    int source_format;
    struct SwsContext *scaler;
};

/* The same layout as a format that the lossless encoder takes, or none. */
static enum AVPixelFormat lossless_format(const AVFrame *frame) {
    static const enum AVPixelFormat formats[] = {
        AV_PIX_FMT_YUV420P,   AV_PIX_FMT_YUV422P,   AV_PIX_FMT_YUV444P,   AV_PIX_FMT_YUV420P10,
        AV_PIX_FMT_YUV422P10, AV_PIX_FMT_YUV444P10, AV_PIX_FMT_YUV420P12, AV_PIX_FMT_YUV422P12,
        AV_PIX_FMT_YUV444P12, AV_PIX_FMT_GRAY8,     AV_PIX_FMT_GRAY16};
    const char *name = av_get_pix_fmt_name(frame->format);
    for (size_t i = 0; i < VT_COUNT_OF(formats); i++) {
        bool is_j_twin = strncmp(name, "yuvj", 4) == 0 && frame->color_range == AVCOL_RANGE_JPEG &&
                         strcmp(name + 4, av_get_pix_fmt_name(formats[i]) + 3) == 0;
        if (frame->format == formats[i] || is_j_twin)
            return formats[i];
    }
    return AV_PIX_FMT_NONE;
}

static bool can_keep_planes(const VtRawFrame *raw, const VtView *view) {
    const AVFrame *frame = raw->frame;
    VtView whole = vt_view_whole(frame->width, frame->height, frame->width, frame->height, VT_BILINEAR);
    return memcmp(view, &whole, sizeof whole) == 0 && raw->shown_width == frame->width &&
           raw->shown_height == frame->height && !raw->orientation.transposed && !raw->orientation.mirror_x &&
           !raw->orientation.mirror_y && frame->width % 2 == 0 && frame->height % 2 == 0 &&
           lossless_format(frame) != AV_PIX_FMT_NONE;
}

/* A picture that shrinks has colour detail at every pixel, whatever its source's subsampling. */
static bool jpeg_may_subsample(const VtRawFrame *raw, const VtView *view) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(raw->frame->format);
    return view->x.output_size >= raw->shown_width && view->y.output_size >= raw->shown_height &&
           view->x.output_size % 2 == 0 && view->y.output_size % 2 == 0 && layout->log2_chroma_w &&
           layout->log2_chroma_h;
}

static VtStatus prepare_jpeg(VtRecorder *recorder, bool subsampled, VtError *error) {
    AVFrame *stored = recorder->stored;
    stored->format = vt_jpeg_format(subsampled);
    stored->colorspace = AVCOL_SPC_BT470BG;
    recorder->scaler = sws_getContext(stored->width, stored->height, AV_PIX_FMT_GBRP, stored->width,
                                      stored->height, subsampled ? AV_PIX_FMT_YUV420P : AV_PIX_FMT_YUV444P,
                                      SWS_AREA | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INP, NULL, NULL, NULL);
    if (!recorder->scaler || av_frame_get_buffer(stored, 64) < 0)
        return vt_fail_memory(error);
    const int *matrix = sws_getCoefficients(SWS_CS_ITU601);
    sws_setColorspaceDetails(recorder->scaler, matrix, 1, matrix, 1, 0, 1 << 16, 1 << 16);
    return VT_OK;
}

static VtStatus prepare(VtRecorder *recorder, const VtRawFrame *first, VtError *error) {
    const AVFrame *frame = first->frame;
    AVFrame *stored = recorder->stored = av_frame_alloc();
    if (!stored)
        return vt_fail_memory(error);
    stored->width = recorder->view.x.output_size;
    stored->height = recorder->view.y.output_size;
    stored->color_primaries = frame->color_primaries;
    stored->color_trc = frame->color_trc;
    if (recorder->recording == VT_RECORD_PLANES) {
        recorder->source_format = frame->format;
        stored->format = lossless_format(frame);
        stored->colorspace = frame->colorspace;
        stored->color_range = frame->color_range;
        return VT_OK;
    }
    bool deep = recorder->recording == VT_RECORD_RGB && av_pix_fmt_desc_get(frame->format)->comp[0].depth > 8;
    recorder->rgb = vt_buffer_new((size_t)stored->width * (size_t)stored->height * (deep ? 6 : 3) + PADDING);
    if (!recorder->rgb)
        return vt_fail_memory(error);
    recorder->batch = (VtBatch){1,
                                1,
                                &recorder->view,
                                1,
                                {deep ? VT_UINT16 : VT_UINT8, VT_NCHW, VT_RGB},
                                vt_buffer_data(recorder->rgb)};
    stored->color_range = AVCOL_RANGE_JPEG;
    if (recorder->recording == VT_RECORD_JPEG)
        return prepare_jpeg(recorder, jpeg_may_subsample(first, &recorder->view), error);
    stored->format = deep ? AV_PIX_FMT_GBRP16 : AV_PIX_FMT_GBRP;
    stored->colorspace = AVCOL_SPC_RGB;
    return VT_OK;
}

VtStatus vt_recorder_open(VtRecorder **result, int descriptor, VtRecording recording, const VtRawFrame *first,
                          const VtView *view, int fps, VtError *error) {
    *result = NULL;
    VT_TRY(vt_view_check(view, first->shown_width, first->shown_height, error));
    VtRecorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return vt_fail_memory(error);
    recorder->muxer.descriptor = descriptor;
    recorder->view = *view;
    recorder->recording =
        recording == VT_RECORD_PLANES && !can_keep_planes(first, view) ? VT_RECORD_RGB : recording;
    VtStatus status = prepare(recorder, first, error);
    if (status == VT_OK)
        status = vt_muxer_open(&recorder->muxer,
                               recording == VT_RECORD_JPEG ? AV_CODEC_ID_MJPEG : AV_CODEC_ID_FFVHUFF,
                               recorder->stored, fps, error);
    if (status == VT_OK)
        *result = recorder;
    else
        vt_recorder_free(recorder);
    return status;
}

/* The encoder copies planes that are not reference counted. */
static VtStatus add_planes(VtRecorder *recorder, uint8_t *const planes[3], const int strides[3],
                           VtError *error) {
    for (int i = 0; i < 3; i++) {
        recorder->stored->data[i] = planes[i];
        recorder->stored->linesize[i] = strides[i];
    }
    return vt_muxer_add(&recorder->muxer, recorder->stored, error);
}

VtStatus vt_recorder_add(VtRecorder *recorder, const VtRawFrame *raw, bool *fits, VtError *error) {
    const AVFrame *frame = raw->frame;
    AVFrame *stored = recorder->stored;
    *fits = recorder->recording != VT_RECORD_PLANES ||
            (frame->width == stored->width && frame->height == stored->height &&
             frame->format == recorder->source_format && frame->colorspace == stored->colorspace &&
             frame->color_range == stored->color_range);
    if (recorder->recording == VT_RECORD_PLANES)
        return *fits ? add_planes(recorder, frame->data, frame->linesize, error) : VT_OK;

    VT_TRY(vt_writer_write_raw(&recorder->writer, &raw, &recorder->batch, NULL, error));
    int stride = stored->width * (int)vt_dtype_size(recorder->batch.format.dtype);
    ptrdiff_t plane = (ptrdiff_t)stride * stored->height;
    uint8_t *red = recorder->batch.data, *green_blue_red[4] = {red + plane, red + 2 * plane, red};
    int strides[4] = {stride, stride, stride};
    if (recorder->recording != VT_RECORD_JPEG)
        return add_planes(recorder, green_blue_red, strides, error);
    if (av_frame_make_writable(stored) < 0)
        return vt_fail_memory(error);
    sws_scale(recorder->scaler, (const uint8_t *const *)green_blue_red, strides, 0, stored->height,
              stored->data, stored->linesize);
    return vt_muxer_add(&recorder->muxer, stored, error);
}

VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error) {
    return vt_muxer_finish(&recorder->muxer, error);
}

void vt_recorder_free(VtRecorder *recorder) {
    if (!recorder)
        return;
    vt_muxer_clear(&recorder->muxer);
    sws_freeContext(recorder->scaler);
    av_frame_free(&recorder->stored);
    vt_writer_clear(&recorder->writer);
    vt_buffer_release(recorder->rgb);
    free(recorder);
}
