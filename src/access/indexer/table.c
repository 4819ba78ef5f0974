#include "access/indexer/table.h"

#include "access/indexer/audit.h"
#include "access/packets/head_reader.h"
#include "base/error.h"
#include "base/util.h"

enum { ORDER_CHECK_PACKETS = 24, ODD_SAMPLES = 3 };
/* A sample lasts less than this many times as long as its neighbour, unless one of them may be hidden. */
enum { MAX_STEP_RATIO = 4 };
/* These limit how many keyframes are checked. An ordinary file has all of them checked, but opening must
 * never read a large part of a file. */
enum { BYTES_PER_CHECK = 64 << 10, MIN_CHECKS = 32, MAX_CHECKS = 1024 };
/* A sample without a picture holds a marker or a message, and is seldom larger than these. */
enum { MAX_MARKER_BYTES = 64, MAX_MESSAGE_BYTES = 256 };

typedef struct Check {
    VtIndexBuilder *build;
    VtHeadReader reader;
    VtPacketInfo info; /* This is about the packet that was inspected last. */
    bool trusted;
    bool has_changed_sets;
    /* This is the keyframe that was inspected last, and the low bits of its display order, which are its POC.
     */
    int32_t last_key, last_key_poc;
} Check;

/* Parses a packet that follows the one that was parsed last. The table stays trusted if the packet plainly
 * holds one frame. A damaged packet is no reason for doubt, since only the table still knows where its frame
 * belongs. */
static VtStatus inspect_next(Check *check, int32_t number) {
    const VtPacketInfo *info = &check->info;
    VT_TRY(vt_parse_head(&check->reader, &check->build->index->packets[number], &check->info,
                         check->build->error));
    if (info->is_malformed)
        return VT_OK;
    check->trusted &= info->has_output && !info->is_irregular && !info->is_field &&
                      !info->may_hide_pictures && (number == 0 || !info->changes_sequence);
    check->has_changed_sets |= number > 0 && info->changes_parameter_sets;
    return VT_OK;
}

static VtStatus inspect_alone(Check *check, int32_t number) {
    vt_parser_restart(&check->reader.parser);
    return inspect_next(check, number);
}

/* ---- Keyframes ---- */

static int32_t key_before(const VtIndexBuilder *build, int32_t packet) {
    while (packet > 0 && !build->records[packet].is_random_access)
        packet--;
    return packet;
}

static int32_t leading_pictures(const VtIndexBuilder *build, int32_t key) {
    int32_t p = key + 1;
    while (p < build->index->header.packet_count && build->records[p].pts < build->records[key].pts)
        p++;
    return p - key - 1;
}

/* An open GOP must continue the one before it. Then the POC has risen by one or two for each frame between
 * their keyframes, and no end of sequence lies between them. */
static VtStatus check_open_gop(Check *check, int32_t key) {
    const VtIndexBuilder *build = check->build;
    int32_t poc = (int32_t)check->info.display_order, modulus = check->info.poc_modulus;
    int32_t before = key_before(build, key - 1);
    if (check->reader.parser.codec == AV_CODEC_ID_HEVC) {
        VT_TRY(vt_parse_tail(&check->reader, &build->index->packets[key - 1], build->error));
        check->trusted &= !check->reader.parser.hevc.has_ended;
    }
    /* If the file ends among the leading pictures, some of them may be missing. */
    int32_t leading = leading_pictures(build, key);
    if (!modulus || leading == 0 || key + leading == build->index->header.packet_count - 1)
        return VT_OK;
    int32_t poc_before = check->last_key_poc;
    if (before != check->last_key) {
        VT_TRY(inspect_alone(check, before));
        if (check->info.display_order == VT_UNKNOWN_ORDER)
            return VT_OK;
        poc_before = (int32_t)check->info.display_order;
    }
    int64_t frames = key + leading - before - leading_pictures(build, before);
    int64_t rise = (int64_t)poc - poc_before;
    check->trusted &= (rise - frames) % modulus == 0 || (rise - 2 * frames) % modulus == 0;
    return VT_OK;
}

