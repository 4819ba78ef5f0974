#include "media/container/continuity.h"

#include <libavutil/avstring.h>
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"

/* Follows the elements of a container: its blocks, tags, chunks or pages. */
typedef struct Walk {
    VtDemuxer *demuxer;
    int64_t file_size;
    VtStatus status; /* After a failure every read gives zeros. */
    VtError *error;
} Walk;

typedef struct Element {
    /* This is the distance to the next element, which may be its first child. It is 0 if it is not valid. */
    int64_t step;
    uint32_t track;    /* If it is not 0, this names the track of which the element holds a packet. */
    bool ends_packets; /* It is of a kind that follows the last packet, such as an index. */
} Element;

/* Bytes beyond the end of the file are zeros. Most are still in libavformat's buffer. */
static void peek(Walk *walk, int64_t position, uint8_t *data, int size) {
    const AVIOContext *io = walk->demuxer->io;
    int64_t before_end = io->pos - position, got = 0;
    if (before_end >= size && before_end <= io->buf_end - io->buffer) {
        memcpy(data, io->buf_end - before_end, (size_t)size);
        return;
    }
    if (walk->status == VT_OK && position >= 0)
        walk->status =
            vt_read_ahead_read(&walk->demuxer->read_ahead, data, position, size, 0, &got, walk->error);
    got = walk->status == VT_OK ? got : 0;
    memset(data + got, 0, (size_t)(size - got));
}

/* ---- Matroska (RFC 9559) ---- */

enum { SIMPLE_BLOCK = 0xA3, BLOCK = 0xA1, MAX_ID_BYTES = 4, MAX_SIZE_BYTES = 8 };

static int vint_bytes(uint8_t first) { return 8 - av_log2(first); }

static int64_t vint_value(const uint8_t *data, int bytes) {
    int64_t value = data[0] & (0xFF >> bytes);
    for (int i = 1; i < bytes; i++)
        value = value << 8 | data[i];
    return value;
}

static Element read_matroska_element(Walk *walk, int64_t position) {
    enum { SEGMENT = 0x18538067, CLUSTER = 0x1F43B675, BLOCK_GROUP = 0xA0 };
    /* These are all the other elements of a cluster and of a block group, and then those of a file. */
    static const uint32_t skipped[] = {
        0xE7,       0xA7,       0xAB,       0x5854,     0xAF,       0xBF,       0xEC,      0x9B, 0xFA,
        0xFB,       0xFD,       0xA2,       0xA4,       0x75A1,     0x75A2,     0x8E,      0xC8, 0x1A45DFA3,
        0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367};
    uint8_t header[MAX_ID_BYTES + MAX_SIZE_BYTES + 1];
    peek(walk, position, header, sizeof header);
    int id_bytes = vint_bytes(header[0]);
    if (id_bytes > MAX_ID_BYTES || !header[id_bytes])
        return (Element){0};
    uint32_t id = AV_RB32(header) >> 8 * (MAX_ID_BYTES - id_bytes);
    int size_bytes = vint_bytes(header[id_bytes]), header_bytes = id_bytes + size_bytes;
    int64_t whole = header_bytes + vint_value(header + id_bytes, size_bytes);
    int64_t *cluster_end = &walk->demuxer->cluster_end;
    if (id == CLUSTER) {
        bool has_size = whole - header_bytes != ((int64_t)1 << 7 * size_bytes) - 1;
        *cluster_end = has_size ? position + whole : 0;
    }
    if ((id == SIMPLE_BLOCK || id == BLOCK) && position < *cluster_end && position + whole > *cluster_end)
        return (Element){0};
    if (id == SEGMENT || id == CLUSTER || id == BLOCK_GROUP)
        return (Element){header_bytes};
    /* A block begins with its track's number, which takes one byte for the first 127 tracks. */
    if (id == SIMPLE_BLOCK || id == BLOCK)
        return (Element){whole, header[header_bytes] & 0x80 ? header[header_bytes] : 0};
    for (size_t i = 0; i < VT_COUNT_OF(skipped); i++)
        if (id == skipped[i])
            return (Element){whole, .ends_packets = id_bytes == MAX_ID_BYTES};
    return (Element){0};
}

/* A packet's position is that of its block's content, which follows an ID and a size of unknown length. */
static int64_t find_matroska_block(Walk *walk, int64_t position) {
    uint8_t before[1 + MAX_SIZE_BYTES];
    peek(walk, position - (int64_t)sizeof before, before, sizeof before);
    for (int size_bytes = 1; size_bytes <= MAX_SIZE_BYTES; size_bytes++) {
        const uint8_t *id = before + MAX_SIZE_BYTES - size_bytes;
        if ((*id == SIMPLE_BLOCK || *id == BLOCK) && id[1] && vint_bytes(id[1]) == size_bytes)
            return position - size_bytes - 1;
    }
    return -1;
}

