#include "gpu/driver.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/sync.h"
#include "gpu/job.h"

#ifdef VT_FATBIN
__asm__(".pushsection .rodata\n.balign 64\nvt_fatbin:\n.incbin \"" VT_FATBIN "\"\n.popsection");
extern const uint8_t vt_fatbin[] __attribute__((visibility("hidden")));
static const uint8_t *const kernel_image = vt_fatbin;
#else
static const uint8_t *const kernel_image = NULL;
#endif

enum { NOT_INITIALIZED = 3, STUB_LIBRARY = 34, NO_DEVICE = 100, CAPTURE_MODE_RELAXED = 2 };

VtDriver vt_driver;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint started_in; /* This is one more than the fork generation that loaded the driver, or 0. */
static int gpu_count;
static VtGpu *_Atomic gpus[VT_MAX_GPUS];

bool vt_gpu_is_built(void) { return kernel_image != NULL; }

bool vt_gpu_is_forked(void) { return started_in && started_in != vt_fork_generation() + 1; }

static const char *name_of(int result) {
    const char *name = NULL;
    return vt_driver.cuGetErrorName(result, &name) == 0 && name ? name : "an unknown error";
}

static VtStatus fail_forked(VtError *error) {
    return vt_fail(error, VT_ERROR_DEVICE,
                   "CUDA cannot be used in a process that was forked after CUDA had started: start workers "
                   "with multiprocessing_context='spawn', or use ClipLoader, which has threads");
}

/* ---- Calls ---- */

