/* What the host tells the kernel. This file is valid C, CUDA and C++, and holds device addresses as integers.
 *
 * A launch reads one manifest, which lists its jobs and then the plans that they refer to. */
#ifndef VT_GPU_JOB_H
#define VT_GPU_JOB_H

#include "convert/colour.h"
#include "convert/tone.h"

#define VT_KERNEL_NAME "vt_convert"

enum {
    VT_BLOCK_THREADS = 256,
    VT_WORD_BYTES = 8,           /* A thread loads this much at once. */
    VT_MAX_SHARED_BYTES = 40960, /* Every GPU gives a block 48 KiB without being asked. */
    VT_MAX_JOBS = 65535          /* This is the greatest height of a grid. */
};

/* The arrays of a VtTaps, as byte offsets from the start of their plan. `first` counts from the picture's
 * edge. Weights are stored tap by tap, so that neighbouring threads read neighbouring values. */
typedef struct VtGpuTaps {
    uint32_t first, length, weights;
} VtGpuTaps;

/* An axis of the output, named for the stored axis that it runs along. Pixels outside the kept span get the
 * fill colour. */
typedef struct VtGpuAxis {
    int32_t output_size, kept_start, kept_size;
    int32_t tile_log2, tile_count;
    /* The first taps serve the first component, and the second serve the others if they are subsampled. */
    VtGpuTaps taps[2];
} VtGpuAxis;

/* A plane holds the components that lie side by side in the same rows, as U and V do in NV12. */
typedef struct VtGpuPlane {
    int32_t step_bytes, taps;
    /* This runs from the first byte of a row's first sample to the last byte of its last. */
    int32_t row_bytes;
    int32_t line_floats, shared_start; /* These locate a tile's sums in shared memory. */
} VtGpuPlane;

typedef struct VtGpuPlan {
    VtGpuAxis across, down;
    int32_t transposed;
    int32_t shared_bytes; /* It is 0 if each pixel is summed straight from the planes. */

    int32_t inputs, plane_count, sample_bytes, big_endian, input_shift_bits;
    VtGpuPlane planes[3];
    int32_t plane_of[3], offset_bytes[3]; /* for each component */

    int32_t dtype, channels, step_bytes, shift_bits, writes_opaque, maps_tones;
    VtColourMap colour, fill, signal;
    VtToneMap tone;
} VtGpuPlan;

/* A job converts one picture into one place in the output. */
typedef struct VtGpuJob {
    uint64_t planes[3], out[3];
    int64_t plane_strides[3], out_strides[3];
    uint64_t plan; /* This is the plan's offset in bytes from the end of the jobs. */
} VtGpuJob;

#endif
