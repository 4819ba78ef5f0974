#include "media/container/mp4_prefetch.h"

#include "base/util.h"

/* A demuxer's reads reach this far beyond the header that it needs. */
enum { OVERRUN_BYTES = 32 << 10 };
/* If more than this follows the samples, it is unlikely to be just a header. */
enum { MAX_HEADER_BYTES = 32 << 20 };
enum { FRAGMENTS_AT_ONCE = 64, MAX_TRACKS = 8 };

static VtSource *source_of(const VtBoxReader *reader) { return reader->read_ahead->source; }

static void fetch(VtBoxReader *reader, const VtSpan *spans, size_t count) {
    if (reader->status == VT_OK)
        reader->status = vt_source_prefetch(source_of(reader), spans, count, reader->error);
}

static bool is_version_0(VtBoxReader *reader, VtBox box) {
    return vt_box_read_32(reader, box.start) >> 24 == 0;
}

/* Reads a SegmentIndexBox as far as its references. */
static void note_sidx(VtMp4Prefetch *prefetch, VtBoxReader *reader, VtBox sidx) {
    enum {
        FIRST_OFFSET_V0 = 16,
        REFERENCES_V0 = 24,
        FIRST_OFFSET_V1 = 20,
        REFERENCES_V1 = 32,
        REFERENCE_BYTES = 12
    };
    fetch(reader, &(VtSpan){sidx.start, sidx.end + OVERRUN_BYTES}, 1);
    bool is_narrow = is_version_0(reader, sidx);
    uint64_t first_offset = is_narrow ? vt_box_read_32(reader, sidx.start + FIRST_OFFSET_V0)
                                      : vt_box_read_64(reader, sidx.start + FIRST_OFFSET_V1);
    prefetch->entries = (VtSpan){sidx.start + (is_narrow ? REFERENCES_V0 : REFERENCES_V1), sidx.end};
    prefetch->entry_bytes = REFERENCE_BYTES;
    prefetch->offset_at = prefetch->offset_bytes = 0;
    prefetch->next_fragment = sidx.end + (int64_t)VT_MIN(first_offset, (uint64_t)VT_MAX_POSITION);
}

/* Reads a TrackFragmentRandomAccessBox as far as its entries. */
static void note_tfra(VtMp4Prefetch *prefetch, VtBoxReader *reader, VtBox tfra) {
    enum { LENGTH_SIZES = 8, ENTRIES = 16, NUMBERS_PER_ENTRY = 3 };
    uint32_t length_sizes = vt_box_read_32(reader, tfra.start + LENGTH_SIZES);
    prefetch->entries = (VtSpan){tfra.start + ENTRIES, tfra.end};
    prefetch->offset_at = prefetch->offset_bytes =
        is_version_0(reader, tfra) ? 4 : 8; /* The time is as wide. */
    prefetch->entry_bytes = 2 * prefetch->offset_bytes;
    for (int i = 0; i < NUMBERS_PER_ENTRY; i++)
        prefetch->entry_bytes += (int)(length_sizes >> 2 * i & 3) + 1;
}

/* A file that ends in an 'mfra' has that box's size in its last four bytes. */
static void find_mfra(VtMp4Prefetch *prefetch, VtBoxReader *reader) {
    int64_t size = vt_source_size(source_of(reader));
    fetch(reader, &(VtSpan){size - OVERRUN_BYTES, size}, 1);
    int64_t mfra_size = vt_box_read_32(reader, size - 4);
    if (mfra_size > VT_MIN(size, MAX_HEADER_BYTES))
        return;
    VtBox mfra = vt_box_at(reader, size - mfra_size, size);
    if (mfra.type != VT_BOX_TYPE('m', 'f', 'r', 'a'))
        return;
    fetch(reader, &(VtSpan){mfra.start, size}, 1);
    VtBox box = vt_box_at(reader, mfra.start, size);
    for (int track = 0; track < MAX_TRACKS && box.type == VT_BOX_TYPE('t', 'f', 'r', 'a'); track++) {
        if (box.end - box.start > prefetch->entries.end - prefetch->entries.start)
            note_tfra(prefetch, reader, box);
        box = vt_box_at(reader, box.end, size);
    }
}

/* Returns where the fragment of the next entry begins. */
static int64_t take_entry(VtMp4Prefetch *prefetch, VtBoxReader *reader) {
    int64_t at = prefetch->entries.start + prefetch->offset_at, fragment = prefetch->next_fragment;
    prefetch->entries.start += prefetch->entry_bytes;
    uint64_t value = prefetch->offset_bytes == 8 ? vt_box_read_64(reader, at) : vt_box_read_32(reader, at);
    if (prefetch->offset_bytes)
        return (int64_t)VT_MIN(value, (uint64_t)VT_MAX_POSITION);
    prefetch->next_fragment =
        VT_MIN(fragment + (int64_t)(value & INT32_MAX), VT_MAX_POSITION); /* referenced_size */
    return fragment;
}

static void fetch_fragments(VtMp4Prefetch *prefetch, VtBoxReader *reader, int64_t position) {
    VtSpan spans[FRAGMENTS_AT_ONCE];
    size_t count = 0;
    while (count < FRAGMENTS_AT_ONCE &&
           prefetch->entries.end - prefetch->entries.start >= VT_MAX(prefetch->entry_bytes, 1) &&
           reader->status == VT_OK) {
        int64_t fragment = take_entry(prefetch, reader);
        if (fragment > VT_MAX(position, prefetch->fetched_until)) {
            spans[count++] = (VtSpan){fragment, fragment + OVERRUN_BYTES};
            prefetch->fetched_until = fragment;
        }
    }
    fetch(reader, spans, count);
}

static void note_fragment(VtMp4Prefetch *prefetch, VtBoxReader *reader, VtBox moof) {
    if (!prefetch->has_fragment && !prefetch->entry_bytes)
        find_mfra(prefetch, reader);
    prefetch->has_fragment = true;
    if (moof.start > prefetch->fetched_until)
        fetch_fragments(prefetch, reader, moof.start);
}

void vt_mp4_prefetch_for(VtMp4Prefetch *prefetch, VtBoxReader *reader, VtBox box) {
    VtSource *source = source_of(reader);
    if (!vt_source_can_prefetch(source))
        return;
    int64_t size = vt_source_size(source);
    bool is_sidx = box.type == VT_BOX_TYPE('s', 'i', 'd', 'x'),
         is_moof = box.type == VT_BOX_TYPE('m', 'o', 'o', 'f');
    if ((is_sidx || is_moof) && !prefetch->has_fragment && reader->status == VT_OK)
        reader->status = vt_source_prefetch_if_small(source, reader->error);
    if (box.type == VT_BOX_TYPE('m', 'o', 'o', 'v')) {
        prefetch->has_moov = true;
        fetch(reader, &(VtSpan){box.start, VT_MIN(box.end, box.start + MAX_HEADER_BYTES) + OVERRUN_BYTES}, 1);
    } else if (box.type == VT_BOX_TYPE('m', 'd', 'a', 't') && !prefetch->has_moov &&
               size - box.end <= MAX_HEADER_BYTES) {
        fetch(reader, &(VtSpan){box.end, size}, 1);
    } else if (is_sidx) {
        note_sidx(prefetch, reader, box);
    } else if (is_moof) {
        note_fragment(prefetch, reader, box);
    }
}
