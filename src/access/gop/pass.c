#include "access/gop/pass.h"

#include <string.h>

#include "base/util.h"
#include "media/codec/nvdec.h"

/* A frame that has not come out this many packets after its own never will. */
enum { MAX_DELAY = 64 + VT_MAX_CODEC_THREADS };

/* ---- Frames coming out ---- */

static VtStatus hold(VtPass *pass, VtDecoded decoded) {
    VtGopDecoder *gop = pass->gop;
    if (gop->held_count == (gop->tagged.gpu ? VT_NVDEC_SPARE_SURFACES : VT_MAX_HELD)) {
        /* A picture is lost, and its number may be unknown, so no later frame can resume from here. */
        pass->last_dropped_frame = INT32_MAX - 1;
        return VT_OK;
    }
    decoded.picture = av_frame_clone(decoded.picture);
    if (!decoded.picture)
        return vt_fail_memory(pass->error);
    gop->held[gop->held_count++] = decoded;
    return VT_OK;
}

bool vt_pass_may_want(const VtPass *pass, int32_t frame) {
    return (pass->task->is_sequential && frame > pass->last_frame) ||
           bsearch(&frame, pass->task->wanted + pass->next, pass->end - pass->next, sizeof frame,
                   vt_compare_frames);
}

bool vt_pass_find_pending(VtPass *pass) {
    while (pass->next < pass->end && pass->task->outcomes[pass->next] != VT_OUTCOME_PENDING)
        pass->next++;
    return pass->next < pass->end;
}

VtStatus vt_pass_deliver_or_hold(VtPass *pass, VtDecoded decoded, bool is_wanted) {
    const VtTask *task = pass->task;
    if (is_wanted) {
        VT_TRY(task->deliver(task->opaque, pass->next, decoded.picture, pass->error));
        task->outcomes[pass->next] = VT_OUTCOME_DELIVERED;
    }
    return vt_pass_find_pending(pass) ? VT_OK : hold(pass, decoded);
}

VtStatus vt_pass_offer_by_number(VtPass *pass, VtDecoded decoded) {
    const VtTask *task = pass->task;
    while (vt_pass_find_pending(pass) && task->wanted[pass->next] < decoded.frame) {
        task->outcomes[pass->next] = VT_OUTCOME_MISSING;
        pass->met_damage = true;
    }
    return vt_pass_deliver_or_hold(pass, decoded,
                                   pass->next < pass->end && task->wanted[pass->next] == decoded.frame);
}

static VtStatus offer_held(VtPass *pass) {
    VtGopDecoder *gop = pass->gop;
    VtDecoded held[VT_MAX_HELD];
    int count = gop->held_count;
    memcpy(held, gop->held, (size_t)count * sizeof *held);
    gop->held_count = 0;
    VtStatus status = VT_OK;
    for (int i = 0; i < count; i++) {
        if (status == VT_OK)
            status = pass->method->offer(pass, held[i]);
        av_frame_free(&held[i].picture);
    }
    return status;
}

/* ---- Packets going in ---- */

static VtStatus read_packet(VtPass *pass, int32_t number, int32_t horizon, AVPacket **packet) {
    return vt_read_packet(&pass->gop->reader, number, horizon, pass->task->interrupt, packet, pass->error);
}

/* FFmpeg would pass grey H.264 to the device as 4:2:0, and does not ask whether the device is lossless. */
VtStatus vt_pass_check_format(const VtPass *pass, const VtPacketInfo *info) {
    if (!pass->gop->tagged.gpu)
        return VT_OK;
    if (info->format.is_monochrome)
        return vt_fail(pass->error, VT_ERROR_OPEN, "NVDEC does not take grey (4:0:0) H.264");
    if (info->format.may_be_lossless)
        return vt_fail(pass->error, VT_ERROR_OPEN, "NVDEC is not used for lossless H.264");
    return VT_OK;
}

