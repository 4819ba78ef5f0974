#include "media/bitstream/nal.h"

#include <libavutil/intreadwrite.h>

#include "base/hash.h"
#include "base/util.h"
#include "media/bitstream/display.h"
#include "media/bitstream/start_code.h"

enum { FORBIDDEN_ZERO_BIT = 0x80 };

/* ---- Parameter sets ---- */

/* The lowest bit is set, because a hash of 0 means that there was no parameter set. */
static uint32_t hash_of(uint32_t seed, VtNalUnit unit) {
    /* Trailing zeros are padding, or belong to the next start code. */
    while (unit.size > 0 && unit.data[unit.size - 1] == 0)
        unit.size--;
    return (uint32_t)vt_hash(seed, unit.data, (size_t)unit.size) | 1;
}

/* Returns true if the content is new. */
static bool update_version(VtNalScan *scan, VtSetVersion *version, VtNalUnit unit) {
    /* The header is left out, as muxers may change its nal_ref_idc. */
    uint32_t hash = hash_of(0, (VtNalUnit){unit.data + scan->header_bytes, unit.size - scan->header_bytes});
    bool is_new = hash != version->hash;
    if (is_new)
        *version = (VtSetVersion){.hash = hash, .is_changed = true};
    version->sent_at = scan->parser->packets_parsed;
    scan->info.changes_parameter_sets |= is_new;
    return is_new;
}

VtSps *vt_nal_add_sps(VtNalScan *scan, VtNalUnit unit, uint32_t id) {
    scan->info.sequence_hash = hash_of(scan->info.sequence_hash, unit);
    bool was_known = id < VT_MAX_SPS_COUNT && scan->parser->sps[id].version.sent_at > 0;
    if (id >= VT_MAX_SPS_COUNT || !update_version(scan, &scan->parser->sps[id].version, unit))
        return NULL;
    scan->replaced_sps_ids |= (uint32_t)was_known << id;
    scan->info.changes_sequence = true;
    VtSps *sps = &scan->parser->sps[id];
    *sps = (VtSps){.version = sps->version, .max_num_reorder = VT_REORDERING_UNDECLARED};
    return sps;
}

VtPps *vt_nal_add_pps(VtNalScan *scan, VtNalUnit unit, uint32_t id) {
    scan->info.pps_hash = hash_of(scan->info.pps_hash, unit);
    if (id >= VT_MAX_PPS_COUNT || !update_version(scan, &scan->parser->pps[id].version, unit))
        return NULL;
    VtPps *pps = &scan->parser->pps[id];
    *pps = (VtPps){.version = pps->version};
    return pps;
}

static void note_use(VtNalScan *scan, const VtSetVersion *version) {
    int32_t age = scan->parser->packets_parsed - version->sent_at;
    scan->info.parameter_set_age = VT_MAX(scan->info.parameter_set_age, age);
    if (version->is_changed)
        scan->info.changed_set_age = VT_MAX(scan->info.changed_set_age, age);
}

bool vt_nal_activate(VtNalScan *scan, uint32_t pic_parameter_set_id, VtActiveSets *sets) {
    if (pic_parameter_set_id >= VT_MAX_PPS_COUNT)
        return false;
    const VtPps *pps = &scan->parser->pps[pic_parameter_set_id];
    const VtSps *sps = &scan->parser->sps[pps->seq_parameter_set_id];
    note_use(scan, &pps->version);
    note_use(scan, &sps->version);
    if (!pps->version.is_usable || !sps->version.is_usable)
        return false;
    scan->uses_replaced_sps |= scan->replaced_sps_ids >> pps->seq_parameter_set_id & 1;
    *sets = (VtActiveSets){sps, pps};
    scan->info.width = sps->width;
    scan->info.height = sps->height;
    scan->info.max_num_reorder = sps->max_num_reorder;
    scan->info.poc_modulus = sps->log2_max_pic_order_cnt_lsb ? 1 << sps->log2_max_pic_order_cnt_lsb : 0;
    scan->info.fps = sps->fps;
    scan->info.signal_type = sps->signal_type;
    scan->info.format = sps->format;
    if (scan->parser->codec == AV_CODEC_ID_HEVC)
        scan->info.format.hash = sps->version.hash;
    return true;
}

int64_t vt_nal_unwrap_poc(int64_t previous, uint32_t pic_order_cnt_lsb, int log2_max_pic_order_cnt_lsb) {
    int64_t max_lsb = (int64_t)1 << log2_max_pic_order_cnt_lsb;
    int64_t step = (pic_order_cnt_lsb - previous) & (max_lsb - 1);
    return previous + (step > max_lsb / 2 ? step - max_lsb : step);
}

