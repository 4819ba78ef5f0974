/* H.264's parameter sets. */
#include "base/util.h"
#include "media/bitstream/h264.h"

enum { MONOCHROME, CHROMA_420, CHROMA_422, CHROMA_444 };
enum { MACROBLOCK_SIZE = 16, MAX_MACROBLOCKS_ACROSS = 1 << 16, MAX_LOG2_MINUS4 = 12 };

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

/* Reads vui_parameters(), section E.1.1, as far as max_num_reorder_frames. */
static void read_vui(VtSps *sps, VtBits *bits) {
    vt_nal_read_vui_description(sps, bits);
    if (vt_bits_flag(bits)) { /* timing_info_present_flag */
        /* A tick is the time of a field. */
        sps->fps = vt_nal_read_tick_rate(bits) / 2;
        vt_bits_skip(bits, 1); /* fixed_frame_rate_flag */
    }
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
        return;
    vt_bits_skip(bits, 1); /* motion_vectors_over_pic_boundaries_flag */
    vt_bits_ue(bits);      /* max_bytes_per_pic_denom */
    vt_bits_ue(bits);      /* max_bits_per_mb_denom */
    vt_bits_ue(bits);      /* log2_max_mv_length_horizontal */
    vt_bits_ue(bits);      /* log2_max_mv_length_vertical */
    uint32_t max_num_reorder_frames = vt_bits_ue(bits);
    if (!vt_bits_overran(bits))
        sps->max_num_reorder = (int)VT_MIN(max_num_reorder_frames, VT_REORDERING_UNDECLARED);
}

/* Reads the fields of an SPS that only the High profiles have, and returns chroma_format_idc. */
static uint32_t read_high_profile_fields(VtSps *sps, VtBits *bits) {
    enum { LISTS_4X4 = 6 };
    uint32_t chroma_format_idc = vt_bits_ue(bits);
    if (chroma_format_idc == CHROMA_444)
        sps->separate_colour_plane_flag = vt_bits_flag(bits);
    uint32_t bit_depth_luma_minus8 = vt_bits_ue(bits), bit_depth_chroma_minus8 = vt_bits_ue(bits);
    /* The lower profiles imply 8-bit 4:2:0, and must have the same hash. */
    if (chroma_format_idc != CHROMA_420 || bit_depth_luma_minus8 || bit_depth_chroma_minus8)
        vt_nal_note_format(sps,
                           chroma_format_idc << 16 | bit_depth_luma_minus8 << 8 | bit_depth_chroma_minus8);
    sps->format.is_monochrome = chroma_format_idc == MONOCHROME;
    sps->format.may_be_lossless = vt_bits_flag(bits); /* qpprime_y_zero_transform_bypass_flag */
    if (vt_bits_flag(bits)) {                         /* seq_scaling_matrix_present_flag */
        int lists_8x8 = chroma_format_idc == CHROMA_444 ? 6 : 2;
        for (int i = 0; i < LISTS_4X4 + lists_8x8; i++)
            if (vt_bits_flag(bits)) /* seq_scaling_list_present_flag */
                skip_scaling_list(bits, i < LISTS_4X4 ? 4 * 4 : 8 * 8);
    }
    return chroma_format_idc;
}

/* Reads the fields from pic_order_cnt_type on. Returns false if they are out of range. */
static bool read_pic_order_cnt_fields(VtSps *sps, VtBits *bits) {
    uint32_t pic_order_cnt_type = vt_bits_ue(bits);
    sps->pic_order_cnt_type = (uint8_t)pic_order_cnt_type;
    if (pic_order_cnt_type == 0) {
        uint32_t log2_max_pic_order_cnt_lsb_minus4 = vt_bits_ue(bits);
        sps->log2_max_pic_order_cnt_lsb = (uint8_t)(log2_max_pic_order_cnt_lsb_minus4 + 4);
        return log2_max_pic_order_cnt_lsb_minus4 <= MAX_LOG2_MINUS4;
    }
    if (pic_order_cnt_type != 1)
        return pic_order_cnt_type == 2;
    sps->delta_pic_order_always_zero_flag = vt_bits_flag(bits);
    sps->offset_for_non_ref_pic = (int32_t)vt_bits_se(bits);
    sps->offset_for_top_to_bottom_field = (int32_t)vt_bits_se(bits);
    uint32_t cycle = vt_bits_ue(bits);
    if (cycle > VT_MAX_POC_CYCLE)
        return false;
    sps->num_ref_frames_in_pic_order_cnt_cycle = (uint8_t)cycle;
    for (uint32_t i = 0; i < cycle; i++)
        sps->offset_for_ref_frame[i] = (int32_t)vt_bits_se(bits);
    return true;
}

