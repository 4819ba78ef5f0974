#include "media/container/mp4_entries.h"

#include "base/util.h"

/* These are offsets in a box's content, which begins with its version and flags. */
enum { ENTRY_COUNT = 4, FIRST_ENTRY = 8, SAMPLE_COUNT = 8, HANDLER_TYPE = 8, GROUPING_TYPE = 4 };
enum { TIMESCALE_V0 = 12, TIMESCALE_V1 = 20, SBGP_ENTRY_COUNT_V0 = 8, SBGP_ENTRY_COUNT_V1 = 12 };
enum { RUN_BYTES = 8, STSS_ENTRY_BYTES = 4, STSC_ENTRY_BYTES = 12, EDIT_BYTES_V0 = 12, EDIT_BYTES_V1 = 20 };
/* libavformat joins this many samples of uncompressed sound into one entry. */
enum { SOUND_SAMPLES_PER_ENTRY = 1024 };
/* An edit takes the samples from the keyframe before it, up to the second keyframe after it. */
enum { GOPS_AROUND_AN_EDIT = 3 };
/* libavformat searches the track once for each edit. This many steps take as long as making one entry. */
enum { SEARCH_STEPS_PER_ENTRY = 256 };
/* Durations are classed by their number of bits. */
enum { DURATION_CLASSES = 33 };

static bool is_version_1(VtBoxReader *reader, VtBox box) {
    return vt_box_read_32(reader, box.start) >> 24 == 1;
}

uint32_t vt_read_timescale(VtBoxReader *reader, VtBox box) {
    return vt_box_read_32(reader, box.start + (is_version_1(reader, box) ? TIMESCALE_V1 : TIMESCALE_V0));
}

static int64_t entry_count(VtBoxReader *reader, VtBox box) {
    return box.end ? vt_box_read_32(reader, box.start + ENTRY_COUNT) : 0;
}

/* libavformat reads on past a box that is too short for its entries. So nothing can be concluded from one. */
static bool holds_its_entries(VtBoxReader *reader, VtBox box, int entry_bytes) {
    return !box.end || box.start + FIRST_ENTRY + entry_count(reader, box) * entry_bytes <= box.end;
}

/* Sums a table whose entry count is at `position`, and whose entries each begin with a count of samples. */
static int64_t samples_in_runs(VtBoxReader *reader, int64_t position, int64_t end) {
    int64_t samples = 0, count = vt_box_read_32(reader, position), first = position + 4;
    for (int64_t i = 0; i < count && first + i * RUN_BYTES < end && samples <= UINT32_MAX; i++)
        samples += vt_box_read_32(reader, first + i * RUN_BYTES);
    return samples;
}

static void locate(VtTrackTables *tables, VtBox *table, VtBox box) {
    tables->repeats_a_box |= table->end != 0;
    *table = box;
}

static void note_handler(VtTrackTables *tables, uint32_t type) {
    tables->has_sound_handler |= type == VT_BOX_TYPE('s', 'o', 'u', 'n');
    tables->has_other_handler |= type == VT_BOX_TYPE('v', 'i', 'd', 'e') ||
                                 type == VT_BOX_TYPE('s', 'u', 'b', 'p') ||
                                 type == VT_BOX_TYPE('c', 'l', 'c', 'p');
}

static void raise_to(int64_t *value, int64_t least) { *value = VT_MAX(*value, least); }

