/* Choosing among the methods of the note "Building an index", and putting frames and keyframes in order. */
#include "index/build.h"

#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "syntax/syntax.h"

/* No codec holds back more frames than the first, and no sane stream moves one further than the second. */
enum { MAX_REORDER_DEPTH = 16, MAX_REORDER_DISTANCE = 48 };

static uint32_t decoder_build(void) {
    const char *configuration = avcodec_configuration();
    return (uint32_t)vt_hash(avcodec_version(), configuration, strlen(configuration)) | 1;
}

static bool is_visible(const VtBuild *build, int32_t packet) {
    return build->listed[packet].shown && !(build->index->packets[packet].flags & VT_PACKET_DISCARD);
}

/* The most frames that are decoded before a frame and shown after it. Streams may understate it. */
static void measure_reordering(VtBuild *build) {
    VtIndexHeader *header = &build->index->header;
    const VtListed *listed = build->listed;
    int64_t latest = VT_UNKNOWN_ORDER;
    for (int32_t p = 0; p < header->packet_count; p++) {
        int depth = 0;
        if (listed[p].order < latest && listed[p].order != VT_UNKNOWN_ORDER && !listed[p].clean) {
            /* Nothing before the keyframe is shown after a picture that follows it. */
            for (int32_t q = p - 1; q >= VT_MAX(p - 2 * MAX_REORDER_DEPTH, 0); q--) {
                depth += listed[q].order > listed[p].order;
                if (listed[q].clean)
                    break;
            }
        }
        latest = listed[p].clean ? listed[p].order : VT_MAX(latest, listed[p].order);
        header->reorder_depth = VT_MAX(header->reorder_depth, VT_MIN(depth, MAX_REORDER_DEPTH));
    }
}

/* ---- Frames without counting ---- */

/* Where the stream has settled: past the second clean start and what leads it. */
static int32_t end_of_opening(const VtBuild *build) {
    int32_t count = build->index->header.packet_count, p = build->start + 1;
    while (p < count && !build->listed[p].clean)
        p++;
    int32_t key = p++;
    while (p < count && build->listed[p].order < build->listed[key].order)
        p++;
    return VT_MIN(p, count);
}

static bool starts_cleanly(const VtBuild *build) {
    const VtListed *first = &build->listed[build->start];
    if (!first->clean || first->order == VT_UNKNOWN_ORDER)
        return false;
    int32_t next = build->start + 1;
    bool has_leading = next < build->index->header.packet_count && build->listed[next].order < first->order;
    return first->closed || !has_leading;
}

/* Decodes the opening of a stream, to learn the picture size and which of its packets show nothing. */
static VtStatus count_opening(VtBuild *build, bool *trusted) {
    bool clean = starts_cleanly(build);
    if (clean && build->index->header.width > 0)
        return VT_OK;
    /* The second packet of an intra-only stream shows whether each holds a frame or a field. */
    bool look_twice = !vt_syntax_is_known(build->stream->parameters->codec_id);
    int32_t end = clean ? VT_MIN(build->start + 1 + look_twice, build->index->header.packet_count)
                        : end_of_opening(build);
    VtFrame *frames;
    int32_t count;
    /* Draining right at the end of an unclean opening could lose its last frames. */
    VT_TRY(vt_count_frames(
        build, clean ? end : VT_MIN(end + 2 * MAX_REORDER_DEPTH, build->index->header.packet_count), &frames,
        &count));
    /* A clean start that yields nothing is damaged, and the container's word on the size has to do. */
    if (clean && !build->index->header.width && !look_twice) {
        build->index->header.width = build->stream->parameters->width;
        build->index->header.height = build->stream->parameters->height;
    }
    *trusted = build->index->header.width > 0;
    for (int32_t p = build->start; p < end && (look_twice || !clean); p++) {
        build->listed[p].shown = build->listed[p].shown && build->index->packets[p].flags & VT_PACKET_DISCARD;
        build->index->packets[p].flags |= VT_PACKET_LEADING;
    }
    for (int32_t f = 0; f < count; f++) {
        int32_t p = frames[f].packet;
        *trusted = *trusted && !(frames[f].flags & VT_FRAME_UNTAGGED) &&
                   (f == 0 || build->listed[p].order > build->listed[frames[f - 1].packet].order);
        build->listed[p].shown = true;
        build->index->packets[p].flags &= ~(uint32_t)VT_PACKET_LEADING;
    }
    for (int32_t p = build->start; look_twice && p < end; p++)
        *trusted = *trusted && build->listed[p].shown;
    free(frames);
    return VT_OK;
}

