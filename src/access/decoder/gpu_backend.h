/* What a decoder needs for a GPU: the launcher of the kernel, and a worker pool on NVDEC if that is asked
 * for. */
#ifndef VT_ACCESS_DECODER_GPU_BACKEND_H
#define VT_ACCESS_DECODER_GPU_BACKEND_H

#include "access/decoder/worker_pool.h"

/* A zeroed backend is ready for use. */
typedef struct VtGpuBackend {
    VtWorkerPool pool;
    VtLauncher *launcher;
} VtGpuBackend;

/* Does on NVDEC what vt_worker_pool_decode does on `cpu`. The request's batch is on a GPU. */
VtStatus vt_gpu_backend_decode(VtGpuBackend *backend, const VtWorkerPool *cpu, const VtRequest *request,
                               const VtInterrupt *interrupt, VtError *error);
/* Closes the hardware decoders, without offering them to other files. */
void vt_gpu_backend_drop_decoders(VtGpuBackend *backend);
void vt_gpu_backend_clear(VtGpuBackend *backend);

#endif
