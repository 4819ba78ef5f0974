#include "media/container/images.h"

#include <libavutil/intreadwrite.h>

#include "media/container/header_reader.h"

enum { HEAD_BYTES = 160, MAX_PARTS_READ = 4096 };

static void read_at(VtHeaderReader *reader, int64_t position, uint8_t *data, int64_t size) {
    vt_header_read(reader, (VtSpan){position, vt_source_size(reader->read_ahead->source)}, data, size);
}

/* ---- TIFF ---- */

static uint32_t tiff_number(VtHeaderReader *reader, bool is_big_endian, int64_t position, int size) {
    uint8_t data[4];
    read_at(reader, position, data, size);
    uint32_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | data[is_big_endian ? i : size - 1 - i];
    return value;
}

/* A directory after the first is a page unless it is a thumbnail or a mask. Its tags are sorted, so the one
 * that says so comes first. */
static bool has_tiff_pages(VtHeaderReader *reader, bool is_big_endian) {
    enum { FIRST_IFD = 4, COUNT_BYTES = 2, ENTRY_BYTES = 12, VALUE_OFFSET = 8 };
    enum { NEW_SUBFILE_TYPE = 254, REDUCED_OR_MASK = 1 | 4 };
    int64_t ifd = tiff_number(reader, is_big_endian, FIRST_IFD, 4);
    for (int nth = 0; ifd && nth < MAX_PARTS_READ; nth++) {
        int64_t count = tiff_number(reader, is_big_endian, ifd, COUNT_BYTES), entries = ifd + COUNT_BYTES;
        if (count == 0)
            return false;
        if (nth > 0 && !(tiff_number(reader, is_big_endian, entries, 2) == NEW_SUBFILE_TYPE &&
                         tiff_number(reader, is_big_endian, entries + VALUE_OFFSET, 4) & REDUCED_OR_MASK))
            return true;
        ifd = tiff_number(reader, is_big_endian, entries + count * ENTRY_BYTES, 4);
    }
    return false;
}

/* ---- PNG ---- */

/* libavformat takes an animated PNG for a still if its animation chunk lies beyond what it probes. */
static bool has_png_animation(VtHeaderReader *reader) {
    enum { SIGNATURE_BYTES = 8, CHUNK_OVERHEAD_BYTES = 12 };
    int64_t position = SIGNATURE_BYTES;
    for (int nth = 0; nth < MAX_PARTS_READ; nth++) {
        uint8_t chunk[12]; /* These are its length, its type and, for acTL, num_frames. */
        read_at(reader, position, chunk, sizeof chunk);
        if (memcmp(chunk + 4, "acTL", 4) == 0)
            return AV_RB32(chunk + 8) > 1;
        if (memcmp(chunk + 4, "IDAT", 4) == 0 || !chunk[4])
            break;
        position += CHUNK_OVERHEAD_BYTES + (int64_t)AV_RB32(chunk);
    }
    return false;
}

/* ---- JPEG XL (ISO/IEC 18181) ---- */

typedef struct Bits {
    const uint8_t *data;
    int position;
} Bits;

static int take_bits(Bits *bits, int count) {
    int value = 0;
    for (int i = 0; i < count; i++, bits->position++)
        value |= (bits->data[bits->position / 8] >> bits->position % 8 & 1) << i;
    return value;
}

static void skip_jxl_side(Bits *bits, bool is_preview, bool div8) {
    static const int size_bits[] = {9, 13, 18, 30}, preview_bits[2][4] = {{6, 8, 10, 12}, {0, 0, 5, 9}};
    if (is_preview)
        take_bits(bits, preview_bits[div8][take_bits(bits, 2)]);
    else
        take_bits(bits, div8 ? 5 : size_bits[take_bits(bits, 2)]);
}

static void skip_jxl_size(Bits *bits, bool is_preview) {
    bool div8 = take_bits(bits, 1);
    skip_jxl_side(bits, is_preview, div8);
    if (take_bits(bits, 3) == 0) /* ratio */
        skip_jxl_side(bits, is_preview, div8);
}

