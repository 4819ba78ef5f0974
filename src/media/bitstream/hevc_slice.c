/* HEVC's slice header: the picture's place in display order, and whether its references are there. */
#include <string.h>

#include "base/util.h"
#include "media/bitstream/hevc.h"

/* An entry of a picture's reference picture set. It names a picture by the bits of its POC in `poc_mask`. */
typedef struct Entry {
    int64_t poc, poc_mask;
    bool is_used;
} Entry;

typedef struct Picture {
    const VtSps *sps;
    int64_t number, poc;
    int entry_count;
    Entry entries[VT_MAX_REFERENCES];
} Picture;

/* ---- The reference picture set ---- */

/* Returns the width of a field that picks one of `count` things. */
static int index_bits(int count) { return count > 1 ? av_log2((unsigned)count - 1) + 1 : 0; }

static bool read_short_term_entries(Picture *picture, VtBits *bits, const VtHevcReferenceSets *sets) {
    VtShortTermSet set;
    int count = sets->num_short_term_ref_pic_sets;
    if (vt_bits_flag(bits)) { /* short_term_ref_pic_set_sps_flag */
        int short_term_ref_pic_set_idx = (int)vt_bits_read(bits, index_bits(count));
        if (short_term_ref_pic_set_idx >= count)
            return false;
        set = sets->short_term[short_term_ref_pic_set_idx];
    } else if (!vt_hevc_read_short_term_set(&set, bits, sets, count)) {
        return false;
    }
    for (int i = 0; i < set.count; i++)
        picture->entries[picture->entry_count++] =
            (Entry){picture->poc + set.delta_poc[i], ~(int64_t)0, set.used_by_curr_pic >> i & 1};
    return true;
}

static bool read_long_term_entries(Picture *picture, VtBits *bits, const VtHevcReferenceSets *sets) {
    int lsb_bits = picture->sps->log2_max_pic_order_cnt_lsb;
    int64_t max_lsb = (int64_t)1 << lsb_bits;
    int64_t num_long_term_sps = sets->num_long_term_ref_pics_sps > 0 ? vt_bits_ue(bits) : 0;
    int64_t num_long_term_pics = vt_bits_ue(bits);
    if (picture->entry_count + num_long_term_sps + num_long_term_pics > VT_MAX_REFERENCES)
        return false;
    for (int64_t i = 0, msb_cycles = 0; i < num_long_term_sps + num_long_term_pics; i++) {
        Entry entry = {.poc_mask = max_lsb - 1};
        if (i < num_long_term_sps) {
            uint32_t lt_idx_sps = vt_bits_read(bits, index_bits(sets->num_long_term_ref_pics_sps));
            entry.poc = sets->lt_ref_pic_poc_lsb_sps[lt_idx_sps];
            entry.is_used = sets->used_by_curr_pic_lt_sps_flags >> lt_idx_sps & 1;
        } else {
            entry.poc = vt_bits_read(bits, lsb_bits); /* poc_lsb_lt */
            entry.is_used = vt_bits_flag(bits);       /* used_by_curr_pic_lt_flag */
        }
        msb_cycles = i == num_long_term_sps ? 0 : msb_cycles;
        if (vt_bits_flag(bits)) {           /* delta_poc_msb_present_flag */
            msb_cycles += vt_bits_ue(bits); /* delta_poc_msb_cycle_lt */
            entry.poc += (picture->poc & ~entry.poc_mask) - msb_cycles * max_lsb;
            entry.poc_mask = ~(int64_t)0;
        }
        picture->entries[picture->entry_count++] = entry;
    }
    return true;
}

static bool read_entries(Picture *picture, VtBits *bits, const VtHevcReferenceSets *sets) {
    return read_short_term_entries(picture, bits, sets) &&
           (!sets->long_term_ref_pics_present_flag || read_long_term_entries(picture, bits, sets)) &&
           !vt_bits_overran(bits);
}

static const VtHevcReference *find_reference(const VtHevcState *state, const Entry *entry) {
    for (int i = 0; i < state->reference_count; i++)
        if ((state->references[i].poc & entry->poc_mask) == entry->poc)
            return &state->references[i];
    return NULL;
}

