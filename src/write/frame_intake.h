/* Takes the frames of one video stream: it checks them, chooses how they are stored, and feeds the track. */
#ifndef VT_WRITE_FRAME_INTAKE_H
#define VT_WRITE_FRAME_INTAKE_H

#include "write/array.h"
#include "write/video_track.h"

typedef struct VtVideoOptions {
    const char *codec;   /* It may be NULL for the format's default. */
    VtEncoding encoding; /* The writer fills in its codec. */
    int pixel_format;    /* It is -1 for the default. */
    VtValueRange value_range;
    /* If this is given, it describes the frames to come, and the encoder opens at once. */
    const VtDescription *expected;
    /* Whether `expected` is also how frames are stored, so that the note "Colour in written files" does not
     * apply. */
    bool is_stored_as_expected;
} VtVideoOptions;

/* A frame is an array if `array.data` is set, and otherwise an image in the CPU's memory. */
typedef struct VtGivenFrame {
    VtArray array;
    VtImage image;
} VtGivenFrame;

/* A zeroed one can be cleared. */
typedef struct VtFrameIntake {
    const VtFileFormat *format;
    VtEncoding encoding;
    int pixel_format;
    VtValueRange value_range;
    VtDescription first; /* This describes the first frame, once the track is open. */
    VtVideoTrack track;
    VtRounder rounder;
} VtFrameIntake;

/* It also passes to the muxer the options that are the muxer's. */
VtStatus vt_intake_open(VtFrameIntake *intake, const VtVideoOptions *options, const VtFileFormat *format,
                        VtMuxer *muxer, VtError *error);
/* Checks at least one frame, and opens the track if it is closed. A failure changes nothing. */
VtStatus vt_intake_admit(VtFrameIntake *intake, const VtGivenFrame *frames, size_t count,
                         const VtMuxer *muxer, const VtInterrupt *interrupt, VtError *error);
/* Encodes a frame that has been admitted. */
VtStatus vt_intake_add(VtFrameIntake *intake, const VtGivenFrame *frame, VtMuxer *muxer, VtError *error);
void vt_intake_clear(VtFrameIntake *intake);

#endif
