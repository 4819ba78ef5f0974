/* Chooses a video encoder, and opens it with settings that keep colours true. */
#ifndef VT_WRITE_ENCODER_H
#define VT_WRITE_ENCODER_H

#include "frames/description.h"
#include "write/muxer.h"

enum { VT_DEFAULT_CRF = -1 };

/* Each is -1 unless the user has asked for it. */
typedef struct VtAskedColour {
    int space, range;
} VtAskedColour;

typedef struct VtEncoding {
    const AVCodec *codec;
    AVRational fps;
    double crf;            /* It may be VT_DEFAULT_CRF. */
    int keyframe_interval; /* It is in frames, or 0 for the default. */
    int threads;           /* 0 is every core that is allowed. */
    AVDictionary
        *options;    /* These are FFmpeg's options of the encoder or the muxer. They override all else. */
    bool is_lenient; /* A `crf` or an option that means nothing to the encoder is ignored. */
    VtAskedColour colour; /* Settling finds it among the options. */
} VtEncoding;

/* `name` is that of a codec, such as "h264", or of one of FFmpeg's encoders. */
VtStatus vt_encoder_find(const AVCodec **codec, const char *name, VtError *error);
/* Checks what can be checked before the frames' size is known, and gives the muxer its options. */
VtStatus vt_encoding_settle(VtEncoding *encoding, VtMuxer *muxer, VtError *error);
/* Returns true if the encoder may take this pixel format. */
bool vt_encoder_takes(const AVCodec *codec, int pixel_format);
/* `*encoder` is NULL after a failure. */
VtStatus vt_encoder_open(AVCodecContext **encoder, const VtEncoding *encoding, const VtDescription *stored,
                         const VtMuxer *muxer, VtError *error);

#endif
