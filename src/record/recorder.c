/* Chooses which pixels are stored. Unless the planes are kept as they are, the pixels are the RGB that a read
 * with the same view would give. So a recording has no orientation, and has one size throughout. */
#include "record/recorder.h"

#include "base/error.h"
#include "base/util.h"
#include "frames/converter.h"
#include "write/writer.h"

struct VtRecorder {
    VtWriter *writer;
    VtRecording recording;
    VtDescription source;
    int stored_transfer;
    VtView view;
    VtBuffer *pixels;
    VtBatch batch; /* This is one frame of planar RGB, in `pixels`. */
    VtImage rgb;   /* This is the same memory as an image. */
    VtConverter to_rgb;
};

static bool is_lossy(VtRecording recording) {
    return recording != VT_RECORD_PLANES && recording != VT_RECORD_RGB;
}

typedef struct Settings {
    const char *encoder, *options;
} Settings;

/* `global_quality` is 118 times the quantiser, which runs from 2, the finest, to 31. A finer one gives more
 * bytes, and decoding time grows with them. A read of MPEG-4 decodes from the keyframe before it, but skips
 * the B-frames that it does not want. FFmpeg can close its GOPs only if it does not look for scene cuts. */
static Settings settings_of(VtRecording recording) {
    switch (recording) {
    case VT_RECORD_JPEG: return (Settings){"mjpeg", "flags=+bitexact+qscale global_quality=354"};
    case VT_RECORD_COMPACT:
        return (Settings){"mpeg4",
                          "flags=+bitexact+qscale+cgop global_quality=236 g=16 bf=3 sc_threshold=1000000000"};
    case VT_RECORD_RAW: return (Settings){"rawvideo", "flags=+bitexact"};
    case VT_RECORD_PLANES:
    case VT_RECORD_RGB: break;
    }
    return (Settings){"ffvhuff", "flags=+bitexact"};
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
    if (!vt_views_match(view, &whole) || image->display_width != width || image->display_height != height ||
        vt_orientation_is_set(image->orientation) || width % 2 || height % 2)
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

static VtStatus prepare(VtRecorder *recorder, const VtImage *first, int descriptor, int fps, VtError *error) {
    VtDescription stored;
    if (recorder->recording != VT_RECORD_PLANES || !describe_planes(&stored, first, &recorder->view)) {
        VT_TRY(prepare_rgb(recorder, error));
        if (recorder->recording == VT_RECORD_PLANES)
            recorder->recording = VT_RECORD_RGB;
        stored = is_lossy(recorder->recording) ? describe_yuv(recorder, first) : recorder->rgb.description;
    }
    recorder->stored_transfer = stored.transfer;
    Settings settings = settings_of(recorder->recording);
    VtVideoOptions video = {.codec = settings.encoder,
                            .encoding = {.fps = {fps, 1}, .crf = VT_DEFAULT_CRF, .threads = 1},
                            .pixel_format = -1,
                            .expected = &stored,
                            .is_stored_as_expected = true};
    VtWriterOptions options = {descriptor, "matroska", .videos = &video, .video_count = 1};
    VtStatus status = av_dict_parse_string(&video.encoding.options, settings.options, "=", " ", 0) < 0
                          ? vt_fail_memory(error)
                          : vt_writer_open(&recorder->writer, &options, error);
    av_dict_free(&video.encoding.options);
    return status;
}

VtStatus vt_recorder_open(VtRecorder **result, int descriptor, VtRecording recording, const VtImage *first,
                          const VtView *view, int fps, VtError *error) {
    *result = NULL;
    VT_TRY(vt_view_check(view, first->display_width, first->display_height, error));
    VtRecorder *recorder = malloc(sizeof *recorder);
    if (!recorder)
        return vt_fail_memory(error);
    *recorder = (VtRecorder){.recording = recording, .source = first->description, .view = *view};
    VtStatus status = prepare(recorder, first, descriptor, fps, error);
    if (status == VT_OK)
        *result = recorder;
    else
        vt_recorder_free(recorder);
    return status;
}

/* The recording keeps the tags of its first frame. */
static VtStatus add_image(VtRecorder *recorder, const VtImage *image, VtError *error) {
    VtGivenFrame frame = {.image = *image};
    frame.image.description.transfer = recorder->stored_transfer;
    return vt_writer_add(recorder->writer, 0, &frame, 1, NULL, error);
}

VtStatus vt_recorder_add(VtRecorder *recorder, const VtImage *frame, bool *fits, VtError *error) {
    *fits = recorder->recording != VT_RECORD_PLANES ||
            vt_description_matches(&frame->description, &recorder->source);
    if (recorder->recording == VT_RECORD_PLANES)
        return *fits ? add_image(recorder, frame, error) : VT_OK;
    VT_TRY(vt_converter_write(&recorder->to_rgb, frame, &recorder->batch, NULL, error));
    return add_image(recorder, &recorder->rgb, error);
}

VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error) {
    return vt_writer_finish(recorder->writer, error);
}

void vt_recorder_free(VtRecorder *recorder) {
    if (!recorder)
        return;
    vt_writer_free(recorder->writer);
    vt_converter_clear(&recorder->to_rgb);
    vt_buffer_release(recorder->pixels);
    free(recorder);
}
