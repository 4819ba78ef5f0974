/* What FFmpeg's pixel formats and colour tags mean to the converter. */
#ifndef VT_FRAMES_DESCRIPTION_H
#define VT_FRAMES_DESCRIPTION_H

#include "convert/picture.h"
#include "media/ffmpeg/compat.h"

/* FFmpeg's numbers for a pixel format and for colour tags, where 2 is unspecified, or 0 for the range. */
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

/* A plane as an array of rows, pixels and channels. Where a format is not so regular, it is rows of bytes. */
typedef struct VtPlaneShape {
    int dims[3];
    int item_bytes;
    bool big_endian;
    bool is_regular; /* or else only its rows may have a stride */
} VtPlaneShape;

/* -1 for an unknown name, and for a format whose pixels are not in the CPU's memory. */
int vt_pixel_format_named(const char *name);
const char *vt_pixel_format_name(int pixel_format);
/* The packed format of such an array, or -1. */
int vt_pixel_format_of_array(int channels, int item_bytes, bool is_bgr);
/* `field` counts from VtDescription's `space`. NULL for an unknown number. */
const char *vt_tag_name(int field, int number);
/* Returns the number of planes, or 0 for an impossible description. */
int vt_plane_shapes(const VtDescription *description, VtPlaneShape shapes[4]);

/* What `from` becomes when only some fields are `wanted`: the others are -1, 0 or unspecified there. */
VtStatus vt_description_resolve(VtDescription *wanted, const VtDescription *from, int rotate_degrees,
                                VtError *error);
/* Its size alone, for a picture of this one. */
VtStatus vt_description_resolve_size(VtDescription *wanted, int width, int height, VtError *error);
/* Whether the same bytes mean the same picture under both. */
bool vt_description_matches(const VtDescription *a, const VtDescription *b);

bool vt_format_is_rgb(const AVPixFmtDescriptor *layout);
/* 1 or 3: alpha does not count. */
int vt_colour_components(const AVPixFmtDescriptor *layout);
/* Whether every sample is a byte, or lies within 16 bits, at a fixed step. */
bool vt_format_is_readable(const AVPixFmtDescriptor *layout);
/* Whether the note "From frame to frame" covers it: planes, pairs of chroma, and RGB or BGR with alpha last.
 */
bool vt_format_is_writable(const AVPixFmtDescriptor *layout);

VtDescription vt_description_of(const AVFrame *frame);
/* Sets the frame's format, size and tags. */
void vt_description_apply(const VtDescription *description, AVFrame *frame);

VtColorModel vt_model_of_space(int space);
VtColorModel vt_model_of(const VtDescription *description);
VtTransfer vt_transfer_of(const VtDescription *description);
bool vt_is_full_range(const VtDescription *description);

#endif
