/* Chooses among the methods of the note "Building an index", and puts the frames in order. */
#include "access/indexer/indexer.h"

#include "access/index/saved.h"
#include "access/indexer/count.h"
#include "access/indexer/edits.h"
#include "access/indexer/keyframes.h"
#include "access/indexer/losses.h"
#include "access/indexer/presentation.h"
#include "access/indexer/reuse.h"
#include "access/indexer/scan.h"
#include "access/indexer/splices.h"
#include "access/indexer/table.h"
#include "access/indexer/times.h"
#include "base/error.h"
#include "base/util.h"
#include "media/bitstream/parser.h"

/* No reasonable stream displays a frame further than this many packets from its own. */
enum { MAX_REORDER_DISTANCE = 48 };
enum { LONGEST_USUAL_GOP = 300 };

static bool is_visible(const VtIndexBuilder *build, int32_t packet) {
    return build->records[packet].has_output && !(build->index->packets[packet].flags & VT_PACKET_DISCARD);
}

/* Finds the largest number of frames that are decoded before a frame and displayed after it. A stream's
 * headers may understate that. */
static void measure_reordering(VtIndexBuilder *build) {
    VtIndexHeader *header = &build->index->header;
    const VtPacketRecord *records = build->records;
    int64_t latest = VT_UNKNOWN_ORDER;
    for (int32_t p = 0; p < header->packet_count; p++) {
        int depth = 0;
        if (records[p].display_order < latest && records[p].display_order != VT_UNKNOWN_ORDER &&
            !records[p].is_random_access) {
            /* Nothing before the keyframe is displayed after a picture that follows it. */
            for (int32_t q = p - 1; q >= VT_MAX(p - 2 * VT_MAX_REORDER_DEPTH, 0); q--) {
                depth += records[q].display_order > records[p].display_order;
                if (records[q].is_random_access)
                    break;
            }
        }
        latest =
            records[p].is_random_access ? records[p].display_order : VT_MAX(latest, records[p].display_order);
        header->reorder_depth = VT_MAX(header->reorder_depth, VT_MIN(depth, VT_MAX_REORDER_DEPTH));
    }
}

/* ---- Frames without counting ---- */

/* Returns the packet where the stream has settled, which is after the second random access point and its
 * leading pictures. */
static int32_t end_of_first_gop(const VtIndexBuilder *build) {
    int32_t count = build->index->header.packet_count, p = build->start + 1;
    while (p < count && !build->records[p].is_random_access)
        p++;
    int32_t key = p++;
    while (p < count && build->records[p].display_order < build->records[key].display_order)
        p++;
    return VT_MIN(p, count);
}

static bool starts_at_random_access(const VtIndexBuilder *build) {
    const VtPacketRecord *first = &build->records[build->start];
    if (!first->is_random_access || first->display_order == VT_UNKNOWN_ORDER)
        return false;
    bool has_leading = false;
    for (int32_t p = build->start + 1;
         p < build->index->header.packet_count && build->records[p].display_order < first->display_order; p++)
        has_leading |=
            build->records[p].has_output || build->stream->parameters->codec_id != AV_CODEC_ID_MPEG4;
    return first->is_idr || !has_leading;
}

/* Decodes the start of a stream, to learn the picture size and which of those packets yield no frame. */
static VtStatus count_first_gop(VtIndexBuilder *build, bool *trusted) {
    bool is_random_access = starts_at_random_access(build);
    if (is_random_access && build->index->header.width > 0)
        return VT_OK;
    /* The second packet of an intra-only stream reveals whether each packet holds a frame or a field. */
    bool checks_fields = !vt_parser_knows(build->stream->parameters->codec_id);
    int32_t end = is_random_access
                      ? VT_MIN(build->start + 1 + checks_fields, build->index->header.packet_count)
                      : end_of_first_gop(build);
    VtFrame *frames;
    int32_t count;
    /* If the stream does not start at a random access point, draining right at `end` could lose the last
     * frames before it. */
    VT_TRY(vt_count_frames(
        build,
        is_random_access ? end : VT_MIN(end + 2 * VT_MAX_REORDER_DEPTH, build->index->header.packet_count),
        &frames, &count));
    /* A random access point that yields nothing is damaged, so the size has to come from the container. */
    if (is_random_access && !build->index->header.width && !checks_fields) {
        build->index->header.width = build->stream->parameters->width;
        build->index->header.height = build->stream->parameters->height;
    }
    /* The fault may be only padding that the encoder puts after every picture, which a count accepts. */
    bool may_be_padded = build->stream->parameters->codec_id == AV_CODEC_ID_MPEG4 && count > 0 &&
                         frames[0].flags & VT_FRAME_DAMAGED;
    *trusted = build->index->header.width > 0 && !may_be_padded;
    for (int32_t p = build->start; p < end && (checks_fields || !is_random_access); p++) {
        build->records[p].has_output =
            build->records[p].has_output && build->index->packets[p].flags & VT_PACKET_DISCARD;
        build->index->packets[p].flags |= VT_PACKET_LEADING;
    }
    for (int32_t f = 0; f < count; f++) {
        int32_t p = frames[f].packet;
        *trusted =
            *trusted && !(frames[f].flags & VT_FRAME_UNTAGGED) &&
            (f == 0 || build->records[p].display_order > build->records[frames[f - 1].packet].display_order);
        build->records[p].has_output = true;
        build->index->packets[p].flags &= ~(uint32_t)VT_PACKET_LEADING;
    }
    for (int32_t p = build->start; checks_fields && p < end; p++)
        *trusted = *trusted && build->records[p].has_output;
    free(frames);
    return VT_OK;
}

