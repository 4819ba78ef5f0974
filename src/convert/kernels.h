/* The inner loops. Scalar code defines each one, and every instruction set gives the same bits. No kernel
 * needs aligned memory, or touches memory outside the samples that it is given. */
#ifndef VT_CONVERT_KERNELS_H
#define VT_CONVERT_KERNELS_H

#include "base/cpu.h"
#include "convert/colour.h"
#include "convert/tone.h"

/* The resize takes this many lines through its second pass together, as the lanes of a vector. */
enum { VT_BAND = 16 };
/* Tone mapping works on at most this many pixels at a time. */
enum { VT_TONE_ROW = 1024 };
enum { VT_CACHE_LINE_BYTES = 64 };

typedef enum VtSampleType { VT_SAMPLE_U8, VT_SAMPLE_U16, VT_SAMPLE_F32 } VtSampleType;

/* A job that maps the colours of three rows of samples, and writes the pixels to the output. */
typedef struct VtEmit {
    const uint8_t *in[3];
    VtSampleType sample_type;
    /* Pixel x takes sample (x + chroma_phase) >> chroma_log2 of in[1] and in[2]. This is 0, or may be 1 for
     * integer samples. */
    int chroma_log2;
    int chroma_phase; /* It is 0 or 1, and always 0 without subsampling. */
    uint8_t *out[3];  /* These point at each channel's first value. */
    VtDtype dtype;
    int channels;
    bool interleaved; /* The three channels lie side by side, in either order. */
    bool is_opaque;   /* A byte of 255 follows each pixel. Only emit_bytes supports this. */
    bool streams;     /* The kernel may use streaming stores, which bypass the cache. */
    int width;
    int more_rows; /* This many more rows follow, at the strides below. */
    ptrdiff_t in_strides[3], out_stride;
    /* Row y takes row (y + chroma_row_phase) >> chroma_log2_y of in[1] and in[2]. */
    int chroma_log2_y, chroma_row_phase;
} VtEmit;

static inline void vt_emit_step_inputs(VtEmit *job) {
    job->in[0] += job->in_strides[0];
    job->chroma_row_phase = (job->chroma_row_phase + 1) & ((1 << job->chroma_log2_y) - 1);
    for (int c = 1; c < 3 && job->chroma_row_phase == 0; c++)
        job->in[c] += job->in_strides[c];
}

static inline bool vt_emit_next_row(VtEmit *job) {
    if (job->more_rows-- == 0)
        return false;
    vt_emit_step_inputs(job);
    for (int c = 0; c < 3; c++)
        job->out[c] += job->out_stride;
    return true;
}

/* Copies a rectangle of samples into plain rows, from memory that may be interleaved, reversed or transposed.
 */
typedef struct VtGather {
    const uint8_t *in;
    /* These are the bytes in `in` between neighbours in a row of `out`, and between its rows. */
    ptrdiff_t in_step, in_stride;
    uint8_t *out;
    ptrdiff_t out_stride;
    int width, height;
    int depth_bits, shift_bits;
    bool big_endian;
} VtGather;

/* Splits rows of packed pixels, of two, three or four bytes, into plain rows of their first three bytes. */
typedef struct VtSplit {
    const uint8_t *in;
    ptrdiff_t in_stride;
    int step_bytes;
    uint8_t *out[3];
    ptrdiff_t out_stride, width;
    int height;
    bool streams; /* The kernel may use streaming stores, which bypass the cache. */
} VtSplit;

/* Merges plain rows of samples into pixels of `step_bytes`, which is at most 4 if there are several channels.
 * If three bytes go into a pixel of four, the last byte is 255. */
typedef struct VtMerge {
    const uint8_t *in[3];
    int channels, sample_bytes, shift_bits, step_bytes;
    uint8_t *out;
    ptrdiff_t width;
} VtMerge;

