/* Reads the crop and the codec's name of a Matroska or WebM track (RFC 9559), which is stored in EBML (RFC
 * 8794). */
#include "base/util.h"
#include "media/container/track.h"

enum {
    SEGMENT = 0x18538067,
    TRACKS = 0x1654AE6B,
    TRACK_ENTRY = 0xAE,
    TRACK_TYPE = 0x83,
    CODEC_ID = 0x86,
    VIDEO = 0xE0,
    PIXEL_CROP_BOTTOM = 0x54AA,
    PIXEL_CROP_TOP = 0x54BB,
    PIXEL_CROP_LEFT = 0x54CC,
    PIXEL_CROP_RIGHT = 0x54DD,
    DISPLAY_WIDTH = 0x54B0,
    DISPLAY_HEIGHT = 0x54BA,
};
enum { TRACK_TYPE_VIDEO = 1, MAX_ELEMENTS_SKIPPED = 4096, MAX_NUMBER = 1 << 20 };

static uint64_t big_endian(const uint8_t *data, int64_t size) {
    uint64_t value = 0;
    for (int64_t i = 0; i < size; i++)
        value = value << 8 | data[i];
    return value;
}

/* The first bit that is set marks how many bytes a variable-size integer has. */
static int vint_bytes(uint8_t first) { return 8 - av_log2(first); }

/* Returns the content of the next element that has this ID, and moves `rest` past it. */
static VtSpan next_element(VtHeaderReader *reader, VtSpan *rest, uint32_t id) {
    for (int skipped = 0; skipped < MAX_ELEMENTS_SKIPPED && rest->start < rest->end; skipped++) {
        uint8_t header[16];
        vt_header_read(reader, *rest, header, sizeof header);
        int id_bytes = vint_bytes(header[0]), size_bytes = vint_bytes(header[id_bytes]);
        if (id_bytes > 4 || !header[id_bytes])
            break;
        uint64_t unknown = ((uint64_t)1 << 7 * size_bytes) - 1;
        uint64_t size = big_endian(header + id_bytes, size_bytes) & unknown;
        int64_t start = rest->start + id_bytes + size_bytes;
        rest->start = size == unknown ? rest->end : VT_MIN(start + (int64_t)size, rest->end);
        if (big_endian(header, id_bytes) == id)
            return (VtSpan){start, rest->start};
    }
    return (VtSpan){0};
}

static VtSpan child(VtHeaderReader *reader, VtSpan parent, uint32_t id) {
    return next_element(reader, &parent, id);
}

/* Returns 0 if the element is absent. */
static int child_number(VtHeaderReader *reader, VtSpan parent, uint32_t id) {
    uint8_t data[8];
    VtSpan span = child(reader, parent, id);
    vt_header_read(reader, span, data, sizeof data);
    uint64_t value = big_endian(data, VT_MIN(span.end - span.start, (int64_t)sizeof data));
    return (int)VT_MIN(value, MAX_NUMBER);
}

/* libavformat lists the video tracks in the file's order, and attached pictures after them. */
static VtSpan find_entry(VtHeaderReader *reader, const AVFormatContext *format, const AVStream *stream) {
    int videos_before = 0;
    for (int i = 0; i < stream->index; i++)
        videos_before += format->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_VIDEO;
    VtSpan file = {0, vt_source_size(reader->read_ahead->source)};
    VtSpan tracks = child(reader, child(reader, file, SEGMENT), TRACKS);
    for (VtSpan entry; (entry = next_element(reader, &tracks, TRACK_ENTRY)).end;)
        if (child_number(reader, entry, TRACK_TYPE) == TRACK_TYPE_VIDEO && videos_before-- == 0)
            return entry;
    return (VtSpan){0};
}

VtStatus vt_matroska_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error) {
    VtHeaderReader reader = {.read_ahead = &demuxer->read_ahead, .error = error};
    VtSpan entry = find_entry(&reader, demuxer->format, stream), video = child(&reader, entry, VIDEO);
    if (stream->codecpar->codec_id == AV_CODEC_ID_NONE && !stream->codecpar->codec_tag)
        vt_header_read(&reader, child(&reader, entry, CODEC_ID), track->unknown_codec,
                       sizeof track->unknown_codec);
    VtCrop crop = {.left = child_number(&reader, video, PIXEL_CROP_LEFT),
                   .top = child_number(&reader, video, PIXEL_CROP_TOP),
                   .right = child_number(&reader, video, PIXEL_CROP_RIGHT),
                   .bottom = child_number(&reader, video, PIXEL_CROP_BOTTOM)};
    int64_t width = stream->codecpar->width - crop.left - crop.right;
    int64_t height = stream->codecpar->height - crop.top - crop.bottom;
    if (!vt_crop_is_set(crop) || width <= 0 || height <= 0)
        return reader.status;
    track->crop = crop;
    /* The display size is that of the cropped picture, and defaults to it. */
    int64_t display_width = child_number(&reader, video, DISPLAY_WIDTH);
    int64_t display_height = child_number(&reader, video, DISPLAY_HEIGHT);
    av_reduce(&track->aspect.num, &track->aspect.den, (display_width ? display_width : width) * height,
              (display_height ? display_height : height) * width, INT32_MAX);
    return reader.status;
}
