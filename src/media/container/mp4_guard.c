#include "media/container/mp4_guard.h"

#include <inttypes.h>
#include <libavutil/intreadwrite.h>
#include <zlib.h>

#include "base/util.h"
#include "media/container/mp4_entries.h"

enum { ENTRIES_ALWAYS_ALLOWED = 1 << 20 };
/* A real sample takes at least this much of the file, in its data or in a table. */
enum { LEAST_BYTES_PER_ENTRY = 4 };
/* Sound and other tracks have entries too, so all tracks together may have this many for each frame. */
enum { ENTRIES_PER_FRAME = 4 };
enum { MAX_INFLATED_BYTES = 32 << 20 };
/* libavformat gives up at a lesser depth. */
enum { MAX_DEPTH = 16 };
/* These are offsets in a box's content. */
enum { RUN_SAMPLE_COUNT = 4, SAIZ_SAMPLE_COUNT = 5, SAIZ_TYPE_BYTES = 8 };
enum { CMOV_INFLATED_SIZE = 20, CMOV_DATA = 24 };
/* The size of 'mfra' ends the file, and libavformat reads it without reading the boxes on the way. */
enum { MFRA_SIZE_BYTES = 4 };

typedef struct Walk {
    VtMp4Guard *guard;
    VtBoxReader *reader;
    int64_t file_size;
    VtTrackTables *track; /* It is NULL outside a 'trak'. */
    int depth;
} Walk;

static void check_box(Walk walk, VtBox box);

/* Adds the entries of one table to `*total`. */
static void claim(Walk walk, double *total, double entries) {
    VtBoxReader *reader = walk.reader;
    double max_frames = (double)walk.guard->max_frames;
    *total += entries;
    if (*total <= ENTRIES_ALWAYS_ALLOWED || reader->status != VT_OK)
        return;
    if (entries > fmax(max_frames, ENTRIES_ALWAYS_ALLOWED) ||
        *total > ENTRIES_ALWAYS_ALLOWED + ENTRIES_PER_FRAME * max_frames)
        reader->status =
            vt_fail(reader->error, VT_ERROR_LIMIT,
                    "its tables claim %.0f samples, more than Limits.max_frames=%" PRId64 " allows", *total,
                    walk.guard->max_frames);
    else if (*total * LEAST_BYTES_PER_ENTRY > (double)walk.file_size)
        reader->status = vt_fail(reader->error, VT_ERROR_LIMIT,
                                 "its tables claim %.0f samples, more than its %" PRId64 " bytes can hold",
                                 *total, walk.file_size);
}

/* NOLINTBEGIN(misc-no-recursion): boxes nest, and MAX_DEPTH bounds how far they are followed. */

static void check_children(Walk walk, int64_t start, int64_t end) {
    walk.reader->horizon = VT_MAX(walk.reader->horizon, end);
    if (++walk.depth > MAX_DEPTH)
        return;
    for (VtBox box; (box = vt_box_at(walk.reader, start, end)).end; start = box.end)
        check_box(walk, box);
}

static void check_track(Walk walk, VtBox trak) {
    VtTrackTables tables = {0};
    walk.track = &tables;
    check_children(walk, trak.start, trak.end);
    claim(walk, &walk.guard->entries, vt_track_entries(&tables, walk.reader, walk.guard->movie_timescale));
}

/* The children of 'meta' begin with its handler, whether or not a version comes first. */
static void check_meta(Walk walk, VtBox meta) {
    walk.reader->horizon = VT_MAX(walk.reader->horizon, meta.end);
    for (int64_t at = meta.start; at + VT_BOX_HEADER_BYTES < meta.end && walk.reader->status == VT_OK;
         at += 4) {
        if (vt_box_read_32(walk.reader, at) == VT_BOX_TYPE('h', 'd', 'l', 'r')) {
            check_children(walk, at - 4, meta.end);
            return;
        }
    }
}

/* libavformat takes a table from among the extensions of a sample entry too. Where those begin depends on the
 * codec, so the counts of samples are looked for at every position. */
