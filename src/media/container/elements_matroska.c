/* The elements of Matroska and WebM (RFC 9559). */
#include <libavutil/intreadwrite.h>

#include "base/util.h"
#include "media/container/elements.h"

enum { SEGMENT = 0x18538067, CLUSTER = 0x1F43B675, BLOCK_GROUP = 0xA0, SIMPLE_BLOCK = 0xA3, BLOCK = 0xA1 };
enum { MAX_ID_BYTES = 4, MAX_SIZE_BYTES = 8 };
/* A block begins with its track's number, which takes one byte for the first 127 tracks, a time and flags. */
enum { BLOCK_HEADER_BYTES = 4, ONE_BYTE_NUMBER = 0x80 };

typedef struct Header {
    uint32_t id; /* It is 0 if the header is not valid. */
    int bytes;
    int64_t content_bytes;
    bool has_size, is_top_level;
    uint8_t first_byte; /* of the content */
} Header;

static int vint_bytes(uint8_t first) { return 8 - av_log2(first); }

static int64_t vint_value(const uint8_t *data, int bytes) {
    int64_t value = data[0] & (0xFF >> bytes);
    for (int i = 1; i < bytes; i++)
        value = value << 8 | data[i];
    return value;
}

static Header read_header(VtWalk *walk, int64_t position) {
    uint8_t data[MAX_ID_BYTES + MAX_SIZE_BYTES + 1];
    vt_peek(walk, position, data, sizeof data);
    int id_bytes = vint_bytes(data[0]);
    if (id_bytes > MAX_ID_BYTES || !data[id_bytes])
        return (Header){0};
    int size_bytes = vint_bytes(data[id_bytes]);
    int64_t size = vint_value(data + id_bytes, size_bytes);
    return (Header){.id = AV_RB32(data) >> 8 * (MAX_ID_BYTES - id_bytes),
                    .bytes = id_bytes + size_bytes,
                    .content_bytes = size,
                    .has_size = size != ((int64_t)1 << 7 * size_bytes) - 1,
                    .is_top_level = id_bytes == MAX_ID_BYTES,
                    .first_byte = data[id_bytes + size_bytes]};
}

static VtElement read_element(VtWalk *walk, int64_t position) {
    /* These are all the other elements of a cluster and of a block group, and then those of a file. */
    static const uint32_t skipped[] = {
        0xE7,       0xA7,       0xAB,       0x5854,     0xAF,       0xBF,       0xEC,      0x9B, 0xFA,
        0xFB,       0xFD,       0xA2,       0xA4,       0x75A1,     0x75A2,     0x8E,      0xC8, 0x1A45DFA3,
        0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367};
    Header header = read_header(walk, position);
    int64_t whole = header.bytes + header.content_bytes, *cluster_end = &walk->demuxer->walked.cluster_end;
    if (header.id == CLUSTER)
        *cluster_end = header.has_size ? position + whole : 0;
    if (header.id == SEGMENT || header.id == CLUSTER || header.id == BLOCK_GROUP)
        return (VtElement){header.bytes};
    if (header.id == SIMPLE_BLOCK || header.id == BLOCK) {
        bool leaves_cluster = position < *cluster_end && position + whole > *cluster_end;
        /* An empty block repeats a picture, and is no packet. */
        bool is_packet = header.content_bytes > BLOCK_HEADER_BYTES && header.first_byte & ONE_BYTE_NUMBER;
        return (VtElement){leaves_cluster ? 0 : whole, is_packet ? header.first_byte : 0};
    }
    for (size_t i = 0; i < VT_COUNT_OF(skipped); i++)
        if (header.id == skipped[i])
            return (VtElement){whole, .ends_packets = header.is_top_level};
    return (VtElement){0};
}

/* A packet's position is that of its block's content, which follows an ID and a size of unknown length. Other
 * bytes can look like those too, so the size that is nearest to the packet's wins. */
static int64_t find_block(VtWalk *walk, VtExtent packet) {
    uint8_t before[1 + MAX_SIZE_BYTES];
    vt_peek(walk, packet.position - (int64_t)sizeof before, before, sizeof before);
    int64_t start = -1, least_misfit = INT64_MAX;
    for (int size_bytes = 1; size_bytes <= MAX_SIZE_BYTES; size_bytes++) {
        const uint8_t *id = before + MAX_SIZE_BYTES - size_bytes;
        if ((*id != SIMPLE_BLOCK && *id != BLOCK) || !id[1] || vint_bytes(id[1]) != size_bytes)
            continue;
        int64_t misfit = llabs(vint_value(id + 1, size_bytes) - BLOCK_HEADER_BYTES - packet.size);
        if (misfit < least_misfit) {
            least_misfit = misfit;
            start = packet.position - size_bytes - 1;
        }
    }
    return start;
}

static int64_t find_segment_end(VtWalk *walk) {
    Header ebml = read_header(walk, 0);
    int64_t position = ebml.bytes + ebml.content_bytes;
    Header segment = read_header(walk, position);
    return segment.id == SEGMENT && segment.has_size ? position + segment.bytes + segment.content_bytes : 0;
}

const VtElementFormat vt_matroska_elements = {"matroska,webm", read_element, find_block, find_segment_end,
                                              .is_unframed = true};
