#include "access/index/index.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

VtIndex *vt_index_new(void) {
    VtIndex *index = calloc(1, sizeof *index);
    if (index)
        atomic_init(&index->references, 1);
    return index;
}

VtIndex *vt_index_retain(VtIndex *index) {
    index->references++;
    return index;
}

void vt_index_release(VtIndex *index) {
    if (!index || --index->references > 0)
        return;
    free(index->packets);
    free(index->frames);
    free(index->pts_seconds);
    free(index->pts_from_start);
    free(index->duration_seconds);
    free(index->keyframes);
    free(index->side_data);
    free(index->side_data_bytes);
    free(index->time_shifts);
    free(index->saved_stream);
    vt_pages_free(index->pages);
    free(index);
}

int32_t vt_index_frame_count(const VtIndex *index) { return index->header.frame_count; }
int32_t vt_index_keyframe_count(const VtIndex *index) { return index->header.keyframe_count; }
int32_t vt_index_keyframe(const VtIndex *index, int32_t nth) {
    return vt_keyframe_at(index, nth)->first_frame;
}

VtTimes vt_index_times(const VtIndex *index) {
    vt_index_use(index, VT_LIST_PTS_FROM_START, 0, index->header.frame_count);
    return (VtTimes){index->pts_from_start, index->end_from_start};
}

VtTimes vt_index_container_times(const VtIndex *index) {
    vt_index_use(index, VT_LIST_PTS, 0, index->header.frame_count);
    return (VtTimes){index->pts_seconds, index->header.end_seconds};
}

int32_t vt_index_frames_before(const VtIndex *index, double seconds) {
    int32_t low = 0, high = index->header.frame_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        vt_index_use(index, VT_LIST_PTS_FROM_START, middle, middle + 1);
        if (index->pts_from_start[middle] < seconds)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double vt_index_container_start_seconds(const VtIndex *index) { return index->header.start_seconds; }

VtStatus vt_index_add_time_shift(VtIndex *index, VtTimeShift shift, VtError *error) {
    VtTimeShift *shifts = vt_array_reserve(index->time_shifts, &index->time_shift_capacity,
                                           index->time_shift_count + 1, sizeof shift);
    if (!shifts)
        return vt_fail_memory(error);
    index->time_shifts = shifts;
    shifts[index->time_shift_count++] = shift;
    return VT_OK;
}

double vt_index_time_shift_seconds(const VtIndex *index, int32_t frame) {
    size_t after = index->time_shift_count;
    while (after > 0 && index->time_shifts[after - 1].first_frame > frame)
        after--;
    return after > 0 ? index->time_shifts[after - 1].seconds : 0;
}

void vt_index_stored_size(const VtIndex *index, int32_t *width, int32_t *height) {
    *width = index->header.width;
    *height = index->header.height;
}

double vt_index_tick_seconds(const VtIndex *index) {
    return index->header.time_base_den ? (double)index->header.time_base_num / index->header.time_base_den
                                       : 0;
}

/* A difference of whole ticks is rounded to whole ticks, so that one second after the start is 1.0 and not
 * 0.9999999. */
static double from_start(const VtIndexHeader *header, double seconds) {
    const double noise_ticks = 1e-3;
    double difference = seconds - header->start_seconds;
    if (header->start_seconds == 0 || header->time_base_den == 0)
        return difference;
    double ticks = difference * header->time_base_den / header->time_base_num;
    return fabs(ticks - rint(ticks)) < noise_ticks
               ? rint(ticks) * header->time_base_num / header->time_base_den
               : difference;
}

VtStatus vt_index_derive(VtIndex *index, VtError *error) {
    const VtIndexHeader *header = &index->header;
    free(index->pts_from_start);
    index->pts_from_start = malloc((size_t)header->frame_count * sizeof(double));
    if (!index->pts_from_start)
        return vt_fail_memory(error);
    double before = -1;
    for (int32_t f = 0; f < header->frame_count; f++) {
        double seconds = from_start(header, index->pts_seconds[f]);
        before = index->pts_from_start[f] = seconds > before ? seconds : nextafter(before, INFINITY);
    }
    index->end_from_start = fmax(from_start(header, header->end_seconds), nextafter(before, INFINITY));
    index->all_packet_flags = 0;
    for (int32_t p = 0; p < header->packet_count; p++)
        index->all_packet_flags |= index->packets[p].flags;
    return VT_OK;
}

uint64_t vt_index_fingerprint(const VtIndex *index) { return index->header.fingerprint; }

const char *vt_index_method(const VtIndex *index) {
    static const char *const names[] = {"table", "scanned", "counted"};
    return names[index->header.method];
}

const VtSideData *vt_index_side_data(const VtIndex *index, VtSideDataKind kind, int32_t after,
                                     int32_t until) {
    int32_t low = 0, high = index->header.side_data_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (index->side_data[middle].packet <= until)
            low = middle + 1;
        else
            high = middle;
    }
    for (int32_t s = low - 1; s >= 0 && index->side_data[s].packet > after; s--)
        if (index->side_data[s].kind == (int32_t)kind)
            return &index->side_data[s];
    return NULL;
}

int32_t vt_index_keyframe_for(const VtIndex *index, int32_t frame) {
    int32_t low = 0, high = index->header.keyframe_count - 1;
    while (low < high) {
        int32_t middle = high - (high - low) / 2;
        if (vt_keyframe_at(index, middle)->first_frame <= frame)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

int32_t vt_index_keyframe_at_or_before(const VtIndex *index, int32_t packet) {
    int32_t low = 0, high = index->header.keyframe_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (vt_keyframe_at(index, middle)->packet <= packet)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}
