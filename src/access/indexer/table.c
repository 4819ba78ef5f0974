#include "access/indexer/table.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"

/* The start of a packet is read in growing steps, until it covers the header of the first slice. */
enum { HEAD_SIZE = 128, HEAD_GROWTH = 8, SLICE_HEADER_BYTES = 64 };
enum { READ_AHEAD = 8192, ORDER_CHECK_PACKETS = 24 };
/* These limit how many keyframes are checked. An ordinary file has all of them checked, but opening must
 * never read a large part of a file. */
enum { BYTES_PER_CHECK = 64 << 10, MIN_CHECKS = 32, MAX_CHECKS = 1024 };

typedef struct Check {
    VtIndexBuilder *build;
    VtInspector inspector;
    VtReadAhead read_ahead;
    uint8_t *data;
    size_t capacity;
    int size;
    VtInspection inspection;
} Check;

static VtStatus inspect_head(Check *check, int32_t number) {
    const VtPacket *packet = &check->build->index->packets[number];
    VtError *error = check->build->error;
    int64_t left = VT_MAX(vt_source_size(check->read_ahead.source) - packet->position, 0);
    int64_t available = VT_MIN(packet->size, left), got;
    for (int64_t size = VT_MIN(available, HEAD_SIZE);; size = VT_MIN(available, HEAD_GROWTH * size)) {
        uint8_t *data =
            vt_array_reserve(check->data, &check->capacity, (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE, 1);
        if (!data)
            return vt_fail_memory(error);
        check->data = data;
        VT_TRY(vt_read_ahead_read(&check->read_ahead, data, packet->position, size,
                                  packet->position + READ_AHEAD, &got, error));
        memset(data + got, 0, AV_INPUT_BUFFER_PADDING_SIZE);
        check->size = (int)got;
        VtPacketInfo info = vt_parse_packet(&check->inspector.headers, data, check->size, packet->size);
        if (size == available || info.is_malformed ||
            (info.has_output && info.slice_offset + SLICE_HEADER_BYTES < size))
            break;
    }
    VT_TRY(vt_inspect(&check->inspector, check->data, check->size, packet->size, &check->inspection, error));
    check->inspection.info.is_malformed |= available < packet->size;
    return VT_OK;
}

/* A damaged packet is no reason to doubt the table, since only the table still knows where its frame
 * belongs. */
static bool fits_table(const Check *check) {
    const VtPacketInfo *info = &check->inspection.info;
    bool has_new_sequence =
        info->sequence_hash && info->sequence_hash != check->build->index->header.sequence_hash;
    return info->is_malformed ||
           (info->has_output && !info->is_irregular && !check->inspection.is_field && !has_new_sequence);
}

static bool fits_table_as_keyframe(const Check *check) {
    const VtPacketInfo *info = &check->inspection.info;
    return fits_table(check) && (info->is_random_access || info->is_malformed);
}

/* Timestamps that never go back may be right, or may be a DTS that the muxer wrote as the PTS. A stream that
 * declares reordering is scanned instead. For any other stream, this checks a sample of its packets. */
static VtStatus check_order(Check *check, int32_t first, bool *trusted) {
    int32_t end = VT_MIN(first + ORDER_CHECK_PACKETS, check->build->index->header.packet_count);
    int64_t before = VT_UNKNOWN_ORDER;
    for (int32_t p = first; p < end && *trusted; p++) {
        VT_TRY(inspect_head(check, p));
        *trusted = fits_table(check) && (check->inspection.display_order == VT_UNKNOWN_ORDER ||
                                         check->inspection.display_order > before);
        before = VT_MAX(before, check->inspection.display_order);
    }
    return VT_OK;
}

static int32_t key_before(const VtIndexBuilder *build, int32_t packet) {
    while (packet > 0 && !build->records[packet].is_random_access)
        packet--;
    return packet;
}

/* A table does not reveal false keyframe flags, new parameter sets at a splice, or an edit that cuts into an
 * open GOP. The first bytes of a keyframe reveal all three. */
static VtStatus check_keyframe(Check *check, int32_t key, bool *trusted) {
    VtIndexBuilder *build = check->build;
    const VtPacketInfo *info = &check->inspection.info;
    VT_TRY(inspect_head(check, key));
    bool has_new_pps =
        info->pps_hash && info->pps_hash != build->index->header.pps_hash && !info->sequence_hash;

    *trusted = fits_table_as_keyframe(check) &&
               (info->is_malformed || !(has_new_pps || vt_begins_open_edit(build, key, info)));
    vt_list_reordering(build, &check->inspector, info);
    /* A first keyframe that is damaged cannot tell the size. */
    return !build->index->header.width && build->stream->parameters->width == info->width
               ? vt_list_size(build, info)
               : VT_OK;
}

static VtStatus check_keyframes(Check *check, bool *trusted) {
    const VtIndexBuilder *build = check->build;

    int32_t count = build->index->header.packet_count, last = key_before(build, count - 1), keys = 0;
    for (int32_t p = 1; p < count; p++)
        keys += build->records[p].is_random_access;
    /* Each AV1 keyframe brings its own parameters, and is checked when it is used. */
    bool checks_few = !check->inspector.parser || vt_source_is_slow(build->stream->container->source);
    int64_t max_checks =
        av_clip64(vt_source_size(build->stream->container->source) / BYTES_PER_CHECK, MIN_CHECKS, MAX_CHECKS);
    int64_t stride = keys / (checks_few ? 1 : max_checks) + 1;
    for (int32_t p = 1, nth = 0; p <= last && *trusted; p++) {
        if (build->records[p].is_random_access && (nth % stride == 0 || p == last))
            VT_TRY(check_keyframe(check, p, trusted));
        nth += build->records[p].is_random_access;
    }
    return VT_OK;
}

static VtStatus check_table(Check *check, bool reordered, bool *trusted) {
    VtIndexBuilder *build = check->build;
    VtIndexHeader *header = &build->index->header;
    const VtPacketInfo *info = &check->inspection.info;
    VT_TRY(inspect_head(check, 0));
    vt_list_first_packet(build, check->data, check->size);
    if (!vt_parser_knows(check->inspector.headers.codec))
        return VT_OK;
    header->sequence_hash = info->sequence_hash;
    header->pps_hash = info->sequence_hash ? info->pps_hash : 0;
    header->parameter_set_packet = info->sequence_hash ? 0 : -1;
    build->records[0].is_idr = info->is_idr || info->is_malformed;
    vt_list_reordering(build, &check->inspector, &(VtPacketInfo){0});
    VT_TRY(vt_list_size(build, info));
    *trusted = fits_table_as_keyframe(check) && build->records[0].is_random_access;
    VT_TRY(check_keyframes(check, trusted));

    int declared = check->inspector.headers.max_num_reorder;
    if (reordered || !check->inspector.parser)
        return VT_OK;
    *trusted = *trusted && (declared == 0 || declared == VT_REORDERING_UNDECLARED);
    int32_t middle = key_before(build, header->packet_count / 2);
    VT_TRY(check_order(check, 0, trusted));
    return middle >= ORDER_CHECK_PACKETS && declared != 0 ? check_order(check, middle, trusted) : VT_OK;
}

static VtStatus read_table(VtIndexBuilder *build, VtDemuxer *demuxer, AVPacket *packet, bool *reordered,
                           bool *trusted) {
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    if (stream->nb_frames > 0 && stream->nb_frames <= INT32_MAX &&
        avformat_index_get_entry(stream, (int)stream->nb_frames - 1)) {
        VT_TRY(vt_check_frame_count(stream->nb_frames, build->max_frames, build->error));
        VT_TRY(vt_list_reserve(build, (size_t)stream->nb_frames));
    }
    vt_demuxer_skip_payloads(demuxer);
    for (int64_t before = INT64_MIN;; before = packet->pts) {
        VT_TRY(vt_demuxer_next(demuxer, packet, build->error));
        if (!packet->size)
            break;
        const AVIndexEntry *entry = avformat_index_get_entry(stream, demuxer->packets_given - 1);
        if (!entry || entry->pos != packet->pos || entry->size != packet->size ||
            packet->pts == AV_NOPTS_VALUE)
            return VT_OK;
        *reordered |= packet->pts < before && !(packet->flags & AV_PKT_FLAG_DISCARD);
        VT_TRY(vt_list_packet(build, packet));
    }
    *trusted = build->index->header.packet_count > 0 && !build->needs_counting;
    return VT_OK;
}

VtStatus vt_list_table(VtIndexBuilder *build, VtDemuxer *demuxer, bool *trusted) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    *trusted = false;
    /* Other codecs can have packets that yield no frame, and a table does not mark those. */
    if (!vt_codec_has_a_frame_in_every_sample(codec) && !vt_is_intra_only(codec))
        return VT_OK;
    AVPacket *packet = av_packet_alloc();
    bool reordered = false;
    VtStatus status =
        packet ? read_table(build, demuxer, packet, &reordered, trusted) : vt_fail_memory(build->error);
    av_packet_free(&packet);
    if (status != VT_OK || !*trusted)
        return status;
    Check check = {.build = build, .read_ahead = vt_read_ahead(build->stream->container->source)};
    status = vt_inspector_init(&check.inspector, build->stream, build->error);
    if (status == VT_OK)
        status = check_table(&check, reordered, trusted);
    vt_inspector_clear(&check.inspector);
    vt_read_ahead_clear(&check.read_ahead);
    free(check.data);
    return status;
}
