/* HEVC. Names and section numbers are those of ITU-T H.265. */
#include <libavutil/intreadwrite.h>

#include "base/util.h"
#include "media/bitstream/nal.h"

/* These are values of nal_unit_type. Slices run up to RASL_R, and those of IRAP pictures from BLA_W_LP to
 * CRA_NUT. */
enum {
    RASL_R = 9,
    BLA_W_LP = 16,
    IDR_W_RADL = 19,
    CRA_NUT = 21,
    SPS_NUT = 33,
    PPS_NUT = 34,
    EOS_NUT = 36,
    EOB_NUT = 37,
    PREFIX_SEI_NUT = 39,
};
enum { NAL_HEADER_BYTES = 2, MAX_SUB_LAYERS = 8 };

/* ---- The SPS ---- */

/* Skips profile_tier_level(), section 7.3.3. */
static void skip_profile_tier_level(VtBits *bits, uint32_t max_sub_layers_minus1) {
    /* A profile runs from profile_space to inbld_flag, for the whole stream and for a sub-layer alike. */
    enum { PROFILE_BITS = 88 };
    vt_bits_skip(bits, PROFILE_BITS);
    vt_bits_skip(bits, 8); /* general_level_idc */
    int sub_layer_bits = 0;
    for (uint32_t i = 0; i < max_sub_layers_minus1; i++) {
        if (vt_bits_flag(bits)) /* sub_layer_profile_present_flag */
            sub_layer_bits += PROFILE_BITS;
        if (vt_bits_flag(bits))  /* sub_layer_level_present_flag */
            sub_layer_bits += 8; /* sub_layer_level_idc */
    }
    if (max_sub_layers_minus1 > 0)
        vt_bits_skip(bits, 2 * (int)(MAX_SUB_LAYERS - max_sub_layers_minus1)); /* reserved_zero_2bits */
    vt_bits_skip(bits, sub_layer_bits);
}

/* Reads the start of an SPS, and returns sps_max_sub_layers_minus1. */
static uint32_t read_sps_start(VtBits *bits) {
    vt_bits_skip(bits, 4); /* sps_video_parameter_set_id */
    return vt_bits_read(bits, 3);
}

/* Reads seq_parameter_set_rbsp(), section 7.3.2.2.1, as far as the highest sub-layer's
 * sps_max_num_reorder_pics. */
static int read_sps_reordering(VtBits *bits) {
    enum { CHROMA_444 = 3 };
    uint32_t sps_max_sub_layers_minus1 = read_sps_start(bits);
    vt_bits_skip(bits, 1); /* sps_temporal_id_nesting_flag */
    skip_profile_tier_level(bits, sps_max_sub_layers_minus1);
    vt_bits_ue(bits);                   /* sps_seq_parameter_set_id */
    if (vt_bits_ue(bits) == CHROMA_444) /* chroma_format_idc */
        vt_bits_skip(bits, 1);          /* separate_colour_plane_flag */
    vt_bits_ue(bits);                   /* pic_width_in_luma_samples */
    vt_bits_ue(bits);                   /* pic_height_in_luma_samples */
    if (vt_bits_flag(bits)) {           /* conformance_window_flag */
        vt_bits_ue(bits);               /* conf_win_left_offset */
        vt_bits_ue(bits);               /* conf_win_right_offset */
        vt_bits_ue(bits);               /* conf_win_top_offset */
        vt_bits_ue(bits);               /* conf_win_bottom_offset */
    }
    vt_bits_ue(bits); /* bit_depth_luma_minus8 */
    vt_bits_ue(bits); /* bit_depth_chroma_minus8 */
    vt_bits_ue(bits); /* log2_max_pic_order_cnt_lsb_minus4 */
    bool sps_sub_layer_ordering_info_present_flag = vt_bits_flag(bits);
    uint32_t first = sps_sub_layer_ordering_info_present_flag ? 0 : sps_max_sub_layers_minus1;
    uint32_t sps_max_num_reorder_pics = 0;
    for (uint32_t i = first; i <= sps_max_sub_layers_minus1; i++) {
        vt_bits_ue(bits); /* sps_max_dec_pic_buffering_minus1 */
        sps_max_num_reorder_pics = vt_bits_ue(bits);
        vt_bits_ue(bits); /* sps_max_latency_increase_plus1 */
    }
    return (int)(sps_max_num_reorder_pics % VT_REORDERING_UNDECLARED);
}

