/* The core's interface to its two bindings: Python's, and the C API of vidtensor.h, whose conventions it
 * follows. Nothing in it knows Python or FFmpeg's headers. It may change between releases. */
#ifndef VT_CORE_H
#define VT_CORE_H

#include "vidtensor.h"

/* Polled often during long work, on the calling thread only. True ends the call with VT_ERROR_CALLBACK. */
typedef struct VtInterrupt {
    bool (*requested)(void *opaque);
    void *opaque;
} VtInterrupt;

/* ---- The machine ---- */

typedef enum VtSimd { VT_SIMD_SCALAR, VT_SIMD_NEON, VT_SIMD_AVX2, VT_SIMD_AVX512, VT_SIMD_COUNT } VtSimd;

const char *vt_simd_name(VtSimd level);
bool vt_simd_supported(VtSimd level);
/* The best supported level, capped by the environment variable VIDTENSOR_SIMD. Read once. */
VtSimd vt_simd_level(void);
/* The cores that affinity and the cgroup's quota allow. */
int vt_cpu_count(void);
const char *vt_ffmpeg_version(void);

/* ---- Result memory: reference counted, 64-byte aligned, released from any thread ---- */

typedef struct VtBuffer VtBuffer;

VtBuffer *vt_buffer_new(size_t size); /* NULL when out of memory */
VtBuffer *vt_buffer_retain(VtBuffer *buffer);
void vt_buffer_release(VtBuffer *buffer);
uint8_t *vt_buffer_data(const VtBuffer *buffer);

/* ---- GPUs: see the note "Memory and streams". A stream is a CUstream, with 1 for the default one. ---- */

typedef struct VtGpu VtGpu;
typedef struct VtGpuMemory VtGpuMemory; /* reference counted, released from any thread */

/* Where work goes. `gpu` is NULL for the CPU. The stream must last for ever. */
typedef struct VtQueue {
    const VtGpu *gpu;
    void *stream;
} VtQueue;

bool vt_gpu_is_built(void);
/* The first call loads the driver. A GPU stays open. */
VtStatus vt_gpu_open(const VtGpu **gpu, int number, VtError *error);
int vt_gpu_number(const VtGpu *gpu);
const char *vt_gpu_name(const VtGpu *gpu);

VtStatus vt_gpu_memory_new(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error);
/* Another's memory, given back on the last release. NULL when out of memory. */
VtGpuMemory *vt_gpu_memory_borrow(const VtGpu *gpu, uint8_t *data, void (*release_owner)(void *owner),
                                  void *owner);
VtGpuMemory *vt_gpu_memory_retain(VtGpuMemory *memory);
void vt_gpu_memory_release(VtGpuMemory *memory);
uint8_t *vt_gpu_memory_data(const VtGpuMemory *memory);
const VtGpu *vt_gpu_memory_gpu(const VtGpuMemory *memory);
/* The stream waits for the memory's other users. It is NULL for a user who sees to that itself. */
VtStatus vt_gpu_memory_begin_use(VtGpuMemory *memory, void *stream, bool stream_is_permanent, VtError *error);
/* The other users wait for the stream. */
VtStatus vt_gpu_memory_end_use(VtGpuMemory *memory, void *stream, VtError *error);
/* Give the driver back the memory, and the NVDEC decoders, that wait to be reused. */
void vt_gpu_empty_pools(void);
void vt_nvdec_empty_pool(void);
/* Sets how many decoders may wait, unless `size` is negative, and returns how many may. */
int vt_nvdec_pool_size(int size);

/* The host's side of a copy is done with when it returns. */
typedef enum VtDirection { VT_TO_GPU, VT_WITHIN_GPU, VT_FROM_GPU } VtDirection;
VtStatus vt_gpu_copy(VtQueue queue, VtDirection direction, uint8_t *to, const uint8_t *from, size_t size,
                     VtError *error);

/* ---- What the output looks like ---- */

