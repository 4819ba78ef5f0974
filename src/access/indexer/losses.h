/* What data that a container has lost means for an index. See the note "Lost data". */
#ifndef VT_ACCESS_INDEXER_LOSSES_H
#define VT_ACCESS_INDEXER_LOSSES_H

#include "access/indexer/builder.h"

/* Flags the packets on both sides of each loss that a scan found, unless they are sure to decode rightly. */
void vt_flag_packets_at_losses(VtIndexBuilder *build);
/* Gives the lost frames their places, by the gaps in the times, so that later frames keep their numbers. Call
 * it once the index has its keyframes and times. */
VtStatus vt_insert_lost_frames(VtIndexBuilder *build);

#endif
