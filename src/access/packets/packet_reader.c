#include "access/packets/packet_reader.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

/* Reading through this many packets is about as fast as seeking. */
enum { MAX_PACKETS_SKIPPED = 32 };

/* A failed seek is tried again from this many times as many packets earlier, up to a limit. */
enum { SEEK_BACK_FACTOR = 8, MAX_SEEK_BACK = 512 };

VtPacketReader vt_packet_reader(const VtVideoStream *stream, const VtIndex *index) {
    return (VtPacketReader){.stream = stream,
                            .index = index,
                            .read_ahead = vt_read_ahead(stream->container->source),
                            .needs_demuxer = index->header.payload_offset < 0,
                            .demuxer_next = -1};
}

void vt_packet_reader_clear(VtPacketReader *reader) {
    vt_read_ahead_clear(&reader->read_ahead);
    av_packet_free(&reader->packet);
    vt_demuxer_free(reader->demuxer);
    reader->demuxer = NULL;
    reader->demuxer_next = -1;
}

/* Returns true if the reader's packet is the one that the index lists under this number. */
static bool matches_entry(const VtPacketReader *reader, int32_t number) {
    const VtPacket *entry = vt_packet_at(reader->index, number);
    const AVPacket *packet = reader->packet;
    return packet->size == entry->size &&
           (reader->index->header.method == VT_METHOD_TABLE ||
            (uint32_t)vt_hash(0, packet->data, (size_t)packet->size) == entry->hash);
}