VtStatus vt_pass_send_unchecked(VtPass *pass, AVPacket *packet, int32_t number) {
    if (packet)
        vt_tagged_codec_send(&pass->gop->tagged, packet, number);
    return VT_OK;
}

/* Sends the next packet, or drains the codec if no more are needed. */
static VtStatus feed(VtPass *pass) {
    VtGopDecoder *gop = pass->gop;
    int32_t number = gop->position.next_packet, count = pass->index->header.packet_count;
    int32_t last = pass->last_packet + (pass->avoids_draining ? MAX_DELAY : 0);
    if (number == count || (number > last && !gop->repeats_the_count)) {
        vt_codec_drain(&gop->tagged.codec);
        return VT_OK;
    }
    if (vt_tagged_codec_make_way(&gop->tagged, number))
        return VT_OK;
    AVPacket *packet = pass->method->find_packet ? pass->method->find_packet(pass, number) : NULL;
    if (!packet)
        VT_TRY(read_packet(pass, number, VT_MIN(last, count - 1), &packet));
    return pass->method->send(pass, packet, gop->position.next_packet++);
}

/* ---- Seeking ---- */

/* Decodes the index's parameter-set packet only for the state that it leaves in the codec. */
static VtStatus send_parameter_sets(VtPass *pass) {
    VtGopDecoder *gop = pass->gop;
    int32_t number = pass->index->header.parameter_set_packet, ignored;
    AVPacket *packet;
    VT_TRY(read_packet(pass, number, number, &packet));
    if (packet) {
        VtPacketInfo info = vt_parse_packet(&gop->headers, packet->data, packet->size, packet->size);
        VT_TRY(vt_pass_check_format(pass, &info));
        vt_tagged_codec_send(&gop->tagged, packet, number);
        vt_codec_drain(&gop->tagged.codec);
        for (VtReceived received = VT_RECEIVED_NOTHING; received != VT_RECEIVED_END;)
            VT_TRY(vt_tagged_codec_receive(&gop->tagged, gop->picture, &received, &ignored, pass->error));
        vt_tagged_codec_flush(&gop->tagged);
    }
    gop->has_parameter_sets = true;
    return VT_OK;
}

/* An MP4's table can call any packet a keyframe, so `*key` moves back until the packet's headers agree. */
static VtStatus read_keyframe(VtPass *pass, int32_t *key, AVPacket **packet, VtPacketInfo *info) {
    const VtIndex *index = pass->index;
    VtHeaderParser headers = pass->gop->headers; /* This is a copy, as the codec is not given the packets. */
    for (;; --*key) {
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(read_packet(pass, vt_keyframe_at(index, *key)->packet, pass->last_packet, packet));
        *info = *packet ? vt_parse_packet(&headers, (*packet)->data, (*packet)->size, (*packet)->size)
                        : (VtPacketInfo){.is_malformed = true};
        if (*key == 0 || index->header.method != VT_METHOD_TABLE || !vt_parser_knows(headers.codec) ||
            info->is_random_access || info->is_malformed)
            return VT_OK;
    }
}

/* Frame threads can lose a frame's error flags. That does no harm where hashes check the frames. */
static VtCodecMode choose_mode(const VtPass *pass, VtPassStart start, const VtPacketInfo *keyframe) {
    VtCodecMode mode = {.threads = start.threads, .conceals = start.conceals};
    enum AVCodecID codec = pass->gop->headers.codec;
    if (pass->is_counted || mode.threads == 1)
        return mode;
    /* Strict mode aborts in MPEG-4's threads. In H.264 it misses a slice that runs on into the next. */
    bool loses_h264_errors = codec == AV_CODEC_ID_H264 && !VT_H264_THREADS_KEEP_SLICE_ERRORS;
    if (codec == AV_CODEC_ID_MPEG4 || (loses_h264_errors && keyframe->has_several_slices))
        mode.threads = 1;
    /* The start of an open GOP often has harmless faults, which in strict mode cost a retry. */
    mode.is_strict =
        mode.threads > 1 && (loses_h264_errors || (codec == AV_CODEC_ID_H264 && keyframe->is_idr));
    return mode;
}

