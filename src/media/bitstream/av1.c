/* AV1: a temporal unit's sequence header, and its frame headers as far as refresh_frame_flags. Names and
 * section numbers are those of the AV1 Bitstream and Decoding Process Specification. */
#include "base/util.h"
#include "media/bitstream/codecs.h"
#include "media/bitstream/display.h"

enum { OBU_RESERVED = 0, OBU_SEQUENCE_HEADER = 1, OBU_FRAME_HEADER = 3, OBU_METADATA = 5, OBU_FRAME = 6 };
enum { KEY_FRAME, INTER_FRAME, INTRA_ONLY_FRAME, SWITCH_FRAME };
/* With these values, a sequence leaves the choice to each frame. */
enum { SELECT_SCREEN_CONTENT_TOOLS = 2, SELECT_INTEGER_MV = 2 };

/* ---- The sequence header ---- */

/* Skips timing_info(), section 5.5.3. */
static void skip_timing_info(VtBits *bits) {
    vt_bits_skip(bits, 32); /* num_units_in_display_tick */
    vt_bits_skip(bits, 32); /* time_scale */
    if (vt_bits_flag(bits)) /* equal_picture_interval */
        vt_bits_ue(bits);   /* num_ticks_per_picture_minus_1 */
}

/* Reads decoder_model_info(), section 5.5.4, and returns the length of a buffer delay in bits. */
static int read_decoder_model_info(VtBits *bits) {
    int buffer_delay_length_minus_1 = (int)vt_bits_read(bits, 5);
    vt_bits_skip(bits, 32); /* num_units_in_decoding_tick */
    vt_bits_skip(bits, 5);  /* buffer_removal_time_length_minus_1 */
    vt_bits_skip(bits, 5);  /* frame_presentation_time_length_minus_1 */
    return buffer_delay_length_minus_1 + 1;
}

/* Skips the timing and the operating points. Returns true if there is a decoder model or more than one layer.
 */
static bool skip_operating_points(VtBits *bits) {
    enum { LAST_LEVEL_WITHOUT_TIERS = 7 };
    int buffer_delay_length = 0;
    if (vt_bits_flag(bits)) { /* timing_info_present_flag */
        skip_timing_info(bits);
        if (vt_bits_flag(bits)) /* decoder_model_info_present_flag */
            buffer_delay_length = read_decoder_model_info(bits);
    }
    bool initial_display_delay_present_flag = vt_bits_flag(bits);
    uint32_t operating_points_cnt_minus_1 = vt_bits_read(bits, 5);
    bool has_layers = false;
    for (uint32_t i = 0; i <= operating_points_cnt_minus_1; i++) {
        has_layers |= vt_bits_read(bits, 12) != 0;            /* operating_point_idc */
        if (vt_bits_read(bits, 5) > LAST_LEVEL_WITHOUT_TIERS) /* seq_level_idx */
            vt_bits_skip(bits, 1);                            /* seq_tier */
        if (buffer_delay_length && vt_bits_flag(bits)) {      /* decoder_model_present_for_this_op */
            vt_bits_skip(bits, buffer_delay_length);          /* decoder_buffer_delay */
            vt_bits_skip(bits, buffer_delay_length);          /* encoder_buffer_delay */
            vt_bits_skip(bits, 1);                            /* low_delay_mode_flag */
        }
        if (initial_display_delay_present_flag) {
            if (vt_bits_flag(bits))    /* initial_display_delay_present_for_this_op */
                vt_bits_skip(bits, 4); /* initial_display_delay_minus_1 */
        }
    }
    return buffer_delay_length || has_layers;
}

