/* What H.264 and HEVC share: finding the NAL units of a packet, keeping track of parameter sets, and SEI. */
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
    bool is_hidden; /* Its picture is never output. */
    bool has_vps;
    uint32_t replaced_sps_ids; /* There is a bit for each SPS that has had other content until this packet. */
    bool uses_replaced_sps;
    bool has_lasting_sei; /* An SEI message changes how later pictures come out. */

    /* These are for HEVC. */
    VtPictureList *list; /* It may be NULL. */
    bool has_layers, has_ambiguous_reference;
} VtNalScan;

VtPacketInfo vt_nal_scan_packet(VtNalScan *scan, VtPacketBytes packet);
/* Returns true if extradata is an Annex B stream, and then scans it. Otherwise it is an avcC or hvcC record.
 */
bool vt_nal_scan_annex_b_extradata(VtNalScan *scan, const uint8_t *extradata, int size);
/* Scans `count` NAL units of such a record, each behind a two-byte length. Returns the offset where they end.
 */
int vt_nal_scan_array(VtNalScan *scan, const uint8_t *record, int size, int at, int count);

/* Returns a reader of the unit, from its header on. */
static inline VtBits vt_nal_bits(VtNalUnit unit) {
    return (VtBits){.data = unit.data, .size = unit.size, .has_emulation_prevention = true};
}

/* Each of these notes that the packet brings a parameter set. It returns the set, zeroed, if its content is
 * new and the caller must read its fields, and otherwise NULL. */
VtSps *vt_nal_add_sps(VtNalScan *scan, VtNalUnit unit, uint32_t id);
VtPps *vt_nal_add_pps(VtNalScan *scan, VtNalUnit unit, uint32_t id);

typedef struct VtActiveSets {
    const VtSps *sps;
    const VtPps *pps;
} VtActiveSets;

/* Notes that a slice uses this PPS. Returns false if that, or its SPS, is unknown. */
bool vt_nal_activate(VtNalScan *scan, uint32_t pic_parameter_set_id, VtActiveSets *sets);

/* Returns the full POC that is nearest to `previous` and ends in these bits. */
int64_t vt_nal_unwrap_poc(int64_t previous, uint32_t pic_order_cnt_lsb, int log2_max_pic_order_cnt_lsb);

/* Reads the start of vui_parameters(), which both standards share, up to the chroma sample locations. */
void vt_nal_read_vui_description(VtSps *sps, VtBits *bits);
/* Adds a field to the hash of the SPS's format, and returns it. */
uint32_t vt_nal_note_format(VtSps *sps, uint32_t field);
/* Reads num_units_in_tick and time_scale. Returns the ticks per second, or 0 if they make no sense. */
double vt_nal_read_tick_rate(VtBits *bits);

void vt_nal_add_sei(VtNalScan *scan, VtNalUnit unit);

#endif
