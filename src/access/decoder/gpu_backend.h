/* Chooses what decodes for a GPU. It is a worker pool on NVDEC if possible. Otherwise it is the CPU's pool,
 * whose frames are uploaded. */
#ifndef VT_ACCESS_DECODER_GPU_BACKEND_H
#define VT_ACCESS_DECODER_GPU_BACKEND_H

#include "access/decoder/worker_pool.h"

/* A zeroed backend is ready for use. */
typedef struct VtGpuBackend {
    VtWorkerPool pool;
    /* Once NVDEC has refused the stream, it is not asked again unless the caller forces it. */
    VtError refusal;
    VtLauncher *launcher;
} VtGpuBackend;

/* Does what vt_worker_pool_decode does, for a request whose batch is on a GPU. It fills in `report`. */
VtStatus vt_gpu_backend_decode(VtGpuBackend *backend, VtWorkerPool *cpu, VtRequest request, VtHwaccel hwaccel,
                               VtBackendReport *report, const VtInterrupt *interrupt, VtError *error);
/* Closes the hardware decoders, without offering them to other files. */
void vt_gpu_backend_drop_decoders(VtGpuBackend *backend);
void vt_gpu_backend_clear(VtGpuBackend *backend);

#endif
