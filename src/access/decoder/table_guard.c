#include "access/decoder/table_guard.h"

#include <inttypes.h>

#include "base/util.h"

VtTableGuard vt_table_guard(VtIndexerOptions indexing, const VtIndex *index) {
    indexing.saved = NULL;
    indexing.scans = true;
    return (VtTableGuard){.indexing = indexing,
                          .table = index,
                          .audit = vt_audit(indexing.stream, index),
                          .valid_frames = index->header.frame_count};
}

void vt_table_guard_clear(VtTableGuard *guard) {
    vt_index_release(guard->scanned);
    guard->scanned = NULL;
}

static int32_t count_valid_frames(const VtIndex *table, const VtIndex *scanned) {
    if (scanned->header.frame_count == table->header.frame_count)
        return table->header.frame_count;
    int32_t frame = 0;
    while (frame < VT_MIN(table->header.frame_count, scanned->header.frame_count) &&
           vt_frame_at(table, frame)->packet == vt_frame_at(scanned, frame)->packet)
        frame++;
    return frame;
}

VtStatus vt_table_guard_rescan(VtTableGuard *guard, const VtInterrupt *interrupt, VtError *error) {
    guard->contradiction = *error;
    VT_TRY(vt_source_check_unchanged(guard->indexing.stream->container->source, error));
    VtDemuxer *demuxer = NULL;
    VtStatus status = vt_index_obtain(&guard->scanned, &guard->indexing, &demuxer, interrupt, error);
    vt_demuxer_free(demuxer);
    VT_TRY(status);
    guard->audit.is_complete = true;
    guard->valid_frames = count_valid_frames(guard->table, guard->scanned);
    return VT_OK;
}

VtStatus vt_table_guard_check(const VtTableGuard *guard, const int64_t *frames, size_t count,
                              VtError *error) {
    for (size_t i = 0; i < count && guard->scanned; i++)
        if (frames[i] >= guard->valid_frames)
            return vt_fail(error, VT_ERROR_DECODE,
                           "frame %" PRId64
                           " cannot be decoded: the file has %d frames, not the %d in its table, "
                           "because %.60s; open it with index=\"scan\" to number them rightly",
                           frames[i], guard->scanned->header.frame_count, guard->table->header.frame_count,
                           guard->contradiction.message);
    return VT_OK;
}
