/* Note: codecs.
 *
 * A codec is a libavcodec decoder that is opened from a plain configuration. Packets go in, in decoding
 * order, and frames come out, in display order. Each frame carries the PTS of its packet unchanged.
 *
 * The user calls vt_codec_receive in a loop. Whenever that asks for input, the user sends one packet or, at
 * the end of the stream, drains the codec. Damage is something to receive, not a failure, and decoding can
 * continue after it. */
#ifndef VT_MEDIA_CODEC_CODEC_H
#define VT_MEDIA_CODEC_CODEC_H

#include "media/codec/colour_tags.h"
#include "media/codec/config.h"

/* A zeroed codec is closed. One thread at a time may use it. */
typedef struct VtCodec {
    AVCodecContext *context; /* It is NULL while the codec is closed. */
    VtCodecConfig config;
    bool has_input; /* Something has been sent since the last flush. */
    bool is_draining, drain_failed;
    int errors_in_a_row;
    VtKeyframeTags keyframe_tags;
    AVBufferRef
        *latest_picture; /* A live codec holds the memory that it allocated last, and must not move. */
} VtCodec;

typedef enum VtReceived {
    VT_RECEIVED_FRAME,
    VT_RECEIVED_NOTHING, /* The codec needs input. */
    VT_RECEIVED_ERROR,   /* A packet was damaged. With one thread, it is the last one that was sent. */
    VT_RECEIVED_END,     /* The codec is drained, and takes packets again only after a flush. */
} VtReceived;

/* Closes the codec first if it is open. After a failure it is closed. */
VtStatus vt_codec_open(VtCodec *codec, const VtCodecConfig *config, VtError *error);
void vt_codec_close(VtCodec *codec);

/* Call this only after VT_RECEIVED_NOTHING. Returns false if the decoder reports an error. With several
 * threads, that error may belong to an earlier packet. */
bool vt_codec_send(VtCodec *codec, const AVPacket *packet);
/* Returns true if a live codec has left part of the picture that was sent last unwritten. The frame itself
 * may come out only after others that were predicted from it. */
bool vt_codec_left_unfinished(const VtCodec *codec);
/* Tells the codec that no more packets follow, so that it outputs the frames that it holds back. */
void vt_codec_drain(VtCodec *codec);
/* Replaces what `frame` held. It fails only if a frame exceeds the limit, or if NVDEC refuses the stream. */
VtStatus vt_codec_receive(VtCodec *codec, AVFrame *frame, VtReceived *received, VtError *error);
/* Fails if NVDEC has refused the stream. Such a refusal can look like damage to the one who sends packets. */
VtStatus vt_codec_check_hardware(const VtCodec *codec, VtError *error);

/* Drops all frames and references, so that decoding can start at another keyframe. */
void vt_codec_flush(VtCodec *codec);
/* Prepares the codec for an IDR picture, which is cheaper than a flush on NVDEC. Frames from earlier packets
 * may still come out afterwards, so the user must be able to recognise them by their PTS. */
void vt_codec_restart_at_idr(VtCodec *codec);

/* Closes an intact codec on NVDEC, but keeps its hardware decoder in a pool. Restart it first, as for an IDR
 * picture. `note` is handed to the next user, who may receive frames that are still inside. */
void vt_codec_close_to_pool(VtCodec *codec, int64_t note);
/* Opens the codec with a decoder from that pool, or leaves it closed if none suits this configuration. It
 * ignores the configuration's threads and strictness: the codec has one thread and is not strict. The first
 * packet must bring the stream's extradata. */
void vt_codec_open_from_pool(VtCodec *codec, const VtCodecConfig *config, int64_t *note);

static inline bool vt_frame_is_corrupt(const AVFrame *frame) {
    return frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT;
}

#endif