static void check_sample_entries(Walk walk, VtBox stsd) {
    uint64_t latest_bytes = vt_box_read_32(walk.reader, stsd.start + 4);
    for (int64_t word = stsd.start + 4; word + 4 < stsd.end && walk.reader->status == VT_OK; word += 4) {
        latest_bytes = latest_bytes << 32 | vt_box_read_32(walk.reader, word + 4);
        for (int offset = 0; offset < 4; offset++) {
            uint32_t type = (uint32_t)(latest_bytes >> (32 - 8 * offset));
            if (type == VT_BOX_TYPE('s', 't', 's', 'z') || type == VT_BOX_TYPE('s', 't', 'z', '2') ||
                type == VT_BOX_TYPE('e', 'l', 's', 't') || type == VT_BOX_TYPE('t', 'r', 'u', 'n'))
                check_box(walk, vt_box_at(walk.reader, word + offset - 4, stsd.end));
        }
    }
}

static void check_compressed(Walk walk, VtBox cmov) {
    VtBoxReader *reader = walk.reader;
    int64_t size = vt_box_read_32(reader, cmov.start + CMOV_INFLATED_SIZE);
    int64_t packed_size = cmov.end - cmov.start - CMOV_DATA;
    if (packed_size <= 0 || reader->status != VT_OK)
        return;
    walk.guard->inflated_bytes += VT_MAX(size, packed_size);
    if (walk.guard->inflated_bytes > MAX_INFLATED_BYTES) {
        reader->status = vt_fail(reader->error, VT_ERROR_LIMIT,
                                 "its compressed header claims %" PRId64 " bytes, and at most %d are read",
                                 walk.guard->inflated_bytes, MAX_INFLATED_BYTES);
        return;
    }
    uint8_t *packed = vt_array_new((size_t)(packed_size + 4 + size), 1);
    if (!packed) {
        reader->status = vt_fail_memory(reader->error);
        return;
    }
    /* The first word overlaps the field before the data, so that the last one ends where the box does. */
    int64_t lead = -packed_size & 3;
    for (int64_t at = 0; at < lead + packed_size; at += 4) {
        uint32_t word = vt_box_read_32(reader, cmov.start + CMOV_DATA - lead + at);
        AV_WB32(packed + at, word);
    }
    uint8_t *moov = packed + lead + packed_size;
    VtBoxReader inner = {.given = {.data = moov}, .status = reader->status, .error = reader->error};
    /* libavformat refuses a header that does not inflate. */
    uLongf inflated = (uLongf)size;
    inner.given.size =
        uncompress(moov, &inflated, packed + lead, (uLong)packed_size) == Z_OK ? (int64_t)inflated : 0;
    walk.reader = &inner;
    walk.track = NULL;
    check_children(walk, 0, inner.given.size);
    reader->status = inner.status;
    free(packed);
}

/* libavformat takes a box of these types for a 'moov' if it begins like one. */
static bool is_renamed_moov(VtBoxReader *reader, VtBox box) {
    uint32_t first = box.end - box.start >= VT_BOX_HEADER_BYTES ? vt_box_read_32(reader, box.start + 4) : 0;
    return first == VT_BOX_TYPE('m', 'v', 'h', 'd') || first == VT_BOX_TYPE('c', 'm', 'o', 'v');
}

