/* Image files that hold several pictures, of which FFmpeg gives only the first, or none. */
#ifndef VT_MEDIA_CONTAINER_IMAGES_H
#define VT_MEDIA_CONTAINER_IMAGES_H

#include "media/source/source.h"

/* Fails with a VT_ERROR_OPEN that names the format if a seekable source is such a file. */
VtStatus vt_check_single_image(VtSource *source, VtError *error);

#endif