/* An insertion sort, since the list is nearly sorted and a long move is a reason to give up. */
static bool sort_frames(VtBuild *build) {
    VtIndex *index = build->index;
    const VtListed *listed = build->listed;
    int32_t count = 0;
    for (int32_t p = build->start; p < index->header.packet_count; p++) {
        if (!is_visible(build, p))
            continue;
        int32_t at = count++;
        for (; at > 0 && listed[index->frames[at - 1].packet].order >= listed[p].order; at--) {
            if (listed[index->frames[at - 1].packet].order == listed[p].order ||
                p - index->frames[at - 1].packet > MAX_REORDER_DISTANCE)
                return false;
            index->frames[at] = index->frames[at - 1];
        }
        index->frames[at] = (VtFrame){.packet = p};
        if (listed[p].order == VT_UNKNOWN_ORDER)
            return false;
    }
    index->header.frame_count = count;
    return count > 0;
}

/* Where frames are reordered, the container's times are a second witness. They may jump back only where no
 * reordering crosses, as when two recordings are joined. */
static bool times_agree(const VtBuild *build) {
    const VtIndex *index = build->index;
    for (int32_t f = 1; f < index->header.frame_count && index->header.reorder_depth > 0; f++) {
        const VtListed *before = &build->listed[index->frames[f - 1].packet],
                       *this = &build->listed[index->frames[f].packet];
        if (before->pts == AV_NOPTS_VALUE || this->pts == AV_NOPTS_VALUE ||
            (this->pts <= before->pts && !this->closed))
            return false;
    }
    return true;
}

/* Damaged headers say nothing of order, and a straight decode would shuffle the pictures after them among
 * their sound neighbours. So the times decide, as in a table, provided that they agree with all headers that
 * are sound. */
static void order_damage_by_time(VtBuild *build) {
    VtListed *listed = build->listed;
    int32_t count = build->index->header.packet_count;
    bool any_damage = false, in_damage = false, timed = true;
    for (int32_t p = build->start; p < count; p++)
        timed = timed && listed[p].pts != AV_NOPTS_VALUE;
    for (int32_t p = build->start; p < count; p++) {
        /* A recording may begin with the tail of a packet. */
        bool damaged =
            listed[p].malformed && (p > build->start || build->index->packets[p].flags & VT_PACKET_KEY);
        any_damage |= damaged;
        in_damage = damaged || (in_damage && !listed[p].clean);
        if (!timed && (listed[p].dts == AV_NOPTS_VALUE ||
                       (!in_damage && p > 0 && listed[p].order < listed[p - 1].order)))
            return;
        if (timed && p > build->start && !in_damage && !listed[p].clean &&
            (listed[p].order < listed[p - 1].order) != (listed[p].pts < listed[p - 1].pts))
            return;
    }
    for (int32_t p = build->start; p < count && any_damage; p++) {
        listed[p].order = timed ? listed[p].pts : listed[p].dts;
        if (listed[p].malformed) {
            listed[p].clean = listed[p].closed = build->index->packets[p].flags & VT_PACKET_KEY;
            listed[p].shown = true;
            listed[p].malformed = listed[p].irregular = false;
        }
    }
}

static bool scan_found_doubts(const VtBuild *build) {
    int32_t clean = 0, gradual = 0;
    for (int32_t p = build->start; p < build->index->header.packet_count; p++) {
        const VtListed *listed = &build->listed[p];
        clean += listed->clean;
        gradual += listed->gradual;
        /* A recording may begin with the tail of a packet. */
        if ((listed->irregular || listed->malformed) && (clean || p > build->start))
            return true;
    }
    /* Mostly gradual starts: only hashes make it safe to seek to them. */
    return build->needs_counting || gradual > clean || clean == 0;
}

static VtStatus order_without_counting(VtBuild *build, bool *trusted) {
    VtIndex *index = build->index;
    *trusted = index->header.reorder_depth <= build->safe_reordering;
    if (*trusted)
        VT_TRY(count_opening(build, trusted));
    if (!*trusted)
        return VT_OK;
    index->frames = vt_array_new((size_t)index->header.packet_count, sizeof *index->frames);
    if (!index->frames)
        return vt_fail_memory(build->error);
    *trusted = sort_frames(build) && times_agree(build);
    return VT_OK;
}

