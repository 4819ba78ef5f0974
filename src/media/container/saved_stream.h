/* Note: saved streams.
 *
 * libavformat takes longer to read the header of a long file than a decoder takes for a clip. So all that the
 * header says of a video stream can be saved, and the stream restored without reading it again.
 *
 * The bytes hold libavcodec's own numbers, and serve only the build that wrote them. They also hold a hash of
 * the part of the file where the stream is described, so that an edit of its tags is noticed. */
#ifndef VT_MEDIA_CONTAINER_SAVED_STREAM_H
#define VT_MEDIA_CONTAINER_SAVED_STREAM_H

#include "media/container/video_stream.h"

typedef struct VtSavedStream {
    uint8_t *data;
    uint32_t size;
} VtSavedStream;

/* Saves a stream as vt_video_stream_select has left it. The caller frees the data. */
VtStatus vt_video_stream_save(const VtVideoStream *stream, VtSavedStream *saved, VtError *error);

/* Returns the part of the file that restoring will read. It is empty if another build saved the stream. */
VtSpan vt_saved_stream_span(VtSavedStream saved);

/* Does what vt_container_open and vt_video_stream_select would, but the container has no demuxer. The bytes
 * are not trusted. If they do not serve this build, this file or these options, `*container` becomes NULL.
 * Otherwise it takes over `source`. */
VtStatus vt_video_stream_restore(VtVideoStream *stream, VtContainer **container, VtSource *source,
                                 VtSavedStream saved, const VtVideoStreamOptions *options,
                                 VtDemuxerOptions demuxing, VtError *error);

#endif
