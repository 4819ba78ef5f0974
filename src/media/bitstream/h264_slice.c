/* H.264's slice header: the picture's place in display order, and whether it continues the pictures before.
 */
#include "base/util.h"
#include "media/bitstream/h264.h"

enum { P_SLICE, B_SLICE, I_SLICE, SP_SLICE, SI_SLICE, SLICE_TYPES };
enum { MAX_REF_IDX_ACTIVE = 2 * VT_MAX_REFERENCES };

typedef struct Slice {
    const VtSps *sps;
    const VtPps *pps;
    bool is_reference, is_idr;
    int reference_lists;
    uint32_t frame_num, pic_order_cnt_lsb;
    bool field_pic_flag, bottom_field_flag;
    int64_t delta_top, delta_bottom; /* These are the header's additions to the POC of each field. */
    bool resets_references;          /* It has a memory_management_control_operation of 5. */
} Slice;

/* ---- The header ---- */

/* Skips one list's part of ref_pic_list_modification(), section 7.3.3.1. */
static void skip_list_modification(VtBits *bits) {
    enum { END_OF_LIST = 3 };
    if (!vt_bits_flag(bits)) /* ref_pic_list_modification_flag */
        return;
    while (vt_bits_ue(bits) < END_OF_LIST) /* modification_of_pic_nums_idc */
        vt_bits_ue(bits);                  /* abs_diff_pic_num_minus1 or long_term_pic_num */
}

/* Skips pred_weight_table(), section 7.3.3.2. */
static void skip_pred_weight_table(const Slice *slice, VtBits *bits, uint32_t references) {
    enum { LUMA_NUMBERS = 2, CHROMA_NUMBERS = 4 }; /* There is a weight and an offset for each plane. */
    vt_bits_ue(bits);                              /* luma_log2_weight_denom */
    if (slice->sps->has_chroma)
        vt_bits_ue(bits); /* chroma_log2_weight_denom */
    for (uint32_t i = 0; i < references; i++) {
        for (int left = vt_bits_flag(bits) ? LUMA_NUMBERS : 0; left > 0; left--)
            vt_bits_se(bits);
        for (int left = slice->sps->has_chroma && vt_bits_flag(bits) ? CHROMA_NUMBERS : 0; left > 0; left--)
            vt_bits_se(bits);
    }
}

static void skip_prediction_fields(const Slice *slice, VtBits *bits) {
    bool is_b_slice = slice->reference_lists == 2;
    if (is_b_slice)
        vt_bits_skip(bits, 1); /* direct_spatial_mv_pred_flag */
    bool num_ref_idx_active_override_flag = vt_bits_flag(bits);
    uint32_t references = 0;
    for (int list = 0; list < slice->reference_lists; list++) {
        uint32_t active = num_ref_idx_active_override_flag ? vt_bits_ue(bits) + 1
                                                           : slice->pps->num_ref_idx_default_active[list];
        references += VT_MIN(active, MAX_REF_IDX_ACTIVE);
    }
    for (int list = 0; list < slice->reference_lists; list++)
        skip_list_modification(bits);
    if (is_b_slice ? slice->pps->weights_b_slices : slice->pps->weights_p_slices)
        skip_pred_weight_table(slice, bits, references);
}

/* Reads dec_ref_pic_marking(), section 7.3.3.3. Returns true if it marks every reference as unused. */
static bool read_marking(VtBits *bits) {
    enum { END = 0, SHORT_TO_LONG = 3, RESET = 5, LAST_OPERATION = 6 };
    if (!vt_bits_flag(bits)) /* adaptive_ref_pic_marking_mode_flag */
        return false;
    for (;;) {
        uint32_t memory_management_control_operation = vt_bits_ue(bits);
        if (memory_management_control_operation == END ||
            memory_management_control_operation > LAST_OPERATION)
            return false;
        if (memory_management_control_operation == RESET)
            return !vt_bits_overran(bits);
        vt_bits_ue(bits);
        if (memory_management_control_operation == SHORT_TO_LONG)
            vt_bits_ue(bits); /* long_term_frame_idx */
    }
}

