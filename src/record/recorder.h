/* Writes frames to a Matroska file, each of them as a keyframe. One thread at a time may use a recorder. */
#ifndef VT_RECORD_RECORDER_H
#define VT_RECORD_RECORDER_H

#include "frames/image.h"

typedef struct VtRecorder VtRecorder;

typedef enum VtRecording {
    VT_RECORD_JPEG,   /* HDR is mapped to SDR first, as it would not survive 8 lossy bits */
    VT_RECORD_PLANES, /* lossless: the decoded planes if the view leaves them as they are, or else RGB */
    VT_RECORD_RGB,    /* lossless */
} VtRecording;

/* `descriptor` is of an empty file, and is borrowed. `first` decides the format, but is not yet added. */
VtStatus vt_recorder_open(VtRecorder **recorder, int descriptor, VtRecording recording, const VtImage *first,
                          const VtView *view, int fps, VtError *error);
/* `*fits` is false if planes are recorded and this frame's are of another format. */
VtStatus vt_recorder_add(VtRecorder *recorder, const VtImage *frame, bool *fits, VtError *error);
VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error);
void vt_recorder_free(VtRecorder *recorder);

#endif
