/* Decompression of a zlib stream (RFC 1950 and RFC 1951). FFmpeg does not offer its own, and the only use is
 * a movie's compressed header, so this one is short rather than fast. */
#ifndef VT_BASE_INFLATE_H
#define VT_BASE_INFLATE_H

#include <stddef.h>
#include <stdint.h>

/* Returns how many bytes it wrote. It stops at the end of the stream, at damage, or when `output` is full.
 * The checksum is not verified. */
size_t vt_inflate(uint8_t *output, size_t capacity, const uint8_t *input, size_t input_size);

#endif
