/* Reads the clean aperture, the encryption, the auxiliary tracks and the edits of MP4, MOV and AVIF (ISO/IEC
 * 14496-12).
 */
#include <libavutil/intreadwrite.h>

#include "media/container/track.h"

enum { BOX_HEADER_BYTES = 8, LARGE_BOX_HEADER_BYTES = 16, MAX_BOXES_SKIPPED = 4096 };
/* These fields come before the child boxes in 'stsd' and in a VisualSampleEntry. */
enum { STSD_FIELD_BYTES = 8, SAMPLE_ENTRY_FIELD_BYTES = 78, SAMPLE_ENTRY_WIDTH_OFFSET = 24 };

/* The track_ID in 'tkhd' and the timescale in 'mvhd' follow two times, which take 32 bits in version 0 and 64
 * bits in version 1. */
enum { AFTER_TIMES_V0 = 12, AFTER_TIMES_V1 = 20 };
/* 'clap' holds four fractions: cleanApertureWidth, cleanApertureHeight, horizOff and vertOff. */
enum { CLAP_WIDTH = 0, CLAP_HEIGHT = 8, CLAP_HORIZ_OFF = 16, CLAP_VERT_OFF = 24, CLAP_BYTES = 32 };

/* Returns the content of the next box of this type, or of any type if that is NULL. It moves `rest` past the
 * box. */
static VtSpan next_box(VtHeaderReader *reader, VtSpan *rest, const char *type) {
    for (int skipped = 0; skipped < MAX_BOXES_SKIPPED && rest->end - rest->start >= BOX_HEADER_BYTES;
         skipped++) {
        uint8_t header[LARGE_BOX_HEADER_BYTES];
        vt_header_read(reader, *rest, header, sizeof header);
        uint64_t size = AV_RB32(header), left = (uint64_t)(rest->end - rest->start);
        int header_bytes = size == 1 ? LARGE_BOX_HEADER_BYTES : BOX_HEADER_BYTES;
        if (size == 1)
            size = AV_RB64(header + BOX_HEADER_BYTES);
        if (size == 0 || size > left)
            size = left;
        if (size < (uint64_t)header_bytes)
            break;
        VtSpan content = {rest->start + header_bytes, rest->start + (int64_t)size};
        rest->start = content.end;
        if (!type || memcmp(header + 4, type, 4) == 0)
            return content;
    }
    return (VtSpan){0};
}

static VtSpan child(VtHeaderReader *reader, VtSpan parent, const char *type) {
    return next_box(reader, &parent, type);
}

static uint32_t read_field_after_times(VtHeaderReader *reader, VtSpan box) {
    uint8_t fields[AFTER_TIMES_V1 + sizeof(uint32_t)];
    vt_header_read(reader, box, fields, sizeof fields);
    int version = fields[0];
    return AV_RB32(fields + (version == 1 ? AFTER_TIMES_V1 : AFTER_TIMES_V0));
}

static VtSpan find_moov(VtHeaderReader *reader) {
    return child(reader, (VtSpan){0, vt_source_size(reader->read_ahead->source)}, "moov");
}

static VtSpan find_trak(VtHeaderReader *reader, int track_id) {
    VtSpan moov = find_moov(reader);
    for (VtSpan trak; (trak = next_box(reader, &moov, "trak")).end;)
        if (read_field_after_times(reader, child(reader, trak, "tkhd")) == (uint32_t)track_id)
            return trak;
    return (VtSpan){0};
}

static double read_fraction(const uint8_t *data) {
    return (int32_t)AV_RB32(data) / (double)AV_RB32(data + 4);
}

/* An aperture is given by its size, and by how far its centre lies from the picture's. Returns false if it
 * does not lie within the picture. */
static bool find_margins(int size, double aperture, double offset, int *before, int *after) {
    double first = (size - aperture) / 2 + offset, end = first + aperture;
    if (!(aperture >= 1 && first > -1 && end < size + 1))
        return false;
    *before = (int)first;
    *after = size - (int)end;
    return *before + *after < size;
}

