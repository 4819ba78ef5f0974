/* How many frames an H.264 or HEVC sequence parameter set says that a decoder must hold back. It is a single
 * number, but everything before it has to be stepped over. */
#include "media/bitstream/parser.h"

static void skip_numbers(VtBits *bits, uint32_t count) {
    while (count-- > 0)
        vt_bits_golomb(bits);
}

static void skip_bits_if_flagged(VtBits *bits, int count) {
    if (vt_bits_read(bits, 1))
        bits->position += count;
}

static void skip_scaling_list(VtBits *bits, int size) {
    for (uint32_t scale = 8; size > 0 && scale != 0; size--) {
        uint32_t code = vt_bits_golomb(bits);
        scale = (code % 2 ? scale + (code + 1) / 2 : scale - code / 2) % 256;
    }
}

/* Returns whether there were any. */
static bool skip_buffer_model(VtBits *bits) {
    if (!vt_bits_read(bits, 1))
        return false;
    uint32_t more = vt_bits_golomb(bits) % 32;
    bits->position += 8;
    for (uint32_t i = 0; i <= more; i++) {
        skip_numbers(bits, 2);
        bits->position++;
    }
    bits->position += 20;
    return true;
}

static int read_h264_usability(VtBits *bits) {
    if (vt_bits_read(bits, 1) && vt_bits_read(bits, 8) == 255) /* an explicit pixel aspect */
        bits->position += 32;
    skip_bits_if_flagged(bits, 1); /* overscan */
    if (vt_bits_read(bits, 1)) {   /* range, then colours */
        bits->position += 4;
        skip_bits_if_flagged(bits, 24);
    }
    skip_numbers(bits, 2 * vt_bits_read(bits, 1)); /* chroma siting */
    skip_bits_if_flagged(bits, 65);                /* timing */
    bool first_model = skip_buffer_model(bits), second_model = skip_buffer_model(bits);
    bits->position += (first_model || second_model) + 1;
    if (!vt_bits_read(bits, 1))
        return VT_REORDERING_UNDECLARED;
    bits->position++;
    skip_numbers(bits, 4);
    return (int)(vt_bits_golomb(bits) % 256);
}

int vt_h264_declared_reordering(VtBits *bits) {
    enum { BASELINE = 66, MAIN = 77, EXTENDED = 88 };
    uint32_t profile = vt_bits_read(bits, 24) >> 16;
    skip_numbers(bits, 1);
    if (profile != BASELINE && profile != MAIN && profile != EXTENDED) {
        bool full_chroma = vt_bits_golomb(bits) == 3;
        bits->position += full_chroma;
        skip_numbers(bits, 2);
        bits->position++;
        int lists = vt_bits_read(bits, 1) ? 8 + 4 * full_chroma : 0;
        for (int list = 0; list < lists; list++)
            if (vt_bits_read(bits, 1))
                skip_scaling_list(bits, list < 6 ? 16 : 64);
    }
    skip_numbers(bits, 1);
    uint32_t order_type = vt_bits_golomb(bits);
    if (order_type == 2) /* showing order is decoding order */
        return 0;
    if (order_type == 1) {
        bits->position++;
        skip_numbers(bits, 2);
    }
    skip_numbers(bits,
                 order_type == 1 ? vt_bits_golomb(bits) % 256 + 1 : 2); /* and the number of references */
    bits->position++;
    skip_numbers(bits, 2); /* the size */
    bool frames_only = vt_bits_read(bits, 1);
    bits->position += frames_only ? 1 : 2;
    skip_numbers(bits, 4 * vt_bits_read(bits, 1)); /* cropping */
    return vt_bits_read(bits, 1) ? read_h264_usability(bits) : VT_REORDERING_UNDECLARED;
}

int vt_hevc_declared_reordering(VtBits *bits) {
    uint32_t top_layer = vt_bits_read(bits, 8) >> 1 & 7, reordering = 0;
    bits->position += 96; /* profile and level; then those that lower layers have */
    uint32_t present = top_layer ? vt_bits_read(bits, 16) : 0;
    for (uint32_t layer = 0; layer < top_layer; layer++)
        bits->position += 88 * (present >> (15 - 2 * layer) & 1) + 8 * (present >> (14 - 2 * layer) & 1);
    skip_numbers(bits, 1);
    bool full_chroma = vt_bits_golomb(bits) == 3;
    bits->position += full_chroma;
    skip_numbers(bits, 2);                             /* the size */
    skip_numbers(bits, 4 * vt_bits_read(bits, 1) + 3); /* cropping, depths, order bits */
    for (uint32_t layer = vt_bits_read(bits, 1) ? 0 : top_layer; layer <= top_layer; layer++) {
        skip_numbers(bits, 1);
        reordering = vt_bits_golomb(bits);
        skip_numbers(bits, 1);
    }
    return (int)(reordering % 256);
}