static void read_coding_tools(VtAv1Sequence *sequence, VtBits *bits) {
    vt_bits_skip(bits, 1); /* use_128x128_superblock */
    vt_bits_skip(bits, 1); /* enable_filter_intra */
    vt_bits_skip(bits, 1); /* enable_intra_edge_filter */
    vt_bits_skip(bits, 1); /* enable_interintra_compound */
    vt_bits_skip(bits, 1); /* enable_masked_compound */
    vt_bits_skip(bits, 1); /* enable_warped_motion */
    vt_bits_skip(bits, 1); /* enable_dual_filter */
    bool enable_order_hint = vt_bits_flag(bits);
    if (enable_order_hint) {
        vt_bits_skip(bits, 1); /* enable_jnt_comp */
        vt_bits_skip(bits, 1); /* enable_ref_frame_mvs */
    }
    bool seq_choose_screen_content_tools = vt_bits_flag(bits);
    sequence->seq_force_screen_content_tools =
        seq_choose_screen_content_tools ? SELECT_SCREEN_CONTENT_TOOLS : vt_bits_flag(bits);
    bool seq_choose_integer_mv = sequence->seq_force_screen_content_tools == 0 || vt_bits_flag(bits);
    sequence->seq_force_integer_mv = seq_choose_integer_mv ? SELECT_INTEGER_MV : vt_bits_flag(bits);
    if (enable_order_hint)
        sequence->order_hint_bits = (int)vt_bits_read(bits, 3) + 1; /* order_hint_bits_minus_1 */
}

/* Reads sequence_header_obu(), section 5.5.1. */
static void read_sequence_header(VtAv1Sequence *sequence, VtPacketInfo *info, VtBits *bits) {
    vt_bits_skip(bits, 3); /* seq_profile */
    vt_bits_skip(bits, 1); /* still_picture */
    *sequence = (VtAv1Sequence){.is_known = true, .reduced_still_picture_header = vt_bits_flag(bits)};
    if (sequence->reduced_still_picture_header)
        return;
    sequence->is_simple = !skip_operating_points(bits);
    int frame_width_bits_minus_1 = (int)vt_bits_read(bits, 4);
    int frame_height_bits_minus_1 = (int)vt_bits_read(bits, 4);
    info->width = (int)vt_bits_read(bits, frame_width_bits_minus_1 + 1) + 1;   /* max_frame_width_minus_1 */
    info->height = (int)vt_bits_read(bits, frame_height_bits_minus_1 + 1) + 1; /* max_frame_height_minus_1 */
    if (vt_bits_flag(bits)) { /* frame_id_numbers_present_flag */
        sequence->is_simple = false;
        vt_bits_skip(bits, 4); /* delta_frame_id_length_minus_2 */
        vt_bits_skip(bits, 3); /* additional_frame_id_length_minus_1 */
    }
    read_coding_tools(sequence, bits);
}

/* ---- Frame headers ---- */

/* What has been found in the OBUs of one temporal unit so far. */
typedef struct TemporalUnit {
    VtPacketInfo info;
    bool has_sequence_header;
} TemporalUnit;

