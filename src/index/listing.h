/* What reading a table and scanning share: adding packets, and facts about them, to an index. */
#ifndef VT_INDEX_LISTING_H
#define VT_INDEX_LISTING_H

#include "index/inspector.h"

bool vt_is_intra_only(enum AVCodecID codec);
VtStatus vt_list_reserve(VtBuild *build, size_t count);
/* Adds a packet as its container describes it. */
VtStatus vt_list_packet(VtBuild *build, const AVPacket *packet);
/* A decoder may crop to the container's size, so the bitstream's is believed only if they agree. */
VtStatus vt_list_size(VtBuild *build, const VtTraits *traits);
/* H.264 can be told to hold back more frames than the stream declares, but HEVC cannot. */
void vt_list_reordering(VtBuild *build, const VtInspector *inspector, const VtTraits *traits);
/* Whether an edit list jumps to this keyframe, and picture order does not start afresh there. */
bool vt_begins_open_edit(const VtBuild *build, int32_t key, const VtTraits *traits);
void vt_list_first_packet(VtBuild *build, const uint8_t *data, int size);

#endif
