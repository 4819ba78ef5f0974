/* Listing a stream's packets: from an MP4's table, or by reading them all. */
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "index/inspector.h"

enum { MAX_PAYLOAD_OFFSET = 32, MAX_SIDE_BYTES = 256 << 20, HEAD_SIZE = 2048, ORDER_CHECK_PACKETS = 24 };

static bool is_intra_only(enum AVCodecID codec) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec);
    /* Some versions list FFV1 so, though its frames may share entropy state. */
    return descriptor && descriptor->props & AV_CODEC_PROP_INTRA_ONLY && codec != AV_CODEC_ID_FFV1;
}

/* ---- What both ways share ---- */

static VtStatus add_side(VtBuild *build, const AVPacketSideData *data, VtSideKind kind) {
    VtIndex *index = build->index;
    VtIndexHeader *header = &index->header;
    size_t size = (size_t)data->size;
    if (size > (size_t)(MAX_SIDE_BYTES - header->side_size))
        return vt_fail(build->error, VT_ERROR_OPEN,
                       "it changes its palette or codec set-up too often to be indexed");
    VtSide *sides =
        vt_array_reserve(index->sides, &build->side_capacity, (size_t)header->side_count + 1, sizeof *sides);
    index->sides = sides ? sides : index->sides;
    uint8_t *bytes =
        vt_array_reserve(index->side_bytes, &build->side_byte_capacity, (size_t)header->side_size + size, 1);
    index->side_bytes = bytes ? bytes : index->side_bytes;
    if (!sides || !bytes)
        return vt_fail_memory(build->error);
    memcpy(bytes + header->side_size, data->data, size);
    sides[header->side_count++] = (VtSide){header->packet_count, kind, header->side_size, (int32_t)size};
    header->side_size += (int32_t)size;
    return VT_OK;
}

static VtStatus add_sides(VtBuild *build, const AVPacket *packet) {
    const AVCodecParameters *parameters = build->stream->parameters;
    for (int i = 0; i < packet->side_data_elems; i++) {
        const AVPacketSideData *data = &packet->side_data[i];
        if (data->size <= 0)
            continue;
        if (data->type == AV_PKT_DATA_PALETTE) {
            VT_TRY(add_side(build, data, VT_SIDE_PALETTE));
        } else if (data->type == AV_PKT_DATA_NEW_EXTRADATA) {
            bool repeats = build->index->header.side_count == 0 &&
                           (size_t)data->size == (size_t)parameters->extradata_size &&
                           memcmp(data->data, parameters->extradata, (size_t)data->size) == 0;
            build->needs_counting |= !repeats;
            if (!repeats)
                VT_TRY(add_side(build, data, VT_SIDE_EXTRADATA));
        }
    }
    return VT_OK;
}

static VtStatus reserve_packets(VtBuild *build, size_t count) {
    VtIndex *index = build->index;
    VtPacket *packets = vt_array_reserve(index->packets, &build->packet_capacity, count, sizeof *packets);
    index->packets = packets ? packets : index->packets;
    VtListed *listed = vt_array_reserve(build->listed, &build->listed_capacity, count, sizeof *listed);
    build->listed = listed ? listed : build->listed;
    return packets && listed ? VT_OK : vt_fail_memory(build->error);
}

/* Adds a packet as its container describes it. */
static VtStatus add_packet(VtBuild *build, const AVPacket *packet) {
    int32_t count = build->index->header.packet_count;
    VT_TRY(vt_stream_check_length(build->stream, (int64_t)count + 1, build->error));
    if (count % 256 == 0)
        VT_TRY(vt_poll(build->interrupt, build->error));
    if (packet->size >= INT32_MAX / 2)
        return vt_fail(build->error, VT_ERROR_OPEN, "it claims a packet of %d bytes", packet->size);
    VT_TRY(reserve_packets(build, (size_t)count + 1));
    VT_TRY(add_sides(build, packet));
    bool key = packet->flags & AV_PKT_FLAG_KEY;
    build->index->packets[count] = (VtPacket){
        .position = packet->pos >= 0 && packet->pos < INT64_MAX / 2 ? packet->pos : -1,
        .size = packet->size,
        .frame = -1,
        .flags = (key ? VT_PACKET_KEY : 0) | (packet->flags & AV_PKT_FLAG_DISCARD ? VT_PACKET_DISCARD : 0),
    };
    build->listed[count] = (VtListed){packet->pts,   packet->dts,
                                      packet->pts,   (int32_t)av_clip64(packet->duration, 0, INT32_MAX),
                                      .shown = true, .clean = key};
    build->index->header.packet_count++;
    return VT_OK;
}

/* A decoder may crop to the container's size, so the bitstream's is believed only if they agree. */
static VtStatus note_size(VtBuild *build, const VtTraits *traits) {
    const AVCodecParameters *parameters = build->stream->parameters;
    if (parameters->width == 0 ||
        (parameters->width == traits->width && parameters->height == traits->height)) {
        build->index->header.width = traits->width;
        build->index->header.height = traits->height;
    }
    return vt_stream_check_size(build->stream, traits->width, traits->height, build->error);
}