static void note_new_codec(VtGopDecoder *gop) {
    gop->has_parameter_sets = gop->is_stale = false;
    gop->extradata = NULL;
    if (gop->headers.packets_parsed > 0)
        vt_parser_init(&gop->headers, gop->tagged.stream->parameters);
}

/* Makes sure that the codec is open in the right mode for this keyframe, and keeps the present one if it is.
 */
static VtStatus open_codec(VtPass *pass, VtPassStart start, const VtPacketInfo *keyframe) {
    VtGopDecoder *gop = pass->gop;
    const VtCodec *codec = &gop->tagged.codec;
    VtCodecMode mode = choose_mode(pass, start, keyframe);
    gop->tagged.format = keyframe->format;
    if (!keyframe->format.hash)
        gop->tagged.format.hash = pass->index->header.sequence_hash;
    if (gop->tagged.gpu && !codec->context && !start.needs_new_codec) {
        vt_tagged_codec_open_from_pool(&gop->tagged);
        note_new_codec(gop);
    }
    if (!codec->context || start.needs_new_codec || gop->is_stale || codec->config.threads != mode.threads ||
        codec->config.is_strict != mode.is_strict) {
        VT_TRY(vt_tagged_codec_open(&gop->tagged, mode, pass->error));
        note_new_codec(gop);
    }
    return VT_OK;
}

/* Returns true if a keyframe brings all that the index's parameter-set packet would. */
static bool is_self_contained(const VtGopDecoder *gop, const VtPacketInfo *keyframe) {
    const VtIndexHeader *header = &gop->index->header;
    if (gop->headers.codec == AV_CODEC_ID_MPEG4)
        return keyframe->sequence_hash == header->sequence_hash &&
               vt_encoder_signature(keyframe->encoder_hash) == header->pps_hash;
    if (!vt_codec_has_picture_order_count(gop->headers.codec))
        return keyframe->sequence_hash;
    return keyframe->sequence_hash && !keyframe->lacks_vps &&
           (header->repeats_parameter_sets || vt_brings_initial_sets(header, keyframe));
}

/* Prepares the codec for the keyframe where the pass begins, and sends that keyframe. */
static VtStatus seek(VtPass *pass, VtPassStart start) {
    VtGopDecoder *gop = pass->gop;
    const VtIndex *index = pass->index;
    const VtCodec *codec = &gop->tagged.codec;
    int32_t key =
        VT_MAX(vt_index_keyframe_for(index, pass->task->wanted[pass->next]) - start.keyframes_back, 0);
    bool was_idle = gop->in_flight_count == 0 && !codec->is_draining && codec->config.threads == 1;
    vt_gop_decoder_release_held(gop);
    gop->in_flight_count = gop->next_out = 0;
    gop->repeats_the_count = pass->is_counted && key == 0 && start.threads == 1 && !start.conceals;

    AVPacket *packet;
    VtPacketInfo info;
    VT_TRY(read_keyframe(pass, &key, &packet, &info));
    VT_TRY(open_codec(pass, start, &info));
    int32_t number = vt_keyframe_at(index, key)->packet,
            parameter_set_packet = index->header.parameter_set_packet;
    bool needs_parameter_sets = parameter_set_packet >= 0 && parameter_set_packet < number &&
                                !gop->has_parameter_sets && !is_self_contained(gop, &info) &&
                                !gop->repeats_the_count;
    /* A flush frees the codec's tables, so it is avoided at an IDR picture, which needs none. */
    if (!info.is_idr || needs_parameter_sets || index->header.side_data_count)
        vt_tagged_codec_flush(&gop->tagged);
    else if (!was_idle || gop->tagged.gpu)
        vt_tagged_codec_restart_at_idr(&gop->tagged);
    if (needs_parameter_sets) {
        VT_TRY(send_parameter_sets(pass));
        VT_TRY(read_packet(pass, number, pass->last_packet, &packet));
    }
    gop->has_parameter_sets |= number == parameter_set_packet;
    gop->tagged.counters->seeks += number != gop->position.next_packet;
    gop->first_frame = vt_keyframe_at(index, key)->first_frame;
    gop->position.next_packet = number + 1;
    gop->table_check = vt_table_check(index, vt_keyframe_at(index, key));
    vt_parser_restart(&gop->headers);
    return pass->method->send(pass, packet, number);
}

