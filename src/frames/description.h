/* What FFmpeg's pixel formats and colour tags mean to the converter. */
#ifndef VT_FRAMES_DESCRIPTION_H
#define VT_FRAMES_DESCRIPTION_H

#include "convert/picture.h"
#include "media/ffmpeg/compat.h"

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
