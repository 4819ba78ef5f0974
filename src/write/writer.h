/* Writes frames and sound to a video file. One thread at a time may use a writer.
 *
 * A call checks all that it is given before it encodes any of it, so a writer stays usable after it has
 * refused something. Once encoding or writing has failed, every call fails. */
#ifndef VT_WRITE_WRITER_H
#define VT_WRITE_WRITER_H

#include "write/array.h"
#include "write/encoder.h"
#include "write/sound_track.h"

typedef struct VtWriter VtWriter;

/* Nothing in it is needed after opening, except for the descriptor. */
typedef struct VtWriterOptions {
    int descriptor;             /* It is as in VtOutput. */
    const char *format, *codec; /* Either may be NULL for the default. */
    VtEncoding encoding;        /* The writer fills in its codec. */
    int pixel_format;           /* It is -1 for the default. */
    /* Unless it is NULL, this is how frames are stored, and the note "Colour in written files" does not
     * apply.
     */
    const VtDescription *stored;
    VtValueRange value_range;
    VtSoundEncoding sound;
    bool lacks_video; /* Then `format` and `sound` are all that counts. */
} VtWriterOptions;

/* A frame is an array if `array.data` is set, and otherwise an image in the CPU's memory. */
typedef struct VtGivenFrame {
    VtArray array;
    VtImage image;
} VtGivenFrame;

VtStatus vt_writer_open(VtWriter **writer, const VtWriterOptions *options, VtError *error);
/* The first frame decides the size. If the call is interrupted, some of the frames have been added. */
VtStatus vt_writer_add(VtWriter *writer, const VtGivenFrame *frames, size_t count,
                       const VtInterrupt *interrupt, VtError *error);
/* The first sound decides the number of channels. */
VtStatus vt_writer_add_sound(VtWriter *writer, VtSoundRows rows, const VtInterrupt *interrupt,
                             VtError *error);
VtStatus vt_writer_finish(VtWriter *writer, VtError *error);
/* Gives the bytes that a stream has gained since the last time. They are valid until the next call. */
const uint8_t *vt_writer_take_streamed(VtWriter *writer, size_t *size);
void vt_writer_free(VtWriter *writer);

#endif
