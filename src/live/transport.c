#include "live/transport.h"

#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"

enum { PID_MASK = 0x1FFF, LENGTH_MASK = 0xFFF, CRC_BYTES = 4, TICKS_PER_SECOND = 90000 };
/* Tables repeat several times a second. */
enum { MAX_TABLES_WITHOUT_VIDEO = 64, MAX_MEGABYTES_WITHOUT_TABLES = 32 };

/* ---- Finding the packets ---- */

/* Blu-ray and AVCHD put a time before each packet, and DVB may put an error correction code after it. */
static const int strides[] = {VT_TS_PACKET_BYTES, 192, 204};
enum { LONGEST_STRIDE = 204, PACKETS_IN_A_ROW = 4 };

static bool syncs_repeat(const uint8_t *data, int offset, int end, int stride) {
    for (int at = offset; at < end; at += stride)
        if (data[at] != VT_TS_SYNC_BYTE)
            return false;
    return offset < end;
}

int vt_find_transport_packet(const uint8_t *data, int size, int *stride) {
    for (int offset = 0; offset < size; offset++) {
        for (size_t i = 0; i < VT_COUNT_OF(strides); i++) {
            /* Two tables and one small picture are all that a sender need begin with. */
            int last = offset + strides[i] * (PACKETS_IN_A_ROW - (offset == 0 ? 2 : 1));
            if (last < size && syncs_repeat(data, offset, last + 1, strides[i])) {
                *stride = strides[i];
                return offset;
            }
        }
    }
    return -1;
}

bool vt_may_begin_transport_stream(const uint8_t *data, int size) {
    for (int offset = 0; offset < LONGEST_STRIDE; offset++)
        for (size_t i = 0; i < VT_COUNT_OF(strides); i++)
            if (syncs_repeat(data, offset, size, strides[i]))
                return true;
    return size < LONGEST_STRIDE;
}

static VtStatus find_packets(VtTransport *transport, VtLiveInput *input, VtError *error) {
    VtPipe *pipe = &input->pipe;
    for (;;) {
        int size = (int)VT_MIN(pipe->end - transport->position, INT_MAX);
        int offset = size > 0 ? vt_find_transport_packet(vt_pipe_at(pipe, transport->position), size,
                                                         &transport->stride)
                              : -1;
        if (offset >= 0 || pipe->has_ended) {
            transport->position = offset >= 0 ? transport->position + offset : pipe->end;
            return VT_OK;
        }
        transport->position =
            VT_MAX(transport->position, pipe->end - (int64_t)LONGEST_STRIDE * PACKETS_IN_A_ROW);
        vt_pipe_discard_before(pipe, transport->position);
        VT_TRY(vt_input_receive(input, pipe->end + 1, error));
    }
}

/* ---- Tables ---- */

static enum AVCodecID codec_of(int stream_type) {
    switch (stream_type) {
    case 0x01:
    case 0x02: return AV_CODEC_ID_MPEG2VIDEO;
    case 0x10: return AV_CODEC_ID_MPEG4;
    case 0x1B: return AV_CODEC_ID_H264;
    case 0x24: return AV_CODEC_ID_HEVC;
    default: return AV_CODEC_ID_NONE;
    }
}

static bool is_map_pid(const VtTransport *transport, unsigned pid) {
    for (int i = 0; i < transport->program_count; i++)
        if (transport->map_pids[i] == pid)
            return true;
    return false;
}

static void read_association(VtTransport *transport, const uint8_t *section, int size) {
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 4 };
    transport->program_count = 0;
    for (int at = HEADER_BYTES; at + ENTRY_BYTES <= size; at += ENTRY_BYTES)
        if (AV_RB16(section + at)) /* program_number */
            transport->map_pids[transport->program_count++] = AV_RB16(section + at + 2) & PID_MASK;
}

static void choose_stream(VtTransport *transport, unsigned pid, enum AVCodecID codec) {
    if (pid == transport->pid && codec == transport->codec)
        return;
    transport->pid = pid;
    transport->codec = codec;
    transport->has_packet = transport->is_in_unit = false;
    transport->news.begins_stream = true;
}