/* The first sample entry has one of these types under Common Encryption and under Apple's FairPlay. */
static bool is_encrypted(VtHeaderReader *reader, VtSpan stsd) {
    uint8_t header[BOX_HEADER_BYTES];
    vt_header_read(reader, (VtSpan){stsd.start + STSD_FIELD_BYTES, stsd.end}, header, sizeof header);
    return memcmp(header + 4, "encv", 4) == 0 || memcmp(header + 4, "drmi", 4) == 0;
}

static void read_clean_aperture(VtHeaderReader *reader, VtSpan stsd, VtCrop *crop) {
    VtSpan entry = child(reader, (VtSpan){stsd.start + STSD_FIELD_BYTES, stsd.end}, NULL);
    VtSpan clap = child(reader, (VtSpan){entry.start + SAMPLE_ENTRY_FIELD_BYTES, entry.end}, "clap");
    if (!clap.end)
        return;
    uint8_t size[4], fields[CLAP_BYTES];
    vt_header_read(reader, (VtSpan){entry.start + SAMPLE_ENTRY_WIDTH_OFFSET, entry.end}, size, sizeof size);
    vt_header_read(reader, clap, fields, sizeof fields);
    double width = read_fraction(fields + CLAP_WIDTH), height = read_fraction(fields + CLAP_HEIGHT);
    double horizontal_offset = read_fraction(fields + CLAP_HORIZ_OFF),
           vertical_offset = read_fraction(fields + CLAP_VERT_OFF);
    VtCrop found;
    if (find_margins(AV_RB16(size), width, horizontal_offset, &found.left, &found.right) &&
        find_margins(AV_RB16(size + 2), height, vertical_offset, &found.top, &found.bottom))
        *crop = found;
}

VtStatus vt_mp4_read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *stream, VtError *error) {
    VtHeaderReader reader = {.read_ahead = &demuxer->read_ahead, .error = error};
    VtSpan trak = find_trak(&reader, stream->id);
    track->position = trak.start;
    if (demuxer->format->nb_streams > 1) {
        VtSpan tref = child(&reader, trak, "tref");
        track->is_auxiliary = child(&reader, tref, "auxl").end || child(&reader, tref, "vdep").end;
    }
    VtSpan minf = child(&reader, child(&reader, trak, "mdia"), "minf");
    VtSpan stsd = child(&reader, child(&reader, minf, "stbl"), "stsd");
    track->is_encrypted = is_encrypted(&reader, stsd);
    read_clean_aperture(&reader, stsd, &track->crop);
    return reader.status;
}

VtStatus vt_mp4_read_edit_starts(VtSource *source, int track_id, double *start_seconds, int count,
                                 bool *matches, VtError *error) {
    /* Each entry has a segment_duration, a media_time and a rate. The first two are wider in version 1. */
    enum { ELST_FIELD_BYTES = 8, ENTRY_BYTES_V0 = 12, ENTRY_BYTES_V1 = 20 };
    VtReadAhead read_ahead = vt_read_ahead(source);
    VtHeaderReader reader = {.read_ahead = &read_ahead, .error = error};
    double timescale = read_field_after_times(&reader, child(&reader, find_moov(&reader), "mvhd"));
    VtSpan elst = child(&reader, child(&reader, find_trak(&reader, track_id), "edts"), "elst");
    uint8_t entry[ENTRY_BYTES_V1];
    vt_header_read(&reader, elst, entry, ELST_FIELD_BYTES);
    bool is_wide = entry[0] == 1;
    int entry_bytes = is_wide ? ENTRY_BYTES_V1 : ENTRY_BYTES_V0, found = 0;
    double elapsed = 0;
    for (elst.start += ELST_FIELD_BYTES;
         timescale > 0 && elst.end - elst.start >= entry_bytes && found <= count; elst.start += entry_bytes) {
        vt_header_read(&reader, elst, entry, entry_bytes);
        bool is_empty = (int8_t)entry[is_wide ? sizeof(uint64_t) : sizeof(uint32_t)] < 0;
        if (!is_empty && found++ < count)
            start_seconds[found - 1] = elapsed / timescale;
        elapsed += (double)(is_wide ? AV_RB64(entry) : AV_RB32(entry));
    }
    *matches = found == count;
    vt_read_ahead_clear(&read_ahead);
    return reader.status;
}
