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
    int log2_output; /* so many neighbours, or as many as there are, are averaged into one */
} VtAxisMap;

typedef struct VtTaps {
    int size;                  /* output pixels */
    int stride;                /* weights stored per pixel, zero past its length; even */
    int span_start, span_size; /* the samples that any pixel reads */
    int32_t *first, *length;   /* per pixel; `first` counts from span_start */
    float *weights;
    int16_t *fixed; /* the same with VT_WEIGHT_BITS fraction bits; each pixel's sum to exactly one */
} VtTaps;

/* For a plane subsampled by 2^log2_subsampling. With `paired`, every `first` is even. False when out of
 * memory; free the taps either way. */
bool vt_taps_build(VtTaps *taps, const VtAxisMap *map, VtInterpolation interpolation, int log2_subsampling,
                   bool paired);
void vt_taps_free(VtTaps *taps);

/* Whether the axis only copies samples. If so, output pixel i is stored pixel `*first + i * *direction`. */
bool vt_axis_is_copy(const VtAxisMap *map, int *first, int *direction);

#endif
