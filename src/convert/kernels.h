/* The inner loops. Scalar code defines each one, and every instruction set gives the same bits. None needs
 * aligned memory or touches any outside the samples it is given. */
#ifndef VT_CONVERT_KERNELS_H
#define VT_CONVERT_KERNELS_H

#include "base/cpu.h"
#include "convert/colour.h"
#include "convert/tone.h"

/* Lines that the resize takes through its second pass together, as the lanes of a vector. */
enum { VT_BAND = 16 };
enum { VT_TONE_ROW = 1024 };

typedef enum VtSampleType { VT_SAMPLE_U8, VT_SAMPLE_U16, VT_SAMPLE_F32 } VtSampleType;

/* Pixels from three rows of samples to the output. */
typedef struct VtEmit {
    const uint8_t *in[3];
    VtSampleType sample_type;
    int chroma_log2;  /* 0, or for integers 1: pixel x takes (x + chroma_phase) >> chroma_log2 of in[1] and
                         in[2] */
    int chroma_phase; /* 0 or 1, and 0 without subsampling */
    uint8_t *out[3];  /* each channel's first value */
    VtDtype dtype;
    int channels;
    bool interleaved; /* three channels, side by side in either order */
    bool is_opaque;   /* and then a byte of 255; only for emit_bytes */
    int width;
    int more_rows; /* that follow at these strides; not for emit_bytes */
    ptrdiff_t in_stride, out_stride;
} VtEmit;

static inline bool vt_emit_next_row(VtEmit *job) {
    if (job->more_rows-- == 0)
        return false;
    for (int c = 0; c < 3; c++) {
        job->in[c] += job->in_stride;
        job->out[c] += job->out_stride;
    }
    return true;
}

/* Copies a rectangle of samples into plain rows, from memory that may be interleaved, reversed or transposed.
 */
typedef struct VtGather {
    const uint8_t *in;
    ptrdiff_t in_step, in_stride; /* bytes between neighbours in a row of `out`, and between its rows */
    uint8_t *out;
    ptrdiff_t out_stride;
    int width, height;
    int depth_bits, shift_bits;
    bool big_endian;
} VtGather;

/* Rows of bytes that lie side by side, two, three or four to a pixel, into plain rows of the first three. */
typedef struct VtSplit {
    const uint8_t *in;
    ptrdiff_t in_stride;
    int step_bytes;
    uint8_t *out[3];
    ptrdiff_t out_stride, width;
    int height;
    bool streams; /* it may write past the cache */
} VtSplit;

/* Plain rows of samples into pixels of `step_bytes`, which is at most 4 if there are several. Three bytes in
 * a pixel of four are followed by 255. */
typedef struct VtMerge {
    const uint8_t *in[3];
    int channels, sample_bytes, shift_bits, step_bytes;
    uint8_t *out;
    ptrdiff_t width;
} VtMerge;

/* Pixels of three or four bytes into pixels of three or four. */
typedef struct VtReorder {
    const uint8_t *in;
    uint8_t *out;
    int in_step, out_step;
    int from[4]; /* for each byte of `out`: a byte of `in`, or -1 for 255 */
    ptrdiff_t width;
} VtReorder;

/* A weighted sum of rows, scaled so that any depth fills 14 bits. `weights` is zero-padded to an even count.
 */
typedef struct VtRowFilter {
    const uint8_t *in;
    ptrdiff_t in_stride;
    const int16_t *weights;
    int taps, depth_bits, width;
    int rows_ahead; /* after the last tap's, to be fetched into the cache meanwhile */
    int16_t *out;
} VtRowFilter;

/* Weighted sums of columns. `in` holds, for each pair of columns, that pair from each of VT_BAND lines; `out`
 * gets VT_BAND values per output column. */
typedef struct VtColumnFilter {
    const int16_t *in;
    const int32_t *first; /* even */
    const int16_t *weights;
    int taps; /* even, and the same for every column */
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
    /* In place, on three rows of VT_TONE_ROW values. */
    void (*tone_map)(float rows[3][VT_TONE_ROW], int width, const VtToneMap *map);
    void (*filter_rows)(const VtRowFilter *job);
    void (*filter_columns)(const VtColumnFilter *job);
    /* Transposes a matrix of 4-byte items whose sides are multiples of VT_BAND. */
    void (*transpose)(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride,
                      int in_width, int in_height);
    /* memcpy that writes past the cache. Converting colours that way gains nothing: three channels'
     * half-filled lines leave the write buffers early. */
    void (*stream_copy)(uint8_t *out, const uint8_t *in, size_t size);
} VtKernels;

/* The level must be supported. */
const VtKernels *vt_kernels(VtSimd level);

extern const VtKernels vt_kernels_scalar, vt_kernels_avx2, vt_kernels_avx512, vt_kernels_neon;

/* The scalar code for pixels [start, end) of a job, which the vector kernels use at the edges. */
void vt_emit_span(const VtEmit *job, const VtColourMap *map, int start, int end);
void vt_emit_bytes_span(const VtEmit *job, const VtByteColourMap *map, int start, int end);

#endif
