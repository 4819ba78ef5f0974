#include "access/indexer/audit.h"

#include "access/packets/head_reader.h"
#include "access/packets/table_check.h"

enum { SMALL_FILE_BYTES = 128 << 10, SMALL_FILE_PACKETS = 512 };
enum { MAX_FETCHED_BYTES = 32 << 20 };

static VtStatus walk_in_one_read(VtTableCheck *check, const VtVideoStream *stream, VtError *error) {
    VtSource *source = stream->container->source;
    VtHeaderParser parser;
    vt_parser_init(&parser, stream->parameters);
    int64_t file_size = vt_source_size(source);
    uint8_t *file = malloc((size_t)file_size);
    VtStatus status =
        file ? vt_source_read(source, file, 0, file_size, &file_size, error) : vt_fail_memory(error);
    for (int32_t p = 0; p < check->index->header.packet_count && status == VT_OK; p++) {
        const VtPacket *packet = vt_packet_at(check->index, p);
        VtPacketInfo info = {.is_malformed = true};
        if (packet->position >= 0 && packet->position + packet->size <= file_size)
            info = vt_parse_packet(&parser, file + packet->position, packet->size, packet->size);
        status = vt_table_check_packet(check, p, &info, error);
    }
    free(file);
    return status;
}

static VtStatus walk_heads(VtTableCheck *check, const VtVideoStream *stream, const VtInterrupt *interrupt,
                           VtError *error) {
    VtHeadReader reader;
    vt_head_reader_init(&reader, stream);
    VtStatus status = VT_OK;
    for (int32_t p = 0; p < check->index->header.packet_count && status == VT_OK; p++) {
        VtPacketInfo info;
        status = vt_poll(interrupt, error);
        if (status == VT_OK)
            status = vt_parse_head(&reader, vt_packet_at(check->index, p), &info, error);
        /* The head of a packet with several pictures shows only the first. */
        if (status == VT_OK && info.is_field)
            info.is_irregular = false;
        if (status == VT_OK)
            status = vt_table_check_packet(check, p, &info, error);
    }
    vt_head_reader_clear(&reader);
    return status;
}

static bool is_unchecked(const VtIndex *index, int32_t key) {
    return vt_packet_at(index, vt_keyframe_at(index, key)->packet)->flags & VT_PACKET_UNCHECKED;
}

static VtStatus check_keyframes(const VtAudit *audit, int32_t end, VtError *error) {
    const VtIndex *index = audit->index;
    int32_t unchecked = 0;
    for (int32_t key = audit->next_keyframe; key < end; key++)
        unchecked += is_unchecked(index, key);
    if (unchecked == 0 || unchecked > VT_MAX_AUDITED_KEYFRAMES)
        return VT_OK;
    VtHeadReader reader;
    vt_head_reader_init(&reader, audit->stream);
    VtPacketInfo info;
    VtStatus status = vt_parse_head(&reader, vt_packet_at(index, 0), &info, error);
    for (int32_t key = audit->next_keyframe; key < end && status == VT_OK; key++) {
        if (!is_unchecked(index, key))
            continue;
        status =
            vt_parse_head(&reader, vt_packet_at(index, vt_keyframe_at(index, key)->packet), &info, error);
        if (status == VT_OK)
            status = vt_check_parameter_sets(&index->header, &info, 0, error);
    }
    vt_head_reader_clear(&reader);
    return status;
}

VtAudit vt_audit(const VtVideoStream *stream, const VtIndex *index) {
    bool has_claims =
        index->header.method == VT_METHOD_TABLE && vt_parser_knows(stream->parameters->codec_id);
    return (VtAudit){.stream = stream, .index = index, .is_complete = !has_claims};
}

static bool is_small(const VtAudit *audit) {
    return vt_source_size(audit->stream->container->source) <= SMALL_FILE_BYTES &&
           audit->index->header.packet_count <= SMALL_FILE_PACKETS;
}

VtStatus vt_audit_before_read(VtAudit *audit, int32_t frame, VtError *error) {
    if (audit->is_complete || is_small(audit))
        return vt_audit_all(audit, NULL, error);
    int32_t end = vt_index_keyframe_for(audit->index, frame);
    if (end <= audit->next_keyframe || !(audit->index->all_packet_flags & VT_PACKET_UNCHECKED) ||
        audit->index->header.repeats_parameter_sets ||
        vt_source_may_be_remote(audit->stream->container->source))
        return VT_OK;
    VT_TRY(check_keyframes(audit, end, error));
    audit->next_keyframe = end;
    return VT_OK;
}

VtStatus vt_audit_all(VtAudit *audit, const VtInterrupt *interrupt, VtError *error) {
    if (audit->is_complete)
        return VT_OK;
    const VtSource *source = audit->stream->container->source;
    VtTableCheck check = vt_table_check(audit->index, vt_keyframe_at(audit->index, 0));
    if (is_small(audit) || (vt_source_is_slow(source) && vt_source_size(source) <= MAX_FETCHED_BYTES))
        VT_TRY(walk_in_one_read(&check, audit->stream, error));
    else if (!vt_source_may_be_remote(source))
        VT_TRY(walk_heads(&check, audit->stream, interrupt, error));
    audit->is_complete = true;
    return VT_OK;
}
