/* Counted decoding, for an index that was made by decoding the whole stream. The index already knows which
 * frames are damaged.
 *
 * No packet is dropped, and a frame is recognised by the hash of its pixels. If it does not appear, decoding
 * starts ever more keyframes earlier. In the end that repeats the sequential decode that made the index. */
#ifndef VT_ACCESS_GOP_COUNTED_H
#define VT_ACCESS_GOP_COUNTED_H

#include "access/gop/pass.h"

/* Gives every frame of the run an outcome, which is final. */
VtStatus vt_decode_counted(VtGopDecoder *gop, const VtTask *task, VtError *error);

#endif
