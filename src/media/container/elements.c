#include "media/container/elements.h"

#include <libavutil/avstring.h>
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"

void vt_peek(VtWalk *walk, int64_t position, uint8_t *data, int size) {
    enum { BYTES_BEFORE = 16 }; /* A header is often looked for just before the place that was read. */
    const AVIOContext *io = walk->demuxer->io;
    int64_t before_end = io->pos - position;
    if (before_end >= size && before_end <= io->buf_end - io->buffer) {
        memcpy(data, io->buf_end - before_end, (size_t)size);
        return;
    }
    VtWalkMemory *memory = &walk->demuxer->walked;
    bool is_remembered = position >= memory->start && position + size <= memory->start + memory->size;
    if (!is_remembered && walk->status == VT_OK && position >= 0) {
        memory->start = VT_MAX(position - BYTES_BEFORE, 0);
        walk->status = vt_read_ahead_read(&walk->demuxer->read_ahead, memory->bytes, memory->start,
                                          sizeof memory->bytes, 0, &memory->size, walk->error);
    }
    memset(data, 0, (size_t)size);
    int64_t available = VT_MIN(memory->start + memory->size - position, size);
    if (walk->status == VT_OK && position >= 0 && available > 0)
        memcpy(data, memory->bytes + (position - memory->start), (size_t)available);
}

/* ---- FLV ---- */

enum { VIDEO_TAG = 9 };

/* Returns false for a video tag that the demuxer need not give as a packet. `body` has its first two bytes.
 */
static bool holds_picture(const uint8_t *body) {
    enum { IS_EX_HEADER = 0x80, COMMAND_FRAME = 5, CODED_FRAME = 1 };
    enum { H264 = 7, MPEG4 = 9, HEVC = 12 };
    int frame_type = body[0] >> 4, codec_id = body[0] & 0x0F;
    bool has_packet_type = codec_id == H264 || codec_id == MPEG4 || codec_id == HEVC;
    return !(body[0] & IS_EX_HEADER) && frame_type != COMMAND_FRAME &&
           (!has_packet_type || body[1] == CODED_FRAME);
}

static bool is_tag_header(const uint8_t *header) {
    enum { AUDIO_TAG = 8, SCRIPT_TAG = 18, STREAM_ID_OFFSET = 8 };
    return (header[0] == AUDIO_TAG || header[0] == VIDEO_TAG || header[0] == SCRIPT_TAG) &&
           AV_RB24(header + STREAM_ID_OFFSET) == 0;
}

/* Each tag is followed by its own size. Some muxers write that wrongly, and then the next header vouches for
 * it. */
static VtElement read_flv_tag(VtWalk *walk, int64_t position) {
    enum { HEADER_BYTES = 11, TRAILER_BYTES = 4, FILE_HEADER_BYTES = 13 };
    enum { MOST_BYTES_WITHOUT_PICTURE = 5 };
    uint8_t header[HEADER_BYTES + 2], trailer[TRAILER_BYTES + HEADER_BYTES];
    vt_peek(walk, position, header, sizeof header);
    if (memcmp(header, "FLV", 3) == 0)
        return (VtElement){FILE_HEADER_BYTES};
    int64_t size = AV_RB24(header + 1), end = position + HEADER_BYTES + size;
    vt_peek(walk, end, trailer, sizeof trailer);
    bool is_valid = AV_RB32(trailer) == size + HEADER_BYTES || is_tag_header(trailer + TRAILER_BYTES) ||
                    end + TRAILER_BYTES + HEADER_BYTES > walk->file_size;
    bool is_packet =
        header[0] == VIDEO_TAG && size > MOST_BYTES_WITHOUT_PICTURE && holds_picture(header + HEADER_BYTES);
    return (VtElement){is_valid ? end + TRAILER_BYTES - position : 0, is_packet ? VIDEO_TAG : 0};
}

const VtElementFormat vt_flv_elements = {"flv", read_flv_tag};

/* ---- AVI ---- */

enum { CHUNK_HEADER_BYTES = 8 };

static VtElement read_avi_chunk(VtWalk *walk, int64_t position) {
    enum { LIST_HEADER_BYTES = 12 };
    uint8_t header[CHUNK_HEADER_BYTES];
    vt_peek(walk, position, header, sizeof header);
    for (int i = 0; i < 4; i++)
        if (!av_isgraph(header[i]) && header[i] != ' ')
            return (VtElement){0};
    if (memcmp(header, "LIST", 4) == 0 || memcmp(header, "RIFF", 4) == 0)
        return (VtElement){LIST_HEADER_BYTES};
    return (VtElement){CHUNK_HEADER_BYTES + (int64_t)vt_round_up(AV_RL32(header + 4), 2),
                       .ends_packets = memcmp(header, "idx1", 4) == 0};
}

static int64_t find_avi_chunk(VtWalk *walk, VtExtent packet) {
    (void)walk;
    return packet.position - CHUNK_HEADER_BYTES;
}

const VtElementFormat vt_avi_elements = {"avi", read_avi_chunk, find_avi_chunk, .is_unframed = true};

/* ---- Ogg (RFC 3533) ---- */

static VtElement read_ogg_page(VtWalk *walk, int64_t position) {
    enum {
        CRC_OFFSET = 22,
        SEGMENT_COUNT_OFFSET = 26,
        HEADER_BYTES = 27,
        MAX_SEGMENTS = 255,
        BLOCK_BYTES = VT_MAX_PEEK
    };
    uint8_t data[BLOCK_BYTES];
    vt_peek(walk, position, data, HEADER_BYTES + MAX_SEGMENTS);
    if (memcmp(data, "OggS", 4) != 0)
        return (VtElement){0};
    int header_bytes = HEADER_BYTES + data[SEGMENT_COUNT_OFFSET], size = header_bytes;
    for (int at = HEADER_BYTES; at < header_bytes; at++)
        size += data[at];
    uint32_t claimed = AV_RB32(data + CRC_OFFSET);
    AV_WB32(data + CRC_OFFSET, 0);
    const AVCRC *table = av_crc_get_table(AV_CRC_32_IEEE);
    uint32_t crc = av_crc(table, 0, data, (size_t)header_bytes);
    for (int at = header_bytes; at < size; at += BLOCK_BYTES) {
        vt_peek(walk, position + at, data, VT_MIN(size - at, BLOCK_BYTES));
        crc = av_crc(table, crc, data, (size_t)VT_MIN(size - at, BLOCK_BYTES));
    }
    return (VtElement){crc == claimed || position + size > walk->file_size ? size : 0};
}

const VtElementFormat vt_ogg_elements = {"ogg", read_ogg_page};
