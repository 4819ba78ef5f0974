/* Note: threads.
 *
 * A call spends its `thread_budget` on lanes. A decoding lane takes runs, dearest first, and converts each
 * frame as it comes out, while it is in the cache. There are as many as the runs can keep evenly busy, and
 * the threads left over become their codecs' own frame threads: while a lane converts, one of those is idle,
 * so the budget holds. A lane without a run converts for the others.
 *
 * Lanes' threads start and end within the call; the caller is the first lane. */
#ifndef VT_ACCESS_DECODER_WORKER_POOL_H
#define VT_ACCESS_DECODER_WORKER_POOL_H

#include "access/decoder/options.h"
#include "access/gop/gop_decoder.h"
#include "access/gop/task.h"
#include "frames/converter.h"
#include "frames/decoded.h"

typedef struct VtWorker {
    VtGopDecoder gop;
    VtConverter converter;
} VtWorker;

/* Zero but for the first four fields to begin. */
typedef struct VtWorkerPool {
    const VtVideoStream *stream;
    const VtIndex *index;
    VtCounters *counters;
    int thread_budget;
    const VtGpu *gpu;   /* whose NVDEC decodes, with a hardware decoder for each lane; or NULL */
    VtWorker **workers; /* the first holds the position */
    int worker_count;
    VtPosition last_stop; /* where the last call ended, even if its cursor could not stay there */
} VtWorkerPool;

/* What to do with the frames: write them to `batch`, keep them in `raw`, describe them in `info`, or with
 * none of these, only learn whether they are sound. */
typedef struct VtRequest {
    const VtWanted *wanted;
    uint8_t *outcomes; /* a VtOutcome for each, pending to begin */
    const VtBatch *batch;
    VtRawFrame **raw; /* one for each slot, NULL to begin */
    VtAccessHint hint;
    VtPictureInfo *info;
    VtLauncher *launcher; /* for a batch on a GPU */
    bool skips_retries;   /* another crew will see to what is not delivered */
} VtRequest;

/* Returns an empty pool that decodes on the CPU. The arguments are borrowed. */
VtWorkerPool vt_worker_pool(const VtVideoStream *stream, const VtIndex *index, VtCounters *counters,
                            int thread_budget);
/* Gives each wanted frame an outcome. Damage is an outcome, not an error. */
VtStatus vt_worker_pool_decode(VtWorkerPool *pool, const VtRequest *request, const VtInterrupt *interrupt,
                               VtError *error);
void vt_worker_pool_clear(VtWorkerPool *pool);
/* In a forked child. If the fork tore a call, or they are a GPU's, all lanes are abandoned. */
void vt_worker_pool_after_fork(VtWorkerPool *pool, bool was_held_at_fork);

#endif
