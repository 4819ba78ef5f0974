/* Runs encoders, and interleaves their packets in a container. */
#ifndef VT_WRITE_MUXER_H
#define VT_WRITE_MUXER_H

#include "write/file_format.h"
#include "write/output.h"

/* It must not move once it is open. */
typedef struct VtMuxer {
    VtOutput output;
    AVFormatContext *format;
    AVPacket *packet;
    AVDictionary *options; /* These are the user's. */
    bool has_header, owes_trailer;
    /* The header describes all streams, so the packets of those that begin first wait here. */
    AVPacket **early;
    size_t early_count, early_capacity;
} VtMuxer;

/* `muxer` must be zeroed. `descriptor` is as in VtOutput. */
VtStatus vt_muxer_open(VtMuxer *muxer, const VtFileFormat *format, int descriptor, VtError *error);
/* Call this on an encoder before it is opened. */
void vt_muxer_prepare_encoder(const VtMuxer *muxer, AVCodecContext *encoder);
/* Returns an FFmpeg error code, which is AVERROR_OPTION_NOT_FOUND if this format has no such option. */
int vt_muxer_set_option(VtMuxer *muxer, const char *key, const char *value);
/* The encoder must be open. Its `opaque` becomes its stream. */
VtStatus vt_muxer_add_stream(VtMuxer *muxer, AVCodecContext *encoder, VtError *error);
/* Writes the header, and the packets that have waited for it. */
VtStatus vt_muxer_begin(VtMuxer *muxer, VtError *error);
/* Encodes a frame, or drains the encoder if `frame` is NULL. */
VtStatus vt_muxer_encode(VtMuxer *muxer, AVCodecContext *encoder, const AVFrame *frame, VtError *error);
/* All encoders must have been drained. */
VtStatus vt_muxer_finish(VtMuxer *muxer, VtError *error);
void vt_muxer_clear(VtMuxer *muxer);

#endif
