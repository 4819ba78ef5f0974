/* HEVC's NAL units and extradata. */
#include "media/bitstream/hevc.h"

#include <libavutil/intreadwrite.h>

enum { NAL_HEADER_BYTES = 2 };

/* Reads nal_unit_header(), section 7.3.1.2, and what is needed of the unit. */
static bool add_unit(VtNalScan *scan, VtNalUnit unit) {
    VtBits bits = vt_nal_bits(unit);
    vt_bits_skip(&bits, 1); /* forbidden_zero_bit */
    uint32_t nal_unit_type = vt_bits_read(&bits, 6);
    uint32_t nuh_layer_id = vt_bits_read(&bits, 6);
    int nuh_temporal_id_plus1 = (int)vt_bits_read(&bits, 3);
    scan->has_layers |= nuh_layer_id != 0;
    /* FFmpeg outputs only the base layer. */
    if (unit.size < NAL_HEADER_BYTES || nuh_layer_id != 0)
        return false;
    if (nal_unit_type == EOS_NUT || nal_unit_type == EOB_NUT)
        scan->info.ends_sequence = scan->parser->hevc.has_ended = true;
    if (unit.size == NAL_HEADER_BYTES)
        return false;
    if (nal_unit_type <= RASL_R || (nal_unit_type >= BLA_W_LP && nal_unit_type <= CRA_NUT)) {
        vt_hevc_add_slice(scan, &bits, nal_unit_type, nuh_temporal_id_plus1 - 1);
        return true;
    }
    if (nal_unit_type == VPS_NUT)
        scan->has_vps = true;
    else if (nal_unit_type == SPS_NUT)
        vt_hevc_add_sps(scan, unit, &bits);
    else if (nal_unit_type == PPS_NUT)
        vt_hevc_add_pps(scan, unit, &bits);
    else if (nal_unit_type == PREFIX_SEI_NUT)
        vt_nal_add_sei(scan, unit);
    return false;
}

static VtNalScan new_scan(VtHeaderParser *parser) {
    return (VtNalScan){.parser = parser, .header_bytes = NAL_HEADER_BYTES, .add_unit = add_unit};
}

VtPacketInfo vt_parse_hevc(VtHeaderParser *parser, VtPacketBytes packet) {
    VtNalScan scan = new_scan(parser);
    scan.list = packet.list;
    VtPacketInfo info = vt_nal_scan_packet(&scan, packet);
    if (scan.list) {
        scan.list->is_incomplete |= scan.has_layers || scan.has_ambiguous_reference ||
                                    !parser->hevc.knows_references || scan.list->count != 1;
        scan.list->leaves_state =
            scan.has_vps || info.sequence_hash || info.pps_hash || info.ends_sequence || scan.has_lasting_sei;
        scan.list->allows_long_term = parser->hevc.sets.long_term_ref_pics_present_flag;
    }
    return info;
}

/* Reads the HEVCDecoderConfigurationRecord (hvcC) of ISO/IEC 14496-15. */
void vt_parse_hevc_extradata(VtHeaderParser *parser, const uint8_t *extradata, int size) {
    enum { LENGTH_SIZE_MINUS_ONE_OFFSET = 21, NUM_OF_ARRAYS_OFFSET = 22, FIXED_BYTES = 23 };
    /* Each array begins with its NAL_unit_type in one byte, and numNalus in two. */
    enum { NUM_NALUS_OFFSET = 1, ARRAY_HEADER_BYTES = 3 };
    VtNalScan scan = new_scan(parser);
    if (vt_nal_scan_annex_b_extradata(&scan, extradata, size) || size < FIXED_BYTES)
        return;
    parser->length_size = (extradata[LENGTH_SIZE_MINUS_ONE_OFFSET] & 3) + 1;
    int at = FIXED_BYTES;
    for (int i = 0; i < extradata[NUM_OF_ARRAYS_OFFSET] && at + ARRAY_HEADER_BYTES <= size; i++)
        at = vt_nal_scan_array(&scan, extradata, size, at + ARRAY_HEADER_BYTES,
                               AV_RB16(extradata + at + NUM_NALUS_OFFSET));
}
