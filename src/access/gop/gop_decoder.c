#include "access/gop/gop_decoder.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "frames/decoded.h"
#include "media/codec/nvdec.h"

/* A frame that has not come out this many packets after its own never will. */
enum { MAX_DELAY = 64 + VT_MAX_CODEC_THREADS };

/* After this many frames in a row fail even on their own, the rest of their keyframe interval is given up. */
enum { MAX_SINGLE_FAILURES = 16 };

/* One attempt at a run. */
typedef struct Pass {
    VtGopDecoder *gop;
    const VtIndex *index;
    const VtTask *task;
    VtError *error;
    size_t next, end; /* wanted frames still to come */
    int32_t last_frame, last_packet;
    int32_t last_dropped; /* frame */
    bool counted, damaged, given_up;
} Pass;

static void release_held(VtGopDecoder *gop) {
    while (gop->held_count > 0)
        av_frame_free(&gop->held[--gop->held_count].picture);
}

void vt_gop_decoder_init(VtGopDecoder *gop, VtVideoStream *stream, const VtIndex *index, const VtGpu *gpu) {
    *gop = (VtGopDecoder){.codec = {stream, index, index->header.method != VT_METHOD_COUNTED, gpu},
                          .reader = vt_packet_reader(stream, index)};
    vt_parser_init(&gop->headers, stream->parameters);
}

void vt_gop_decoder_clear(VtGopDecoder *gop) {
    release_held(gop);
    av_frame_free(&gop->picture);
    if (gop->codec.gpu && gop->codec.context && !gop->stale)
        vt_codec_put_aside(&gop->codec);
    vt_codec_close(&gop->codec);
    vt_packet_reader_clear(&gop->reader);
    gop->position.valid = false;
}

void vt_gop_decoder_after_fork(VtGopDecoder *gop) {
    if (gop->codec.context && gop->codec.threads > 1)
        vt_gop_decoder_init(gop, gop->codec.stream, gop->codec.index, NULL);
}

/* ---- Damage ---- */

static bool may_depend_on(const VtIndex *index, int32_t frame, int32_t packet) {
    int32_t key = vt_index_keyframe_for(index, frame);
    bool in_own_interval =
        key + 1 == index->header.keyframe_count || packet < index->keyframes[key + 1].packet;
    return index->keyframes[key].packet <= packet && packet < index->frames[frame].packet &&
           !(in_own_interval && index->packets[packet].flags & VT_PACKET_LEADING);
}

static void note_damage(Pass *pass, int32_t packet, bool is_disposable, VtOutcome outcome) {
    const VtTask *task = pass->task;
    const VtPacket *listed = &pass->index->packets[packet];
    if (pass->counted || (listed->flags & VT_PACKET_LEADING && listed->frame < pass->gop->first_frame))
        return;
    pass->damaged = true;
    for (size_t i = task->run->first_wanted; i < pass->end; i++) {
        if (task->outcomes[i] > VT_OUTCOME_DELIVERED)
            continue;
        if (task->wanted[i] == listed->frame ||
            (!is_disposable && may_depend_on(pass->index, task->wanted[i], packet)))
            task->outcomes[i] = (uint8_t)outcome;
    }
}

/* Takes a packet off the list of those in flight; false if it was not there. */
static bool land(VtGopDecoder *gop, int32_t packet, bool *is_disposable) {
    for (int i = 0; i < gop->in_flight_count; i++) {
        if (gop->in_flight[i].packet == packet) {
            *is_disposable = gop->in_flight[i].is_disposable;
            gop->in_flight_count--;
            memmove(&gop->in_flight[i], &gop->in_flight[i + 1],
                    (size_t)(gop->in_flight_count - i) * sizeof(VtInFlight));
            return true;
        }
    }
    return false;
}

/* Frames before `frame` that are still in flight have been skipped. */
static void note_missing_before(Pass *pass, int32_t frame) {
    VtGopDecoder *gop = pass->gop;
    for (int i = gop->in_flight_count - 1; i >= 0; i--) {
        VtInFlight skipped = gop->in_flight[i];
        if (pass->index->packets[skipped.packet].frame < frame &&
            land(gop, skipped.packet, &skipped.is_disposable))
            note_damage(pass, skipped.packet, skipped.is_disposable, VT_OUTCOME_MISSING);
    }
}

