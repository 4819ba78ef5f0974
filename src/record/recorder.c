/* Chooses which pixels are stored. Unless the planes are kept as they are, the pixels are the RGB that a read
 * with the same view would give. So a recording has no orientation, and has one size throughout. */
#include "record/recorder.h"

#include "base/error.h"
#include "base/util.h"
#include "frames/converter.h"
#include "record/muxer.h"

enum { ROW_ALIGNMENT = 64 };

struct VtRecorder {
    VtMuxer muxer;
    VtRecording recording;
    VtDescription source;
    VtView view;
    VtBuffer *pixels;
    VtBatch batch; /* This is one frame of planar RGB, in `pixels`. */
    VtImage rgb;   /* This is the same memory as an image. */
    VtConverter to_rgb, to_yuv;
    AVFrame *stored; /* Its size, format and tags are the same for every frame. */
};

static bool is_lossy(VtRecording recording) {
    return recording != VT_RECORD_PLANES && recording != VT_RECORD_RGB;
}

static enum AVCodecID codec_of(VtRecording recording) {
    switch (recording) {
    case VT_RECORD_JPEG: return AV_CODEC_ID_MJPEG;
    case VT_RECORD_COMPACT: return AV_CODEC_ID_MPEG4;
    case VT_RECORD_RAW: return AV_CODEC_ID_RAWVIDEO;
    case VT_RECORD_PLANES:
    case VT_RECORD_RGB: break;
    }
    return AV_CODEC_ID_FFVHUFF;
}

VtDescription vt_raw_recording_description(int width, int height) {
    VtDescription description = vt_description_untagged(AV_PIX_FMT_YUV420P, width, height);
    description.space = AVCOL_SPC_BT470BG;
    description.range = AVCOL_RANGE_JPEG;
    return description;
}

/* Describes the same bytes in a format that the lossless encoder takes. Returns false if there is no such
 * format. */
static bool describe_planes(VtDescription *stored, const VtImage *image, const VtView *view) {
    static const enum AVPixelFormat formats[] = {
        AV_PIX_FMT_YUV420P,   AV_PIX_FMT_YUV422P,   AV_PIX_FMT_YUV444P,   AV_PIX_FMT_YUV420P10,
        AV_PIX_FMT_YUV422P10, AV_PIX_FMT_YUV444P10, AV_PIX_FMT_YUV420P12, AV_PIX_FMT_YUV422P12,
        AV_PIX_FMT_YUV444P12, AV_PIX_FMT_GRAY8,     AV_PIX_FMT_GRAY16};
    *stored = image->description;
    int width = stored->width, height = stored->height;
    VtView whole = vt_view_whole(width, height, width, height, VT_BILINEAR);
    if (memcmp(view, &whole, sizeof whole) != 0 || image->display_width != width ||
        image->display_height != height || vt_orientation_is_set(image->orientation) || width % 2 ||
        height % 2)
        return false;
    stored->range = vt_is_full_range(stored) ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    for (size_t i = 0; i < VT_COUNT_OF(formats); i++) {
        stored->pixel_format = formats[i];
        if (vt_description_matches(stored, &image->description))
            return true;
    }
    return false;
}

/* A picture that shrinks has colour detail at every pixel, whatever its source's subsampling. */
static bool jpeg_may_subsample(const VtImage *image, const VtView *view) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(image->description.pixel_format);
    return view->x.output_size >= image->display_width && view->y.output_size >= image->display_height &&
           view->x.output_size % 2 == 0 && view->y.output_size % 2 == 0 && layout->log2_chroma_w &&
           layout->log2_chroma_h;
}

static VtStatus prepare_rgb(VtRecorder *recorder, VtError *error) {
    bool lossy = is_lossy(recorder->recording);
    bool is_hdr = vt_transfer_of(&recorder->source) != VT_TRANSFER_SDR;
    bool deep = !lossy && (is_hdr || av_pix_fmt_desc_get(recorder->source.pixel_format)->comp[0].depth > 8);
    int width = recorder->view.x.output_size, height = recorder->view.y.output_size;
    ptrdiff_t stride = (ptrdiff_t)width * (deep ? 2 : 1), plane = stride * height;
    recorder->pixels = vt_buffer_new(3 * (size_t)plane);
    if (!recorder->pixels)
        return vt_fail_memory(error);
    uint8_t *red = vt_buffer_data(recorder->pixels);
    recorder->batch = (VtBatch){.clip_count = 1,
                                .frames_per_clip = 1,
                                .views = &recorder->view,
                                .view_count = 1,
                                .format = {.dtype = deep ? VT_UINT16 : VT_UINT8,
                                           .layout = VT_NCHW,
                                           .color = VT_RGB,
                                           .tone_map = lossy},
                                .data = red};
    recorder->rgb = (VtImage){{deep ? AV_PIX_FMT_GBRP16 : AV_PIX_FMT_GBRP, width, height, AVCOL_SPC_RGB,
                               AVCOL_RANGE_JPEG, recorder->source.transfer, recorder->source.primaries},
                              {red + plane, red + 2 * plane, red},
                              {{stride}, {stride}, {stride}}};
    if (lossy && is_hdr) {
        recorder->rgb.description.transfer = AVCOL_TRC_IEC61966_2_1;
        recorder->rgb.description.primaries = AVCOL_PRI_BT709;
    }
    return VT_OK;
}

