/* libavcodec, with each packet tagged by its number so that each frame says where it came from. */
#ifndef VT_ACCESS_PACKETS_TAGGED_CODEC_H
#define VT_ACCESS_PACKETS_TAGGED_CODEC_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* Zero but for the first four fields to begin. For one thread at a time. */
typedef struct VtCodec {
    VtVideoStream *stream;
    const VtIndex *index;
    bool shows_all;          /* the index already knows which frames a straight decode holds back */
    const VtGpu *gpu;        /* whose NVDEC decodes, or NULL */
    AVCodecContext *context; /* NULL while closed */
    int threads;
    int64_t epoch; /* part of each tag: a frame from before the last flush is known for stale */
    int32_t last_sent;
    bool strict, used, draining, drain_failed;
    int errors_in_a_row;
} VtCodec;

typedef enum VtReceived {
    VT_RECEIVED_FRAME,
    VT_RECEIVED_NOTHING,
    VT_RECEIVED_ERROR,
    VT_RECEIVED_END
} VtReceived;

/* Closes it first, if it is open. A strict one reports every fault as an error, harmless ones too. */
VtStatus vt_codec_open(VtCodec *codec, int threads, bool strict, VtError *error);
void vt_codec_close(VtCodec *codec);
/* For a sound one on NVDEC: closes it, but keeps its context for another. */
void vt_codec_put_aside(VtCodec *codec);
/* Opens it with such a context, if one suits. */
void vt_codec_take_up(VtCodec *codec);
/* Readies it to start at another keyframe. */
void vt_codec_flush(VtCodec *codec);
/* The same for a keyframe that nothing after it reaches back across. */
void vt_codec_cut(VtCodec *codec);

/* Only after VT_RECEIVED_NOTHING. False if the decoder reports an error, which with several threads may be an
 * earlier packet's. */
bool vt_codec_send(VtCodec *codec, AVPacket *packet, int32_t number);
void vt_codec_drain(VtCodec *codec);
/* With a frame, `*number` is its packet's, or -1 if it does not say. */
VtStatus vt_codec_receive(VtCodec *codec, AVFrame *frame, VtReceived *received, int32_t *number,
                          VtError *error);

#endif
