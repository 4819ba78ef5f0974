#include "access/indexer/scan.h"

#include <libavutil/avstring.h>
#include <string.h>

#include "access/indexer/joins.h"
#include "access/indexer/packed.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "media/container/continuity.h"

enum { MAX_PAYLOAD_OFFSET = 32, COMPARED_BYTES = 256 };

typedef struct Scan {
    VtIndexBuilder *build;
    VtHeaderParser headers;
    VtJoins joins;
    VtPackedFrames packed;
    VtExtent chunk; /* This is where the container has its latest packet. */
    bool has_begun;
    /* These are for MPEG-4. */
    bool unpacks, is_latest_not_coded, names_other_encoder;
    uint32_t encoder_hash;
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

/* Returns true if the packet brings another sequence than the initial one. */
static bool note_parameter_sets(Scan *scan, int32_t number, const VtPacketInfo *info) {
    VtIndexBuilder *build = scan->build;
    VtIndexHeader *header = &build->index->header;
    bool has_sets = info->sequence_hash || (info->pps_hash && info->width > 0);
    bool is_initial = has_sets && !scan->has_initial_sets && !scan->is_sized;
    if (is_initial) {
        /* A seek sends the extradata after the initial sets. */
        build->needs_counting |= build->has_new_extradata;
        scan->has_initial_sets = true;
        vt_list_initial_sets(build, number, info);
        vt_parser_accept_initial_sets(&scan->headers);
    } else {
        scan->has_changed_sets |= info->changes_parameter_sets;
        if (info->changed_set_age > 0)
            demote_keyframes(scan, number - info->changed_set_age, number);
    }
    if (scan->keyframe >= 0 && (info->parameter_set_age > number - scan->keyframe || info->lacks_vps))
        header->repeats_parameter_sets = false;
    return !is_initial && info->changes_sequence;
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
    /* FFmpeg takes a PNG for a difference from the one before it, unless it is a keyframe. */
    bool is_independent_png = scan->headers.codec == AV_CODEC_ID_PNG && record->is_random_access;
    if (vt_parser_knows(scan->headers.codec)) {
        record->is_random_access = info->is_random_access;
        record->is_recovery_point =
            info->is_recovery_point && build->index->packets[number].flags & VT_PACKET_KEY;
        record->is_intra_refresh = record->is_recovery_point && info->is_intra_refresh;
    } else if (vt_is_intra_only(scan->headers.codec) || is_independent_png) {
        record->is_random_access = record->is_idr = true;
    } else {
        build->needs_counting = true;
    }
    scan->keyframe = record->is_random_access ? number : scan->keyframe;
}

/* Follows the container from the packet before `number` to that packet, or to the end if there is none. */
static VtStatus note_continuity(Scan *scan, VtDemuxer *demuxer, int32_t number, VtExtent after) {
    VtIndexBuilder *build = scan->build;
    VtExtent before = scan->chunk;
    scan->chunk = after;
    bool is_end = number == build->index->header.packet_count;
    if (number == 0 || (!is_end && after.position < 0))
        return VT_OK;
    VtContinuity continuity;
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

/* A stream of MPEG-4 may begin with single bytes, which stand for the frames that its encoder delayed. */
static void note_first_packet(Scan *scan, int32_t number, const AVPacket *packet, const VtPacketInfo *info) {
    VtIndexBuilder *build = scan->build;
    bool is_mpeg4 = scan->headers.codec == AV_CODEC_ID_MPEG4;
    build->start = number;
    vt_list_first_packet(build, number, packet->data, packet->size);
    scan->has_begun = !is_mpeg4 || packet->size > 1;
    if (is_mpeg4)
        scan->encoder_hash = info->encoder_hash;
}

static VtStatus scan_packet(Scan *scan, VtDemuxer *demuxer, const AVPacket *chunk) {
    VtIndexBuilder *build = scan->build;
    VtIndex *index = build->index;
    int32_t number = index->header.packet_count;
    AVPacket vop;
    const AVPacket *packet = scan->unpacks ? &vop : chunk;
    if (scan->unpacks)
        VT_TRY(vt_unpack_chunk(&scan->packed, &scan->headers.mpeg4, chunk, &vop, build->error));
    VT_TRY(vt_list_packet(build, packet));
    const VtSideData *extradata = vt_index_side_data(index, VT_SIDE_DATA_EXTRADATA, number - 1, number);
    if (extradata)
        vt_parser_take_extradata(&scan->headers, index->side_data_bytes + extradata->offset, extradata->size);
    VtPacketInfo info = vt_parse_packet(&scan->headers, packet->data, packet->size, packet->size);
    index->packets[number].hash = (uint32_t)vt_hash(0, packet->data, (size_t)packet->size);
    if (number == 0)
        VT_TRY(find_payload_offset(build, packet));
    if (!scan->has_begun)
        note_first_packet(scan, number, packet, &info);
    scan->is_latest_not_coded = info.is_not_coded;
    scan->names_other_encoder |= info.encoder_hash && info.encoder_hash != scan->encoder_hash;
    fill_record(scan, number, &info);
    build->records[number].fields = fields_displayed(demuxer);
    build->index->packets[number].flags |= info.fails_checksum ? VT_PACKET_DAMAGED : 0;
    int64_t position = index->packets[number].position < 0 ? -1 : chunk->pos;
    VT_TRY(note_continuity(scan, demuxer, number, (VtExtent){position, chunk->size}));
    bool changes_sequence = note_parameter_sets(scan, number, &info);
    vt_note_join(&scan->joins, build, &scan->headers, packet, &info, changes_sequence || extradata);
    vt_list_reordering(build, &info, number == 0);
    if (!scan->is_sized && info.width > 0) {
        scan->is_sized = true;
        build->coded_fps = info.fps;
        VT_TRY(vt_list_size(build, &info));
    }
    return VT_OK;
}

static void finish_mpeg4(const Scan *scan) {
    VtIndexBuilder *build = scan->build;
    build->has_unpacked = scan->packed.has_unpacked;
    /* Some versions of FFmpeg repeat the last frame for a last VOP that is not coded. */
    build->needs_counting |= scan->is_latest_not_coded || scan->names_other_encoder ||
                             scan->packed.is_irregular ||
                             (build->has_unpacked && build->index->header.payload_offset < 0);
    build->index->header.pps_hash = vt_encoder_signature(scan->encoder_hash);
}

VtStatus vt_list_by_scanning(VtIndexBuilder *build, VtDemuxer *demuxer, bool may_unpack) {
    bool is_mpeg4 = build->stream->parameters->codec_id == AV_CODEC_ID_MPEG4;
    /* Only AVI is sure to store each packet in one piece. */
    Scan scan = {.build = build,
                 .keyframe = -1,
                 .unpacks = may_unpack && is_mpeg4 && av_match_name("avi", build->stream->info.container)};
    vt_parser_init(&scan.headers, build->stream->parameters);
    build->index->header.repeats_parameter_sets = vt_codec_has_picture_order_count(scan.headers.codec);
    AVPacket *packet = av_packet_alloc();
    VtStatus status = packet ? VT_OK : vt_fail_memory(build->error);
    while (status == VT_OK && (status = vt_demuxer_next(demuxer, packet, build->error)) == VT_OK &&
           packet->size)
        status = scan_packet(&scan, demuxer, packet);
    av_packet_free(&packet);
    vt_packed_frames_clear(&scan.packed);
    VT_TRY(status);
    if (is_mpeg4)
        finish_mpeg4(&scan);
    build->index->header.repeats_parameter_sets &= scan.has_changed_sets;
    int32_t count = build->index->header.packet_count;
    if (count > 0)
        VT_TRY(
            vt_count_lost_frames(demuxer, build->records[count - 1].dts, &build->frames_lost, build->error));
    return note_continuity(&scan, demuxer, count, (VtExtent){0});
}