static bool has_jxl_animation(VtHeaderReader *reader, int64_t codestream) {
    enum { SIGNATURE_BITS = 16 };
    uint8_t head[HEAD_BYTES];
    read_at(reader, codestream, head, sizeof head);
    Bits bits = {head, SIGNATURE_BITS};
    skip_jxl_size(&bits, false);
    bool all_default = take_bits(&bits, 1), extra_fields = !all_default && take_bits(&bits, 1);
    if (!extra_fields)
        return false;
    take_bits(&bits, 3);     /* orientation */
    if (take_bits(&bits, 1)) /* have_intr_size */
        skip_jxl_size(&bits, false);
    if (take_bits(&bits, 1)) /* have_preview */
        skip_jxl_size(&bits, true);
    return take_bits(&bits, 1);
}

static bool has_boxed_jxl_animation(VtHeaderReader *reader) {
    enum { HEADER_BYTES = 8, PART_NUMBER_BYTES = 4 };
    int64_t position = 0;
    for (int nth = 0; nth < MAX_PARTS_READ; nth++) {
        uint8_t box[HEADER_BYTES];
        read_at(reader, position, box, sizeof box);
        bool is_part = memcmp(box + 4, "jxlp", 4) == 0;
        if (is_part || memcmp(box + 4, "jxlc", 4) == 0)
            return has_jxl_animation(reader, position + HEADER_BYTES + (is_part ? PART_NUMBER_BYTES : 0));
        if (AV_RB32(box) < HEADER_BYTES)
            break;
        position += AV_RB32(box);
    }
    return false;
}

/* ---- Formats that say so in a flag ---- */

static bool is_animated_webp(const uint8_t *head) {
    enum { FORM = 8, FLAGS = 20, ANIMATION = 0x02 };
    return memcmp(head, "RIFF", 4) == 0 && memcmp(head + FORM, "WEBPVP8X", 8) == 0 && head[FLAGS] & ANIMATION;
}

static bool is_multipart_exr(const uint8_t *head) {
    enum { VERSION = 4, MULTIPART = 0x1000 };
    return memcmp(head, "v/1\x01", 4) == 0 && AV_RL32(head + VERSION) & MULTIPART;
}

static bool is_layered_dds(const uint8_t *head) {
    enum { FOURCC = 84, CAPS2 = 112, ARRAY_SIZE = 140, CUBEMAP_OR_VOLUME = 0x200 | 0x200000 };
    return memcmp(head, "DDS ", 4) == 0 &&
           (AV_RL32(head + CAPS2) & CUBEMAP_OR_VOLUME ||
            (memcmp(head + FOURCC, "DX10", 4) == 0 && AV_RL32(head + ARRAY_SIZE) > 1));
}

static const char *kind_of(VtHeaderReader *reader) {
    uint8_t head[HEAD_BYTES];
    read_at(reader, 0, head, sizeof head);
    if (memcmp(head, "II*\0", 4) == 0 || memcmp(head, "MM\0*", 4) == 0)
        return has_tiff_pages(reader, head[0] == 'M') ? "a TIFF with several pages" : NULL;
    if (memcmp(head, "\x89PNG", 4) == 0)
        return has_png_animation(reader) ? "an animated PNG" : NULL;
    if ((memcmp(head, "\xFF\x0A", 2) == 0 && has_jxl_animation(reader, 0)) ||
        (memcmp(head + 4, "JXL ", 4) == 0 && has_boxed_jxl_animation(reader)))
        return "an animated JPEG XL";
    if (is_animated_webp(head))
        return "an animated WebP";
    if (is_multipart_exr(head))
        return "an OpenEXR image with several parts";
    return is_layered_dds(head) ? "a DDS texture with several layers" : NULL;
}

VtStatus vt_check_single_image(VtSource *source, VtError *error) {
    VtReadAhead read_ahead = vt_read_ahead(source);
    VtHeaderReader reader = {.read_ahead = &read_ahead, .error = error};
    const char *kind = kind_of(&reader);
    vt_read_ahead_clear(&read_ahead);
    VT_TRY(reader.status);
    if (kind)
        return vt_fail(
            error, VT_ERROR_OPEN,
            "it is %s, of which this FFmpeg cannot read every picture; convert it to a video first", kind);
    return VT_OK;
}
