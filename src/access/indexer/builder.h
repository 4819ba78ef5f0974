/* What reading a table and scanning share: adding packets, and facts about them, to an index. */
#ifndef VT_ACCESS_INDEXER_BUILDER_H
#define VT_ACCESS_INDEXER_BUILDER_H

#include "access/indexer/inspector.h"

bool vt_is_intra_only(enum AVCodecID codec);
VtStatus vt_list_reserve(VtIndexBuilder *build, size_t count);
/* Adds a packet as its container describes it. */
VtStatus vt_list_packet(VtIndexBuilder *build, const AVPacket *packet);
/* A decoder may crop to the container's size, so the bitstream's is believed only if they agree. */
VtStatus vt_list_size(VtIndexBuilder *build, const VtPacketInfo *info);
/* H.264 can be told to hold back more frames than the stream declares, but HEVC cannot. */
void vt_list_reordering(VtIndexBuilder *build, const VtInspector *inspector, const VtPacketInfo *info);
/* Whether an edit list jumps to this keyframe, and picture order does not start afresh there. */
bool vt_begins_open_edit(const VtIndexBuilder *build, int32_t key, const VtPacketInfo *info);
void vt_list_first_packet(VtIndexBuilder *build, const uint8_t *data, int size);

#endif