int vt_gpu_ignore_captures(void) {
    int mode = CAPTURE_MODE_RELAXED;
    if (!vt_gpu_is_forked())
        vt_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void vt_gpu_heed_captures(int mode) {
    if (!vt_gpu_is_forked())
        vt_driver.cuThreadExchangeStreamCaptureMode(&mode);
}

static _Thread_local int mode_before_call;

int vt_gpu_enter(const VtGpu *gpu) {
    int result = vt_gpu_is_forked() ? NOT_INITIALIZED : vt_driver.cuCtxPushCurrent(gpu->context);
    if (result == 0)
        mode_before_call = vt_gpu_ignore_captures();
    return result;
}

int vt_gpu_leave(int result) {
    CUcontext ours;
    vt_gpu_heed_captures(mode_before_call);
    vt_driver.cuCtxPopCurrent(&ours);
    return result;
}

bool vt_gpu_is_capturing(const VtGpu *gpu, CUstream stream) {
    int status = 0;
    return stream != gpu->transfers && VT_CU_RESULT(gpu, cuStreamIsCapturing, stream, &status) == 0 &&
           status != 0;
}

VtStatus vt_gpu_check_not_capturing(const VtGpu *gpu, CUstream stream, VtError *error) {
    if (!vt_gpu_is_capturing(gpu, stream))
        return VT_OK;
    return vt_fail(
        error, VT_ERROR_DEVICE,
        "a CUDA graph is being captured on a stream that this needs, and reading frames cannot be part "
        "of a graph: read them before the capture, or on another stream");
}

void vt_gpu_explain(const VtGpu *gpu, int result, const char *function, VtError *error) {
    if (vt_gpu_is_forked())
        fail_forked(error);
    else if (result == VT_CU_OUT_OF_MEMORY)
        vt_error_set(error, VT_ERROR_DEVICE,
                     "CUDA is out of memory on cuda:%d (in %s): read fewer or smaller frames at a time, or "
                     "make room, as with the empty_cache() of torch.cuda and vidtensor.cuda",
                     gpu->number, function);
    else
        vt_error_set(error, VT_ERROR_DEVICE,
                     "CUDA failed on cuda:%d with %s in %s. The fault may be an earlier kernel's: run with "
                     "CUDA_LAUNCH_BLOCKING=1 to find it",
                     gpu->number, name_of(result), function);
}

VtStatus vt_gpu_stream_wait(const VtGpu *gpu, CUstream earlier, CUstream later, VtError *error) {
    CUevent event = NULL;
    if (earlier == later)
        return VT_OK;
    VT_TRY(vt_gpu_check_not_capturing(gpu, earlier, error));
    VT_TRY(vt_gpu_check_not_capturing(gpu, later, error));
    VT_TRY(VT_CU(gpu, error, cuEventCreate, &event, VT_CU_EVENT_UNTIMED));
    VtStatus status = VT_CU(gpu, error, cuEventRecord, event, earlier);
    if (status == VT_OK)
        status = VT_CU(gpu, error, cuStreamWaitEvent, later, event, 0);
    VT_CU_RESULT(gpu, cuEventDestroy, event);
    return status;
}

/* ---- Opening ---- */

static VtStatus fail_without_driver(const char *detail, VtError *error) {
    return vt_fail(error, VT_ERROR_DEVICE,
                   "CUDA needs NVIDIA's driver: install it, give a container --gpus all, or use device='cpu' "
                   "(%s)",
                   detail);
}

static VtStatus load_driver(VtError *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return fail_without_driver(dlerror(), error);
#define LOAD(name, version, ...)                                                                             \
    *(void **)&vt_driver.name = dlsym(library, #name #version);                                              \
    if (!vt_driver.name)                                                                                     \
        return fail_without_driver("libcuda.so.1 is too old, and lacks " #name #version, error);
    VT_DRIVER_FUNCTIONS(LOAD)
#undef LOAD
    int result = vt_driver.cuInit(0);
    if (result == 0)
        result = vt_driver.cuDeviceGetCount(&gpu_count);
    if (result == NOT_INITIALIZED)
        return fail_forked(error);
    if (result == STUB_LIBRARY)
        return fail_without_driver("the libcuda.so.1 that was found is the toolkit's stub", error);
    if (result == NO_DEVICE || (result == 0 && gpu_count == 0))
        return vt_fail(error, VT_ERROR_DEVICE,
                       "the CUDA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
                       "device='cpu'");
    return result ? fail_without_driver(name_of(result), error) : VT_OK;
}

static VtStatus prepare(VtGpu *gpu, VtError *error) {
    CUmodule module = NULL;
    int result = VT_CU_RESULT(gpu, cuModuleLoadData, &module, kernel_image);
    if (result && result != VT_CU_OUT_OF_MEMORY)
        return vt_fail(error, VT_ERROR_DEVICE,
                       "the CUDA kernel does not load on %s (%s): it needs compute capability 7.5, and a "
                       "driver as new as the toolkit that built it. Upgrade the driver, or build from source",
                       gpu->name, name_of(result));
    VT_TRY(vt_gpu_check(gpu, result, "cuModuleLoadData", error));
    VT_TRY(VT_CU(gpu, error, cuModuleGetFunction, &gpu->kernel, module, VT_KERNEL_NAME));
    return VT_CU(gpu, error, cuStreamCreate, &gpu->transfers, VT_CU_STREAM_NON_BLOCKING);
}

static VtStatus open_gpu(int number, VtError *error) {
    if (gpu_count == 0)
        VT_TRY(load_driver(error));
    if (number < 0 || number >= gpu_count || number >= VT_MAX_GPUS)
        return vt_fail(error, VT_ERROR_DEVICE,
                       "there is no CUDA device %d: use cuda:0 to cuda:%d, or check CUDA_VISIBLE_DEVICES",
                       number, gpu_count - 1);
    if (gpus[number])
        return VT_OK;
    VtGpu gpu = {number};
    int device;
    VT_TRY(vt_gpu_check(&gpu, vt_driver.cuDeviceGet(&device, number), "cuDeviceGet", error));
    vt_driver.cuDeviceGetName(gpu.name, sizeof gpu.name, device);
    VT_TRY(vt_gpu_check(&gpu, vt_driver.cuDevicePrimaryCtxRetain(&gpu.context, device),
                        "cuDevicePrimaryCtxRetain", error));
    VtStatus status = prepare(&gpu, error);
    VtGpu *kept = status == VT_OK ? malloc(sizeof gpu) : NULL;
    if (!kept) {
        vt_driver.cuDevicePrimaryCtxRelease(device);
        return status == VT_OK ? vt_fail_memory(error) : status;
    }
    *kept = gpu;
    gpus[number] = kept;
    return VT_OK;
}

VtStatus vt_gpu_open(const VtGpu **gpu, int number, VtError *error) {
    if (!kernel_image)
        return vt_fail(error, VT_ERROR_DEVICE,
                       "this vidtensor was built without CUDA: install the wheel, or build it again with the "
                       "CUDA Toolkit's nvcc on the PATH");
    if (vt_gpu_is_forked())
        return fail_forked(error);
    if (number < 0 || number >= VT_MAX_GPUS || !gpus[number]) {
        /* This is set first, so that a forked child never waits for the mutex. */
        started_in = vt_fork_generation() + 1;
        pthread_mutex_lock(&opening);
        VtStatus status = open_gpu(number, error);
        if (gpu_count == 0)
            started_in = 0;
        pthread_mutex_unlock(&opening);
        VT_TRY(status);
    }
    *gpu = gpus[number];
    return VT_OK;
}
