/* HEVC's parameter sets. */
#include "base/util.h"
#include "media/bitstream/hevc.h"

enum { CHROMA_420 = 1, CHROMA_422 = 2, CHROMA_444 = 3 };
enum { MAX_SUB_LAYERS = 8, MAX_LUMA_SAMPLES_ACROSS = 1 << 20, MAX_LOG2_MINUS4 = 12 };

/* ---- Reference picture sets ---- */

static bool add_reference(VtShortTermSet *set, int64_t delta_poc, bool is_used) {
    if (set->count == VT_MAX_REFERENCES || delta_poc != (int16_t)delta_poc)
        return false;
    set->used_by_curr_pic |= (uint16_t)(is_used << set->count);
    set->delta_poc[set->count++] = (int16_t)delta_poc;
    return true;
}

/* Returns true if a difference comes before another in a set. */
static bool comes_before(int64_t delta_poc, int64_t other) {
    return delta_poc < 0 && other < 0 ? delta_poc > other : delta_poc < other;
}

/* A predicted set is some of another set's pictures, and that set's own picture, moved by deltaRps. */
static bool read_predicted_set(VtShortTermSet *set, VtBits *bits, const VtShortTermSet *source) {
    bool delta_rps_sign = vt_bits_flag(bits);
    int64_t abs_delta_rps = (int64_t)vt_bits_ue(bits) + 1;
    struct {
        int64_t delta_poc;
        bool is_used;
    } kept[VT_MAX_REFERENCES + 1];
    int count = 0;
    for (int j = 0; j <= source->count; j++) {
        int64_t delta_poc = (j < source->count ? source->delta_poc[j] : 0) +
                            (delta_rps_sign ? -abs_delta_rps : abs_delta_rps);
        bool used_by_curr_pic_flag = vt_bits_flag(bits);
        bool use_delta_flag = used_by_curr_pic_flag || vt_bits_flag(bits);
        if (!use_delta_flag || delta_poc == 0)
            continue;
        int at = count++;
        for (; at > 0 && comes_before(delta_poc, kept[at - 1].delta_poc); at--)
            kept[at] = kept[at - 1];
        kept[at].delta_poc = delta_poc;
        kept[at].is_used = used_by_curr_pic_flag;
    }
    for (int i = 0; i < count; i++)
        if (!add_reference(set, kept[i].delta_poc, kept[i].is_used))
            return false;
    return true;
}

bool vt_hevc_read_short_term_set(VtShortTermSet *set, VtBits *bits, const VtHevcReferenceSets *sets,
                                 int index) {
    *set = (VtShortTermSet){0};
    if (index > 0 && vt_bits_flag(bits)) { /* inter_ref_pic_set_prediction_flag */
        bool is_in_slice_header = index == sets->num_short_term_ref_pic_sets;
        int64_t delta_idx = is_in_slice_header ? (int64_t)vt_bits_ue(bits) + 1 : 1;
        return delta_idx <= index && read_predicted_set(set, bits, &sets->short_term[index - delta_idx]);
    }
    int64_t num_negative_pics = vt_bits_ue(bits);
    int64_t num_positive_pics = vt_bits_ue(bits);
    for (int64_t i = 0, distance = 0; i < num_negative_pics + num_positive_pics; i++) {
        distance = (i == num_negative_pics ? 0 : distance) + vt_bits_ue(bits) + 1; /* delta_poc_minus1 */
        if (!add_reference(set, i < num_negative_pics ? -distance : distance, vt_bits_flag(bits)))
            return false;
    }
    return true;
}

/* Reads the fields of an SPS from num_short_term_ref_pic_sets on. Returns false if they are out of range. */
static bool read_reference_sets(VtHevcReferenceSets *sets, VtBits *bits, const VtSps *sps) {
    uint32_t num_short_term_ref_pic_sets = vt_bits_ue(bits);
    if (num_short_term_ref_pic_sets > VT_MAX_SHORT_TERM_SETS)
        return false;
    sets->num_short_term_ref_pic_sets = (int)num_short_term_ref_pic_sets;
    for (int i = 0; i < sets->num_short_term_ref_pic_sets; i++)
        if (!vt_hevc_read_short_term_set(&sets->short_term[i], bits, sets, i))
            return false;
    sets->long_term_ref_pics_present_flag = vt_bits_flag(bits);
    uint32_t num_long_term_ref_pics_sps = sets->long_term_ref_pics_present_flag ? vt_bits_ue(bits) : 0;
    if (num_long_term_ref_pics_sps > VT_MAX_LONG_TERM_CANDIDATES)
        return false;
    sets->num_long_term_ref_pics_sps = (int)num_long_term_ref_pics_sps;
    sets->used_by_curr_pic_lt_sps_flags = 0;
    for (int i = 0; i < sets->num_long_term_ref_pics_sps; i++) {
        sets->lt_ref_pic_poc_lsb_sps[i] = (uint16_t)vt_bits_read(bits, sps->log2_max_pic_order_cnt_lsb);
        sets->used_by_curr_pic_lt_sps_flags |= vt_bits_read(bits, 1) << i;
    }
    return !vt_bits_overran(bits);
}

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