void vt_track_tables_note(VtTrackTables *tables, VtBoxReader *reader, VtBox box) {
    switch (box.type) {
    case VT_BOX_TYPE('s', 't', 't', 's'): locate(tables, &tables->stts, box); break;
    case VT_BOX_TYPE('c', 't', 't', 's'): locate(tables, &tables->ctts, box); break;
    case VT_BOX_TYPE('s', 't', 's', 's'): locate(tables, &tables->stss, box); break;
    case VT_BOX_TYPE('s', 't', 's', 'c'): locate(tables, &tables->stsc, box); break;
    case VT_BOX_TYPE('e', 'l', 's', 't'):
        locate(tables, &tables->elst, box);
        raise_to(&tables->edit_count, (box.end - box.start - FIRST_ENTRY) /
                                          (is_version_1(reader, box) ? EDIT_BYTES_V1 : EDIT_BYTES_V0));
        break;
    case VT_BOX_TYPE('s', 't', 's', 'z'):
    case VT_BOX_TYPE('s', 't', 'z', '2'):
        raise_to(&tables->sample_count, vt_box_read_32(reader, box.start + SAMPLE_COUNT));
        break;
    case VT_BOX_TYPE('s', 't', 'c', 'o'):
    case VT_BOX_TYPE('c', 'o', '6', '4'): raise_to(&tables->chunk_count, entry_count(reader, box)); break;
    case VT_BOX_TYPE('s', 'b', 'g', 'p'):
        if (vt_box_read_32(reader, box.start + GROUPING_TYPE) == VT_BOX_TYPE('s', 'y', 'n', 'c')) {
            int offset = is_version_1(reader, box) ? SBGP_ENTRY_COUNT_V1 : SBGP_ENTRY_COUNT_V0;
            raise_to(&tables->grouped_samples, 1);
            raise_to(&tables->grouped_samples, samples_in_runs(reader, box.start + offset, box.end));
        }
        break;
    case VT_BOX_TYPE('m', 'd', 'h', 'd'):
        tables->repeats_a_box |= tables->timescale != 0;
        tables->timescale = vt_read_timescale(reader, box);
        break;
    case VT_BOX_TYPE('h', 'd', 'l', 'r'):
        note_handler(tables, vt_box_read_32(reader, box.start + HANDLER_TYPE));
        break;
    default: break;
    }
}

/* ---- Before the edits ---- */

/* Uncompressed sound has a sample for each tick, and libavformat makes its entries from the chunks alone. */
static double entries_of_chunks(const VtTrackTables *tables, VtBoxReader *reader) {
    VtBox stsc = tables->stsc;
    int64_t count = holds_its_entries(reader, stsc, STSC_ENTRY_BYTES) ? entry_count(reader, stsc) : 0;
    double entries = 0, most_per_chunk = 0;
    bool is_regular = !tables->repeats_a_box;
    for (int64_t i = 0, at = stsc.start + FIRST_ENTRY; i < count; i++, at += STSC_ENTRY_BYTES) {
        int64_t first_chunk = vt_box_read_32(reader, at);
        double per_chunk = ceil((double)vt_box_read_32(reader, at + 4) / SOUND_SAMPLES_PER_ENTRY);
        int64_t end = i + 1 < count ? vt_box_read_32(reader, at + STSC_ENTRY_BYTES) : tables->chunk_count + 1;
        is_regular = is_regular && end > first_chunk;
        entries += (double)(end - first_chunk) * per_chunk;
        most_per_chunk = fmax(most_per_chunk, per_chunk);
    }
    return is_regular ? entries : most_per_chunk * (double)tables->chunk_count;
}

static bool has_a_sample_per_tick(const VtTrackTables *tables, VtBoxReader *reader) {
    return entry_count(reader, tables->stts) == 1 &&
           vt_box_read_32(reader, tables->stts.start + FIRST_ENTRY + 4) == 1;
}

/* ---- Edits ---- */

static double longest_gop(const VtTrackTables *tables, VtBoxReader *reader) {
    if (!tables->stss.end)
        return 1;
    int64_t longest = 0, before = 0, count = entry_count(reader, tables->stss);
    for (int64_t i = 0; i < count; i++) {
        int64_t key = vt_box_read_32(reader, tables->stss.start + FIRST_ENTRY + i * STSS_ENTRY_BYTES);
        if (i > 0 && key <= before)
            break;
        raise_to(&longest, key - before);
        before = key;
    }
    return (double)VT_MAX(longest, tables->sample_count - before + 1);
}

/* Returns by how many ticks the display times can lie before and after the decoding times, in all. */
static double reordering_ticks(VtBoxReader *reader, VtBox ctts) {
    int64_t ahead = 0, behind = 0, count = entry_count(reader, ctts);
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = (int32_t)vt_box_read_32(reader, ctts.start + FIRST_ENTRY + i * RUN_BYTES + 4);
        raise_to(&ahead, offset);
        raise_to(&behind, -offset);
    }
    return (double)(ahead + behind);
}

