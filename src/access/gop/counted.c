#include "access/gop/counted.h"

#include "base/util.h"
#include "frames/decoded.h"

static bool is_frame(const VtIndex *index, VtDecoded decoded, int32_t frame) {
    const VtFrame *entry = vt_frame_at(index, frame);
    return (decoded.packet == entry->packet || entry->flags & VT_FRAME_UNTAGGED) &&
           vt_frame_hash(decoded.picture) == entry->hash;
}

static VtStatus offer(VtPass *pass, VtDecoded decoded) {
    if (pass->gop->repeats_the_count)
        return vt_pass_offer_by_number(pass, decoded);
    bool is_wanted = false;
    if (vt_pass_find_pending(pass)) {
        int32_t wanted = pass->task->wanted[pass->next];
        if (decoded.frame > wanted) {
            /* The wanted frame did not appear with its hash, so it needs an earlier start. */
            pass->has_given_up = true;
            return VT_OK;
        }
        is_wanted = is_frame(pass->index, decoded, wanted);
    }
    return vt_pass_deliver_or_hold(pass, decoded, is_wanted);
}

static VtStatus take_picture(VtPass *pass, int32_t packet) {
    VtGopDecoder *gop = pass->gop;
    const VtIndex *index = pass->index;
    if (packet >= 0 && vt_packet_at(index, packet)->flags & VT_PACKET_DISCARD)
        return VT_OK;
    int32_t frame = packet >= 0 ? vt_packet_at(index, packet)->frame : -1;
    if (gop->repeats_the_count) {
        while (gop->next_out < index->header.frame_count &&
               vt_frame_at(index, gop->next_out)->flags & VT_FRAME_ABSENT)
            gop->next_out++;
        frame = gop->next_out++;
    }
    return offer(pass, (VtDecoded){.picture = gop->picture, .packet = packet, .frame = frame});
}

static VtStatus make_pass(VtGopDecoder *gop, const VtTask *task, VtPassStart start, VtError *error) {
    /* Errors are ignored, because the hashes decide whether a frame is right. */
    static const VtPassMethod method = {
        .send = vt_pass_send_unchecked, .take_picture = take_picture, .offer = offer};
    VtPass pass = vt_pass(&method, gop, task, error);
    return vt_pass_run(&pass, start);
}

VtStatus vt_decode_counted(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    size_t first = task->run->first_wanted, end = vt_task_end(task);
    vt_task_note_known_damage(task, gop->index);
    if (task->run->resumes)
        VT_TRY(make_pass(gop, task, (VtPassStart){.resumes = true}, error));
    /* Each pass starts twice as far back as the last, and only the first has threads. A pass that repeats the
     * count settles every frame, so the loop ends. */
    VtPassStart start = {.threads = task->threads, .needs_new_codec = true};
    for (;;) {
        while (first < end && task->outcomes[first] != VT_OUTCOME_PENDING)
            first++;
        if (first == end)
            return VT_OK;
        VT_TRY(make_pass(gop, task, start, error));
        for (size_t i = first; i < end && gop->repeats_the_count; i++)
            if (task->outcomes[i] == VT_OUTCOME_PENDING)
                task->outcomes[i] = VT_OUTCOME_MISSING;
        start.threads = 1;
        start.keyframes_back = VT_MAX(2 * start.keyframes_back, 1);
    }
}