/* A table does not reveal false keyframe flags, new parameter sets, or a cut into an open GOP. The first
 * bytes of a keyframe reveal all three. */
static VtStatus check_keyframe(Check *check, int32_t key) {
    VtIndexBuilder *build = check->build;
    VtIndexHeader *header = &build->index->header;
    VT_TRY(inspect_alone(check, key));
    const VtPacketInfo info = check->info;
    build->index->packets[key].flags &= ~(uint32_t)VT_PACKET_UNCHECKED;
    if (info.is_malformed)
        return VT_OK;
    check->trusted &= info.is_random_access && !vt_begins_open_edit(build, key, &info);
    header->repeats_parameter_sets &= info.parameter_set_age == 0 && !info.lacks_vps;
    vt_list_reordering(build, &info, key == 0);
    /* A first keyframe that is damaged cannot tell the size. */
    if (key == 0 || (!header->width && build->stream->parameters->width == info.width))
        VT_TRY(vt_list_size(build, &info));
    if (info.display_order == VT_UNKNOWN_ORDER)
        return VT_OK;
    if (key > 0 && !info.is_idr && check->trusted)
        VT_TRY(check_open_gop(check, key));
    check->last_key = key;
    check->last_key_poc = (int32_t)info.display_order;
    return VT_OK;
}

static int32_t last_key(const VtIndexBuilder *build) {
    return key_before(build, build->index->header.packet_count - 1);
}

static VtStatus check_later_keyframes(Check *check) {
    const VtIndexBuilder *build = check->build;
    const VtSource *source = build->stream->container->source;
    /* Each AV1 or VP9 keyframe brings its own parameters, and is checked when it is used. */
    bool inherits_sets = vt_codec_has_picture_order_count(check->reader.parser.codec);
    bool has_cheap_checks = inherits_sets && !vt_source_is_slow(source);
    int32_t count = build->index->header.packet_count, last = last_key(build), keys = 0;
    bool replaces_audit = has_cheap_checks && build->is_for_reuse && count > VT_SHORT_TABLE_PACKETS;
    for (int32_t p = 1; p < count; p++) {
        keys += build->records[p].is_random_access;
        if (build->records[p].is_random_access && inherits_sets && !replaces_audit)
            build->index->packets[p].flags |= VT_PACKET_UNCHECKED;
    }
    int64_t max_checks = av_clip64(vt_source_size(source) / BYTES_PER_CHECK, MIN_CHECKS, MAX_CHECKS);
    int64_t stride = keys / (has_cheap_checks ? max_checks : 1) + 1;
    for (int32_t p = 1, nth = 0; p <= last && check->trusted; p++) {
        bool is_chosen = nth % stride == 0 || p == last || (replaces_audit && nth < VT_MAX_AUDITED_KEYFRAMES);
        if (build->records[p].is_random_access && is_chosen)
            VT_TRY(check_keyframe(check, p));
        nth += build->records[p].is_random_access;
    }
    return VT_OK;
}

/* ---- Other samples ---- */

/* Checks a few consecutive packets. If the table has them in display order, their headers must agree. */
static VtStatus check_span(Check *check, int32_t first, bool is_in_order) {
    int32_t end = VT_MIN(first + ORDER_CHECK_PACKETS, check->build->index->header.packet_count);
    int64_t before = VT_UNKNOWN_ORDER;
    VtSpan span = vt_span_of_heads(&check->reader, &check->build->index->packets[first], end - first);
    VT_TRY(vt_source_prefetch(check->build->stream->container->source, &span, 1, check->build->error));
    vt_parser_restart(&check->reader.parser);
    for (int32_t p = first; p < end && check->trusted; p++) {
        VT_TRY(inspect_next(check, p));
        int64_t order = check->info.display_order;
        if (check->info.lacks_reference)
            break;
        check->trusted &= !is_in_order || order == VT_UNKNOWN_ORDER || order > before;
        before = VT_MAX(before, order);
    }
    return VT_OK;
}

