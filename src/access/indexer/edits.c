#include "access/indexer/edits.h"

#include <libavutil/avstring.h>

#include "base/util.h"

/* An edit begins with the packets that its first frame needs, so the DTS goes back there. */
static int32_t end_of_edit(const VtIndexBuilder *build, int32_t first) {
    int32_t p = first + 1;
    while (p < build->index->header.packet_count && !(build->index->packets[p].flags & VT_PACKET_KEY &&
                                                      build->records[p].dts <= build->records[p - 1].dts))
        p++;
    return p;
}

/* Returns the PTS of the first frame that is displayed, or INT64_MAX if there is none. */
static int64_t first_pts(const VtIndexBuilder *build, int32_t first, int32_t end) {
    int64_t earliest = INT64_MAX;
    for (int32_t p = first; p < end; p++)
        if (!(build->index->packets[p].flags & VT_PACKET_DISCARD))
            earliest = VT_MIN(earliest, build->records[p].pts);
    return earliest;
}

static void shift_edits(VtIndexBuilder *build, const double *start_seconds) {
    /* Hostile timestamps are left alone, so that no sum overflows. */
    const double most_ticks = 0x1p52;
    const VtStreamInfo *info = &build->stream->info;
    int32_t end = end_of_edit(build, 0);
    double origin = (double)first_pts(build, 0, end);
    for (int32_t first = end, nth = 1; first < build->index->header.packet_count; first = end, nth++) {
        end = end_of_edit(build, first);
        double due =
            origin + (start_seconds[nth] - start_seconds[0]) * info->time_base_den / info->time_base_num;
        double shift = round(due - (double)first_pts(build, first, end));
        for (int32_t p = first; p < end && fabs(shift) < most_ticks; p++) {
            VtPacketRecord *record = &build->records[p];
            if (fabs((double)record->pts) > most_ticks)
                continue;
            record->pts += (int64_t)shift;
            if (build->index->header.method == VT_METHOD_TABLE)
                record->display_order = record->pts;
        }
    }
}

VtStatus vt_correct_edit_times(VtIndexBuilder *build) {
    int edits = 0;
    for (int32_t p = 0; p < build->index->header.packet_count; p = end_of_edit(build, p))
        edits++;
    if (edits < 2 || !av_match_name("mov", build->stream->info.container))
        return VT_OK;
    double *start_seconds = vt_array_new((size_t)edits, sizeof *start_seconds);
    if (!start_seconds)
        return vt_fail_memory(build->error);
    bool matches;
    VtStatus status = vt_mp4_read_edit_starts(build->stream->container->source, build->stream->track_id,
                                              start_seconds, edits, &matches, build->error);
    if (status == VT_OK && matches)
        shift_edits(build, start_seconds);
    free(start_seconds);
    return status;
}
