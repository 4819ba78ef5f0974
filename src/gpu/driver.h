/* The CUDA driver, loaded on first use, and what is kept for each GPU for the life of the process.
 *
 * Its few types and functions are declared here from its ABI, so that only the kernel needs the toolkit. */
#ifndef VT_GPU_DRIVER_H
#define VT_GPU_DRIVER_H

#include "base/error.h"

typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;

enum {
    VT_CU_OUT_OF_MEMORY = 2,
    VT_CU_NOT_READY = 600,
    VT_CU_EVENT_UNTIMED = 2,
    VT_CU_STREAM_NON_BLOCKING = 1
};

/* A device address is declared as a pointer here, but the host never dereferences it. */
#define VT_DRIVER_FUNCTIONS(X)                                                                               \
    X(cuInit, , unsigned)                                                                                    \
    X(cuGetErrorName, , int, const char **)                                                                  \
    X(cuDeviceGetCount, , int *)                                                                             \
    X(cuDeviceGet, , int *, int)                                                                             \
    X(cuDeviceGetName, , char *, int, int)                                                                   \
    X(cuDevicePrimaryCtxRetain, , CUcontext *, int)                                                          \
    X(cuDevicePrimaryCtxRelease, _v2, int)                                                                   \
    X(cuCtxPushCurrent, _v2, CUcontext)                                                                      \
    X(cuCtxPopCurrent, _v2, CUcontext *)                                                                     \
    X(cuCtxSynchronize, , void)                                                                              \
    X(cuModuleLoadData, , CUmodule *, const void *)                                                          \
    X(cuModuleGetFunction, , CUfunction *, CUmodule, const char *)                                           \
    X(cuLaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
      CUstream, void **, void **)                                                                            \
    X(cuMemAlloc, _v2, void **, size_t)                                                                      \
    X(cuMemFree, _v2, void *)                                                                                \
    X(cuMemHostAlloc, , void **, size_t, unsigned)                                                           \
    X(cuMemFreeHost, , void *)                                                                               \
    X(cuMemcpyHtoDAsync, _v2, void *, const void *, size_t, CUstream)                                        \
    X(cuMemcpyDtoHAsync, _v2, void *, const void *, size_t, CUstream)                                        \
    X(cuMemcpyDtoDAsync, _v2, void *, const void *, size_t, CUstream)                                        \
    X(cuStreamCreate, , CUstream *, unsigned)                                                                \
    X(cuStreamDestroy, _v2, CUstream)                                                                        \
    X(cuStreamIsCapturing, , CUstream, int *)                                                                \
    X(cuThreadExchangeStreamCaptureMode, , int *)                                                            \
    X(cuStreamSynchronize, , CUstream)                                                                       \
    X(cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                                      \
    X(cuEventCreate, , CUevent *, unsigned)                                                                  \
    X(cuEventDestroy, _v2, CUevent)                                                                          \
    X(cuEventRecord, , CUevent, CUstream)                                                                    \
    X(cuEventQuery, , CUevent)                                                                               \
    X(cuEventSynchronize, , CUevent)

typedef struct VtDriver {
#define VT_DECLARE(name, version, ...) int (*name)(__VA_ARGS__);
    VT_DRIVER_FUNCTIONS(VT_DECLARE)
#undef VT_DECLARE
} VtDriver;

extern VtDriver vt_driver;

enum { VT_MAX_GPUS = 64 };

/* It does not change once it is open. */
typedef struct VtGpu {
    int number;
    char name[96];
    CUcontext context; /* This is the primary context, which torch uses too. */
    CUfunction kernel;
    /* Uploads have a stream of their own, so that they need not wait for the caller's work. */
    CUstream transfers;
} VtGpu;

/* Says where work goes. `gpu` is NULL for the CPU. `stream` is a CUstream that is never destroyed, with 1 for
 * the default stream. */
typedef struct VtQueue {
    const VtGpu *gpu;
    void *stream;
} VtQueue;

/* Returns true if this build contains the CUDA kernel. */
bool vt_gpu_is_built(void);
/* The first call loads the driver. A GPU stays open for the life of the process. */
VtStatus vt_gpu_open(const VtGpu **gpu, int number, VtError *error);

/* Returns true in a child that was forked after the driver was loaded. Nothing of CUDA's may be touched
 * there. */
bool vt_gpu_is_forked(void);

/* While any thread captures a CUDA graph, most calls that allocate or wait would spoil it, unless their own
 * thread has said that it takes no part. The first function says so, and returns what the second restores.
 * Calls through VT_CU do this by themselves, so these are for FFmpeg's. */
int vt_gpu_ignore_captures(void);
void vt_gpu_heed_captures(int mode);
/* Work on a stream that is being captured would be recorded, and not done. */
bool vt_gpu_is_capturing(const VtGpu *gpu, CUstream stream);
VtStatus vt_gpu_check_not_capturing(const VtGpu *gpu, CUstream stream, VtError *error);

int vt_gpu_enter(const VtGpu *gpu);
int vt_gpu_leave(int result);
void vt_gpu_explain(const VtGpu *gpu, int result, const char *function, VtError *error);

static inline VtStatus vt_gpu_check(const VtGpu *gpu, int result, const char *function, VtError *error) {
    if (result == 0)
        return VT_OK;
    vt_gpu_explain(gpu, result, function, error);
    return VT_ERROR_DEVICE;
}

/* Calls the driver in the GPU's context, and then restores the thread's own context. It evaluates to the
 * driver's result. */
#define VT_CU_RESULT(gpu, function, ...)                                                                     \
    __extension__({                                                                                          \
        int entered_ = vt_gpu_enter(gpu);                                                                    \
        entered_ ? entered_ : vt_gpu_leave(vt_driver.function(__VA_ARGS__));                                 \
    })
#define VT_CU(gpu, error, function, ...)                                                                     \
    vt_gpu_check(gpu, VT_CU_RESULT(gpu, function, __VA_ARGS__), #function, error)

/* Makes `later` wait until `earlier` has finished all the work that is queued on it so far. */
VtStatus vt_gpu_stream_wait(const VtGpu *gpu, CUstream earlier, CUstream later, VtError *error);

#endif