/* A duration that is negative as 32 bits counts as none, as do those of samples that the table omits. */
static void class_durations(const VtTrackTables *tables, VtBoxReader *reader,
                            double samples[DURATION_CLASSES]) {
    double unlisted = (double)tables->sample_count;
    int64_t count = entry_count(reader, tables->stts);
    for (int64_t i = 0, at = tables->stts.start + FIRST_ENTRY; i < count; i++, at += RUN_BYTES) {
        double run = vt_box_read_32(reader, at);
        int32_t ticks = (int32_t)vt_box_read_32(reader, at + 4);
        samples[ticks > 0 ? av_log2((unsigned)ticks) + 1 : 0] += run;
        unlisted -= run;
    }
    samples[0] += fmax(unlisted, 0);
}

/* The most samples fit into a time if they are the shortest ones. */
static double most_samples_within(const double samples[DURATION_CLASSES], double ticks) {
    double count = samples[0], least_ticks = 1;
    for (int bits = 1; bits < DURATION_CLASSES && ticks > 0; bits++) {
        count += fmin(samples[bits], ticks / least_ticks);
        ticks -= samples[bits] * least_ticks;
        least_ticks *= 2;
    }
    return count;
}

/* Each edit gets entries of its own, so a short list can repeat a track many times. */
static double entries_of_edits(const VtTrackTables *tables, VtBoxReader *reader, double entries,
                               double samples_per_entry, uint32_t movie_timescale) {
    if (tables->repeats_a_box || !movie_timescale || !holds_its_entries(reader, tables->stts, RUN_BYTES) ||
        !holds_its_entries(reader, tables->ctts, RUN_BYTES) ||
        !holds_its_entries(reader, tables->stss, STSS_ENTRY_BYTES))
        return entries * (double)tables->edit_count;
    double samples[DURATION_CLASSES] = {0}, total = 0;
    class_durations(tables, reader, samples);
    double around = GOPS_AROUND_AN_EDIT * longest_gop(tables, reader);
    /* Sound begins a second early, so that its decoder can settle. */
    double margin_ticks = reordering_ticks(reader, tables->ctts) + tables->timescale;
    bool is_long = is_version_1(reader, tables->elst);
    for (int64_t i = 0; i < tables->edit_count; i++) {
        int64_t at = tables->elst.start + FIRST_ENTRY + i * (is_long ? EDIT_BYTES_V1 : EDIT_BYTES_V0);
        double duration = is_long ? (double)vt_box_read_64(reader, at) : vt_box_read_32(reader, at);
        double ticks = duration * tables->timescale / movie_timescale + margin_ticks;
        double taken = most_samples_within(samples, ticks) / samples_per_entry + around;
        total += fmin(fmax(taken, entries / SEARCH_STEPS_PER_ENTRY), entries);
    }
    return total;
}

/* An empty edit only delays the track, and is common as the first. */
static bool begins_with_empty_edit(VtBoxReader *reader, VtBox elst) {
    int duration_bytes = is_version_1(reader, elst) ? 8 : 4;
    return vt_box_read_32(reader, elst.start + FIRST_ENTRY + duration_bytes) == UINT32_MAX;
}

double vt_track_entries(const VtTrackTables *tables, VtBoxReader *reader, uint32_t movie_timescale) {
    double entries = (double)tables->sample_count, samples_per_entry = 1;
    if (tables->repeats_a_box || has_a_sample_per_tick(tables, reader)) {
        double chunked = entries_of_chunks(tables, reader);
        bool is_sound = tables->has_sound_handler && !tables->has_other_handler && !tables->ctts.end &&
                        !tables->repeats_a_box;
        samples_per_entry = is_sound ? fmax(entries / fmax(chunked, 1), 1) : 1;
        entries = is_sound ? chunked : fmax(entries, chunked);
    }
    if (tables->edit_count > 2 || (tables->edit_count == 2 && !begins_with_empty_edit(reader, tables->elst)))
        entries =
            fmax(entries, entries_of_edits(tables, reader, entries, samples_per_entry, movie_timescale));
    /* With sync sample groups, libavformat also unrolls those and the composition offsets. */
    if (tables->grouped_samples && tables->ctts.end)
        entries = fmax(entries,
                       (double)samples_in_runs(reader, tables->ctts.start + ENTRY_COUNT, tables->ctts.end));
    return fmax(entries, (double)tables->grouped_samples);
}
