/* AV1: a temporal unit's sequence header, and its frame headers as far as ref_frame_idx. Names and
 * section numbers are those of the AV1 Bitstream and Decoding Process Specification. */
#include "base/util.h"
#include "media/bitstream/codecs.h"
#include "media/bitstream/display.h"

enum {
    OBU_RESERVED = 0,
    OBU_SEQUENCE_HEADER = 1,
    OBU_FRAME_HEADER = 3,
    OBU_TILE_GROUP = 4,
    OBU_METADATA = 5,
    OBU_FRAME = 6,
    OBU_REDUNDANT_FRAME_HEADER = 7,
    OBU_TILE_LIST = 8,
};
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

enum { REFS_PER_FRAME = 7, ALL_FRAMES = (1 << VT_AV1_NUM_REF_FRAMES) - 1 };

/* What has been found in the OBUs of one temporal unit so far. */
typedef struct TemporalUnit {
    VtHeaderParser *parser;
    VtPictureList *list; /* It may be NULL. */
    VtPacketInfo info;
    bool has_sequence_header, has_display_metadata, is_referenced;
    int shown_frames;
    /* The latest frame header came in an OBU of its own, so tile groups follow it. None has come yet if it
     * lacks tiles. */
    bool takes_tiles, lacks_tiles;
    bool is_unusual; /* We cannot tell which OBUs make a frame, or what that frame depends on. */
} TemporalUnit;

typedef struct FrameHeader {
    uint32_t frame_type, refresh_frame_flags;
    bool show_existing_frame, show_frame, error_resilient_mode, frame_size_override_flag;
    uint32_t used_slots; /* There is a bit for each slot that it reads. */
} FrameHeader;

static bool is_shown_keyframe(const FrameHeader *header) {
    return header->frame_type == KEY_FRAME && header->show_frame;
}

/* Reads the fields from showable_frame to refresh_frame_flags. */
static void read_refresh(FrameHeader *header, VtBits *bits, const VtAv1Sequence *sequence) {
    bool resets_slots = header->frame_type == SWITCH_FRAME || is_shown_keyframe(header);
    if (!header->show_frame)
        vt_bits_skip(bits, 1); /* showable_frame */
    header->error_resilient_mode = resets_slots || vt_bits_flag(bits);
    vt_bits_skip(bits, 1); /* disable_cdf_update */
    bool allow_screen_content_tools = sequence->seq_force_screen_content_tools;
    if (sequence->seq_force_screen_content_tools == SELECT_SCREEN_CONTENT_TOOLS)
        allow_screen_content_tools = vt_bits_flag(bits);
    if (allow_screen_content_tools && sequence->seq_force_integer_mv == SELECT_INTEGER_MV)
        vt_bits_skip(bits, 1); /* force_integer_mv */
    header->frame_size_override_flag = header->frame_type == SWITCH_FRAME || vt_bits_flag(bits);
    vt_bits_skip(bits, sequence->order_hint_bits); /* order_hint */
    if (header->frame_type == INTER_FRAME && !header->error_resilient_mode)
        vt_bits_skip(bits, 3); /* primary_ref_frame */
    header->refresh_frame_flags = resets_slots ? ALL_FRAMES : vt_bits_read(bits, 8);
}

/* Reads the fields of an inter or switch frame from ref_order_hint to ref_frame_idx, and returns a bit for
 * each slot that it reads. Its probabilities, motion vectors, segmentation, size and film grain come from
 * those slots too. */
static uint32_t read_used_slots(const FrameHeader *header, VtBits *bits, const VtAv1Sequence *sequence) {
    for (int i = 0; i < VT_AV1_NUM_REF_FRAMES && header->error_resilient_mode; i++)
        vt_bits_skip(bits, sequence->order_hint_bits); /* ref_order_hint */
    /* With short signalling, the decoder chooses the references by the order hints of all the slots. */
    bool frame_refs_short_signaling = sequence->order_hint_bits > 0 && vt_bits_flag(bits);
    if (frame_refs_short_signaling)
        return ALL_FRAMES;
    uint32_t used_slots = 0;
    for (int i = 0; i < REFS_PER_FRAME; i++)
        used_slots |= 1U << vt_bits_read(bits, 3); /* ref_frame_idx */
    return used_slots;
}

