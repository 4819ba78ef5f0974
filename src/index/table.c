/* Listing packets from an MP4's sample table, and checking its claims against a few of them. */
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "index/listing.h"

enum { HEAD_SIZE = 128, READ_AHEAD = 8192, ORDER_CHECK_PACKETS = 24 };
/* How many keyframes are checked: all of an ordinary file's, but never so many that opening reads much of it.
 */
enum { BYTES_PER_CHECK = 64 << 10, MIN_CHECKS = 32, MAX_CHECKS = 1024 };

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
    for (int64_t size = VT_MIN(available, HEAD_SIZE);; size = VT_MIN(available, 8 * size)) {
        uint8_t *data =
            vt_array_reserve(check->data, &check->capacity, (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE, 1);
        if (!data)
            return vt_fail_memory(error);
        check->data = data;
        VT_TRY(vt_window_read(&check->window, data, packet->position, size, packet->position + READ_AHEAD,
                              &got, error));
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

/* Times that never go back may be true, or be decoding times that a muxer took for showing times. A stream
 * that says that it reorders is scanned; any other is sampled. */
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

static int32_t key_before(const VtBuild *build, int32_t packet) {
    while (packet > 0 && !build->listed[packet].clean)
        packet--;
    return packet;
}

/* A table shows neither false key flags, nor parameter sets that a splice brings along, nor an edit that cuts
 * into an open interval. A keyframe's first bytes show all three. */
static VtStatus check_keyframe(Check *check, int32_t key, bool *vouched) {
    VtBuild *build = check->build;
    const VtTraits *traits = &check->seen.traits;
    VT_TRY(inspect_head(check, key));
    bool new_picture_set = traits->picture_set_hash &&
                           traits->picture_set_hash != build->index->header.picture_set_hash &&
                           !traits->sequence_hash;

    *vouched = fits_table(check, true) &&
               (traits->malformed || !(new_picture_set || vt_begins_open_edit(build, key, traits)));
    vt_list_reordering(build, &check->inspector, traits);
    /* A first keyframe that is damaged cannot tell the size. */
    return !build->index->header.width && build->stream->parameters->width == traits->width
               ? vt_list_size(build, traits)
               : VT_OK;
}

static VtStatus check_keyframes(Check *check, bool *vouched) {
    const VtBuild *build = check->build;

    int32_t count = build->index->header.packet_count, last = key_before(build, count - 1), keys = 0;
    for (int32_t p = 1; p < count; p++)
        keys += build->listed[p].clean;
    /* Each AV1 keyframe brings its own parameters, and is checked when it is used. */
    bool few = !check->inspector.parser || vt_source_is_slow(build->stream->source);
    int64_t most = av_clip64(vt_source_size(build->stream->source) / BYTES_PER_CHECK, MIN_CHECKS, MAX_CHECKS);
    int64_t stride = keys / (few ? 1 : most) + 1;
    for (int32_t p = 1, nth = 0; p <= last && *vouched; p++) {
        if (build->listed[p].clean && (nth % stride == 0 || p == last))
            VT_TRY(check_keyframe(check, p, vouched));
        nth += build->listed[p].clean;
    }
    return VT_OK;
}

static VtStatus check_table(Check *check, bool reordered, bool *vouched) {
    VtBuild *build = check->build;
    VtIndexHeader *header = &build->index->header;
    const VtTraits *traits = &check->seen.traits;
    VT_TRY(inspect_head(check, 0));
    vt_list_first_packet(build, check->data, check->size);
    if (!vt_syntax_is_known(check->inspector.syntax.codec))
        return VT_OK;
    header->sequence_hash = traits->sequence_hash;
    header->picture_set_hash = traits->sequence_hash ? traits->picture_set_hash : 0;
    header->primer = traits->sequence_hash ? 0 : -1;
    build->listed[0].closed = traits->closed || traits->malformed;
    vt_list_reordering(build, &check->inspector, &(VtTraits){0});
    VT_TRY(vt_list_size(build, traits));
    *vouched = fits_table(check, true) && build->listed[0].clean;
    VT_TRY(check_keyframes(check, vouched));

    int declared = check->inspector.syntax.declared_reordering;
    if (reordered || !check->inspector.parser)
        return VT_OK;
    *vouched = *vouched && (declared == 0 || declared == VT_UNDECLARED);
    int32_t middle = key_before(build, header->packet_count / 2);
    VT_TRY(check_order(check, 0, vouched));
    return middle >= ORDER_CHECK_PACKETS && declared != 0 ? check_order(check, middle, vouched) : VT_OK;
}

static VtStatus read_table(VtBuild *build, VtDemuxer *demuxer, AVPacket *packet, bool *reordered,
                           bool *vouched) {
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    if (stream->nb_frames > 0 && stream->nb_frames <= INT32_MAX &&
        vt_table_entry(stream, (int)stream->nb_frames - 1)) {
        VT_TRY(vt_stream_check_length(build->stream, stream->nb_frames, build->error));
        VT_TRY(vt_list_reserve(build, (size_t)stream->nb_frames));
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
        VT_TRY(vt_list_packet(build, packet));
    }
    *vouched = build->index->header.packet_count > 0 && !build->needs_counting;
    return VT_OK;
}

VtStatus vt_list_table(VtBuild *build, VtDemuxer *demuxer, bool *vouched) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    *vouched = false;
    /* Other codecs can have packets without frames, which a table does not show. */
    if (codec != AV_CODEC_ID_H264 && codec != AV_CODEC_ID_HEVC && codec != AV_CODEC_ID_AV1 &&
        !vt_is_intra_only(codec))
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