/* The previous packet's memory is reused if the decoder has released it. */
static bool reserve_packet(AVPacket *packet, int size) {
    if (!packet->buf || !av_buffer_is_writable(packet->buf) ||
        packet->buf->size < (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE) {
        av_packet_unref(packet);
        return av_new_packet(packet, size) >= 0;
    }
    packet->size = size;
    memset(packet->data + size, 0, AV_INPUT_BUFFER_PADDING_SIZE);
    return true;
}

static VtStatus read_directly(VtPacketReader *reader, int32_t number, int32_t horizon, bool *found,
                              VtError *error) {
    const VtPacket *entry = vt_packet_at(reader->index, number), *last = vt_packet_at(reader->index, horizon);
    int64_t offset = reader->index->header.payload_offset, got;
    *found = false;
    if (entry->position < 0 ||
        entry->position + offset + entry->size > vt_source_size(reader->stream->container->source))
        return VT_OK;
    if (!reserve_packet(reader->packet, entry->size))
        return vt_fail_memory(error);
    VT_TRY(vt_read_ahead_read(&reader->read_ahead, reader->packet->data, entry->position + offset,
                              entry->size, last->position + offset + last->size, &got, error));
    *found = got == entry->size && matches_entry(reader, number);
    return VT_OK;
}

/* Reads forwards from a known place until the demuxer has given packet `number`. */
static VtStatus read_forward(VtPacketReader *reader, int32_t number, bool *found, VtError *error) {
    for (; reader->demuxer_next <= number; reader->demuxer_next++) {
        VT_TRY(vt_demuxer_next(reader->demuxer, reader->packet, error));
        if (!reader->packet->size)
            break;
    }
    *found = matches_entry(reader, number);
    return VT_OK;
}

/* An anchor is a packet that can be recognised after a seek, because it is the first to have its position.
 * Returns the last one up to `number`, or -1. */
static int32_t anchor_before(const VtIndex *index, int32_t number) {
    while (number >= 0 && (vt_packet_at(index, number)->position < 0 ||
                           (number > 0 && vt_packet_at(index, number - 1)->position ==
                                              vt_packet_at(index, number)->position)))
        number--;
    return number;
}

static VtStatus read_after_seek(VtPacketReader *reader, int32_t anchor, int32_t number, bool *found,
                                VtError *error) {
    int64_t position = vt_packet_at(reader->index, anchor)->position;
    do {
        VT_TRY(vt_demuxer_next(reader->demuxer, reader->packet, error));
        if (reader->packet->pos == position && matches_entry(reader, anchor)) {
            reader->demuxer_next = anchor + 1;
            return read_forward(reader, number, found, error);
        }
    } while (reader->packet->size && reader->packet->pos <= position);
    return VT_OK;
}

/* Returns the timestamp of the keyframe at or before a packet. */
static int64_t timestamp_before(const VtIndex *index, int32_t packet) {
    int32_t key = vt_index_keyframe_at_or_before(index, packet);
    return key >= 0 ? vt_keyframe_at(index, key)->timestamp : AV_NOPTS_VALUE;
}

static VtStatus seek_and_read(VtPacketReader *reader, int32_t number, bool *found, VtError *error) {
    const VtIndex *index = reader->index;
    int32_t anchor = anchor_before(index, number);
    bool has_own_parser = reader->demuxer->parser != NULL;
    /* The first packet after a seek may be incomplete, so each attempt starts further before the anchor. */
    for (int32_t back = has_own_parser; !*found && back < anchor && back < MAX_SEEK_BACK;
         back = SEEK_BACK_FACTOR * back + 1) {
        int32_t from = anchor_before(index, anchor - back);
        int64_t timestamp = has_own_parser || from < 0 ? AV_NOPTS_VALUE : timestamp_before(index, from);
        if (timestamp != AV_NOPTS_VALUE && vt_demuxer_seek(reader->demuxer, VT_SEEK_TIMESTAMP, timestamp))
            VT_TRY(read_after_seek(reader, anchor, number, found, error));
        if (!*found && from >= 0 && reader->demuxer->framing != VT_FRAMING_STORED &&
            vt_demuxer_seek(reader->demuxer, VT_SEEK_BYTE, vt_packet_at(index, from)->position))
            VT_TRY(read_after_seek(reader, anchor, number, found, error));
    }
    return VT_OK;
}

static VtStatus rewind_and_read(VtPacketReader *reader, int32_t number, const VtInterrupt *interrupt,
                                bool *found, VtError *error) {
    VT_TRY(vt_container_open_demuxer(reader->stream->container, reader->stream->info.stream_index,
                                     &reader->demuxer, interrupt, error));
    reader->demuxer_next = 0;
    return read_forward(reader, number, found, error);
}

static VtStatus read_by_demuxer(VtPacketReader *reader, int32_t number, const VtInterrupt *interrupt,
                                bool *found, VtError *error) {
    /* Some demuxers know the stream only once they have given its first packet. */
    if (!reader->demuxer) {
        VT_TRY(rewind_and_read(reader, 0, interrupt, found, error));
        if (number == 0)
            return VT_OK;
    }
    reader->demuxer->interrupt = interrupt;
    *found = false;
    if (reader->demuxer_next <= number && number - reader->demuxer_next <= MAX_PACKETS_SKIPPED)
        VT_TRY(read_forward(reader, number, found, error));
    if (!*found && number > MAX_PACKETS_SKIPPED)
        VT_TRY(seek_and_read(reader, number, found, error));
    return *found ? VT_OK : rewind_and_read(reader, number, interrupt, found, error);
}

VtStatus vt_read_packet(VtPacketReader *reader, int32_t number, int32_t horizon, const VtInterrupt *interrupt,
                        AVPacket **packet, VtError *error) {
    *packet = NULL;
    if (!reader->packet)
        reader->packet = av_packet_alloc();
    if (!reader->packet)
        return vt_fail_memory(error);
    bool found = false;
    if (!reader->needs_demuxer) {
        VT_TRY(read_directly(reader, number, VT_MAX(horizon, number), &found, error));
        if (!found && reader->index->header.method == VT_METHOD_TABLE)
            return VT_OK;
        reader->needs_demuxer = !found;
    }
    if (!found) {
        VtStatus status = read_by_demuxer(reader, number, interrupt, &found, error);
        if (status == VT_ERROR_OPEN || (status == VT_OK && !found))
            status = vt_fail(error, VT_ERROR_DECODE, "the file has changed since it was indexed");
        if (status != VT_OK) {
            vt_packet_reader_clear(reader);
            return status;
        }
        reader->demuxer->interrupt = NULL;
    }
    *packet = reader->packet;
    return VT_OK;
}
