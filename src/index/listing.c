#include "index/listing.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"

enum { MAX_SIDE_BYTES = 256 << 20 };

bool vt_is_intra_only(enum AVCodecID codec) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec);
    /* Some versions list FFV1 so, though its frames may share entropy state. */
    return descriptor && descriptor->props & AV_CODEC_PROP_INTRA_ONLY && codec != AV_CODEC_ID_FFV1;
}

static VtStatus add_side(VtBuild *build, const AVPacketSideData *data, VtSideKind kind) {
    VtIndex *index = build->index;
    VtIndexHeader *header = &index->header;
    size_t size = (size_t)data->size;
    if (size > (size_t)(MAX_SIDE_BYTES - header->side_size))
        return vt_fail(build->error, VT_ERROR_OPEN,
                       "it changes its palette or codec set-up too often to be indexed");
    VtSide *sides =
        vt_array_reserve(index->sides, &build->side_capacity, (size_t)header->side_count + 1, sizeof *sides);
    index->sides = sides ? sides : index->sides;
    uint8_t *bytes =
        vt_array_reserve(index->side_bytes, &build->side_byte_capacity, (size_t)header->side_size + size, 1);
    index->side_bytes = bytes ? bytes : index->side_bytes;
    if (!sides || !bytes)
        return vt_fail_memory(build->error);
    memcpy(bytes + header->side_size, data->data, size);
    sides[header->side_count++] = (VtSide){header->packet_count, kind, header->side_size, (int32_t)size};
    header->side_size += (int32_t)size;
    return VT_OK;
}

static VtStatus add_sides(VtBuild *build, const AVPacket *packet) {
    const AVCodecParameters *parameters = build->stream->parameters;
    for (int i = 0; i < packet->side_data_elems; i++) {
        const AVPacketSideData *data = &packet->side_data[i];
        if (data->size <= 0)
            continue;
        if (data->type == AV_PKT_DATA_PALETTE) {
            VT_TRY(add_side(build, data, VT_SIDE_PALETTE));
        } else if (data->type == AV_PKT_DATA_NEW_EXTRADATA) {
            bool repeats = build->index->header.side_count == 0 &&
                           (size_t)data->size == (size_t)parameters->extradata_size &&
                           memcmp(data->data, parameters->extradata, (size_t)data->size) == 0;
            build->needs_counting |= !repeats;
            if (!repeats)
                VT_TRY(add_side(build, data, VT_SIDE_EXTRADATA));
        }
    }
    return VT_OK;
}

VtStatus vt_list_reserve(VtBuild *build, size_t count) {
    VtIndex *index = build->index;
    VtPacket *packets = vt_array_reserve(index->packets, &build->packet_capacity, count, sizeof *packets);
    index->packets = packets ? packets : index->packets;
    VtListed *listed = vt_array_reserve(build->listed, &build->listed_capacity, count, sizeof *listed);
    build->listed = listed ? listed : build->listed;
    return packets && listed ? VT_OK : vt_fail_memory(build->error);
}

VtStatus vt_list_packet(VtBuild *build, const AVPacket *packet) {
    int32_t count = build->index->header.packet_count;
    VT_TRY(vt_stream_check_length(build->stream, (int64_t)count + 1, build->error));
    if (count % 256 == 0)
        VT_TRY(vt_poll(build->interrupt, build->error));
    if (packet->size >= INT32_MAX / 2)
        return vt_fail(build->error, VT_ERROR_OPEN, "it claims a packet of %d bytes", packet->size);
    VT_TRY(vt_list_reserve(build, (size_t)count + 1));
    VT_TRY(add_sides(build, packet));
    bool key = packet->flags & AV_PKT_FLAG_KEY;
    build->index->packets[count] = (VtPacket){
        .position = packet->pos >= 0 && packet->pos < INT64_MAX / 2 ? packet->pos : -1,
        .size = packet->size,
        .frame = -1,
        .flags = (key ? VT_PACKET_KEY : 0) | (packet->flags & AV_PKT_FLAG_DISCARD ? VT_PACKET_DISCARD : 0),
    };
    build->listed[count] = (VtListed){packet->pts,   packet->dts,
                                      packet->pts,   (int32_t)av_clip64(packet->duration, 0, INT32_MAX),
                                      .shown = true, .clean = key};
    build->index->header.packet_count++;
    return VT_OK;
}

VtStatus vt_list_size(VtBuild *build, const VtTraits *traits) {
    const AVCodecParameters *parameters = build->stream->parameters;
    if (parameters->width == 0 ||
        (parameters->width == traits->width && parameters->height == traits->height)) {
        build->index->header.width = traits->width;
        build->index->header.height = traits->height;
    }
    return vt_stream_check_size(build->stream, traits->width, traits->height, build->error);
}

void vt_list_reordering(VtBuild *build, const VtInspector *inspector, const VtTraits *traits) {
    if (inspector->syntax.codec == AV_CODEC_ID_HEVC)
        build->safe_reordering =
            traits->discards ? 0 : VT_MIN(build->safe_reordering, inspector->syntax.declared_reordering);
}

bool vt_begins_open_edit(const VtBuild *build, int32_t key, const VtTraits *traits) {
    const VtPacket *packets = build->index->packets;
    return key > 0 && traits->clean && !traits->closed && packets[key].flags & VT_PACKET_DISCARD &&
           (build->listed[key].pts <= build->listed[key - 1].pts ||
            packets[key].position <= packets[key - 1].position);
}

void vt_list_first_packet(VtBuild *build, const uint8_t *data, int size) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    if (codec == AV_CODEC_ID_H264)
        build->index->header.x264_build = vt_syntax_x264_build(data, size);
    /* MPEG-4 names its encoder, whose quirks FFmpeg imitates, only there. Other codecs may do likewise. */
    if (codec == AV_CODEC_ID_MPEG4 || codec == AV_CODEC_ID_MJPEG ||
        !(vt_syntax_is_known(codec) || vt_is_intra_only(codec)))
        build->index->header.primer = 0;
}