/* Reads uncompressed_header(), section 5.9.2. Returns true if a later frame may depend on this one. */
static bool read_frame_header(const VtAv1Sequence *sequence, TemporalUnit *unit, VtBits *bits) {
    VtPacketInfo *info = &unit->info;
    bool is_first = info->pictures++ == 0;
    if (sequence->reduced_still_picture_header || vt_bits_flag(bits)) { /* show_existing_frame */
        info->has_output = true;
        info->is_random_access = info->is_idr =
            sequence->reduced_still_picture_header && unit->has_sequence_header;
        return true;
    }
    uint32_t frame_type = vt_bits_read(bits, 2);
    bool show_frame = vt_bits_flag(bits);
    bool is_shown_keyframe = frame_type == KEY_FRAME && show_frame;
    info->has_output |= show_frame;
    /* Decoding can start only at a sequence header, because libdav1d forgets it when it is flushed. */
    if (is_first)
        info->is_random_access = info->is_idr = is_shown_keyframe && unit->has_sequence_header;
    /* In these cases the rest of the header is not read, so the frame's size is unknown. */
    if (!sequence->is_simple || frame_type == SWITCH_FRAME || !show_frame) {
        info->width = info->height = 0;
        return true;
    }
    bool error_resilient_mode = is_shown_keyframe || vt_bits_flag(bits);
    vt_bits_skip(bits, 1); /* disable_cdf_update */
    bool allow_screen_content_tools = sequence->seq_force_screen_content_tools;
    if (sequence->seq_force_screen_content_tools == SELECT_SCREEN_CONTENT_TOOLS)
        allow_screen_content_tools = vt_bits_flag(bits);
    if (allow_screen_content_tools && sequence->seq_force_integer_mv == SELECT_INTEGER_MV)
        vt_bits_skip(bits, 1); /* force_integer_mv */
    if (vt_bits_flag(bits))    /* frame_size_override_flag */
        info->width = info->height = 0;
    if (frame_type != INTER_FRAME)
        return true;
    vt_bits_skip(bits, sequence->order_hint_bits); /* order_hint */
    if (!error_resilient_mode)
        vt_bits_skip(bits, 3); /* primary_ref_frame */
    uint32_t refresh_frame_flags = vt_bits_read(bits, 8);
    return refresh_frame_flags != 0;
}

/* ---- Packets ---- */

/* Reads leb128(), and stops early if the bytes that are at hand end. */
static int64_t read_leb128(VtPacketBytes packet, int64_t *at) {
    enum { MAX_BYTES = 8, VALUE_BITS = 7, HAS_MORE = 0x80 };
    int64_t value = 0;
    for (int i = 0; i < MAX_BYTES && *at < packet.size; i++) {
        int leb128_byte = packet.data[(*at)++];
        value |= (int64_t)(leb128_byte & ~HAS_MORE) << (VALUE_BITS * i);
        if (!(leb128_byte & HAS_MORE))
            break;
    }
    return value;
}

/* Reads each open_bitstream_unit(), section 5.3.1. */
VtPacketInfo vt_parse_av1(VtHeaderParser *parser, VtPacketBytes packet) {
    TemporalUnit unit = {0};
    bool is_referenced = false;
    for (int64_t at = 0; at < packet.size;) {
        VtBits header = vt_bits(packet.data + at, 1);
        bool obu_forbidden_bit = vt_bits_flag(&header);
        uint32_t obu_type = vt_bits_read(&header, 4);
        bool obu_extension_flag = vt_bits_flag(&header);
        bool obu_has_size_field = vt_bits_flag(&header);
        at += 1 + obu_extension_flag;
        int64_t obu_size = obu_has_size_field ? read_leb128(packet, &at) : packet.whole_size - at;
        bool is_zeroed = obu_type == OBU_RESERVED && !unit.info.has_output;
        if (obu_forbidden_bit || is_zeroed || obu_size < 0 || obu_size > packet.whole_size - at) {
            unit.info.is_malformed = true;
            break;
        }
        VtBits bits = vt_bits(packet.data + VT_MIN(at, packet.size), VT_MIN(obu_size, packet.size - at));
        if (obu_type == OBU_SEQUENCE_HEADER) {
            read_sequence_header(&parser->av1, &unit.info, &bits);
            unit.has_sequence_header = true;
        } else if (obu_type == OBU_FRAME || obu_type == OBU_FRAME_HEADER) {
            is_referenced |= read_frame_header(&parser->av1, &unit, &bits);
        } else if (obu_type == OBU_METADATA) {
            vt_display_read_av1_metadata(&parser->display, &bits);
        }
        at += obu_size;
    }
    VtPacketInfo info = unit.info;
    info.is_malformed |= packet.size == packet.whole_size && info.pictures == 0;
    info.is_irregular = !parser->av1.is_known;
    info.is_disposable = info.has_output && !is_referenced && !unit.has_sequence_header && !info.is_malformed;
    return info;
}