enum { VT_DTYPE_COUNT = VT_BFLOAT16 + 1, VT_LAYOUT_COUNT = VT_CNHW + 1, VT_COLOR_COUNT = VT_GRAY + 1 };
enum { VT_INTERPOLATION_COUNT = VT_NEAREST + 1 };

static inline size_t vt_dtype_size(VtDtype dtype) {
    return dtype == VT_UINT8 ? 1 : dtype == VT_FLOAT32 ? 4 : 2;
}
static inline int vt_color_channels(VtColor color) { return color == VT_GRAY ? 1 : 3; }

/* One axis of the output, in the order the steps apply: take a span of the shown picture, perhaps reverse it,
 * scale it, take a span of that, perhaps reverse it, and place it in the output. The rest is fill. */
typedef struct VtAxis {
    int32_t source_start, source_size, source_reversed;
    int32_t scaled_size;
    int32_t kept_start, kept_size, kept_reversed;
    int32_t output_start, output_size;
} VtAxis;

/* A folded list of geometric transforms. With `transposed`, x runs along the shown picture's height. */
typedef struct VtView {
    VtAxis x, y;
    int32_t transposed;
    int32_t interpolation; /* a VtInterpolation */
} VtView;

/* A channel's value v, 0 to 1, is stored as v * scale + bias. Integer types ignore both and span their range.
 * `fill` is such a v, but may lie outside that range. All three are in the output's channel order. */
typedef struct VtOutputFormat {
    VtDtype dtype;
    VtLayout layout;
    VtColor color;
    double scale[3], bias[3], fill[3];
    bool tone_map;
} VtOutputFormat;

/* `clip_count` clips of `frames_per_clip` frames, written C-contiguously to `data`, which need not be
 * aligned. */
typedef struct VtBatch {
    size_t clip_count, frames_per_clip;
    const VtView *views; /* one for all, or one for each clip or frame; all of one output size */
    size_t view_count;
    VtOutputFormat format;
    uint8_t *data;
    bool data_is_fresh; /* its pages were never touched, which changes how they are best written */
    VtQueue queue;      /* on whose GPU `data` lies */
} VtBatch;

/* ---- Frames in memory ---- */

/* How a stored picture is shown: transposed first, then mirrored. */
typedef struct VtOrientation {
    int32_t transposed, mirror_x, mirror_y;
} VtOrientation;

static inline bool vt_orientation_is_set(VtOrientation orientation) {
    return orientation.transposed || orientation.mirror_x || orientation.mirror_y;
}

/* A display matrix of nine values takes (x, y) to (m0 x + m3 y, m1 x + m4 y). It is rounded to right angles.
 */
static inline VtOrientation vt_orientation_of_matrix(const int32_t *m) {
    bool transposed = (int64_t)m[1] * m[1] > (int64_t)m[0] * m[0];
    return (VtOrientation){transposed, m[transposed ? 3 : 0] < 0, m[transposed ? 1 : 4] < 0};
}

/* FFmpeg's numbers for a pixel format and for colour tags, where 2 is unspecified, or 0 for the range. */
typedef struct VtDescription {
    int pixel_format, width, height;
    int space, range, transfer, primaries;
} VtDescription;

static inline VtDescription vt_description_untagged(int pixel_format, int width, int height) {
    return (VtDescription){pixel_format, width, height, 2, 0, 2, 2};
}

/* A plane as an array of rows, pixels and channels. Where a format is not so regular, it is rows of bytes. */
typedef struct VtPlaneShape {
    int dims[3];
    int item_bytes;
    bool big_endian;
    bool is_regular; /* or else only its rows may have a stride */
} VtPlaneShape;

/* A surface is on the GPU too, but only until its decoder goes on. */
typedef enum VtResidence { VT_ON_HOST, VT_ON_GPU, VT_ON_SURFACE } VtResidence;

