/* A read checks only its own packets against a table, but a parameter set or a sample without a picture in an
 * earlier GOP changes its frames too. An audit looks for those in the packets that no read has needed. */
#ifndef VT_ACCESS_INDEXER_AUDIT_H
#define VT_ACCESS_INDEXER_AUDIT_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* Each audit includes those before it. */
typedef enum VtAudit {
    VT_AUDIT_NONE,
    /* It checks what costs little beside a read: every packet of a small file, and otherwise the keyframes
     * that opening left out, unless they are many or the source is slow. */
    VT_AUDIT_CHEAP,
    VT_AUDIT_FULL, /* It checks every packet, unless the source is both slow and large. */
} VtAudit;

/* Fails with VT_ERROR_INDEX if a packet contradicts the index, as the note "Checking a table" describes. */
VtStatus vt_audit_table(const VtVideoStream *stream, const VtIndex *index, VtAudit audit,
                        const VtInterrupt *interrupt, VtError *error);

#endif