/* H.264 can be told to hold back more frames than the stream declares, but HEVC cannot. */
static void note_reordering(VtBuild *build, const VtInspector *inspector, const VtTraits *traits) {
    build->safe_reordering =
        traits->discards ? 0 : VT_MIN(build->safe_reordering, inspector->syntax.declared_reordering);
}

static void note_first_packet(VtBuild *build, const uint8_t *data, int size) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    if (codec == AV_CODEC_ID_H264)
        build->index->header.x264_build = vt_syntax_x264_build(data, size);
    /* MPEG-4 names its encoder, whose quirks FFmpeg imitates, only there. Other codecs may do likewise. */
    if (codec == AV_CODEC_ID_MPEG4 || codec == AV_CODEC_ID_MJPEG ||
        !(vt_syntax_is_known(codec) || is_intra_only(codec)))
        build->index->header.primer = 0;
}

/* ---- From a table ---- */

typedef struct Check {
    VtBuild *build;
    VtInspector inspector;
    VtWindow window;
    uint8_t *data;
    size_t capacity;
    int size;
    VtInspection seen;
} Check;

static VtStatus inspect_head(Check *check, int32_t number) {
    const VtPacket *packet = &check->build->index->packets[number];
    VtError *error = check->build->error;
    int64_t left = VT_MAX(vt_source_size(check->window.source) - packet->position, 0);
    int64_t available = VT_MIN(packet->size, left), got;
    for (int64_t size = VT_MIN(available, HEAD_SIZE);; size = VT_MIN(available, 16 * size)) {
        uint8_t *data =
            vt_array_reserve(check->data, &check->capacity, (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE, 1);
        if (!data)
            return vt_fail_memory(error);
        check->data = data;
        VT_TRY(vt_window_read(&check->window, data, packet->position, size,
                              packet->position + (int64_t)4 * HEAD_SIZE, &got, error));
        memset(data + got, 0, AV_INPUT_BUFFER_PADDING_SIZE);
        check->size = (int)got;
        VtTraits traits = vt_syntax_inspect(&check->inspector.syntax, data, check->size, packet->size);
        if (size == available || traits.malformed || (traits.shown && traits.slice_offset + 64 < size))
            break;
    }
    VT_TRY(vt_inspect(&check->inspector, check->data, check->size, packet->size, &check->seen, error));
    check->seen.traits.malformed |= available < packet->size;
    return VT_OK;
}

/* Damage is no reason to doubt the table, which alone still knows where each frame belongs. */
static bool fits_table(const Check *check, bool key) {
    const VtTraits *traits = &check->seen.traits;
    return traits->malformed ||
           (traits->shown && !traits->irregular && !check->seen.field && (!key || traits->clean) &&
            (!traits->sequence_hash || traits->sequence_hash == check->build->index->header.sequence_hash));
}

/* Times that never go back may be true, or be decoding times that a muxer took for showing times. */
static VtStatus check_order(Check *check, int32_t first, bool *vouched) {
    int32_t end = VT_MIN(first + ORDER_CHECK_PACKETS, check->build->index->header.packet_count);
    int64_t before = VT_UNKNOWN_ORDER;
    for (int32_t p = first; p < end && *vouched; p++) {
        VT_TRY(inspect_head(check, p));
        *vouched =
            fits_table(check, false) && (check->seen.order == VT_UNKNOWN_ORDER || check->seen.order > before);
        before = VT_MAX(before, check->seen.order);
    }
    return VT_OK;
}

static int32_t key_from(const VtBuild *build, int32_t packet, int direction) {
    while (packet > 0 && packet < build->index->header.packet_count && !build->listed[packet].clean)
        packet += direction;
    return packet > 0 && packet < build->index->header.packet_count ? packet : 0;
}

static VtStatus check_table(Check *check, bool reordered, bool *vouched) {
    VtBuild *build = check->build;
    VtIndexHeader *header = &build->index->header;
    const VtTraits *traits = &check->seen.traits;
    VT_TRY(inspect_head(check, 0));
    note_first_packet(build, check->data, check->size);
    if (!vt_syntax_is_known(check->inspector.syntax.codec))
        return VT_OK;
    header->sequence_hash = traits->sequence_hash;
    header->primer = traits->sequence_hash ? 0 : -1;
    build->listed[0].closed = traits->closed || traits->malformed;
    build->safe_reordering = check->inspector.syntax.declared_reordering;
    VT_TRY(note_size(build, traits));
    *vouched = fits_table(check, true) && build->listed[0].clean;

    int32_t second = key_from(build, 1, 1), middle = key_from(build, header->packet_count / 2, -1);
    int32_t last = key_from(build, header->packet_count - 1, -1);
    for (int32_t key = second; key > 0 && *vouched; key = key == last ? 0 : last) {
        VT_TRY(inspect_head(check, key));
        *vouched = fits_table(check, true);
        note_reordering(build, &check->inspector, traits);
        /* A first keyframe that is damaged cannot tell the size. */
        if (!header->width && build->stream->parameters->width == traits->width)
            VT_TRY(note_size(build, traits));
    }
    if (!reordered && check->inspector.parser) {
        VT_TRY(check_order(check, 0, vouched));
        if (middle >= ORDER_CHECK_PACKETS)
            VT_TRY(check_order(check, middle, vouched));
    }
    return VT_OK;
}

static VtStatus read_table(VtBuild *build, VtDemuxer *demuxer, AVPacket *packet, bool *reordered,
                           bool *vouched) {
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    if (stream->nb_frames > 0 && stream->nb_frames <= INT32_MAX &&
        vt_table_entry(stream, (int)stream->nb_frames - 1)) {
        VT_TRY(vt_stream_check_length(build->stream, stream->nb_frames, build->error));
        VT_TRY(reserve_packets(build, (size_t)stream->nb_frames));
    }
    vt_demuxer_skip_payloads(demuxer);
    for (int64_t before = INT64_MIN;; before = packet->pts) {
        VT_TRY(vt_demuxer_next(demuxer, packet, build->error));
        if (!packet->size)
            break;
        const AVIndexEntry *entry = vt_table_entry(stream, demuxer->packets_given - 1);
        if (!entry || entry->pos != packet->pos || entry->size != packet->size ||
            packet->pts == AV_NOPTS_VALUE)
            return VT_OK;
        *reordered |= packet->pts < before && !(packet->flags & AV_PKT_FLAG_DISCARD);
        VT_TRY(add_packet(build, packet));
    }
    *vouched = build->index->header.packet_count > 0 && !build->needs_counting;
    return VT_OK;
}

VtStatus vt_list_table(VtBuild *build, VtDemuxer *demuxer, bool *vouched) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    *vouched = false;
    /* Other codecs can have packets without frames, which a table does not show. */
    if (codec != AV_CODEC_ID_H264 && codec != AV_CODEC_ID_HEVC && codec != AV_CODEC_ID_AV1 &&
        !is_intra_only(codec))
        return VT_OK;
    AVPacket *packet = av_packet_alloc();
    bool reordered = false;
    VtStatus status =
        packet ? read_table(build, demuxer, packet, &reordered, vouched) : vt_fail_memory(build->error);
    av_packet_free(&packet);
    if (status != VT_OK || !*vouched)
        return status;
    Check check = {.build = build, .window.source = build->stream->source};
    status = vt_inspector_init(&check.inspector, build->stream, build->error);
    if (status == VT_OK)
        status = check_table(&check, reordered, vouched);
    vt_inspector_clear(&check.inspector);
    vt_window_clear(&check.window);
    free(check.data);
    return status;
}

