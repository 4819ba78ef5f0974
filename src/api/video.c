/* The videos of vidtensor.h. */
#include <string.h>

#include "access/decoder/decoder.h"
#include "api/tensor.h"
#include "base/error.h"
#include "base/util.h"

struct VtVideo {
    VtDecoder *decoder;
    VtVideoInfo info;
    double max_seconds;
};

static VtInterrupt time_limit(double max_seconds) {
    return (VtInterrupt){.deadline = vt_deadline_after(max_seconds)};
}

/* Takes over the source. */
static VtStatus open_source(VtVideo **result, VtSource *source, int threads, const VtLimits *given,
                            VtError *error) {
    VtLimits limits = given ? *given : (VtLimits){0};
    VtDecoderOptions options = vt_decoder_defaults();
    options.threads = threads;
    if (limits.max_pixels)
        options.stream.max_pixels = limits.max_pixels;
    if (limits.max_frames)
        options.max_frames = limits.max_frames;
    VtInterrupt interrupt = time_limit(limits.max_seconds);
    VtDecoder *decoder;
    VtStatus status = vt_decoder_open(&decoder, source, &options, &interrupt, error);
    if (status == VT_ERROR_NO_VIDEO)
        status = error->status = VT_ERROR_OPEN;
    VT_TRY(status);
    *result = malloc(sizeof **result);
    if (!*result) {
        vt_decoder_free(decoder);
        return vt_fail_memory(error);
    }
    const VtStreamInfo *stream = vt_decoder_info(decoder);
    const VtIndex *index = vt_decoder_index(decoder);
    **result =
        (VtVideo){decoder,
                  {vt_index_frame_count(index), stream->width, stream->height,
                   vt_index_times(index).pts_seconds, stream->codec, vt_index_container_start_seconds(index)},
                  limits.max_seconds};
    return VT_OK;
}

static VtStatus check_opening(VtVideo **video, const void *source, int threads, const VtLimits *limits,
                              VtError *error) {
    if (video)
        *video = NULL;
    if (!video || !source || threads < 0)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "opening needs a place for the video, a source, and threads of 0 or more");
    if (limits && (limits->struct_bytes != sizeof *limits || limits->max_pixels < 0 ||
                   limits->max_frames < 0 || !(limits->max_seconds >= 0)))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "the limits must begin with their struct's size, and none may be negative");
    return VT_OK;
}

VtStatus vt_video_open_limited(VtVideo **video, const char *path, int threads, const VtLimits *limits,
                               VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtSource *source;
    VT_TRY(check_opening(video, path, threads, limits, error));
    VT_TRY(vt_source_from_path(&source, path, 0, 0, error));
    return open_source(video, source, threads, limits, error);
}

VtStatus vt_video_open_memory_limited(VtVideo **video, const void *data, size_t bytes, int threads,
                                      const VtLimits *limits, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtSource *source;
    VT_TRY(check_opening(video, data, threads, limits, error));
    VT_TRY(vt_source_from_memory(&source, data, (int64_t)bytes, error));
    return open_source(video, source, threads, limits, error);
}

VtStatus vt_video_open(VtVideo **video, const char *path, int threads, VtError *error) {
    return vt_video_open_limited(video, path, threads, NULL, error);
}

VtStatus vt_video_open_memory(VtVideo **video, const void *data, size_t bytes, int threads, VtError *error) {
    return vt_video_open_memory_limited(video, data, bytes, threads, NULL, error);
}

void vt_video_close(VtVideo *video) {
    if (video)
        vt_decoder_free(video->decoder);
    free(video);
}

const VtVideoInfo *vt_video_info(const VtVideo *video) { return video ? &video->info : NULL; }

static VtStatus prepare_read(const VtVideo *video, const VtOptions *given, VtOptions *options, VtView *view,
                             VtError *error) {
    if (!video)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there is no video");
    VT_TRY(vt_options_read(options, given, error));
    return vt_options_view(view, options, video->info.width, video->info.height, error);
}

VtStatus vt_video_read(VtVideo *video, const int64_t *indices, size_t count, const VtOptions *given,
                       void *data, size_t bytes, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtOptions options;
    VtView view;
    VtBatch batch;
    VT_TRY(prepare_read(video, given, &options, &view, error));
    VT_TRY(vt_batch_in_memory(&batch, &options, &view, 1, count, data, bytes, error));
    if (count > 0 && !indices)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there are no indices");
    VtInterrupt interrupt = time_limit(video->max_seconds);
    /* The core writes to the indices only for substitute frames, which the C API never asks for. */
    return vt_decoder_read(video->decoder, (int64_t *)indices, &batch, (VtReadOptions){0}, &interrupt, error);
}

VtStatus vt_video_read_dltensor(VtVideo *video, const int64_t *indices, size_t count, const VtOptions *given,
                                const VtDLTensor *out, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtOptions options;
    VtView view;
    void *data;
    size_t bytes;
    VT_TRY(prepare_read(video, given, &options, &view, error));
    VT_TRY(vt_dltensor_memory(out, &options, &view, count, &data, &bytes, error));
    return vt_video_read(video, indices, count, &options, data, bytes, error);
}

/* The side data on a frame depends on FFmpeg's version and on where decoding began, so it is replaced. */
static VtStatus set_side_data(AVFrame *frame, const VtStreamInfo *stream, VtError *error) {
    av_frame_remove_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    if (stream->peak_nits <= 0)
        return VT_OK;
    av_frame_remove_side_data(frame, AV_FRAME_DATA_MASTERING_DISPLAY_METADATA);
    AVMasteringDisplayMetadata *mastering = av_mastering_display_metadata_create_side_data(frame);
    if (!mastering)
        return vt_fail_memory(error);
    mastering->has_luminance = true;
    mastering->min_luminance = (AVRational){0, 1};
    mastering->max_luminance = av_d2q(stream->peak_nits, INT32_MAX);
    return VT_OK;
}

VtStatus vt_video_read_avframe(VtVideo *video, int64_t index, AVFrame *out, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtRawFrame *raw;
    if (!video || !out)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there is no video, or no frame to fill");
    VtInterrupt interrupt = time_limit(video->max_seconds);
    VT_TRY(vt_decoder_read_raw(video->decoder, &index, 1, &raw, VT_ACCESS_UNKNOWN, &interrupt, error));
    av_frame_unref(out);
    av_frame_move_ref(out, raw->frame);
    vt_raw_frame_free(raw);
    /* These fields held our packet tags, which are not timestamps. */
    out->pts = out->pkt_dts = out->best_effort_timestamp = AV_NOPTS_VALUE;
    return set_side_data(out, vt_decoder_info(video->decoder), error);
}
