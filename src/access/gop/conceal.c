#include "access/gop/conceal.h"

/* Damage can shuffle the pictures, so they are taken in any order. */
static VtStatus take_picture(VtPass *pass, int32_t packet) {
    const VtTask *task = pass->task;
    int32_t frame = packet >= 0 ? vt_packet_at(pass->index, packet)->frame : -1;
    const int32_t *found =
        bsearch(&frame, task->wanted + pass->next, pass->end - pass->next, sizeof frame, vt_compare_frames);
    if (!found || task->outcomes[found - task->wanted] != VT_OUTCOME_PENDING)
        return VT_OK;
    task->outcomes[found - task->wanted] = VT_OUTCOME_CONCEALED;
    return task->deliver(task->opaque, (size_t)(found - task->wanted), pass->gop->picture, pass->error);
}

/* The task's frames belong to one keyframe. */
static VtStatus conceal_gop(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    static const VtPassMethod method = {.send = vt_pass_send_unchecked, .take_picture = take_picture};
    size_t first = task->run->first_wanted, end = vt_task_end(task);
    for (size_t i = first; i < end; i++) {
        bool has_packet = !(vt_frame_at(gop->index, task->wanted[i])->flags & VT_FRAME_UNTAGGED);
        if (task->outcomes[i] != VT_OUTCOME_DELIVERED && has_packet)
            task->outcomes[i] = VT_OUTCOME_PENDING;
    }
    VtPass pass = vt_pass(&method, gop, task, error);
    /* Which pictures a drained codec still gives would depend on the other frames of the request. */
    pass.avoids_draining = true;
    VtStatus status = vt_pass_run(
        &pass, (VtPassStart){.keyframes_back = 1, .threads = 1, .needs_new_codec = true, .conceals = true});
    gop->is_stale = true;
    gop->position.valid = false;
    for (size_t i = first; i < end; i++)
        if (task->outcomes[i] == VT_OUTCOME_PENDING)
            task->outcomes[i] = VT_OUTCOME_MISSING;
    return status;
}

VtStatus vt_conceal_run(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    for (size_t first = task->run->first_wanted, end = first; first < vt_task_end(task); first = end) {
        int32_t key = vt_index_keyframe_for(gop->index, task->wanted[first]);
        while (end < vt_task_end(task) && vt_index_keyframe_for(gop->index, task->wanted[end]) == key)
            end++;
        VtTask part = *task;
        part.run = &(VtRun){.first_wanted = first, .wanted_count = end - first};
        VT_TRY(conceal_gop(gop, &part, error));
    }
    return VT_OK;
}