/* ---- Frames by counting ---- */

static VtStatus order_by_counting(VtBuild *build) {
    VtIndex *index = build->index;
    index->header.method = VT_METHOD_COUNTED;
    index->header.counted_by = decoder_build();
    free(index->frames);
    index->frames = NULL;
    VT_TRY(vt_count_frames(build, index->header.packet_count, &index->frames, &index->header.frame_count));
    if (index->header.frame_count == 0 || index->header.width == 0)
        return vt_fail(build->error, VT_ERROR_OPEN, "no frame of its video stream can be decoded");
    for (int32_t p = 0; p < index->header.packet_count; p++) {
        build->listed[p].order = VT_UNKNOWN_ORDER;
        build->listed[p].clean |= build->listed[p].gradual;
    }
    for (int32_t f = index->header.frame_count - 1; f >= 0; f--)
        build->listed[index->frames[f].packet].order = f;
    return VT_OK;
}

/* ---- Keyframes ---- */

/* Marks the leading packets of the interval at `key`, and returns the first frame that decoding from there
 * gives, or -1. */
static int32_t read_interval(VtBuild *build, int32_t key, int32_t *end, int32_t *last_frame) {
    VtPacket *packets = build->index->packets;
    int32_t first_frame = -1, p = key;
    do {
        if (build->listed[p].order < build->listed[key].order)
            packets[p].flags |= key > build->start || packets[p].frame < 0 ? VT_PACKET_LEADING : 0;
        else if (packets[p].frame >= 0 && (first_frame < 0 || packets[p].frame < first_frame))
            first_frame = packets[p].frame;
        *last_frame = VT_MAX(*last_frame, packets[p].frame);
        p++;
    } while (p < build->index->header.packet_count && !build->listed[p].clean);
    *end = p;
    return first_frame;
}

static VtKeyframe keyframe_at(const VtBuild *build, int32_t packet, int32_t first_frame) {
    const VtListed *listed = &build->listed[packet];
    return (VtKeyframe){packet, first_frame, listed->dts != AV_NOPTS_VALUE ? listed->dts : listed->pts};
}

static VtStatus list_keyframes(VtBuild *build) {
    VtIndex *index = build->index;
    size_t most = 1;
    for (int32_t p = 0; p < index->header.packet_count; p++)
        most += build->listed[p].clean;
    index->keyframes = vt_array_new(most, sizeof *index->keyframes);
    if (!index->keyframes)
        return vt_fail_memory(build->error);
    index->keyframes[0] = keyframe_at(build, build->start, 0);
    int32_t count = 1, last_frame = -1, refresh = -1;
    for (int32_t key = build->start, end; key < index->header.packet_count; key = end) {
        int32_t frames_before = last_frame, first_frame = read_interval(build, key, &end, &last_frame);
        if (key == build->start || first_frame <= frames_before)
            continue;
        int32_t from = build->listed[key].refreshing ? refresh : key;
        refresh = build->listed[key].refreshing ? key : -1;
        if (from < 0)
            continue;
        /* A counted stream's first keyframe is where the count began. */
        if (first_frame > 0)
            index->keyframes[count++] = keyframe_at(build, from, first_frame);
        else if (index->header.method != VT_METHOD_COUNTED)
            index->keyframes[0] = keyframe_at(build, key, 0);
    }
    index->header.keyframe_count = count;
    return VT_OK;
}

static VtStatus finish(VtBuild *build) {
    VtIndex *index = build->index;
    for (int32_t f = 0; f < index->header.frame_count; f++)
        if (!(index->frames[f].flags & VT_FRAME_UNTAGGED))
            index->packets[index->frames[f].packet].frame = f;
    VT_TRY(list_keyframes(build));
    return vt_assign_times(build);
}

/* ---- The methods in turn ---- */

static VtStatus begin(VtBuild *build, VtMethod method, uint64_t fingerprint) {
    vt_index_release(build->index);
    free(build->listed);
    *build = (VtBuild){build->stream, vt_index_new(), build->interrupt, build->error,
                       .safe_reordering = MAX_REORDER_DEPTH};
    if (!build->index)
        return vt_fail_memory(build->error);
    build->index->header = (VtIndexHeader){.fingerprint = fingerprint,
                                           .method = (int32_t)method,
                                           .stream_index = build->stream->info.stream_index,
                                           .x264_build = -1,
                                           .primer = -1};
    return VT_OK;
}

