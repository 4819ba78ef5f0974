/* MPEG-4 Part 2, where a picture is called a VOP. Names and section numbers are those of ISO/IEC 14496-2. */
#include "base/hash.h"
#include "base/util.h"
#include "media/bitstream/bits.h"
#include "media/bitstream/codecs.h"
#include "media/bitstream/start_code.h"

enum { FIRST_VOL_START_CODE = 0x20, LAST_VOL_START_CODE = 0x2F, VOP_START_CODE = 0xB6 };
enum { I_VOP = 0, B_VOP = 2 };
/* A VOP whose vop_coded is 0 yields no frame. That flag follows vop_time_increment, whose width is not known
 * here, but such a VOP is never longer than this. */
enum { MAX_NOT_CODED_BYTES = 19 };

VtPacketInfo vt_parse_mpeg4(VtHeaderParser *parser, VtPacketBytes packet) {
    (void)parser;
    const uint8_t *data = packet.data;
    int size = packet.size;
    VtPacketInfo info = {0};
    for (int at = vt_after_start_code(data, 0, size); at + 1 < size;
         at = vt_after_start_code(data, at + 1, size)) {
        if (data[at] >= FIRST_VOL_START_CODE && data[at] <= LAST_VOL_START_CODE) {
            int end = VT_MAX(vt_after_start_code(data, at + 1, size) - VT_START_CODE_PREFIX_BYTES, at);
            info.sequence_hash = (uint32_t)vt_hash(0, data + at, (size_t)(end - at)) | 1;
        } else if (data[at] == VOP_START_CODE && info.pictures++ == 0) {
            /* This is the start of VideoObjectPlane(), section 6.2.5. */
            VtBits bits = vt_bits(data + at + 1, 1);
            uint32_t vop_coding_type = vt_bits_read(&bits, 2);
            info.is_random_access = vop_coding_type == I_VOP;
            info.is_b_picture = vop_coding_type == B_VOP;
            info.is_irregular = size - at <= MAX_NOT_CODED_BYTES;
        }
    }
    info.has_output = info.pictures > 0;
    info.is_malformed = size > MAX_NOT_CODED_BYTES && vt_after_start_code(data, 0, size) == size;
    /* Two VOPs in one packet are a packed B-frame. */
    info.is_irregular |= info.pictures != 1;
    info.is_disposable = info.is_b_picture && !info.is_irregular && !info.sequence_hash;
    return info;
}
