/* vidtensor's C API: video in, model-ready tensor out, with no Python. `make lib` builds it, and
 * docs/c-api.md describes it. Programs written against this header keep working with later releases.
 *
 * A function that can fail returns a VtStatus and describes the failure in its VtError, which may be NULL.
 * Nothing aborts or prints. Destructors accept NULL. Sizes are in pixels unless their names say otherwise. */
#ifndef VIDTENSOR_H
#define VIDTENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum VtStatus {
    VT_OK,
    VT_ERROR_ARGUMENT,
    VT_ERROR_MEMORY,
    VT_ERROR_SYSTEM, /* see system_errno */
    VT_ERROR_OPEN,
    VT_ERROR_DECODE,
    VT_ERROR_LIMIT,
    VT_ERROR_INDEX,    /* A saved index is corrupt, or belongs to another file. */
    VT_ERROR_CALLBACK, /* A callback asked to stop, and its owner knows why. */
    VT_ERROR_DEVICE,   /* A GPU failed. Only Python can use GPUs. */
    /* Only Python tells these apart. This API reports the first as VT_ERROR_OPEN, and cannot cause the
       others. */
    VT_ERROR_NO_VIDEO, /* The file has no video stream. */
    VT_ERROR_STREAM,   /* The stream that was asked for is not of the kind that is read. */
    VT_ERROR_NO_AUDIO, /* The file has no audio stream. */
} VtStatus;

typedef struct VtError {
    VtStatus status;
    int system_errno;
    char message[256];
} VtError;

/* ---- What a tensor looks like ---- */

typedef enum VtDtype { VT_UINT8, VT_UINT16, VT_FLOAT32, VT_FLOAT16, VT_BFLOAT16 } VtDtype;
typedef enum VtLayout { VT_NCHW, VT_NHWC, VT_CNHW } VtLayout;
typedef enum VtColor { VT_RGB, VT_BGR, VT_GRAY } VtColor;
typedef enum VtInterpolation { VT_BILINEAR, VT_BICUBIC, VT_NEAREST, VT_LANCZOS } VtInterpolation;

/* `tone_map` takes this value besides true and false. It maps HLG and PQ to SDR unless the dtype is
 * VT_UINT16. */
enum { VT_TONE_MAP_AUTO = 2 };

/* Initialise options with VT_OPTIONS_INIT, which gives uint8 NCHW RGB at the picture's own size. Passing NULL
 * for options means the same. The steps apply in the order of the fields. */
typedef struct VtOptions {
    size_t struct_bytes;                              /* This lets later releases add fields. */
    int crop_left, crop_top, crop_width, crop_height; /* A size of 0 reaches to the edge. */
    /* If only one is set, the other keeps the aspect ratio. */
    int width, height;
    VtInterpolation interpolation;
    bool flip_horizontally;
    uint8_t tone_map; /* VT_TONE_MAP_AUTO, true or false */
    VtColor color;
    double mean[3], std[3]; /* These normalise floats, which span 0 to 1 before that. A std of 0 means 1. */
    VtDtype dtype;
    VtLayout layout;
} VtOptions;

#ifdef __cplusplus
#define VT_OPTIONS_INIT                                                                                      \
    [] {                                                                                                     \
        VtOptions options{};                                                                                 \
        options.struct_bytes = sizeof options;                                                               \
        options.tone_map = VT_TONE_MAP_AUTO;                                                                 \
        return options;                                                                                      \
    }()
#else
#define VT_OPTIONS_INIT {.struct_bytes = sizeof(VtOptions), .tone_map = VT_TONE_MAP_AUTO}
#endif

/* Gives the size that the options make of a picture, and the bytes of one frame. Any result pointer may be
 * NULL. */
VT_API VtStatus vt_output_size(const VtOptions *options, int source_width, int source_height, int *width,
                               int *height, size_t *frame_bytes, VtError *error);

/* ---- Other libraries' types ---- */

struct AVFrame;

/* Include dlpack.h first to pass its DLTensor. Otherwise this struct, which has the same layout, takes its
 * place. */
#ifdef DLPACK_DLPACK_H_
typedef DLTensor VtDLTensor;
#else
typedef struct VtDLTensor {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code, bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape, *strides; /* Strides count items, and may be NULL. */
    uint64_t byte_offset;
} VtDLTensor;
#endif