/* Reads slice_header(), section 7.3.3, after pic_parameter_set_id. Returns false if it is cut short. */
static bool read_header(Slice *slice, VtBits *bits) {
    const VtSps *sps = slice->sps;
    if (sps->separate_colour_plane_flag)
        vt_bits_skip(bits, 2); /* colour_plane_id */
    slice->frame_num = vt_bits_read(bits, sps->log2_max_frame_num);
    slice->field_pic_flag = !sps->frame_mbs_only_flag && vt_bits_flag(bits);
    slice->bottom_field_flag = slice->field_pic_flag && vt_bits_flag(bits);
    if (slice->is_idr)
        vt_bits_ue(bits); /* idr_pic_id */
    bool has_deltas = sps->pic_order_cnt_type == 1 && !sps->delta_pic_order_always_zero_flag;
    if (sps->pic_order_cnt_type == 0)
        slice->pic_order_cnt_lsb = vt_bits_read(bits, sps->log2_max_pic_order_cnt_lsb);
    else if (has_deltas)
        slice->delta_top = vt_bits_se(bits); /* delta_pic_order_cnt[0] */
    if ((sps->pic_order_cnt_type == 0 || has_deltas) && !slice->field_pic_flag &&
        slice->pps->bottom_field_pic_order_in_frame_present_flag)
        slice->delta_bottom = vt_bits_se(bits); /* delta_pic_order_cnt_bottom or delta_pic_order_cnt[1] */
    if (vt_bits_overran(bits))
        return false;
    if (!slice->is_reference || slice->is_idr)
        return true;
    if (slice->pps->redundant_pic_cnt_present_flag)
        vt_bits_ue(bits); /* redundant_pic_cnt */
    if (slice->reference_lists > 0)
        skip_prediction_fields(slice, bits);
    slice->resets_references = read_marking(bits);
    return true;
}

/* ---- The picture order count, section 8.2.1 ---- */

/* Returns expectedPicOrderCnt, section 8.2.1.2. Hostile offsets may wrap around. */
static int32_t expected_pic_order_cnt(const Slice *slice, int64_t absolute_frame_num) {
    const VtSps *sps = slice->sps;
    int cycle = sps->num_ref_frames_in_pic_order_cnt_cycle;
    int64_t references = cycle ? VT_MAX(absolute_frame_num - !slice->is_reference, 0) : 0;
    uint32_t expected = slice->is_reference ? 0 : (uint32_t)sps->offset_for_non_ref_pic;
    for (int i = 0; i < cycle; i++)
        expected += (uint32_t)((references + cycle - 1 - i) / cycle) * (uint32_t)sps->offset_for_ref_frame[i];
    return (int32_t)expected;
}

/* Returns the POC of the picture's earlier field, and moves the state past the picture. */
static int64_t count_picture(VtH264State *state, const Slice *slice) {
    const VtSps *sps = slice->sps;
    if (slice->frame_num < state->prev_frame_num)
        state->frame_num_offset += (int64_t)1 << sps->log2_max_frame_num;
    state->prev_frame_num = slice->frame_num;
    int64_t absolute_frame_num = state->frame_num_offset + slice->frame_num;
    if (sps->pic_order_cnt_type == 2)
        return 2 * absolute_frame_num - !slice->is_reference;
    int64_t top, bottom;
    if (sps->pic_order_cnt_type == 0) {
        /* At the start of a stream there is nothing to unwrap from. */
        top = state->has_reference ? vt_nal_unwrap_poc(state->prev_reference_poc, slice->pic_order_cnt_lsb,
                                                       sps->log2_max_pic_order_cnt_lsb)
                                   : slice->pic_order_cnt_lsb;
        bottom = top + slice->delta_bottom;
        state->prev_reference_poc = slice->is_reference ? top : state->prev_reference_poc;
    } else {
        top = expected_pic_order_cnt(slice, absolute_frame_num) + slice->delta_top;
        bottom = top + sps->offset_for_top_to_bottom_field + slice->delta_bottom;
    }
    if (slice->field_pic_flag)
        return slice->bottom_field_flag ? bottom : top;
    return VT_MIN(top, bottom);
}

