#include "access/packets/head_reader.h"

#include "base/util.h"

/* The start of a packet is read in growing steps, until it covers the header of the first slice. */
enum { HEAD_SIZE = 128, HEAD_GROWTH = 8, SLICE_HEADER_BYTES = 64, READ_AHEAD = 8192 };

void vt_head_reader_init(VtHeadReader *reader, const VtVideoStream *stream) {
    vt_parser_init(&reader->parser, stream->parameters);
    reader->read_ahead = vt_read_ahead(stream->container->source);
    reader->data = NULL;
    reader->capacity = 0;
}

void vt_head_reader_clear(VtHeadReader *reader) {
    vt_read_ahead_clear(&reader->read_ahead);
    free(reader->data);
}

static VtStatus read_bytes(VtHeadReader *reader, int64_t position, int64_t size, VtError *error) {
    uint8_t *data = vt_array_reserve(reader->data, &reader->capacity, (size_t)size, 1);
    if (!data)
        return vt_fail_memory(error);
    reader->data = data;
    int64_t got;
    VT_TRY(vt_read_ahead_read(&reader->read_ahead, data, position, size, position + READ_AHEAD, &got, error));
    reader->size = (int)got;
    return VT_OK;
}

/* The index of a VP9 superframe comes at its end. */
static int64_t first_read_size(const VtHeadReader *reader, const VtPacket *packet) {
    return reader->parser.codec == AV_CODEC_ID_VP9 ? packet->size : HEAD_SIZE;
}

VtSpan vt_span_of_heads(const VtHeadReader *reader, const VtPacket *first, int32_t count) {
    const VtPacket *last = first + count - 1;
    return (VtSpan){first->position, last->position + VT_MAX(first_read_size(reader, last), READ_AHEAD)};
}

VtStatus vt_parse_head(VtHeadReader *reader, const VtPacket *packet, VtPacketInfo *info, VtError *error) {
    int64_t left = VT_MAX(vt_source_size(reader->read_ahead.source) - packet->position, 0);
    int64_t available = VT_MIN(packet->size, left);
    VtHeaderParser before = reader->parser;
    for (int64_t size = VT_MIN(available, first_read_size(reader, packet));;
         size = VT_MIN(available, HEAD_GROWTH * size)) {
        VT_TRY(read_bytes(reader, packet->position, size, error));
        *info = vt_parse_packet(&reader->parser, reader->data, reader->size, packet->size);
        bool has_slice = info->has_output || info->slice_offset > 0;
        if (size == available || info->is_malformed ||
            (has_slice && info->slice_offset + SLICE_HEADER_BYTES < size))
            break;
        memcpy(&reader->parser, &before, sizeof before);
    }
    info->is_malformed |= available < packet->size;
    return VT_OK;
}

/* Such a unit is only a header. The end of any other packet does not parse as one. */
VtStatus vt_parse_tail(VtHeadReader *reader, const VtPacket *packet, VtError *error) {
    enum { NAL_HEADER_BYTES = 2 };
    int size = VT_MIN(reader->parser.length_size + NAL_HEADER_BYTES, packet->size);
    VT_TRY(read_bytes(reader, packet->position + packet->size - size, size, error));
    vt_parse_packet(&reader->parser, reader->data, reader->size, reader->size);
    return VT_OK;
}