/* With several threads there is no telling whose error it is. */
static void note_decoder_error(Pass *pass) {
    VtGopDecoder *gop = pass->gop;
    bool is_disposable = false;
    if (gop->codec.threads > 1) {
        pass->given_up = !pass->counted;
    } else if (gop->codec.last_sent >= 0) {
        land(gop, gop->codec.last_sent, &is_disposable);
        note_damage(pass, gop->codec.last_sent, is_disposable, VT_OUTCOME_CORRUPT);
    }
}

/* ---- Frames coming out ---- */

static VtStatus hold(Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    VtGopDecoder *gop = pass->gop;
    if (gop->held_count == (gop->codec.gpu ? VT_NVDEC_SPARE_SURFACES : VT_MAX_HELD)) {
        pass->last_dropped = INT32_MAX - 1;
        return VT_OK;
    }
    AVFrame *copy = av_frame_clone(picture);
    if (!copy)
        return vt_fail_memory(pass->error);
    gop->held[gop->held_count++] = (VtHeld){copy, packet, frame};
    return VT_OK;
}

static void skip_settled(Pass *pass) {
    while (pass->next < pass->end && pass->task->outcomes[pass->next] != VT_OUTCOME_PENDING)
        pass->next++;
}

static bool is_wanted_picture(const Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    int32_t wanted = pass->task->wanted[pass->next];
    const VtFrame *listed = &pass->index->frames[wanted];
    if (!pass->counted || pass->gop->repeats_the_count)
        return frame == wanted;
    return (packet == listed->packet || listed->flags & VT_FRAME_UNTAGGED) &&
           vt_frame_hash(picture) == listed->hash;
}

/* Delivers a picture if it is the next one wanted, and holds it if a later run may want it. */
static VtStatus offer(Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    const VtTask *task = pass->task;
    for (skip_settled(pass); pass->next < pass->end && frame > task->wanted[pass->next]; skip_settled(pass)) {
        if (pass->counted && !pass->gop->repeats_the_count) {
            pass->given_up = true;
            return VT_OK;
        }
        task->outcomes[pass->next] = VT_OUTCOME_MISSING;
        pass->damaged = true;
    }
    if (pass->next < pass->end && is_wanted_picture(pass, picture, packet, frame)) {
        VT_TRY(task->deliver(task->opaque, pass->next, picture, pass->error));
        task->outcomes[pass->next++] = VT_OUTCOME_DELIVERED;
        skip_settled(pass);
    }
    return pass->next == pass->end ? hold(pass, picture, packet, frame) : VT_OK;
}

static VtStatus take_counted(Pass *pass, int32_t packet) {
    VtGopDecoder *gop = pass->gop;
    const VtIndex *index = pass->index;
    if (packet >= 0 && index->packets[packet].flags & VT_PACKET_DISCARD)
        return VT_OK;
    if (!gop->repeats_the_count)
        return offer(pass, gop->picture, packet, packet >= 0 ? index->packets[packet].frame : -1);
    while (gop->next_out < index->header.frame_count && index->frames[gop->next_out].flags & VT_FRAME_ABSENT)
        gop->next_out++;
    return offer(pass, gop->picture, packet, gop->next_out++);
}

static VtStatus take_picture(Pass *pass, int32_t packet) {
    VtGopDecoder *gop = pass->gop;
    if (pass->counted)
        return take_counted(pass, packet);
    if (packet < 0)
        return VT_OK;
    bool is_disposable = false, expected = land(gop, packet, &is_disposable);
    if (vt_frame_is_corrupt(gop->picture)) {
        note_damage(pass, packet, is_disposable, VT_OUTCOME_CORRUPT);
        return VT_OK;
    }
    if (!expected)
        return VT_OK;
    int32_t frame = pass->index->packets[packet].frame;
    note_missing_before(pass, frame);
    return offer(pass, gop->picture, packet, frame);
}

static VtStatus offer_held(Pass *pass) {
    VtGopDecoder *gop = pass->gop;
    VtHeld held[VT_MAX_HELD];
    int count = gop->held_count;
    memcpy(held, gop->held, (size_t)count * sizeof *held);
    gop->held_count = 0;
    VtStatus status = VT_OK;
    for (int i = 0; i < count; i++) {
        if (status == VT_OK)
            status = offer(pass, held[i].picture, held[i].packet, held[i].frame);
        av_frame_free(&held[i].picture);
    }
    return status;
}

/* ---- Packets going in ---- */

