#include "access/indexer/builder.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"

enum { MAX_SIDE_DATA_BYTES = 256 << 20, PACKETS_BETWEEN_POLLS = 256 };

bool vt_is_intra_only(enum AVCodecID codec) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec);
    /* Some versions of FFmpeg list FFV1 as intra-only, although its frames may share entropy state. */
    return descriptor && descriptor->props & AV_CODEC_PROP_INTRA_ONLY && codec != AV_CODEC_ID_FFV1;
}

static VtStatus add_side_data(VtIndexBuilder *build, const AVPacketSideData *data, VtSideDataKind kind) {
    VtIndex *index = build->index;
    VtIndexHeader *header = &index->header;
    size_t size = data->size;
    if (size > (size_t)(MAX_SIDE_DATA_BYTES - header->side_data_size))
        return vt_fail(build->error, VT_ERROR_OPEN,
                       "it changes its palette or codec set-up too often to be indexed");
    VtSideData *side_data = vt_array_reserve(index->side_data, &build->side_data_capacity,
                                             (size_t)header->side_data_count + 1, sizeof *side_data);
    index->side_data = side_data ? side_data : index->side_data;
    uint8_t *bytes = vt_array_reserve(index->side_data_bytes, &build->side_data_byte_capacity,
                                      (size_t)header->side_data_size + size, 1);
    index->side_data_bytes = bytes ? bytes : index->side_data_bytes;
    if (!side_data || !bytes)
        return vt_fail_memory(build->error);
    memcpy(bytes + header->side_data_size, data->data, size);
    side_data[header->side_data_count++] =
        (VtSideData){header->packet_count, kind, header->side_data_size, (int32_t)size};
    header->side_data_size += (int32_t)size;
    return VT_OK;
}

static VtStatus add_all_side_data(VtIndexBuilder *build, const AVPacket *packet) {
    const AVCodecParameters *parameters = build->stream->parameters;
    for (int i = 0; i < packet->side_data_elems; i++) {
        const AVPacketSideData *data = &packet->side_data[i];
        if (data->size == 0)
            continue;
        if (data->type == AV_PKT_DATA_PALETTE) {
            VT_TRY(add_side_data(build, data, VT_SIDE_DATA_PALETTE));
        } else if (data->type == AV_PKT_DATA_NEW_EXTRADATA) {
            bool repeats = build->index->header.side_data_count == 0 &&
                           data->size == (size_t)parameters->extradata_size &&
                           memcmp(data->data, parameters->extradata, data->size) == 0;
            build->has_new_extradata |= !repeats;
            if (!repeats)
                VT_TRY(add_side_data(build, data, VT_SIDE_DATA_EXTRADATA));
        }
    }
    return VT_OK;
}

VtStatus vt_list_reserve(VtIndexBuilder *build, size_t count) {
    VtIndex *index = build->index;
    VtPacket *packets = vt_array_reserve(index->packets, &build->packet_capacity, count, sizeof *packets);
    index->packets = packets ? packets : index->packets;
    VtPacketRecord *records =
        vt_array_reserve(build->records, &build->record_capacity, count, sizeof *records);
    build->records = records ? records : build->records;
    return packets && records ? VT_OK : vt_fail_memory(build->error);
}

VtStatus vt_list_packet(VtIndexBuilder *build, const AVPacket *packet) {
    int32_t count = build->index->header.packet_count;
    VT_TRY(vt_check_frame_count((int64_t)count + 1, build->max_frames, build->error));
    if (count % PACKETS_BETWEEN_POLLS == 0)
        VT_TRY(vt_poll(build->interrupt, build->error));
    if (packet->size >= INT32_MAX / 2)
        return vt_fail(build->error, VT_ERROR_OPEN, "it claims a packet of %d bytes", packet->size);
    VT_TRY(vt_list_reserve(build, (size_t)count + 1));
    VT_TRY(add_all_side_data(build, packet));
    bool key = packet->flags & AV_PKT_FLAG_KEY;
    build->index->packets[count] = (VtPacket){
        .position = packet->pos >= 0 && packet->pos < INT64_MAX / 2 ? packet->pos : -1,
        .size = packet->size,
        .frame = -1,
        .flags = (key ? VT_PACKET_KEY : 0) | (packet->flags & AV_PKT_FLAG_DISCARD ? VT_PACKET_DISCARD : 0) |
                 (packet->flags & AV_PKT_FLAG_CORRUPT ? VT_PACKET_DAMAGED : 0),
    };
    build->records[count] = (VtPacketRecord){.pts = packet->pts,
                                             .dts = packet->dts,
                                             .display_order = packet->pts,
                                             .duration = (int32_t)av_clip64(packet->duration, 0, INT32_MAX),
                                             .has_output = true,
                                             .is_random_access = key};
    build->index->header.packet_count++;
    return VT_OK;
}

VtStatus vt_list_size(VtIndexBuilder *build, const VtPacketInfo *info) {
    const AVCodecParameters *parameters = build->stream->parameters;
    if (parameters->width == 0 || (parameters->width == info->width && parameters->height == info->height)) {
        build->index->header.width = info->width;
        build->index->header.height = info->height;
    }
    return vt_check_picture_size(info->width, info->height, build->stream->max_pixels, build->error);
}

void vt_list_reordering(VtIndexBuilder *build, const VtPacketInfo *info, bool is_first) {
    if (build->stream->parameters->codec_id == AV_CODEC_ID_HEVC && info->width > 0)
        build->safe_reordering = info->drops_prior_pictures && !is_first
                                     ? 0
                                     : VT_MIN(build->safe_reordering, info->max_num_reorder);
}

void vt_list_initial_sets(VtIndexBuilder *build, int32_t number, const VtPacketInfo *info) {
    VtIndexHeader *header = &build->index->header;
    header->sequence_hash = info->sequence_hash;
    header->pps_hash = info->pps_hash;
    if (header->parameter_set_packet < 0)
        header->parameter_set_packet = number;
}

bool vt_begins_open_edit(const VtIndexBuilder *build, int32_t key, const VtPacketInfo *info) {
    const VtPacket *packets = build->index->packets;
    return key > 0 && info->is_random_access && !info->is_idr && packets[key].flags & VT_PACKET_DISCARD &&
           (build->records[key].pts <= build->records[key - 1].pts ||
            packets[key].position <= packets[key - 1].position);
}

void vt_list_first_packet(VtIndexBuilder *build, int32_t number, const uint8_t *data, int size) {
    enum AVCodecID codec = build->stream->parameters->codec_id;
    if (codec == AV_CODEC_ID_H264)
        build->index->header.x264_build = vt_parse_x264_build(data, size);
    /* MPEG-4 names its encoder only in the first packet, and FFmpeg imitates that encoder's quirks. Other
     * codecs may do likewise. */
    if (codec == AV_CODEC_ID_MPEG4 || codec == AV_CODEC_ID_MJPEG ||
        !(vt_parser_knows(codec) || vt_is_intra_only(codec)))
        build->index->header.parameter_set_packet = number;
}
