#include "access/indexer/scan.h"

#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "media/container/continuity.h"

enum { MAX_PAYLOAD_OFFSET = 32, COMPARED_BYTES = 256 };

typedef struct Scan {
    VtIndexBuilder *build;
    VtHeaderParser headers;
    bool is_sized, has_initial_sets, has_changed_sets;
    int32_t keyframe; /* This is the latest random access point, or -1. */
    /* The keyframes after the first of these packets, up to the second, have been demoted already. */
    int32_t demoted_after, demoted_until;
} Scan;

/* Most containers store a packet's bytes in one piece, at a fixed distance from the position that they
 * report. Packets can then be read without a demuxer, and their hashes reveal any packet for which that
 * fails. */
static VtStatus find_payload_offset(VtIndexBuilder *build, const AVPacket *packet) {
    uint8_t stored[MAX_PAYLOAD_OFFSET + COMPARED_BYTES];
    int compared = VT_MIN(packet->size, COMPARED_BYTES);
    int64_t got;
    VT_TRY(vt_source_read(build->stream->container->source, stored, packet->pos, sizeof stored, &got,
                          build->error));
    const uint8_t *found = memmem(stored, (size_t)got, packet->data, (size_t)compared);
    build->index->header.payload_offset = found ? (int32_t)(found - stored) : -1;
    return VT_OK;
}

/* A keyframe is no place to start if a later picture uses a changed parameter set that came before it. */
static void demote_keyframes(Scan *scan, int32_t after, int32_t until) {
    bool extends_span = after >= scan->demoted_after && after <= scan->demoted_until;
    int32_t first = (extends_span ? scan->demoted_until : after) + 1;
    scan->demoted_after = extends_span ? scan->demoted_after : after;
    scan->demoted_until = until;
    for (int32_t p = first; p <= until; p++) {
        VtPacketRecord *record = &scan->build->records[p];
        record->is_recovery_point |=
            record->is_random_access && scan->build->index->packets[p].flags & VT_PACKET_KEY;
        record->is_random_access = false;
    }
}

static void note_parameter_sets(Scan *scan, int32_t number, const VtPacketInfo *info) {
    VtIndexBuilder *build = scan->build;
    VtIndexHeader *header = &build->index->header;
    bool has_sets = info->sequence_hash || (info->pps_hash && info->width > 0);
    if (has_sets && !scan->has_initial_sets && !scan->is_sized) {
        scan->has_initial_sets = true;
        vt_list_initial_sets(build, number, info);
        vt_parser_accept_initial_sets(&scan->headers);
    } else {
        build->needs_counting |= info->changes_sequence;
        scan->has_changed_sets |= info->changes_parameter_sets;
        if (info->changed_set_age > 0)
            demote_keyframes(scan, number - info->changed_set_age, number);
    }
    if (scan->keyframe >= 0 && (info->parameter_set_age > number - scan->keyframe || info->lacks_vps))
        header->repeats_parameter_sets = false;
}

/* Soft telecine shows some frames for three fields. Only a stream without timestamps needs to know. */
static uint8_t fields_displayed(const VtDemuxer *demuxer) {
    enum { FIELDS_PER_FRAME = 2, MOST_FIELDS = 6 };
    /* Only the parser knows a raw MPEG-2 stream from MPEG-1. */
    enum AVCodecID codec = demuxer->parser ? demuxer->parser_context->codec_id : AV_CODEC_ID_NONE;
    if (codec != AV_CODEC_ID_MPEG2VIDEO && codec != AV_CODEC_ID_H264)
        return 0;
    return (uint8_t)av_clip(demuxer->parser->repeat_pict + 1, FIELDS_PER_FRAME, MOST_FIELDS);
}

