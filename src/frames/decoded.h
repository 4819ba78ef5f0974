/* From the frames that a codec outputs to the images that the converter takes. */
#ifndef VT_FRAMES_DECODED_H
#define VT_FRAMES_DECODED_H

#include "frames/image.h"
#include "media/container/video_stream.h"

/* What a decoded frame says about its format. The strings are FFmpeg's static names, and NULL when
 * unspecified. */
typedef struct VtPictureInfo {
    const char *pixel_format, *color_space, *color_range, *color_primaries, *color_transfer, *field_order;
    int bit_depth, log2_chroma_x, log2_chroma_y;
    int aspect_num, aspect_den; /* Both are 1 unless `has_aspect` is set. */
    bool has_aspect;
} VtPictureInfo;

/* Hashes everything that decides the frame's converted pixels. Saved indexes contain these hashes. */
uint32_t vt_frame_hash(const AVFrame *frame);

/* Returns true if the stream's crop or the user's colour tags change what the codec outputs. */
bool vt_frame_needs_adjusting(const VtVideoStream *stream);
/* Returns a frame with those changes, which shares the pixels. Returns NULL when out of memory. */
AVFrame *vt_frame_adjusted(const AVFrame *frame, const VtVideoStream *stream);

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtVideoStream *stream);

/* Returns the frame as it is to be displayed. The image borrows the frame's pixels. */
VtImage vt_frame_image(const AVFrame *frame, const VtVideoStream *stream);

/* A decoded frame that owns its pixels. It is immutable, so any thread may use it. */
typedef struct VtRawFrame {
    AVFrame *frame;
    VtImage image;
} VtRawFrame;

/* The result shares the frame's pixels. Returns NULL when out of memory. */
VtRawFrame *vt_raw_frame_new(const AVFrame *frame, const VtVideoStream *stream);
void vt_raw_frame_free(VtRawFrame *frame);

#endif
