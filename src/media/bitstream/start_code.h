/* Start codes, which divide the streams of MPEG-1, 2 and 4, and the Annex B streams of H.264 and HEVC. */
#ifndef VT_MEDIA_BITSTREAM_START_CODE_H
#define VT_MEDIA_BITSTREAM_START_CODE_H

#include <stdint.h>

enum { VT_START_CODE_PREFIX_BYTES = 3 };

/* Returns the offset just after the next 00 00 01 at or after `from`, or `size` if there is none. */
int vt_after_start_code(const uint8_t *data, int from, int size);

#endif