/* This is an insertion sort, since the list is nearly sorted and a long move is a reason to give up. Returns
 * false if it gives up. */
static bool sort_frames(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    const VtPacketRecord *records = build->records;
    int32_t count = 0;
    for (int32_t p = build->start; p < index->header.packet_count; p++) {
        if (!is_visible(build, p))
            continue;
        int32_t at = count++;
        for (; at > 0 && records[index->frames[at - 1].packet].display_order >= records[p].display_order;
             at--) {
            if (records[index->frames[at - 1].packet].display_order == records[p].display_order ||
                p - index->frames[at - 1].packet > MAX_REORDER_DISTANCE)
                return false;
            index->frames[at] = index->frames[at - 1];
        }
        index->frames[at] = (VtFrame){.packet = p};
        if (records[p].display_order == VT_UNKNOWN_ORDER)
            return false;
    }
    index->header.frame_count = count;
    return count > 0;
}

static bool restarts_within(const VtIndexBuilder *build, int32_t after, int32_t last) {
    for (int32_t p = after + 1; p <= last; p++)
        if (build->records[p].is_idr || build->index->packets[p].flags & VT_PACKET_SPLICE)
            return true;
    return false;
}

static bool has_known_damage(const VtIndexBuilder *build) {
    for (int32_t p = build->start; p < build->index->header.packet_count; p++)
        if (vt_is_known_damage(build, p) || build->records[p].follows_loss)
            return true;
    return false;
}

/* Where frames are reordered, the container's timestamps must confirm their order. Timestamps may jump back
 * only at an IDR picture or a splice, which no reordering crosses. That happens when two recordings are
 * joined.
 *
 * They may be missing, as in AVI, if the headers of an intact stream have clocks of their own. */
static bool times_agree(const VtIndexBuilder *build) {
    const VtIndex *index = build->index;
    if (index->header.reorder_depth == 0)
        return true;
    enum AVCodecID codec = build->stream->parameters->codec_id;
    bool may_be_missing =
        (vt_codec_has_picture_order_count(codec) || codec == AV_CODEC_ID_MPEG4) && !has_known_damage(build);
    for (int32_t f = 0, before = -1; f < index->header.frame_count; f++) {
        int32_t this = index->frames[f].packet;
        int64_t pts = build->records[this].pts;
        if (pts == AV_NOPTS_VALUE && may_be_missing)
            continue;
        if (pts == AV_NOPTS_VALUE ||
            (before >= 0 && pts <= build->records[before].pts && !restarts_within(build, before, this)))
            return false;
        before = this;
    }
    return true;
}

/* Damaged headers say nothing about order, and a sequential decode would shuffle the pictures after them
 * among their intact neighbours. So the timestamps decide, as they do for a table, provided that they agree
 * with all intact headers. */
static void order_damage_by_time(VtIndexBuilder *build) {
    VtPacketRecord *records = build->records;
    int32_t count = build->index->header.packet_count;
    bool any_damage = false, in_damage = false, timed = true;
    for (int32_t p = build->start; p < count; p++)
        timed = timed && records[p].pts != AV_NOPTS_VALUE;
    for (int32_t p = build->start; p < count; p++) {
        /* A malformed first packet is not damage unless it is a keyframe, because a recording may begin with
         * the tail of a packet. */
        bool damaged = vt_is_known_damage(build, p) &&
                       (p > build->start || build->index->packets[p].flags & VT_PACKET_KEY);
        any_damage |= damaged;
        in_damage = damaged || (in_damage && !records[p].is_random_access);
        if (!timed && (records[p].dts == AV_NOPTS_VALUE ||
                       (!in_damage && p > 0 && records[p].display_order < records[p - 1].display_order)))
            return;
        if (timed && p > build->start && !in_damage && !records[p].is_random_access &&
            (records[p].display_order < records[p - 1].display_order) !=
                (records[p].pts < records[p - 1].pts))
            return;
    }
    for (int32_t p = build->start; p < count && any_damage; p++) {
        records[p].display_order = timed ? records[p].pts : records[p].dts;
        if (records[p].is_malformed) {
            records[p].is_random_access = records[p].is_idr = build->index->packets[p].flags & VT_PACKET_KEY;
            records[p].has_output = true;
            records[p].is_malformed = records[p].is_irregular = false;
        }
    }
}