/* ---- By scanning ---- */

typedef struct Scan {
    VtBuild *build;
    VtInspector inspector;
    bool sized, picture_sets_vary;
    uint32_t picture_set_hash;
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
        scan->picture_set_hash = traits->picture_set_hash;
    scan->picture_sets_vary |= traits->picture_set_hash && traits->picture_set_hash != scan->picture_set_hash;
}

static VtStatus scan_packet(Scan *scan, const AVPacket *packet) {
    VtBuild *build = scan->build;
    int32_t number = build->index->header.packet_count;
    VtInspection seen;
    const VtTraits *traits = &seen.traits;
    VT_TRY(add_packet(build, packet));
    VT_TRY(vt_inspect(&scan->inspector, packet->data, packet->size, packet->size, &seen, build->error));
    build->index->packets[number].hash = (uint32_t)vt_hash(0, packet->data, (size_t)packet->size);
    if (number == 0) {
        note_first_packet(build, packet->data, packet->size);
        VT_TRY(find_payload_offset(build, packet));
    }
    note_parameter_sets(scan, number, traits);
    if (!scan->sized && traits->width > 0) {
        scan->sized = true;
        VT_TRY(note_size(build, traits));
    }
    VtListed *listed = &build->listed[number];
    listed->order = seen.order;
    listed->shown = traits->shown;
    listed->malformed = traits->malformed;
    listed->irregular = traits->irregular;
    listed->closed = traits->closed;
    if (number > 0)
        note_reordering(build, &scan->inspector, traits);
    if (vt_syntax_is_known(scan->inspector.syntax.codec)) {
        listed->clean = traits->clean && (traits->picture_set_hash || !scan->picture_sets_vary);
        listed->gradual =
            !listed->clean && packet->flags & AV_PKT_FLAG_KEY && (traits->gradual || traits->clean);
    } else if (is_intra_only(scan->inspector.syntax.codec)) {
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
