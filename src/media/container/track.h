/* Properties of a video track that not every version of libavformat passes on. They are read here for all
 * versions, so that a picture does not depend on the version. */
#ifndef VT_MEDIA_CONTAINER_TRACK_H
#define VT_MEDIA_CONTAINER_TRACK_H

#include "media/container/demuxer.h"
#include "media/container/header_reader.h"

/* The number of pixels to cut from each side of the stored picture. */
typedef struct VtCrop {
    int left, top, right, bottom;
} VtCrop;

static inline bool vt_crop_is_set(VtCrop crop) { return crop.left | crop.top | crop.right | crop.bottom; }

typedef struct VtTrack {
    int64_t position; /* This is where an MP4's track begins. Other formats describe theirs near the start. */
    VtCrop crop;
    /* This is the sample aspect ratio of a cropped Matroska track, which older versions get wrong. Otherwise
     * it is 0/0. */
    AVRational aspect;
    bool is_auxiliary; /* The track holds the alpha or the depth of another track. */
    bool is_encrypted;
    /* This is the file's own name for a codec that libavformat has not recognised, or is empty. */
    uint8_t unknown_codec[32];
} VtTrack;

/* Headers that are damaged or absent leave `track` as it is. Only a failure of the source is an error. */
VtStatus vt_mp4_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error);
VtStatus vt_matroska_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error);
VtStatus vt_flv_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error);

/* Finds when each edit of an MP4's track begins, leaving out empty edits. `*matches` becomes true if there
 * are exactly `count`, and only then are the times valid. */
VtStatus vt_mp4_read_edit_starts(VtSource *source, int track_id, double *start_seconds, int count,
                                 bool *matches, VtError *error);

#endif