/* libavformat acts on a box wherever it finds it, so this does too. */
static void check_box(Walk walk, VtBox box) {
    VtMp4Guard *guard = walk.guard;
    VtBoxReader *reader = walk.reader;
    switch (box.type) {
    case VT_BOX_TYPE('m', 'o', 'o', 'v'):
    case VT_BOX_TYPE('m', 'o', 'o', 'f'):
    case VT_BOX_TYPE('m', 'v', 'e', 'x'):
    case VT_BOX_TYPE('t', 'r', 'a', 'f'):
    case VT_BOX_TYPE('t', 'r', 'e', 'f'):
    case VT_BOX_TYPE('e', 'd', 't', 's'):
    case VT_BOX_TYPE('m', 'd', 'i', 'a'):
    case VT_BOX_TYPE('m', 'i', 'n', 'f'):
    case VT_BOX_TYPE('d', 'i', 'n', 'f'):
    case VT_BOX_TYPE('s', 't', 'b', 'l'):
    case VT_BOX_TYPE('u', 'd', 't', 'a'):
    case VT_BOX_TYPE('i', 'l', 's', 't'):
    case VT_BOX_TYPE('w', 'a', 'v', 'e'):
    case VT_BOX_TYPE('s', 'i', 'n', 'f'):
    case VT_BOX_TYPE('s', 'c', 'h', 'i'): check_children(walk, box.start, box.end); break;
    case VT_BOX_TYPE('f', 'r', 'e', 'e'):
    case VT_BOX_TYPE('h', 'o', 'o', 'v'):
        if (is_renamed_moov(reader, box))
            check_children(walk, box.start, box.end);
        break;
    case VT_BOX_TYPE('t', 'r', 'a', 'k'): check_track(walk, box); break;
    case VT_BOX_TYPE('m', 'e', 't', 'a'): check_meta(walk, box); break;
    case VT_BOX_TYPE('s', 't', 's', 'd'): check_sample_entries(walk, box); break;
    case VT_BOX_TYPE('c', 'm', 'o', 'v'): check_compressed(walk, box); break;
    case VT_BOX_TYPE('m', 'v', 'h', 'd'): guard->movie_timescale = vt_read_timescale(reader, box); break;
    case VT_BOX_TYPE('t', 'r', 'u', 'n'):
        claim(walk, &guard->entries, vt_box_read_32(reader, box.start + RUN_SAMPLE_COUNT));
        break;
    case VT_BOX_TYPE('s', 'e', 'n', 'c'):
        claim(walk, &guard->encrypted_samples, vt_box_read_32(reader, box.start + RUN_SAMPLE_COUNT));
        break;
    case VT_BOX_TYPE('s', 'a', 'i', 'z'): {
        int offset = SAIZ_SAMPLE_COUNT + (vt_box_read_32(reader, box.start) & 1 ? SAIZ_TYPE_BYTES : 0);
        claim(walk, &guard->encrypted_samples, vt_box_read_32(reader, box.start + offset));
        break;
    }
    default:
        if (walk.track)
            vt_track_tables_note(walk.track, reader, box);
    }
}

/* NOLINTEND(misc-no-recursion) */

/* A slow source gives the rest of a header in one piece, from which both the guard and libavformat then read.
 */
static void read_ahead_to(VtBoxReader *reader, int64_t position, int64_t end) {
    uint8_t byte;
    int64_t got;
    if (position < end && reader->status == VT_OK && vt_source_is_slow(reader->read_ahead->source))
        reader->status = vt_read_ahead_read(reader->read_ahead, &byte, position, 1, end, &got, reader->error);
}

VtStatus vt_mp4_guard_check(VtMp4Guard *guard, VtReadAhead *read_ahead, const uint8_t *data, int64_t position,
                            int64_t size, const VtInterrupt *interrupt, VtError *error) {
    int64_t file_size = vt_source_size(read_ahead->source);
    if (position >= file_size - MFRA_SIZE_BYTES)
        return VT_OK;
    uint8_t block[VT_BOX_BLOCK_BYTES];
    VtBoxReader reader = {.given = {data, position, data ? size : 0},
                          .read_ahead = read_ahead,
                          .interrupt = interrupt,
                          .error = error,
                          .block = block};
    /* libavformat cannot act on a box before it has the whole header. */
    while (guard->next_box + VT_BOX_HEADER_BYTES <= position + size && reader.status == VT_OK) {
        VtBox box = vt_box_at(&reader, guard->next_box, file_size);
        vt_mp4_prefetch_for(&guard->prefetch, &reader, box);
        if (box.type == VT_BOX_TYPE('m', 'o', 'o', 'v'))
            read_ahead_to(&reader, position + size, box.end);
        check_box((Walk){.guard = guard, .reader = &reader, .file_size = file_size}, box);
        guard->next_box = box.end ? box.end : file_size;
    }
    return reader.status;
}
