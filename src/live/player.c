#include "live/player.h"

#include <libavutil/avstring.h>

#include "base/util.h"

/* This is the usual depth of an H.264 stream that reorders its frames without saying how far. */
enum { GUESSED_REORDER_DEPTH = 2 };

static void count_dropped(VtPlayer *player, int64_t frames) {
    if (player->counts.frames_decoded == 0) {
        player->counts.dropped_at_start += frames;
    } else {
        player->counts.dropped_damaged += frames;
        player->next_index += frames;
    }
}

/* ---- Arrivals ---- */

static VtStatus begin_stream(VtPlayer *player, VtError *error) {
    const VtVideoStream *stream = &player->feed.input.stream;
    vt_codec_close(&player->codec);
    av_packet_unref(player->skipped_extradata);
    if (avcodec_parameters_copy(player->parameters, stream->parameters) < 0)
        return vt_fail_memory(error);
    vt_parser_init(&player->headers, player->parameters);
    player->has_new_clock = true;
    player->declared_fps = stream->info.header_fps > 0 ? stream->info.header_fps : NAN;
    VtCodecConfig config = vt_codec_config(player->parameters);
    config.threads = player->threads;
    config.max_pixels = stream->max_pixels;
    config.is_live = true;
    return vt_codec_open(&player->codec, &config, error);
}

static VtStatus parse_arrival(VtPlayer *player, VtError *error) {
    const AVPacket *packet = player->arrival.packet;
    size_t size;
    const uint8_t *extradata = av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, &size);
    if (extradata)
        vt_parser_take_extradata(&player->headers, extradata, (int)size);
    const VtPacketInfo *info = &player->info;
    player->info = vt_parse_packet(&player->headers, packet->data, packet->size, packet->size);
    bool is_lone_field = info->is_field && info->pictures == 1;
    player->is_second_field = is_lone_field && player->awaits_second_field && !info->is_idr;
    player->awaits_second_field = is_lone_field && !player->is_second_field;
    return vt_check_picture_size(info->width, info->height, player->codec.config.max_pixels, error);
}

static bool yields_frame(const VtPlayer *player) {
    return player->info.has_output && !player->is_second_field &&
           !(player->arrival.packet->flags & AV_PKT_FLAG_DISCARD);
}

static bool is_leading(const VtPlayer *player) {
    const VtPacketInfo *info = &player->info;
    return player->has_leading_pictures && info->display_order != VT_UNKNOWN_ORDER &&
           info->display_order < player->first_order && !info->is_radl;
}

static bool is_damaged(const VtPlayer *player) {
    return player->arrival.packet->flags & AV_PKT_FLAG_CORRUPT || player->info.is_malformed ||
           player->info.fails_checksum;
}

static bool can_begin_run(const VtPlayer *player) {
    const VtPacketInfo *info = &player->info;
    enum AVCodecID codec = player->parameters->codec_id;
    bool is_marked = player->arrival.packet->flags & AV_PKT_FLAG_KEY;
    if (is_damaged(player) || player->is_second_field)
        return false;
    if (!vt_parser_knows(codec))
        return is_marked || avcodec_descriptor_get(codec)->props & AV_CODEC_PROP_INTRA_ONLY;
    if (!vt_codec_has_picture_order_count(codec))
        return info->is_random_access || info->is_recovery_point;
    /* The pictures after a mere intra picture may refer past it, unless the encoder has meant it as a way in.
     */
    bool recovers = codec == AV_CODEC_ID_H264 && info->is_recovery_point && !info->lacks_reference &&
                    (info->is_intra_refresh || info->sequence_hash || is_marked);
    return info->width > 0 && (info->is_random_access || recovers);
}

/* ---- Runs ---- */

static void begin_run(VtPlayer *player) {
    const VtPacketInfo *info = &player->info;
    player->state = VT_RUNNING;
    player->follows_break = true;
    player->first_number = player->sent_count;
    player->first_order = info->display_order;
    player->first_damaged = INT64_MAX;
    player->frames_inside = 0;
    player->has_leading_pictures = vt_codec_has_picture_order_count(player->headers.codec) && !info->is_idr;
    player->is_recovering = info->is_intra_refresh;
    player->may_withhold = player->is_recovering || av_match_name(avcodec_get_name(player->headers.codec),
                                                                  "mpeg1video,mpeg2video,mpeg4");
    if (player->headers.codec != AV_CODEC_ID_H264)
        return;
    bool is_reordered = player->arrival.pts_seconds > player->arrival.dts_seconds;
    int *depth = &player->codec.context->has_b_frames;
    *depth = info->max_num_reorder != VT_REORDERING_UNDECLARED
                 ? info->max_num_reorder
                 : VT_MAX(*depth, is_reordered * GUESSED_REORDER_DEPTH);
}

