/* Note: threads.
 *
 * A call spends its thread budget on workers. A decoding worker takes runs, the most expensive first, and
 * converts each frame as it comes out, while the frame is still in the cache. There are as many decoding
 * workers as the runs can keep evenly busy. The threads that are left over become their codecs' frame
 * threads. While a worker converts, one of its frame threads is idle, so the budget is kept. A worker that
 * has no run converts frames for the others.
 *
 * Workers keep their codecs from call to call, but their threads start and end within each call. The calling
 * thread runs the first worker. */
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

/* One call at a time may use a pool. A zeroed pool can be cleared. */
typedef struct VtWorkerPool {
    const VtVideoStream *stream;
    const VtIndex *index;
    VtCounters *counters;
    int thread_budget;
    const VtGpu *gpu;   /* If this is not NULL, each worker has a hardware decoder on this GPU. */
    VtWorker **workers; /* The first worker is the one that can resume where the last call ended. */
    int worker_count;
    VtPosition last_stop; /* This is where the last call ended, even if no worker could stay there. */
} VtWorkerPool;

/* A request says which frames to decode, and what to do with them: write them to `batch`, keep them in `raw`,
 * or describe the first in `info`. With none of these, it only finds out which frames are intact. */
typedef struct VtRequest {
    const VtWanted *wanted;
    uint8_t *outcomes; /* There is a VtOutcome for each wanted frame. All must be pending at first. */
    const VtBatch *batch;
    VtRawFrame **raw; /* There is one for each slot. All must be NULL at first. */
    VtAccessHint hint;
    VtPictureInfo *info;
    VtLauncher *launcher; /* A batch on a GPU needs this. */
    bool conceals;        /* Damaged frames are delivered too, if they come out of a codec on the CPU. */
    /* Pictures that the wanted frames do not depend on may be left out, so their damage may go unseen. */
    bool may_withhold;
} VtRequest;

/* Returns an empty pool that decodes on the CPU. The arguments are borrowed. */
VtWorkerPool vt_worker_pool(const VtVideoStream *stream, const VtIndex *index, VtCounters *counters,
                            int thread_budget);
/* Gives each wanted frame an outcome. Damage is an outcome, not an error. */
VtStatus vt_worker_pool_decode(VtWorkerPool *pool, const VtRequest *request, const VtInterrupt *interrupt,
                               VtError *error);
void vt_worker_pool_clear(VtWorkerPool *pool);
/* Call this in a forked child. All workers are abandoned if the fork happened during a call, or if they use a
 * GPU. */
void vt_worker_pool_after_fork(VtWorkerPool *pool, bool was_held_at_fork);

#endif
