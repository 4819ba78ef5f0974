/* Note: conversion.
 *
 * A plan is made once for each picture format, view and output (planner.c), and then converts any number of
 * pictures without allocating (run.c). It works in bands of a few lines, so that all intermediate values stay
 * in the cache. A plan takes one of three routes.
 *
 * The copy route does not resize. It reads samples where they are, or first gathers them into rows if they
 * are interleaved, mirrored or rotated. Packed RGB that is only scaled is expanded in long runs instead.
 *
 * The fixed route resizes in 16-bit integers. It sums rows into a band of VT_BAND lines, transposes the band,
 * and sums the columns in the same way. So it always multiplies whole vectors by one weight, whatever the
 * ratio. Rotated output simply skips the transposition back.
 *
 * The float route is a plain resize for cases that integers would round too coarsely: depths over 12 bits,
 * and very long filters.
 *
 * All three hand their rows to sink.c, which maps their colours and stores them. */
#ifndef VT_CONVERT_PLAN_H
#define VT_CONVERT_PLAN_H

#include "base/buffer.h"
#include "convert/kernels.h"
#include "convert/taps.h"

typedef enum VtRoute { VT_ROUTE_COPY, VT_ROUTE_FIXED, VT_ROUTE_FLOAT } VtRoute;

/* The copy route gathers this many lines at once, which is one cache line of a rotated picture's bytes. */
enum { VT_GATHER_LINES = 64 };

typedef enum VtColouring {
    VT_COLOUR_FLOATS,
    VT_COLOUR_BYTES,
    VT_COLOUR_TONED, /* Codes go through `signal`, then tone mapping, and then `colour`. */
    VT_COLOUR_MOVED  /* Each channel is simply one of the inputs. */
} VtColouring;

/* Describes the output's pixels, whether they belong to a tensor or to a coding. */
typedef struct VtSink {
    VtDtype dtype;
    int channels, item_bytes, step_bytes, shift_bits;
    bool interleaved, has_alpha, blue_first;
    bool is_direct; /* The colour kernels can write this output themselves. */
    VtColouring colouring;
    VtColourMap colour, fill, signal;
    VtByteColourMap byte_colour;
    VtToneMap tone;
    int moved_from[3];
    /* Each channel depends on the 8-bit input in `moved_from` alone, so packed pixels can be expanded. */
    bool expands;
    VtExpansion expansions[2];
} VtSink;

/* One thread may use a plan at a time, as it holds its own scratch memory. */
typedef struct VtPlan {
    VtPictureFormat source;
    VtView view;
    VtOutputFormat output;
    VtCoding coding; /* For a tensor, it has no channels. */
    const VtKernels *kernels;

    VtRoute route;
    int inputs;             /* This many of the source's components are read. */
    bool transposed;        /* The output's rows are the stored picture's columns. */
    VtAxisMap across, down; /* These run along the stored rows, and along the stored columns. */
    VtSink sink;
    /* The first taps serve the first component, and the second serve the others if they are subsampled. */
    VtTaps column_taps[2], row_taps[2];

    VtBuffer *scratch;
    uint8_t *gathered[3], *lines, *pairs, *columns[3], *rows[3];
    ptrdiff_t gathered_stride, line_stride, row_stride;
} VtPlan;

/* Says where one picture goes: the address of each channel's first value, and the distance between its
 * rows. */
typedef struct VtTarget {
    uint8_t *data[3];
    ptrdiff_t stride_bytes[3];
    bool streams; /* It is part of a result that is best written with streaming stores. */
} VtTarget;

/* Returns which of the plan's two sets of taps serves a component. */
static inline int vt_plan_taps_of(const VtPlan *plan, int component) {
    const VtComponentFormat *format = &plan->source.components[component];
    return format->log2_x || format->log2_y;
}

#endif
