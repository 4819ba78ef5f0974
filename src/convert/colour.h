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
    bool is_diagonal;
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
/* From the source's codes to those of a coding, clamped only to what its depth can hold. */
VtColourMap vt_colour_recoding_map(const VtPictureFormat *source, const VtCoding *coding, double unit);
/* From what tone mapping gives, R'G'B' from 0 to 1, to the output. */
VtColourMap vt_colour_toned_map(const VtOutputFormat *output);
/* For 8-bit Y'CbCr to 8-bit RGB; false for any other source. The map gives R, G, B in that order. */
bool vt_colour_byte_map(VtByteColourMap *map, const VtPictureFormat *source);

/* How many of the first inputs a map's channels depend on. */
int vt_colour_inputs(const VtColourMap *map, int channels);
/* Whether each channel is just one of the inputs, and which. */
bool vt_colour_is_move(const VtColourMap *map, int channels, int inputs[3]);

#endif