/* ---- FLV ---- */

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

/* Each tag is followed by its own size. libavformat accepts what faulty muxers write there, too. */
static Element read_flv_tag(Walk *walk, int64_t position) {
    enum { HEADER_BYTES = 11, TRAILER_BYTES = 4, FILE_HEADER_BYTES = 13 };
    enum { VIDEO_TAG = 9, MOST_BYTES_WITHOUT_PICTURE = 5 };
    uint8_t header[HEADER_BYTES + 2], trailer[TRAILER_BYTES];
    peek(walk, position, header, sizeof header);
    if (memcmp(header, "FLV", 3) == 0)
        return (Element){FILE_HEADER_BYTES};
    int64_t size = AV_RB24(header + 1), end = position + HEADER_BYTES + size;
    peek(walk, end, trailer, sizeof trailer);
    int64_t claimed = AV_RB32(trailer);
    bool is_valid = claimed == size + HEADER_BYTES || claimed == size + HEADER_BYTES - 1 ||
                    (claimed == size && size > 0) || end + TRAILER_BYTES > walk->file_size;
    bool is_packet =
        header[0] == VIDEO_TAG && size > MOST_BYTES_WITHOUT_PICTURE && holds_picture(header + HEADER_BYTES);
    return (Element){is_valid ? end + TRAILER_BYTES - position : 0, is_packet ? VIDEO_TAG : 0};
}

/* ---- AVI ---- */

enum { CHUNK_HEADER_BYTES = 8 };

static Element read_avi_chunk(Walk *walk, int64_t position) {
    enum { LIST_HEADER_BYTES = 12 };
    uint8_t header[CHUNK_HEADER_BYTES];
    peek(walk, position, header, sizeof header);
    for (int i = 0; i < 4; i++)
        if (!av_isgraph(header[i]) && header[i] != ' ')
            return (Element){0};
    if (memcmp(header, "LIST", 4) == 0 || memcmp(header, "RIFF", 4) == 0)
        return (Element){LIST_HEADER_BYTES};
    return (Element){CHUNK_HEADER_BYTES + (int64_t)vt_round_up(AV_RL32(header + 4), 2),
                     .ends_packets = memcmp(header, "idx1", 4) == 0};
}

static int64_t find_avi_chunk(Walk *walk, int64_t position) {
    (void)walk;
    return position - CHUNK_HEADER_BYTES;
}

/* ---- Ogg (RFC 3533) ---- */

static Element read_ogg_page(Walk *walk, int64_t position) {
    enum {
        CRC_OFFSET = 22,
        SEGMENT_COUNT_OFFSET = 26,
        HEADER_BYTES = 27,
        MAX_SEGMENTS = 255,
        BLOCK_BYTES = 4096
    };
    uint8_t data[BLOCK_BYTES];
    peek(walk, position, data, HEADER_BYTES + MAX_SEGMENTS);
    if (memcmp(data, "OggS", 4) != 0)
        return (Element){0};
    int header_bytes = HEADER_BYTES + data[SEGMENT_COUNT_OFFSET], size = header_bytes;
    for (int at = HEADER_BYTES; at < header_bytes; at++)
        size += data[at];
    uint32_t claimed = AV_RB32(data + CRC_OFFSET);
    AV_WB32(data + CRC_OFFSET, 0);
    const AVCRC *table = av_crc_get_table(AV_CRC_32_IEEE);
    uint32_t crc = av_crc(table, 0, data, (size_t)header_bytes);
    for (int at = header_bytes; at < size; at += BLOCK_BYTES) {
        peek(walk, position + at, data, VT_MIN(size - at, BLOCK_BYTES));
        crc = av_crc(table, crc, data, (size_t)VT_MIN(size - at, BLOCK_BYTES));
    }
    return (Element){crc == claimed || position + size > walk->file_size ? size : 0};
}

/* ---- ASF ---- */

/* Data packets all have one size, and nearly all files begin each with the same error correction data. */
static const uint8_t asf_packet_start[] = {0x82, 0, 0};

static int64_t find_asf_packet(Walk *walk, int64_t position) {
    uint8_t start[sizeof asf_packet_start];
    peek(walk, position, start, sizeof start);
    return memcmp(start, asf_packet_start, sizeof start) == 0 ? position : -1;
}

static Element read_asf_packet(Walk *walk, int64_t position) {
    /* The GUIDs of the two kinds of index begin with these. */
    const uint32_t simple_index = 0x33000890, index = 0xD6E229D3;
    uint8_t start[4];
    peek(walk, position, start, sizeof start);
    if (AV_RL32(start) == simple_index || AV_RL32(start) == index)
        return (Element){.step = 1, .ends_packets = true};
    return (Element){find_asf_packet(walk, position) < 0 ? 0 : walk->demuxer->format->packet_size};
}

