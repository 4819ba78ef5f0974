#include "decode/cursor.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "cuda/nvdec.h"
#include "decode/frame.h"

/* A frame that has not come out this many packets after its own never will. */
enum { MAX_DELAY = 64 + VT_MAX_CODEC_THREADS };

/* After this many frames in a row fail even on their own, the rest of their keyframe interval is given up. */
enum { MAX_SINGLE_FAILURES = 16 };

/* One attempt at a run. */
typedef struct Pass {
    VtCursor *cursor;
    const VtIndex *index;
    const VtTask *task;
    VtError *error;
    size_t next, end; /* wanted frames still to come */
    int32_t last_frame, last_packet;
    int32_t last_dropped; /* frame */
    bool counted, damaged, given_up;
} Pass;

static void release_held(VtCursor *cursor) {
    while (cursor->held_count > 0)
        av_frame_free(&cursor->held[--cursor->held_count].picture);
}

void vt_cursor_init(VtCursor *cursor, VtStream *stream, const VtIndex *index, const VtGpu *gpu) {
    *cursor = (VtCursor){.codec = {stream, index, index->header.method != VT_METHOD_COUNTED, gpu},
                         .fetcher = vt_fetcher(stream, index)};
    vt_syntax_init(&cursor->syntax, stream->parameters);
}

void vt_cursor_clear(VtCursor *cursor) {
    release_held(cursor);
    av_frame_free(&cursor->picture);
    if (cursor->codec.gpu && cursor->codec.context && !cursor->stale)
        vt_codec_put_aside(&cursor->codec);
    vt_codec_close(&cursor->codec);
    vt_fetcher_clear(&cursor->fetcher);
    cursor->position.valid = false;
}

void vt_cursor_after_fork(VtCursor *cursor) {
    if (cursor->codec.context && cursor->codec.threads > 1)
        vt_cursor_init(cursor, cursor->codec.stream, cursor->codec.index, NULL);
}

/* ---- Damage ---- */

static bool may_depend_on(const VtIndex *index, int32_t frame, int32_t packet) {
    int32_t key = vt_index_keyframe_for(index, frame);
    bool in_own_interval =
        key + 1 == index->header.keyframe_count || packet < index->keyframes[key + 1].packet;
    return index->keyframes[key].packet <= packet && packet < index->frames[frame].packet &&
           !(in_own_interval && index->packets[packet].flags & VT_PACKET_LEADING);
}

static void note_damage(Pass *pass, int32_t packet, bool disposable, VtOutcome outcome) {
    const VtTask *task = pass->task;
    const VtPacket *listed = &pass->index->packets[packet];
    if (pass->counted || (listed->flags & VT_PACKET_LEADING && listed->frame < pass->cursor->first_frame))
        return;
    pass->damaged = true;
    for (size_t i = task->run->first_wanted; i < pass->end; i++) {
        if (task->outcomes[i] > VT_OUTCOME_DELIVERED)
            continue;
        if (task->wanted[i] == listed->frame ||
            (!disposable && may_depend_on(pass->index, task->wanted[i], packet)))
            task->outcomes[i] = (uint8_t)outcome;
    }
}

/* Takes a packet off the list of those in flight; false if it was not there. */
static bool land(VtCursor *cursor, int32_t packet, bool *disposable) {
    for (int i = 0; i < cursor->in_flight_count; i++) {
        if (cursor->in_flight[i].packet == packet) {
            *disposable = cursor->in_flight[i].disposable;
            cursor->in_flight_count--;
            memmove(&cursor->in_flight[i], &cursor->in_flight[i + 1],
                    (size_t)(cursor->in_flight_count - i) * sizeof(VtInFlight));
            return true;
        }
    }
    return false;
}

/* Frames before `frame` that are still in flight have been skipped. */
static void note_missing_before(Pass *pass, int32_t frame) {
    VtCursor *cursor = pass->cursor;
    for (int i = cursor->in_flight_count - 1; i >= 0; i--) {
        VtInFlight skipped = cursor->in_flight[i];
        if (pass->index->packets[skipped.packet].frame < frame &&
            land(cursor, skipped.packet, &skipped.disposable))
            note_damage(pass, skipped.packet, skipped.disposable, VT_OUTCOME_MISSING);
    }
}

