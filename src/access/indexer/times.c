/* Note: time.
 *
 * Users' times count from the start of the file, which is the earliest time of any of its streams. The index
 * keeps the container's times and that start, and derives the users' times from them.
 *
 * For a time to name one frame, the container's times must increase. Where they do not, they are repaired:
 *
 * - If there is no PTS, as in AVI, or the PTS is really a DTS, then frame i takes the i-th DTS.
 * - Missing times, repeated times and brief steps back are spread evenly between their good neighbours.
 * - After a reset, all later times are shifted to continue from the frame before. The index records each such
 *   shift, so that another stream of the file can be kept in step.
 *
 * A frame lasts until the next one. The last frame lasts as long as its packet says, or else as long as the
 * frame before it, unless that would repeat a pause or the header knows better. */
#include "access/indexer/times.h"

#include <math.h>

#include "base/error.h"
#include "base/util.h"

/* A step back that lasts longer than this many frames is a reset. */
enum { MAX_FRAMES_BEHIND = 4 };
/* FFmpeg assumes this rate too, for a stream that states none. */
enum { FALLBACK_FPS = 25 };
enum { DURATION_SAMPLES = 63 };

static double to_ticks(int64_t timestamp) { return timestamp == AV_NOPTS_VALUE ? NAN : (double)timestamp; }

static int32_t count_bad_times(const double *ticks, int32_t count) {
    int32_t bad_times = 0;
    for (int32_t i = 0; i < count; i++)
        bad_times += isnan(ticks[i]) || (i > 0 && ticks[i] < ticks[i - 1]);
    return bad_times;
}

/* A decoder may output a damaged frame out of turn. Its time is then unknown, and no reason to doubt the
 * others. Returns how many there are. */
static int32_t forget_stray_times(const VtIndex *index, double *ticks) {
    int32_t count = index->header.frame_count, forgotten = 0;
    for (int32_t f = 1; f < count; f++) {
        if (index->frames[f].flags & VT_FRAME_DAMAGED && ticks[f] < ticks[f - 1]) {
            ticks[f] = NAN;
            forgotten++;
        }
    }
    return forgotten;
}

/* Fills `ticks` with the frames' PTS values, or with the packets' DTS values if fewer of those are bad. */
static void choose_ticks(const VtIndexBuilder *build, double *ticks, double *scratch) {
    const VtIndex *index = build->index;
    int32_t count = index->header.frame_count, filled = 0;
    for (int32_t f = 0; f < count; f++)
        ticks[f] = index->frames[f].flags & VT_FRAME_UNTAGGED
                       ? NAN
                       : to_ticks(build->records[index->frames[f].packet].pts);
    int32_t forgotten = forget_stray_times(index, ticks);
    int32_t bad_times = count_bad_times(ticks, count) - forgotten;
    if (bad_times == 0)
        return;
    for (int32_t p = 0; p < index->header.packet_count; p++)
        if (index->packets[p].frame >= 0)
            scratch[filled++] = to_ticks(build->records[p].dts != AV_NOPTS_VALUE ? build->records[p].dts
                                                                                 : build->records[p].pts);
    while (filled < count)
        scratch[filled++] = NAN;
    if (count_bad_times(scratch, count) < bad_times)
        for (int32_t f = 0; f < count; f++)
            ticks[f] = scratch[f];
}

/* In a stream without timestamps, a frame lasts for as many fields as it is displayed. Returns false if the
 * stream has timestamps, or says nothing of fields. */
static bool count_fields(const VtIndexBuilder *build, double *ticks, double frame_ticks, double *last_ticks) {
    const VtIndex *index = build->index;
    int32_t count = index->header.frame_count;
    for (int32_t f = 0; f < count; f++)
        if (!isnan(ticks[f]) || !build->records[index->frames[f].packet].fields)
            return false;
    int64_t fields = 0;
    for (int32_t f = 0; f < count; f++) {
        int own_fields = build->records[index->frames[f].packet].fields;
        ticks[f] = (double)fields * frame_ticks / 2;
        *last_ticks = own_fields * frame_ticks / 2;
        fields += own_fields;
    }
    return true;
}

/* Returns the ticks per frame between the first two good times. */
static double first_step(const double *ticks, int32_t count, double fallback) {
    for (int32_t i = 0, known = -1; i < count; i++) {
        if (known >= 0 && ticks[i] > ticks[known])
            return (ticks[i] - ticks[known]) / (i - known);
        known = isnan(ticks[i]) ? known : i;
    }
    return fallback;
}

/* Makes the times increase, and records each shift in the index. `*step` is the ticks per frame to assume at
 * the start, and becomes the last step between frames. */
static VtStatus repair(VtIndexBuilder *build, double *ticks, double *step) {
    const VtStreamInfo *info = &build->stream->info;
    int32_t count = build->index->header.frame_count, first = 0;
    while (first < count && isnan(ticks[first]))
        first++;
    ticks[0] = first < count ? ticks[first] - first * *step : 0;
    double shift = 0;
    for (int32_t last_good = 0; last_good < count - 1;) {
        /* Look for the next time that moves forwards, and note the first one that went back. */
        int32_t next = last_good + 1, reset = -1;
        for (int behind = 0;
             next < count && !(ticks[next] + shift > ticks[last_good]) && behind <= MAX_FRAMES_BEHIND; next++)
            if (ticks[next] + shift < ticks[last_good] && behind++ == 0)
                reset = next;
        if (next == count || !(ticks[next] + shift > ticks[last_good])) {
            next = reset >= 0 ? reset : count - 1;
            double extrapolated = ticks[last_good] + (next - last_good) * *step;
            if (reset >= 0) {
                shift = extrapolated - ticks[next];
                VtTimeShift recorded = {.first_frame = next,
                                        .seconds = shift * info->time_base_num / info->time_base_den};
                VT_TRY(vt_index_add_time_shift(build->index, recorded, build->error));
            }
            ticks[next] = extrapolated;
        } else {
            ticks[next] += shift;
            *step = (ticks[next] - ticks[last_good]) / (next - last_good);
        }
        for (int32_t i = last_good + 1; i < next; i++)
            ticks[i] = ticks[last_good] + (i - last_good) * *step;
        last_good = next;
    }
    return VT_OK;
}

