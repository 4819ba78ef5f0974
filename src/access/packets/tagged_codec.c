#include "access/packets/tagged_codec.h"

#include <string.h>

#include "media/bitstream/parser.h"

/* The packet's number is in a tag's low bits, and the epoch is above them. */
enum { EPOCH_SHIFT = 32 };

VtTaggedCodec vt_tagged_codec(const VtVideoStream *stream, const VtIndex *index, VtCounters *counters) {
    return (VtTaggedCodec){.stream = stream, .index = index, .counters = counters, .last_sent = -1};
}

VtCodecConfig vt_indexed_codec_config(const VtVideoStream *stream, const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    VtCodecConfig config = vt_codec_config(stream->parameters);
    config.max_pixels = stream->max_pixels;
    config.reorder_depth = header->reorder_depth;
    config.x264_build = header->x264_build;
    /* A counted stream may be a join of streams that prefer different ones. */
    config.preferred_transfer = header->method == VT_METHOD_COUNTED ? 0 : header->preferred_transfer;
    /* Approximate frames would not match the hashes of a count. */
    config.is_approximate = stream->is_approximate && header->method != VT_METHOD_COUNTED;
    /* A scan keeps its method only if its first frame passes this test. Earlier formats did not test. */
    config.has_exact_slice_ends = header->method == VT_METHOD_SCANNED && header->pps_hash;
    config.width = header->width;
    config.height = header->height;
    return config;
}

static VtCodecConfig config_of(const VtTaggedCodec *tagged) {
    VtCodecConfig config = vt_indexed_codec_config(tagged->stream, tagged->index);
    config.outputs_all_frames = tagged->outputs_all_frames;
    config.gpu = tagged->gpu;
    config.format_hash = tagged->format.hash;
    config.reference_frames = tagged->format.max_num_ref_frames;
    return config;
}

VtStatus vt_tagged_codec_open(VtTaggedCodec *tagged, VtCodecMode mode, VtError *error) {
    VtCodecConfig config = config_of(tagged);
    config.threads = mode.threads;
    config.is_strict = mode.is_strict;
    config.conceals = mode.conceals;
    tagged->is_draining_for_splice = false;
    tagged->epoch = 0;
    tagged->owes_extradata = false;
    tagged->last_sent = -1;
    return vt_codec_open(&tagged->codec, &config, error);
}

void vt_tagged_codec_open_from_pool(VtTaggedCodec *tagged) {
    VtCodecConfig config = config_of(tagged);
    tagged->last_sent = -1;
    tagged->is_draining_for_splice = false;
    vt_codec_open_from_pool(&tagged->codec, &config, &tagged->epoch);
    const AVCodecParameters *parameters = config.parameters;
    tagged->owes_extradata = tagged->codec.context && parameters->extradata_size > 0 &&
                             vt_codec_has_picture_order_count(parameters->codec_id);
}

void vt_tagged_codec_close_to_pool(VtTaggedCodec *tagged) {
    /* A decoder that has taken side data no longer matches its configuration. */
    if (tagged->index->header.side_data_count > 0) {
        vt_codec_close(&tagged->codec);
        return;
    }
    vt_tagged_codec_restart_at_idr(tagged);
    vt_codec_close_to_pool(&tagged->codec, tagged->epoch);
}

/* A codec that has had no input holds no old frames, and keeps its epoch. */
static void begin_epoch(VtTaggedCodec *tagged) {
    if (tagged->codec.has_input)
        tagged->epoch = tagged->epoch % (INT32_MAX - 1) + 1;
    tagged->last_sent = -1;
    tagged->is_draining_for_splice = false;
}

void vt_tagged_codec_flush(VtTaggedCodec *tagged) {
    begin_epoch(tagged);
    vt_codec_flush(&tagged->codec);
}

void vt_tagged_codec_restart_at_idr(VtTaggedCodec *tagged) {
    begin_epoch(tagged);
    vt_codec_restart_at_idr(&tagged->codec);
}