static void end_run(VtPlayer *player) {
    if (player->state == VT_RUNNING)
        vt_codec_drain(&player->codec);
    player->state = VT_DRAINING;
}

static void end_run_at_damage(VtPlayer *player, int64_t number) {
    player->counts.losses += player->first_damaged == INT64_MAX;
    player->first_damaged = VT_MIN(player->first_damaged, number);
    end_run(player);
}

/* Errors are to be expected from the pictures whose references came before the run. */
static void note_codec_error(VtPlayer *player) {
    int64_t number = player->sent_count - 1;
    if (!player->is_recovering && !player->sent[number % VT_REMEMBERED_PICTURES].is_leading)
        end_run_at_damage(player, number);
}

static bool move_extradata(AVPacket *to, const AVPacket *from) {
    size_t size;
    const uint8_t *extradata = av_packet_get_side_data(from, AV_PKT_DATA_NEW_EXTRADATA, &size);
    uint8_t *copy = extradata ? av_packet_new_side_data(to, AV_PKT_DATA_NEW_EXTRADATA, size) : NULL;
    if (copy)
        memcpy(copy, extradata, size);
    return copy || !extradata;
}

static VtStatus send_arrival(VtPlayer *player, VtError *error) {
    AVPacket *packet = player->arrival.packet;
    if (!av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL) &&
        !move_extradata(packet, player->skipped_extradata))
        return vt_fail_memory(error);
    av_packet_unref(player->skipped_extradata);
    int64_t number = player->sent_count++;
    player->sent[number % VT_REMEMBERED_PICTURES] = (VtSentPicture){
        number, player->arrival.pts_seconds, player->arrival.duration_seconds, is_leading(player)};
    if (is_leading(player))
        count_dropped(player, !player->is_second_field);
    else
        player->frames_inside += yields_frame(player);
    if (player->info.fps > 0 && isnan(player->declared_fps))
        player->declared_fps = player->info.fps;
    packet->pts = number;
    packet->dts = AV_NOPTS_VALUE;
    player->has_arrival = false;
    if (!vt_codec_send(&player->codec, packet) ||
        (!player->info.is_field && vt_codec_left_unfinished(&player->codec)))
        note_codec_error(player);
    return VT_OK;
}

/* Parameter sets that come by themselves are needed later. */
static VtStatus skip_arrival(VtPlayer *player, VtError *error) {
    const VtPacketInfo *info = &player->info;
    player->has_arrival = false;
    count_dropped(player, yields_frame(player));
    if (!info->pictures && (info->sequence_hash || info->pps_hash) && !is_damaged(player)) {
        vt_codec_send(&player->codec, player->arrival.packet);
        vt_codec_flush(&player->codec);
    }
    return move_extradata(player->skipped_extradata, player->arrival.packet) ? VT_OK : vt_fail_memory(error);
}

static VtStatus use_arrival(VtPlayer *player, VtError *error) {
    const VtPacketInfo *info = &player->info;
    if (player->state == VT_WAITING) {
        if (!can_begin_run(player))
            return skip_arrival(player, error);
        begin_run(player);
        return send_arrival(player, error);
    }
    if (is_damaged(player) || (info->lacks_reference && !is_leading(player)))
        end_run_at_damage(player, player->sent_count);
    else if (info->is_splice || (info->is_idr && info->changes_sequence))
        end_run(player);
    else
        return send_arrival(player, error);
    return VT_OK;
}

