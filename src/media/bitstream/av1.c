/* AV1: a temporal unit's sequence header, and its frame headers as far as the references they replace. */
#include "base/util.h"
#include "media/bitstream/parser.h"

enum { OBU_SEQUENCE_HEADER = 1, OBU_FRAME_HEADER = 3, OBU_METADATA = 5, OBU_FRAME = 6 };
enum { KEY_FRAME, INTER_FRAME, INTRA_ONLY_FRAME, SWITCH_FRAME };
enum { PER_FRAME = 2 }; /* a sequence's way to leave a choice to each frame */

/* Returns whether there is a decoder model or more than one layer. */
static bool skip_operating_points(VtBits *bits) {
    int delay_bits = 0;
    if (vt_bits_read(bits, 1)) { /* timing */
        bits->position += 64;
        if (vt_bits_read(bits, 1))
            vt_bits_golomb(bits);
        if (vt_bits_read(bits, 1)) { /* decoder model */
            delay_bits = (int)vt_bits_read(bits, 5) + 1;
            bits->position += 42;
        }
    }
    bool display_delays = vt_bits_read(bits, 1), layered = false;
    for (uint32_t points = vt_bits_read(bits, 5) + 1; points > 0; points--) {
        layered |= vt_bits_read(bits, 12) != 0;
        if (vt_bits_read(bits, 5) > 7) /* a level that has tiers */
            bits->position++;
        if (delay_bits && vt_bits_read(bits, 1))
            bits->position += 2 * delay_bits + 1;
        if (display_delays && vt_bits_read(bits, 1))
            bits->position += 4;
    }
    return delay_bits || layered;
}

static void read_sequence(VtAv1Sequence *sequence, VtPacketInfo *info, VtBits *bits) {
    bits->position += 4;
    *sequence = (VtAv1Sequence){.seen = true, .still = vt_bits_read(bits, 1)};
    if (sequence->still)
        return;
    sequence->simple = !skip_operating_points(bits);
    int width_bits = (int)vt_bits_read(bits, 4) + 1, height_bits = (int)vt_bits_read(bits, 4) + 1;
    info->width = (int)vt_bits_read(bits, width_bits) + 1;
    info->height = (int)vt_bits_read(bits, height_bits) + 1;
    if (vt_bits_read(bits, 1)) { /* frame ids */
        sequence->simple = false;
        bits->position += 7;
    }
    bits->position += 7; /* coding tools */
    bool order_hints = vt_bits_read(bits, 1);
    bits->position += order_hints ? 2 : 0;
    sequence->screen_content_tools = vt_bits_read(bits, 1) ? PER_FRAME : (int)vt_bits_read(bits, 1);
    sequence->integer_mv =
        !sequence->screen_content_tools || vt_bits_read(bits, 1) ? PER_FRAME : (int)vt_bits_read(bits, 1);
    sequence->order_hint_bits = order_hints ? (int)vt_bits_read(bits, 3) + 1 : 0;
}

/* Returns whether a later frame may depend on this one. */
static bool read_frame(const VtAv1Sequence *sequence, VtPacketInfo *info, VtBits *bits, bool has_sequence) {
    bool first = info->pictures++ == 0;
    if (sequence->still || vt_bits_read(bits, 1)) { /* or shows an existing frame */
        info->has_output = true;
        info->is_random_access = info->is_idr = sequence->still && has_sequence;
        return true;
    }
    uint32_t type = vt_bits_read(bits, 2);
    bool has_output = vt_bits_read(bits, 1), resets = type == KEY_FRAME && has_output;
    info->has_output |= has_output;
    if (first) /* libdav1d forgets the sequence header when it is flushed */
        info->is_random_access = info->is_idr = resets && has_sequence;
    if (!sequence->simple || type == SWITCH_FRAME || !has_output) {
        info->width = info->height = 0;
        return true;
    }
    bool error_resilient = resets || vt_bits_read(bits, 1);
    bits->position++;
    bool screen = sequence->screen_content_tools == PER_FRAME ? vt_bits_read(bits, 1)
                                                              : sequence->screen_content_tools != 0;
    bits->position += screen && sequence->integer_mv == PER_FRAME;
    if (vt_bits_read(bits, 1)) /* a size of its own */
        info->width = info->height = 0;
    bits->position += sequence->order_hint_bits + (type == INTER_FRAME && !error_resilient ? 3 : 0);
    return type != INTER_FRAME || vt_bits_read(bits, 8) != 0;
}

VtPacketInfo vt_av1_inspect(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size) {
    VtAv1Sequence *sequence = &headers->av1;
    VtPacketInfo info = {0};
    bool has_sequence = false, referenced = false;
    for (int64_t at = 0; at < size;) {
        int header = data[at], type = header >> 3 & 15;
        at += header & 4 ? 2 : 1;
        int64_t length = header & 2 ? 0 : whole_size - at;
        for (int shift = 0, more = header & 2; more && shift < 56 && at < size; shift += 7) {
            more = data[at] & 0x80;
            length |= (int64_t)(data[at++] & 0x7F) << shift;
        }
        if (header & 0x80 || length < 0 || length > whole_size - at) {
            info.is_malformed = true;
            break;
        }
        VtBits bits = {data + VT_MIN(at, size), VT_MIN(length, size - at), 0};
        if (type == OBU_SEQUENCE_HEADER) {
            read_sequence(sequence, &info, &bits);
            has_sequence = true;
        } else if (type == OBU_FRAME || type == OBU_FRAME_HEADER) {
            referenced |= read_frame(sequence, &info, &bits, has_sequence);
        } else if (type == OBU_METADATA) {
            vt_display_read_av1_metadata(&headers->display, &bits);
        }
        at += length;
    }
    info.is_malformed |= size == whole_size && info.pictures == 0;
    info.is_irregular = !sequence->seen;
    info.is_disposable = info.has_output && !referenced && !has_sequence && !info.is_malformed;
    return info;
}
