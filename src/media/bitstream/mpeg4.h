/* The start codes of MPEG-4 Part 2, where a picture is called a VOP. */
#ifndef VT_MEDIA_BITSTREAM_MPEG4_H
#define VT_MEDIA_BITSTREAM_MPEG4_H

#include "media/bitstream/start_code.h"

enum { VT_VOP_START_CODE = 0xB6 };
/* These are values of vop_coding_type. */
enum { VT_I_VOP = 0, VT_B_VOP = 2 };
/* A VOP that is not coded is never longer than this. */
enum { VT_MAX_NOT_CODED_BYTES = 19 };

/* Returns where the first VOP from `from` on has its vop_coding_type, or `size` if there is none. */
static inline int vt_find_vop(const uint8_t *data, int from, int size) {
    int at = vt_after_start_code(data, from, size);
    while (at + 1 < size && data[at] != VT_VOP_START_CODE)
        at = vt_after_start_code(data, at + 1, size);
    return at + 1 < size ? at + 1 : size;
}

static inline int vt_vop_coding_type(const uint8_t *vop) { return *vop >> 6; }

#endif