bool vt_tagged_codec_make_way(VtTaggedCodec *tagged, int32_t number) {
    /* Newer versions of FFmpeg would give the colour tags of a join to the untagged frames that they still
     * hold. Only a scanned index promises that a join needs nothing before it. */
    uint32_t breaks =
        VT_PACKET_SPLICE | (tagged->index->header.method == VT_METHOD_SCANNED ? VT_PACKET_JOIN : 0);
    if (!(vt_packet_at(tagged->index, number)->flags & breaks) || !tagged->codec.has_input)
        return false;
    vt_codec_drain(&tagged->codec);
    tagged->is_draining_for_splice = true;
    return true;
}

static bool attach(AVPacket *packet, enum AVPacketSideDataType type, const uint8_t *bytes, size_t size) {
    uint8_t *data = av_packet_new_side_data(packet, type, size);
    if (data)
        memcpy(data, bytes, size);
    return data != NULL;
}

/* Attaches the latest side data of each kind that the decoder has not seen. */
static bool attach_side_data(const VtTaggedCodec *tagged, AVPacket *packet, int32_t number) {
    static const enum AVPacketSideDataType types[VT_SIDE_DATA_KIND_COUNT] = {AV_PKT_DATA_NEW_EXTRADATA,
                                                                             AV_PKT_DATA_PALETTE};
    const VtIndex *index = tagged->index;
    av_packet_free_side_data(packet);
    for (int kind = 0; kind < VT_SIDE_DATA_KIND_COUNT; kind++) {
        const VtSideData *side = vt_index_side_data(index, (VtSideDataKind)kind, tagged->last_sent, number);
        if (side && !attach(packet, types[kind], index->side_data_bytes + side->offset, (size_t)side->size))
            return false;
    }
    const AVCodecParameters *parameters = tagged->stream->parameters;
    if (!tagged->owes_extradata || av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL))
        return true;
    return attach(packet, AV_PKT_DATA_NEW_EXTRADATA, parameters->extradata,
                  (size_t)parameters->extradata_size);
}

static bool send_with_flags(VtTaggedCodec *tagged, AVPacket *packet, int32_t number, int flags) {
    bool attached = attach_side_data(tagged, packet, number);
    tagged->owes_extradata = false;
    packet->pts = tagged->epoch << EPOCH_SHIFT | number;
    packet->dts = AV_NOPTS_VALUE;
    packet->duration = 0;
    packet->flags =
        flags | (vt_packet_at(tagged->index, number)->flags & VT_PACKET_KEY ? AV_PKT_FLAG_KEY : 0);
    tagged->last_sent = number;
    tagged->counters->frames_decoded++;
    return attached && vt_codec_send(&tagged->codec, packet);
}

bool vt_tagged_codec_send(VtTaggedCodec *tagged, AVPacket *packet, int32_t number) {
    return send_with_flags(tagged, packet, number, 0);
}

bool vt_tagged_codec_send_unseen(VtTaggedCodec *tagged, AVPacket *packet, int32_t number) {
    return send_with_flags(tagged, packet, number, AV_PKT_FLAG_DISCARD);
}

static bool is_from_earlier_epoch(const VtTaggedCodec *tagged, const AVFrame *frame) {
    return tagged->epoch > 0 && frame->pts >= 0 && frame->pts >> EPOCH_SHIFT != tagged->epoch;
}

VtStatus vt_tagged_codec_receive(VtTaggedCodec *tagged, AVFrame *frame, VtReceived *received, int32_t *number,
                                 VtError *error) {
    do
        VT_TRY(vt_codec_receive(&tagged->codec, frame, received, error));
    while (*received == VT_RECEIVED_FRAME && is_from_earlier_epoch(tagged, frame));
    if (*received == VT_RECEIVED_END && tagged->is_draining_for_splice) {
        vt_tagged_codec_flush(tagged);
        *received = VT_RECEIVED_NOTHING;
    }
    int64_t tag = frame->pts >= 0 ? frame->pts - (tagged->epoch << EPOCH_SHIFT) : -1;
    *number = tag >= 0 && tag <= tagged->last_sent ? (int32_t)tag : -1;
    return VT_OK;
}
