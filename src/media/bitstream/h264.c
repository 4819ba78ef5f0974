/* H.264's NAL units and extradata. */
#include "media/bitstream/h264.h"

/* These are values of nal_unit_type. */
enum {
    NAL_SLICE = 1,
    NAL_PARTITION_A = 2,
    NAL_IDR_SLICE = 5,
    NAL_SEI = 6,
    NAL_SPS = 7,
    NAL_PPS = 8,
    NAL_END_OF_SEQUENCE = 10,
    NAL_END_OF_STREAM = 11,
};

/* Reads nal_unit(), section 7.3.1. */
static bool add_unit(VtNalScan *scan, VtNalUnit unit) {
    VtBits bits = vt_nal_bits(unit);
    vt_bits_skip(&bits, 1); /* forbidden_zero_bit */
    uint32_t nal_ref_idc = vt_bits_read(&bits, 2);
    uint32_t nal_unit_type = vt_bits_read(&bits, 5);
    switch (nal_unit_type) {
    case NAL_SLICE:
    case NAL_PARTITION_A:
    case NAL_IDR_SLICE:
        vt_h264_add_slice(scan, &bits, nal_ref_idc != 0, nal_unit_type == NAL_IDR_SLICE);
        return true;
    case NAL_SEI: vt_nal_add_sei(scan, unit); break;
    case NAL_SPS: vt_h264_add_sps(scan, unit, &bits); break;
    case NAL_PPS: vt_h264_add_pps(scan, unit, &bits); break;
    case NAL_END_OF_SEQUENCE:
    case NAL_END_OF_STREAM: scan->info.ends_sequence = true; break;
    default: break;
    }
    return false;
}

static VtNalScan new_scan(VtHeaderParser *parser) {
    return (VtNalScan){.parser = parser, .header_bytes = 1, .add_unit = add_unit};
}

VtPacketInfo vt_parse_h264(VtHeaderParser *parser, VtPacketBytes packet) {
    VtNalScan scan = new_scan(parser);
    return vt_nal_scan_packet(&scan, packet);
}

/* Reads the AVCDecoderConfigurationRecord (avcC) of ISO/IEC 14496-15. */
void vt_parse_h264_extradata(VtHeaderParser *parser, const uint8_t *extradata, int size) {
    enum { FIXED_BYTES = 6 };
    VtNalScan scan = new_scan(parser);
    if (vt_nal_scan_annex_b_extradata(&scan, extradata, size) || size <= FIXED_BYTES)
        return;
    VtBits bits = vt_bits(extradata, size);
    if (vt_bits_read(&bits, 8) != 1) /* configurationVersion */
        return;
    vt_bits_skip(&bits, 8);                                /* AVCProfileIndication */
    vt_bits_skip(&bits, 8);                                /* profile_compatibility */
    vt_bits_skip(&bits, 8);                                /* AVCLevelIndication */
    vt_bits_skip(&bits, 6);                                /* reserved */
    parser->length_size = (int)vt_bits_read(&bits, 2) + 1; /* lengthSizeMinusOne */
    vt_bits_skip(&bits, 3);                                /* reserved */
    int count = (int)vt_bits_read(&bits, 5);               /* numOfSequenceParameterSets */
    int at = vt_nal_scan_array(&scan, extradata, size, FIXED_BYTES, count);
    if (at < size)
        vt_nal_scan_array(&scan, extradata, size, at + 1, extradata[at]); /* numOfPictureParameterSets */
}