/* Showing a key frame again puts it in every slot, by section 7.21. */
static FrameHeader read_existing_frame(VtBits *bits, const VtAv1Slots *slots) {
    uint32_t frame_to_show_map_idx = vt_bits_read(bits, 3);
    bool is_key_frame = slots->key_frames >> frame_to_show_map_idx & 1;
    return (FrameHeader){.show_existing_frame = true,
                         .frame_type = is_key_frame ? KEY_FRAME : INTER_FRAME,
                         .refresh_frame_flags = is_key_frame ? ALL_FRAMES : 0,
                         .used_slots = 1U << frame_to_show_map_idx};
}

/* Reads uncompressed_header(), section 5.9.2. Unless the sequence is simple, it stops after show_frame. */
static FrameHeader read_frame_header(VtBits *bits, const VtHeaderParser *parser) {
    const VtAv1Sequence *sequence = &parser->av1;
    if (sequence->reduced_still_picture_header)
        return (FrameHeader){.frame_type = KEY_FRAME, .show_frame = true};
    if (vt_bits_flag(bits)) /* show_existing_frame */
        return read_existing_frame(bits, &parser->av1_slots);
    FrameHeader header = {.frame_type = vt_bits_read(bits, 2)};
    header.show_frame = vt_bits_flag(bits);
    if (!sequence->is_simple)
        return header;
    read_refresh(&header, bits, sequence);
    if (header.frame_type == INTER_FRAME || header.frame_type == SWITCH_FRAME)
        header.used_slots = read_used_slots(&header, bits, sequence);
    return header;
}

/* Notes what a frame header says about its packet. */
static void describe_packet(TemporalUnit *unit, const FrameHeader *header) {
    const VtAv1Sequence *sequence = &unit->parser->av1;
    VtPacketInfo *info = &unit->info;
    bool is_first = info->pictures++ == 0;
    info->has_output |= header->show_frame || header->show_existing_frame;
    /* Decoding can start only at a sequence header, because libdav1d forgets it when it is flushed. */
    if (is_first || header->show_existing_frame || sequence->reduced_still_picture_header)
        info->is_random_access = info->is_idr = is_shown_keyframe(header) && unit->has_sequence_header;
    bool is_plain = sequence->is_simple && header->show_frame;
    if (!header->show_existing_frame && (!is_plain || header->frame_size_override_flag))
        info->width = info->height = 0;
    unit->is_referenced |= !is_plain || header->frame_type != INTER_FRAME || header->refresh_frame_flags != 0;
}

/* Gives the picture its references, and puts it in the slots that it refreshes, by section 7.20. */
static void update_slots(VtHeaderParser *parser, const FrameHeader *header, VtCodedPicture *picture) {
    VtAv1Slots *slots = &parser->av1_slots;
    parser->pictures_parsed++;
    for (int i = 0; i < VT_AV1_NUM_REF_FRAMES; i++) {
        if (header->used_slots >> i & 1)
            vt_add_reference(picture, slots->numbers[i], true);
        if (header->refresh_frame_flags >> i & 1)
            slots->numbers[i] = parser->pictures_parsed;
    }
    slots->key_frames &= (uint8_t)~header->refresh_frame_flags;
    if (header->frame_type == KEY_FRAME)
        slots->key_frames |= (uint8_t)header->refresh_frame_flags;
}

/* An OBU, with the offsets in its packet between which it lies. */
typedef struct Obu {
    uint32_t obu_type;
    int begin, end;
    VtBits payload;
} Obu;

