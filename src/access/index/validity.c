#include "access/index/validity.h"

#include <math.h>

#include "access/index/pages.h"

enum { MAX_DIMENSION = 1 << 16, PAYLOAD_OFFSET_LIMIT = 1024 };

static bool within(int64_t value, int64_t low, int64_t end) { return value >= low && value < end; }

bool vt_index_header_is_valid(const VtIndexHeader *header) {
    return within(header->method, 0, VT_METHOD_COUNTED + 1) && header->stream_index >= 0 &&
           within(header->width, 1, MAX_DIMENSION + 1) && within(header->height, 1, MAX_DIMENSION + 1) &&
           within(header->payload_offset, -1, PAYLOAD_OFFSET_LIMIT) &&
           within(header->reorder_depth, 0, VT_MAX_REORDER_DEPTH + 1) &&
           within(header->packet_count, 1, INT32_MAX / 2 + 1) &&
           within(header->frame_count, 1, INT32_MAX / 2 + 1) &&
           within(header->parameter_set_packet, -1, header->packet_count) &&
           within(header->keyframe_count, 1, header->packet_count + 1) && header->side_data_count >= 0 &&
           header->side_data_size >= 0 && isfinite(header->end_seconds - header->start_seconds) &&
           (header->time_base_den == 0 || (header->time_base_den > 0 && header->time_base_num > 0));
}

bool vt_index_short_lists_are_valid(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    for (int32_t s = 0; s < header->side_data_count; s++) {
        const VtSideData *side = &index->side_data[s];
        if (!within(side->packet, s ? side[-1].packet : 0, header->packet_count) ||
            !within(side->kind, 0, VT_SIDE_DATA_KIND_COUNT) || side->offset < 0 ||
            !within(side->size, 1, (int64_t)header->side_data_size - side->offset + 1))
            return false;
    }
    for (size_t i = 0; i < index->time_shift_count; i++) {
        const VtTimeShift *shift = &index->time_shifts[i];
        if (!within(shift->first_frame, i ? shift[-1].first_frame + 1 : 0, header->frame_count) ||
            isinf(shift->seconds))
            return false;
    }
    return true;
}

static bool frames_agree(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    bool counted = header->method == VT_METHOD_COUNTED;
    for (int32_t p = 0; p < header->packet_count; p++)
        if (index->packets[p].frame >= 0 && index->frames[index->packets[p].frame].packet != p)
            return false;
    for (int32_t f = 0; f < header->frame_count; f++) {
        const VtFrame *frame = &index->frames[f];
        if ((!counted && frame->flags != (index->packets[frame->packet].frame == f ? 0 : VT_FRAME_LOST)) ||
            (f > 0 && index->pts_seconds[f] <= index->pts_seconds[f - 1]))
            return false;
    }
    return header->start_seconds <= index->pts_seconds[0] &&
           header->end_seconds > index->pts_seconds[header->frame_count - 1];
}

static bool keyframes_increase(const VtIndex *index) {
    const VtKeyframe *keyframes = index->keyframes;
    for (int32_t k = 1; k < index->header.keyframe_count; k++)
        if (keyframes[k].packet <= keyframes[k - 1].packet ||
            keyframes[k].first_frame <= keyframes[k - 1].first_frame)
            return false;
    return keyframes[0].first_frame == 0;
}

bool vt_index_long_lists_are_valid(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    return vt_entries_are_in_range(index, VT_LIST_PACKETS, 0, header->packet_count) &&
           vt_entries_are_in_range(index, VT_LIST_FRAMES, 0, header->frame_count) &&
           vt_entries_are_in_range(index, VT_LIST_KEYFRAMES, 0, header->keyframe_count) &&
           vt_entries_are_in_range(index, VT_LIST_PTS, 0, header->frame_count) &&
           vt_entries_are_in_range(index, VT_LIST_DURATIONS, 0, header->frame_count) && frames_agree(index) &&
           keyframes_increase(index);
}
