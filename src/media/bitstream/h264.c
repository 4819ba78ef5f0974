/* H.264. Names and section numbers are those of ITU-T H.264. */
#include "media/bitstream/nal.h"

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

/* ---- The SPS. Only max_num_reorder_frames is wanted, but it comes almost last. ---- */

/* Skips scaling_list(), section 7.3.2.1.1.1. */
static void skip_scaling_list(VtBits *bits, int size) {
    for (uint8_t next_scale = 8; size > 0 && next_scale != 0; size--)
        next_scale = (uint8_t)(next_scale + vt_bits_se(bits)); /* delta_scale */
}

/* Skips hrd_parameters(), section E.1.2. */
static void skip_hrd_parameters(VtBits *bits) {
    enum { MAX_CPB_COUNT = 32 };
    uint32_t cpb_cnt_minus1 = vt_bits_ue(bits) % MAX_CPB_COUNT;
    vt_bits_skip(bits, 4); /* bit_rate_scale */
    vt_bits_skip(bits, 4); /* cpb_size_scale */
    for (uint32_t i = 0; i <= cpb_cnt_minus1; i++) {
        vt_bits_ue(bits);      /* bit_rate_value_minus1 */
        vt_bits_ue(bits);      /* cpb_size_value_minus1 */
        vt_bits_skip(bits, 1); /* cbr_flag */
    }
    vt_bits_skip(bits, 5); /* initial_cpb_removal_delay_length_minus1 */
    vt_bits_skip(bits, 5); /* cpb_removal_delay_length_minus1 */
    vt_bits_skip(bits, 5); /* dpb_output_delay_length_minus1 */
    vt_bits_skip(bits, 5); /* time_offset_length */
}

/* Skips the fields of vui_parameters() that describe the pictures and their timing. */
static void skip_vui_description(VtBits *bits) {
    enum { EXTENDED_SAR = 255 };
    if (vt_bits_flag(bits)) { /* aspect_ratio_info_present_flag */
        uint32_t aspect_ratio_idc = vt_bits_read(bits, 8);
        if (aspect_ratio_idc == EXTENDED_SAR) {
            vt_bits_skip(bits, 16); /* sar_width */
            vt_bits_skip(bits, 16); /* sar_height */
        }
    }
    if (vt_bits_flag(bits))        /* overscan_info_present_flag */
        vt_bits_skip(bits, 1);     /* overscan_appropriate_flag */
    if (vt_bits_flag(bits)) {      /* video_signal_type_present_flag */
        vt_bits_skip(bits, 3);     /* video_format */
        vt_bits_skip(bits, 1);     /* video_full_range_flag */
        if (vt_bits_flag(bits)) {  /* colour_description_present_flag */
            vt_bits_skip(bits, 8); /* colour_primaries */
            vt_bits_skip(bits, 8); /* transfer_characteristics */
            vt_bits_skip(bits, 8); /* matrix_coefficients */
        }
    }
    if (vt_bits_flag(bits)) { /* chroma_loc_info_present_flag */
        vt_bits_ue(bits);     /* chroma_sample_loc_type_top_field */
        vt_bits_ue(bits);     /* chroma_sample_loc_type_bottom_field */
    }
    if (vt_bits_flag(bits)) {   /* timing_info_present_flag */
        vt_bits_skip(bits, 32); /* num_units_in_tick */
        vt_bits_skip(bits, 32); /* time_scale */
        vt_bits_skip(bits, 1);  /* fixed_frame_rate_flag */
    }
}

/* Reads vui_parameters(), section E.1.1, as far as max_num_reorder_frames. */
static int read_vui_reordering(VtBits *bits) {
    skip_vui_description(bits);
    bool nal_hrd_parameters_present_flag = vt_bits_flag(bits);
    if (nal_hrd_parameters_present_flag)
        skip_hrd_parameters(bits);
    bool vcl_hrd_parameters_present_flag = vt_bits_flag(bits);
    if (vcl_hrd_parameters_present_flag)
        skip_hrd_parameters(bits);
    if (nal_hrd_parameters_present_flag || vcl_hrd_parameters_present_flag)
        vt_bits_skip(bits, 1); /* low_delay_hrd_flag */
    vt_bits_skip(bits, 1);     /* pic_struct_present_flag */
    if (!vt_bits_flag(bits))   /* bitstream_restriction_flag */
        return VT_REORDERING_UNDECLARED;
    vt_bits_skip(bits, 1); /* motion_vectors_over_pic_boundaries_flag */
    vt_bits_ue(bits);      /* max_bytes_per_pic_denom */
    vt_bits_ue(bits);      /* max_bits_per_mb_denom */
    vt_bits_ue(bits);      /* log2_max_mv_length_horizontal */
    vt_bits_ue(bits);      /* log2_max_mv_length_vertical */
    uint32_t max_num_reorder_frames = vt_bits_ue(bits);
    return (int)(max_num_reorder_frames % VT_REORDERING_UNDECLARED);
}

