/* Writes frames to a Matroska file, each of them as a keyframe. One thread at a time may use a recorder. */
#ifndef VT_RECORD_RECORDER_H
#define VT_RECORD_RECORDER_H

#include "frames/image.h"

typedef struct VtRecorder VtRecorder;

typedef enum VtRecording {
    VT_RECORD_JPEG, /* HDR is mapped to SDR first, as it would not survive 8 lossy bits. */
    /* This is lossless. It stores the decoded planes if the view leaves them as they are, and otherwise
     * RGB. */
    VT_RECORD_PLANES,
    VT_RECORD_RGB, /* This is lossless. */
} VtRecording;

/* `descriptor` is borrowed, and must refer to an empty file. `first` decides the format, but is not added by
 * this call. */
VtStatus vt_recorder_open(VtRecorder **recorder, int descriptor, VtRecording recording, const VtImage *first,
                          const VtView *view, int fps, VtError *error);
/* `*fits` becomes false, and nothing is added, if planes are being recorded and this frame's have another
 * format. */
VtStatus vt_recorder_add(VtRecorder *recorder, const VtImage *frame, bool *fits, VtError *error);
VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error);
void vt_recorder_free(VtRecorder *recorder);

#endif
