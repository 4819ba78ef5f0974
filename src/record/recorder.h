/* Writes frames to a Matroska file. One thread at a time may use a recorder. */
#ifndef VT_RECORD_RECORDER_H
#define VT_RECORD_RECORDER_H

#include "frames/image.h"

typedef struct VtRecorder VtRecorder;

/* Those that are not lossless map HDR to SDR first, as it would not survive 8 bits. */
typedef enum VtRecording {
    VT_RECORD_JPEG,
    /* This is lossless. It stores the decoded planes if the view leaves them as they are, and otherwise
     * RGB. */
    VT_RECORD_PLANES,
    VT_RECORD_RGB,     /* This is lossless. */
    VT_RECORD_COMPACT, /* This is MPEG-4 in short GOPs. In all the others, every frame is a keyframe. */
    VT_RECORD_RAW,     /* Each packet holds the planes that `vt_raw_recording_description` describes. */
} VtRecording;

/* Stored files depend on this. It is 8-bit 4:2:0, with BT.601's matrix and the full range. */
VtDescription vt_raw_recording_description(int width, int height);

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
