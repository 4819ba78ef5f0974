/* Note: colour.
 *
 * From three stored codes to a stored output value is one affine map and a clamp: range, matrix, channel
 * order, rescaling and normalisation all fold into it, and clipping to 0..1 becomes clamping to the images of
 * 0 and 1. The constants are worked out in double precision, once, for every kernel. */
#ifndef VT_CONVERT_COLOUR_H
#define VT_CONVERT_COLOUR_H

#include "convert/picture.h"

/* out[c] = clamp(((in[0] * matrix[c][0] + offset[c]) + in[1] * matrix[c][1]) + in[2] * matrix[c][2]), in this
 * order and without fused multiply-adds, so that every instruction set gives the same bits. */
typedef struct VtColourMap {
    float matrix[3][3], offset[3], low[3], high[3];
} VtColourMap;

/* The same for 8-bit Y'CbCr to 8-bit RGB in 16-bit integers with 6 fraction bits, which adds 0.03 of a level
 * to the rounding error. Luma is multiplied as code << 7, chroma as (code - 128) << 8, keeping the rounded
 * top 17 bits of each product. */
typedef struct VtByteColourMap {
    int16_t luma, bias, red_v, green_u, green_v, blue_u;
} VtByteColourMap;

/* `unit` is what one code measures in the kernel's input. */
VtColourMap vt_colour_map(const VtPictureFormat *source, const VtOutputFormat *output, double unit);
/* A map that gives the output's fill colour whatever goes in. */
VtColourMap vt_colour_fill(const VtOutputFormat *output);
/* False where the formats are not such a pair. The map gives R, G, B whatever the output's order. */
bool vt_colour_byte_map(VtByteColourMap *map, const VtPictureFormat *source, const VtOutputFormat *output);
/* How many of the source's components the output depends on: 1 or 3. */
int vt_colour_inputs(const VtPictureFormat *source, const VtOutputFormat *output);

#endif
