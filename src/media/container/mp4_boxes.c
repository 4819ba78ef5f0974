#include "media/container/mp4_boxes.h"

#include <libavutil/intreadwrite.h>

#include "base/util.h"

enum { SIZE_TO_THE_END = 0, SIZE_IN_64_BITS = 1, LARGE_BOX_HEADER_BYTES = 16 };

static bool holds_word(const VtBytes *bytes, int64_t position) {
    return position >= bytes->start && position + (int64_t)sizeof(uint32_t) <= bytes->start + bytes->size;
}

/* It reads no further than the horizon needs, as more could cost a slow source another request. */
static void fetch(VtBoxReader *reader, int64_t position) {
    int64_t size = av_clip64(reader->horizon - position, LARGE_BOX_HEADER_BYTES, VT_BOX_BLOCK_BYTES);
    reader->fetched = (VtBytes){.data = reader->block, .start = position};
    reader->status = vt_poll(reader->interrupt, reader->error);
    if (reader->status == VT_OK)
        reader->status = vt_read_ahead_read(reader->read_ahead, reader->block, position, size,
                                            reader->horizon, &reader->fetched.size, reader->error);
}

uint32_t vt_box_read_32(VtBoxReader *reader, int64_t position) {
    const VtBytes *bytes = holds_word(&reader->given, position) ? &reader->given : &reader->fetched;
    if (reader->status == VT_OK && reader->read_ahead && !holds_word(bytes, position))
        fetch(reader, position);
    return reader->status == VT_OK && holds_word(bytes, position)
               ? AV_RB32(bytes->data + (position - bytes->start))
               : 0;
}

uint64_t vt_box_read_64(VtBoxReader *reader, int64_t position) {
    uint64_t high = vt_box_read_32(reader, position);
    return high << 32 | vt_box_read_32(reader, position + 4);
}

VtBox vt_box_at(VtBoxReader *reader, int64_t position, int64_t end) {
    if (end - position < VT_BOX_HEADER_BYTES)
        return (VtBox){0};
    uint64_t size = vt_box_read_32(reader, position), room = (uint64_t)(end - position);
    VtBox box = {.type = vt_box_read_32(reader, position + 4), .start = position + VT_BOX_HEADER_BYTES};
    if (size == SIZE_IN_64_BITS) {
        size = vt_box_read_64(reader, box.start);
        box.start = position + LARGE_BOX_HEADER_BYTES;
        /* libavformat takes the size of a short header here to mean what 0 means there. */
        size = size == VT_BOX_HEADER_BYTES ? room : size;
    } else if (size == SIZE_TO_THE_END) {
        size = room;
    }
    box.is_cut = size > room;
    box.end = position + (int64_t)VT_MIN(size, room);
    return box.end >= box.start && reader->status == VT_OK ? box : (VtBox){0};
}
