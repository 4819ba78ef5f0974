/* What the first packets of a file reveal and its header does not: the size of pictures, and the format of
 * sound. A decoder is stopped as soon as it knows a picture's size, so it takes no memory for the picture. */
#ifndef VT_MEDIA_CONTAINER_FIRST_PACKETS_H
#define VT_MEDIA_CONTAINER_FIRST_PACKETS_H

#include "media/container/demuxer.h"

enum { VT_MAX_MEASURED_STREAMS = 64 };

/* What stays unknown is 0. */
typedef struct VtMeasured {
    int width, height, sample_rate, channel_count;
    bool has_start;
    int64_t start_ticks; /* This is the timestamp of the first packet that has one. */
} VtMeasured;

/* Reads on from a demuxer that has selected no stream, and measures each stream. `measured` must be zeroed.
 * Sound is left alone unless `wants_sound` is set. */
VtStatus vt_measure_first_packets(VtDemuxer *demuxer, bool wants_sound,
                                  VtMeasured measured[VT_MAX_MEASURED_STREAMS], VtError *error);

/* Cover art is a video stream to libavformat. */
static inline bool vt_is_moving_picture(const AVStream *stream) {
    return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
           !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC);
}

#endif
