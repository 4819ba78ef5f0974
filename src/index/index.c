#include "index/index.h"

#include <stdlib.h>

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
    free(index->duration_seconds);
    free(index->keyframes);
    free(index->sides);
    free(index->side_bytes);
    free(index);
}

int32_t vt_index_frame_count(const VtIndex *index) { return index->header.frame_count; }
const double *vt_index_pts_seconds(const VtIndex *index) { return index->pts_seconds; }
const double *vt_index_duration_seconds(const VtIndex *index) { return index->duration_seconds; }
double vt_index_end_seconds(const VtIndex *index) { return index->header.end_seconds; }
int32_t vt_index_keyframe_count(const VtIndex *index) { return index->header.keyframe_count; }
int32_t vt_index_keyframe(const VtIndex *index, int32_t nth) { return index->keyframes[nth].first_frame; }

uint64_t vt_index_fingerprint(const VtIndex *index) { return index->header.fingerprint; }

const char *vt_index_method(const VtIndex *index) {
    static const char *const names[] = {"table", "scanned", "counted"};
    return names[index->header.method];
}

int32_t vt_index_keyframe_for(const VtIndex *index, int32_t frame) {
    int32_t low = 0, high = index->header.keyframe_count - 1;
    while (low < high) {
        int32_t middle = high - (high - low) / 2;
        if (index->keyframes[middle].first_frame <= frame)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}