/* Reads the fields from pic_width_in_mbs_minus1 to the cropping. Returns false if they leave no picture. */
static bool read_size(VtSps *sps, VtBits *bits, uint32_t chroma_format_idc) {
    int64_t pic_width_in_mbs = (int64_t)vt_bits_ue(bits) + 1;
    int64_t pic_height_in_map_units = (int64_t)vt_bits_ue(bits) + 1;
    sps->frame_mbs_only_flag = vt_bits_flag(bits);
    if (!sps->frame_mbs_only_flag)
        vt_bits_skip(bits, 1); /* mb_adaptive_frame_field_flag */
    vt_bits_skip(bits, 1);     /* direct_8x8_inference_flag */
    int fields = sps->frame_mbs_only_flag ? 1 : 2;
    int64_t width = pic_width_in_mbs * MACROBLOCK_SIZE;
    int64_t height = pic_height_in_map_units * MACROBLOCK_SIZE * fields;
    if (vt_bits_flag(bits)) { /* frame_cropping_flag */
        int64_t crop_unit_x = chroma_format_idc == CHROMA_420 || chroma_format_idc == CHROMA_422 ? 2 : 1;
        int64_t crop_unit_y = chroma_format_idc == CHROMA_420 ? 2 * fields : fields;
        width -= crop_unit_x * vt_bits_ue(bits);  /* frame_crop_left_offset */
        width -= crop_unit_x * vt_bits_ue(bits);  /* frame_crop_right_offset */
        height -= crop_unit_y * vt_bits_ue(bits); /* frame_crop_top_offset */
        height -= crop_unit_y * vt_bits_ue(bits); /* frame_crop_bottom_offset */
    }
    sps->width = (int)width;
    sps->height = (int)height;
    return width > 0 && height > 0 &&
           VT_MAX(pic_width_in_mbs, pic_height_in_map_units) <= MAX_MACROBLOCKS_ACROSS;
}

/* Reads seq_parameter_set_data(), section 7.3.2.1.1. */
void vt_h264_add_sps(VtNalScan *scan, VtNalUnit unit, VtBits *bits) {
    enum { BASELINE = 66, MAIN = 77, EXTENDED = 88 };
    uint32_t profile_idc = vt_bits_read(bits, 8);
    vt_bits_skip(bits, 6); /* constraint_set0_flag to constraint_set5_flag */
    vt_bits_skip(bits, 2); /* reserved_zero_2bits */
    vt_bits_skip(bits, 8); /* level_idc */
    VtSps *sps = vt_nal_add_sps(scan, unit, vt_bits_ue(bits)); /* seq_parameter_set_id */
    if (!sps)
        return;
    bool is_high = profile_idc != BASELINE && profile_idc != MAIN && profile_idc != EXTENDED;
    uint32_t chroma_format_idc = is_high ? read_high_profile_fields(sps, bits) : CHROMA_420;
    sps->has_chroma = chroma_format_idc != MONOCHROME && !sps->separate_colour_plane_flag;
    uint32_t log2_max_frame_num_minus4 = vt_bits_ue(bits);
    sps->log2_max_frame_num = (uint8_t)(log2_max_frame_num_minus4 + 4);
    if (log2_max_frame_num_minus4 > MAX_LOG2_MINUS4 || !read_pic_order_cnt_fields(sps, bits))
        return;
    uint32_t max_num_ref_frames = vt_bits_ue(bits);
    sps->format.max_num_ref_frames = (int)VT_MIN(max_num_ref_frames, VT_MAX_REFERENCES);
    sps->gaps_in_frame_num_value_allowed_flag = vt_bits_flag(bits);
    sps->version.is_usable = read_size(sps, bits, chroma_format_idc) && !vt_bits_overran(bits);
    if (vt_bits_flag(bits)) /* vui_parameters_present_flag */
        read_vui(sps, bits);
    /* With type 2, display order is decoding order. */
    if (sps->pic_order_cnt_type == 2)
        sps->max_num_reorder = 0;
}

/* Reads pic_parameter_set_rbsp(), section 7.3.2.2, as far as redundant_pic_cnt_present_flag. */
void vt_h264_add_pps(VtNalScan *scan, VtNalUnit unit, VtBits *bits) {
    enum { EXPLICIT_WEIGHTS = 1 };
    VtPps *pps = vt_nal_add_pps(scan, unit, vt_bits_ue(bits)); /* pic_parameter_set_id */
    if (!pps)
        return;
    uint32_t seq_parameter_set_id = vt_bits_ue(bits);
    vt_bits_skip(bits, 1); /* entropy_coding_mode_flag */
    pps->bottom_field_pic_order_in_frame_present_flag = vt_bits_flag(bits);
    /* FFmpeg does not decode slice groups. */
    uint32_t num_slice_groups_minus1 = vt_bits_ue(bits);
    if (seq_parameter_set_id >= VT_MAX_SPS_COUNT || num_slice_groups_minus1 > 0)
        return;
    pps->seq_parameter_set_id = (uint8_t)seq_parameter_set_id;
    for (int list = 0; list < 2; list++)
        pps->num_ref_idx_default_active[list] = (uint8_t)(vt_bits_ue(bits) + 1);
    pps->weights_p_slices = vt_bits_flag(bits);                        /* weighted_pred_flag */
    pps->weights_b_slices = vt_bits_read(bits, 2) == EXPLICIT_WEIGHTS; /* weighted_bipred_idc */
    vt_bits_se(bits);                                                  /* pic_init_qp_minus26 */
    vt_bits_se(bits);                                                  /* pic_init_qs_minus26 */
    vt_bits_se(bits);                                                  /* chroma_qp_index_offset */
    vt_bits_skip(bits, 1); /* deblocking_filter_control_present_flag */
    vt_bits_skip(bits, 1); /* constrained_intra_pred_flag */
    pps->redundant_pic_cnt_present_flag = vt_bits_flag(bits);
    pps->version.is_usable = !vt_bits_overran(bits);
}