/* The first program that has video is followed, for as long as it exists. */
static void read_map(VtTransport *transport, unsigned map_pid, const uint8_t *section, int size) {
    enum { HEADER_BYTES = 12, ENTRY_BYTES = 5 };
    if (size < HEADER_BYTES)
        return;
    unsigned program_number = AV_RB16(section + 3);
    bool is_another = map_pid != transport->map_pid || program_number != transport->program_number;
    if (transport->codec && is_another && transport->program_count > 1 &&
        is_map_pid(transport, transport->map_pid))
        return;
    for (int at = HEADER_BYTES + (AV_RB16(section + 10) & LENGTH_MASK); at + ENTRY_BYTES <= size;
         at += ENTRY_BYTES + (AV_RB16(section + at + 3) & LENGTH_MASK)) {
        if (codec_of(section[at])) {
            transport->map_pid = map_pid;
            transport->program_number = program_number;
            choose_stream(transport, AV_RB16(section + at + 1) & PID_MASK, codec_of(section[at]));
            return;
        }
    }
    transport->tables_without_video += !transport->codec;
}

/* Of a section that is longer than its packet, only the start is read, which is where video is listed. */
static void read_table(VtTransport *transport, unsigned pid, const uint8_t *payload, int size) {
    enum { ASSOCIATION = 0, MAP = 2, BYTES_BEFORE_LENGTH = 3 };
    const uint8_t *section = payload + 1 + payload[0]; /* pointer_field */
    size -= 1 + payload[0];
    if (size < BYTES_BEFORE_LENGTH)
        return;
    int length = BYTES_BEFORE_LENGTH + (AV_RB16(section + 1) & LENGTH_MASK);
    if (length <= size && av_crc(av_crc_get_table(AV_CRC_32_IEEE), UINT32_MAX, section, (size_t)length))
        return;
    size = VT_MIN(size, length - CRC_BYTES);
    if (pid == VT_TS_PAT_PID && section[0] == ASSOCIATION)
        read_association(transport, section, size);
    else if (section[0] == MAP)
        read_map(transport, pid, section, size);
}

/* ---- The video ---- */

static double read_time(const uint8_t *field) {
    int64_t ticks =
        (int64_t)(field[0] >> 1 & 7) << 30 | (AV_RB16(field + 1) >> 1) << 15 | AV_RB16(field + 3) >> 1;
    return (double)ticks / TICKS_PER_SECOND;
}

/* Moves the chunk past the header of a PES packet, or returns false. */
static bool read_unit_header(VtTransport *transport, VtChunk *chunk) {
    enum { BYTES_BEFORE_LENGTH = 6, FIXED_BYTES = 9, TIME_BYTES = 5, HAS_PTS = 0x80, HAS_DTS = 0x40 };
    const uint8_t *header = chunk->data;
    if (chunk->size < FIXED_BYTES || AV_RB24(header) != 1 || FIXED_BYTES + header[8] > chunk->size)
        return false;
    int size = FIXED_BYTES + header[8], length = AV_RB16(header + 4);
    bool has_pts = header[7] & HAS_PTS && header[8] >= TIME_BYTES;
    bool has_dts = header[7] & HAS_DTS && header[8] >= 2 * TIME_BYTES;
    chunk->pts_seconds = has_pts ? read_time(header + FIXED_BYTES) : NAN;
    chunk->dts_seconds = has_dts ? read_time(header + FIXED_BYTES + TIME_BYTES) : NAN;
    transport->unit_bytes_left = length ? BYTES_BEFORE_LENGTH + length - size : -1;
    chunk->data += size;
    chunk->size -= size;
    return true;
}

static void note_loss(VtTransport *transport) {
    transport->news.follows_loss = true;
    transport->is_in_unit = false;
}

/* Returns false for a packet that only repeats the one before. */
static bool follow_counter(VtTransport *transport, const uint8_t *data, VtTransportPacket packet) {
    unsigned before = vt_parse_transport_header(transport->last_packet).continuity_counter;
    unsigned step = (packet.continuity_counter - before) % VT_TS_COUNTER_MODULUS;
    if (transport->has_packet) {
        int offset = packet.payload_offset;
        if (step == 0 && transport->counts &&
            memcmp(data + offset, transport->last_packet + offset, (size_t)(VT_TS_PACKET_BYTES - offset)) ==
                0)
            return false;
        if (step > 1 || (step == 0 && transport->counts))
            note_loss(transport);
        transport->counts |= step == 1;
    }
    memcpy(transport->last_packet, data, VT_TS_PACKET_BYTES);
    transport->has_packet = true;
    return true;
}

