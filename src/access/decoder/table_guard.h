/* Keeps a decoder right when its MP4's table proves wrong. See the note "Checking a table".
 *
 * The file is then indexed again by scanning, and reads use that index. Users have seen the table's length
 * and times, so those stay. If the scan finds another number of frames, the frames that it would renumber are
 * refused. */
#ifndef VT_ACCESS_DECODER_TABLE_GUARD_H
#define VT_ACCESS_DECODER_TABLE_GUARD_H

#include "access/indexer/audit.h"
#include "access/indexer/indexer.h"

typedef struct VtTableGuard {
    VtIndexerOptions indexing;
    const VtIndex *table; /* This is the index that the decoder was opened with, whatever its method. */
    VtAudit audit;
    VtIndex *scanned;     /* It is NULL until the table has been contradicted. */
    int32_t valid_frames; /* This many frames from the start have their right numbers. */
    VtError contradiction;
} VtTableGuard;

/* The index, and what the options point to, are borrowed. */
VtTableGuard vt_table_guard(VtIndexerOptions indexing, const VtIndex *index);
void vt_table_guard_clear(VtTableGuard *guard);

/* Call this with the VT_ERROR_INDEX of a read or an audit in `error`. If it succeeds, `scanned` is set. */
VtStatus vt_table_guard_rescan(VtTableGuard *guard, const VtInterrupt *interrupt, VtError *error);
/* Fails if any of these frames has lost its number. */
VtStatus vt_table_guard_check(const VtTableGuard *guard, const int64_t *frames, size_t count, VtError *error);

#endif