/* Returns true if decoding from the sure keyframes alone costs less than a count would. */
static bool can_spare_recovery_points(const VtIndexBuilder *build) {
    if (build->is_for_reuse || has_known_damage(build))
        return false;
    for (int32_t p = build->start, key = p; p < build->index->header.packet_count; p++) {
        key = build->records[p].is_random_access ? p : key;
        if (p - key >= LONGEST_USUAL_GOP || build->records[p].is_intra_refresh)
            return false;
    }
    return true;
}

static bool scan_is_inconclusive(const VtIndexBuilder *build) {
    int32_t is_random_access = 0, is_recovery_point = 0;
    for (int32_t p = build->start; p < build->index->header.packet_count; p++) {
        const VtPacketRecord *records = &build->records[p];
        is_random_access += records->is_random_access;
        is_recovery_point += records->is_recovery_point;
        /* A recording may begin with the tail of a packet. */
        if ((records->is_irregular || records->is_malformed) && (is_random_access || p > build->start))
            return true;
    }
    /* If most keyframes are only recovery points, it takes hashes to make seeking to them safe. */
    return build->needs_counting || is_random_access == 0 ||
           (build->has_unpacked && has_known_damage(build)) ||
           (is_recovery_point > is_random_access && !can_spare_recovery_points(build));
}

static VtStatus order_without_counting(VtIndexBuilder *build, bool *trusted) {
    VtIndex *index = build->index;
    *trusted = index->header.reorder_depth <= build->safe_reordering;
    if (*trusted)
        VT_TRY(count_first_gop(build, trusted));
    if (!*trusted)
        return VT_OK;
    index->frames = vt_array_new((size_t)index->header.packet_count, sizeof *index->frames);
    if (!index->frames)
        return vt_fail_memory(build->error);
    *trusted = sort_frames(build) && times_agree(build);
    return VT_OK;
}

/* ---- Frames by counting ---- */

static VtStatus order_by_counting(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    index->header.method = VT_METHOD_COUNTED;
    index->header.counted_by = vt_decoder_build();
    free(index->frames);
    index->frames = NULL;
    VT_TRY(vt_count_frames(build, index->header.packet_count, &index->frames, &index->header.frame_count));
    if (index->header.frame_count == 0 || index->header.width == 0)
        return vt_fail(build->error, VT_ERROR_OPEN, "no frame of its video stream can be decoded");
    for (int32_t p = 0; p < index->header.packet_count; p++) {
        build->records[p].display_order = VT_UNKNOWN_ORDER;
        build->records[p].is_random_access |= build->records[p].is_recovery_point;
    }
    for (int32_t f = index->header.frame_count - 1; f >= 0; f--)
        build->records[index->frames[f].packet].display_order = f;
    return VT_OK;
}

/* ---- Trying the methods in order ---- */

static VtStatus finish(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    for (int32_t f = 0; f < index->header.frame_count; f++)
        if (!(index->frames[f].flags & VT_FRAME_UNTAGGED))
            index->packets[index->frames[f].packet].frame = f;
    VT_TRY(vt_list_keyframes(build));
    VT_TRY(vt_assign_times(build));
    return vt_insert_lost_frames(build);
}

static VtStatus begin(VtIndexBuilder *build, VtMethod method) {
    vt_index_release(build->index);
    free(build->records);
    *build = (VtIndexBuilder){.stream = build->stream,
                              .counters = build->counters,
                              .max_frames = build->max_frames,
                              .is_for_reuse = build->is_for_reuse,
                              .interrupt = build->interrupt,
                              .error = build->error,
                              .index = vt_index_new(),
                              .safe_reordering = VT_MAX_REORDER_DEPTH};
    if (!build->index)
        return vt_fail_memory(build->error);
    build->index->header = (VtIndexHeader){.method = (int32_t)method,
                                           .stream_index = build->stream->info.stream_index,
                                           .x264_build = -1,
                                           .parameter_set_packet = -1};
    return VT_OK;
}

/* For HEVC pictures before the first random access point, some versions of FFmpeg output grey garbage and
 * others output nothing. So decoding starts at that point, or else what it gives before it is thrown away. */