static void add_frame(TemporalUnit *unit, Obu *obu) {
    FrameHeader header = read_frame_header(&obu->payload, unit->parser);
    describe_packet(unit, &header);
    VtCodedPicture picture = {
        .is_shown = header.show_frame || header.show_existing_frame, .begin = obu->begin, .end = obu->end};
    update_slots(unit->parser, &header, &picture);
    vt_list_picture(unit->list, &picture);
    unit->shown_frames += picture.is_shown;
    unit->is_unusual |= !unit->parser->av1.is_simple || vt_bits_overran(&obu->payload) || unit->lacks_tiles;
    unit->takes_tiles = unit->lacks_tiles = obu->obu_type == OBU_FRAME_HEADER && !header.show_existing_frame;
}

/* A tile group, or a copy of the frame header between two of them, belongs to the latest frame. */
static void extend_frame(TemporalUnit *unit, const Obu *obu) {
    unit->is_unusual |= !unit->takes_tiles;
    unit->lacks_tiles &= obu->obu_type != OBU_TILE_GROUP;
    if (unit->list && unit->list->count > 0)
        unit->list->pictures[unit->list->count - 1].end = obu->end;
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

static void add_obu(TemporalUnit *unit, Obu *obu) {
    switch (obu->obu_type) {
    case OBU_SEQUENCE_HEADER:
        read_sequence_header(&unit->parser->av1, &unit->info, &obu->payload);
        unit->has_sequence_header = true;
        break;
    case OBU_FRAME:
    case OBU_FRAME_HEADER: add_frame(unit, obu); break;
    case OBU_TILE_GROUP:
    case OBU_REDUNDANT_FRAME_HEADER: extend_frame(unit, obu); break;
    case OBU_METADATA:
        unit->has_display_metadata |= vt_display_read_av1_metadata(&unit->parser->display, &obu->payload);
        break;
    case OBU_TILE_LIST: unit->is_unusual = true; break;
    default: break;
    }
}

/* Reads each open_bitstream_unit(), section 5.3.1. */
VtPacketInfo vt_parse_av1(VtHeaderParser *parser, VtPacketBytes packet) {
    TemporalUnit unit = {.parser = parser, .list = packet.list};
    for (int64_t at = 0; at < packet.size;) {
        VtBits header = vt_bits(packet.data + at, 1);
        bool obu_forbidden_bit = vt_bits_flag(&header);
        Obu obu = {.obu_type = vt_bits_read(&header, 4), .begin = (int)at};
        bool obu_extension_flag = vt_bits_flag(&header);
        bool obu_has_size_field = vt_bits_flag(&header);
        at += 1 + obu_extension_flag;
        int64_t obu_size = obu_has_size_field ? read_leb128(packet, &at) : packet.whole_size - at;
        bool is_zeroed = obu.obu_type == OBU_RESERVED && !unit.info.has_output;
        if (obu_forbidden_bit || is_zeroed || obu_size < 0 || obu_size > packet.whole_size - at) {
            unit.info.is_malformed = true;
            break;
        }
        obu.end = (int)(at + obu_size);
        obu.payload = vt_bits(packet.data + VT_MIN(at, packet.size), VT_MIN(obu_size, packet.size - at));
        unit.is_unusual |= obu_extension_flag; /* Only a stream with layers needs the extension. */
        add_obu(&unit, &obu);
        at += obu_size;
    }
    VtPacketInfo info = unit.info;
    info.is_malformed |= packet.size == packet.whole_size && info.pictures == 0;
    info.is_irregular = !parser->av1.is_known;
    info.is_disposable =
        info.has_output && !unit.is_referenced && !unit.has_sequence_header && !info.is_malformed;
    if (unit.list) {
        unit.list->is_incomplete |= unit.is_unusual || unit.lacks_tiles || unit.shown_frames != 1;
        unit.list->leaves_state = unit.has_sequence_header || unit.has_display_metadata;
    }
    return info;
}