/* A run is drained before the arrival that ends it is looked at. */
static VtStatus advance(VtPlayer *player, bool *has_ended, VtError *error) {
    VtArrival *arrival = &player->arrival;
    if (!player->has_arrival) {
        VtStatus status = vt_feed_next(&player->feed, arrival, error);
        player->counts.bytes_read = player->feed.input.pipe.bytes_received;
        VT_TRY(status);
        player->has_arrival = true;
        player->is_parsed = false;
    }
    bool is_break =
        !player->is_parsed && (arrival->follows_loss || arrival->begins_stream || !arrival->packet->size);
    if (is_break && player->state == VT_RUNNING) {
        if (arrival->follows_loss)
            end_run_at_damage(player, player->sent_count);
        end_run(player);
        return VT_OK;
    }
    *has_ended = !arrival->packet->size;
    if (*has_ended)
        return VT_OK;
    if (!player->is_parsed) {
        if (arrival->begins_stream)
            VT_TRY(begin_stream(player, error));
        else if (arrival->follows_loss)
            vt_parser_restart(&player->headers);
        VT_TRY(parse_arrival(player, error));
        player->is_parsed = true;
    }
    return use_arrival(player, error);
}

/* ---- Frames ---- */

/* Returns true if the frame is to be given. */
static bool take_frame(VtPlayer *player, const AVFrame *frame, VtPlace *place) {
    /* A frame that the codec gives when it is drained may have lost its packet's number. */
    int64_t number = frame->pts >= player->first_number ? frame->pts : player->sent_count - 1;
    VtSentPicture sent = player->sent[number % VT_REMEMBERED_PICTURES];
    if (sent.number != frame->pts)
        sent = (VtSentPicture){number, NAN, NAN};
    if (sent.is_leading)
        return false;
    if (player->may_withhold && !vt_frame_is_corrupt(frame)) {
        int64_t withheld = VT_MAX(player->frames_inside - 1 - player->codec.context->has_b_frames, 0);
        count_dropped(player, withheld);
        player->frames_inside -= withheld;
        player->may_withhold = player->is_recovering = false;
    }
    if (vt_frame_is_corrupt(frame) && !player->is_recovering)
        end_run_at_damage(player, number);
    player->frames_inside--;
    if (player->is_recovering || number >= player->first_damaged) {
        count_dropped(player, 1);
        return false;
    }
    /* With pulldown, some frames are shown for three fields. */
    AVRational rate = player->codec.context->framerate;
    if (player->headers.codec == AV_CODEC_ID_MPEG2VIDEO && isnan(sent.duration_seconds) && rate.num > 0)
        sent.duration_seconds = (1 + frame->repeat_pict / 2.0) / av_q2d(rate);
    bool needs_rate = isnan(player->declared_fps) && rate.num > 0 && rate.den > 0;
    *place = (VtPlace){player->next_index++,  player->has_new_clock,
                       player->follows_break, sent.pts_seconds,
                       sent.duration_seconds, needs_rate ? av_q2d(rate) : player->declared_fps};
    player->has_new_clock = player->follows_break = false;
    player->counts.frames_decoded++;
    return true;
}

static void finish_run(VtPlayer *player) {
    count_dropped(player, VT_MAX(player->frames_inside, 0));
    vt_codec_flush(&player->codec);
    player->state = VT_WAITING;
}

static VtStatus allocate(VtPlayer *player, VtError *error) {
    player->arrival.packet = av_packet_alloc();
    player->skipped_extradata = av_packet_alloc();
    player->parameters = avcodec_parameters_alloc();
    return player->arrival.packet && player->skipped_extradata && player->parameters ? VT_OK
                                                                                     : vt_fail_memory(error);
}

VtStatus vt_player_next(VtPlayer *player, AVFrame *frame, VtPlace *place, VtError *error) {
    if (!player->parameters)
        VT_TRY(allocate(player, error));
    for (bool has_ended = false; !has_ended;) {
        VtReceived received = VT_RECEIVED_NOTHING;
        if (player->state != VT_WAITING)
            VT_TRY(vt_codec_receive(&player->codec, frame, &received, error));
        if (received == VT_RECEIVED_FRAME && take_frame(player, frame, place))
            return VT_OK;
        if (received == VT_RECEIVED_ERROR)
            note_codec_error(player);
        else if (received == VT_RECEIVED_END)
            finish_run(player);
        else if (received == VT_RECEIVED_NOTHING)
            VT_TRY(advance(player, &has_ended, error));
    }
    av_frame_unref(frame);
    if (player->counts.frames_decoded > 0)
        return VT_OK;
    return vt_fail(error, VT_ERROR_DECODE, "it ended before it gave an intact keyframe");
}

void vt_player_clear(VtPlayer *player) {
    vt_codec_close(&player->codec);
    vt_feed_clear(&player->feed);
    av_packet_free(&player->arrival.packet);
    av_packet_free(&player->skipped_extradata);
    avcodec_parameters_free(&player->parameters);
}
