/* Exact decoding, for an index that was made from a table or by scanning. There each frame has a packet of
 * its own, so it is recognised by that packet's tag.
 *
 * Packets that are neither wanted nor referenced are never sent, and nor are the references that lookahead.h
 * proves needless. If the next request is expected to follow on, nothing after the last wanted frame is
 * dropped.
 *
 * A frame counts as damaged if it fails to come out, if FFmpeg or the index flags it, if its headers show
 * that a reference is missing, or if any of that happens to a packet that it may depend on. */
#ifndef VT_ACCESS_GOP_EXACT_H
#define VT_ACCESS_GOP_EXACT_H

#include "access/gop/pass.h"

/* Makes one pass, and gives every frame of the run an outcome. Damage is an outcome, not an error. A packet
 * that contradicts a table is a VT_ERROR_INDEX. */
VtStatus vt_decode_exact(VtGopDecoder *gop, const VtTask *task, VtPassStart start, VtError *error);

#endif
