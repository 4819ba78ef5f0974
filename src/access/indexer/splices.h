/* Note: splices.
 *
 * An edit list or a join can jump to the keyframe of an open GOP. Nothing restarts the picture order there,
 * so a decoder would mix the pictures from both sides, and predict the keyframe's leading pictures from the
 * wrong references.
 *
 * Such a keyframe is a splice. The decoder is drained and flushed before it, so that each side decodes as a
 * stream of its own. As at the start of any stream, the leading pictures are not frames. But if it was damage
 * that broke the stream, they keep their numbers and count as damaged. */
#ifndef VT_ACCESS_INDEXER_SPLICES_H
#define VT_ACCESS_INDEXER_SPLICES_H

#include "access/indexer/builder.h"

/* Marks the splices among the packets of a scan, and decides about their leading pictures. */
void vt_mark_splices(VtIndexBuilder *build);

#endif