/* Reads the fields from chroma_format_idc to the conformance window. Returns false if they leave no picture.
 */
static bool read_size(VtSps *sps, VtBits *bits) {
    uint32_t chroma_format_idc = vt_bits_ue(bits);
    if (chroma_format_idc == CHROMA_444)
        sps->separate_colour_plane_flag = vt_bits_flag(bits);
    int64_t width = vt_bits_ue(bits);  /* pic_width_in_luma_samples */
    int64_t height = vt_bits_ue(bits); /* pic_height_in_luma_samples */
    if (vt_bits_flag(bits)) {          /* conformance_window_flag */
        int64_t sub_width_c = chroma_format_idc == CHROMA_420 || chroma_format_idc == CHROMA_422 ? 2 : 1;
        int64_t sub_height_c = chroma_format_idc == CHROMA_420 ? 2 : 1;
        width -= sub_width_c * vt_bits_ue(bits);   /* conf_win_left_offset */
        width -= sub_width_c * vt_bits_ue(bits);   /* conf_win_right_offset */
        height -= sub_height_c * vt_bits_ue(bits); /* conf_win_top_offset */
        height -= sub_height_c * vt_bits_ue(bits); /* conf_win_bottom_offset */
    }
    sps->width = (int)width;
    sps->height = (int)height;
    return VT_MIN(width, height) > 0 && VT_MAX(width, height) <= MAX_LUMA_SAMPLES_ACROSS;
}

/* Returns the highest sub-layer's sps_max_num_reorder_pics. */
static int read_sub_layer_ordering(VtBits *bits, uint32_t sps_max_sub_layers_minus1) {
    bool sps_sub_layer_ordering_info_present_flag = vt_bits_flag(bits);
    uint32_t first = sps_sub_layer_ordering_info_present_flag ? 0 : sps_max_sub_layers_minus1;
    uint32_t sps_max_num_reorder_pics = 0;
    for (uint32_t i = first; i <= sps_max_sub_layers_minus1; i++) {
        vt_bits_ue(bits); /* sps_max_dec_pic_buffering_minus1 */
        sps_max_num_reorder_pics = vt_bits_ue(bits);
        vt_bits_ue(bits); /* sps_max_latency_increase_plus1 */
    }
    return (int)VT_MIN(sps_max_num_reorder_pics, VT_REORDERING_UNDECLARED);
}

/* Skips scaling_list_data(), section 7.3.4. */
static void skip_scaling_list_data(VtBits *bits) {
    enum { SIZE_4X4, SIZE_8X8, SIZE_16X16, SIZE_32X32 };
    for (int size_id = SIZE_4X4; size_id <= SIZE_32X32; size_id++) {
        for (int matrices = size_id == SIZE_32X32 ? 2 : 6; matrices > 0; matrices--) {
            if (!vt_bits_flag(bits)) { /* scaling_list_pred_mode_flag */
                vt_bits_ue(bits);      /* scaling_list_pred_matrix_id_delta */
                continue;
            }
            if (size_id >= SIZE_16X16)
                vt_bits_se(bits); /* scaling_list_dc_coef_minus8 */
            for (int coefficients = size_id == SIZE_4X4 ? 4 * 4 : 8 * 8; coefficients > 0; coefficients--)
                vt_bits_se(bits); /* scaling_list_delta_coef */
        }
    }
}

static void skip_coding_tools(VtBits *bits) {
    vt_bits_ue(bits);           /* log2_min_luma_coding_block_size_minus3 */
    vt_bits_ue(bits);           /* log2_diff_max_min_luma_coding_block_size */
    vt_bits_ue(bits);           /* log2_min_luma_transform_block_size_minus2 */
    vt_bits_ue(bits);           /* log2_diff_max_min_luma_transform_block_size */
    vt_bits_ue(bits);           /* max_transform_hierarchy_depth_inter */
    vt_bits_ue(bits);           /* max_transform_hierarchy_depth_intra */
    if (vt_bits_flag(bits)) {   /* scaling_list_enabled_flag */
        if (vt_bits_flag(bits)) /* sps_scaling_list_data_present_flag */
            skip_scaling_list_data(bits);
    }
    vt_bits_skip(bits, 1);     /* amp_enabled_flag */
    vt_bits_skip(bits, 1);     /* sample_adaptive_offset_enabled_flag */
    if (vt_bits_flag(bits)) {  /* pcm_enabled_flag */
        vt_bits_skip(bits, 4); /* pcm_sample_bit_depth_luma_minus1 */
        vt_bits_skip(bits, 4); /* pcm_sample_bit_depth_chroma_minus1 */
        vt_bits_ue(bits);      /* log2_min_pcm_luma_coding_block_size_minus3 */
        vt_bits_ue(bits);      /* log2_diff_max_min_pcm_luma_coding_block_size */
        vt_bits_skip(bits, 1); /* pcm_loop_filter_disabled_flag */
    }
}

