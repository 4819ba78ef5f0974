#include "access/indexer/presentation.h"

#include <string.h>

#include "access/indexer/times.h"
#include "access/packets/packet_reader.h"
#include "base/error.h"
#include "base/util.h"
#include "media/bitstream/parser.h"
#include "media/container/start_time.h"

/* The messages and headers of interest come before a packet's picture. */
enum { HEAD_BYTES = 8192 };

static VtStatus inspect_packet(VtHeaderParser *headers, const VtIndex *index, const VtVideoStream *stream,
                               int32_t number, const VtInterrupt *interrupt, VtError *error) {
    const VtPacket *entry = &index->packets[number];
    if (index->header.method == VT_METHOD_TABLE) {
        uint8_t head[HEAD_BYTES];
        int64_t got;
        VT_TRY(vt_source_read(stream->container->source, head, entry->position,
                              VT_MIN(entry->size, HEAD_BYTES), &got, error));
        vt_parse_packet(headers, head, (int)got, entry->size);
        return VT_OK;
    }
    VtPacketReader reader = vt_packet_reader(stream, index);
    AVPacket *packet;
    VtStatus status = vt_read_packet(&reader, number, number, interrupt, &packet, error);
    if (status == VT_OK && packet)
        vt_parse_packet(headers, packet->data, packet->size, packet->size);
    vt_packet_reader_clear(&reader);
    return status;
}

/* Such messages often come with keyframes only, and a frame must not depend on where decoding began. So what
 * the first keyframe says applies to the whole stream. */
static VtStatus read_display(VtIndex *index, const VtVideoStream *stream, const VtInterrupt *interrupt,
                             VtError *error) {
    if (!vt_parser_finds_display_metadata(stream->parameters->codec_id))
        return VT_OK;
    VtHeaderParser headers;
    vt_parser_init(&headers, stream->parameters);
    int32_t first = index->keyframes[0].packet, parameter_set_packet = index->header.parameter_set_packet;
    VT_TRY(inspect_packet(&headers, index, stream, first, interrupt, error));
    if (parameter_set_packet >= 0 && parameter_set_packet != first)
        VT_TRY(inspect_packet(&headers, index, stream, parameter_set_packet, interrupt, error));
    memcpy(index->header.display_matrix, headers.display.matrix, sizeof headers.display.matrix);
    int transfer = headers.display.preferred_transfer;
    bool is_known = transfer != AVCOL_TRC_UNSPECIFIED && av_color_transfer_name(transfer);
    index->header.preferred_transfer = is_known ? transfer : 0;
    index->header.peak_nits = vt_peak_nits(headers.display.mastering_nits, headers.display.content_nits);
    return VT_OK;
}

VtStatus vt_index_complete(VtIndex *index, const VtVideoStream *stream, const VtDemuxer *demuxer,
                           const VtInterrupt *interrupt, VtError *error) {
    VtIndexHeader *header = &index->header;
    header->time_base_num = stream->info.time_base_num;
    header->time_base_den = stream->info.time_base_den;
    vt_correct_last_duration(index, stream);
    VtFirstFrame first = {.stream_index = stream->info.stream_index,
                          .seconds = index->pts_seconds[0],
                          .is_first_packet = index->frames[0].packet == 0};
    VT_TRY(vt_find_file_start(stream->container, demuxer, first, &header->start_seconds, interrupt, error));
    VT_TRY(read_display(index, stream, interrupt, error));
    return vt_index_derive(index, error);
}