/* Skips the fields of an SPS that only the High profiles have. */
static void skip_high_profile_fields(VtBits *bits) {
    enum { CHROMA_444 = 3, LISTS_4X4 = 6 };
    uint32_t chroma_format_idc = vt_bits_ue(bits);
    if (chroma_format_idc == CHROMA_444)
        vt_bits_skip(bits, 1); /* separate_colour_plane_flag */
    vt_bits_ue(bits);          /* bit_depth_luma_minus8 */
    vt_bits_ue(bits);          /* bit_depth_chroma_minus8 */
    vt_bits_skip(bits, 1);     /* qpprime_y_zero_transform_bypass_flag */
    if (!vt_bits_flag(bits))   /* seq_scaling_matrix_present_flag */
        return;
    int lists_8x8 = chroma_format_idc == CHROMA_444 ? 6 : 2;
    for (int i = 0; i < LISTS_4X4 + lists_8x8; i++)
        if (vt_bits_flag(bits)) /* seq_scaling_list_present_flag */
            skip_scaling_list(bits, i < LISTS_4X4 ? 4 * 4 : 8 * 8);
}

/* Skips the fields that follow a pic_order_cnt_type of 1. */
static void skip_pic_order_cnt_cycle(VtBits *bits) {
    enum { CYCLE_LIMIT = 256 };
    vt_bits_skip(bits, 1); /* delta_pic_order_always_zero_flag */
    vt_bits_se(bits);      /* offset_for_non_ref_pic */
    vt_bits_se(bits);      /* offset_for_top_to_bottom_field */
    uint32_t num_ref_frames_in_pic_order_cnt_cycle = vt_bits_ue(bits) % CYCLE_LIMIT;
    for (uint32_t i = 0; i < num_ref_frames_in_pic_order_cnt_cycle; i++)
        vt_bits_se(bits); /* offset_for_ref_frame */
}

/* Reads seq_parameter_set_data(), section 7.3.2.1.1. */
static int read_sps_reordering(VtBits *bits) {
    enum { BASELINE = 66, MAIN = 77, EXTENDED = 88 };
    uint32_t profile_idc = vt_bits_read(bits, 8);
    vt_bits_skip(bits, 6); /* constraint_set0_flag to constraint_set5_flag */
    vt_bits_skip(bits, 2); /* reserved_zero_2bits */
    vt_bits_skip(bits, 8); /* level_idc */
    vt_bits_ue(bits);      /* seq_parameter_set_id */
    if (profile_idc != BASELINE && profile_idc != MAIN && profile_idc != EXTENDED)
        skip_high_profile_fields(bits);
    vt_bits_ue(bits); /* log2_max_frame_num_minus4 */
    uint32_t pic_order_cnt_type = vt_bits_ue(bits);
    /* With type 2, display order is decoding order. */
    if (pic_order_cnt_type == 2)
        return 0;
    if (pic_order_cnt_type == 1)
        skip_pic_order_cnt_cycle(bits);
    else
        vt_bits_ue(bits);      /* log2_max_pic_order_cnt_lsb_minus4 */
    vt_bits_ue(bits);          /* max_num_ref_frames */
    vt_bits_skip(bits, 1);     /* gaps_in_frame_num_value_allowed_flag */
    vt_bits_ue(bits);          /* pic_width_in_mbs_minus1 */
    vt_bits_ue(bits);          /* pic_height_in_map_units_minus1 */
    if (!vt_bits_flag(bits))   /* frame_mbs_only_flag */
        vt_bits_skip(bits, 1); /* mb_adaptive_frame_field_flag */
    vt_bits_skip(bits, 1);     /* direct_8x8_inference_flag */
    if (vt_bits_flag(bits)) {  /* frame_cropping_flag */
        vt_bits_ue(bits);      /* frame_crop_left_offset */
        vt_bits_ue(bits);      /* frame_crop_right_offset */
        vt_bits_ue(bits);      /* frame_crop_top_offset */
        vt_bits_ue(bits);      /* frame_crop_bottom_offset */
    }
    bool vui_parameters_present_flag = vt_bits_flag(bits);
    return vui_parameters_present_flag ? read_vui_reordering(bits) : VT_REORDERING_UNDECLARED;
}

/* ---- Packets ---- */

/* Reads the start of slice_header(), section 7.3.3. */
static void read_slice_header(VtNalScan *scan, VtBits *bits) {
    enum { I_SLICE = 2, SLICE_TYPES = 5 };
    uint32_t first_mb_in_slice = vt_bits_ue(bits);
    uint32_t slice_type = vt_bits_ue(bits);
    scan->info.pictures += first_mb_in_slice == 0;
    scan->is_predicted |= slice_type % SLICE_TYPES != I_SLICE;
}

/* Reads nal_unit(), section 7.3.1. */
static bool add_unit(VtNalScan *scan, VtNalUnit unit) {
    VtBits bits = vt_bits(unit.data, unit.size);
    vt_bits_skip(&bits, 1); /* forbidden_zero_bit */
    uint32_t nal_ref_idc = vt_bits_read(&bits, 2);
    uint32_t nal_unit_type = vt_bits_read(&bits, 5);
    switch (nal_unit_type) {
    case NAL_SLICE:
    case NAL_PARTITION_A:
    case NAL_IDR_SLICE:
        read_slice_header(scan, &bits);
        scan->is_referenced |= nal_ref_idc != 0;
        scan->is_idr |= nal_unit_type == NAL_IDR_SLICE;
        return true;
    case NAL_SEI: vt_nal_add_sei(scan, unit); break;
    case NAL_SPS: vt_nal_add_sps(scan, unit, read_sps_reordering); break;
    case NAL_PPS: vt_nal_add_pps(scan, unit); break;
    case NAL_END_OF_SEQUENCE:
    case NAL_END_OF_STREAM: scan->is_referenced = true; break;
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
    vt_nal_scan_array(&scan, extradata, size, FIXED_BYTES, count);
}
