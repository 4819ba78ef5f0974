/* Finds intact frames to stand in for damaged ones. */
#ifndef VT_ACCESS_DECODER_SUBSTITUTES_H
#define VT_ACCESS_DECODER_SUBSTITUTES_H

#include "access/decoder/worker_pool.h"

/* What has been learned about the frames of one index. It begins zeroed. */
typedef struct VtSubstitutes {
    uint8_t *outcomes; /* There is a VtOutcome for each frame. It is allocated when it is first needed. */
} VtSubstitutes;

/* Finds the intact frame among the first `count` that is nearest to the damaged frame `failed`. Of two that
 * are equally near, the earlier wins. */
VtStatus vt_find_substitute(VtSubstitutes *known, VtWorkerPool *pool, int32_t failed, int32_t count,
                            int64_t *substitute, const VtInterrupt *interrupt, VtError *error);
void vt_substitutes_clear(VtSubstitutes *known);

#endif
