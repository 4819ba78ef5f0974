#include "access/indexer/scan.h"

#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

enum { MAX_PAYLOAD_OFFSET = 32, COMPARED_BYTES = 256 };

typedef struct Scan {
    VtIndexBuilder *build;
    VtInspector inspector;
    bool sized, pps_varies;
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

static void note_parameter_sets(Scan *scan, int32_t number, const VtPacketInfo *info) {
    VtIndexHeader *header = &scan->build->index->header;
    if (info->sequence_hash && !header->sequence_hash) {
        header->sequence_hash = info->sequence_hash;
        header->parameter_set_packet =
            header->parameter_set_packet < 0 ? number : header->parameter_set_packet;
        /* A parameter set that is not there from the start may differ from the one in the file's header. */
        scan->build->needs_counting |= scan->sized;
    }
    scan->build->needs_counting |= info->sequence_hash && info->sequence_hash != header->sequence_hash;
    if (info->pps_hash && number == header->parameter_set_packet)
        header->pps_hash = info->pps_hash;
    scan->pps_varies |= info->pps_hash && info->pps_hash != header->pps_hash;
}

static VtStatus scan_packet(Scan *scan, const AVPacket *packet) {
    VtIndexBuilder *build = scan->build;
    int32_t number = build->index->header.packet_count;
    VtInspection inspection;
    const VtPacketInfo *info = &inspection.info;
    VT_TRY(vt_list_packet(build, packet));
    VT_TRY(vt_inspect(&scan->inspector, packet->data, packet->size, packet->size, &inspection, build->error));
    build->index->packets[number].hash = (uint32_t)vt_hash(0, packet->data, (size_t)packet->size);
    if (number == 0) {
        vt_list_first_packet(build, packet->data, packet->size);
        VT_TRY(find_payload_offset(build, packet));
    }
    note_parameter_sets(scan, number, info);
    if (!scan->sized && info->width > 0) {
        scan->sized = true;
        VT_TRY(vt_list_size(build, info));
    }
    VtPacketRecord *record = &build->records[number];
    record->display_order = inspection.display_order;
    record->has_output = info->has_output;
    record->is_malformed = info->is_malformed;
    record->is_irregular = info->is_irregular;
    record->is_idr = info->is_idr;
    build->needs_counting |= vt_begins_open_edit(build, number, info);
    if (number > 0)
        vt_list_reordering(build, &scan->inspector, info);
    if (vt_parser_knows(scan->inspector.headers.codec)) {
        record->is_random_access = info->is_random_access && (info->pps_hash || !scan->pps_varies);
        record->is_recovery_point = !record->is_random_access && packet->flags & AV_PKT_FLAG_KEY &&
                                    (info->is_recovery_point || info->is_random_access);
    } else if (vt_is_intra_only(scan->inspector.headers.codec)) {
        record->is_random_access = record->is_idr = true;
    } else {
        build->needs_counting = true;
    }
    return VT_OK;
}

VtStatus vt_list_by_scanning(VtIndexBuilder *build, VtDemuxer *demuxer) {
    Scan scan = {.build = build};
    AVPacket *packet = av_packet_alloc();
    VtStatus status = vt_inspector_init(&scan.inspector, build->stream, build->error);
    if (!packet)
        status = vt_fail_memory(build->error);
    while (status == VT_OK && (status = vt_demuxer_next(demuxer, packet, build->error)) == VT_OK &&
           packet->size)
        status = scan_packet(&scan, packet);
    av_packet_free(&packet);
    vt_inspector_clear(&scan.inspector);
    return status;
}