/* A frame in any of FFmpeg's formats. It borrows its pixels. */
typedef struct VtImage {
    VtDescription description;
    uint8_t *planes[4];
    ptrdiff_t strides[4][3]; /* in bytes, along the sides of VtPlaneShape */
    bool is_strided;         /* or else only rows have a stride, and within them all lies as FFmpeg has it */
    int display_width, display_height; /* what views refer to */
    VtOrientation orientation;
    float peak_nits; /* of HDR, or 0 if unknown */
    VtResidence residence;
    int depth_bits; /* unless 0, only so many top bits of each sample count */
} VtImage;

/* -1 for an unknown name, and for a format whose pixels are not in the CPU's memory. */
int vt_pixel_format_named(const char *name);
const char *vt_pixel_format_name(int pixel_format);
/* The packed format of such an array, or -1. */
int vt_pixel_format_of_array(int channels, int item_bytes, bool is_bgr);
/* `field` counts from VtDescription's `space`. NULL for an unknown number. */
const char *vt_tag_name(int field, int number);
/* Returns the number of planes, or 0 for an impossible description. */
int vt_plane_shapes(const VtDescription *description, VtPlaneShape shapes[4]);
/* For an image whose description, planes and strides are set: has it shown as it is stored, and sets
 * `is_strided` if need be. */
VtStatus vt_image_complete(VtImage *image, VtError *error);
/* Has an image that is shown as it is stored shown in this orientation instead. */
void vt_image_orient(VtImage *image, VtOrientation orientation);
/* Whether any of its planes lies in or around these bytes. */
bool vt_image_overlaps(const VtImage *image, const uint8_t *data, size_t size);

/* What `from` becomes when only some fields are `wanted`: the others are -1, 0 or unspecified there. */
VtStatus vt_description_resolve(VtDescription *wanted, const VtDescription *from, int rotate_degrees,
                                VtError *error);
/* Its size alone, for a picture of this one. */
VtStatus vt_description_resolve_size(VtDescription *wanted, int width, int height, VtError *error);
/* Whether the same bytes mean the same picture under both. */
bool vt_description_matches(const VtDescription *a, const VtDescription *b);

/* A decoded frame, which owns its pixels. It is immutable, so any thread may use it. */
typedef struct VtRawFrame VtRawFrame;

const VtImage *vt_raw_frame_image(const VtRawFrame *frame);
void vt_raw_frame_free(VtRawFrame *frame);

/* One image for each of the batch's slots. */
VtStatus vt_converter_write(VtConverter *converter, const VtImage *images, const VtBatch *batch,
                            const VtInterrupt *interrupt, VtError *error);
/* Fills `to`, whose description is resolved, and which lies on the queue's GPU if it has one. */
VtStatus vt_converter_convert(VtConverter *converter, const VtImage *from, const VtImage *to, VtQueue queue,
                              VtInterpolation interpolation, int rotate_degrees, VtError *error);

/* ---- Writing frames to a Matroska file, each a keyframe. For one thread at a time. ---- */

typedef struct VtRecorder VtRecorder;

typedef enum VtRecording {
    VT_RECORD_JPEG,   /* HDR is mapped to SDR first, as it would not survive 8 lossy bits */
    VT_RECORD_PLANES, /* lossless: the decoded planes if the view leaves them as they are, or else RGB */
    VT_RECORD_RGB,    /* lossless */
} VtRecording;

/* `descriptor` is of an empty file, and is borrowed. `first` decides the format, but is not yet added. */
VtStatus vt_recorder_open(VtRecorder **recorder, int descriptor, VtRecording recording, const VtImage *first,
                          const VtView *view, int fps, VtError *error);
/* `*fits` is false if planes are recorded and this frame's are of another format. */
VtStatus vt_recorder_add(VtRecorder *recorder, const VtImage *frame, bool *fits, VtError *error);
VtStatus vt_recorder_finish(VtRecorder *recorder, VtError *error);
void vt_recorder_free(VtRecorder *recorder);