/* ---- Walking ---- */

typedef struct Format {
    const char *name;
    Element (*read_element)(Walk *walk, int64_t position);
    /* Returns where a packet's element begins, or -1. It is NULL if that is the packet's position. */
    int64_t (*find_element)(Walk *walk, int64_t position);
    /* Nothing in an element shows that it is whole, so only the header that follows it does. */
    bool is_unframed;
} Format;

static const Format formats[] = {
    {"matroska,webm", read_matroska_element, find_matroska_block, .is_unframed = true},
    {"avi", read_avi_chunk, find_avi_chunk, .is_unframed = true},
    {"asf", read_asf_packet, find_asf_packet, .is_unframed = true},
    {"flv", read_flv_tag},
    {"ogg", read_ogg_page},
};

static int64_t element_of(const Format *format, Walk *walk, int64_t position) {
    return format->find_element ? format->find_element(walk, position) : position;
}

static VtContinuity walk_between(const Format *format, Walk *walk, int64_t position, int64_t next) {
    int64_t at = element_of(format, walk, position), end = element_of(format, walk, next);
    if (at < 0 || end <= at)
        return VT_CONTINUOUS;
    Element first = format->read_element(walk, at);
    if (!first.step)
        return VT_BREAKS_AT_ONCE;
    bool is_adjacent = true;
    for (at += first.step; at < end; is_adjacent = false) {
        Element element = format->read_element(walk, at);
        if (!element.step)
            break;
        /* The demuxer has passed over a packet. */
        if (first.track && element.track == first.track)
            return VT_BREAKS_LATER;
        at += element.step;
    }
    if (at == end)
        return VT_CONTINUOUS;
    return format->is_unframed && is_adjacent ? VT_BREAKS_AT_ONCE : VT_BREAKS_LATER;
}

enum { ZEROED_BYTES = sizeof(uint64_t) };

static bool is_zeroed(Walk *walk, int64_t position) {
    uint8_t data[ZEROED_BYTES];
    peek(walk, position, data, sizeof data);
    return AV_RN64(data) == 0;
}

/* Follows the file from its last packet to its end. One that is cut short, or padded with zeros, is not
 * broken. No later packet could show a loss, so any break is held against the last. */
static VtContinuity check_last(const Format *format, Walk *walk, int64_t position) {
    enum { LONGEST_HEADER = 16, MAX_ELEMENTS = 256 };
    int64_t at = element_of(format, walk, position);
    if (at < 0)
        return VT_CONTINUOUS;
    Element last = format->read_element(walk, at);
    if (!last.step)
        return VT_BREAKS_AT_ONCE;
    at += last.step;
    for (int seen = 0; format->is_unframed && seen < MAX_ELEMENTS && at + LONGEST_HEADER <= walk->file_size;
         seen++) {
        Element element = format->read_element(walk, at);
        if (!element.step) {
            bool is_padding = is_zeroed(walk, at) && is_zeroed(walk, walk->file_size - ZEROED_BYTES) &&
                              (seen > 0 || !is_zeroed(walk, at - ZEROED_BYTES));
            return is_padding ? VT_CONTINUOUS : VT_BREAKS_AT_ONCE;
        }
        at += element.step;
        if (element.ends_packets || at > walk->file_size)
            break;
        if (last.track && element.track == last.track)
            return VT_BREAKS_AT_ONCE;
    }
    return VT_CONTINUOUS;
}

VtStatus vt_check_continuity(VtDemuxer *demuxer, int64_t position, int64_t next, VtContinuity *result,
                             VtError *error) {
    *result = VT_CONTINUOUS;
    Walk walk = {.demuxer = demuxer, .file_size = vt_source_size(demuxer->read_ahead.source), .error = error};
    for (const Format *format = formats; format < formats + VT_COUNT_OF(formats) && position >= 0; format++)
        if (strcmp(format->name, demuxer->format->iformat->name) == 0)
            *result =
                next < 0 ? check_last(format, &walk, position) : walk_between(format, &walk, position, next);
    return walk.status;
}

int64_t vt_frames_lost(const VtDemuxer *demuxer, int64_t last_dts) {
    if (strcmp(demuxer->format->iformat->name, "avi") != 0)
        return -1;
    /* The DTS counts the chunks, including the empty ones that repeat a picture. */
    int64_t claimed = demuxer->format->streams[demuxer->stream_index]->nb_frames;
    return last_dts >= 0 && last_dts < claimed ? claimed - 1 - last_dts : 0;
}