static void read_video(VtTransport *transport, const uint8_t *data, VtTransportPacket packet,
                       VtChunk *result) {
    if (!follow_counter(transport, data, packet))
        return;
    VtChunk chunk = {data + packet.payload_offset, VT_TS_PACKET_BYTES - packet.payload_offset,
                     .begins_unit = packet.payload_unit_start_indicator};
    if (chunk.begins_unit && read_unit_header(transport, &chunk))
        transport->is_in_unit = true;
    else if (chunk.begins_unit)
        note_loss(transport);
    if (!transport->is_in_unit)
        return;
    /* Some muxers give only the low bits of a length that is too large, so it cuts nothing off. */
    if (transport->unit_bytes_left >= 0)
        transport->unit_bytes_left -= chunk.size;
    chunk.ends_unit =
        transport->unit_bytes_left == 0 || (transport->unit_bytes_left < 0 && packet.is_stuffed);
    chunk.follows_loss = transport->news.follows_loss;
    chunk.follows_garbage = transport->news.follows_garbage;
    chunk.begins_stream = transport->news.begins_stream;
    transport->news = (VtChunk){0};
    *result = chunk;
}

/* ---- Reading ---- */

static VtStatus check_has_video(const VtTransport *transport, bool has_ended, VtError *error) {
    if (transport->codec)
        return VT_OK;
    if (transport->tables_without_video > (has_ended ? 0 : MAX_TABLES_WITHOUT_VIDEO))
        return vt_fail(error, VT_ERROR_NO_VIDEO, "it has no video stream of H.264, HEVC, MPEG-2 or MPEG-4");
    if (has_ended || transport->position > (int64_t)MAX_MEGABYTES_WITHOUT_TABLES << 20)
        return vt_fail(error, VT_ERROR_OPEN, "it has no tables (PAT and PMT) that list its streams");
    return VT_OK;
}

VtStatus vt_transport_read(VtTransport *transport, VtLiveInput *input, VtChunk *chunk, bool *has_ended,
                           VtError *error) {
    VtPipe *pipe = &input->pipe;
    *chunk = (VtChunk){0};
    vt_pipe_discard_before(pipe, transport->position);
    if (!transport->stride)
        VT_TRY(find_packets(transport, input, error));
    VT_TRY(vt_input_receive(input, transport->position + VT_TS_PACKET_BYTES, error));
    *has_ended = transport->position + VT_TS_PACKET_BYTES > pipe->end;
    VT_TRY(check_has_video(transport, *has_ended, error));
    if (*has_ended) {
        chunk->follows_loss = transport->news.follows_loss || transport->position < pipe->end;
        chunk->follows_garbage = transport->news.follows_garbage;
        return VT_OK;
    }
    const uint8_t *data = vt_pipe_at(pipe, transport->position);
    /* A packet from which bytes are missing shows that only by what follows it, which may not be here yet. */
    bool is_cut =
        transport->position + transport->stride < pipe->end && data[transport->stride] != VT_TS_SYNC_BYTE;
    if (data[0] != VT_TS_SYNC_BYTE || is_cut) {
        transport->stride = 0;
        transport->news.follows_garbage |= data[0] != VT_TS_SYNC_BYTE;
        note_loss(transport);
        return VT_OK;
    }
    transport->position += transport->stride;
    VtTransportPacket packet = vt_parse_transport_header(data);
    if (!packet.is_valid || !packet.has_payload || packet.payload_offset >= VT_TS_PACKET_BYTES)
        return VT_OK;
    if (transport->codec && packet.pid == transport->pid) {
        if (packet.is_scrambled && !transport->has_packet)
            return vt_fail(error, VT_ERROR_OPEN, "its video is encrypted (DRM), and cannot be decoded");
        if (!packet.is_scrambled)
            read_video(transport, data, packet, chunk);
    } else if (packet.payload_unit_start_indicator &&
               (packet.pid == VT_TS_PAT_PID || is_map_pid(transport, packet.pid))) {
        read_table(transport, packet.pid, data + packet.payload_offset,
                   VT_TS_PACKET_BYTES - packet.payload_offset);
    }
    return VT_OK;
}