/* Keeps the references that the picture lists, and adds the picture to them, as in section 8.3.2. */
static void apply_entries(VtHevcState *state, const Picture *picture, VtPacketInfo *info, bool is_predicted) {
    VtHevcReference kept[VT_MAX_REFERENCES + 1];
    int count = 0;
    for (int i = 0; i < picture->entry_count; i++) {
        const VtHevcReference *found = find_reference(state, &picture->entries[i]);
        if (found)
            kept[count++] = *found;
        if (is_predicted && picture->entries[i].is_used && state->knows_references) {
            info->lacks_reference |= !found;
            info->needs_dropped_picture |= found && found->is_dropped;
        }
    }
    kept[count++] = (VtHevcReference){.poc = picture->poc, .number = picture->number};
    memcpy(state->references, kept, (size_t)count * sizeof *kept);
    state->reference_count = count;
}

/* Lists the picture's references. Call this before they are applied. */
static void list_references(VtNalScan *scan, const Picture *picture, VtCodedPicture *coded) {
    const VtHevcState *state = &scan->parser->hevc;
    bool lsbs_repeat =
        scan->parser->latest_in_epoch - state->lowest_poc >= coded->order.max_pic_order_cnt_lsb;
    for (int i = 0; i < picture->entry_count; i++) {
        const Entry *entry = &picture->entries[i];
        const VtHevcReference *found = find_reference(state, entry);
        /* Which picture the low bits of a POC name depends on what else the decoder holds, and a stand-in for
         * it would have the wrong POC. */
        bool has_only_lsb = entry->poc_mask != ~(int64_t)0;
        scan->has_ambiguous_reference |= has_only_lsb && (lsbs_repeat || coded->is_irap);
        if (found && !coded->is_irap)
            vt_add_reference(coded, found->number, entry->is_used || has_only_lsb);
    }
}

/* ---- Pictures ---- */

static bool is_idr(uint32_t nal_unit_type) { return nal_unit_type >= IDR_W_RADL && nal_unit_type < CRA_NUT; }

/* Returns the POC of an IRAP picture, and begins a new epoch unless it continues the pictures before it. */
static int64_t begin_irap(VtNalScan *scan, uint32_t nal_unit_type, int64_t unwrapped_poc, uint32_t lsb) {
    VtHeaderParser *parser = scan->parser;
    VtHevcState *state = &parser->hevc;
    /* After an end of sequence, FFmpeg throws away the frames that wait for output when a CRA picture comes.
     */
    scan->info.is_irregular |= nal_unit_type == CRA_NUT && state->has_ended;
    state->skips_rasl = nal_unit_type != CRA_NUT || !state->has_irap || state->has_ended;
    /* An IRAP picture is displayed after every picture that was decoded before it. */
    scan->info.is_splice = !state->skips_rasl && unwrapped_poc <= parser->latest_in_epoch;
    state->has_irap = true;
    state->has_ended = false;
    if (!state->skips_rasl && !scan->info.is_splice)
        return unwrapped_poc;
    parser->epoch++;
    parser->latest_in_epoch = state->lowest_poc = lsb;
    state->reference_count = 0;
    state->knows_references = true;
    return lsb;
}

