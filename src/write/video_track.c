#include "write/video_track.h"

#include "write/stored.h"

enum { ROW_ALIGNMENT = 64 };

VtStatus vt_video_track_open(VtVideoTrack *track, const VtEncoding *encoding, const VtDescription *stored,
                             const VtMuxer *muxer, VtError *error) {
    bool has_palette = stored->pixel_format == AV_PIX_FMT_PAL8;
    *track = (VtVideoTrack){.stored = *stored,
                            .frame = av_frame_alloc(),
                            .borrowed = av_frame_alloc(),
                            .rgb = av_frame_alloc(),
                            .palette_maker = has_palette ? vt_palette_maker_new() : NULL};
    VtStatus status = track->frame && track->borrowed && track->rgb && (track->palette_maker || !has_palette)
                          ? vt_encoder_open(&track->encoder, encoding, stored, muxer, error)
                          : vt_fail_memory(error);
    if (status != VT_OK)
        vt_video_track_close(track);
    return status;
}

/* An encoder may still hold the last pixels, and then the frame gets new memory. */
static VtStatus make_writable(AVFrame *frame, const VtDescription *description, VtError *error) {
    if (av_frame_is_writable(frame))
        return VT_OK;
    av_frame_unref(frame);
    vt_description_apply(description, frame);
    return av_frame_get_buffer(frame, ROW_ALIGNMENT) < 0 ? vt_fail_memory(error) : VT_OK;
}

static VtStatus convert(VtVideoTrack *track, const VtImage *image, VtError *error) {
    VtDescription converted = track->stored;
    converted.pixel_format = vt_converted_format(converted.pixel_format);
    VT_TRY(make_writable(track->frame, &track->stored, error));
    if (track->palette_maker)
        VT_TRY(make_writable(track->rgb, &converted, error));
    VtImage target = vt_image_of(track->palette_maker ? track->rgb : track->frame);
    target.description = converted;
    VT_TRY(vt_converter_convert(&track->converter, image, &target, (VtQueue){0}, VT_BILINEAR, 0, error));
    if (track->palette_maker)
        vt_palettise(track->palette_maker, track->rgb, track->frame);
    return VT_OK;
}

/* The encoder copies planes that are not reference counted. */
static void borrow(VtVideoTrack *track, const VtImage *image) {
    vt_description_apply(&track->stored, track->borrowed);
    for (int i = 0; i < 4; i++) {
        track->borrowed->data[i] = image->planes[i];
        track->borrowed->linesize[i] = (int)image->strides[i][0];
    }
}

static bool is_as_stored(const VtVideoTrack *track, const VtImage *image) {
    VtPlaneShape shapes[4];
    for (int i = vt_plane_shapes(&image->description, shapes); i-- > 0;) {
        ptrdiff_t row_bytes = (ptrdiff_t)shapes[i].dims[1] * shapes[i].dims[2] * shapes[i].item_bytes;
        if (image->strides[i][0] < row_bytes || image->strides[i][0] > INT_MAX)
            return false;
    }
    return !image->is_strided && vt_description_matches(&image->description, &track->stored);
}

VtStatus vt_video_track_add(VtVideoTrack *track, const VtImage *image, VtMuxer *muxer, VtError *error) {
    AVFrame *frame = is_as_stored(track, image) ? track->borrowed : track->frame;
    if (frame == track->borrowed)
        borrow(track, image);
    else
        VT_TRY(convert(track, image, error));
    frame->pts = track->frame_count++;
    frame->quality = track->encoder->global_quality;
    return vt_muxer_encode(muxer, track->encoder, frame, error);
}

void vt_video_track_close(VtVideoTrack *track) {
    avcodec_free_context(&track->encoder);
    vt_converter_clear(&track->converter);
    av_frame_free(&track->frame);
    av_frame_free(&track->borrowed);
    av_frame_free(&track->rgb);
    free(track->palette_maker);
    *track = (VtVideoTrack){0};
}
