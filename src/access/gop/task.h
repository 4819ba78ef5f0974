/* What a GOP decoder is asked to do, and how it reports what became of each frame. */
#ifndef VT_ACCESS_GOP_TASK_H
#define VT_ACCESS_GOP_TASK_H

#include "access/schedule/schedule.h"
#include "media/ffmpeg/compat.h"

typedef enum VtOutcome {
    VT_OUTCOME_PENDING,
    VT_OUTCOME_DELIVERED,
    VT_OUTCOME_MISSING, /* The frame did not come out of the codec. */
    /* The frame, or one that it depends on, is damaged. It may have been delivered before that was noticed.
     */
    VT_OUTCOME_CORRUPT,
    VT_OUTCOME_CUT_OFF,   /* The file ends before the frame's data. */
    VT_OUTCOME_CONCEALED, /* It is damaged, and has been delivered as the codec concealed it. */
} VtOutcome;

enum { VT_MAX_CODEC_THREADS = 16 };

typedef struct VtTask {
    const VtRun *run;
    const int32_t *wanted; /* These are the frames of the whole request. The run covers a span of them. */
    uint8_t *outcomes;     /* There is a VtOutcome for each wanted frame. */
    int threads;
    bool is_sequential; /* The next request is expected to continue where this run ends. */
    bool may_withhold;  /* See the note "Withholding". */
    /* Receives a frame, with its position in `wanted`. The frame is only borrowed. */
    VtStatus (*deliver)(void *opaque, size_t wanted, const AVFrame *frame, VtError *error);
    void *opaque;
    const VtInterrupt *interrupt;
} VtTask;

/* Returns the position in `wanted` after the run's last frame. */
static inline size_t vt_task_end(const VtTask *task) {
    return task->run->first_wanted + task->run->wanted_count;
}

/* Gives an outcome to each frame of the run that the index knows to be damaged. */
static inline void vt_task_note_known_damage(const VtTask *task, const VtIndex *index) {
    for (size_t i = task->run->first_wanted; i < vt_task_end(task); i++)
        if (vt_frame_at(index, task->wanted[i])->flags & VT_FRAME_DAMAGED)
            task->outcomes[i] = VT_OUTCOME_CORRUPT;
}

#endif