/* ---- The pass ---- */

/* Damage in a reference shows only when that reference's own frame comes out, so the pass waits for those
 * too. */
static bool is_finished(VtPass *pass) {
    const VtGopDecoder *gop = pass->gop;
    if (vt_pass_find_pending(pass))
        return false;
    for (int i = 0; i < gop->in_flight_count; i++)
        if (gop->in_flight[i].packet < pass->last_packet && !gop->in_flight[i].is_disposable)
            return false;
    return true;
}

static VtStatus decode(VtPass *pass) {
    VtGopDecoder *gop = pass->gop;
    const VtPassMethod *method = pass->method;
    while (!is_finished(pass) && !pass->has_given_up) {
        VtReceived received;
        int32_t packet;
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(vt_tagged_codec_receive(&gop->tagged, gop->picture, &received, &packet, pass->error));
        switch (received) {
        case VT_RECEIVED_FRAME: VT_TRY(method->take_picture(pass, packet)); break;
        case VT_RECEIVED_NOTHING: VT_TRY(feed(pass)); break;
        case VT_RECEIVED_ERROR:
            if (method->on_error)
                method->on_error(pass);
            break;
        case VT_RECEIVED_END:
            if (method->on_end)
                method->on_end(pass);
            return VT_OK;
        }
    }
    return VT_OK;
}

VtPass vt_pass(const VtPassMethod *method, VtGopDecoder *gop, const VtTask *task, VtError *error) {
    VtPass pass = {.method = method,
                   .gop = gop,
                   .index = gop->index,
                   .task = task,
                   .error = error,
                   .next = task->run->first_wanted,
                   .end = vt_task_end(task),
                   .last_frame = task->wanted[vt_task_end(task) - 1],
                   .last_dropped_frame = -1,
                   .is_counted = gop->index->header.method == VT_METHOD_COUNTED};
    pass.avoids_draining = task->is_sequential || pass.is_counted || gop->tagged.gpu;
    for (size_t i = pass.next; i < pass.end; i++)
        pass.last_packet = VT_MAX(pass.last_packet, vt_frame_at(pass.index, task->wanted[i])->packet);
    return pass;
}

VtStatus vt_pass_run(VtPass *pass, VtPassStart start) {
    VtGopDecoder *gop = pass->gop;
    if (!vt_pass_find_pending(pass))
        return VT_OK;
    if (!gop->picture)
        gop->picture = av_frame_alloc();
    if (!gop->picture)
        return vt_fail_memory(pass->error);
    gop->position.valid = false;
    if (start.resumes) {
        pass->last_dropped_frame = gop->position.next_frame - 1;
        VT_TRY(offer_held(pass));
    } else {
        VT_TRY(seek(pass, start));
    }
    VT_TRY(decode(pass));
    av_frame_unref(gop->picture);
    VT_TRY(vt_codec_check_hardware(&gop->tagged.codec, pass->error));

    bool failed = pass->met_damage || pass->has_given_up;
    bool drained_early =
        gop->tagged.codec.is_draining && gop->position.next_packet < pass->index->header.packet_count;
    gop->position.valid = pass->next == pass->end && !failed && !drained_early;
    gop->position.next_frame = VT_MAX(pass->last_frame, pass->last_dropped_frame + 1);
    gop->is_stale |= failed;
    if (!gop->position.valid)
        vt_gop_decoder_release_held(gop);
    return VT_OK;
}
