#include "access/gop/exact.h"

#include <string.h>

#include "access/gop/lookahead.h"
#include "access/index/damage.h"
#include "base/util.h"

/* ---- Noticing damage ---- */

static VtDamage damage_of(const VtIndex *index, VtInFlight lost) {
    int32_t key = vt_index_keyframe_at_or_before(index, lost.packet);
    bool is_leading = key >= 0 && vt_packet_at(index, lost.packet)->flags & VT_PACKET_LEADING;
    return (VtDamage){.packet = lost.packet,
                      .is_disposable = lost.is_disposable,
                      .leads_keyframe = is_leading ? vt_keyframe_at(index, key)->packet : -1};
}

/* Gives this outcome to each frame of the run that the damaged packet may spoil, even if it has been
 * delivered. */
static void note_damage(VtPass *pass, VtInFlight lost, VtOutcome outcome) {
    const VtTask *task = pass->task;
    const VtIndex *index = pass->index;
    const VtPacket *entry = vt_packet_at(index, lost.packet);
    /* The leading pictures of the keyframe where decoding started lack their references, and are expected to
     * fail. */
    if (entry->flags & VT_PACKET_LEADING && entry->frame < pass->gop->first_frame)
        return;
    pass->met_damage = true;
    VtDamage damage = damage_of(index, lost);
    for (size_t i = task->run->first_wanted; i < pass->end; i++) {
        int32_t frame = task->wanted[i];
        bool has_failed = task->outcomes[i] > VT_OUTCOME_DELIVERED;
        if (!has_failed &&
            vt_damage_reaches(damage, vt_frame_at(index, frame)->packet,
                              vt_keyframe_at(index, vt_index_keyframe_for(index, frame))->packet))
            task->outcomes[i] = (uint8_t)outcome;
    }
}

/* Takes `sent->packet` off the list of packets in flight, and fills in the rest of `sent`. Returns false if
 * it was not on the list. */
static bool remove_in_flight(VtGopDecoder *gop, VtInFlight *sent) {
    for (int i = 0; i < gop->in_flight_count; i++) {
        if (gop->in_flight[i].packet == sent->packet) {
            *sent = gop->in_flight[i];
            gop->in_flight_count--;
            memmove(&gop->in_flight[i], &gop->in_flight[i + 1],
                    (size_t)(gop->in_flight_count - i) * sizeof *sent);
            return true;
        }
    }
    return false;
}

/* Frames come out in order, so those before `frame` that are still in flight have been skipped. */
static void note_missing_before(VtPass *pass, int32_t frame) {
    VtGopDecoder *gop = pass->gop;
    for (int i = gop->in_flight_count - 1; i >= 0; i--) {
        VtInFlight skipped = gop->in_flight[i];
        if (vt_packet_at(pass->index, skipped.packet)->frame < frame && remove_in_flight(gop, &skipped))
            note_damage(pass, skipped, VT_OUTCOME_MISSING);
    }
}

static void on_error(VtPass *pass) {
    VtGopDecoder *gop = pass->gop;
    if (gop->tagged.codec.config.threads > 1) {
        /* With several threads, there is no telling which packet the error belongs to. */
        pass->has_given_up = true;
    } else if (gop->tagged.last_sent >= 0) {
        VtInFlight failed = {.packet = gop->tagged.last_sent};
        remove_in_flight(gop, &failed);
        note_damage(pass, failed, VT_OUTCOME_CORRUPT);
    }
}

static void on_end(VtPass *pass) { note_missing_before(pass, INT32_MAX); }

/* ---- Frames and packets ---- */

static VtStatus take_picture(VtPass *pass, int32_t packet) {
    VtGopDecoder *gop = pass->gop;
    if (packet < 0)
        return VT_OK;
    VtInFlight sent = {.packet = packet};
    bool is_expected = remove_in_flight(gop, &sent);
    if (vt_frame_is_corrupt(gop->picture)) {
        note_damage(pass, sent, VT_OUTCOME_CORRUPT);
        return VT_OK;
    }
    if (!is_expected)
        return VT_OK;
    int32_t frame = vt_packet_at(pass->index, packet)->frame;
    note_missing_before(pass, frame);
    return vt_pass_offer_by_number(pass,
                                   (VtDecoded){.picture = gop->picture, .packet = packet, .frame = frame});
}

