/* The conversions of vidtensor.h. */
#include "api/tensor.h"
#include "base/error.h"
#include "base/util.h"
#include "frames/image.h"

static VtStatus image_of(VtImage *image, const AVFrame *frame, size_t position, VtError *error) {
    VtPlaneShape shapes[4];
    *image = frame ? vt_image_of(frame) : (VtImage){0};
    int count = vt_plane_shapes(&image->description, shapes);
    bool is_whole = count > 0;
    for (int plane = 0; plane < count; plane++)
        is_whole = is_whole && image->planes[plane];
    return is_whole
               ? VT_OK
               : vt_fail(error, VT_ERROR_ARGUMENT, "frame %zu has no pixels in the CPU's memory", position);
}

static const void *side_data(const AVFrame *frame, enum AVFrameSideDataType type, size_t size) {
    const AVFrameSideData *side = av_frame_get_side_data(frame, type);
    return side && side->size >= size ? side->data : NULL;
}

static void apply_side_data(VtImage *image, const AVFrame *frame) {
    const int32_t *matrix =
        side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX, VT_DISPLAY_MATRIX_SIZE * sizeof *matrix);
    if (matrix)
        vt_image_orient(image, vt_orientation_of_matrix(matrix));
    image->peak_nits = vt_peak_nits_of(
        side_data(frame, AV_FRAME_DATA_MASTERING_DISPLAY_METADATA, sizeof(AVMasteringDisplayMetadata)),
        side_data(frame, AV_FRAME_DATA_CONTENT_LIGHT_LEVEL, sizeof(AVContentLightMetadata)));
}

static VtStatus write_tensor(VtConverter *converter, const AVFrame *const *frames, size_t count,
                             const VtOptions *options, const VtDLTensor *out, VtImage *images, VtView *views,
                             VtError *error) {
    for (size_t i = 0; i < count; i++) {
        VT_TRY(image_of(&images[i], frames[i], i, error));
        apply_side_data(&images[i], frames[i]);
        VT_TRY(vt_options_view(&views[i], options, images[i].display_width, images[i].display_height, error));
        if (views[i].x.output_size != views[0].x.output_size ||
            views[i].y.output_size != views[0].y.output_size)
            return vt_fail(error, VT_ERROR_ARGUMENT,
                           "frame %zu is of another size than frame 0: give a width and a height", i);
    }
    void *data;
    size_t bytes;
    VtBatch batch;
    VT_TRY(vt_dltensor_memory(out, options, views, count, &data, &bytes, error));
    VT_TRY(vt_batch_in_memory(&batch, options, views, count, count, data, bytes, error));
    return vt_converter_write(converter, images, &batch, NULL, error);
}

VtStatus vt_avframes_to_dltensor(VtConverter *converter, const AVFrame *const *frames, size_t count,
                                 const VtOptions *given, const VtDLTensor *out, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtOptions options;
    if (!converter || !frames || count == 0)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there is no converter, or no frame");
    VT_TRY(vt_options_read(&options, given, error));
    VtImage *images = vt_array_new(count, sizeof *images);
    VtView *views = vt_array_new(count, sizeof *views);
    VtStatus status = images && views
                          ? write_tensor(converter, frames, count, &options, out, images, views, error)
                          : vt_fail_memory(error);
    free(images);
    free(views);
    return status;
}

static VtStatus fill_frame(VtConverter *converter, const VtImage *from, AVFrame *out,
                           VtInterpolation interpolation, int rotate_degrees, VtError *error) {
    if (!converter || !out)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there is no converter, or no frame to fill");
    VtDescription asked = vt_description_of(out), resolved = asked;
    bool has_planes = out->data[0] != NULL;
    if (has_planes && (asked.pixel_format < 0 || !asked.width || !asked.height))
        return vt_fail(error, VT_ERROR_ARGUMENT, "a frame with planes must have its format and size");
    VT_TRY(vt_description_resolve(&resolved, &from->description, rotate_degrees, error));
    vt_description_apply(&resolved, out);
    /* Planes that are shared with others, such as a decoder, must not be written to. */
    int result = !has_planes ? av_frame_get_buffer(out, 0) : out->buf[0] ? av_frame_make_writable(out) : 0;
    VtImage to = vt_image_of(out);
    VtStatus status = result < 0 ? vt_fail_memory(error)
                                 : vt_converter_convert(converter, from, &to, (VtQueue){0}, interpolation,
                                                        rotate_degrees, error);
    if (status != VT_OK && !has_planes)
        av_frame_unref(out);
    if (status != VT_OK)
        vt_description_apply(&asked, out);
    return status;
}

VtStatus vt_convert_avframe(VtConverter *converter, const AVFrame *in, AVFrame *out,
                            VtInterpolation interpolation, int rotate_degrees, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtImage from;
    VT_TRY(image_of(&from, in, 0, error));
    return fill_frame(converter, &from, out, interpolation, rotate_degrees, error);
}

VtStatus vt_dltensor_to_avframe(VtConverter *converter, const VtDLTensor *in, VtLayout layout, VtColor color,
                                AVFrame *out, VtInterpolation interpolation, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtImage from;
    VT_TRY(vt_dltensor_image(&from, in, layout, color, error));
    return fill_frame(converter, &from, out, interpolation, 0, error);
}
