/* What a bitstream says about displaying its pictures: their orientation, and the transfer function and peak
 * luminance of HDR. */
#ifndef VT_MEDIA_BITSTREAM_DISPLAY_H
#define VT_MEDIA_BITSTREAM_DISPLAY_H

#include "media/bitstream/bits.h"
#include "media/bitstream/packet_info.h"

/* The flip is applied before the rotation. */
typedef struct VtFlipAndRotation {
    bool hor_flip, ver_flip;
    double anticlockwise_degrees;
} VtFlipAndRotation;

void vt_display_set_orientation(VtDisplayMetadata *display, VtFlipAndRotation orientation);
/* Returns true if an SEI message of this type says how to display the pictures. */
bool vt_is_display_sei(int64_t payload_type);
/* Reads the payload of an H.264 or HEVC SEI message, without its emulation prevention. */
void vt_display_read_sei(VtDisplayMetadata *display, int64_t payload_type, VtBits *bits);
/* Reads the payload of an AV1 metadata OBU. Returns true if it says how to display the pictures. */
bool vt_display_read_av1_metadata(VtDisplayMetadata *display, VtBits *bits);

#endif