static bool is_table(const VtPass *pass) { return pass->index->header.method == VT_METHOD_TABLE; }

/* Gives the parser the extradata that the codec gets with this packet. */
static void follow_extradata(VtGopDecoder *gop, int32_t number) {
    const VtSideData *latest = vt_index_side_data(gop->index, VT_SIDE_DATA_EXTRADATA, -1, number);
    if (!latest || latest == gop->extradata)
        return;
    vt_parser_take_extradata(&gop->headers, gop->index->side_data_bytes + latest->offset, latest->size);
    gop->extradata = latest;
    gop->is_stale = true;
}

/* Parses a packet's headers, and acts on what they show. */
static VtStatus inspect(VtPass *pass, const AVPacket *packet, int32_t number, VtPacketInfo *info) {
    VtGopDecoder *gop = pass->gop;
    uint32_t flags = vt_packet_at(pass->index, number)->flags;
    if (flags & VT_PACKET_SPLICE)
        vt_parser_restart(&gop->headers);
    follow_extradata(gop, number);
    *info = vt_parse_packet(&gop->headers, packet->data, packet->size, packet->size);
    VT_TRY(vt_pass_check_format(pass, info));
    gop->is_stale |= info->changes_parameter_sets && !vt_brings_initial_sets(&pass->index->header, info);
    if (is_table(pass))
        VT_TRY(vt_table_check_packet(&gop->table_check, number, info, pass->error));
    /* What was lost with a disposable packet need not have been disposable. */
    bool is_harmed = flags & VT_PACKET_DAMAGED || packet->flags & AV_PKT_FLAG_CORRUPT;
    if (info->lacks_reference || is_harmed)
        note_damage(pass, (VtInFlight){.packet = number, .is_disposable = info->is_disposable && !is_harmed},
                    VT_OUTCOME_CORRUPT);
    if (info->needs_dropped_picture && vt_lookahead_verdict(pass->ahead, number) != VT_VERDICT_WITHHELD)
        gop->keeps_all_packets = pass->has_given_up = true;
    return VT_OK;
}

static AVPacket *find_packet(const VtPass *pass, int32_t number) {
    return vt_lookahead_packet(pass->ahead, number);
}

/* Decides what becomes of a packet, and prepares it if it is to be sent. Without a closure, only a disposable
 * packet can be left out. */
static VtStatus judge(VtPass *pass, int32_t number, const VtPacketInfo *info, VtVerdict *verdict) {
    *verdict = vt_lookahead_verdict(pass->ahead, number);
    if (*verdict != VT_VERDICT_NONE)
        return *verdict == VT_VERDICT_WITHHELD ? VT_OK : vt_lookahead_prepare(pass->ahead, pass, number);
    bool is_dropped = info->is_disposable && !pass->gop->keeps_all_packets &&
                      !vt_pass_may_want(pass, vt_packet_at(pass->index, number)->frame);
    *verdict = is_dropped ? VT_VERDICT_WITHHELD : VT_VERDICT_SHOWN;
    return VT_OK;
}

/* NVDEC copies each frame that comes out. VP9 and AV1 may show a frame again, so theirs must come out. */
static bool stays_unseen(const VtPass *pass, int32_t frame) {
    return pass->gop->tagged.gpu && vt_codec_has_picture_order_count(pass->gop->headers.codec) &&
           !vt_pass_may_want(pass, frame);
}