/* ---- Videos. Threads may share one, and their calls then run one at a time. ---- */

typedef struct VtVideo VtVideo;

/* The info belongs to its video. Later releases may add fields at the end. */
typedef struct VtVideoInfo {
    int64_t frame_count;
    int width, height;         /* This is the display size, after cropping and rotation. */
    const double *pts_seconds; /* There is one for each frame, counted from the start of the file. */
    const char *codec;
    double container_start_seconds; /* This is that start, on the container's clock. */
} VtVideoInfo;

/* Opens the best video stream. `threads` limits the busy threads of a read, and 0 means every core that the
 * process may use. */
VT_API VtStatus vt_video_open(VtVideo **video, const char *path, int threads, VtError *error);
/* `data` is borrowed until the video is closed. */
VT_API VtStatus vt_video_open_memory(VtVideo **video, const void *data, size_t bytes, int threads,
                                     VtError *error);

/* Bounds for a file that is not trusted. To exceed one is a VT_ERROR_LIMIT. Set `struct_bytes` to the size of
 * the struct. Any other field that is 0 has its default, and passing NULL for limits gives all defaults. */
typedef struct VtLimits {
    size_t struct_bytes; /* This lets later releases add fields. */
    int64_t max_pixels;  /* of one picture; by default 2^28 */
    int64_t max_frames;  /* of the video; by default 2^25 */
    double max_seconds;  /* for opening, and for each read; by default there is no limit */
} VtLimits;

/* These open in the same ways, under limits. */
VT_API VtStatus vt_video_open_limited(VtVideo **video, const char *path, int threads, const VtLimits *limits,
                                      VtError *error);
VT_API VtStatus vt_video_open_memory_limited(VtVideo **video, const void *data, size_t bytes, int threads,
                                             const VtLimits *limits, VtError *error);

/* No other thread may be using it. */
VT_API void vt_video_close(VtVideo *video);
VT_API const VtVideoInfo *vt_video_info(const VtVideo *video);

/* Writes `count` frames, in any order and with repeats, to `data`, which need not be aligned. After a failure
 * its contents are undefined, and the video stays usable. */
VT_API VtStatus vt_video_read(VtVideo *video, const int64_t *indices, size_t count, const VtOptions *options,
                              void *data, size_t bytes, VtError *error);
/* Reads in the same way into a contiguous tensor on the CPU, which must have the shape and dtype that the
 * options give. */
VT_API VtStatus vt_video_read_dltensor(VtVideo *video, const int64_t *indices, size_t count,
                                       const VtOptions *options, const VtDLTensor *out, VtError *error);
/* Replaces what `out` held by a reference to the decoder's planes, unrotated. Do not write to them. */
VT_API VtStatus vt_video_read_avframe(VtVideo *video, int64_t index, struct AVFrame *out, VtError *error);

/* ---- Frames in memory ---- */

/* A converter keeps its plans from call to call. One thread at a time may use it. */
typedef struct VtConverter VtConverter;

VT_API VtConverter *vt_converter_new(void); /* It returns NULL when out of memory. */
VT_API void vt_converter_free(VtConverter *converter);

/* `out` is as for vt_video_read_dltensor. A frame's display matrix and HDR mastering metadata are applied. */
VT_API VtStatus vt_avframes_to_dltensor(VtConverter *converter, const struct AVFrame *const *frames,
                                        size_t count, const VtOptions *options, const VtDLTensor *out,
                                        VtError *error);

/* Fills `out`, whose format, size and colour tags say what is wanted. What they leave unset is taken from
 * `in`, and its planes are allocated if it has none. `rotate_degrees` is a right angle, counter-clockwise. */
VT_API VtStatus vt_convert_avframe(VtConverter *converter, const struct AVFrame *in, struct AVFrame *out,
                                   VtInterpolation interpolation, int rotate_degrees, VtError *error);
/* Fills `out` in the same way from one picture of uint8 or uint16, which has three dimensions and any
 * strides. */
VT_API VtStatus vt_dltensor_to_avframe(VtConverter *converter, const VtDLTensor *in, VtLayout layout,
                                       VtColor color, struct AVFrame *out, VtInterpolation interpolation,
                                       VtError *error);

#ifdef __cplusplus
}
#endif

#endif
