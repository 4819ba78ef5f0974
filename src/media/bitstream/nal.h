/* What H.264 and HEVC share: finding the NAL units of a packet, removing their emulation prevention, and SEI.
 */
#ifndef VT_MEDIA_BITSTREAM_NAL_H
#define VT_MEDIA_BITSTREAM_NAL_H

#include "media/bitstream/bits.h"
#include "media/bitstream/codecs.h"

typedef struct VtNalUnit {
    const uint8_t *data; /* It begins with the NAL unit's header. */
    int size;            /* It is at least 1. */
} VtNalUnit;

/* What has been found in the NAL units of one packet so far. */
typedef struct VtNalScan {
    VtHeaderParser *parser;
    int header_bytes; /* This is the size of a NAL unit's header. */
    /* The codec's function for one NAL unit. It returns true if the unit is a slice. */
    bool (*add_unit)(struct VtNalScan *scan, VtNalUnit unit);

    VtPacketInfo info;
    int slices;
    bool is_referenced, is_predicted, is_idr, recovers_at_once, recovers_later;
} VtNalScan;

VtPacketInfo vt_nal_scan_packet(VtNalScan *scan, VtPacketBytes packet);
/* Returns true if extradata is an Annex B stream, and then scans it. Otherwise it is an avcC or hvcC record.
 */
bool vt_nal_scan_annex_b_extradata(VtNalScan *scan, const uint8_t *extradata, int size);
/* Scans `count` NAL units of such a record, each behind a two-byte length. Returns the offset where they end.
 */
int vt_nal_scan_array(VtNalScan *scan, const uint8_t *record, int size, int at, int count);

/* `read_reordering` is given the SPS without its header and its emulation prevention, and returns the depth
 * of reordering that it declares. */
void vt_nal_add_sps(VtNalScan *scan, VtNalUnit unit, int (*read_reordering)(VtBits *bits));
void vt_nal_add_pps(VtNalScan *scan, VtNalUnit unit);
void vt_nal_add_sei(VtNalScan *scan, VtNalUnit unit);

#endif
