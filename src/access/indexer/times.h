/* Gives the frames of an index their times. See the note "Time" in times.c. */
#ifndef VT_ACCESS_INDEXER_TIMES_H
#define VT_ACCESS_INDEXER_TIMES_H

#include "access/indexer/builder.h"

/* Fills in each frame's PTS and duration, and the list of time shifts. */
VtStatus vt_assign_times(VtIndexBuilder *build);
/* The last frame's duration is mostly a guess. This corrects it if the container's header knows better. */
void vt_correct_last_duration(VtIndex *index, const VtVideoStream *stream);

#endif
