/* Note: colour in written files.
 *
 * A player guesses the matrix of an untagged video from its size, so every file is tagged. RGB and grey
 * become BT.709 of limited range. Frames that are YUV already keep their matrix, transfer and primaries, and
 * so their samples too where the pixel format stays. The exceptions are streams that cannot be tagged, or
 * whose decoders disregard the tags. They get BT.601, which is what every reader assumes of them. */
#ifndef VT_WRITE_STORED_H
#define VT_WRITE_STORED_H

#include "write/encoder.h"

bool vt_keeps_colour_tags(const AVCodec *codec, const VtFileFormat *format);
/* Chooses how frames like `source` are stored. `pixel_format` is the user's choice, or -1. */
VtDescription vt_choose_stored(const VtDescription *source, int pixel_format, const AVCodec *codec,
                               const VtFileFormat *format);
/* Changes the matrix and the range to those that the user has asked for, if the file can say so. */
VtStatus vt_store_as_asked(VtDescription *stored, VtAskedColour asked, bool is_tagged, VtError *error);
/* Returns the format that the converter writes in order to fill a frame of this one. It is RGB for a palette.
 */
int vt_converted_format(int pixel_format);

#endif
