/* MPEG-1 and MPEG-2 video. Names and section numbers are those of ITU-T H.262. */
#include "base/hash.h"
#include "media/bitstream/bits.h"
#include "media/bitstream/codecs.h"
#include "media/bitstream/start_code.h"

enum { PICTURE_START_CODE = 0x00, SEQUENCE_HEADER_CODE = 0xB3, EXTENSION_START_CODE = 0xB5 };
enum { I_PICTURE = 1, B_PICTURE = 3 };
enum { CHROMA_420 = 1 };
/* All that is read of a header lies within this many bytes after its start code. */
enum { HEADER_BYTES = 3 };

/* Reads picture_header(), section 6.2.3, and returns picture_coding_type. */
static uint32_t read_picture_header(VtBits *bits) {
    vt_bits_skip(bits, 10); /* temporal_reference */
    return vt_bits_read(bits, 3);
}

typedef struct Extensions {
    uint32_t chroma_format;
    bool is_field;
    bool loads_matrices; /* The pictures after this one inherit its quantiser matrices. */
} Extensions;

/* Reads picture_coding_extension(), section 6.2.3.1, the start of sequence_extension(), and notes a
 * quant_matrix_extension(). */
static void read_extension(VtBits *bits, Extensions *extensions) {
    enum {
        SEQUENCE_EXTENSION_ID = 1,
        QUANT_MATRIX_EXTENSION_ID = 3,
        PICTURE_CODING_EXTENSION_ID = 8,
        FRAME_PICTURE = 3
    };
    uint32_t extension_start_code_identifier = vt_bits_read(bits, 4);
    extensions->loads_matrices |= extension_start_code_identifier == QUANT_MATRIX_EXTENSION_ID;
    if (extension_start_code_identifier == SEQUENCE_EXTENSION_ID) {
        vt_bits_skip(bits, 8); /* profile_and_level_indication */
        vt_bits_skip(bits, 1); /* progressive_sequence */
        extensions->chroma_format = vt_bits_read(bits, 2);
    }
    if (extension_start_code_identifier != PICTURE_CODING_EXTENSION_ID)
        return;
    vt_bits_skip(bits, 4 * 4);                                     /* f_code[2][2] */
    vt_bits_skip(bits, 2);                                         /* intra_dc_precision */
    extensions->is_field = vt_bits_read(bits, 2) != FRAME_PICTURE; /* picture_structure */
}

VtPacketInfo vt_parse_mpeg2(VtHeaderParser *parser, VtPacketBytes packet) {
    (void)parser;
    const uint8_t *data = packet.data;
    VtPacketInfo info = {0};
    uint32_t picture_coding_type = 0;
    Extensions extensions = {0};
    for (int at = vt_after_start_code(data, 0, packet.size); at + HEADER_BYTES < packet.size;
         at = vt_after_start_code(data, at + 1, packet.size)) {
        VtBits bits = vt_bits(data + at + 1, HEADER_BYTES);
        if (data[at] == SEQUENCE_HEADER_CODE) {
            /* Only horizontal_size_value and vertical_size_value are hashed, since the bit rate may change
             * freely. */
            info.sequence_hash = (uint32_t)vt_hash(0, bits.data, HEADER_BYTES) | 1;
        } else if (data[at] == PICTURE_START_CODE && info.pictures++ == 0) {
            picture_coding_type = read_picture_header(&bits);
        } else if (data[at] == EXTENSION_START_CODE) {
            read_extension(&bits, &extensions);
        }
    }
    if (info.sequence_hash && extensions.chroma_format > CHROMA_420)
        info.sequence_hash = (uint32_t)vt_hash(info.sequence_hash, &extensions.chroma_format,
                                               sizeof extensions.chroma_format) |
                             1;
    info.has_output = info.pictures > 0;
    info.is_irregular = info.pictures != (extensions.is_field ? 2 : 1);
    info.is_random_access = picture_coding_type == I_PICTURE && info.sequence_hash;
    info.is_recovery_point = picture_coding_type == I_PICTURE && !info.is_random_access;
    info.is_b_picture = picture_coding_type == B_PICTURE;
    info.is_disposable =
        info.is_b_picture && !info.is_irregular && !info.sequence_hash && !extensions.loads_matrices;
    return info;
}