/* With several threads there is no telling whose error it is. */
static void note_decoder_error(Pass *pass) {
    VtCursor *cursor = pass->cursor;
    bool disposable = false;
    if (cursor->codec.threads > 1) {
        pass->given_up = !pass->counted;
    } else if (cursor->codec.last_sent >= 0) {
        land(cursor, cursor->codec.last_sent, &disposable);
        note_damage(pass, cursor->codec.last_sent, disposable, VT_OUTCOME_CORRUPT);
    }
}

/* ---- Frames coming out ---- */

static VtStatus hold(Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    VtCursor *cursor = pass->cursor;
    if (cursor->held_count == (cursor->codec.gpu ? VT_NVDEC_SPARE_SURFACES : VT_MAX_HELD)) {
        pass->last_dropped = INT32_MAX - 1;
        return VT_OK;
    }
    AVFrame *copy = av_frame_clone(picture);
    if (!copy)
        return vt_fail_memory(pass->error);
    cursor->held[cursor->held_count++] = (VtHeld){copy, packet, frame};
    return VT_OK;
}

static void skip_settled(Pass *pass) {
    while (pass->next < pass->end && pass->task->outcomes[pass->next] != VT_OUTCOME_PENDING)
        pass->next++;
}

static bool is_wanted_picture(const Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    int32_t wanted = pass->task->wanted[pass->next];
    const VtFrame *listed = &pass->index->frames[wanted];
    if (!pass->counted || pass->cursor->repeats_the_count)
        return frame == wanted;
    return (packet == listed->packet || listed->flags & VT_FRAME_UNTAGGED) &&
           vt_frame_hash(picture) == listed->hash;
}

