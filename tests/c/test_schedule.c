/* Checks properties of the schedule by itself, over random streams with open and closed GOPs. */
#include <math.h>
#include <string.h>

#include "access/schedule/schedule.h"
#include "access/schedule/tolerance.h"
#include "check.h"

enum { CASES = 20000, MAX_FRAMES = 200, MAX_SLOTS = 60 };

static VtPacket packets[MAX_FRAMES];
static VtFrame frames[MAX_FRAMES];
static VtKeyframe keyframes[MAX_FRAMES];
static double times[MAX_FRAMES];
/* This is the packet where each frame's decoding must begin, recorded as the stream is made. */
static int32_t start_of[MAX_FRAMES];

/* The stream is made of an anchor frame at a time, with the B-frames that are displayed before it. Those
 * before a keyframe need the previous keyframe. */
static void make_stream(VtIndex *index) {
    int32_t count = random_in(1, MAX_FRAMES), keys = 0, key_packet = 0, odds = random_in(0, 12);
    for (int32_t first = 0; first < count;) {
        int32_t anchor = first == 0 ? 0 : first + random_in(0, 3), earlier_key = key_packet;
        anchor = anchor < count ? anchor : count - 1;
        if (first == 0 || random_in(0, odds) == 0) {
            keyframes[keys++] = (VtKeyframe){first, anchor, 0};
            key_packet = first;
        }
        for (int32_t frame = first; frame <= anchor; frame++) {
            frames[frame].packet = frame == anchor ? first : frame + 1;
            packets[frames[frame].packet].frame = frame;
            start_of[frame] = frame == anchor ? key_packet : earlier_key;
            times[frame] = (frame ? times[frame - 1] : -1) + random_in(1, 4) / 32.0;
        }
        first = anchor + 1;
    }
    *index = (VtIndex){.header = {.packet_count = count, .frame_count = count, .keyframe_count = keys},
                       .packets = packets,
                       .frames = frames,
                       .keyframes = keyframes,
                       .pts_seconds = times};
}

static void check_sorting(const VtWanted *wanted, const int64_t *request, size_t slots) {
    int filled[MAX_SLOTS] = {0};
    for (size_t i = 0; i < wanted->count; i++) {
        CHECK(i == 0 || wanted->frames[i] > wanted->frames[i - 1]);
        for (size_t s = wanted->first_slot[i]; s < wanted->first_slot[i + 1]; s++) {
            CHECK(request[wanted->slots[s]] == wanted->frames[i]);
            filled[wanted->slots[s]]++;
        }
    }
    for (size_t slot = 0; slot < slots; slot++)
        CHECK(filled[slot] == 1);
}

/* The runs hold each packet that is needed once, and no other. */
static void check_runs(const VtIndex *index, const VtWanted *wanted, VtPosition position) {
    VtRun runs[MAX_SLOTS];
    size_t count = vt_schedule(index, position, wanted->frames, wanted->count, runs), next_wanted = 0;
    bool can_resume = position.valid && wanted->frames[0] >= position.next_frame &&
                      start_of[wanted->frames[0]] <= position.next_packet;
    int needed[MAX_FRAMES] = {0}, decoded[MAX_FRAMES] = {0};
    for (size_t i = 0; i < wanted->count; i++)
        for (int32_t p = start_of[wanted->frames[i]]; p <= frames[wanted->frames[i]].packet; p++)
            needed[p] = !can_resume || p >= position.next_packet;
    for (size_t r = 0; r < count; r++) {
        CHECK(runs[r].resumes == (r == 0 && can_resume));
        CHECK(runs[r].first_wanted == next_wanted && runs[r].wanted_count > 0);
        for (; next_wanted < runs[r].first_wanted + runs[r].wanted_count; next_wanted++) {
            CHECK(runs[r].resumes || runs[r].first_packet <= start_of[wanted->frames[next_wanted]]);
            CHECK(runs[r].last_packet >= frames[wanted->frames[next_wanted]].packet);
        }
        for (int32_t p = 0; p < vt_run_cost(&runs[r]); p++)
            decoded[runs[r].first_packet + p]++;
    }
    CHECK(next_wanted == wanted->count);
    CHECK(memcmp(needed, decoded, sizeof needed) == 0);
}

static void check_tolerance(const VtIndex *index, const VtWanted *wanted) {
    int64_t original[2 * MAX_SLOTS], moved[2 * MAX_SLOTS];
    size_t count = 0;
    for (size_t i = 0; i < wanted->count; i++)
        for (int repeats = random_in(1, 2); repeats > 0; repeats--, count++)
            original[count] = moved[count] = wanted->frames[i];
    int32_t first = random_in(0, (int)original[0]),
            last = random_in((int)original[count - 1], index->header.frame_count - 1);
    double tolerance = random_in(0, 40) / 32.0;
    VtError error;
    CHECK(vt_snap_to_cheaper(index, moved, count, first, last, tolerance, &error) == VT_OK);
    for (size_t i = 0; i < count; i++) {
        CHECK(moved[i] >= first && moved[i] <= last &&
              fabs(times[moved[i]] - times[original[i]]) <= tolerance);
        CHECK(i == 0 ||
              (original[i] == original[i - 1] ? moved[i] == moved[i - 1] : moved[i] > moved[i - 1]));
    }
}

int main(void) {
    for (int number = 0; number < CASES; number++) {
        begin_case(number);
        VtIndex index;
        make_stream(&index);
        int32_t last = index.header.frame_count - 1, low = random_in(0, last);
        int64_t request[MAX_SLOTS];
        size_t slots = (size_t)random_in(1, random_in(1, MAX_SLOTS));
        for (size_t slot = 0; slot < slots; slot++)
            request[slot] = random_in(low, last);
        VtWanted wanted;
        VtError error;
        CHECK(vt_wanted_build(&wanted, request, slots, &error) == VT_OK && wanted.count > 0);
        check_sorting(&wanted, request, slots);
        int32_t stopped_at = random_in(0, last);
        check_runs(&index, &wanted, (VtPosition){random_in(0, 1), frames[stopped_at].packet + 1, stopped_at});
        check_tolerance(&index, &wanted);
        vt_wanted_clear(&wanted);
    }
    printf("schedule: %d cases hold\n", CASES);
    return 0;
}