/* Each reference frame raises frame_num by one, so a larger step means that one is missing. Only the second
 * field of a frame may repeat it. */
static bool skips_frame_num(const VtH264State *state, const Slice *slice) {
    int64_t step =
        (slice->frame_num - state->prev_ref_frame_num) & ((1 << slice->sps->log2_max_frame_num) - 1);
    /* Some encoders never count at all. */
    bool repeats = step == 0 && !slice->field_pic_flag && slice->frame_num > 0;
    return state->has_reference && !slice->sps->gaps_in_frame_num_value_allowed_flag && (step > 1 || repeats);
}

static void begin_epoch(VtHeaderParser *parser, int64_t poc) {
    parser->epoch++;
    parser->latest_in_epoch = poc;
}

static void add_picture(VtNalScan *scan, const Slice *slice) {
    VtHeaderParser *parser = scan->parser;
    VtH264State *state = &parser->h264;
    VtPacketInfo *info = &scan->info;
    bool is_second_field = slice->field_pic_flag && state->awaits_second_field &&
                           slice->frame_num == state->prev_frame_num && !slice->is_idr;
    if (slice->is_idr)
        *state = (VtH264State){0};
    bool is_first = !state->has_reference, has_gap = skips_frame_num(state, slice);
    int64_t poc = count_picture(state, slice);
    bool is_intra = slice->reference_lists == 0;
    bool is_splice = is_intra && scan->recovers_at_once && !is_first && !is_second_field &&
                     (has_gap || poc <= parser->latest_in_epoch);
    if (slice->resets_references) {
        *state = (VtH264State){0};
        poc = 0;
    }
    if (is_first || is_splice || slice->resets_references)
        begin_epoch(parser, poc);
    parser->latest_in_epoch = VT_MAX(parser->latest_in_epoch, poc);
    int64_t order = vt_display_order(parser, poc);
    if (is_splice) {
        state->has_splice = info->is_splice = true;
        state->splice_order = order;
    }
    info->lacks_reference |= !is_splice && (has_gap || (state->has_splice && order < state->splice_order));
    /* An intra refresh can begin from nothing only because FFmpeg makes up the frames that frame_num skips.
     */
    info->lacks_reference |= is_first && scan->recovers_later && !is_intra && slice->frame_num == 0;
    if (slice->is_reference) {
        state->has_reference = true;
        state->prev_ref_frame_num = state->prev_frame_num;
    }
    state->awaits_second_field = slice->field_pic_flag && !is_second_field;
    if (info->display_order == VT_UNKNOWN_ORDER) {
        info->display_order = order;
        info->is_field = slice->field_pic_flag;
    }
}

void vt_h264_add_slice(VtNalScan *scan, VtBits *bits, bool is_reference, bool is_idr) {
    static const int reference_lists[SLICE_TYPES] = {[P_SLICE] = 1, [B_SLICE] = 2, [SP_SLICE] = 1};
    uint32_t first_mb_in_slice = vt_bits_ue(bits);
    uint32_t slice_type = vt_bits_ue(bits) % SLICE_TYPES;
    scan->info.pictures += first_mb_in_slice == 0;
    scan->is_predicted |= slice_type != I_SLICE;
    scan->is_referenced |= is_reference;
    scan->is_idr |= is_idr;
    VtActiveSets sets;
    if (!vt_nal_activate(scan, vt_bits_ue(bits), &sets)) { /* pic_parameter_set_id */
        scan->parser->h264.has_reference = false;
        return;
    }
    scan->info.may_have_fields |= !sets.sps->frame_mbs_only_flag;
    Slice slice = {.sps = sets.sps,
                   .pps = sets.pps,
                   .is_reference = is_reference,
                   .is_idr = is_idr,
                   .reference_lists = reference_lists[slice_type]};
    if ((first_mb_in_slice == 0 || scan->slices == 0) && read_header(&slice, bits))
        add_picture(scan, &slice);
}