/* Reads vui_parameters(), section E.2.1, as far as its timing. Returns the frame rate, or 0. */
static double read_vui_frame_rate(VtSps *sps, VtBits *bits) {
    vt_nal_read_vui_description(sps, bits);
    vt_bits_skip(bits, 1);    /* neutral_chroma_indication_flag */
    vt_bits_skip(bits, 1);    /* field_seq_flag */
    vt_bits_skip(bits, 1);    /* frame_field_info_present_flag */
    if (vt_bits_flag(bits)) { /* default_display_window_flag */
        for (int side = 0; side < 4; side++)
            vt_bits_ue(bits); /* def_disp_win_offset */
    }
    bool vui_timing_info_present_flag = vt_bits_flag(bits);
    return vui_timing_info_present_flag ? vt_nal_read_tick_rate(bits) : 0;
}

/* Reads seq_parameter_set_rbsp(), section 7.3.2.2.1. */
void vt_hevc_add_sps(VtNalScan *scan, VtNalUnit unit, VtBits *bits) {
    VtHevcState *state = &scan->parser->hevc;
    vt_bits_skip(bits, 4); /* sps_video_parameter_set_id */
    uint32_t sps_max_sub_layers_minus1 = vt_bits_read(bits, 3);
    vt_bits_skip(bits, 1); /* sps_temporal_id_nesting_flag */
    skip_profile_tier_level(bits, sps_max_sub_layers_minus1);
    uint32_t sps_seq_parameter_set_id = vt_bits_ue(bits);
    VtSps *sps = vt_nal_add_sps(scan, unit, sps_seq_parameter_set_id);
    if (!sps)
        return;
    state->top_temporal_id = VT_MAX(state->top_temporal_id, (int)sps_max_sub_layers_minus1);
    state->sets.owner = -1;
    bool has_size = read_size(sps, bits);
    vt_bits_ue(bits); /* bit_depth_luma_minus8 */
    vt_bits_ue(bits); /* bit_depth_chroma_minus8 */
    uint32_t log2_max_pic_order_cnt_lsb_minus4 = vt_bits_ue(bits);
    sps->log2_max_pic_order_cnt_lsb = (uint8_t)(log2_max_pic_order_cnt_lsb_minus4 + 4);
    sps->max_num_reorder = read_sub_layer_ordering(bits, sps_max_sub_layers_minus1);
    sps->version.is_usable =
        has_size && log2_max_pic_order_cnt_lsb_minus4 <= MAX_LOG2_MINUS4 && !vt_bits_overran(bits);
    skip_coding_tools(bits);
    if (!sps->version.is_usable || !read_reference_sets(&state->sets, bits, sps))
        return;
    state->sets.owner = (int)sps_seq_parameter_set_id;
    vt_bits_skip(bits, 1);  /* sps_temporal_mvp_enabled_flag */
    vt_bits_skip(bits, 1);  /* strong_intra_smoothing_enabled_flag */
    if (vt_bits_flag(bits)) /* vui_parameters_present_flag */
        sps->fps = read_vui_frame_rate(sps, bits);
}

/* ---- The PPS ---- */

/* Reads the start of pic_parameter_set_rbsp(), section 7.3.2.3.1. */
void vt_hevc_add_pps(VtNalScan *scan, VtNalUnit unit, VtBits *bits) {
    VtPps *pps = vt_nal_add_pps(scan, unit, vt_bits_ue(bits)); /* pps_pic_parameter_set_id */
    uint32_t pps_seq_parameter_set_id = vt_bits_ue(bits);
    if (!pps || pps_seq_parameter_set_id >= VT_MAX_SPS_COUNT)
        return;
    pps->seq_parameter_set_id = (uint8_t)pps_seq_parameter_set_id;
    vt_bits_skip(bits, 1); /* dependent_slice_segments_enabled_flag */
    pps->output_flag_present_flag = vt_bits_flag(bits);
    pps->num_extra_slice_header_bits = vt_bits_read(bits, 3);
    pps->version.is_usable = !vt_bits_overran(bits);
}
