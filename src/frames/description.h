/* What FFmpeg's pixel formats and colour tags mean to the converter. */
#ifndef VT_FRAMES_DESCRIPTION_H
#define VT_FRAMES_DESCRIPTION_H

#include "convert/picture.h"
#include "media/ffmpeg/compat.h"

/* A frame's size, with FFmpeg's values for its pixel format and its colour tags. */
typedef struct VtDescription {
    int pixel_format, width, height;
    int space, range, transfer, primaries;
} VtDescription;

static inline VtDescription vt_description_untagged(int pixel_format, int width, int height) {
    return (VtDescription){pixel_format,
                           width,
                           height,
                           AVCOL_SPC_UNSPECIFIED,
                           AVCOL_RANGE_UNSPECIFIED,
                           AVCOL_TRC_UNSPECIFIED,
                           AVCOL_PRI_UNSPECIFIED};
}

/* A plane, as an array of rows, pixels and channels. For a format that is less regular, it is an array of
 * rows of bytes. */
typedef struct VtPlaneShape {
    int dims[3];
    int item_bytes;
    bool big_endian;
    bool is_regular; /* If this is false, only the rows may have a stride. */
} VtPlaneShape;

/* Returns -1 for an unknown name, and for a format whose pixels are not in the CPU's memory. */
int vt_pixel_format_named(const char *name);
const char *vt_pixel_format_name(int pixel_format);
/* Returns the packed format of such an array, or -1. */
int vt_pixel_format_of_array(int channels, int item_bytes, VtColor color);
/* `field` is 0 to 3 for VtDescription's space, range, transfer and primaries. Returns NULL for an unknown
 * number. */
const char *vt_tag_name(int field, int number);
/* Returns the number of planes, or 0 for an impossible description. */
int vt_plane_shapes(const VtDescription *description, VtPlaneShape shapes[4]);

/* Completes `wanted` from the description of the source frame. The fields to be filled in are those that are
 * -1, 0 or unspecified. */
VtStatus vt_description_resolve(VtDescription *wanted, const VtDescription *from, int rotate_degrees,
                                VtError *error);
/* Completes only the size, for a source picture of this width and height. */
VtStatus vt_description_resolve_size(VtDescription *wanted, int width, int height, VtError *error);
/* Returns true if the same bytes mean the same picture under both descriptions. */
bool vt_description_matches(const VtDescription *a, const VtDescription *b);

bool vt_format_is_rgb(const AVPixFmtDescriptor *layout);
/* Returns 1 or 3, since alpha does not count. */
int vt_colour_components(const AVPixFmtDescriptor *layout);
/* Returns true if every sample is a byte, or lies within 16 bits, and samples are a fixed step apart. */
bool vt_format_is_readable(const AVPixFmtDescriptor *layout);
/* Returns true if frames can be converted to this format. That holds for planes, interleaved chroma, and RGB
 * or BGR with any alpha last. See the note "From frame to frame". */
bool vt_format_is_writable(const AVPixFmtDescriptor *layout);

VtDescription vt_description_of(const AVFrame *frame);
/* Sets the frame's format, size and tags. */
void vt_description_apply(const VtDescription *description, AVFrame *frame);

VtColorModel vt_model_of_space(int space);
VtColorModel vt_model_of(const VtDescription *description);
VtTransfer vt_transfer_of(const VtDescription *description);
bool vt_is_full_range(const VtDescription *description);

#endif
