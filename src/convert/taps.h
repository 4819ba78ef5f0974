/* Filter taps: which stored samples make each output pixel along one axis, and with what weights. */
#ifndef VT_CONVERT_TAPS_H
#define VT_CONVERT_TAPS_H

#include "convert/view.h"

enum { VT_WEIGHT_BITS = 14 };

/* An output axis, tied to the axis of the stored picture that it runs along. */
typedef struct VtAxisMap {
    VtAxis axis;
    int display_size, stored_size;
    bool mirrored;
    int log2_output; /* 2^log2_output neighbours are averaged into one, or fewer at the edge. */
} VtAxisMap;

typedef struct VtTaps {
    int size; /* This is the number of output pixels. */
    /* This many weights are stored for each pixel, padded with zeros. The number is even. */
    int stride;
    int span_start, span_size; /* This span covers every sample that any pixel reads. */
    int32_t *first, *length;   /* There is one of each for every pixel. `first` counts from `span_start`. */
    float *weights;
    /* These are the weights with VT_WEIGHT_BITS fraction bits. Each pixel's weights sum to exactly one. */
    int16_t *fixed;
} VtTaps;

/* The fixed route reads columns in pairs, so it needs every `first` to be even. */
typedef enum VtTapAlignment { VT_TAPS_UNALIGNED, VT_TAPS_PAIRED } VtTapAlignment;

/* Builds the taps for a plane that is subsampled by 2^log2_subsampling. Returns false when out of memory.
 * Free the taps either way. */
bool vt_taps_build(VtTaps *taps, const VtAxisMap *map, VtInterpolation interpolation, int log2_subsampling,
                   VtTapAlignment alignment);
void vt_taps_free(VtTaps *taps);

/* Returns true if the axis only copies samples. If so, output pixel i is stored pixel `*first + i *
 * *direction`. */
bool vt_axis_is_copy(const VtAxisMap *map, int *first, int *direction);

#endif