/* Delivers a picture if it is the next one wanted, and holds it if a later run may want it. */
static VtStatus offer(Pass *pass, const AVFrame *picture, int32_t packet, int32_t frame) {
    const VtTask *task = pass->task;
    for (skip_settled(pass); pass->next < pass->end && frame > task->wanted[pass->next]; skip_settled(pass)) {
        if (pass->counted && !pass->cursor->repeats_the_count) {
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
    VtCursor *cursor = pass->cursor;
    const VtIndex *index = pass->index;
    if (packet >= 0 && index->packets[packet].flags & VT_PACKET_DISCARD)
        return VT_OK;
    if (!cursor->repeats_the_count)
        return offer(pass, cursor->picture, packet, packet >= 0 ? index->packets[packet].frame : -1);
    while (cursor->next_out < index->header.frame_count &&
           index->frames[cursor->next_out].flags & VT_FRAME_ABSENT)
        cursor->next_out++;
    return offer(pass, cursor->picture, packet, cursor->next_out++);
}

static VtStatus take_picture(Pass *pass, int32_t packet) {
    VtCursor *cursor = pass->cursor;
    if (pass->counted)
        return take_counted(pass, packet);
    if (packet < 0)
        return VT_OK;
    bool disposable = false, expected = land(cursor, packet, &disposable);
    if (vt_frame_is_corrupt(cursor->picture)) {
        note_damage(pass, packet, disposable, VT_OUTCOME_CORRUPT);
        return VT_OK;
    }
    if (!expected)
        return VT_OK;
    int32_t frame = pass->index->packets[packet].frame;
    note_missing_before(pass, frame);
    return offer(pass, cursor->picture, packet, frame);
}

static VtStatus offer_held(Pass *pass) {
    VtCursor *cursor = pass->cursor;
    VtHeld held[VT_MAX_HELD];
    int count = cursor->held_count;
    memcpy(held, cursor->held, (size_t)count * sizeof *held);
    cursor->held_count = 0;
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
    return (pass->task->more_follows && frame > pass->last_frame) ||
           bsearch(&frame, pass->task->wanted + pass->next, pass->end - pass->next, sizeof frame,
                   compare_frames);
}

/* `packet` is the next one, or NULL if it is cut off. */
static void send_packet(Pass *pass, AVPacket *packet) {
    VtCursor *cursor = pass->cursor;
    int32_t number = cursor->position.next_packet++, frame = pass->index->packets[number].frame;
    if (!packet) {
        note_damage(pass, number, false, VT_OUTCOME_CUT_OFF);
        return;
    }
    if (!pass->counted) {
        VtTraits traits = vt_syntax_inspect(&cursor->syntax, packet->data, packet->size, packet->size);
        cursor->stale |=
            (traits.sequence_hash && traits.sequence_hash != pass->index->header.sequence_hash) ||
            (traits.picture_set_hash && traits.picture_set_hash != pass->index->header.picture_set_hash);
        if (traits.disposable && !may_be_wanted(pass, frame)) {
            pass->last_dropped = VT_MAX(pass->last_dropped, frame);
            return;
        }
        if (cursor->in_flight_count == VT_MAX_IN_FLIGHT)
            note_missing_before(pass, pass->index->packets[cursor->in_flight[0].packet].frame + 1);
        if (frame >= cursor->first_frame)
            cursor->in_flight[cursor->in_flight_count++] = (VtInFlight){number, traits.disposable};
        /* FFmpeg rejects a packet without a picture, though it takes the parameter sets in it. */
        if (frame < 0 && !traits.shown && !traits.malformed && !traits.pictures) {
            vt_codec_send(&cursor->codec, packet, number);
            return;
        }
    }
    if (!vt_codec_send(&cursor->codec, packet, number))
        note_decoder_error(pass);
}

static VtStatus fetch(Pass *pass, int32_t number, int32_t horizon, AVPacket **packet) {
    return vt_fetch(&pass->cursor->fetcher, number, horizon, pass->task->interrupt, packet, pass->error);
}

static VtStatus feed(Pass *pass) {
    VtCursor *cursor = pass->cursor;
    int32_t number = cursor->position.next_packet, count = pass->index->header.packet_count;
    bool goes_on = pass->task->more_follows || pass->counted || cursor->codec.gpu;
    int32_t reach = pass->last_packet + (goes_on ? MAX_DELAY : 0);
    if (number == count || (number > reach && !cursor->repeats_the_count)) {
        vt_codec_drain(&cursor->codec);
        return VT_OK;
    }
    AVPacket *packet;
    VT_TRY(fetch(pass, number, VT_MIN(reach, count - 1), &packet));
    send_packet(pass, packet);
    return VT_OK;
}

/* ---- Starting ---- */

static VtStatus prime(Pass *pass) {
    VtCursor *cursor = pass->cursor;
    int32_t primer = pass->index->header.primer, ignored;
    AVPacket *packet;
    VT_TRY(fetch(pass, primer, primer, &packet));
    if (packet) {
        vt_syntax_inspect(&cursor->syntax, packet->data, packet->size, packet->size);
        vt_codec_send(&cursor->codec, packet, primer);
        vt_codec_drain(&cursor->codec);
        for (VtReceived received = VT_RECEIVED_NOTHING; received != VT_RECEIVED_END;)
            VT_TRY(vt_codec_receive(&cursor->codec, cursor->picture, &received, &ignored, pass->error));
        vt_codec_flush(&cursor->codec);
    }
    cursor->primed = true;
    return VT_OK;
}

/* Fetches a keyframe's packet. An MP4's table can call any packet a keyframe, so `*key` moves back to a true
 * one. */
static VtStatus fetch_keyframe(Pass *pass, int32_t *key, AVPacket **packet, VtTraits *traits) {
    const VtIndex *index = pass->index;
    VtSyntax *syntax = &pass->cursor->syntax;
    for (;; --*key) {
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(fetch(pass, index->keyframes[*key].packet, pass->last_packet, packet));
        *traits = *packet ? vt_syntax_inspect(syntax, (*packet)->data, (*packet)->size, (*packet)->size)
                          : (VtTraits){.malformed = true};
        if (*key == 0 || index->header.method != VT_METHOD_TABLE || !vt_syntax_is_known(syntax->codec) ||
            traits->clean || traits->malformed)
            return VT_OK;
    }
}

static VtStatus start(Pass *pass, int32_t key, int threads, bool fresh) {
    VtCursor *cursor = pass->cursor;
    const VtIndex *index = pass->index;
    bool idle = cursor->in_flight_count == 0 && !cursor->codec.draining && cursor->codec.threads == 1;
    release_held(cursor);
    cursor->in_flight_count = cursor->next_out = 0;
    cursor->repeats_the_count = pass->counted && key == 0 && threads == 1;

    AVPacket *packet;
    VtTraits traits;
    VT_TRY(fetch_keyframe(pass, &key, &packet, &traits));
    /* H.264's frame threads can lose a frame's error flags. An open start always has harmless faults. */
    bool strict = threads > 1 && cursor->syntax.codec == AV_CODEC_ID_H264 && traits.closed && !pass->counted;
    if (cursor->codec.gpu && !cursor->codec.context && !fresh) {
        vt_codec_take_up(&cursor->codec);
        cursor->primed = cursor->stale = false;
    }
    if (!cursor->codec.context || fresh || cursor->stale || cursor->codec.threads != threads ||
        cursor->codec.strict != strict) {
        VT_TRY(vt_codec_open(&cursor->codec, threads, strict, pass->error));
        cursor->primed = cursor->stale = false;
    }
    int32_t number = index->keyframes[key].packet, primer = index->header.primer;
    bool self_contained = traits.sequence_hash && cursor->syntax.codec != AV_CODEC_ID_MPEG4;
    bool needs_primer =
        primer >= 0 && primer < number && !cursor->primed && !self_contained && !cursor->repeats_the_count;
    /* A flush frees the codec's tables, and a closed start needs none. */
    if (!traits.closed || needs_primer || index->header.side_count)
        vt_codec_flush(&cursor->codec);
    else if (!idle || cursor->codec.gpu)
        vt_codec_cut(&cursor->codec);
    if (needs_primer) {
        VT_TRY(prime(pass));
        VT_TRY(fetch(pass, number, pass->last_packet, &packet));
    }
    cursor->primed |= number == primer;
    cursor->codec.stream->seeks += number != cursor->position.next_packet;
    cursor->first_frame = index->keyframes[key].first_frame;
    cursor->position.next_packet = number;
    send_packet(pass, packet);
    return VT_OK;
}

/* ---- Passes ---- */

static bool is_finished(const Pass *pass) {
    const VtCursor *cursor = pass->cursor;
    for (int i = 0; i < cursor->in_flight_count && pass->next == pass->end; i++)
        if (cursor->in_flight[i].packet < pass->last_packet && !cursor->in_flight[i].disposable)
            return false;
    return pass->next == pass->end;
}

static VtStatus decode(Pass *pass) {
    VtCursor *cursor = pass->cursor;
    for (skip_settled(pass); !pass->given_up && !is_finished(pass); skip_settled(pass)) {
        VtReceived received;
        int32_t packet;
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(vt_codec_receive(&cursor->codec, cursor->picture, &received, &packet, pass->error));
        switch (received) {
        case VT_RECEIVED_FRAME: VT_TRY(take_picture(pass, packet)); break;
        case VT_RECEIVED_NOTHING: VT_TRY(feed(pass)); break;
        case VT_RECEIVED_ERROR: note_decoder_error(pass); break;
        case VT_RECEIVED_END: note_missing_before(pass, INT32_MAX); return VT_OK;
        }
    }
    return VT_OK;
}

static Pass new_pass(VtCursor *cursor, const VtTask *task, VtError *error) {
    const VtRun *run = task->run;
    size_t end = run->first_wanted + run->wanted_count;
    Pass pass = {.cursor = cursor,
                 .index = cursor->codec.index,
                 .task = task,
                 .error = error,
                 .next = run->first_wanted,
                 .end = end,
                 .last_frame = task->wanted[end - 1],
                 .last_dropped = -1,
                 .counted = cursor->codec.index->header.method == VT_METHOD_COUNTED};
    for (size_t i = pass.next; i < end; i++)
        pass.last_packet = VT_MAX(pass.last_packet, pass.index->frames[task->wanted[i]].packet);
    skip_settled(&pass);
    return pass;
}

/* Decodes the run's pending frames, starting `steps_back` keyframes early, or resuming if that is negative.
 */
static VtStatus attempt(VtCursor *cursor, const VtTask *task, int32_t steps_back, int threads, bool fresh,
                        VtError *error) {
    Pass pass = new_pass(cursor, task, error);
    if (pass.next == pass.end)
        return VT_OK;
    if (!cursor->picture)
        cursor->picture = av_frame_alloc();
    if (!cursor->picture)
        return vt_fail_memory(error);
    cursor->position.valid = false;
    if (steps_back < 0) {
        pass.last_dropped = cursor->position.next_frame - 1;
        VT_TRY(offer_held(&pass));
    } else {
        int32_t key = vt_index_keyframe_for(pass.index, task->wanted[pass.next]);
        VT_TRY(start(&pass, VT_MAX(key - steps_back, 0), threads, fresh));
    }
    VT_TRY(decode(&pass));
    av_frame_unref(cursor->picture);
    if (cursor->codec.gpu) /* a refusal may have passed for damage */
        VT_TRY(vt_nvdec_check(cursor->codec.context, NULL, error));
    /* What was delivered before an error of unknown origin is in doubt too. */
    for (size_t i = task->run->first_wanted; i < pass.end && !pass.counted; i++)
        if (task->outcomes[i] == VT_OUTCOME_PENDING || pass.given_up)
            task->outcomes[i] = VT_OUTCOME_MISSING;
    bool cut_short = cursor->codec.draining && cursor->position.next_packet < pass.index->header.packet_count;
    cursor->position.valid = pass.next == pass.end && !pass.damaged && !pass.given_up && !cut_short;
    cursor->position.next_frame = VT_MAX(pass.last_frame, pass.last_dropped + 1);
    cursor->stale |= pass.damaged || pass.given_up;
    if (!cursor->position.valid)
        release_held(cursor);
    return VT_OK;
}

static VtStatus run_counted(VtCursor *cursor, const VtTask *task, VtError *error) {
    const VtIndex *index = cursor->codec.index;
    size_t first = task->run->first_wanted, end = first + task->run->wanted_count;
    for (size_t i = first; i < end; i++)
        if (index->frames[task->wanted[i]].flags & VT_FRAME_DAMAGED)
            task->outcomes[i] = VT_OUTCOME_CORRUPT;
    if (task->run->resumes)
        VT_TRY(attempt(cursor, task, -1, 0, false, error));
    /* Each try goes twice as far back, and only the first has threads. One from the first keyframe cannot
     * fail. */
    for (int32_t tries = 0, steps_back = 0;; tries++, steps_back = VT_MAX(2 * steps_back, 1)) {
        while (first < end && task->outcomes[first] != VT_OUTCOME_PENDING)
            first++;
        if (first == end)
            return VT_OK;
        VT_TRY(attempt(cursor, task, steps_back, tries ? 1 : task->threads, true, error));
        for (size_t i = first; i < end && cursor->repeats_the_count; i++)
            if (task->outcomes[i] == VT_OUTCOME_PENDING)
                task->outcomes[i] = VT_OUTCOME_MISSING;
    }
}

VtStatus vt_cursor_run(VtCursor *cursor, const VtTask *task, VtError *error) {
    if (cursor->codec.index->header.method == VT_METHOD_COUNTED)
        return run_counted(cursor, task, error);
    return attempt(cursor, task, task->run->resumes ? -1 : 0, task->threads, false, error);
}

/* Pictures that follow lost data can push sound ones aside on their way out of the decoder, so a frame is
 * missing only if it also fails to come out on its own. */
static VtStatus retry_singly(VtCursor *cursor, const VtTask *task, VtError *error) {
    int32_t key = -1, failures = 0;
    for (size_t i = task->run->first_wanted; i < task->run->first_wanted + task->run->wanted_count; i++) {
        int32_t own_key = vt_index_keyframe_for(cursor->codec.index, task->wanted[i]);
        failures = own_key == key ? failures : 0;
        key = own_key;
        if (task->outcomes[i] != VT_OUTCOME_MISSING || failures == MAX_SINGLE_FAILURES)
            continue;
        VtTask single = *task;
        single.run = &(VtRun){.first_wanted = i, .wanted_count = 1};
        for (int32_t steps_back = 0; steps_back <= VT_MIN(key, 1) && task->outcomes[i] == VT_OUTCOME_MISSING;
             steps_back++) {
            task->outcomes[i] = VT_OUTCOME_PENDING;
            VT_TRY(attempt(cursor, &single, steps_back, 1, true, error));
        }
        failures = task->outcomes[i] == VT_OUTCOME_DELIVERED ? 0 : failures + 1;
    }
    return VT_OK;
}

VtStatus vt_cursor_retry(VtCursor *cursor, const VtTask *task, VtError *error) {
    if (cursor->codec.index->header.method == VT_METHOD_COUNTED)
        return VT_OK;
    VtTask careful = *task;
    careful.more_follows = false;
    memset(task->outcomes + task->run->first_wanted, VT_OUTCOME_PENDING, task->run->wanted_count);
    VT_TRY(attempt(cursor, &careful, 0, 1, true, error));
    return retry_singly(cursor, &careful, error);
}
