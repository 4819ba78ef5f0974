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

#include "base/buffer.h"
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

/* Which of the plan's taps serve a component. */
static inline int vt_plan_taps_of(const VtPlan *plan, int component) {
    const VtComponentFormat *format = &plan->source.components[component];
    return format->log2_x || format->log2_y;
}

#endif