/* Reorders pixels of three or four bytes into pixels of three or four bytes. */
typedef struct VtReorder {
    const uint8_t *in;
    uint8_t *out;
    int in_step, out_step;
    /* For each byte of an output pixel, this names a byte of the input pixel, or is -1 for 255. */
    int from[4];
    ptrdiff_t width;
} VtReorder;

/* The terms of a VtColourMap whose channels each depend on one 8-bit input. They are repeated, three at a
 * time, so that a vector can be loaded for any place in a run of pixels. */
enum { VT_EXPANSION_LENGTH = 18 };
typedef struct VtExpansion {
    float scale[VT_EXPANSION_LENGTH], offset[VT_EXPANSION_LENGTH], low[VT_EXPANSION_LENGTH],
        high[VT_EXPANSION_LENGTH];
} VtExpansion;

/* Maps a run of pixels of three bytes to values of two or four. vt_can_expand must have accepted the terms.
 */
typedef struct VtExpand {
    const uint8_t *in;
    uint8_t *out[3]; /* These point at each channel's first value. */
    ptrdiff_t width;
    VtDtype dtype;
    bool interleaved;
    bool streams; /* The kernel may use streaming stores, which bypass the cache. */
    int from[3]; /* This is the byte of a pixel that each channel takes. Interleaved channels take 0, 1, 2. */
    /* These have the channels in the orders 0, 1, 2 and 0, 2, 1. Every second byte of pixels has the latter.
     */
    const VtExpansion *terms;
} VtExpand;

/* A weighted sum of rows, scaled so that any depth fills 14 bits. `weights` is zero-padded to an even count.
 */
typedef struct VtRowFilter {
    const uint8_t *in;
    ptrdiff_t in_stride;
    const int16_t *weights;
    int taps, depth_bits, width;
    int rows_ahead; /* This many rows after the last tap's row are prefetched. */
    int16_t *out;
} VtRowFilter;

/* Weighted sums of columns. `in` holds, for each pair of columns, that pair from each of VT_BAND lines; `out`
 * gets VT_BAND values per output column. */
typedef struct VtColumnFilter {
    const int16_t *in;
    const int32_t *first; /* Each of these is even. */
    const int16_t *weights;
    int taps; /* It is even, and the same for every column. */
    int size;
    float *out;
} VtColumnFilter;

typedef struct VtKernels {
    VtSimd level;
    void (*emit)(const VtEmit *job, const VtColourMap *map);
    void (*emit_bytes)(const VtEmit *job, const VtByteColourMap *map);
    void (*gather)(const VtGather *job);
    void (*split)(const VtSplit *job);
    void (*merge)(const VtMerge *job);
    void (*reorder)(const VtReorder *job);
    void (*expand)(const VtExpand *job);
    /* This works in place, on three rows of VT_TONE_ROW values. */
    void (*tone_map)(float rows[3][VT_TONE_ROW], int width, const VtToneMap *map);
    void (*filter_rows)(const VtRowFilter *job);
    void (*filter_columns)(const VtColumnFilter *job);
    /* Transposes a matrix of 4-byte items whose sides are multiples of VT_BAND. */
    void (*transpose)(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride,
                      int in_width, int in_height);
    /* This is memcpy with streaming stores. */
    void (*stream_copy)(uint8_t *out, const uint8_t *in, size_t size);
} VtKernels;

/* The level must be supported. */
const VtKernels *vt_kernels(VtSimd level);

extern const VtKernels vt_kernels_scalar, vt_kernels_avx2, vt_kernels_avx512, vt_kernels_neon;

/* The vector kernels spare themselves a clamp, or the rounding of ties. This returns true if that changes
 * none of the 256 values of any channel. */
bool vt_can_expand(const VtExpansion *terms, VtDtype dtype);

/* These run the scalar code on pixels [start, end) of a job. The vector kernels use them at the edges. */
void vt_emit_span(const VtEmit *job, const VtColourMap *map, int start, int end);
void vt_emit_bytes_span(const VtEmit *job, const VtByteColourMap *map, int start, int end);

#endif