VtStatus vt_assign_times(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    const VtStreamInfo *info = &build->stream->info;
    int32_t count = index->header.frame_count;
    double *times = index->pts_seconds = vt_array_new((size_t)count, sizeof(double));
    double *durations = index->duration_seconds = vt_array_new((size_t)count, sizeof(double));
    if (!times || !durations)
        return vt_fail_memory(build->error);
    double fps = info->header_fps > 0   ? info->header_fps
                 : build->coded_fps > 0 ? build->coded_fps
                                        : FALLBACK_FPS;
    choose_ticks(build, times, durations);
    double step = first_step(times, count, info->time_base_den / (fps * info->time_base_num));
    if (!count_fields(build, times, step, &step))
        VT_TRY(repair(build, times, &step));
    int32_t last_duration = build->records[index->frames[count - 1].packet].duration;
    double last_ticks = last_duration > 0 ? last_duration : step;
    double end = (times[count - 1] + last_ticks) * info->time_base_num / info->time_base_den;
    for (int32_t f = 0; f < count; f++) {
        double ticks = f + 1 < count ? times[f + 1] - times[f] : last_ticks;
        /* Multiplying first gives the same doubles as torchcodec. */
        times[f] = times[f] * info->time_base_num / info->time_base_den;
        /* Very large times can be too close for a double to tell apart. */
        if (f > 0 && times[f] <= times[f - 1])
            times[f] = nextafter(times[f - 1], INFINITY);
        /* The floor keeps a duration positive, and large enough to change the time that it is added to. */
        durations[f] =
            fmax(ticks * info->time_base_num / info->time_base_den, fabs(times[f]) * 0x1p-51 + 0x1p-60);
    }
    index->header.end_seconds = fmax(end, nextafter(times[count - 1], INFINITY));
    return VT_OK;
}

static int compare_seconds(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double vt_usual_duration(const VtIndex *index) {
    double sample[DURATION_SAMPLES];
    int64_t frames = index->header.frame_count - 1, count = VT_MIN(frames, (int64_t)VT_COUNT_OF(sample));
    for (int64_t i = 0; i < count; i++)
        sample[i] = index->duration_seconds[i * frames / count];
    qsort(sample, (size_t)count, sizeof *sample, compare_seconds);
    return sample[(count - 1) / 2];
}

void vt_correct_last_duration(VtIndex *index, const VtVideoStream *stream) {
    /* A frame that lasts this many times the usual duration is a pause, and not jitter or a dropped frame. */
    const double pause = 2.5;
    const VtStreamInfo *info = &stream->info;
    int32_t last = index->header.frame_count - 1;
    if (last == 0)
        return;
    double pts = index->pts_seconds[last], guess = index->duration_seconds[last],
           usual = vt_usual_duration(index);
    double begin = isnan(info->header_begin_seconds) ? index->pts_seconds[0] : info->header_begin_seconds;
    double left_of_stream = begin + info->header_duration_seconds - pts, duration;
    /* Where frames are reordered, an MP4's packet lasts until the next one is decoded, which says nothing
     * about how long its frame is displayed. */
    bool is_doubtful = guess == index->duration_seconds[last - 1] || index->header.reorder_depth > 0;
    bool has_whole_table =
        index->header.method == VT_METHOD_TABLE && info->header_frames == index->header.packet_count;
    if (!is_doubtful)
        return;
    if (has_whole_table && left_of_stream > pause * usual) {
        duration = left_of_stream;
    } else if (guess > pause * usual) {
        double left = left_of_stream > 0 ? left_of_stream : stream->file_end_seconds - pts;
        duration = left > pause * usual ? fmin(left, guess) : usual;
    } else {
        return;
    }
    index->duration_seconds[last] = duration;
    index->header.end_seconds = fmax(pts + duration, nextafter(pts, INFINITY));
}

/* Keyframes keep the container's own DTS. After a reset, that DTS goes back, or falls further behind the
 * frames' times than reordering can explain. */
VtStatus vt_mark_unrecorded_shifts(VtIndex *index, const VtVideoStream *stream, VtError *error) {
    AVRational time_base = {stream->info.time_base_num, stream->info.time_base_den};
    /* A table's times are never shifted, since they define its order. */
    if (index->header.method == VT_METHOD_TABLE)
        return VT_OK;
    for (int32_t k = 1; k < index->header.keyframe_count; k++) {
        const VtKeyframe *key = &index->keyframes[k];
        double seconds = vt_to_seconds(key->timestamp, time_base);
        int32_t earlier_frame =
            VT_MIN(key->first_frame, key->packet) - index->header.reorder_depth - MAX_FRAMES_BEHIND;
        if (seconds < vt_to_seconds(key[-1].timestamp, time_base) ||
            (earlier_frame >= 0 && seconds < index->pts_seconds[earlier_frame]))
            return vt_index_add_time_shift(index, (VtTimeShift){.first_frame = 0, .seconds = NAN}, error);
    }
    return VT_OK;
}
