/* Note: groups.
 *
 * A group is the set of requests that one pass through a video serves. It holds the requests that begin in
 * one GOP, and those of the following GOPs for as long as clips reach from one GOP into the next. So no GOP
 * is decoded twice, with two exceptions. A long chain of GOPs is cut where that costs at most a sixteenth
 * more, since only whole groups are shuffled. And a group ends before its reader would have to hold too many
 * frames for requests that are yet to be served.
 *
 * Saved loader states depend on where groups end, so these rules cannot change for states of format 1. */
#include "access/schedule/groups.h"

#include "access/schedule/schedule.h"
#include "base/error.h"
#include "base/util.h"

enum { LONG_CHAIN_FRAMES = 1024, CHAIN_PER_OVERLAP = 16, MAX_HELD_PIXELS = 1 << 28, ALWAYS_HELD_FRAMES = 64 };

typedef struct Grouper {
    const VtIndex *index;
    bool *wanted;    /* For each frame, this says whether the open group has it. */
    int32_t *frames; /* These are the frames of the open group. */
    size_t frame_count;
    int32_t first, last; /* These are its earliest and latest frames. */
    int32_t passed;      /* This is the earliest frame of its newest request. */
    int64_t held;        /* This counts its frames from that one on. */
    int32_t *row;        /* This is the current request, sorted and distinct. */
    size_t row_size;
    VtRun *runs;
} Grouper;

static int64_t cost_of(const Grouper *grouper, const int32_t *sorted, size_t count) {
    int64_t cost = 0;
    for (size_t i = vt_schedule(grouper->index, (VtPosition){0}, sorted, count, grouper->runs); i-- > 0;)
        cost += vt_run_cost(&grouper->runs[i]);
    return cost;
}

/* Makes a request the current one. Returns false if it is out of range or out of order. */
static bool take_row(Grouper *grouper, const int32_t *frames, size_t length) {
    int32_t *row = grouper->row;
    bool sorted = true;
    for (size_t i = 0; i < length; i++) {
        if (frames[i] < 0 || frames[i] >= grouper->index->header.frame_count)
            return false;
        sorted = sorted && (i == 0 || frames[i - 1] <= frames[i]);
        row[i] = frames[i];
    }
    if (!sorted)
        qsort(row, length, sizeof *row, vt_compare_frames);
    grouper->row_size = 1;
    for (size_t i = 1; i < length; i++)
        if (row[i] != row[grouper->row_size - 1])
            row[grouper->row_size++] = row[i];
    return row[0] >= grouper->passed;
}

static bool row_begins_group(Grouper *grouper) {
    const VtIndex *index = grouper->index;
    int32_t start = vt_keyframe_at(index, vt_index_keyframe_for(index, grouper->row[0]))->first_frame;
    bool is_new_gop = start > grouper->passed;
    for (; grouper->passed < grouper->row[0]; grouper->passed++)
        grouper->held -= grouper->wanted[grouper->passed];
    if (grouper->frame_count == 0 || start > grouper->last)
        return true;
    int64_t overlap = grouper->last - start + 1, added = 0;
    if (is_new_gop && start - grouper->first >= VT_MAX(LONG_CHAIN_FRAMES, CHAIN_PER_OVERLAP * overlap))
        return true;
    for (size_t i = 0; i < grouper->row_size; i++)
        added += !grouper->wanted[grouper->row[i]];
    int64_t pixels = VT_MAX((int64_t)index->header.width * index->header.height, 1);
    return added > 0 && grouper->held + added > VT_MAX(MAX_HELD_PIXELS / pixels, ALWAYS_HELD_FRAMES);
}

static void add_row(Grouper *grouper) {
    if (grouper->frame_count == 0)
        grouper->first = grouper->last = grouper->row[0];
    for (size_t i = 0; i < grouper->row_size; i++) {
        int32_t frame = grouper->row[i];
        if (grouper->wanted[frame])
            continue;
        grouper->wanted[frame] = true;
        grouper->frames[grouper->frame_count++] = frame;
        grouper->last = VT_MAX(grouper->last, frame);
        grouper->held++;
    }
}

static void close_group(Grouper *grouper, VtGroup *group) {
    qsort(grouper->frames, grouper->frame_count, sizeof *grouper->frames, vt_compare_frames);
    group->distinct_frames = (int64_t)grouper->frame_count;
    group->cost = cost_of(grouper, grouper->frames, grouper->frame_count);
    while (grouper->frame_count > 0)
        grouper->wanted[grouper->frames[--grouper->frame_count]] = false;
    grouper->held = 0;
}

static VtStatus group_rows(Grouper *grouper, const int32_t *rows, size_t count, size_t length,
                           VtGroup *groups, size_t *group_count, int64_t *costs_alone, VtError *error) {
    for (size_t i = 0; i < count; i++) {
        if (length == 0 || !take_row(grouper, rows + i * length, length))
            return vt_fail(error, VT_ERROR_ARGUMENT, "requests must be within the video, and sorted");
        costs_alone[i] = cost_of(grouper, grouper->row, grouper->row_size);
        if (row_begins_group(grouper)) {
            if (i > 0)
                close_group(grouper, &groups[*group_count - 1]);
            groups[(*group_count)++].first_row = (int64_t)i;
        }
        add_row(grouper);
    }
    if (count > 0)
        close_group(grouper, &groups[*group_count - 1]);
    return VT_OK;
}

VtStatus vt_group_requests(const VtIndex *index, const int32_t *rows, size_t count, size_t length,
                           VtGroup *groups, size_t *group_count, int64_t *costs_alone, VtError *error) {
    size_t frame_count = (size_t)index->header.frame_count, most = VT_MIN(frame_count, count * length);
    Grouper grouper = {.index = index,
                       .wanted = vt_array_new(frame_count, sizeof(bool)),
                       .frames = vt_array_new(most, sizeof(int32_t)),
                       .row = vt_array_new(length, sizeof(int32_t)),
                       .runs = vt_array_new(most, sizeof(VtRun))};
    *group_count = 0;
    VtStatus status = grouper.wanted && grouper.frames && grouper.row && grouper.runs
                          ? group_rows(&grouper, rows, count, length, groups, group_count, costs_alone, error)
                          : vt_fail_memory(error);
    free(grouper.wanted);
    free(grouper.frames);
    free(grouper.row);
    free(grouper.runs);
    return status;
}