/* A sample that holds a field, or no picture at all, tends to stand out in the table. So this finds the
 * smallest sample, the one that is squeezed most closely between its neighbours, and the last one. Each is 0
 * if it does not stand out. */
static void find_odd_samples(const VtIndexBuilder *build, bool may_be_large, int32_t suspects[ODD_SAMPLES]) {
    const VtPacket *packets = build->index->packets;
    const VtPacketRecord *records = build->records;
    int32_t last = build->index->header.packet_count - 1, smallest = last, squeezed = last;
    double shortest = INFINITY;
    for (int32_t p = 1; p < last; p++) {
        smallest = packets[p].size < packets[smallest].size ? p : smallest;
        double span = (double)records[p + 1].dts - (double)records[p - 1].dts;
        if (span < shortest && (may_be_large || packets[p].size <= MAX_MESSAGE_BYTES)) {
            shortest = span;
            squeezed = p;
        }
    }
    const double usual_span = 2 * ((double)records[last].dts - (double)records[0].dts) / VT_MAX(last, 1),
                 squeeze = 0.9;
    suspects[0] = packets[smallest].size <= MAX_MARKER_BYTES ? smallest : 0;
    suspects[1] = shortest < squeeze * usual_span ? squeezed : 0;
    suspects[2] = packets[last].size <= MAX_MESSAGE_BYTES ? last : 0;
}

static VtStatus check_odd_samples(Check *check, bool may_be_large) {
    int32_t suspects[ODD_SAMPLES];
    find_odd_samples(check->build, may_be_large, suspects);
    for (int i = 0; i < ODD_SAMPLES && check->trusted; i++)
        if (suspects[i] > 0)
            VT_TRY(inspect_alone(check, suspects[i]));
    return VT_OK;
}

/* Each sample of VP9 must show a frame, but some muxers store a hidden frame in a sample of its own. Encoders
 * put one just after a keyframe. Where there are others, they have no time of their own and squeeze their
 * neighbours. */
static VtStatus check_hidden_frames(Check *check) {
    const VtIndexBuilder *build = check->build;
    for (int32_t p = 1; p < build->index->header.packet_count - 1 && check->trusted; p++) {
        double step = (double)build->records[p + 1].dts - (double)build->records[p].dts;
        double step_before = (double)build->records[p].dts - (double)build->records[p - 1].dts;
        check->trusted = VT_MIN(step, step_before) * MAX_STEP_RATIO > VT_MAX(step, step_before);
    }
    return check->trusted ? check_span(check, 0, false) : VT_OK;
}

/* Fetches together what the checks of a remote file, and then its fingerprint, are sure to read. */
static VtStatus prefetch_checks(const Check *check, bool is_reordered) {
    const VtIndexBuilder *build = check->build;
    VtSource *source = build->stream->container->source;
    if (!vt_source_can_prefetch(source))
        return VT_OK;
    const VtPacket *packets = build->index->packets;
    bool has_poc = vt_codec_has_picture_order_count(check->reader.parser.codec);
    int32_t last = last_key(build), second = VT_MIN(last, 1), chosen[ODD_SAMPLES + 2] = {0};
    while (second < last && !build->records[second].is_random_access)
        second++;
    if (has_poc)
        find_odd_samples(build, false, chosen);
    if (vt_parser_knows(check->reader.parser.codec)) {
        chosen[ODD_SAMPLES] = second;
        chosen[ODD_SAMPLES + 1] = last;
    }
    VtSpan spans[VT_COUNT_OF(chosen) + 1 + VT_FINGERPRINT_SPANS];
    for (size_t i = 0; i < VT_COUNT_OF(chosen); i++)
        spans[i] = vt_span_of_heads(&check->reader, &packets[chosen[i]], 1);
    bool checks_span = (has_poc && !is_reordered) || check->reader.parser.codec == AV_CODEC_ID_VP9;
    int32_t first_packets = checks_span ? VT_MIN(ORDER_CHECK_PACKETS, build->index->header.packet_count) : 1;
    spans[VT_COUNT_OF(chosen)] = vt_span_of_heads(&check->reader, packets, first_packets);
    vt_source_fingerprint_spans(source, spans + VT_COUNT_OF(chosen) + 1);
    return vt_source_prefetch(source, spans, VT_COUNT_OF(spans), build->error);
}