static int compare_frames(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

static bool may_be_wanted(const Pass *pass, int32_t frame) {
    return (pass->task->is_sequential && frame > pass->last_frame) ||
           bsearch(&frame, pass->task->wanted + pass->next, pass->end - pass->next, sizeof frame,
                   compare_frames);
}

/* `packet` is the next one, or NULL if it is cut off. */
static void send_packet(Pass *pass, AVPacket *packet) {
    VtGopDecoder *gop = pass->gop;
    int32_t number = gop->position.next_packet++, frame = pass->index->packets[number].frame;
    if (!packet) {
        note_damage(pass, number, false, VT_OUTCOME_CUT_OFF);
        return;
    }
    if (!pass->counted) {
        VtPacketInfo info = vt_parse_packet(&gop->headers, packet->data, packet->size, packet->size);
        gop->stale |= (info.sequence_hash && info.sequence_hash != pass->index->header.sequence_hash) ||
                      (info.pps_hash && info.pps_hash != pass->index->header.pps_hash);
        if (info.is_disposable && !may_be_wanted(pass, frame)) {
            pass->last_dropped = VT_MAX(pass->last_dropped, frame);
            return;
        }
        if (gop->in_flight_count == VT_MAX_IN_FLIGHT)
            note_missing_before(pass, pass->index->packets[gop->in_flight[0].packet].frame + 1);
        if (frame >= gop->first_frame)
            gop->in_flight[gop->in_flight_count++] = (VtInFlight){number, info.is_disposable};
        /* FFmpeg rejects a packet without a picture, though it takes the parameter sets in it. */
        if (frame < 0 && !info.has_output && !info.is_malformed && !info.pictures) {
            vt_codec_send(&gop->codec, packet, number);
            return;
        }
    }
    if (!vt_codec_send(&gop->codec, packet, number))
        note_decoder_error(pass);
}

static VtStatus fetch(Pass *pass, int32_t number, int32_t horizon, AVPacket **packet) {
    return vt_read_packet(&pass->gop->reader, number, horizon, pass->task->interrupt, packet, pass->error);
}

static VtStatus feed(Pass *pass) {
    VtGopDecoder *gop = pass->gop;
    int32_t number = gop->position.next_packet, count = pass->index->header.packet_count;
    bool goes_on = pass->task->is_sequential || pass->counted || gop->codec.gpu;
    int32_t reach = pass->last_packet + (goes_on ? MAX_DELAY : 0);
    if (number == count || (number > reach && !gop->repeats_the_count)) {
        vt_codec_drain(&gop->codec);
        return VT_OK;
    }
    AVPacket *packet;
    VT_TRY(fetch(pass, number, VT_MIN(reach, count - 1), &packet));
    send_packet(pass, packet);
    return VT_OK;
}

/* ---- Starting ---- */

static VtStatus prime(Pass *pass) {
    VtGopDecoder *gop = pass->gop;
    int32_t parameter_set_packet = pass->index->header.parameter_set_packet, ignored;
    AVPacket *packet;
    VT_TRY(fetch(pass, parameter_set_packet, parameter_set_packet, &packet));
    if (packet) {
        vt_parse_packet(&gop->headers, packet->data, packet->size, packet->size);
        vt_codec_send(&gop->codec, packet, parameter_set_packet);
        vt_codec_drain(&gop->codec);
        for (VtReceived received = VT_RECEIVED_NOTHING; received != VT_RECEIVED_END;)
            VT_TRY(vt_codec_receive(&gop->codec, gop->picture, &received, &ignored, pass->error));
        vt_codec_flush(&gop->codec);
    }
    gop->primed = true;
    return VT_OK;
}

/* Fetches a keyframe's packet. An MP4's table can call any packet a keyframe, so `*key` moves back to a true
 * one. */
static VtStatus fetch_keyframe(Pass *pass, int32_t *key, AVPacket **packet, VtPacketInfo *info) {
    const VtIndex *index = pass->index;
    VtHeaderParser *headers = &pass->gop->headers;
    for (;; --*key) {
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(fetch(pass, index->keyframes[*key].packet, pass->last_packet, packet));
        *info = *packet ? vt_parse_packet(headers, (*packet)->data, (*packet)->size, (*packet)->size)
                        : (VtPacketInfo){.is_malformed = true};
        if (*key == 0 || index->header.method != VT_METHOD_TABLE || !vt_parser_knows(headers->codec) ||
            info->is_random_access || info->is_malformed)
            return VT_OK;
    }
}

static VtStatus start(Pass *pass, int32_t key, int threads, bool fresh) {
    VtGopDecoder *gop = pass->gop;
    const VtIndex *index = pass->index;
    bool idle = gop->in_flight_count == 0 && !gop->codec.draining && gop->codec.threads == 1;
    release_held(gop);
    gop->in_flight_count = gop->next_out = 0;
    gop->repeats_the_count = pass->counted && key == 0 && threads == 1;

    AVPacket *packet;
    VtPacketInfo info;
    VT_TRY(fetch_keyframe(pass, &key, &packet, &info));
    /* H.264's frame threads can lose a frame's error flags. An open start always has harmless faults. */
    bool strict = threads > 1 && gop->headers.codec == AV_CODEC_ID_H264 && info.is_idr && !pass->counted;
    if (gop->codec.gpu && !gop->codec.context && !fresh) {
        vt_codec_take_up(&gop->codec);
        gop->primed = gop->stale = false;
    }
    if (!gop->codec.context || fresh || gop->stale || gop->codec.threads != threads ||
        gop->codec.strict != strict) {
        VT_TRY(vt_codec_open(&gop->codec, threads, strict, pass->error));
        gop->primed = gop->stale = false;
    }
    int32_t number = index->keyframes[key].packet, parameter_set_packet = index->header.parameter_set_packet;
    bool self_contained = info.sequence_hash && gop->headers.codec != AV_CODEC_ID_MPEG4;
    bool needs_primer = parameter_set_packet >= 0 && parameter_set_packet < number && !gop->primed &&
                        !self_contained && !gop->repeats_the_count;
    /* A flush frees the codec's tables, and a closed start needs none. */
    if (!info.is_idr || needs_primer || index->header.side_data_count)
        vt_codec_flush(&gop->codec);
    else if (!idle || gop->codec.gpu)
        vt_codec_cut(&gop->codec);
    if (needs_primer) {
        VT_TRY(prime(pass));
        VT_TRY(fetch(pass, number, pass->last_packet, &packet));
    }
    gop->primed |= number == parameter_set_packet;
    gop->codec.stream->seeks += number != gop->position.next_packet;
    gop->first_frame = index->keyframes[key].first_frame;
    gop->position.next_packet = number;
    send_packet(pass, packet);
    return VT_OK;
}

/* ---- Passes ---- */

static bool is_finished(const Pass *pass) {
    const VtGopDecoder *gop = pass->gop;
    for (int i = 0; i < gop->in_flight_count && pass->next == pass->end; i++)
        if (gop->in_flight[i].packet < pass->last_packet && !gop->in_flight[i].is_disposable)
            return false;
    return pass->next == pass->end;
}

static VtStatus decode(Pass *pass) {
    VtGopDecoder *gop = pass->gop;
    for (skip_settled(pass); !pass->given_up && !is_finished(pass); skip_settled(pass)) {
        VtReceived received;
        int32_t packet;
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(vt_codec_receive(&gop->codec, gop->picture, &received, &packet, pass->error));
        switch (received) {
        case VT_RECEIVED_FRAME: VT_TRY(take_picture(pass, packet)); break;
        case VT_RECEIVED_NOTHING: VT_TRY(feed(pass)); break;
        case VT_RECEIVED_ERROR: note_decoder_error(pass); break;
        case VT_RECEIVED_END: note_missing_before(pass, INT32_MAX); return VT_OK;
        }
    }
    return VT_OK;
}

static Pass new_pass(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    const VtRun *run = task->run;
    size_t end = run->first_wanted + run->wanted_count;
    Pass pass = {.gop = gop,
                 .index = gop->codec.index,
                 .task = task,
                 .error = error,
                 .next = run->first_wanted,
                 .end = end,
                 .last_frame = task->wanted[end - 1],
                 .last_dropped = -1,
                 .counted = gop->codec.index->header.method == VT_METHOD_COUNTED};
    for (size_t i = pass.next; i < end; i++)
        pass.last_packet = VT_MAX(pass.last_packet, pass.index->frames[task->wanted[i]].packet);
    skip_settled(&pass);
    return pass;
}

/* Decodes the run's pending frames, starting `steps_back` keyframes early, or resuming if that is negative.
 */
static VtStatus attempt(VtGopDecoder *gop, const VtTask *task, int32_t steps_back, int threads, bool fresh,
                        VtError *error) {
    Pass pass = new_pass(gop, task, error);
    if (pass.next == pass.end)
        return VT_OK;
    if (!gop->picture)
        gop->picture = av_frame_alloc();
    if (!gop->picture)
        return vt_fail_memory(error);
    gop->position.valid = false;
    if (steps_back < 0) {
        pass.last_dropped = gop->position.next_frame - 1;
        VT_TRY(offer_held(&pass));
    } else {
        int32_t key = vt_index_keyframe_for(pass.index, task->wanted[pass.next]);
        VT_TRY(start(&pass, VT_MAX(key - steps_back, 0), threads, fresh));
    }
    VT_TRY(decode(&pass));
    av_frame_unref(gop->picture);
    if (gop->codec.gpu) /* a refusal may have passed for damage */
        VT_TRY(vt_nvdec_check(gop->codec.context, NULL, error));
    /* What was delivered before an error of unknown origin is in doubt too. */
    for (size_t i = task->run->first_wanted; i < pass.end && !pass.counted; i++)
        if (task->outcomes[i] == VT_OUTCOME_PENDING || pass.given_up)
            task->outcomes[i] = VT_OUTCOME_MISSING;
    bool cut_short = gop->codec.draining && gop->position.next_packet < pass.index->header.packet_count;
    gop->position.valid = pass.next == pass.end && !pass.damaged && !pass.given_up && !cut_short;
    gop->position.next_frame = VT_MAX(pass.last_frame, pass.last_dropped + 1);
    gop->stale |= pass.damaged || pass.given_up;
    if (!gop->position.valid)
        release_held(gop);
    return VT_OK;
}

static VtStatus run_counted(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    const VtIndex *index = gop->codec.index;
    size_t first = task->run->first_wanted, end = first + task->run->wanted_count;
    for (size_t i = first; i < end; i++)
        if (index->frames[task->wanted[i]].flags & VT_FRAME_DAMAGED)
            task->outcomes[i] = VT_OUTCOME_CORRUPT;
    if (task->run->resumes)
        VT_TRY(attempt(gop, task, -1, 0, false, error));
    /* Each try goes twice as far back, and only the first has threads. One from the first keyframe cannot
     * fail. */
    for (int32_t tries = 0, steps_back = 0;; tries++, steps_back = VT_MAX(2 * steps_back, 1)) {
        while (first < end && task->outcomes[first] != VT_OUTCOME_PENDING)
            first++;
        if (first == end)
            return VT_OK;
        VT_TRY(attempt(gop, task, steps_back, tries ? 1 : task->threads, true, error));
        for (size_t i = first; i < end && gop->repeats_the_count; i++)
            if (task->outcomes[i] == VT_OUTCOME_PENDING)
                task->outcomes[i] = VT_OUTCOME_MISSING;
    }
}

VtStatus vt_gop_run(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    if (gop->codec.index->header.method == VT_METHOD_COUNTED)
        return run_counted(gop, task, error);
    return attempt(gop, task, task->run->resumes ? -1 : 0, task->threads, false, error);
}

/* Pictures that follow lost data can push sound ones aside on their way out of the decoder, so a frame is
 * missing only if it also fails to come out on its own. */
static VtStatus retry_singly(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    int32_t key = -1, failures = 0;
    for (size_t i = task->run->first_wanted; i < task->run->first_wanted + task->run->wanted_count; i++) {
        int32_t own_key = vt_index_keyframe_for(gop->codec.index, task->wanted[i]);
        failures = own_key == key ? failures : 0;
        key = own_key;
        if (task->outcomes[i] != VT_OUTCOME_MISSING || failures == MAX_SINGLE_FAILURES)
            continue;
        VtTask single = *task;
        single.run = &(VtRun){.first_wanted = i, .wanted_count = 1};
        for (int32_t steps_back = 0; steps_back <= VT_MIN(key, 1) && task->outcomes[i] == VT_OUTCOME_MISSING;
             steps_back++) {
            task->outcomes[i] = VT_OUTCOME_PENDING;
            VT_TRY(attempt(gop, &single, steps_back, 1, true, error));
        }
        failures = task->outcomes[i] == VT_OUTCOME_DELIVERED ? 0 : failures + 1;
    }
    return VT_OK;
}

VtStatus vt_gop_retry(VtGopDecoder *gop, const VtTask *task, VtError *error) {
    if (gop->codec.index->header.method == VT_METHOD_COUNTED)
        return VT_OK;
    VtTask careful = *task;
    careful.is_sequential = false;
    memset(task->outcomes + task->run->first_wanted, VT_OUTCOME_PENDING, task->run->wanted_count);
    VT_TRY(attempt(gop, &careful, 0, 1, true, error));
    return retry_singly(gop, &careful, error);
}
