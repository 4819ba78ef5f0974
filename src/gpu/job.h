/* What the host tells the kernel. This file is valid C, CUDA and C++, and holds device addresses as integers.
 *
 * A launch reads one manifest, which lists its jobs and then the plans that they refer to. A plan's tables
 * follow it, and each is named by its offset in bytes from the plan. A pixel's number in a table counts from
 * the first that is kept. */
#ifndef VT_GPU_JOB_H
#define VT_GPU_JOB_H

#include "convert/colour.h"
#include "convert/tone.h"

#define VT_KERNEL_NAME "vt_convert"

enum {
    VT_BLOCK_THREADS = 256,
    VT_THREAD_LINES = 4,         /* A thread makes this many pixels, one below another. */
    VT_WORD_BYTES = 16,          /* A thread loads this much of a row at once. */
    VT_QUAD_FLOATS = 4,          /* It loads this many sums, or weights, at once. */
    VT_MAX_SHARED_BYTES = 40960, /* Every GPU gives a block 48 KiB without being asked. */
    VT_MAX_JOBS = 65535,         /* This is the greatest height of a grid. */
    VT_RECIPROCAL_BITS = 20
};

/* The bits of a code, read as a float, are that code times 2^-149. The weights of rows and of columns make up
 * for that between them, which saves converting every sample. A GPU is no slower for such subnormal floats.
 */
#define VT_ROW_WEIGHT_SCALE 0x1p100F
#define VT_COLUMN_WEIGHT_SCALE 0x1p49F

/* The tables of a VtTaps. `first` counts from the picture's edge, and each pixel has `stride` weights. */
typedef struct VtGpuTaps {
    uint32_t first, length, weights;
    int32_t stride;
} VtGpuTaps;

/* An axis of the output, named for the stored axis that it runs along. Pixels outside the kept span get the
 * fill colour. */
typedef struct VtGpuAxis {
    int32_t output_size, kept_start, kept_size;
    int32_t tile_log2, tile_count;
    /* The first taps serve the first component, and the second serve the others if they are subsampled. A
     * plan that uses shared memory has filters in place of those across. */
    VtGpuTaps taps[2];
} VtGpuAxis;

/* A plane holds the components that lie side by side in the same rows, as U and V do in NV12. */
typedef struct VtGpuPlane {
    int32_t step_bytes, taps;
    int32_t row_bytes; /* This much of each row may be read. */
    /* Each tile reads as many words of a row, from the one that this table gives for its column of tiles. */
    uint32_t first_words;
    int32_t words, words_reciprocal;
    int32_t shared_start, line_quads; /* These locate a tile's sums in shared memory, in quads. */
} VtGpuPlane;

/* A filter takes a component from the sums of its plane. Its weights lie in the same quads as those sums,
 * with zeros for every sample that is not its own. They are stored quad by quad, so that neighbouring threads
 * read neighbouring memory. */
typedef struct VtGpuFilter {
    uint32_t first_quads, weights;
    int32_t quads;
    int32_t shared_start, line_quads; /* These repeat the plane's. */
} VtGpuFilter;

/* If the second and third components alternate, the second's filter takes both. */
typedef enum VtGpuPairing { VT_UNPAIRED, VT_SECOND_IS_EVEN, VT_SECOND_IS_ODD } VtGpuPairing;

typedef struct VtGpuPlan {
    VtGpuAxis across, down;
    int32_t shared_bytes; /* It is 0 if each pixel is summed straight from the planes. */
    /* Rows are summed two at a time, in integers. The taps down then count pairs of rows, and each of their
     * weights is two of 16 bits. */
    int32_t pairs_rows;

    int32_t inputs, plane_count, sample_bytes, big_endian, input_shift_bits;
    VtGpuPlane planes[3];
    int32_t plane_of[3], offset_bytes[3]; /* for each component */
    VtGpuFilter filters[3];
    int32_t pairing;

    int32_t dtype, channels, step_bytes, shift_bits, writes_opaque, maps_tones;
    VtColourMap colour, fill, signal;
    VtToneMap tone;
} VtGpuPlan;

/* A job converts one picture into one place in the output. Its size is a multiple of a quad's. */
typedef struct VtGpuJob {
    uint64_t planes[3], out[3];
    int64_t plane_strides[3];
    /* In the output, these lie between neighbours along each of the plan's axes. */
    int64_t across_strides[3], down_strides[3];
    uint32_t plan;       /* This is the plan's offset in bytes from the end of the jobs. */
    uint32_t is_aligned; /* Every value of the output lies at a multiple of its size. */
} VtGpuJob;

#endif