/* ---- Packets ---- */

/* Reads the start of slice_segment_header(), section 7.3.6.1. */
static void read_slice_header(VtNalScan *scan, VtBits *bits, uint32_t nal_unit_type, int temporal_id) {
    scan->info.pictures += vt_bits_flag(bits); /* first_slice_segment_in_pic_flag */
    if (nal_unit_type < BLA_W_LP) {
        /* An even type is a sub-layer non-reference picture, which a higher sub-layer may still refer to. */
        scan->is_referenced |= nal_unit_type % 2 == 1 || temporal_id != scan->parser->top_temporal_id;
        scan->is_predicted = true;
        return;
    }
    bool no_output_of_prior_pics_flag = vt_bits_flag(bits);
    scan->recovers_at_once = scan->is_referenced = true;
    scan->is_idr |= nal_unit_type >= IDR_W_RADL && nal_unit_type < CRA_NUT;
    /* A BLA picture marks a splice, and its leading pictures are not output. */
    scan->info.is_irregular |= nal_unit_type < IDR_W_RADL;
    scan->info.drops_prior_pictures |= nal_unit_type < CRA_NUT && no_output_of_prior_pics_flag;
}

/* Reads nal_unit_header(), section 7.3.1.2, and what is needed of the unit. */
static bool add_unit(VtNalScan *scan, VtNalUnit unit) {
    VtBits bits = vt_bits(unit.data, unit.size);
    vt_bits_skip(&bits, 1); /* forbidden_zero_bit */
    uint32_t nal_unit_type = vt_bits_read(&bits, 6);
    uint32_t nuh_layer_id = vt_bits_read(&bits, 6);
    int nuh_temporal_id_plus1 = (int)vt_bits_read(&bits, 3);
    /* FFmpeg outputs only the base layer. */
    if (unit.size < NAL_HEADER_BYTES || nuh_layer_id != 0)
        return false;
    scan->is_referenced |= nal_unit_type == EOS_NUT || nal_unit_type == EOB_NUT;
    if (unit.size == NAL_HEADER_BYTES)
        return false;
    if (nal_unit_type <= RASL_R || (nal_unit_type >= BLA_W_LP && nal_unit_type <= CRA_NUT)) {
        read_slice_header(scan, &bits, nal_unit_type, nuh_temporal_id_plus1 - 1);
        return true;
    }
    if (nal_unit_type == SPS_NUT) {
        vt_nal_add_sps(scan, unit, read_sps_reordering);
        int sps_max_sub_layers_minus1 = (int)read_sps_start(&bits);
        scan->parser->top_temporal_id = VT_MAX(scan->parser->top_temporal_id, sps_max_sub_layers_minus1);
    } else if (nal_unit_type == PPS_NUT) {
        vt_nal_add_pps(scan, unit);
    } else if (nal_unit_type == PREFIX_SEI_NUT) {
        vt_nal_add_sei(scan, unit);
    }
    return false;
}

static VtNalScan new_scan(VtHeaderParser *parser) {
    return (VtNalScan){.parser = parser, .header_bytes = NAL_HEADER_BYTES, .add_unit = add_unit};
}

VtPacketInfo vt_parse_hevc(VtHeaderParser *parser, VtPacketBytes packet) {
    VtNalScan scan = new_scan(parser);
    return vt_nal_scan_packet(&scan, packet);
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
