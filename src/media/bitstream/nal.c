#include "media/bitstream/nal.h"

#include <libavutil/intreadwrite.h>

#include "base/hash.h"
#include "base/util.h"
#include "media/bitstream/display.h"
#include "media/bitstream/start_code.h"

enum { FORBIDDEN_ZERO_BIT = 0x80, EMULATION_PREVENTION_THREE_BYTE = 3 };
/* Only this much of an SPS and of an SEI message is read. */
enum { MAX_SPS_BYTES = 512, MAX_SEI_PAYLOAD_BYTES = 24 };

/* ---- The inside of a NAL unit ---- */

/* Returns the next byte of the RBSP, which leaves out the 3 that follows two zeros. Returns -1 at the end. */
static int next_byte(VtNalUnit unit, int *at) {
    const uint8_t *data = unit.data;
    if (*at >= 2 && *at < unit.size && data[*at] == EMULATION_PREVENTION_THREE_BYTE && !data[*at - 1] &&
        !data[*at - 2])
        ++*at;
    return *at < unit.size ? data[(*at)++] : -1;
}

/* The lowest bit is set, because a hash of 0 means that there was no parameter set. */
static void add_hash(uint32_t *hash, VtNalUnit unit) {
    /* Trailing zeros are padding, or belong to the next start code. */
    while (unit.size > 0 && unit.data[unit.size - 1] == 0)
        unit.size--;
    *hash = (uint32_t)vt_hash(*hash, unit.data, (size_t)unit.size) | 1;
}

void vt_nal_add_sps(VtNalScan *scan, VtNalUnit unit, int (*read_reordering)(VtBits *bits)) {
    uint8_t rbsp[MAX_SPS_BYTES];
    VtBits bits = vt_bits(rbsp, 0);
    for (int at = scan->header_bytes; at < unit.size && bits.size < MAX_SPS_BYTES; bits.size++)
        rbsp[bits.size] = (uint8_t)next_byte(unit, &at);
    int declared = read_reordering(&bits);
    scan->parser->max_num_reorder = VT_MIN(scan->parser->max_num_reorder, declared);
    add_hash(&scan->info.sequence_hash, unit);
}

void vt_nal_add_pps(VtNalScan *scan, VtNalUnit unit) { add_hash(&scan->info.pps_hash, unit); }

/* Reads an SEI message's payloadType or payloadSize, which is a sum of bytes that goes on while they are
 * ff_byte. Returns -1 at the end of the unit. */
static int64_t read_sei_number(VtNalUnit unit, int *at) {
    enum { FF_BYTE = 0xFF };
    int64_t total = 0;
    for (int byte = FF_BYTE; byte == FF_BYTE; total += byte) {
        byte = next_byte(unit, at);
        if (byte < 0)
            return -1;
    }
    return total;
}

/* Reads H.264's recovery_point(), from Annex D. */
static void read_recovery_point(VtNalScan *scan, VtBits *bits) {
    uint32_t recovery_frame_cnt = vt_bits_ue(bits);
    bool exact_match_flag = vt_bits_flag(bits);
    scan->recovers_at_once = recovery_frame_cnt == 0 && exact_match_flag;
    scan->recovers_later = !scan->recovers_at_once;
}

void vt_nal_add_sei(VtNalScan *scan, VtNalUnit unit) {
    enum { RECOVERY_POINT = 6 };
    for (int at = scan->header_bytes; at + 2 < unit.size;) {
        int64_t payload_type = read_sei_number(unit, &at);
        int64_t payload_size = read_sei_number(unit, &at);
        uint8_t payload[MAX_SEI_PAYLOAD_BYTES];
        VtBits bits = vt_bits(payload, 0);
        for (int byte; payload_size-- > 0 && (byte = next_byte(unit, &at)) >= 0;)
            if (bits.size < MAX_SEI_PAYLOAD_BYTES)
                payload[bits.size++] = (uint8_t)byte;
        if (payload_type == RECOVERY_POINT && scan->parser->codec == AV_CODEC_ID_H264 && bits.size > 0)
            read_recovery_point(scan, &bits);
        else
            vt_display_read_sei(&scan->parser->display, payload_type, &bits);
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

VtPacketInfo vt_nal_scan_packet(VtNalScan *scan, VtPacketBytes packet) {
    if (scan->parser->length_size)
        scan_lengths(scan, packet);
    else
        scan_start_codes(scan, packet.data, packet.size);
    VtPacketInfo info = scan->info;
    info.has_output = scan->slices > 0;
    info.is_idr = scan->is_idr;
    info.is_random_access =
        info.has_output && (scan->is_idr || (scan->recovers_at_once && !scan->is_predicted));
    info.is_recovery_point = info.has_output && !info.is_random_access &&
                             (scan->recovers_at_once || scan->recovers_later || !scan->is_predicted);
    info.is_disposable = info.has_output && !scan->is_referenced && !info.is_malformed &&
                         !info.sequence_hash && !info.pps_hash;
    return info;
}
