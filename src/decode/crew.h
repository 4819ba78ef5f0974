/* Note: threads.
 *
 * A call spends its `threads` on lanes. A decoding lane takes runs, dearest first, and converts each frame as
 * it comes out, while it is in the cache. There are as many as the runs can keep evenly busy, and the threads
 * left over become their codecs' own frame threads: while a lane converts, one of those is idle, so the
 * budget holds. A lane without a run converts for the others.
 *
 * Lanes' threads start and end within the call; the caller is the first lane. */
#ifndef VT_DECODE_CREW_H
#define VT_DECODE_CREW_H

#include "decode/cursor.h"
#include "decode/frame.h"
#include "frames/converter.h"

typedef struct VtLane {
    VtCursor cursor;
    VtConverter converter;
} VtLane;

/* Zero but for the first four fields to begin. */
typedef struct VtCrew {
    VtStream *stream;
    const VtIndex *index;
    int threads;
    const VtGpu *gpu; /* whose NVDEC decodes, with a hardware decoder for each lane; or NULL */
    VtLane **lanes;   /* the first holds the position */
    int lane_count;
    VtPosition last_stop; /* where the last call ended, even if its cursor could not stay there */
} VtCrew;

/* What to do with the frames: write them to `batch`, keep them in `raw`, describe them in `info`, or with
 * none of these, only learn whether they are sound. */
typedef struct VtOrder {
    const VtWanted *wanted;
    uint8_t *outcomes; /* a VtOutcome for each, pending to begin */
    const VtBatch *batch;
    VtRawFrame **raw; /* one for each slot, NULL to begin */
    VtSequel sequel;
    VtPictureInfo *info;
    VtLauncher *launcher; /* for a batch on a GPU */
    bool skips_retries;   /* another crew will see to what is not delivered */
} VtOrder;

VtStatus vt_crew_decode(VtCrew *crew, const VtOrder *order, const VtInterrupt *interrupt, VtError *error);
void vt_crew_clear(VtCrew *crew);
/* In a forked child. If the fork tore a call, or they are a GPU's, all lanes are abandoned. */
void vt_crew_after_fork(VtCrew *crew, bool torn);

#endif