uint32_t vt_nal_note_format(VtSps *sps, uint32_t field) {
    sps->format.hash = (uint32_t)vt_hash(sps->format.hash, &field, sizeof field);
    return field;
}

void vt_nal_read_vui_description(VtSps *sps, VtBits *bits) {
    enum { EXTENDED_SAR = 255 };
    if (vt_nal_note_format(sps, vt_bits_flag(bits))) { /* aspect_ratio_info_present_flag */
        uint32_t aspect_ratio_idc = vt_nal_note_format(sps, vt_bits_read(bits, 8));
        if (aspect_ratio_idc == EXTENDED_SAR)
            vt_nal_note_format(sps, vt_bits_read(bits, 2 * 16)); /* sar_width and sar_height */
    }
    if (vt_bits_flag(bits))    /* overscan_info_present_flag */
        vt_bits_skip(bits, 1); /* overscan_appropriate_flag */
    if (vt_bits_flag(bits)) {  /* video_signal_type_present_flag */
        sps->signal_type = VT_SIGNALS_RANGE;
        vt_bits_skip(bits, 3);                       /* video_format */
        vt_nal_note_format(sps, vt_bits_flag(bits)); /* video_full_range_flag */
        if (vt_bits_flag(bits)) {                    /* colour_description_present_flag */
            sps->signal_type = VT_SIGNALS_ALL;
            /* These are colour_primaries, transfer_characteristics and matrix_coefficients. */
            vt_nal_note_format(sps, vt_bits_read(bits, 3 * 8));
        }
    }
    if (vt_bits_flag(bits)) { /* chroma_loc_info_present_flag */
        vt_bits_ue(bits);     /* chroma_sample_loc_type_top_field */
        vt_bits_ue(bits);     /* chroma_sample_loc_type_bottom_field */
    }
}

double vt_nal_read_tick_rate(VtBits *bits) {
    uint32_t num_units_in_tick = vt_bits_read(bits, 32);
    uint32_t time_scale = vt_bits_read(bits, 32);
    return num_units_in_tick && !vt_bits_overran(bits) ? (double)time_scale / num_units_in_tick : 0;
}

/* ---- SEI ---- */

/* Reads an SEI message's payloadType or payloadSize, which is a sum of bytes that goes on while they are
 * ff_byte. */
static int64_t read_sei_number(VtBits *bits) {
    enum { FF_BYTE = 0xFF };
    int64_t total = 0;
    for (uint32_t byte = FF_BYTE; byte == FF_BYTE; total += byte)
        byte = vt_bits_read(bits, 8);
    return total;
}

/* Reads H.264's recovery_point(), from Annex D. */
static void read_recovery_point(VtNalScan *scan, VtBits *bits) {
    uint32_t recovery_frame_cnt = vt_bits_ue(bits);
    bool exact_match_flag = vt_bits_flag(bits);
    scan->recovers_at_once = recovery_frame_cnt == 0 && exact_match_flag;
    scan->recovers_later = !scan->recovers_at_once;
}

/* Returns true for the messages that a decoder applies to later pictures too: those that give them film
 * grain, or say how to display them. */
static bool is_lasting_sei(int64_t payload_type, VtBits payload) {
    enum { USER_DATA_REGISTERED_ITU_T_T35 = 4, FILM_GRAIN_CHARACTERISTICS = 19 };
    enum { UNITED_STATES = 0xB5, ALLIANCE_FOR_OPEN_MEDIA = 0x5890 };
    if (payload_type != USER_DATA_REGISTERED_ITU_T_T35)
        return payload_type == FILM_GRAIN_CHARACTERISTICS || vt_is_display_sei(payload_type);
    /* AV1's film grain can be carried in this way. */
    uint32_t itu_t_t35_country_code = vt_bits_read(&payload, 8);
    uint32_t itu_t_t35_terminal_provider_code = vt_bits_read(&payload, 16);
    return itu_t_t35_country_code == UNITED_STATES &&
           itu_t_t35_terminal_provider_code == ALLIANCE_FOR_OPEN_MEDIA;
}

void vt_nal_add_sei(VtNalScan *scan, VtNalUnit unit) {
    enum { RECOVERY_POINT = 6, LEAST_MESSAGE_BYTES = 2, TRAILING_BYTES = 1 };
    VtBits bits = vt_nal_bits(unit);
    vt_bits_skip(&bits, 8 * scan->header_bytes);
    while (bits.position / 8 + LEAST_MESSAGE_BYTES < unit.size) {
        int64_t payload_type = read_sei_number(&bits);
        int64_t payload_size = read_sei_number(&bits);
        int64_t left = unit.size - bits.position / 8;
        VtBits payload = bits;
        if (payload_size == 0 || left <= 0)
            continue;
        scan->has_lasting_sei |= is_lasting_sei(payload_type, payload);
        if (payload_type == RECOVERY_POINT && scan->parser->codec == AV_CODEC_ID_H264)
            read_recovery_point(scan, &payload);
        else if (payload_size <= left)
            vt_display_read_sei(&scan->parser->display, payload_type, &payload);
        /* The last message is often long, and there is no need to walk through it. */
        if (payload_size + TRAILING_BYTES >= left)
            return;
        for (; payload_size > 0; payload_size--)
            vt_bits_skip(&bits, 8);
    }
}

