/* The parts of the H.264 parser. Names and section numbers are those of ITU-T H.264. */
#ifndef VT_MEDIA_BITSTREAM_H264_H
#define VT_MEDIA_BITSTREAM_H264_H

#include "media/bitstream/nal.h"

/* `bits` stands after the NAL unit's header. */
void vt_h264_add_sps(VtNalScan *scan, VtNalUnit unit, VtBits *bits);
void vt_h264_add_pps(VtNalScan *scan, VtNalUnit unit, VtBits *bits);
void vt_h264_add_slice(VtNalScan *scan, VtBits *bits, bool is_reference, bool is_idr);

#endif