static void fill_record(Scan *scan, int32_t number, const VtPacketInfo *info) {
    VtIndexBuilder *build = scan->build;
    VtPacketRecord *record = &build->records[number];
    record->display_order = info->display_order;
    record->has_output = info->has_output;
    record->is_malformed = info->is_malformed;
    record->is_irregular = info->is_irregular;
    record->is_idr = info->is_idr;
    record->is_splice = info->is_splice || vt_begins_open_edit(build, number, info);
    record->is_radl = info->is_radl;
    record->lacks_reference = info->lacks_reference;
    if (vt_parser_knows(scan->headers.codec)) {
        record->is_random_access = info->is_random_access;
        record->is_recovery_point =
            info->is_recovery_point && build->index->packets[number].flags & VT_PACKET_KEY;
        record->is_intra_refresh = record->is_recovery_point && info->is_intra_refresh;
    } else if (vt_is_intra_only(scan->headers.codec)) {
        record->is_random_access = record->is_idr = true;
    } else {
        build->needs_counting = true;
    }
    scan->keyframe = record->is_random_access ? number : scan->keyframe;
}

/* Follows the container from the packet before `number` to that packet, or to the end if there is none. */
static VtStatus note_continuity(VtIndexBuilder *build, VtDemuxer *demuxer, int32_t number) {
    const VtPacket *packets = build->index->packets;
    bool is_end = number == build->index->header.packet_count;
    if (number == 0 || (!is_end && packets[number].position < 0))
        return VT_OK;
    VtContinuity continuity;
    VtExtent before = {packets[number - 1].position, packets[number - 1].size};
    VtExtent after = is_end ? (VtExtent){0} : (VtExtent){packets[number].position, packets[number].size};
    VT_TRY(vt_check_continuity(demuxer, before, after, &continuity, build->error));
    build->records[number - 1].ends_in_break = continuity == VT_BREAKS_AT_ONCE;
    if (is_end)
        return VT_OK;
    VtPacketRecord *record = &build->records[number];
    /* Segments of one recording may be split anywhere, but their clock runs on. */
    bool joins_within_gop = demuxer->last_break == VT_BREAK_JOIN && !record->is_random_access &&
                            !record->is_recovery_point && record->dts != AV_NOPTS_VALUE &&
                            record->dts < record[-1].dts;
    record->follows_loss =
        continuity != VT_CONTINUOUS || demuxer->last_break == VT_BREAK_LOSS || joins_within_gop;
    return VT_OK;
}

static VtStatus scan_packet(Scan *scan, VtDemuxer *demuxer, const AVPacket *packet) {
    VtIndexBuilder *build = scan->build;
    int32_t number = build->index->header.packet_count;
    VT_TRY(vt_list_packet(build, packet));
    VtPacketInfo info = vt_parse_packet(&scan->headers, packet->data, packet->size, packet->size);
    build->index->packets[number].hash = (uint32_t)vt_hash(0, packet->data, (size_t)packet->size);
    if (number == 0) {
        vt_list_first_packet(build, packet->data, packet->size);
        VT_TRY(find_payload_offset(build, packet));
    }
    fill_record(scan, number, &info);
    build->records[number].fields = fields_displayed(demuxer);
    build->index->packets[number].flags |= info.fails_checksum ? VT_PACKET_DAMAGED : 0;
    VT_TRY(note_continuity(build, demuxer, number));
    note_parameter_sets(scan, number, &info);
    vt_list_reordering(build, &info, number == 0);
    if (!scan->is_sized && info.width > 0) {
        scan->is_sized = true;
        build->coded_fps = info.fps;
        VT_TRY(vt_list_size(build, &info));
    }
    return VT_OK;
}

VtStatus vt_list_by_scanning(VtIndexBuilder *build, VtDemuxer *demuxer) {
    Scan scan = {.build = build, .keyframe = -1};
    vt_parser_init(&scan.headers, build->stream->parameters);
    build->index->header.repeats_parameter_sets = vt_codec_has_picture_order_count(scan.headers.codec);
    AVPacket *packet = av_packet_alloc();
    VtStatus status = packet ? VT_OK : vt_fail_memory(build->error);
    while (status == VT_OK && (status = vt_demuxer_next(demuxer, packet, build->error)) == VT_OK &&
           packet->size)
        status = scan_packet(&scan, demuxer, packet);
    av_packet_free(&packet);
    VT_TRY(status);
    build->index->header.repeats_parameter_sets &= scan.has_changed_sets;
    int32_t count = build->index->header.packet_count;
    if (count > 0)
        VT_TRY(
            vt_count_lost_frames(demuxer, build->records[count - 1].dts, &build->frames_lost, build->error));
    return note_continuity(build, demuxer, count);
}