static VtDescription describe_yuv(const VtRecorder *recorder, const VtImage *first) {
    VtDescription stored = recorder->rgb.description;
    if (recorder->recording == VT_RECORD_RAW)
        return vt_raw_recording_description(stored.width, stored.height);
    bool is_compact = recorder->recording == VT_RECORD_COMPACT;
    stored.pixel_format =
        is_compact || jpeg_may_subsample(first, &recorder->view) ? AV_PIX_FMT_YUV420P : AV_PIX_FMT_YUV444P;
    stored.space = AVCOL_SPC_BT470BG;
    stored.range = is_compact ? AVCOL_RANGE_MPEG : AVCOL_RANGE_JPEG;
    return stored;
}

static VtStatus prepare(VtRecorder *recorder, const VtImage *first, VtError *error) {
    VtDescription stored;
    if (recorder->recording != VT_RECORD_PLANES || !describe_planes(&stored, first, &recorder->view)) {
        VT_TRY(prepare_rgb(recorder, error));
        if (recorder->recording == VT_RECORD_PLANES)
            recorder->recording = VT_RECORD_RGB;
        stored = is_lossy(recorder->recording) ? describe_yuv(recorder, first) : recorder->rgb.description;
    }
    recorder->stored = av_frame_alloc();
    if (!recorder->stored)
        return vt_fail_memory(error);
    vt_description_apply(&stored, recorder->stored);
    if (is_lossy(recorder->recording) && av_frame_get_buffer(recorder->stored, ROW_ALIGNMENT) < 0)
        return vt_fail_memory(error);
    return VT_OK;
}

VtStatus vt_recorder_open(VtRecorder **result, int descriptor, VtRecording recording, const VtImage *first,
                          const VtView *view, int fps, VtError *error) {
    *result = NULL;
    VT_TRY(vt_view_check(view, first->display_width, first->display_height, error));
    VtRecorder *recorder = malloc(sizeof *recorder);
    if (!recorder)
        return vt_fail_memory(error);
    *recorder = (VtRecorder){.muxer = {.descriptor = descriptor},
                             .recording = recording,
                             .source = first->description,
                             .view = *view};
    VtStatus status = prepare(recorder, first, error);
    if (status == VT_OK)
        status = vt_muxer_open(&recorder->muxer, codec_of(recording), recorder->stored, fps, error);
    if (status == VT_OK)
        *result = recorder;
    else
        vt_recorder_free(recorder);
    return status;
}

/* The encoder copies planes that are not reference counted. */
static VtStatus add_planes(VtRecorder *recorder, const VtImage *image, VtError *error) {
    for (int i = 0; i < 3; i++) {
        recorder->stored->data[i] = image->planes[i];
        recorder->stored->linesize[i] = (int)image->strides[i][0];
    }
    return vt_muxer_add(&recorder->muxer, recorder->stored, error);
}

VtStatus vt_recorder_add(VtRecorder *recorder, const VtImage *frame, bool *fits, VtError *error) {
    *fits = recorder->recording != VT_RECORD_PLANES ||
            vt_description_matches(&frame->description, &recorder->source);
    if (recorder->recording == VT_RECORD_PLANES)
        return *fits ? add_planes(recorder, frame, error) : VT_OK;
    VT_TRY(vt_converter_write(&recorder->to_rgb, frame, &recorder->batch, NULL, error));
    if (recorder->recording == VT_RECORD_RGB)
        return add_planes(recorder, &recorder->rgb, error);
    if (av_frame_make_writable(recorder->stored) < 0)
        return vt_fail_memory(error);
    VtImage yuv = vt_image_of(recorder->stored);
    VT_TRY(
        vt_converter_convert(&recorder->to_yuv, &recorder->rgb, &yuv, (VtQueue){0}, VT_BILINEAR, 0, error));
    return vt_muxer_add(&recorder->muxer, recorder->stored, error);
}

VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error) {
    return vt_muxer_finish(&recorder->muxer, error);
}

void vt_recorder_free(VtRecorder *recorder) {
    if (!recorder)
        return;
    vt_muxer_clear(&recorder->muxer);
    av_frame_free(&recorder->stored);
    vt_converter_clear(&recorder->to_rgb);
    vt_converter_clear(&recorder->to_yuv);
    vt_buffer_release(recorder->pixels);
    free(recorder);
}
