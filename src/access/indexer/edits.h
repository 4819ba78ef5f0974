/* libavformat lays the edits of an MP4 end to end by their DTS. Where frames are reordered, each edit after
 * the first can then be displayed a few frames early or late, and overlap its neighbour. */
#ifndef VT_ACCESS_INDEXER_EDITS_H
#define VT_ACCESS_INDEXER_EDITS_H

#include "access/indexer/builder.h"

/* Moves the PTS of each edit's packets, so that its first frame is displayed when the edit list says. It does
 * nothing for a stream with one edit or none. */
VtStatus vt_correct_edit_times(VtIndexBuilder *build);

#endif