static void choose_start(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    if (build->stream->parameters->codec_id != AV_CODEC_ID_HEVC)
        return;
    int32_t key = 0, parameter_set_packet = index->header.parameter_set_packet;
    while (key < index->header.packet_count && !build->records[key].is_random_access)
        if (build->records[key++].is_malformed)
            return;
    if (key == index->header.packet_count) {
        for (int32_t p = 0; p < key && VT_HEVC_INVENTS_REFERENCES; p++)
            index->packets[p].flags |= VT_PACKET_DAMAGED;
        return;
    }
    build->start = parameter_set_packet >= 0 ? VT_MIN(key, parameter_set_packet) : key;
    for (int32_t p = build->start; p < key; p++) {
        index->packets[p].flags |= VT_PACKET_DISCARD;
        index->packets[key].flags |= VT_PACKET_SPLICE;
    }
}

static VtStatus try_table(VtIndexBuilder *build, VtDemuxer *demuxer, bool *trusted) {
    VT_TRY(begin(build, VT_METHOD_TABLE));
    VT_TRY(vt_list_table(build, demuxer, trusted));
    if (!*trusted)
        return VT_OK;
    VT_TRY(vt_correct_edit_times(build));
    measure_reordering(build);
    return order_without_counting(build, trusted);
}

static VtStatus try_scan(VtIndexBuilder *build, VtDemuxer **demuxer, bool may_unpack, bool *trusted) {
    VT_TRY(begin(build, VT_METHOD_SCANNED));
    VT_TRY(vt_source_prefetch_if_small(build->stream->container->source, build->error));
    if (!*demuxer || (*demuxer)->skips_payloads || (*demuxer)->packets_given > 0)
        VT_TRY(vt_container_open_demuxer(build->stream->container, build->stream->info.stream_index, demuxer,
                                         build->interrupt, build->error));
    VT_TRY(vt_list_by_scanning(build, *demuxer, may_unpack));
    if (build->index->header.packet_count == 0)
        return vt_fail(build->error, VT_ERROR_OPEN, "its video stream is empty");
    VT_TRY(vt_correct_edit_times(build));
    choose_start(build);
    vt_flag_packets_at_losses(build);
    vt_mark_splices(build);
    order_damage_by_time(build);
    measure_reordering(build);
    return scan_is_inconclusive(build) ? VT_OK : order_without_counting(build, trusted);
}

static VtStatus build_index(VtIndexBuilder *build, VtDemuxer **demuxer, bool scans) {
    bool trusted = false;
    if (!scans && *demuxer && vt_demuxer_is_mp4(*demuxer))
        VT_TRY(try_table(build, *demuxer, &trusted));
    if (!trusted)
        VT_TRY(try_scan(build, demuxer, true, &trusted));
    /* A count must give the decoder the container's own packets. */
    if (!trusted && build->has_unpacked)
        VT_TRY(try_scan(build, demuxer, false, &trusted));
    if (!trusted)
        VT_TRY(order_by_counting(build));
    return finish(build);
}

/* The fingerprint comes last, when a remote source has fetched most of what it covers. */
static VtStatus build_anew(VtIndexBuilder *build, VtDemuxer **demuxer, bool scans) {
    VT_TRY(build_index(build, demuxer, scans));
    return vt_source_fingerprint(build->stream->container->source, &build->index->header.fingerprint,
                                 build->error);
}

static VtStatus upgrade_format_1(VtIndexBuilder *build, const VtIndex *saved) {
    VT_TRY(vt_index_copy(&build->index, saved, build->error));
    return vt_mark_unrecorded_shifts(build->index, build->stream, build->error);
}

VtStatus vt_index_obtain(VtIndex **index, const VtIndexerOptions *options, VtDemuxer **demuxer,
                         const VtInterrupt *interrupt, VtError *error) {
    VtIndexBuilder build = {.stream = options->stream,
                            .counters = options->counters,
                            .max_frames = VT_MIN(options->max_frames, INT32_MAX / 2),
                            .is_for_reuse = options->is_for_reuse,
                            .interrupt = interrupt,
                            .error = error};
    VtIndex *saved = options->saved;
    if (saved) {
        uint64_t fingerprint;
        VT_TRY(vt_source_fingerprint(build.stream->container->source, &fingerprint, error));
        VT_TRY(vt_check_saved_index(&build, saved, fingerprint));
    }
    if (saved && !options->is_restored)
        VT_TRY(vt_check_against_header(saved, *demuxer, error));
    VtStatus status;
    if (!saved || vt_saved_index_is_outdated(saved, build.stream)) {
        status = build_anew(&build, demuxer, options->scans);
    } else if (saved->header.time_base_den == 0) {
        status = upgrade_format_1(&build, saved);
    } else {
        *index = vt_index_retain(saved);
        return VT_OK;
    }
    free(build.records);
    if (status == VT_OK)
        status = vt_index_complete(build.index, build.stream, *demuxer, interrupt, error);
    if (status == VT_OK)
        *index = build.index;
    else
        vt_index_release(build.index);
    return status;
}
