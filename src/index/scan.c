/* Listing packets by reading each one and inspecting its headers. */
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "index/listing.h"

enum { MAX_PAYLOAD_OFFSET = 32 };

typedef struct Scan {
    VtBuild *build;
    VtInspector inspector;
    bool sized, picture_sets_vary;
} Scan;

/* Most containers keep a packet's bytes in one piece, a fixed distance from the position that they report.
 * Packets can then be read without a demuxer; their hashes show where that fails. */
static VtStatus find_payload_offset(VtBuild *build, const AVPacket *packet) {
    uint8_t stored[MAX_PAYLOAD_OFFSET + 256];
    int compared = VT_MIN(packet->size, 256);
    int64_t got;
    VT_TRY(vt_source_read(build->stream->source, stored, packet->pos, sizeof stored, &got, build->error));
    const uint8_t *found = memmem(stored, (size_t)got, packet->data, (size_t)compared);
    build->index->header.payload_offset = found ? (int32_t)(found - stored) : -1;
    return VT_OK;
}

static void note_parameter_sets(Scan *scan, int32_t number, const VtTraits *traits) {
    VtIndexHeader *header = &scan->build->index->header;
    if (traits->sequence_hash && !header->sequence_hash) {
        header->sequence_hash = traits->sequence_hash;
        header->primer = header->primer < 0 ? number : header->primer;
        /* Unless it is there from the start, it may differ from the one in the file's header. */
        scan->build->needs_counting |= scan->sized;
    }
    scan->build->needs_counting |= traits->sequence_hash && traits->sequence_hash != header->sequence_hash;
    if (traits->picture_set_hash && number == header->primer)
        header->picture_set_hash = traits->picture_set_hash;
    scan->picture_sets_vary |=
        traits->picture_set_hash && traits->picture_set_hash != header->picture_set_hash;
}

static VtStatus scan_packet(Scan *scan, const AVPacket *packet) {
    VtBuild *build = scan->build;
    int32_t number = build->index->header.packet_count;
    VtInspection seen;
    const VtTraits *traits = &seen.traits;
    VT_TRY(vt_list_packet(build, packet));
    VT_TRY(vt_inspect(&scan->inspector, packet->data, packet->size, packet->size, &seen, build->error));
    build->index->packets[number].hash = (uint32_t)vt_hash(0, packet->data, (size_t)packet->size);
    if (number == 0) {
        vt_list_first_packet(build, packet->data, packet->size);
        VT_TRY(find_payload_offset(build, packet));
    }
    note_parameter_sets(scan, number, traits);
    if (!scan->sized && traits->width > 0) {
        scan->sized = true;
        VT_TRY(vt_list_size(build, traits));
    }
    VtListed *listed = &build->listed[number];
    listed->order = seen.order;
    listed->shown = traits->shown;
    listed->malformed = traits->malformed;
    listed->irregular = traits->irregular;
    listed->closed = traits->closed;
    build->needs_counting |= vt_begins_open_edit(build, number, traits);
    if (number > 0)
        vt_list_reordering(build, &scan->inspector, traits);
    if (vt_syntax_is_known(scan->inspector.syntax.codec)) {
        listed->clean = traits->clean && (traits->picture_set_hash || !scan->picture_sets_vary);
        listed->gradual =
            !listed->clean && packet->flags & AV_PKT_FLAG_KEY && (traits->gradual || traits->clean);
    } else if (vt_is_intra_only(scan->inspector.syntax.codec)) {
        listed->clean = listed->closed = true;
    } else {
        build->needs_counting = true;
    }
    return VT_OK;
}

VtStatus vt_list_by_scanning(VtBuild *build, VtDemuxer *demuxer) {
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
