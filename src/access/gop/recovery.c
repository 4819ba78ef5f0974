#include "access/gop/recovery.h"

#include <string.h>

#include "access/gop/exact.h"
#include "base/util.h"

/* After this many frames in a row fail even by themselves, the rest of their GOP is given up. */
enum { MAX_SINGLE_FAILURES = 16 };

static VtPassStart careful_start(int32_t keyframes_back) {
    return (VtPassStart){.keyframes_back = keyframes_back, .threads = 1, .needs_new_codec = true};
}

/* Pictures that follow lost data can push intact ones aside on their way out of the decoder. So a frame is
 * missing only if it also fails to come out by itself, both from its own keyframe and from the one before. */
static VtStatus retry_singly(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    int32_t key = -1, failures = 0;
    for (size_t i = task->run->first_wanted; i < vt_task_end(task); i++) {
        int32_t own_key = vt_index_keyframe_for(gop->index, task->wanted[i]);
        failures = own_key == key ? failures : 0;
        key = own_key;
        if (task->outcomes[i] != VT_OUTCOME_MISSING || failures == MAX_SINGLE_FAILURES)
            continue;
        VtTask single = *task;
        single.run = &(VtRun){.first_wanted = i, .wanted_count = 1};
        for (int32_t back = 0; back <= VT_MIN(key, 1) && task->outcomes[i] == VT_OUTCOME_MISSING; back++) {
            task->outcomes[i] = VT_OUTCOME_PENDING;
            VT_TRY(vt_decode_exact(gop, &single, careful_start(back), error));
        }
        failures = task->outcomes[i] == VT_OUTCOME_DELIVERED ? 0 : failures + 1;
    }
    return VT_OK;
}

VtStatus vt_recover_run(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    VtTask retry = *task;
    retry.is_sequential = retry.may_withhold = false;
    memset(task->outcomes + task->run->first_wanted, VT_OUTCOME_PENDING, task->run->wanted_count);
    VT_TRY(vt_decode_exact(gop, &retry, careful_start(0), error));
    return retry_singly(gop, &retry, error);
}