/* Reads the header of a picture's first slice, after slice_pic_parameter_set_id. */
static void add_picture(VtNalScan *scan, VtBits *bits, VtActiveSets sets, uint32_t nal_unit_type,
                        int temporal_id) {
    VtHeaderParser *parser = scan->parser;
    VtHevcState *state = &parser->hevc;
    vt_bits_skip(bits, sets.pps->num_extra_slice_header_bits); /* slice_reserved_flag */
    vt_bits_ue(bits);                                          /* slice_type */
    bool pic_output_flag = !sets.pps->output_flag_present_flag || vt_bits_flag(bits);
    if (sets.sps->separate_colour_plane_flag)
        vt_bits_skip(bits, 2); /* colour_plane_id */
    int lsb_bits = sets.sps->log2_max_pic_order_cnt_lsb;
    uint32_t slice_pic_order_cnt_lsb = is_idr(nal_unit_type) ? 0 : vt_bits_read(bits, lsb_bits);
    if (vt_bits_overran(bits))
        return;

    Picture picture = {.sps = sets.sps,
                       .number = ++parser->pictures_parsed,
                       .poc = vt_nal_unwrap_poc(state->prev_tid0_poc, slice_pic_order_cnt_lsb, lsb_bits)};
    bool is_irap = nal_unit_type >= BLA_W_LP;
    if (is_irap)
        picture.poc = state->irap_poc = begin_irap(scan, nal_unit_type, picture.poc, slice_pic_order_cnt_lsb);
    VtPocDerivation order = {.poc = picture.poc,
                             .prev_tid0_poc = state->prev_tid0_poc,
                             .max_pic_order_cnt_lsb = 1 << lsb_bits,
                             .is_tid0 = temporal_id == 0 &&
                                        (is_irap || (nal_unit_type < RADL_N && nal_unit_type % 2 == 1)),
                             .resets_poc = is_irap && state->skips_rasl};
    if (order.is_tid0) {
        state->prev_tid0_poc = picture.poc;
        state->prev_tid0_number = picture.number;
    }
    state->lowest_poc = VT_MIN(state->lowest_poc, picture.poc);
    parser->latest_in_epoch = VT_MAX(parser->latest_in_epoch, picture.poc);
    if (scan->info.display_order == VT_UNKNOWN_ORDER)
        scan->info.display_order = vt_display_order(parser, picture.poc);

    /* A RASL picture that is not displayed before the latest IRAP picture belongs to one that is lost. */
    bool is_rasl = nal_unit_type == RASL_N || nal_unit_type == RASL_R;
    bool is_skipped = is_rasl && state->skips_rasl && picture.poc < state->irap_poc;
    scan->is_hidden = is_skipped || !pic_output_flag;
    bool has_sets = state->sets.owner == sets.pps->seq_parameter_set_id;
    if (!is_idr(nal_unit_type) && !(has_sets && read_entries(&picture, bits, &state->sets))) {
        /* The header is damaged, or was written for other parameter sets. */
        scan->info.lacks_reference |= has_sets && !is_irap && !vt_bits_overran(bits);
        state->knows_references = false;
    }
    if (scan->list) {
        VtCodedPicture coded = {.is_shown = true,
                                .is_irap = is_irap,
                                .is_leading = !is_irap && nal_unit_type >= RADL_N,
                                .order = order};
        list_references(scan, &picture, &coded);
        vt_list_picture(scan->list, &coded);
    }
    apply_entries(state, &picture, &scan->info, !is_irap && !is_skipped);
}

/* Reads slice_segment_header(), section 7.3.6.1. */
void vt_hevc_add_slice(VtNalScan *scan, VtBits *bits, uint32_t nal_unit_type, int temporal_id) {
    VtPacketInfo *info = &scan->info;
    VtHevcState *state = &scan->parser->hevc;
    bool first_slice_segment_in_pic_flag = vt_bits_flag(bits);
    info->pictures += first_slice_segment_in_pic_flag;
    if (nal_unit_type >= BLA_W_LP) {
        bool no_output_of_prior_pics_flag = vt_bits_flag(bits);
        scan->recovers_at_once = scan->is_referenced = true;
        scan->is_idr |= is_idr(nal_unit_type);
        /* FFmpeg's versions differ in which frames they output around a BLA picture. */
        info->is_irregular |= nal_unit_type < IDR_W_RADL;
        info->drops_prior_pictures |= nal_unit_type < CRA_NUT && no_output_of_prior_pics_flag;
    } else {
        scan->is_predicted = true;
        info->is_radl = nal_unit_type == RADL_N || nal_unit_type == RADL_R;
    }
    VtActiveSets sets;
    if (!vt_nal_activate(scan, vt_bits_ue(bits), &sets)) { /* slice_pic_parameter_set_id */
        scan->is_referenced = true;
        state->knows_references = false;
        return;
    }
    /* An even type is a sub-layer non-reference picture, which a higher sub-layer may still refer to. */
    scan->is_referenced |= nal_unit_type % 2 == 1 || temporal_id != state->top_temporal_id;
    info->may_hide_pictures |= sets.pps->output_flag_present_flag;
    if (first_slice_segment_in_pic_flag)
        add_picture(scan, bits, sets, nal_unit_type, temporal_id);
}