/* ---- Byte sources ---- */

typedef struct VtSource VtSource;

/* Fills `size` bytes from `position`, or fewer at the end, and returns how many; negative on failure. Called
 * from any thread, one at a time. */
typedef int64_t (*VtReadCallback)(void *opaque, uint8_t *data, int64_t position, int64_t size);

/* With a `size` other than 0, the rest of the file is ignored. */
VtStatus vt_source_from_path(VtSource **source, const char *path, int64_t size, VtError *error);
/* `data` and `opaque` are borrowed for the source's life. */
VtStatus vt_source_from_memory(VtSource **source, const uint8_t *data, int64_t size, VtError *error);
VtStatus vt_source_from_callback(VtSource **source, VtReadCallback read, void *opaque, int64_t size,
                                 VtError *error);
void vt_source_free(VtSource *source);
/* Fails if a file has been written to since it was opened, other than by appending. For one thread at a time.
 */
VtStatus vt_source_check_unchanged(VtSource *source, VtError *error);
/* A hash of the size, both ends and the middle. Saved indexes and the names of cached videos hold it. */
VtStatus vt_source_fingerprint(VtSource *source, uint64_t *fingerprint, VtError *error);

/* ---- The index: immutable and reference counted, so any thread may use it ---- */

typedef struct VtIndex VtIndex;

VtIndex *vt_index_retain(VtIndex *index);
void vt_index_release(VtIndex *index);
int32_t vt_index_frame_count(const VtIndex *index);

/* When the frames are shown: see the note "Time". */
typedef struct VtTimes {
    const double *pts_seconds; /* strictly increasing; one per frame, and valid for the index's life */
    double end_seconds;
} VtTimes;

VtTimes vt_index_times(const VtIndex *index); /* from the start of the file */
VtTimes vt_index_container_times(const VtIndex *index);
double vt_index_container_start_seconds(const VtIndex *index);
/* The unit of the container's times, or 0 if it is not known. */
double vt_index_tick_seconds(const VtIndex *index);
/* Of the pictures as they are decoded, before any crop or rotation. */
void vt_index_stored_size(const VtIndex *index, int32_t *width, int32_t *height);
const double *vt_index_duration_seconds(const VtIndex *index);

int32_t vt_index_keyframe_count(const VtIndex *index);
int32_t vt_index_keyframe(const VtIndex *index, int32_t nth);
/* "table", "scanned" or "counted": see the note "Building an index". */
const char *vt_index_method(const VtIndex *index);
uint64_t vt_index_fingerprint(const VtIndex *index);

size_t vt_index_saved_size(const VtIndex *index);
void vt_index_save(const VtIndex *index, uint8_t *data);
VtStatus vt_index_load(VtIndex **index, const uint8_t *data, size_t size, VtError *error);

/* Moves each of the sorted `frames` by at most `tolerance_seconds`, within [first, last], so that together
 * they are cheaper to decode. Equal frames stay equal; distinct ones stay distinct and in order. */
VtStatus vt_snap_to_cheaper(const VtIndex *index, int64_t *frames, size_t count, int32_t first, int32_t last,
                            double tolerance_seconds, VtError *error);

/* Requests that are best read in one pass. Costs count the packets to decode, before any are dropped. */
typedef struct VtGroup {
    int64_t first_row, distinct_frames, cost;
} VtGroup;

/* Splits `count` requests of `length` frames each, sorted by their earliest frame, as the note "Groups" says.
 * `groups` and `costs_alone` have room for `count`. */
VtStatus vt_group_requests(const VtIndex *index, const int32_t *rows, size_t count, size_t length,
                           VtGroup *groups, size_t *group_count, int64_t *costs_alone, VtError *error);

/* ---- The decoder: threads may share one (calls take turns), and it survives a fork ---- */

typedef struct VtDecoder VtDecoder;

