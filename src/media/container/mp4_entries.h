/* How many index entries libavformat will make of the tables of one MP4 track. */
#ifndef VT_MEDIA_CONTAINER_MP4_ENTRIES_H
#define VT_MEDIA_CONTAINER_MP4_ENTRIES_H

#include "media/container/mp4_boxes.h"

/* A track's tables are only located at first, because few tracks need them to be read. */
typedef struct VtTrackTables {
    VtBox stts, ctts, stss, stsc, elst;
    int64_t sample_count, chunk_count, edit_count;
    int64_t grouped_samples; /* This many are in sync sample groups. */
    uint32_t timescale;
    bool has_sound_handler, has_other_handler;
    bool repeats_a_box; /* libavformat may then have used either, so the worst is assumed. */
} VtTrackTables;

/* Takes note of a box if it is one of the tables, or describes them. */
void vt_track_tables_note(VtTrackTables *tables, VtBoxReader *reader, VtBox box);
/* Reads the timescale of an 'mvhd' or an 'mdhd'. */
uint32_t vt_read_timescale(VtBoxReader *reader, VtBox box);
/* Returns an estimate that errs upwards, and is exact for a track with one edit and no uncompressed sound. */
double vt_track_entries(const VtTrackTables *tables, VtBoxReader *reader, uint32_t movie_timescale);

#endif
