/* Gives damaged frames as FFmpeg conceals them.
 *
 * What a decoder paints over damage depends on the pictures that it holds. So that the bytes never depend on
 * earlier reads, each GOP is decoded by a new codec on one thread, with no packet dropped. It starts one GOP
 * earlier, as a damaged keyframe is concealed from the pictures before it. */
#ifndef VT_ACCESS_GOP_CONCEAL_H
#define VT_ACCESS_GOP_CONCEAL_H

#include "access/gop/pass.h"

/* Call this once every frame of the run has its final outcome. Each damaged frame that comes out is
 * delivered, and its outcome becomes VT_OUTCOME_CONCEALED. */
VtStatus vt_conceal_run(VtGopDecoder *gop, const VtTask *task, VtError *error);

#endif