/* ---- Finding the NAL units ---- */

static void add_unit(VtNalScan *scan, const uint8_t *data, int offset, int size) {
    if (size <= 0)
        return;
    if (data[offset] & FORBIDDEN_ZERO_BIT)
        scan->info.is_malformed = true;
    else if (scan->add_unit(scan, (VtNalUnit){data + offset, size}) && scan->slices++ == 0)
        scan->info.slice_offset = offset;
}

static void scan_start_codes(VtNalScan *scan, const uint8_t *data, int size) {
    int at = vt_after_start_code(data, 0, size);
    scan->info.is_malformed |= at == size;
    while (at < size) {
        int next = vt_after_start_code(data, at, size);
        add_unit(scan, data, at, (next < size ? next - VT_START_CODE_PREFIX_BYTES : size) - at);
        at = next;
    }
}

static void scan_lengths(VtNalScan *scan, VtPacketBytes packet) {
    int length_size = scan->parser->length_size;
    for (int at = 0; packet.size - at > length_size;) {
        int64_t length = 0;
        for (int i = 0; i < length_size; i++)
            length = length << 8 | packet.data[at++];
        if (length > packet.whole_size - at || (length == 0 && !scan->slices)) {
            scan->info.is_malformed = true;
            return;
        }
        add_unit(scan, packet.data, at, (int)VT_MIN(length, packet.size - at));
        at += (int)length;
    }
}

int vt_nal_scan_array(VtNalScan *scan, const uint8_t *record, int size, int at, int count) {
    enum { LENGTH_BYTES = 2 };
    for (; count > 0 && at + LENGTH_BYTES <= size; count--) {
        int length = AV_RB16(record + at);
        at += LENGTH_BYTES;
        add_unit(scan, record, at, VT_MIN(length, size - at));
        at += length;
    }
    return at;
}

bool vt_nal_scan_annex_b_extradata(VtNalScan *scan, const uint8_t *extradata, int size) {
    enum { MIN_EXTRADATA_BYTES = 7 };
    bool is_annex_b = size >= MIN_EXTRADATA_BYTES && AV_RB24(extradata) <= 1;
    if (is_annex_b)
        scan_start_codes(scan, extradata, size);
    return is_annex_b;
}

/* Some muxers put several NAL units behind one length, and FFmpeg finds them by their start codes. */
static bool may_hide_units(const VtNalScan *scan, VtPacketBytes packet) {
    int length_size = scan->parser->length_size;
    return length_size && vt_after_start_code(packet.data, length_size, packet.size) < packet.size;
}

VtPacketInfo vt_nal_scan_packet(VtNalScan *scan, VtPacketBytes packet) {
    scan->info.display_order = VT_UNKNOWN_ORDER;
    if (scan->parser->length_size)
        scan_lengths(scan, packet);
    else
        scan_start_codes(scan, packet.data, packet.size);
    VtPacketInfo info = scan->info;
    bool has_picture = scan->slices > 0;
    info.has_output = has_picture && !scan->is_hidden;
    info.has_several_slices = scan->slices > info.pictures;
    info.is_idr = scan->is_idr;
    info.is_random_access = has_picture && (scan->is_idr || (scan->recovers_at_once && !scan->is_predicted));
    info.is_recovery_point = has_picture && !info.is_random_access &&
                             (scan->recovers_at_once || scan->recovers_later || !scan->is_predicted);
    info.is_intra_refresh = info.is_recovery_point && scan->is_predicted;
    /* No picture is predicted across a change of the SPS that it uses. */
    info.lacks_reference |= scan->uses_replaced_sps && scan->is_predicted;
    info.is_splice = info.is_splice && info.is_random_access;
    info.lacks_vps = scan->parser->codec == AV_CODEC_ID_HEVC && info.sequence_hash && !scan->has_vps;
    if (!has_picture)
        info.is_irregular = may_hide_units(scan, packet);
    else if (info.display_order != VT_UNKNOWN_ORDER)
        info.is_irregular |= info.pictures != (info.is_field ? 2 : 1);
    info.is_disposable = has_picture && !scan->is_referenced && !info.is_malformed && !info.ends_sequence &&
                         !info.sequence_hash && !info.pps_hash && !scan->has_vps;
    return info;
}
