/* Cameras and recorders often save raw H.264 or HEVC from the middle of a GOP. libavformat's probes reject
 * slices that come before their parameter sets, and would recognise such a file only by its name. */
#ifndef VT_MEDIA_CONTAINER_RAW_STREAM_H
#define VT_MEDIA_CONTAINER_RAW_STREAM_H

#include "media/ffmpeg/compat.h"
#include "media/source/source.h"

/* Probes a seekable source from its first parameter sets on. `*format` becomes NULL if that finds neither. */
VtStatus vt_probe_raw_stream(VtSource *source, const AVInputFormat **format, VtError *error);

#endif
