/* A small move in time can save a lot of decoding. Frames are placed in order. Each goes to the cheapest of a
 * few candidates, given where decoding stopped for the frame before it. */
#include "access/schedule/tolerance.h"

#include <math.h>

#include "access/schedule/schedule.h"
#include "base/error.h"
#include "base/util.h"

/* Returns the number of frames whose PTS is before this time. */
static int32_t frames_before(const VtIndex *index, double seconds) {
    int32_t low = 0, high = index->header.frame_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (index->pts_seconds[middle] < seconds)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int32_t last_frame_at_or_before(const VtIndex *index, double seconds) {
    return frames_before(index, nextafter(seconds, INFINITY)) - 1;
}

static int32_t place(const VtIndex *index, VtPosition *position, int32_t original, int32_t low,
                     int32_t high) {
    int32_t nearest = VT_MIN(VT_MAX(original, low), high), key = vt_index_keyframe_for(index, nearest);
    int32_t next_key = VT_MIN(key + 1, index->header.keyframe_count - 1);
    int32_t candidates[] = {nearest, vt_keyframe_at(index, key)->first_frame,
                            vt_keyframe_at(index, next_key)->first_frame, low};
    int32_t best = -1;
    VtRun best_run = {0};
    for (size_t i = 0; i < VT_COUNT_OF(candidates); i++) {
        int32_t frame = candidates[i];
        VtRun run;
        if (frame < low || frame > high)
            continue;
        vt_schedule(index, *position, &frame, 1, &run);
        int32_t saving = vt_run_cost(&best_run) - vt_run_cost(&run);
        if (best < 0 || saving > 0 || (saving == 0 && abs(frame - original) < abs(best - original))) {
            best = frame;
            best_run = run;
        }
    }
    *position = (VtPosition){.valid = true, .next_packet = best_run.last_packet + 1, .next_frame = best};
    return best;
}

VtStatus vt_snap_to_cheaper(const VtIndex *index, int64_t *frames, size_t count, int32_t first, int32_t last,
                            double tolerance_seconds, VtError *error) {
    bool valid = first >= 0 && last < index->header.frame_count && tolerance_seconds >= 0;
    for (size_t i = 0; i < count; i++)
        valid = valid && frames[i] >= (i ? frames[i - 1] : first) && frames[i] <= last;
    if (!valid)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the frames must be sorted and within the range");
    vt_index_use(index, VT_LIST_PTS, 0, index->header.frame_count);
    int32_t *latest = vt_array_new(count, sizeof *latest);
    if (!latest)
        return vt_fail_memory(error);
    /* Each frame must leave room for those after it. */
    for (size_t i = count; i-- > 0;) {
        int32_t room = i + 1 == count ? last : latest[i + 1] - (frames[i] != frames[i + 1]);
        latest[i] =
            VT_MIN(room, last_frame_at_or_before(index, index->pts_seconds[frames[i]] + tolerance_seconds));
    }
    VtPosition position = {0};
    for (size_t i = 0; i < count;) {
        int64_t original = frames[i];
        int32_t earliest = frames_before(index, index->pts_seconds[original] - tolerance_seconds);
        int32_t room = i ? (int32_t)frames[i - 1] + 1 : first;
        int32_t placed = place(index, &position, (int32_t)original, VT_MAX(earliest, room), latest[i]);
        for (; i < count && frames[i] == original; i++)
            frames[i] = placed;
    }
    free(latest);
    return VT_OK;
}