static VtStatus check_table(Check *check, bool is_reordered) {
    VtIndexBuilder *build = check->build;
    VtIndexHeader *header = &build->index->header;
    enum AVCodecID codec = check->reader.parser.codec;
    bool has_poc = vt_codec_has_picture_order_count(codec);
    header->repeats_parameter_sets = has_poc;
    VT_TRY(prefetch_checks(check, is_reordered));
    VT_TRY(vt_parser_knows(codec) ? check_keyframe(check, 0) : inspect_alone(check, 0));
    vt_list_first_packet(build, 0, check->reader.data, check->reader.size);
    if (!vt_parser_knows(codec))
        return VT_OK;
    const VtPacketInfo first = check->info;
    if (first.sequence_hash || first.pps_hash)
        vt_list_initial_sets(build, 0, &first);
    header->repeats_parameter_sets &= !first.is_malformed;
    build->records[0].is_idr = first.is_idr || first.is_malformed;
    check->trusted &= build->records[0].is_random_access;
    VT_TRY(check_later_keyframes(check));
    if (!has_poc)
        return codec == AV_CODEC_ID_VP9 ? check_hidden_frames(check) : VT_OK;
    VT_TRY(check_odd_samples(check, first.may_have_fields));
    /* Timestamps that never go back may be right, or may be a DTS that the muxer wrote as the PTS. A stream
     * that declares reordering is scanned instead. For any other stream, a sample of its packets decides. */
    int declared = first.width > 0 ? first.max_num_reorder : VT_REORDERING_UNDECLARED;
    check->trusted &= is_reordered || declared == 0 || declared == VT_REORDERING_UNDECLARED;
    if (!is_reordered || first.may_have_fields)
        VT_TRY(check_span(check, 0, !is_reordered));
    int32_t middle = key_before(build, header->packet_count / 2);
    if (!is_reordered && declared != 0 && middle >= ORDER_CHECK_PACKETS)
        VT_TRY(check_span(check, middle, true));
    check->trusted &= !check->has_changed_sets || header->repeats_parameter_sets;
    return VT_OK;
}

/* ---- Reading the table ---- */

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
    *trusted = build->index->header.packet_count > 0 && !build->has_new_extradata;
    return VT_OK;
}

VtStatus vt_list_table(VtIndexBuilder *build, VtDemuxer *demuxer, bool *trusted) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    *trusted = false;
    /* Other codecs can have packets that yield no frame, and a table does not mark those. */
    if (!vt_codec_has_a_frame_in_every_sample(codec) && !vt_is_intra_only(codec))
        return VT_OK;
    if (build->stream->info.header_duration_seconds <= VT_SHORT_VIDEO_SECONDS)
        VT_TRY(vt_source_prefetch_if_small(build->stream->container->source, build->error));
    AVPacket *packet = av_packet_alloc();
    bool reordered = false;
    VtStatus status =
        packet ? read_table(build, demuxer, packet, &reordered, trusted) : vt_fail_memory(build->error);
    av_packet_free(&packet);
    if (status != VT_OK || !*trusted)
        return status;
    Check check = {.build = build, .trusted = true, .last_key = -1};
    vt_head_reader_init(&check.reader, build->stream);
    status = check_table(&check, reordered);
    vt_head_reader_clear(&check.reader);
    *trusted = check.trusted;
    return status;
}
