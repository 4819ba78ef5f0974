/* Note: checking a table.
 *
 * An index that was made from an MP4's table rests on three claims: that each sample holds one frame, that
 * the PTS give the display order, and that decoding from a keyframe has the right parameter sets. Opening
 * tests them only on a few packets, so they are tested again on every packet that is read.
 *
 * A packet that contradicts them ends the read with VT_ERROR_INDEX, and the decoder then indexes the file by
 * scanning. Damage is no contradiction, since only the table still knows where a damaged frame belongs. */
#ifndef VT_ACCESS_PACKETS_TABLE_CHECK_H
#define VT_ACCESS_PACKETS_TABLE_CHECK_H

#include "access/index/index.h"
#include "media/bitstream/packet_info.h"

typedef struct VtShownPicture {
    int64_t display_order;
    int32_t frame;
} VtShownPicture;

/* It follows consecutive packets, from a keyframe on. */
typedef struct VtTableCheck {
    const VtIndex *index;
    int32_t first_frame; /* The leading pictures before this frame cannot be decoded from that keyframe. */
    int32_t keyframe;    /* This is the packet where the current GOP began. */
    bool met_damage;
    /* These are the latest pictures, in a ring, and the number that there have been. */
    VtShownPicture recent[VT_MAX_REORDER_DEPTH];
    int64_t picture_count;
    /* These are about the current GOP. */
    bool is_reordered, may_be_overtaken;
    int64_t least_step;
} VtTableCheck;

VtTableCheck vt_table_check(const VtIndex *index, const VtKeyframe *start);

/* Returns true if the packet's parameter sets are those of the index's parameter-set packet. */
static inline bool vt_brings_initial_sets(const VtIndexHeader *header, const VtPacketInfo *info) {
    return info->sequence_hash == header->sequence_hash && info->pps_hash == header->pps_hash;
}

/* Checks only the parameter sets of a packet that lies this many packets after its keyframe. */
VtStatus vt_check_parameter_sets(const VtIndexHeader *header, const VtPacketInfo *info,
                                 int32_t after_keyframe, VtError *error);
/* Checks the next packet. */
VtStatus vt_table_check_packet(VtTableCheck *check, int32_t number, const VtPacketInfo *info, VtError *error);
/* Returns true if the next packet must be checked too, because it may be displayed before the last one
 * although the table says otherwise. */
bool vt_table_check_needs(const VtTableCheck *check, int32_t next);

#endif
