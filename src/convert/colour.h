/* Note: colour.
 *
 * Going from three stored codes to an output value takes one affine map and a clamp. The range, the matrix,
 * a clip's twist, the channel order, rescaling and normalisation all fold into that map. Clipping to the
 * range 0 to 1 becomes clamping to the values that 0 and 1 are mapped to. The constants are computed once, in
 * double precision, and serve every kernel. */
#ifndef VT_CONVERT_COLOUR_H
#define VT_CONVERT_COLOUR_H

#include "convert/picture.h"
#include "convert/view.h"

/* out[c] = clamp(((in[0] * matrix[c][0] + offset[c]) + in[1] * matrix[c][1]) + in[2] * matrix[c][2]), in this
 * order and without fused multiply-adds, so that every instruction set gives the same bits. */
typedef struct VtColourMap {
    float matrix[3][3], offset[3], low[3], high[3];
    bool is_diagonal;
} VtColourMap;

/* The same map from 8-bit Y'CbCr to 8-bit RGB, in 16-bit integers with 6 fraction bits. That adds 0.03 of a
 * level to the rounding error. Luma is multiplied as code << 7 and chroma as (code - 128) << 8, and the
 * rounded top 17 bits of each product are kept. */
typedef struct VtByteColourMap {
    int16_t luma, bias, red_v, green_u, green_v, blue_u;
} VtByteColourMap;

/* `unit` is the value that one step of a code has in the kernel's input. */
VtColourMap vt_colour_map(const VtPictureFormat *source, const VtTwist *twist, const VtOutputFormat *output,
                          double unit);
/* Returns a map that gives the output's fill colour for any input. */
VtColourMap vt_colour_fill(const VtOutputFormat *output);
/* Maps the source's codes to those of a coding. They are clamped only to what its depth can hold. */
VtColourMap vt_colour_recoding_map(const VtPictureFormat *source, const VtCoding *coding, double unit);
/* Maps the result of tone mapping, which is R'G'B' from 0 to 1, to the output. */
VtColourMap vt_colour_toned_map(const VtTwist *twist, const VtOutputFormat *output);
/* Makes the map from 8-bit Y'CbCr to 8-bit RGB, in the order R, G, B. Returns false for any other source. */
bool vt_colour_byte_map(VtByteColourMap *map, const VtPictureFormat *source);

/* Returns how many of the inputs, counted from the first, the map's channels depend on. */
int vt_colour_inputs(const VtColourMap *map, int channels);
/* Returns true if each channel is simply one of the inputs, and then says which in `inputs`. */
bool vt_colour_is_move(const VtColourMap *map, int channels, int inputs[3]);

#endif
