/* Properties of a video track that not every version of libavformat passes on. They are read here for all
 * versions, so that a picture does not depend on the version. */
#ifndef VT_MEDIA_CONTAINER_TRACK_H
#define VT_MEDIA_CONTAINER_TRACK_H

#include "media/container/demuxer.h"

/* The number of pixels to cut from each side of the stored picture. */
typedef struct VtCrop {
    int left, top, right, bottom;
} VtCrop;

static inline bool vt_crop_is_set(VtCrop crop) { return crop.left | crop.top | crop.right | crop.bottom; }

typedef struct VtTrack {
    VtCrop crop;
    /* This is the sample aspect ratio of a cropped Matroska track, which older versions get wrong. Otherwise
     * it is 0/0. */
    AVRational aspect;
    bool is_auxiliary; /* The track holds the alpha or the depth of another track. */
} VtTrack;

/* Headers that are damaged or absent leave `track` as it is. Only a failure of the source is an error. */
VtStatus vt_mp4_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error);
VtStatus vt_matroska_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error);

/* ---- What those two readers share ---- */

/* A span of the file. An empty span means that something was not found. */
typedef struct VtSpan {
    int64_t start, end;
} VtSpan;

/* After a failure every read gives zeros, so a parser has to check the status only once, at its end. */
typedef struct VtHeaderReader {
    VtReadAhead *read_ahead;
    VtStatus status;
    VtError *error;
} VtHeaderReader;

/* Reads the start of a span, and fills what lies beyond the span's end with zeros. */
static inline void vt_header_read(VtHeaderReader *reader, VtSpan span, uint8_t *data, int64_t size) {
    enum { READ_AHEAD = 4096 };
    int64_t got, available = span.end - span.start;
    memset(data, 0, (size_t)size);
    if (reader->status == VT_OK && available > 0)
        reader->status =
            vt_read_ahead_read(reader->read_ahead, data, span.start, size < available ? size : available,
                               span.start + READ_AHEAD, &got, reader->error);
}

#endif
