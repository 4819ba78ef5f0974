/* Note: conversion.
 *
 * A plan is made once per picture format, view and output, and then converts any number of pictures without
 * allocating. It works in bands of a few lines, so all that lies between the source's planes and the output
 * stays in the cache. There are three routes to the pixels of a view.
 *
 * Copy: no resize. Samples are taken where they lie, or gathered if they are interleaved, mirrored or
 * rotated.
 *
 * Fixed: a resize in 16-bit integers. Rows are summed into a band of VT_BAND lines, the band is transposed,
 * and columns are summed the same way: whole vectors times one weight, whatever the ratio. Rotated output
 * simply skips the transposition back.
 *
 * Float: a plain resize for what integers would round too coarsely: over 12 bits, or very long filters.
 *
 * All three hand their rows to sink.c, which maps their colours and stores them. */
#ifndef VT_CONVERT_PLAN_H
#define VT_CONVERT_PLAN_H

#include "convert/kernels.h"
#include "convert/taps.h"

typedef enum VtRoute { VT_ROUTE_COPY, VT_ROUTE_FIXED, VT_ROUTE_FLOAT } VtRoute;

/* Lines that the copy route gathers at once: a cache line of a rotated picture's bytes. */
enum { VT_GATHER_LINES = 64 };

typedef enum VtColouring {
    VT_COLOUR_FLOATS,
    VT_COLOUR_BYTES,
    VT_COLOUR_TONED, /* through `signal`, tone mapping, and then `colour` */
    VT_COLOUR_MOVED  /* each channel is one of the inputs */
} VtColouring;

/* The output's pixels, be they a tensor's or a coding's. */
typedef struct VtSink {
    VtDtype dtype;
    int channels, item_bytes, step_bytes, shift_bits;
    bool interleaved, has_alpha, blue_first;
    bool is_direct; /* the colour kernels can write it themselves */
    VtColouring colouring;
    VtColourMap colour, fill, signal;
    VtByteColourMap byte_colour;
    VtToneMap tone;
    int moved_from[3];
} VtSink;

/* One thread may use a plan at a time, as it holds its own scratch memory. */
typedef struct VtPlan {
    VtPictureFormat source;
    VtView view;
    VtOutputFormat output;
    VtCoding coding; /* without channels for a tensor */
    const VtKernels *kernels;

    VtRoute route;
    int inputs;             /* components read */
    bool transposed;        /* output rows are stored columns */
    VtAxisMap across, down; /* along stored rows, and along stored columns */
    VtSink sink;
    VtTaps column_taps[2],
        row_taps[2]; /* for the first component, and for the others if they are subsampled */

    VtBuffer *scratch;
    uint8_t *gathered[3], *lines, *pairs, *columns[3], *rows[3];
    ptrdiff_t gathered_stride, line_stride, row_stride;
} VtPlan;

/* Where one picture goes: each channel's first value, and the distance between its rows. */
typedef struct VtTarget {
    uint8_t *data[3];
    ptrdiff_t stride_bytes[3];
    bool streams; /* it is part of a result that is best written past the cache */
} VtTarget;

/* A frame of a tensor. `channel_stride_bytes` is unused for VT_NHWC. */
VtTarget vt_target_in_tensor(const VtOutputFormat *output, int width, uint8_t *data,
                             ptrdiff_t channel_stride_bytes);

/* A whole picture, resized. */
VtView vt_view_whole(int width, int height, int new_width, int new_height, VtInterpolation interpolation);

/* Checks that a view lies within a shown picture of this size. */
VtStatus vt_view_check(const VtView *view, int display_width, int display_height, VtError *error);

/* Makes `*plan` fit these arguments, keeping it if it does already. It starts out NULL. The view must be
 * valid. */
VtStatus vt_plan_update(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                        const VtOutputFormat *output, VtSimd level, VtError *error);
/* The same for a coding, whose view must not pad. */
VtStatus vt_plan_update_coding(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                               const VtCoding *coding, VtSimd level, VtError *error);
void vt_plan_free(VtPlan *plan);

/* The steps that a GPU's plan shares. An outline has its inputs and axes, and owns nothing until its taps are
 * built. That fails when out of memory; free them either way. */
VtPlan vt_plan_outline(const VtPictureFormat *source, const VtView *view, const VtOutputFormat *output,
                       const VtCoding *coding);
bool vt_plan_fits(const VtPlan *plan, const VtPictureFormat *source, const VtView *view,
                  const VtOutputFormat *output, const VtCoding *coding);
bool vt_plan_build_taps(VtPlan *plan, bool paired);
void vt_plan_free_taps(VtPlan *plan);

void vt_plan_run(VtPlan *plan, const VtPicture *picture, const VtTarget *target);

/* Whether running it takes the picture's alpha along. */
bool vt_plan_carries_alpha(const VtPlan *plan, const VtPicture *picture);

/* Which of the plan's taps serve a component. */
static inline int vt_plan_taps_of(const VtPlan *plan, int component) {
    const VtComponentFormat *format = &plan->source.components[component];
    return format->log2_x || format->log2_y;
}

#endif
