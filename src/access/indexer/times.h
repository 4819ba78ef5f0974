/* Gives the frames of an index their times. See the note "Time" in times.c. */
#ifndef VT_ACCESS_INDEXER_TIMES_H
#define VT_ACCESS_INDEXER_TIMES_H

#include "access/indexer/builder.h"

/* Fills in each frame's PTS and duration, and the list of time shifts. */
VtStatus vt_assign_times(VtIndexBuilder *build);
/* Returns the median duration of frames that are sampled across the video, leaving out its last frame. There
 * must be at least two. */
double vt_usual_duration(const VtIndex *index);
/* The last frame's duration is mostly a guess. This corrects it if the container's header knows better. */
void vt_correct_last_duration(VtIndex *index, const VtVideoStream *stream);

/* For an index of format 1, which shifted its times without recording by how much. If its keyframes reveal a
 * reset, this marks the shifts as unknown. */
VtStatus vt_mark_unrecorded_shifts(VtIndex *index, const VtVideoStream *stream, VtError *error);

#endif
