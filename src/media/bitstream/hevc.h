/* The parts of the HEVC parser. Names and section numbers are those of ITU-T H.265. */
#ifndef VT_MEDIA_BITSTREAM_HEVC_H
#define VT_MEDIA_BITSTREAM_HEVC_H

#include "media/bitstream/nal.h"

/* These are values of nal_unit_type. Slices run up to RASL_R, and those of IRAP pictures from BLA_W_LP to
 * CRA_NUT. */
enum {
    RADL_N = 6,
    RADL_R = 7,
    RASL_N = 8,
    RASL_R = 9,
    BLA_W_LP = 16,
    IDR_W_RADL = 19,
    CRA_NUT = 21,
    VPS_NUT = 32,
    SPS_NUT = 33,
    PPS_NUT = 34,
    EOS_NUT = 36,
    EOB_NUT = 37,
    PREFIX_SEI_NUT = 39,
};

/* `bits` stands after the NAL unit's header. */
void vt_hevc_add_sps(VtNalScan *scan, VtNalUnit unit, VtBits *bits);
void vt_hevc_add_pps(VtNalScan *scan, VtNalUnit unit, VtBits *bits);
void vt_hevc_add_slice(VtNalScan *scan, VtBits *bits, uint32_t nal_unit_type, int temporal_id);

/* Reads st_ref_pic_set(), section 7.3.7, which may be predicted from one of the `index` sets before it.
 * Returns false if it is out of range. */
bool vt_hevc_read_short_term_set(VtShortTermSet *set, VtBits *bits, const VtHevcReferenceSets *sets,
                                 int index);

#endif
