/* A codec for the packets of an index. Each packet is sent with a tag in place of its PTS, so that each frame
 * says which packet it came from, however wrong the file's timestamps are.
 *
 * A tag holds the packet's number and an epoch, which changes at each restart. Frames of an earlier epoch are
 * dropped. */
#ifndef VT_ACCESS_PACKETS_TAGGED_CODEC_H
#define VT_ACCESS_PACKETS_TAGGED_CODEC_H

#include "access/index/index.h"
#include "access/packets/counters.h"
#include "media/bitstream/nal_state.h"
#include "media/codec/codec.h"
#include "media/container/video_stream.h"

/* One thread at a time may use it. What it points to is borrowed. */
typedef struct VtTaggedCodec {
    VtCodec codec;
    const VtVideoStream *stream;
    const VtIndex *index;
    VtCounters *counters;
    const VtGpu *gpu;        /* Its NVDEC decodes. It is NULL for the CPU. */
    bool outputs_all_frames; /* Set this if the index already knows which frames a sequential decode
                                withholds. */
    VtSequenceFormat format; /* For NVDEC, set this to the stream's before opening. */
    bool owes_extradata; /* The codec came from the pool, and has not seen this stream's parameter sets. */
    int64_t epoch;
    int32_t last_sent; /* This is the number of the epoch's latest packet, or -1. */
    bool is_draining_for_splice;
} VtTaggedCodec;

/* Returns a closed codec for the CPU. */
VtTaggedCodec vt_tagged_codec(const VtVideoStream *stream, const VtIndex *index, VtCounters *counters);

/* Returns the configuration for a stream, with what its index has learned about it. It has one thread, and no
 * GPU. */
VtCodecConfig vt_indexed_codec_config(const VtVideoStream *stream, const VtIndex *index);

typedef struct VtCodecMode {
    int threads;
    bool is_strict, conceals;
} VtCodecMode;

/* Each of the following does what its namesake in codec.h does. To drain or to close the codec, use those
 * functions directly. */
VtStatus vt_tagged_codec_open(VtTaggedCodec *tagged, VtCodecMode mode, VtError *error);
void vt_tagged_codec_open_from_pool(VtTaggedCodec *tagged);
void vt_tagged_codec_close_to_pool(VtTaggedCodec *tagged);
void vt_tagged_codec_flush(VtTaggedCodec *tagged);
void vt_tagged_codec_restart_at_idr(VtTaggedCodec *tagged);
/* Call this before sending each packet. It returns true if the packet must wait, because it is a splice or a
 * join and the codec is being emptied. The codec asks for input again once its frames have been received. */
bool vt_tagged_codec_make_way(VtTaggedCodec *tagged, int32_t number);
/* Overwrites the packet's timestamps, flags and side data. */
bool vt_tagged_codec_send(VtTaggedCodec *tagged, AVPacket *packet, int32_t number);
/* Does the same, but the packet's frame never comes out. That spares NVDEC the mapping of its surface. */
bool vt_tagged_codec_send_unseen(VtTaggedCodec *tagged, AVPacket *packet, int32_t number);
/* With a frame, `*number` becomes the number of its packet, or -1 if the frame has no valid tag. */
VtStatus vt_tagged_codec_receive(VtTaggedCodec *tagged, AVFrame *frame, VtReceived *received, int32_t *number,
                                 VtError *error);

#endif
