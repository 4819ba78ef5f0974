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
    bool has_header, owes_trailer;
    /* The header describes both streams, so the packets of the one that begins first wait here. */
    AVPacket **early;
    size_t early_count, early_capacity;
} VtMuxer;

/* `muxer` must be zeroed. `descriptor` is as in VtOutput. */
VtStatus vt_muxer_open(VtMuxer *muxer, const VtFileFormat *format, int descriptor, VtError *error);
/* Call this on an encoder before it is opened. */
void vt_muxer_prepare_encoder(const VtMuxer *muxer, AVCodecContext *encoder);
/* Writes the header, and the packets that have waited for it. Either encoder may be NULL. */
VtStatus vt_muxer_begin(VtMuxer *muxer, const AVCodecContext *video, const AVCodecContext *sound,
                        VtError *error);
/* Encodes a frame, or drains the encoder if `frame` is NULL. */
VtStatus vt_muxer_encode(VtMuxer *muxer, AVCodecContext *encoder, const AVFrame *frame, VtError *error);
/* Both encoders must have been drained. */
VtStatus vt_muxer_finish(VtMuxer *muxer, VtError *error);
void vt_muxer_clear(VtMuxer *muxer);

#endif
