/* A read checks only its own packets against a table, but a parameter set or a sample without a picture in an
 * earlier GOP changes its frames too. An audit looks for those in the packets that no read has needed.
 *
 * Each function fails with VT_ERROR_INDEX if a packet contradicts the index, as the note "Checking a table"
 * describes. */
#ifndef VT_ACCESS_INDEXER_AUDIT_H
#define VT_ACCESS_INDEXER_AUDIT_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

enum { VT_MAX_AUDITED_KEYFRAMES = 4096 };

/* It owns nothing. */
typedef struct VtAudit {
    const VtVideoStream *stream;
    const VtIndex *index;
    bool is_complete;      /* There is nothing more to check. */
    int32_t next_keyframe; /* The keyframes before this one have been dealt with. */
} VtAudit;

VtAudit vt_audit(const VtVideoStream *stream, const VtIndex *index);
/* Checks what costs little beside reading up to this frame: every packet of a small file, and otherwise the
 * earlier keyframes that opening left out, unless they are very many or the source may be remote. */
VtStatus vt_audit_before_read(VtAudit *audit, int32_t frame, VtError *error);
/* Checks every packet, unless the source is large and may be remote. */
VtStatus vt_audit_all(VtAudit *audit, const VtInterrupt *interrupt, VtError *error);

#endif
