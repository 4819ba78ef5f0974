#include "access/indexer/losses.h"

#include "access/indexer/times.h"
#include "base/util.h"

/* A longer gap is more likely a damaged timestamp than a loss. */
enum { MAX_FRAMES_LOST = 1 << 12 };
enum { MAX_FRAMES_MISTIMED = 255 }; /* An Ogg page holds no more packets than this. */
/* A stream that goes on at a keyframe after a longer gap, with no packet broken, was cut on purpose. */
static const double max_seconds_lost_cleanly = 1;

/* AVI's times only count the chunks that were read, so the gap has to be put back. Its header does not say
 * where the frames were lost, so none between the first loss and the last has a known place. */
static void restore_gap(VtIndexBuilder *build) {
    int32_t first = 0, last = build->index->header.packet_count - 1;
    while (first <= last && !build->records[first].follows_loss)
        first++;
    while (last > first && !build->records[last].follows_loss)
        last--;
    for (int32_t p = first; p < build->index->header.packet_count; p++) {
        VtPacketRecord *record = &build->records[p];
        record->dts += record->dts == AV_NOPTS_VALUE ? 0 : build->frames_lost;
        record->pts += record->pts == AV_NOPTS_VALUE ? 0 : build->frames_lost;
        build->index->packets[p].flags |= p < last ? VT_PACKET_DAMAGED : 0;
    }
}

void vt_flag_packets_at_losses(VtIndexBuilder *build) {
    if (build->frames_lost > 0 && build->frames_lost <= MAX_FRAMES_LOST)
        restore_gap(build);
    /* Any other codec's keyframes are only the claims of a container that is damaged. */
    enum AVCodecID codec = build->stream->parameters->codec_id;
    bool has_sure_keyframes = vt_parser_knows(codec) || vt_is_intra_only(codec);
    for (int32_t p = 0; p < build->index->header.packet_count; p++) {
        VtPacketRecord *record = &build->records[p];
        if (build->frames_lost == 0)
            record->follows_loss = record->ends_in_break = false;
        bool recovers = record->is_random_access && has_sure_keyframes;
        if (record->ends_in_break || (record->follows_loss && !recovers))
            build->index->packets[p].flags |= VT_PACKET_DAMAGED;
    }
}

/* Returns the packet after a loss that may have taken the frames just before this one, or -1. */
static int32_t loss_before(const VtIndexBuilder *build, int32_t frame) {
    const VtIndex *index = build->index;
    int32_t before = index->frames[frame - 1].packet, after = index->frames[frame].packet;
    /* A reordered frame may be decoded well before or after its neighbours. */
    bool is_reordered = index->header.reorder_depth > 0;
    int32_t reach = is_reordered ? VT_MAX_REORDER_DEPTH / 2 : 0;
    int32_t last = VT_MIN(VT_MAX(before, after) + reach, index->header.packet_count - 1);
    int32_t first = VT_MIN(before, after) + 1 - reach;
    /* Ogg's times are right again only after the damaged frames. */
    for (int32_t f = frame - 1;
         f >= VT_MAX(frame - MAX_FRAMES_MISTIMED, 0) && index->frames[f].flags & VT_FRAME_DAMAGED; f--)
        first = VT_MIN(first, index->frames[f].packet);
    for (int32_t p = VT_MAX(first, 1); p <= last; p++)
        if (build->records[p].follows_loss)
            return p;
    return -1;
}

/* Fills in how many frames are lost before each frame, and returns their sum. */
static int64_t count_lost_frames(const VtIndexBuilder *build, int32_t *lost) {
    const VtIndex *index = build->index;
    double usual = vt_usual_duration(index);
    int64_t total = 0;
    for (int32_t f = 1; f < index->header.frame_count; f++) {
        double gap = index->pts_seconds[f] - index->pts_seconds[f - 1], missing = round(gap / usual) - 1;
        if (!(missing >= 1 && missing <= MAX_FRAMES_LOST))
            continue;
        int32_t packet = loss_before(build, f);
        if (packet < 0 || (gap > max_seconds_lost_cleanly && build->records[packet].is_random_access &&
                           !vt_is_known_damage(build, packet - 1)))
            continue;
        lost[f] = (int32_t)missing;
        total += lost[f];
    }
    return total;
}

static bool grow_frame_lists(VtIndex *index, size_t count) {
    VtFrame *frames = realloc(index->frames, count * sizeof *frames);
    index->frames = frames ? frames : index->frames;
    double *times = realloc(index->pts_seconds, count * sizeof *times);
    index->pts_seconds = times ? times : index->pts_seconds;
    double *durations = realloc(index->duration_seconds, count * sizeof *durations);
    index->duration_seconds = durations ? durations : index->duration_seconds;
    return frames && times && durations;
}

/* `lost` becomes the number of frames that are inserted before each frame in all. */
static void spread_frames(VtIndex *index, int32_t *lost, int32_t total) {
    int32_t count = index->header.frame_count;
    for (int32_t f = count - 1, shift = total; f >= 0; f--) {
        int32_t after = f + 1 < count ? lost[f + 1] - shift : 0, own = lost[f];
        VtFrame frame = index->frames[f];
        double seconds = index->pts_seconds[f], duration = index->duration_seconds[f] / (after + 1);
        for (int32_t i = 0; i <= after; i++) {
            index->frames[f + shift + i] = i ? (VtFrame){frame.packet, 0, VT_FRAME_LOST} : frame;
            index->pts_seconds[f + shift + i] = seconds + i * duration;
            index->duration_seconds[f + shift + i] = duration;
        }
        lost[f] = shift;
        shift -= own;
    }
    index->header.frame_count += total;
}

static void renumber(VtIndex *index, const int32_t *shifts) {
    for (int32_t p = 0; p < index->header.packet_count; p++)
        index->packets[p].frame += index->packets[p].frame >= 0 ? shifts[index->packets[p].frame] : 0;
    for (int32_t k = 0; k < index->header.keyframe_count; k++)
        index->keyframes[k].first_frame += shifts[index->keyframes[k].first_frame];
    for (size_t i = 0; i < index->time_shift_count; i++)
        index->time_shifts[i].first_frame += shifts[index->time_shifts[i].first_frame];
}

static bool has_loss(const VtIndexBuilder *build) {
    for (int32_t p = 0; p < build->index->header.packet_count; p++)
        if (build->records[p].follows_loss)
            return true;
    return false;
}

static VtStatus insert(VtIndexBuilder *build, int32_t *lost) {
    VtIndex *index = build->index;
    int64_t total = count_lost_frames(build, lost), count = index->header.frame_count + total;
    VT_TRY(vt_check_frame_count(count, build->max_frames, build->error));
    if (!grow_frame_lists(index, (size_t)count))
        return vt_fail_memory(build->error);
    spread_frames(index, lost, (int32_t)total);
    renumber(index, lost);
    return VT_OK;
}

VtStatus vt_insert_lost_frames(VtIndexBuilder *build) {
    if (build->index->header.frame_count < 2 || !has_loss(build))
        return VT_OK;
    int32_t *lost = vt_array_new((size_t)build->index->header.frame_count, sizeof *lost);
    VtStatus status = lost ? insert(build, lost) : vt_fail_memory(build->error);
    free(lost);
    return status;
}
