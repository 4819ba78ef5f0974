/* Note: joins.
 *
 * Where two recordings of H.264 or HEVC were joined, the second brings a sequence of its own, in its first
 * packet or in new extradata. If it begins with an IDR picture, its frames are the same whether or not the
 * first was decoded, with a few exceptions. Only those need a count. */
#ifndef VT_ACCESS_INDEXER_JOINS_H
#define VT_ACCESS_INDEXER_JOINS_H

#include "access/indexer/builder.h"

/* Zero it at first. */
typedef struct VtJoins {
    bool has_any;
    VtSignalType signal_type; /* This is that of the latest picture. */
} VtJoins;

/* Call it for each packet of a scan, once that has been listed and parsed. */
void vt_note_join(VtJoins *joins, VtIndexBuilder *build, const VtHeaderParser *parser, const AVPacket *packet,
                  const VtPacketInfo *info, bool begins_sequence);

#endif