/* What HEVC shows before its first clean start is grey mush in some versions of FFmpeg, and nothing in
 * others. */
static void choose_start(VtBuild *build) {
    if (build->stream->parameters->codec_id != AV_CODEC_ID_HEVC)
        return;
    for (int32_t p = 0; p < build->index->header.packet_count && !build->listed[p].malformed; p++) {
        if (build->listed[p].clean) {
            build->start = build->index->header.primer >= 0 ? VT_MIN(p, build->index->header.primer) : p;
            return;
        }
    }
}

static VtStatus build_index(VtBuild *build, VtDemuxer **demuxer, uint64_t fingerprint) {
    bool trusted = false;
    if (*demuxer && vt_demuxer_is_mp4(*demuxer)) {
        VT_TRY(begin(build, VT_METHOD_TABLE, fingerprint));
        VT_TRY(vt_list_table(build, *demuxer, &trusted));
        if (trusted) {
            measure_reordering(build);
            VT_TRY(order_without_counting(build, &trusted));
        }
        if (trusted)
            return finish(build);
    }
    VT_TRY(begin(build, VT_METHOD_SCANNED, fingerprint));
    if (!*demuxer || (*demuxer)->skips_payloads)
        VT_TRY(vt_stream_rewind(build->stream, demuxer, build->interrupt, build->error));
    VT_TRY(vt_list_by_scanning(build, *demuxer));
    if (build->index->header.packet_count == 0)
        return vt_fail(build->error, VT_ERROR_OPEN, "its video stream is empty");
    choose_start(build);
    order_damage_by_time(build);
    measure_reordering(build);
    if (!scan_found_doubts(build))
        VT_TRY(order_without_counting(build, &trusted));
    if (!trusted)
        VT_TRY(order_by_counting(build));
    return finish(build);
}

/* The fingerprint samples the file; an MP4's table can be compared whole, as it has been read anyway. */
static bool matches_table(const VtIndex *index, const VtDemuxer *demuxer) {
    if (index->header.method != VT_METHOD_TABLE)
        return true;
    if (!demuxer || !vt_demuxer_is_mp4(demuxer))
        return false;
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    for (int nth = 0, p = 0; p < index->header.packet_count && vt_table_entry(stream, nth); nth++) {
        const AVIndexEntry *entry = vt_table_entry(stream, nth);
        if (entry->size > 0 &&
            (entry->pos != index->packets[p].position || entry->size != index->packets[p].size))
            return false;
        p += entry->size > 0;
    }
    return true;
}

VtStatus vt_index_obtain(VtIndex **index, VtIndex *saved, VtStream *stream, VtDemuxer **demuxer,
                         const VtInterrupt *interrupt, VtError *error) {
    uint64_t fingerprint;
    VT_TRY(vt_source_fingerprint(stream->source, &fingerprint, error));
    if (saved) {
        const VtIndexHeader *header = &saved->header;
        if (header->fingerprint == fingerprint && header->stream_index != stream->info.stream_index)
            return vt_fail(error, VT_ERROR_INDEX, "the index is of stream %d, not of stream %d",
                           header->stream_index, stream->info.stream_index);
        if (header->fingerprint != fingerprint || !matches_table(saved, *demuxer))
            return vt_fail(
                error, VT_ERROR_INDEX,
                "the index does not match the file: it is of another one, or the file has changed");
        VT_TRY(vt_stream_check_size(stream, header->width, header->height, error));
        VT_TRY(vt_stream_check_length(stream, header->frame_count, error));
    }
    VtBuild build = {.stream = stream, .interrupt = interrupt, .error = error};
    VtStatus status;
    if (!saved ||
        (saved->header.method == VT_METHOD_COUNTED && saved->header.counted_by != decoder_build())) {
        status = build_index(&build, demuxer, fingerprint);
    } else if (saved->header.time_base_den == 0) { /* of format 1 */
        status = vt_index_copy(&build.index, saved, error);
    } else {
        *index = vt_index_retain(saved);
        return VT_OK;
    }
    free(build.listed);
    if (status == VT_OK)
        status = vt_index_complete(build.index, stream, *demuxer, interrupt, error);
    if (status == VT_OK)
        *index = build.index;
    else
        vt_index_release(build.index);
    return status;
}
