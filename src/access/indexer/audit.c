#include "access/indexer/audit.h"

#include "access/packets/head_reader.h"
#include "access/packets/packet_reader.h"
#include "access/packets/table_check.h"

enum { SMALL_FILE_BYTES = 128 << 10, SMALL_FILE_PACKETS = 512, MAX_UNCHECKED_KEYFRAMES = 1024 };

typedef struct Walk {
    VtHeaderParser parser;
    VtTableCheck check;
} Walk;

/* `data` is NULL if the file ends before the packet does. */
static VtStatus check_packet(Walk *walk, int32_t number, const uint8_t *data, VtError *error) {
    int size = data ? walk->check.index->packets[number].size : 0;
    VtPacketInfo info = vt_parse_packet(&walk->parser, data, size, size);
    return vt_table_check_packet(&walk->check, number, &info, error);
}

/* The file is taken in one read. */
static VtStatus walk_small_file(Walk *walk, VtSource *source, VtError *error) {
    const VtIndex *index = walk->check.index;
    int64_t size = vt_source_size(source);
    uint8_t *file = malloc((size_t)size);
    VtStatus status = file ? vt_source_read(source, file, 0, size, &size, error) : vt_fail_memory(error);
    for (int32_t p = 0; p < index->header.packet_count && status == VT_OK; p++) {
        const VtPacket *packet = &index->packets[p];
        bool is_whole = packet->position >= 0 && packet->position + packet->size <= size;
        status = check_packet(walk, p, is_whole ? file + packet->position : NULL, error);
    }
    free(file);
    return status;
}

static VtStatus walk_stream(Walk *walk, const VtVideoStream *stream, const VtInterrupt *interrupt,
                            VtError *error) {
    VtPacketReader reader = vt_packet_reader(stream, walk->check.index);
    int32_t last = walk->check.index->header.packet_count - 1;
    VtStatus status = VT_OK;
    for (int32_t p = 0; p <= last && status == VT_OK; p++) {
        AVPacket *packet = NULL;
        status = vt_poll(interrupt, error);
        if (status == VT_OK)
            status = vt_read_packet(&reader, p, last, interrupt, &packet, error);
        if (status == VT_OK)
            status = check_packet(walk, p, packet ? packet->data : NULL, error);
    }
    vt_packet_reader_clear(&reader);
    return status;
}

static bool is_unchecked(const VtIndex *index, int32_t key) {
    return index->packets[index->keyframes[key].packet].flags & VT_PACKET_UNCHECKED;
}

static VtStatus check_keyframes(const VtVideoStream *stream, const VtIndex *index, VtError *error) {
    int32_t unchecked = 0;
    for (int32_t key = 0; key < index->header.keyframe_count; key++)
        unchecked += is_unchecked(index, key);
    if (unchecked == 0 || unchecked > MAX_UNCHECKED_KEYFRAMES || index->header.repeats_parameter_sets)
        return VT_OK;
    VtHeadReader reader;
    vt_head_reader_init(&reader, stream);
    VtPacketInfo info;
    VtStatus status = vt_parse_head(&reader, &index->packets[0], &info, error);
    for (int32_t key = 0; key < index->header.keyframe_count && status == VT_OK; key++) {
        if (!is_unchecked(index, key))
            continue;
        status = vt_parse_head(&reader, &index->packets[index->keyframes[key].packet], &info, error);
        if (status == VT_OK)
            status = vt_check_parameter_sets(&index->header, &info, 0, error);
    }
    vt_head_reader_clear(&reader);
    return status;
}

VtStatus vt_audit_table(const VtVideoStream *stream, const VtIndex *index, VtAudit audit,
                        const VtInterrupt *interrupt, VtError *error) {
    VtSource *source = stream->container->source;
    if (index->header.method != VT_METHOD_TABLE ||
        !vt_codec_has_picture_order_count(stream->parameters->codec_id))
        return VT_OK;
    bool is_small =
        vt_source_size(source) <= SMALL_FILE_BYTES && index->header.packet_count <= SMALL_FILE_PACKETS;
    if (!is_small && audit != VT_AUDIT_FULL)
        return vt_source_is_slow(source) ? VT_OK : check_keyframes(stream, index, error);
    Walk walk = {.check = vt_table_check(index, &index->keyframes[0])};
    vt_parser_init(&walk.parser, stream->parameters);
    return is_small ? walk_small_file(&walk, source, error) : walk_stream(&walk, stream, interrupt, error);
}
