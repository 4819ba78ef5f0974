/* The containers that are written, and what each can hold. */
#ifndef VT_WRITE_FILE_FORMAT_H
#define VT_WRITE_FILE_FORMAT_H

#include "base/error.h"
#include "media/ffmpeg/compat.h"

typedef struct VtFileFormat {
    const char *name; /* This is the name of FFmpeg's muxer. */
    /* These are the codecs that players open in it, with commas between them. The first is the default. */
    const char *codecs;
    const char *sound_encoder; /* It is NULL if the format has no sound. */
    int max_fps;               /* Its clock, or what players make of that, allows no more. 0 is no limit. */
    bool has_colour_tags;
} VtFileFormat;

/* If `name` is NULL, it finds the usual format for the codec, which may be AV_CODEC_ID_NONE. */
VtStatus vt_file_format_find(const VtFileFormat **format, const char *name, enum AVCodecID codec,
                             VtError *error);
enum AVCodecID vt_file_format_default_codec(const VtFileFormat *format);

#endif
