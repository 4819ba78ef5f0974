/* Writes frames and sound to a video file. One thread at a time may use a writer.
 *
 * A call checks all that it is given before it encodes any of it, so a writer stays usable after it has
 * refused something. Once encoding or writing has failed, every call fails. */
#ifndef VT_WRITE_WRITER_H
#define VT_WRITE_WRITER_H

#include "write/frame_intake.h"
#include "write/sound_track.h"

typedef struct VtWriter VtWriter;

/* Nothing in it is needed after opening, except for the descriptor. */
typedef struct VtWriterOptions {
    int descriptor;     /* It is as in VtOutput. */
    const char *format; /* It may be NULL for the usual one for the first video's codec. */
    /* The video streams come first in the file. */
    const VtVideoOptions *videos;
    const VtSoundEncoding *sounds;
    size_t video_count, sound_count;
} VtWriterOptions;

VtStatus vt_writer_open(VtWriter **writer, const VtWriterOptions *options, VtError *error);
/* `stream` counts among the videos. Unless frames were expected, the first decides the size. If the call is
 * interrupted, some of the frames have been added. */
VtStatus vt_writer_add(VtWriter *writer, size_t stream, const VtGivenFrame *frames, size_t count,
                       const VtInterrupt *interrupt, VtError *error);
/* `stream` counts among the sounds. Unless its channels were given, the first samples decide them. */
VtStatus vt_writer_add_sound(VtWriter *writer, size_t stream, VtSoundRows rows, const VtInterrupt *interrupt,
                             VtError *error);
/* It fails if a video stream never learnt its size. */
VtStatus vt_writer_finish(VtWriter *writer, VtError *error);
/* Gives the bytes that a stream has gained since the last time. They are valid until the next call. */
const uint8_t *vt_writer_take_streamed(VtWriter *writer, size_t *size);
void vt_writer_free(VtWriter *writer);

#endif
