#include "access/schedule/schedule.h"

#include "base/error.h"
#include "base/util.h"

size_t vt_schedule(const VtIndex *index, VtPosition position, const int32_t *wanted, size_t count,
                   VtRun *runs) {
    size_t run_count = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t start = vt_keyframe_at(index, vt_index_keyframe_for(index, wanted[i]))->packet;
        if (i == 0 && position.valid && wanted[i] >= position.next_frame && start <= position.next_packet)
            runs[run_count++] = (VtRun){.resumes = true,
                                        .first_packet = position.next_packet,
                                        .last_packet = position.next_packet - 1};
        else if (i == 0 || start > runs[run_count - 1].last_packet)
            runs[run_count++] = (VtRun){.first_packet = start, .last_packet = start, .first_wanted = i};
        VtRun *run = &runs[run_count - 1];
        run->last_packet = VT_MAX(run->last_packet, vt_frame_at(index, wanted[i])->packet);
        run->wanted_count++;
    }
    return run_count;
}

typedef struct Slot {
    int64_t frame;
    size_t slot;
} Slot;

static int compare_slots(const void *left, const void *right) {
    const Slot *a = left, *b = right;
    return a->frame != b->frame ? (a->frame > b->frame) - (a->frame < b->frame)
                                : (a->slot > b->slot) - (a->slot < b->slot);
}

VtStatus vt_wanted_build(VtWanted *wanted, const int64_t *frames, size_t count, VtError *error) {
    *wanted = (VtWanted){.frames = vt_array_new(count, sizeof(int32_t)),
                         .first_slot = vt_array_new(count + 1, sizeof(size_t)),
                         .slots = vt_array_new(count, sizeof(size_t))};
    Slot *sorted = vt_array_new(count, sizeof *sorted);
    if (!sorted || !wanted->frames || !wanted->first_slot || !wanted->slots) {
        free(sorted);
        return vt_fail_memory(error);
    }
    size_t used = 0;
    for (size_t slot = 0; slot < count; slot++)
        if (frames[slot] >= 0)
            sorted[used++] = (Slot){frames[slot], slot};
    qsort(sorted, used, sizeof *sorted, compare_slots);
    for (size_t i = 0; i < used; i++) {
        if (i == 0 || sorted[i].frame != sorted[i - 1].frame)
            wanted->frames[wanted->count++] = (int32_t)sorted[i].frame;
        wanted->slots[i] = sorted[i].slot;
        wanted->first_slot[wanted->count] = i + 1;
    }
    free(sorted);
    return VT_OK;
}

void vt_wanted_clear(VtWanted *wanted) {
    free(wanted->frames);
    free(wanted->first_slot);
    free(wanted->slots);
}