static VtStatus send_packet(VtPass *pass, AVPacket *packet, int32_t number) {
    VtGopDecoder *gop = pass->gop;
    int32_t frame = vt_packet_at(pass->index, number)->frame;
    if (!packet) {
        note_damage(pass, (VtInFlight){.packet = number}, VT_OUTCOME_CUT_OFF);
        gop->table_check.met_damage = true;
        return VT_OK;
    }
    VtPacketInfo info;
    VtVerdict verdict;
    VT_TRY(vt_lookahead_advance(pass->ahead, pass, &packet, number));
    VT_TRY(inspect(pass, packet, number, &info));
    VT_TRY(judge(pass, number, &info, &verdict));
    bool is_unseen = stays_unseen(pass, frame), is_shown = verdict == VT_VERDICT_SHOWN && !is_unseen;
    if (!is_shown)
        pass->last_dropped_frame = VT_MAX(pass->last_dropped_frame, frame);
    if (verdict == VT_VERDICT_WITHHELD) {
        vt_parser_note_dropped(&gop->headers);
        return VT_OK;
    }
    if (gop->in_flight_count == VT_MAX_IN_FLIGHT)
        note_missing_before(pass, vt_packet_at(pass->index, gop->in_flight[0].packet)->frame + 1);
    if (is_shown && frame >= gop->first_frame)
        gop->in_flight[gop->in_flight_count++] =
            (VtInFlight){.packet = number, .is_disposable = info.is_disposable};
    /* FFmpeg reports an error for a packet without a picture, although it takes the parameter sets in it. */
    bool has_no_picture = frame < 0 && !info.has_output && !info.is_malformed && !info.pictures;
    bool is_sent = is_unseen ? vt_tagged_codec_send_unseen(&gop->tagged, packet, number)
                             : vt_tagged_codec_send(&gop->tagged, packet, number);
    if (!is_sent && !has_no_picture)
        on_error(pass);
    return VT_OK;
}

/* A picture that is decoded after the run's last packet may be displayed before it, and so take its number.
 * Where the table cannot rule that out, this checks the next packets too. */
static VtStatus check_following_packets(VtPass *pass) {
    enum { MAX_PACKETS_AHEAD = 2 };
    VtGopDecoder *gop = pass->gop;
    int32_t next = gop->position.next_packet;
    int32_t last = VT_MIN(pass->last_packet + MAX_PACKETS_AHEAD, pass->index->header.packet_count - 1);
    if (next > last || !vt_table_check_needs(&gop->table_check, next))
        return VT_OK;
    VtHeaderParser headers = gop->headers;
    VtTableCheck check = gop->table_check;
    for (; next <= last && vt_table_check_needs(&check, next); next++) {
        AVPacket *packet;
        VT_TRY(vt_read_packet(&gop->reader, next, last, pass->task->interrupt, &packet, pass->error));
        if (!packet)
            break;
        VtPacketInfo info = vt_parse_packet(&headers, packet->data, packet->size, packet->size);
        VT_TRY(vt_table_check_packet(&check, next, &info, pass->error));
    }
    return VT_OK;
}

static VtStatus run_looking_ahead(VtPass *pass, VtPassStart start) {
    VtGopDecoder *gop = pass->gop;
    VtLookahead ahead = vt_lookahead(pass, start);
    pass->ahead = &ahead;
    VtStatus status = vt_pass_run(pass, start);
    gop->keeps_all_references |= ahead.has_withheld && (pass->met_damage || pass->has_given_up);
    if (!vt_lookahead_can_resume_at(&ahead, gop->position.next_packet)) {
        gop->position.valid = false;
        vt_gop_decoder_release_held(gop);
    }
    pass->ahead = NULL;
    vt_lookahead_clear(&ahead);
    return status;
}

VtStatus vt_decode_exact(VtGopDecoder *gop, const VtTask *task, VtPassStart start, VtError *error) {
    static const VtPassMethod method = {.find_packet = find_packet,
                                        .send = send_packet,
                                        .take_picture = take_picture,
                                        .offer = vt_pass_offer_by_number,
                                        .on_error = on_error,
                                        .on_end = on_end};
    vt_task_note_known_damage(task, gop->index);
    bool was_dropping = !gop->keeps_all_packets;
    VtPass pass = vt_pass(&method, gop, task, error);
    if (!vt_pass_find_pending(&pass))
        return VT_OK;
    VT_TRY(run_looking_ahead(&pass, start));
    if (was_dropping && gop->keeps_all_packets) {
        start.resumes = false;
        pass = vt_pass(&method, gop, task, error);
        VT_TRY(run_looking_ahead(&pass, start));
    }
    if (is_table(&pass))
        VT_TRY(check_following_packets(&pass));
    /* After an error of unknown origin, the frames that were delivered before it are in doubt too. */
    for (size_t i = task->run->first_wanted; i < pass.end; i++)
        if (task->outcomes[i] == VT_OUTCOME_PENDING || pass.has_given_up)
            task->outcomes[i] = VT_OUTCOME_MISSING;
    return VT_OK;
}
