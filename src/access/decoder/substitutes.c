#include "access/decoder/substitutes.h"

#include "base/util.h"

/* Decodes the GOP that holds a frame, to learn which of its frames are intact. */
static VtStatus test_gop(VtSubstitutes *known, VtWorkerPool *pool, int32_t frame,
                         const VtInterrupt *interrupt, VtError *error) {
    const VtIndex *index = pool->index;
    int32_t key = vt_index_keyframe_for(index, frame), first = vt_keyframe_at(index, key)->first_frame;
    int32_t end = key + 1 < index->header.keyframe_count ? vt_keyframe_at(index, key + 1)->first_frame
                                                         : index->header.frame_count;
    VtWanted wanted = {.count = (size_t)(end - first),
                       .frames = vt_array_new((size_t)(end - first), sizeof(int32_t))};
    if (!wanted.frames)
        return vt_fail_memory(error);
    for (size_t i = 0; i < wanted.count; i++)
        wanted.frames[i] = first + (int32_t)i;
    uint8_t *outcomes = memset(known->outcomes + first, VT_OUTCOME_PENDING, wanted.count);
    VtStatus status = vt_worker_pool_decode(
        pool, &(VtRequest){.wanted = &wanted, .outcomes = outcomes, .hint = VT_ACCESS_RANDOM}, interrupt,
        error);
    if (status != VT_OK)
        memset(outcomes, VT_OUTCOME_PENDING, wanted.count);
    vt_wanted_clear(&wanted);
    return status;
}

VtStatus vt_find_substitute(VtSubstitutes *known, VtWorkerPool *pool, int32_t failed, int32_t count,
                            int64_t *substitute, const VtInterrupt *interrupt, VtError *error) {
    if (!known->outcomes)
        known->outcomes = vt_array_new((size_t)pool->index->header.frame_count, 1);
    if (!known->outcomes)
        return vt_fail_memory(error);
    VT_TRY(vt_poll(interrupt, error));
    if (known->outcomes[failed] == VT_OUTCOME_PENDING)
        VT_TRY(test_gop(known, pool, failed, interrupt, error));
    known->outcomes[failed] = VT_OUTCOME_CORRUPT;
    for (int32_t step = 2; step < 2 * count; step++) {
        int32_t frame = failed + (step % 2 ? step / 2 : -(step / 2));
        if (frame < 0 || frame >= count)
            continue;
        if (known->outcomes[frame] == VT_OUTCOME_PENDING)
            VT_TRY(test_gop(known, pool, frame, interrupt, error));
        if (known->outcomes[frame] == VT_OUTCOME_DELIVERED) {
            *substitute = frame;
            return VT_OK;
        }
    }
    return vt_fail(error, VT_ERROR_DECODE, "frame %d cannot be decoded, and nor can any other", failed);
}

void vt_substitutes_clear(VtSubstitutes *known) {
    free(known->outcomes);
    known->outcomes = NULL;
}
