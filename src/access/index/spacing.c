/* How the frames of an index are spread over time. */
#include <math.h>
#include <string.h>

#include "access/index/pages.h"
#include "base/util.h"

static int compare_seconds(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Returns the duration that more than half of the frames have, or NaN. This is Boyer and Moore's vote. */
static double find_majority(const double *durations, int32_t count) {
    double candidate = NAN;
    int32_t lead = 0, votes = 0;
    for (int32_t f = 0; f < count; f++) {
        candidate = lead == 0 ? durations[f] : candidate;
        lead += durations[f] == candidate ? 1 : -1;
    }
    for (int32_t f = 0; f < count; f++)
        votes += durations[f] == candidate;
    return votes > count / 2 ? candidate : NAN;
}

static VtStatus find_median(const double *durations, int32_t count, double *median, VtError *error) {
    *median = find_majority(durations, count);
    if (!isnan(*median))
        return VT_OK;
    double *sorted = vt_array_new((size_t)count, sizeof *sorted);
    if (!sorted)
        return vt_fail_memory(error);
    memcpy(sorted, durations, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_seconds);
    *median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    free(sorted);
    return VT_OK;
}

VtStatus vt_index_spacing(const VtIndex *index, VtSpacing *spacing, VtError *error) {
    if (index->pages) {
        *spacing = index->pages->spacing;
        return VT_OK;
    }
    const double *times = index->pts_from_start, *durations = index->duration_seconds;
    int32_t last = index->header.frame_count - 1;
    *spacing =
        (VtSpacing){.first_seconds = times[0], .last_seconds = times[last], .last_duration = durations[last]};
    double step = (times[last] - times[0]) / VT_MAX(last, 1), shortest = durations[0], longest = durations[0];
    for (int32_t f = 0; f <= last; f++) {
        spacing->unevenness = VT_MAX(spacing->unevenness, fabs(times[f] - times[0] - f * step));
        shortest = f < last ? VT_MIN(shortest, durations[f]) : shortest;
        longest = f < last ? VT_MAX(longest, durations[f]) : longest;
    }
    spacing->duration_range = longest - shortest;
    return find_median(durations, last + 1, &spacing->usual_duration, error);
}