typedef struct VtDecoderOptions {
    int stream_index; /* negative: the best video stream */
    int threads;      /* 0: vt_cpu_count() */
    bool nearest_on_error;
    int64_t max_pixels, max_frames;
    int color_space, color_range; /* FFmpeg's numbers, to override the frames' tags; or negative */
    float peak_nits;              /* unless 0, it overrides the stream's */
    VtIndex *index;               /* optional; retained */
} VtDecoderOptions;

/* What is known without decoding. Unknown counts and rates are 0, unknown times NaN. */
typedef struct VtStreamInfo {
    int stream_index;
    int width, height; /* as shown */
    const char *codec, *container;
    bool has_rotation, mirrored;
    int rotation_degrees; /* counter-clockwise */
    bool is_oriented_by_bitstream, is_transposed;
    bool is_tagged_hdr; /* by the container */
    float peak_nits;    /* of HDR, or 0 if unknown */
    int time_base_num, time_base_den;
    int64_t bit_rate, header_frames;
    double header_fps, header_begin_seconds, header_duration_seconds;
} VtStreamInfo;

/* What a decoded frame says. The strings are FFmpeg's static names, NULL when unspecified. */
typedef struct VtPictureInfo {
    const char *pixel_format, *color_space, *color_range, *color_primaries, *color_transfer, *field_order;
    int bit_depth, log2_chroma_x, log2_chroma_y;
    int aspect_num, aspect_den; /* 1 and 1 unless it has one */
    bool has_aspect;
} VtPictureInfo;

typedef struct VtStats {
    int64_t seeks, frames_decoded, frames_converted, bytes_read;
} VtStats;

/* Whether the next request will go on from this one. */
typedef enum VtAccessHint { VT_ACCESS_UNKNOWN, VT_ACCESS_SEQUENTIAL, VT_ACCESS_RANDOM } VtAccessHint;

/* Whether frames for a GPU are decoded there. */
typedef enum VtHwaccel { VT_HWACCEL_AUTO, VT_HWACCEL_NVDEC, VT_HWACCEL_OFF } VtHwaccel;

/* What decoded a read, and why. */
typedef struct VtBackendReport {
    bool is_nvdec;
    char reason[160];
} VtBackendReport;

/* Takes over `source`, even when it fails. */
VtStatus vt_decoder_open(VtDecoder **decoder, VtSource *source, const VtDecoderOptions *options,
                         const VtInterrupt *interrupt, VtError *error);
/* Waits for a running call, then gives up the source and all decoding state. Info, index and stats remain. */
VtStatus vt_decoder_close(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error);
/* No other thread may be using it. */
void vt_decoder_free(VtDecoder *decoder);

const VtStreamInfo *vt_decoder_info(const VtDecoder *decoder);
VtIndex *vt_decoder_index(const VtDecoder *decoder); /* borrowed */
VtStats vt_decoder_stats(const VtDecoder *decoder);
/* It reads the first frame, unless an earlier read has shown the same. Once known, it outlasts closing. */
VtStatus vt_decoder_picture_info(VtDecoder *decoder, VtPictureInfo *info, VtAccessHint hint,
                                 const VtInterrupt *interrupt, VtError *error);
/* `frames` has one for each slot, in any order and with repeats; an entry is overwritten where a stand-in was
 * used. After a failure the batch's memory holds anything, and the decoder works on. `backend` may be NULL,
 * and is set only for a GPU. */
VtStatus vt_decoder_read(VtDecoder *decoder, int64_t *frames, const VtBatch *batch, VtAccessHint hint,
                         VtHwaccel hwaccel, VtBackendReport *backend, const VtInterrupt *interrupt,
                         VtError *error);
/* The same without converting. The caller frees each of `raw`, unless the call fails. */
VtStatus vt_decoder_read_raw(VtDecoder *decoder, int64_t *frames, size_t count, VtRawFrame **raw,
                             VtAccessHint hint, const VtInterrupt *interrupt, VtError *error);

#endif
